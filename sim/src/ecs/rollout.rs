//! A deployment of the ECS controller, from its start to its success or rollback.
//!
//! Sources: the API model and the ECS guide's circuit breaker, alarm, blue/green and pause hook
//! pages. The breaker's reasons are from containers-roadmap#1488; the other reasons are recalled
//! or invented.

use std::sync::Arc;

use serde_json::Value;

use super::deployment_config::{breaker_threshold, is_rolling};
use super::stages::plan;
use crate::json::Members;
use crate::model::env::Env;
use crate::model::fleet::{Fleet, RolloutState};
use crate::model::listener::rule_arn;
use crate::model::rollout::{Hook, Pace, Rollback, Rollout, Step};
use crate::model::service::{Revision, Service};
use crate::model::tick::Tick;

/// Makes a new primary deployment from the service's specification.
pub fn start(service: &mut Service, env: &mut Env) {
    let unfinished_shift = service.rollout.as_ref().is_some_and(|rollout| rollout.shifts_traffic);
    abandon(service, env, "Replaced by a newer service deployment.");
    let timing = env.timing(&service.name);
    let config = Arc::new(service.deployment_config().clone());
    let mut fleet = Fleet::new(env, service.spec.clone(), false);
    let good = service.last_completed.as_ref().and_then(|good| service.fleet(good.number)).map(|good| good.number);
    let shifts_traffic = !is_rolling(&config) && good.is_some();
    if let Some(good) = good.filter(|_| shifts_traffic || unfinished_shift) {
        shift(service, env, good, 100.0, None);
    }
    // New tasks go to the group that has no traffic (ECS guide, blue/green workflow).
    let serving = good.and_then(|good| service.fleet(good)).map(Fleet::target_group);
    let [primary, alternate] = fleet.target_groups();
    fleet.is_alternate = !alternate.is_empty() && serving == Some(if shifts_traffic { primary } else { alternate });
    service.rollout = Some(Rollout {
        arn: service.child_arn("service-deployment", format_args!("sd{:019}", env.next_id())),
        target: fleet.number,
        sources: service.fleets.iter().map(|fleet| fleet.number).collect(),
        status: "IN_PROGRESS",
        reason: None,
        created_at: env.now,
        updated_at: env.now,
        listed_at: env.after(timing.pickup()),
        stopped_at: None,
        finished_at: None,
        rollback: None,
        hooks: Vec::new(),
        failures: 0,
        breaker_tripped: false,
        triggered_alarms: Vec::new(),
        pace: Pace::Hold,
        shifts_traffic,
        watches_alarms: config["alarms"].flag("enable") && firing(&config, env).is_empty(),
        steps: plan(&config, shifts_traffic, &timing),
        timer: None,
        config,
    });
    service.revisions.insert(fleet.number, Revision { spec: fleet.spec.clone(), created_at: env.now });
    make_primary(service, env, fleet);
}

/// ECS writes the weights when it shifts, and does not notice what others write between (containers-roadmap#2853).
/// On a Network Load Balancer it is given the listener for a rule (API model, AdvancedConfiguration).
fn shift(service: &mut Service, env: &mut Env, to: u64, percent: f64, rest: Option<u64>) {
    service.split_traffic(to, percent, rest);
    let Some(fleet) = service.fleet(to) else { return };
    let rule = fleet.spec["loadBalancers"][0]["advancedConfiguration"].text("productionListenerRule");
    let share = |group: &str| if group == fleet.target_group() { percent } else { 100.0 - percent };
    // A default rule's actions are its listener's.
    let router = env.balancers.routers.keys().find(|arn| *arn == rule || rule_arn(arn, 0) == rule).cloned();
    if let Some(router) = router {
        let shares = fleet.target_groups().map(|group| (group.to_owned(), share(group).round() as u64));
        Arc::make_mut(&mut env.balancers).shift(&router, &shares.into(), env.now);
    }
}

/// Ends the running service deployment, if any, without a rollback.
pub fn abandon(service: &mut Service, env: &Env, reason: &str) {
    if let Some(mut rollout) = service.rollout.take() {
        rollout.reason = Some(reason.into());
        rollout.stopped_at.get_or_insert(env.now);
        finish(&mut rollout, env, "STOPPED");
        service.past_rollouts.push(Arc::new(rollout));
    }
}

fn make_primary(service: &mut Service, env: &Env, fleet: Fleet) {
    let listed_until = env.after(env.timing(&service.name).settle);
    if let Some(replaced) = service.primary.and_then(|number| service.fleet_mut(number)) {
        replaced.listed_until = listed_until;
    }
    let number = fleet.number;
    service.fleets.retain(|other| other.number != number);
    service.fleets.insert(service.fleets.partition_point(|other| other.number < number), fleet);
    service.promote(number);
}

