//! Two senders of one deployment, neither of whom knows of the other.

use super::evidence::{
    attempt_of, is_repeated, last_look_before, looks, record_shown, seen_before, sending_of, suspects,
};
use crate::fixtures::primary_of;
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{Attempt, History, Kind, Operation, deployment_in, fields_in, sets, writes_key};
use crate::simulation::register;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;

/// A deployment was sent again while its sender had had no reply, and no read had shown the first one.
pub fn is_twin(history: &History, finding: &Finding) -> bool {
    let operation = &history.operations[finding.index];
    let update = if operation.kind == Kind::Rollback { &history.operations[finding.index - 1] } else { operation };
    let is_unseen = |first: &Call, second: &Call| {
        let [by_first, by_second] = [first, second].map(|call| attempt_of(history, call));
        let sender = history.operations.iter().find(|it| it.answer.request == second.caller);
        let is_alone = sender.is_some_and(|it| !is_repeated(history, it));
        let is_one_sender =
            |(a, b): (&Attempt, &Attempt)| (is_alone || a.invocation == b.invocation) && a.is_answered();
        let had_reply = first.at < second.at && by_first.zip(by_second).is_some_and(is_one_sender);
        let is_stale = seen_before(history, second, Field::TASK_DEFINITION).is_none_or(|seen| seen <= first.at);
        let listing = if first.api == "CreateDeployment" { "ListDeployments" } else { "ListServiceDeployments" };
        let is_listing = |it: &&Attempt| it.request == second.caller && it.api == listing && it.at < second.at;
        let listings: Vec<_> = history.attempts.iter().filter(is_listing).collect();
        let is_listed = listings.iter().any(|it| it.is_answered() && it.shows(Field::FORCE) > first.at + 2.0);
        let is_gone = !still_shows(first, second) && !listings.is_empty() && (!is_listed || history.denies(listing));
        let last_look = last_look_before(history, second);
        let receipt = last_look.and_then(|look| record_shown(history, look, "ecs-delta:receipt"));
        let is_on_record = receipt
            .zip(deployment_in(first))
            .is_some_and(|(receipt, id)| receipt.input["tags"].to_string().contains(&format!("+id={id}")));
        // Over a pipeline's unseen release it runs another revision than is noted, and looks like the pipeline's.
        let is_unlike_its_note = !sets(first, Field::TASK_DEFINITION)
            || (sender.is_some_and(Operation::keeps_images) && was_noted_anew_in_flight(history, first));
        let is_disguised = is_unlike_its_note && ran_an_unseen_revision(history, first);
        !had_reply && !is_on_record && (is_stale || is_gone || is_disguised)
    };
    let has_twins = |operation: &Operation| {
        let started = history.started_by(&operation.answer.request);
        started.windows(2).any(|pair| is_unseen(pair[0].0, pair[1].0))
    };
    match &finding.problem {
        Problem::Duplicate(second) => {
            let started = history.started_by(&second.caller);
            started
                .iter()
                .rfind(|(first, _)| first.at <= second.at && first.output != second.output)
                .is_some_and(|(first, _)| is_unseen(first, second))
                || fields_in(second).into_iter().any(|field| overwrote_its_journal(history, operation, field))
        }
        Problem::LeftRunning(id) if operation.kind == Kind::Update && failed_before_seeing(history, operation, id) => {
            true
        }
        Problem::LeftRunning(_) | Problem::CauseNotNamed(_) => has_twins(update),
        Problem::Premature(_) => operation.defect.is_none() && has_twins(update),
        Problem::Needless(_) => operation.kind == Kind::Update && has_twins(update),
        Problem::Value { field, .. } => suspects(history, finding, *field)
            .first()
            .is_some_and(|update| field.causes().any(|cause| overwrote_its_journal(history, update, cause))),
        _ => false,
    }
}

/// One delivery started the deployment, and another answered on a look from before that.
fn failed_before_seeing(history: &History, update: &Operation, id: &str) -> bool {
    let answer = &update.answer;
    let started = history.started_by(&answer.request).into_iter().find(|(_, started)| *started == id);
    let starter = started.and_then(|(call, _)| attempt_of(history, call));
    let answerer = history.attempts_of(update).filter(|it| it.api == "Answer" && it.at <= answer.ended).last();
    starter.zip(answerer).is_some_and(|(starter, answerer)| {
        let mut looks = looks(history, &answer.request, Some(answerer.invocation), answer.ended);
        answer.duplicated
            && starter.invocation != answerer.invocation
            && looks.all(|look| look.shows(Field::TAGS) < starter.at)
    })
}

/// One delivery wrote the journal over another's, unseen, after that one had written the field.
fn overwrote_its_journal(history: &History, update: &Operation, field: Field) -> bool {
    let journals: Vec<_> = history.writes_of(update).filter(|call| writes_key(call, "ecs-delta:update")).collect();
    let sender = |call: &Call| attempt_of(history, call).map(|attempt| attempt.invocation);
    journals.windows(2).any(|pair| {
        let is_unseen = seen_before(history, pair[1], Field::TAGS).is_some_and(|seen| seen < pair[0].at);
        let has_written = history.writes_of(update).any(|call| sets(call, field) && sender(call) != sender(pair[1]));
        // A hand-over whose reply is lost makes two deliveries as well.
        let first_goes_on =
            history.attempts.iter().any(|it| Some(it.invocation) == sender(pair[0]) && it.at > pair[1].at);
        (update.answer.duplicated || first_goes_on) && sender(pair[0]) != sender(pair[1]) && is_unseen && has_written
    })
}

/// Whether the first write's deployment was still among the service's when the second was made.
fn still_shows(first: &Call, second: &Call) -> bool {
    let id = &primary_of(&first.output["service"])["id"];
    !id.is_null() && second.output["service"]["deployments"].items().iter().any(|it| it["id"] == *id)
}

fn ran_an_unseen_revision(history: &History, call: &Call) -> bool {
    let seen = seen_before(history, call, Field::TASK_DEFINITION).unwrap_or(call.at);
    register::others(history, Field::TASK_DEFINITION).any(|claim| (seen..=call.at).contains(&claim.from))
}

/// Its sender gave the call up, and noted another launch on a look from before it landed.
fn was_noted_anew_in_flight(history: &History, call: &Call) -> bool {
    let sent = sending_of(history, call).map_or(call.at, |it| it.at);
    let mut notes = history.writes.iter().filter(|it| it.caller == call.caller && writes_key(it, "ecs-delta:update"));
    notes.any(|note| {
        seen_before(history, note, Field::TASK_DEFINITION).is_some_and(|seen| sent < seen && seen < call.at)
    })
}
