//! A deployment that waits for a person: for stack events and for the command line.

use crate::observe::Place;
use crate::time::{Seconds, spoken};
use crate::view::{Deployment, DeploymentStatus, RolloutRecord, Target};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Approval {
    /// The pause hook's id. None under CodeDeploy.
    pub hook: Option<String>,
    /// When AWS ends the wait, if that is known.
    pub expires: Option<Seconds>,
    /// Whether the deployment then goes on, and is not stopped.
    pub lapses: bool,
}

impl Approval {
    /// CodeDeploy gives no time for the wait, which begins as the last lifecycle event before it ends.
    pub fn of_shift(deployment: &Deployment, target: Option<&Target>) -> Option<Self> {
        let began = target.and_then(Target::latest_end);
        let expires = began.zip(deployment.approval_wait()).map(|(began, wait)| began + wait);
        (deployment.status == DeploymentStatus::Ready).then_some(Self { hook: None, expires, lapses: false })
    }

    pub fn of_rollout(record: &RolloutRecord) -> Option<Self> {
        let hook = record.hook(&["AWAITING_ACTION"]).filter(|_| !record.has_been_abandoned())?;
        let lapses = hook.timeout_action.as_deref() == Some("CONTINUE");
        Some(Self { hook: Some(hook.hook_id.clone()), expires: hook.expires_at, lapses })
    }

    /// The command that gives it, and whichever limit comes first. `give_up_at` is the stack operation's.
    /// `flags` go on the end of the command.
    pub fn advice(&self, place: &Place, flags: &str, give_up_at: Option<Seconds>, now: Seconds) -> String {
        let outcome = match (&self.hook, self.lapses) {
            (None, _) => "the deployment group stops the deployment",
            (Some(_), true) => "the hook times out, and the deployment goes on",
            (Some(_), false) => "the hook times out, and ECS rolls back",
        };
        let limits = [(self.expires, outcome), (give_up_at, "the stack's update gives up, and rolls back")];
        let first = limits.into_iter().filter_map(|(at, what)| Some((at?, what))).min_by(|a, b| a.0.total_cmp(&b.0));
        let limit = first.map(|(at, what)| format!(" In {} {what}.", spoken((at - now).max(0.0))));
        let Place { cluster, name } = place;
        format!("Run `ecs-delta approve --cluster {cluster} --service {name}{flags}`.{}", limit.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn advice(approval: Option<Approval>, give_up_at: Option<Seconds>) -> String {
        let advice = approval.unwrap().advice(&Place::new("shop", "web"), "", give_up_at, 1000.0);
        advice.strip_prefix("Run `ecs-delta approve --cluster shop --service web`.").unwrap().into()
    }

    #[test]
    fn the_earlier_of_the_groups_limit_and_ours_is_named() {
        let ready = json!({ "deploymentReadyOption": { "waitTimeInMinutes": 10 } });
        let deployment =
            Deployment::from_reply(&json!({ "status": "Ready", "blueGreenDeploymentConfiguration": ready }));
        let target = Target::from_reply(&json!({ "lifecycleEvents": [{ "endTime": 700 }, { "endTime": 880 }, {}] }));
        let approval = || Approval::of_shift(&deployment, target.as_ref());
        assert_eq!(advice(approval(), Some(4000.0)), " In 8 minutes the deployment group stops the deployment.");
        assert_eq!(advice(approval(), Some(1030.0)), " In 30 seconds the stack's update gives up, and rolls back.");
        assert_eq!(advice(Approval::of_shift(&deployment, None), None), "");
        assert_eq!(Approval::of_shift(&Deployment::default(), target.as_ref()), None);
    }

    #[test]
    fn a_pause_hook_says_what_its_timeout_does_until_the_deployment_is_given_up() {
        let paused = |status: &str, action: &str| {
            let hook = json!({ "hookId": "h", "status": "AWAITING_ACTION", "expiresAt": 900, "timeoutAction": action });
            let record = RolloutRecord::from_reply(&json!({ "status": status, "lifecycleHookDetails": [hook] }));
            Approval::of_rollout(&record.unwrap())
        };
        assert_eq!(
            advice(paused("IN_PROGRESS", "ROLLBACK"), None),
            " In 0 seconds the hook times out, and ECS rolls back."
        );
        assert!(advice(paused("IN_PROGRESS", "CONTINUE"), None).ends_with("goes on."));
        assert_eq!(paused("ROLLBACK_REQUESTED", "ROLLBACK"), None);
    }
}
