//! Turns the planner's values into lines for people, with tokens revealed and secrets masked.

use super::report::{Drift, Line, ServiceReport};
use super::subject::Declared;
use crate::evaluate::symbols::{Symbols, is_unknown};
use ecs_delta_handler::clock::Clock;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::log::Log;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::{Change, Fate, differences};
use ecs_delta_handler::policy::{ROWS, Route, Row};
use serde_json::Value;
use std::collections::BTreeSet;

pub struct Wording<'a> {
    symbols: &'a Symbols,
    /// Knows the live values that stand where a template has a secret.
    scrubber: Log,
    /// The rows in which a template has a secret.
    secret_rows: BTreeSet<&'static str>,
}

impl<'a> Wording<'a> {
    pub fn new(symbols: &'a Symbols, sides: &[&Declared], live: Option<&Live>) -> Self {
        let mut wording = Self { symbols, scrubber: Log::new(Clock::system(), "", ""), secret_rows: BTreeSet::new() };
        let Some(live) = live else { return wording };
        let live_tags = live.tags();
        let templates: Vec<&Properties> = sides.iter().map(|side| side.properties()).collect();
        for properties in &templates {
            for row in ROWS.iter().filter(|row| symbols.is_secret(properties.get(row.path))) {
                wording.secret_rows.insert(row.path);
                wording.hide_counterparts(properties.meaning().get(row.path), live.get(row.path));
            }
            let secret_tags =
                properties.tags().into_iter().filter(|(_, value)| symbols.is_secret(&value.as_str().into()));
            wording.scrubber.hide(secret_tags.filter_map(|(key, _)| live_tags.get(&key).map(String::as_str)));
        }
        // Log drivers take tokens as options, and a live one may have come from anywhere.
        let written: BTreeSet<&str> = templates.iter().flat_map(|properties| properties.secrets()).collect();
        let stored = Properties::parse(&live.values());
        wording.scrubber.hide(stored.secrets().filter(|option| !written.contains(option)));
        wording
    }

    fn hide_counterparts(&self, written: &Value, live: &Value) {
        match (written, live) {
            _ if !self.symbols.is_secret(written) => {}
            (Value::Object(members), _) => {
                members.iter().for_each(|(name, it)| self.hide_counterparts(it, &live[name]))
            }
            (Value::Array(items), Value::Array(others)) => {
                for other in others.iter().filter(|other| !items.contains(other)) {
                    items.iter().for_each(|item| self.hide_counterparts(item, other));
                }
            }
            (_, Value::Array(parts)) => parts.iter().for_each(|part| self.hide_counterparts(written, part)),
            (_, Value::Object(parts)) => parts.values().for_each(|part| self.hide_counterparts(written, part)),
            _ => self.scrubber.hide(live.as_str()),
        }
    }

    pub fn changes(&self, change: &Change, desired: &Properties) -> Vec<Line> {
        let route = match change.fate {
            Fate::Write => change.route.describe().into(),
            Fate::AlreadyLive => "live already, no call".into(),
            Fate::ExternallyManaged => "externally managed, no call".into(),
            Fate::LeftAlone if change.live.is_null() || self.secret_rows.contains(change.row.path) => {
                "left alone".into()
            }
            Fate::LeftAlone => format!("left alone at {}", show(&change.live)),
            Fate::Implied if change.route == Route::Handler => Route::Handler.describe().into(),
            Fate::Implied => "follows from the other changes".into(),
        };
        self.lines(change.row, [&change.old, &change.new], desired, route, change.is_pending())
    }

    /// A line for each member that differs between two meanings of a row.
    pub fn lines(&self, row: &Row, values: [&Value; 2], desired: &Properties, route: String, sent: bool) -> Vec<Line> {
        let mut leaves = Vec::new();
        differing(row.path.into(), values, desired.get(row.path), &mut leaves);
        let line = |(path, [old, new], written): Leaf| {
            let reset = sent
                && written.is_null()
                && !matches!(row.route(desired.controller()), Route::Tagging | Route::Replace);
            let (old, mut new) = (show(old), show(if new.is_null() && row.path != "Tags" { written } else { new }));
            if self.symbols.reveal(&old) == self.symbols.reveal(&new) {
                new += " (another value)";
            }
            Line { path, old, new, route: route.clone(), reset }
        };
        leaves.into_iter().map(line).collect()
    }

