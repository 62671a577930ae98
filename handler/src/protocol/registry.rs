//! The registry type's protocol, version 2.0.0: CloudFormation calls back until we are done.

use super::{Connect, Invocation, without_panic};
use crate::arn::ServiceArn;
use crate::aws::{Api, Aws, Call};
use crate::clock::{Clock, Seconds, duration, sleep};
use crate::failure::{Code, Failure};
use crate::json::{JsonExt, shorten};
use crate::log::Log;
use crate::model::schema::SCHEMA;
use crate::model::{Properties, Tags, coerce};
use crate::plan::{StackTags, edit_digest};
use crate::records::Resource;
use crate::runner::{advance, ask};
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use ecs_delta_core::digest::digest;
use ecs_delta_core::machine::{self, Action, Form, Outcome, Progress, Request};
use ecs_delta_core::read;
use ecs_delta_core::seen::{Halt, Seen, Step};
use serde_json::{Value, json};
use std::sync::Arc;

/// CloudFormation allows a call 60 s, and Read and List 30 s.
const WORK_TIME: Seconds = 35.0;
const READ_TIME: Seconds = 20.0;
const LOG_TIME: Seconds = 4.0;
const MESSAGE_BYTES: usize = 2000;

pub async fn handle(invocation: &Invocation, connect: Connect<'_>, event: &Value) -> Value {
    let data = &event["requestData"];
    let resource = Resource {
        stack_id: event["stackId"].some_text().map(String::from),
        logical_id: shorten(data["logicalResourceId"].text(), 255),
    };
    let log = Arc::new(Log::new(invocation.clock, resource.stack_name(), &resource.logical_id));
    for role in ["callerCredentials", "providerCredentials"] {
        log.hide(["accessKeyId", "secretAccessKey", "sessionToken"].map(|part| data[role][part].text()));
    }
    let reply = without_panic(dispatch(invocation, connect, event, &resource, &log))
        .await
        .flatten()
        .unwrap_or_else(|failure| failed(&failure));
    if reply["status"] != "IN_PROGRESS" {
        log.decision(&format!("Answering {}. {}", reply["status"].text(), reply["message"].text()));
    }
    if let (Some(config), Some(group)) =
        (config_for(invocation, event, "providerCredentials"), data["providerLogGroupName"].some_text())
    {
        let aws = connect(config, &log);
        let time_left = LOG_TIME.min(invocation.deadline - invocation.clock.now() - 0.5);
        if tokio::time::timeout(duration(time_left), deliver_log(&aws, group, &resource)).await.is_err() {
            log.decision("Delivering the log timed out.");
        }
    }
    reply
}

/// The function's own credentials belong to CloudFormation's account, and are never used.
fn config_for(invocation: &Invocation, event: &Value, role: &str) -> Option<SdkConfig> {
    let given = &event["requestData"][role];
    let token = given["sessionToken"].some_text().map(String::from);
    let credentials = Credentials::new(
        given["accessKeyId"].some_text()?,
        given["secretAccessKey"].some_text()?,
        token,
        None,
        "CloudFormation",
    );
    let mut config = invocation.config.to_builder().credentials_provider(SharedCredentialsProvider::new(credentials));
    // A shared cache would keep every caller's credentials for the life of the process.
    config.set_identity_cache(Some(aws_config::identity::IdentityCache::no_cache()));
    if let Some(region) =
        event["region"].some_text().filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
    {
        config.set_region(Region::new(region.to_owned()));
    }
    Some(config.build())
}

