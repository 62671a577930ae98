//! Follows an ECS deployment, or a new service's first tasks, by its id. A service that rolled back
//! looks stable, so stability proves nothing.

use super::derive;
use super::pacing::{self, BRIEF, FAR};
use super::scene::{Scene, not_found};
use super::toll::Toll;
use crate::approval::Approval;
use crate::diagnosis::{self, join};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::Controller;
use crate::observe::{self, Place};
use crate::plan;
use crate::plan::waits::ecs_waits;
use crate::policy::Route;
use crate::seen::{Halt, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Fleet, Live, RolloutRecord, RolloutStatus};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Create,
    Update,
    /// Failing would wedge the stack, so what is left to revert after a rival's release is planned afresh.
    RollBack,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Finished,
    /// It is still running, and should be stopped if it is ours.
    GivenUp(Failure),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rollout {
    /// Empty for a new service whose first deployment has not shown yet.
    pub id: String,
    pub purpose: Purpose,
    /// Only a deployment that this operation started is ever stopped.
    pub ours: bool,
    pub since: Seconds,
    /// When ECS made it.
    pub created: Seconds,
    /// The task definition that it rolls out, if known, and the one before.
    pub runs: Option<String>,
    pub replaced: String,
    pub toll: Toll,
    /// When its record was last read.
    checked_at: Seconds,
    /// It cannot end before this.
    earliest_end: Option<Seconds>,
    /// Why it stands still, if it waits for a person.
    held: Option<String>,
}

impl Rollout {
    pub fn new(id: &str, created: Seconds, purpose: Purpose, ours: bool, live: &Live, now: Seconds) -> Self {
        let others = live.fleets().filter(|fleet| fleet.id() != id);
        let replaced = others.max_by_key(|fleet| (fleet.is_primary(), fleet.running()));
        // All that a deployment of our own started is ours to count.
        let counts_from = if ours || purpose == Purpose::Create { 0.0 } else { live.stamp() };
        Self {
            id: id.into(),
            purpose,
            ours,
            since: now,
            created,
            runs: live.fleet(id).map(|fleet| fleet.task_definition().into()),
            replaced: replaced.map_or("", Fleet::task_definition).into(),
            toll: Toll::new(counts_from, now),
            checked_at: 0.0,
            earliest_end: None,
            held: None,
        }
    }

    /// `live` is no older than the deployment.
    pub fn step(&mut self, scene: &Scene, live: &Live) -> Step<End> {
        if !live.is_active() {
            return Err(match self.purpose {
                Purpose::Create => self.toll.post_mortem(scene, live, deleted_since())?.into(),
                Purpose::Update | Purpose::RollBack => not_found(live.arn()).into(),
            });
        }
        if self.id.is_empty() {
            let Some(first) = live.primary() else { return wait(BRIEF, "Waiting for the service's first tasks.") };
            *self = Self::new(first.id(), first.created(), self.purpose, self.ours, live, self.since);
        }
        match live.fleet(&self.id) {
            Some(fleet) if fleet.has_failed() => self.report(scene, live),
            Some(fleet) if fleet.is_primary() && live.has_settled(fleet) => Ok(End::Finished),
            Some(fleet) if fleet.is_primary() => self.attend(scene, live, fleet),
            _ => self.displaced(scene, live),
        }
    }

    fn attend(&mut self, scene: &Scene, live: &Live, fleet: Fleet) -> Step<End> {
        let (now, age) = (scene.now, scene.now - self.since);
        let early_success = !live.meaning().is_default("DeploymentConfiguration.EarlySuccessCriteria");
        let shifts_traffic = live.get("DeploymentConfiguration.Strategy") != "ROLLING";
        let staged = shifts_traffic || !live.get("DeploymentConfiguration.LifecycleHooks").is_blank();
        let skips_bake = shifts_traffic && self.skips_bake(scene);
        let may_be_baking = skips_bake && fleet.running() > 0 && self.earliest_end.is_none_or(|end| end < now + FAR);
        // A deployment that ECS has gone back to has a record of its own first rollout only.
        if early_success || may_be_baking || (staged && (age < MINUTE || now - self.checked_at >= MINUTE)) {
            let record = observe::rollout(scene.seen, live, fleet.id())?.unwrap_or_default();
            if (record.status == RolloutStatus::Successful && early_success) || (skips_bake && record.has_shifted()) {
                return Ok(End::Finished);
            }
            if record.has_been_abandoned() {
                return self.report(scene, live);
            }
            self.checked_at = now;
            self.held = Approval::of_rollout(&record).map(|approval| {
                let advice = scene.advise(&approval, &Place::of(live));
                format!(
                    "The deployment is paused for approval at the hook {}. {advice}",
                    approval.hook.unwrap_or_default()
                )
            });
        }
        if self.toll.is_too_high(scene, live, fleet, true)? {
            return Ok(End::GivenUp(self.toll.failure(scene, live, self.created)?));
        }

        let waits = if self.purpose == Purpose::Create { 0.0 } else { ecs_waits(skips_bake, |path| live.get(path)) };
        let count = live.count_for(fleet);
        let starting = fleet.running() < count && !early_success;
        let earliest_end = *self.earliest_end.insert(self.earliest_end.filter(|_| !starting).unwrap_or(now + waits));
        // Old tasks have to be taken out of service and stopped first.
        let retiring = !early_success && live.fleets().any(|old| old.id() != fleet.id() && old.running() > 0);
        let soonest = if retiring { FAR / 2.0 } else { 0.0 };
        let quiet = if starting || self.held.is_some() { FAR } else { soonest.max(earliest_end - now) };
        let pause = pacing::poll(age, if self.toll.is_rising() { quiet.min(FAR / 2.0) } else { quiet });
        let tasks = format!("{} of {count} tasks of {} are running.", fleet.running(), fleet.task_definition());
        wait(pause, self.held.clone().unwrap_or(tasks))
    }

