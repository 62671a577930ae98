//! ECS's record of one of its own deployments: what the API calls a service deployment.

use crate::arn::name_of;
use crate::time::Seconds;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum RolloutStatus {
    Pending,
    InProgress,
    Successful,
    StopRequested,
    Stopped,
    RollbackRequested,
    RollbackInProgress,
    RollbackSuccessful,
    RollbackFailed,
    #[default]
    #[serde(other)]
    Unknown,
}

/// From a listing, which has no hooks or alarms, or from DescribeServiceDeployments.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutRecord {
    #[serde(rename = "serviceDeploymentArn")]
    pub arn: Option<String>,
    pub status: RolloutStatus,
    pub status_reason: Option<String>,
    #[serde(rename = "createdAt")]
    pub created: Option<Seconds>,
    #[serde(rename = "lifecycleHookDetails")]
    pub hooks: Vec<Hook>,
    lifecycle_stage: Option<String>,
    alarms: Alarms,
    target_service_revision_arn: Option<String>,
    target_service_revision: Revision,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hook {
    pub hook_id: String,
    pub target_arn: Option<String>,
    pub status: String,
    pub expires_at: Option<Seconds>,
    pub timeout_action: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Alarms {
    triggered_alarm_names: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Revision {
    arn: Option<String>,
    requested_production_traffic_weight: Option<f64>,
}

/// The id in DescribeServices of the deployment that a service revision belongs to.
pub fn deployment_id(revision_arn: &str) -> String {
    format!("ecs-svc/{}", name_of(revision_arn))
}

impl RolloutRecord {
    pub fn from_reply(record: &Value) -> Option<Self> {
        Self::deserialize(record).ok()
    }

    pub fn revision(&self) -> Option<&str> {
        self.target_service_revision_arn.as_deref().or(self.target_service_revision.arn.as_deref())
    }

    pub fn id(&self) -> Option<String> {
        self.revision().map(deployment_id)
    }

    pub fn is_going_back(&self) -> bool {
        matches!(self.status, RolloutStatus::RollbackRequested | RolloutStatus::RollbackInProgress)
    }

    /// Whether it has all the traffic and has passed its hooks, so that only the bake and the clean-up are left.
    pub fn has_shifted(&self) -> bool {
        self.status == RolloutStatus::InProgress
            && matches!(self.lifecycle_stage.as_deref(), Some("BAKE_TIME" | "CLEAN_UP"))
            && self.target_service_revision.requested_production_traffic_weight.is_none_or(|share| share >= 100.0)
    }

    /// Whether the deployment did not get through.
    pub fn has_been_abandoned(&self) -> bool {
        use RolloutStatus::{InProgress, Pending, Successful, Unknown};
        !matches!(self.status, Pending | InProgress | Successful | Unknown)
    }

    /// Whether an alarm or a hook has ended it.
    pub fn is_vetoed(&self) -> bool {
        !self.triggered_alarms().is_empty() || self.hook(&["FAILED", "TIMED_OUT"]).is_some()
    }

    pub fn triggered_alarms(&self) -> &[String] {
        &self.alarms.triggered_alarm_names
    }

    pub fn hook(&self, statuses: &[&str]) -> Option<&Hook> {
        self.hooks.iter().find(|hook| statuses.contains(&hook.status.as_str()))
    }
}
