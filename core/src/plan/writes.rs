//! Turns pending changes into UpdateService and CreateDeployment calls, or refuses them.

use super::appspec;
use super::companions::{self, BREAKER, STRATEGY, STRATEGY_BLOCKS};
use super::obstacles;
use super::outcome::{Change, Effect, Plan, Stages, Write, outcome};
use super::situation::Situation;
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::{Controller, wire};
use crate::policy::{self, Meaning, Route};
use serde_json::{Value, json};

const GRACE_PERIOD: &str = "HealthCheckGracePeriodSeconds";

pub(super) fn build(situation: &Situation, stages: Stages, plan: &mut Plan) -> Result<Vec<Write>, Failure> {
    companions::adjust(situation, stages, plan)?;
    let plan = &*plan;
    let pending = |routes: &[Route]| -> Vec<&Change> {
        plan.changes.iter().filter(|change| change.is_pending() && routes.contains(&change.route)).collect()
    };
    if let Some(change) = pending(&[Route::Refused]).first() {
        return Err(no_route(change, stages));
    }
    obstacles::check(situation, stages, plan)?;

    // AWS documents the move from CodeDeploy to its own blue/green as one call. Alone, the controller might roll.
    let is_one_call = (stages.from, stages.to) == (Controller::CodeDeploy, Controller::Ecs)
        && outcome(situation, plan, STRATEGY) != "ROLLING"
        && !pending(&[Route::Setting, Route::Rollout]).is_empty();
    let (along, alone): (&[_], &[_]) =
        if is_one_call { (&[Route::Controller], &[]) } else { (&[], &[Route::Controller]) };
    let (grace_period, together): (Vec<_>, Vec<_>) = pending(&[&[Route::Setting, Route::Rollout], along].concat())
        .into_iter()
        .partition(|change| situation.learnt.grace_period_apart && change.row.path == GRACE_PERIOD);
    let mut writes: Vec<Write> =
        [together, grace_period].iter().filter_map(|changes| update_service(situation, plan, changes)).collect();
    writes.extend(appspec::deployment(situation, plan, &pending(&[Route::CodeDeploy]))?);
    if let Some(switch) = update_service(situation, plan, &pending(alone)) {
        writes.insert(if stages.switches_first() { 0 } else { writes.len() }, switch);
    }
    Ok(writes)
}

fn no_route(change: &Change, stages: Stages) -> Failure {
    let (cause, way_out) = match stages.from {
        from if from != stages.to => (
            format!("it cannot change in the update that moves the service from {from} to {}", stages.to),
            "Make the two changes in separate updates",
        ),
        Controller::External => (
            "UpdateService does not accept it under the EXTERNAL controller, which owns the task sets".into(),
            "Make the change through that controller, or move the service to the ECS controller",
        ),
        _ => (
            "neither UpdateService nor a CodeDeploy deployment can change it on a CODE_DEPLOY service".into(),
            "Set DeploymentController to ECS along with this change, and back in the next update",
        ),
    };
    Failure::refusal(change.row.path, &cause, way_out)
}

fn update_service(situation: &Situation, plan: &Plan, changes: &[&Change]) -> Option<Write> {
    if changes.is_empty() {
        return None;
    }
    let mut input = situation.live.address();
    for change in changes {
        match change.row.path {
            "ForceNewDeployment" => {}
            _ => input.put(change.row.api, wire::to_api(change.row.shape(), &spelling(situation, change))),
        }
        if matches!(change.row.path, "ForceNewDeployment" | "CapacityProviderStrategy") {
            input["forceNewDeployment"] = true.into();
        }
        if STRATEGY_BLOCKS.contains(&change.row.path) {
            input.put(policy::row(STRATEGY).api, outcome(situation, plan, STRATEGY).clone());
        }
    }
    let rolls_out = changes.iter().any(|change| change.route == Route::Rollout);
    let effect = match () {
        () if rolls_out => Effect::Rollout,
        () if changes.iter().any(|change| change.route == Route::Controller) => Effect::Controller,
        () => Effect::Settings,
    };
    Some(Write {
        call: Call::new(Api::UpdateService, input),
        effect,
        rows: changes.iter().map(|change| change.row).collect(),
        runs: rolls_out.then(|| outcome(situation, plan, "TaskDefinition").text().into()),
    })
}

/// The target as the template spells it, where it does.
fn spelling(situation: &Situation, change: &Change) -> Value {
    let written = situation.desired.get(change.row.path);
    let mut value = if change.target == change.new && !written.is_null() && change.target != change.row.default() {
        written.clone()
    } else if change.row.path == "TaskDefinition" {
        situation.live.task_definition_arn(change.target.text()).into()
    } else if change.target.is_null() {
        json!({})
    } else {
        change.target.clone()
    };
    // The breaker's optional members survive being left out, so a deleted one is reset by name.
    if change.row.path == BREAKER && value["Enable"] == true {
        let stored = situation.live.values();
        for (member, default) in Meaning::nested_defaults(BREAKER) {
            let stored = &stored.at(BREAKER)[member];
            // The view may be from before the other template's value was written.
            let may_be_set = (!stored.is_null() && *stored != default) || !change.old[member].is_null();
            if value[member].is_null() && may_be_set {
                value[member] = default;
            }
        }
    }
    value
}
