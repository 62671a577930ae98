//! Follows an ECS deployment by its id. A service that rolled back looks stable, so stability
//! proves nothing.

use super::bookkeeping::task_definition_digest;
use super::gates::ecs_waits;
use super::pacing::{self, BRIEF, FAR, READ_LAG, SHOW_UP};
use super::progress::Watch;
use super::{Action, Next, Operation, Step};
use crate::clock::{MINUTE, Seconds};
use crate::diagnosis::{self, Suspects};
use crate::json::JsonExt;
use crate::live::{Fleet, Live};
use crate::model::Controller;
use crate::policy::Route;
use crate::{observe, plan};
use serde_json::Value;

impl Watch {
    /// `live` is the service from before the deployment, where there was such a moment.
    pub(super) fn of(id: &str, live: &Live, now: Seconds) -> Self {
        let fleet = live.fleets().find(|fleet| fleet.id() == id);
        let replaced =
            live.fleets().filter(|fleet| fleet.id() != id).max_by_key(|fleet| (fleet.is_primary(), fleet.running()));
        Self {
            id: id.into(),
            since: now,
            learnt_at: now,
            counted_at: now,
            created: fleet.map(Fleet::created),
            runs: fleet.map_or("", Fleet::task_definition).into(),
            replaced: replaced.map_or("", Fleet::task_definition).into(),
            count: live.raw()["desiredCount"].int(),
            ..Self::default()
        }
    }

    /// Whether a read may still be from before it. One that was taken up can be much younger than `since`.
    pub(super) fn may_be_unseen(&self, looked_at: Seconds) -> bool {
        looked_at - self.learnt_at < READ_LAG
    }

    /// `own` is this deployment in the same view as `other`, if it is still there.
    pub(super) fn is_older_than(&self, other: Fleet, own: Option<Fleet>) -> bool {
        other.created() >= own.map(Fleet::created).or(self.created).unwrap_or(self.since)
    }
}

