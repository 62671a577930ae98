//! The service scheduler: which tasks to start and stop.

use super::tasks;
use crate::model::fleet::RolloutState;
use crate::model::rollout::Pace;
use crate::model::service::{Controller, Service, Status};
use crate::model::task::Phase;
use crate::model::tick::Tick;

pub fn advance(service: &mut Service, tick: &mut Tick) {
    match service.primary {
        Some(primary) if service.controller == Controller::Ecs && service.is_active() => {
            run_deployments(service, tick, primary)
        }
        _ => {
            for position in 0..service.fleets.len() {
                let fleet = &service.fleets[position];
                resize(service, tick, fleet.number, service.computed_count(fleet));
            }
        }
    }
    let (before, tasks) = (service.fleets.len(), &service.tasks);
    service.fleets.retain(|fleet| {
        !fleet.retired || tasks.iter().any(|task| task.fleet == fleet.number) || !tick.due(fleet.listed_until)
    });
    tick.changed |= service.fleets.len() != before;

    if service.status == Status::Draining
        && service.tasks.is_empty()
        && tick.elapsed(&mut service.inactive_at, tick.timing.settle)
    {
        service.status = Status::Inactive;
        service.fleets.clear();
    }
    let steady = service.is_active()
        && service.rollout.is_none()
        && service.fleets.iter().all(|fleet| !fleet.retired && service.is_steady(fleet));
    if steady && !service.steady {
        service.report(tick.env, "has reached a steady state.");
    }
    service.steady = steady;
}

fn run_deployments(service: &mut Service, tick: &mut Tick, primary: u64) {
    // A failed deployment launches no more tasks (ECS guide, deployment circuit breaker).
    let failed = service.primary_fleet().is_some_and(|fleet| fleet.state == RolloutState::Failed);
    let pace = service.rollout.as_ref().map_or(if failed { Pace::Hold } else { Pace::Replace }, |rollout| rollout.pace);
    if pace == Pace::Replace {
        replace(service, tick, primary);
    } else {
        let good = service.last_completed.as_ref().map(|fleet| fleet.number);
        for position in 0..service.fleets.len() {
            let number = service.fleets[position].number;
            let size = match number {
                _ if number == primary && pace == Pace::Beside => service.desired,
                _ if number != primary && Some(number) == good => service.desired,
                _ if number == primary || good.is_none() => {
                    service.desired.min(service.count(number, Phase::is_wanted))
                }
                _ => 0,
            };
            resize(service, tick, number, size);
        }
    }
    for position in 0..service.fleets.len() {
        let wanted = service.count(service.fleets[position].number, Phase::is_wanted);
        let fleet = &mut service.fleets[position];
        if fleet.number == primary {
            fleet.desired = service.desired;
        } else if pace == Pace::Replace {
            fleet.desired = wanted;
        }
        fleet.retired = fleet.number != primary && fleet.desired == 0;
    }
}

/// One round of a rolling update. The upper limit rounds down and the lower one up (API model).
fn replace(service: &mut Service, tick: &mut Tick, primary: u64) {
    let desired = service.desired;
    let percent = |key| service.deployment_config()[key].as_u64().unwrap_or(100) as usize;
    let most = desired * percent("maximumPercent") / 100;
    let fewest = (desired * percent("minimumHealthyPercent")).div_ceil(100);
    let total =
        |service: &Service, wanted: fn(Phase) -> bool| service.tasks.iter().filter(|task| wanted(task.phase)).count();

    let own = service.count(primary, Phase::is_wanted);
    let missing = desired.saturating_sub(own);
    tasks::scale_in(service, tick, own.saturating_sub(desired), |task| task.fleet == primary);
    tasks::scale_in(service, tick, usize::MAX, |task| task.fleet != primary && task.phase != Phase::Healthy);

    // An old task goes once it is surplus, or when its place is needed and enough stay healthy.
    let healthy = total(service, |phase| phase == Phase::Healthy);
    let wanted = total(service, Phase::is_wanted);
    let room = most.saturating_sub(wanted);
    let making_room = missing.saturating_sub(room).min(healthy.saturating_sub(fewest));
    tasks::scale_in(service, tick, making_room.max(healthy.saturating_sub(desired)), |task| task.fleet != primary);

    if let Some(fleet) = service.fleet_mut(primary) {
        fleet.desired = desired;
    }
    tasks::launch(service, tick, primary, missing.min(most.saturating_sub(service.tasks.len())));

    const BLOCKED: &str = "was unable to stop or start tasks during a deployment because of the service deployment \
        configuration. Update the minimumHealthyPercent or maximumPercent value and try again.";
    let blocked = missing > 0 && room == 0 && making_room == 0 && healthy == service.tasks.len() && !tick.changed;
    if blocked && !service.events.front().is_some_and(|event| event.message.ends_with(BLOCKED)) {
        service.report(tick.env, BLOCKED);
    }
}

fn resize(service: &mut Service, tick: &mut Tick, number: u64, size: usize) {
    if let Some(fleet) = service.fleet_mut(number) {
        fleet.desired = size;
    }
    let wanted = service.count(number, Phase::is_wanted);
    tasks::scale_in(service, tick, wanted.saturating_sub(size), |task| task.fleet == number);
    tasks::launch(service, tick, number, size.saturating_sub(wanted));
}
