//! Deadlines, pauses and trouble, around whichever machine runs.

use super::*;
use crate::failure::Code;
use crate::machine::{Decision, Outcome, Progress, decide, pause_or_give_up};
use crate::seen::Seen;

/// An update whose rollout is being followed.
pub fn under_way() -> (World, Progress) {
    let mut w = world();
    let mut progress = w.begin();
    w.owns(steady()).on(UpdateService, json!({ "service": rolling() })).invoke(&mut progress).is("wait 1");
    w.becomes(rolling());
    (w, progress)
}

#[test]
fn the_first_decision_is_a_look_that_changes_nothing() {
    let (w, progress) = (world(), &mut world().begin());
    assert_eq!(decide(&w.request, progress, &Seen::default(), 1000.0), Decision::Look(vec![place().look()]));
    assert_eq!(crate::machine::save(progress), crate::machine::save(&w.begin()));
}

#[test]
fn an_operation_starts_when_cloudformation_sent_it() {
    assert_eq!(Progress::new(&world().request, 1234.5678).started, 1234.567);
    assert_eq!([999.0, 1030.0].map(|now| Progress::new(&world().custom().request, now).started), [999.0, 1000.0]);
}

#[test]
fn deadlines_leave_time_to_clean_up_and_to_answer() {
    for (limit, timeout, cut_off, expected) in [
        (3300.0, None, None, (4000.0, 4240.0)),
        (150.0, None, None, (1100.0, 1120.0)),
        (3300.0, Some(10), None, (1600.0, 4240.0)),
        (3300.0, Some(99), Some(2000.0), (1970.0, 2000.0)),
    ] {
        let w = &mut world();
        w.wants("Rollout.TimeoutMinutes", timeout).request.time_limit = limit;
        let progress = Progress { cut_off, ..w.begin() };
        assert_eq!((progress.give_up_at(&w.request), progress.answer_by(&w.request)), expected);
    }
}

#[test]
fn no_pause_runs_past_a_deadline_and_only_work_under_way_goes_on_after_the_first() {
    let (w, following) = under_way();
    let pause = |progress: &Progress, now| pause_or_give_up(&w.request, progress, 500.0, now);
    assert_eq!([1000.0, 3990.0, 4000.0].map(|now| pause(&following, now)), [500.0, 10.0, 240.0].map(Outcome::Paused));
    assert!(matches!(pause(&following, 4240.0), Outcome::Failed(_)));
    let planning = Progress { note: "Busy.".into(), ..w.begin() };
    assert_eq!(pause(&planning, 3999.0), Outcome::Paused(1.0));
    assert_eq!(pause(&planning, 4000.0), Outcome::Failed(Failure::unstable("Gave up after 50 minutes. Busy.")));
    assert!(
        world().doing(Action::Create).begin().is_planning() && !world().doing(Action::Delete).begin().is_planning()
    );
}

#[test]
fn trouble_is_counted_until_a_step_gets_through_and_is_blamed_only_while_it_lasts() {
    let (mut w, mut progress) = under_way();
    for troubles in [1, 2] {
        w.throttles(DescribeServices).invoke(&mut progress).is("wait *");
        assert_eq!(progress.troubles, troubles);
    }
    let code = |progress: &Progress| match pause_or_give_up(&world().request, progress, 0.0, 5000.0) {
        Outcome::Failed(failure) => Some(failure.code),
        _ => None,
    };
    assert_eq!(code(&progress), Some(Code::Throttling));
    w.mends(DescribeServices).invoke(&mut progress).is("wait * 0 of 2*");
    assert_eq!(code(&progress), Some(Code::NotStabilized));
}

#[test]
fn polls_slow_down_for_a_minute_after_throttling_but_not_after_a_fault() {
    let (mut w, mut progress) = under_way();
    w.faults(DescribeServices).at(940).invoke(&mut progress).is("wait *");
    w.mends(DescribeServices).at(999).invoke(&mut progress).is("wait 2 *");
    w.throttles(DescribeServices).at(950).invoke(&mut progress).is("wait *");
    w.mends(DescribeServices).at(1009).invoke(&mut progress).is("wait 10 *");
    w.at(1010).invoke(&mut progress).is("wait 4 *");
    progress.throttled_at = Some(1010.0);
    w.crashes(5, 2).at(1060).history([]).invoke(&mut progress).is("wait 2 *so as to stop it.");
}

#[test]
fn a_verdict_survives_cleaning_up_that_runs_out_of_time() {
    let (mut w, mut progress) = under_way();
    w.crashes(5, 2).history([]).invoke(&mut progress).is("wait 2 *so as to stop it.");
    assert_eq!(progress.deployment(), Some("ecs-svc/2"));
    progress.cut_off = Some(1005.0);
    w.at(1005).invoke(&mut progress).is("fail web:2 failed 5 times: No image. Cleaning up had not finished: Waiting*");
}

#[test]
fn a_create_names_its_service_as_soon_as_it_exists() {
    let w = &mut world();
    let progress = &mut w.doing(Action::Create).begin();
    w.on(CreateService, json!({ "service": rolling() })).invoke(progress).is("wait 1 Creating*");
    assert_eq!((progress.service.as_deref(), progress.deployment()), (Some(ARN), Some("ecs-svc/2")));
    assert!(!progress.is_planning());
}

#[test]
fn each_throttled_poll_slows_the_next_ones_until_a_minute_has_passed_without_one() {
    let (mut w, mut progress) = under_way();
    for _ in 0..5 {
        w.throttles(DescribeServices).at(1010).invoke(&mut progress).is("wait *");
    }
    assert_eq!(progress.throttled_polls, 5);
    w.mends(DescribeServices).invoke(&mut progress).is("wait 20 *");
    w.at(1070).invoke(&mut progress).is("wait *");
    assert_eq!(progress.throttled_polls, 0);
    assert_eq!([0, 3, 99].map(crate::machine::pacing::share), [0.0, 12.0, 30.0]);
}
