//! The state of a deployment of the ECS controller (API model).

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;

#[derive(Clone, Copy)]
pub enum Step {
    /// The lifecycle hook at this position in the configuration.
    Hook(usize),
    ScaleUp,
    Shift(f64),
    Wait(f64),
    CleanUp,
}

/// What the primary deployment may do for now.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Nothing: the last good deployment keeps serving.
    Hold,
    /// Run at full size beside the last good deployment.
    Beside,
    /// Replace the others, within maximumPercent and minimumHealthyPercent.
    Replace,
}

#[derive(Clone)]
pub struct Hook {
    pub id: String,
    pub position: usize,
    pub status: &'static str,
    pub expires_at: f64,
}

#[derive(Clone)]
pub struct Rollback {
    pub reason: String,
    pub started_at: f64,
    pub to: u64,
}

/// What the API calls a service deployment.
#[derive(Clone)]
pub struct Rollout {
    pub arn: String,
    pub target: u64,
    pub sources: Vec<u64>,
    pub config: Arc<Value>,
    pub status: &'static str,
    pub reason: Option<String>,
    pub created_at: f64,
    pub updated_at: f64,
    /// It may be unlisted at first (terraform-provider-aws).
    pub listed_at: f64,
    pub stopped_at: Option<f64>,
    pub finished_at: Option<f64>,
    pub rollback: Option<Rollback>,
    pub hooks: Vec<Hook>,
    pub failures: usize,
    pub breaker_tripped: bool,
    pub triggered_alarms: Vec<String>,
    pub pace: Pace,
    pub shifts_traffic: bool,
    /// Alarms that were firing at the start are ignored.
    pub watches_alarms: bool,
    /// Each with its lifecycle stage.
    pub steps: VecDeque<(&'static str, Step)>,
    pub timer: Option<f64>,
}

impl Rollout {
    pub fn stage(&self) -> Option<&'static str> {
        let (stage, _) = self.steps.front().filter(|_| self.finished_at.is_none())?;
        // A hook stage that the API's lifecycleStage does not have.
        Some(if *stage == "PRE_PRODUCTION_TRAFFIC_SHIFT" { "PRODUCTION_TRAFFIC_SHIFT" } else { stage })
    }

    pub fn request_rollback(&mut self, now: f64) {
        if self.status == "IN_PROGRESS" {
            (self.status, self.timer, self.updated_at) = ("ROLLBACK_REQUESTED", None, now);
            self.stopped_at = Some(now);
        }
    }
}
