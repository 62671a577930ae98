//! The handler's refusal of a deployment whose waits cannot fit its time limit.

use super::groups::Waits;
use super::subject::{Declared, Subject};
use crate::evaluate::symbols::is_unknown;
use ecs_delta_handler::failure::Failure;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::plan::waits::{Allowance, update_time};
use ecs_delta_handler::plan::{Effect, Plan};

pub fn check(subject: &Subject, new: &Declared, live: &Live, plan: &Plan) -> Result<(), Failure> {
    // An option that is not known may be the one that skips the wait.
    let options = ["Rollout", "CodeDeploy"].map(|name| &new.raw[name]);
    if options.into_iter().any(|it| is_unknown(if it.is_object() { &it["CompleteOn"] } else { it })) {
        return Ok(());
    }
    let (desired, is_custom) = (new.properties(), new.kind.starts_with("Custom::"));
    let allowance = Allowance { left: update_time(&new.kind, &new.raw, desired), desired, is_custom };
    allowance.check_bake(live, plan)?;
    if !plan.writes.iter().any(|write| write.effect == Effect::Deployment) {
        return Ok(());
    }
    let check = |it: &Waits| {
        allowance.check_shift(&it.group, it.shift, if desired.completes_on_traffic_shift() { 0.0 } else { it.hold })
    };
    // Where the order of the updates is open, only what fails in either order is refused.
    let mut verdict = subject.group.waits.iter().map(check).reduce(Result::or).unwrap_or(Ok(()));
    if let (Err(refusal), true) = (&mut verdict, subject.group.changes_too_late) {
        refusal.message += " This edit changes the group only after the service, so deploy that change first.";
    }
    verdict
}
