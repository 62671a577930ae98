//! Saving progress, and reading what version 1 saved.

use super::*;
use crate::machine::change::Change;
use crate::machine::create::Phase;
use crate::machine::launch::Launching;
use crate::machine::progress::State;
use crate::machine::rollout::Purpose;
use crate::machine::watch::{Afterwards, Subject};
use crate::machine::writer::Writer;
use crate::machine::{Progress, load, save};

#[test]
fn progress_survives_being_saved_and_an_unknown_version_starts_afresh() {
    let (mut w, progress) = super::decide::under_way();
    let mut loaded = load(&save(&progress).with("version", "2"), &w.request).unwrap();
    assert_eq!(save(&loaded), save(&progress));
    w.becomes(released()).invoke(&mut loaded).is("ok");
    assert!(load(&save(&progress).with("version", 3), &w.request).is_none());
}

fn migrated(action: Action, first: Value) -> Progress {
    let saved = json!({ "version": 1, "progress": first.with("started", 900).to_string() });
    load(&saved, &world().doing(action).request).unwrap()
}

fn writer(first: Value) -> Writer {
    match migrated(Action::Update, first).state {
        State::Change(Change::Update(update)) => update.writer,
        State::Change(Change::RollBack(rollback)) => rollback.writer,
        other => panic!("{other:?}"),
    }
}

fn first(stage: &str) -> Value {
    let watch = json!({ "id": "id", "since": 950, "ours": true, "runs": "web:2", "replaced": "web:1", "count": 3 });
    json!({ "stage": stage, "rollback": false, "watch": watch, "failure": Failure::unstable("Broken.") })
}

fn subject(first: Value) -> Subject {
    migrated(Action::Update, first).watch().unwrap().subject.clone()
}

#[test]
fn a_version_1_rollout_is_still_followed() {
    for (rollback, ours, expected) in [(false, true, (Purpose::Update, 0.0)), (true, false, (Purpose::RollBack, 900.0))]
    {
        let Subject::Rollout(it) = subject(first("Rollout").with("rollback", rollback).with("watch.ours", ours)) else {
            panic!("no rollout")
        };
        assert_eq!(((it.purpose, it.toll.since), it.ours, it.runs.as_deref()), (expected, ours, Some("web:2")));
    }
}

#[test]
fn a_version_1_shift_is_still_followed() {
    let saved = first("Shift").with("group", json!(group(1, 2))).with("rollback", true).with("watch.code_deploy", true);
    let saved = saved.with("watch.task_set", "set").with("watch.casualties.count", 4);
    let Subject::Shift(it) = subject(saved) else { panic!("no shift") };
    assert_eq!((&*it.id, it.group, it.is_rollback, it.since, &*it.replaced), ("id", group(1, 2), true, 950.0, "web:1"));
    assert_eq!((it.runs.as_deref(), it.task_set.as_deref()), (Some("web:2"), Some("set")));
    assert_eq!((it.count, it.toll.casualties.count), (Some(3), 4));
}

#[test]
fn a_version_1_stop_goes_on() {
    let withdrawing = first("Shift").with("watch.withdrawing", true);
    for (saved, afterwards) in [(first("Abandon"), Afterwards::Fail), (withdrawing, Afterwards::RetryIfQueued)] {
        assert!(matches!(subject(saved), Subject::Abandoned(it) if it.afterwards == afterwards));
    }
}

#[test]
fn a_version_1_write_in_doubt_stays_in_doubt_and_a_count_is_waited_for_again() {
    let planning = first("Plan").with("journal", json!(journal(ME))).with("learnt.applied", "dg");
    let it = writer(planning.clone());
    assert_eq!((it.launching, it.books.journal), (Launching::Intended(launch()), Some(journal(ME))));
    assert!(it.in_doubt && it.undoes.is_none() && it.learnt.applied == "dg");
    assert_eq!(writer(planning.clone().with("unsure_since", 950)).launching, Launching::InDoubt(launch(), 970.0));
    assert_eq!(writer(planning.clone().with("stage", "Scale")).learnt.applied, "g");
    let it = writer(planning.with("rollback", true));
    assert!(it.undoes.is_some() && it.books.journal.is_none());
}

#[test]
fn a_version_1_create_or_replacement_goes_on_in_its_phase() {
    let starting = migrated(Action::Create, first("Rollout").with("service", ARN).with("watch.ours", false));
    assert!(matches!(&starting.watch().unwrap().subject, Subject::Rollout(it) if it.toll.since == 0.0));
    let replacing = migrated(Action::Update, first("Delete").with("replacing", true).with("replacement_count", 7));
    let create = replacing.creation().unwrap();
    assert!(matches!(create.phase, Phase::Discarding(_)) && create.replaces == Some(Some(7)));
}

/// A stamp that came back a hair later would make every view look stale.
#[test]
fn times_come_back_from_a_context_to_the_last_bit() {
    let request = world().request;
    for step in 0..1000 {
        let time = 1_798_315_291.0 + f64::from(step) / 999.0;
        let progress = Progress { started: time, ..Progress::new(&request, 0.0) };
        assert_eq!(load(&save(&progress), &request).unwrap().started, time);
    }
}
