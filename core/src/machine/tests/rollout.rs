//! Following an ECS deployment or a new count, and counting the tasks that it loses.

use super::*;
use crate::machine::rollout::{End, Purpose, Rollout};
use crate::machine::scale::Scale;
use crate::machine::toll::{Toll, failure_limit};

pub fn following(purpose: Purpose, ours: bool) -> Rollout {
    Rollout::new("ecs-svc/2", 1002.0, purpose, ours, &Live::new(rolling()), 1000.0)
}

fn step(it: &mut Rollout, s: &Scene) -> Step<End> {
    it.step(s, live(s)?)
}

fn look(w: &mut World, service: Value) -> Step<End> {
    w.shows(service).step(&mut following(Purpose::Update, true), step)
}

fn all_up() -> Value {
    starting(2).with("runningCount", 2)
}

fn baking(fleets: impl AsRef<[Value]>) -> Value {
    running(fleets).with("deploymentConfiguration", json!({ "strategy": "BLUE_GREEN", "bakeTimeInMinutes": 2 }))
}

#[test]
fn a_rollout_knows_what_it_runs_what_it_replaces_and_whose_failures_count() {
    let it = following(Purpose::Update, true);
    assert_eq!((it.runs.as_deref(), &*it.replaced, it.toll.since), (Some("web:2"), "web:1", 0.0));
    assert_eq!([Purpose::Create, Purpose::Update].map(|it| following(it, false).toll.since), [0.0, 1002.0]);
}

#[test]
fn a_new_services_first_deployment_is_followed_once_it_shows() {
    let it = &mut Rollout::new("", 0.0, Purpose::Create, false, &Live::new(Value::Null), 1000.0);
    world().shows(running([])).step(it, step).is("wait 2 Waiting for the service's first tasks.");
    world().shows(released()).step(it, step).is("ok Finished");
    assert_eq!(it.id, "ecs-svc/2");
}

#[test]
fn a_service_that_is_stable_on_the_old_release_is_a_failure() {
    look(&mut world(), steady()).is("fail ECS rolled the service back to web:1.");
    look(&mut world(), running([fleet(1), fleet(2)])).is("fail ECS rolled the service back to web:1.");
    let failed = starting(2).with("rolloutState", "FAILED");
    look(&mut world(), running([failed.clone()])).is("fail The deployment ecs-svc/2 failed, and ECS gives no reason.");
    let explained = running([failed.with("rolloutStateReason", "Breaker tripped")]);
    look(world().crashes(1, 2), explained).is("fail web:2 failed once: No image. Breaker tripped.");
}

#[test]
fn a_successor_is_followed_only_if_it_carries_our_values() {
    look(&mut world(), running([starting(3)])).is("fail *superseded by ecs-svc/3, which runs web:3.");
    world().shows(running([starting(3)])).step(&mut following(Purpose::RollBack, true), step).is("ok Finished");

    let twin = || running([starting(3).with("taskDefinition", "web:2")]);
    look(world().wants("PlatformVersion", "1.3.0"), twin()).is("fail *superseded*");
    look(world().history([record(2, "SUCCESSFUL")]), twin()).is("ok Finished");
    for (receipt, ours) in [(deployed(ME, "ecs-svc/3"), true), (deployed(ME, "ecs-svc/2"), false)] {
        let it = &mut following(Purpose::Update, true);
        world().wants("DesiredCount", 9).shows(twin().tagged(receipt.to_tags())).step(it, step).is("again");
        assert_eq!((&*it.id, it.created, it.ours), ("ecs-svc/3", 1003.0, ours));
    }
}

#[test]
fn polls_quicken_as_tasks_come_up_or_fail() {
    let idle = fleet(1).with("runningCount", 0);
    look(world().at(1100), rolling()).is("wait 15 0 of 2 tasks of web:2 are running.");
    look(world().at(1100).crashes(1, 2), rolling()).is("wait 8 *");
    look(world().at(1100), running([all_up(), fleet(1)])).is("wait 8 2 of 2*");
    look(world().at(1100), running([all_up(), idle])).is("wait 5 *");
    look(world().at(1100).crashes(5, 2), rolling()).is("ok GivenUp(*web:2 failed 5 times*");
}

#[test]
fn a_bake_is_sat_out_from_when_the_tasks_are_up_but_not_for_a_new_service() {
    let (w, it) = (&mut world(), &mut following(Purpose::Update, true));
    w.shows(baking([starting(2)])).at(1100).step(it, step).is("wait 15 *");
    for (now, expected) in [(1200, "wait 15 *"), (1211, "wait 9 *"), (1300, "wait 5 *")] {
        w.shows(baking([all_up()])).at(now).step(it, step).is(expected);
    }
    w.step(&mut following(Purpose::Create, false), step).is("wait 5 *");
}

