//! What ECS demands along with a change, fills in unless it is told, or forbids at the destination.

use super::outcome::{Change, Fate, Plan, Stages, outcome};
use super::situation::{Direction, Situation};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::is_symbolic;
use crate::policy;
use crate::properties::has_classic_balancer;
use serde_json::Value;

pub(super) const STRATEGY: &str = "DeploymentConfiguration.Strategy";
pub(super) const STRATEGY_BLOCKS: [&str; 2] =
    ["DeploymentConfiguration.LinearConfiguration", "DeploymentConfiguration.CanaryConfiguration"];
pub(super) const BREAKER: &str = "DeploymentConfiguration.DeploymentCircuitBreaker";
const BAKE: &str = "DeploymentConfiguration.BakeTimeInMinutes";
const CAPACITY: &str = "CapacityProviderStrategy";
const REBALANCING: &str = "AvailabilityZoneRebalancing";
const UNEVEN_SPREAD: &str = "PlacementStrategies that do not first spread over zones";
const ZONE: &str = "attribute:ecs.availability-zone";

pub(super) fn adjust(situation: &Situation, stages: Stages, plan: &mut Plan) -> Result<(), Failure> {
    let is_off_fargate = is_on_instances(outcome(situation, plan, CAPACITY));
    // These go away with what they belong to, and ECS refuses any value for them then.
    for change in &mut plan.changes {
        let is_gone = match change.row.path {
            "PlatformVersion" => is_off_fargate && change.is_pending() && change.target == "LATEST",
            path => STRATEGY_BLOCKS.contains(&path) && change.target.is_null(),
        };
        change.fate = if is_gone { Fate::Implied } else { change.fate };
    }
    if is_off_fargate && is_pending(plan, "PlatformVersion") && matches!(situation.direction, Direction::Forward) {
        return Err(platform_version_off_fargate());
    }
    // ECS gives a strategy that shifts traffic a bake time of its own, unless the call names one.
    let bake = situation.desired.get(BAKE);
    let starts_shifting = is_pending(plan, STRATEGY) && situation.live.get(STRATEGY) == "ROLLING";
    let is_forward = matches!(situation.direction, Direction::Forward);
    if is_forward && starts_shifting && *bake == 0 && situation.live.get(BAKE) == bake {
        send_along(situation, stages, plan, BAKE, bake.clone());
    }
    clear_what_the_new_capacity_forbids(situation, stages, plan)?;
    switch_rebalancing_off_if_demanded(situation, stages, plan)
}

/// Fargate takes no placement rules (cloudformation-coverage-roadmap#2369), and instances take no public address.
/// What somebody has set by hand goes, and what the template asks for is refused.
fn clear_what_the_new_capacity_forbids(situation: &Situation, stages: Stages, plan: &mut Plan) -> Result<(), Failure> {
    let Some(change) = plan.change(CAPACITY).filter(|change| change.is_pending()) else { return Ok(()) };
    let was_on_fargate = is_on_fargate(&change.live) || situation.live.get("LaunchType") == "FARGATE";
    let launch_type = if change.target.is_blank() { situation.desired.get("LaunchType").text() } else { "" };
    let (paths, place): (&[&str], _) = match () {
        () if !was_on_fargate && (is_on_fargate(&change.target) || launch_type == "FARGATE") => {
            (&["PlacementConstraints", "PlacementStrategies"], "on Fargate")
        }
        () if was_on_fargate && (is_on_instances(&change.target) || launch_type == "EC2") => {
            (&["NetworkConfiguration"], "off Fargate")
        }
        () => return Ok(()),
    };
    for path in paths {
        let Some((name, cleared)) = without_forbidden(path, outcome(situation, plan, path)) else { continue };
        let is_asked_for = without_forbidden(path, situation.desired.meaning().get(path)).is_some();
        if is_asked_for && matches!(situation.direction, Direction::Forward) {
            return Err(Failure::refusal(
                name,
                &format!("ECS does not allow it {place}"),
                "Remove it in the same update",
            ));
        }
        send_along(situation, stages, plan, path, cleared);
        plan.notes.push(format!("{name} is cleared, as ECS demands {place}."));
    }
    Ok(())
}

