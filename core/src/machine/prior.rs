//! Whether a view of the service has caught up with what earlier operations wrote.
//!
//! A fence vouches for the tags alone. The rest may lag apart from them, so it is held against the
//! mark in the latest receipt.

use super::scene::Scene;
use crate::model::Tags;
use crate::observe;
use crate::records::{Journal, Receipt};
use crate::seen::{Sight, Step};
use crate::time::Seconds;
use crate::view::{Fleet, Mark};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Freshness {
    /// It is from before one of our writes.
    Behind,
    /// It may be, or somebody has changed a setting since.
    Unsure,
    CaughtUp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prior {
    pub mark: Option<Mark>,
    /// A CodeDeploy deployment, and the task set that it replaces if it succeeds.
    pub shift: Option<(String, String)>,
    /// The ECS deployment that was primary at the mark.
    #[serde(default)]
    pub rollout: Option<String>,
    /// The CodeDeploy deployments that were rolled back under the last rollback, whose mark may be from before them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unwound: Vec<String>,
    /// A write was intended, and no receipt says what became of it.
    pub unanswered: bool,
    /// When the latest of these records was written.
    pub at: Seconds,
}

impl Prior {
    /// From tags that have passed a fence.
    pub fn of(scene: &Scene, tags: &Tags) -> Self {
        let receipt = Receipt::from_tags(tags).unwrap_or_default();
        let is_answered = |journal: &Journal| {
            let is_about_it = [Some(&receipt.operation), receipt.undoes.as_ref()].contains(&Some(&journal.operation));
            !journal.changes_the_service() || (is_about_it && receipt.settled)
        };
        let open = Journal::from_tags(tags, Journal::UPDATE)
            .filter(|journal| journal.operation != scene.request.id() && !is_answered(journal));
        let noted = open.as_ref().map(|it| it.launch.as_ref().map_or(it.started, |launch| launch.at));
        Self {
            unanswered: open.is_some(),
            at: noted.unwrap_or_default().max(receipt.filed),
            rollout: receipt.rollout().map(String::from),
            unwound: if receipt.undoes.is_some() { receipt.withdrawn } else { Vec::new() },
            mark: receipt.mark,
            shift: receipt.deployment.zip(receipt.base),
        }
    }

    pub fn stamp(&self) -> Seconds {
        self.mark.as_ref().map_or(0.0, |mark| mark.stamp)
    }

    pub fn judge(&self, scene: &Scene, sight: &Sight) -> Step<Freshness> {
        let live = &sight.live;
        if sight.is_current {
            return Ok(Freshness::CaughtUp);
        }
        if live.stamp() < self.stamp() {
            return Ok(Freshness::Behind);
        }
        if let Some((id, base)) = &self.shift
            && live.primary().is_some_and(|primary| primary.id() == base)
            && observe::unless_refused(observe::deployment(scene.seen, id))?.is_some_and(|it| !it.has_ended_badly())
        {
            return Ok(Freshness::Behind);
        }
        // A view from before that deployment has an earlier stamp, so one without it in front is from afterwards.
        let has_moved_on = self.rollout.as_ref().zip(live.primary()).is_some_and(|(id, primary)| primary.id() != id);
        let is_other = |mark: &Mark| live.stamp() == mark.stamp && live.mark() != *mark;
        let differs = !has_moved_on && self.mark.as_ref().is_some_and(is_other);
        let is_unwound =
            live.primary().and_then(Fleet::made_by).is_some_and(|id| self.unwound.iter().any(|it| it == id));
        Ok(if differs || is_unwound || self.unanswered { Freshness::Unsure } else { Freshness::CaughtUp })
    }
}
