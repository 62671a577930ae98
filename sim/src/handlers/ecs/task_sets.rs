//! Task sets of the EXTERNAL controller (API model; wording invented).

use std::sync::Arc;

use serde_json::{Value, json};

use super::describe;
use super::lookup::active_service;
use crate::ecs::checks::check_range;
use crate::ecs::spec;
use crate::error::{ApiError, Result, refuse_if};
use crate::json::{Members, last_segment};
use crate::model::env::Env;
use crate::model::fleet::Fleet;
use crate::model::service::{Controller, Service};
use crate::world::World;

pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let (service, env) = external_service(world, input)?;
    check_range(&input["scale"], "value", 0.0, 100.0)?;
    let mut spec = spec::initial_capacity(env, &service.cluster, input)?;
    spec::overlay(env, &mut spec, input)?;
    let fleet = Fleet {
        external_id: input["externalId"].as_str().map(String::from),
        scale: input["scale"]["value"].as_f64().unwrap_or(100.0),
        ..Fleet::new(env, Arc::new(spec), true)
    };
    let reply = json!({"taskSet": describe::task_set(service, &fleet)});
    service.add_task_set(fleet);
    Ok(reply)
}

pub fn make_primary(world: &mut World, input: &Value) -> Result<Value> {
    let (service, _) = external_service(world, input)?;
    let position = find(service, input.text("primaryTaskSet"))?;
    let number = service.fleets[position].number;
    service.promote(number);
    service.split_traffic(number, 100.0, None);
    Ok(json!({"taskSet": describe::task_set(service, &service.fleets[position])}))
}

pub fn delete(world: &mut World, input: &Value) -> Result<Value> {
    let (service, _) = external_service(world, input)?;
    let position = find(service, input.text("taskSet"))?;
    let fleet = &service.fleets[position];
    refuse_if(Some(fleet.number) == service.primary, "The primary task set cannot be deleted.")?;
    refuse_if(
        service.computed_count(fleet) > 0 && !input.flag("force"),
        "The task set cannot be deleted while it is scaled above 0.",
    )?;
    service.fleets[position].retired = true;
    Ok(json!({"taskSet": describe::task_set(service, &service.fleets[position])}))
}

fn external_service<'a>(world: &'a mut World, input: &Value) -> Result<(&'a mut Service, &'a mut Env)> {
    let index = active_service(world, input)?;
    refuse_if(
        world.services[index].controller != Controller::External,
        "Task sets can only be managed on services with an EXTERNAL deployment controller.",
    )?;
    Ok(world.edit(index))
}

fn find(service: &Service, reference: &str) -> Result<usize> {
    let number = last_segment(reference).parse().ok();
    let position = service.fleets.iter().position(|fleet| Some(fleet.number) == number && !fleet.retired);
    position.ok_or_else(|| ApiError::new("TaskSetNotFoundException", "Unable to find the task set."))
}
