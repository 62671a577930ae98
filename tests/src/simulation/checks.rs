//! The invariants. Each looks at a finished history and names its first violation.

use super::field::Field;
use super::history::{History, Kind, Operation, deployment_in, fields_in, sets};
use super::register::{BLIND_SPOT, CALM_BLIND_SPOT, UNWINDING, legal_values};
use super::story::Birth;
use super::weather::Weather;
use crate::stack::essence;
use crate::world::EPOCH;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

type Verdict = Result<(), String>;
type Check = fn(&History, usize, &Operation) -> Verdict;

const CHECKS: [(&str, Check); 8] = [
    ("only touched fields are written", only_touched_fields_are_written),
    ("no duplicate deployment", no_duplicate_deployment),
    ("nothing foreign is stopped or deleted", nothing_foreign_is_stopped_or_deleted),
    ("no straggler undoes a later operation", no_straggler_undoes_a_later_operation),
    ("every operation is answered in time", answered_in_time),
    ("success is truthful", success_is_truthful),
    ("a rollback restores", rollback_restores),
    ("a failure has a cause", failure_has_a_cause),
];

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

pub fn check(history: &History) -> Verdict {
    for (index, operation) in history.operations.iter().enumerate() {
        if is_mirror_race(history, index) {
            return Ok(());
        }
        for (name, check) in CHECKS {
            let blame = |problem| format!("{name}: {:?} {} {problem}", operation.kind, operation.answer.request);
            check(history, index, operation).map_err(blame)?;
        }
    }
    ends_as_it_should(history).map_err(|problem| format!("the service ends as it should: {problem}"))
}

/// A custom update that exactly reverses the one before it, and is cancelled before its first look
/// at the stack. Its event and the stack's status are then just those of that one's rollback.
pub fn is_mirror_race(history: &History, index: usize) -> bool {
    let operation = &history.operations[index];
    let files_as_rollback =
        |call: &Call| call.input["tags"].items().iter().any(|tag| tag["key"] == "ecs-delta:rollback");
    let mirrors = |earlier: &Operation| {
        let [before, after] = ["OldResourceProperties", "ResourceProperties"];
        let (theirs, ours) = (&earlier.answer.event, &operation.answer.event);
        let declared = |properties: &Value| Field::ALL.map(|field| field.declared(properties));
        earlier.kind == Kind::Update
            && declared(&theirs[before]) == declared(&ours[after])
            && declared(&theirs[after]) == declared(&ours[before])
    };
    operation.cancelled
        && history.operations[..index].iter().any(mirrors)
        && history.writes_of(operation).any(files_as_rollback)
}

fn only_touched_fields_are_written(history: &History, index: usize, operation: &Operation) -> Verdict {
    let undone = (operation.kind == Kind::Rollback).then(|| &history.operations[index - 1]);
    let allowed = |field: Field| {
        operation.touched.contains(&field)
            && undone.is_none_or(|undone| history.writes_of(undone).any(|call| sets(call, field)))
    };
    for call in history.writes_of(operation) {
        for field in fields_in(call) {
            ensure!(field.clone().is_ok_and(allowed), "sent {field:?} in {}", call.api);
        }
        let needed = Field::ALL.iter().any(|field| field.starts_tasks() && allowed(*field));
        ensure!(call.api != "CreateDeployment" || needed, "deployed with no task change");
        ensure!(call.api != "CreateService" || operation.kind == Kind::Create, "created a service");
    }
    Ok(())
}

/// Two deliveries that each start a deployment before either can see the other. With no token on the
/// call and no conditional write on tags, nothing can prevent the second. One that CodeDeploy
/// queues is withdrawn, unless faults keep both deliveries from it.
pub fn is_twin_race(history: &History, operation: &Operation) -> bool {
    let started = history.not_withdrawn(&operation.answer.request);
    let stormy = matches!(history.story.weather, Weather::Random { .. });
    let unstoppable =
        |call: &Call| call.input["forceNewDeployment"] == true || (call.api == "CreateDeployment" && stormy);
    let window = if stormy { BLIND_SPOT } else { CALM_BLIND_SPOT };
    matches!(started[..], [(first, _), (second, _)] if operation.answer.duplicated && unstoppable(first) && second.at - first.at < window)
}

