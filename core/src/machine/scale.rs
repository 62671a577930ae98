//! Waits for a new count, without fighting an autoscaler over it.

use super::pacing::{self, BRIEF};
use super::scene::Scene;
use super::toll::Toll;
use crate::model::Controller;
use crate::seen::{Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::Live;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scale {
    pub to: i64,
    pub since: Seconds,
    /// The stamp of the view in which the count was set.
    pub stamp: Seconds,
    /// A service that cannot start tasks must not block the release, or the rollback, that mends it.
    pub is_lenient: bool,
    pub toll: Toll,
}

impl Scale {
    pub fn new(to: i64, live: &Live, now: Seconds) -> Self {
        Self { to, since: now, stamp: live.stamp(), is_lenient: false, toll: Toll::new(live.stamp(), now) }
    }

    pub fn step(&mut self, scene: &Scene, live: &Live) -> Step {
        let age = scene.now - self.since;
        let is_patient = age < (5.0 * MINUTE).min((scene.give_up_at - self.since) / 3.0);
        let Some(primary) = live.primary() else { return Ok(()) };
        if live.desired_count() != Some(self.to) {
            // A later view shows that somebody has set another count since. Ours did land.
            let is_later = live.stamp() > self.stamp;
            return if is_later || !is_patient {
                Ok(())
            } else {
                wait(BRIEF, "Waiting for ECS to show the new count.")
            };
        }
        let (running, wanted) = match live.controller() {
            Controller::Ecs => (live.running_count().unwrap_or_default(), self.to),
            Controller::CodeDeploy => (primary.running(), self.to),
            Controller::External => (primary.running(), live.count_for(primary)),
        };
        // Somebody's rollout runs extra tasks, and is not ours to wait for.
        let reached = running == wanted || (running > wanted && live.is_rolling_out());
        if reached || (self.is_lenient && !is_patient) {
            return Ok(());
        }
        if running < wanted && self.toll.is_too_high(scene, live, primary, false)? {
            return if self.is_lenient { Ok(()) } else { Err(self.toll.failure(scene, live, self.stamp)?.into()) };
        }
        wait(pacing::poll(age, age / 30.0), format!("{running} of {wanted} tasks are running."))
    }
}
