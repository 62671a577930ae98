//! The life of one task. Reasons and events follow the ECS guide's stopped-task and service event pages.

use std::sync::Arc;

use super::task_definitions;
use crate::json::Members;
use crate::model::env::Env;
use crate::model::fleet::Fleet;
use crate::model::knobs::Behaviour;
use crate::model::service::Service;
use crate::model::task::{Phase, Task};
use crate::model::task_definition::TaskDefinition;
use crate::model::tick::Tick;

/// A container that is not essential may fail to start without stopping its task (API model).
fn lack(env: &Env, definition: &TaskDefinition) -> Option<Behaviour> {
    let inventory = env.knobs.inventory.as_ref()?;
    let architecture = definition.body["runtimePlatform"].text("cpuArchitecture");
    definition.containers().iter().find_map(|container| {
        let logging = &container["logConfiguration"];
        let mut secrets = container.list("secrets").iter().chain(logging.list("secretOptions"));
        match () {
            () if !secrets.all(|secret| inventory.can_resolve(secret.text("valueFrom"))) => Some(Behaviour::NoSecret),
            () if container["essential"] == false => None,
            () if !inventory.can_pull(container.text("image"), architecture) => Some(Behaviour::Missing),
            () => (!inventory.can_log(logging)).then_some(Behaviour::NoLogGroup),
        }
    })
}

fn behaviour_of(env: &Env, image: &str) -> Behaviour {
    const WORDS: [(&str, Behaviour); 8] = [
        ("crash", Behaviour::Crash),
        ("exiting", Behaviour::Exiting),
        ("oom", Behaviour::Oom),
        ("missing", Behaviour::Missing),
        ("nosecret", Behaviour::NoSecret),
        ("unhealthy", Behaviour::Unhealthy),
        ("unplaceable", Behaviour::Unplaceable),
        ("stuck", Behaviour::Stuck),
    ];
    let named = || WORDS.iter().find(|(word, _)| image.contains(word)).map(|(_, behaviour)| behaviour);
    *env.knobs.images.get(image).or_else(named).unwrap_or(&Behaviour::Healthy)
}

/// Stops a task for its `behaviour`'s reason, and returns the service event that goes with it.
fn fail(task: &mut Task, tick: &Tick) -> Option<String> {
    let (env, name) = (&*tick.env, task.name());
    let balancer = task.spec["loadBalancers"][0].clone();
    match task.behaviour {
        Behaviour::Missing => {
            let image = task.definition.containers()[0].text("image");
            let reason = format!(
                "CannotPullContainerError: pull image manifest has been retried 5 time(s): failed to resolve ref \
                 {image}: not found"
            );
            task.begin_stop(env, 0.0, "TaskFailedToStart", reason);
        }
        Behaviour::NoSecret => {
            let reason = "ResourceInitializationError: unable to pull secrets or registry auth: execution resource \
                retrieval failed: unable to retrieve secret from asm: ResourceNotFoundException: Secrets Manager \
                can't find the specified secret.";
            task.begin_stop(env, 0.0, "TaskFailedToStart", reason.into());
        }
        Behaviour::NoLogGroup => {
            let reason = "ResourceInitializationError: failed to validate logger args: the log group does not exist.";
            task.begin_stop(env, 0.0, "TaskFailedToStart", reason.into());
        }
        Behaviour::Unhealthy => {
            let (reason, event) = match balancer["targetGroupArn"].as_str() {
                Some(group) => (
                    format!("Task failed ELB health checks in (target-group {group})"),
                    format!(
                        "(task {name}) (port {}) is unhealthy in (target-group {group}) due to (reason Health checks \
                         failed).",
                        balancer["containerPort"]
                    ),
                ),
                None => (
                    "Task failed container health checks".into(),
                    format!("(task {name}) failed container health checks."),
                ),
            };
            task.begin_stop(env, tick.timing.drain, "ServiceSchedulerInitiated", reason).exit_code = 143;
            return Some(event);
        }
        behaviour => {
            let stop =
                task.begin_stop(env, 0.0, "EssentialContainerExited", "Essential container in task exited".into());
            (stop.exit_code, stop.container_reason) = match behaviour {
                Behaviour::Oom => (137, Some("OutOfMemoryError: Container killed due to memory usage")),
                Behaviour::Exiting => (113, None),
                _ => (1, None),
            };
        }
    }
    None
}

/// Moves on every task whose phase has ended.
pub fn advance(service: &mut Service, tick: &mut Tick) {
    for position in 0..service.tasks.len() {
        let task = &mut service.tasks[position];
        if !tick.due(task.until) {
            continue;
        }
        tick.changed = true;
        let fleet = task.fleet;
        match (task.phase, task.behaviour) {
            (Phase::Stopping | Phase::Stopped, _) => task.phase = Phase::Stopped,
            (Phase::Pending, behaviour)
                if !matches!(behaviour, Behaviour::Missing | Behaviour::NoSecret | Behaviour::NoLogGroup) =>
            {
                let checks = match behaviour {
                    Behaviour::Healthy => 1.0,
                    Behaviour::Unhealthy => 2.0,
                    _ => 0.5,
                };
                (task.phase, task.started_at) = (Phase::Started, Some(tick.env.now));
                task.until = tick.env.after(tick.timing.healthy * checks);
            }
            (_, Behaviour::Healthy) => {
                (task.phase, task.until) = (Phase::Healthy, f64::INFINITY);
                let resets = service.deployment_config()["deploymentCircuitBreaker"]["resetOnHealthyTask"] != false;
                if let Some(fleet) = service.fleet_mut(fleet) {
                    (fleet.failure_streak, fleet.launch_at, fleet.updated_at) = (0, 0.0, tick.env.now);
                    // The count is of consecutive failures (API model).
                    if resets {
                        fleet.failed_tasks = 0;
                    }
                }
            }
            // containers-roadmap#1206: a task that has reached RUNNING may exit uncounted.
            (_, Behaviour::Exiting) => drop(fail(task, tick)),
            _ => {
                if let Some(event) = fail(task, tick) {
                    service.report(tick.env, &event);
                }
                count_failure(service, tick.env, fleet, 0.0);
            }
        }
    }
    let stopped = service.tasks.extract_if(.., |task| task.phase == Phase::Stopped);
    service.stopped_tasks.extend(stopped.map(Arc::new));
}

