//! A CodeDeploy deployment, and its ECS side.

use super::live::Live;
use crate::arn::name_of;
use crate::json::JsonExt;
use crate::time::{MINUTE, Seconds};
use serde::Deserialize;
use serde_json::Value;
use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum DeploymentStatus {
    Created,
    Queued,
    InProgress,
    Baking,
    /// Waiting for a person to let traffic shift.
    Ready,
    Succeeded,
    Failed,
    Stopped,
    #[default]
    #[serde(other)]
    Unknown,
}

impl DeploymentStatus {
    /// Those of a deployment that has not ended, as ListDeployments takes them.
    pub const ACTIVE: [&str; 5] = ["Created", "Queued", "InProgress", "Ready", "Baking"];
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deployment {
    #[serde(rename = "deploymentId")]
    pub id: String,
    pub status: DeploymentStatus,
    pub description: Option<String>,
    pub application_name: Option<String>,
    pub deployment_group_name: Option<String>,
    #[serde(rename = "createTime")]
    pub created: Option<Seconds>,
    creator: Option<String>,
    rollback_info: RollbackInfo,
    error_information: ErrorInformation,
    blue_green_deployment_configuration: Value,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollbackInfo {
    rollback_deployment_id: Option<String>,
    rollback_triggering_deployment_id: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ErrorInformation {
    code: Option<String>,
    message: Option<String>,
}

fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

impl Deployment {
    /// From GetDeployment's `deploymentInfo`.
    pub fn from_reply(info: &Value) -> Self {
        Self::deserialize(info).unwrap_or_default()
    }

    /// An end is a fact however stale the read, since a deployment never leaves it.
    pub fn has_ended(&self) -> bool {
        self.status == DeploymentStatus::Succeeded || self.has_ended_badly()
    }

    pub fn has_ended_badly(&self) -> bool {
        matches!(self.status, DeploymentStatus::Failed | DeploymentStatus::Stopped)
    }

    /// Oldest first. Ids break a tie, so that two deliveries agree on which of their deployments came first.
    pub fn by_age(&self, other: &Self) -> Ordering {
        self.created.partial_cmp(&other.created).unwrap_or(Ordering::Equal).then(self.id.cmp(&other.id))
    }

    pub fn is_queued(&self) -> bool {
        self.status == DeploymentStatus::Queued
    }

    /// How long it waits for a person before it is stopped.
    pub fn approval_wait(&self) -> Option<Seconds> {
        let minutes = self.blue_green_deployment_configuration.at("deploymentReadyOption.waitTimeInMinutes");
        minutes.as_f64().map(|minutes| minutes * MINUTE)
    }

    pub fn is_automatic_rollback(&self) -> bool {
        self.creator.as_deref() == Some("codeDeployRollback") || self.undoes().is_some()
    }

    pub fn undoes(&self) -> Option<&str> {
        filled(&self.rollback_info.rollback_triggering_deployment_id)
    }

    pub fn undone_by(&self) -> Option<&str> {
        filled(&self.rollback_info.rollback_deployment_id)
    }

    pub fn error_code(&self) -> Option<&str> {
        filled(&self.error_information.code)
    }

    pub fn error(&self) -> Option<&str> {
        filled(&self.error_information.message).or(self.error_code())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum StepStatus {
    Pending,
    InProgress,
    Ready,
    Succeeded,
    Failed,
    Skipped,
    #[default]
    #[serde(other)]
    Unknown,
}

/// It succeeds once traffic has shifted, while the deployment may still be holding blue.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub status: StepStatus,
    pub lifecycle_events: Vec<LifecycleEvent>,
    task_sets_info: Vec<TaskSetInfo>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LifecycleEvent {
    #[serde(rename = "lifecycleEventName")]
    pub name: String,
    pub status: StepStatus,
    pub start_time: Option<Seconds>,
    pub end_time: Option<Seconds>,
    diagnostics: ErrorInformation,
}

impl LifecycleEvent {
    pub fn message(&self) -> Option<&str> {
        filled(&self.diagnostics.message)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TaskSetInfo {
    /// The API's own spelling.
    #[serde(rename = "identifer")]
    pub id: Option<String>,
    task_set_label: Option<String>,
    pub traffic_weight: Option<f64>,
    pub running_count: Option<i64>,
    pub desired_count: Option<i64>,
}

impl Target {
    /// From GetDeploymentTarget's `ecsTarget`.
    pub fn from_reply(target: &Value) -> Option<Self> {
        Self::deserialize(target).ok()
    }

    pub fn has_shifted(&self) -> bool {
        self.status == StepStatus::Succeeded
    }

    pub fn event(&self, name: &str) -> Option<&LifecycleEvent> {
        self.lifecycle_events.iter().find(|event| event.name == name)
    }

    /// When the latest of its lifecycle events ended.
    pub fn latest_end(&self) -> Option<Seconds> {
        self.lifecycle_events.iter().filter_map(|event| event.end_time).reduce(Seconds::max)
    }

    pub fn shift_began(&self) -> Option<Seconds> {
        self.event("AllowTraffic")?.start_time
    }

    /// The replacement task set, once it exists.
    pub fn green(&self) -> Option<&TaskSetInfo> {
        self.task_sets_info.iter().find(|set| set.task_set_label.as_deref() == Some("Green"))
    }

    /// Green's percentage of the traffic, if it has any.
    pub fn share_on_green(&self) -> Option<f64> {
        self.green()?.traffic_weight.filter(|share| *share > 0.0)
    }
}

/// Whether a deployment group, as GetDeploymentGroup gives it, deploys this service.
pub fn deploys(group: &Value, live: &Live) -> bool {
    let is_it = |service: &Value| {
        name_of(service["serviceName"].text()) == live.name()
            && name_of(service["clusterName"].text()) == live.cluster()
    };
    group["ecsServices"].items().iter().any(is_it)
}
