//! Keeps an operation's records on the service: the journal ahead of the writes that it describes,
//! and the receipt after them.

use super::fence::means_no_room;
use super::pacing::{self, PATIENCE};
use super::scene::Scene;
use crate::aws::{Call, ErrorKind};
use crate::json::JsonExt;
use crate::model::Tags;
use crate::model::tags::fits;
use crate::plan::{self, Effect, Plan, StackTags};
use crate::records::{Flag, Journal, Owner, Receipt};
use crate::seen::{Halt, Step, wait};
use crate::time::Seconds;
use crate::view::{Live, StackOperation};
use serde::{Deserialize, Serialize};

const PAST_KEPT: usize = 4;
/// Beyond this many tags, a journal gives up the saved values that are too large.
const MOST_PARTS: usize = 4;
/// A receipt only saves later operations time, so it is not insisted on.
const RECEIPT_TRIES: u32 = 5;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Books {
    /// An update's journal, whole, though the service may hold less of it. A rollback keeps none.
    pub journal: Option<Journal>,
    /// The journal as the service holds it.
    pub held: Option<Journal>,
    pub receipt: Option<Receipt>,
    /// How many more times to try to file the receipt.
    due: u32,
    /// The journal has been throttled. Other services are waiting to write theirs, so a receipt waits until the end.
    pub is_crowded: bool,
    /// A write of the journal has gone unanswered. It may yet land on a later one, and leave only the receipt to go by.
    is_exposed: bool,
    /// ECS has refused our tags.
    refused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// No call was needed, or there is no room.
    Nothing,
    Refused,
    Written,
}

impl Books {
    /// Takes over what another delivery of the request has recorded. True if that is news.
    pub fn take_news(&mut self, scene: &Scene, tags: &Tags) -> bool {
        self.keep_withdrawals(scene, tags);
        if let Some(theirs) = scene.own_receipt(tags) {
            let is_ahead = |own: &Receipt| theirs.filed >= own.filed && theirs.answered.len() > own.answered.len();
            if self.receipt.as_ref().is_none_or(is_ahead) {
                self.receipt = Some(theirs);
            }
        }
        let Some(theirs) = scene.own_journal(tags) else { return false };
        let launched = |journal: &Journal| journal.launch.as_ref().map(|launch| launch.at);
        let Some(own) = &self.journal else {
            (self.held, self.journal) = (Some(theirs.clone()), Some(theirs));
            return true;
        };
        let is_later = launched(&theirs) > launched(own);
        // A note that has never been confirmed has had no write behind it, and theirs may have.
        let merged = if self.held.is_some() { own.with_notes_of(&theirs) } else { theirs.with_notes_of(own) };
        self.journal = Some(Journal { launch: if is_later { theirs.launch } else { own.launch.clone() }, ..merged });
        is_later
    }

    /// An attempt that crashed may have stopped a deployment, which must not become somebody's stop.
    fn keep_withdrawals(&mut self, scene: &Scene, tags: &Tags) {
        let Some((own, theirs)) = self.receipt.as_mut().zip(scene.own_receipt(tags)) else { return };
        let news: Vec<_> = theirs.withdrawn.into_iter().filter(|id| !own.withdrawn.contains(id)).collect();
        own.withdrawn.extend(news);
    }

    /// Whether the update has a journal on the service, or one that a write may have followed.
    pub fn has_committed(&self) -> bool {
        self.held.is_some() || self.journal.as_ref().is_some_and(|journal| !journal.wrote.is_empty())
    }

    /// This update's journal so far, or a fresh one that overtakes the records on the service.
    pub fn open(&self, scene: &Scene, tags: &Tags, stack: Option<StackOperation>) -> Journal {
        if let Some(journal) = &self.journal {
            return journal.clone();
        }
        let request = scene.request;
        let fresh = Journal {
            operation: request.id().into(),
            edit: request.edit(),
            started: scene.sent(),
            stack,
            ..Journal::default()
        };
        let Some(last) = Journal::from_tags(tags, Journal::UPDATE) else { return fresh };
        let rollback = Receipt::from_tags(tags).filter(|receipt| receipt.undoes.as_ref() == Some(&last.operation));
        let old_rollback = Journal::from_tags(tags, Journal::ROLLBACK).filter(|it| it.past.contains(&last.operation));
        let rollback = rollback.map(|it| it.operation).or(old_rollback.map(|it| it.operation));
        let past = rollback.iter().chain([&last.operation]).chain(&last.past).take(PAST_KEPT).cloned().collect();
        // A retry of an update that failed and was not rolled back inherits what that one wrote.
        if last.edit == fresh.edit && rollback.is_none() {
            return Journal { past, wrote: last.wrote, was: last.was, put: last.put, lost: last.lost, ..fresh };
        }
        Journal { past, ..fresh }
    }

