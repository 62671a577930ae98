//! The steps name the live target group, so they hold only until the next release.

use super::routes;
use super::survey::Survey;
use crate::account;
use anyhow::{Context, Result, ensure};
use ecs_delta_core::view::DeploymentStatus;
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::aws::{Api, Aws};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::Controller;
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A service as it was when its steps were written.
#[derive(Serialize, Deserialize)]
pub struct Departure {
    cluster: String,
    service: String,
    application: String,
    group: String,
    listener: String,
    serving: String,
    idle: String,
}

impl Departure {
    pub(super) fn of(Survey { live, group, listener, serving, idle, .. }: &Survey) -> Self {
        Self {
            cluster: live.cluster().into(),
            service: live.name().into(),
            application: group["applicationName"].text().into(),
            group: group["deploymentGroupName"].text().into(),
            listener: listener.clone(),
            serving: serving.clone(),
            idle: idle.clone(),
        }
    }

    /// Fails unless the next step is still safe. `has_moved` says whether the move itself is deployed.
    pub async fn check(&self, aws: &Aws, has_moved: bool) -> Result<()> {
        let name = &self.service;
        let live = account::service(aws, &self.cluster, name).await?.with_context(|| format!("{name} is gone"))?;
        if has_moved {
            ensure!(
                live.controller() == Controller::Ecs,
                "{name} is back under {}, so CodeDeploy stays",
                live.controller()
            );
            ensure!(!live.is_rolling_out(), "a deployment of {name} is running; run this again when it has ended");
            return Ok(());
        }
        let serving = serving_at_rest(aws, &live, &self.application, &self.group).await;
        let serving = serving.with_context(|| format!("{name} cannot be moved now"))?;
        ensure!(
            serving == self.serving,
            "a release has moved {name} to the target group {}, and these steps would send traffic to {}. Run \
             `ecs-delta migrate --to-ecs-blue-green` again, on the template that is deployed",
            target_group_name(&serving),
            target_group_name(&self.serving)
        );
        routes::find(aws, &self.listener, [&self.serving, &self.idle]).await?.check_serves(&self.serving)
    }
}

/// The target group that has the tasks, unless a release is moving them.
pub(super) async fn serving_at_rest(aws: &Aws, live: &Live, application: &str, group: &str) -> Result<String> {
    ensure!(live.controller() == Controller::CodeDeploy, "its live controller is {}", live.controller());
    let statuses = DeploymentStatus::ACTIVE;
    let input =
        json!({ "applicationName": application, "deploymentGroupName": group, "includeOnlyStatuses": statuses });
    let running = aws.read_patiently(Api::ListDeployments, input).await?;
    let running = running["deployments"][0].text();
    ensure!(running.is_empty(), "the deployment {running} is running. Let it end, or run `ecs-delta finish`");
    let serving = live.get("LoadBalancers")[0]["TargetGroupArn"].some_text();
    Ok(serving.context("it has no target group")?.into())
}
