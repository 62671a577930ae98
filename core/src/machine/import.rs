//! The UPDATE that ends an import, or a refactor, to apply the stack's tags. No source says whether its previous
//! properties are the template's, Read's or absent. With the template's it is an ordinary update that changes nothing.
//! The other two would look like an edit of everything, and are caught here.

use super::adopt::taken_over;
use super::books::owner_update;
use super::fence::await_absence;
use super::holders;
use super::request::Form;
use super::scene::{Scene, not_found};
use crate::aws::Api;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::tags::fits;
use crate::records::Owner;
use crate::seen::{Need, Step};
use crate::{observe, plan, read};
use serde_json::json;

/// Whether the request is such an UPDATE. A real one that has no previous properties is refused.
pub fn recognise(scene: &Scene) -> Step<bool> {
    let request = scene.request;
    let is_odd = request.lacks_previous || read::is_model(&request.previous);
    let stack = request.resource.stack_id.as_ref();
    if let (Form::Registry { rollback: false, .. }, Some(stack), true) = (&request.form, stack, is_odd) {
        let owner = scene.service()?.and_then(|sight| Owner::from_tags(&sight.live.tags()));
        let has_made_it = owner.is_some_and(|it| !it.created_by.is_empty() && !it.is_another_than(&request.resource));
        let status = match scene.seen.look(Need::Optional, Api::DescribeStacks, json!({ "StackName": stack }))? {
            Err(error) if error.is_transient() => return Err(error.into()),
            reply => reply.map_or("", |reply| reply["Stacks"][0]["StackStatus"].text()),
        };
        if !has_made_it && !matches!(status, "UPDATE_IN_PROGRESS" | "UPDATE_ROLLBACK_IN_PROGRESS") {
            return Ok(true);
        }
    }
    if request.lacks_previous {
        return Err(Failure::invalid("previousResourceProperties: missing, so what changed cannot be known.").into());
    }
    Ok(false)
}

/// Writes the stack's tags and our mark, and ends with how the service differs from the template.
pub fn step(scene: &Scene, stack_tags: &plan::StackTags) -> Step<String> {
    let (request, desired) = (scene.request, &scene.request.desired);
    let Some(live) = scene.service()?.map(|sight| &sight.live) else {
        await_absence(scene, &request.physical_id, &scene.places())?;
        return Err(not_found(&request.physical_id).into());
    };
    holders::follow_move(scene, live)?;
    let existing = live.tags();
    let detailed = observe::optional(observe::with_revision(scene.seen, live))?;
    let (own, mut tags) = (desired.tags(), plan::merged_tags(&stack_tags.desired, desired));
    tags.retain(|key, value| !own.contains_key(key) && existing.get(key) != Some(value));
    let marked = tags.clone().into_iter().chain(owner_update(scene, &existing, stack_tags)).collect();
    let tags = if fits(&existing, &marked) { marked } else { tags };
    let is_anothers = Owner::from_tags(&existing).is_some_and(|owner| owner.is_another_than(&request.resource));
    if !tags.is_empty() && live.is_taggable() && !is_anothers {
        scene.seen.send(plan::tag_call(live, &tags))??;
    }
    Ok(taken_over("Imported", desired, detailed.as_ref().unwrap_or(live)))
}