/// ECS slows down launches that keep failing (ECS guide, service throttle logic); the curve is invented.
fn count_failure(service: &mut Service, env: &mut Env, fleet: u64, pause: f64) {
    const PROMPT_ROUNDS: usize = 10;
    let Some(fleet) = service.fleet_mut(fleet) else {
        return;
    };
    fleet.failed_tasks += 1;
    fleet.failure_streak += 1;
    fleet.updated_at = env.now;
    let prompt = PROMPT_ROUNDS * fleet.desired.max(1);
    let slow_rounds = fleet.failure_streak.checked_sub(prompt).map(|extra| extra / fleet.desired.max(1));
    let backoff = slow_rounds.map_or(0.0, |rounds| f64::from(15 << rounds.min(6)));
    fleet.launch_at = env.after(pause + backoff);
    if fleet.failure_streak == prompt {
        service.report(
            env,
            "is unable to consistently start tasks successfully. For more information, see the Troubleshooting \
             section.",
        );
    }
}

/// Starts `count` tasks, unless the fleet is backing off.
pub fn launch(service: &mut Service, tick: &mut Tick, number: u64, count: usize) {
    let Some(Fleet { spec, launch_at, .. }) = service.fleet(number) else {
        return;
    };
    if count == 0 || !tick.due(*launch_at) {
        return;
    }
    let spec = spec.clone();
    let Some(definition) = task_definitions::find(tick.env, spec.text("taskDefinition")) else {
        return;
    };
    let image = definition.containers()[0].text("image");
    let behaviour = lack(tick.env, &definition).unwrap_or_else(|| behaviour_of(tick.env, image));
    tick.changed = true;
    if behaviour == Behaviour::Unplaceable {
        service.report(
            tick.env,
            "was unable to place a task because no container instance met all of its requirements. Reason: No \
             Container Instances were found in your cluster. For more information, see the Troubleshooting section.",
        );
        // A task that cannot be launched counts as failed (API model).
        return count_failure(service, tick.env, number, tick.timing.start);
    }
    let first = service.tasks.len();
    for _ in 0..count {
        service.tasks.push(Task {
            id: tick.env.next_id(),
            fleet: number,
            phase: Phase::Pending,
            spec: spec.clone(),
            definition: definition.clone(),
            behaviour,
            until: if behaviour == Behaviour::Stuck { f64::INFINITY } else { tick.env.after(tick.timing.start) },
            created_at: tick.env.now,
            started_at: None,
            stop: None,
        });
    }
    let event = format!("has started {count} tasks: {}.", names(service, first..service.tasks.len()));
    service.report(tick.env, &event);
}

/// Stops up to `count` of the chosen tasks, the least ready first.
pub fn scale_in(service: &mut Service, tick: &mut Tick, count: usize, chosen: impl Fn(&Task) -> bool) {
    if count == 0 {
        return;
    }
    let tasks = &service.tasks;
    let mut positions: Vec<_> =
        (0..tasks.len()).filter(|&at| tasks[at].phase.is_wanted() && chosen(&tasks[at])).collect();
    positions.sort_by_key(|&at| tasks[at].phase);
    positions.truncate(count);
    if positions.is_empty() {
        return;
    }
    for &at in &positions {
        let task = &mut service.tasks[at];
        let seconds = if task.phase == Phase::Pending { tick.timing.pickup() } else { tick.timing.drain };
        let reason = format!("Scaling activity initiated by (deployment ecs-svc/{})", task.fleet);
        task.begin_stop(tick.env, seconds, "ServiceSchedulerInitiated", reason);
    }
    tick.changed = true;
    let event =
        format!("has stopped {} running tasks: {}.", positions.len(), names(service, positions.iter().copied()));
    service.report(tick.env, &event);
}

/// Takes tasks from the newest fleet, as Spot does. They do not count as failed (unverified).
pub fn interrupt(service: &mut Service, env: &Env, count: usize) {
    let newest = service.fleets.iter().rfind(|fleet| !fleet.retired).map(|fleet| fleet.number);
    let drain = env.timing(&service.name).drain;
    for task in service.tasks.iter_mut().filter(|task| Some(task.fleet) == newest && task.phase.is_wanted()).take(count)
    {
        task.begin_stop(env, drain, "SpotInterruption", "Your Spot Task was interrupted.".into()).exit_code = 143;
    }
}

fn names(service: &Service, positions: impl Iterator<Item = usize>) -> String {
    positions.take(10).map(|at| format!("(task {})", service.tasks[at].name())).collect::<Vec<_>>().join(" ")
}
