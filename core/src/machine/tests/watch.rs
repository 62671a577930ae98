//! Waiting for what a write has set in motion, and giving it up.

use super::*;
use crate::machine::rollout::Purpose;
use crate::machine::scale::Scale;
use crate::machine::shift::Shift;
use crate::machine::watch::{Afterwards, Subject, Watch};

fn rollout(ours: bool) -> Watch {
    Watch::new(&Live::new(steady()), Subject::Rollout(super::rollout::following(Purpose::Update, ours)))
}

fn shift(shift: Shift) -> Watch {
    Watch::new(&Live::new(blue()), Subject::Shift(shift))
}

fn abandoned(mut watch: Watch, afterwards: Afterwards) -> Watch {
    world().step(&mut watch, |it, s| it.abandon(s, Failure::unstable("Broken."), afterwards)).is("again");
    assert_eq!(watch.withdrawing().is_some(), afterwards != Afterwards::Fail);
    watch
}

#[test]
fn a_view_from_before_the_write_proves_nothing() {
    let w = &mut world();
    w.shows(steady()).at(1001).run(&mut rollout(true), Watch::step).is("wait 2 Waiting for ECS to show the change.");
    w.at(1030).run(&mut rollout(true), Watch::step).is("wait 4 *show the change.");
    w.shows(released().status("DRAINING")).run(&mut rollout(true), Watch::step).is("fail *has been deleted.");
}

#[test]
fn at_the_deadline_a_last_look_comes_first_and_then_our_deployment_is_stopped() {
    let w = &mut world();
    w.at(4000).shows(released()).run(&mut rollout(true), Watch::step).is("ok Finished");
    w.shows(rolling()).history([record(2, "IN_PROGRESS")]).crashes(1, 2);
    w.run(&mut rollout(true), Watch::step)
        .is("fail web:2 failed once: No image. Timed out after 50 minutes: 0 of 2*. Traffic stayed on web:1.");
    assert_eq!(w.writes(), [StopServiceDeployment]);
    w.run(&mut rollout(false), Watch::step).is("fail *Timed out*as it may be somebody else's.");
    assert_eq!(w.sent, []);
}

#[test]
fn trouble_ends_a_wait_only_when_no_look_can_be_spared() {
    let w = &mut world();
    w.throttles(DescribeServices).at(3999).run(&mut rollout(false), Watch::step).is("trouble");
    w.at(4059).run(&mut rollout(false), Watch::step).is("trouble");
    w.at(4060).run(&mut rollout(false), Watch::step).is("fail Timed out after 51 minutes: DescribeServices failed*");
}

#[test]
fn a_timeout_whose_last_look_fails_gives_the_reason_from_an_earlier_one() {
    let (w, it) = (&mut world(), &mut rollout(false));
    w.shows(rolling().event(1005, "unable to place a task")).at(1010).run(it, Watch::step).is("wait *");
    w.throttles(DescribeServices).at(4060).run(it, Watch::step).is("fail *unable to place a task. Timed out*");
}

#[test]
fn a_timeout_says_what_was_in_the_way() {
    let scale = &mut Watch::new(&Live::new(steady()), Subject::Scale(Scale::new(3, &Live::new(steady()), 1000.0)));
    let w = &mut world();
    w.at(4000).shows(steady().with("desiredCount", 3).event(1005, "unable to place a task"));
    w.run(scale, Watch::step).is("fail unable to place a task. Timed out after 50 minutes: 2 of 3 tasks are running.");
    assert_eq!(scale.deployment(), None);

    let it = &mut shift(super::shift::following(0, 9000));
    w.shows(green()).knows(ours(2, "InProgress")).target(target("Succeeded", 100, 2)).step(it, Watch::step).is("again");
    assert!(it.failure().unwrap().message.ends_with("TRAFFIC_SHIFTED skips it.") && it.deployment() == Some("d-2"));
}

#[test]
fn a_stopped_ecs_deployment_says_where_the_service_is() {
    let stop = |w: &mut World| w.run(&mut abandoned(rollout(true), Afterwards::Fail), Watch::step);
    let w = &mut world();
    stop(w.shows(running([fleet(1), starting(2)]))).is("fail Broken. The service is on web:1.");
    stop(w.shows(rolling())).is("fail Broken. The deployment ecs-svc/2 could not be stopped;*");
    w.history([record(2, "IN_PROGRESS")])
        .shows(running([starting(2).with("runningCount", 2), fleet(1).with("runningCount", 1)]));
    stop(w).is("fail Broken. ECS is rolling back to web:1.");
    stop(w.denies(DescribeServices)).is("fail Broken. The deployment ecs-svc/2 may still be running: Describe*");
}

#[test]
fn cleaning_up_gets_half_the_users_timeout_but_between_one_minute_and_fifteen() {
    for (timeout, end) in [(None, 1900), (Some(10), 1300), (Some(1), 1060)] {
        let (w, it) = (&mut world(), &mut abandoned(shift(super::shift::following(0, 0)), Afterwards::Fail));
        w.wants("Rollout.TimeoutMinutes", timeout).knows(ours(2, "InProgress"));
        w.at(end - 1).run(it, Watch::step).is("wait *");
        w.at(end).run(it, Watch::step).is("fail Broken. Cleaning up had not finished: Waiting for the deployment d-2*");
    }
}

#[test]
fn an_outdated_deployment_is_built_again_if_it_never_ran_or_belongs_to_a_rollback() {
    let (again, failed) = ("ok TakenBack(d-2)", "fail The deployment d-2 left the queue*older than the release d-7*");
    let undone = || undone_by("d-3", ours(2, "Stopped"));
    for (is_rollback, end, expected) in [
        (false, ours(2, "Queued"), again),
        (false, ours(2, "Stopped"), again),
        (false, undone(), failed),
        (false, ours(2, "Succeeded"), failed),
        (true, undone(), again),
        (true, ours(2, "Succeeded"), failed),
    ] {
        let (w, it) =
            (&mut world(), &mut shift(Shift { is_rollback, audited: false, ..super::shift::following(0, 0) }));
        w.lists([ours(2, "Queued"), deployment(7, "Succeeded").with("createTime", 1000)]);
        w.step(it, Watch::step).is("again");
        assert_eq!(it.withdrawing(), Some("d-2"));
        w.knows(end).knows(deployment(3, "Succeeded")).on(StopDeployment, json!({ "status": "Succeeded" }));
        let end = w.run(it, Watch::step);
        if matches!(end, Err(Halt::Wait(..))) { w.at(1008).run(it, Watch::step) } else { end }.is(expected);
    }
}

#[test]
fn a_time_out_is_noted_once_in_the_receipt_that_names_its_deployment() {
    for (id, was_late, is_noted) in
        [("ecs-svc/2", false, true), ("ecs-svc/2", true, false), ("ecs-svc/3", false, false)]
    {
        let w = &mut world();
        w.at(4000).shows(rolling()).tagged(Receipt { late: was_late, ..deployed(ME, id) }.to_tags());
        w.history([record(2, "IN_PROGRESS")]).run(&mut rollout(true), Watch::step).is("fail *Timed out*");
        assert_eq!((w.sent.len() == 2, w.receipt().late), (is_noted, was_late || is_noted));
    }
}
