//! What a retry or a rollback makes of the revision that an update registered under `KeepLiveImages`.

use super::derive::{definitions, noted_copy};
use super::pacing::{self, PATIENCE};
use super::scene::Scene;
use crate::aws::{Api, Call};
use crate::json::JsonExt;
use crate::observe::{self, description};
use crate::plan::images::Overlay;
use crate::plan::{self, images};
use crate::policy;
use crate::records::{Journal, Launch, Lineage};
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
            journal.launch = journal.launch.map(|launch| launch.of(running));
            journal.put.insert(policy::row("TaskDefinition").code, running.into());
        }
        None if scene.seen.has_missed(Api::DescribeTaskDefinition) && scene.is_patient(scene.started, PATIENCE) => {
            return wait(pacing::again(scene.now - scene.started), format!("Waiting for ECS to show {running}."));
        }
        _ => {}
    }
    Ok(journal)
}

/// The launch, with the revision of the deployment in front if that is another delivery's copy of the noted one.
pub fn as_deployed(scene: &Scene, live: &Live, launch: Launch, journal: Option<&Journal>) -> Step<Launch> {
    let copy = noted_copy(journal).filter(|copy| scene.request.desired.keeps_images() && launch.runs(copy));
    let newer = live.primary().filter(|it| launch.precedes(it.id(), it.created()) && !launch.matches(*it));
    let Some((copy, running)) = copy.zip(newer.map(|it| it.task_definition())) else { return Ok(launch) };
    let is_twin = definitions(scene, [copy, running])?.is_some_and(|[noted, live]| images::is_same(noted, live));
    Ok(if is_twin { launch.of(running) } else { launch })
}

/// The live revision and the one before it, if the live one is exactly what the update would make of that. Where the
/// journal does not name the earlier one, the copy's tag or the tasks that are being replaced may.
pub fn trace(scene: &Scene, live: &Live, journal: Option<&Journal>) -> Step<Option<(String, String)>> {
    let (undone, restored, row) = (&scene.request.previous, &scene.request.desired, policy::row("TaskDefinition"));
    let (template, running) = (undone.meaning().get(row.path).text(), live.get(row.path).text());
    let is_needed = (undone.keeps_images() || restored.keeps_images() || restored.is_externally_managed(row.path))
        && journal.is_none_or(|journal| journal.lost.contains(row.code))
        && restored.meaning().get(row.path) != template;
    if !is_needed || running.is_empty() {
        return Ok(None);
    }
    let Some([wanted, deployed]) = definitions(scene, [template, running])? else { return Ok(None) };
    let Call { api, input } = description(running);
    let tagged = Lineage::base(scene.seen.read(api, input)?, template);
    let began = live.primary().map_or(0.0, |primary| primary.created());
    let older = live.fleets().filter(|it| it.created() < began && it.task_definition() != running);
    let leaving = older.max_by(|a, b| a.created().total_cmp(&b.created())).map(|it| it.task_definition().to_owned());
    let Some(was) = tagged.or(leaving) else { return Ok(None) };
    let follows = definitions(scene, [&was, running])?.is_some_and(|[before, _]| {
        images::is_same(&Overlay::new(undone, wanted, before).definition, deployed)
            && !images::is_same(before, deployed)
    });
    Ok(follows.then(|| (running.into(), was)))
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
