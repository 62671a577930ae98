//! The invariants. Each looks at a finished history and reports everything that breaks it.

use super::field::{Field, Snapshot};
use super::history::{
    Attempt, History, Kind, Operation, deployment_in, fields_in, is_substantial, sets, tag_keys_in, writes_key,
};
use super::images::{no_deployment_carries_an_older_image, revision_in};
use super::register::{self, UNWINDING};
use super::story::Birth;
use crate::fixtures::primary_of;
use crate::network::Fault;
use crate::stack::Form;
use crate::world::EPOCH;
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// One thing that went wrong, in the operation at `index`.
#[derive(Clone, Debug)]
pub struct Finding {
    pub index: usize,
    pub problem: Problem,
}

#[derive(Clone, Debug)]
pub enum Problem {
    /// A write of something that the operation had no business with.
    Untouched(Box<Call>),
    /// This call started another deployment than the operation's first.
    Duplicate(Box<Call>),
    /// A stop or a deletion of what was not the operation's to stop or delete.
    Foreign(Box<Call>),
    /// It wrote this after a later operation had written the same field.
    Straggled(Box<Call>),
    /// This call started a deployment of an older image than that revision's, which was live.
    OlderImage(Box<Call>, String),
    Unanswered,
    SlowCall(Seconds),
    /// SUCCESS at this moment, when its deployment had not finished, its tasks could not run or its service was not
    /// replaced.
    Premature(Seconds),
    /// At this moment the field had a value that nobody was entitled to leave there.
    Value {
        field: Field,
        live: Value,
        at: Seconds,
    },
    /// The deployment was still going forward at the answer of a failure or a rollback.
    LeftRunning(String),
    /// A failure that nothing in the story accounts for.
    Needless(String),
    CauseNotNamed(String),
    /// A second delivery named another service than the first.
    OtherService(String),
    /// In the end, a service that should be running is gone.
    Lost(String),
    /// In the end, a service is running that no stack holds and no answer has named.
    Stray(String),
}

impl Finding {
    pub fn describe(&self, history: &History) -> String {
        let call = |what: &str, call: &Call| {
            format!("{what}: {} {:.300} at {:.2}", call.api, call.input.to_string(), call.at - EPOCH)
        };
        let operation = &history.operations[self.index];
        let problem = match &self.problem {
            Problem::Untouched(it) => call("wrote what it did not touch", it),
            Problem::Duplicate(it) => call("started a second deployment", it),
            Problem::Foreign(it) => call("stopped or deleted what was not its own", it),
            Problem::Straggled(it) => call("wrote after a later operation", it),
            Problem::OlderImage(it, live) => call(&format!("deployed an older image than {}'s", name_of(live)), it),
            Problem::Value { field, live, at } => {
                let claims = register::standing(history, *field, *at, Some(self.index));
                let legal: Value = claims.into_iter().map(|claim| claim.value).collect();
                let (live, legal) = (live.to_string(), legal.to_string());
                format!("left {} at {live:.200} at {:.2}, not one of {legal:.300}", field.0, at - EPOCH)
            }
            Problem::CauseNotNamed(message) => format!("did not name the cause: {message}"),
            other => format!("{other:?}"),
        };
        format!("{:?} {} {problem}", operation.kind, operation.answer.request)
    }
}

type Check = fn(&History, usize, &Operation) -> Vec<Problem>;

/// How long the first call of a registry Create goes on at least, before it gives up.
const FIRST_CALL: Seconds = 25.0;

const CHECKS: [Check; 9] = [
    only_touched_fields_are_written,
    no_duplicate_deployment,
    nothing_foreign_is_stopped_or_deleted,
    no_straggler_undoes_a_later_operation,
    answered_in_time,
    every_success_is_truthful,
    every_failure_has_a_cause,
    no_deployment_is_left_running,
    no_deployment_carries_an_older_image,
];

