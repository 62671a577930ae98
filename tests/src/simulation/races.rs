//! The races and limits that `docs/guarantees.md` lists. Each excuses one finding, and only within its row.

use super::checks::{Finding, Problem};
use super::field::Field;
use super::history::{Attempt, History, Kind, Operation, deployment_in, fields_in, is_substantial, sets, writes_key};
use super::images::revision_in;
use super::register;
use crate::fixtures::primary_of;
use crate::network::Fault;
use crate::shared_definition::release_of;
use crate::stack::Form;
use ecs_delta_handler::clock::{MINUTE, Seconds};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    BlindSpot,
    Twin,
    LookAlike,
    LateWrite,
    Fallback,
    Direction,
    CameUpUnseen,
    UnheardCreate,
    NoTags,
}

type Test = fn(&History, &Finding) -> bool;

const RACES: [(Race, Test); 9] = [
    (Race::BlindSpot, is_blind_spot),
    (Race::Twin, is_twin),
    (Race::LookAlike, is_look_alike),
    (Race::LateWrite, is_late_write),
    (Race::Fallback, is_fallback),
    (Race::Direction, is_misdirected),
    (Race::CameUpUnseen, came_up_unseen),
    (Race::UnheardCreate, is_unheard_create),
    (Race::NoTags, has_no_tags),
];

pub fn excuse(history: &History, finding: &Finding) -> Option<Race> {
    RACES.iter().find(|(_, applies)| applies(history, finding)).map(|(race, _)| *race)
}

/// The operations that may have left a finding's value behind: the latest to write or concern the field,
/// and the update that it undoes. A later one that has nothing to do with the field only shows it first.
fn suspects<'a>(history: &'a History, finding: &Finding, field: Field) -> &'a [Operation] {
    let so_far = &history.operations[..=finding.index];
    let concerns = |it: &Operation| it.concerns(field) || history.writes_of(it).any(|call| sets(call, field));
    match so_far.iter().rposition(concerns) {
        Some(last) if so_far[last].kind == Kind::Rollback => &so_far[last - 1..=last],
        Some(last) if history.is_rolled_back(last) && last < finding.index => &so_far[last..=last + 1],
        Some(last) => &so_far[last..=last],
        None => &[],
    }
}

/// The attempt that a write came from, if it took effect when it was made.
fn attempt_of<'a>(history: &'a History, call: &Call) -> Option<&'a Attempt> {
    history.attempts.iter().find(|it| it.request == call.caller && it.api == call.api && it.at == call.at)
}

/// A request's looks at the service, in one invocation if given, up to a moment and latest first.
fn looks<'a>(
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

/// The write of one of our tags that a look showed.
fn record_shown<'a>(history: &'a History, look: &Attempt, key: &str) -> Option<&'a Call> {
    history.writes.iter().rfind(|call| call.at <= look.shows(Field::TAGS) && writes_key(call, key))
}

/// The moment that the last look before a write showed.
fn seen_before(history: &History, call: &Call, field: Field) -> Option<Seconds> {
    let lands_as_it = |it: &&Attempt| {
        it.request == call.caller && it.api == call.api && it.at < call.at && matches!(it.fault, Fault::LandsLate(_))
    };
    let attempt = attempt_of(history, call).or_else(|| history.attempts.iter().rfind(lands_as_it));
    looks(history, &call.caller, attempt.map(|it| it.invocation), attempt.map_or(call.at, |it| it.at))
        .next()
        .map(|look| look.shows(field))
}

/// Somebody else wrote the field after the moment that our look showed, and before our write or our answer.
fn is_blind_spot(history: &History, finding: &Finding) -> bool {
    let field = match &finding.problem {
        Problem::Value { field, .. } => *field,
        // It is found out afterwards, too late to stop, and a rollback can then only say so.
        Problem::Needless(message) => {
            return message.contains("older than the release") && message.contains("finished before");
        }
        Problem::Duplicate(call) if call.api == "UpdateService" => {
            let is_hidden =
                |field| suspects(history, finding, field).iter().any(|it| hides_a_write(history, it, field));
            return fields_in(call).into_iter().filter(|field| field.starts_tasks()).any(is_hidden);
        }
        Problem::OlderImage(call, live) => {
            return was_released_after_the_last_look(history, &history.operations[finding.index], call, live)
                || returns_to_before_a_lost_release(history, finding.index, call, live);
        }
        Problem::Duplicate(call) if call.api == "CreateDeployment" => return repairs_an_unseen_release(history, call),
        _ => return false,
    };
    suspects(history, finding, field).iter().any(|operation| hides_a_write(history, operation, field))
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
        let seen = seen_before(history, first, Field::TASK_DEFINITION).unwrap_or(first.at);
        register::others(history, Field::TASK_DEFINITION).any(|claim| seen <= claim.until && claim.from <= first.at)
            && history.writes.iter().any(|stop| stop.at < second.at && history.stops(stop, id))
    })
}

