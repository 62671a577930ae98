//! An update: plans what remains on the latest view, until nothing does.

use super::bearing::Bearing;
use super::books::owner_update;
use super::clearance::Clearance;
use super::create;
use super::derive::{self, Deriver};
use super::fence::await_absence;
use super::hidden;
use super::holders;
use super::request::Request;
use super::scene::{Scene, not_found};
use super::writer::Writer;
use crate::failure::Failure;
use crate::model::Controller;
use crate::model::tags::fits;
use crate::observe;
use crate::plan::images::{self, Derived};
use crate::plan::{self, Change, Fate, Plan, Release, Replacement, Situation};
use crate::policy::{self, Route, Row, Source};
use crate::records::{Journal, Owner};
use crate::seen::{Halt, Sight, Step};
use crate::view::Live;
use serde::{Deserialize, Serialize};

#[derive(Debug)]
pub enum End {
    /// With what the user should know.
    Finished(String),
    /// With the revision to start on, where that is not the template's.
    Replace(Replacement, Option<Derived>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Update {
    pub writer: Writer,
    #[serde(default)]
    pub clearance: Clearance,
    #[serde(default)]
    pub deriver: Deriver,
}

impl Update {
    pub fn step(&mut self, scene: &Scene, bearing: &Bearing) -> Step<End> {
        let derived = self.writer.learnt.derived.as_ref().and_then(Derived::sentence);
        // The failure names a revision that no template has.
        self.writer.follow(scene).map_err(|halt| match (halt, derived) {
            (Halt::Fail(failure), Some(derived)) => Failure::new(failure.code, format!("{failure} {derived}")).into(),
            (halt, _) => halt,
        })?;
        scene.request.desired.check()?;
        let Some(sight) = scene.service()? else {
            await_absence(scene, &scene.request.physical_id, &scene.places())?;
            return replace_what_is_gone(scene);
        };
        holders::follow_move(scene, &sight.live)?;
        let step = self.advance(scene, bearing, sight);
        // A rollback need not look for writes that are known never to have been sent.
        if matches!(step, Err(Halt::Fail(_))) && self.writer.books.held.is_some() && !self.writer.in_doubt {
            self.writer.settle_as_failed(scene, sight)?;
        }
        step
    }

    fn advance(&mut self, scene: &Scene, bearing: &Bearing, sight: &Sight) -> Step<End> {
        let (request, writer) = (scene.request, &mut self.writer);
        writer.stack = writer.stack.take().or_else(|| bearing.operation());
        writer.catch_up(scene, sight)?;
        if derive::applies(scene) {
            self.deriver.derive(scene, &sight.live, &mut writer.learnt, writer.books.journal.as_ref())?;
        }
        let (live, is_whole) = hidden::with_revision(scene, &sight.live, &writer.learnt.applied)?;
        let situation = Situation {
            stack_tags: bearing.stack_tags(scene, Some(&live)),
            replaces_itself: request.is_custom(),
            learnt: writer.learnt.clone(),
            ..Situation::new(&request.previous, &request.desired, &live)
        };
        let plan = writer.plan(scene, sight, &situation)?;
        plan::check_owner(&live, &plan, &request.resource)?;
        if let Some(replacement) = plan.replacement {
            return Ok(End::Replace(replacement, self.deriver.for_replacement(scene, &live, &mut writer.gates)?));
        }
        let (tags, owner) = (live.tags(), Owner::from_tags(&live.tags()));
        // An unmarked service is claimed by its first change.
        let is_idle = plan.changes.is_empty()
            && (owner.is_none() || owner_update(scene, &tags, &situation.stack_tags).is_empty());
        if owner.as_ref().is_some_and(|owner| owner.is_another_than(&request.resource)) {
            return Ok(End::Finished(String::new()));
        }
        // The image of a release that is about to be waited for may yet be rolled back.
        let is_too_early =
            writer.learnt.awaited_copy().is_some() && live.controller() == Controller::Ecs && live.is_rolling_out();
        if writer.books.journal.is_none() && !is_too_early {
            if plan.change(images::PROPERTY).is_some() {
                derive::check_names(scene)?;
            }
            let copy = || self.deriver.unregistered(scene, &writer.learnt);
            self.clearance.obtain_with(scene, Release::of_update(&situation, &plan), copy)?;
        }
        writer.make_way(scene, &live, &plan)?;

        // What the plan rests on without touching it.
        let has_bystander = plan::has_drifted_bystander(&situation, &plan) || writer.may_misroute(scene, &live, &plan);
        let is_drifted = has_bystander || plan.changes.iter().any(|it| is_surprising(it, &situation.learnt.applied));
        // A deployment's journal is read back anyway, which shows whatever has happened since.
        let blind = (bearing.is_prompt(scene) || (bearing.was_prompt && plan.restarts_tasks()))
            && !is_drifted
            && !writer.in_doubt
            && fits(&tags, &[(Journal::UPDATE.into(), String::new())].into())
            && owner.is_some_and(|owner| owner.adopted == request.previous.adopts())
            && (writer.books.journal.is_some() || !looks_like_a_repeat(scene, &live, &plan));
        if !blind && !is_idle {
            self.weigh(scene, sight, &plan, is_drifted, has_bystander)?;
        }
        let writer = &mut self.writer;
        self.deriver.register(scene, &mut writer.learnt, writer.books.journal.as_ref())?;
        writer.is_revision_hidden = !is_whole;
        writer.carry_out(scene, sight, &situation, &plan, blind)?;

        let moved_family = observe::moved_family(scene.seen, &request.previous, &request.desired, &live)?;
        let has_sent = writer.books.journal.as_ref().is_some_and(Journal::changes_the_service);
        if has_sent || writer.books.receipt.is_some() {
            writer.settle(scene, &live, owner_update(scene, &tags, &situation.stack_tags))?;
        } else if !is_idle {
            // Even an update that writes nothing says so, or its rollback would have to guess.
            writer.note(scene, &situation, &plan)?;
        }
        let derived = writer.learnt.derived.as_ref().and_then(Derived::sentence);
        let notes: Vec<_> = derived.into_iter().chain(writer.notes.iter().cloned()).chain(moved_family).collect();
        Ok(End::Finished(notes.join(" ")))
    }

    /// Goes on once the view is good enough to plan on.
    fn weigh(&mut self, scene: &Scene, sight: &Sight, plan: &Plan, is_drifted: bool, has_bystander: bool) -> Step {
        let writer = &mut self.writer;
        let is_sure = writer.evidence.vouch(scene, sight)?;
        let tags = policy::row("Tags");
        if plan.change(tags.path).is_some() && !writer.learnt.applied.contains(tags.code) {
            writer.evidence.fence.pass(scene, sight)?;
        }
        // What looks like drift would be saved as the value to roll back to.
        let is_news = |journal: &Journal| {
            let mut surprises = plan.changes.iter().filter(|change| is_surprising(change, &writer.learnt.applied));
            surprises.any(|it| {
                it.live != it.target
                    && it.row.code != tags.code
                    && plan::saved_value(journal, it).as_ref() != Some(&it.live)
            })
        };
        // A value that looks live and cannot be sent again would be taken on the word of this view alone.
        let is_taken_on_trust = |it: &Change| {
            it.fate == Fate::AlreadyLive
                && is_surprising(it, &writer.learnt.applied)
                && writer.learnt.unsure.contains(it.row.code)
        };
        let is_doubtful = writer.books.journal.as_ref().is_none_or(is_news)
            || plan.changes.iter().any(is_taken_on_trust)
            || has_bystander;
        if !is_sure && is_drifted && is_doubtful {
            writer.evidence.be_patient(scene)?;
        }
        if is_sure && yields_count(writer, plan) {
            writer.learnt.applied.push(policy::row("DesiredCount").code);
            return Err(Halt::Again);
        }
        writer.doubt_unless(is_sure)
    }
}

/// A service that somebody has deleted can be replaced, though not under its own name: the stack would then
/// delete the new one for the old.
fn replace_what_is_gone(scene: &Scene) -> Step<End> {
    let Request { previous, desired, physical_id, .. } = scene.request;
    let replaces = |row: &&Row| row.route(Controller::Ecs) == Route::Replace && !desired.get(row.path).is_null();
    let is_elsewhere =
        scene.places().first().is_some_and(|old| *old != create::place(scene.request)) && !desired.adopts();
    match plan::touched(previous, desired).find(replaces).filter(|_| is_elsewhere) {
        Some(_) if desired.keeps_images() => Err(images::blind_replacement("the old service is gone").into()),
        Some(row) => Ok(End::Replace(Replacement { cause: row.path, count: None }, None)),
        None => {
            let gone = not_found(physical_id);
            Err(Failure::new(gone.code, format!("{gone} To have it made again, give it a new ServiceName.")).into())
        }
    }
}

/// Whether the service is otherwise than the previous template left it. That is drift, or an old view.
fn is_surprising(change: &Change, applied: &str) -> bool {
    let is_stored = change.row.source != Source::Nowhere && change.route != Route::Replace;
    let matters = matches!(change.fate, Fate::Write | Fate::AlreadyLive) && !applied.contains(change.row.code);
    is_stored && matters && change.live != change.old
}

/// Whether this edit may have been begun before, by another delivery or by an update that failed.
fn looks_like_a_repeat(scene: &Scene, live: &Live, plan: &Plan) -> bool {
    let is_forced = plan.change("ForceNewDeployment").is_some_and(Change::is_pending);
    let last = Journal::from_tags(&live.tags(), Journal::UPDATE);
    (is_forced && live.is_rolling_out()) || last.is_some_and(|last| last.edit == scene.request.edit())
}

/// A count that has moved since our write of it may have landed is the autoscaler's later word.
fn yields_count(writer: &Writer, plan: &Plan) -> bool {
    let Some(change) = plan.change("DesiredCount").filter(|change| change.is_pending()) else { return false };
    let code = change.row.code;
    let has_landed = writer.books.receipt.as_ref().is_some_and(|receipt| receipt.answered.contains(code));
    let journal = writer.books.journal.as_ref().filter(|journal| writer.in_doubt && journal.has_written(change.row));
    has_landed || journal.is_some_and(|journal| *journal.was.get(&code).unwrap_or(&change.old) != change.live)
}
