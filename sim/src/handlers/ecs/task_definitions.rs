//! Task definitions.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{lists, tags};
use crate::ecs::checks::check_name;
use crate::ecs::task_definitions::{find, revisions, store};
use crate::error::{ApiError, Result, refuse_if};
use crate::json::{Members, last_segment};
use crate::model::task_definition::TaskDefinition;
use crate::world::World;

pub fn register(world: &mut World, input: &Value) -> Result<Value> {
    let family = input.text("family");
    check_name("Family", family)?;
    let containers = input.list("containerDefinitions");
    if containers.is_empty() || containers.iter().any(|it| it.text("name").is_empty() || it.text("image").is_empty()) {
        return Err(ApiError::new(
            "ClientException",
            "A task definition needs containers, each with a name and an image.",
        ));
    }
    if input.has("tags") && input.list("tags").is_empty() {
        // Recalled from reports of copying an untagged revision.
        return Err(ApiError::new("ClientException", "Tags can not be empty."));
    }
    tags::merged(&[], input.list("tags"))?;
    let revision = revisions(&world.env, family).next_back().map_or(1, |latest| latest.revision.saturating_add(1));
    let definition = TaskDefinition::new(family, revision, input.clone(), world.env.now);
    let reply = json!({"taskDefinition": view(&definition), "tags": input.list("tags")});
    store(&mut world.env, Arc::new(definition));
    Ok(reply)
}

pub fn deregister(world: &mut World, input: &Value) -> Result<Value> {
    let reference = input.text("taskDefinition");
    refuse_if(!last_segment(reference).contains(':'), "Revision is missing")?;
    let mut definition = Arc::unwrap_or_clone(find(&world.env, reference).ok_or_else(undescribable)?);
    definition.deregistered_at.get_or_insert(world.env.now);
    let reply = json!({"taskDefinition": view(&definition)});
    store(&mut world.env, Arc::new(definition));
    Ok(reply)
}

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    let definition = find(&world.env, input.text("taskDefinition")).ok_or_else(undescribable)?;
    let tags = if input.texts("include").any(|field| field == "TAGS") { definition.body.list("tags") } else { &[] };
    Ok(json!({"taskDefinition": view(&definition), "tags": tags}))
}

/// The prefix is a whole family's name, and only ACTIVE revisions are listed unless the request asks otherwise (API
/// model). A listing of every family is not simulated.
pub fn list(world: &World, input: &Value) -> Result<Value> {
    let is_wanted = |it: &&Arc<TaskDefinition>| it.deregistered_at.is_some() == (input["status"] == "INACTIVE");
    let listed = revisions(&world.env, input.text("familyPrefix")).filter(is_wanted);
    let mut arns: Vec<Value> = listed.map(|it| it.arn.as_str().into()).collect();
    if input["sort"] == "DESC" {
        arns.reverse();
    }
    lists::page("taskDefinitionArns", arns, input, 100)
}

fn undescribable() -> ApiError {
    ApiError::new("ClientException", "Unable to describe task definition.")
}

fn view(definition: &TaskDefinition) -> Value {
    let mut view = definition.body.clone();
    view.unset("tags");
    if definition.placeholder {
        view.unset("containerDefinitions");
    }
    view["taskDefinitionArn"] = definition.arn.as_str().into();
    view["revision"] = definition.revision.into();
    view["registeredAt"] = definition.registered_at.into();
    view["compatibilities"] = if view["networkMode"] == "awsvpc" { json!(["EC2", "FARGATE"]) } else { json!(["EC2"]) };
    view["status"] = if definition.deregistered_at.is_some() { "INACTIVE" } else { "ACTIVE" }.into();
    if let Some(at) = definition.deregistered_at {
        view["deregisteredAt"] = at.into();
    }
    view
}
