//! CreateService.

use std::sync::Arc;

use serde_json::{Value, json};

use super::lookup::existing_cluster;
use super::{describe, tags};
use crate::account::{ACCOUNT, ecs_arn};
use crate::ecs::checks::{check_choice, check_name};
use crate::ecs::{deployment_config, rollout, rules, spec};
use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::env::Env;
use crate::model::fleet::Fleet;
use crate::model::service::{Controller, Service, Status};
use crate::world::World;

/// Container instances are not modelled; a daemon behaves as if there were this many.
const DAEMON_INSTANCES: usize = 2;

pub fn create_service(world: &mut World, input: &Value) -> Result<Value> {
    let cluster = existing_cluster(&world.env, input.text("cluster"))?;
    let name = input.text("serviceName");
    check_name("Service name", name)?;
    let token = input.text("clientToken");
    // API model; wording invented.
    refuse_if(
        token.len() > 36 || !token.bytes().all(|byte| byte.is_ascii_graphic()),
        "clientToken must be at most 36 ASCII characters in the range 33-126.",
    )?;

    let key = (cluster.to_owned(), name.to_owned());
    if let Some(namesake) = world.names.get(&key).map(|index| &world.services[*index]) {
        match namesake.status {
            // ECS API reference, ensuring idempotency. Unverified: the token lasts as long as the service.
            Status::Active if !token.is_empty() && *namesake.creation == *input => {
                return Ok(describe::reply(namesake, &world.env, true));
            }
            // terraform-provider-aws#14489.
            Status::Active => return Err(invalid("Creation of service was not idempotent.")),
            // spinnaker#5476.
            Status::Draining => {
                return Err(invalid("Unable to Start a service that is still Draining."));
            }
            Status::Inactive => {}
        }
    }

    let index = world.services.len();
    let service = Service { index, ..build(&mut world.env, cluster, input)? };
    check_discovery_names(world, &service)?;
    world.env.clusters.entry(cluster.into()).or_default();
    world.services.push(Arc::new(service));
    Arc::make_mut(&mut world.names).insert(key, index);
    let (service, env) = world.edit(index);
    match service.controller {
        Controller::Ecs => rollout::start(service, env),
        Controller::CodeDeploy => {
            // The first task set is made without CodeDeploy (ECS guide). Unverified: it has no externalId.
            let fleet = Fleet { weight: 100.0, ..Fleet::new(env, service.spec.clone(), true) };
            service.primary = Some(fleet.number);
            service.fleets.push(fleet);
        }
        Controller::External => {}
    }
    Ok(describe::reply(service, env, true))
}

/// A discovery name is unique in its namespace (API model; copilot-cli#5431). Wording invented.
fn check_discovery_names(world: &World, new: &Service) -> Result<()> {
    let names = |service: &Service| -> Vec<(String, String)> {
        let connect = &service.spec["serviceConnectConfiguration"];
        let namespace = connect["namespace"].as_str().unwrap_or(&service.cluster);
        let name = |it: &Value| it["discoveryName"].as_str().unwrap_or(it.text("portName")).to_owned();
        connect.list("services").iter().map(|it| (namespace.to_owned(), name(it))).collect()
    };
    let others = world.services.iter().filter(|other| other.status == Status::Active);
    let is_taken = names(new).iter().any(|name| others.clone().any(|other| names(other).contains(name)));
    refuse_if(is_taken, "The Service Connect discovery name is already used by another service in the namespace.")
}

fn build(env: &mut Env, cluster: &str, input: &Value) -> Result<Service> {
    check_choice(input, "schedulingStrategy", &["REPLICA", "DAEMON"])?;
    check_choice(input, "launchType", &["EC2", "FARGATE", "EXTERNAL", "MANAGED_INSTANCES"])?;
    rules::check_staged(env, input, !input.list("loadBalancers").is_empty())?;
    let name = input.text("serviceName");
    let controller = Controller::requested(input)?.unwrap_or_default();
    let daemon = input["schedulingStrategy"] == "DAEMON";
    if controller == Controller::External {
        // cdk-preflight's live deploys.
        refuse_if(input.has("taskDefinition"), "TaskDefinition must be blank.")?;
    } else {
        // API model; wording recalled.
        refuse_if(!input.has("taskDefinition"), "TaskDefinition can not be blank.")?;
        refuse_if(!daemon && !input.has("desiredCount"), "DesiredCount is missing")?;
    }
    let short_arn = env.knobs.short_arns;
    refuse_if(short_arn && !input.list("tags").is_empty(), tags::SHORT_ARN)?;

    let mut spec = spec::initial_capacity(env, cluster, input)?;
    spec::overlay(env, &mut spec, input)?;
    let mut service = Service {
        name: name.into(),
        cluster: cluster.into(),
        arn: if short_arn {
            ecs_arn(format_args!("service/{name}"))
        } else {
            ecs_arn(format_args!("service/{cluster}/{name}"))
        },
        controller,
        daemon,
        desired: if daemon { DAEMON_INSTANCES } else { 0 },
        scaled_from: None,
        created_at: env.now,
        creation: Arc::new(input.clone()),
        spec: Arc::new(spec),
        settings: Arc::new(json!({
            "deploymentConfiguration": deployment_config::initial(daemon),
            "placementConstraints": [], "placementStrategy": [], "healthCheckGracePeriodSeconds": 0,
            "enableECSManagedTags": false, "enableExecuteCommand": false, "propagateTags": "NONE",
            "roleArn": role_arn(input.text("role")),
        })),
        tags: tags::merged(&[], input.list("tags"))?,
        ..Service::default()
    };
    rules::apply_settings(&mut service, input, "created")?;
    Ok(service)
}

/// A role reads back as an ARN (CloudFormation schema).
fn role_arn(role: &str) -> String {
    let path = match role {
        arn if arn.starts_with("arn:") => return arn.into(),
        "" => "aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS",
        name => name.trim_start_matches('/'),
    };
    format!("arn:aws:iam::{ACCOUNT}:role/{path}")
}
