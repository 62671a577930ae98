//! An Update request: an update, its rollback, a replacement or an import. The custom form is not told which.

use super::bearing::{Bearing, Way, cancelled};
use super::create::{self, Create};
use super::fence::await_what_was_made;
use super::import;
use super::pacing::{self, PATIENCE};
use super::roll_back::{RollBack, Trace};
use super::scene::Scene;
use super::update::{self, Update};
use crate::failure::{Code, Failure};
use crate::model::Controller;
use crate::observe::{self, Place};
use crate::plan;
use crate::policy::Route;
use crate::seen::{Halt, Step, wait};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Change {
    #[default]
    Undecided,
    Update(Box<Update>),
    RollBack(Box<RollBack>),
    Replace(Box<Create>),
    Import,
}

/// The service to answer with, where it is not the request's, and what the user should know.
pub type End = (Option<String>, String);

impl Change {
    pub fn step(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<End> {
        let oriented = self.orient(scene, bearing);
        if matches!(oriented, Err(Halt::Fail(_) | Halt::Overtaken))
            && let Some(place) = place_of_replacement(scene)
        {
            await_what_was_made(scene, &place)?;
        }
        oriented?;
        match self {
            Self::Undecided => Err(Halt::Again),
            Self::Import => import::step(scene, &bearing.stack_tags(scene, None)).map(|note| (None, note)),
            Self::RollBack(rollback) => {
                let began = bearing.operation().and_then(|operation| operation.began);
                rollback
                    .step(&Scene { undoing: began.or(Some(0.0)), ..*scene }, bearing)
                    .map(|end| (end.service, end.note))
            }
            Self::Replace(create) => create.step(scene, bearing).map(|note| (create.service.clone(), note)),
            Self::Update(update) => match update.step(scene, bearing)? {
                update::End::Finished(note) => Ok((None, note)),
                update::End::Replace(replacement, derived) if scene.request.is_custom() => {
                    *self = Self::Replace(Box::new(Create { derived, ..Create::new(Some(replacement.count)) }));
                    Err(Halt::Again)
                }
                update::End::Replace(plan::Replacement { cause, .. }, _) => {
                    let reason = format!("{cause}: ECS cannot change this on a running service, so it is replaced.");
                    Err(Failure::new(Code::NotUpdatable, reason).into())
                }
            },
        }
    }

    /// The way is looked at afresh until a record on the service settles it.
    fn orient(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step {
        let is_settled = match self {
            Self::Replace(_) | Self::Import => return Ok(()),
            Self::Undecided if import::recognise(scene)? => {
                *self = Self::Import;
                return Ok(());
            }
            Self::RollBack(rollback) if rollback.has_found_the_update() || rollback.writer.watch().is_some() => {
                return Ok(());
            }
            Self::Update(update) if update.writer.watch().is_some() || update.writer.is_settled() => return Ok(()),
            Self::Update(update) => update.writer.books.has_committed(),
            Self::RollBack(_) | Self::Undecided => false,
        };
        bearing.refresh(scene, scene.places().first())?;
        // Before the old service, which may have moved on or been rolled back since.
        if has_made_a_replacement(scene)? {
            *self = Self::Replace(Box::new(Create::new(Some(None))));
            return Ok(());
        }
        let live = scene.service()?.map(|sight| &sight.live);
        if let (Self::Update(update), Some(live)) = (&*self, live)
            && is_settled
            && update.writer.books.receipt.is_none()
            && !update.writer.in_doubt
        {
            bearing.check_turn(scene, &live.tags())?;
        }
        match (if is_settled { Way::Forward } else { bearing.way(scene, live)? }, &*self) {
            (Way::Forward, Self::Update(_)) => {}
            (Way::Forward, _) => *self = Self::Update(Box::default()),
            // With no journal, a cancelled update would take the templates for one that it has to undo.
            (Way::Back, Self::RollBack(it)) if matches!(it.trace, Trace::Untracked) && bearing.has_seen_forward() => {
                return Err(cancelled().into());
            }
            (Way::Back, Self::RollBack(_)) => {}
            (Way::Back, _) => *self = Self::RollBack(Box::default()),
        }
        if matches!(self, Self::Update(_)) { bearing.check_awaited(scene) } else { Ok(()) }
    }
}

/// Where the custom form would make a new service for this request.
fn place_of_replacement(scene: &Scene) -> Option<Place> {
    let (request, place) = (scene.request, create::place(scene.request));
    let may_replace =
        plan::touched(&request.previous, &request.desired).any(|row| row.route(Controller::Ecs) == Route::Replace);
    (request.is_custom() && may_replace && scene.places().first() != Some(&place)).then_some(place)
}

/// Whether an earlier delivery of this request has made a new service, which somebody has to see to.
fn has_made_a_replacement(scene: &Scene) -> Step<bool> {
    let Some(place) = place_of_replacement(scene) else { return Ok(false) };
    let Some(live) = observe::any_service(scene.seen, &place)?.map(|sight| &sight.live) else { return Ok(false) };
    let is_new = live.is_active() && live.is_taggable() && live.created() > scene.sent();
    if is_new && live.tags().is_empty() && scene.is_patient(live.created(), PATIENCE) {
        return wait(pacing::again(scene.now - live.created()), "Waiting for ECS to show the new service's tags.");
    }
    Ok(create::is_own(scene, live))
}
