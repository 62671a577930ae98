//! Runs pre-flight once, before an operation's first write.

use super::pacing::BRIEF;
use super::scene::Scene;
use crate::plan::Release;
use crate::preflight::{self, Inspection};
use crate::seen::{Step, wait};
use crate::time::Seconds;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How long a miss is asked about again: the same stack may only just have made the thing.
const SECOND_CHANCE: Seconds = 5.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Clearance {
    #[default]
    Unasked,
    MissedSince(Seconds),
    Given,
}

impl Clearance {
    /// Goes on unless the release is certain to fail.
    pub fn obtain(&mut self, scene: &Scene, release: Option<Release>) -> Step {
        self.obtain_with(scene, release, || Ok(None))
    }

    /// `copy` gives the definition that will run, where that is not the one that the release names.
    pub fn obtain_with(
        &mut self,
        scene: &Scene,
        release: Option<Release>,
        copy: impl FnOnce() -> Step<Option<Value>>,
    ) -> Step {
        let Some(release) = release.filter(|_| *self != Self::Given) else { return Ok(()) };
        let copy = copy()?;
        let inspection = preflight::describe(scene.seen, &release)?;
        let inspection = inspection.map(|it| Inspection { definition: copy.as_ref().unwrap_or(it.definition), ..it });
        let misses = inspection.map(|it| it.misses(scene.seen, &|_| false)).transpose()?.unwrap_or_default();
        let Err(refusal) = preflight::refusal(&release.task_definition, &misses) else {
            *self = Self::Given;
            return Ok(());
        };
        let since = if let Self::MissedSince(since) = *self { since } else { scene.now };
        *self = Self::MissedSince(since);
        if scene.is_patient(since, SECOND_CHANCE) {
            return wait(BRIEF, "Looking again for what the task definition needs.");
        }
        Err(refusal.into())
    }
}
