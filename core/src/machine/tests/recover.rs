//! Picking up what an earlier attempt or another delivery has begun.

use super::update::*;
use super::*;
use crate::machine::update::Update;

#[test]
fn a_count_in_doubt_is_sent_again_only_if_it_has_not_moved() {
    for (count, expected, writes) in [(2, "trouble", 1), (9, DONE, 0), (5, "wait 1", 0)] {
        let (mut w, mut it) = leading_to(steady());
        w.wants_only("DesiredCount", 5).faults(UpdateService).run(&mut it, step).is("trouble");
        w.becomes(steady().with("desiredCount", count)).run(&mut it, step).is(expected);
        assert_eq!(w.writes().len(), writes);
    }
    let (mut w, mut it) = leading_to(steady());
    w.wants_only("DesiredCount", 5).throttles(UpdateService).run(&mut it, step).is("trouble");
    w.becomes(steady().with("desiredCount", 9)).run(&mut it, step).is("trouble");
}

#[test]
fn an_unanswered_write_is_looked_for_before_it_is_sent_again() {
    for (is_forced, until) in [(false, 1005), (true, 1020)] {
        let (mut w, mut it) = leading_to(rolling());
        w.wants("ForceNewDeployment", is_forced.then(force)).faults(UpdateService).run(&mut it, step).is("trouble");
        let crashed = &mut Update::default();
        w.run(crashed, step).is(LOOKING);
        for it in [&mut it, crashed] {
            w.at(until - 1).run(it, step).is(LOOKING);
            w.at(until).run(it, step).is("trouble");
            assert_eq!(w.writes(), [UpdateService]);
        }
    }
}

#[test]
fn a_deployment_that_an_unanswered_write_started_is_taken_up_as_ours() {
    let (mut w, mut it) = leading_to(rolling());
    w.wants("ForceNewDeployment", force()).faults(UpdateService).run(&mut it, step).is("trouble");
    w.becomes(rolling()).run(&mut it, step).is("wait 2 0 of 2*");
    assert!(is_ours(&it) && w.writes().is_empty());
    assert_eq!((w.receipt().deployment.as_deref(), w.receipt().base), (Some("ecs-svc/2"), None));
    w.becomes(released()).run(&mut it, step).is(DONE);
    assert!(w.receipt().settled && w.receipt().mark == mark(released()) && w.writes().is_empty());
}

#[test]
fn a_deployment_that_appears_while_ours_is_known_unsent_is_followed_but_not_ours() {
    let (mut w, mut it) = leading_to(rolling());
    w.throttles(UpdateService).run(&mut it, step).is("trouble");
    w.becomes(rolling()).run(&mut it, step).is("wait 2 0 of 2*");
    assert!(!is_ours(&it) && w.sent.is_empty());
}

#[test]
fn a_second_delivery_follows_the_deployment_on_the_receipt_even_after_ecs_has_rolled_it_back() {
    let (mut w, mut it) = leading_to(rolling());
    w.run(&mut it, step).is("wait 1");
    fresh(&mut w).is(STALE);
    fresh(w.becomes(steady().event(1100, "steady state"))).is("fail ECS rolled the service back to web:1.");
    assert_eq!(w.sent, []);
}

#[test]
fn a_deployment_that_has_left_the_service_is_dated_by_its_record_and_not_by_the_mark() {
    let (mut w, _) = leading_to(rolling());
    let theirs = running([fleet(3)]).event(1050, "steady state");
    let receipt = Receipt { mark: mark(theirs.clone()), ..deployed(ME, "ecs-svc/2") };
    w.becomes(theirs).tagged(noted(journal(ME))).tagged(receipt.to_tags()).history([record(2, "STOPPED")]);
    fresh(&mut w).is("fail *superseded by ecs-svc/3, which runs web:3.");
}

#[test]
fn a_second_delivery_keeps_to_the_revision_that_the_first_pinned() {
    let (mut w, mut it) = leading_to(rolling());
    w.wants("TaskDefinition", "web").tagged(noted(Journal { put: [('t', json!("web:2"))].into(), ..journal(ME) }));
    w.run(&mut it, step).is(LOOKING);
    w.at(1005).run(&mut it, step).is("wait 1");
    assert!(w.input(UpdateService)["taskDefinition"].text().ends_with("web:2"));
}

