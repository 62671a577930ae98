//! Picks up what an earlier attempt, or another delivery of the request, has begun.

use super::{Effects, Writer};
use crate::arn::is_code_deploy_id;
use crate::json::JsonExt;
use crate::machine::copies;
use crate::machine::derive::noted_copy;
use crate::machine::launch::{Launching, find_rollout, find_shifts};
use crate::machine::pacing::{BRIEF, FRESH, SHOW_UP};
use crate::machine::rollout::{Purpose, Rollout};
use crate::machine::scale::Scale;
use crate::machine::scene::Scene;
use crate::machine::shift::Shift;
use crate::machine::watch::{Subject, Watch};
use crate::model::Controller;
use crate::observe;
use crate::plan::{Fate, Plan};
use crate::policy::{self, ROWS, Route, Row};
use crate::records::{Launch, Marker};
use crate::seen::{Halt, Sight, Step, wait};
use crate::time::Seconds;
use crate::view::{Fleet, Live};

impl Writer {
    /// Takes in what other deliveries of the request have done, and follows a deployment that has been started.
    pub fn catch_up(&mut self, scene: &Scene, sight: &Sight) -> Step {
        let live = &sight.live;
        if !self.books.is_crowded && self.books.file(scene, live)? {
            return Err(Halt::Again);
        }
        if self.books.take_news(scene, &sight.tags_as_read) {
            self.carry_on_from_journal(scene);
        }
        if let Some(receipt) = &self.books.receipt {
            self.evidence.learn(receipt);
        }
        self.evidence.check_stamp(scene, sight)?;
        if self.switched_to.as_ref().is_some_and(|switched| *switched != live.controller().to_string()) {
            return wait(BRIEF, "Waiting for ECS to show the new deployment controller.");
        }
        if matches!(self.effects, Effects::None) {
            self.recover(scene, sight)?;
        }
        self.keep_to_settlement(scene, live)
    }

    /// A receipt that says that nothing more will be sent binds every delivery. Its count is still waited for.
    fn keep_to_settlement(&mut self, scene: &Scene, live: &Live) -> Step {
        let Some(receipt) = self.books.receipt.as_ref().filter(|it| it.settled && !it.failed) else { return Ok(()) };
        let news: String =
            ROWS.iter().map(|row| row.code).filter(|code| !self.learnt.applied.contains(*code)).collect();
        self.learnt.applied += &news;
        let count = policy::row("DesiredCount");
        let is_counted = news.contains(count.code) && receipt.answered.contains(count.code);
        if !is_counted || self.is_rollback() || !self.followed.is_empty() || !matches!(self.effects, Effects::None) {
            return Ok(());
        }
        let mut scale = Scale::new(scene.request.desired.get(count.path).int(), live, scene.now);
        scale.stamp = receipt.mark.as_ref().map_or(scale.stamp, |mark| mark.stamp);
        self.effects = Effects::Awaited(Watch::new(live, Subject::Scale(scale)));
        Err(Halt::Again)
    }

    fn carry_on_from_journal(&mut self, scene: &Scene) {
        let Some(journal) = &self.books.journal else { return };
        // It binds as a settled receipt does. A tag that is left over is still removed.
        if journal.settled {
            self.learnt.applied.extend(ROWS.iter().filter(|row| row.path != "Tags").map(|row| row.code));
        }
        self.in_doubt = true;
        if let Some(launch) = journal.launch.clone().filter(|_| self.launching != Launching::Sent) {
            let is_unrepeatable = journal.has_written(policy::row("ForceNewDeployment"))
                || journal.has_written(policy::row("CapacityProviderStrategy"))
                || scene.request.desired.controller() == Controller::CodeDeploy;
            self.launching = Launching::InDoubt(launch, scene.now + if is_unrepeatable { SHOW_UP } else { FRESH });
        }
        // A family's latest revision may have moved on since. A derived one holds only while its images are live.
        if let Some(revision) = noted_copy(Some(journal)).filter(|_| !scene.request.desired.keeps_images()) {
            let named = scene.request.desired.meaning().get("TaskDefinition").text();
            self.learnt.revisions.insert(named.into(), revision.into());
        }
    }

    fn recover(&mut self, scene: &Scene, sight: &Sight) -> Step {
        let (live, receipt) = (&sight.live, self.books.receipt.clone().unwrap_or_default());
        if let Some(id) =
            receipt.deployment.as_ref().filter(|id| !self.followed.contains(id) && self.launching != Launching::Sent)
        {
            let created = match live.fleet(id) {
                Some(fleet) => Some(fleet.created()),
                None if is_code_deploy_id(id) => None,
                // The mark may be from after the release that took this deployment's place.
                None => observe::rollout(scene.seen, live, id)?.and_then(|record| record.created),
            };
            let created = created.or(receipt.mark.map(|mark| mark.stamp));
            return self.take_up(scene, live, id, created.unwrap_or_default(), true);
        }
        let (launch, doubt) = match self.launching.clone() {
            Launching::Idle | Launching::Sent => return Ok(()),
            Launching::Intended(_) if self.books.journal.is_none() => return Ok(()),
            Launching::Intended(launch) => (launch, None),
            Launching::InDoubt(launch, until) => (launch, Some(until)),
        };
        self.evidence.vouch(scene, sight)?;
        // With a change of controller, tasks roll out on the ECS side of it.
        let switches = scene.request.previous.controller() != scene.request.desired.controller();
        if live.controller() != Controller::CodeDeploy || switches {
            let launch = copies::as_deployed(scene, live, launch, self.books.journal.as_ref())?;
            if let Some((id, created)) = find_rollout(scene, live, &launch, self.evidence.stamp())? {
                // With no write of our own in doubt, it may just as well be somebody else's.
                return self.take_up(scene, live, &id, created, doubt.is_some());
            }
        } else if doubt.is_some() || live.stamp() > launch.earliest() {
            let group = self.gates.group(scene, live)?.clone();
            let found = find_shifts(scene, &group, live, &launch, scene.request.id())?;
            if let Some(first) = found.iter().find(|it| !(receipt.withdrawn.contains(&it.id) && it.has_ended_badly())) {
                return self.take_up(scene, live, &first.id, 0.0, true);
            }
        }
        if doubt.is_some_and(|until| scene.now < until) {
            return wait(BRIEF, "Looking for a deployment that an interrupted attempt may have started.");
        }
        Ok(())
    }

