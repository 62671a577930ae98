//! Following a CodeDeploy deployment, and the audit of its group's history.

use super::*;
use crate::machine::audit::{Audit, audit};
use crate::machine::shift::{End, Shift};
use crate::records::Marker;
use crate::view::Deployment;

/// `d-2`, audited already, in a group with these waits.
pub fn following(shift: u32, hold: u32) -> Shift {
    Shift { audited: true, ..Shift::new("d-2", group(shift, hold), false, &Live::new(blue()), 1000.0) }
}

fn step(it: &mut Shift, s: &Scene) -> Step<End> {
    it.step(s, &place())
}

fn deploying(status: &str) -> World {
    let mut w = world();
    w.shows(shifting()).lists([ours(2, status)]);
    w
}

#[test]
fn a_shift_knows_the_release_that_it_replaces() {
    let it = Shift::new("d-2", group(1, 2), true, &Live::new(serving([task_set(2), task_set(1)])), 1000.0);
    assert_eq!((&*it.replaced, it.count, it.toll.counted_at, it.is_rollback), ("web:1", Some(2), 1000.0, true));
    assert_eq!(it.group, group(1, 2));
}

#[test]
fn a_running_deployment_is_waited_for_even_before_it_shows() {
    deploying("InProgress").step(&mut following(0, 0), step).is("wait 2 CodeDeploy is running the deployment d-2.");
    deploying("Ready").at(1100).step(&mut following(0, 0), step).is("wait 15 *manual approval*");
    let w = &mut world();
    w.at(1010).answers(GetDeployment, "DeploymentDoesNotExistException");
    w.step(&mut following(0, 0), step).is("wait 4 Waiting for CodeDeploy to show the deployment d-2.");
    w.at(1001).step(&mut following(0, 0), step).is("wait 2 *");
    w.throttles(GetDeployment).step(&mut following(0, 0), step).is("trouble");
}

#[test]
fn the_target_tells_how_soon_the_deployment_can_end() {
    let under_way = |running| target("InProgress", 0, running);
    for (target, shift, hold, expected) in [
        (shift_begun(target("Succeeded", 100, 2)), 100, 300, (1340.0, true, true)),
        (shift_begun(under_way(2)), 100, 300, (1440.0, false, true)),
        (shift_begun(under_way(2)), 10, 0, (1100.0, true, true)),
        (under_way(1), 100, 300, (1500.0, false, false)),
        (under_way(1), 0, 0, (1115.0, false, false)),
        (under_way(2), 0, 0, (1100.0, true, false)),
        (under_way(2), 100, 0, (1200.0, false, false)),
        (under_way(2), 100, 100, (1300.0, false, false)),
        (json!({}), 0, 0, (1100.0, false, false)),
    ] {
        let it = &mut following(shift, hold);
        world().at(1100).target(target).step(it, |it, s| it.read_target(s, &place())).is("ok Some(*");
        assert_eq!((it.earliest_end, it.last_leg, it.installed), expected);
    }
}

#[test]
fn most_polls_make_one_status_call() {
    let (w, it) = (&mut deploying("InProgress"), &mut following(200, 100));
    w.target(shift_begun(target("InProgress", 10, 2)));
    for (now, targets, deployments) in [(1059, 0, 1), (1060, 1, 0), (1119, 0, 1), (1120, 1, 0), (1180, 1, 1)] {
        w.at(now).step(it, step).is("wait *");
        assert_eq!((w.reads(GetDeploymentTarget), w.reads(GetDeployment)), (targets, deployments), "{now}");
    }
    for (earliest_end, last_leg, targets) in [(1195.0, false, 0), (1194.0, false, 1), (1194.0, true, 0)] {
        w.step(&mut Shift { earliest_end, last_leg, ..it.clone() }, step).is("wait *");
        assert_eq!(w.reads(GetDeploymentTarget), targets);
    }
}

#[test]
fn a_configured_wait_is_sat_out_idly_and_its_end_is_not_overslept() {
    let pause = |now, quiet: u32, installed, crashes| {
        let earliest_end = f64::from(now + quiet);
        let it = &mut Shift { earliest_end, installed, last_leg: true, ..following(0, 0) };
        deploying("InProgress").at(now).crashes(crashes, 2).step(it, step)
    };
    pause(1060, 30, true, 0).is("wait 30 *");
    pause(1060, 29, true, 0).is("wait 15 *");
    pause(1059, 99, true, 0).is("wait 4 *");
    pause(1060, 99, false, 0).is("wait 15 *");
    pause(1060, 99, true, 1).is("wait 8 *");
    pause(1060, 2, true, 0).is("wait 2 *");
    pause(1060, 0, true, 0).is("wait 5 *");
}

