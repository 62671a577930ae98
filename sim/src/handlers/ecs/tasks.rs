//! ListTasks and DescribeTasks.

use serde_json::{Value, json};

use super::lists::{describe_each, page};
use super::lookup::{existing_cluster, find_service};
use crate::account::ecs_arn;
use crate::ecs::spec;
use crate::error::{Result, refuse_if};
use crate::json::{Members, last_segment, without_nulls};
use crate::model::knobs::Behaviour;
use crate::model::service::Service;
use crate::model::task::{Phase, Task};
use crate::world::World;

/// Stopped tasks stay visible for at least an hour (API model).
const RETENTION: f64 = 3600.0;

pub fn list(world: &World, input: &Value) -> Result<Value> {
    let cluster = existing_cluster(&world.env, input.text("cluster"))?;
    // The API model says startedBy must be the only filter. Unverified: desiredStatus is exempt.
    let combined = ["serviceName", "family", "containerInstance", "launchType"].iter().any(|key| input.has(key));
    refuse_if(input.has("startedBy") && combined, "startedBy cannot be combined with other filters.")?;
    let name = input["serviceName"].as_str();
    let only = name.map(|name| find_service(world, cluster, name)).transpose()?;
    let status = input["desiredStatus"].as_str().unwrap_or("RUNNING");
    let matches = |key, value: &str| !input.has(key) || input[key] == value;
    let tasks = visible(world, cluster).filter(|(service, task)| {
        only.is_none_or(|index| index == service.index)
            && desired_status(task) == status
            && matches("startedBy", &started_by(task))
            && matches("family", &task.definition.family)
            && matches("launchType", launch_type(task))
            && !input.has("containerInstance")
            && !input.has("daemonName")
    });
    page("taskArns", tasks.map(|(_, task)| arn(cluster, &task.name()).into()).collect(), input, 100)
}

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    let cluster = existing_cluster(&world.env, input.text("cluster"))?;
    describe_each(input, ("tasks", "tasks"), 100, |reference| {
        let name = last_segment(reference);
        let id = name.get(16..).and_then(|id| u64::from_str_radix(id, 16).ok());
        let found = visible(world, cluster).find(|(_, task)| Some(task.id) == id);
        Ok(found.map(|(service, task)| view(service, task)).ok_or_else(|| arn(cluster, name)))
    })
}

/// Every task that the service ever started, oldest first.
pub fn all(service: &Service) -> Value {
    let mut tasks: Vec<_> = tasks_of(service).collect();
    tasks.sort_by_key(|task| task.id);
    tasks.into_iter().map(|task| view(service, task)).collect()
}

fn tasks_of(service: &Service) -> impl Iterator<Item = &Task> {
    service.stopped_tasks.iter().map(AsRef::as_ref).chain(&service.tasks)
}

fn visible<'a>(world: &'a World, cluster: &'a str) -> impl Iterator<Item = (&'a Service, &'a Task)> {
    let services = world.services.iter().filter(move |service| service.cluster == cluster);
    let tasks = services.flat_map(|service| tasks_of(service).map(move |task| (&**service, task)));
    tasks.filter(|(_, task)| task.until + RETENTION > world.env.now)
}

fn arn(cluster: &str, name: &str) -> String {
    ecs_arn(format_args!("task/{cluster}/{name}"))
}

fn started_by(task: &Task) -> String {
    format!("ecs-svc/{}", task.fleet)
}

fn desired_status(task: &Task) -> &'static str {
    if task.phase.is_wanted() { "RUNNING" } else { "STOPPED" }
}

fn launch_type(task: &Task) -> &str {
    task.spec["launchType"].as_str().unwrap_or(if spec::is_fargate(&task.spec) { "FARGATE" } else { "EC2" })
}

fn view(service: &Service, task: &Task) -> Value {
    let arn = arn(&service.cluster, &task.name());
    let stopped = task.phase == Phase::Stopped;
    let status = match task.phase {
        Phase::Pending => "PENDING",
        Phase::Started | Phase::Healthy => "RUNNING",
        Phase::Stopping => "DEACTIVATING",
        Phase::Stopped => "STOPPED",
    };
    let health = match task.phase {
        Phase::Healthy => "HEALTHY",
        Phase::Stopping | Phase::Stopped
            if task.behaviour == Behaviour::Unhealthy && !task.spec.has("loadBalancers") =>
        {
            "UNHEALTHY"
        }
        _ => "UNKNOWN",
    };
    let stop = task.stop.as_ref();
    let exit = stop.filter(|_| stopped && task.started_at.is_some());
    // The first container decides the task's fate; the others exit cleanly.
    let containers = task.definition.containers().iter().enumerate().map(|(position, container)| {
        without_nulls(json!({
            "taskArn": arn, "name": container["name"], "image": container["image"], "healthStatus": health,
            "lastStatus": match task.started_at {
                _ if stopped => "STOPPED",
                Some(_) => "RUNNING",
                None => "PENDING",
            },
            "exitCode": exit.map(|stop| if position == 0 { stop.exit_code } else { 0 }),
            "reason": exit.filter(|_| position == 0).and_then(|stop| stop.container_reason),
        }))
    });
    without_nulls(json!({
        "taskArn": arn, "clusterArn": service.cluster_arn(), "taskDefinitionArn": task.definition.arn,
        "group": format!("service:{}", service.name), "startedBy": started_by(task),
        "lastStatus": status, "desiredStatus": desired_status(task), "healthStatus": health,
        "launchType": launch_type(task),
        "capacityProviderName": task.spec["capacityProviderStrategy"][0]["capacityProvider"],
        "containers": containers.collect::<Value>(),
        "createdAt": task.created_at, "startedAt": task.started_at,
        "stoppingAt": stop.map(|stop| stop.at), "stoppedAt": stopped.then_some(task.until),
        "stopCode": stop.map(|stop| stop.code), "stoppedReason": stop.map(|stop| &stop.reason),
    }))
}
