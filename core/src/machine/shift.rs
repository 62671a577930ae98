//! Follows a CodeDeploy deployment by its id.

use super::audit::{Audit, audit};
use super::derive::is_carried_by;
use super::group::Group;
use super::pacing::{self, BRIEF, FAR, FRESH, IDLE, NEAR};
use super::scene::{Scene, not_found};
use super::toll::{Toll, failure_limit};
use crate::approval::Approval;
use crate::diagnosis::{self, join};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::observe::{self, Place};
use crate::plan;
use crate::policy::Row;
use crate::seen::{Halt, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Deployment, DeploymentStatus, Fleet, Live, StepStatus, Target};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq)]
pub enum End {
    Finished,
    /// It should be stopped, if it has not ended, and its rollback awaited.
    GivenUp(Failure),
    /// Its AppSpec is older than the release by this deployment, so it has to be taken back.
    Outdated(String),
    /// Another delivery has taken it back.
    Withdrawn,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Shift {
    pub id: String,
    pub group: Group,
    /// A rollback that failed because somebody has shipped since would wedge the stack for nothing.
    pub is_rollback: bool,
    pub since: Seconds,
    /// The task definition that it rolls out, if known, and the one before.
    pub runs: Option<String>,
    pub replaced: String,
    /// The service's count at the start.
    pub count: Option<i64>,
    /// Its replacement task set.
    pub task_set: Option<String>,
    /// This operation's earlier deployments that it has taken back.
    pub withdrawn: Vec<String>,
    pub audited: bool,
    pub toll: Toll,
    /// When each of the two status calls was last made.
    pub checked_at: Seconds,
    pub target_at: Seconds,
    /// It cannot end before this.
    pub earliest_end: Seconds,
    /// Nothing more can be learnt about when it will end.
    pub last_leg: bool,
    pub installed: bool,
    pub awaits_approval: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Approval>>,
}

impl Shift {
    /// `live` is the service from before the deployment, where there was such a moment.
    pub fn new(id: &str, group: Group, is_rollback: bool, live: &Live, now: Seconds) -> Self {
        let replaced = live.fleets().filter(|fleet| fleet.made_by() != Some(id)).max_by_key(|fleet| fleet.is_primary());
        Self {
            id: id.into(),
            group,
            is_rollback,
            since: now,
            replaced: replaced.map_or("", Fleet::task_definition).into(),
            count: live.desired_count(),
            toll: Toll::new(0.0, now),
            ..Self::default()
        }
    }

    pub fn step(&mut self, scene: &Scene, place: &Place) -> Step<End> {
        let (now, age) = (scene.now, scene.now - self.since);
        let ends_at_shift = self.group.ends_at_traffic_shift(scene);
        // Most polls make one call: the target while it can tell more, otherwise the deployment.
        let may_end_soon = self.earliest_end - now < FAR;
        let may_tell_more = !self.last_leg && age >= MINUTE && (may_end_soon || now - self.target_at >= MINUTE);
        let target =
            if may_tell_more || (may_end_soon && ends_at_shift) { self.read_target(scene, place)? } else { None };
        let is_under_way = target.as_ref().is_some_and(|target| target.status == StepStatus::InProgress);
        if !is_under_way || !self.audited || age < MINUTE || now - self.checked_at >= MINUTE {
            let has_shifted = ends_at_shift && target.is_some_and(|target| target.has_shifted());
            if let Some(end) = self.check(scene, place, has_shifted)? {
                return Ok(end);
            }
        }
        if self.keeps_failing(scene, place)? {
            return Ok(End::GivenUp(self.toll.failure(scene, service(scene, place)?, self.since)?));
        }
        let quiet = match () {
            () if self.toll.is_rising() => FAR / 2.0,
            () if self.awaits_approval => FAR,
            () => self.earliest_end - now,
        };
        let id = &self.id;
        let note = match self.approval.as_ref().filter(|_| self.awaits_approval) {
            Some(approval) => {
                let advice = scene.advise(approval, place);
                format!("The deployment {id} is waiting for manual approval to shift traffic. {advice}")
            }
            None => format!("CodeDeploy is running the deployment {id}."),
        };
        let idling = self.installed && !self.toll.is_rising() && quiet >= IDLE && age >= MINUTE;
        let mut pause = if idling { IDLE } else { pacing::poll(age, quiet) };
        // A poll that was too early to count the failed tasks must not put the next count off.
        if !self.installed && now - self.toll.counted_at < FAR - NEAR {
            pause = pause.min(self.toll.counted_at + FAR - now);
        }
        wait(if self.last_leg && quiet > 0.0 { pause.min(quiet.ceil()) } else { pause }, note)
    }