#[test]
fn failed_tasks_are_counted_most_often_when_they_are_likeliest() {
    for (installed, rising, now, interval) in
        [(false, 0, 1059, 7.5), (false, 0, 1060, 11.0), (true, 0, 1100, 60.0), (true, 1, 1100, 0.0)]
    {
        for (ago, reads) in [(interval, 1), (interval - 0.5, 0)] {
            let it = &mut Shift { installed, last_leg: true, ..following(0, 0) };
            (it.toll.counted_at, it.toll.casualties.count) = (f64::from(now) - ago, rising);
            let w = &mut deploying("InProgress");
            w.at(now).step(it, step).is("wait *");
            assert_eq!(w.reads(ListTasks), reads);
        }
    }
}

#[test]
fn a_crash_loop_is_given_up_whether_the_service_or_the_target_names_its_task_set() {
    let w = &mut deploying("InProgress");
    w.at(1010).crashes(4, 2).step(&mut following(0, 0), step).is("wait *");
    w.crashes(5, 2).step(&mut following(0, 0), step).is("ok GivenUp(*web:2 failed 5 times*");
    w.shows(blue()).step(&mut following(0, 0), step).is("wait *");
    w.target(target("InProgress", 0, 0)).step(&mut following(0, 0), step).is("ok GivenUp(*");
}

#[test]
fn success_counts_only_while_its_task_set_is_the_primary_one() {
    let (w, replaced) = (&mut deploying("Succeeded"), "fail *finished, but has been replaced*: web:3 is live.");
    w.at(1012).step(&mut following(0, 0), step).is("wait 3 Waiting for ECS to show the task set of d-2*");
    w.shows(green()).step(&mut following(0, 0), step).is("ok Finished");
    w.shows(serving([task_set(3)])).knows(deployment(3, "Succeeded")).step(&mut following(0, 0), step).is(replaced);
    w.step(&mut Shift { is_rollback: true, ..following(0, 0) }, step).is("ok Finished");
    w.knows(deployment(3, "Succeeded").with("createTime", 500)).step(&mut following(0, 0), step).is("wait 3 *");

    w.shows(serving([task_set(3).with("externalId", ())]));
    for (release, expected) in [(3, "ok Finished"), (2, replaced)] {
        w.step(&mut Shift { task_set: Some(format!("ecs-svc/{release}")), ..following(0, 0) }, step).is(expected);
        w.step(&mut Shift { runs: Some(format!("web:{release}")), ..following(0, 0) }, step).is(expected);
    }
    w.shows(green().status("DRAINING")).step(&mut following(0, 0), step).is("fail *has been deleted.");
}

#[test]
fn shifted_traffic_ends_the_wait_only_on_request() {
    let w = &mut deploying("InProgress");
    w.shows(green()).target(target("Succeeded", 100, 2)).at(1100).step(&mut following(0, 300), step).is("wait *");
    w.wants("CodeDeploy.CompleteOn", "TRAFFIC_SHIFTED").at(1010).step(&mut following(0, 300), step).is("ok Finished");
    w.step(&mut Shift { earliest_end: 2000.0, ..following(0, 300) }, step).is("wait *");
    w.target(target("InProgress", 10, 2)).step(&mut following(0, 300), step).is("wait *");
    assert_eq!(w.reads(GetDeployment), 1);
}

#[test]
fn a_failed_deployment_leads_with_the_likeliest_cause() {
    let (w, it) = (&mut deploying("Failed"), || following(0, 0));
    w.step(&mut it(), step).is("ok GivenUp(*: CodeDeploy deployment d-2 failed. })");
    w.crashes(1, 2).shows(shifting().with("desiredCount", 9));
    w.step(&mut it(), step).is("ok GivenUp(*: web:2 failed once: No image. A scaling event*from 2 to 9*d-2 failed. })");
    w.knows(ours(2, "Stopped").with("errorInformation.code", "ALARM_ACTIVE"));
    w.step(&mut it(), step).is("ok GivenUp(*: CodeDeploy deployment d-2 was stopped: ALARM_ACTIVE. web:2*image. })");
    w.tagged(Receipt { withdrawn: vec!["d-2".into()], ..receipt(ME) }.to_tags());
    w.step(&mut it(), step).is("ok Withdrawn");
}

#[test]
fn once_its_task_set_is_gone_its_tasks_are_told_by_a_revision_that_nothing_else_runs() {
    let w = &mut deploying("Failed");
    w.shows(blue()).crashes(1, 2).step(&mut following(0, 0), step).is("ok GivenUp(*web:2 failed once*");
    w.wants("TaskDefinition", "web:1").crashes(1, 1).step(&mut following(0, 0), step).is("*: CodeDeploy deployment*");
}

fn unaudited() -> Shift {
    Shift { audited: false, ..following(0, 0) }
}

/// Made between release 1 and `d-2`.
fn between(deployment: Value) -> Value {
    deployment.with("createTime", 1000)
}