#[test]
fn an_unanswered_create_deployment_is_found_by_its_marker_even_if_it_has_ended() {
    let (mut w, mut it) = code_deploy();
    w.wants("PlatformVersion", "1.3.0").faults(CreateDeployment).run(&mut it, step).is("trouble");
    let crashed = &mut Update::default();
    w.run(crashed, step).is(LOOKING);
    w.at(1019).run(crashed, step).is(LOOKING);
    w.lists([ours(2, "Succeeded")]).run(&mut it, step).is("wait * Waiting for ECS to show the task set of d-2*");
    assert_eq!((w.receipt().deployment.as_deref(), w.receipt().base.as_deref()), (Some("d-2"), Some("ecs-svc/1")));
    w.becomes(green()).run(&mut it, step).is(DONE);
    assert_eq!(w.writes(), []);
}

#[test]
fn a_twins_deployment_is_followed_rather_than_repeated() {
    let (mut w, mut it) = code_deploy();
    w.lists([ours(2, "InProgress")]).run(&mut it, step).is("wait 2 CodeDeploy is running the deployment d-2.");
    let (mut w, mut it) = code_deploy();
    w.throttles(CreateDeployment).run(&mut it, step).is("trouble");
    w.lists([ours(2, "Succeeded")]).becomes(green()).run(&mut it, step).is(DONE);
    assert_eq!(w.receipt().deployment.as_deref(), Some("d-2"));
}

#[test]
fn a_deployment_that_the_journal_has_lost_is_followed_although_its_values_are_live() {
    for (operation, expected) in [(ME, "wait * CodeDeploy is running the deployment d-2."), ("other", DONE)] {
        let (mut w, mut it) = code_deploy();
        w.knows(marked(2, "InProgress", operation)).becomes(serving([task_set(2), task_set(1)]));
        w.run(&mut it, step).is(expected);
        assert_eq!(w.writes(), []);
    }
}

#[test]
fn a_settled_receipt_binds_a_second_delivery_unless_a_failure_settled_it() {
    for (failed, writes) in [(false, 0), (true, 1)] {
        let (mut w, _) = leading_to(steady());
        let journal = Journal { wrote: "g".into(), launch: None, ..journal(ME) };
        let receipt = Receipt { failed, mark: mark(steady()), ..receipt(ME) };
        fresh(w.wants_only(GRACE_PERIOD, 30).tagged(noted(journal)).tagged(receipt.to_tags())).is(DONE);
        assert_eq!(w.writes().len(), writes);
    }
}

#[test]
fn a_settled_journal_keeps_a_second_delivery_from_writing_over_a_later_change() {
    for (settled, sent) in [(true, false), (false, true)] {
        let (mut w, _) = leading_to(steady());
        let journal = Journal { wrote: String::new(), launch: None, settled, ..journal(ME) };
        fresh(w.wants_only(GRACE_PERIOD, 30).tagged(noted(journal))).is(DONE);
        assert_eq!(w.writes().len(), usize::from(sent));
    }
}

#[test]
fn a_second_delivery_waits_for_a_settled_count_and_never_sends_it() {
    let five = |running| steady().with("desiredCount", 5).with("runningCount", running);
    let (mut w, mut it) = leading_to(five(2));
    w.wants_only("DesiredCount", 5).run(&mut it, step).is("wait 1");
    fresh(&mut w).is("wait 2 *the new count.");
    fresh(w.becomes(five(2))).is("wait 2 2 of 5 tasks are running.");
    fresh(w.becomes(five(5))).is(DONE);
    assert_eq!(w.sent, []);
}

#[test]
fn a_journal_is_not_rewritten_from_a_view_that_cannot_be_vouched_for() {
    let (mut w, mut it) = leading_to(steady());
    w.tagged(Receipt { mark: mark(steady()), ..receipt("earlier") }.to_tags());
    w.wants_only(GRACE_PERIOD, 30).faults(UpdateService).run(&mut it, step).is("trouble");
    w.becomes(steady().with("healthCheckGracePeriodSeconds", 7)).run(&mut it, step).is(STALE);
    assert!(w.journal().was.is_empty());
}

#[test]
fn a_lost_deployment_that_no_listing_shows_is_found_by_its_task_set() {
    let (mut w, mut it) = code_deploy();
    w.faults(CreateDeployment).run(&mut it, step).is("trouble");
    w.knows(ours(2, "InProgress")).becomes(green()).at(1030).run(&mut it, step).is("wait * CodeDeploy is running*");
}
