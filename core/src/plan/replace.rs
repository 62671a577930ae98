//! When ECS has no way in place, and when a replacement would do harm.

use super::outcome::{Plan, Replacement};
use super::situation::Situation;
use crate::arn::{name_of, target_group_name};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::policy::{self, Route};
use serde_json::Value;

pub(super) fn decide(situation: &Situation, plan: &mut Plan) -> Result<Option<Replacement>, Failure> {
    let Some(cause) = plan.changes.iter().find(|change| change.is_pending() && change.route == Route::Replace) else {
        return Ok(None);
    };
    let cause = cause.row.path;
    let Situation { previous, desired, live, .. } = situation;
    let refuse = |why: &str, way_out: &str| {
        Err(Failure::refusal(cause, &format!("this change needs a new service, {why}"), way_out))
    };
    if desired.adopts() {
        return refuse("and AdoptExisting only takes over one that exists", "Remove AdoptExisting first");
    }
    if desired.get("ServiceName") == live.name() && name_of(desired.cluster()) == live.cluster() {
        let is_movable = [live.get("LaunchType"), desired.get("LaunchType")].iter().all(|kind| *kind != "EXTERNAL");
        let way_out = match cause {
            "LaunchType" if is_movable => {
                "To move it in place, give a CapacityProviderStrategy instead. Otherwise change or remove ServiceName"
            }
            _ => "Change or remove ServiceName in the same update",
        };
        return refuse(&format!("and the name {} is taken until the old one is deleted", live.name()), way_out);
    }
    if let Some(name) = super::collisions::service_connect_name(situation) {
        return refuse(
            &format!("and the Service Connect name {name} is taken until the old one is deleted"),
            "Change DiscoveryName and ClientAliases in the same update, or remove Services in an update before it",
        );
    }
    let [before, after, serving] =
        [previous.get("LoadBalancers"), desired.get("LoadBalancers"), live.get("LoadBalancers")].map(target_groups);
    let is_left = |group: &&str| before.contains(group) && !serving.contains(group);
    if let Some(successor) = serving.iter().find(|group| !before.contains(group)).filter(|_| after.iter().any(is_left))
    {
        let why = format!(
            "which would start on a target group that the service has left for {}",
            target_group_name(successor)
        );
        return refuse(&why, "Point LoadBalancers at the live target group in the same update");
    }

    let replica = desired.get("SchedulingStrategy") != "DAEMON" && live.get("SchedulingStrategy") != "DAEMON";
    let count_is_others = desired.is_externally_managed("DesiredCount")
        || plan.change("DesiredCount").is_none()
        || desired.get("DesiredCount").is_null();
    let live_count = live
        .get("DesiredCount")
        .as_i64()
        .filter(|count| replica && count_is_others && *count != desired.get("DesiredCount").as_i64().unwrap_or(1));
    let outdated = |path| {
        let wanted = desired.meaning().get(path);
        desired.is_externally_managed(path) && !super::changes::reads_back_as(policy::row(path), wanted, live.get(path))
    };
    for path in ["TaskDefinition", "DesiredCount"] {
        let carried_over = path == "DesiredCount" && (situation.replaces_itself || live_count.is_none());
        if outdated(path) && !carried_over {
            let why = format!("which would start on the template's {path} and not the live {}", live.get(path));
            return refuse(&why, &format!("Set {path} to the live value in the same update"));
        }
    }
    super::create::check_creatable(desired)?;

    plan.notes.push(
        "Scalable targets and deployment groups must follow the new service; refer to it with Ref or GetAtt.".into(),
    );
    if let Some(count) = live_count {
        plan.notes.push(if situation.replaces_itself {
            format!("The new service starts at the live count, {count}, not the template's.")
        } else {
            format!("The new service starts at the template's count, not the live {count}.")
        });
    }
    Ok(Some(Replacement { cause, count: live_count.filter(|_| situation.replaces_itself) }))
}

fn target_groups(balancers: &Value) -> Vec<&str> {
    balancers.items().iter().filter_map(|balancer| balancer["TargetGroupArn"].some_text()).collect()
}
