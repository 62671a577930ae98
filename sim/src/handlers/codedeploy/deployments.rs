//! The deployment APIs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::groups;
use super::replies::{batch, page};
use crate::account::target_group_name;
use crate::codedeploy::{appspec, release, steps};
use crate::error::{ApiError, Result};
use crate::handlers::ecs::describe::fleet_status;
use crate::json::{Members, without_nulls};
use crate::model::env::Env;
use crate::model::release::{Ending, Release, Status};
use crate::model::service::Service;
use crate::world::World;

/// It has no idempotency token: a repeat is a second deployment, or is refused as one.
pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let group = world.env.codedeploy.group(input.text("applicationName"), input.text("deploymentGroupName"))?;
    let mut group = Value::clone(group);
    group.copy_from(input, &["deploymentConfigName", "autoRollbackConfiguration"]);
    if let Some(alarms) = input.get("overrideAlarmConfiguration") {
        group["alarmConfiguration"] = alarms.clone();
    }
    // The CodeDeploy guide's limit; amazon-ecs-deploy-task-definition assumes 512.
    if input.text("description").chars().count() > 256 {
        return Err(ApiError::new(
            "DescriptionTooLongException",
            "The description can be at most 256 characters long.",
        ));
    }
    let appspec = appspec::parse(&input["revision"])?;
    let routing = groups::routing(world, &group, group.text("deploymentConfigName"))?;
    let (service, env) = world.edit(groups::service_of(world, &group)?);
    let release = Release {
        status: admit(service, env, &group, input["priority"] == "EXPEDITED")?,
        steps: steps::plan(&group, &routing),
        group: Arc::new(group),
        request: Arc::new(input.clone()),
        appspec: Arc::new(appspec),
        ..Release::default()
    };
    Ok(json!({"deploymentId": release::add(service, env, release)}))
}

/// One deployment runs at a time. With a queue, one more waits, and an expedited one displaces it
/// (API model). Unverified: ECS groups support the queue.
fn admit(service: &mut Service, env: &Env, group: &Value, expedited: bool) -> Result<Status> {
    let Some(running) = service.releases.iter().find(|release| release.is_running()) else {
        return Ok(Status::Created);
    };
    // aws-ecs-orb#181.
    let busy = ApiError::new(
        "DeploymentLimitExceededException",
        format!(
            "The Deployment Group '{}' already has an active Deployment '{}'",
            group.text("deploymentGroupName"),
            running.id,
        ),
    );
    if group["deploymentQueue"]["status"] != "ENABLED" {
        return Err(busy);
    }
    if let Some(queued) = service.releases.iter_mut().find(|release| release.status == Status::Queued) {
        if !expedited || queued.request["priority"] == "EXPEDITED" {
            return Err(busy);
        }
        Arc::make_mut(queued).end(
            stopped(
                "DEPLOYMENT_PREEMPTED",
                "An expedited deployment took this deployment's place in the queue.",
                false,
            ),
            env.now,
        );
    }
    Ok(Status::Queued)
}

pub fn get(world: &World, input: &Value) -> Result<Value> {
    let (service, release) = find(world, input.text("deploymentId"))?;
    Ok(Value::from_iter([("deploymentInfo", view(service, release, &world.env))]))
}

pub fn batch_get(world: &World, input: &Value) -> Result<Value> {
    let found =
        batch(input, "deploymentIds", 25, "DeploymentIdRequiredException")?.filter_map(|id| find(world, id).ok());
    let views: Value = found.map(|(service, release)| view(service, release, &world.env)).collect();
    Ok(json!({"deploymentsInfo": views}))
}

/// Newest first (unverified).
pub fn list(world: &World, input: &Value) -> Result<Value> {
    let group = match (input["applicationName"].as_str(), input.has("deploymentGroupName")) {
        (Some(application), _) => Some(world.env.codedeploy.group(application, input.text("deploymentGroupName"))?),
        (None, true) => {
            return Err(ApiError::new("ApplicationNameRequiredException", "The application name was not specified."));
        }
        (None, false) => None,
    };
    let (statuses, window) = (input.list("includeOnlyStatuses"), &input["createTimeRange"]);
    let releases = world.env.release_owners.keys().rev().filter_map(|id| find(world, id).ok());
    let wanted = releases.filter(|(_, release)| {
        group.is_none_or(|group| release.belongs_to(group))
            && (statuses.is_empty() || statuses.contains(&json!(release.status)))
            && window["start"].as_f64().is_none_or(|start| release.created_at >= start)
            && window["end"].as_f64().is_none_or(|end| release.created_at <= end)
            && !input.has("externalId")
    });
    page("deployments", wanted.map(|(_, release)| release.id.as_str().into()).collect(), input)
}

