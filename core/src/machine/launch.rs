//! Finds the deployment that a lost reply or a crashed delivery may have started.
//!
//! Neither CreateDeployment nor a forced UpdateService has an idempotency token, and a release
//! that was rolled back meanwhile leaves the service looking as if nothing had been sent.

use super::group::Group;
use super::pacing::{self, BRIEF, PATIENCE};
use super::scene::Scene;
use crate::arn::name_of;
use crate::json::JsonExt;
use crate::observe;
use crate::records::{Launch, Marker};
use crate::seen::{Step, wait};
use crate::time::Seconds;
use crate::view::{Deployment, Live};
use serde::{Deserialize, Serialize};

/// How far the write that starts an operation's deployment has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Launching {
    #[default]
    Idle,
    /// Noted, and as far as this delivery knows not sent.
    Intended(Launch),
    /// It may have been sent. It is looked for until then, and sent again after.
    InDoubt(Launch, Seconds),
    /// Its id is known.
    Sent,
}

/// The first ECS deployment after a launch's note that runs its task definition, with its creation time.
/// Nothing from before `floor` counts. The history is read in case the deployment has left the service.
pub fn find_rollout(scene: &Scene, live: &Live, launch: &Launch, floor: Seconds) -> Step<Option<(String, Seconds)>> {
    if live.stamp() <= launch.since.unwrap_or_default() && launch.since.is_some() {
        return Ok(None);
    }
    let present = live.fleets().filter(|fleet| launch.matches(*fleet));
    let mut found: Vec<_> = present.map(|fleet| (fleet.id().to_owned(), fleet.created())).collect();
    let history = observe::history(scene.seen, live)?;
    let is_barred = observe::is_history_barred(scene.seen, live)?;
    // A history without the release that is in front may lack the deployment that it superseded, too.
    let is_listed = |id: &str| is_barred || history.iter().any(|record| record.id().as_deref() == Some(id));
    let unlisted = live.primary().filter(|it| launch.precedes(it.id(), it.created()) && !is_listed(it.id()));
    if found.is_empty() && unlisted.is_some_and(|primary| scene.is_patient(primary.created(), PATIENCE)) {
        return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to list the latest deployments.");
    }
    for record in history {
        let (Some(id), Some(arn), Some(created)) = (record.id(), record.revision(), record.created) else { continue };
        if launch.precedes(&id, created) && live.fleet(&id).is_none() {
            let revision = observe::unless_refused(observe::revision(scene.seen, arn))?;
            let runs = revision.and_then(|revision| revision["taskDefinition"].some_text());
            if runs.is_none() && created > live.stamp() {
                return wait(BRIEF, format!("Waiting for ECS to show what the deployment {id} runs."));
            }
            if runs.is_none_or(|runs| launch.runs(name_of(runs))) {
                found.push((id, created));
            }
        }
    }
    Ok(found.into_iter().filter(|(_, created)| *created > floor).min_by(|a, b| a.1.total_cmp(&b.1)))
}

/// The CodeDeploy deployments that bear an operation's marker, oldest first.
pub fn find_shifts(
    scene: &Scene,
    group: &Group,
    live: &Live,
    launch: &Launch,
    operation: &str,
) -> Step<Vec<Deployment>> {
    let mut deployments = group.deployments_since(scene, live, launch.earliest())?;
    deployments.retain(|deployment| Marker::on(deployment).is_some_and(|marker| marker.operation == operation));
    Ok(deployments)
}
