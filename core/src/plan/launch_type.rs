//! A launch type has no field in UpdateService. It moves through the capacity provider strategy,
//! or not at all.

use super::outcome::{Change, Fate, Plan};
use super::situation::Situation;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::policy::{self, Route};
use crate::records::Owner;
use serde_json::json;

const STRATEGY: &str = "CapacityProviderStrategy";

pub(super) fn resolve(situation: &Situation, plan: &mut Plan) -> Result<(), Failure> {
    let needs_a_way =
        |change: &Change| change.row.path == "LaunchType" && change.is_pending() && change.route == Route::Replace;
    let Some(index) = plan.changes.iter().position(needs_a_way) else {
        return Ok(());
    };
    let live = situation.live;
    let wanted = plan.changes[index].target.clone();
    let strategy_route =
        plan.change(STRATEGY).map_or(policy::row(STRATEGY).route(live.controller()), |change| change.route);

    if !situation.desired.get(STRATEGY).is_blank() {
        if live.get("LaunchType") == "EXTERNAL" {
            return Ok(());
        }
    } else if wanted.is_null() {
        if live.get("LaunchType") != "EC2" {
            let cause = "with neither it nor a strategy the service would need the cluster's default, \
                         which ECS applies only at creation";
            return Err(Failure::refusal("LaunchType", cause, "Keep it, or write out a CapacityProviderStrategy"));
        }
        plan.notes.push("LaunchType stays EC2, which is ECS's default.".into());
        plan.changes[index].fate = Fate::LeftAlone;
        return Ok(());
    } else {
        // An emptied strategy falls back to the launch type that the service was created with.
        let created_as = Owner::from_tags(&live.tags()).and_then(|owner| owner.launched_as);
        if live.get(STRATEGY).is_blank() || created_as.as_ref().is_some_and(|created_as| wanted != **created_as) {
            return Ok(());
        }
        if created_as.is_none() {
            plan.notes.push(format!(
                "ECS returns to {} only if the service was created with that launch type.",
                wanted.text()
            ));
        }
        if plan.change(STRATEGY).is_none() && !situation.learnt.applied.contains(policy::row(STRATEGY).code) {
            let (row, live, none) = (policy::row(STRATEGY), live.get(STRATEGY).clone(), json!([]));
            plan.changes.push(Change {
                row,
                old: none.clone(),
                new: none.clone(),
                live,
                target: none,
                route: strategy_route,
                fate: Fate::Write,
            });
        }
    }
    plan.changes[index].fate = Fate::Implied;
    plan.changes[index].route = strategy_route;
    Ok(())
}
