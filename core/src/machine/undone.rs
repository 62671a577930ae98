//! Stops the deployment of the update that is being rolled back, and no other.

use super::gates::{Gates, await_last_word};
use super::group::Finder;
use super::launch::{find_rollout, find_shifts};
use super::listener::stranded_traffic;
use super::pacing::{self, BRIEF, HICCUP, NEAR, PATIENCE, SHOW_UP};
use super::scene::Scene;
use super::stop::{RolloutStop, StopShift, Unwound, stop_rollout};
use crate::observe;
use crate::plan;
use crate::policy::{self, ROWS, Route, Row};
use crate::records::{Journal, Launch, Marker, Receipt};
use crate::seen::{Halt, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Deployment, DeploymentStatus, Fleet, Live};
use serde::{Deserialize, Serialize};

/// What the update has left on the service.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Records {
    pub journal: Journal,
    pub receipt: Option<Receipt>,
}

impl Records {
    /// Whether the update is known to have nothing more to send.
    pub fn is_settled(&self) -> bool {
        self.journal.settled || self.receipt.as_ref().is_some_and(|receipt| receipt.settled)
    }

    /// Whether it failed with none of its writes to the service answered, and none in doubt.
    pub fn has_sent_nothing(&self) -> bool {
        self.receipt.as_ref().is_some_and(|it| it.failed && it.answered.is_empty() && it.deployment.is_none())
    }

    /// The codes of the rows that it noted and is known never to have written. ECS's side effects are never "sent".
    pub fn unsent(&self) -> String {
        let Some(receipt) = self.receipt.as_ref().filter(|it| it.failed) else { return String::new() };
        let is_side_effect = |code: &char| self.journal.put.get(code).is_some_and(|put| put.is_null());
        let shapes_tasks = |code: &char| ROWS.iter().any(|row| row.code == *code && row.shapes_tasks());
        let is_sent =
            |code: &char| receipt.answered.contains(*code) || (receipt.deployment.is_some() && shapes_tasks(code));
        self.journal.wrote.chars().filter(|code| !is_sent(code) && !is_side_effect(code)).collect()
    }

    /// A late write of the journal can erase a note, but not the receipt's word that the row was sent.
    pub fn mend_journal(&mut self) {
        for code in self.receipt.iter().flat_map(|receipt| receipt.answered.chars()) {
            if !self.journal.wrote.contains(code) {
                self.journal.note_late(code);
            }
        }
    }

    /// A change of controller is noted alone, so a twin's note of it can erase the settings that followed. Those that
    /// the earlier controller cannot have are the update's all the same. These are their codes.
    pub fn unnoted_after_switch(&self, scene: &Scene) -> Vec<char> {
        let (journal, restored) = (&self.journal, &scene.request.desired);
        if !journal.has_written(policy::row("DeploymentController")) {
            return Vec::new();
        }
        let is_unnoted = |row: &&Row| row.route(restored.controller()) == Route::Refused && !journal.has_written(row);
        plan::touched(&scene.request.previous, restored).filter(is_unnoted).map(|row| row.code).collect()
    }

    pub fn has_launched(&self) -> bool {
        let shapes_tasks = |row: &Row| row.shapes_tasks() && self.journal.has_written(row);
        self.journal.launch.is_some() || (self.deployment().is_some() && ROWS.iter().any(shapes_tasks))
    }

    fn with_launch(&self) -> Option<(&Self, &Launch)> {
        Some((self, self.journal.launch.as_ref()?))
    }