    /// Where the live service is known to differ from the template, except in the rows to `skip`.
    pub fn drift(&self, desired: &Properties, live: &Live, skip: impl Fn(&str) -> bool) -> Vec<Drift> {
        let mut leaves = Vec::new();
        for row in differences(desired, live).filter(|row| !skip(row.path) && !self.secret_rows.contains(row.path)) {
            let wanted = desired.meaning().get(row.path);
            differing(row.path.into(), [live.get(row.path), wanted], wanted, &mut leaves);
            // ECS adds defaults of its own to these.
            let inside = |path: &str| path.len() > row.path.len() && path.starts_with(row.path);
            leaves.retain(|(path, [_, wanted], _)| !(row.filled_in && inside(path) && wanted.is_null()));
        }
        let known = leaves.into_iter().filter(|(_, [_, wanted], _)| !is_unknown(wanted));
        let mut drift: Vec<_> =
            known.map(|(path, [live, wanted], _)| Drift { path, live: show(live), template: show(wanted) }).collect();
        let tags = live.tags();
        for (key, wanted) in desired.tags().into_iter().filter(|_| !skip("Tags")) {
            if tags.get(&key) != Some(&wanted) && !is_unknown(&format!("{key}{wanted}").into()) {
                let live = show(&tags.get(&key).map(String::as_str).into());
                drift.push(Drift { path: format!("Tags.{key}"), live, template: show(&wanted.into()) });
            }
        }
        drift
    }

    /// Every text of a report passes through here last.
    pub fn finish(&self, report: &mut ServiceReport) {
        let lines = report.changes.iter_mut().flat_map(|it| [&mut it.path, &mut it.old, &mut it.new, &mut it.route]);
        let drift = report.drift.iter_mut().flat_map(|it| [&mut it.path, &mut it.live, &mut it.template]);
        let tasks = report.task_changes.iter_mut();
        let tasks =
            tasks.flat_map(|it| it.container.iter_mut().chain(&mut it.old).chain(&mut it.new).chain([&mut it.setting]));
        for text in lines
            .chain(drift)
            .chain(tasks)
            .chain(&mut report.notes)
            .chain(&mut report.refusal)
            .chain([&mut report.headline])
        {
            *text = self.shown(text);
        }
        report.logical_id = self.symbols.reveal(&report.logical_id);
        report.calls.iter_mut().for_each(|call| self.finish_value(&mut call.input));
    }

    fn finish_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.shown(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.finish_value(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.finish_value(member)),
            _ => {}
        }
    }

    fn shown(&self, text: &str) -> String {
        self.scrubber.scrub(&self.symbols.reveal(text))
    }
}

/// A path, its two values, and how the new template spells it.
type Leaf<'a> = (String, [&'a Value; 2], &'a Value);

fn differing<'a>(path: String, [old, new]: [&'a Value; 2], written: &'a Value, leaves: &mut Vec<Leaf<'a>>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(these), Value::Object(those)) => {
            for name in these.keys().chain(those.keys()).collect::<BTreeSet<_>>() {
                differing(format!("{path}.{name}"), [&old[name], &new[name]], &written[name], leaves);
            }
        }
        (Value::Array(these), Value::Array(those)) if these.len() == 1 && those.len() == 1 && old[0].is_object() => {
            differing(format!("{path}[0]"), [&old[0], &new[0]], &written[0], leaves);
        }
        _ => leaves.push((path, [old, new], written)),
    }
}

/// The path and both values of each innermost member that differs.
pub fn differences_between<'a>(path: &str, old: &'a Value, new: &'a Value) -> Vec<(String, [&'a Value; 2])> {
    let mut leaves = Vec::new();
    if old != new {
        differing(path.into(), [old, new], new, &mut leaves);
    }
    leaves.into_iter().map(|(path, values, _)| (path, values)).collect()
}

/// Like YAML's flow style.
pub fn show(value: &Value) -> String {
    match value {
        Value::Null => "(none)".into(),
        Value::String(text) if text.trim().is_empty() => value.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", items.iter().map(show).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            format!(
                "{{{}}}",
                members.iter().map(|(name, it)| format!("{name}: {}", show(it))).collect::<Vec<_>>().join(", ")
            )
        }
        other => other.to_string(),
    }
}
