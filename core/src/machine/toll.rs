//! Counts the tasks that a release loses, and says why.

use super::pacing::BRIEF;
use super::scene::Scene;
use crate::aws::Api;
use crate::diagnosis::{self, Casualties, Suspects, join};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::observe::Place;
use crate::seen::{Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Fleet, Live};
use serde::{Deserialize, Serialize};

/// How many looks a failure's cause gets to show in, and how many if they are throttled or fail.
const LOOKS_FOR_A_CAUSE: u32 = 5;
const TROUBLED_LOOKS: u32 = 15;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Toll {
    pub casualties: Casualties,
    /// Earlier failures are another release's.
    pub since: Seconds,
    pub counted_at: Seconds,
    /// What hinted at failed tasks when they were last counted.
    signs: String,
    /// How often the cause of a failure has been looked for in vain.
    unexplained: u32,
}

/// None where failing tasks are no reason to give up.
pub fn failure_limit(scene: &Scene, count: i64) -> Option<i64> {
    match scene.request.desired.get("Rollout.MaxFailedTasks").as_i64() {
        Some(limit) => Some(limit).filter(|limit| *limit > 0),
        None => Some(((count + 1) / 2).max(5)),
    }
}

impl Toll {
    pub fn new(since: Seconds, now: Seconds) -> Self {
        Self { since, counted_at: now, ..Self::default() }
    }

    pub fn is_rising(&self) -> bool {
        self.casualties.count > 0
    }

    /// Counts the fleet's failed tasks when something hints at them, and now and then regardless.
    /// Denied a look at the tasks, it goes by ECS's own counter if that is the release's alone.
    pub fn is_too_high(&mut self, scene: &Scene, live: &Live, fleet: Fleet, counter_is_own: bool) -> Step<bool> {
        let breaker = live.get("DeploymentConfiguration.DeploymentCircuitBreaker")["Enable"] == true;
        let Some(limit) = failure_limit(scene, live.count_for(fleet)) else { return Ok(false) };
        let failed = fleet.failed_tasks().unwrap_or_default();
        // The failures that a circuit breaker has counted are left to it.
        let has_own_limit = !scene.request.desired.get("Rollout.MaxFailedTasks").is_null();
        let limit = if breaker && live.is_rolling_out() && !has_own_limit { limit + failed } else { limit };
        // ECS's own counter misses tasks that ran for a while, but each restart is a service event.
        let signs = format!("{failed} {}", live.events().next().map_or("", |event| event.id));
        if self.signs == signs && !self.is_rising() && scene.now - self.counted_at < MINUTE {
            return Ok(false);
        }
        (self.signs, self.counted_at) = (signs, scene.now);
        if self.count(scene, &Place::of(live), &[fleet.id(), fleet.made_by().unwrap_or(fleet.id())])? {
            return Ok(self.casualties.count >= limit);
        }
        if is_troubled(scene) {
            self.signs.clear();
        }
        Ok(counter_is_own && failed >= limit)
    }

    /// False if the tasks could not be read.
    pub fn count(&mut self, scene: &Scene, place: &Place, started_by: &[&str]) -> Step<bool> {
        let Some(stopped) = diagnosis::stopped_tasks(scene.seen, &place.cluster, &place.name)? else {
            return Ok(false);
        };
        let suspects = Suspects { cluster: &place.cluster, service: &place.name, started_by, since: self.since };
        self.casualties.update(scene.seen, &scene.request.secrets(), &suspects, &stopped)
    }

    /// What the tasks, or failing that the service's events from `since` on, say went wrong.
    pub fn evidence(&self, scene: &Scene, live: &Live, since: Seconds) -> Step<Option<String>> {
        let from_events = || diagnosis::troubling_event(&scene.request.secrets(), live, since);
        Ok(self.casualties.describe(scene.seen)?.or_else(from_events))
    }

    /// The evidence, once a cause that reads have yet to show has had its chance. `is_expected` says that there is one.
    pub fn explain(&mut self, scene: &Scene, live: &Live, since: Seconds, is_expected: bool) -> Step<Option<String>> {
        let evidence = self.evidence(scene, live, since)?;
        let is_named = self.is_rising() || evidence.as_ref().is_some_and(|it| !diagnosis::is_verdict(it));
        let looks = match () {
            () if is_named => 0,
            () if is_troubled(scene) => TROUBLED_LOOKS,
            () if is_expected => LOOKS_FOR_A_CAUSE,
            () => 0,
        };
        if self.unexplained < looks {
            self.unexplained += 1;
            return wait(BRIEF, "Waiting for ECS to show why the tasks stopped.");
        }
        Ok(evidence)
    }

    pub fn failure(&mut self, scene: &Scene, live: &Live, since: Seconds) -> Step<Failure> {
        let lead = (!self.is_rising()).then(|| "Too many tasks failed to start.".into());
        Ok(Failure::unstable(join([lead, self.explain(scene, live, since, false)?]).unwrap_or_default()))
    }

    /// A new service that is gone may have been removed by another delivery, for a reason that this one can tell too.
    pub fn post_mortem(&mut self, scene: &Scene, live: &Live, failure: Failure) -> Step<Failure> {
        let mut origins: Vec<_> = live.fleets().map(Fleet::id).collect();
        origins.push(live.get("TaskDefinition").text());
        self.since = live.created();
        let is_expected = self.count(scene, &Place::of(live), &origins)? && !scene.is_late();
        let sentences =
            [self.explain(scene, live, live.created(), is_expected)?, scene.overrun(live), Some(failure.message)];
        Ok(Failure::new(failure.code, join(sentences).unwrap_or_default()))
    }
}

/// ECS may not know a new service yet, so even a refusal can pass.
fn is_troubled(scene: &Scene) -> bool {
    [Api::ListTasks, Api::DescribeTasks].into_iter().any(|api| scene.seen.has_missed(api))
}
