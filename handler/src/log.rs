//! One JSON line per decision and per write, and the scrubbing that keeps secrets out of them.

use crate::clock::{Clock, Seconds};
use ecs_delta_core::secrets::Secrets;
use serde_json::{Value, json};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The tracing target of our lines. Nothing else is printed: the SDK's own events hold requests.
pub const TARGET: &str = "ecs_delta";

pub struct Log {
    clock: Clock,
    stack: String,
    logical_id: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    deployment: Option<String>,
    secrets: Secrets,
    lines: Vec<(Seconds, String)>,
}

impl Log {
    pub fn new(clock: Clock, stack: &str, logical_id: &str) -> Self {
        Self { clock, stack: stack.into(), logical_id: logical_id.into(), state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names the deployment that later lines are about.
    pub fn follow(&self, deployment: &str) {
        self.state().deployment = Some(deployment.into());
    }

    pub fn hide<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) {
        self.state().secrets.add(secrets);
    }

    pub fn secrets(&self) -> Secrets {
        self.state().secrets.clone()
    }

    /// Masks the secrets in text that AWS wrote, which may quote our request.
    pub fn scrub(&self, text: &str) -> String {
        self.state().secrets.scrub(text)
    }

    pub fn decision(&self, message: &str) {
        self.line("decision", json!({ "message": message }));
    }

    /// Logs which fields a write carried. Their values may be secret, so they stay out.
    pub fn write(&self, api: &str, input: &Value, error: Option<&str>) {
        let fields: Vec<&String> = input.as_object().into_iter().flat_map(|input| input.keys()).collect();
        self.line("write", json!({ "api": api, "fields": fields, "error": error }));
    }

    fn line(&self, event: &str, mut line: Value) {
        let mut state = self.state();
        line["event"] = event.into();
        line["stack"] = self.stack.as_str().into();
        line["logicalId"] = self.logical_id.as_str().into();
        line["deploymentId"] = state.deployment.as_deref().into();
        let line = line.to_string();
        tracing::info!(target: TARGET, "{line}");
        state.lines.push((self.clock.now(), line));
    }

    /// The lines so far, for delivery to the provider log group.
    pub fn take_lines(&self) -> Vec<(Seconds, String)> {
        std::mem::take(&mut self.state().lines)
    }
}
