//! A CodeDeploy deployment's life: queueing, stopping, failing and rolling back.

use std::sync::Arc;

use super::steps;
use crate::json::Members;
use crate::model::env::Env;
use crate::model::release::{Ending, LifecycleEvent, Release, Status, Step};
use crate::model::service::Service;
use crate::model::tick::Tick;

/// How long a queued deployment waits, by default (API model).
const QUEUE_TIMEOUT: f64 = 48.0 * 3600.0;

/// Gives a release its id and adds it to the service.
pub fn add(service: &mut Service, env: &mut Env, mut release: Release) -> String {
    let id = format!("d-{:09X}", env.next_id());
    (release.id, release.created_at) = (id.clone(), env.now);
    for &(name, _) in &release.steps {
        if !name.is_empty() && release.events.last().is_none_or(|last| last.name != name) {
            release.events.push(LifecycleEvent { name, status: "Pending", started_at: None, ended_at: None });
        }
    }
    Arc::make_mut(&mut env.release_owners).insert(id.clone(), service.index);
    service.releases.push(Arc::new(release));
    id
}

pub fn advance(service: &mut Service, tick: &mut Tick) {
    let running = service.releases.iter().position(|release| release.is_running());
    if let Some(queued) = service.releases.iter_mut().find(|release| release.status == Status::Queued) {
        let queued = Arc::make_mut(queued);
        if running.is_none() {
            (queued.status, queued.timer, tick.changed) = (Status::Created, None, true);
        } else if tick.elapsed(&mut queued.timer, QUEUE_TIMEOUT) {
            queued.end(queued.failure("TIMEOUT", "The deployment timed out in the queue."), tick.env.now);
        }
    }
    let Some(position) = running else { return };
    // Taken out while it works on the service.
    let mut shared = service.releases.remove(position);
    let release = Arc::make_mut(&mut shared);
    if let Err(ending) = run(service, release, tick) {
        tick.changed = true;
        // Without a rollback, things stay as they stand (CodeDeploy guide).
        if ending.roll_back && release.undoes.is_none() {
            let id = add(service, tick.env, rollback_of(release, tick));
            release.undone_by = Some((id, tick.env.after(tick.timing.rollback_link)));
        }
        release.end(ending, tick.env.now);
    }
    service.releases.insert(position, shared);
}

fn run(service: &mut Service, release: &mut Release, tick: &mut Tick) -> Result<(), Ending> {
    if let Some((ending, at)) = &release.stopping {
        return if tick.due(*at) { Err(ending.clone()) } else { Ok(()) };
    }
    if release.status == Status::Created {
        if tick.elapsed(&mut release.timer, tick.timing.pickup()) {
            (release.status, release.started_at) = (Status::InProgress, Some(tick.env.now));
            (release.timer, tick.changed) = (None, true);
        }
        return Ok(());
    }
    check_alarms(release, tick.env)?;
    let Some(&(name, step)) = release.steps.front() else {
        return Ok(());
    };
    if let Some(event) = release.events.iter_mut().find(|event| event.name == name && event.status == "Pending") {
        (event.status, event.started_at) = ("InProgress", Some(tick.env.now));
    }
    if steps::run(service, release, tick, name, step)? {
        release.finish_step(tick.env.now);
        tick.changed = true;
    }
    Ok(())
}

/// Unlike ECS, CodeDeploy also stops for an alarm that was firing from the start (CodeDeploy guide).
fn check_alarms(release: &Release, env: &Env) -> Result<(), Ending> {
    let config = &release.group["alarmConfiguration"];
    let names = config.list("alarms").iter().map(|alarm| alarm.text("name"));
    let firing: Vec<_> = names.filter(|name| env.knobs.firing_alarms.contains(*name)).collect();
    if firing.is_empty() || !config.flag("enabled") || release.undoes.is_some() {
        return Ok(());
    }
    Err(Ending {
        status: Status::Stopped,
        code: "ALARM_ACTIVE",
        message: format!(
            "One or more alarms have been activated according to the Amazon CloudWatch metrics you selected, and the \
             affected deployments have been stopped. Activated alarms: <{}>",
            firing.join(", ")
        ),
        roll_back: release.rolls_back_on("DEPLOYMENT_STOP_ON_ALARM"),
    })
}

/// A separate deployment that moves traffic back to the original task set (CodeDeploy guide).
fn rollback_of(release: &Release, tick: &Tick) -> Release {
    Release {
        group: release.group.clone(),
        undoes: Some(release.id.clone()),
        blue: release.blue,
        green: release.green,
        steps: [("AllowTraffic", Step::Restore), ("", Step::Wait(tick.timing.drain))].into(),
        ..Release::default()
    }
}