/// The other end of that race: one delivery takes the other's new deployment for a rival's.
pub fn yields_to_its_twin(history: &History, operation: &Operation) -> bool {
    let answer = &operation.answer;
    let is_named = |(call, id): &(&Call, &str)| answer.message.contains(id) && answer.ended - call.at < BLIND_SPOT;
    answer.duplicated && answer.message.contains("OnBusy") && history.started_by(&answer.request).iter().any(is_named)
}

/// A pipeline changes the revision unseen just before our rolling deployment, whose id is then lost.
/// It runs another revision than we noted, so it cannot be told from the pipeline's own.
pub fn is_rival_race(history: &History, operation: &Operation) -> bool {
    let just_before = |ours: &Call, theirs: &Call| {
        theirs.caller == "pipeline"
            && ours.api == "UpdateService"
            && (theirs.at..theirs.at + BLIND_SPOT).contains(&ours.at)
    };
    let started = history.started_by(&operation.answer.request);
    matches!(started[..], [(first, _), _] if !sets(first, Field::TaskDefinition) && history.writes.iter().any(|theirs| just_before(first, theirs)))
}

fn no_duplicate_deployment(history: &History, _: usize, operation: &Operation) -> Verdict {
    let started = history.not_withdrawn(&operation.answer.request);
    let ids: Vec<_> = started.iter().map(|(_, id)| id).collect();
    ensure!(
        started.len() <= 1 || is_twin_race(history, operation) || is_rival_race(history, operation),
        "started {ids:?}"
    );
    Ok(())
}

fn nothing_foreign_is_stopped_or_deleted(history: &History, index: usize, operation: &Operation) -> Verdict {
    let started_by = |operations: &[Operation], name: &Value| {
        let mut started = operations.iter().flat_map(|operation| history.started_by(&operation.answer.request));
        started.any(|(_, id)| name == id || history.deployments.get(id).is_some_and(|known| *name == known.arn))
    };
    let so_far = &history.operations[..=index];
    let stoppable = match operation.kind {
        Kind::Delete => so_far,
        Kind::Rollback => &so_far[index - 1..],
        Kind::Create | Kind::Update => &so_far[index..],
    };
    for call in history.writes_of(operation) {
        let permitted = match call.api.as_str() {
            _ if history.story.birth == Birth::NameTaken => false,
            "StopDeployment" => started_by(stoppable, &call.input["deploymentId"]),
            "StopServiceDeployment" => started_by(stoppable, &call.input["serviceDeploymentArn"]),
            "ContinueDeployment" => started_by(&history.operations, &call.input["deploymentId"]),
            "DeleteService" => match operation.kind {
                Kind::Delete => history.story.birth != Birth::Adopted,
                // A second delivery that sees the stack roll back after the first has failed.
                Kind::Create => !operation.answer.succeeded(),
                Kind::Update | Kind::Rollback => false,
            },
            _ => true,
        };
        ensure!(permitted, "sent {} {}", call.api, call.input);
    }
    Ok(())
}

fn no_straggler_undoes_a_later_operation(history: &History, index: usize, operation: &Operation) -> Verdict {
    let later = history.operations[index + 1..].iter().flat_map(|later| history.writes_of(later));
    for theirs in later.filter(|call| essence(call).is_some()) {
        for ours in history.writes_of(operation).filter(|call| call.at > theirs.at) {
            let clash = Field::ALL.iter().any(|field| sets(ours, *field) && sets(theirs, *field));
            ensure!(!clash, "sent {} at {:.2}, after {} had", ours.api, ours.at - EPOCH, theirs.caller);
        }
    }
    Ok(())
}

fn answered_in_time(history: &History, _: usize, operation: &Operation) -> Verdict {
    ensure!(operation.answer.status != "UNANSWERED" || operation.cancelled, "got no answer");
    let prompt = history.longest_call < 55.0;
    ensure!(prompt, "had a registry call take {:.0} s", history.longest_call);
    Ok(())
}

