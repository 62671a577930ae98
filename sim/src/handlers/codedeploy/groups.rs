//! Applications and deployment groups.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::replies::{batch, page, uuid};
use crate::codedeploy::routing;
use crate::error::{ApiError, Result};
use crate::handlers::ecs::lookup::find_service;
use crate::json::{Members, without_nulls};
use crate::model::catalog::{Application, listeners, target_group_pair};
use crate::model::release::{Release, Status};
use crate::model::service::Controller;
use crate::world::World;

const SETTINGS: [&str; 11] = [
    "deploymentConfigName",
    "serviceRoleArn",
    "triggerConfigurations",
    "alarmConfiguration",
    "autoRollbackConfiguration",
    "outdatedInstancesStrategy",
    "deploymentStyle",
    "blueGreenDeploymentConfiguration",
    "loadBalancerInfo",
    "ecsServices",
    "deploymentQueue",
];

pub fn create_application(world: &mut World, input: &Value) -> Result<Value> {
    let name = input.text("applicationName");
    if world.env.codedeploy.applications.contains_key(name) {
        return Err(ApiError::new(
            "ApplicationAlreadyExistsException",
            format!("An application named {name} already exists."),
        ));
    }
    let id = uuid(world.env.next_id());
    let info = json!({
        "applicationId": id, "applicationName": name, "createTime": world.env.now, "linkedToGitHub": false,
        "computePlatform": input["computePlatform"].as_str().unwrap_or("Server"),
    });
    applications(world).insert(name.into(), Application { info, groups: BTreeMap::new() });
    Ok(json!({"applicationId": id}))
}

pub fn delete_application(world: &mut World, input: &Value) -> Result<Value> {
    applications(world).remove(input.text("applicationName"));
    Ok(json!({}))
}

pub fn list_applications(world: &World, input: &Value) -> Result<Value> {
    page("applications", world.env.codedeploy.applications.keys().map(|name| name.as_str().into()).collect(), input)
}

pub fn batch_get_applications(world: &World, input: &Value) -> Result<Value> {
    let names = batch(input, "applicationNames", 100, "ApplicationNameRequiredException")?;
    let found = names.filter_map(|name| world.env.codedeploy.applications.get(name));
    Ok(json!({"applicationsInfo": found.map(|application| &application.info).collect::<Vec<_>>()}))
}

pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let application = world.env.codedeploy.application(input.text("applicationName"))?;
    let mut group = json!({"computePlatform": application.info["computePlatform"]});
    let id = uuid(world.env.next_id());
    group["deploymentGroupId"] = id.as_str().into();
    group.copy_from(input, &["applicationName", "deploymentGroupName"]);
    group.copy_from(input, &SETTINGS);
    if group["computePlatform"] == "ECS" {
        // AWS wants these spelt out; the defaults keep set-up short.
        group.default_to("deploymentConfigName", routing::ALL_AT_ONCE);
        group.default_to(
            "deploymentStyle",
            json!({"deploymentType": "BLUE_GREEN", "deploymentOption": "WITH_TRAFFIC_CONTROL"}),
        );
        group.default_to(
            "blueGreenDeploymentConfiguration",
            json!({
                "deploymentReadyOption": {"actionOnTimeout": "CONTINUE_DEPLOYMENT", "waitTimeInMinutes": 0},
                "terminateBlueInstancesOnDeploymentSuccess": {"action": "TERMINATE", "terminationWaitTimeInMinutes": 0},
            }),
        );
    }
    store(world, group, None)?;
    Ok(json!({"deploymentGroupId": id}))
}

pub fn update(world: &mut World, input: &Value) -> Result<Value> {
    let name = input.text("currentDeploymentGroupName");
    let mut group = Value::clone(world.env.codedeploy.group(input.text("applicationName"), name)?);
    group.copy_from(input, &SETTINGS);
    group["deploymentGroupName"] = input["newDeploymentGroupName"].as_str().unwrap_or(name).into();
    store(world, group, Some(name))?;
    Ok(json!({"hooksNotCleanedUp": []}))
}

pub fn delete(world: &mut World, input: &Value) -> Result<Value> {
    if let Some(application) = applications(world).get_mut(input.text("applicationName")) {
        application.groups.remove(input.text("deploymentGroupName"));
    }
    Ok(json!({"hooksNotCleanedUp": []}))
}

pub fn get(world: &World, input: &Value) -> Result<Value> {
    let group = world.env.codedeploy.group(input.text("applicationName"), input.text("deploymentGroupName"))?;
    Ok(json!({"deploymentGroupInfo": view(world, group)}))
}

pub fn list(world: &World, input: &Value) -> Result<Value> {
    let application = world.env.codedeploy.application(input.text("applicationName"))?;
    let mut reply =
        page("deploymentGroups", application.groups.keys().map(|name| name.as_str().into()).collect(), input)?;
    reply.copy_from(input, &["applicationName"]);
    Ok(reply)
}

