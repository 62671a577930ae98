//! A stack rollback: find out what the update did, stop its deployment, then revert what it put there.

use super::bearing::Bearing;
use super::books::{owner_update, removes_journal, tag_writes};
use super::copies;
use super::fence::Fence;
use super::hidden;
use super::pacing::FRESH;
use super::predecessor::{predecessor, predecessor_of_deleted};
use super::scene::Scene;
use super::undone::{Records, Undone};
use super::writer::{Effects, UNTRACKED, Writer};
use crate::arn::{ServiceArn, is_code_deploy_id};
use crate::model::tags::{fits, is_reserved};
use crate::model::{Controller, Tags};
use crate::plan::{self, Direction, Effect, Fate, Situation, StackTags};
use crate::policy::{self, Route, Row};
use crate::records::{Journal, Owner, Receipt};
use crate::seen::{Halt, Sight, Step, wait};
use crate::time::Seconds;
use crate::view::Live;
use serde::{Deserialize, Serialize};

/// How long an update that has not settled gets to finish a write that it has begun.
const GRACE: Seconds = 2.0 * FRESH;
const NO_JOURNAL: &str = "The service could hold no journal, so it went back to the old template's values.";

#[derive(Debug, Default, PartialEq)]
pub struct End {
    /// The service to go back to, where the update replaced it.
    pub service: Option<String>,
    pub note: String,
}