fn success_is_truthful(history: &History, index: usize, operation: &Operation) -> Verdict {
    let answer = &operation.answer;
    if !answer.succeeded() || !matches!(operation.kind, Kind::Create | Kind::Update) {
        return Ok(());
    }
    ensure!(!operation.doomed, "succeeded with tasks that cannot run");
    let early = operation.properties["CodeDeploy"]["CompleteOn"] == "TRAFFIC_SHIFTED";
    let mut started = history.started_by(&answer.request);
    started.retain(|(call, _)| call.at < answer.ended);
    let mut states = started.iter().filter_map(|(_, id)| operation.deployments.get(*id));
    let finished = states.any(|deployment| deployment.succeeded || (early && deployment.shifted));
    let expected = !started.is_empty() || operation.touched.contains(&Field::Force);
    ensure!(finished || !expected, "succeeded, but no deployment of its own has");
    if operation.kind == Kind::Create {
        ensure!(operation.service["runningCount"].int() > 0, "succeeded with no task running");
    }
    has_legal_values(history, &operation.service, answer.ended, Some(index))
}

fn rollback_restores(history: &History, index: usize, operation: &Operation) -> Verdict {
    if operation.kind != Kind::Rollback {
        return Ok(());
    }
    ensure!(operation.answer.succeeded(), "wedged the stack: {}", operation.answer.message);
    for (_, id) in history.started_by(&history.operations[index - 1].answer.request) {
        // One that holds blue after a complete shift is caught by its values, if it has any.
        let running = operation.deployments.get(id).is_none_or(|deployment| deployment.ended.is_none());
        ensure!(!running || !id.starts_with("d-"), "left the update's deployment {id} running");
    }
    has_legal_values(history, &operation.service, operation.answer.ended, None)
}

fn failure_has_a_cause(history: &History, _: usize, operation: &Operation) -> Verdict {
    let answer = &operation.answer;
    if answer.status != "FAILED" || operation.kind == Kind::Rollback {
        return Ok(());
    }
    let overlaps = |call: &Call| {
        let ended = deployment_in(call).and_then(|id| history.deployments.get(id)?.ended);
        call.at < answer.ended && ended.is_none_or(|ended| ended + BLIND_SPOT > answer.began)
    };
    let contested = history.writes.iter().any(|call| call.caller == "pipeline" && overlaps(call));
    let yields = operation.properties["Rollout"]["OnBusy"] == "FAIL" && answer.message.contains("OnBusy");
    let superseded =
        ["superseded", "Replaced by", "replaced or rolled back"].iter().any(|words| answer.message.contains(words));
    // ECS may still be shifting traffic back from an earlier update.
    let unwinding = history
        .writes
        .iter()
        .any(|call| call.api == "StopServiceDeployment" && (call.at..call.at + UNWINDING).contains(&answer.began));
    let explained =
        (contested && (yields || superseded)) || (yields && unwinding) || yields_to_its_twin(history, operation);
    ensure!(operation.doomed || explained, "failed: {}", answer.message);
    Ok(())
}

fn ends_as_it_should(history: &History) -> Verdict {
    if let Some((at, service)) = &history.at_rest {
        has_legal_values(history, service, *at, None)?;
    }
    let deleted = history.story.delete || history.story.birth == Birth::Broken;
    let ours = matches!(history.story.birth, Birth::Healthy | Birth::Broken);
    let expected = if deleted && ours { "INACTIVE" } else { "ACTIVE" };
    ensure!(history.final_status == expected, "it is {}", history.final_status);
    Ok(())
}

fn has_legal_values(history: &History, service: &Value, at: Seconds, pending: Option<usize>) -> Verdict {
    for (field, live) in Field::ALL.iter().filter_map(|field| Some((*field, field.live(service)?))) {
        let legal = legal_values(history, field, at, pending);
        ensure!(legal.contains(&live), "left {field:?} at {live}, not one of {}", Value::from(legal));
    }
    Ok(())
}
