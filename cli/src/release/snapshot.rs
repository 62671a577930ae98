//! One look at a deployment, whoever runs it.

use ecs_delta_core::approval::Approval;
use ecs_delta_handler::clock::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Running,
    Succeeded,
    Failed,
}

/// What a running deployment is doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Queued,
    Moving,
    Paused(Approval),
    /// The new tasks have all the traffic, and the old ones are kept for a quick rollback.
    Holding,
}

/// What has become of a failed deployment's traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollback {
    None,
    Running,
    Succeeded,
    Failed,
}

pub struct Snapshot {
    pub verdict: Verdict,
    pub stage: Stage,
    pub rollback: Rollback,
    /// Empty if the service has had none.
    pub deployment: String,
    /// ECS's record of it, by which ECS's calls know it.
    pub arn: Option<String>,
    pub began: Option<Seconds>,
    pub ended: Option<Seconds>,
    /// A stack operation has started it.
    pub is_ours: bool,
    /// It has yet to start its tasks.
    pub is_before_tasks: bool,
    pub phase: String,
    /// Green's share, where traffic shifts by weight.
    pub green_percent: Option<f64>,
    /// Each hook's name and state.
    pub hooks: Vec<(String, String)>,
    pub diagnosis: Option<String>,
}

impl Snapshot {
    pub fn new(verdict: Verdict, deployment: &str, phase: impl Into<String>) -> Self {
        Self {
            verdict,
            stage: Stage::Moving,
            rollback: Rollback::None,
            deployment: deployment.into(),
            arn: None,
            began: None,
            ended: None,
            is_ours: false,
            is_before_tasks: false,
            phase: phase.into(),
            green_percent: None,
            hooks: Vec::new(),
            diagnosis: None,
        }
    }

    /// Whether nothing more is to happen to the tasks that serve, or to their traffic.
    pub fn is_at_rest(&self) -> bool {
        match self.verdict {
            Verdict::Running => self.stage == Stage::Holding,
            Verdict::Succeeded => true,
            Verdict::Failed => self.rollback == Rollback::Succeeded,
        }
    }
}

/// `PRODUCTION_TRAFFIC_SHIFT` or `InProgress` as words.
pub fn spoken(name: &str) -> String {
    let mut words = String::new();
    let mut previous = ' ';
    for c in name.chars() {
        if c.is_uppercase() && previous.is_lowercase() {
            words.push(' ');
        }
        words.push(if c == '_' { ' ' } else { c.to_ascii_lowercase() });
        previous = c;
    }
    words
}
