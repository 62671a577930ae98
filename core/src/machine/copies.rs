//! What a rollback makes of the revision that its update registered under `KeepLiveImages`.

use super::derive::{definitions, noted_copy};
use super::pacing::{self, PATIENCE};
use super::scene::Scene;
use crate::aws::{Api, Call};
use crate::json::JsonExt;
use crate::observe::{self, description};
use crate::plan::{self, images};
use crate::policy;
use crate::records::{Journal, Lineage};
use crate::seen::{Step, wait};
use crate::view::Live;
use serde_json::json;

/// The update's copy, with the revision that it replaced.
fn exchange<'a>(scene: &Scene, journal: &'a Journal) -> Option<(&'a str, String)> {
    let copy = noted_copy(Some(journal)).filter(|_| scene.request.previous.keeps_images())?;
    Some((copy, plan::replaced_revision(journal, &scene.request.desired)))
}

/// Two deliveries may each register a copy, and the journal name the one that was not deployed. Content decides.
pub fn recognise(scene: &Scene, live: &Live, mut journal: Journal) -> Step<Journal> {
    let running = live.get("TaskDefinition").text();
    let Some((copy, _)) = exchange(scene, &journal).filter(|(copy, was)| ![copy, &**was].contains(&running)) else {
        return Ok(journal);
    };
    match definitions(scene, [copy, running])? {
        Some([noted, live]) if images::is_same(noted, live) => {
            journal.put.insert(policy::row("TaskDefinition").code, running.into());
        }
        None if scene.seen.has_missed(Api::DescribeTaskDefinition) && scene.is_patient(scene.started, PATIENCE) => {
            return wait(pacing::again(scene.now - scene.started), format!("Waiting for ECS to show {running}."));
        }
        _ => {}
    }
    Ok(journal)
}

/// A copy that has been rolled back is the family's latest revision, which a pipeline may build on. Ends with a
/// word on it. Only one that this update registered is deregistered, and only where the installer allows that.
pub fn retire(scene: &Scene, live: &Live, journal: &Journal) -> Step<Option<String>> {
    let is_back = |(copy, was): &(&str, String)| live.get("TaskDefinition") == was && copy != was;
    let Some((copy, _)) = exchange(scene, journal).filter(is_back) else { return Ok(None) };
    let Call { api, input } = description(copy);
    let described = observe::unless_refused(scene.seen.read(api, input))?;
    let is_own = described.and_then(Lineage::operation).as_ref() == Some(&journal.operation);
    let is_gone = described.is_some_and(|it| it["taskDefinition"]["status"] != "ACTIVE")
        || (is_own
            && scene.seen.try_send(Call::new(Api::DeregisterTaskDefinition, json!({ "taskDefinition": copy })))?);
    Ok(Some(match is_gone {
        true => format!("The revision {copy}, which was rolled back, has been deregistered."),
        false => format!(
            "The revision {copy}, which was rolled back, is still ACTIVE. Deregister it if a pipeline builds on its \
             family's latest."
        ),
    }))
}
