//! What an operation knows about how fresh its view of the service is.

use super::fence::Fence;
use super::pacing::{self, PATIENCE};
use super::prior::{Freshness, Prior};
use super::scene::Scene;
use crate::records::Receipt;
use crate::seen::{Sight, Step, wait};
use crate::time::Seconds;
use crate::view::{Live, Mark};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    pub fence: Fence,
    /// Known once a fence has been passed, or a write of our own has been answered.
    pub prior: Option<Prior>,
    /// The latest event that a view has shown. Reads can go back in time, and a plan must not.
    pub latest_event: Seconds,
}

impl Evidence {
    /// Goes on with a view that is not known to be from before one of our writes. True if it is known not to be.
    pub fn vouch(&mut self, scene: &Scene, sight: &Sight) -> Step<bool> {
        if self.prior.is_none() {
            self.read_prior(scene, sight)?;
        }
        match self.prior.as_ref().map(|prior| prior.judge(scene, sight)).transpose()? {
            Some(Freshness::Behind) => self.await_fresher(scene),
            freshness => Ok(freshness == Some(Freshness::CaughtUp)),
        }
    }

    /// Reads, behind the fence, what earlier operations have recorded.
    pub fn read_prior(&mut self, scene: &Scene, sight: &Sight) -> Step {
        self.fence.pass(scene, sight)?;
        let prior = Prior::of(scene, &sight.tags_as_read);
        self.prior = Some(Prior { unanswered: prior.unanswered || self.fence.is_impossible(), ..prior });
        Ok(())
    }

    /// Has the records read again, behind a new fence.
    pub fn start_afresh(&mut self) {
        self.prior = None;
        if !self.fence.is_impossible() {
            self.fence = Fence::Down;
        }
    }

    /// Goes on unless the view's stamp alone shows it to be from before a write that is known of, or an earlier view.
    pub fn check_stamp(&mut self, scene: &Scene, sight: &Sight) -> Step {
        if sight.live.stamp() < self.stamp().max(self.latest_event) && !sight.is_current {
            return self.await_fresher(scene);
        }
        self.latest_event = self.latest_event.max(sight.live.latest_event());
        Ok(())
    }

    /// Where a view cannot be vouched for and repeating a write would not help, gives reads time to catch up.
    pub fn be_patient(&self, scene: &Scene) -> Step {
        match &self.prior {
            Some(prior) if scene.is_patient(prior.at, PATIENCE) => self.await_fresher(scene),
            _ => Ok(()),
        }
    }

    fn await_fresher<T>(&self, scene: &Scene) -> Step<T> {
        let age = scene.now - self.prior.as_ref().map_or(0.0, |prior| prior.at).max(scene.started);
        wait(pacing::again(age), "Waiting for ECS to show the service as it was last written.")
    }

    /// Raises the bar to what a receipt of this operation, or of the one that it undoes, says.
    pub fn learn(&mut self, receipt: &Receipt) {
        let prior = self.prior.get_or_insert_default();
        if receipt.mark.as_ref().is_some_and(|mark| mark.stamp >= prior.stamp()) {
            (prior.mark, prior.rollout) = (receipt.mark.clone(), receipt.rollout().map(String::from));
        }
        prior.shift = receipt.deployment.clone().zip(receipt.base.clone()).or(prior.shift.take());
        prior.at = prior.at.max(receipt.filed);
    }

    /// The mark for a receipt. A view that is not known to be later than the last mark must not take its place.
    pub fn latest_mark(&self, live: &Live) -> Mark {
        let known = self.prior.as_ref().and_then(|prior| prior.mark.clone());
        known.filter(|known| known.stamp >= live.stamp()).unwrap_or_else(|| live.mark())
    }

    pub fn stamp(&self) -> f64 {
        self.prior.as_ref().map_or(0.0, Prior::stamp)
    }
}