pub fn stop(world: &mut World, input: &Value) -> Result<Value> {
    let (release, env, pickup) = unfinished(world, input)?;
    let roll_back =
        input["autoRollbackEnabled"].as_bool().unwrap_or(release.rolls_back_on("DEPLOYMENT_STOP_ON_REQUEST"));
    let ending = stopped("MANUAL_STOP", "The deployment was stopped by a user.", roll_back);
    if release.status == Status::Queued {
        release.end(ending, env.now);
        return Ok(json!({"status": "Succeeded", "statusMessage": "The deployment was stopped."}));
    }
    release.stopping.get_or_insert((ending, env.after(pickup)));
    Ok(json!({"status": "Pending", "statusMessage": "The deployment is being stopped."}))
}

/// Unverified: TERMINATION_WAIT ends the wait at once, and is refused outside it.
pub fn resume(world: &mut World, input: &Value) -> Result<Value> {
    let (release, env, _) = unfinished(world, input)?;
    let (waiting, code) = match input["deploymentWaitType"].as_str().unwrap_or("READY_WAIT") {
        "READY_WAIT" => (release.status == Status::Ready, "DeploymentIsNotInReadyStateException"),
        "TERMINATION_WAIT" => (release.holds_blue(), "InvalidDeploymentStatusException"),
        _ => (false, "InvalidDeploymentWaitTypeException"),
    };
    if !waiting || release.stopping.is_some() {
        return Err(ApiError::new(code, format!("Deployment {} is not in that kind of wait.", release.id)));
    }
    release.finish_step(env.now);
    Ok(json!({}))
}

pub fn get_target(world: &World, input: &Value) -> Result<Value> {
    let (service, release) = find(world, input.text("deploymentId"))?;
    // The form that ecspresso uses.
    let target_id = format!("{}:{}", service.cluster, service.name);
    if input["targetId"] != target_id {
        return Err(ApiError::new(
            "DeploymentTargetDoesNotExistException",
            format!("The only target of this deployment is {target_id}."),
        ));
    }
    if release.started_at.is_none() {
        return Err(ApiError::new(
            "DeploymentNotStartedException",
            format!("Deployment {} has not started.", release.id),
        ));
    }
    let events = release.events.iter().map(|event| {
        let failure = release.ending.as_ref().filter(|_| event.status == "Failed");
        without_nulls(json!({
            "lifecycleEventName": event.name, "status": event.status, "startTime": event.started_at,
            "endTime": event.ended_at,
            "diagnostics": failure.map(|ending| json!({"errorCode": "UnknownError", "message": ending.message})),
        }))
    });
    let task_sets = [("Blue", release.blue), ("Green", release.green)].into_iter().filter_map(|(label, number)| {
        let fleet = service.fleet(number?)?;
        // "identifer" is how the API spells it.
        Some(json!({
            "identifer": fleet.id(), "taskSetLabel": label, "status": fleet_status(service, fleet),
            "trafficWeight": fleet.weight,
            "desiredCount": service.computed_count(fleet), "runningCount": service.running(fleet.number),
            "pendingCount": service.pending(fleet.number),
            "targetGroup": {"name": target_group_name(fleet.target_group())},
        }))
    });
    let updated_at = release
        .events
        .iter()
        .filter_map(|event| event.ended_at.or(event.started_at))
        .fold(release.created_at, f64::max);
    Ok(json!({"deploymentTarget": {"deploymentTargetType": "ECSTarget", "ecsTarget": {
        "deploymentId": release.id, "targetId": target_id, "targetArn": service.arn, "status": target_status(release),
        "lastUpdatedAt": updated_at, "lifecycleEvents": events.collect::<Value>(),
        "taskSetsInfo": task_sets.collect::<Value>(),
    }}}))
}

