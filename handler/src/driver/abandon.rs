//! Stops a deployment of our own, and says where that leaves the traffic.

use super::pacing::{BRIEF, ROLLBACK_LINK};
use super::progress::Watch;
use super::shift::event;
use super::{Interrupt, Next, Operation, Step};
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::observe;
use serde_json::{Value, json};
use std::ops::ControlFlow::{self, Break, Continue};

/// A result, or how long to wait before asking for it again.
type Awaited<T> = Result<ControlFlow<Next, T>, Interrupt>;

impl Operation<'_> {
    pub(super) async fn abandon(&mut self) -> Step {
        let Watch { id, code_deploy, replaced, .. } = self.watch().clone();
        let whereabouts = match self.observe_active().await {
            Ok(live) if code_deploy => self.abandon_shift(&live, &id).await,
            Ok(live) => self.abandon_rollout(&live, &id, &replaced).await.map(Continue),
            Err(interrupt) => Err(interrupt),
        };
        let whereabouts = match whereabouts {
            Ok(Continue(sentence)) => sentence,
            Ok(Break(next)) => return Ok(next),
            Err(Interrupt::Fail(failure)) => format!("The deployment {id} may still be running: {failure}"),
            Err(other) => return Err(other),
        };
        let failure = self.progress.failure.clone().unwrap_or_else(|| Failure::unstable("The deployment failed."));
        Err(Failure::new(failure.code, format!("{failure} {whereabouts}")).into())
    }

    /// Does not wait for ECS's rollback: it may need the stack to restore a target group first.
    async fn abandon_rollout(&mut self, live: &Live, id: &str, replaced: &str) -> Result<String, Interrupt> {
        let Some(fleet) = live.primary().filter(|primary| primary.id() == id) else {
            return Ok(format!("The service is on {}.", live.get("TaskDefinition").text()));
        };
        let untouched = live.fleets().any(|old| old.id() != id && old.running() >= fleet.desired());
        Ok(match (self.stop_rollout(live, id).await?, untouched) {
            (true, true) => format!("Traffic stayed on {replaced}."),
            (true, false) => format!("ECS is rolling back to {replaced}."),
            (false, _) => format!("The deployment {id} could not be stopped; the stack's rollback supersedes it."),
        })
    }

    async fn abandon_shift(&mut self, live: &Live, id: &str) -> Awaited<String> {
        if self.progress.stopping.as_deref() != Some(id) && !self.stop_deployment(id, true).await? {
            return Ok(Continue(format!("The deployment {id} could not be stopped, and is still running.")));
        }
        let (deployment, rollback) = match self.await_unwinding(id).await? {
            Continue(ended) => ended,
            Break(next) => return Ok(Break(next)),
        };
        if deployment["status"] == "Succeeded" {
            return Ok(Continue("The deployment finished just as it was being stopped.".into()));
        }
        let target = self.read_target(id).await;
        let shifted = observe::green(&target)["trafficWeight"].as_f64().unwrap_or_default();
        let began_shifting = !event(&target, "AllowTraffic")["startTime"].is_null();
        let old = Some(self.watch().replaced.clone())
            .filter(|old| !old.is_empty())
            .unwrap_or_else(|| live.get("TaskDefinition").text().into());
        Ok(Continue(match rollback["status"].text() {
            "Succeeded" if began_shifting => format!("Traffic is back on {old}."),
            "Failed" | "Stopped" => format!(
                "CodeDeploy's rollback {} did not finish either: check the listener.",
                rollback["deploymentId"].text()
            ),
            "" if shifted > 0.0 => {
                format!("CodeDeploy did not roll back, and {shifted}% of traffic is still on the new tasks.")
            }
            "" if target.is_null() => "CodeDeploy started no rollback.".into(),
            _ => format!("Traffic stayed on {old}."),
        }))
    }

    /// Waits for a deployment to end, and for its rollback if it gets one. Returns the two.
    pub(super) async fn await_unwinding(&mut self, id: &str) -> Awaited<(Value, Value)> {
        let deployment = self.listed_deployment(id).await?;
        if !observe::is_finished(&deployment) {
            return Ok(Break(self.wait(BRIEF, format!("Waiting for the deployment {id} to stop."))));
        }
        let Some(rollback_id) = deployment["rollbackInfo"]["rollbackDeploymentId"].some_text() else {
            let may_come =
                deployment["status"] != "Succeeded" && self.is_patient("rollback link", ROLLBACK_LINK - BRIEF);
            return Ok(if may_come {
                Break(self.wait(BRIEF, "Waiting for CodeDeploy to name a rollback."))
            } else {
                Continue((deployment, Value::Null))
            });
        };
        let rollback = match observe::deployment(self.aws, rollback_id).await {
            Err(error) if error.code == "DeploymentDoesNotExistException" => Value::Null,
            other => other?,
        };
        if !observe::is_finished(&rollback) {
            return Ok(Break(self.wait(BRIEF, format!("Waiting for CodeDeploy's rollback {rollback_id}."))));
        }
        Ok(Continue((deployment, rollback)))
    }

    /// False if CodeDeploy would not stop it.
    pub(super) async fn stop_deployment(&mut self, id: &str, roll_back: bool) -> Result<bool, Interrupt> {
        self.aws.log.follow(id);
        match self
            .aws
            .write(&Call::new(Api::StopDeployment, json!({ "deploymentId": id, "autoRollbackEnabled": roll_back })))
            .await
        {
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) if error.code != "DeploymentAlreadyCompletedException" => {
                self.aws.log.decision(&format!("The deployment goes on: {error}"));
                self.progress.stopping = Some(id.into());
                return Ok(false);
            }
            _ => self.progress.stopping = Some(id.into()),
        }
        Ok(true)
    }

    /// False if ECS would not stop it.
    pub(super) async fn stop_rollout(&mut self, live: &Live, id: &str) -> Result<bool, Interrupt> {
        self.aws.log.follow(id);
        let record = observe::service_deployment(self.aws, live, id).await;
        let Some(arn) = record["serviceDeploymentArn"].some_text() else { return Ok(false) };
        match self
            .aws
            .write(&Call::new(
                Api::StopServiceDeployment,
                json!({ "serviceDeploymentArn": arn, "stopType": "ROLLBACK" }),
            ))
            .await
        {
            Err(error) if error.is_transient() => Err(error.into()),
            Err(error) => {
                self.aws.log.decision(&format!("The deployment goes on: {error}"));
                Ok(false)
            }
            Ok(_) => Ok(true),
        }
    }
}
