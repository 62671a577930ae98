//! The others who write to the service: an autoscaler, a pipeline, and a person.

use super::edits::{self, TAG_KEY};
use super::field::{Field, snapshot};
use super::history::HandEdit;
use super::story::Rival;
use crate::fixtures::{CLUSTER, SERVICE, patched, primary_of, td};
use crate::world::{EPOCH, World};
use ecs_delta_handler::clock::sleep;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::wire;
use ecs_delta_handler::policy;
use serde_json::{Value, json};

pub fn act(world: &World, rival: Rival, shares_definition: bool, narrate: bool) {
    let started = match rival {
        Rival::Autoscaler(count) => {
            world.autoscale(count);
            None
        }
        Rival::Pipeline | Rival::PipelineFromFile => {
            let revision = if shares_definition { next_release(world, rival) } else { world.register("app:pipeline") };
            world.start_pipeline(&revision).map(|id| (revision, id))
        }
    };
    if narrate {
        println!("{:8.2} {rival:?} {started:?}", world.now() - EPOCH);
    }
}

/// Releases are numbered in order, and healthy: none is built on a revision that cannot run.
fn next_release(world: &World, rival: Rival) -> String {
    let live = world.primary()["taskDefinition"].some_text().map(String::from);
    let is_healthy = |live: &String| world.definition(live)["containerDefinitions"][0]["image"] == "proxy:1";
    let base = live.filter(|live| rival == Rival::Pipeline && is_healthy(live)).unwrap_or_else(|| td(2));
    world.register_release(&base, world.sim.call_count() as u32)
}

/// Sets a field by hand, if ECS allows it, and waits for the deployment that this starts.
/// The count and the revision are left to the autoscaler and the pipeline.
pub async fn edit_by_hand(world: &World, field: Field, properties: &Value, variant: usize) -> Vec<HandEdit> {
    let others = [Field::COUNT, Field::TASK_DEFINITION, Field::CONTROLLER, Field::LAUNCH_TYPE];
    if !field.is_stored() || others.contains(&field) {
        return Vec::new();
    }
    let (at, service) = (world.now(), world.service());
    let before = snapshot(world, &service);
    let (api, input) = match field {
        Field::TAGS => ("TagResource", tags(&service, variant)),
        _ => ("UpdateService", update(field, properties, variant)),
    };
    let Ok(reply) = world.sim.call("hand", api, input) else { return Vec::new() };
    let after = snapshot(world, &world.service());
    let started = primary_of(&reply["service"]);
    while started["createdAt"] == at && world.primary()["rolloutState"] == "IN_PROGRESS" && world.now() < at + 900.0 {
        sleep(5.0).await;
    }
    let changed = after.into_iter().filter(|(field, value)| before[field] != *value);
    changed.map(|(field, value)| HandEdit { field, value, at, by: world.now() }).collect()
}

/// One tag, or so many that few or none of the 50 are left.
fn tags(service: &Value, variant: usize) -> Value {
    let total = [0, 0, 0, 47, 49, 50][variant % 6];
    let filling = (service["tags"].items().len() + 1..total).map(|key| (format!("theirs-{key}"), "x"));
    let tags = filling.chain([(TAG_KEY.into(), ["a", "b", "theirs"][variant / 6 % 3])]);
    let tags: Value = tags.map(|(key, value)| json!({ "key": key, "value": value })).collect();
    json!({ "resourceArn": service["serviceArn"], "tags": tags })
}

fn update(field: Field, properties: &Value, variant: usize) -> Value {
    let patches = edits::patches(field, properties);
    let patch = &patches[variant % patches.len()];
    let wanted = patched(properties, patch);
    let mut input = json!({ "cluster": CLUSTER, "service": SERVICE });
    let named = Field::all().filter(|field| !patch.at(field.0).is_null() && !wanted.at(field.0).is_null());
    for row in named.map(|field| policy::row(field.0)) {
        input.put(row.api, wire::to_api(row.shape(), wanted.at(row.path)));
    }
    if field == Field::CAPACITY {
        input["forceNewDeployment"] = true.into();
    }
    input
}
