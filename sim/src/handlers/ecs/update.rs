//! UpdateService.

use std::sync::Arc;

use serde_json::{Value, json};

use super::describe;
use super::lookup::active_service;
use crate::ecs::{deployment_config, rollout, rules, spec};
use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::env::Env;
use crate::model::fleet::RolloutState;
use crate::model::service::{Controller, Revision, Service};
use crate::world::World;

/// ecspresso PR 481, pipecd PR 6385.
const CAPACITY_NEEDS_FORCE: &str = "When switching from launch type to capacity provider strategy on an existing \
    service, or making a change to a capacity provider strategy on a service that is already using one, you must \
    force a new deployment.";

pub fn update_service(world: &mut World, input: &Value) -> Result<Value> {
    let index = active_service(world, input)?;
    // A refusal must leave nothing behind, so the work is done on a copy.
    let mut updated = Service::clone(&world.services[index]);
    apply(&mut updated, &mut world.env, input)?;
    world.services[index] = Arc::new(updated);
    let (service, env) = world.edit(index);
    Ok(describe::reply(service, env, false))
}

fn apply(service: &mut Service, env: &mut Env, input: &Value) -> Result<()> {
    rules::check_staged(env, input, service.spec.has("loadBalancers"))?;
    // The controller being moved to judges the rest of the request (aws-cdk#36012).
    let controller = Controller::requested(input)?.unwrap_or(service.controller);
    if controller != Controller::Ecs {
        refuse_task_changes(controller, input)?;
    }
    let switches = controller != service.controller;
    if switches {
        change_controller(service, controller)?;
    }

    let mut spec = Value::clone(&service.spec);
    if input.has("capacityProviderStrategy") {
        spec::set_capacity(&mut spec, &new_capacity(service, env, input)?);
    }
    if input.has("loadBalancers") || input.has("serviceRegistries") {
        // API model; wording invented.
        refuse_if(
            !service.settings.text("roleArn").contains("AWSServiceRoleForECS"),
            "Load balancers and service registries can only be updated on services that use the service-linked role.",
        )?;
    }
    spec::overlay(env, &mut spec, input)?;
    let changed = spec != *service.spec;
    let has_moved = spec::is_fargate(&spec) != spec::is_fargate(&service.spec);
    service.spec = Arc::new(spec);
    let count = service.desired;
    rules::apply_settings(service, input, "updated")?;
    if has_moved {
        rules::check_fits_capacity(service)?;
    }
    if service.desired != count {
        service.scaled_from = Some((count, env.now));
    }

    let deploys = changed || input.flag("forceNewDeployment") || (switches && env.knobs.controller_change_deploys);
    if deploys && controller == Controller::Ecs && service.spec.has("taskDefinition") {
        // containers-roadmap#2836.
        refuse_if(service.fleets.len() >= 5, "5 active deployments exist, unable to create new deployment.")?;
        rollout::start(service, env);
    }
    Ok(())
}

/// A member is refused for being present, even with its live value (aws-cdk#23564).
fn refuse_task_changes(controller: Controller, input: &Value) -> Result<()> {
    let external = controller == Controller::External;
    let filled = |key| !input.list(key).is_empty();
    let refused = [
        // boto3#1936, terraform-provider-aws#8005 and cdk-ecs-codedeploy#292, in that order.
        (input.has("taskDefinition"), "Unable to update task definition"),
        (input.has("networkConfiguration"), "Unable to update network parameters"),
        (input.has("loadBalancers"), "Unable to update load balancers"),
        (input.flag("forceNewDeployment"), "Cannot force a new deployment"),
        // The rest are missing from the API model's lists, and their wording is invented. Empty
        // lists pass, as do the last three under CODE_DEPLOY, because ecspresso sends them.
        (input.has("platformVersion"), "Unable to update platform version"),
        (input.has("serviceRegistries"), "Unable to update service registries"),
        (filled("volumeConfigurations"), "Unable to update volume configurations"),
        (filled("gatewayConnectors"), "Unable to update gateway connectors"),
        (input.has("monitoring"), "Unable to update monitoring"),
        (external && input.has("deploymentConfiguration"), "Unable to update deployment configuration"),
        (external && input.has("enableExecuteCommand"), "Unable to update execute command"),
        (external && input.has("availabilityZoneRebalancing"), "Unable to update Availability Zone rebalancing"),
    ];
    match refused.into_iter().find(|(present, _)| *present) {
        Some((_, what)) if external => Err(invalid(format!(
            "{what} on services with an EXTERNAL deployment controller. Create a new task set instead."
        ))),
        Some((_, what)) => Err(invalid(format!(
            "{what} on services with a CODE_DEPLOY deployment controller. Use AWS CodeDeploy to trigger a new \
             deployment."
        ))),
        None => refuse_if(input.has("capacityProviderStrategy"), CAPACITY_NEEDS_FORCE),
    }
}

fn new_capacity(service: &Service, env: &Env, input: &Value) -> Result<Value> {
    let strategy = spec::strategy(input.list("capacityProviderStrategy"))?;
    // A needless `[]` needs force too (CloudFormation schema).
    let unchanged = !strategy.is_empty() && strategy == service.spec.list("capacityProviderStrategy");
    refuse_if(!unchanged && !input.flag("forceNewDeployment"), CAPACITY_NEEDS_FORCE)?;
    if !strategy.is_empty() {
        return Ok(json!({"capacityProviderStrategy": strategy}));
    }
    // `[]` returns to the launch type of creation (API model), else to the cluster's default
    // (CloudFormation schema, for services created after 2025-06-12).
    if service.creation.list("capacityProviderStrategy").is_empty() {
        return spec::initial_capacity(env, &service.cluster, &service.creation);
    }
    let default = spec::default_strategy(env, &service.cluster);
    refuse_if(
        default.is_empty(),
        "No launch type to fall back to for empty capacity provider strategy. Your service was not created with a \
         launch type.",
    )?;
    Ok(json!({"capacityProviderStrategy": default}))
}

/// ECS guide, update-service-parameters; wording invented. Unverified: the change starts no
/// deployment unless `ControllerChangeDeploys` is on, and CODE_DEPLOY can be moved to.
fn change_controller(service: &mut Service, controller: Controller) -> Result<()> {
    refuse_if(
        service.is_deploying(),
        "The deployment controller cannot be changed while a deployment is in progress.",
    )?;
    let config = service.deployment_config();
    refuse_if(
        config["alarms"].flag("enable")
            || config["deploymentCircuitBreaker"].flag("enable")
            || !deployment_config::is_rolling(config),
        "The deployment controller cannot be changed while the service uses deployment alarms, the circuit breaker \
         or a blue/green strategy.",
    )?;
    service.controller = controller;
    let primary = service.primary;
    if let Some(primary) = primary {
        service.split_traffic(primary, 100.0, None);
    }
    if controller != Controller::Ecs {
        // The running tasks stay listed under `deployments`.
        return Ok(());
    }
    for fleet in &mut service.fleets {
        (fleet.is_task_set, fleet.scale) = (false, 100.0);
        fleet.state = RolloutState::Completed;
        fleet.reason = format!("ECS deployment {} completed.", fleet.id());
        service
            .revisions
            .entry(fleet.number)
            .or_insert(Revision { spec: fleet.spec.clone(), created_at: fleet.created_at });
    }
    service.last_completed = service.primary_fleet().cloned();
    Ok(())
}