    /// The update that a rollback undoes may have brought in the option along with the long bake.
    fn skips_bake(&self, scene: &Scene) -> bool {
        match self.purpose {
            Purpose::Create => false,
            Purpose::Update => scene.request.desired.skips_bake(),
            Purpose::RollBack => scene.request.desired.skips_bake() || scene.request.previous.skips_bake(),
        }
    }

    /// The deployment is no longer the primary one.
    fn displaced(&mut self, scene: &Scene, live: &Live) -> Step<End> {
        let Some(successor) = self.successor(live) else { return self.report(scene, live) };
        if self.purpose == Purpose::RollBack {
            return Ok(End::Finished);
        }
        let request = scene.request;
        let theirs = successor.task_definition();
        // With the live images, the template's revision says nothing of what ours ran.
        let is_same = self.runs.as_ref().map_or(!derive::applies(scene), |runs| runs == theirs);
        let still_live = (is_same || derive::is_carried_by(scene, theirs)?)
            && plan::has_landed(&request.previous, &request.desired, live, |row| {
                row.route(Controller::Ecs) == Route::Rollout
            });
        if !still_live {
            return self.report(scene, live);
        }
        if observe::rollout(scene.seen, live, &self.id)?.is_some_and(|it| it.status == RolloutStatus::Successful) {
            return Ok(End::Finished);
        }
        // It carries all that ours did, as when two deliveries of one forced update each start a deployment.
        let receipt = scene.own_receipt(&live.tags());
        let ours = receipt.is_some_and(|receipt| receipt.deployment.as_deref() == Some(successor.id()));
        (self.id, self.created, self.ours) = (successor.id().into(), successor.created(), ours);
        Err(Halt::Again)
    }

    fn successor<'a>(&self, live: &'a Live) -> Option<Fleet<'a>> {
        live.primary().filter(|primary| primary.id() != self.id && primary.created() >= self.created)
    }

    pub fn evidence(&mut self, scene: &Scene, live: &Live) -> Step<Option<String>> {
        self.count_for_a_cause(scene, live)?;
        self.toll.evidence(scene, live, self.created)
    }

    /// Tasks that failed before we came upon the deployment are no reason to give it up, but do say why it failed.
    fn count_for_a_cause(&mut self, scene: &Scene, live: &Live) -> Step<bool> {
        if self.toll.since > 0.0 && !self.toll.is_rising() {
            self.toll = Toll::new(0.0, scene.now);
        }
        self.toll.count(scene, &Place::of(live), &[&self.id])
    }

    /// ECS, or somebody else, has ended the deployment.
    fn report(&mut self, scene: &Scene, live: &Live) -> Step<End> {
        let id = self.id.clone();
        let are_tasks_readable = self.count_for_a_cause(scene, live)?;
        let record = observe::rollout(scene.seen, live, &id)?;
        let verdict = diagnosis::ecs_verdict(&scene.request.secrets(), record.as_ref(), live.fleet(&id));
        let has_lost_tasks = live.fleet(&id).is_some_and(|fleet| fleet.failed_tasks() > Some(0));
        let has_another_cause = self.successor(live).is_some() || record.as_ref().is_some_and(RolloutRecord::is_vetoed);
        let is_expected = are_tasks_readable && (has_lost_tasks || !has_another_cause) && !scene.is_late();
        let evidence = self.toll.explain(scene, live, self.created, is_expected)?;
        let outcome = live.primary().filter(|primary| primary.id() != id).map(|primary| {
            let (other, runs) = (primary.id(), primary.task_definition());
            match self.successor(live) {
                Some(_) => format!("The deployment {id} was superseded by {other}, which runs {runs}."),
                None => format!("ECS rolled the service back to {runs}."),
            }
        });
        let silent = || format!("The deployment {id} failed, and ECS gives no reason.");
        Err(Failure::unstable(join([evidence, scene.overrun(live), verdict, outcome]).unwrap_or_else(silent)).into())
    }
}

pub fn deleted_since() -> Failure {
    Failure::unstable("The service that this request created has been deleted since.")
}