    /// A second delivery can erase a launch from the journal. The values then look live from the moment that traffic
    /// has shifted, and only CodeDeploy's copy of our marker says that their deployment can still fail.
    pub(super) fn take_up_unrecorded(&mut self, scene: &Scene, live: &Live, plan: &Plan) -> Step {
        let is_concerned = plan.changes.iter().any(|it| it.route == Route::CodeDeploy && it.fate == Fate::AlreadyLive);
        let is_holding = is_concerned && self.followed.is_empty() && live.fleets().count() > 1;
        let Some(id) = live.primary().and_then(Fleet::made_by).filter(|_| is_holding) else { return Ok(()) };
        let marker = observe::unless_refused(observe::deployment(scene.seen, id))?.as_ref().and_then(Marker::on);
        if marker.is_some_and(|marker| marker.operation == scene.request.id()) {
            return self.take_up(scene, live, id, 0.0, true);
        }
        Ok(())
    }

    /// A rollback notes no launch, so only CodeDeploy's copy of our marker says that an earlier attempt has deployed.
    /// No view does: it may be from before that deployment, or after a later release. `since` is the update's launch.
    pub fn take_up_marked(&mut self, scene: &Scene, live: &Live, since: &Launch) -> Step {
        if self.has_launched() {
            return Ok(());
        }
        let group = self.gates.group(scene, live)?.clone();
        let own = find_shifts(scene, &group, live, since, scene.request.id())?;
        match own.iter().find(|it| !it.has_ended_badly() && !self.followed.contains(&it.id)) {
            Some(own) => self.take_up(scene, live, &own.id, 0.0, true),
            None => Ok(()),
        }
    }

    /// Follows a deployment that this operation turns out to have started already.
    pub(super) fn take_up(&mut self, scene: &Scene, live: &Live, id: &str, created: Seconds, ours: bool) -> Step {
        let is_shift = is_code_deploy_id(id);
        let subject =
            if is_shift { self.shift(scene, live, id)? } else { self.rollout(scene, live, id, created, ours) };
        // An ECS deployment is recognised by its task definition alone, so its other values are looked at again.
        let is_carried = |row: &&Row| match is_shift {
            true => row.shapes_tasks(),
            false => matches!(row.path, "ForceNewDeployment" | "TaskDefinition"),
        };
        self.learnt.applied.extend(ROWS.iter().filter(is_carried).map(|row| row.code));
        if ours && self.books.receipt.as_ref().is_none_or(|receipt| receipt.deployment.is_none()) {
            let base = self.books.journal.as_ref().and_then(|it| it.launch.as_ref()).map(|launch| launch.base.clone());
            let base = base.or_else(|| replaced_by(live, id));
            let mark = self.evidence.latest_mark(live);
            let receipt = self.amend(scene);
            (receipt.deployment, receipt.base, receipt.mark) = (Some(id.into()), base.filter(|_| is_shift), Some(mark));
            self.books.file(scene, live)?;
        }
        (self.launching, self.effects) = (Launching::Sent, Effects::Awaited(Watch::new(live, subject)));
        Err(Halt::Again)
    }

    pub(super) fn rollout(&self, scene: &Scene, live: &Live, id: &str, created: Seconds, ours: bool) -> Subject {
        let purpose = if self.is_rollback() { Purpose::RollBack } else { Purpose::Update };
        Subject::Rollout(Rollout::new(id, created, purpose, ours, live, scene.now))
    }

    pub(super) fn shift(&mut self, scene: &Scene, live: &Live, id: &str) -> Step<Subject> {
        let group = self.gates.group(scene, live)?.clone();
        let withdrawn = self.books.receipt.as_ref().map(|receipt| receipt.withdrawn.clone()).unwrap_or_default();
        let runs = noted_copy(self.books.journal.as_ref()).filter(|_| scene.request.desired.keeps_images());
        let runs = runs.map(String::from);
        Ok(Subject::Shift(Shift { withdrawn, runs, ..Shift::new(id, group, self.is_rollback(), live, scene.now) }))
    }
}

/// The task set that a deployment is about to replace, where a view shows both.
fn replaced_by(live: &Live, deployment: &str) -> Option<String> {
    let new = live.fleets().find(|fleet| fleet.made_by() == Some(deployment))?;
    live.primary().filter(|primary| primary.created() < new.created()).map(|primary| primary.id().into())
}
