//! Makes sure that the task definition about to be deployed is an exact, ACTIVE revision.

use super::scene::Scene;
use crate::arn::{is_bare_family, name_of};
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::tags::is_reserved;
use crate::observe::{self, description};
use crate::plan::images::{is_same, registered_part};
use crate::properties::Properties;
use crate::seen::{Halt, Need, Step};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Goes on once `revisions` says what stands in for `name`: itself, a family's latest, or a revived copy.
pub fn pin(scene: &Scene, revisions: &mut BTreeMap<String, String>, name: &str, is_rollback: bool) -> Step {
    if revisions.iter().any(|(named, revision)| named == name || revision == name) {
        return Ok(());
    }
    let Call { api, input } = description(name);
    let revision = match scene.seen.look(Need::Once, api, input)? {
        Err(error) if error.is_transient() || is_bare_family(name) => return Err(error.into()),
        Ok(reply) if matches!(reply["taskDefinition"]["status"].text(), "INACTIVE" | "DELETE_IN_PROGRESS") => {
            revive(scene, name, reply, is_rollback)?
        }
        Ok(reply) if is_bare_family(name) => revision_in(reply),
        // For an exact revision this is only a check, and the write will say what is wrong.
        _ => name.into(),
    };
    revisions.insert(name.into(), revision);
    Err(Halt::Again)
}

fn revive(scene: &Scene, name: &str, inactive: &Value, is_rollback: bool) -> Step<String> {
    let allows = |properties: &Properties| properties.get("Rollout.ReviveTaskDefinition") == true;
    if !(allows(&scene.request.desired) || is_rollback && allows(&scene.request.previous)) {
        let way_out = if is_rollback {
            "Register a copy and deploy it by hand, then continue the rollback. \
             Rollout.ReviveTaskDefinition: true does that for you"
        } else {
            "Use an ACTIVE revision, or set Rollout.ReviveTaskDefinition: true to have a copy registered"
        };
        let cause = format!("{name} is INACTIVE, and ECS starts no deployment of it");
        return Err(Failure::refusal("TaskDefinition", &cause, way_out).into());
    }
    let mut wanted = registered_part(&inactive["taskDefinition"]);
    // Registering has no idempotency token, so look for an earlier attempt's copy first.
    let latest = scene.seen.read(Api::DescribeTaskDefinition, json!({ "taskDefinition": wanted["family"] }));
    if let Some(latest) = observe::unless_refused(latest)?.filter(|latest| is_same(&latest["taskDefinition"], &wanted))
    {
        return Ok(revision_in(latest));
    }
    let tags = tags_to_copy(inactive);
    if !tags.is_empty() {
        wanted["tags"] = tags.into();
    }
    Ok(revision_in(scene.seen.send(Call::new(Api::RegisterTaskDefinition, wanted))??))
}

pub fn revision_in(reply: &Value) -> String {
    name_of(reply["taskDefinition"]["taskDefinitionArn"].text()).into()
}

/// Neither AWS's own tags nor ours go on a copy.
pub fn tags_to_copy(described: &Value) -> Vec<Value> {
    described["tags"].items().iter().filter(|tag| !is_reserved(tag["key"].text())).cloned().collect()
}