pub fn findings(history: &History) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut wrong = BTreeMap::new();
    for (index, operation) in history.operations.iter().enumerate() {
        let mut problems: Vec<_> = CHECKS.iter().flat_map(|check| check(history, index, operation)).collect();
        let compared = matches!(operation.kind, Kind::Update | Kind::Rollback) && operation.answer.succeeded();
        if compared && operation.service["status"] == "ACTIVE" {
            let at = operation.answer.ended;
            problems.extend(illegal_values(history, &operation.snapshot, at, Some(index), &mut wrong));
        }
        findings.extend(problems.into_iter().map(|problem| Finding { index, problem }));
    }
    let last = history.operations.iter().rposition(|operation| operation.kind != Kind::Delete).unwrap_or_default();
    let at_rest = history.at_rest.iter().flat_map(|(at, live)| illegal_values(history, live, *at, None, &mut wrong));
    findings.extend(at_rest.chain(the_right_services_survive(history)).map(|problem| Finding { index: last, problem }));
    findings
}

/// `wrong` holds the values found wrong already: one that stays is one finding, not one at every later look.
fn illegal_values(
    history: &History,
    snapshot: &Snapshot,
    at: Seconds,
    pending: Option<usize>,
    wrong: &mut BTreeMap<Field, Value>,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (&field, live) in snapshot {
        let is_unshown = field.is_hidden_by_task_sets() && live.is_null() && !snapshot[&Field::CONTROLLER].is_null();
        if is_unshown || register::standing(history, field, at, pending).iter().any(|claim| claim.value == *live) {
            continue;
        }
        let is_set_anew = pending.map(|index| &history.operations[index]);
        let is_set_anew =
            is_set_anew.is_some_and(|it| it.kind == Kind::Update && !it.replaces() && it.touched.contains(&field));
        let is_news = wrong.insert(field, live.clone()).as_ref() != Some(live) || is_set_anew;
        if is_news && !pending.is_some_and(|index| owns_up_to(history, &history.operations[index], field)) {
            problems.push(Problem::Value { field, live: live.clone(), at });
        }
    }
    problems
}

/// Guarantee 5: the answer names a value that neither a crowded journal nor a forbidden revision could give back.
fn owns_up_to(history: &History, operation: &Operation, field: Field) -> bool {
    let is_out_of_reach = (history.denies("DescribeServiceRevisions") && field.starts_tasks())
        || [&operation.service_before, &operation.service].iter().any(|it| it["tags"].items().len() >= 49);
    let mut sentences = operation.answer.message.split(". ");
    is_out_of_reach && sentences.any(|it| it.starts_with(&format!("{} ", field.0)) && it.contains("not on record"))
}

fn blame<'a>(problem: fn(Box<Call>) -> Problem, calls: impl Iterator<Item = &'a Call>) -> Vec<Problem> {
    calls.map(|call| problem(call.clone().into())).collect()
}

fn only_touched_fields_are_written(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let undone = (operation.kind == Kind::Rollback).then(|| &history.operations[index - 1]);
    // A rollback repeats what is harmless where it cannot know whether the update's write landed.
    let may_have_written = |undone: &Operation, field: Field| {
        let cut_short = undone.cancelled || history.attempts_of(undone).any(|attempt| attempt.fault != Fault::None);
        let sent = |call: &&Call| call.caller == undone.answer.request && field.causes().any(|cause| sets(call, cause));
        let has_receipt = history.writes_of(undone).any(|call| writes_key(call, "ecs-delta:receipt"));
        let refused_off_the_record = !has_receipt && history.refusals.iter().any(|call| sent(&call));
        cut_short
            || refused_off_the_record
            || history.writes_of(undone).any(|call| field.causes().any(|cause| sets(call, cause)))
    };
    let allowed = |field| operation.concerns(field) && undone.is_none_or(|undone| may_have_written(undone, field));
    let [old, new] = [&operation.previous, &operation.properties].map(|side| Field::TAGS.declared(side));
    let is_wrong = |call: &&Call| match call.api.as_str() {
        "CreateService" => operation.kind != Kind::Create && !(operation.kind == Kind::Update && operation.replaces()),
        "RegisterTaskDefinition" => {
            let is_needed = operation.replaces() || operation.touched.contains(&Field::TASK_DEFINITION);
            let copy = call.output["taskDefinition"]["taskDefinitionArn"].text();
            !(operation.keeps_images() && is_needed && history.fulfils(operation, copy))
        }
        "CreateDeployment" => !Field::all().any(|field| field.starts_tasks() && allowed(field)),
        "TagResource" | "UntagResource" if operation.kind != Kind::Create => {
            tag_keys_in(call).iter().any(|key| old[key] == new[key] || !allowed(Field::TAGS))
        }
        "UpdateService" => fields_in(call).is_empty() || !fields_in(call).into_iter().all(allowed),
        _ => false,
    };
    blame(Problem::Untouched, history.writes_of(operation).filter(is_wrong))
}

