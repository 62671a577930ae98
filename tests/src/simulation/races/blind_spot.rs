//! The blind spot between a look and the write that rests on it.

use super::evidence::{asks_for, attempt_of, changes, looks, seen_before, stood_at, suspects};
use crate::network::Fault;
use crate::shared_definition::release_of;
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{Attempt, History, Kind, Operation, deployment_in, fields_in, writes_key};
use crate::simulation::images::revision_in;
use crate::simulation::register;
use crate::simulation::register::Claim;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;

/// Somebody else wrote the field after the moment that our look showed, and before our write or our answer.
pub fn is_blind_spot(history: &History, finding: &Finding) -> bool {
    let (field, live) = match &finding.problem {
        Problem::Value { field, live, .. } => (*field, live),
        // It is found out afterwards, too late to stop, and a rollback can then only say so.
        Problem::Needless(message) => {
            let started = history.started_by(&history.operations[finding.index].answer.request);
            return message.contains("older than the release")
                && message.contains("finished before")
                && started.iter().any(|(call, _)| missed_a_release(history, call));
        }
        Problem::Duplicate(call) if call.api == "UpdateService" => {
            let is_hidden = |field| {
                suspects(history, finding, field).iter().any(|it| !hidden_writes(history, it, field).is_empty())
            };
            return fields_in(call).into_iter().filter(|field| field.starts_tasks()).any(is_hidden);
        }
        Problem::OlderImage(call, live) => {
            return was_released_after_the_last_look(history, &history.operations[finding.index], call, live)
                || returns_to_before_a_lost_release(history, finding.index, call, live);
        }
        Problem::Duplicate(call) if call.api == "CreateDeployment" => return repairs_an_unseen_release(history, call),
        _ => return false,
    };
    let suspects = suspects(history, finding, field);
    let is_explained =
        |(seen, theirs): &(Seconds, Claim)| theirs.value == *live || stood_at(history, field, *seen, live);
    let hidden: Vec<_> = suspects.iter().flat_map(|operation| hidden_writes(history, operation, field)).collect();
    let is_ours = suspects.iter().any(|it| !it.touched.contains(&field) || asks_for(history, it, field, live));
    hidden.iter().any(|it| is_ours || is_explained(it))
}

/// A release was under way between the moment that the last look showed and this deployment.
fn missed_a_release(history: &History, call: &Call) -> bool {
    let seen = seen_before(history, call, Field::TASK_DEFINITION).unwrap_or(call.at);
    register::others(history, Field::TASK_DEFINITION).any(|claim| seen <= claim.until && claim.from <= call.at)
}

/// The release became live after the moment that the last look showed. That look followed any registering, and our
/// image was live in it. CodeDeploy's history shows the release afterwards, so there ours must not pass as good.
fn was_released_after_the_last_look(history: &History, operation: &Operation, call: &Call, live: &str) -> bool {
    let own = attempt_of(history, call).map(|it| it.invocation);
    let is_before = |it: &&Attempt| own.is_none_or(|own| own == it.invocation) && it.at < call.at;
    let steps = history.attempts_of(operation).filter(is_before);
    let last = steps.filter(|it| ["DescribeServices", "RegisterTaskDefinition"].contains(&&*it.api)).last();
    let Some(seen) = seen_before(history, call, Field::TASK_DEFINITION) else { return false };
    let release = |revision: &str| history.definitions.get(revision).and_then(release_of);
    let least_seen = register::standing(history, Field::TASK_DEFINITION, seen, None);
    // What should have been live may have been lost in an earlier blind spot, which is a finding of its own.
    let deploys = |it: &&Call| ["CreateDeployment", "UpdateService"].contains(&&*it.api) && it.error.is_none();
    let latest = history.writes.iter().filter(deploys).rfind(|it| it.at <= seen).map(|it| release(&revision_in(it)));
    let least_seen = least_seen.iter().map(|claim| release(claim.value.text())).chain(latest).min().flatten();
    let mut theirs = register::others(history, Field::TASK_DEFINITION);
    let has_shipped = deployment_in(call).and_then(|id| history.deployments.get(id)).is_some_and(|it| it.succeeded);
    let is_hushed = call.api == "CreateDeployment" && has_shipped && operation.answer.succeeded();
    last.is_some_and(|it| it.api == "DescribeServices")
        && release(&revision_in(call)) >= least_seen
        && theirs.any(|claim| release(claim.value.text()) == release(live) && seen <= claim.until)
        && (!is_hushed || history.denies("ListDeployments"))
}

