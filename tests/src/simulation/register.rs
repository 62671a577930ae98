//! Which values a field may have at a moment, given who was entitled to write it.
//!
//! Each kept update and each rival's write is a claim that takes effect at some point in an
//! interval. A value is legal unless a later claim certainly replaced it. An update that was rolled
//! back leaves no claim, so the service must look as if it had never been sent.

use super::field::Field;
use super::history::{History, Kind, Operation, deployment_in, sets};
use super::weather::MOST_LAG;
use crate::stack::appspec;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_sim::Call;
use serde_json::Value;

/// ECS has no conditional write, so a rival's write between our look and our write is lost. A look
/// is at most five seconds old, and then one bookkeeping call may still go first.
pub const BLIND_SPOT: Seconds = MOST_LAG + 6.0;
/// The same when no read lags and no call fails.
pub const CALM_BLIND_SPOT: Seconds = 0.5;

/// The rollback that ECS or CodeDeploy runs after a stop is nobody's call, and ends within this long.
pub const UNWINDING: Seconds = 30.0;

struct Claim {
    value: Value,
    from: Seconds,
    /// By when it has certainly taken effect; infinity if it may never have.
    by: Seconds,
    /// After when it certainly writes no more.
    until: Seconds,
}

/// `pending` is an update that has been answered but not rolled back yet.
pub fn legal_values(history: &History, field: Field, at: Seconds, pending: Option<usize>) -> Vec<Value> {
    let mut claims: Vec<Claim> = history.writes.iter().filter_map(|call| rival_claim(history, field, call)).collect();
    for (index, operation) in history.operations.iter().enumerate() {
        let kept = !history.is_rolled_back(index) || pending == Some(index);
        if operation.kind == Kind::Create
            || (operation.kind == Kind::Update && kept && operation.touched.contains(&field))
        {
            let (from, by) = (operation.answer.began, operation.answer.ended);
            // A repeated delivery may write again, for as long as no later operation has.
            let until =
                history.writes_of(operation).filter(|call| sets(call, field)).map(|call| call.at).fold(by, f64::max);
            let until = if until > by && field.starts_tasks() { until + 600.0 } else { until };
            claims.push(Claim { value: field.declared(&operation.properties), from, by, until });
        } else if field.starts_tasks() && operation.touched.contains(&field) && can_come_back(history, index, at) {
            let (from, by) = (operation.answer.began, Seconds::INFINITY);
            claims.push(Claim { value: field.declared(&operation.properties), from, by, until: at });
        }
    }
    claims.retain(|claim| claim.from <= at);
    let stands = |claim: &&Claim| !claims.iter().any(|later| later.from > claim.until && later.by < at);
    claims.iter().filter(stands).map(|claim| claim.value.clone()).collect()
}

/// ECS rolls back to the last deployment that completed. That is still an undone update's if the
/// rollback's deployment, or a pipeline's in its stead, was superseded, and a later update is then rolled back too.
fn can_come_back(history: &History, index: usize, at: Seconds) -> bool {
    let completed = |operation: &Operation| {
        let started = history.started_by(&operation.answer.request);
        let mut states =
            started.iter().filter(|(call, _)| call.api == "UpdateService").map(|(_, id)| history.deployments.get(*id));
        states.next_back().map(|state| state.is_some_and(|state| state.succeeded))
    };
    let gave_way = |(call, id): &(&Call, &str)| {
        call.api == "UpdateService" && history.deployments.get(*id).is_some_and(|state| !state.succeeded)
    };
    let [update, rollback, later @ ..] = &history.operations[index..] else { return false };
    rollback.kind == Kind::Rollback
        && completed(update) == Some(true)
        && !completed(rollback).unwrap_or_else(|| !history.started_by("pipeline").iter().any(gave_way))
        && later.iter().any(|operation| operation.kind == Kind::Rollback && operation.answer.began <= at)
}

fn rival_claim(history: &History, field: Field, call: &Call) -> Option<Claim> {
    let value = match (call.caller.as_str(), field) {
        ("autoscaler", Field::Count) => call.input["desiredCount"].clone(),
        ("pipeline", Field::TaskDefinition) if call.api == "UpdateService" => call.input["taskDefinition"].clone(),
        ("pipeline", Field::TaskDefinition) => {
            appspec(&call.input)["Resources"][0]["TargetService"]["Properties"]["TaskDefinition"].clone()
        }
        // An AppSpec that waits in the queue carries the capacity that was live when it was written.
        ("pipeline", Field::SpotWeight) if call.api == "CreateDeployment" && was_queued(history, call) => {
            appspec(&call.input)["Resources"][0]["TargetService"]["Properties"]["CapacityProviderStrategy"][1]["Weight"]
                .clone()
        }
        _ => return None,
    };
    let deployment = deployment_in(call).and_then(|id| history.deployments.get(id));
    let ended = deployment.and_then(|deployment| deployment.ended).unwrap_or(call.at);
    let overtaken = field == Field::TaskDefinition && !deployment.is_some_and(|deployment| deployment.succeeded);
    let only_copied = field == Field::SpotWeight;
    let raced = call.api == "UpdateService"
        && history.writes.iter().any(|ours| {
            ours.caller.starts_with("request")
                && sets(ours, field)
                && (call.at..call.at + BLIND_SPOT).contains(&ours.at)
        });
    Some(Claim {
        value,
        from: call.at,
        by: if overtaken || only_copied || raced { Seconds::INFINITY } else { ended },
        until: match field {
            _ if call.api == "CreateDeployment" => ended,
            // To a handler whose read lagged, the autoscaler seems to have written that much later.
            Field::Count => call.at + MOST_LAG,
            _ => call.at,
        },
    })
}

fn was_queued(history: &History, call: &Call) -> bool {
    let earlier = history.writes.iter().filter(|earlier| earlier.at < call.at);
    if earlier.clone().any(|earlier| earlier.api == "StopDeployment" && call.at - earlier.at < UNWINDING) {
        return true;
    }
    let mut ends = earlier.filter_map(|earlier| history.deployments.get(deployment_in(earlier)?));
    ends.any(|deployment| deployment.ended.is_none_or(|ended| ended > call.at))
}
