//! The custom resource protocol: poll in process, hand over to a new invocation before Lambda's
//! deadline, and PUT the answer.

use super::reply::ResponseUrl;
use super::{Connect, Invocation, Unanswered, without_panic};
use crate::arn::ServiceArn;
use crate::aws::{Api, Aws, AwsError, Call};
use crate::clock::{MINUTE, Seconds, duration, sleep};
use crate::failure::Failure;
use crate::json::{JsonExt, shorten};
use crate::log::Log;
use crate::model::{Properties, ResourceKind};
use crate::records::Resource;
use crate::runner::advance;
use ecs_delta_core::digest::digest;
use ecs_delta_core::machine::{self, Action, Form, Outcome, Progress, Request};
use ecs_delta_core::time::HOUR;
use serde_json::{Value, json};
use std::sync::Arc;

/// The key that turns CloudFormation's event into our hand-over event.
const HAND_OVER: &str = "EcsDeltaHandOver";
/// Lambda cuts a chain of invocations off after about 16.
const MOST_HAND_OVERS: i64 = 13;
/// In seconds. The CDK library sets it, since its stack writes the role's policies just before it calls.
const IAM_DELAY: &str = "ECS_DELTA_IAM_DELAY";
const HAND_OVER_TIMEOUT: Seconds = 3.0;
const LONGEST_HAND_OVER_PAUSE: Seconds = 2.0;
/// The physical id of a Create that made nothing. Deleting it does nothing.
const NOT_CREATED: &str = "ecs-delta-not-created";

pub async fn handle(invocation: &Invocation, connect: Connect<'_>, mut event: Value) -> Result<(), Unanswered> {
    let resource = Resource {
        stack_id: event["StackId"].some_text().map(String::from),
        logical_id: shorten(event["LogicalResourceId"].text(), 255),
    };
    let log = Arc::new(Log::new(invocation.clock, resource.stack_name(), &resource.logical_id));
    let url = event["ResponseURL"].text();
    log.hide([url, url.split_once('?').map_or("", |(_, query)| query)]);
    let Some(url) = ResponseUrl::parse(url) else {
        return Err(Unanswered("ResponseURL: expected an HTTPS URL, or HTTP on loopback. Nothing was done.".into()));
    };
    let handed_over = event.remove_key(HAND_OVER).unwrap_or_default();
    let iam_delay = std::env::var(IAM_DELAY).ok().and_then(|it| it.parse::<u16>().ok());
    let iam_delay = iam_delay.filter(|_| handed_over.is_null()).unwrap_or_default();
    let aws = connect(invocation.config.clone(), &log).doubting_denials_for(iam_delay.into());

    let mut progress = None;
    let work = async {
        let request = request(&event, resource, url.signed_at(invocation.clock.now()))?;
        log.hide(request.desired.secrets().chain(request.previous.secrets()));
        let fresh = || Progress::new(&request, invocation.clock.now());
        let progress = progress.insert(machine::load(&handed_over["context"], &request).unwrap_or_else(fresh));
        run(invocation, &aws, &request, &event, handed_over["count"].int(), progress).await
    };
    let Some(result) = without_panic(work).await.flatten().map(|done| done.then_some(())).transpose() else {
        return Ok(());
    };

    let answer = answer(&event, progress.as_ref(), result);
    log.decision(&format!("Answering {}. {}", answer["Status"].text(), answer["Reason"].text()));
    let sent = url.put(&invocation.http, answer, invocation.clock, invocation.deadline).await;
    sent.map_err(|problem| Unanswered(format!("CloudFormation could not be answered: {}", log.scrub(&problem))))
}

fn request(event: &Value, resource: Resource, issued: Option<Seconds>) -> Result<Request, Failure> {
    let action = match event["RequestType"].text() {
        "Create" => Action::Create,
        "Update" => Action::Update,
        "Delete" => Action::Delete,
        _ => return Err(Failure::invalid("RequestType: expected Create, Update or Delete.")),
    };
    if action == Action::Update && !event["OldResourceProperties"].is_object() {
        return Err(Failure::invalid("OldResourceProperties: missing, so what changed cannot be known."));
    }
    let timeout = crate::plan::waits::custom_time_limit(&event["ResourceProperties"]);
    // CloudFormation has been seen to reuse a request id, but signs a new URL for each request.
    let identity =
        ["StackId", "LogicalResourceId", "RequestId", "RequestType", "ResponseURL"].map(|name| event[name].text());
    // What a resource has been made as, it stays.
    let kind = ResourceKind::of_arn(event["PhysicalResourceId"].text())
        .unwrap_or_else(|| ResourceKind::declared(event["ResourceType"].text(), &event["ResourceProperties"]));
    let [previous, desired] =
        ["OldResourceProperties", "ResourceProperties"].map(|name| Properties::parse_as(kind, &event[name], false));
    Ok(Request {
        action,
        form: Form::Custom,
        token: digest(&[&digest(&identity, 64), &crate::plan::edit_digest(&previous, &desired)], 32),
        resource,
        physical_id: event["PhysicalResourceId"].text().into(),
        previous,
        lacks_previous: false,
        desired,
        time_limit: if action == Action::Delete { timeout.min(HOUR / 2.0) } else { timeout },
        issued,
    })
}

