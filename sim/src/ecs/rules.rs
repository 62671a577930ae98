//! Rules that CreateService and UpdateService share. Wording is invented unless a source is named.

use std::sync::Arc;

use serde_json::Value;

use super::checks::{check_choice, check_length, check_range};
use super::{deployment_config, spec};
use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::env::Env;
use crate::model::service::{Controller, Service};

const REBALANCING: &str = "availabilityZoneRebalancing";

/// Applies the members that start no deployment, then checks the service as a whole.
/// `verb` is `created` or `updated`.
pub fn apply_settings(service: &mut Service, input: &Value, verb: &str) -> Result<()> {
    check_choice(input, REBALANCING, &["ENABLED", "DISABLED"])?;
    check_choice(input, "propagateTags", &["TASK_DEFINITION", "SERVICE", "NONE"])?;
    check_range(input, "healthCheckGracePeriodSeconds", 0.0, f64::from(i32::MAX))?;
    check_range(input, "desiredCount", 0.0, 5000.0)?;
    check_length(input, "placementConstraints", 10)?;
    check_length(input, "placementStrategy", 5)?;
    if let Some(count) = input["desiredCount"].as_u64() {
        // cdk-preflight's live deploys.
        refuse_if(
            service.daemon,
            "The daemon scheduling strategy does not support a desired count for services. Remove the desired count \
             value and try again",
        )?;
        service.desired = count as usize;
    }
    // ecspresso leaves it out for this reason.
    refuse_if(
        service.daemon && input.has("placementStrategy"),
        "The daemon scheduling strategy does not support placement strategies.",
    )?;

    let settings = Arc::make_mut(&mut service.settings);
    settings.copy_from(
        input,
        &[
            "placementConstraints",
            "placementStrategy",
            "healthCheckGracePeriodSeconds",
            "enableECSManagedTags",
            "enableExecuteCommand",
            "propagateTags",
            REBALANCING,
        ],
    );
    settings["placementStrategy"].as_array_mut().into_iter().flatten().for_each(respell_placement);
    let request = &input["deploymentConfiguration"];
    deployment_config::check_controller(request, service.controller, spec::is_fargate(&service.spec))?;
    deployment_config::merge(&mut settings["deploymentConfiguration"], request)?;

    check_controller(service)?;
    check_placement(service)?;
    // On create it defaults to ENABLED only where that is possible (aws-cdk PR 35156).
    let obstacle = rebalancing_obstacle(service);
    Arc::make_mut(&mut service.settings)
        .default_to(REBALANCING, if obstacle.is_none() { "ENABLED" } else { "DISABLED" });
    match obstacle {
        Some(obstacle) if service.settings[REBALANCING] == "ENABLED" => Err(invalid(format!(
            "The service couldn't be {verb} because Availability Zone Rebalancing does not support {obstacle}."
        ))),
        _ => Ok(()),
    }
}

/// Refusals that depend on a control command.
pub fn check_staged(env: &Env, input: &Value, has_load_balancer: bool) -> Result<()> {
    if let Some((message, until)) = env.knobs.not_ready {
        refuse_if(env.now < until, message)?;
    }
    // cloudformation-coverage-roadmap#1313.
    refuse_if(
        env.knobs.strict_grace_period
            && !has_load_balancer
            && input["healthCheckGracePeriodSeconds"].as_i64() > Some(0),
        "Health check grace period is only valid for services configured to use load balancers",
    )
}

/// Read-back changes named in the CloudFormation schema.
fn respell_placement(strategy: &mut Value) {
    let field = strategy.text("field");
    strategy["field"] = match field.to_ascii_lowercase().as_str() {
        "host" => "instanceId".into(),
        "cpu" | "memory" | "gpu" => field.to_ascii_uppercase().into(),
        _ => return,
    };
}

fn check_controller(service: &Service) -> Result<()> {
    let (spec, controller) = (&*service.spec, service.controller.name());
    // ECS guide, faster auto scaling, considerations.
    let metrics = spec["monitoring"].list("metricConfigurations");
    refuse_if(
        metrics.iter().any(|metric| metric["resolutionSeconds"] == 20)
            && (service.controller != Controller::Ecs || spec::has_classic_load_balancer(spec)),
        "High-resolution metrics need the ECS deployment controller, and no Classic Load Balancer.",
    )?;
    if service.controller == Controller::Ecs {
        return Ok(());
    }
    refuse_if(service.daemon, "The daemon scheduling strategy requires the ECS deployment controller.")?;
    // The Service Connect wording is from public reports.
    for (key, feature) in
        [("serviceConnectConfiguration", "ECS Service Connect"), ("vpcLatticeConfigurations", "VPC Lattice")]
    {
        if spec.has(key) {
            return Err(invalid(format!("DeploymentController#type {controller} is not supported by {feature}.")));
        }
    }
    if service.controller == Controller::CodeDeploy {
        // cdk-preflight's live deploys.
        refuse_if(
            !spec.has("loadBalancers") || spec::has_classic_load_balancer(spec),
            "When specifying the CODE_DEPLOY deployment controller type, the service requires an Application Load \
             Balancer or Network Load Balancer.",
        )?;
        refuse_if(
            spec.list("loadBalancers").len() > 1,
            "A service with the CODE_DEPLOY deployment controller can have only one target group.",
        )?;
        refuse_if(
            !spec.has("taskDefinition"),
            "A service with the CODE_DEPLOY deployment controller needs a task definition.",
        )?;
    }
    Ok(())
}

/// API model.
fn check_placement(service: &Service) -> Result<()> {
    let fargate = spec::is_fargate(&service.spec);
    refuse_if(service.daemon && fargate, "The daemon scheduling strategy is not supported on Fargate.")?;
    refuse_if(
        service.daemon && service.spec.has("volumeConfigurations"),
        "The daemon scheduling strategy does not support volume configurations.",
    )
}

/// After a move to or from Fargate: cloudformation-coverage-roadmap#2369, and the API model on `assignPublicIp`.
pub fn check_fits_capacity(service: &Service) -> Result<()> {
    let is_placed =
        ["placementStrategy", "placementConstraints"].iter().any(|key| !service.settings.list(key).is_empty());
    let is_public = service.spec["networkConfiguration"]["awsvpcConfiguration"]["assignPublicIp"] == "ENABLED";
    match spec::is_fargate(&service.spec) {
        true => refuse_if(is_placed, "Placement strategies and constraints are not supported on Fargate."),
        false => refuse_if(is_public, "Assigning a public IP is not supported for this launch type."),
    }
}

/// ECS guide, service rebalancing. The wording for maximumPercent is from public reports.
fn rebalancing_obstacle(service: &Service) -> Option<&'static str> {
    const ZONE: &str = "attribute:ecs.availability-zone";
    let first_strategy = service.settings.list("placementStrategy").first();
    let constraints = service.settings.list("placementConstraints");
    [
        (service.daemon, "the daemon scheduling strategy"),
        (service.spec["launchType"] == "EXTERNAL", "the EXTERNAL launch type"),
        (service.deployment_config()["maximumPercent"] == 100, "maximumPercent <= 100 % as deployment configuration"),
        (spec::has_classic_load_balancer(&service.spec), "Classic Load Balancers"),
        (
            constraints.iter().any(|constraint| constraint.text("expression").contains(ZONE)),
            "Availability Zone placement constraints",
        ),
        (
            first_strategy.is_some_and(|first| first["type"] != "spread" || first["field"] != ZONE),
            "placement strategies that do not start with an Availability Zone spread",
        ),
    ]
    .into_iter()
    .find_map(|(applies, obstacle)| applies.then_some(obstacle))
}