fn hides_a_write(history: &History, operation: &Operation, field: Field) -> bool {
    let answer = &operation.answer;
    // CodeDeploy's history shows such a release afterwards, and the operation must then not succeed.
    let is_unchecked = |call: &&Call| {
        call.api != "CreateDeployment"
            || history.denies("ListDeployments")
            || !answer.succeeded()
            || operation.concerns(field)
    };
    let writes: Vec<_> = history.writes_of(operation).filter(|call| sets(call, field)).collect();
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
    }
    if writes.is_empty() {
        let looks = looks(history, &answer.request, None, answer.ended);
        windows.extend(looks.map(|look| (look.shows(field), look.at)));
    }
    let mut theirs = field.causes().flat_map(|field| register::others(history, field));
    theirs.any(|claim| windows.iter().any(|&(seen, wrote)| seen <= claim.until && claim.from <= wrote))
}

/// A deployment was sent again while its sender had had no reply, and no read had shown the first one.
fn is_twin(history: &History, finding: &Finding) -> bool {
    let operation = &history.operations[finding.index];
    let update = if operation.kind == Kind::Rollback { &history.operations[finding.index - 1] } else { operation };
    let is_unseen = |first: &Call, second: &Call| {
        let [by_first, by_second] = [first, second].map(|call| attempt_of(history, call));
        let is_one_sender = |(a, b): (&Attempt, &Attempt)| a.invocation == b.invocation && a.is_answered();
        let had_reply = first.at < second.at && by_first.zip(by_second).is_some_and(is_one_sender);
        let is_stale = seen_before(history, second, Field::TASK_DEFINITION).is_none_or(|seen| seen <= first.at);
        let listing = if first.api == "CreateDeployment" { "ListDeployments" } else { "ListServiceDeployments" };
        let mut listings = history.attempts.iter().filter(|it| it.request == second.caller && it.api == listing);
        let is_listed =
            listings.any(|it| it.is_answered() && it.at < second.at && it.shows(Field::FORCE) > first.at + 2.0);
        let is_gone = !still_shows(first, second) && (!is_listed || history.denies(listing));
        // Over a pipeline's unseen release it runs another revision than was noted, and looks like the pipeline's.
        let is_disguised = !sets(first, Field::TASK_DEFINITION) && ran_an_unseen_revision(history, first);
        !had_reply && (is_stale || is_gone || is_disguised)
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
        Problem::LeftRunning(_) | Problem::Premature(_) | Problem::CauseNotNamed(_) => has_twins(update),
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

/// With no word of its own write, an update took for its deployment one of the same revision that somebody
/// else had started, unseen by the look that its journal was noted on.
fn is_look_alike(history: &History, finding: &Finding) -> bool {
    let operation = &history.operations[finding.index];
    let update = if operation.kind == Kind::Rollback { &history.operations[finding.index - 1] } else { operation };
    let Some(journal) = history.writes_of(update).find(|call| writes_key(call, "ecs-delta:update")) else {
        return false;
    };
    let seen = seen_before(history, journal, Field::TASK_DEFINITION).unwrap_or(journal.at);
    let mut theirs = ["hand", "pipeline"].into_iter().flat_map(|caller| history.started_by(caller));
    theirs.any(|(call, id)| {
        let is_unseen = call.api == "UpdateService" && call.at > seen.max(journal.at - 2.0 * MINUTE);
        let runs = |service: &Value| primary_of(service)["taskDefinition"].text().to_owned();
        let theirs = runs(&call.output["service"]);
        let is_alike = theirs == runs(&update.service_before) || history.fulfils(update, &theirs);
        is_unseen
            && is_alike
            && match &finding.problem {
                Problem::Premature(_) => {
                    let claims_it = |call: &Call| call.input["tags"].to_string().contains(id);
                    history.started_by(&update.answer.request).is_empty() || history.writes_of(update).any(claims_it)
                }
                Problem::Foreign(stop) => history.stops(stop, id),
                _ => false,
            }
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

/// The invocation asked for the stack again after its operation's end and was shown only earlier moments, and
/// its last look had no later operation's record: those can be overwritten.
fn was_shown_no_end(history: &History, sender: &Operation, look: &Attempt) -> bool {
    let ended = sender.answer.ended;
    let is_asked = |it: &&Attempt| it.invocation == look.invocation && it.api == "DescribeStacks" && it.is_answered();
    let mut asked = history.attempts.iter().filter(is_asked).filter(|it| it.at <= look.at + 1.0);
    let is_later =
        |call: &Call| history.operations.iter().any(|it| it.answer.request == call.caller && it.answer.began >= ended);
    let keys = ["ecs-delta:fence", "ecs-delta:update", "ecs-delta:receipt"];
    asked.clone().any(|it| it.at > ended)
        && asked.all(|it| it.shows(Field::COUNT) < ended)
        && !keys.into_iter().filter_map(|key| record_shown(history, look, key)).any(is_later)
}

/// A write took effect after its operation's end: its caller had timed out, or was a cancelled or second
/// delivery that had looked before that end, or been shown no sign of it.
fn is_late_write(history: &History, finding: &Finding) -> bool {
    let is_late = |call: &Call| {
        let Some(attempt) = attempt_of(history, call) else { return true };
        let sender = history.operations.iter().find(|operation| operation.answer.request == call.caller);
        let fenced = history.attempts.iter().rfind(|it| {
            it.invocation == attempt.invocation && it.api == "DescribeServices" && it.at < call.at && it.is_answered()
        });
        sender.zip(fenced).is_some_and(|(sender, look)| {
            let is_old = look.shows(Field::TAGS).min(look.shows(Field::COUNT)) < sender.answer.ended + 3.5;
            call.at > sender.answer.ended && (is_old || was_shown_no_end(history, sender, look))
        })
    };
    let late = || history.writes.iter().filter(|call| call.caller.starts_with("request") && is_late(call));
    let operation = &history.operations[finding.index];
    // Our own tags, landing late, overwrite the records of a later operation.
    let erased_records = |until: Seconds| {
        late().any(|call| {
            call.api == "TagResource"
                && attempt_of(history, call).is_none()
                && call.at < until
                && call.at > operation.answer.began - 600.0
        })
    };
    match &finding.problem {
        Problem::Foreign(call) if call.api == "DeregisterTaskDefinition" && !is_late(call) => {
            // The rollback's look showed the copy rolled back, and not the late write that deployed it again.
            let copy = call.output["taskDefinition"]["taskDefinitionArn"].text();
            let seen = seen_before(history, call, Field::TASK_DEFINITION).unwrap_or(call.at);
            late().any(|it| it.api == "UpdateService" && revision_in(it) == copy && (seen..call.at).contains(&it.at))
        }
        Problem::Straggled(call) | Problem::Foreign(call) => is_late(call),
        Problem::Duplicate(call) => is_late(call) || erased_records(call.at),
        Problem::Value { field, at, .. } => {
            late().any(|call| field.causes().any(|cause| sets(call, cause)) && call.at <= *at) || erased_records(*at)
        }
        Problem::LeftRunning(id) => late().any(|call| deployment_in(call) == Some(id)),
        Problem::Stray(arn) | Problem::Lost(arn) => late().any(|call| call.output["service"]["serviceArn"] == **arn),
        Problem::Premature(_) => {
            history.writes_of(operation).any(|call| is_substantial(call) && attempt_of(history, call).is_none())
        }
        _ => false,
    }
}

/// The update superseded an unfinished deployment, and ECS went back past that to the last one that completed.
fn is_fallback(history: &History, finding: &Finding) -> bool {
    let Problem::Value { field, .. } = &finding.problem else { return false };
    let superseded_one = |(call, id): (&Call, &str)| {
        let others = call.output["service"]["deployments"].items().iter().filter(|it| it["id"] != id);
        let replaced = others.max_by(|a, b| a["createdAt"].as_f64().partial_cmp(&b["createdAt"].as_f64()).unwrap());
        let mut records = history.operations.iter().map(|it| &it.deployments).chain([&history.deployments]);
        let went_back = records.any(|it| it.get(id).is_some_and(|it| it.going_back))
            || history.writes.iter().any(|stop| history.stops(stop, id));
        went_back && replaced.is_some_and(|it| it["rolloutState"] != "COMPLETED")
    };
    // An earlier operation's write may have landed late.
    let since = history.operations[finding.index.saturating_sub(1)].answer.began;
    let started = history.operations[..=finding.index].iter().flat_map(|it| history.started_by(&it.answer.request));
    field.starts_tasks() && started.filter(|(call, _)| call.at >= since).any(superseded_one)
}

/// The custom form took an update for a rollback or the reverse, with nothing to tell it otherwise.
fn is_misdirected(history: &History, finding: &Finding) -> bool {
    let is_misled = |index: usize| {
        let operation = &history.operations[index];
        let asked = || history.attempts_of(operation).filter(|it| it.api == "DescribeStacks" && it.is_answered());
        let is_blind = history.denies("DescribeStacks");
        let act = history.writes_of(operation).find(|call| is_substantial(call) && call.at <= operation.answer.ended);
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
        let is_all_stale = asked().all(|it| {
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
    let concerned = match &finding.problem {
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
        | Problem::OlderImage(..)
        | Problem::Stray(_) => history.operations[..=finding.index].iter().rev().take(2).collect(),
        // The update's late delivery has filed the operation's one rollback.
        Problem::Needless(message) if message.contains("does not show a stack operation") => {
            let update = finding.index.checked_sub(1).filter(|update| is_tied_with_its_rollback(history, *update));
            Vec::from_iter(update.map(|update| &history.operations[update]))
        }
        _ => Vec::new(),
    };
    let position =
        |it: &Operation| history.operations.iter().position(|other| other.answer.request == it.answer.request).unwrap();
    history.story.form == Form::Custom && concerned.into_iter().map(position).any(is_misled)
}

/// Requests are dated to the second.
fn is_tied_with_its_rollback(history: &History, update: usize) -> bool {
    let second = |index: usize| history.operations[index].answer.began.floor();
    history.is_rolled_back(update) && second(update + 1) == second(update)
}

fn files_a_rollback(call: &Call) -> bool {
    call.input["tags"].to_string().contains("+undoes=")
}

/// An unreported new service became healthy after the moment that the last look at it showed.
fn came_up_unseen(history: &History, finding: &Finding) -> bool {
    let Problem::Foreign(call) = &finding.problem else { return false };
    let events =
        call.output["service"]["events"].items().iter().filter(|it| it["message"].text().contains("steady state"));
    let came_up = events.filter_map(|event| event["createdAt"].as_f64()).reduce(f64::min);
    let operation = &history.operations[finding.index];
    let is_held = operation.answer.succeeded() && operation.answer.ended < call.at;
    let judged =
        looks(history, &call.caller, None, call.at).map(|look| look.shows(Field::COUNT)).take(4).reduce(f64::min);
    call.api == "DeleteService" && !is_held && came_up.zip(judged).is_some_and(|(came_up, judged)| judged < came_up)
}

/// A Create was cancelled before it had named its service, and could not learn of that.
fn is_unheard_create(history: &History, finding: &Finding) -> bool {
    let Problem::Stray(arn) = &finding.problem else { return false };
    let made_it = |it: &&Operation| {
        history.writes_of(it).any(|call| call.api == "CreateService" && call.output["service"]["serviceArn"] == **arn)
    };
    history.operations.iter().filter(made_it).any(|operation| {
        let answer = &operation.answer;
        let sees_the_service = |it: &Attempt| {
            it.api == "DescribeServices"
                && it.is_answered()
                && it.at > answer.ended
                && it.shows(Field::TAGS).min(it.shows(Field::COUNT)) > answer.ended
        };
        // What an invocation saw before it crashed, its retry has not.
        let is_informed = history.attempts_of(operation).filter(|it| it.shows_stack_after(answer.ended)).any(|told| {
            history.attempts_of(operation).any(|it| it.invocation == told.invocation && sees_the_service(it))
        });
        let mut late = history.answers.get(&answer.request).into_iter().flatten();
        let came_up = late.any(|(at, it)| *at > answer.ended && it["Status"] == "SUCCESS");
        let is_unheard =
            history.story.form == Form::Registry || history.denies("DescribeStacks") || !is_informed || came_up;
        (operation.cancelled || history.is_hostile()) && answer.physical_id != **arn && is_unheard
    })
}

/// The service had no room for our tags, so no journal to roll back by, or no receipt to tell a stale view by.
fn has_no_tags(history: &History, finding: &Finding) -> bool {
    let users_tags = |service: &Value| {
        service["tags"].items().iter().filter(|it| !it["key"].text().starts_with("ecs-delta:")).count()
    };
    let fullest = |it: &Operation| {
        users_tags(&it.service_before).max(users_tags(&it.service)).max(it.properties["Tags"].items().len())
    };
    let is_stale = |it: &Operation| history.attempts_of(it).any(|it| it.fault.lag() != Fault::None.lag());
    let lacks_records =
        |it: &Operation| fullest(it) >= 49 || (fullest(it) >= 47 && history.is_hostile() && is_stale(it));
    match &finding.problem {
        Problem::Value { field, at, .. } => {
            let (suspects, so_far) = (suspects(history, finding, *field), &history.operations[..=finding.index]);
            let is_unrecorded = |(writer, call): (&Operation, &Call)| {
                let is_missed = |it: &Operation| {
                    let mut looks = looks(history, &it.answer.request, None, it.answer.ended);
                    it.answer.began > call.at && looks.any(|look| look.shows(*field) < call.at)
                };
                let is_overlooked = |it: &Operation| (writer.answer.ended..call.at).contains(&it.answer.began);
                (lacks_records(writer) && suspects.iter().any(is_missed))
                    || so_far.iter().any(|it| is_overlooked(it) && lacks_records(it))
            };
            let writes = so_far.iter().flat_map(|it| history.writes_of(it).map(move |call| (it, call)));
            suspects.iter().any(lacks_records)
                || writes.filter(|(_, call)| sets(call, *field) && call.at <= *at).any(is_unrecorded)
        }
        Problem::Duplicate(call) => {
            let since = &history.operations[finding.index.saturating_sub(1)..];
            since.iter().filter(|it| it.answer.began < call.at).any(lacks_records)
        }
        Problem::Untouched(_)
        | Problem::LeftRunning(_)
        | Problem::OtherService(_)
        | Problem::Stray(_)
        | Problem::Premature(_) => history.operations[..=finding.index].iter().rev().take(2).any(lacks_records),
        Problem::Needless(message) if times_out_at_a_default_pace(history, finding, message) => {
            fullest(&history.operations[finding.index]) >= 47
        }
        // A second delivery or a retry takes the first one's deployment for a stranger's.
        Problem::Needless(_) | Problem::CauseNotNamed(_) => {
            let operation = &history.operations[finding.index];
            let has_crashed = |it: &Attempt| matches!(it.fault, Fault::CrashBefore | Fault::CrashAfter);
            let is_repeated = |it: &Operation| it.answer.duplicated || history.attempts_of(it).any(has_crashed);
            let update = &history.operations[finding.index - usize::from(operation.kind == Kind::Rollback)];
            lacks_records(operation) && (is_repeated(operation) || is_repeated(update))
        }
        // A late delivery finds no record of the operations that came after it.
        Problem::Straggled(call) | Problem::Foreign(call) if call.api != "DeleteService" => {
            history.operations[finding.index..].iter().filter(|it| it.answer.began < call.at).any(lacks_records)
        }
        _ => false,
    }
}

/// A rollback ran out of time, with no record of the pace that its strategy had had.
fn times_out_at_a_default_pace(history: &History, finding: &Finding, message: &str) -> bool {
    let paces = ["DeploymentConfiguration.LinearConfiguration", "DeploymentConfiguration.CanaryConfiguration"];
    let rollback = &history.operations[finding.index];
    let omits_pace = |call: &Call| {
        let config = &call.input["deploymentConfiguration"];
        ["LINEAR", "CANARY"].contains(&config["strategy"].text()) && !paces.iter().any(|pace| sets(call, Field(pace)))
    };
    rollback.kind == Kind::Rollback
        && ["Timed out", "Gave up"].iter().any(|words| message.contains(words))
        && history.writes_of(rollback).any(omits_pace)
}
