//! A deployment of the ECS controller.

use super::Follower;
use super::snapshot::{Rollback, Snapshot, Stage, Verdict, spoken};
use ecs_delta_core::approval::Approval;
use ecs_delta_core::diagnosis::is_verdict;
use ecs_delta_core::view::{RolloutRecord, RolloutStatus};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::records::Receipt;
use ecs_delta_handler::{diagnosis, observe};
use serde_json::Value;

impl Follower<'_> {
    pub(super) async fn look_at_ecs(&mut self, live: &Live) -> Snapshot {
        if self.deployment.is_empty() {
            self.deployment = self.latest_deployment(live).await;
        }
        let id = self.deployment.clone();
        let record = observe::service_deployment(self.aws, live, &id).await;
        let fleet = live.fleets().find(|fleet| fleet.id() == id);
        let entry = fleet.map_or(&Value::Null, |fleet| fleet.0);
        let (verdict, phase) = match fleet {
            _ if id.is_empty() => (Verdict::Running, "waiting for its first deployment".into()),
            _ if diagnosis::has_been_abandoned(&record) => {
                (Verdict::Failed, format!("failed: {}", spoken(record["status"].text())))
            }
            Some(fleet) if fleet.has_failed() => (Verdict::Failed, "failed".into()),
            _ if record["status"] == "SUCCESSFUL" => (Verdict::Succeeded, "completed".into()),
            Some(fleet) if fleet.is_primary() && live.has_settled(fleet) => (Verdict::Succeeded, "completed".into()),
            Some(fleet) if fleet.is_primary() => {
                let stage = record["lifecycleStage"].some_text().map(|stage| format!(": {}", spoken(stage)));
                (Verdict::Running, format!("in progress{}", stage.unwrap_or_default()))
            }
            _ if record["status"] == "PENDING" => (Verdict::Running, "pending".into()),
            _ => (Verdict::Failed, "superseded by another deployment".into()),
        };
        let mut snapshot = Snapshot::new(verdict, &id, phase);
        let known = RolloutRecord::from_reply(&record).unwrap_or_default();
        snapshot.stage = match Approval::of_rollout(&known) {
            Some(approval) => Stage::Paused(approval),
            None if known.has_shifted() && live.get("DeploymentConfiguration.Strategy") != "ROLLING" => Stage::Holding,
            None => Stage::Moving,
        };
        snapshot.rollback = match known.status {
            RolloutStatus::RollbackSuccessful => Rollback::Succeeded,
            RolloutStatus::RollbackFailed => Rollback::Failed,
            RolloutStatus::StopRequested => Rollback::Running,
            _ if known.is_going_back() => Rollback::Running,
            _ => Rollback::None,
        };
        snapshot.is_before_tasks = matches!(record["lifecycleStage"].text(), "RECONCILE_SERVICE" | "PRE_SCALE_UP");
        let is_vetoed = known.is_vetoed();
        snapshot.began = known.created.or(fleet.and_then(|fleet| fleet.created_at()));
        (snapshot.arn, snapshot.ended) = (known.arn, record["finishedAt"].as_f64());
        snapshot.is_ours = Receipt::from_tags(&live.tags()).is_some_and(|it| it.deployment.as_ref() == Some(&id));
        snapshot.green_percent = record["targetServiceRevision"]["requestedProductionTrafficWeight"].as_f64();
        let hooks = record["lifecycleHookDetails"].items().iter();
        let name = |hook: &Value| hook["targetArn"].some_text().unwrap_or(hook["hookId"].text()).to_owned();
        snapshot.hooks = hooks.map(|hook| (name(hook), spoken(hook["status"].text()))).collect();
        if verdict != Verdict::Succeeded {
            let reason = diagnosis::ecs_verdict(self.aws, &record, entry).filter(|_| verdict == Verdict::Failed);
            let trouble = self.trouble(live, &[&id], snapshot.began.unwrap_or_default()).await;
            let trouble = trouble.filter(|it| reason.is_none() || self.casualties.count > 0 || !is_verdict(it));
            let is_unapproved =
                verdict == Verdict::Failed && trouble.is_none() && !is_vetoed && lacks_approval(&record);
            let approval = is_unapproved.then(|| "It ended before anybody had approved it.".into());
            snapshot.diagnosis = diagnosis::join([trouble, reason, approval]);
        }
        snapshot
    }

    /// After a rollback the primary deployment is the old, healthy one, so ECS's record comes first.
    async fn latest_deployment(&self, live: &Live) -> String {
        let history = observe::history(self.aws, live).await;
        let recorded = history.iter().filter_map(|brief| {
            Some((brief["createdAt"].as_f64()?, observe::deployment_id(brief["targetServiceRevisionArn"].some_text()?)))
        });
        let latest = |a: &(f64, String), b: &(f64, String)| a.0.total_cmp(&b.0);
        // The history lags, so a deployment that has just begun shows only on the service.
        let begun = live.primary().filter(|_| live.is_rolling_out()).map(|it| (it.created(), it.id().to_owned()));
        let is_unlisted = |(_, id): &(f64, String)| recorded.clone().all(|(_, listed)| listed != *id);
        let recorded = begun.filter(is_unlisted).into_iter().chain(recorded.clone().rev()).max_by(latest);
        let recorded = recorded.map(|(_, id)| id);
        // ECS keeps no record of some deployments, such as old ones.
        let shown = || live.fleets().find(|fleet| fleet.has_failed()).or(live.primary()).map(|fleet| fleet.id().into());
        recorded.or_else(shown).unwrap_or_default()
    }
}

/// Whether the deployment had a pause hook, and got past none.
fn lacks_approval(record: &Value) -> bool {
    let is_pause = |hook: &&Value| hook["targetType"] == "PAUSE";
    let mut reached = record["lifecycleHookDetails"].items().iter().filter(is_pause);
    record.at("deploymentConfiguration.lifecycleHooks").items().iter().any(|hook| is_pause(&hook))
        && !reached.any(|hook| hook["status"] == "SUCCEEDED")
}
