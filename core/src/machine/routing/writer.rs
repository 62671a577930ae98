//! Sends what a journal notes, or undoes it: tags, priority, settings and attributes, in that order.

use super::look;
use crate::aws::Call;
use crate::machine::books::owner_update;
use crate::machine::pacing::{self, HICCUP, NEAR};
use crate::machine::scene::Scene;
use crate::plan::StackTags;
use crate::plan::routing::{ATTRIBUTES, Edit, Move, Obstacle, PRIORITY, TagEdit};
use crate::plan::routing::{attributes_call, modify_call, probe_call, without_idle_resets};
use crate::records::Journal;
use crate::seen::{Halt, Reply, Step, wait};
use crate::time::Seconds;
use crate::view::{Router, Tagged};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Tags,
    Priority,
    Settings,
    Attributes,
    Done,
}

/// Each of its writes is harmless to repeat.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Writer {
    stage: Stage,
    pub doubting_since: Option<Seconds>,
}

impl Writer {
    pub fn step(&mut self, scene: &Scene, edit: Edit, journal: &Journal, live: &Router, stack: &StackTags) -> Step {
        let moves = edit.moves(journal);
        let target = |path: &str| moves.iter().find(|it| it.row.path == path).map(|it| &it.to);
        let (calls, next) = match self.stage {
            Stage::Tags => {
                let marks = owner_update(scene, &live.tags(), stack);
                (TagEdit::new(edit, stack).calls(journal, live, &marks)?, Stage::Priority)
            }
            Stage::Priority => (Vec::from_iter(target(PRIORITY).map(|to| probe_call(live, to))), Stage::Settings),
            Stage::Settings => {
                let current = self.view_for(scene, edit, &moves, live)?;
                (Vec::from_iter(overcome(scene, modify_call(edit, &moves, &current))?), Stage::Attributes)
            }
            Stage::Attributes => {
                let attributes = target(ATTRIBUTES).map(|to| without_idle_resets(to, live)).unwrap_or_default();
                (Vec::from_iter(attributes_call(live.arn(), &attributes)), Stage::Done)
            }
            Stage::Done => return Ok(()),
        };
        for call in calls {
            send(scene, call)??;
        }
        self.stage = next;
        // Which attributes a listener has depends on its protocol.
        Err(if next == Stage::Attributes && target("Protocol").is_some() { Halt::Reread } else { Halt::Again })
    }

    /// Actions carry weights, so they are built on a reply of a moment ago and never on a read.
    fn view_for(&mut self, scene: &Scene, edit: Edit, moves: &[Move], live: &Router) -> Step<Router> {
        if moves.iter().all(|it| it.row.path != live.kind().actions()) {
            return Ok(live.clone());
        }
        let priority = match moves.iter().find(|it| it.row.path == PRIORITY) {
            Some(written) => written.to.clone(),
            None => look::standing_priority(scene, live, edit.desired.get(PRIORITY), &mut self.doubting_since)?,
        };
        Ok(look::current(scene, live, &priority)?.unwrap_or_else(|| live.clone()))
    }
}

/// A certificate that was made a moment ago may not be visible yet (terraform-provider-aws, listener.go).
pub fn send<'a>(scene: &Scene<'a>, call: Call) -> Step<Reply<'a>> {
    match scene.seen.send(call)? {
        Err(error) if error.code == "CertificateNotFound" && scene.is_patient(scene.started, HICCUP) => {
            wait(pacing::again(scene.now - scene.started).max(NEAR), format!("Waiting to try again: {error}"))
        }
        reply => Ok(reply),
    }
}

/// Waits while traffic is split.
pub fn overcome<T>(scene: &Scene, planned: Result<T, Obstacle>) -> Step<T> {
    match planned {
        Ok(planned) => Ok(planned),
        Err(Obstacle::Split(note)) => wait(pacing::again(scene.now - scene.started).max(NEAR), note),
        Err(Obstacle::Refusal(refusal)) => Err(refusal.into()),
    }
}
