//! The custom form removes a service that it made, when CloudFormation will never learn its id.
//!
//! A stray service costs money, and a deleted one is an outage. So one that has been healthy, or that
//! another delivery may have reported, is left running and named in the answer.

use super::drain::Drain;
use super::fence::Fence;
use super::pacing;
use super::scene::Scene;
use crate::failure::Failure;
use crate::observe::{self, Place};
use crate::records::{Journal, Owner};
use crate::seen::{Halt, Step, wait};
use crate::time::{MINUTE, Seconds};
use serde::{Deserialize, Serialize};

const TIME_ALLOWED: Seconds = 15.0 * MINUTE;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Checking(Fence),
    Removing(Drain),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Discard {
    pub failure: Failure,
    since: Seconds,
    pub stage: Stage,
}

impl Discard {
    pub fn new(failure: Failure, now: Seconds) -> Self {
        Self { failure, since: now, stage: Stage::Checking(Fence::Down) }
    }

    /// Always ends in the failure, with what became of the service.
    pub fn step<T>(&mut self, scene: &Scene, place: &Place) -> Step<T> {
        let left = |reason: &str| format!("The service {} was left running: {reason}", place.name);
        let fate = match self.advance(scene, place) {
            Ok(None) => "The new service is removed.".into(),
            Ok(Some(reason)) => left(reason),
            Err(Halt::Fail(failure)) => left(&failure.message),
            Err(Halt::Wait(_, note)) if scene.now - self.since > TIME_ALLOWED => match self.stage {
                Stage::Checking(_) => left(&note),
                Stage::Removing(_) => format!("Cleaning up had not finished: {note}"),
            },
            Err(halt) => return Err(halt),
        };
        Err(Failure::new(self.failure.code, format!("{} {fate}", self.failure)).into())
    }

    /// Ends with the reason to spare the service, if there is one.
    fn advance(&mut self, scene: &Scene, place: &Place) -> Step<Option<&'static str>> {
        let fence = match &mut self.stage {
            Stage::Removing(drain) => return drain.step(scene, place).map(|()| None),
            Stage::Checking(fence) => fence,
        };
        let Some(sight) = observe::any_service(scene.seen, place)? else {
            return wait(pacing::again(scene.now - self.since), "ECS does not show it yet.");
        };
        let (live, owner) = (&sight.live, Owner::from_tags(&sight.tags_as_read));
        if live.is_inactive() {
            return Ok(None);
        }
        if !live.is_active() {
            self.stage = Stage::Removing(Drain::new(live));
            return Err(Halt::Again);
        }
        if live.has_been_healthy() {
            return Ok(Some("it has been healthy, and may be in use already."));
        }
        if owner.as_ref().is_some_and(|owner| owner.reported.is_some())
            || sight.tags_as_read.contains_key(Journal::UPDATE)
        {
            return Ok(Some("it may be in use already."));
        }
        fence.pass_flying(scene, sight, true)?;
        if fence.is_impossible() || owner.is_none_or(|owner| owner.created_by != scene.request.id()) {
            return Ok(Some("without our tags, nothing shows that it is not in use."));
        }
        self.stage = Stage::Removing(Drain::new(live));
        Err(Halt::Again)
    }
}
