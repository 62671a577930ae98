//! Refuses what ECS would refuse half way through, accept and ignore, or never finish.

use super::companions::{BREAKER, STRATEGY, STRATEGY_BLOCKS};
use super::outcome::{Change, Plan, Stages, outcome};
use super::situation::{Direction, Situation};
use crate::arn::target_group_name;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::Controller;
use crate::policy::{self, Route};
use serde_json::Value;

pub(super) fn check(situation: &Situation, stages: Stages, plan: &Plan) -> Result<(), Failure> {
    let pending = |path| plan.change(path).filter(|change| change.is_pending());
    if stages.from == Controller::Ecs && stages.to != Controller::Ecs {
        let barring = [
            "ServiceConnectConfiguration",
            "VpcLatticeConfigurations",
            "DeploymentConfiguration.Alarms",
            BREAKER,
            STRATEGY,
            "Monitoring",
        ];
        if let Some(path) =
            barring.into_iter().find(|path| *outcome(situation, plan, path) != policy::row(path).default())
        {
            let cause = format!("ECS does not let a service leave the ECS controller while it has {path}");
            let way_out = match situation.previous.meaning().is_default(path) {
                true => "It was set outside the template: switch it off with `aws ecs update-service` first",
                false => "Switch that off in the same update",
            };
            return Err(Failure::refusal("DeploymentController", &cause, way_out));
        }
    }
    if let Some(change) = pending("NetworkConfiguration").filter(|change| change.target.is_null())
        && matches!(situation.direction, Direction::Forward)
        && (change.route == Route::CodeDeploy || plan.change("TaskDefinition").is_none())
    {
        let cause =
            "it can be removed only under the ECS controller, along with a task definition that does not use awsvpc";
        let way_out = match change.route {
            Route::CodeDeploy => "Keep it, or change DeploymentController and TaskDefinition in the same update",
            _ => "Keep it, or change TaskDefinition in the same update",
        };
        return Err(Failure::refusal("NetworkConfiguration", cause, way_out));
    }
    for (block, strategy) in STRATEGY_BLOCKS.into_iter().zip(["LINEAR", "CANARY"]) {
        let actual = outcome(situation, plan, STRATEGY);
        if pending(block).is_some() && actual != strategy && !crate::model::is_symbolic(actual) {
            let cause =
                format!("it needs the {strategy} strategy, and the live service has been changed to {}", actual.text());
            return Err(Failure::refusal(block, &cause, "Set the strategy back, or match it in the template"));
        }
    }
    if matches!(situation.direction, Direction::Forward) {
        check_percentages(situation, plan)?;
        pending("LoadBalancers").map(|change| check_live_group_is_kept(change, stages)).transpose()?;
    }
    Ok(())
}

/// ECS rounds the most tasks down and the fewest up. If both come to the count, a rolling deployment never moves.
fn check_percentages(situation: &Situation, plan: &Plan) -> Result<(), Failure> {
    let value = |path: &str| outcome(situation, plan, path);
    let paths =
        ["DesiredCount", "DeploymentConfiguration.MinimumHealthyPercent", "DeploymentConfiguration.MaximumPercent"];
    let [Some(count), Some(least), Some(most)] = paths.map(|path| value(path).as_i64()) else { return Ok(()) };
    let rolls_out = plan.changes.iter().any(|it| it.is_pending() && it.route == Route::Rollout && it.live != it.target);
    let is_rolling = value(STRATEGY) == "ROLLING" && value("SchedulingStrategy") != "DAEMON";
    // ECS replaces tasks that are down whatever the percentages, and this may be the release that mends them.
    let is_up = situation.live.running_count().is_none_or(|running| running >= count);
    let [count, least, most] = [count, least, most].map(i128::from);
    let is_stuck = count > 0 && count * most < (count + 1) * 100 && count * least > (count - 1) * 100;
    if !(rolls_out && is_rolling && is_up && is_stuck) {
        return Ok(());
    }
    let tasks = if count == 1 { "1 task".into() } else { format!("{count} tasks") };
    let cause = format!(
        "at {tasks}, a MinimumHealthyPercent of {least} lets none stop and a MaximumPercent of {most} lets none start"
    );
    let (enough, few_enough) = (((count + 1) * 100 + count - 1) / count, (count - 1) * 100 / count);
    let way_out = format!("Raise MaximumPercent to {enough}, or lower MinimumHealthyPercent to {few_enough}");
    Err(Failure::refusal("DeploymentConfiguration", &cause, &way_out))
}

/// After a swap the alternate group serves, and a stack deletes a group that its template has dropped.
fn check_live_group_is_kept(change: &Change, stages: Stages) -> Result<(), Failure> {
    let alternate = |balancer: &'_ Value| balancer["AdvancedConfiguration"]["AlternateTargetGroupArn"].clone();
    // CodeDeploy's second group is in its deployment group, and in no service's template.
    let takes_over_shifting =
        stages.from == Controller::CodeDeploy && change.new.items().iter().any(|it| !alternate(it).is_null());
    let is_dropped = |group: &&Value| {
        (takes_over_shifting || change.old.items().iter().any(|it| alternate(it) == **group))
            && !change.new.items().iter().any(|it| it["TargetGroupArn"] == **group || alternate(it) == **group)
    };
    let groups = change.target.items().iter().map(|balancer| &balancer["TargetGroupArn"]);
    let Some(group) = groups.filter(|group| group.is_string()).find(is_dropped) else { return Ok(()) };
    let name = target_group_name(group.text());
    let cause = format!("a deployment has swapped the service to the target group {name}, which the template drops");
    let way_out = format!("Name {name} as TargetGroupArn, or first swap back with an update that forces a deployment");
    Err(Failure::refusal("LoadBalancers", &cause, &way_out))
}