fn firing(config: &Value, env: &Env) -> Vec<String> {
    config["alarms"]
        .texts("alarmNames")
        .filter(|name| env.knobs.firing_alarms.contains(*name))
        .map(String::from)
        .collect()
}

struct Failure {
    /// Who gave up, as `rolloutStateReason` begins.
    judge: &'static str,
    cause: String,
    roll_back: bool,
}

pub fn advance(service: &mut Service, tick: &mut Tick) {
    let Some(mut rollout) = service.rollout.take() else {
        return;
    };
    match check(service, &mut rollout, tick).and_then(|()| run_step(service, &mut rollout, tick)) {
        Ok(false) => {}
        Ok(true) => {
            rollout.steps.pop_front();
            (rollout.timer, rollout.updated_at, tick.changed) = (None, tick.env.now, true);
            if rollout.steps.is_empty() {
                complete(service, &mut rollout, tick.env);
            }
        }
        Err(failure) => {
            tick.changed = true;
            fail(service, &mut rollout, tick, &failure);
        }
    }
    if rollout.finished_at.is_some() {
        service.past_rollouts.push(Arc::new(rollout));
    } else {
        service.rollout = Some(rollout);
    }
}

/// Only a stop request, the breaker and alarms fail a deployment; otherwise it tries for ever.
fn check(service: &Service, rollout: &mut Rollout, tick: &mut Tick) -> Result<(), Failure> {
    if rollout.status == "ROLLBACK_REQUESTED" && tick.elapsed(&mut rollout.timer, tick.timing.pickup()) {
        return Err(Failure {
            judge: "ECS deployment stopped",
            cause: "a user requested a rollback".into(),
            roll_back: true,
        });
    }
    let failures = service.primary_fleet().map_or(0, |fleet| fleet.failed_tasks);
    if rollout.rollback.is_none() {
        rollout.failures = failures;
    }
    // The live setting, so that a breaker can be added to a stuck deployment (unverified).
    let config = service.deployment_config();
    if breaker_threshold(config, service.desired).is_some_and(|threshold| failures >= threshold) {
        rollout.breaker_tripped = true;
        let roll_back = config["deploymentCircuitBreaker"].flag("rollback");
        return Err(Failure {
            judge: "ECS deployment circuit breaker",
            cause: "tasks failed to start".into(),
            roll_back,
        });
    }
    if rollout.watches_alarms && rollout.rollback.is_none() {
        rollout.triggered_alarms = firing(&rollout.config, tick.env);
        if !rollout.triggered_alarms.is_empty() {
            let roll_back = rollout.config["alarms"].flag("rollback");
            return Err(Failure { judge: "ECS deployment alarms", cause: "alarm detected".into(), roll_back });
        }
    }
    Ok(())
}

/// Whether the current step is done.
fn run_step(service: &mut Service, rollout: &mut Rollout, tick: &mut Tick) -> Result<bool, Failure> {
    let (Some(primary), Some(&(stage, step))) = (service.primary, rollout.steps.front()) else {
        return Ok(true);
    };
    if rollout.status == "ROLLBACK_REQUESTED" {
        return Ok(false);
    }
    Ok(match step {
        Step::Hook(position) => return run_hook(rollout, tick, stage, position),
        Step::ScaleUp => {
            rollout.pace =
                if rollout.shifts_traffic && rollout.rollback.is_none() { Pace::Beside } else { Pace::Replace };
            let early = &rollout.config["earlySuccessCriteria"];
            let percent = early["healthyPercent"].as_u64().filter(|_| early.flag("enable")).unwrap_or(100);
            service.healthy(primary) >= (service.desired * percent as usize).div_ceil(100)
        }
        Step::Shift(percent) => {
            let good = service.last_completed.as_ref().map(|good| good.number);
            shift(service, tick.env, primary, percent, good);
            true
        }
        Step::Wait(seconds) => tick.elapsed(&mut rollout.timer, seconds),
        Step::CleanUp => {
            rollout.pace = Pace::Replace;
            service.tasks.iter().all(|task| task.fleet == primary)
        }
    })
}