/// One that the operation itself took back before it had any traffic does not count.
fn no_duplicate_deployment(history: &History, _: usize, operation: &Operation) -> Vec<Problem> {
    let mut started = history.started_by(&operation.answer.request);
    if started.len() > 1 {
        started.retain(|(_, id)| {
            let withdrawn = history.deployments.get(*id).is_some_and(|deployment| deployment.withdrawn);
            !(withdrawn
                && history.writes.iter().any(|call| call.caller.starts_with("request") && history.stops(call, id)))
        });
    }
    blame(Problem::Duplicate, started.into_iter().skip(1).map(|(call, _)| call))
}

fn nothing_foreign_is_stopped_or_deleted(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let started_by = |operations: &[Operation]| -> Vec<&str> {
        operations.iter().flat_map(|it| history.started_by(&it.answer.request)).map(|(_, id)| id).collect()
    };
    let so_far = &history.operations[..=index];
    let stoppable = match operation.kind {
        Kind::Delete => so_far,
        Kind::Rollback => &so_far[index - 1..],
        Kind::Create | Kind::Update => &so_far[index..],
    };
    let is_permitted = |call: &Call| match call.api.as_str() {
        // It removes a tag that nobody has.
        "UntagResource" if call.input["tagKeys"] == json!(["ecs-delta:probe"]) => true,
        _ if history.story.birth == Birth::NameTaken => false,
        "StopDeployment" | "StopServiceDeployment" => started_by(stoppable).iter().any(|id| history.stops(call, id)),
        "DeregisterTaskDefinition" => {
            let arn = &call.output["taskDefinition"]["taskDefinitionArn"];
            let made_it = |made: &Call| made.output["taskDefinition"]["taskDefinitionArn"] == *arn;
            let is_live = operation.kind == Kind::Rollback && operation.snapshot[&Field::TASK_DEFINITION] == *arn;
            index > 0 && history.writes_of(&history.operations[index - 1]).any(made_it) && !is_live
        }
        "ContinueDeployment" => started_by(&history.operations).contains(&call.input["deploymentId"].text()),
        "DeleteService" if operation.kind == Kind::Delete => operation.properties["AdoptExisting"] != true,
        "DeleteService" => {
            let service = &call.output["service"];
            let is_it = |made: &Call| made.output["service"]["serviceArn"] == service["serviceArn"];
            let is_repeat = |first: &Call| {
                let deleted = &first.output["service"];
                first.api == call.api
                    && first.at < call.at
                    && is_it(first)
                    && deleted["createdAt"] == service["createdAt"]
            };
            // Only the first call deletes anything.
            history.writes_of(operation).any(|made| made.api == "CreateService" && is_it(made))
                && (!has_been_healthy(service) || history.writes_of(operation).any(is_repeat))
        }
        _ => true,
    };
    blame(Problem::Foreign, history.writes_of(operation).filter(|call| !is_permitted(call)))
}

pub fn has_been_healthy(service: &Value) -> bool {
    service["events"].items().iter().any(|event| event["message"].text().contains("steady state"))
}

fn no_straggler_undoes_a_later_operation(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let later: Vec<_> = history.operations[index + 1..].iter().flat_map(|later| history.writes_of(later)).collect();
    let clashes = |ours: &&Call| {
        let mut earlier = later.iter().filter(|theirs| theirs.at < ours.at && is_substantial(theirs));
        is_substantial(ours) && earlier.any(|theirs| Field::all().any(|field| sets(ours, field) && sets(theirs, field)))
    };
    blame(Problem::Straggled, history.writes_of(operation).filter(clashes))
}