pub fn batch_get(world: &World, input: &Value) -> Result<Value> {
    let application = world.env.codedeploy.application(input.text("applicationName"))?;
    let names = batch(input, "deploymentGroupNames", 100, "DeploymentGroupNameRequiredException")?;
    let found = names.filter_map(|name| application.groups.get(name)).map(|group| view(world, group));
    Ok(json!({"deploymentGroupsInfo": found.collect::<Value>(), "errorMessage": ""}))
}

/// The service that a group deploys to, if it is fit for that.
pub fn service_of(world: &World, group: &Value) -> Result<usize> {
    let refuse = |message| ApiError::new("InvalidECSServiceException", message);
    let [target] = group.list("ecsServices") else {
        return Err(refuse("An ECS deployment group needs exactly one ECS service."));
    };
    let index = find_service(world, target.text("clusterName"), target.text("serviceName")).ok();
    let index = index.filter(|index| world.services[*index].is_active());
    let index = index.ok_or_else(|| refuse("The deployment group's ECS service could not be found."))?;
    if world.services[index].controller != Controller::CodeDeploy {
        // Wording from public reports.
        return Err(refuse(
            "Deployment group's ECS service must be configured for a CODE_DEPLOY deployment controller.",
        ));
    }
    Ok(index)
}

/// Network Load Balancers allow only all-at-once (ECS guide, CodeDeploy blue/green deployments).
pub fn routing(world: &World, group: &Value, config: &str) -> Result<Value> {
    let routing = routing::named(&world.env, config)?;
    if routing["type"] != "AllAtOnce" && listeners(group, "prodTrafficRoute").any(|arn| arn.contains(":listener/net/"))
    {
        return Err(ApiError::new(
            "InvalidTrafficRoutingConfigurationException",
            "A Network Load Balancer supports only all-at-once deployments.",
        ));
    }
    Ok(routing)
}

fn applications(world: &mut World) -> &mut BTreeMap<String, Application> {
    &mut Arc::make_mut(&mut world.env.codedeploy).applications
}

fn store(world: &mut World, group: Value, replaces: Option<&str>) -> Result<()> {
    let (application, name) = (group.text("applicationName"), group.text("deploymentGroupName"));
    if replaces != Some(name) && world.env.codedeploy.group(application, name).is_ok() {
        return Err(ApiError::new(
            "DeploymentGroupAlreadyExistsException",
            format!("A deployment group named {name} already exists."),
        ));
    }
    if group["computePlatform"] == "ECS" {
        let index = service_of(world, &group)?;
        check(world, &group)?;
        let live = world.services[index].spec["loadBalancers"][0].text("targetGroupArn");
        for arn in listeners(&group, "prodTrafficRoute").chain(listeners(&group, "testTrafficRoute")) {
            if !world.env.balancers.routers.contains_key(arn) {
                Arc::make_mut(&mut world.env.balancers).stage(arn, live, false);
            }
        }
    } else if group.has("ecsServices") {
        return Err(ApiError::new(
            "InvalidECSServiceException",
            "ecsServices needs an application whose computePlatform is ECS.",
        ));
    }
    if let Some(application) = applications(world).get_mut(application) {
        application.groups.remove(replaces.unwrap_or(name));
        application.groups.insert(name.into(), Arc::new(group));
    }
    Ok(())
}

fn check(world: &World, group: &Value) -> Result<()> {
    routing(world, group, group.text("deploymentConfigName"))?;
    if target_group_pair(group).list("targetGroups").len() != 2 || listeners(group, "prodTrafficRoute").count() != 1 {
        return Err(ApiError::new(
            "InvalidTargetGroupPairException",
            "An ECS deployment group needs two target groups and one production listener.",
        ));
    }
    let termination = &group["blueGreenDeploymentConfiguration"]["terminateBlueInstancesOnDeploymentSuccess"];
    if termination["terminationWaitTimeInMinutes"].as_u64() > Some(2880) {
        return Err(ApiError::new(
            "InvalidBlueGreenDeploymentConfigurationException",
            "The termination wait can be at most 2880 minutes.",
        ));
    }
    let mut others = world.env.codedeploy.applications.values().flat_map(|application| application.groups.values());
    if others.any(|other| {
        other["ecsServices"] == group["ecsServices"] && other["deploymentGroupId"] != group["deploymentGroupId"]
    }) {
        return Err(ApiError::new(
            "ECSServiceMappingLimitExceededException",
            "The ECS service is already associated with a deployment group.",
        ));
    }
    Ok(())
}

fn view(world: &World, group: &Value) -> Value {
    let mut view = group.clone();
    let Ok(index) = service_of(world, group) else {
        return view;
    };
    let releases = || world.services[index].releases.iter().rev().filter(|release| release.belongs_to(group));
    let brief = |release: &Release| {
        without_nulls(json!({
            "deploymentId": release.id, "status": release.status, "createTime": release.created_at,
            "endTime": release.completed_at,
        }))
    };
    if let Some(release) = releases().next() {
        view["lastAttemptedDeployment"] = brief(release);
    }
    if let Some(release) = releases().find(|release| release.status == Status::Succeeded) {
        view["lastSuccessfulDeployment"] = brief(release);
    }
    view
}