    pub fn deployment(&self) -> Option<&str> {
        self.receipt.as_ref()?.deployment.as_deref()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Halting {
    #[default]
    Looking,
    /// ECS has been asked, at that time, to roll this deployment back.
    Rollout(String, Seconds),
    Shift(String, StopShift),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Undone {
    halting: Halting,
    /// The deployments that have been seen to end.
    ended: Vec<String>,
    /// The update's CodeDeploy deployment that succeeded, with the task set that it replaced.
    pub released: Option<(String, String)>,
    /// Those that CodeDeploy has stopped or failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unwound: Vec<String>,
    /// One that is still running, and would not be stopped.
    pub unstoppable: Option<String>,
    stranded_since: Option<Seconds>,
    /// When a stop of the ECS deployment was first tried, by our own clock.
    stopping_since: Option<Seconds>,
}

impl Undone {
    pub fn has_found_one(&self) -> bool {
        self.halting != Halting::Looking || !self.ended.is_empty() || self.unstoppable.is_some()
    }

    /// Goes on once the update's ECS deployment is no longer going forward, or has to be superseded.
    /// `is_in_the_way` says whether the primary deployment carries anything of the update's.
    pub fn stop_rollout(&mut self, scene: &Scene, live: &Live, records: Option<&Records>, is_in_the_way: bool) -> Step {
        let Some(primary) = live.primary().filter(|primary| live.is_rolling_out() || primary.has_failed()) else {
            return Ok(());
        };
        let id = primary.id();
        match &self.halting {
            _ if self.unstoppable.as_deref() == Some(id) => return Ok(()),
            Halting::Rollout(asked, at) if asked == id && scene.now - at < HICCUP => {
                return wait(BRIEF, format!("Waiting for ECS to roll the deployment {id} back."));
            }
            // If ECS does not go back by itself, the revert supersedes the deployment.
            Halting::Rollout(asked, _) if asked == id => {}
            _ => {
                let Some(is_the_first) = whose(scene, live, primary, records, is_in_the_way)? else { return Ok(()) };
                let is_stoppable = is_the_first && !primary.has_failed();
                if is_stoppable
                    && stop_rollout(scene, live, id, *self.stopping_since.get_or_insert(scene.now))?
                        == RolloutStop::Asked
                {
                    self.halting = Halting::Rollout(id.into(), scene.now);
                    return wait(BRIEF, format!("Waiting for ECS to roll the deployment {id} back."));
                }
            }
        }
        self.unstoppable = Some(id.into());
        Err(Halt::Again)
    }

    /// Goes on once none of the update's CodeDeploy deployments is running, nor a rollback of one.
    pub fn stop_shift(&mut self, scene: &Scene, live: &Live, records: Option<&Records>, gates: &mut Gates) -> Step {
        if let Halting::Shift(id, stop) = &mut self.halting {
            match stop.step(scene, id)? {
                Unwound::Unstoppable => self.unstoppable = Some(id.clone()),
                Unwound::Over(deployment, _) if deployment.status == DeploymentStatus::Succeeded => {
                    let launch = records.and_then(|records| records.journal.launch.as_ref());
                    self.released = launch.map(|launch| (id.clone(), launch.base.clone()));
                }
                Unwound::Over(..) => self.unwound.push(id.clone()),
                _ => {}
            }
            self.ended.push(id.clone());
            self.halting = Halting::Looking;
            return Err(Halt::Again);
        }
        let noted_at = records.and_then(|records| Some(records.journal.launch.as_ref()?.at));
        let group = match observe::unless_refused(gates.group(scene, live).map(|group| group.clone()))? {
            Some(group) => group,
            // The update found it before noting a launch, so reads may only be behind.
            None if noted_at.is_some_and(|at| scene.is_patient(at, PATIENCE)) => {
                gates.finder = Finder::Unasked;
                return wait(pacing::again(scene.now - scene.started), "Looking for the update's deployment group.");
            }
            // The update cannot have deployed through a group that is out of reach.
            None if records.is_none_or(|records| records.deployment().is_none()) => return Ok(()),
            None => return gates.group(scene, live).map(drop),
        };
        let edit = scene.request.reverse_edit();
        let is_the_updates = |deployment: &Deployment| Marker::on(deployment).is_some_and(|marker| marker.edit == edit);
        let active = group.active_deployments(scene, live)?;
        // A queued one goes first, or stopping the running one would let it start.
        let mut theirs: Vec<_> = active.iter().rev().filter(|it| is_the_updates(it)).map(|it| it.id.clone()).collect();
        theirs.extend(records.and_then(Records::deployment).map(String::from));
        let unanswered = records.filter(|it| !it.is_settled() && theirs.is_empty() && self.ended.is_empty());
        if let Some((records, launch)) = unanswered.and_then(Records::with_launch) {
            theirs.extend(
                find_shifts(scene, &group, live, launch, &records.journal.operation)?.into_iter().map(|it| it.id),
            );
            if theirs.is_empty() && scene.is_patient(launch.at, PATIENCE) {
                let note = "Looking for a deployment that the update may have started as it was cut off.";
                return wait(pacing::again(scene.now - scene.started), note);
            }
        }
        // The receipt may name a twin that was withdrawn, while the first ran to its end.
        let has_only_failures = self.released.is_none() && !self.ended.is_empty();
        if let Some((records, launch)) = records.filter(|_| has_only_failures).and_then(Records::with_launch) {
            let twins = find_shifts(scene, &group, live, launch, &records.journal.operation)?;
            theirs.extend(twins.into_iter().filter(|it| !it.has_ended_badly()).map(|it| it.id));
        }
        if let Some(id) = theirs.into_iter().find(|id| !self.ended.contains(id)) {
            self.halting = Halting::Shift(id, StopShift::Asking);
            return Err(Halt::Again);
        }
        if let Some(rollback) = active.iter().find(|deployment| deployment.is_automatic_rollback()) {
            return wait(NEAR, format!("Waiting for CodeDeploy's rollback {}.", rollback.id));
        }
        // The update may have been built on an old view, so its base is not the only task set from before it.
        if let Some(((released, _), maker)) = self.released.as_ref().zip(live.primary().and_then(Fleet::made_by))
            && released != maker
            && let Some(maker) = observe::unless_refused(observe::deployment(scene.seen, maker))?
            && maker.by_age(&observe::deployment(scene.seen, released)?).is_lt()
        {
            return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the update's task set.");
        }
        if !active.is_empty() {
            return Ok(());
        }
        await_last_word(scene, live)?;
        for id in live.fleets().filter(|fleet| !fleet.is_primary()).filter_map(Fleet::made_by) {
            let deployment = observe::deployment(scene.seen, id)?;
            let is_abandoned =
                is_the_updates(&deployment) && deployment.has_ended_badly() && deployment.undone_by().is_none();
            if is_abandoned && let Some(failure) = stranded_traffic(scene.seen, &group, live, id)? {
                let is_patient = scene.now - *self.stranded_since.get_or_insert(scene.now) < SHOW_UP;
                return if is_patient { wait(NEAR, "Waiting for traffic to move back.") } else { Err(failure.into()) };
            }
        }
        Ok(())
    }
}

/// True if the primary deployment is the update's, false if it may be a second delivery's, and None if it
/// is somebody else's. Only the first is stopped, and only the last is waited for.
fn whose(
    scene: &Scene,
    live: &Live,
    primary: Fleet,
    records: Option<&Records>,
    is_in_the_way: bool,
) -> Step<Option<bool>> {
    // Without a record it could be anybody's, and it may never end.
    let Some(records) = records else { return Ok(is_in_the_way.then_some(false)) };
    if records.deployment() == Some(primary.id()) {
        return Ok(Some(true));
    }
    let Some(launch) = records.journal.launch.as_ref().filter(|launch| is_in_the_way && launch.matches(primary)) else {
        return Ok(None);
    };
    let Some((first, created)) = find_rollout(scene, live, launch, 0.0)? else { return Ok(None) };
    let is_first = first == primary.id() && records.deployment().is_none();
    Ok((primary.created() < created + MINUTE).then_some(is_first))
}
