//! Waits for what a write has set in motion, and gives it up when it fails or time runs out.

use super::pacing;
use super::reason::Reason;
use super::rollout::{self, Purpose, Rollout};
use super::scale::Scale;
use super::scene::{Scene, not_found};
use super::shift::{self, Shift};
use super::stop::{RolloutStop, StopShift, Unwound, stop_rollout, whereabouts};
use crate::aws::Api;
use crate::diagnosis::join;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::observe::{self, Place};
use crate::plan;
use crate::records::Receipt;
use crate::seen::{Halt, Look, Need, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::Live;
use serde::{Deserialize, Serialize};

const HOLD_HINT: &str =
    "Only the wait before terminating blue was left; CodeDeploy.CompleteOn: TRAFFIC_SHIFTED skips it.";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub place: Place,
    /// A view with a lower stamp is from before the write.
    pub floor: Seconds,
    pub subject: Subject,
    #[serde(default)]
    pub reason: Reason,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Subject {
    Scale(Scale),
    Rollout(Rollout),
    Shift(Shift),
    Abandoned(Abandoned),
}

/// A deployment of ours that is being stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Abandoned {
    pub id: String,
    pub replaced: String,
    pub failure: Failure,
    pub since: Seconds,
    /// None under the ECS controller.
    pub shift: Option<StopShift>,
    pub afterwards: Afterwards,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Afterwards {
    Fail,
    /// Its AppSpec is built again if it never ran.
    RetryIfQueued,
    Retry,
}

#[derive(Debug, PartialEq)]
pub enum End {
    Finished,
    /// This deployment has been taken back, so its work remains to be done.
    TakenBack(String),
}

impl Watch {
    pub fn new(live: &Live, subject: Subject) -> Self {
        let created = if let Subject::Rollout(rollout) = &subject { rollout.created } else { 0.0 };
        Self { place: Place::of(live), floor: live.stamp().max(created), subject, reason: Reason::default() }
    }

    pub fn deployment(&self) -> Option<&str> {
        match &self.subject {
            Subject::Scale(_) => None,
            Subject::Rollout(Rollout { id, .. }) | Subject::Shift(Shift { id, .. }) => Some(id),
            Subject::Abandoned(Abandoned { id, .. }) => Some(id),
        }
    }

    pub fn is_ours(&self) -> bool {
        !matches!(self.subject, Subject::Rollout(Rollout { ours: false, .. }))
    }

    /// The deployment, if it is being taken back to be built again.
    pub fn withdrawing(&self) -> Option<&str> {
        match &self.subject {
            Subject::Abandoned(it) if it.afterwards != Afterwards::Fail => Some(&it.id),
            _ => None,
        }
    }

    /// Why it has been given up, if it has.
    pub fn failure(&self) -> Option<&Failure> {
        if let Subject::Abandoned(abandoned) = &self.subject { Some(&abandoned.failure) } else { None }
    }

    pub fn step(&mut self, scene: &Scene) -> Step<End> {
        // A last look comes first: the work may have finished during the pause.
        let note = match self.advance(scene) {
            Err(Halt::Wait(_, note)) if self.is_overdue(scene) => note,
            Err(Halt::Trouble(error)) if self.is_overdue(scene) && !scene.can_spare_a_look() => format!("{error}."),
            Err(Halt::Wait(pause, note)) if self.failure().is_none() => {
                let is_installing =
                    matches!(&self.subject, Subject::Shift(it) if !it.installed && scene.now - it.since >= MINUTE);
                let reason = self.reason.latest(scene, &self.place, self.floor, is_installing)?;
                return wait(pause, join([Some(note), reason]).unwrap_or_default());
            }
            step => return step,
        };
        if let Some(failure) = self.failure() {
            return Err(Failure::new(failure.code, format!("{failure} Cleaning up had not finished: {note}")).into());
        }
        let failure = self.timed_out(scene, &note)?;
        self.abandon(scene, failure, Afterwards::Fail)
    }

    /// Cleaning up gets half as long as the user has given the release, but between one minute and fifteen.
    fn is_overdue(&self, scene: &Scene) -> bool {
        let Subject::Abandoned(abandoned) = &self.subject else { return scene.is_late() };
        let allowed = scene.request.desired.timeout().map_or(Seconds::INFINITY, |timeout| timeout / 2.0);
        scene.now >= abandoned.since + allowed.clamp(MINUTE, 15.0 * MINUTE)
    }

    fn advance(&mut self, scene: &Scene) -> Step<End> {
        let (place, floor) = (&self.place, self.floor);
        let (failure, afterwards) = match &mut self.subject {
            Subject::Scale(scale) => {
                let live = caught_up(scene, place, floor, scale.since)?;
                if !live.is_active() {
                    return Err(not_found(live.arn()).into());
                }
                return scale.step(scene, live).map(|()| End::Finished);
            }
            Subject::Rollout(rollout) => match rollout.step(scene, caught_up(scene, place, floor, rollout.since)?)? {
                rollout::End::Finished => return Ok(End::Finished),
                rollout::End::GivenUp(failure) => (failure, Afterwards::Fail),
            },
            Subject::Shift(shift) => match shift.step(scene, place)? {
                shift::End::Finished => return Ok(End::Finished),
                shift::End::Withdrawn => return Ok(End::TakenBack(shift.id.clone())),
                shift::End::GivenUp(failure) => (failure, Afterwards::Fail),
                shift::End::Outdated(by) => {
                    let afterwards = if shift.is_rollback { Afterwards::Retry } else { Afterwards::RetryIfQueued };
                    (outdated(&shift.id, &by), afterwards)
                }
            },
            Subject::Abandoned(abandoned) => {
                let step = abandoned.step(scene, place);
                if scene.is_late() && matches!(step, Err(Halt::Wait(..) | Halt::Fail(_))) {
                    own_up_to_timeout(scene, place, &abandoned.id)?;
                }
                return step;
            }
        };
        self.abandon(scene, failure, afterwards)
    }

    /// Turns to stopping the deployment. One that is not ours is left to run.
    pub fn abandon(&mut self, scene: &Scene, failure: Failure, afterwards: Afterwards) -> Step<End> {
        let (id, replaced, shift) = match &self.subject {
            Subject::Rollout(rollout) if rollout.ours => (rollout.id.clone(), rollout.replaced.clone(), None),
            Subject::Shift(shift) => (shift.id.clone(), shift.replaced.clone(), Some(StopShift::Asking)),
            Subject::Rollout(Rollout { id, purpose: Purpose::Update, .. }) => {
                let left = format!("The deployment {id} could not be stopped, as it may be somebody else's.");
                return Err(Failure::new(failure.code, format!("{failure} {left}")).into());
            }
            _ => return Err(failure.into()),
        };
        let abandoned = Abandoned { id, replaced, failure, since: scene.now, shift, afterwards };
        self.subject = Subject::Abandoned(abandoned);
        Err(Halt::Again)
    }

    fn timed_out(&mut self, scene: &Scene, note: &str) -> Step<Failure> {
        scene.seen.gather([Look { need: Need::Optional, ..self.place.look() }])?;
        let live = observe::optional(scene.service_at(&self.place))?.flatten().map(|sight| &sight.live);
        if scene.can_spare_a_look() && scene.seen.has_trouble_with(Api::DescribeServices) {
            return wait(pacing::FIRST, note);
        }
        let mut hint = None;
        let evidence = match (&mut self.subject, live) {
            (Subject::Rollout(rollout), Some(live)) => rollout.evidence(scene, live)?,
            (Subject::Scale(scale), Some(live)) => scale.toll.evidence(scene, live, scale.stamp)?,
            (Subject::Shift(shift), Some(live)) => {
                let holding = shift.read_target(scene, &self.place)?.is_some_and(|target| target.has_shifted());
                hint = holding.then(|| HOLD_HINT.into());
                shift.count_failures(scene, &self.place)?;
                shift.toll.evidence(scene, live, self.floor.min(scene.sent()))?
            }
            _ => None,
        };
        let waited = format!("{}: {note}", scene.timed_out());
        Ok(Failure::unstable(join([evidence.or_else(|| self.reason.last()), Some(waited), hint]).unwrap_or_default()))
    }
}

impl Abandoned {
    fn step(&mut self, scene: &Scene, place: &Place) -> Step<End> {
        let Self { id, replaced, afterwards, .. } = self;
        let whereabouts = match &mut self.shift {
            Some(stop) => stop.step(scene, id).and_then(|unwound| {
                let never_ran = matches!(unwound, Unwound::NeverRan)
                    || matches!(&unwound, Unwound::Over(it, None) if it.has_ended_badly());
                let was_stopped = never_ran || matches!(&unwound, Unwound::Over(it, _) if it.has_ended_badly());
                match afterwards {
                    Afterwards::RetryIfQueued if never_ran => Ok(None),
                    Afterwards::Retry if was_stopped => Ok(None),
                    _ => whereabouts(scene, place, id, replaced, &unwound).map(Some),
                }
            }),
            None => abandon_rollout(scene, place, id, replaced, self.since).map(Some),
        };
        let whereabouts = match whereabouts {
            Ok(None) => return Ok(End::TakenBack(id.clone())),
            Ok(Some(sentence)) => sentence,
            Err(Halt::Fail(failure)) => format!("The deployment {id} may still be running: {failure}"),
            Err(halt) => return Err(halt),
        };
        Err(Failure::new(self.failure.code, format!("{} {whereabouts}", self.failure)).into())
    }
}

/// A delivery that cannot hand over runs out of time before another does. This follows the stop, which must not wait.
fn own_up_to_timeout(scene: &Scene, place: &Place, id: &str) -> Step {
    let Some(live) = observe::optional(scene.service_at(place))?.flatten().map(|sight| &sight.live) else {
        return Ok(());
    };
    let names_it = |it: &Receipt| !it.late && it.deployment.as_deref() == Some(id);
    if let Some(receipt) = scene.own_receipt(&live.tags()).filter(names_it) {
        let tags = Receipt { late: true, ..receipt }.to_tags();
        // Whatever comes of it, the failure stands.
        let _ = scene.seen.send(plan::tag_call(live, &tags))?;
    }
    Ok(())
}

/// Does not wait for ECS's rollback: it may need the stack to restore a target group first.
fn abandon_rollout(scene: &Scene, place: &Place, id: &str, replaced: &str, since: Seconds) -> Step<String> {
    let live = shift::service(scene, place)?;
    let fleet = live.fleet(id);
    if fleet.is_some_and(|fleet| !fleet.is_primary()) {
        return Ok(format!("The service is on {}.", live.get("TaskDefinition").text()));
    }
    let untouched =
        fleet.is_some_and(|fleet| live.fleets().any(|old| old.id() != id && old.running() >= live.count_for(fleet)));
    Ok(match (stop_rollout(scene, live, id, since)?, untouched) {
        (RolloutStop::Asked, true) => format!("Traffic stayed on {replaced}."),
        (RolloutStop::Asked, false) => format!("ECS is rolling back to {replaced}."),
        (RolloutStop::Refused, _) => {
            format!("The deployment {id} could not be stopped; the stack's rollback supersedes it.")
        }
    })
}

/// The service, in a view that is no older than the write.
fn caught_up<'a>(scene: &Scene<'a>, place: &Place, floor: Seconds, since: Seconds) -> Step<&'a Live> {
    match scene.service_at(place)?.map(|sight| &sight.live).filter(|live| live.stamp() >= floor) {
        Some(live) => Ok(live),
        None => wait(pacing::poll(scene.now - since, 0.0), "Waiting for ECS to show the change."),
    }
}

fn outdated(id: &str, by: &str) -> Failure {
    Failure::unstable(format!(
        "The deployment {id} left the queue, or began, with an AppSpec that is older than the release {by}, which \
         ECS did not show in time. Check that what {by} shipped is live, and try again."
    ))
}