#[test]
fn a_staged_deployments_record_is_read_at_every_poll_for_a_minute_and_then_once_a_minute() {
    let (w, it) = (&mut world(), &mut following(Purpose::Update, true));
    for (now, reads) in [(1000, 1), (1059, 1), (1060, 0), (1118, 0), (1119, 1)] {
        w.shows(baking([starting(2)])).at(now).step(it, step).is("wait *");
        assert_eq!(w.reads(ListServiceDeployments), reads, "{now}");
    }
    look(w.history([record(2, "ROLLBACK_REQUESTED")]), rolling()).is("wait *");
    look(w, baking([starting(2)])).is("fail *");
    look(w.history([record(2, "SUCCESSFUL")]), baking([starting(2)])).is("wait *");
}

#[test]
fn a_deployment_that_waits_for_a_person_says_so() {
    let hooks = json!([{ "hookId": "gate", "status": "AWAITING_ACTION" }]);
    let service = running([all_up()]).with("deploymentConfiguration.lifecycleHooks", json!([{ "roleArn": "role" }]));
    let w = &mut world();
    w.at(1100).history([record(2, "IN_PROGRESS").with("lifecycleHookDetails", hooks)]);
    look(w, service).is("wait 15 The deployment is paused for approval at the hook gate. Run `ecs-delta approve *");
}

#[test]
fn early_success_ends_the_wait_on_ecss_word() {
    let early = || rolling().with("deploymentConfiguration.earlySuccessCriteria.enable", true);
    look(world().history([record(2, "SUCCESSFUL")]), early()).is("ok Finished");
    look(world().at(1100).history([record(2, "IN_PROGRESS")]), early()).is("wait 5 *");
}

#[test]
fn the_limit_is_half_the_count_but_at_least_five_unless_the_template_decides() {
    let limit = |w: &mut World, count| w.ask(|s| Ok(failure_limit(s, count))).unwrap();
    assert_eq!([2, 20, 21].map(|count| limit(&mut world(), count)), [Some(5), Some(10), Some(11)]);
    assert_eq!([0, 1].map(|most| limit(world().wants("Rollout.MaxFailedTasks", most), 2)), [None, Some(1)]);
}

fn is_too_high(toll: &mut Toll, s: &Scene) -> Step<bool> {
    toll.is_too_high(s, live(s)?, live(s)?.primary().unwrap(), true)
}

#[test]
fn failed_tasks_are_counted_on_a_hint_while_they_rise_and_once_a_minute() {
    let (w, toll) = (&mut world(), &mut Toll::new(0.0, 1000.0));
    w.shows(rolling()).crashes(0, 2).step(toll, is_too_high).is("ok false");
    w.crashes(4, 2).at(1059).step(toll, is_too_high).is("ok false");
    assert!(!toll.is_rising());
    w.step(&mut Toll::new(1006.0, 0.0), is_too_high).is("ok false");
    let hinted = &mut toll.clone();
    w.shows(rolling().event(1050, "started a task")).step(hinted, is_too_high).is("ok false");
    w.shows(rolling()).at(1060).step(toll, is_too_high).is("ok false");
    assert_eq!((hinted.casualties.count, toll.casualties.count), (4, 4));
    w.crashes(5, 2).step(toll, is_too_high).is("ok true");
}

#[test]
fn a_breaker_decides_on_the_failures_that_it_has_counted_while_it_has_a_rollout_to_stop() {
    let counting = |fleet: Value| running([fleet.with("failedTasks", 1)]);
    for (service, expected) in
        [(counting(starting(2)), "ok false"), (rolling(), "ok true"), (counting(fleet(2)), "ok true")]
    {
        let service = service.with("deploymentConfiguration.deploymentCircuitBreaker.enable", true);
        world().shows(service).crashes(5, 2).step(&mut Toll::default(), is_too_high).is(expected);
    }
}

#[test]
fn denied_the_tasks_a_release_goes_by_ecss_counter_and_events() {
    let failing = |count| running([starting(2).with("failedTasks", count)]).event(1005, "unable to place a task");
    look(&mut world(), failing(4)).is("wait *");
    look(&mut world(), failing(5)).is("ok GivenUp(*Too many tasks failed to start. unable to place a task.*");
    world().shows(failing(5).with("desiredCount", 3)).step(&mut scaling(false), scale).is("wait *");
}

fn scaling(is_lenient: bool) -> Scale {
    Scale { is_lenient, ..Scale::new(3, &Live::new(steady()), 1000.0) }
}

fn scale(it: &mut Scale, s: &Scene) -> Step {
    it.step(s, live(s)?)
}

fn counted(service: Value, running: u32) -> Value {
    service.with("desiredCount", 3).with("runningCount", running)
}

#[test]
fn a_count_is_reached_exactly_unless_a_rollout_runs_extra_tasks() {
    let look = |service| world().at(1210).shows(service).step(&mut scaling(false), scale);
    look(counted(steady(), 3)).is("ok");
    look(counted(steady(), 2)).is("wait 7 2 of 3 tasks are running.");
    look(counted(steady(), 4)).is("wait 7 4 of 3*");
    look(counted(rolling(), 4)).is("ok");
    look(counted(rolling(), 2)).is("wait *");
    look(counted(blue(), 3)).is("wait 7 2 of 3*");
    let mut external = counted(blue(), 3).with("deploymentController.type", "EXTERNAL");
    look(external.clone()).is("wait 7 2 of 3*");
    external["taskSets"][0]["scale"] = json!({ "value": 50 });
    look(external).is("ok");
}

