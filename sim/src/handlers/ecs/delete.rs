//! DeleteService.

use serde_json::Value;

use super::describe;
use super::lookup::find_service;
use crate::ecs::rollout;
use crate::error::{Result, refuse_if};
use crate::json::Members;
use crate::model::service::Status;
use crate::world::World;

pub fn delete_service(world: &mut World, input: &Value) -> Result<Value> {
    let index = find_service(world, input.text("cluster"), input.text("service"))?;
    let (service, env) = world.edit(index);
    if service.is_active() {
        // API model; wording from emulators.
        refuse_if(
            !service.daemon && service.desired > 0 && !input.flag("force"),
            "The service cannot be stopped while it is scaled above 0.",
        )?;
        // Wording from terraform-provider-aws. Unverified: a running CodeDeploy deployment is what causes it.
        refuse_if(
            service.releases.iter().any(|release| release.is_running()),
            "The service cannot be stopped while deployments are active.",
        )?;
        rollout::abandon(service, env, "The service was deleted.");
        service.status = Status::Draining;
        service.desired = 0;
        service.fleets.iter_mut().for_each(|fleet| fleet.retired = true);
    }
    Ok(describe::reply(service, env, false))
}