impl Operation<'_> {
    pub(super) fn watch(&mut self) -> &mut Watch {
        let watch = self.progress.watch.get_or_insert_default();
        self.aws.log.follow(&watch.id);
        watch
    }

    pub(super) async fn follow_rollout(&mut self) -> Step {
        let age = self.now() - self.watch().since;
        if self.progress.replacing {
            self.consult_stack(MINUTE).await?;
            self.check_not_cancelled()?;
        }
        let Some(live) = self.observe().await?.filter(Live::is_active) else {
            let just_created = self.progress.service.is_some() && age < 2.0 * MINUTE;
            return if just_created { Ok(Next::Wait(BRIEF)) } else { Err(self.not_found().into()) };
        };
        if self.watch().id.is_empty() {
            let Some(primary) = live.primary() else {
                return Ok(self.wait(BRIEF, "Waiting for the service's first tasks."));
            };
            *self.watch() = Watch::of(primary.id(), &live, self.watch().since);
        }
        let id = self.watch().id.clone();
        if self.request.action == Action::Create {
            self.check_creation_awaited(&live).await?;
        }
        match live.fleets().find(|fleet| fleet.id() == id) {
            Some(fleet) if fleet.has_failed() => self.report_rollout(&live).await,
            Some(fleet) if fleet.is_primary() && live.has_settled(fleet) => self.move_on(),
            Some(fleet) if fleet.is_primary() => self.attend_rollout(&live, fleet, age).await,
            other => self.lost_rollout(&live, other, age).await,
        }
    }

    async fn attend_rollout(&mut self, live: &Live, fleet: Fleet<'_>, age: Seconds) -> Step {
        let now = self.now();
        let waits = if self.progress.service.is_some() { 0.0 } else { ecs_waits(|path| live.get(path)) };
        let early_success = !live.meaning().is_default("DeploymentConfiguration.EarlySuccessCriteria");
        let staged = live.get("DeploymentConfiguration.Strategy") != "ROLLING"
            || !live.get("DeploymentConfiguration.LifecycleHooks").is_blank();
        if early_success || (staged && (age < MINUTE || now - self.watch().checked_at >= MINUTE)) {
            let record = observe::service_deployment(self.aws, live, fleet.id()).await;
            if record["status"] == "SUCCESSFUL" && early_success {
                return self.move_on();
            }
            if diagnosis::has_been_abandoned(&record) {
                return self.report_rollout(live).await;
            }
            self.watch().checked_at = now;
            self.watch().held = pause_hook(&record);
        }
        if self.too_many_failures(live, fleet).await {
            return self.fail_fast(live).await;
        }

        let watch = self.watch();
        let starting = fleet.running() < fleet.desired() && !early_success;
        if starting || watch.earliest_end == 0.0 {
            watch.earliest_end = now + waits;
        }
        // Old tasks have to be taken out of service and stopped first.
        let retiring = !early_success && live.fleets().any(|old| old.id() != fleet.id() && old.running() > 0);
        let soonest = if retiring { FAR / 2.0 } else { 0.0 };
        let quiet = if starting || watch.held.is_some() { FAR } else { soonest.max(watch.earliest_end - now) };
        let pause = pacing::poll(age, if watch.casualties.count > 0 { quiet.min(FAR / 2.0) } else { quiet });
        let tasks =
            format!("{} of {} tasks of {} are running.", fleet.running(), fleet.desired(), fleet.task_definition());
        let note = watch.held.clone().unwrap_or(tasks);
        Ok(self.wait(pause, note))
    }

    /// The deployment is no longer the primary one, or reads do not show it yet.
    async fn lost_rollout(&mut self, live: &Live, fleet: Option<Fleet<'_>>, age: Seconds) -> Step {
        let Watch { id, since, created, ours, .. } = self.watch().clone();
        let looked_at = self.observed_at;
        let successor = live.primary().filter(|primary| self.watch().is_older_than(*primary, fleet));
        let still_live = self.rolls_out(live.get("TaskDefinition").text())
            && (self.is_rollback()
                || plan::has_landed(&self.request.previous, &self.request.desired, live, |row| {
                    row.route(Controller::Ecs) == Route::Rollout && row.path != "TaskDefinition"
                }));
        let record = observe::service_deployment(self.aws, live, &id).await;
        // One that was taken up can be much younger than `since`.
        let began = created.or(record["createdAt"].as_f64()).map_or(since, |created| created.max(since));
        // Two deliveries of one forced update, at the same moment, each start a deployment.
        if let Some(twin) = successor.filter(|twin| ours && still_live && twin.created() < began + SHOW_UP) {
            *self.watch() =
                Watch { id: twin.id().into(), created: Some(twin.created()), ours: false, ..self.watch().clone() };
            return Ok(Next::Again);
        }
        if record["status"] == "SUCCESSFUL" && still_live && successor.is_some() {
            return self.move_on();
        }
        // Failing would wedge the stack, and what is left to revert can be planned afresh.
        if self.is_rollback() && successor.is_some() {
            if self.watch().may_be_unseen(looked_at) {
                return Ok(Next::Wait(BRIEF));
            }
            self.progress.more = true;
            return self.move_on();
        }
        let patience = if fleet.is_some() { READ_LAG } else { SHOW_UP };
        let expected = !diagnosis::has_been_abandoned(&record) && age < patience;
        if successor.is_none() && (expected || self.watch().may_be_unseen(looked_at)) {
            return Ok(self.wait(BRIEF, format!("Waiting for ECS to show the deployment {id}.")));
        }
        self.report_rollout(live).await
    }

    /// Whether the watched deployment runs this task definition, as far as is known.
    fn rolls_out(&mut self, task_definition: &str) -> bool {
        let launch = self.progress.journal.as_ref().and_then(|journal| journal.launch.clone());
        match self.watch().runs.as_str() {
            "" => launch.is_none_or(|launch| launch.running == task_definition_digest(task_definition)),
            runs => runs == task_definition,
        }
    }

    /// Counts the fleet's failed tasks when something hints at them, and now and then regardless.
    pub(super) async fn too_many_failures(&mut self, live: &Live, fleet: Fleet<'_>) -> bool {
        let breaker =
            live.get("DeploymentConfiguration.DeploymentCircuitBreaker")["Enable"] == true && live.is_rolling_out();
        let Some(limit) = self.failure_limit(fleet.desired(), breaker) else { return false };
        let (now, failed) = (self.now(), fleet.0["failedTasks"].int());
        // ECS's own counter misses tasks that ran for a while, but each restart is a service event.
        let signs = format!("{failed} {}", live.raw()["events"][0]["id"].text());
        let watch = self.watch();
        if watch.signs == signs && watch.casualties.count == 0 && now - watch.counted_at < MINUTE {
            return false;
        }
        (watch.signs, watch.counted_at) = (signs, now);
        if self.count_failures(live, &[fleet.id(), fleet.made_by().unwrap_or(fleet.id())]).await {
            return self.watch().casualties.count >= limit;
        }
        // Denied a look at the tasks, ECS's counter is all there is.
        failed >= limit && self.progress.scaling.is_none()
    }

    /// None where failing tasks are no reason to give up.
    pub(super) fn failure_limit(&self, count: i64, breaker: bool) -> Option<i64> {
        match self.request.desired.get("Rollout.MaxFailedTasks").as_i64() {
            Some(limit) => Some(limit).filter(|limit| *limit > 0),
            None => (!breaker).then_some(((count + 1) / 2).max(5)),
        }
    }

    /// False if the tasks could not be read.
    pub(super) async fn count_failures(&mut self, live: &Live, started_by: &[&str]) -> bool {
        let Some(stopped) = diagnosis::stopped_tasks(self.aws, live.cluster(), live.name()).await else { return false };
        self.examine(live.cluster(), live.name(), started_by, &stopped).await
    }

    pub(super) async fn examine(
        &mut self,
        cluster: &str,
        service: &str,
        started_by: &[&str],
        stopped: &[String],
    ) -> bool {
        // All that a deployment of our own started is ours to count.
        let since = if self.watch().ours || self.progress.service.is_some() { 0.0 } else { self.progress.started };
        let aws = self.aws;
        self.watch().casualties.update(aws, &Suspects { cluster, service, started_by, since }, stopped).await
    }
}

fn pause_hook(record: &Value) -> Option<String> {
    let hook = record["lifecycleHookDetails"].items().iter().find(|hook| hook["status"] == "AWAITING_ACTION")?;
    Some(format!(
        "The deployment is paused for approval at the hook {}; ContinueServiceDeployment lets it go on.",
        hook["hookId"].text()
    ))
}
