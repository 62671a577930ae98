//! A task, and why it stopped.

use std::sync::Arc;

use serde_json::Value;

use super::env::Env;
use super::knobs::Behaviour;
use super::task_definition::TaskDefinition;

#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub enum Phase {
    Pending,
    /// Running, but not yet through its health checks.
    Started,
    Healthy,
    Stopping,
    Stopped,
}

impl Phase {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Started | Self::Healthy)
    }

    /// Its desired status is RUNNING.
    pub fn is_wanted(self) -> bool {
        self < Self::Stopping
    }
}

#[derive(Clone)]
pub struct Stop {
    pub code: &'static str,
    pub reason: String,
    pub exit_code: i32,
    pub container_reason: Option<&'static str>,
    pub at: f64,
}

#[derive(Clone)]
pub struct Task {
    pub id: u64,
    pub fleet: u64,
    pub phase: Phase,
    pub spec: Arc<Value>,
    pub definition: Arc<TaskDefinition>,
    pub behaviour: Behaviour,
    /// When the phase ends; once stopped, when it stopped.
    pub until: f64,
    pub created_at: f64,
    pub started_at: Option<f64>,
    pub stop: Option<Stop>,
}

impl Task {
    /// Scrambled, so that ids differ in their first characters as real ones do.
    pub fn name(&self) -> String {
        format!("{:016x}{:016x}", self.id.wrapping_mul(0x9e37_79b9_7f4a_7c15), self.id)
    }

    pub fn begin_stop(&mut self, env: &Env, seconds: f64, code: &'static str, reason: String) -> &mut Stop {
        (self.phase, self.until) = (Phase::Stopping, env.after(seconds));
        self.stop.insert(Stop { code, reason, exit_code: 0, container_reason: None, at: env.now })
    }
}
