//! A listener's or a rule's tags change as a service's do: key by key, the stack's included.

use super::moves::Edit;
use crate::aws::Call;
use crate::failure::Failure;
use crate::model::Tags;
use crate::model::tags::fits;
use crate::plan::situation::StackTags;
use crate::plan::tags::{check_stack_tags, edits, make_room, merged_tags, tag_arn_call, touched_keys, untag_arn_call};
use crate::policy;
use crate::records::Journal;
use crate::view::{Router, Tagged};
use serde_json::{Value, json};

pub struct TagEdit<'a> {
    edit: Edit<'a>,
    old: Tags,
    new: Tags,
}

impl<'a> TagEdit<'a> {
    pub fn new(edit: Edit<'a>, stack_tags: &StackTags) -> Self {
        let (old, new) =
            (merged_tags(&stack_tags.previous, edit.previous), merged_tags(&stack_tags.desired, edit.desired));
        Self { edit, old, new }
    }

    pub fn is_empty(&self) -> bool {
        self.old == self.new
    }

    pub fn note(&self, journal: &mut Journal, live: &Router) {
        let (keys, now) = (touched_keys(&self.old, &self.new), live.tags());
        let drifted = keys.iter().filter(|key| now.get(**key) != self.old.get(**key));
        let was: serde_json::Map<String, Value> = drifted.map(|&key| (key.clone(), json!(now.get(key)))).collect();
        if !keys.is_empty() {
            journal.note(policy::row("Tags"), (!was.is_empty()).then(|| was.into()), None);
        }
    }

    /// `marks` are records of ours that go along, if there is room.
    pub fn calls(&self, journal: &Journal, live: &Router, marks: &Tags) -> Result<Vec<Call>, Failure> {
        let (row, mut now, is_rollback) = (policy::row("Tags"), live.tags(), self.edit.is_rollback);
        let saved = journal.was.get(&row.code).filter(|_| is_rollback);
        let (mut set, mut removed) = match journal.has_written(row) {
            true => edits([&self.old, &self.new, &now], saved, is_rollback),
            false => Default::default(),
        };
        if !is_rollback {
            check_stack_tags(&set, self.edit.desired)?;
        }
        // The journal is on it by now, though this view may be from before.
        now.extend(journal.shrunk_to_fit(&now).filter(|_| !is_rollback).unwrap_or_default());
        make_room(&now, &set, &mut removed)?;
        now.retain(|key, _| !removed.contains(key));
        now.extend(set.clone());
        if fits(&now, marks) {
            set.extend(marks.clone());
        }
        let untag = (!removed.is_empty()).then(|| untag_arn_call(live.arn(), &removed));
        Ok(untag.into_iter().chain((!set.is_empty()).then(|| tag_arn_call(live.arn(), &set))).collect())
    }
}