/// True when the operation has succeeded, false when answering is no longer this invocation's job.
/// `progress` stays current, so that even after a panic the answer names a service that was made.
async fn run(
    invocation: &Invocation,
    aws: &Aws,
    request: &Request,
    event: &Value,
    hand_overs: i64,
    progress: &mut Progress,
) -> Result<bool, Failure> {
    let clock = invocation.clock;
    let span = (invocation.deadline - clock.now()).max(0.0);
    // Early enough to stop a deployment and answer, should the hand-over fail.
    let mut hand_over_at = invocation.deadline - (span / 3.0).min(1.5 * MINUTE);
    let last_moment = invocation.deadline - (span / 8.0).min(20.0);
    let mut why_last = String::new();
    loop {
        let pause = match advance(request, progress, aws, clock, hand_over_at.min(last_moment)).await {
            Outcome::Done => return Ok(true),
            Outcome::Failed(failure) => return Err(Failure::new(failure.code, format!("{failure}{why_last}"))),
            Outcome::Overtaken => return Ok(false),
            Outcome::Paused(pause) => pause,
        };
        sleep(pause.min(hand_over_at - clock.now())).await;
        if clock.now() < hand_over_at {
            continue;
        }
        let Err(obstacle) = hand_over(invocation, aws, event, hand_overs + 1, progress).await else {
            return Ok(false);
        };
        aws.log.decision(&format!("Could not hand over, so this invocation has to answer: {obstacle}"));
        why_last = format!(" The handler could not go on in a new invocation: {obstacle}");
        progress.cut_off = Some(last_moment);
        hand_over_at = Seconds::INFINITY;
    }
}

/// A lost reply may start two invocations, which is as safe as any duplicate delivery.
async fn hand_over(
    invocation: &Invocation,
    aws: &Aws,
    event: &Value,
    count: i64,
    progress: &Progress,
) -> Result<(), String> {
    if count > MOST_HAND_OVERS {
        return Err("Lambda would take it for a recursive loop. Raise the function's Timeout.".into());
    }
    let mut payload = event.clone();
    payload[HAND_OVER] = json!({ "version": 1, "count": count, "context": machine::save(progress) });
    let call = Call::new(Api::Invoke, json!({ "FunctionName": invocation.function_arn, "Payload": payload }));
    let stop_at = invocation.clock.now() + (invocation.deadline - invocation.clock.now()) / 4.0;
    let mut pause: Seconds = 0.25;
    loop {
        // One call that hangs must not use up the time for all of them.
        let attempt = tokio::time::timeout(duration(HAND_OVER_TIMEOUT), aws.write(&call)).await;
        match attempt.unwrap_or_else(|elapsed| Err(AwsError::unanswered(Api::Invoke, &elapsed))) {
            Ok(_) => return Ok(()),
            Err(error) if error.is_transient() && invocation.clock.now() + pause < stop_at => sleep(pause).await,
            Err(error) => return Err(error.to_string()),
        }
        pause = (2.0 * pause).min(LONGEST_HAND_OVER_PAUSE);
    }
}

fn answer(event: &Value, progress: Option<&Progress>, result: Result<(), Failure>) -> Value {
    // A new id means a replacement, so a failed one answers with the old id.
    let made =
        progress.and_then(|it| it.service.as_deref()).filter(|_| result.is_ok() || event["RequestType"] == "Create");
    let fits = |text: &&str, bytes: usize| json!(text).to_string().len() <= bytes + 2;
    let given = event["PhysicalResourceId"].some_text().filter(|id| event["RequestType"] != "Create" && fits(id, 1024));
    let id = made.or(given).unwrap_or(NOT_CREATED);
    let echoed = |name: &str| event[name].some_text().filter(|text| fits(text, 300)).unwrap_or_default();
    let mut answer = json!({
        "Status": if result.is_ok() { "SUCCESS" } else { "FAILED" },
        "PhysicalResourceId": id,
        "StackId": echoed("StackId"),
        "RequestId": echoed("RequestId"),
        "LogicalResourceId": echoed("LogicalResourceId"),
    });
    match result {
        Err(failure) => answer["Reason"] = failure.message.into(),
        Ok(()) => {
            if let Some(progress) = progress.filter(|progress| !progress.note.is_empty()) {
                answer["Reason"] = progress.note.as_str().into();
            }
            let default_rule = progress.and_then(Progress::default_rule).unwrap_or_default();
            answer["Data"] = match ResourceKind::of_arn(id) {
                Some(ResourceKind::Listener) => json!({ "ListenerArn": id, "DefaultRuleArn": default_rule }),
                Some(ResourceKind::Rule) => json!({ "RuleArn": id, "IsDefault": false }),
                _ => json!({ "ServiceArn": id, "Name": ServiceArn::parse(id).map_or("", |arn| arn.name) }),
            };
        }
    }
    answer
}
