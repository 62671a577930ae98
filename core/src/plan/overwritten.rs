//! What a write overwrites that a rollback could not work out from the two templates.

use super::changes::reads_back_as;
use super::outcome::{Change, Plan, Write};
use super::situation::Situation;
use crate::json::JsonExt;
use crate::policy::{self, Row, Source};
use crate::properties::Properties;
use crate::records::Journal;
use serde_json::Value;

/// What ECS drops or fills in by itself when a row changes.
fn side_effects(write: &Write, path: &str) -> &'static [&'static str] {
    let is_fargate = |item: &Value| item["capacityProvider"].text().starts_with("FARGATE");
    let providers = write.call.input["capacityProviderStrategy"].items();
    match path {
        "DeploymentConfiguration.Strategy" => &[
            "DeploymentConfiguration.LinearConfiguration",
            "DeploymentConfiguration.CanaryConfiguration",
            "DeploymentConfiguration.BakeTimeInMinutes",
        ],
        "CapacityProviderStrategy" if !providers.iter().all(is_fargate) => &["PlatformVersion"],
        _ => &[],
    }
}

fn affected_by(write: &Write) -> impl Iterator<Item = &'static Row> {
    let paths = write.rows.iter().flat_map(|row| side_effects(write, row.path));
    paths.filter(|path| !write.carries(path)).map(|path| policy::row(path))
}

/// Whether a row that ECS will change along with the plan's is otherwise than the previous template left it.
pub fn has_drifted_bystander(situation: &Situation, plan: &Plan) -> bool {
    let Situation { previous, live, .. } = situation;
    let is_drifted = |row: &Row| {
        let declared = previous.meaning().get(row.path);
        !previous.get(row.path).is_null() && !reads_back_as(row, declared, live.get(row.path))
    };
    plan.writes.iter().flat_map(affected_by).any(is_drifted)
}

pub fn note_overwritten(journal: &mut Journal, situation: &Situation, plan: &Plan, write: &Write) {
    for change in write.rows.iter().filter_map(|row| plan.change(row.path)) {
        note(journal, change);
    }
    // While the cause has yet to land, a later view has the better word on what it will overwrite.
    let is_ahead = |row: &&'static Row| plan.change(row.path).is_some_and(|change| change.live != change.target);
    let is_unlanded = write.rows.iter().filter(|row| !side_effects(write, row.path).is_empty()).all(is_ahead);
    for row in affected_by(write) {
        if !journal.has_written(row) || (is_unlanded && journal.put.get(&row.code) == Some(&Value::Null)) {
            // What it becomes is ECS's choice, so it is put down as unknown.
            journal.note(row, Some(situation.live.get(row.path).clone()), Some(Value::Null));
        }
    }
}

fn note(journal: &mut Journal, change: &Change) {
    let row = change.row;
    let was = match row.path {
        "Tags" => {
            let overwritten = change.live.as_object().into_iter().flatten();
            let mut saved = journal.was.get(&row.code).and_then(Value::as_object).cloned().unwrap_or_default();
            // On a second attempt, the new value may be the first one's doing.
            let is_own = |key: &String, value: &Value| *value == change.new[key] && journal.has_written(row);
            let others = overwritten.filter(|(key, value)| **value != change.old[key] && !is_own(key, value));
            saved.extend(others.map(|(key, value)| (key.clone(), value.clone())));
            Some(Value::from(saved)).filter(|saved| !saved.is_blank())
        }
        _ if journal.has_written(row) && change.live == change.target => return,
        _ if change.live == change.old || row.source == Source::Nowhere => None,
        "TaskDefinition" => Some(without_family(&change.live, &change.old)),
        _ => Some(change.live.clone()),
    };
    let put = Some(change.target.clone()).filter(|target| *target != change.new);
    let is_secret = was.as_ref().is_some_and(|was| !was.at("LogConfiguration.Options").is_null());
    journal.note(row, was, put);
    if is_secret {
        journal.lose(row.code);
    }
}

/// What the journal holds as the value that was live before a change, where that was not the old template's.
pub fn saved_value(journal: &Journal, change: &Change) -> Option<Value> {
    let saved = journal.was.get(&change.row.code)?;
    Some(if change.row.path == "TaskDefinition" { with_family(saved, &change.old) } else { saved.clone() })
}

/// The revision that was live before an update from `previous`.
pub fn replaced_revision(journal: &Journal, previous: &Properties) -> String {
    let declared = previous.meaning().get("TaskDefinition");
    with_family(journal.was.get(&policy::row("TaskDefinition").code).unwrap_or(declared), declared).text().into()
}

/// `:7` for revision 7 of the template's own family, whose name may take most of a tag.
fn without_family(live: &Value, template: &Value) -> Value {
    let family = template.text().split(':').next().unwrap_or_default();
    live.text().strip_prefix(family).filter(|rest| rest.starts_with(':')).map_or_else(|| live.clone(), Value::from)
}

pub(super) fn with_family(saved: &Value, template: &Value) -> Value {
    let family = template.text().split(':').next().unwrap_or_default();
    if saved.text().starts_with(':') { format!("{family}{}", saved.text()).into() } else { saved.clone() }
}
