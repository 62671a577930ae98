//! The `ecs-delta:update` tag: what the latest update was about to write, put down before it did.
//!
//! A rollback reads here what to undo and to which values, a repeated event that its work has
//! begun, and a straggler that it has been overtaken.

use super::fields::{Fields, flag, render, split_into_tags, time};
use crate::digest::digest;
use crate::model::Tags;
use crate::model::tags::fits;
use crate::policy::{self, Row};
use crate::time::{MINUTE, Seconds};
use crate::view::{Fleet, Live, StackOperation};
use base64_simd::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub operation: String,
    /// A digest of the template change.
    pub edit: String,
    /// When the operation's request was sent.
    pub started: Seconds,
    /// The operations that this one has overtaken, newest first.
    pub past: Vec<String>,
    /// The codes of the rows that were to be written, or that ECS would change along with them.
    pub wrote: String,
    /// By row code: the live value before the write, where it was not the old template's.
    pub was: BTreeMap<char, Value>,
    /// By row code: the value written, where it was not the new template's.
    pub put: BTreeMap<char, Value>,
    /// The deployment that this operation set out to start.
    pub launch: Option<Launch>,
    /// The codes of the rows whose `was` could not be kept here, for its size or its log options.
    pub lost: String,
    /// The stack operation that sent the request, in the custom form.
    pub stack: Option<StackOperation>,
    /// The update changed only tags, or nothing, and has ended. Otherwise its receipt says so.
    pub settled: bool,
}

/// Enough to recognise a deployment whose id was never learnt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    /// The primary deployment or task set beforehand.
    pub base: String,
    pub at: Seconds,
    /// A digest of the task definition that it runs.
    pub running: String,
    /// The stamp of the view that it was noted on: the deployment is newer. Version 1 has none.
    #[serde(default)]
    pub since: Option<Seconds>,
}

impl Launch {
    pub fn new(live: &Live, task_definition: &str, now: Seconds) -> Self {
        let base = live.primary().map_or("", Fleet::id).into();
        Self { base, at: now.floor(), running: digest(&[task_definition], 6), since: Some(live.stamp()) }
    }

    /// The same launch, of another task definition.
    pub fn of(self, task_definition: &str) -> Self {
        Self { running: digest(&[task_definition], 6), ..self }
    }

    /// What AWS's clock showed at some moment before the deployment. Lambda's may be a minute ahead of it.
    pub fn earliest(&self) -> Seconds {
        self.since.unwrap_or_default().max(self.at - MINUTE)
    }

    pub fn precedes(&self, deployment: &str, created: Seconds) -> bool {
        deployment != self.base && created > self.earliest()
    }

    pub fn runs(&self, task_definition: &str) -> bool {
        digest(&[task_definition], 6) == self.running
    }

    /// Whether this may be the deployment that was launched.
    pub fn matches(&self, fleet: Fleet) -> bool {
        self.precedes(fleet.id(), fleet.created()) && self.runs(fleet.task_definition())
    }

    fn parse(text: &str, since: Option<Seconds>) -> Option<Self> {
        let (base, rest) = text.split_once('@')?;
        let (at, running) = rest.split_once('@')?;
        Some(Self { base: base.into(), at: time(at)?, running: running.into(), since })
    }

    fn render(&self) -> String {
        format!("{}@{:.0}@{}", self.base, self.at, self.running)
    }
}

impl Journal {
    pub const UPDATE: &str = "ecs-delta:update";
    /// Where version 1 kept a rollback's journal. It is only read.
    pub const ROLLBACK: &str = "ecs-delta:rollback";

    pub fn from_tags(tags: &Tags, key: &str) -> Option<Self> {
        let fields = Fields::from_tags(tags, key)?;
        // A record with unreadable values is no record: undoing by it would write wrong ones.
        let values = |name| match fields.get(name) {
            Some(text) => serde_json::from_slice(&BASE64.decode_to_vec(text.replace('-', "+")).ok()?).ok(),
            None => Some(BTreeMap::new()),
        };
        Some(Self {
            operation: fields.get("op")?,
            edit: fields.get("edit")?,
            started: fields.time("at")?,
            past: fields.list("past"),
            wrote: fields.get("wrote").unwrap_or_default(),
            was: values("was")?,
            put: values("put")?,
            launch: fields.get("run").and_then(|text| Launch::parse(&text, fields.time("since"))),
            lost: fields.get("lost").unwrap_or_default(),
            stack: fields.get("stack").as_deref().and_then(StackOperation::parse),
            settled: fields.get("settled").is_some(),
        })
    }

