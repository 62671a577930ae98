//! A deployment or a task set, as DescribeServices shows it.

use crate::arn::{is_code_deploy_id, name_of};
use crate::json::JsonExt;
use crate::time::Seconds;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RolloutState {
    InProgress,
    Completed,
    Failed,
    #[serde(other)]
    Unknown,
}

/// The tasks of one release: an ECS deployment or a task set.
#[derive(Clone, Copy, Debug)]
pub struct Fleet<'a>(pub &'a Value);

impl<'a> Fleet<'a> {
    pub fn id(self) -> &'a str {
        self.0["id"].text()
    }

    pub fn is_primary(self) -> bool {
        self.0["status"] == "PRIMARY"
    }

    /// None for a task set, and behind a Classic load balancer.
    pub fn rollout_state(self) -> Option<RolloutState> {
        RolloutState::deserialize(&self.0["rolloutState"]).ok()
    }

    pub fn has_failed(self) -> bool {
        self.rollout_state() == Some(RolloutState::Failed)
    }

    pub fn failure_reason(self) -> Option<&'a str> {
        self.0["rolloutStateReason"].some_text().filter(|_| self.has_failed())
    }

    pub fn failed_tasks(self) -> Option<i64> {
        self.0["failedTasks"].as_i64()
    }

    pub fn target_group(self) -> Option<&'a str> {
        self.0["loadBalancers"][0]["targetGroupArn"].some_text()
    }

    /// `family:revision`
    pub fn task_definition(self) -> &'a str {
        name_of(self.0["taskDefinition"].text())
    }

    pub fn running(self) -> i64 {
        self.0["runningCount"].int()
    }

    pub fn desired(self) -> i64 {
        self.stated_count().unwrap_or_default()
    }

    pub fn stated_count(self) -> Option<i64> {
        self.0["computedDesiredCount"].as_i64().or(self.0["desiredCount"].as_i64())
    }

    pub fn created(self) -> Seconds {
        self.created_at().unwrap_or_default()
    }

    pub fn created_at(self) -> Option<Seconds> {
        self.0["createdAt"].as_f64()
    }

    /// The CodeDeploy deployment that made this task set.
    pub fn made_by(self) -> Option<&'a str> {
        self.0["externalId"].as_str().filter(|id| is_code_deploy_id(id))
    }
}
