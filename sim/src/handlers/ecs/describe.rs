//! Services as the API shows them.

use serde_json::{Value, json};

use super::lists::{describe_each, page};
use super::lookup::{existing_cluster, find_service};
use super::{service_deployments, tags};
use crate::account::ecs_arn;
use crate::ecs::{deployment_config, spec, task_definitions};
use crate::error::Result;
use crate::json::{Members, last_segment, without_nulls};
use crate::model::env::Env;
use crate::model::fleet::{Fleet, RolloutState};
use crate::model::service::{Controller, Service, Status};
use crate::model::task::Phase;
use crate::world::World;

/// Shown on the service, its deployments and its task sets alike.
const PLACEMENT: [&str; 6] = [
    "taskDefinition",
    "launchType",
    "capacityProviderStrategy",
    "platformVersion",
    "platformFamily",
    "networkConfiguration",
];

pub fn describe_services(world: &World, input: &Value) -> Result<Value> {
    let cluster = existing_cluster(&world.env, input.text("cluster"))?;
    let with_tags = input.texts("include").any(|field| field == "TAGS");
    describe_each(input, ("services", "services"), 10, |name| match find_service(world, cluster, name) {
        Ok(index) => Ok(Ok(view(&world.services[index], &world.env, with_tags))),
        Err(error) if error.code == "ServiceNotFoundException" => {
            Ok(Err(ecs_arn(format_args!("service/{cluster}/{}", last_segment(name)))))
        }
        Err(error) => Err(error),
    })
}

pub fn list_services(world: &World, input: &Value) -> Result<Value> {
    let cluster = existing_cluster(&world.env, input.text("cluster"))?;
    let matches = |key, value: &str| !input.has(key) || input[key] == value;
    let services = world.services.iter().filter(|service| {
        service.cluster == cluster
            && service.status != Status::Inactive
            && matches("launchType", service.spec.text("launchType"))
            && matches("schedulingStrategy", scheduling_strategy(service))
            && matches("resourceManagementType", "CUSTOMER")
    });
    page("serviceArns", services.map(|service| service.arn.as_str().into()).collect(), input, 10)
}

/// The reply to a write.
pub fn reply(service: &Service, env: &Env, with_tags: bool) -> Value {
    Value::from_iter([("service", view(service, env, with_tags))])
}

fn scheduling_strategy(service: &Service) -> &'static str {
    if service.daemon { "DAEMON" } else { "REPLICA" }
}

fn view(service: &Service, env: &Env, with_tags: bool) -> Value {
    let count = |wanted: fn(Phase) -> bool| service.tasks.iter().filter(|task| wanted(task.phase)).count();
    let mut view = json!({
        "serviceArn": service.arn, "serviceName": service.name, "clusterArn": service.cluster_arn(),
        "status": match service.status {
            Status::Active => "ACTIVE",
            Status::Draining => "DRAINING",
            Status::Inactive => "INACTIVE",
        },
        "desiredCount": service.desired,
        "runningCount": count(Phase::is_running),
        "pendingCount": count(|phase| phase == Phase::Pending),
        "loadBalancers": service.spec.list("loadBalancers"),
        "serviceRegistries": service.spec.list("serviceRegistries"),
        "schedulingStrategy": scheduling_strategy(service),
        "createdAt": service.created_at,
        "resourceManagementType": "CUSTOMER",
    });
    for (key, value) in service.settings.as_object().into_iter().flatten() {
        view[key] = if key == "deploymentConfiguration" { deployment_config::view(value) } else { value.clone() };
    }
    view.copy_from(&service.spec, &PLACEMENT);
    // containers-roadmap#2840. The ECS controller keeps LATEST.
    if service.controller == Controller::CodeDeploy {
        spec::resolve_platform_version(&mut view);
    }
    // The default controller can be absent (cloudformation-coverage-roadmap#1259).
    if service.controller != Controller::Ecs || service.creation.has("deploymentController") {
        view["deploymentController"] = json!({"type": service.controller.name()});
    }
    if with_tags && !service.tags.is_empty() {
        view["tags"] = tags::view(&service.tags);
    }
    view["events"] = service
        .events
        .iter()
        .map(|event| {
            let id = format!("00000000-0000-4000-8000-{:012x}", event.id);
            Value::from_iter([
                ("id", Value::from(id)),
                ("createdAt", event.at.into()),
                ("message", event.message.as_str().into()),
            ])
        })
        .collect();

    let mut fleets: Vec<_> = service.fleets.iter().rev().collect();
    fleets.sort_by_key(|fleet| Some(fleet.number) != service.primary);
    let (task_sets, deployments): (Vec<_>, Vec<_>) = fleets.into_iter().partition(|fleet| fleet.is_task_set);
    view["deployments"] = deployments.iter().map(|fleet| deployment(service, fleet, env)).collect();
    if service.controller == Controller::Ecs {
        if let Some(rollout) = service_deployments::listed(service, env).next() {
            view["currentServiceDeployment"] = rollout.arn.as_str().into();
        }
        view["currentServiceRevisions"] =
            deployments.iter().map(|fleet| service_deployments::revision_summary(service, fleet.number)).collect();
    } else if deployments.is_empty() {
        view["taskSets"] = task_sets.iter().map(|fleet| lagging_task_set(service, fleet, env)).collect();
    }
    view
}

