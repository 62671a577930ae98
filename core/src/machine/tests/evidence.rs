//! The fence, the prior records and the evidence: whether a view is fresh.

use super::*;
use crate::machine::evidence::Evidence;
use crate::machine::fence::{Fence, is_gone};
use crate::machine::prior::Prior;
use crate::seen::Sight;

fn pass(fence: &mut Fence, s: &Scene) -> Step {
    fence.pass(s, sight(s)?)
}

#[test]
fn a_fence_is_written_and_passed_once_it_is_read_back() {
    let (w, fence) = (&mut world(), &mut Fence::Down);
    w.shows(steady()).step(fence, pass).is("reread");
    assert_eq!(Flag::from_tags(&w.tags()).map(|it| (it.operation, it.discarding)), Some((ME.into(), false)));
    w.step(fence, pass).is("ok");
    assert!(matches!(fence, Fence::Passed { .. }) && !fence.is_impossible() && w.sent.is_empty());
    w.step(fence, pass).is("ok");
    w.shows(steady()).at(1008).step(fence, pass).is("wait 2 *latest tags.");
}

#[test]
fn a_fence_is_not_raised_on_a_view_that_a_slow_look_up_has_left_behind() {
    for (read_at, writes) in [(1000.0, 0), (1001.0, 1)] {
        let w = &mut world();
        let pass = |fence: &mut Fence, s: &Scene| fence.pass(s, &Sight { read_at, ..sight(s)?.clone() });
        w.shows(steady()).at(1006).step(&mut Fence::Down, pass).is("reread");
        assert_eq!(w.sent.len(), writes);
    }
}

#[test]
fn a_fence_that_does_not_show_is_written_again_at_every_fourth_look() {
    let (w, fence) = (&mut world(), &mut Fence::Down);
    w.shows(steady()).lagging().step(fence, pass).is("reread");
    for writes in [0, 0, 0, 1, 0] {
        w.at(1012).step(fence, pass).is("wait 3 *latest tags.");
        assert_eq!(w.sent.len(), writes);
    }
}

#[test]
fn an_earlier_fence_does_not_vouch_for_a_write_five_seconds_later() {
    let (w, fence) = (&mut world(), &mut Fence::Down);
    let afresh = |fence: &mut Fence, s: &Scene| fence.pass_afresh(s, sight(s)?);
    w.shows(steady()).run(fence, afresh).is("ok");
    w.at(1005).step(fence, afresh).is("ok");
    let first = w.tags();
    w.at(1006).step(fence, afresh).is("reread");
    w.shows(steady().tagged(first)).step(fence, afresh).is("wait *");
}

#[test]
fn a_service_that_cannot_hold_a_fence_goes_on_without() {
    let cases =
        [(steady().tagged(user_tags(50)), Fence::NoRoom), (steady().with("serviceArn", SHORT_ARN), Fence::Refused)];
    for (service, expected) in cases {
        let (w, mut fence) = (&mut world(), Fence::Down);
        w.shows(service).run(&mut fence, pass).is("ok");
        assert!(fence == expected && fence.is_impossible());
    }
}

#[test]
fn a_view_with_no_room_is_not_believed_if_ecs_takes_the_fence() {
    let (w, fence) = (&mut world(), &mut Fence::Down);
    w.shows(steady().tagged(user_tags(50))).lagging().step(fence, pass).is("reread");
    assert!(matches!(fence, Fence::Raised { .. }));
}

#[test]
fn a_refused_fence_is_tried_for_six_minutes_and_a_denied_one_once() {
    let (w, fence) = (&mut world(), &mut Fence::Down);
    w.shows(steady()).throttles(TagResource).step(fence, pass).is("trouble");
    w.denies(TagResource).step(&mut Fence::Down, pass).is("again");
    w.refuses(TagResource, "full").step(fence, pass).is("wait 1 Looking again, since *full");
    let late = || Fence::Raised { nonce: "n".into(), since: 1000.0, misses: 3 };
    w.at(1008).step(&mut late(), pass).is("wait 2 Looking again*");
    w.at(1359).step(&mut late(), pass).is("wait 15 Looking again*");
    *fence = late();
    w.at(1360).step(fence, pass).is("again");
    assert_eq!(*fence, Fence::Refused);
}

#[test]
fn a_service_is_gone_only_if_ecs_will_not_tag_it() {
    let gone = |s: &Scene| is_gone(s, ARN);
    world().ask(gone).is("ok false");
    world().refuses(TagResource, "at most 50 tags").ask(gone).is("ok false");
    world().refuses(TagResource, "not found").ask(gone).is("ok true");
    world().throttles(TagResource).ask(gone).is("trouble");
}

fn prior(journal: Journal, receipt: Receipt) -> Prior {
    let tags = noted(journal).into_iter().chain(receipt.to_tags()).collect();
    world().ask(|s| Ok(Prior::of(s, &tags))).unwrap()
}