async fn dispatch(
    invocation: &Invocation,
    connect: Connect<'_>,
    event: &Value,
    resource: &Resource,
    log: &Arc<Log>,
) -> Result<Value, Failure> {
    let action = event["action"].text();
    if !["CREATE", "READ", "UPDATE", "DELETE", "LIST"].contains(&action) {
        return Err(Failure::invalid(
            "action: expected CREATE, READ, UPDATE, DELETE or LIST, or a custom resource's RequestType.",
        ));
    }
    let missing = || {
        Failure::new(
            Code::InvalidCredentials,
            "The request has no credentials: register the type with an execution role.",
        )
    };
    let aws = connect(config_for(invocation, event, "callerCredentials").ok_or_else(missing)?, log);
    let (data, clock) = (&event["requestData"], invocation.clock);
    let (previous, desired) =
        (Properties::parse(&data["previousResourceProperties"]), Properties::parse(&data["resourceProperties"]));
    log.hide(desired.secrets().chain(previous.secrets()));
    let arn = ["resourceProperties", "previousResourceProperties"]
        .iter()
        .find_map(|model| data[model]["ServiceArn"].some_text())
        .unwrap_or_default();
    let stack_tags = StackTags { previous: tags(&data["previousStackTags"]), desired: tags(&data["stackTags"]) };
    let until = |allowed: Seconds| clock.now() + allowed.min((invocation.deadline - clock.now()) * 0.75);

    let (action, handler) = match action {
        "CREATE" => (Action::Create, "create"),
        "UPDATE" => (Action::Update, "update"),
        "DELETE" => (Action::Delete, "delete"),
        "READ" => {
            let model =
                persist(&aws, clock, until(READ_TIME), |seen| read::read(seen, arn, &desired, &stack_tags.desired))
                    .await?;
            return Ok(json!({ "status": "SUCCESS", "resourceModel": model }));
        }
        _ => {
            let (models, token) =
                persist(&aws, clock, until(READ_TIME), |seen| read::list(seen, event["nextToken"].some_text())).await?;
            let mut reply = json!({ "status": "SUCCESS", "resourceModels": models });
            token.into_iter().for_each(|token| reply["nextToken"] = token.into());
            return Ok(reply);
        }
    };
    let rollback = coerce::boolean(&event["rollback"]) == Some(true);
    let timeout = crate::plan::waits::registry_time_limit(handler);
    let identity = [
        event["bearerToken"].text(),
        event["stackId"].text(),
        &resource.logical_id,
        handler,
        &edit_digest(&previous, &desired),
    ];
    let request = Request {
        action,
        form: Form::Registry { rollback, stack_tags },
        token: digest(&identity, 32),
        resource: resource.clone(),
        physical_id: if action == Action::Create { String::new() } else { arn.into() },
        previous,
        lacks_previous: action == Action::Update && !arn.is_empty() && !data["previousResourceProperties"].is_object(),
        desired,
        time_limit: if action == Action::Delete { timeout / 2.0 } else { timeout },
        issued: None,
    };
    let saved = machine::load(&event["callbackContext"], &request);
    let is_first_of_a_create = action == Action::Create && saved.is_none();
    let mut progress = saved.unwrap_or_else(|| Progress::new(&request, clock.now()));
    let outcome = match is_first_of_a_create {
        true => {
            without_panic(identify(&request, &mut progress, &aws, clock, until(WORK_TIME), &arn_prefix(event))).await
        }
        false => without_panic(advance(&request, &mut progress, &aws, clock, until(WORK_TIME))).await,
    };
    let mut outcome = outcome.unwrap_or_else(Outcome::Failed);
    // A callback's delay is in whole seconds. Without its jitter, the same callers would be last in every second.
    if let Outcome::Paused(pause) = &mut outcome
        && progress.troubles > 0
        && clock.now() + 1.0 < invocation.deadline
    {
        sleep(pause.fract()).await;
        *pause = pause.floor();
    }
    Ok(progress_event(&request, &progress, outcome, &data["resourceProperties"]))
}

/// A Create's every reply has to name the service, unless the first one fails. A fixed name may be somebody else's by
/// the time of a callback, so the first call tries for as long as it may before it names a service that does not exist.
async fn identify(
    request: &Request,
    progress: &mut Progress,
    aws: &Aws,
    clock: Clock,
    until: Seconds,
    arn_prefix: &str,
) -> Outcome {
    loop {
        let outcome = advance(request, progress, aws, clock, until).await;
        let (&Outcome::Paused(pause), None) = (&outcome, progress.identifier()) else { return outcome };
        if !request.desired.get("ServiceName").is_blank() && clock.now() + pause + 1.0 < until {
            sleep(pause).await;
            continue;
        }
        progress.announce(request, arn_prefix);
        if progress.identifier().is_some() {
            return outcome;
        }
        let trouble = progress.last_trouble.clone().filter(|_| progress.troubles > 0);
        let trouble = trouble.unwrap_or_else(|| Failure::new(Code::NetworkFailure, "ECS did not answer in time."));
        return Outcome::Failed(trouble);
    }
}

