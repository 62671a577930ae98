//! What a plan is made from.

use super::images::Derived;
use crate::model::Tags;
use crate::policy;
use crate::properties::Properties;
use crate::records::Journal;
use crate::view::Live;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// Everything that a plan depends on.
#[derive(Clone)]
pub struct Situation<'a> {
    pub previous: &'a Properties,
    pub desired: &'a Properties,
    pub live: &'a Live,
    pub direction: Direction<'a>,
    pub stack_tags: StackTags,
    /// The custom form makes its own replacements, so it can see the old service's count.
    pub replaces_itself: bool,
    pub learnt: Learnt,
}

impl<'a> Situation<'a> {
    /// An ordinary update that has not begun.
    pub fn new(previous: &'a Properties, desired: &'a Properties, live: &'a Live) -> Self {
        let (direction, stack_tags, learnt) = (Direction::Forward, StackTags::default(), Learnt::default());
        Self { previous, desired, live, direction, stack_tags, replaces_itself: false, learnt }
    }

    /// The revision to deploy for a task definition, as `family:revision`.
    pub(super) fn revision_of(&self, task_definition: &Value) -> Value {
        let is_the_templates = task_definition == self.desired.meaning().get("TaskDefinition");
        let derived = self.learnt.derived.as_ref().filter(|_| is_the_templates).and_then(|it| it.revision.as_deref());
        let Some(name) = derived.or(task_definition.as_str()) else { return task_definition.clone() };
        self.learnt.revisions.get(name).map_or(name, String::as_str).into()
    }
}

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Forward,
    /// Undoes the update that went from `desired` to `previous`. Without its journal, whatever
    /// equals `previous` is taken to be that update's doing.
    Rollback(Option<&'a Journal>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackTags {
    pub previous: Tags,
    pub desired: Tags,
}

/// What an operation has found out or done so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    /// The codes of the rows already written. A stale read or an autoscaler must not cause a resend.
    pub applied: String,
    /// A bare family's latest revision, or the copy of an INACTIVE one.
    pub revisions: BTreeMap<String, String>,
    /// Under `KeepLiveImages`. Until it has a revision, the template's stands in for it and must not be sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub derived: Option<Derived>,
    /// For a rollback under `KeepLiveImages` that has no journal to say so: the update's revision, and the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exchanged: Option<(String, String)>,
    /// ECS refused a grace period in the same call as the first load balancer.
    pub grace_period_apart: bool,
    /// The codes of the rows for which the view may be out of date. Where it is harmless, they are
    /// sent even if they look live already.
    pub unsure: String,
}

impl Learnt {
    /// The derivation, while its revision is yet to be registered and sent.
    pub fn awaited_copy(&self) -> Option<&Derived> {
        let is_sent = self.applied.contains(policy::row("TaskDefinition").code);
        self.derived.as_ref().filter(|derived| derived.revision.is_none() && !is_sent)
    }
}
