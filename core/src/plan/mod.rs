//! The planner: from two templates and the live service to the writes that remain.
//!
//! The templates decide what may change; the live service decides whether work remains.
//! Nothing here does I/O or reads a clock.

mod adopt;
mod appspec;
mod changes;
mod collisions;
mod companions;
mod create;
mod delete;
pub mod images;
mod launch_type;
mod obstacles;
mod outcome;
mod overwritten;
mod release;
mod remarks;
mod replace;
pub mod routing;
mod situation;
mod tags;
mod undo;
pub mod waits;
mod writes;

use crate::failure::Failure;
use crate::policy::Route;
pub use adopt::{adoption_tags, check_not_anothers, check_owner, nothing_to_adopt, tags_to_adopt};
pub use changes::{differences, edit_digest, has_landed, touched};
pub use create::{assumed_live, check_creatable, create_call, generated_name};
pub use delete::{Spared, delete_call, reason_to_spare, spared_by_marks};
use outcome::Stages;
pub use outcome::{Change, Effect, Fate, Plan, Replacement, Write};
pub use overwritten::{has_drifted_bystander, note_overwritten, replaced_revision, saved_value};
pub use release::Release;
pub use remarks::{idle_options, resting_family};
pub use situation::{Direction, Learnt, Situation, StackTags};
pub use tags::{apply_tags, merged_tags, refuses_tags, tag_arn_call, tag_call, untag_arn_call, untag_call};
pub use undo::unrestorable;

/// The plan, or a refusal. What is live already is dropped first, so that the rollback after a
/// refusal finds nothing to refuse.
pub fn plan(situation: &Situation) -> Result<Plan, Failure> {
    let mut plan = Plan::default();
    match situation.direction {
        Direction::Forward => {
            situation.desired.check()?;
            plan.changes = changes::forward(situation, &mut plan.notes);
        }
        Direction::Rollback(journal) => plan.changes = undo::changes(situation, journal, &mut plan.notes),
    }
    let stages = Stages::of(situation.live, &plan);
    for change in &mut plan.changes {
        change.route = stages.route(change.row);
        if situation.learnt.applied.contains(change.row.code) {
            change.fate = if change.is_pending() { Fate::AlreadyLive } else { change.fate };
        } else if situation.learnt.unsure.contains(change.row.code) && is_harmless_to_repeat(change) {
            change.fate = Fate::Write;
        }
    }
    if !matches!(situation.direction, Direction::Forward) {
        undo::leave_unwritable(stages, &mut plan);
    }
    launch_type::resolve(situation, &mut plan)?;
    plan.replacement = replace::decide(situation, &mut plan)?;
    if plan.replacement.is_none() {
        plan.writes = tags::writes(situation, &mut plan)?;
        let service_writes = writes::build(situation, stages, &mut plan)?;
        plan.writes.extend(service_writes);
    }
    if matches!(situation.direction, Direction::Forward) {
        let remarks = remarks::of_update(situation, &plan);
        plan.notes.extend(remarks);
    }
    Ok(plan)
}

/// UpdateService does nothing with a value that is live, except that a capacity strategy goes with force.
fn is_harmless_to_repeat(change: &Change) -> bool {
    change.fate == Fate::AlreadyLive
        && matches!(change.route, Route::Setting | Route::Rollout)
        && change.row.path != "CapacityProviderStrategy"
        && !change.target.is_null()
}