/// The target succeeds when the termination wait begins (containers-roadmap#269).
fn target_status(release: &Release) -> &'static str {
    match release.status {
        Status::Created | Status::Queued => "Pending",
        Status::Ready => "Ready",
        Status::InProgress if !release.holds_blue() => "InProgress",
        Status::InProgress | Status::Succeeded => "Succeeded",
        Status::Failed | Status::Stopped => "Failed",
    }
}

fn stopped(code: &'static str, message: &str, roll_back: bool) -> Ending {
    Ending { status: Status::Stopped, code, message: message.into(), roll_back }
}

fn locate(world: &World, id: &str) -> Result<(usize, usize)> {
    if !id.starts_with("d-") {
        return Err(ApiError::new(
            "InvalidDeploymentIdException",
            format!("Specified DeploymentId is not in the valid format: {id}"),
        ));
    }
    let owner = world.env.release_owners.get(id);
    let place = owner
        .and_then(|&index| Some((index, world.services[index].releases.iter().position(|release| release.id == id)?)));
    place.ok_or_else(|| {
        ApiError::new("DeploymentDoesNotExistException", format!("The deployment {id} could not be found"))
    })
}

fn find<'a>(world: &'a World, id: &str) -> Result<(&'a Service, &'a Release)> {
    let (index, position) = locate(world, id)?;
    let service = &world.services[index];
    Ok((service, &service.releases[position]))
}

/// A release opened for a write, with its service's pickup time.
fn unfinished<'a>(world: &'a mut World, input: &Value) -> Result<(&'a mut Release, &'a Env, f64)> {
    let id = input.text("deploymentId");
    let (index, position) = locate(world, id)?;
    let (service, env) = world.edit(index);
    if service.releases[position].completed_at.is_some() {
        return Err(ApiError::new(
            "DeploymentAlreadyCompletedException",
            format!("Deployment {id} has already completed."),
        ));
    }
    let pickup = env.timing(&service.name).pickup();
    Ok((Arc::make_mut(&mut service.releases[position]), env, pickup))
}

fn view(service: &Service, release: &Release, env: &Env) -> Value {
    let mut view = json!({
        "deploymentId": release.id, "status": release.status, "computePlatform": "ECS",
        "creator": if release.undoes.is_some() { "codeDeployRollback" } else { "user" },
        // There is no startTime in the AWS CLI's examples of get-deployment, though the API model lists one.
        "createTime": release.created_at, "completeTime": release.completed_at,
        "errorInformation":
            release.ending.as_ref().map(|ending| json!({"code": ending.code, "message": ending.message})),
        "deploymentOverview": {"Pending": 0, "InProgress": 0, "Succeeded": 0, "Failed": 0, "Skipped": 0, "Ready": 0},
        // It wrongly stays false for ECS (containers-roadmap#269).
        "instanceTerminationWaitTimeStarted": false,
    });
    view["deploymentOverview"][target_status(release)] = 1.into();
    view.copy_from(
        &release.group,
        &[
            "applicationName",
            "deploymentGroupName",
            "deploymentConfigName",
            "autoRollbackConfiguration",
            "deploymentStyle",
            "blueGreenDeploymentConfiguration",
            "loadBalancerInfo",
        ],
    );
    view.copy_from(&release.request, &["description", "revision", "priority", "overrideAlarmConfiguration"]);
    if let Some(id) = &release.undoes {
        view["rollbackInfo"] = json!({
            "rollbackTriggeringDeploymentId": id,
            "rollbackMessage": format!("This deployment rolls back deployment {id}."),
        });
    } else if let Some((id, _)) = release.undone_by.as_ref().filter(|(_, shown_at)| *shown_at <= env.now) {
        view["rollbackInfo"] = json!({
            "rollbackDeploymentId": id,
            "rollbackMessage": format!("Automatic rollback was triggered with deployment {id}."),
        });
    }
    if release.status == Status::Queued {
        let ahead = service.releases.iter().find(|other| other.is_running()).map(|other| &other.id);
        view["waitInfo"] = without_nulls(json!({"reason": "TARGET_BUSY", "waitingBehindDeploymentId": ahead}));
    }
    without_nulls(view)
}
