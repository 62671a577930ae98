//! Stops a deployment of our own, with rollback, and says where that leaves the traffic.

use super::pacing::{self, BRIEF, SHOW_UP};
use super::scene::Scene;
use crate::aws::{Api, Call, ErrorKind};
use crate::observe::{self, Place};
use crate::seen::{Halt, Step, wait};
use crate::time::Seconds;
use crate::view::{Deployment, DeploymentStatus, Live};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// How long CodeDeploy gets to name a rollback deployment, less one pause.
pub const ROLLBACK_LINK: Seconds = 10.0 - BRIEF;

pub fn stop_call(id: &str, roll_back: bool) -> Call {
    Call::new(Api::StopDeployment, json!({ "deploymentId": id, "autoRollbackEnabled": roll_back }))
}

pub fn continue_call(id: &str, wait: &str) -> Call {
    Call::new(Api::ContinueDeployment, json!({ "deploymentId": id, "deploymentWaitType": wait }))
}

pub fn stop_rollout_call(arn: &str) -> Call {
    Call::new(Api::StopServiceDeployment, json!({ "serviceDeploymentArn": arn, "stopType": "ROLLBACK" }))
}

/// How far the stop of a CodeDeploy deployment has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum StopShift {
    #[default]
    Asking,
    /// CodeDeploy has been asked, or the deployment has ended by itself.
    Ending { from_queue: bool },
    /// It has been over since then, and may yet get a rollback.
    Ended(Seconds),
}

#[derive(Debug)]
pub enum Unwound {
    /// CodeDeploy would not stop it.
    Unstoppable,
    /// It was taken out of the queue.
    NeverRan,
    /// It has ended, and so has its rollback if it has one.
    Over(Box<Deployment>, Option<Box<Deployment>>),
}

impl StopShift {
    pub fn step(&mut self, scene: &Scene, id: &str) -> Step<Unwound> {
        let deployment = match (&self, observe::deployment(scene.seen, id)) {
            // A stop must not wait for a read to catch up.
            (Self::Asking, Err(Halt::Trouble(error))) if !error.is_transient() => Deployment::default(),
            (_, deployment) => deployment?,
        };
        let pause = pacing::again((scene.now - scene.started) / 100.0).max(BRIEF);
        if *self == Self::Asking && !deployment.has_ended() {
            let from_queue = deployment.is_queued();
            let stopped_at_once = match scene.seen.send(stop_call(id, !from_queue))? {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) if error.code != "DeploymentAlreadyCompletedException" => return Ok(Unwound::Unstoppable),
                reply => reply.is_ok_and(|reply| reply["status"] == "Succeeded"),
            };
            if from_queue && stopped_at_once {
                return Ok(Unwound::NeverRan);
            }
            *self = Self::Ending { from_queue };
        }
        if !deployment.has_ended() {
            return wait(pause, format!("Waiting for the deployment {id} to stop."));
        }
        let Some(rollback) = deployment.undone_by() else {
            let since = if let Self::Ended(since) = *self { since } else { scene.now };
            *self = Self::Ended(since);
            if deployment.has_ended_badly() && scene.now - since < ROLLBACK_LINK {
                return wait(BRIEF, "Waiting for CodeDeploy to name a rollback.");
            }
            return Ok(Unwound::Over(deployment.into(), None));
        };
        match observe::deployment(scene.seen, rollback) {
            Ok(rollback) if rollback.has_ended() => Ok(Unwound::Over(deployment.into(), Some(rollback.into()))),
            Err(halt @ (Halt::Look(_) | Halt::Fail(_))) => Err(halt),
            _ => wait(pause, format!("Waiting for CodeDeploy's rollback {rollback}.")),
        }
    }
}

/// Where the traffic is after a stop. `old` is the task definition from before the deployment.
pub fn whereabouts(scene: &Scene, place: &Place, id: &str, old: &str, unwound: &Unwound) -> Step<String> {
    let rollback = match unwound {
        Unwound::Unstoppable => return Ok(format!("The deployment {id} could not be stopped, and is still running.")),
        Unwound::NeverRan => return Ok(format!("Traffic stayed on {old}.")),
        Unwound::Over(deployment, _) if deployment.status == DeploymentStatus::Succeeded => {
            return Ok("The deployment finished before it could be stopped.".into());
        }
        Unwound::Over(_, rollback) => rollback,
    };
    let target = observe::target(scene.seen, id, place)?;
    let began_shifting = target.as_ref().is_some_and(|target| target.shift_began().is_some());
    Ok(match (rollback, target.as_ref().map(|target| target.share_on_green())) {
        (Some(rollback), _) if rollback.has_ended_badly() => {
            format!("CodeDeploy's rollback {} did not finish either: check the listener.", rollback.id)
        }
        (Some(_), _) if began_shifting => format!("Traffic is back on {old}."),
        (None, Some(Some(share))) => {
            format!("CodeDeploy did not roll back, and {share}% of traffic is still on the new tasks.")
        }
        (None, None) => "CodeDeploy started no rollback.".into(),
        _ => format!("Traffic stayed on {old}."),
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RolloutStop {
    /// ECS has been asked to go back, or is doing so, or says that the deployment has ended.
    Asked,
    Refused,
}

/// Asks ECS to roll a deployment back. Its record, whose ARN the call takes, is looked for from `since` on.
pub fn stop_rollout(scene: &Scene, live: &Live, id: &str, since: Seconds) -> Step<RolloutStop> {
    let record = observe::rollout(scene.seen, live, id)?.unwrap_or_default();
    if record.has_been_abandoned() {
        return Ok(if record.is_going_back() { RolloutStop::Asked } else { RolloutStop::Refused });
    }
    let Some(arn) = record.arn else {
        let is_denied = scene.seen.peek(&Call::new(Api::ListServiceDeployments, live.address()));
        let is_denied = is_denied.is_some_and(|reply| reply.is_err_and(|error| error.kind == ErrorKind::Denied));
        if !is_denied && scene.now - since < SHOW_UP {
            return wait(BRIEF, format!("Waiting for ECS to list the deployment {id}, so as to stop it."));
        }
        return Ok(RolloutStop::Refused);
    };
    match scene.seen.send(stop_rollout_call(&arn))? {
        Err(error) if error.is_transient() => Err(error.into()),
        Err(error) if error.code != "ConflictException" => Ok(RolloutStop::Refused),
        _ => Ok(RolloutStop::Asked),
    }
}
