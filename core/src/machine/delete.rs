//! Delete goes by the physical id and the service's own marks, never by the properties' validity.

use super::drain::Drain;
use super::fence::{Fence, is_gone};
use super::pacing::{self, PATIENCE};
use super::scene::{Scene, not_found};
use crate::arn::ServiceArn;
use crate::failure::Failure;
use crate::observe::{self, Place};
use crate::plan::{self, Spared};
use crate::records::Owner;
use crate::seen::{Halt, Sight, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::Tagged;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Delete {
    Checking(Fence),
    Draining(Place, Drain),
}

impl Default for Delete {
    fn default() -> Self {
        Self::Checking(Fence::Down)
    }
}

impl Delete {
    /// Ends with what the user should know.
    pub fn step(&mut self, scene: &Scene) -> Step<String> {
        let fence = match self {
            Self::Draining(place, drain) => return drain.step(scene, place).map(|()| String::new()),
            Self::Checking(fence) => fence,
        };
        let place = place(scene)?;
        let sight = place.as_ref().map(|place| observe::any_service(scene.seen, place)).transpose()?.flatten();
        let Some(sight) = sight.filter(|sight| !sight.live.is_inactive()) else {
            return already_gone(scene, place.is_some(), sight.is_some());
        };
        if let Some(reason) = reason_to_spare(scene, sight, fence)? {
            return Ok(format!("The service {} was left running: {reason}.", sight.live.name()));
        }
        *self = Self::Draining(Place::of(&sight.live), Drain::new(&sight.live));
        Err(Halt::Again)
    }
}

/// The registry form may be given the identifier alone.
pub fn place(scene: &Scene) -> Step<Option<Place>> {
    let request = scene.request;
    let is_bare = ["Cluster", "TaskDefinition"].iter().all(|path| request.desired.get(path).is_null());
    match ServiceArn::parse(&request.physical_id) {
        Some(arn) if arn.cluster.is_none() && is_bare && !request.is_custom() => {
            Ok(observe::cluster_of(scene.seen, &request.physical_id)?.map(|cluster| Place::new(&cluster, arn.name)))
        }
        _ => Ok(scene.places().pop()),
    }
}

/// `is_inactive` says that the view shows a deleted service, which may only be an earlier namesake.
fn already_gone(scene: &Scene, has_place: bool, is_inactive: bool) -> Step<String> {
    let arn = &scene.request.physical_id;
    if has_place && !is_gone(scene, arn)? {
        if scene.is_patient(scene.started, PATIENCE) {
            return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the service.");
        }
        if !is_inactive {
            return Err(Failure::unstable(format!("ECS takes tags for {arn} but does not show it. Try again.")).into());
        }
    }
    // The registry's contract wants NotFound, which CloudFormation takes as success.
    if scene.request.is_custom() { Ok(String::new()) } else { Err(not_found(arn).into()) }
}

fn reason_to_spare(scene: &Scene, sight: &Sight, fence: &mut Fence) -> Step<Option<String>> {
    let (request, live) = (scene.request, &sight.live);
    // Wide, and wider by Lambda's clock than by CloudFormation's: sparing a service of ours would orphan it.
    let margin: Seconds = if request.issued.is_some() { 10.0 } else { 2.0 * MINUTE };
    // A time in the future says only that the clocks disagree.
    let is_newer = (scene.sent() + margin..scene.now + margin).contains(&live.created());
    let is_anothers = Owner::from_tags(&live.tags()).is_some_and(|owner| owner.is_another_than(&request.resource));
    if is_newer && !is_anothers {
        return Ok(Some("it is newer than this request".into()));
    }
    reason_in_marks(scene, sight, Some(fence).filter(|_| live.is_active()))
}

/// Without a fence, the tags are taken as they are.
pub fn reason_in_marks(scene: &Scene, sight: &Sight<impl Tagged>, fence: Option<&mut Fence>) -> Step<Option<String>> {
    let (request, live) = (scene.request, &sight.live);
    let spared = plan::spared_by_marks(live, &request.desired, &request.resource);
    if let Some(Spared::Anothers(owner)) = spared {
        return Ok(Some(format!("it belongs to {owner}")));
    }
    let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
    // The marks decide, so they have to be fresh, unless the template has decided already.
    if let Some(fence) = fence.filter(|_| !request.desired.adopts() && owner != Owner::released()) {
        fence.pass(scene, sight)?;
    }
    if spared.is_none() {
        return Ok(None);
    }
    // The mark stays, so that a repeat of this Delete spares it too. Anyone may adopt it now.
    if owner.id.is_some() {
        scene.seen.try_send(plan::tag_arn_call(live.arn(), &Owner::released().to_tags()))?;
    }
    Ok(Some("it was adopted, not created".into()))
}