#[test]
fn an_earlier_write_is_unanswered_until_a_settled_receipt_speaks_of_it() {
    let summary = |prior: Prior| (prior.unanswered, prior.at);
    assert_eq!(summary(prior(journal("up"), receipt("up"))), (false, 950.0));
    assert_eq!(summary(prior(journal("up"), receipt("older"))), (true, 1000.0));
    assert!(prior(journal("up"), Receipt { settled: false, ..receipt("up") }).unanswered);
    assert!(!prior(journal("up"), Receipt { undoes: Some("up".into()), ..receipt("back") }).unanswered);
    assert!(!prior(Journal { wrote: "T".into(), ..journal("up") }, receipt("older")).unanswered);
    assert!(!prior(journal(ME), receipt("older")).unanswered);
}

#[test]
fn a_view_is_held_against_the_last_receipts_mark() {
    let judge = |prior: &Prior, service| world().shows(service).ask(|s| prior.judge(s, sight(s)?));
    let prior = Prior { mark: mark(released()), ..Prior::default() };
    judge(&prior, steady()).is("ok Behind");
    judge(&prior, released()).is("ok CaughtUp");
    judge(&prior, released().with("desiredCount", 9)).is("ok Unsure");
    judge(&prior, running([fleet(3)])).is("ok CaughtUp");
    judge(&Prior { unanswered: true, ..Prior::default() }, steady()).is("ok Unsure");
    let from_a_reply = |s: &Scene| prior.judge(s, &Sight { is_current: true, ..sight(s)?.clone() });
    world().shows(steady()).ask(from_a_reply).is("ok CaughtUp");
}

#[test]
fn a_view_of_the_task_set_that_our_deployment_replaced_is_behind() {
    let prior = Prior { shift: Some(("d-2".into(), "ecs-svc/1".into())), ..Prior::default() };
    let cases =
        [(blue(), "Succeeded", "ok Behind"), (blue(), "Failed", "ok CaughtUp"), (green(), "Succeeded", "ok CaughtUp")];
    for (service, status, expected) in cases {
        world().shows(service).knows(ours(2, status)).ask(|s| prior.judge(s, sight(s)?)).is(expected);
    }
}

#[test]
fn a_view_of_a_task_set_that_the_last_rollback_saw_rolled_back_cannot_be_vouched_for() {
    let judge = |undoes: Option<&str>, service| {
        let receipt = Receipt { undoes: undoes.map(String::from), withdrawn: vec!["d-2".into()], ..receipt("up") };
        let prior = prior(journal("up"), receipt);
        world().shows(service).ask(|s| prior.judge(s, sight(s)?))
    };
    judge(Some("up"), green()).is("ok Unsure");
    judge(Some("up"), blue()).is("ok CaughtUp");
    judge(None, green()).is("ok CaughtUp");
}

#[test]
fn a_view_is_vouched_for_behind_a_fence_once_it_has_caught_up() {
    let vouch = |it: &mut Evidence, s: &Scene| it.vouch(s, sight(s)?);
    let (w, evidence) = (&mut world(), &mut Evidence::default());
    w.shows(steady().tagged(Receipt { mark: mark(released()), ..receipt("up") }.to_tags()));
    w.at(1008).run(evidence, vouch).is("wait 2 *as it was last written.");
    w.becomes(released()).run(evidence, vouch).is("ok true");
    evidence.start_afresh();
    assert!(evidence.prior.is_none() && evidence.fence == Fence::Down);

    w.shows(steady().tagged(user_tags(50))).run(evidence, vouch).is("ok false");
    evidence.start_afresh();
    assert_eq!(evidence.fence, Fence::NoRoom);
}

#[test]
fn a_receipt_only_ever_raises_the_bar() {
    let mut evidence = Evidence::default();
    evidence.learn(&Receipt { mark: mark(released()), base: Some("base".into()), ..deployed(ME, "d-2") });
    evidence.learn(&Receipt { mark: mark(steady()), filed: 1.0, ..receipt(ME) });
    let expected =
        Prior { mark: mark(released()), shift: Some(("d-2".into(), "base".into())), at: 950.0, ..Prior::default() };
    assert_eq!((evidence.stamp(), &evidence.prior), (1002.0, &Some(expected)));

    let check = |service, is_current| {
        world().shows(service).ask(|s| evidence.clone().check_stamp(s, &Sight { is_current, ..sight(s)?.clone() }))
    };
    check(steady(), false).is("wait 1 *");
    check(steady(), true).is("ok");
    check(released(), false).is("ok");
    world().at(1309).ask(|s| evidence.be_patient(s)).is("wait 15 *");
    world().at(1310).ask(|s| evidence.be_patient(s)).is("ok");
}

#[test]
fn a_view_in_which_our_deployment_has_been_displaced_is_later_even_with_the_same_stamp() {
    let other = mark(steady()).map(|mark| crate::view::Mark { state: "other".into(), ..mark });
    for (rollout, freshness) in [(None, "ok Unsure"), (Some("ecs-svc/undone"), "ok CaughtUp")] {
        let prior = Prior { mark: other.clone(), rollout: rollout.map(String::from), ..Prior::default() };
        world().shows(steady()).ask(|s| prior.judge(s, sight(s)?)).is(freshness);
    }
}

#[test]
fn a_view_from_before_an_earlier_view_is_waited_out() {
    let evidence = &mut Evidence::default();
    let mut check = |service| world().shows(service).step(evidence, |it, s| it.check_stamp(s, sight(s)?));
    check(steady().event(990, "steady")).is("ok");
    check(steady()).is("wait 1 *");
    check(steady().event(990, "steady")).is("ok");
}
