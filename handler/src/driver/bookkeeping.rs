//! Keeps the records on the service ahead of the writes that they describe.

use super::pacing::CLOCK_SKEW;
use super::{Action, Interrupt, Operation, Request};
use crate::aws::{Api, Call};
use crate::clock::Seconds;
use crate::digest::digest;
use crate::json::JsonExt;
use crate::live::Live;
use crate::model::Tags;
use crate::plan::{self, Change, Plan, Write};
use crate::policy::{self, Source};
use crate::records::{self, Journal, Launch, Owner};
use serde_json::Value;

/// A deployment is recognised by starting soon after its launch was noted, so an older note is renewed.
pub(super) const LAUNCH_WINDOW: Seconds = 60.0;
const PAST_KEPT: usize = 4;
/// Beyond this many tags, a journal gives up the saved values that are too large.
const MOST_PARTS: usize = 4;

pub(super) fn task_definition_digest(task_definition: &str) -> String {
    digest(&[task_definition], 6)
}

/// Whether a deployment that started now might not be recognised by this note.
pub(super) fn is_outdated(launch: &Launch, live: &Live, now: Seconds) -> bool {
    live.primary().map_or("", |primary| primary.id()) != launch.base || now - launch.at >= LAUNCH_WINDOW / 2.0
}

/// What a TagResource or UntagResource does to a service's tags.
pub(super) fn apply(tags: &mut Tags, call: &Call) {
    tags.extend(call.input["tags"].items().iter().map(|tag| (tag["key"].text().into(), tag["value"].text().into())));
    tags.retain(|key, _| !call.input["tagKeys"].items().iter().any(|removed| removed == key));
}

