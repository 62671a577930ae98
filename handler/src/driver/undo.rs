//! A stack rollback: stop the update's deployment, then revert what the update put there.
//!
//! After a cancel the update may still be running, or its last writes not yet visible. So a
//! rollback tells it to stop, lets reads catch up before it writes, and looks again before it ends.

use super::bookkeeping::task_definition_digest;
use super::pacing::{BRIEF, CLOCK_SKEW, NEAR, READ_LAG, SHOW_UP};
use super::recover::{is_automatic_rollback, marker_of};
use super::{Gate, Interrupt, Next, Operation, Step};
use crate::clock::{MINUTE, Seconds};
use crate::diagnosis;
use crate::json::JsonExt;
use crate::live::{Fleet, Live};
use crate::model::{Controller, Tags};
use crate::observe;
use crate::plan::{self, Direction, Plan};
use crate::policy::{self, Route, Row};
use crate::records::{self, Journal, Launch, Owner};
use std::ops::ControlFlow::Break;

impl Operation<'_> {
    pub(super) async fn roll_back(&mut self, live: &Live, looked_at: Seconds) -> Step {
        let mut tags = live.tags();
        let owner = Owner::from_tags(&tags);
        if owner.as_ref().is_some_and(|owner| owner.is_another_than(&self.request.resource)) {
            return Ok(Next::Done);
        }
        if let Some(predecessor) = self.predecessor(live, owner.as_ref()).await? {
            self.tell(format!("Going back to the service {}, which this one was made to replace.", predecessor.name()));
            self.progress.service = Some(predecessor.arn().into());
            return Ok(Next::Done);
        }
        let undone = self.reversed_journal(live);
        let fenced = |undone: &Journal| {
            Journal::from_tags(&tags, Journal::ROLLBACK).is_some_and(|fence| fence.past.contains(&undone.operation))
        };
        if let Some(undone) = undone.as_ref().filter(|undone| !fenced(undone))
            && self.progress.journal.as_ref().is_none_or(|own| !own.past.contains(&undone.operation))
        {
            let fence = Journal { past: vec![undone.operation.clone()], ..self.journal(live) };
            self.record(live, &mut tags, fence, Tags::new(), None).await?;
            self.progress.doubts.insert("settle".into(), self.now());
        }
        let (now, pace) = (self.now(), (self.request.time_limit / 100.0).min(1.0));
        let settling_for = looked_at - *self.progress.doubts.entry("settle".into()).or_insert(now);
        let lag_left = READ_LAG * pace - (looked_at - *self.progress.doubts.entry("lag".into()).or_insert(looked_at));
        let caught_up = lag_left <= 0.0;

        let nothing = Journal::default();
        let journal = match &undone {
            Some(journal) => Some(journal),
            None if caught_up && self.lacks_records(live, owner.is_some()).await? => None,
            None => Some(&nothing),
        };
        if let Some(next) = self.stop_undone(live, journal).await? {
            return Ok(next);
        }
        if !caught_up {
            return Ok(self.wait(lag_left.max(pace), "Letting the update's last writes show."));
        }
        let plan = self.plan_with_revisions(live, Direction::Rollback(journal)).await?;
        match self.carry_out(live, &plan).await? {
            Next::Done if settling_for < 2.0 * READ_LAG * pace => {
                Ok(Next::Wait((2.0 * READ_LAG * pace - settling_for).min(READ_LAG)))
            }
            next => Ok(next),
        }
    }

    /// Whether a missing journal means "could not be kept" rather than "nothing was written".
    async fn lacks_records(&mut self, live: &Live, marked: bool) -> Result<bool, Interrupt> {
        let mut tags = live.tags();
        let keeps_journals = Journal::from_tags(&tags, Journal::UPDATE).is_some();
        // A service that shows the whole update and none of our tags has lost them.
        let (undone, restored) = (&self.request.previous, &self.request.desired);
        let hidden = |row: &Row| !row.is_described() && row.route(Controller::Ecs) != Route::Handler;
        let shows_update =
            !plan::touched(restored, undone).any(hidden) && plan::has_landed(restored, undone, live, |_| true);
        if !marked && !keeps_journals && shows_update {
            return Ok(true);
        }
        let full = !records::fits(&tags, &Journal::default().to_tags(Journal::ROLLBACK));
        if full && keeps_journals {
            return Ok(false);
        }
        // Only an attempt shows whether tagging is denied, and only pending work makes it matter.
        let may_be_shifting = live.controller() == Controller::CodeDeploy && live.fleets().count() > 1;
        if self.progress.journal.is_none()
            && (may_be_shifting || self.plan(live, Direction::Rollback(None)).is_ok_and(|plan| !plan.writes.is_empty()))
        {
            self.record(live, &mut tags, self.journal(live), Tags::new(), None).await?;
        }
        Ok(self.progress.untracked)
    }

    /// The old service, when the custom form is asked to roll its finished replacement back.
    async fn predecessor(&self, live: &Live, owner: Option<&Owner>) -> Result<Option<Live>, Interrupt> {
        let (previous, desired) = (&self.request.previous, &self.request.desired);
        let Some((cluster, name)) = owner.and_then(|owner| owner.replaces.as_deref()?.split_once('/')) else {
            return Ok(None);
        };
        let is_new = |path| {
            let old = desired.meaning().get(path);
            policy::row(path).route(Controller::Ecs) == Route::Replace
                && previous.meaning().get(path) == live.get(path)
                && old != live.get(path)
        };
        if !plan::touched(previous, desired).any(|row| is_new(row.path)) {
            return Ok(None);
        }
        let ours = |old: &Live| {
            old.is_active()
                && old.created() <= live.created()
                && !Owner::from_tags(&old.tags()).unwrap_or_default().is_another_than(&self.request.resource)
        };
        Ok(observe::service(self.aws, cluster, name).await?.filter(ours))
    }

    /// Stops the deployment of the update being rolled back, and no other, and waits for that.
    async fn stop_undone(&mut self, live: &Live, journal: Option<&Journal>) -> Gate {
        if self.progress.journal.as_ref().is_some_and(|own| own.launch.is_some()) {
            return Ok(None);
        }
        let touches_tasks = plan::touched(&self.request.previous, &self.request.desired).any(|row| row.shapes_tasks());
        match live.controller() {
            // With a change of controller, tasks rolled out on the ECS side of it.
            Controller::CodeDeploy if self.request.previous.controller() != self.request.desired.controller() => {
                Ok(None)
            }
            Controller::CodeDeploy if journal.map_or(touches_tasks, |journal| journal.launch.is_some()) => {
                match self.group(live).await {
                    Ok(_) => self.stop_undone_shift(live).await,
                    // The update cannot have deployed through a group that is out of reach.
                    Err(Interrupt::Fail(_)) if journal.is_none() => Ok(None),
                    Err(interrupt) => Err(interrupt),
                }
            }
            Controller::Ecs => self.stop_undone_rollout(live, journal).await,
            _ => Ok(None),
        }
    }

    async fn stop_undone_shift(&mut self, live: &Live) -> Gate {
        if let Some(id) = self.progress.stopping.clone()
            && let Break(next) = self.await_unwinding(&id).await?
        {
            return Ok(Some(next));
        }
        let edit = plan::edit_digest(&self.request.desired, &self.request.previous);
        let mut active = self.active_deployments(live).await?;
        // A queued one goes first, or stopping the running one would let it start.
        active.sort_by_key(|deployment| deployment["status"] != "Queued");
        if active.is_empty() {
            return self.check_nothing_stranded(live, &edit).await;
        }
        for deployment in active {
            let id = deployment["deploymentId"].text();
            if marker_of(&deployment).is_some_and(|marker| marker.edit == edit) {
                self.stop_deployment(id, deployment["status"] != "Queued").await?;
                self.progress.doubts.remove("rollback link");
                return Ok(Some(Next::Wait(1.0)));
            }
            if is_automatic_rollback(&deployment) {
                return Ok(Some(self.wait(NEAR, format!("Waiting for CodeDeploy's rollback {id}."))));
            }
        }
        Ok(None)
    }

    async fn check_nothing_stranded(&mut self, live: &Live, edit: &str) -> Gate {
        for id in live.fleets().filter(|fleet| !fleet.is_primary()).filter_map(Fleet::made_by) {
            if marker_of(&self.listed_deployment(id).await?).is_some_and(|marker| marker.edit == edit)
                && let Some(failure) = self.stranded_traffic(live, id).await
            {
                let waiting = self.is_patient("stranded", SHOW_UP);
                return if waiting {
                    Ok(Some(self.wait(NEAR, "Waiting for traffic to move back.")))
                } else {
                    Err(failure.into())
                };
            }
        }
        Ok(None)
    }

    async fn stop_undone_rollout(&mut self, live: &Live, journal: Option<&Journal>) -> Gate {
        let Some(primary) = live.primary().filter(|primary| live.is_rolling_out() || primary.has_failed()) else {
            return Ok(None);
        };
        let id = primary.id();
        if self.progress.stopping.as_deref() != Some(id) {
            let carries_update = |plan: Plan| plan.restarts_tasks();
            let forced = journal.is_some_and(|journal| journal.has_written(policy::row("ForceNewDeployment")));
            if !forced && !self.plan(live, Direction::Rollback(journal)).is_ok_and(carries_update) {
                return Ok(None);
            }
            // Without a record it could be anybody's, so it is not stopped.
            let Some(launch) = journal.and_then(|journal| journal.launch.as_ref()) else { return Ok(None) };
            let found = self.find_rollouts(live, launch, Seconds::INFINITY).await;
            if found.after_note.as_deref() != Some(id) {
                // Nor is one that may be a second delivery's. But it may never end, so it is not waited for.
                if may_be_twin(primary, launch) || found.before_note.as_deref() == Some(id) {
                    self.progress.unstoppable = Some(id.into());
                }
                return Ok(None);
            }
            let record = observe::service_deployment(self.aws, live, id).await;
            let going_back = matches!(record["status"].text(), "ROLLBACK_REQUESTED" | "ROLLBACK_IN_PROGRESS");
            if !going_back
                && (primary.has_failed()
                    || diagnosis::has_been_abandoned(&record)
                    || !self.stop_rollout(live, id).await?)
            {
                self.progress.unstoppable = Some(id.into());
                return Ok(None);
            }
            self.progress.stopping = Some(id.into());
        }
        // If ECS does not go back by itself, the revert supersedes the deployment.
        Ok(self
            .is_patient("stop", 2.0 * MINUTE)
            .then(|| self.wait(BRIEF, format!("Waiting for ECS to roll the deployment {id} back."))))
    }
}

fn may_be_twin(fleet: Fleet, launch: &Launch) -> bool {
    fleet.id() != launch.base
        && (launch.at - CLOCK_SKEW..launch.at + SHOW_UP).contains(&fleet.created())
        && task_definition_digest(fleet.task_definition()) == launch.running
}