    /// The journal comes before a fence and before an earlier operation's receipt, which give it their tags.
    pub fn clear_room(&self, scene: &Scene, room: &Room, journal: &Journal, owner: &Tags) -> Step {
        let wanted: Tags = owner.clone().into_iter().chain(journal.to_tags(Journal::UPDATE)).collect();
        // The user's new tags push an earlier journal out, and would take this one along with it.
        let is_pushed_out = self.journal.is_none()
            && room.now.contains_key(Journal::UPDATE)
            && !room.after.contains_key(Journal::UPDATE);
        let is_spare = |key: &String| {
            [Flag::KEY, Journal::ROLLBACK].iter().any(|spare| key.starts_with(spare))
                || (key.starts_with(Receipt::KEY) && self.receipt.is_none())
                || (key.starts_with(Journal::UPDATE) && is_pushed_out)
        };
        let spare: Vec<_> = room.now.keys().filter(|key| is_spare(key)).cloned().collect();
        if (room.has(&wanted) && !is_pushed_out) || spare.is_empty() || self.refused {
            return Ok(());
        }
        if scene.seen.try_send(plan::untag_call(room.live, &spare))? { Err(Halt::Again) } else { Ok(()) }
    }

    /// Writes what has changed and fits, with `along` in the same call. A service that cannot hold our
    /// tags still updates.
    pub fn record(&mut self, scene: &Scene, room: &Room, journal: Journal, owner: Tags, along: Tags) -> Step<Recorded> {
        let mut wanted = Some(owner).filter(|owner| room.has(owner)).unwrap_or_default();
        let small_enough = |tags: &Tags| {
            tags.len() <= MOST_PARTS && room.has(&[&wanted, tags].map(Tags::clone).into_iter().flatten().collect())
        };
        let held = journal.shrunk(small_enough);
        if let Some(held) = held.as_ref().filter(|held| self.held.as_ref() != Some(held)) {
            wanted.extend(held.to_tags(Journal::UPDATE));
        }
        let mut recorded = Recorded::Nothing;
        if !wanted.is_empty() && !self.refused && room.live.is_taggable() {
            // The owner's record may be carrying a fence, which a newer record of it must not lose.
            let fence =
                along.get(Owner::KEY).and_then(|text| text.split_once("+fence=")).map(|(_, nonce)| nonce.to_owned());
            let owner = wanted.get(Owner::KEY).zip(fence).map(|(text, nonce)| format!("{text}+fence={nonce}"));
            wanted.extend(along.into_iter().chain(owner.map(|text| (Owner::KEY.into(), text))));
            let call = plan::tag_call(room.live, &wanted);
            let reply = scene.seen.send(call.clone())?;
            self.is_crowded |= reply.is_err_and(|error| error.kind == ErrorKind::Throttled);
            if reply.is_err_and(|error| error.may_have_landed()) {
                // It is ours, whenever it shows.
                (self.journal, self.is_exposed) = (Some(journal.clone()), true);
            }
            self.is_crowded &= !self.is_exposed;
            match reply {
                // The view showed room that is gone. Without the note, a rollback would miss the write.
                Err(error) if means_no_room(error) && scene.is_patient(scene.started, PATIENCE) => {
                    return wait(pacing::again(scene.now - scene.started), format!("Looking again, since {error}"));
                }
                // The journal that is there would say that nothing more was written.
                Err(error) if self.held.is_some() => return Err(error.into()),
                _ => self.refused = !scene.seen.try_send(call)?,
            }
            (recorded, self.held) = if self.refused { (Recorded::Refused, None) } else { (Recorded::Written, held) };
        }
        self.journal = Some(journal);
        Ok(recorded)
    }

