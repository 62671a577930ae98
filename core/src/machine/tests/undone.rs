//! Finding a deployment whose id was lost, and stopping that of the update being rolled back.

use super::*;
use crate::machine::gates::Gates;
use crate::machine::launch::find_rollout;
use crate::machine::undone::{Records, Undone};

#[test]
fn a_lost_deployment_is_the_first_after_the_note_that_runs_its_task_definition() {
    let find = |w: &mut World, floor| w.ask(|s| find_rollout(s, live(s)?, &launch(), floor));
    let w = &mut world();
    find(w.shows(steady()).history([record(2, "STOPPED"), record(1, "SUCCESSFUL")]), 0.0).is("ok None");
    find(w.shows(steady().event(1009, "rolled back")), 0.0).is("ok Some((ecs-svc/2, 1002.0))");
    find(w, 1002.0).is("ok None");
    find(w.on(DescribeServiceRevisions, json!({ "serviceRevisions": [{ "taskDefinition": "web:7" }] })), 0.0)
        .is("ok None");
    find(w.shows(rolling()), 0.0).is("ok Some((ecs-svc/2, 1002.0))");
    find(w.mends(DescribeServiceRevisions).history([record(3, "PENDING")]).shows(running([fleet(3)])), 0.0)
        .is("ok None");
}

fn records(deployment: Option<&str>) -> Records {
    Records { journal: journal("up"), receipt: deployment.map(|id| deployed("up", id)) }
}

fn stop_rollout(w: &mut World, it: &mut Undone, records: Option<&Records>, is_in_the_way: bool) -> Step {
    w.history([record(2, "IN_PROGRESS")]).run(it, |it, s| it.stop_rollout(s, live(s)?, records, is_in_the_way))
}

#[test]
fn the_updates_rollout_is_stopped_once_and_superseded_after_two_minutes() {
    let (w, it, known) = (&mut world(), &mut Undone::default(), records(Some("ecs-svc/2")));
    for (now, expected, writes) in [(1000, "wait 2 *roll the deployment ecs-svc/2 back.", 1), (1119, "wait 2 *", 0)] {
        stop_rollout(w.shows(rolling()).at(now), it, Some(&known), false).is(expected);
        assert_eq!(w.sent.len(), writes);
    }
    let rival = &mut it.clone();
    stop_rollout(w.shows(running([starting(3)])), rival, Some(&known), true).is("ok");
    assert_eq!(rival.unstoppable, None);
    stop_rollout(w.shows(rolling()).at(1120), it, Some(&known), false).is("ok");
    assert!(it.unstoppable.as_deref() == Some("ecs-svc/2") && w.sent.is_empty());
}

#[test]
fn a_rollout_that_ecs_does_not_list_yet_is_looked_for_from_the_first_try_on() {
    let (w, it, known) = (&mut world(), &mut Undone::default(), records(Some("ecs-svc/2")));
    w.shows(rolling()).refuses(ListServiceDeployments, "Service not found.");
    for (now, expected) in [(1060, "wait 2 *so as to stop it."), (1079, "wait 2 *"), (1080, "ok")] {
        w.at(now).run(it, |it, s| it.stop_rollout(s, live(s)?, Some(&known), false)).is(expected);
    }
}

#[test]
fn a_rollout_that_may_not_be_the_updates_first_is_never_stopped() {
    let twin = |created| running([starting(3).with("taskDefinition", "web:2").with("createdAt", created), starting(2)]);
    let (stopped, superseded, left) = ((true, false), (false, true), (false, false));
    for (service, records, is_in_the_way, expected) in [
        (rolling(), Some(records(None)), true, stopped),
        (rolling(), Some(records(None)), false, left),
        (rolling(), Some(records(Some("ecs-svc/9"))), true, superseded),
        (rolling(), None, true, superseded),
        (rolling(), None, false, left),
        (released(), Some(records(Some("ecs-svc/2"))), true, left),
        (running([starting(2).with("rolloutState", "FAILED")]), Some(records(Some("ecs-svc/2"))), true, superseded),
        (running([starting(3), starting(2)]), Some(records(None)), true, left),
        (twin(1061), Some(records(None)), true, superseded),
        (twin(1062), Some(records(None)), true, left),
    ] {
        let (w, it) = (&mut world(), &mut Undone::default());
        stop_rollout(w.shows(service), it, records.as_ref(), is_in_the_way).is(if expected.0 {
            "wait *"
        } else {
            "ok"
        });
        assert_eq!((!w.sent.is_empty(), it.unstoppable.is_some()), expected);
    }
}

