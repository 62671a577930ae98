//! ECS's latest word on why tasks are not coming up, for the progress message. ECS never fails a release for it.

use super::scene::Scene;
use crate::diagnosis::troubling_event;
use crate::observe::Place;
use crate::seen::{Look, Need, Step};
use crate::time::{MINUTE, Seconds};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reason {
    said: Option<String>,
    read_at: Seconds,
}

impl Reason {
    /// From the poll's own view of the service, after `floor`. A poll that has none reads one if `is_worth_a_read`.
    pub fn latest(
        &mut self,
        scene: &Scene,
        place: &Place,
        floor: Seconds,
        is_worth_a_read: bool,
    ) -> Step<Option<String>> {
        if is_worth_a_read && scene.now - self.read_at >= MINUTE {
            scene.seen.gather([Look { need: Need::Brief, ..place.look() }])?;
            self.read_at = scene.now;
        }
        match scene.seen.sight(&place.look().call) {
            Some(sight) => self.said = troubling_event(&scene.request.secrets(), &sight.live, floor.next_up()),
            None if !is_worth_a_read => self.said = None,
            None => {}
        }
        Ok(self.last())
    }

    pub fn last(&self) -> Option<String> {
        self.said.as_ref().map(|said| format!("ECS last reported: {said}"))
    }
}