/// None if the value holds nothing of the kind.
fn without_forbidden<'a>(path: &'a str, value: &Value) -> Option<(&'a str, Value)> {
    if path != "NetworkConfiguration" {
        return (!value.items().is_empty()).then(|| (path, Value::Array(Vec::new())));
    }
    let mut network = value.clone();
    let address = network.get_mut("AwsvpcConfiguration")?.remove_key("AssignPublicIp")?;
    (address == "ENABLED").then_some(("NetworkConfiguration.AwsvpcConfiguration.AssignPublicIp", network))
}

fn is_pending(plan: &Plan, path: &str) -> bool {
    plan.change(path).is_some_and(Change::is_pending)
}

fn send_along(situation: &Situation, stages: Stages, plan: &mut Plan, path: &str, target: Value) {
    let (row, live) = (policy::row(path), situation.live.get(path).clone());
    let [old, new] = [situation.previous, situation.desired].map(|it| it.meaning().get(path).clone());
    plan.changes.retain(|change| change.row.path != path);
    plan.changes.push(Change { row, old, new, live, target, route: stages.route(row), fate: Fate::Write });
}

/// Whether a capacity provider strategy surely runs its tasks on instances.
pub(super) fn is_on_instances(strategy: &Value) -> bool {
    let providers = strategy.items().iter().map(|item| &item["CapacityProvider"]);
    providers.filter(|name| !is_symbolic(name)).any(|name| !name.text().starts_with("FARGATE"))
}

pub(super) fn is_on_fargate(strategy: &Value) -> bool {
    strategy.items().iter().any(|item| matches!(item["CapacityProvider"].text(), "FARGATE" | "FARGATE_SPOT"))
}

pub(super) fn platform_version_off_fargate() -> Failure {
    let cause = "it applies to Fargate only, and the capacity providers are not Fargate's";
    Failure::refusal("PlatformVersion", cause, "Remove it")
}

/// ECS turns rebalancing on by itself at creation, and then refuses what bars it unless the same call turns it off.
fn switch_rebalancing_off_if_demanded(situation: &Situation, stages: Stages, plan: &mut Plan) -> Result<(), Failure> {
    let is_switched_on = is_pending(plan, REBALANCING);
    let value = |path: &str| Some(outcome(situation, plan, path)).filter(|_| is_switched_on || is_pending(plan, path));
    let obstacle = rebalancing_obstacle(value).filter(|_| outcome(situation, plan, REBALANCING) == "ENABLED");
    let Some(obstacle) = obstacle else { return Ok(()) };
    if situation.desired.get(REBALANCING) == "ENABLED" && matches!(situation.direction, Direction::Forward) {
        check_rebalancing_beside(obstacle)?;
        plan.notes.push(format!("{REBALANCING} does not work with {obstacle}, and ECS may refuse the two together."));
        return Ok(());
    }
    send_along(situation, stages, plan, REBALANCING, "DISABLED".into());
    plan.notes.push(format!("{REBALANCING} is switched off, as ECS demands with {obstacle}."));
    Ok(())
}

/// What zone rebalancing cannot go with, among the properties that `value` gives.
pub(super) fn rebalancing_obstacle<'a>(value: impl Fn(&str) -> Option<&'a Value>) -> Option<&'static str> {
    let holds = |path: &str, test: fn(&Value) -> bool| value(path).is_some_and(test);
    let spreads_otherwise = |strategies: &Value| {
        let first = strategies.items().first().filter(|first| !first.to_string().contains("${"));
        first.is_some_and(|first| first["Type"] != "spread" || first["Field"] != ZONE)
    };
    let names_a_zone = |all: &Value| all.items().iter().any(|it| it["Expression"].text().contains(ZONE));
    let obstacles = [
        (
            holds("DeploymentConfiguration.MaximumPercent", |most| most.as_i64().is_some_and(|most| most <= 100)),
            "a MaximumPercent of 100 or less",
        ),
        (holds("PlacementConstraints", names_a_zone), "PlacementConstraints that name a zone"),
        (holds("LoadBalancers", has_classic_balancer), "a Classic load balancer in LoadBalancers"),
        (holds("PlacementStrategies", spreads_otherwise), UNEVEN_SPREAD),
    ];
    obstacles.into_iter().find_map(|(holds, obstacle)| holds.then_some(obstacle))
}

/// No source shows that ECS refuses an uneven spread, so that is left for it to say.
pub(super) fn check_rebalancing_beside(obstacle: &str) -> Result<(), Failure> {
    if obstacle == UNEVEN_SPREAD {
        return Ok(());
    }
    Err(Failure::refusal(REBALANCING, &format!("ECS does not allow it with {obstacle}"), "Set it to DISABLED"))
}