    /// Reads the deployment itself. None while it goes on.
    fn check(&mut self, scene: &Scene, place: &Place, has_shifted: bool) -> Step<Option<End>> {
        let deployment = match observe::deployment(scene.seen, &self.id) {
            Err(Halt::Trouble(error)) if !error.is_transient() => {
                let note = format!("Waiting for CodeDeploy to show the deployment {}.", self.id);
                return wait(pacing::poll(scene.now - self.since, 0.0), note);
            }
            deployment => deployment?,
        };
        let is_over = deployment.has_ended() || has_shifted;
        // The wait lets a twin from another delivery show as well.
        if !self.audited && (is_over || deployment.is_queued() || scene.now - self.since > FRESH) {
            match audit(scene, &self.group, place, &deployment, &self.withdrawn)? {
                Audit::Open if is_over && !deployment.has_ended_badly() => {
                    return wait(NEAR, "Waiting for CodeDeploy to list the group's latest deployments.");
                }
                Audit::Outdated(by) if !deployment.has_ended_badly() => return Ok(Some(End::Outdated(by))),
                Audit::Open | Audit::Outdated(_) => {}
                Audit::Sound => {
                    self.audited = true;
                    return Err(Halt::Again);
                }
                Audit::Twin(first) => {
                    (self.id, self.task_set, self.toll) = (first, None, Toll::new(0.0, scene.now));
                    return Err(Halt::Again);
                }
            }
        }
        (self.checked_at, self.awaits_approval) = (scene.now, deployment.status == DeploymentStatus::Ready);
        if self.awaits_approval && self.approval.as_ref().is_none_or(|it| it.expires.is_none()) {
            let target = observe::target(scene.seen, &self.id, place)?;
            self.approval = Approval::of_shift(&deployment, target.as_ref()).map(Box::new);
        }
        match () {
            () if deployment.has_ended_badly() => self.report(scene, place, &deployment).map(Some),
            () if is_over => self.confirm(scene, place, &deployment).map(Some),
            () => Ok(None),
        }
    }

    /// Reads the target, and works out from it how soon the deployment can end.
    pub fn read_target(&mut self, scene: &Scene, place: &Place) -> Step<Option<Target>> {
        let target = observe::target(scene.seen, &self.id, place)?;
        let known = target.clone().unwrap_or_default();
        (self.earliest_end, self.last_leg) =
            outlook(&known, scene.now, self.group.shift, self.group.awaited_hold(scene));
        self.target_at = scene.now;
        self.installed = known.event("Install").is_some_and(|event| event.status == StepStatus::Succeeded);
        self.task_set = known.green().and_then(|green| green.id.clone()).or(self.task_set.take());
        Ok(target)
    }

    fn keeps_failing(&mut self, scene: &Scene, place: &Place) -> Step<bool> {
        let interval = match () {
            () if self.toll.is_rising() => 0.0,
            () if self.installed => MINUTE,
            () if scene.now - self.since < MINUTE => FAR / 2.0,
            () => FAR - NEAR,
        };
        let limit = failure_limit(scene, self.count.unwrap_or_default());
        let Some(limit) = limit.filter(|_| scene.now - self.toll.counted_at >= interval) else { return Ok(false) };
        self.toll.counted_at = scene.now;
        self.count_failures(scene, place)?;
        Ok(self.toll.casualties.count >= limit)
    }

    pub fn count_failures(&mut self, scene: &Scene, place: &Place) -> Step {
        let stopped = diagnosis::stopped_tasks(scene.seen, &place.cluster, &place.name)?.unwrap_or_default();
        if !self.toll.casualties.has_news(&stopped) {
            return Ok(());
        }
        if self.task_set.is_none() {
            let live = observe::optional(observe::service(scene.seen, place))?.flatten().map(|sight| &sight.live);
            let green = live.and_then(|live| live.fleets().find(|fleet| fleet.made_by() == Some(&self.id)));
            self.task_set = green.map(|green| green.id().into());
        }
        if self.task_set.is_none() {
            self.read_target(scene, place)?;
        }
        if let Some(task_set) = &self.task_set {
            self.toll.count(scene, place, &[task_set, &self.id])?;
        }
        Ok(())
    }

