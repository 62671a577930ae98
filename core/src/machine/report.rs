//! Before a custom resource's answer names a new service, says so on the service. From then on the
//! stack may be using it, and no other delivery of the request will remove it.

use super::pacing::{self, FIRST};
use super::scene::Scene;
use crate::failure::Failure;
use crate::observe::{self, Place};
use crate::plan;
use crate::records::{Flag, Owner};
use crate::seen::{Halt, Step, wait};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// None if the answer is SUCCESS.
    pub failure: Option<Failure>,
    /// Another delivery may have given up on the service just now, so the mark has to be read back.
    is_contested: bool,
    is_written: bool,
}

impl Report {
    pub fn new(failure: Option<Failure>, is_contested: bool) -> Self {
        Self { failure, is_contested, is_written: false }
    }

    /// Ends as the answer does.
    pub fn step(&mut self, scene: &Scene, place: &Place) -> Step {
        let answer = self.failure.clone().map_or(Ok(()), |failure| Err(failure.into()));
        let Some(sight) = observe::any_service(scene.seen, place)? else {
            return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the service.");
        };
        let (live, tags) = (&sight.live, &sight.tags_as_read);
        let is_discarded =
            Flag::from_tags(tags).is_some_and(|flag| flag.discarding && flag.operation == scene.request.id());
        if self.failure.is_none() && (is_discarded || !live.is_active()) {
            let cause = format!("Another delivery of this request has given up on the service {}", place.name);
            return Err(
                Failure::unstable(format!("{cause}. If it is still there, {} was left running.", place.name)).into()
            );
        }
        let owner = Owner::from_tags(tags).filter(|owner| owner.created_by == scene.request.id());
        let owner = match owner {
            Some(owner) if owner.reported.is_some() => return answer,
            _ if self.is_written => {
                return wait(
                    FIRST.max(pacing::again(scene.now - scene.started) / 3.0),
                    "Waiting for ECS to show the service's latest tags.",
                );
            }
            Some(owner) if live.is_active() => owner,
            // A service without our mark is never removed.
            _ => return answer,
        };
        let marked = Owner { reported: Some(self.failure.is_none()), ..owner };
        if !scene.seen.try_send(plan::tag_call(live, &marked.to_tags()))? || !self.is_contested {
            return answer;
        }
        self.is_written = true;
        Err(Halt::Reread)
    }
}
