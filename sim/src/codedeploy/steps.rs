//! What a CodeDeploy deployment does to the service, step by step.
//!
//! Sources: the CodeDeploy guide's AppSpec reference and its ECS troubleshooting page, which gives
//! the wording of the listener, timeout and hook failures.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::{Value, json};

use super::routing::partial_shifts;
use crate::account::{target_group_arn, target_group_name};
use crate::ecs::spec;
use crate::json::Members;
use crate::model::catalog::{listeners, target_group_pair};
use crate::model::env::Env;
use crate::model::fleet::Fleet;
use crate::model::release::{Ending, Release, Status, Step};
use crate::model::service::{Controller, Service};
use crate::model::tick::Tick;

const PRODUCTION: &str = "prodTrafficRoute";
const TEST: &str = "testTrafficRoute";

pub fn plan(group: &Value, routing: &Value) -> VecDeque<(&'static str, Step)> {
    let config = &group["blueGreenDeploymentConfiguration"];
    let (ready, termination) = (&config["deploymentReadyOption"], &config["terminateBlueInstancesOnDeploymentSuccess"]);
    let seconds = |minutes: &Value| minutes.as_f64().unwrap_or_default() * 60.0;
    let shifts = partial_shifts(routing).unwrap_or_default();
    let mut steps = VecDeque::from([
        ("BeforeInstall", Step::Hook),
        ("Install", Step::CreateGreen),
        ("Install", Step::AwaitGreen { all_at_once: shifts.is_empty() }),
        ("AfterInstall", Step::Hook),
        ("AllowTestTraffic", Step::RouteTestTraffic),
        ("AfterAllowTestTraffic", Step::Hook),
    ]);
    if ready["actionOnTimeout"] == "STOP_DEPLOYMENT" {
        steps.push_back(("", Step::AwaitApproval(seconds(&ready["waitTimeInMinutes"]))));
    }
    steps.push_back(("BeforeAllowTraffic", Step::Hook));
    for (percent, minutes) in shifts {
        steps.extend([("AllowTraffic", Step::Shift(percent)), ("AllowTraffic", Step::Wait(minutes * 60.0))]);
    }
    steps.extend([("AllowTraffic", Step::Shift(100)), ("AfterAllowTraffic", Step::Hook)]);
    // The deployment succeeds only after this wait (containers-roadmap#269).
    if termination["action"] != "KEEP_ALIVE" {
        steps.extend([
            ("", Step::TerminationWait(seconds(&termination["terminationWaitTimeInMinutes"]))),
            ("", Step::TerminateBlue),
        ]);
    }
    steps
}

/// Whether the step is done.
pub fn run(
    service: &mut Service,
    release: &mut Release,
    tick: &mut Tick,
    event: &str,
    step: Step,
) -> Result<bool, Ending> {
    if event != "AllowTraffic" || release.undoes.is_some() {
        release.settled_count = service.desired;
    } else if !scaling_has_settled(service, release, tick)? {
        return Ok(false);
    }
    match step {
        Step::Hook => return run_hook(release, tick, event),
        Step::CreateGreen => create_green(service, release, tick.env)?,
        Step::AwaitGreen { all_at_once } => {
            return await_green(service, release, tick, all_at_once);
        }
        Step::RouteTestTraffic => route(service, release, tick.env, TEST, 100),
        Step::AwaitApproval(seconds) => {
            release.status = Status::Ready;
            if tick.elapsed(&mut release.timer, seconds) {
                let message = "The deployment timed out while waiting for traffic to be rerouted.";
                return Err(Ending { status: Status::Stopped, ..release.failure("TIMEOUT", message) });
            }
            return Ok(false);
        }
        Step::Shift(percent) => shift(service, release, tick.env, percent),
        Step::Wait(seconds) | Step::TerminationWait(seconds) => {
            return Ok(tick.elapsed(&mut release.timer, seconds));
        }
        Step::TerminateBlue => retire(service, release.blue),
        Step::Restore => {
            if release.green.is_some() {
                shift(service, release, tick.env, 0);
                route(service, release, tick.env, TEST, 0);
                retire(service, release.green);
            }
        }
    }
    Ok(true)
}

fn run_hook(release: &mut Release, tick: &mut Tick, event: &str) -> Result<bool, Ending> {
    let Some(function) = release.appspec.hooks.get(event) else {
        return Ok(true);
    };
    let done = tick.elapsed(&mut release.timer, tick.timing.hook.min(3600.0));
    if done && (function.contains("fail") || tick.timing.hook > 3600.0) {
        return Err(release.failure(
            "HOOK_EXECUTION_FAILURE",
            "The deployment failed because one or more of the lifecycle event validation functions failed.",
        ));
    }
    Ok(done)
}

