//! The scene and the pacing: time limits, places, and being overtaken.

use super::*;
use crate::machine::pacing::{again, back_off, poll};

#[test]
fn polls_are_quick_for_a_minute_and_then_follow_how_soon_the_end_can_come() {
    assert_eq!([1.9, 2.0, 59.0, 60.0].map(|age| poll(age, 99.0)), [2.0, 4.0, 4.0, 15.0]);
    assert_eq!([0.0, 7.5].map(|quiet| poll(60.0, quiet)), [5.0, 8.0]);
    assert_eq!([0.0, 12.0, 600.0].map(again), [1.0, 3.0, 15.0]);
}

#[test]
fn back_off_doubles_up_to_a_ceiling_and_spreads_over_its_upper_part() {
    for (troubles, yet_to_write, ceiling) in [(1, true, 2.0), (9, true, 4.0), (9, false, 16.0)] {
        let shares: Vec<_> = (0..60).map(|it| back_off(&it.to_string(), troubles, yet_to_write) / ceiling).collect();
        assert!(shares.iter().all(|share| (0.4..=1.0).contains(share)));
        assert!(shares.iter().any(|share| *share < 0.5) && shares.iter().any(|share| *share > 0.9));
    }
}

#[test]
fn a_wait_fits_only_if_it_ends_before_the_deadline() {
    let w = &mut world();
    assert!(w.holds(|s| s.allowance().holds(2999.0) && !s.allowance().holds(3000.0) && !s.is_late()));
    assert!(w.at(4000).holds(|s| s.allowance().holds(0.0) && s.is_late()));
}

#[test]
fn patience_ends_with_its_span_or_with_half_of_the_time_that_was_left() {
    for (now, span, expected) in [(1219, 20.0, true), (1220, 20.0, false), (2599, 9e3, true), (2600, 9e3, false)] {
        assert_eq!(world().at(now).holds(|s| s.is_patient(1200.0, span)), expected, "{now}");
    }
}

#[test]
fn a_short_arn_is_looked_for_in_the_templates_clusters() {
    let w = &mut world();
    assert!(w.wants("Cluster", "new").holds(|s| s.places() == [place()]));
    w.request.physical_id = SHORT_ARN.into();
    assert!(w.holds(|s| s.places() == [place(), Place::new("new", "web")]));
    assert!(w.doing(Action::Delete).holds(|s| s.places() == [Place::new("new", "web")]));
}

fn look(w: &mut World, tags: Tags) -> Step<bool> {
    w.shows(steady().tagged(tags)).ask(|s| Ok(s.service()?.is_some()))
}

#[test]
fn an_update_is_overtaken_by_a_record_of_a_later_request() {
    let sent = |operation, started| noted(Journal { started, ..journal(operation) });
    look(world().custom(), sent("other", 1001.0)).is("overtaken");
    look(world().custom(), Receipt { started: 1001.0, ..receipt("other") }.to_tags()).is("overtaken");
    look(world().custom(), sent("other", 1000.0)).is("ok true");
    look(world().custom(), sent("other", 999.0)).is("ok true");
    look(world().custom(), sent(ME, 1001.0)).is("ok true");
    look(world().custom().doing(Action::Delete), sent("other", 1001.0)).is("ok true");
}

#[test]
fn without_cloudformations_time_only_its_own_rollback_or_a_successor_that_names_it_overtakes() {
    let later = Journal { started: 1001.0, ..journal("other") };
    look(&mut world(), noted(later.clone())).is("ok true");
    look(world().reversed(), noted(later.clone())).is("overtaken");
    look(&mut world(), noted(Journal { past: vec![ME.into()], ..journal("other") })).is("overtaken");
    look(&mut world(), noted(Journal { past: vec!["third".into()], ..later })).is("ok true");
}

#[test]
fn a_journal_is_reversed_until_a_rollback_of_it_has_settled() {
    for (undoes, settled, expected) in [("up", true, false), ("up", false, true), ("older", true, true)] {
        let mut tags = noted(journal("up"));
        tags.extend(Receipt { undoes: Some(undoes.into()), settled, ..receipt("back") }.to_tags());
        assert_eq!(world().reversed().holds(|s| s.reversed_journal(&tags) == Some(journal("up"))), expected);
        assert!(world().holds(|s| s.reversed_journal(&tags).is_none()));
    }
}

#[test]
fn log_options_of_both_templates_are_secret() {
    let (w, path) = (&mut world(), "ServiceConnectConfiguration.LogConfiguration.Options.token");
    w.had(path, "old-secret-value").wants(path, "new-secret-value");
    assert!(!w.request.secrets().scrub("old-secret-value new-secret-value").contains("secret-value"));
}

#[test]
fn a_request_that_is_overtaken_by_one_of_the_same_second_is_still_answered() {
    let undoing = |started| Receipt { started, undoes: Some(ME.into()), ..receipt("other") }.to_tags();
    look(world().custom(), undoing(1000.0)).is("fail A later operation has taken over this service.");
    look(world().custom(), undoing(1001.0)).is("overtaken");
}

#[test]
fn a_receipt_stands_in_for_a_journal_that_an_earlier_one_has_overwritten() {
    let w = &mut world();
    let receipt = Receipt { edit: w.request.edit(), started: 950.0, ..receipt("up") };
    w.reversed();
    for (started, expected) in [(900.0, Some("up")), (960.0, None)] {
        let mut tags = noted(Journal { edit: "other".into(), started, ..journal("late") });
        tags.extend(receipt.to_tags());
        let found = w.ask(|s| Ok(s.reversed_journal(&tags))).unwrap();
        assert_eq!(found.as_ref().map(|it| &*it.operation), expected);
    }
}
