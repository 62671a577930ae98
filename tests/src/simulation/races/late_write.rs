//! Writes that take effect when nobody waits for them any more.

use super::evidence::{attempt_of, changes, last_look_before, looks, record_shown, seen_before, sending_of, suspects};
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{
    Attempt, History, Kind, Operation, deployment_in, fields_in, is_substantial, writes_key,
};
use crate::simulation::images::revision_in;
use crate::simulation::register;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;

const RECORDS: [&str; 3] = ["ecs-delta:fence", "ecs-delta:update", "ecs-delta:receipt"];
/// How long after an operation's end the next one's fence goes up, in calm weather.
const NEXT_FENCE: Seconds = 3.5;

/// A write took effect after its caller had timed out, or after its operation's end unbeknown to its caller.
pub fn is_late_write(history: &History, finding: &Finding) -> bool {
    let late = || history.writes.iter().filter(|call| call.caller.starts_with("request") && is_late(history, call));
    let operation = &history.operations[finding.index];
    let lost_a_record =
        |victim: &Operation, until: Seconds| late().any(|it| it.at < until && erases(history, it, victim));
    match &finding.problem {
        Problem::Foreign(call) if call.api == "DeregisterTaskDefinition" && !is_late(history, call) => {
            // The rollback's look showed the copy rolled back, and not the late write that deployed it again.
            let copy = call.output["taskDefinition"]["taskDefinitionArn"].text();
            let seen = seen_before(history, call, Field::TASK_DEFINITION).unwrap_or(call.at);
            late().any(|it| it.api == "UpdateService" && revision_in(it) == copy && (seen..call.at).contains(&it.at))
        }
        Problem::Straggled(call) | Problem::Foreign(call) => call.api != "DeleteService" && is_late(history, call),
        Problem::Duplicate(call) => {
            is_late(history, call)
                || lost_a_record(operation, call.at)
                || late().any(|it| reverts(history, operation, call, it))
        }
        Problem::Value { field, at, .. } => {
            let stands = |call: &Call| {
                let has_seen_it = |it: &Operation| {
                    looks(history, &it.answer.request, None, it.answer.ended).all(|look| look.shows(*field) > call.at)
                };
                let mut updates = history.operations[..=finding.index].iter().enumerate();
                !updates.any(|(index, it)| {
                    let is_kept = it.kind == Kind::Update && !history.is_rolled_back(index);
                    is_kept && it.answer.began > call.at && it.touched.contains(field) && has_seen_it(it)
                })
            };
            late().any(|call| changes(call, *field) && call.at <= *at && stands(call))
                || suspects(history, finding, *field).iter().any(|it| lost_a_record(it, *at))
        }
        Problem::OlderImage(call, live) => {
            let seen = seen_before(history, call, Field::TASK_DEFINITION).unwrap_or(call.at);
            let mut releases = register::others(history, Field::TASK_DEFINITION);
            is_late(history, call) && releases.any(|claim| claim.value == *live && seen <= claim.until)
        }
        Problem::LeftRunning(id) => late().any(|call| deployment_in(call) == Some(id)),
        Problem::Stray(arn) => {
            late().any(|it| it.api == "CreateService" && it.output["service"]["serviceArn"] == **arn)
        }
        Problem::Premature(_) => {
            operation.defect.is_none()
                && history.writes_of(operation).any(|call| is_substantial(call) && attempt_of(history, call).is_none())
        }
        _ => false,
    }
}

fn is_late(history: &History, call: &Call) -> bool {
    if attempt_of(history, call).is_none() {
        return true;
    }
    let sender = history.operations.iter().find(|operation| operation.answer.request == call.caller);
    sender.zip(last_look_before(history, call)).is_some_and(|(sender, look)| {
        let ended = sender.answer.ended;
        let is_later =
            |it: &Call| history.operations.iter().any(|by| by.answer.request == it.caller && by.answer.began >= ended);
        let was_warned = RECORDS.into_iter().filter_map(|key| record_shown(history, look, key)).any(is_later);
        let is_old = look.shows(Field::TAGS).min(look.shows(Field::COUNT)) < ended + NEXT_FENCE;
        call.at > ended && !was_warned && (is_old || was_shown_no_end(history, ended, look))
    })
}

/// Whether a rollback's further deployment takes back what `late` has deployed over its last one.
fn reverts(history: &History, rollback: &Operation, call: &Call, late: &Call) -> bool {
    let started = history.started_by(&rollback.answer.request);
    let last = started.iter().rfind(|(earlier, _)| earlier.at < call.at);
    rollback.kind == Kind::Rollback
        && late.caller != call.caller
        && last.is_some_and(|(last, _)| (last.at..call.at).contains(&late.at))
        && fields_in(call).into_iter().filter(|field| field.starts_tasks()).any(|field| changes(late, field))
}

/// The invocation asked for the stack again after its operation's end, and was shown only earlier moments.
fn was_shown_no_end(history: &History, ended: Seconds, look: &Attempt) -> bool {
    let is_asked = |it: &&Attempt| it.invocation == look.invocation && it.api == "DescribeStacks" && it.is_answered();
    let mut asked = history.attempts.iter().filter(is_asked).filter(|it| it.at <= look.at + 1.0);
    asked.clone().any(|it| it.at > ended) && asked.all(|it| it.shows(Field::COUNT) < ended)
}

/// Whether a tag that landed late took the place of a record that `victim` had written since it was sent.
fn erases(history: &History, call: &Call, victim: &Operation) -> bool {
    let sent = sending_of(history, call).map_or(call.at, |it| it.at);
    let mut since = history.writes_of(victim).filter(|it| sent < it.at && it.at < call.at);
    since.any(|it| RECORDS.into_iter().any(|key| writes_key(call, key) && writes_key(it, key)))
}