#[test]
fn another_count_is_the_autoscalers_if_the_view_is_later_or_patience_has_run_out() {
    world().shows(steady().event(101, "scaled")).step(&mut scaling(false), scale).is("ok");
    for (give_up_at, end) in [(4000, 1300), (1300, 1100)] {
        let w = &mut world();
        w.shows(steady()).until(give_up_at).at(end - 1).step(&mut scaling(false), scale).is("wait 2 *new count.");
        w.at(end).step(&mut scaling(false), scale).is("ok");
    }
}

#[test]
fn tasks_that_will_not_start_fail_a_new_count_but_do_not_block_a_release() {
    let w = &mut world();
    w.shows(counted(steady(), 2)).step(&mut scaling(true), scale).is("wait *");
    w.at(1300).step(&mut scaling(true), scale).is("ok");
    w.step(&mut scaling(false), scale).is("wait *");
    w.at(1010).crashes(5, 1).step(&mut scaling(true), scale).is("ok");
    w.step(&mut scaling(false), scale).is("fail web:1 failed 5 times: No image.");
    w.shows(counted(steady(), 4)).step(&mut scaling(false), scale).is("wait *");
}

#[test]
fn a_bare_verdict_on_lost_tasks_gets_a_few_looks_for_its_cause_to_show() {
    let failed = |lost, event| {
        running([starting(2).with("rolloutState", "FAILED").with("failedTasks", lost)]).event(1005, event)
    };
    let (w, it, verdict) = (&mut world(), &mut following(Purpose::Update, true), "deployment failed: tasks failed");
    look(w, failed(3, verdict)).is("fail deployment failed*");
    look(w.crashes(0, 2), failed(0, verdict)).is("wait 2 *");
    look(w, failed(3, "unable to pull")).is("fail unable to pull.");
    w.shows(failed(3, verdict));
    (0..5).for_each(|_| w.step(it, step).is("wait 2 *why the tasks stopped."));
    w.step(it, step).is("fail deployment*");
    let it = &mut following(Purpose::Update, true);
    (0..15).for_each(|_| w.throttles(ListTasks).step(it, step).is("wait 2 *"));
    w.crashes(3, 2).step(it, step).is("fail web:2 failed 3 times*");
    let w = &mut world();
    look(w.refuses(ListTasks, "Service not found."), failed(0, verdict)).is("wait 2 *why the tasks stopped.");
    look(world().denies(ListTasks), failed(0, verdict)).is("fail deployment failed*");
}

#[test]
fn a_new_service_that_is_gone_is_reported_with_what_its_tasks_died_of() {
    let w = &mut world();
    w.crashes(2, 2).shows(rolling().with("status", "DRAINING"));
    w.step(&mut following(Purpose::Create, false), step).is("fail web:2 failed 2 times: No image. *deleted since.");
    w.at(4000).step(&mut following(Purpose::Create, false), step).is("fail *Timed out after 50 minutes. *");
    w.step(&mut following(Purpose::Update, true), step).is("fail The ECS service*");
}

#[test]
fn traffic_shifted_ends_an_update_or_its_rollback_at_the_bake_and_no_sooner() {
    let at = |stage: &str, purpose, option: &str| {
        let w = &mut world();
        let record = record(2, "IN_PROGRESS").with("lifecycleStage", stage);
        w.history([record.clone()]).on(DescribeServiceDeployments, json!({ "serviceDeployments": [record] }));
        if purpose == Purpose::RollBack {
            w.had("Rollout.CompleteOn", option)
        } else {
            w.wants("Rollout.CompleteOn", option)
        };
        w.shows(baking([all_up(), fleet(1)])).step(&mut following(purpose, true), step)
    };
    for purpose in [Purpose::Update, Purpose::RollBack] {
        at("BAKE_TIME", purpose, "TRAFFIC_SHIFTED").is("ok Finished");
        at("POST_PRODUCTION_TRAFFIC_SHIFT", purpose, "TRAFFIC_SHIFTED").is("wait *");
        at("BAKE_TIME", purpose, "SUCCEEDED").is("wait *");
    }
    at("BAKE_TIME", Purpose::Create, "TRAFFIC_SHIFTED").is("wait *");
}

#[test]
fn a_superseded_deployments_cause_is_waited_for_only_if_it_has_lost_tasks() {
    for (lost, expected) in [(0, "fail *superseded*"), (1, "wait 2 *why the tasks stopped.")] {
        let w = &mut world();
        w.on(ListTasks, json!({ "taskArns": [] })).at(1010);
        look(w, running([starting(3), starting(2).with("failedTasks", lost), fleet(1)])).is(expected);
    }
}