fn answered_in_time(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let unanswered = operation.answer.status == "UNANSWERED" && !operation.cancelled;
    let slow = (index == 0 && history.longest_call >= 55.0).then_some(Problem::SlowCall(history.longest_call));
    unanswered.then_some(Problem::Unanswered).into_iter().chain(slow).collect()
}

/// When each delivery answered, with its status, message and physical id. CloudFormation's own comes first.
fn answers<'a>(history: &'a History, operation: &'a Operation) -> Vec<(Seconds, &'a str, &'a str, &'a str)> {
    let answer = &operation.answer;
    let others = history.answers.get(&answer.request).into_iter().flatten().filter(|(_, it)| *it != answer.reply);
    let others =
        others.map(|(at, it)| (*at, it["Status"].text(), it["Reason"].text(), it["PhysicalResourceId"].text()));
    [(answer.ended, &*answer.status, &*answer.message, &*answer.physical_id)].into_iter().chain(others).collect()
}

/// An answer that closely follows the first might be the one that CloudFormation takes.
fn is_heard(history: &History, index: usize, at: Seconds) -> bool {
    at <= history.operations[index].answer.ended + 5.0
        && history.operations.get(index + 1).is_none_or(|next| at <= next.answer.began)
}

fn every_success_is_truthful(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let early = operation.properties["CodeDeploy"]["CompleteOn"] == "TRAFFIC_SHIFTED";
    let started = history.started_by(&operation.answer.request);
    let mut problems = Vec::new();
    for (at, _, _, id) in answers(history, operation).into_iter().filter(|(_, status, ..)| *status == "SUCCESS") {
        // Once the stack has deleted the service that it was given, a rollback has none to go back to.
        let deletes_it = |it: &Operation| {
            let is_it = |call: &Call| call.output["service"]["serviceArn"] == *operation.answer.physical_id;
            it.kind == Kind::Delete
                && history.writes_of(it).any(|call| call.api == "DeleteService" && call.at < at && is_it(call))
        };
        let is_moot = operation.kind == Kind::Rollback && history.operations[index + 1..].iter().any(deletes_it);
        if operation.answer.succeeded()
            && operation.kind != Kind::Delete
            && id != operation.answer.physical_id
            && !is_moot
        {
            problems.push(Problem::OtherService(id.into()));
        }
        // An update that is first looked at during its rollback looks just like that rollback.
        let answerer = history.attempts_of(operation).filter(|it| it.api == "Answer" && it.at <= at).last();
        let saw_it_end = history.attempts_of(operation).any(|it| {
            let is_its_own = answerer.is_some_and(|answerer| it.invocation == answerer.invocation);
            is_its_own && it.at <= at && it.shows_stack_after(operation.answer.ended)
        });
        let could_be_rollback = !operation.answer.succeeded() && (saw_it_end || !is_heard(history, index, at));
        if !matches!(operation.kind, Kind::Create | Kind::Update) || could_be_rollback {
            continue;
        }
        let started: Vec<_> = started.iter().filter(|(call, _)| call.at < at).collect();
        // A pipeline's release, or a late write, on top of an ECS deployment carries all of it but its revision.
        let is_carried = |id: &str, by: &Call| {
            let has_revision =
                !operation.touched.contains(&Field::TASK_DEFINITION) || history.fulfils(operation, &revision_in(by));
            !id.starts_with("d-") && has_revision
        };
        let others = history.operations[..index].iter().map(|earlier| &*earlier.answer.request).chain(["pipeline"]);
        let mut carriers: Vec<_> = others.flat_map(|caller| history.started_by(caller)).collect();
        carriers.retain(|(call, _)| started.iter().any(|(ours, id)| is_carried(id, call) && ours.at < call.at));
        let ids = started.iter().copied().chain(&carriers);
        let finished = ids.filter_map(|(_, id)| history.deployments.get(*id)).any(|deployment| {
            let end = if early { deployment.shifted } else { deployment.ended.filter(|_| deployment.succeeded) };
            end.is_some_and(|end| end <= at)
        });
        // One that it took back for a release which has all that it wanted leaves it nothing to deploy.
        let is_taken_back = |id: &str| history.writes_of(operation).any(|call| history.stops(call, id));
        let is_needless = operation.keeps_images()
            && started.iter().all(|(_, id)| is_taken_back(id))
            && history.fulfils(operation, crate::fixtures::primary_of(&operation.service)["taskDefinition"].text());
        let expected = (!started.is_empty() && !is_needless)
            || (operation.touched.contains(&Field::FORCE) && !operation.replaces());
        let empty =
            operation.kind == Kind::Create && at == operation.answer.ended && operation.service["runningCount"] == 0;
        let taken = history.story.birth == Birth::NameTaken;
        let is_unreplaced = operation.properties["ServiceName"].some_text().is_some_and(|name| name_of(id) != name);
        if operation.defect.is_some() || taken || empty || is_unreplaced || (expected && !finished) {
            problems.push(Problem::Premature(at));
        }
    }
    problems
}

