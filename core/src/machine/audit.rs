//! Looks at a deployment group's history after our CreateDeployment, for what our earlier look missed.
//!
//! A listing that shows our deployment shows every earlier one, however far reads lag.

use super::group::{Group, get_all};
use super::scene::Scene;
use super::stop::stop_call;
use crate::observe::{self, Place};
use crate::records::{Basis, Marker};
use crate::seen::Step;
use crate::time::MINUTE;
use crate::view::{Deployment, DeploymentStatus};

#[derive(Debug, PartialEq, Eq)]
pub enum Audit {
    /// Reads have yet to catch up.
    Open,
    Sound,
    /// Another delivery of this request had started this deployment first.
    Twin(String),
    /// This deployment came between our look and ours, so our AppSpec would undo what it shipped.
    Outdated(String),
}

/// Later twins that wait in the queue are withdrawn along the way: their delivery may never be called back.
pub fn audit(scene: &Scene, group: &Group, place: &Place, ours: &Deployment, withdrawn: &[String]) -> Step<Audit> {
    let basis = Basis::of(ours);
    let since = basis.as_ref().map(|basis| basis.created).or(ours.created.map(|created| created - MINUTE));
    let mut ids = match group.ids_since(scene, since.unwrap_or_default())? {
        Some(ids) if !ids.contains(&ours.id) => return Ok(Audit::Open),
        Some(ids) => ids,
        None => match observe::service(scene.seen, place)? {
            Some(sight) => group.ids_in_sight(scene, &sight.live)?,
            None => return Ok(Audit::Open),
        },
    };
    let maker = basis.as_ref().and_then(|basis| basis.maker.as_ref());
    ids.retain(|id| *id != ours.id && Some(id) != maker);
    let mut others = get_all(scene, ids)?;
    // A task set that has been through another controller names no maker, but is no older than its maker.
    let is_since = |other: &Deployment| if maker.is_some() { other.created >= since } else { other.created > since };
    others.retain(|other| is_since(other) && !(withdrawn.contains(&other.id) && other.has_ended_badly()));
    let is_twin = |other: &&Deployment| Marker::on(other).is_some_and(|it| it.operation == scene.request.id());
    let (earlier, later): (Vec<_>, Vec<_>) = others.iter().partition(|other| other.by_age(ours).is_lt());

    let (twins, earlier): (Vec<_>, Vec<_>) = earlier.into_iter().partition(is_twin);
    // One that has succeeded is the release now, whatever became of the first, and may be as outdated as any.
    if let Some(first) = twins.first().filter(|_| ours.status != DeploymentStatus::Succeeded) {
        if !ours.has_ended() {
            scene.seen.try_send(stop_call(&ours.id, !ours.is_queued()))?;
        }
        return Ok(Audit::Twin(first.id.clone()));
    }
    for other in earlier {
        let shipped = match other.undoes() {
            Some(undone) => Some(undone) == maker.map(String::as_str),
            None => !other.has_ended_badly(),
        };
        if shipped && (ours.is_queued() || other.status == DeploymentStatus::Succeeded) && basis.is_some() {
            return Ok(Audit::Outdated(other.id.clone()));
        }
        if !other.has_ended() {
            return Ok(Audit::Open);
        }
    }
    for twin in later.into_iter().filter(is_twin).filter(|twin| twin.is_queued()) {
        scene.seen.try_send(stop_call(&twin.id, false))?;
    }
    Ok(Audit::Sound)
}
