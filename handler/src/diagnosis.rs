//! The core's account of why a release is failing, for programs that hold an [`Aws`] and its raw replies.

use crate::aws::Aws;
use crate::clock::Seconds;
use crate::live::{Fleet, Live};
use crate::runner::ask;
use ecs_delta_core::diagnosis;
pub use ecs_delta_core::diagnosis::{LogPlace, Suspects, join};
use ecs_delta_core::view::{Deployment, RolloutRecord, Target};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::ops::{Deref, DerefMut};

/// The failed tasks of one deployment, counted across polls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Casualties(diagnosis::Casualties);

impl Deref for Casualties {
    type Target = diagnosis::Casualties;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Casualties {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl Casualties {
    /// Looks at the stopped tasks that are new. False if they cannot be described.
    pub async fn update(&mut self, aws: &Aws, suspects: &Suspects<'_>, stopped: &[String]) -> bool {
        let secrets = aws.log.secrets();
        let updated = ask(aws, |seen| {
            let mut casualties = self.0.clone();
            Ok((casualties.update(seen, &secrets, suspects, stopped)?, casualties))
        });
        let Ok((is_described, casualties)) = updated.await else { return false };
        self.0 = casualties;
        is_described
    }

    pub async fn describe(&self, aws: &Aws) -> Option<String> {
        ask(aws, |seen| self.0.describe(seen)).await.ok().flatten()
    }

    pub async fn logs(&self, aws: &Aws) -> Option<LogPlace> {
        ask(aws, |seen| self.0.logs(seen)).await.ok().flatten()
    }
}

/// The ARNs of a service's stopped tasks; None if they cannot be listed.
pub async fn stopped_tasks(aws: &Aws, cluster: &str, service: &str) -> Option<Vec<String>> {
    ask(aws, |seen| diagnosis::stopped_tasks(seen, cluster, service)).await.ok().flatten()
}

/// The newest service event since a moment that reports trouble, such as no room for a task.
pub fn troubling_event(aws: &Aws, live: &Live, since: Seconds) -> Option<String> {
    diagnosis::troubling_event(&aws.log.secrets(), live, since)
}

/// ECS's verdict on a deployment, from its record or its entry in DescribeServices.
pub fn ecs_verdict(aws: &Aws, record: &Value, fleet: &Value) -> Option<String> {
    diagnosis::ecs_verdict(&aws.log.secrets(), RolloutRecord::from_reply(record).as_ref(), Some(Fleet(fleet)))
}

/// Whether ECS's record says that a deployment did not get through.
pub fn has_been_abandoned(record: &Value) -> bool {
    RolloutRecord::from_reply(record).is_some_and(|record| record.has_been_abandoned())
}

/// CodeDeploy's verdict on a deployment that failed or was stopped, with the hook to blame.
pub fn code_deploy_verdict(aws: &Aws, deployment: &Value, target: &Value) -> String {
    let (deployment, target) = (Deployment::from_reply(deployment), Target::from_reply(target));
    diagnosis::code_deploy_verdict(&aws.log.secrets(), &deployment, target.as_ref())
}
