//! What a stack rollback reverts: only what the update put there, to what was live before it.

use super::changes::{overlay, reads_back_as, touched};
use super::outcome::{Change, Fate, Plan, Stages};
use super::overwritten::with_family;
use super::situation::Situation;
use crate::arn::is_bare_family;
use crate::json::JsonExt;
use crate::model::Controller;
use crate::policy::{ROWS, Removal, Route, Row, Source};
use crate::properties::Properties;
use crate::records::Journal;
use serde_json::Value;

const STRATEGY: &str = "DeploymentConfiguration.Strategy";
const UNRECORDED: &str = "the earlier value is not on record";

pub(super) fn changes(situation: &Situation, journal: Option<&Journal>, notes: &mut Vec<String>) -> Vec<Change> {
    let Situation { previous: undone, desired: restored, live, .. } = situation;
    let is_on_code_deploy = [live.controller(), restored.controller()] == [Controller::CodeDeploy; 2];
    let rows = written(undone, restored, journal).into_iter();
    rows.map(|row| {
        let (old, new, now) = (undone.meaning().get(row.path), restored.meaning().get(row.path), live.get(row.path));
        let exchanged = situation.learnt.exchanged.clone().filter(|_| row.path == "TaskDefinition");
        let (traced, replaced) = exchanged.map(|(put, was)| (Value::from(put), Value::from(was))).unzip();
        let saved = replaced.as_ref().or_else(|| journal?.was.get(&row.code));
        // A crowded journal gives up what was put, which follows from what was live.
        let derived = saved.map_or_else(|| old.clone(), |was| overlay(row, new, old, was));
        let put = traced.as_ref().or_else(|| journal?.put.get(&row.code)).unwrap_or(&derived);
        let was = saved.unwrap_or(new);
        let was = &if row.path == "TaskDefinition" { with_family(was, new) } else { was.clone() };
        let is_side_effect = journal.is_some_and(|journal| journal.put.get(&row.code) == Some(&Value::Null));
        let target = match row.path {
            "TaskDefinition" => situation.revision_of(was),
            _ => overlay(row, put, was, now),
        };
        let is_lost = replaced.is_none() && journal.is_some_and(|journal| journal.lost.contains(row.code));
        let is_unrecorded = is_lost || (replaced.is_none() && journal.is_none());
        // The old template's revision may have any image, and not the pipeline's.
        let is_shared = undone.keeps_images() || restored.keeps_images();
        let is_unknown = is_bare_family(was.text()) || (is_shared && is_unrecorded);
        let from_template = || from_template(row);
        let fate = if is_side_effect {
            side_effect_fate(situation, journal, row, was)
        } else if is_unrecorded && restored.is_externally_managed(row.path) {
            // The old template's value was never meant to be live.
            notes.push(stays(row));
            Fate::LeftAlone
        } else if *now == target || now == was {
            // Another delivery, or an attempt that crashed, may have put it there, and this answer may be the one heard.
            notes.extend(is_lost.then(from_template));
            Fate::AlreadyLive
        } else if was.is_null() && row.removal == Removal::Keep {
            notes.extend(is_unrecorded.then(|| stays(row)));
            Fate::LeftAlone
        } else if !is_ours(row, was, put, now, journal.is_some()) {
            let reason = if is_lost || (row.path == "TaskDefinition" && is_shared && is_unrecorded) {
                UNRECORDED
            } else {
                "it no longer has the value that the update wrote"
            };
            notes.push(format!("{} stays as it is: {reason}.", row.path));
            Fate::LeftAlone
        } else if row.path == "NetworkConfiguration" && is_on_code_deploy && !super::appspec::can_carry(&target) {
            notes.push("NetworkConfiguration stays as it is: CodeDeploy cannot go back to no security group.".into());
            Fate::LeftAlone
        } else if row.path == "TaskDefinition" && is_unknown {
            notes.push("TaskDefinition stays as it is: the revision that was replaced is not on record.".into());
            Fate::LeftAlone
        } else {
            notes.extend(is_lost.then(from_template));
            Fate::Write
        };
        Change { row, old: old.clone(), new: new.clone(), live: now.clone(), target, route: Route::Handler, fate }
    })
    .collect()
}

