//! Many services updated at once, under ECS's published rate limits.

use crate::{explain, is_throttled, table};
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_tests::fixtures::{self, patched};
use ecs_delta_tests::shared_definition::{PLACEHOLDER, keeping, template_definition};
use ecs_delta_tests::stack::{FORMS, Form, Stack};
use ecs_delta_tests::world::{World, on_virtual_time};
use futures_util::future::join_all;
use serde_json::{Value, json};

/// The bucket that UpdateService draws from.
const WRITE_BURST: f64 = 50.0;
const WRITES_A_SECOND: f64 = 5.0;
/// RegisterTaskDefinition's, which refills at one a second.
const REGISTER_BURST: f64 = 20.0;

/// With `only`, the crowds of that size alone.
pub fn run(only: Option<usize>) {
    let columns = [
        "Form",
        "Services",
        "Failed",
        "Calls a service",
        "Of them throttled",
        "Last answer",
        "Limits and rollouts alone",
    ];
    table("Services updated at once (simulated)", &columns);
    let crowds: [(_, _, &[usize]); 4] = [
        ("rolling", fixtures::rolling(), &[20, 200, 500]),
        ("CodeDeploy", fixtures::code_deploy(), &[20, 200]),
        ("rolling, live images", keeping(&fixtures::rolling(), ""), &[200]),
        ("CodeDeploy, live images", keeping(&fixtures::code_deploy(), ""), &[200]),
    ];
    for (name, properties, sizes) in crowds {
        for form in FORMS {
            for &services in sizes.iter().filter(|&&size| only.is_none_or(|only| only == size)) {
                on_virtual_time(update_at_once(form, name, &properties, services));
            }
        }
    }
}

async fn update_at_once(form: Form, name: &str, properties: &Value, services: usize) {
    let world = World::in_process().with_shop();
    let code_deploy = !properties["DeploymentController"].is_null();
    let mut stacks = join_all((0..services).map(|number| create(&world, form, properties, number))).await;
    let keeps_images = !properties["KeepLiveImages"].is_null();
    let common = world.register("app:2");
    let revision = |number| if keeps_images { own_revision(&world, number, PLACEHOLDER, 1024) } else { common.clone() };
    let edits: Vec<_> = (0..services).map(|number| json!({ "TaskDefinition": revision(number) })).collect();
    world.control(json!({ "RateLimits": true }));
    sleep(60.0).await;
    let (began, first_call) = (world.now(), world.sim.call_count());
    let answers = join_all(stacks.iter_mut().zip(edits).map(|(stack, edit)| stack.update(edit))).await;
    let (took, calls) = (world.now() - began, world.sim.calls_since(first_call));

    let (rollout_began, rollout_ended) = world.latest_rollout();
    let queueing = match (keeps_images, code_deploy) {
        (true, _) => services as f64 - REGISTER_BURST,
        (_, true) => 0.0,
        _ => (services as f64 - WRITE_BURST).max(0.0) / WRITES_A_SECOND,
    };
    let least: Seconds = queueing + rollout_ended - rollout_began;
    let failed = answers.iter().filter(|answer| !answer.succeeded()).count();
    let throttled = calls.iter().filter(|call| is_throttled(call)).count();
    explain(&format!("{form:?} {services} {name}"), &calls);
    let each = |amount: usize| amount as f64 / services as f64;
    println!(
        "| {form:?} | {services} {name} | {failed} | {:.1} | {:.1} | {took:.0} s | {least:.0} s |",
        each(calls.len()),
        each(throttled),
    );
}

/// Each service has a family to itself, so that none can use another's copy.
fn own_revision(world: &World, number: usize, image: &str, memory: u32) -> String {
    let mut definition = template_definition("proxy:1", memory);
    definition["family"] = format!("family-{number}").into();
    definition["containerDefinitions"][1]["image"] = image.into();
    world.register_definition(definition)
}

async fn create(world: &World, form: Form, properties: &Value, number: usize) -> Stack {
    let name = if number == 0 { fixtures::SERVICE.to_owned() } else { format!("web-{number}") };
    let mut stack = Stack::new(world, form, "shop");
    (stack.logical_id, stack.lists_calls) = (format!("Service{number}"), false);
    let mut properties = patched(properties, &json!({ "ServiceName": name }));
    if !properties["KeepLiveImages"].is_null() {
        properties["TaskDefinition"] = own_revision(world, number, "shop/web:1", 512).into();
    }
    stack.create(properties.clone()).await.ok();
    if !properties["DeploymentController"].is_null() {
        world.add_group_for(&name, "shop");
    }
    stack
}
