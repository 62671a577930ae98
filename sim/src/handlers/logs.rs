//! CloudWatch Logs, as far as delivering events and reading them back goes (API model).

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::error::{ApiError, Result, invalid, refuse_if};
use crate::json::Members;

#[derive(Default)]
pub struct Logs {
    streams_by_group: BTreeMap<String, BTreeSet<String>>,
    pub events: Vec<Value>,
}

impl Logs {
    pub fn create_group(&mut self, input: &Value) -> Result<Value> {
        let name = input.text("logGroupName");
        if self.streams_by_group.contains_key(name) {
            return Err(exists("group"));
        }
        self.streams_by_group.insert(name.into(), BTreeSet::new());
        Ok(json!({}))
    }

    pub fn create_stream(&mut self, input: &Value) -> Result<Value> {
        let name = input.text("logStreamName");
        if name.is_empty() || name.len() > 512 || name.contains([':', '*']) {
            return Err(invalid("logStreamName must be 1 to 512 characters and match [^:*]*"));
        }
        if !self.streams(input)?.insert(name.into()) {
            return Err(exists("stream"));
        }
        Ok(json!({}))
    }

    pub fn put_events(&mut self, input: &Value) -> Result<Value> {
        if !self.streams(input)?.contains(input.text("logStreamName")) {
            return Err(missing("stream"));
        }
        let events = input.list("logEvents");
        refuse_if(!(1..=10_000).contains(&events.len()), "logEvents must hold 1 to 10000 events.")?;
        refuse_if(
            !events.is_sorted_by_key(|event| event["timestamp"].as_i64()),
            "Log events in a single PutLogEvents request must be in chronological order.",
        )?;
        self.events.extend(events.iter().map(|event| {
            let mut event = event.clone();
            event.copy_from(input, &["logGroupName", "logStreamName"]);
            event
        }));
        Ok(json!({}))
    }

    /// The latest events unless `startFromHead` is set, and oldest first either way (API model).
    pub fn get_events(&self, input: &Value) -> Result<Value> {
        let streams = self.streams_by_group.get(input.text("logGroupName")).ok_or_else(|| missing("group"))?;
        if !streams.contains(input.text("logStreamName")) {
            return Err(missing("stream"));
        }
        let is_in_it = |event: &&Value| ["logGroupName", "logStreamName"].iter().all(|key| event[key] == input[key]);
        let shown = |event: &Value| json!({"timestamp": event["timestamp"], "message": event["message"]});
        let events: Vec<_> = self.events.iter().filter(is_in_it).map(shown).collect();
        let limit = input["limit"].as_u64().map_or(10_000, |limit| limit as usize).min(events.len());
        let first = if input.flag("startFromHead") { 0 } else { events.len() - limit };
        Ok(json!({"events": events[first..first + limit]}))
    }

    fn streams(&mut self, input: &Value) -> Result<&mut BTreeSet<String>> {
        self.streams_by_group.get_mut(input.text("logGroupName")).ok_or_else(|| missing("group"))
    }
}

fn exists(what: &str) -> ApiError {
    ApiError::new("ResourceAlreadyExistsException", format!("The specified log {what} already exists"))
}

fn missing(what: &str) -> ApiError {
    ApiError::new("ResourceNotFoundException", format!("The specified log {what} does not exist."))
}