    /// The receipt, to be changed and then filed.
    pub fn amend(&mut self, scene: &Scene) -> &mut Receipt {
        let request = scene.request;
        let fresh = || Receipt {
            operation: request.id().into(),
            edit: request.edit(),
            started: scene.sent(),
            ..Receipt::default()
        };
        self.due = RECEIPT_TRIES;
        let receipt = self.receipt.get_or_insert_with(fresh);
        receipt.filed = scene.now.round();
        receipt
    }

    pub fn is_receipt_due(&self) -> bool {
        self.due > 0
    }

    /// Whether a receipt that ECS has turned away is to be tried again: ever less often, and never in a crowd.
    pub fn is_receipt_overdue(&self, now: Seconds) -> bool {
        let pause = pacing::FAR * Seconds::from(RECEIPT_TRIES - self.due.min(RECEIPT_TRIES));
        self.due > 1 && !self.is_crowded && self.receipt.as_ref().is_some_and(|it| now >= it.filed + pause)
    }

    /// One try at filing a receipt that has just been amended. Trouble must not hold up what comes next.
    /// False if there was none to file.
    pub fn file(&mut self, scene: &Scene, live: &Live) -> Step<bool> {
        if self.due < RECEIPT_TRIES {
            return Ok(false);
        }
        self.try_filing(scene, live).map(|()| true)
    }

    pub fn try_filing(&mut self, scene: &Scene, live: &Live) -> Step {
        match self.file_at_last(scene, live, Tags::new()) {
            Err(Halt::Trouble(_)) => Ok(()),
            step => step,
        }
    }

    /// Files the receipt before the answer, along with the owner's record.
    pub fn file_at_last(&mut self, scene: &Scene, live: &Live, owner: Tags) -> Step {
        let mut tags = live.tags();
        self.keep_withdrawals(scene, &tags);
        let mut wanted = Some(owner).filter(|owner| fits(&tags, owner)).unwrap_or_default();
        tags.extend(wanted.clone());
        // Without its journal it would only take the journal's place.
        if !tags.contains_key(Receipt::KEY) {
            tags.entry(Journal::UPDATE.into()).or_default();
        }
        let receipt = self.receipt.as_ref().filter(|_| self.due > 0).map(Receipt::to_tags);
        wanted.extend(receipt.filter(|receipt| fits(&tags, receipt)).unwrap_or_default());
        if !wanted.is_empty() && !self.refused && live.is_taggable() {
            match scene.seen.send(plan::tag_call(live, &wanted))? {
                Err(error) if error.is_transient() && self.due > 1 => {
                    self.due -= 1;
                    return Err(error.into());
                }
                _ => {}
            }
        }
        self.due = 0;
        Ok(())
    }
}

/// The space for our tags, both now and once a plan has changed the user's.
pub struct Room<'a> {
    pub live: &'a Live,
    now: Tags,
    after: Tags,
}

impl<'a> Room<'a> {
    pub fn new(live: &'a Live, plan: &Plan) -> Self {
        let mut after = live.tags();
        tag_writes(plan).for_each(|call| plan::apply_tags(&mut after, call));
        Self { live, now: live.tags(), after }
    }

    fn has(&self, tags: &Tags) -> bool {
        fits(&self.now, tags) && fits(&self.after, tags)
    }

    /// The fuller of the two.
    pub fn tightest(&self) -> &Tags {
        if self.after.len() >= self.now.len() { &self.after } else { &self.now }
    }
}

pub fn tag_writes(plan: &Plan) -> impl Iterator<Item = &Call> {
    plan.writes.iter().filter(|write| write.effect == Effect::Tags).map(|write| &write.call)
}

pub fn removes_journal(call: &Call) -> bool {
    call.input["tagKeys"].items().iter().any(|key| key == Journal::UPDATE)
}

/// The owner's tags, if they need writing.
pub fn owner_update(scene: &Scene, tags: &Tags, stack_tags: &StackTags) -> Tags {
    let (request, current) = (scene.request, Owner::from_tags(tags));
    let wanted =
        current.clone().unwrap_or_default().declaring(&request.resource, &request.desired, &stack_tags.desired);
    if current.is_some_and(|current| current.to_tags() == wanted.to_tags()) { Tags::new() } else { wanted.to_tags() }
}
