//! A release that fails: puts the cause into words, and hands our own deployment over to be stopped.

use super::pacing::{BRIEF, READ_LAG};
use super::progress::{Stage, Watch};
use super::{Interrupt, Next, Operation, Step};
use crate::clock::spoken;
use crate::diagnosis::{self, join};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::observe;
use serde_json::Value;

impl Operation<'_> {
    /// What the tasks, or failing that the service's events, say went wrong.
    async fn evidence(&mut self, live: &Live) -> Option<String> {
        let Watch { id, code_deploy, since, .. } = self.watch().clone();
        if code_deploy {
            self.count_green_failures(&id).await;
        } else {
            let fleet = Some(id.as_str()).filter(|id| !id.is_empty()).or(live.primary().map(|primary| primary.id()));
            self.count_failures(live, &[fleet.unwrap_or_default()]).await;
        }
        let aws = self.aws;
        self.watch().casualties.describe(aws).await.or_else(|| diagnosis::troubling_event(aws, live, since - 1.0))
    }

    pub(super) async fn fail_fast(&mut self, live: &Live) -> Step {
        let aws = self.aws;
        let cause = self.watch().casualties.describe(aws).await;
        let cause = cause.or_else(|| {
            join([
                Some("Too many tasks failed to start.".into()),
                diagnosis::troubling_event(aws, live, self.progress.started),
            ])
        });
        self.give_up(Failure::unstable(cause.unwrap_or_default()))
    }

    pub(super) async fn time_out(&mut self) -> Step {
        let evidence = match self.observe_active().await {
            Ok(live) => self.evidence(&live).await,
            Err(Interrupt::Overtaken) => return Err(Interrupt::Overtaken),
            Err(Interrupt::Transient(error)) => Some(format!("{error}.")),
            Err(Interrupt::Fail(_)) => None,
        };
        let Watch { id, code_deploy, .. } = self.watch().clone();
        let holding = code_deploy && self.read_target(&id).await["status"] == "Succeeded";
        let hint = holding.then(|| {
            "Only the wait before terminating blue was left; CodeDeploy.CompleteOn: TRAFFIC_SHIFTED skips it.".into()
        });
        let waited = format!("Timed out after {}: {}", spoken(self.now() - self.progress.started), self.progress.note);
        self.give_up(Failure::unstable(join([evidence, Some(waited), hint]).unwrap_or_default()))
    }

    pub(super) fn give_up(&mut self, failure: Failure) -> Step {
        if !self.watch().ours {
            return Err(failure.into());
        }
        self.aws.log.decision(&format!("Giving up: {failure}"));
        self.progress.failure = Some(failure);
        self.progress.failed_at = Some(self.now());
        self.progress.stopping = None;
        self.progress.doubts.remove("rollback link");
        self.enter(Stage::Abandon, Next::Again)
    }

    /// ECS, or somebody else, has ended the deployment.
    pub(super) async fn report_rollout(&mut self, live: &Live) -> Step {
        let id = self.watch().id.clone();
        let looks_well = live.primary().is_some_and(|primary| primary.id() == id && !primary.has_failed());
        if looks_well && self.is_patient("verdict", READ_LAG) {
            self.watch().checked_at = 0.0;
            return Ok(self.wait(BRIEF, format!("Waiting for ECS to show what became of the deployment {id}.")));
        }
        let evidence = self.evidence(live).await;
        let record = observe::service_deployment(self.aws, live, &id).await;
        let fleet = live.fleets().find(|fleet| fleet.id() == id);
        let verdict = diagnosis::ecs_verdict(self.aws, &record, fleet.map_or(&Value::Null, |fleet| fleet.0));
        let outcome = live.primary().filter(|primary| primary.id() != id).map(|primary| {
            if self.watch().is_older_than(primary, fleet) {
                format!(
                    "The deployment {id} was superseded by {}, which runs {}.",
                    primary.id(),
                    primary.task_definition()
                )
            } else {
                format!("ECS rolled the service back to {}.", primary.task_definition())
            }
        });
        let message = join([evidence, verdict, outcome])
            .unwrap_or_else(|| format!("The deployment {id} failed, and ECS gives no reason."));
        Err(Failure::unstable(message).into())
    }

    /// CodeDeploy, or somebody else, has ended the deployment.
    pub(super) async fn report_shift(&mut self, deployment: &Value) -> Step {
        let live = self.observe_active().await?;
        let Watch { id, count, .. } = self.watch().clone();
        let target = self.read_target(&id).await;
        let verdict = diagnosis::code_deploy_verdict(self.aws, deployment, &target);
        let explained = matches!(
            deployment["errorInformation"]["code"].text(),
            "HOOK_EXECUTION_FAILURE" | "ALARM_ACTIVE" | "MANUAL_STOP"
        );
        let now = live.raw()["desiredCount"].int();
        let scaled = (now != count && !explained).then(|| format!("A scaling event took the service from {count} to {now} tasks during the deployment; suspend autoscaling while traffic shifts."));
        let evidence = self.evidence(&live).await;
        let sentences = if explained { [Some(verdict), evidence, None] } else { [evidence, scaled, Some(verdict)] };
        let step = self.give_up(Failure::unstable(join(sentences).unwrap_or_default()));
        self.progress.stopping = Some(id);
        step
    }
}
