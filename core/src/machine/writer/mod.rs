//! Carries out an update's or a rollback's plan, one write at a time: evidence, journal, write, receipt, wait.

mod note;
mod recover;
mod send;

use super::books::{Books, removes_journal, tag_writes};
use super::evidence::Evidence;
use super::fence::means_no_room;
use super::gates::Gates;
use super::launch::Launching;
use super::pacing::{self, FIRST, FRESH, PATIENCE};
use super::revision::pin;
use super::scale::Scale;
use super::scene::Scene;
use super::watch::{End, Subject, Watch};
use crate::json::JsonExt;
use crate::model::{Controller, Tags};
use crate::plan::{self, Effect, Fate, Learnt, Plan, Situation, Write};
use crate::policy::{self, ROWS, Route};
use crate::records::Receipt;
use crate::seen::{Halt, Sight, Step, wait};
use crate::time::Seconds;
use crate::view::{Live, StackOperation};
use serde::{Deserialize, Serialize};

/// What a rollback's receipt undoes when the update has left no journal.
pub const UNTRACKED: &str = "unknown";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Effects {
    #[default]
    None,
    /// To be waited for, once the writes that need not wait have gone.
    Ahead(Watch),
    Awaited(Watch),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Writer {
    /// For a rollback, the update that it undoes, as far as that is known.
    pub undoes: Option<String>,
    pub stack: Option<StackOperation>,
    pub learnt: Learnt,
    pub evidence: Evidence,
    pub books: Books,
    pub gates: Gates,
    pub launching: Launching,
    pub effects: Effects,
    /// The deployments that have been followed.
    pub followed: Vec<String>,
    /// A write may have landed of which this delivery has had no word.
    pub in_doubt: bool,
    /// The values that only a revision shows could not be read, so the journal cannot save them.
    pub is_revision_hidden: bool,
    /// What the user should know in the end.
    pub notes: Vec<String>,
    /// The codes of the rows that are sent only if a view shows the need: ECS has refused them as a repeat, or the
    /// update that is being undone never wrote them.
    unrepeated: String,
    /// The controller that we have switched to.
    switched_to: Option<String>,
    /// Since when ECS has said that it cannot see what the write needs.
    unready_since: Option<Seconds>,
    /// A slow registry call has been ended before its write, so that a cancel could stop it.
    has_yielded: bool,
}

impl Writer {
    pub fn for_rollback() -> Self {
        let mut writer = Self { undoes: Some(UNTRACKED.into()), ..Self::default() };
        writer.gates.is_rollback = true;
        writer
    }

    fn is_rollback(&self) -> bool {
        self.undoes.is_some()
    }

    pub fn watch(&self) -> Option<&Watch> {
        if let Effects::Awaited(watch) = &self.effects { Some(watch) } else { None }
    }

    /// Whether a CodeDeploy deployment has been sent, and is yet to be waited for.
    pub fn is_shifting(&self) -> bool {
        matches!(&self.effects, Effects::Ahead(Watch { subject: Subject::Shift(_), .. }))
    }

    /// Whether the operation has sent, or may have sent, a deployment of its own.
    pub fn has_launched(&self) -> bool {
        matches!(self.launching, Launching::Sent | Launching::InDoubt(..))
    }

    /// Whether tasks would be deployed under another controller than the last template's. A switch moves no
    /// timestamp, so the view may be from before one, and ECS can take such a write and deploy nothing.
    pub fn may_misroute(&self, scene: &Scene, live: &Live, plan: &Plan) -> bool {
        plan.restarts_tasks() && self.switched_to.is_none() && live.controller() != scene.request.previous.controller()
    }

    pub fn is_settled(&self) -> bool {
        self.books.receipt.as_ref().is_some_and(|receipt| receipt.settled)
    }

    /// Goes on once nothing is being waited for.
    pub fn follow(&mut self, scene: &Scene) -> Step {
        self.announce_withdrawal(scene)?;
        let Effects::Awaited(watch) = &mut self.effects else { return Ok(()) };
        let end = watch.step(scene);
        // A rollback whose journal a late write has erased has only the receipt to go by, so that must not wait
        // for a success. A deployment that somebody else has ended may have been ended by that very rollback.
        let is_wanted = match &end {
            Err(Halt::Wait(..)) => self.books.is_receipt_overdue(scene.now),
            Err(Halt::Fail(_)) => watch.failure().is_some() && self.books.is_receipt_due(),
            _ => false,
        };
        if let Some(sight) = scene.seen.sight(&watch.place.look().call).filter(|_| is_wanted) {
            self.books.try_filing(scene, &sight.live)?;
        }
        let end = end?;
        self.followed.extend(watch.deployment().map(String::from));
        self.effects = Effects::None;
        if let End::TakenBack(id) = end {
            let receipt = self.amend(scene);
            receipt.withdrawn.extend((!receipt.withdrawn.contains(&id)).then_some(id));
            (receipt.deployment, receipt.base, receipt.settled) = (None, None, false);
            self.learnt.applied.retain(|code| !ROWS.iter().any(|row| row.code == code && row.shapes_tasks()));
            self.launching = Launching::Idle;
            self.evidence.prior.iter_mut().for_each(|prior| prior.shift = None);
            return wait(FRESH, "Building the deployment again on the latest release.");
        }
        Err(Halt::Again)
    }

    /// After a crash, our own stop must not be taken for somebody's.
    fn announce_withdrawal(&mut self, scene: &Scene) -> Step {
        let Some((id, place)) = self.watch().and_then(|it| Some((it.withdrawing()?.to_owned(), it.place.clone())))
        else {
            return Ok(());
        };
        if self.books.receipt.as_ref().is_none_or(|receipt| !receipt.withdrawn.contains(&id)) {
            self.amend(scene).withdrawn.push(id);
        }
        if !self.books.is_receipt_due() {
            return Ok(());
        }
        self.books.file_at_last(scene, super::shift::service(scene, &place)?, Tags::new())?;
        Err(Halt::Again)
    }

    fn amend(&mut self, scene: &Scene) -> &mut Receipt {
        let receipt = self.books.amend(scene);
        (receipt.undoes, receipt.stack) = (self.undoes.clone(), self.stack.clone());
        receipt
    }

    /// The plan, once the task definition that it deploys is an exact, ACTIVE revision.
    pub fn plan(&mut self, scene: &Scene, sight: &Sight, situation: &Situation) -> Step<Plan> {
        let plan = plan::plan(situation);
        // What stands in the way may be a setting that has been changed since this view, by this stack operation.
        let follows_writes = self.is_rollback() || self.books.receipt.is_some();
        if plan.is_err() && follows_writes && !self.evidence.vouch(scene, sight)? {
            self.evidence.be_patient(scene)?;
        }
        let plan = plan?;
        let is_new = plan.change("TaskDefinition").is_some_and(|change| change.live != change.target);
        let deploys =
            |write: &&Write| write.effect == Effect::Deployment || (is_new && write.carries("TaskDefinition"));
        if let Some(runs) = plan.writes.iter().find(deploys).and_then(|write| write.runs.as_deref()) {
            let is_rollback = self.is_rollback();
            pin(scene, &mut self.learnt.revisions, runs, is_rollback)?;
        }
        Ok(plan)
    }

    /// Goes on once the next write need not wait for an earlier one's effect, or for somebody's deployment.
    pub fn make_way(&mut self, scene: &Scene, live: &Live, plan: &Plan) -> Step {
        let next = plan.writes.first().map(|write| write.effect);
        if let Effects::Ahead(watch) = &self.effects {
            let mut watch = watch.clone();
            match (&mut watch.subject, next) {
                (Subject::Scale(scale), None | Some(Effect::Deployment)) => {
                    scale.is_lenient = next.is_some() || self.is_rollback();
                }
                (Subject::Scale(_), _) | (_, Some(Effect::Settings | Effect::Tags)) => return Ok(()),
                _ => {}
            }
            // What was live already has been judged, and may be somebody else's to change from here on.
            let believed =
                plan.changes.iter().filter(|it| it.fate == Fate::AlreadyLive && it.row.path == "DesiredCount");
            self.learnt.applied.extend(believed.map(|change| change.row.code));
            self.effects = Effects::Awaited(watch);
            return wait(FIRST, "");
        }
        match self.gates.pass(scene, live, plan)? {
            Some(own) => self.take_up(scene, live, &own, 0.0, true),
            None => Ok(()),
        }
    }

    pub fn never_repeat(&mut self, codes: &str) {
        let news: String = codes.chars().filter(|code| !self.unrepeated.contains(*code)).collect();
        self.unrepeated += &news;
    }

    /// Has the plan made again if the rows to repeat in doubt are others than it was made for.
    pub fn doubt_unless(&mut self, is_sure: bool) -> Step {
        let codes: String =
            ROWS.iter().map(|row| row.code).filter(|code| !is_sure && !self.unrepeated.contains(*code)).collect();
        if self.learnt.unsure == codes {
            return Ok(());
        }
        self.learnt.unsure = codes;
        Err(Halt::Again)
    }

    /// Sends the plan's next write. Goes on only when none is left and nothing is to be waited for.
    /// A `blind` operation has had no reason for a fence so far.
    pub fn carry_out(&mut self, scene: &Scene, sight: &Sight, situation: &Situation, plan: &Plan, blind: bool) -> Step {
        let live = situation.live;
        let Some(write) = plan.writes.first() else { return self.ride(scene, live, plan) };
        self.check_view_is_recent(scene, sight)?;
        if !blind && !sight.is_current {
            self.evidence.fence.pass_afresh(scene, sight)?;
        }
        if !self.is_rollback() {
            self.note(scene, situation, plan)?;
        }
        if write.effect == Effect::Tags {
            if self.is_rollback() && tag_writes(plan).any(removes_journal) {
                self.outlive_the_journal(scene, live)?;
            }
            for call in tag_writes(plan) {
                match scene.seen.send(call.clone())? {
                    // Another delivery's fence may have taken the room, and a new plan makes it again.
                    Err(error) if means_no_room(error) && scene.is_patient(scene.started, PATIENCE) => {
                        return wait(pacing::again(scene.now - scene.started), format!("Looking again, since {error}"));
                    }
                    reply => reply?,
                };
                if removes_journal(call) {
                    self.books.held = None;
                }
            }
            self.learnt.applied.extend(write.codes());
            // There may be room now for the receipt, which then has to say that there was none for a journal.
            if self.undoes.as_deref() == Some(UNTRACKED) {
                self.amend(scene);
            }
            return Err(Halt::Again);
        }
        if write.effect.starts_tasks() {
            // Read after the journal is written, the tags show any twin or rollback that could miss the journal.
            self.evidence.fence.pass_afresh(scene, sight)?;
            self.evidence.vouch(scene, sight)?;
        }
        self.send(scene, live, plan, write)
    }

    /// Goes on once a receipt says that this rollback has begun, for a retry that finds no journal.
    fn outlive_the_journal(&mut self, scene: &Scene, live: &Live) -> Step {
        if self.books.receipt.is_none() {
            let mark = self.evidence.latest_mark(live);
            self.amend(scene).mark = Some(mark);
        }
        if !self.books.is_receipt_due() {
            return Ok(());
        }
        self.books.file_at_last(scene, live, Tags::new())?;
        Err(Halt::Again)
    }

    /// A search or a slow look-up may have left the plan resting on an old view. A reply has no tags in it, and
    /// an old view of those would have our fence overwrite a rollback's.
    fn check_view_is_recent(&mut self, scene: &Scene, sight: &Sight) -> Step {
        if scene.now - sight.read_at <= FRESH {
            return Ok(());
        }
        // The registry form learns of a cancel only by not being called back.
        if !scene.request.is_custom() && !self.is_rollback() && !std::mem::replace(&mut self.has_yielded, true) {
            return wait(FIRST, "");
        }
        Err(Halt::Reread)
    }

    /// Nothing is left to write, but values that were live already may have yet to prove themselves.
    fn ride(&mut self, scene: &Scene, live: &Live, plan: &Plan) -> Step {
        self.take_up_unrecorded(scene, live, plan)?;
        let is_unproven = live.controller() == Controller::Ecs
            && (live.is_rolling_out() || live.primary().is_some_and(|primary| primary.has_failed()));
        let is_concerned = plan.changes.iter().any(|it| it.route == Route::Rollout && it.fate == Fate::AlreadyLive);
        let count = policy::row("DesiredCount");
        let was_counted = self.books.journal.as_ref().is_some_and(|journal| journal.has_written(count));
        let subject = match live.primary().filter(|_| self.followed.is_empty()) {
            Some(primary) if is_unproven && is_concerned => {
                self.rollout(scene, live, primary.id(), primary.created(), false)
            }
            Some(_) if was_counted && !self.learnt.applied.contains(count.code) => {
                self.learnt.applied.push(count.code);
                Subject::Scale(Scale::new(live.get(count.path).int(), live, scene.now))
            }
            _ => {
                self.take_notes(plan);
                return Ok(());
            }
        };
        self.effects = Effects::Awaited(Watch::new(live, subject));
        wait(FIRST, "")
    }

    fn take_notes(&mut self, plan: &Plan) {
        let news: Vec<_> = plan.notes.iter().filter(|note| !self.notes.contains(note)).cloned().collect();
        self.notes.extend(news);
    }

    /// A rollback that has deployed nothing itself may end on a view from before the update's deployment. The next
    /// operation needs their ids, to know a view from their midst.
    pub fn note_unwound(&mut self, scene: &Scene, ids: &[String]) {
        if !ids.is_empty() && !self.is_settled() && !self.has_launched() {
            self.amend(scene).withdrawn = ids.into();
        }
    }

    pub fn settle_as_failed(&mut self, scene: &Scene, sight: &Sight) -> Step {
        if !self.is_settled() {
            // With neither a reply nor a fence behind it, an old view would become the mark that vouches for others.
            if self.evidence.prior.is_none() {
                self.evidence.read_prior(scene, sight)?;
            }
            self.amend(scene).failed = true;
        }
        self.settle(scene, &sight.live, Tags::new())
    }

    /// Puts on record that the operation has nothing more to send, and leaves the service as `live`.
    pub fn settle(&mut self, scene: &Scene, live: &Live, owner: Tags) -> Step {
        if !self.is_settled() {
            let mark = self.evidence.latest_mark(live);
            let receipt = self.amend(scene);
            (receipt.settled, receipt.mark) = (true, Some(mark));
        }
        self.books.file_at_last(scene, live, owner)
    }
}