fn create_green(service: &mut Service, release: &mut Release, env: &mut Env) -> Result<(), Ending> {
    let blue = service.primary_fleet().filter(|_| service.is_active() && service.controller == Controller::CodeDeploy);
    let blue =
        blue.ok_or_else(|| release.failure("INVALID_ECS_SERVICE", "The ECS service has no primary task set."))?;
    let live = blue.target_group();
    let pair = target_group_pair(&release.group).list("targetGroups");
    let spare: Vec<_> =
        pair.iter().map(|group| group.text("name")).filter(|name| *name != target_group_name(live)).collect();
    let [spare] = spare[..] else {
        return Err(release.failure(
            "INVALID_ECS_SERVICE",
            "The ECS service's target group is not one of the deployment group's two.",
        ));
    };
    if let Some(listener) = listeners(&release.group, PRODUCTION).find(|arn| !env.balancers.serves(arn, live)) {
        let message = format!(
            "The ELB could not be updated due to the following error: Primary taskset target group must be behind \
             listener {listener}."
        );
        return Err(release.failure("ELASTIC_LOAD_BALANCING_INVALID", message));
    }
    let spec = green_spec(service, release, env, spare).map_err(|error| {
        release.failure(
            "ECS_UPDATE_ERROR",
            format!("The ECS service cannot be updated due to an unexpected error: {}", error.message),
        )
    })?;
    let green = Fleet { external_id: Some(release.id.clone()), ..Fleet::new(env, Arc::new(spec), true) };
    (release.blue, release.green) = (service.primary, Some(green.number));
    // Unverified: a task set left by a deployment that ended without a rollback is removed now.
    for fleet in &mut service.fleets {
        fleet.retired = Some(fleet.number) != release.blue;
    }
    service.add_task_set(green);
    shift(service, release, env, 0);
    Ok(())
}

/// An omitted network is kept and an omitted platform version is LATEST (AppSpec reference). An
/// omitted strategy is dropped (containers-roadmap#1752).
fn green_spec(service: &Service, release: &Release, env: &mut Env, target_group: &str) -> crate::error::Result<Value> {
    let mut request = release.appspec.task_set.clone();
    let original = service.creation["loadBalancers"][0].text("targetGroupArn");
    request["loadBalancers"][0]["targetGroupArn"] = if target_group_name(original) == target_group {
        original.into()
    } else {
        target_group_arn(target_group).into()
    };
    let mut spec = Value::clone(&service.spec);
    spec.unset("platformVersion");
    let strategy = spec::strategy(request.list("capacityProviderStrategy"))?;
    let capacity = if strategy.is_empty() {
        let implied = if spec::is_fargate(&spec) { "FARGATE" } else { "EC2" };
        json!({"launchType": spec["launchType"].as_str().unwrap_or(implied)})
    } else {
        json!({"capacityProviderStrategy": strategy})
    };
    spec::set_capacity(&mut spec, &capacity);
    spec::overlay(env, &mut spec, &request)?;
    Ok(spec)
}

fn await_green(service: &Service, release: &mut Release, tick: &mut Tick, all_at_once: bool) -> Result<bool, Ending> {
    let ignores_health = all_at_once && tick.env.knobs.all_at_once_ignores_health;
    let ready = |green| {
        if ignores_health { service.running(green) } else { service.healthy(green) }
    };
    if release.green.is_some_and(|green| ready(green) >= service.desired) {
        return Ok(true);
    }
    if tick.elapsed(&mut release.timer, 3600.0) {
        let message = "The deployment timed out while waiting for the replacement task set to become healthy. This \
            time out period is 60 minutes.";
        return Err(release.failure("TIMEOUT", message));
    }
    Ok(false)
}

/// Scaling during the shift has five minutes to settle (ECS guide, CodeDeploy blue/green
/// deployments). The code and wording are invented.
fn scaling_has_settled(service: &Service, release: &mut Release, tick: &mut Tick) -> Result<bool, Ending> {
    if release.settled_count == service.desired || service.fleets.iter().all(|fleet| service.is_steady(fleet)) {
        (release.settled_count, release.scaling_timer) = (service.desired, None);
        return Ok(true);
    }
    if tick.elapsed(&mut release.scaling_timer, 300.0) {
        let message = "The deployment failed because a scaling event occurred while traffic was shifting, and the \
            service did not reach a steady state within 5 minutes.";
        return Err(release.failure("ECS_UPDATE_ERROR", message));
    }
    Ok(false)
}

/// Unverified: green becomes the primary task set when it has all the traffic.
fn shift(service: &mut Service, release: &Release, env: &mut Env, percent: u32) {
    let (Some(blue), Some(green)) = (release.blue, release.green) else {
        return;
    };
    route(service, release, env, PRODUCTION, percent);
    service.split_traffic(green, f64::from(percent), Some(blue));
    service.promote(if percent == 100 { green } else { blue });
}

/// Sends `percent` of a route's traffic to green and the rest to blue.
fn route(service: &Service, release: &Release, env: &mut Env, route: &str, percent: u32) {
    let shares = [(release.blue, 100 - percent), (release.green, percent)]
        .into_iter()
        .filter_map(|(number, weight)| Some((service.fleet(number?)?.target_group().to_owned(), weight.into())))
        .collect();
    for arn in listeners(&release.group, route) {
        Arc::make_mut(&mut env.balancers).shift(arn, &shares, env.now);
    }
}

fn retire(service: &mut Service, number: Option<u64>) {
    if let Some(fleet) = number.and_then(|number| service.fleet_mut(number)) {
        fleet.retired = true;
    }
}