pub fn fleet_status(service: &Service, fleet: &Fleet) -> &'static str {
    let emptying = !fleet.is_task_set && service.count(fleet.number, Phase::is_wanted) == 0;
    match fleet {
        _ if Some(fleet.number) == service.primary => "PRIMARY",
        Fleet { retired: true, .. } => "DRAINING",
        _ if emptying => "DRAINING",
        _ => "ACTIVE",
    }
}

fn fleet_view(service: &Service, fleet: &Fleet) -> Value {
    let mut view = json!({
        "id": fleet.id(), "status": fleet_status(service, fleet),
        "runningCount": service.running(fleet.number), "pendingCount": service.pending(fleet.number),
        "createdAt": fleet.created_at, "updatedAt": fleet.updated_at,
    });
    view.copy_from(&fleet.spec, &PLACEMENT);
    spec::resolve_platform_version(&mut view);
    view
}

fn deployment(service: &Service, fleet: &Fleet, env: &Env) -> Value {
    let mut view = fleet_view(service, fleet);
    view.copy_from(&fleet.spec, &["serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations"]);
    // The AWS CLI's create-service example of 2025 starts at 0.
    let is_new = env.now < fleet.created_at + env.timing(&service.name).count_lag;
    view["desiredCount"] = if is_new { 0 } else { fleet.desired }.into();
    // terraform-provider-aws#48945: the task definition's S3 Files volumes are listed too, by name.
    let definition = task_definitions::find(env, fleet.spec.text("taskDefinition"));
    let volumes = definition.iter().flat_map(|definition| definition.body.list("volumes"));
    for volume in volumes.filter(|volume| volume.has("s3filesVolumeConfiguration")) {
        let listed = view.list("volumeConfigurations").iter().cloned();
        view["volumeConfigurations"] = listed.chain([json!({ "name": volume["name"] })]).collect();
    }
    view["failedTasks"] = fleet.failed_tasks.into();
    // API model.
    if service.controller == Controller::Ecs && !spec::has_classic_load_balancer(&fleet.spec) {
        view["rolloutState"] = match fleet.state {
            RolloutState::InProgress => "IN_PROGRESS",
            RolloutState::Completed => "COMPLETED",
            RolloutState::Failed => "FAILED",
        }
        .into();
        view["rolloutStateReason"] = fleet.reason.as_str().into();
    }
    view
}

/// A recorded UpdateService reply shows a task set that is still steady at the service's old count.
/// For how long is unverified.
fn lagging_task_set(service: &Service, fleet: &Fleet, env: &Env) -> Value {
    let lag = env.timing(&service.name).count_lag;
    let mut view = task_set(service, fleet);
    if let Some((count, _)) = service.scaled_from.filter(|(_, at)| fleet.created_at < *at && env.now < at + lag) {
        let computed = (count as f64 * fleet.scale / 100.0).ceil() as usize;
        view["computedDesiredCount"] = computed.into();
        if service.healthy(fleet.number) == computed {
            view["stabilityStatus"] = "STEADY_STATE".into();
        }
    }
    view
}

pub fn task_set(service: &Service, fleet: &Fleet) -> Value {
    let mut view = fleet_view(service, fleet);
    view["taskSetArn"] = service.child_arn("task-set", fleet.id()).into();
    view["serviceArn"] = service.arn.as_str().into();
    view["clusterArn"] = service.cluster_arn().into();
    view["externalId"] = fleet.external_id.as_deref().into();
    // Documented as CODE_DEPLOY, but this spelling is what public reports show.
    view["startedBy"] =
        (service.controller == Controller::CodeDeploy && fleet.external_id.is_some()).then_some("CodeDeploy").into();
    view["computedDesiredCount"] = service.computed_count(fleet).into();
    view["loadBalancers"] = fleet.spec.list("loadBalancers").into();
    view["serviceRegistries"] = fleet.spec.list("serviceRegistries").into();
    view["scale"] = json!({"value": fleet.scale, "unit": "PERCENT"});
    view["stabilityStatus"] = if service.is_steady(fleet) { "STEADY_STATE" } else { "STABILIZING" }.into();
    view["stabilityStatusAt"] = fleet.updated_at.into();
    without_nulls(view)
}
