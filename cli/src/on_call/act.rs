//! The call that an order comes to, what it does, and why there may be none.

use crate::account::{self, Connection};
use crate::release::{Report, Rollback, Stage, Verdict};
use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_sdk_ecs::types::DeploymentLifecycleHookAction;
use ecs_delta_core::machine::{Traffic, continue_call, stop_call, stop_rollout_call};
use ecs_delta_handler::arn::is_code_deploy_id;
use ecs_delta_handler::model::Controller;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Approve,
    Finish,
    Abort,
}

/// Each names its deployment, by CodeDeploy's id or by ECS's ARN.
#[derive(Debug, PartialEq)]
pub enum Act {
    LetTrafficShift(String),
    EndHold(String),
    StopShift(String),
    Dequeue(String),
    PassHook { arn: String, hook: String },
    StopRollout(String),
}

impl Order {
    pub fn act_on(self, report: &Report) -> Result<Act> {
        let Report { live, snapshot, .. } = report;
        let id = snapshot.deployment.clone();
        ensure!(
            live.controller() != Controller::External,
            "the service has the EXTERNAL controller, and AWS has no such action for it; use your own controller"
        );
        ensure!(!id.is_empty(), "the service has no deployment");
        ensure!(snapshot.rollback != Rollback::Running, "the deployment {id} is being rolled back already");
        ensure!(snapshot.verdict == Verdict::Running, "the deployment {id} has ended: {}", snapshot.phase);
        let unlisted = || {
            let cause = "it may have only just begun, or ecs:ListServiceDeployments may be denied";
            anyhow!("ECS shows no record of the deployment {}: {cause}", snapshot.deployment)
        };
        let arn = || snapshot.arn.clone().ok_or_else(unlisted);
        if let (Self::Approve, Stage::Paused(_)) | (Self::Finish, Stage::Holding) = (self, &snapshot.stage)
            && let Some(shortfall) = report.shortfall()
        {
            bail!("{shortfall}, so nothing was done; wait for them, or run `ecs-delta abort`");
        }
        Ok(match (self, &snapshot.stage, is_code_deploy_id(&id)) {
            (Self::Abort, Stage::Queued, true) => Act::Dequeue(id),
            (Self::Abort, _, true) => Act::StopShift(id),
            (Self::Abort, _, false) => Act::StopRollout(arn()?),
            (Self::Approve, Stage::Paused(approval), _) => match approval.hook.clone() {
                Some(hook) => Act::PassHook { arn: arn()?, hook },
                None => Act::LetTrafficShift(id),
            },
            (Self::Approve, Stage::Holding, true) => {
                bail!("the deployment {id} needs no approval; `ecs-delta finish` ends its hold on the old tasks")
            }
            (Self::Approve, _, false) if snapshot.arn.is_none() => return Err(unlisted()),
            (Self::Approve, ..) => {
                bail!("the deployment {id} is not waiting for approval, and AWS has no call that skips a timed wait")
            }
            (Self::Finish, Stage::Paused(_), _) => {
                bail!("the deployment {id} is waiting for approval; `ecs-delta approve` gives it")
            }
            (Self::Finish, Stage::Holding, true) => {
                // The old tasks may be all that is serving.
                ensure!(!report.is_failing(), "the service is unhealthy, so its old tasks are kept; see the diagnosis");
                ensure!(
                    report.traffic == Traffic::OnTheTasks,
                    "it is not known where the listener sends traffic, so the old tasks are kept; that takes \
                     codedeploy:GetDeploymentGroup, elasticloadbalancing:DescribeListeners and DescribeRules"
                );
                Act::EndHold(id)
            }
            (Self::Finish, _, true) => {
                bail!(
                    "the deployment {id} has not shifted all traffic yet, and AWS has no call that skips a timed wait"
                )
            }
            (Self::Finish, _, false) => {
                bail!("ECS has no call that ends a bake or skips a wait, so the deployment {id} has to run its course")
            }
        })
    }
}

impl Act {
    pub fn effect(&self, report: &Report) -> String {
        let id = &report.snapshot.deployment;
        let effect = match self {
            Self::LetTrafficShift(_) => format!("This lets {id} send production traffic to its new tasks."),
            Self::PassHook { hook, .. } => format!("This lets {id} go on past its pause hook {hook}."),
            Self::EndHold(_) => {
                format!("This terminates the tasks from before {id}, which gives up the quick rollback.")
            }
            Self::Dequeue(_) => format!("This takes {id} out of the queue. The deployment ahead of it goes on."),
            Self::StopShift(_) | Self::StopRollout(_) => {
                format!("This stops {id}, and rolls back to the tasks from before it.")
            }
        };
        let stops = matches!(self, Self::Dequeue(_) | Self::StopShift(_) | Self::StopRollout(_));
        let stack = " A stack update started it. If that update is still waiting, it fails and the stack rolls back; \
                     if not, the service is left behind its template.";
        effect + if stops && report.snapshot.is_ours { stack } else { "" }
    }

    pub async fn send(&self, connection: &Connection) -> Result<()> {
        let call = match self {
            Self::LetTrafficShift(id) => continue_call(id, "READY_WAIT"),
            Self::EndHold(id) => continue_call(id, "TERMINATION_WAIT"),
            Self::StopShift(id) => stop_call(id, true),
            Self::Dequeue(id) => stop_call(id, false),
            Self::StopRollout(arn) => stop_rollout_call(arn),
            // The handler never makes this call, so its code stays out of the handler.
            Self::PassHook { arn, hook } => {
                let request = aws_sdk_ecs::Client::new(&connection.config).continue_service_deployment();
                let request = request.service_deployment_arn(arn).hook_id(hook);
                let sent = request.action(DeploymentLifecycleHookAction::Continue).send().await;
                return sent.map(drop).map_err(account::failure).context("ContinueServiceDeployment failed");
            }
        };
        connection.aws.write(&call).await.map(drop).map_err(|error| match error.may_have_landed() {
            true => anyhow!("{error} It may have taken effect: look at `ecs-delta status` before you try again."),
            false => anyhow!("{error} Nothing was done."),
        })
    }
}