    pub fn to_tags(&self, key: &str) -> Tags {
        let values = |values: &BTreeMap<char, Value>| match serde_json::to_vec(values) {
            Ok(json) if !values.is_empty() => BASE64.encode_to_string(json).replace('+', "-"),
            _ => String::new(),
        };
        let since = self.launch.as_ref().and_then(|launch| launch.since);
        let fields = render(&[
            ("op", &self.operation),
            ("edit", &self.edit),
            ("at", &self.started.to_string()),
            ("past", &self.past.join(".")),
            ("wrote", &self.wrote),
            ("run", &self.launch.as_ref().map(Launch::render).unwrap_or_default()),
            ("since", &since.map(|since| since.to_string()).unwrap_or_default()),
            ("lost", &self.lost),
            ("stack", &self.stack.as_ref().map(StackOperation::render).unwrap_or_default()),
            ("settled", flag(self.settled)),
            ("was", &values(&self.was)),
            ("put", &values(&self.put)),
        ]);
        split_into_tags(key, fields)
    }

    pub fn has_written(&self, row: &Row) -> bool {
        self.wrote.contains(row.code)
    }

    /// Whether it notes a write of more than tags.
    pub fn changes_the_service(&self) -> bool {
        self.wrote.chars().any(|code| code != policy::row("Tags").code)
    }

    /// Adds the writes that only another delivery of the same request has noted.
    pub fn with_notes_of(&self, twin: &Self) -> Self {
        let mut merged = self.clone();
        for code in twin.wrote.chars().filter(|code| !self.wrote.contains(*code)) {
            merged.wrote.push(code);
            merged.lost.extend(twin.lost.contains(code).then_some(code));
            merged.was.extend(twin.was.get(&code).map(|value| (code, value.clone())));
            merged.put.extend(twin.put.get(&code).map(|value| (code, value.clone())));
        }
        // A note is made again when its value has moved before the write, and ours may be a copy of the first.
        for (code, value) in twin.was.iter().filter(|(code, _)| !self.lost.contains(**code)) {
            merged.was.entry(*code).or_insert_with(|| value.clone());
        }
        merged
    }

    /// Notes a write. `was` and `put` are None where the templates already say it.
    pub fn note(&mut self, row: &Row, was: Option<Value>, put: Option<Value>) {
        if !self.has_written(row) {
            self.wrote.push(row.code);
        }
        self.lost.retain(|code| code != row.code);
        for (values, value) in [(&mut self.was, was), (&mut self.put, put)] {
            match value {
                Some(value) => values.insert(row.code, value),
                None => values.remove(&row.code),
            };
        }
    }

    /// Notes a write that is known of only afterwards, when what it overwrote no longer is.
    pub fn note_late(&mut self, code: char) {
        self.wrote.push(code);
        self.lose(code);
    }

    /// Gives up a row's earlier value, and says so.
    pub fn lose(&mut self, code: char) {
        self.was.remove(&code);
        self.lost.push(code);
    }

    /// Its tags on a listener or a rule that has `tags`. None if there is no room.
    pub fn shrunk_to_fit(&self, tags: &Tags) -> Option<Tags> {
        const MOST_PARTS: usize = 6;
        self.shrunk(|parts| parts.len() <= MOST_PARTS && fits(tags, parts)).map(|it| it.to_tags(Self::UPDATE))
    }

    /// Gives up what matters least until the tags are `small_enough`. None if they never are.
    pub fn shrunk(&self, small_enough: impl Fn(&Tags) -> bool) -> Option<Self> {
        let mut journal = self.clone();
        while !small_enough(&journal.to_tags(Self::UPDATE)) {
            let largest = journal.was.iter().max_by_key(|(_, value)| value.to_string().len());
            let largest = largest.map(|(code, value)| (*code, value.is_object() || value.is_array()));
            let bulky_put = journal.put.iter().find(|(_, value)| !value.is_string()).map(|(code, _)| *code);
            match (largest, bulky_put) {
                _ if journal.past.pop().is_some() => {}
                (_, Some(code)) => drop(journal.put.remove(&code)),
                (Some((code, true)), _) => journal.lose(code),
                _ if journal.stack.take().is_some() => {}
                (Some((code, _)), _) => journal.lose(code),
                (None, _) => drop(journal.put.pop_first()?),
            }
        }
        Some(journal)
    }
}
