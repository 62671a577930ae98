//! Finds the old service, when the custom form is asked to roll its finished replacement back.

use super::fence::await_absence;
use super::pacing::{self, PATIENCE};
use super::scene::Scene;
use crate::arn::ServiceArn;
use crate::model::Controller;
use crate::observe::{self, Place};
use crate::plan;
use crate::policy::{Route, Row};
use crate::records::Owner;
use crate::seen::{Step, wait};
use crate::view::Live;

/// The service that `live` was made to replace, if that is still there and this resource's.
pub fn predecessor<'a>(scene: &Scene<'a>, live: &Live) -> Step<Option<&'a Live>> {
    let (previous, desired) = (&scene.request.previous, &scene.request.desired);
    let is_new = |row: &Row| {
        row.route(Controller::Ecs) == Route::Replace
            && previous.meaning().get(row.path) == live.get(row.path)
            && desired.meaning().get(row.path) != live.get(row.path)
    };
    if !plan::touched(previous, desired).any(is_new) {
        return Ok(None);
    }
    let place = match Owner::from_tags(&live.tags()) {
        Some(owner) => {
            owner.replaces.and_then(|old| old.split_once('/').map(|(cluster, name)| Place::new(cluster, name)))
        }
        // With no room for our tag, only a fixed name leads back.
        None => desired.get("ServiceName").as_str().map(|name| Place::new(desired.cluster(), name)),
    };
    let Some(place) = place.filter(|place| *place != Place::of(live)) else { return Ok(None) };
    let Some(old) = observe::any_service(scene.seen, &place)?.map(|sight| &sight.live) else {
        let prefix = ServiceArn::parse(live.arn()).map_or("", |arn| arn.prefix);
        return await_absence(scene, &format!("{prefix}:service/{}/{}", place.cluster, place.name), &[]).map(|()| None);
    };
    let is_anothers = Owner::from_tags(&old.tags()).is_some_and(|owner| owner.is_another_than(&scene.request.resource));
    Ok(Some(old).filter(|_| old.is_active() && old.created() <= live.created() && !is_anothers))
}

/// A replacement that has been deleted still leads back to the old service, for as long as ECS shows it.
pub fn predecessor_of_deleted<'a>(scene: &Scene<'a>) -> Step<Option<&'a Live>> {
    let request = scene.request;
    await_absence(scene, &request.physical_id, &scene.places())?;
    let mut is_shown = false;
    for place in scene.places() {
        let Some(gone) = observe::any_service(scene.seen, &place)? else { continue };
        if let Some(old) = predecessor(scene, &gone.live)? {
            return Ok(Some(old));
        }
        is_shown = true;
    }
    let replaces = |row: &Row| row.route(Controller::Ecs) == Route::Replace;
    let may_be_new = request.is_custom() && plan::touched(&request.previous, &request.desired).any(replaces);
    if may_be_new && !is_shown && scene.is_patient(scene.started, PATIENCE) {
        return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the deleted service.");
    }
    Ok(None)
}