impl Operation<'_> {
    pub(super) fn edit(&self) -> String {
        plan::edit_digest(&self.request.previous, &self.request.desired)
    }

    /// The journal of the update that this request reverses.
    pub(super) fn reversed_journal(&self, live: &Live) -> Option<Journal> {
        let reverse = plan::edit_digest(&self.request.desired, &self.request.previous);
        Journal::from_tags(&live.tags(), Journal::UPDATE).filter(|journal| journal.edit == reverse)
    }

    pub(super) fn check_not_overtaken(&self, live: &Live) -> Result<(), Interrupt> {
        let tags = live.tags();
        let mut journals =
            [Journal::UPDATE, Journal::ROLLBACK].into_iter().filter_map(|key| Journal::from_tags(&tags, key));
        let is_later = |journal: Journal| {
            let sent_later = self.request.issued.is_some_and(|issued| journal.started > issued + CLOCK_SKEW);
            journal.past.iter().any(|past| past == self.request.id())
                || (sent_later && journal.operation != self.request.id())
        };
        if self.request.action == Action::Update && journals.any(is_later) {
            return Err(Interrupt::Overtaken);
        }
        Ok(())
    }

    /// On the first look: is this a rollback, and has an earlier delivery of the request begun?
    pub(super) fn orient(&mut self, live: &Live) {
        let tags = live.tags();
        let own = [(Journal::UPDATE, false), (Journal::ROLLBACK, true)].into_iter().find_map(|(key, rollback)| {
            Journal::from_tags(&tags, key)
                .filter(|journal| journal.operation == self.request.id())
                .map(|journal| (journal, rollback))
        });
        if self.progress.rollback.is_none() {
            let known = own.as_ref().map(|(_, rollback)| *rollback).or(self.stack_is_rolling_back());
            self.progress.rollback = Some(known.unwrap_or_else(|| self.looks_like_rollback(live)));
        }
        if let Some((journal, false)) = &own {
            self.yield_to_later_count(journal, live);
        }
        // The other delivery may still be running, so its latest launch counts as well.
        let known_launch =
            self.progress.journal.as_ref().map(|journal| journal.launch.as_ref().map_or(0.0, |launch| launch.at));
        let is_news = |journal: &Journal| {
            known_launch.is_none_or(|known| journal.launch.as_ref().is_some_and(|launch| launch.at > known))
        };
        let Some((journal, _)) = own.filter(|(journal, _)| is_news(journal)) else { return };
        self.aws.log.decision("Another delivery of this request has begun the work; carrying on from there.");
        self.progress.started = self.progress.started.min(journal.started);
        self.progress.unsure_since = journal.launch.is_some().then(|| self.now());
        // A family's latest revision may have moved on since.
        if let Some(revision) = journal.put.get(&policy::row("TaskDefinition").code) {
            let named = self.request.desired.meaning().get("TaskDefinition").text();
            self.progress.learnt.revisions.insert(named.into(), revision.text().into());
        }
        self.progress.journal = Some(journal);
    }

    /// A count that has moved since our write was noted is the autoscaler's later word, unless
    /// that write is known not to have landed.
    fn yield_to_later_count(&mut self, journal: &Journal, live: &Live) {
        let row = policy::row("DesiredCount");
        let [old, new] = [&self.request.previous, &self.request.desired].map(|side| side.meaning().get(row.path));
        let moved = ![journal.was.get(&row.code).unwrap_or(old), new].contains(&live.get(row.path));
        let maybe_landed = journal.has_written(row) && !self.progress.count_refused;
        if maybe_landed && moved && !self.progress.learnt.applied.contains(row.code) {
            self.aws.log.decision("Somebody has changed the count since this update set out to; theirs stays.");
            self.progress.learnt.applied.push(row.code);
        }
    }

    /// Without CloudFormation's word: only a rollback follows properties that were refused, or
    /// reverses an update whose deployment never took over.
    fn looks_like_rollback(&self, live: &Live) -> bool {
        let unproven = |launch: Launch| {
            live.primary().is_some_and(|primary| {
                let unfinished =
                    (live.is_rolling_out() || primary.has_failed()) && primary.created() < launch.at + LAUNCH_WINDOW;
                primary.id() == launch.base || unfinished
            })
        };
        let refused = !self.request.previous.values().is_blank()
            && self.request.previous.check().is_err()
            && self.request.desired.check().is_ok();
        refused || self.reversed_journal(live).and_then(|journal| journal.launch).is_some_and(unproven)
    }

    /// This operation's journal so far, or a fresh one that overtakes those on the service.
    pub(super) fn journal(&self, live: &Live) -> Journal {
        if let Some(journal) = &self.progress.journal {
            let twins =
                Journal::from_tags(&live.tags(), Journal::UPDATE).filter(|noted| noted.operation == journal.operation);
            return twins.map_or_else(|| journal.clone(), |twins| journal.with_notes_of(&twins));
        }
        let fresh = Journal {
            operation: self.request.id().into(),
            edit: self.edit(),
            started: self.progress.started,
            ..Journal::default()
        };
        if self.is_rollback() {
            return Journal {
                past: self.reversed_journal(live).map(|undone| undone.operation).into_iter().collect(),
                ..fresh
            };
        }
        let tags = live.tags();
        let Some(last) = Journal::from_tags(&tags, Journal::UPDATE) else { return fresh };
        let rollback =
            Journal::from_tags(&tags, Journal::ROLLBACK).filter(|rollback| rollback.past.contains(&last.operation));
        let earlier = rollback.iter().map(|rollback| &rollback.operation).chain([&last.operation]).chain(&last.past);
        let past = earlier.take(PAST_KEPT).cloned().collect();
        // A retry of an update that failed and was not rolled back inherits what that one wrote.
        if last.edit == fresh.edit && rollback.is_none() {
            return Journal { past, wrote: last.wrote, was: last.was, put: last.put, ..fresh };
        }
        Journal { past, ..fresh }
    }

    /// Brings the records up to date for the writes about to be sent. True if the first of them,
    /// a TagResource, went along in the same call.
    pub(super) async fn keep_books(
        &mut self,
        live: &Live,
        plan: &Plan,
        tags: &mut Tags,
        writes: &[Write],
    ) -> Result<bool, Interrupt> {
        let owner = self.owner_update(live, plan, tags);
        if writes.is_empty() && owner.is_empty() && !self.could_be_confused_with_last(tags) {
            return Ok(false);
        }
        let mut journal = self.journal(live);
        if !self.is_rollback() {
            let rows = writes.iter().flat_map(|write| &write.rows);
            for change in rows.filter_map(|row| plan.change(row.path)) {
                note(&mut journal, change);
            }
        }
        if let Some(runs) = writes.iter().find_map(|write| write.runs.as_deref()) {
            let base = live.primary().map_or("", |primary| primary.id()).into();
            let after_last = journal.launch.as_ref().map_or(0.0, |noted| noted.at + 1.0);
            let launch = Launch { base, at: self.now().floor().max(after_last), running: task_definition_digest(runs) };
            let current = |noted: &Launch| {
                !self.progress.relaunch && noted.running == launch.running && !is_outdated(noted, live, self.now())
            };
            journal.launch = journal.launch.filter(current).or(Some(launch.clone()));
        }
        let rider = writes.first().map(|write| &write.call).filter(|call| call.api == Api::TagResource);
        let rode_along = self.record(live, tags, journal, owner, rider).await?;
        self.progress.relaunch &= writes.iter().all(|write| write.runs.is_none());
        Ok(rode_along)
    }

    /// A rollback finds its journal by the edit, so even an update that writes nothing has to
    /// retire an earlier journal of the same edit, or of its reverse, which may come again.
    fn could_be_confused_with_last(&self, tags: &Tags) -> bool {
        let Request { previous, desired, .. } = self.request;
        let edits = [self.edit(), plan::edit_digest(desired, previous)];
        let confusable = |last: Journal| last.operation != self.request.id() && edits.contains(&last.edit);
        !self.is_rollback()
            && plan::touched(previous, desired).next().is_some()
            && Journal::from_tags(tags, Journal::UPDATE).is_some_and(confusable)
    }

    /// The owner's tags, if they need writing. An unmarked service is claimed by its first change.
    fn owner_update(&self, live: &Live, plan: &Plan, tags: &Tags) -> Tags {
        let current = Owner::from_tags(tags);
        let undoes_nothing = self.is_rollback() && self.reversed_journal(live).is_none();
        if (current.is_none() && plan.changes.is_empty()) || (undoes_nothing && !self.progress.untracked) {
            return Tags::new();
        }
        let stack_tags = self.stack_tags(Some(live)).desired;
        let wanted =
            current.clone().unwrap_or_default().declaring(&self.request.resource, &self.request.desired, &stack_tags);
        if current.is_some_and(|current| current.to_tags() == wanted.to_tags()) {
            Tags::new()
        } else {
            wanted.to_tags()
        }
    }

    /// Writes what has changed and fits. A service that cannot hold our tags still updates.
    pub(super) async fn record(
        &mut self,
        live: &Live,
        tags: &mut Tags,
        mut journal: Journal,
        owner: Tags,
        rider: Option<&Call>,
    ) -> Result<bool, Interrupt> {
        let key = if self.is_rollback() { Journal::ROLLBACK } else { Journal::UPDATE };
        let unchanged = self.progress.journal.as_ref() == Some(&journal);
        let mut crowd = tags.clone();
        let mut wanted = Tags::new();
        if let Some(rider) = rider {
            apply(&mut crowd, rider);
        }
        if records::fits(&crowd, &owner) {
            wanted.extend(owner.clone());
            crowd.extend(owner);
        }
        let fits = |journal: &Journal| {
            journal.to_tags(key).len() <= MOST_PARTS && records::fits(&crowd, &journal.to_tags(key))
        };
        while !fits(&journal) && drop_largest_value(&mut journal) {}
        let held = live.is_taggable() && fits(&journal);
        if held && (!unchanged || self.progress.untracked) {
            wanted.extend(journal.to_tags(key));
        }

        let mut rode_along = false;
        self.progress.untracked = !held;
        if live.is_taggable() && !wanted.is_empty() {
            if let Some(rider) = rider {
                apply(&mut wanted, rider);
            }
            let call = plan::tag_call(live, &wanted);
            match self.aws.write(&call).await {
                Ok(_) => {
                    apply(tags, &call);
                    rode_along = rider.is_some();
                }
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => {
                    self.aws.log.decision(&format!("Going on without bookkeeping tags: {error}"));
                    self.progress.untracked = true;
                }
            }
        }
        self.progress.journal = Some(journal);
        Ok(rode_along)
    }
}