/// The update superseded that very release in its blind spot, and its rollback returns to the image that it had seen.
fn returns_to_before_a_lost_release(history: &History, index: usize, call: &Call, live: &str) -> bool {
    let [.., update, rollback] = &history.operations[..=index] else { return false };
    let release = |revision: &str| history.definitions.get(revision).and_then(release_of);
    let has_lost_it = |(sent, _): &(&Call, &str)| {
        register::others(history, Field::TASK_DEFINITION).any(|claim| claim.value == live && claim.from <= sent.at)
            && release(&revision_in(sent)) == release(&revision_in(call))
            && was_released_after_the_last_look(history, update, sent, live)
    };
    rollback.kind == Kind::Rollback && history.started_by(&update.answer.request).iter().any(has_lost_it)
}

/// The sender's last deployment had been built before a release that its look did not show, and it stopped that one.
fn repairs_an_unseen_release(history: &History, second: &Call) -> bool {
    let started = history.started_by(&second.caller);
    started.iter().rfind(|(first, _)| first.at < second.at).is_some_and(|(first, id)| {
        missed_a_release(history, first)
            && history.writes.iter().any(|stop| stop.at < second.at && history.stops(stop, id))
    })
}

/// What others wrote in an operation's blind spots, each with the moment that its look showed.
fn hidden_writes(history: &History, operation: &Operation, field: Field) -> Vec<(Seconds, Claim)> {
    let answer = &operation.answer;
    // CodeDeploy's history shows such a release afterwards, and the operation must then not succeed.
    let is_unchecked = |call: &&Call| {
        call.api != "CreateDeployment"
            || history.denies("ListDeployments")
            || !answer.succeeded()
            || operation.concerns(field)
    };
    let writes: Vec<_> = history.writes_of(operation).filter(|call| changes(call, field)).collect();
    let mut windows: Vec<_> = writes
        .iter()
        .copied()
        .filter(is_unchecked)
        .filter_map(|call| Some((seen_before(history, call, field)?, call.at)))
        .collect();
    // What a rollback returns to was seen on the look before the first journal, which may have landed late.
    let journals = history.writes_of(operation).filter(|call| writes_key(call, "ecs-delta:update"));
    let noted = |call: &Call| Some((seen_before(history, call, field)?, call.at));
    let first = journals.enumerate().filter(|(nth, call)| *nth == 0 || attempt_of(history, call).is_none());
    let is_undone =
        |index: usize| history.operations[index].answer.request == answer.request && history.is_rolled_back(index);
    // So was the count by which an unanswered write is judged.
    let is_in_doubt = field == Field::COUNT
        && history.attempts_of(operation).any(|it| it.api == "UpdateService" && !it.is_answered());
    if is_in_doubt || (0..history.operations.len()).any(is_undone) {
        windows.extend(first.filter_map(|(_, call)| noted(call)));
        // One that went unanswered may have landed for all that its sender knows, so its notes are kept.
        let sent = history.attempts_of(operation).find(|it| it.is_journal && it.fault != Fault::Throttle);
        windows.extend(sent.filter(|it| !it.is_answered()).and_then(|sent| {
            Some((looks(history, &answer.request, Some(sent.invocation), sent.at).next()?.shows(field), sent.at))
        }));
    }
    if writes.is_empty() {
        let looks = looks(history, &answer.request, None, answer.ended);
        windows.extend(looks.map(|look| (look.shows(field), look.at)));
    }
    let theirs = || field.causes().flat_map(|field| register::others(history, field));
    let within = |(seen, wrote): (Seconds, Seconds)| {
        theirs().filter(move |claim| seen <= claim.until && claim.from <= wrote).map(move |claim| (seen, claim))
    };
    windows.into_iter().flat_map(within).collect()
}