fn run_hook(rollout: &mut Rollout, tick: &mut Tick, stage: &str, position: usize) -> Result<bool, Failure> {
    let config = &rollout.config["lifecycleHooks"][position];
    let (pause, timeout) = (config["targetType"] == "PAUSE", &config["timeoutConfiguration"]);
    let expires_at = tick.env.after(timeout["timeoutInMinutes"].as_f64().unwrap_or_default() * 60.0);
    if rollout.timer.is_none() {
        let status = if pause { "AWAITING_ACTION" } else { "IN_PROGRESS" };
        rollout.hooks.push(Hook { id: format!("hook-{}", tick.env.next_id()), position, status, expires_at });
    }
    let ends_at = *rollout.timer.get_or_insert(if pause { expires_at } else { tick.env.after(tick.timing.hook) });
    let Some(hook) = rollout.hooks.last_mut() else {
        return Ok(true);
    };
    let target = config["hookTargetArn"].as_str().unwrap_or(&hook.id);
    if matches!(hook.status, "AWAITING_ACTION" | "IN_PROGRESS") {
        if !tick.due(ends_at) {
            return Ok(false);
        }
        hook.status = match pause {
            true => "TIMED_OUT",
            false if target.contains("fail") => "FAILED",
            false => "SUCCEEDED",
        };
    }
    let outcome = match hook.status {
        "FAILED" => "failed",
        "TIMED_OUT" if timeout["action"] != "CONTINUE" => "timed out",
        _ => return Ok(true),
    };
    Err(Failure {
        judge: "ECS deployment lifecycle hook",
        cause: format!("{stage} lifecycle hook {target} {outcome}"),
        roll_back: true,
    })
}

fn complete(service: &mut Service, rollout: &mut Rollout, env: &mut Env) {
    finish(rollout, env, if rollout.rollback.is_some() { "ROLLBACK_SUCCESSFUL" } else { "SUCCESSFUL" });
    let Some(fleet) = service.primary.and_then(|number| service.fleet_mut(number)) else {
        return;
    };
    let id = fleet.id();
    fleet.set_state(RolloutState::Completed, format!("ECS deployment {id} completed."), env.now);
    service.last_completed = Some(fleet.clone());
    service.report(env, &format!("(deployment {id}) deployment completed."));
}

fn fail(service: &mut Service, rollout: &mut Rollout, tick: &mut Tick, failure: &Failure) {
    let (env, Failure { judge, cause, roll_back }) = (&mut *tick.env, failure);
    if let Some(fleet) = service.primary.and_then(|number| service.fleet_mut(number)) {
        fleet.set_state(RolloutState::Failed, format!("{judge}: {cause}."), env.now);
        let event = format!("(deployment {}) deployment failed: {cause}.", fleet.id());
        service.report(env, &event);
    }
    let because = if rollout.breaker_tripped { "the circuit breaker threshold was exceeded" } else { cause };
    let (status, reason) = match service.last_completed.clone() {
        _ if rollout.rollback.is_some() => {
            ("ROLLBACK_FAILED", format!("Service deployment rollback failed because {because}."))
        }
        _ if !roll_back => ("STOPPED", format!("Service deployment failed because {because}.")),
        None => ("ROLLBACK_FAILED", "No rollback candidate was found to run the rollback.".into()),
        Some(mut good) => {
            // The old deployment keeps its id and returns to IN_PROGRESS.
            let (id, number) = (good.id(), good.number);
            good.set_state(RolloutState::InProgress, format!("{judge}: rolling back to deploymentId {id}."), env.now);
            (good.failed_tasks, good.failure_streak, good.launch_at) = (0, 0, 0.0);
            make_primary(service, env, good);
            shift(service, env, number, 100.0, None);
            service.report(env, &format!("rolling back to deployment {id}."));
            let reason = format!("Service deployment rolled back because {because}.");
            rollout.rollback = Some(Rollback { reason: reason.clone(), started_at: env.now, to: number });
            rollout.steps = [
                ("SCALE_UP", Step::ScaleUp),
                ("CLEAN_UP", Step::CleanUp),
                ("CLEAN_UP", Step::Wait(tick.timing.settle)),
            ]
            .into();
            (rollout.status, rollout.reason) = ("ROLLBACK_IN_PROGRESS", Some(reason));
            (rollout.pace, rollout.timer, rollout.updated_at) = (Pace::Replace, None, env.now);
            rollout.hooks.retain(|hook| !matches!(hook.status, "AWAITING_ACTION" | "IN_PROGRESS"));
            return;
        }
    };
    rollout.reason = Some(reason);
    rollout.stopped_at.get_or_insert(env.now);
    finish(rollout, env, status);
}

fn finish(rollout: &mut Rollout, env: &Env, status: &'static str) {
    (rollout.status, rollout.finished_at, rollout.updated_at) = (status, Some(env.now), env.now);
}