/// `arn:partition:ecs:region:account`
fn arn_prefix(event: &Value) -> String {
    let region = event["region"].text();
    let by_region =
        [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov")].into_iter().find(|(start, _)| region.starts_with(start));
    let partition = event["stackId"].text().split(':').nth(1).unwrap_or(by_region.map_or("aws", |(_, name)| name));
    format!("arn:{partition}:ecs:{region}:{}", event["awsAccountId"].text())
}

fn progress_event(request: &Request, progress: &Progress, outcome: Outcome, given: &Value) -> Value {
    let mut reply = match &outcome {
        Outcome::Done => json!({ "status": "SUCCESS" }),
        Outcome::Failed(failure) => failed(failure),
        Outcome::Overtaken => failed(&machine::overtaken()),
        Outcome::Paused(pause) => {
            let (context, delay) = (machine::save(progress), pause.ceil().max(1.0) as i64);
            json!({ "status": "IN_PROGRESS", "callbackContext": context, "callbackDelaySeconds": delay })
        }
    };
    if reply["message"].is_null() && !progress.note.is_empty() {
        reply["message"] = shorten(&progress.note, MESSAGE_BYTES).into();
    }
    // This model is the next call's desired one, so it is the request's own and never live state.
    let mut model = request.desired.values().clone();
    if !matches!(outcome, Outcome::Paused(_)) {
        for path in SCHEMA["writeOnlyProperties"].items() {
            model.remove_key(path.text().trim_start_matches("/properties/"));
        }
    } else if request.desired.check().is_err() && given.is_object() {
        model = given.clone();
    }
    // CloudFormation deletes what a failed Create names, so a service that is known to be another's is never named.
    let arn = progress.identifier().unwrap_or(&request.physical_id);
    let name = ServiceArn::parse(arn).map(|arn| arn.name);
    if let Some(name) = name {
        model["ServiceArn"] = arn.into();
        model["Name"] = name.into();
    }
    let wanted = match outcome {
        Outcome::Paused(_) => true,
        _ => request.action != Action::Delete && name.is_some(),
    };
    if wanted {
        reply["resourceModel"] = model;
    }
    reply
}

fn failed(failure: &Failure) -> Value {
    json!({ "status": "FAILED", "errorCode": failure.code, "message": shorten(&failure.message, MESSAGE_BYTES) })
}

fn tags(given: &Value) -> Tags {
    given.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), value.text().into())).collect()
}

/// Read and List get no callback, so they sit out throttling for as long as they may.
async fn persist<T>(
    aws: &Aws,
    clock: Clock,
    until: Seconds,
    question: impl Fn(&Seen) -> Step<T>,
) -> Result<T, Failure> {
    let mut pause = 0.25;
    loop {
        match tokio::time::timeout(duration(until - clock.now()), ask(aws, &question)).await {
            Ok(Ok(result)) => return Ok(result),
            Ok(Err(Halt::Trouble(_))) if clock.now() + 2.0 * pause + 1.0 < until => {
                sleep(pause * (1.0 + fastrand::f64())).await
            }
            Ok(Err(Halt::Trouble(error))) => return Err(error.into()),
            Ok(Err(Halt::Fail(failure))) => return Err(failure),
            _ => {
                return Err(Failure::new(Code::NetworkFailure, "ECS did not answer in time."));
            }
        }
        pause = (pause * 2.0).min(2.0);
    }
}

/// A registry type's standard output stays in AWS's account, so the lines are sent by hand.
async fn deliver_log(aws: &Aws, group: &str, resource: &Resource) {
    const MOST_EVENTS: usize = 500;
    let lines = aws.log.take_lines().into_iter().take(MOST_EVENTS);
    let events: Vec<Value> =
        lines.map(|(at, line)| json!({ "timestamp": (at * 1000.0) as i64, "message": line })).collect();
    if events.is_empty() {
        return;
    }
    let stream = format!("{}/{}", resource.stack_name(), resource.logical_id).replace([':', '*'], "_");
    let address = json!({ "logGroupName": group, "logStreamName": stream });
    let mut put = Call::new(Api::PutLogEvents, address.clone());
    put.input["logEvents"] = events.into();
    let lacks = async |call: &Call| aws.write(call).await.is_err_and(|error| error.code == "ResourceNotFoundException");
    if lacks(&put).await {
        let create_stream = Call::new(Api::CreateLogStream, address);
        if lacks(&create_stream).await {
            lacks(&Call::new(Api::CreateLogGroup, json!({ "logGroupName": group }))).await;
            lacks(&create_stream).await;
        }
        lacks(&put).await;
    }
}
