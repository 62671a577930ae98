//! The service deployment and service revision APIs (API model; wording invented).

use serde_json::{Value, json};

use super::lists::{describe_each, page};
use super::lookup::find_service;
use crate::ecs::checks::check_choice;
use crate::ecs::{deployment_config, spec, task_definitions};
use crate::error::{ApiError, Result, invalid, refuse_if};
use crate::json::{Members, last_segment, without_nulls};
use crate::model::env::Env;
use crate::model::rollout::Rollout;
use crate::model::service::Service;
use crate::world::World;

/// Newest first.
pub fn listed<'a>(service: &'a Service, env: &Env) -> impl Iterator<Item = &'a Rollout> {
    let now = env.now;
    rollouts(service).filter(move |rollout| rollout.listed_at <= now)
}

fn rollouts(service: &Service) -> impl Iterator<Item = &Rollout> {
    service.rollout.iter().chain(service.past_rollouts.iter().rev().map(AsRef::as_ref))
}

/// The service that a deployment's or revision's ARN names.
fn owner<'a>(world: &'a World, arn: &str) -> Option<&'a Service> {
    let mut path = arn.split('/').skip(1);
    let index = world.names.get(&(path.next()?.into(), path.next()?.into()))?;
    Some(&world.services[*index])
}

fn find<'a>(world: &'a World, arn: &str) -> Option<(&'a Service, &'a Rollout)> {
    let service = owner(world, arn)?;
    Some((service, rollouts(service).find(|rollout| rollout.arn == arn)?))
}

pub fn list(world: &World, input: &Value) -> Result<Value> {
    let service = &world.services[find_service(world, input.text("cluster"), input.text("service"))?];
    let window = &input["createdAt"];
    let wanted = listed(service, &world.env).filter(|rollout| {
        (input.list("status").is_empty() || input.texts("status").any(|status| status == rollout.status))
            && window["after"].as_f64().is_none_or(|after| rollout.created_at > after)
            && window["before"].as_f64().is_none_or(|before| rollout.created_at < before)
    });
    let briefs = wanted.map(|rollout| {
        let mut brief = brief(service, rollout);
        brief["targetServiceRevisionArn"] = revision_arn(service, rollout.target).into();
        without_nulls(brief)
    });
    page("serviceDeployments", briefs.collect(), input, 20)
}

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    describe_each(input, ("serviceDeploymentArns", "serviceDeployments"), 20, |arn| {
        Ok(find(world, arn).map(|(service, rollout)| view(service, rollout)).ok_or_else(|| arn.into()))
    })
}

pub fn describe_revisions(world: &World, input: &Value) -> Result<Value> {
    describe_each(input, ("serviceRevisionArns", "serviceRevisions"), 20, |arn| {
        Ok(revision(world, arn).ok_or_else(|| arn.into()))
    })
}

/// It works without a configured rollback. Unverified: repeating it changes nothing.
pub fn stop(world: &mut World, input: &Value) -> Result<Value> {
    // ABORT is in the enum, but nothing documents it.
    refuse_if(input["stopType"] != "ROLLBACK", "stopType must be ROLLBACK.")?;
    let now = world.env.now;
    running(world, input)?.request_rollback(now);
    Ok(json!({"serviceDeploymentArn": input["serviceDeploymentArn"]}))
}

pub fn resume(world: &mut World, input: &Value) -> Result<Value> {
    check_choice(input, "action", &["CONTINUE", "ROLLBACK"])?;
    let hooks = &mut running(world, input)?.hooks;
    let hook = hooks.iter_mut().find(|hook| input["hookId"] == hook.id && hook.status == "AWAITING_ACTION");
    hook.ok_or_else(|| invalid("No hook with that id is awaiting an action."))?.status =
        if input["action"] == "ROLLBACK" { "FAILED" } else { "SUCCEEDED" };
    Ok(json!({"serviceDeploymentArn": input["serviceDeploymentArn"]}))
}

fn running<'a>(world: &'a mut World, input: &Value) -> Result<&'a mut Rollout> {
    let arn = input.text("serviceDeploymentArn");
    let (service, _) = find(world, arn)
        .ok_or_else(|| ApiError::new("ServiceDeploymentNotFoundException", "The service deployment was not found."))?;
    let rollout = world.edit(service.index).0.rollout.as_mut().filter(|rollout| rollout.arn == arn);
    rollout.ok_or_else(|| ApiError::new("ConflictException", "The service deployment has already finished."))
}

/// It ends in the number of `ecs-svc/<n>` (terraform-provider-aws matches on that).
fn revision_arn(service: &Service, number: u64) -> String {
    service.child_arn("service-revision", number)
}