/// What the update has left behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Trace {
    #[default]
    Unread,
    /// It could have kept a journal and has none, so it has written nothing.
    Nothing,
    /// It could not keep one, so the templates are all there is to go by.
    Untracked,
    Recorded(Box<Records>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Grace {
    #[default]
    Unbegun,
    Until(Seconds),
    Over,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollBack {
    pub trace: Trace,
    pub grace: Grace,
    pub undone: Undone,
    pub writer: Writer,
}

impl Default for RollBack {
    fn default() -> Self {
        Self { trace: Trace::Unread, grace: Grace::Unbegun, undone: Undone::default(), writer: Writer::for_rollback() }
    }
}

fn noted(note: impl Into<String>) -> Step<End> {
    Ok(End { service: None, note: note.into() })
}

fn going_back_to(old: &Live) -> Step<End> {
    let note = format!("Going back to the service {}, which this one was made to replace.", old.name());
    Ok(End { service: Some(old.arn().into()), note })
}

impl RollBack {
    pub fn has_found_the_update(&self) -> bool {
        matches!(self.trace, Trace::Recorded(_)) || self.writer.books.receipt.is_some()
    }

    pub fn step(&mut self, scene: &Scene, bearing: &Bearing) -> Step<End> {
        self.writer.follow(scene)?;
        let request = scene.request;
        let Some(sight) = scene.service()? else {
            return predecessor_of_deleted(scene)?
                .map_or_else(|| noted("The service is gone, so there is nothing to roll back."), going_back_to);
        };
        let (live, tags) = (&sight.live, sight.live.tags());
        let is_anothers = Owner::from_tags(&tags).is_some_and(|owner| owner.is_another_than(&request.resource));
        if let Some(receipt) = scene.own_receipt(&sight.tags_as_read).filter(|receipt| receipt.settled) {
            return noted(retold(scene, live, &receipt).join(" "));
        }
        let stack_tags = bearing.stack_tags(scene, Some(live));
        // A fence may be up because an earlier view showed a journal, and tags can go back in time.
        let is_unread = matches!(self.trace, Trace::Unread)
            && self.writer.evidence.fence == Fence::Down
            && scene.reversed_journal(&tags).is_none();
        if is_anothers || (is_unread && could_not_have_written(scene, live, &stack_tags)) {
            return noted("");
        }
        self.writer.stack = self.writer.stack.take().or_else(|| bearing.operation());
        self.read_trace(scene, sight, &stack_tags)?;
        if let Some(old) = predecessor(scene, live)? {
            return going_back_to(old);
        }
        self.writer.catch_up(scene, sight)?;
        let journal = match &mut self.trace {
            Trace::Recorded(records) => {
                records.journal = copies::recognise(scene, live, records.journal.clone())?;
                Some(hidden::recall(scene, live, &records.journal)?)
            }
            Trace::Untracked => None,
            Trace::Unread | Trace::Nothing => Some(Journal::default()),
        };
        if self.writer.learnt.exchanged.is_none() && !self.writer.has_launched() {
            self.writer.learnt.exchanged = copies::trace(scene, live, journal.as_ref())?;
        }
        let (whole, _) = hidden::with_revision(scene, live, &self.writer.learnt.applied)?;
        let situation = Situation {
            direction: Direction::Rollback(journal.as_ref()),
            stack_tags,
            learnt: self.writer.learnt.clone(),
            ..Situation::new(&request.previous, &request.desired, &whole)
        };
        if let Trace::Recorded(records) = &mut self.trace {
            let unnoted = records.unnoted_after_switch(scene);
            if !unnoted.is_empty() && plan::plan(&situation).is_err() {
                unnoted.into_iter().for_each(|code| records.journal.note_late(code));
                return Err(Halt::Again);
            }
        }
        self.stop_deployment(scene, &situation)?;
        self.give_grace(scene)?;
        self.revert(scene, sight, &situation)?;
        self.finish(scene, &situation)
    }

    /// Behind a fence at first, and then from any view that has more to say.
    fn read_trace(&mut self, scene: &Scene, sight: &Sight, stack_tags: &StackTags) -> Step {
        let (tags, evidence) = (&sight.tags_as_read, &mut self.writer.evidence);
        if evidence.prior.is_none() {
            evidence.read_prior(scene, sight)?;
            // With no fence behind it, a later view may be an earlier one, from when there was room.
            let is_final = matches!(self.trace, Trace::Untracked) && evidence.fence.is_impossible();
            if !matches!(self.trace, Trace::Recorded(_)) && !is_final {
                // Another delivery's first writes may have made the room that the update lacked.
                let undoes = scene.own_receipt(tags).and_then(|receipt| receipt.undoes);
                self.trace = match undoes {
                    Some(undoes) if undoes == UNTRACKED => Trace::Untracked,
                    Some(undoes) if !tags.contains_key(Journal::UPDATE) => {
                        self.writer.undoes = Some(undoes.clone());
                        only_tags_remain(undoes)
                    }
                    _ if could_not_keep_a_journal(scene, &sight.live, &evidence.fence, stack_tags)
                        && !has_refused_tags(scene, &sight.live) =>
                    {
                        Trace::Untracked
                    }
                    _ => Trace::Nothing,
                };
            }
        }
        let Some(journal) = scene.reversed_journal(tags) else { return Ok(()) };
        let mut records = match std::mem::take(&mut self.trace) {
            Trace::Recorded(known) if known.journal.operation == journal.operation => {
                let launch = [&known.journal, &journal].into_iter().filter_map(|it| it.launch.clone());
                let launch = launch.max_by(|a, b| a.at.total_cmp(&b.at));
                let settled = known.journal.settled || journal.settled;
                Records { journal: Journal { launch, settled, ..known.journal.with_notes_of(&journal) }, ..*known }
            }
            Trace::Recorded(known) => *known,
            _ => Records { journal, receipt: None },
        };
        let progress = |receipt: &Receipt| {
            (receipt.withdrawn.len(), receipt.settled, receipt.answered.len(), receipt.deployment.is_some())
        };
        if let Some(receipt) = Receipt::from_tags(tags).filter(|it| it.operation == records.journal.operation)
            && records.receipt.as_ref().is_none_or(|known| progress(known) < progress(&receipt))
        {
            evidence.learn(&receipt);
            records.receipt = Some(receipt);
        }
        records.mend_journal();
        self.writer.undoes = Some(records.journal.operation.clone());
        self.trace = Trace::Recorded(records.into());
        Ok(())
    }

    fn records(&self) -> Option<&Records> {
        if let Trace::Recorded(records) = &self.trace { Some(records) } else { None }
    }

    fn stop_deployment(&mut self, scene: &Scene, situation: &Situation) -> Step {
        let (live, request) = (situation.live, scene.request);
        let records = self.records().cloned();
        let shapes_tasks = plan::touched(&request.previous, &request.desired).any(Row::shapes_tasks);
        let is_launched = match &self.trace {
            // A second delivery can set the records back, but not CodeDeploy's copy of our marker.
            Trace::Recorded(records) if live.controller() == Controller::CodeDeploy && !records.is_settled() => {
                shapes_tasks || records.has_launched()
            }
            Trace::Recorded(records) => records.has_launched(),
            Trace::Untracked => shapes_tasks,
            Trace::Unread | Trace::Nothing => false,
        };
        if !is_launched || self.writer.has_launched() {
            return Ok(());
        }
        match live.controller() {
            // With a change of controller, tasks rolled out on the ECS side of it.
            Controller::CodeDeploy if request.previous.controller() == request.desired.controller() => {
                self.undone.stop_shift(scene, live, records.as_ref(), &mut self.writer.gates)?;
                if let (Some(prior), Some(released)) = (&mut self.writer.evidence.prior, &self.undone.released) {
                    prior.shift = Some(released.clone());
                }
            }
            Controller::Ecs => {
                let is_in_the_way = runs_the_update(situation, records.as_ref().map(|it| &it.journal));
                self.undone.stop_rollout(scene, live, records.as_ref(), is_in_the_way)?;
                self.writer.gates.supersedes.clone_from(&self.undone.unstoppable);
            }
            _ => {}
        }
        Ok(())
    }

    /// A cancelled update may still be running. It stops when it sees our fence, but may have a write on its way.
    fn give_grace(&mut self, scene: &Scene) -> Step {
        let is_settled = self.records().is_some_and(Records::is_settled) || self.writer.books.receipt.is_some();
        let until = match self.grace {
            Grace::Over => return Ok(()),
            _ if is_settled => return Ok(()),
            Grace::Unbegun => scene.now + GRACE.min(scene.request.time_limit / 10.0),
            Grace::Until(until) => until,
        };
        if scene.now < until {
            self.grace = Grace::Until(until);
            return wait((until - scene.now).min(FRESH), "Letting the update's last writes show.");
        }
        self.grace = Grace::Over;
        self.writer.evidence.start_afresh();
        Err(Halt::Again)
    }

    fn revert(&mut self, scene: &Scene, sight: &Sight, situation: &Situation) -> Step {
        let is_open = |it: &Records| it.journal.launch.is_some() && !it.is_settled() && it.deployment().is_none();
        let is_launch_in_doubt = self.records().is_some_and(is_open) && !self.undone.has_found_one();
        let is_untouched =
            matches!(self.trace, Trace::Nothing) || self.records().is_some_and(Records::has_sent_nothing);
        let launch = self.records().and_then(|records| records.journal.launch.clone());
        let may_have_switched =
            self.records().is_some_and(|records| records.journal.has_written(policy::row("DeploymentController")));
        let unsent = self.records().map(Records::unsent).unwrap_or_default();
        let writer = &mut self.writer;
        writer.never_repeat(&unsent);
        // No view shows our own task set before its deployment has shifted traffic, and that has to be watched.
        let is_sure = writer.is_shifting() || writer.evidence.vouch(scene, sight)? || is_untouched;
        writer.doubt_unless(is_sure)?;
        let mut plan = writer.plan(scene, sight, situation)?;
        // A retry goes by the journal, or by the user's tags that left no room for one, so those stay to the end.
        if matches!(self.trace, Trace::Untracked) || tag_writes(&plan).any(removes_journal) {
            plan.writes.sort_by_key(|write| write.effect == Effect::Tags);
            plan.writes.retain(|write| write.effect != Effect::Tags || matches!(writer.effects, Effects::None));
        }
        let tags = policy::row("Tags");
        if plan.change(tags.path).is_some() && !writer.learnt.applied.contains(tags.code) {
            writer.evidence.fence.pass(scene, sight)?;
        }
        if let Some(launch) = launch.filter(|_| self.undone.released.is_some()) {
            writer.take_up_marked(scene, situation.live, &launch)?;
        }
        writer.make_way(scene, situation.live, &plan)?;
        // A write's reply would settle it. Without one, what looks untouched, or somebody else's, may only be old.
        let is_answered = plan.writes.iter().any(|write| write.call.input["service"].is_string());
        let is_skipped = |change: &plan::Change| {
            matches!(change.fate, Fate::LeftAlone | Fate::AlreadyLive)
                && !writer.learnt.applied.contains(change.row.code)
        };
        // A task setting that the reply shows to be outstanding would take a second deployment.
        let would_deploy_twice =
            plan.restarts_tasks() && plan.changes.iter().any(|it| is_skipped(it) && it.row.shapes_tasks());
        let is_unsettled = !is_answered && (is_launch_in_doubt || plan.changes.iter().any(is_skipped));
        let may_misroute = may_have_switched && writer.may_misroute(scene, situation.live, &plan);
        // What keeps rebalancing off may be a setting that has been put back since this view.
        let may_be_overruled = plan.change("AvailabilityZoneRebalancing").is_some_and(|it| it.target == "DISABLED");
        if !is_sure && (is_unsettled || would_deploy_twice || may_misroute || may_be_overruled) {
            writer.evidence.be_patient(scene)?;
        }
        writer.carry_out(scene, sight, situation, &plan, false)
    }

    fn finish(&mut self, scene: &Scene, situation: &Situation) -> Step<End> {
        let (live, request) = (situation.live, scene.request);
        let owner = owner_update(scene, &live.tags(), &situation.stack_tags);
        let mut notes = self.writer.notes.clone();
        let is_left = |id: &&String| {
            is_code_deploy_id(id) || live.primary().is_some_and(|it| it.id() == *id && live.is_rolling_out())
        };
        notes.extend(self.undone.unstoppable.iter().filter(is_left).map(|id| unstopped(id)));
        self.writer.note_unwound(scene, &self.undone.unwound);
        match &self.trace {
            Trace::Recorded(records) => {
                notes.extend(copies::retire(scene, live, &records.journal)?);
                self.writer.settle(scene, live, owner)?;
            }
            Trace::Untracked => {
                notes.push(NO_JOURNAL.into());
                let traced = self.writer.learnt.exchanged.iter().filter(|(_, was)| live.get("TaskDefinition") == was);
                notes.extend(traced.map(|(_, was)| format!("It runs {was} again.")));
                self.writer.settle(scene, live, owner)?;
            }
            _ if shows_the_update(scene, live) => {
                let paths: Vec<_> = plan::touched(&request.previous, &request.desired)
                    .filter(|row| row.is_described())
                    .map(|row| row.path)
                    .collect();
                notes.extend((!paths.is_empty()).then(|| {
                    format!("No journal says that the update wrote {}, which stays as it is.", paths.join(", "))
                }));
            }
            _ => {}
        }
        noted(notes.join(" "))
    }
}

/// Whether the primary deployment may carry anything of the update's.
fn runs_the_update(situation: &Situation, journal: Option<&Journal>) -> bool {
    let has_written = |row: &Row| journal.is_some_and(|journal| journal.has_written(row));
    let changes = plan::plan(situation).map(|plan| plan.changes).unwrap_or_default();
    let mut of_tasks = changes.iter().filter(|it| it.route.restarts_tasks());
    // Forcing leaves no trace, but the settings that went in the same call do. A family may name any revision.
    let is_absent = |it: &plan::Change| {
        !matches!(it.row.path, "ForceNewDeployment" | "TaskDefinition")
            && has_written(it.row)
            && (it.live == it.target && it.live != it.old)
    };
    of_tasks.clone().any(|it| it.is_pending() && it.live != it.target)
        || (has_written(policy::row("ForceNewDeployment")) && !of_tasks.any(is_absent))
}

fn unstopped(id: &str) -> String {
    format!("The deployment {id} could not be stopped.")
}

/// What the user should know of a rollback that another delivery has finished, whose own answer may never come.
fn retold(scene: &Scene, live: &Live, receipt: &Receipt) -> Vec<String> {
    let journal = Journal::from_tags(&live.tags(), Journal::UPDATE);
    let unrestorable = |journal| plan::unrestorable(&scene.request.previous, &scene.request.desired, journal);
    let mut notes = match (receipt.undoes.as_deref(), &journal) {
        (Some(UNTRACKED), _) => [unrestorable(None), vec![NO_JOURNAL.into()]].concat(),
        (Some(undoes), Some(journal)) if undoes == journal.operation => unrestorable(Some(journal)),
        _ => Vec::new(),
    };
    notes.extend(outlasting(live, receipt).map(unstopped));
    notes
}

/// The update's ECS deployment, if it runs on although another delivery has finished the rollback.
fn outlasting<'a>(live: &'a Live, receipt: &Receipt) -> Option<&'a str> {
    let journal = Journal::from_tags(&live.tags(), Journal::UPDATE)?;
    let is_later = receipt.mark.as_ref().is_some_and(|mark| live.stamp() >= mark.stamp);
    let is_left = is_later && receipt.undoes == Some(journal.operation) && receipt.deployment.is_none();
    let launch = journal.launch.filter(|_| is_left && live.is_rolling_out())?;
    live.primary().filter(|primary| launch.matches(*primary)).map(|primary| primary.id())
}

