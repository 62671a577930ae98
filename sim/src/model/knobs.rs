//! What a test can set about the world.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use super::inventory::Inventory;

/// How long things take, in seconds.
#[derive(Clone, Copy)]
pub struct Timing {
    pub start: f64,
    pub healthy: f64,
    pub drain: f64,
    pub hook: f64,
    pub settle: f64,
    pub rollback_link: f64,
    /// How long a deployment's or a task set's own count trails the service's.
    pub count_lag: f64,
}

impl Default for Timing {
    fn default() -> Self {
        Self { start: 30.0, healthy: 20.0, drain: 30.0, hook: 5.0, settle: 10.0, rollback_link: 3.0, count_lag: 0.0 }
    }
}

impl Timing {
    /// How long a control plane takes to act on a request that it has accepted.
    pub fn pickup(&self) -> f64 {
        self.settle.min(2.0)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Behaviour {
    Healthy,
    Crash,
    Exiting,
    Oom,
    Missing,
    NoSecret,
    NoLogGroup,
    Unhealthy,
    Unplaceable,
    Stuck,
}

/// What the control commands set.
#[derive(Clone, Default)]
pub struct Knobs {
    pub speed: Option<f64>,
    pub timing: Timing,
    pub timing_by_service: BTreeMap<String, Timing>,
    pub images: BTreeMap<String, Behaviour>,
    pub firing_alarms: BTreeSet<String>,
    pub stacks: BTreeMap<String, Value>,
    /// Each stack's resources and template, by its id.
    pub stack_contents: BTreeMap<String, (Vec<Value>, String)>,
    /// By stack id, its latest change set: the execution status, and the changes.
    pub change_sets: BTreeMap<String, (String, Vec<Value>)>,
    pub inventory: Option<Inventory>,
    pub controller_change_deploys: bool,
    pub short_arns: bool,
    pub strict_grace_period: bool,
    pub auto_create: bool,
    pub refuses_empty_modify: bool,
    pub all_at_once_ignores_health: bool,
    /// A passing refusal of service writes, and when it ends.
    pub not_ready: Option<(&'static str, f64)>,
}