pub fn revision_summary(service: &Service, number: u64) -> Value {
    json!({
        "arn": revision_arn(service, number),
        "requestedTaskCount": service.fleet(number).map_or(0, |fleet| fleet.desired),
        "runningTaskCount": service.running(number), "pendingTaskCount": service.pending(number),
    })
}

fn revision(world: &World, arn: &str) -> Option<Value> {
    let service = owner(world, arn)?;
    let revision = service.revisions.get(&last_segment(arn).parse().ok()?)?;
    let mut view = Value::clone(&revision.spec);
    spec::resolve_platform_version(&mut view);
    view["serviceRevisionArn"] = arn.into();
    view["serviceArn"] = service.arn.as_str().into();
    view["clusterArn"] = service.cluster_arn().into();
    view["createdAt"] = revision.created_at.into();
    let definition = task_definitions::find(&world.env, revision.spec.text("taskDefinition"))?;
    // A deployment resolves each tag once (AWS containers blog, software version consistency).
    let image = |it: &Value| {
        let digest =
            world.env.knobs.inventory.as_ref().and_then(|all| all.digest(it.text("image"), revision.created_at));
        without_nulls(json!({"containerName": it["name"], "image": it["image"], "imageDigest": digest}))
    };
    // The target group that its tasks are in (API model, ResolvedConfiguration).
    let rule = &revision.spec["loadBalancers"][0]["advancedConfiguration"]["productionListenerRule"];
    if let Some(fleet) = service.fleet(last_segment(arn).parse().ok()?).filter(|_| rule.is_string()) {
        let resolved = json!({"targetGroupArn": fleet.target_group(), "productionListenerRule": rule});
        view["resolvedConfiguration"] = json!({"loadBalancers": [resolved]});
    }
    view["containerImages"] = definition.containers().iter().map(image).collect();
    Some(view)
}

fn brief(service: &Service, rollout: &Rollout) -> Value {
    json!({
        "serviceDeploymentArn": rollout.arn, "serviceArn": service.arn, "clusterArn": service.cluster_arn(),
        "createdAt": rollout.created_at, "startedAt": rollout.created_at, "finishedAt": rollout.finished_at,
        "status": rollout.status, "statusReason": rollout.reason,
    })
}

fn view(service: &Service, rollout: &Rollout) -> Value {
    let config = &*rollout.config;
    let summary = |number: u64| {
        let mut summary = revision_summary(service, number);
        if rollout.shifts_traffic {
            summary["requestedProductionTrafficWeight"] =
                service.fleet(number).map_or(0.0, |fleet| fleet.weight).into();
        }
        summary
    };
    let monitor = |enabled: bool, triggered: bool| match rollout.finished_at {
        _ if triggered => "TRIGGERED",
        _ if !enabled => "DISABLED",
        Some(_) => "MONITORING_COMPLETE",
        None => "MONITORING",
    };
    let threshold = deployment_config::breaker_threshold(config, service.desired);
    let mut view = brief(service, rollout);
    view["updatedAt"] = rollout.updated_at.into();
    view["stoppedAt"] = rollout.stopped_at.into();
    view["lifecycleStage"] = rollout.stage().into();
    view["deploymentConfiguration"] = deployment_config::view(config);
    view["targetServiceRevision"] = summary(rollout.target);
    view["sourceServiceRevisions"] = rollout.sources.iter().copied().map(summary).collect();
    view["deploymentCircuitBreaker"] = json!({
        "status": monitor(threshold.is_some(), rollout.breaker_tripped),
        "failureCount": rollout.failures, "threshold": threshold.unwrap_or_default(),
    });
    view["alarms"] = json!({
        "status": monitor(config["alarms"].flag("enable"), !rollout.triggered_alarms.is_empty()),
        "alarmNames": config["alarms"].list("alarmNames"), "triggeredAlarmNames": rollout.triggered_alarms,
    });
    if let Some(rollback) = &rollout.rollback {
        view["rollback"] = json!({
            "reason": rollback.reason,
            "startedAt": rollback.started_at,
            "serviceRevisionArn": revision_arn(service, rollback.to),
        });
    }
    view["lifecycleHookDetails"] = rollout.hooks.iter().map(|hook| {
        let config = &config["lifecycleHooks"][hook.position];
        without_nulls(json!({
            "hookId": hook.id, "status": hook.status, "expiresAt": hook.expires_at, "targetType": config["targetType"],
            "targetArn": config["hookTargetArn"], "timeoutAction": config["timeoutConfiguration"]["action"],
        }))
    }).collect();
    without_nulls(view)
}
