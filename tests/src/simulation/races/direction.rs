//! The custom form is not told whether an Update is a rollback.

use super::evidence::{attempt_of, is_managed, looks, record_shown, suspects, with_its_update};
use crate::network::Fault;
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{Attempt, History, Kind, Operation, fields_in, is_substantial, writes_key};
use crate::stack::Form;
use ecs_delta_sim::Call;

/// The custom form took an update for a rollback or the reverse, with nothing to tell it otherwise.
pub fn is_misdirected(history: &History, finding: &Finding) -> bool {
    let is_misled = |index: usize, by_answer: bool| {
        let operation = &history.operations[index];
        let asked = || history.attempts_of(operation).filter(|it| it.api == "DescribeStacks" && it.is_answered());
        let is_blind = history.denies("DescribeStacks");
        let act = history.writes_of(operation).find(|call| is_substantial(call) && call.at <= operation.answer.ended);
        let act = act.filter(|_| !by_answer);
        let acted = act.map_or(operation.answer.ended, |call| call.at);
        let answered = history.attempts_of(operation).filter(|it| it.api == "Answer" && it.at <= acted).last();
        let actor = act.map_or(answered, |call| attempt_of(history, call)).map(|attempt| attempt.invocation);
        // What one delivery has seen, another has not, and nor has its retry after a crash.
        let has_crashed = |invocation: usize| {
            let mut own = history.attempts_of(operation).filter(|it| it.invocation == invocation);
            own.any(|it| matches!(it.fault, Fault::CrashBefore | Fault::CrashAfter))
        };
        let is_anothers = |it: &Attempt| {
            (operation.answer.duplicated || has_crashed(it.invocation))
                && actor.is_some_and(|actor| actor != it.invocation)
        };
        let has_asked = history.attempts_of(operation).any(|it| it.api == "DescribeStacks");
        let is_all_stale = has_asked
            && asked().all(|it| {
                it.at > acted || is_anothers(it) || it.shows(Field::COUNT) < operation.answer.began - history.story.lead
            });
        let shows_journal = |update: &Operation| {
            looks(history, &operation.answer.request, None, acted)
                .filter_map(|look| record_shown(history, look, "ecs-delta:update"))
                .any(|journal| journal.caller == update.answer.request)
        };
        match operation.kind {
            Kind::Rollback => is_blind || (is_all_stale && !shows_journal(&history.operations[index - 1])),
            Kind::Update => {
                let is_mirror = history.writes_of(operation).any(files_a_rollback);
                let is_record =
                    |call: &Call| writes_key(call, "ecs-delta:receipt") || writes_key(call, "ecs-delta:update");
                let is_silent = |it: &&Operation| match it.kind {
                    Kind::Rollback => !history.writes_of(it).any(files_a_rollback),
                    _ => !history.writes_of(it).any(is_record),
                };
                let mut silent = history.operations[..index].iter().rev().take_while(is_silent);
                let after_silent_rollback = silent.any(|it| it.kind == Kind::Rollback);
                let is_tied = is_tied_with_its_rollback(history, index);
                (is_mirror && (operation.cancelled || is_blind || is_tied))
                    || (is_all_stale && after_silent_rollback)
                    || (is_blind && (operation.cancelled || is_tied))
            }
            Kind::Create | Kind::Delete => false,
        }
    };
    let operation = &history.operations[finding.index];
    let concerned = match &finding.problem {
        Problem::Foreign(call) if !stops_one_of_ours(history, call) => Vec::new(),
        Problem::Untouched(call) if fields_in(call).into_iter().any(|field| is_managed(operation, field)) => Vec::new(),
        // A later deployment only carries on what a misdirected rollback has left.
        Problem::Value { field, .. } => {
            let index = history.operations[..=finding.index].iter().rposition(|it| it.concerns(*field));
            let owner = index.map(|index| &history.operations[index]);
            suspects(history, finding, *field).iter().chain(owner).collect()
        }
        Problem::Untouched(_)
        | Problem::LeftRunning(_)
        | Problem::Premature(_)
        | Problem::Straggled(_)
        | Problem::Foreign(_)
        | Problem::OtherService(_)
        | Problem::OlderImage(..) => with_its_update(history, finding.index).iter().collect(),
        Problem::Stray(_) => history.operations[..=finding.index].iter().rev().take(2).collect(),
        // The update's late delivery has filed the operation's one rollback.
        Problem::Needless(message) if message.contains("does not show a stack operation") => {
            let has_taken_its_turn = |update: &usize| {
                is_tied_with_its_rollback(history, *update)
                    || (operation.kind == Kind::Rollback
                        && history.writes_of(&history.operations[*update]).any(files_a_rollback))
            };
            let update = finding.index.checked_sub(1).filter(has_taken_its_turn);
            Vec::from_iter(update.map(|update| &history.operations[update]))
        }
        _ => Vec::new(),
    };
    let position =
        |it: &Operation| history.operations.iter().position(|other| other.answer.request == it.answer.request).unwrap();
    // The delivery that answers need not be the one that wrote.
    let is_answer = |index: usize| index == finding.index && matches!(finding.problem, Problem::Premature(_));
    let is_either_misled = |index: usize| is_misled(index, false) || (is_answer(index) && is_misled(index, true));
    history.story.form == Form::Custom && concerned.into_iter().map(position).any(is_either_misled)
}

fn stops_one_of_ours(history: &History, call: &Call) -> bool {
    let mut ours = history.operations.iter().flat_map(|it| history.started_by(&it.answer.request));
    ours.any(|(_, id)| history.stops(call, id))
}

/// Requests are dated to the second.
fn is_tied_with_its_rollback(history: &History, update: usize) -> bool {
    let second = |index: usize| history.operations[index].answer.began.floor();
    history.is_rolled_back(update) && second(update + 1) == second(update)
}

fn files_a_rollback(call: &Call) -> bool {
    call.input["tags"].to_string().contains("+undoes=")
}
