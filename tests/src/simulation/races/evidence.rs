//! What an operation had been shown when it acted, and which operations a finding may be due to.

use crate::network::Fault;
use crate::simulation::checks::Finding;
use crate::simulation::field::Field;
use crate::simulation::history::{Attempt, History, Kind, Operation, sets, writes_key};
use crate::simulation::register;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

/// The operations that may have left a finding's value behind: the latest to write or concern the field,
/// and the update that it undoes. A later one that has nothing to do with the field only shows it first.
pub fn suspects<'a>(history: &'a History, finding: &Finding, field: Field) -> &'a [Operation] {
    let so_far = &history.operations[..=finding.index];
    let concerns = |it: &Operation| it.concerns(field) || history.writes_of(it).any(|call| changes(call, field));
    match so_far.iter().rposition(concerns) {
        Some(last) if so_far[last].kind == Kind::Rollback => &so_far[last - 1..=last],
        Some(last) if history.is_rolled_back(last) && last < finding.index => &so_far[last..=last + 1],
        Some(last) => &so_far[last..=last],
        None => &[],
    }
}

/// Whether a write sets the field, or one that ECS carries over to it.
pub fn changes(call: &Call, field: Field) -> bool {
    field.causes().any(|cause| sets(call, cause))
}

/// Whether the field may have had this value at a moment. An adopted service is older than its first operation.
pub fn stood_at(history: &History, field: Field, at: Seconds, value: &Value) -> bool {
    let at = at.max(history.operations[0].answer.began);
    // An update's values stand until its rollback has ended.
    let is_pending = |index: &usize| {
        let (update, next) = (&history.operations[*index], &history.operations[index + 1]);
        (update.answer.began..next.answer.ended).contains(&at) && next.kind == Kind::Rollback
    };
    let pending = (0..history.operations.len() - 1).find(is_pending);
    [None, pending].into_iter().flat_map(|it| register::standing(history, field, at, it)).any(|it| it.value == *value)
}

/// The operation, after the update that it undoes if it is a rollback.
pub fn with_its_update(history: &History, index: usize) -> &[Operation] {
    &history.operations[index - usize::from(history.operations[index].kind == Kind::Rollback)..=index]
}

/// Whether `live` is what an operation's template asks for.
pub fn asks_for(history: &History, operation: &Operation, field: Field, live: &Value) -> bool {
    let [old, new] = [&operation.previous, &operation.properties].map(|side| field.declared(side));
    field.shows(&old, &new, live) || (field == Field::TASK_DEFINITION && history.fulfils(operation, live.text()))
}

/// Whether the request was begun more than once: by a second delivery, after a crash, or by a hand-over in doubt.
pub fn is_repeated(history: &History, operation: &Operation) -> bool {
    let repeats = |it: &Attempt| {
        matches!(it.fault, Fault::CrashBefore | Fault::CrashAfter) || (it.api == "Invoke" && !it.is_answered())
    };
    operation.answer.duplicated || history.attempts_of(operation).any(repeats)
}

pub fn is_managed(operation: &Operation, field: Field) -> bool {
    let lists_it = |side: &Value| side["ExternallyManaged"].items().iter().any(|item| item == field.0);
    lists_it(&operation.previous) && lists_it(&operation.properties)
}

/// The attempt that a write came from, if it took effect when it was made.
pub fn attempt_of<'a>(history: &'a History, call: &Call) -> Option<&'a Attempt> {
    history.attempts.iter().find(|it| it.request == call.caller && it.api == call.api && it.at == call.at)
}

/// The attempt that a write came from, whenever it took effect.
pub fn sending_of<'a>(history: &'a History, call: &Call) -> Option<&'a Attempt> {
    let lands_as_it = |it: &&Attempt| {
        it.request == call.caller && it.api == call.api && it.at < call.at && matches!(it.fault, Fault::LandsLate(_))
    };
    attempt_of(history, call).or_else(|| history.attempts.iter().rfind(lands_as_it))
}

/// A request's looks at the service, in one invocation if given, up to a moment and latest first.
pub fn looks<'a>(
    history: &'a History,
    request: &'a str,
    invocation: Option<usize>,
    until: Seconds,
) -> impl Iterator<Item = &'a Attempt> {
    history.attempts.iter().rev().filter(move |it| {
        let is_theirs = it.request == request && invocation.is_none_or(|number| number == it.invocation);
        is_theirs && it.api == "DescribeServices" && it.at <= until && it.is_answered()
    })
}

pub fn last_look_before<'a>(history: &'a History, call: &'a Call) -> Option<&'a Attempt> {
    let attempt = sending_of(history, call);
    looks(history, &call.caller, attempt.map(|it| it.invocation), attempt.map_or(call.at, |it| it.at)).next()
}

/// The moment that the last look before a write showed.
pub fn seen_before(history: &History, call: &Call, field: Field) -> Option<Seconds> {
    last_look_before(history, call).map(|look| look.shows(field))
}

/// The write of one of our tags that a look showed.
pub fn record_shown<'a>(history: &'a History, look: &Attempt, key: &str) -> Option<&'a Call> {
    let record = history.writes.iter().rfind(|call| call.at <= look.shows(Field::TAGS) && writes_key(call, key))?;
    let makes_it =
        |it: &&Call| it.api == "CreateService" && it.output["service"]["serviceArn"] == record.input["resourceArn"];
    // A look from before the service was made shows no tags, however little those lag.
    history.writes.iter().find(makes_it).is_none_or(|made| made.at <= look.shows(Field::COUNT)).then_some(record)
}