#[test]
fn the_audit_waits_five_seconds_for_twins_unless_the_deployment_is_queued_or_over() {
    for (status, now, expected) in [
        ("InProgress", 1005, "wait *"),
        ("InProgress", 1006, "again"),
        ("Queued", 1000, "again"),
        ("Failed", 1000, "again"),
    ] {
        let it = &mut unaudited();
        deploying(status).at(now).step(it, step).is(expected);
        assert_eq!(it.audited, expected == "again");
    }
    let it = &mut Shift { checked_at: 1100.0, ..unaudited() };
    deploying("InProgress").at(1100).target(target("InProgress", 0, 2)).step(it, step).is("again");
}

#[test]
fn only_success_has_to_wait_for_the_audit() {
    let unlisted = |status| deploying(status).at(1010).lists([]).step(&mut unaudited(), step);
    unlisted("Succeeded").is("wait 4 *latest deployments.");
    unlisted("InProgress").is("wait 4 CodeDeploy is running*");
    unlisted("Failed").is("ok GivenUp(*");
    for (status, expected) in [("Queued", "ok Outdated(d-7)"), ("Failed", "ok GivenUp(*")] {
        let history = [ours(2, status), between(deployment(7, "Succeeded"))];
        deploying(status).lists(history).step(&mut unaudited(), step).is(expected);
    }
}

#[test]
fn an_earlier_twin_is_followed_in_place_of_ours() {
    let (w, it) = (&mut deploying("Queued"), &mut unaudited());
    w.lists([ours(2, "Queued"), between(ours(7, "InProgress"))]).step(it, step).is("again");
    assert_eq!(it.id, "d-7");
    assert_eq!(*w.input(StopDeployment), json!({ "deploymentId": "d-2", "autoRollbackEnabled": false }));
}

fn audited(w: &mut World, own: Value, other: Value, withdrawn: &[String]) -> Step<Audit> {
    w.lists([own.clone(), other]).ask(|s| audit(s, &group(0, 0), &place(), &Deployment::from_reply(&own), withdrawn))
}

#[test]
fn the_audit_finds_what_came_between_our_look_and_our_deployment() {
    let other = |status| between(deployment(7, status));
    for (own, other, expected, stops) in [
        ("Queued", other("InProgress"), "ok Outdated(d-7)", 0),
        ("InProgress", other("Succeeded"), "ok Outdated(d-7)", 0),
        ("InProgress", other("InProgress"), "ok Open", 0),
        ("Queued", other("Failed"), "ok Sound", 0),
        ("Queued", undoing("d-1", other("Succeeded")), "ok Outdated(d-7)", 0),
        ("Queued", undoing("d-5", other("Succeeded")), "ok Sound", 0),
        ("Queued", deployment(1, "Succeeded").with("createTime", 100), "ok Sound", 0),
        ("Queued", other("Succeeded").with("createTime", 99), "ok Sound", 0),
        ("InProgress", between(ours(7, "Failed")), "ok Twin(d-7)", 1),
        ("Succeeded", between(ours(7, "Failed")), "ok Sound", 0),
        ("InProgress", ours(7, "Queued"), "ok Sound", 1),
        ("InProgress", ours(7, "InProgress"), "ok Sound", 0),
        ("InProgress", marked(7, "Queued", "other"), "ok Sound", 0),
    ] {
        let w = &mut world();
        audited(w, ours(2, own), other, &[]).is(expected);
        assert_eq!(w.sent.len(), stops);
    }
}

#[test]
fn the_maker_of_a_task_set_that_names_none_did_not_come_between() {
    let (marker, base) =
        (Marker { operation: ME.into(), edit: "edit".into() }, serving([task_set(1).with("externalId", ())]));
    let own = deployment(2, "Queued").with("description", marker.description_on(Live::new(base).primary()));
    for (created, expected) in [(100, "ok Sound"), (101, "ok Outdated(d-7)")] {
        audited(&mut world(), own.clone(), deployment(7, "Succeeded").with("createTime", created), &[]).is(expected);
    }
}

#[test]
fn a_withdrawn_deployment_is_no_twin_once_it_has_stopped() {
    for (status, expected) in [("Stopped", "ok Sound"), ("InProgress", "ok Twin(d-7)")] {
        audited(&mut world(), ours(2, "Queued"), between(ours(7, status)), &["d-7".into()]).is(expected);
    }
}

#[test]
fn a_marker_without_a_basis_is_audited_for_twins_of_the_last_minute_only() {
    let own = || deployment(2, "Queued");
    audited(&mut world(), own(), between(deployment(7, "Succeeded")), &[]).is("ok Sound");
    audited(&mut world(), own(), between(ours(7, "Failed")), &[]).is("ok Twin(d-7)");
    audited(&mut world(), own(), ours(7, "Failed").with("createTime", 900), &[]).is("ok Sound");
}
