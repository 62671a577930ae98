//! The AppSpec of an ECS deployment (CodeDeploy guide, AppSpec reference).
//!
//! Stricter than CodeDeploy: JSON only, exact key case, and a malformed one is refused at once.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::{Members, without_nulls};
use crate::model::release::AppSpec;

const HOOKS: [&str; 5] =
    ["BeforeInstall", "AfterInstall", "AfterAllowTestTraffic", "BeforeAllowTraffic", "AfterAllowTraffic"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Document {
    #[serde(rename = "version")]
    version: Value,
    resources: [Resource; 1],
    #[serde(default)]
    hooks: Vec<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Resource {
    target_service: TargetService,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct TargetService {
    r#type: String,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Properties {
    task_definition: String,
    load_balancer_info: LoadBalancerInfo,
    platform_version: Option<String>,
    network_configuration: Option<Network>,
    #[serde(default)]
    capacity_provider_strategy: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct LoadBalancerInfo {
    container_name: String,
    container_port: u16,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Network {
    awsvpc_configuration: Awsvpc,
}

/// All three or none.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Awsvpc {
    subnets: Vec<String>,
    security_groups: Vec<String>,
    assign_public_ip: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Provider {
    capacity_provider: String,
    base: Option<u32>,
    weight: Option<u32>,
}

pub fn parse(revision: &Value) -> Result<AppSpec> {
    let content = match revision.text("revisionType") {
        _ if revision.is_null() => {
            return Err(ApiError::new("RevisionRequiredException", "The revision was not specified."));
        }
        "AppSpecContent" => revision["appSpecContent"].text("content"),
        "String" => revision["string"].text("content"),
        _ => return Err(malformed("revisionType must be AppSpecContent")),
    };
    let document: Document = serde_json::from_str(content).map_err(|error| malformed(&error.to_string()))?;
    let [Resource { target_service: TargetService { r#type, properties } }] = document.resources;
    require(document.version == "0.0" || document.version.as_f64() == Some(0.0), "version must be 0.0")?;
    require(r#type == "AWS::ECS::Service", "Type must be AWS::ECS::Service")?;
    let revision =
        properties.task_definition.split_once(":task-definition/").and_then(|(_, name)| name.split_once(':'));
    require(revision.is_some(), "TaskDefinition must be the ARN of a revision")?;

    let mut hooks = BTreeMap::new();
    for hook in document.hooks {
        require(hook.len() == 1, "each of Hooks must have one key")?;
        for (event, function) in hook {
            require(HOOKS.contains(&event.as_str()), &format!("{event} is not a hook of an ECS deployment"))?;
            require(
                !function.is_empty() && hooks.insert(event, function).is_none(),
                "a hook must name one function, once",
            )?;
        }
    }
    let network = properties.network_configuration.map(|network| network.awsvpc_configuration);
    // The guide asks for one or more, and AWS's AppSpec assistant refuses none. CodeDeploy's answer is unverified.
    require(network.as_ref().is_none_or(|it| !it.security_groups.is_empty()), "SecurityGroups must not be empty")?;
    let public_ip = network.as_ref().map_or("DISABLED", |network| &network.assign_public_ip);
    require(matches!(public_ip, "ENABLED" | "DISABLED"), "AssignPublicIp must be ENABLED or DISABLED")?;
    let strategy = properties.capacity_provider_strategy.iter().map(|item| {
        without_nulls(json!({"capacityProvider": item.capacity_provider, "base": item.base, "weight": item.weight}))
    });
    let balancer = properties.load_balancer_info;
    let task_set = json!({
        "taskDefinition": properties.task_definition,
        "loadBalancers": [{"containerName": balancer.container_name, "containerPort": balancer.container_port}],
        "platformVersion": properties.platform_version,
        "capacityProviderStrategy": strategy.collect::<Value>(),
        "networkConfiguration": network.map(|network| json!({"awsvpcConfiguration": {
            "subnets": network.subnets, "securityGroups": network.security_groups,
            "assignPublicIp": network.assign_public_ip,
        }})),
    });
    Ok(AppSpec { task_set, hooks })
}

fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(malformed(problem)) }
}

fn malformed(problem: &str) -> ApiError {
    ApiError::new("InvalidRevisionException", format!("The AppSpec is not valid: {problem}"))
}