/// The rows that the update has written, or without a journal may have, and that a rollback can write back.
fn written(undone: &Properties, restored: &Properties, journal: Option<&Journal>) -> Vec<&'static Row> {
    let mut rows: Vec<_> = match journal {
        Some(journal) => ROWS.iter().filter(|row| journal.has_written(row)).collect(),
        // Properties that were refused never led to a write.
        None if undone.check().is_err() => Vec::new(),
        None => touched(undone, restored).filter(|row| !undone.is_externally_managed(row.path)).collect(),
    };
    rows.retain(|row| {
        row.source != Source::Nowhere && !matches!(row.route(Controller::Ecs), Route::Replace | Route::Tagging)
    });
    rows
}

pub(super) fn from_template(row: &Row) -> String {
    format!("{} goes back to the template's value: the live one is not on record.", row.path)
}

/// What a finished rollback cannot have restored, for an answer that has not seen it plan.
pub fn unrestorable(undone: &Properties, restored: &Properties, journal: Option<&Journal>) -> Vec<String> {
    let note = |row: &Row| {
        let declared = restored.meaning().get(row.path);
        if restored.is_externally_managed(row.path) || (declared.is_null() && row.removal == Removal::Keep) {
            return Some(stays(row));
        }
        // ECS's history may have told the rollback which revision was replaced.
        let is_unnamed = is_bare_family(declared.text()) || undone.keeps_images() || restored.keeps_images();
        (row.path == "TaskDefinition" && is_unnamed).then(|| may_differ(row))
    };
    match journal {
        Some(journal) => ROWS.iter().filter(|row| journal.lost.contains(row.code)).map(may_differ).collect(),
        None => written(undone, restored, None).into_iter().filter_map(note).collect(),
    }
}

fn may_differ(row: &Row) -> String {
    format!("{} may not be as it was: {UNRECORDED}.", row.path)
}

fn stays(row: &Row) -> String {
    format!("{} stays as it is: {UNRECORDED}.", row.path)
}

/// The controller may have changed since the update, and a refusal would wedge the stack.
pub(super) fn leave_unwritable(stages: Stages, plan: &mut Plan) {
    let is_barred = |it: &&mut Change| it.is_pending() && it.route == Route::Refused && stages.from == stages.to;
    for change in plan.changes.iter_mut().filter(is_barred) {
        change.fate = Fate::LeftAlone;
        let (path, controller) = (change.row.path, stages.from);
        plan.notes.push(format!("{path} stays as it is: it cannot be changed under the {controller} controller."));
    }
}

/// A value that ECS dropped or filled in. It goes back if it differs now, or would once the rest has.
fn side_effect_fate(situation: &Situation, journal: Option<&Journal>, row: &Row, was: &Value) -> Fate {
    let live = situation.live;
    // A strategy brings a bake time of its own, unless one has been set.
    let saved = journal.and_then(|journal| journal.was.get(&crate::policy::row(STRATEGY).code));
    let is_strategy_back = live.get(STRATEGY) == saved.unwrap_or(situation.desired.meaning().get(STRATEGY));
    let would_change = row.path.ends_with("BakeTimeInMinutes") && !is_strategy_back;
    if was == live.get(row.path) && !would_change { Fate::AlreadyLive } else { Fate::Write }
}

/// Whether the live value is still the one that the update wrote.
fn is_ours(row: &Row, was: &Value, put: &Value, live: &Value, journaled: bool) -> bool {
    reads_back_as(row, &overlay(row, was, put, live), live)
        // ECS may respell what it fills in (a namespace's name as its ARN), so that neither matches.
        || (row.filled_in && journaled && !reads_back_as(row, was, live))
}
