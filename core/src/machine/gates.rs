//! What must hold before the first write of a plan that deploys.

use super::group::{Finder, Group};
use super::listener::wrong_listener;
use super::pacing::{self, BRIEF, FRESH};
use super::scene::Scene;
use super::stop::continue_call;
use crate::failure::Failure;
use crate::model::Controller;
use crate::observe::{self, Place};
use crate::plan::{Effect, Plan};
use crate::records::Marker;
use crate::seen::{Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Deployment, DeploymentStatus, Live};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Listener {
    #[default]
    Unchecked,
    /// It and the service are separate reads, so one of them may only be behind.
    Suspect(Seconds),
    Fine(Seconds),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Gates {
    /// A rollback cannot be refused: it waits its turn, and hurries if time is short.
    pub is_rollback: bool,
    pub finder: Finder,
    /// The deployment of the update being rolled back, which may never end and is not waited for.
    pub supersedes: Option<String>,
    /// An earlier deployment of ours whose hold on blue we have ended.
    released: Option<String>,
    listener: Listener,
}

impl Gates {
    /// Ends with this operation's own CodeDeploy deployment, if that is what keeps the group busy.
    pub fn pass(&mut self, scene: &Scene, live: &Live, plan: &Plan) -> Step<Option<String>> {
        if !self.is_rollback {
            scene.allowance().check_bake(live, plan)?;
        }
        let mut effects =
            plan.writes.iter().map(|it| if it.switches_controller() { Effect::Controller } else { it.effect });
        match (effects.find(|effect| effect.starts_tasks() || *effect == Effect::Controller), live.controller()) {
            (Some(Effect::Deployment), _) => {
                self.check_shift_fits(scene, live)?;
                self.await_free_group(scene, live, true)
            }
            (Some(Effect::Controller), Controller::CodeDeploy) if live.fleets().count() > 1 => {
                self.await_free_group(scene, live, false)
            }
            (Some(effect), Controller::Ecs) => self.await_free_service(scene, live, plan, effect).map(|()| None),
            _ => Ok(None),
        }
    }

    /// Goes on once no release is under way, for a replacement to take the service's images. It writes nothing, since
    /// the replacement may yet be refused.
    pub fn await_rest(&mut self, scene: &Scene, live: &Live) -> Step {
        match (live.controller(), live.primary().filter(|_| live.is_rolling_out())) {
            (Controller::Ecs, Some(running)) => self.await_turn(scene, running.id(), true),
            (Controller::CodeDeploy, Some(primary)) => {
                let active = self.group(scene, live)?.clone().active_deployments(scene, live)?;
                // An earlier deployment of ours whose task set is the primary one only holds blue.
                let is_holding = |it: &Deployment| Marker::on(it).is_some() && primary.made_by() == Some(&it.id);
                match active.iter().find(|it| !is_holding(it)) {
                    Some(release) => self.await_turn(scene, &release.id, Marker::on(release).is_none()),
                    None => await_last_word(scene, live),
                }
            }
            _ => Ok(()),
        }
    }

    pub fn group(&mut self, scene: &Scene, live: &Live) -> Step<&mut Group> {
        self.finder.find(scene, live, self.is_rollback)
    }

    fn check_shift_fits(&mut self, scene: &Scene, live: &Live) -> Step {
        let (is_rollback, allowance) = (self.is_rollback, scene.allowance());
        let group = self.group(scene, live)?;
        match allowance.check_shift(&group.name, group.shift, group.awaited_hold(scene)) {
            Err(_) if is_rollback => group.hurry(allowance.holds(2.0 * group.shift)),
            verdict => verdict?,
        }
        Ok(())
    }

    fn await_free_service(&self, scene: &Scene, live: &Live, plan: &Plan, effect: Effect) -> Step {
        let shifts_traffic = live.get("DeploymentConfiguration.Strategy") != "ROLLING";
        let Some(running) = live.primary().filter(|_| live.is_rolling_out()) else { return Ok(()) };
        // With nothing but repeats to send, the deployment may well be another delivery's.
        let is_repeat = plan.changes.iter().all(|change| !change.is_pending() || change.live == change.target);
        // A release's image is not proven yet, and ECS would fall back past it if ours failed.
        let is_awaited = shifts_traffic || (!is_repeat && !self.is_rollback && scene.request.desired.keeps_images());
        // Any other rolling deployment is simply superseded, but ECS changes no controller during one.
        if effect == Effect::Rollout && (!is_awaited || self.supersedes.as_deref() == Some(running.id())) {
            return Ok(());
        }
        self.await_turn(scene, running.id(), is_awaited && !is_repeat)
    }

    fn await_free_group(&mut self, scene: &Scene, live: &Live, deploying: bool) -> Step<Option<String>> {
        let group = self.group(scene, live)?.clone();
        let active = group.active_deployments(scene, live)?;
        let is_own =
            |deployment: &&Deployment| Marker::on(deployment).is_some_and(|it| it.operation == scene.request.id());
        if let Some(own) = active.iter().find(is_own) {
            return Ok(Some(own.id.clone()));
        }
        if let Some(deployment) = active.first() {
            let earlier_of_ours = Marker::on(deployment).is_some();
            if earlier_of_ours && self.released.as_ref() != Some(&deployment.id) {
                self.end_hold(scene, &group, live, &deployment.id)?;
            }
            self.listener = Listener::Unchecked;
            return self.await_turn(scene, &deployment.id, !earlier_of_ours);
        }
        await_last_word(scene, live)?;
        if deploying && !self.is_rollback {
            self.check_listener(scene, &group, live)?;
        }
        Ok(None)
    }

    fn check_listener(&mut self, scene: &Scene, group: &Group, live: &Live) -> Step {
        let since = match self.listener {
            Listener::Fine(at) if scene.now - at < MINUTE => return Ok(()),
            Listener::Suspect(since) => since,
            _ => scene.now,
        };
        let Some(refusal) = wrong_listener(scene.seen, group, live)? else {
            self.listener = Listener::Fine(scene.now);
            return Ok(());
        };
        self.listener = Listener::Suspect(since);
        if scene.now - since < 2.0 * FRESH {
            wait(BRIEF, "Looking at the listener again.")
        } else {
            Err(refusal.into())
        }
    }

    /// An earlier deployment of ours that only holds blue is a good release: it is ended, never rolled back.
    fn end_hold(&mut self, scene: &Scene, group: &Group, live: &Live, id: &str) -> Step {
        if !observe::target(scene.seen, id, &Place::of(live))?.is_some_and(|target| target.has_shifted()) {
            return Ok(());
        }
        // A listener that was reset to blue would be left with no tasks behind it.
        if !self.is_rollback {
            self.check_listener(scene, group, live)?;
        } else if wrong_listener(scene.seen, group, live)?.is_some() {
            return Ok(());
        }
        scene.seen.try_send(continue_call(id, "TERMINATION_WAIT"))?;
        self.released = Some(id.into());
        Ok(())
    }

    fn await_turn<T>(&self, scene: &Scene, id: &str, somebody_elses: bool) -> Step<T> {
        if somebody_elses && !self.is_rollback && scene.request.desired.get("Rollout.OnBusy") == "FAIL" {
            let cause = format!("the deployment {id} is rolling out on this service");
            let way_out = "Try again when it has ended, or set OnBusy: WAIT";
            return Err(Failure::refusal("Rollout.OnBusy", &cause, way_out).into());
        }
        let waited = scene.now - scene.started;
        let note = format!("Waiting for the deployment {id}, which is not this update's, to end.");
        wait(pacing::poll(waited, waited / 10.0), note)
    }
}

/// An AppSpec builds on the primary task set, and a view from just before a deployment ended shows the wrong one.
pub fn await_last_word(scene: &Scene, live: &Live) -> Step {
    if is_behind_its_deployments(scene, live)? {
        return wait(BRIEF, "Waiting for ECS to show how the last deployment ended.");
    }
    Ok(())
}

pub fn is_behind_its_deployments(scene: &Scene, live: &Live) -> Step<bool> {
    let newest = live.fleets().max_by(|a, b| a.created().total_cmp(&b.created()));
    let Some((newest, id)) = newest.filter(|_| live.fleets().count() > 1).and_then(|it| Some((it, it.made_by()?)))
    else {
        return Ok(false);
    };
    let maker = observe::deployment(scene.seen, id)?;
    if !newest.is_primary() {
        return Ok(!maker.has_ended_badly());
    }
    let Some(rollback) = maker.undone_by() else { return Ok(false) };
    Ok(!matches!(
        observe::deployment(scene.seen, rollback)?.status,
        DeploymentStatus::Failed | DeploymentStatus::Stopped
    ))
}