fn rolling_back() -> World {
    let mut w = world();
    w.code_deploy().reversed();
    w
}

fn stop_shift(w: &mut World, it: &mut (Undone, Gates), records: Option<&Records>) -> Step {
    it.1.is_rollback = true;
    w.run(it, |(it, gates), s| it.stop_shift(s, live(s)?, records, gates))
}

#[test]
fn the_updates_queued_deployment_is_stopped_before_its_running_one_and_nobody_elses_is() {
    let w = &mut rolling_back();
    w.lists([marked(2, "InProgress", "up"), marked(3, "Queued", "up"), deployment(4, "Queued")]);
    stop_shift(w, &mut Default::default(), Some(&records(None))).is("wait 2 *d-3 to stop.");
    let it = &mut Default::default();
    stop_shift(w.denies(StopDeployment), it, None).is("ok");
    assert_eq!((w.sent.len(), it.0.unstoppable.as_deref()), (2, Some("d-2")));
    stop_shift(w.lists([undoing("d-2", deployment(3, "InProgress"))]), it, None).is("wait 4 *rollback d-3.");
}

#[test]
fn a_deployment_that_has_succeeded_is_noted_as_released() {
    for (status, released) in [("Succeeded", Some(("d-2".into(), "ecs-svc/1".into()))), ("Stopped", None)] {
        let (w, it) = (&mut rolling_back(), &mut Default::default());
        w.knows(undone_by("d-1", marked(2, status, "up")));
        stop_shift(w.shows(if released.is_some() { green() } else { blue() }), it, Some(&records(Some("d-2"))))
            .is("ok");
        assert_eq!(it.0.released, released);
    }
}

#[test]
fn the_release_of_a_twin_is_found_though_the_receipt_names_one_that_was_withdrawn() {
    let (w, it) = (&mut rolling_back(), &mut Default::default());
    w.knows(undone_by("d-1", marked(3, "Stopped", "up"))).lists([marked(2, "Succeeded", "up")]);
    stop_shift(w, it, Some(&records(Some("d-3")))).is("wait * the update's task set.");
    assert_eq!(it.0.released, Some(("d-2".into(), "ecs-svc/1".into())));
}

#[test]
fn after_the_updates_release_no_earlier_task_set_is_taken_for_the_live_one() {
    for (created, expected) in [(900, "wait * the update's task set."), (1500, "ok")] {
        let w = &mut rolling_back();
        w.knows(marked(2, "Succeeded", "up")).knows(deployment(7, "Succeeded").with("createTime", created));
        stop_shift(w.shows(serving([task_set(7)])), &mut Default::default(), Some(&records(Some("d-2")))).is(expected);
    }
}

#[test]
fn a_deployment_that_an_unsettled_update_may_have_started_is_looked_for_for_six_minutes() {
    let (w, unsettled) = (&mut rolling_back(), records(None));
    let look = |w: &mut World, records: &Records| stop_shift(w, &mut Default::default(), Some(records));
    look(w.lists([marked(3, "Failed", "other")]).at(1008), &unsettled).is("wait 2 Looking for a deployment*");
    look(w, &Records { receipt: Some(receipt("up")), ..records(None) }).is("ok");
    look(w, &Records { journal: Journal { settled: true, ..journal("up") }, receipt: None }).is("ok");
    look(w.at(1360), &unsettled).is("ok");
    look(w.at(1008).shows(green()).lists([marked(2, "Succeeded", "up")]), &unsettled).is("ok");
}