fn every_failure_has_a_cause(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let failures = answers(history, operation).into_iter().filter(|(_, status, ..)| *status == "FAILED");
    // A stack that is rolling back has taken an earlier answer.
    let is_after_the_turn = |at: Seconds, message: &str| {
        at > operation.answer.ended && (message.starts_with("The stack is ") && message.contains("roll"))
    };
    let heard = failures.filter(|(at, _, message, _)| {
        !operation.cancelled && is_heard(history, index, *at) && !is_after_the_turn(*at, message)
    });
    let judge = |(at, _, message, _): (Seconds, &str, &str, &str)| {
        let unnamed = Problem::CauseNotNamed(message.into());
        let words = match operation.defect {
            _ if message.trim().is_empty() || message.contains("This is a bug") => return Some(unnamed),
            _ if history.is_hostile() || is_accounted_for(history, operation, at, message) => return None,
            None => return Some(Problem::Needless(message.into())),
            Some("crash") => "exited 1",
            Some("exiting") => "exited 113",
            Some("oom") => "OutOfMemoryError",
            Some("missing") => "CannotPullContainerError",
            Some("nosecret") => "ResourceInitializationError",
            Some("unhealthy") => "health checks",
            Some("unplaceable") => "unable to place",
            // Lambda's recursion limit can end the time before the deadline does.
            Some(_) if message.contains("could not go on in a new invocation") => return None,
            Some(_) => "timed out",
        };
        (!message.to_lowercase().contains(&words.to_lowercase())).then_some(unnamed)
    };
    heard.filter_map(judge).collect()
}

/// Whether a failure names something that really stood in the way.
fn is_accounted_for(history: &History, operation: &Operation, at: Seconds, message: &str) -> bool {
    let answer = &operation.answer;
    let says = |words: &[&str]| words.iter().any(|words| message.contains(words));
    if fails_on_a_leftover_revision(history, operation, message) {
        return true;
    }
    match operation.kind {
        Kind::Rollback => return false,
        // The registry's contract wants NotFound, which CloudFormation takes as success.
        Kind::Delete => return says(&["does not exist"]),
        // The registry form may not wait for a name that no look has shown free.
        Kind::Create
            if history.story.form == Form::Registry && !history.attempts_of(operation).any(Attempt::is_answered) =>
        {
            return says(&["DescribeServices failed"]);
        }
        // Nor may it name a service that it has yet to mark as adopted.
        Kind::Create if history.story.form == Form::Registry && history.story.birth == Birth::Adopted => {
            return at - answer.began >= FIRST_CALL && says(&["no reply", "injected"]);
        }
        Kind::Create => return history.story.birth == Birth::NameTaken && says(&["exists in this cluster"]),
        Kind::Update => {}
    }
    let overlaps = |call: &Call| {
        let ended = deployment_in(call).and_then(|id| history.deployments.get(id)?.ended);
        call.at < at && ended.is_none_or(|ended| ended + UNWINDING > answer.began)
    };
    let contested = history.writes.iter().any(|call| ["pipeline", "hand"].contains(&&*call.caller) && overlaps(call));
    let yields = operation.properties["Rollout"]["OnBusy"] == "FAIL" && says(&["OnBusy"]);
    let superseded = says(&["superseded", "Replaced by", "replaced or rolled back", "older than the release"]);
    // ECS may still be shifting traffic back from an earlier update.
    let is_unwinding =
        |call: &Call| call.api.starts_with("Stop") && (call.at..call.at + UNWINDING).contains(&answer.began);
    let unwinding = history.writes.iter().any(is_unwinding);
    let quotes = |call: &Call| call.error.as_ref().is_some_and(|error| message.contains(&error.message));
    let refused_by_ecs = history.refusals.iter().any(|call| call.caller == answer.request && quotes(call));
    let is_about = |field: Field| field != Field("Rollout") && message.starts_with(&format!("{}: ", field.0));
    let refused = !history.writes_of(operation).any(|call| call.at <= at && is_substantial(call))
        && (Field::all().any(is_about) || message.starts_with("DeploymentConfiguration: "));
    let asks_to_replace = operation.replaces() && says(&["so it is replaced"]);
    // That an earlier operation left it running is a finding of its own.
    let is_leftover = |call: &Call| {
        call.at < answer.began && overlaps(call) && deployment_in(call).is_some_and(|id| message.contains(id))
    };
    let is_busy = unwinding || history.writes.iter().any(is_leftover);
    (contested && (yields || superseded)) || (yields && is_busy) || refused_by_ecs || refused || asks_to_replace
}