/// Saves what a rollback could not work out from the two templates.
fn note(journal: &mut Journal, change: &Change) {
    let row = change.row;
    let was = if row.path == "Tags" {
        let overwritten = change.live.as_object().into_iter().flatten();
        let others = overwritten.filter(|(key, value)| **value != change.old[key] && **value != change.new[key]);
        let mut saved = journal.was.get(&row.code).and_then(Value::as_object).cloned().unwrap_or_default();
        saved.extend(others.map(|(key, value)| (key.clone(), value.clone())));
        Some(Value::from(saved)).filter(|saved| !saved.is_blank())
    } else {
        // What ECS fills in never equals the template, and may hold log options.
        Some(change.live.clone()).filter(|live| *live != change.old && !row.filled_in && row.source != Source::Nowhere)
    };
    journal.note(row, was, Some(change.target.clone()).filter(|target| *target != change.new));
}

/// The count and the revision are small, and matter most, so they are never dropped.
fn drop_largest_value(journal: &mut Journal) -> bool {
    let bulky = journal.was.iter().filter(|(_, value)| value.is_object() || value.is_array());
    let Some(code) = bulky.max_by_key(|(_, value)| value.to_string().len()).map(|(code, _)| *code) else {
        return false;
    };
    journal.was.remove(&code);
    journal.put.remove(&code);
    true
}
