//! However a service came by its template, it is what a Create from that template gives.

use crate::prelude::*;
use ecs_delta_handler::model::Properties;
use ecs_delta_tests::generate::difference;
use ecs_delta_tests::simulation::{Field, patches, snapshot};
use ecs_delta_tests::stack::FORMS;
use fastrand::Rng;
use std::collections::BTreeSet;

const SEEDS: u64 = 300;
const UPDATES: usize = 4;

fn shop() -> World {
    let world = World::in_process().with_shop();
    world.control(json!({ "Timing": { "start": 1, "healthy": 1, "drain": 1, "settle": 0, "hook": 1 } }));
    world.state().bypasses_sdk = true;
    (2..=3).for_each(|revision| drop(world.register(&format!("app:{revision}"))));
    world
}

fn edited(rng: &mut Rng, properties: Value, field: Field) -> Value {
    let mut choices: Vec<_> = patches(field, &properties).iter().map(|patch| patched(&properties, patch)).collect();
    choices.retain(|edited| *edited != properties && Properties::parse(edited).check().is_ok());
    rng.choice(choices).unwrap_or(properties)
}

/// What the rules leave as it is live, whatever a Create would give.
fn is_left_alone(field: Field, template: &Value) -> bool {
    let is_handed_over = template["DeploymentController"]["Type"] == "EXTERNAL" && field.starts_tasks();
    is_handed_over || (field.0 == "AvailabilityZoneRebalancing" && template[field.0].is_null())
}

/// Returns the fields of the edits that were accepted and compared.
async fn converge(seed: u64) -> Vec<Field> {
    let rng = &mut Rng::with_seed(seed);
    let balanced = patched(&rolling(), &json!({ "LoadBalancers": balancer(80) }));
    let first = rng.choice([rolling(), balanced, blue_green(), code_deploy()]).unwrap();
    let (world, form) = (shop(), FORMS[seed as usize % 2]);
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(first).await.ok();
    let (mut compared, mut has_group) = (Vec::new(), false);
    for _ in 0..UPDATES {
        if !has_group && stack.properties["DeploymentController"]["Type"] == "CODE_DEPLOY" {
            world.add_group(json!({}));
            has_group = true;
        }
        let (old, amount) = (stack.properties.clone(), rng.usize(1..=4));
        let fields = rng.choose_multiple(Field::all().filter(|field| field.is_stored()), amount);
        let new = fields.iter().fold(old.clone(), |properties, field| edited(rng, properties, *field));
        let edit = format!("seed {seed}, from {old}, by {}", difference(&old, &new));
        let answer = stack.update(difference(&old, &new)).await;
        let twin = shop();
        let is_creatable = Stack::new(&twin, form, "shop").create(new.clone()).await.succeeded();
        if !answer.succeeded() {
            let is_refusal = !answer.calls.iter().any(|call| call.write);
            assert!(is_refusal || !is_creatable, "{edit}: a Create works, but: {}", answer.message);
            stack.roll_back().await.ok();
        } else if is_creatable {
            let [updated, created] = [&world, &twin].map(|world| snapshot(world, &world.service()));
            for field in updated.keys().filter(|field| !is_left_alone(**field, &new)) {
                assert_eq!(updated[field], created[field], "{edit}: {}", field.0);
            }
            compared.extend(fields.into_iter().filter(|field| field.declared(&old) != field.declared(&new)));
        }
    }
    compared
}

#[test]
fn after_any_accepted_edit_the_service_is_what_a_create_gives() {
    let compared: BTreeSet<_> = (0..SEEDS).flat_map(|seed| on_virtual_time(converge(seed))).collect();
    assert_eq!(Field::all().find(|field| field.is_stored() && !compared.contains(field)), None);
}