/// Whether the two templates alone show that the update wrote nothing: it had nothing to write, or was refused.
fn could_not_have_written(scene: &Scene, live: &Live, stack_tags: &StackTags) -> bool {
    let (undone, restored) = (&scene.request.previous, &scene.request.desired);
    let is_writable = |row: &Row| {
        row.route(Controller::Ecs) != Route::Handler
            || matches!(row.path, "AdoptExisting" | "ExternallyManaged" | "KeepLiveImages")
    };
    if undone.check().is_err()
        || (!plan::touched(restored, undone).any(is_writable) && stack_tags.previous == stack_tags.desired)
    {
        return true;
    }
    let prefix = ServiceArn::parse(live.arn()).map_or("", |arn| arn.prefix);
    let is_refused_on = |live: &Live| plan::plan(&Situation::new(restored, undone, live)).is_err();
    // A replacement that is refused on the old service may have been made, and be the live one.
    let may_replace = plan::touched(restored, undone).any(|row| row.route(Controller::Ecs) == Route::Replace);
    !may_replace && is_refused_on(live) && is_refused_on(&plan::assumed_live(restored, live.name(), prefix))
}

/// Whether a missing journal means "could not be kept" rather than "nothing was written".
fn could_not_keep_a_journal(scene: &Scene, live: &Live, fence: &Fence, stack_tags: &StackTags) -> bool {
    let tags = live.tags();
    // The owner's tag goes first, and may have given way to the update's own tags.
    let needed: Tags = [Owner::KEY, Journal::UPDATE].map(|key| (key.into(), String::new())).into();
    // Only a fence would show that these tags are from after the update's own.
    let is_crowded_out = !fits(&plan::merged_tags(&stack_tags.previous, &scene.request.previous), &needed);
    if *fence == Fence::Refused || (*fence == Fence::NoRoom && is_crowded_out) {
        return true;
    }
    if tags.contains_key(Journal::UPDATE) {
        return false;
    }
    let mut fullest = plan::merged_tags(&stack_tags.desired, &scene.request.desired);
    // An update would have taken the place of a fence or a receipt.
    fullest.extend(tags.clone().into_iter().filter(|(key, _)| !is_reserved(key)));
    // A service that shows the whole update and none of our tags has lost them.
    let has_none = Owner::from_tags(&tags).is_none() && Receipt::from_tags(&tags).is_none();
    !fits(&fullest, &needed) || (has_none && shows_the_update(scene, live))
}

/// A rollback's last act may be to remove the journal, so as to put back the user's tags. An attempt that dies
/// between the two leaves its receipt.
fn only_tags_remain(undoes: String) -> Trace {
    let wrote = policy::row("Tags").code.into();
    let journal = Journal { operation: undoes, wrote, settled: true, ..Journal::default() };
    Trace::Recorded(Records { journal, receipt: None }.into())
}

/// Tags that had landed would need no more room, so a service that is too full for them has had none of the update.
fn has_refused_tags(scene: &Scene, live: &Live) -> bool {
    plan::refuses_tags(&Situation::new(&scene.request.desired, &scene.request.previous, live))
}

fn shows_the_update(scene: &Scene, live: &Live) -> bool {
    let (undone, restored) = (&scene.request.previous, &scene.request.desired);
    let is_derived = |row: &Row| row.path == "TaskDefinition" && undone.keeps_images();
    let is_hidden =
        |row: &Row| is_derived(row) || (!row.is_described() && row.route(Controller::Ecs) != Route::Handler);
    !plan::touched(restored, undone).any(is_hidden) && plan::has_landed(restored, undone, live, |_| true)
}
