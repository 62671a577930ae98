//! The state of a CodeDeploy deployment.
//!
//! It is called a release here, because ECS has two kinds of deployment of its own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::json::Members;

#[derive(Default)]
pub struct AppSpec {
    /// The new task set, in ECS's member names, without its target group.
    pub task_set: Value,
    /// Lambda functions by lifecycle event.
    pub hooks: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub enum Step {
    Hook,
    CreateGreen,
    AwaitGreen { all_at_once: bool },
    RouteTestTraffic,
    AwaitApproval(f64),
    Shift(u32),
    Wait(f64),
    TerminationWait(f64),
    TerminateBlue,
    Restore,
}

/// Unverified: an ECS deployment never reports Baking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Status {
    #[default]
    Created,
    Queued,
    InProgress,
    Ready,
    Succeeded,
    Failed,
    Stopped,
}

#[derive(Clone)]
pub struct LifecycleEvent {
    pub name: &'static str,
    pub status: &'static str,
    pub started_at: Option<f64>,
    pub ended_at: Option<f64>,
}

/// Why a release ends badly.
#[derive(Clone)]
pub struct Ending {
    pub status: Status,
    pub code: &'static str,
    pub message: String,
    pub roll_back: bool,
}

#[derive(Clone, Default)]
pub struct Release {
    pub id: String,
    /// The group as it was at creation, with the request's overrides.
    pub group: Arc<Value>,
    pub request: Arc<Value>,
    pub appspec: Arc<AppSpec>,
    pub status: Status,
    pub created_at: f64,
    pub started_at: Option<f64>,
    pub completed_at: Option<f64>,
    pub ending: Option<Ending>,
    /// A stop that was accepted, and when it takes effect.
    pub stopping: Option<(Ending, f64)>,
    /// The release that this one rolls back.
    pub undoes: Option<String>,
    /// The release that rolls this one back, and when the link shows (ecspresso polls for it).
    pub undone_by: Option<(String, f64)>,
    pub blue: Option<u64>,
    pub green: Option<u64>,
    pub events: Vec<LifecycleEvent>,
    /// Each with the lifecycle event that it is part of, if any.
    pub steps: VecDeque<(&'static str, Step)>,
    pub timer: Option<f64>,
    /// The count that the task sets last settled at, and the deadline for settling at a new one.
    pub settled_count: usize,
    pub scaling_timer: Option<f64>,
}

impl Release {
    pub fn is_running(&self) -> bool {
        matches!(self.status, Status::Created | Status::InProgress | Status::Ready)
    }

    pub fn belongs_to(&self, group: &Value) -> bool {
        self.group["deploymentGroupId"] == group["deploymentGroupId"]
    }

    pub fn holds_blue(&self) -> bool {
        self.is_running() && matches!(self.steps.front(), Some((_, Step::TerminationWait(_))))
    }

    pub fn rolls_back_on(&self, event: &str) -> bool {
        let config = &self.group["autoRollbackConfiguration"];
        config.flag("enabled") && config.texts("events").any(|enabled| enabled == event)
    }

    pub fn failure(&self, code: &'static str, message: impl Into<String>) -> Ending {
        Ending {
            status: Status::Failed,
            code,
            message: message.into(),
            roll_back: self.rolls_back_on("DEPLOYMENT_FAILURE"),
        }
    }

    /// Ends it where it stands.
    pub fn end(&mut self, ending: Ending, now: f64) {
        (self.status, self.completed_at, self.ending) = (ending.status, Some(now), Some(ending));
        for event in &mut self.events {
            match event.status {
                "InProgress" => (event.status, event.ended_at) = ("Failed", Some(now)),
                "Pending" => event.status = "Skipped",
                _ => {}
            }
        }
    }

    pub fn finish_step(&mut self, now: f64) {
        let name = self.steps.pop_front().map(|(name, _)| name);
        self.timer = None;
        let continues = self.steps.front().map(|(next, _)| *next) == name;
        if let Some(event) = self.events.iter_mut().find(|event| Some(event.name) == name && !continues) {
            (event.status, event.ended_at) = ("Succeeded", Some(now));
        }
        self.status = Status::InProgress;
        if self.steps.is_empty() {
            (self.status, self.completed_at) = (Status::Succeeded, Some(now));
        }
    }
}