#[test]
fn a_group_out_of_reach_matters_only_if_the_update_deployed_through_it() {
    let w = &mut rolling_back();
    stop_shift(w.denies(GetDeploymentGroup).at(1360), &mut Default::default(), Some(&records(None))).is("ok");
    stop_shift(w, &mut Default::default(), Some(&records(Some("d-2")))).is("fail GetDeploymentGroup*");
}

#[test]
fn a_group_that_the_update_found_is_looked_for_afresh_until_reads_show_it() {
    let (w, it) = (&mut rolling_back(), &mut Default::default());
    w.errs(GetDeploymentGroup, "", "ApplicationDoesNotExistException", "no").on(ListApplications, json!({}));
    stop_shift(w, it, Some(&records(None))).is("wait 1 Looking for the update's deployment group.");
    w.on(GetDeploymentGroup, json!({ "deploymentGroupInfo": group_info() })).lists([marked(2, "InProgress", "up")]);
    stop_shift(w, it, Some(&records(None))).is("wait 2 *d-2 to stop.");
}

#[test]
fn traffic_that_the_updates_deployment_left_behind_fails_the_rollback_after_twenty_seconds() {
    let (w, it) = (&mut rolling_back(), &mut Default::default());
    w.shows(shifting()).target(target("Failed", 10, 2)).forwards(split(9, 1));
    stop_shift(w.lists([deployment(2, "Succeeded")]), it, None).is("wait 2 *how the last deployment ended.");
    stop_shift(w.lists([deployment(2, "InProgress")]), it, None).is("ok");
    stop_shift(w.lists([deployment(2, "Stopped")]), it, None).is("ok");
    stop_shift(w.lists([undone_by("d-3", marked(2, "Stopped", "up"))]), it, None).is("ok");
    w.lists([marked(2, "Stopped", "up")]);
    for (now, expected) in [(1000, "wait 4 *move back."), (1019, "wait 4 *"), (1020, "fail 10% of traffic*")] {
        stop_shift(w.at(now), it, None).is(expected);
    }
}

#[test]
fn a_history_that_lacks_the_release_in_front_does_not_rule_out_a_lost_deployment() {
    let find = |w: &mut World| w.ask(|s| find_rollout(s, live(s)?, &launch(), 0.0));
    let w = &mut world();
    find(w.shows(running([fleet(3)])).history([record(1, "SUCCESSFUL")])).is("wait *the latest deployments.");
    find(w.at(1363)).is("ok None");
    find(w.at(1005).history([record(3, "SUCCESSFUL"), record(2, "STOPPED")])).is("ok Some((ecs-svc/2, 1002.0))");
}

#[test]
fn only_a_history_that_is_refused_for_good_is_not_waited_for() {
    let find = |w: &mut World| w.shows(running([fleet(3)])).ask(|s| find_rollout(s, live(s)?, &launch(), 0.0));
    find(world().history([])).is("wait *the latest deployments.");
    find(world().answers(ListServiceDeployments, "ServiceNotFoundException")).is("wait *the latest deployments.");
    find(world().throttles(ListServiceDeployments)).is("wait *the latest deployments.");
    find(world().denies(ListServiceDeployments)).is("ok None");
    find(world().refuses(ListServiceDeployments, "Not supported.")).is("ok None");
}

#[test]
fn a_deployment_whose_revision_cannot_be_read_is_not_judged_before_the_service_shows_it() {
    let w = &mut world();
    w.shows(steady().event(1001, "scaled")).history([record(2, "IN_PROGRESS")]);
    w.ask(|s| find_rollout(s, live(s)?, &launch(), 0.0)).is("wait 2 *what the deployment ecs-svc/2 runs.");
}

#[test]
fn a_row_that_only_the_receipt_has_is_taken_as_written_with_its_earlier_value_lost() {
    let journal = Journal { wrote: "d".into(), launch: None, ..journal("up") };
    let mut records = Records { journal, receipt: Some(Receipt { answered: "dt".into(), ..deployed("up", "d-2") }) };
    assert!(!records.has_launched());
    records.mend_journal();
    assert_eq!((&*records.journal.wrote, &*records.journal.lost, records.has_launched()), ("dt", "t", true));
}