    /// CodeDeploy's success is ours only while its task set is the primary one.
    fn confirm(&self, scene: &Scene, place: &Place, deployment: &Deployment) -> Step<End> {
        let (live, id) = (service(scene, place)?, &self.id);
        let newer = live.primary().filter(|primary| primary.created_at() >= deployment.created);
        let is_ours = |primary: Fleet| match (primary.made_by(), &self.task_set) {
            (Some(maker), _) => maker == id,
            (None, Some(task_set)) => primary.id() == task_set,
            (None, None) => self.runs.as_ref().is_none_or(|runs| runs == primary.task_definition()),
        };
        // A task set that the deployment before ours made may be newer than ours' place in the queue.
        let is_later = |maker: &str| observe::deployment(scene.seen, maker).map(|it| it.by_age(deployment).is_gt());
        match newer {
            Some(primary) if is_ours(primary) => Ok(End::Finished),
            Some(primary) if primary.made_by().map_or(Ok(true), is_later)? => {
                let (request, runs) = (scene.request, primary.task_definition());
                let has_the_rest = || plan::has_landed(&request.previous, &request.desired, live, Row::shapes_tasks);
                if self.is_rollback || (has_the_rest() && is_carried_by(scene, runs)?) {
                    return Ok(End::Finished);
                }
                let cause = format!("The deployment {id} finished, but has been replaced or rolled back since");
                Err(Failure::unstable(format!("{cause}: {runs} is live.")).into())
            }
            _ => wait(
                pacing::again(scene.now - self.since).clamp(BRIEF, NEAR),
                format!("Waiting for ECS to show the task set of {id} as the primary one."),
            ),
        }
    }

    /// CodeDeploy, or somebody else, has ended the deployment.
    fn report(&mut self, scene: &Scene, place: &Place, deployment: &Deployment) -> Step<End> {
        let live = service(scene, place)?;
        if scene.own_receipt(&live.tags()).is_some_and(|receipt| receipt.withdrawn.contains(&self.id)) {
            return Ok(End::Withdrawn);
        }
        let target = self.read_target(scene, place)?;
        let verdict = diagnosis::code_deploy_verdict(&scene.request.secrets(), deployment, target.as_ref());
        let explained =
            matches!(deployment.error_code(), Some("HOOK_EXECUTION_FAILURE" | "ALARM_ACTIVE" | "MANUAL_STOP"));
        let scaled = self.count.zip(live.desired_count()).filter(|(then, now)| then != now).map(|(then, now)| {
            format!(
                "A scaling event took the service from {then} to {now} tasks during the deployment; suspend \
                 autoscaling while traffic shifts."
            )
        });
        self.count_failures(scene, place)?;
        // A rollback takes the task set away. The tasks can then be told only by a revision that nothing else runs.
        let desired = &scene.request.desired;
        let derived = self.runs.as_deref().filter(|_| desired.keeps_images());
        let runs = derived.unwrap_or(desired.meaning().get("TaskDefinition").text());
        if self.task_set.is_none() && live.fleets().all(|fleet| fleet.task_definition() != runs) {
            self.toll.since = deployment.created.unwrap_or(self.since);
            self.toll.count(scene, place, &[runs])?;
        }
        // Another delivery may have stopped it, for tasks that this one has yet to see.
        let was_stopped = deployment.error_code() == Some("MANUAL_STOP") && !scene.is_late();
        let evidence = self.toll.explain(scene, live, deployment.created.unwrap_or(self.since), was_stopped)?;
        let sentences =
            if explained { [Some(verdict), evidence, scene.overrun(live)] } else { [evidence, scaled, Some(verdict)] };
        Ok(End::GivenUp(Failure::unstable(join(sentences).unwrap_or_default())))
    }
}

/// The service, which was there when the deployment began.
pub fn service<'a>(scene: &Scene<'a>, place: &Place) -> Step<&'a Live> {
    match scene.service_at(place)? {
        Some(sight) if sight.live.is_active() => Ok(&sight.live),
        Some(_) => Err(not_found(&place.name).into()),
        None => wait(NEAR, "Waiting for ECS to show the service."),
    }
}

/// The earliest that a deployment can end, and whether its target has no more to say about that.
fn outlook(target: &Target, now: Seconds, shift: Seconds, hold: Seconds) -> (Seconds, bool) {
    if target.has_shifted() {
        (target.latest_end().map_or(now, |ended| ended + hold), true)
    } else if let Some(began) = target.shift_began() {
        ((began + shift).max(now) + hold, hold == 0.0)
    } else if target.green().is_some_and(|green| green.running_count.unwrap_or(0) < green.desired_count.unwrap_or(0)) {
        // Tasks that have yet to start have yet to pass their health checks too.
        (now + (shift + hold).max(FAR), false)
    } else {
        (now + shift + hold, shift + hold == 0.0 && target.green().is_some())
    }
}
