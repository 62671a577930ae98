//! A group of tasks in a service.

use std::sync::Arc;

use serde_json::Value;

use super::env::Env;
use crate::json::Members;

#[derive(Clone, Copy, PartialEq)]
pub enum RolloutState {
    InProgress,
    Completed,
    Failed,
}

/// Tasks started from one specification: what the API shows as a deployment or a task set.
#[derive(Clone)]
pub struct Fleet {
    pub number: u64,
    pub spec: Arc<Value>,
    pub is_task_set: bool,
    pub external_id: Option<String>,
    /// A task set's share of the service's count, in percent.
    pub scale: f64,
    /// Its share of production traffic, where traffic is shifted by weight.
    pub weight: f64,
    /// Under ECS's own blue/green, its tasks are in the alternate target group.
    pub is_alternate: bool,
    /// On its way out: it gets no tasks, and disappears with its last one.
    pub retired: bool,
    pub desired: usize,
    pub failed_tasks: usize,
    /// Failures since a task was last healthy.
    pub failure_streak: usize,
    pub launch_at: f64,
    /// A replaced deployment stays listed until then, even without tasks.
    pub listed_until: f64,
    pub state: RolloutState,
    pub reason: String,
    pub created_at: f64,
    pub updated_at: f64,
}

impl Fleet {
    pub fn new(env: &mut Env, spec: Arc<Value>, is_task_set: bool) -> Self {
        let number = 1_000_000_000_000_000_000 + env.next_id();
        Self {
            number,
            spec,
            is_task_set,
            external_id: None,
            scale: 100.0,
            weight: 0.0,
            is_alternate: false,
            retired: false,
            desired: 0,
            failed_tasks: 0,
            failure_streak: 0,
            launch_at: 0.0,
            listed_until: 0.0,
            state: RolloutState::InProgress,
            reason: format!("ECS deployment ecs-svc/{number} in progress."),
            created_at: env.now,
            updated_at: env.now,
        }
    }

    pub fn id(&self) -> String {
        format!("ecs-svc/{}", self.number)
    }

    pub fn target_group(&self) -> &str {
        self.target_groups()[usize::from(self.is_alternate)]
    }

    /// The one that its specification names, and the alternate.
    pub fn target_groups(&self) -> [&str; 2] {
        let balancer = &self.spec["loadBalancers"][0];
        [balancer.text("targetGroupArn"), balancer["advancedConfiguration"].text("alternateTargetGroupArn")]
    }

    pub fn set_state(&mut self, state: RolloutState, reason: String, now: f64) {
        (self.state, self.reason, self.updated_at) = (state, reason, now);
    }
}
