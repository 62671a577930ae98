//! The members that tasks are started from, held as ECS reads them back.

use serde_json::{Value, json};

use super::checks::{check_length, check_range};
use super::task_definitions;
use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::env::Env;

/// Lists that `[]` clears. An empty one is stored as absent.
const LISTS: [&str; 5] =
    ["loadBalancers", "serviceRegistries", "volumeConfigurations", "vpcLatticeConfigurations", "gatewayConnectors"];

/// Lays a request over `spec`. An omitted member keeps its value (cdkd's live measurements).
pub fn overlay(env: &mut Env, spec: &mut Value, input: &Value) -> Result<()> {
    if input.has("taskDefinition") {
        spec["taskDefinition"] = task_definitions::usable(env, input.text("taskDefinition"))?.arn.as_str().into();
    }
    spec.copy_from(input, &LISTS);
    spec.copy_from(input, &["networkConfiguration", "platformVersion", "serviceConnectConfiguration", "monitoring"]);
    for key in LISTS {
        if spec.list(key).is_empty() {
            spec.unset(key);
        }
    }
    if !spec["serviceConnectConfiguration"].flag("enabled") {
        spec.unset("serviceConnectConfiguration");
    }
    if let Some(network) = spec.pointer_mut("/networkConfiguration/awsvpcConfiguration") {
        network.default_to("assignPublicIp", "DISABLED");
        network.default_to("securityGroups", json!([]));
    } else {
        spec.unset("networkConfiguration");
    }
    if is_fargate(spec) {
        spec.default_to("platformVersion", "LATEST");
        spec["platformFamily"] = "Linux".into();
    } else {
        // cdk-preflight's live deploys.
        refuse_if(
            !input.text("platformVersion").is_empty(),
            "The platform version must be null when specifying an EC2 launch type.",
        )?;
        spec.unset("platformVersion");
        spec.unset("platformFamily");
    }
    check_lists(spec)?;
    check_against_task_definition(env, spec)
}

/// The capacity of a new service or task set: what it asks for, else the cluster's default, else EC2.
pub fn initial_capacity(env: &Env, cluster: &str, input: &Value) -> Result<Value> {
    let requested = strategy(input.list("capacityProviderStrategy"))?;
    if let Some(launch_type) = input["launchType"].as_str() {
        // pulumi-awsx#599.
        refuse_if(
            !requested.is_empty(),
            "Specifying both a launch type and capacity provider strategy is not supported. Remove one and try again.",
        )?;
        // API model; wording invented.
        refuse_if(
            launch_type == "MANAGED_INSTANCES",
            "Managed Instances must be requested through a capacity provider strategy.",
        )?;
        return Ok(json!({"launchType": launch_type}));
    }
    let strategy = if requested.is_empty() { default_strategy(env, cluster) } else { &requested };
    Ok(if strategy.is_empty() { json!({"launchType": "EC2"}) } else { json!({"capacityProviderStrategy": strategy}) })
}

pub fn default_strategy<'a>(env: &'a Env, cluster: &str) -> &'a [Value] {
    env.clusters.get(cluster).map_or(&[], |cluster| &cluster.default_strategy)
}

/// A launch type and a strategy exclude each other.
pub fn set_capacity(spec: &mut Value, capacity: &Value) {
    spec.unset("launchType");
    spec.unset("capacityProviderStrategy");
    spec.copy_from(capacity, &["launchType", "capacityProviderStrategy"]);
}

/// Checks a strategy and fills in its defaults (API model; wording invented).
pub fn strategy(items: &[Value]) -> Result<Vec<Value>> {
    let mut items = items.to_vec();
    for item in &mut items {
        refuse_if(
            item.text("capacityProvider").is_empty(),
            "A capacity provider strategy item needs a capacityProvider.",
        )?;
        item.default_to("base", 0);
        item.default_to("weight", 0);
        check_range(item, "base", 0.0, 100_000.0)?;
        check_range(item, "weight", 0.0, 1000.0)?;
    }
    let count = |wanted: fn(&Value) -> bool| items.iter().filter(|item| wanted(item)).count();
    refuse_if(items.len() > 20, "A capacity provider strategy can have at most 20 capacity providers.")?;
    refuse_if(
        count(|item| item["base"] != 0) > 1,
        "Only one capacity provider in a strategy can have a base defined.",
    )?;
    refuse_if(
        items.len() > 1 && count(|item| item["weight"] != 0) == 0,
        "At least one capacity provider in a strategy must have a weight greater than zero.",
    )?;
    refuse_if(
        ![0, items.len()].contains(&count(is_fargate_provider)),
        "A capacity provider strategy cannot mix Fargate and Auto Scaling group capacity providers.",
    )?;
    Ok(items)
}

pub fn is_fargate(spec: &Value) -> bool {
    spec["launchType"] == "FARGATE" || spec.list("capacityProviderStrategy").iter().any(is_fargate_provider)
}

fn is_fargate_provider(item: &Value) -> bool {
    matches!(item.text("capacityProvider"), "FARGATE" | "FARGATE_SPOT")
}

pub fn has_classic_load_balancer(spec: &Value) -> bool {
    spec.list("loadBalancers").iter().any(|balancer| !balancer.has("targetGroupArn"))
}

/// Unverified: deployments, task sets and revisions show `LATEST` as the version it stands for.
pub fn resolve_platform_version(view: &mut Value) {
    if view["platformVersion"] == "LATEST" {
        view["platformVersion"] = "1.4.0".into();
    }
}

/// API model; wording invented.
fn check_lists(spec: &Value) -> Result<()> {
    for (key, limit) in [("loadBalancers", 5), ("serviceRegistries", 1), ("gatewayConnectors", 1)] {
        check_length(spec, key, limit)?;
    }
    for balancer in spec.list("loadBalancers") {
        refuse_if(
            balancer.has("targetGroupArn") == balancer.has("loadBalancerName"),
            "A load balancer needs either a targetGroupArn or a loadBalancerName.",
        )?;
    }
    if spec.has("networkConfiguration") {
        let network = &spec["networkConfiguration"]["awsvpcConfiguration"];
        refuse_if(network.list("subnets").is_empty(), "subnets can not be empty.")?;
        check_length(network, "subnets", 16)?;
        check_length(network, "securityGroups", 5)?;
    }
    Ok(())
}

/// API model; wording recalled. A definition that names no network mode suits any service.
fn check_against_task_definition(env: &Env, spec: &Value) -> Result<()> {
    let definition = task_definitions::find(env, spec.text("taskDefinition"));
    let Some(definition) = definition.filter(|definition| !definition.placeholder) else {
        return Ok(());
    };
    match (definition.body.text("networkMode"), spec.has("networkConfiguration")) {
        ("awsvpc", false) => {
            return Err(invalid("Network Configuration must be provided when networkMode 'awsvpc' is specified."));
        }
        ("bridge" | "host" | "none", true) => {
            return Err(invalid(
                "Network Configuration is not valid for the given networkMode of this task definition.",
            ));
        }
        _ => {}
    }
    for balancer in spec.list("loadBalancers") {
        let (name, port) = (balancer.text("containerName"), &balancer["containerPort"]);
        let container = definition.containers().iter().find(|container| container["name"] == name);
        let container =
            container.ok_or_else(|| invalid(format!("The container {name} does not exist in the task definition.")))?;
        if !container.list("portMappings").iter().any(|mapping| mapping["containerPort"] == *port) {
            return Err(invalid(format!("The container {name} did not have a container port {port} defined.")));
        }
    }
    Ok(())
}
