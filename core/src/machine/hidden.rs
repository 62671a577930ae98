//! The properties that only a service revision shows: gateway connectors and monitoring, and what an
//! update could not save in its journal.

use super::pacing::{self, PATIENCE};
use super::scene::Scene;
use crate::json::JsonExt;
use crate::model::{Controller, wire};
use crate::observe;
use crate::plan;
use crate::policy::{Meaning, ROWS, Row, Source};
use crate::records::Journal;
use crate::seen::{Step, wait};
use crate::view::Live;
use serde_json::{Value, json};
use std::borrow::Cow;

/// The service with its revision, if a row that is still to be written lives there. The second value is
/// false if the revision is out of reach. Those rows are then taken to be as the previous template has them, or
/// as they have been written since.
pub fn with_revision<'a>(scene: &Scene, live: &'a Live, applied: &str) -> Step<(Cow<'a, Live>, bool)> {
    let (previous, desired) = (&scene.request.previous, &scene.request.desired);
    // Fast metrics bar the way out of the ECS controller, whoever has set them.
    let leaves_ecs = live.controller() == Controller::Ecs && desired.controller() != Controller::Ecs;
    let needs_it = |row: &Row| row.source == Source::Revision || (leaves_ecs && row.path == "DeploymentController");
    if !plan::touched(previous, desired).any(|row| needs_it(row) && !applied.contains(row.code)) {
        return Ok((Cow::Borrowed(live), true));
    }
    let revision = match observe::current_revision(scene.seen, live)? {
        Some(arn) => read(scene, &arn)?.cloned(),
        None => Some(Value::Null),
    };
    let assumed = || {
        let rows = ROWS.iter().filter(|row| row.source == Source::Revision);
        let side = |row: &Row| if applied.contains(row.code) { desired } else { previous };
        rows.map(|row| (row.api, wire::to_api(row.shape(), side(row).get(row.path)))).collect()
    };
    let is_known = revision.is_some();
    Ok((Cow::Owned(live.clone().with_revision(revision.unwrap_or_else(assumed))), is_known))
}

/// The journal with the values that it lost, as far as the revision from before the update holds them.
/// They may be log options, so the result is never kept.
pub fn recall(scene: &Scene, live: &Live, journal: &Journal) -> Step<Journal> {
    let mut journal = journal.clone();
    let rows: Vec<_> = ROWS.iter().filter(|row| row.shapes_tasks() && journal.lost.contains(row.code)).collect();
    let arn = journal.launch.as_ref().and_then(|launch| observe::revision_arn(live, &launch.base));
    let Some(arn) = arn.filter(|_| !rows.is_empty() && live.raw()["taskSets"].is_blank()) else { return Ok(journal) };
    let Some(revision) = read(scene, &arn)? else { return Ok(journal) };
    for row in rows {
        let mut values = json!({});
        values.put(row.path, wire::from_api(row.shape(), &revision[row.api]));
        journal.was.insert(row.code, Meaning::of(&values).get(row.path).clone());
        journal.lost.retain(|code| code != row.code);
    }
    Ok(journal)
}

/// None if it may not be read, or never shows.
fn read<'a>(scene: &Scene<'a>, arn: &str) -> Step<Option<&'a Value>> {
    match observe::unless_refused(observe::revision(scene.seen, arn))? {
        Some(Value::Null) if scene.is_patient(scene.started, PATIENCE) => {
            wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the service's revision.")
        }
        revision => Ok(revision.filter(|revision| !revision.is_null())),
    }
}