/// The failure blames a broken revision that was live before the update. That an earlier operation left it there is
/// a finding of its own.
fn fails_on_a_leftover_revision(history: &History, operation: &Operation, message: &str) -> bool {
    let mut so_far = history.operations.iter().filter(|it| it.answer.began <= operation.answer.began);
    let Some(update) = so_far.rfind(|it| it.kind == Kind::Update) else { return false };
    let live = &primary_of(&update.service_before)["taskDefinition"];
    so_far.any(|it| it.defect.is_some() && history.fulfils(it, live.text()))
        && message.starts_with(&format!("{} ", name_of(live.text())))
}

/// Guarantees 4 and 5: a failure has asked for its deployment to stop, and after a rollback it has.
fn no_deployment_is_left_running(history: &History, index: usize, operation: &Operation) -> Vec<Problem> {
    let answer = &operation.answer;
    let update = match operation.kind {
        Kind::Update if answer.status == "FAILED" => operation,
        Kind::Rollback if answer.succeeded() => &history.operations[index - 1],
        _ => return Vec::new(),
    };
    let is_left = |(call, id): &(&Call, &str)| {
        let unlisted = || call.at < answer.ended && primary_of(&operation.service)["id"] == *id;
        let running = operation.deployments.get(*id).map_or_else(unlisted, |deployment| deployment.is_running());
        let stopped = history.writes.iter().any(|stop| stop.at <= answer.ended && history.stops(stop, id));
        let admitted = answer.message.contains(id) && answer.message.contains("could not be stopped");
        // A failure for want of an answer from AWS can only say so.
        let in_the_dark = history.is_hostile() && operation.kind == Kind::Update;
        running && !(stopped && (operation.kind == Kind::Update || !id.starts_with("d-"))) && !admitted && !in_the_dark
    };
    let started = history.started_by(&update.answer.request);
    started.into_iter().filter(is_left).map(|(_, id)| Problem::LeftRunning(id.into())).collect()
}

fn the_right_services_survive(history: &History) -> Vec<Problem> {
    let lost = history.wanted.iter().filter(|arn| !history.survivors.contains(arn)).cloned().map(Problem::Lost);
    let is_named = |arn: &str| {
        let left = format!("{} was left running", arn.rsplit('/').next().unwrap_or_default());
        history.operations.iter().any(|operation| {
            let failed_for_it =
                operation.answer.status == "FAILED" && matches!(operation.kind, Kind::Delete | Kind::Rollback);
            let mut answers = answers(history, operation).into_iter();
            failed_for_it || answers.any(|(_, status, message, _)| status == "FAILED" && message.contains(&left))
        })
    };
    let stray = history.survivors.iter().filter(|arn| !history.wanted.contains(arn) && !is_named(arn));
    lost.chain(stray.cloned().map(Problem::Stray)).collect()
}
