//! Writes the journal ahead of the writes that it describes.

use super::Writer;
use crate::machine::books::{Recorded, Room, owner_update, tag_writes};
use crate::machine::fence::Fence;
use crate::machine::launch::Launching;
use crate::machine::pacing::FIRST;
use crate::machine::scene::Scene;
use crate::model::Tags;
use crate::plan::{self, Effect, Plan, Situation, Write};
use crate::policy::{ROWS, Source};
use crate::records::{Journal, Launch};
use crate::seen::{Halt, Step, wait};

impl Writer {
    /// Puts the writes that go next in the journal. The user's tags, and a deployment's fence, go in the same call.
    pub fn note(&mut self, scene: &Scene, situation: &Situation, plan: &Plan) -> Step {
        let (live, tags) = (situation.live, situation.live.tags());
        let mut journal = self.books.open(scene, &tags, self.stack.clone());
        let waits_its_turn = |write: &Write| matches!(write.effect, Effect::Deployment | Effect::Controller);
        let batch = match plan.writes.iter().position(waits_its_turn) {
            Some(index) => &plan.writes[..index.max(1)],
            None => &plan.writes[..],
        };
        let earlier = journal.clone();
        batch.iter().for_each(|write| plan::note_overwritten(&mut journal, situation, plan, write));
        for row in ROWS.iter().filter(|row| self.is_revision_hidden && row.source == Source::Revision) {
            // An earlier attempt has seen the revision from before its write, and the hidden one may be its own.
            if earlier.has_written(row) && !earlier.lost.contains(row.code) {
                journal.note(row, earlier.was.get(&row.code).cloned(), earlier.put.get(&row.code).cloned());
            } else if journal.has_written(row) && !journal.lost.contains(row.code) {
                journal.lose(row.code);
            }
        }
        let launch =
            batch.iter().find_map(|write| write.runs.as_deref()).map(|runs| Launch::new(live, runs, scene.now));
        if let Some(launch) = launch.clone() {
            let stands = |noted: &Launch| (&noted.base, &noted.running) == (&launch.base, &launch.running);
            journal.launch = Some(journal.launch.take().filter(stands).unwrap_or(launch));
        }
        let room = Room::new(live, plan);
        let rider = plan.writes.first().filter(|write| write.call.input["tags"].is_array());
        let mut along = Tags::new();
        rider.into_iter().for_each(|rider| plan::apply_tags(&mut along, &rider.call));
        journal.settled = !journal.changes_the_service() && plan.writes.len() == usize::from(rider.is_some());
        let is_news = self.books.held.as_ref().is_none_or(|held| held.launch != journal.launch);
        let is_read_back = match self.evidence.fence {
            Fence::Down => launch.is_some(),
            Fence::Passed { .. } => launch.is_some() && is_news,
            _ => false,
        };
        let mut fullest = room.tightest().clone();
        fullest.extend(journal.to_tags(Journal::UPDATE));
        let fence = Fence::raised_with(scene, &fullest).filter(|_| is_read_back);
        along.extend(fence.iter().flat_map(|(_, tags)| tags.clone()));

        match (launch.and(journal.launch.clone()), &self.launching) {
            (None, _) | (_, Launching::Sent) => {}
            (Some(launch), Launching::InDoubt(doubted, _)) if launch == *doubted => {}
            // Another delivery goes by the latest note, so that is the deployment to look for.
            (Some(launch), _) => self.launching = Launching::Intended(launch),
        }
        // Until a stack's old tags are gone, the owner's record is what says that they came from the stack.
        let mut stack_tags = situation.stack_tags.clone();
        if rider.is_none() && tag_writes(plan).next().is_some() {
            stack_tags.desired.extend(situation.stack_tags.previous.clone());
        }
        let owner = owner_update(scene, &tags, &stack_tags);
        self.books.clear_room(scene, &room, &journal, &owner)?;
        match self.books.record(scene, &room, journal, owner, along)? {
            Recorded::Nothing => return Ok(()),
            Recorded::Refused => return Err(Halt::Again),
            Recorded::Written => {}
        }
        self.learnt.applied.extend(rider.into_iter().flat_map(Write::codes));
        // A registry call that crashes is repeated from its saved state, whose fence is older than this journal.
        let is_resumed = !scene.request.is_custom() && self.evidence.fence.may_be_saved(scene);
        let next = if fence.is_some() { Halt::Reread } else { Halt::Again };
        if let Some((fence, _)) = fence {
            self.evidence.fence = fence;
        }
        if is_resumed { wait(FIRST, "") } else { Err(next) }
    }
}
