//! For generated edits, `plan` prints the calls that the handler then sends to the simulator.

use crate::Folder;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::records::PREFIX;
use ecs_delta_tests::fixtures::running;
use ecs_delta_tests::generate::{self, CONTROLLERS, REVISIONS};
use ecs_delta_tests::stack::{Answer, FORMS, Form, Stack};
use ecs_delta_tests::world::{World, on_virtual_time};
use fastrand::Rng;
use serde_json::{Value, json};

const SEEDS: u64 = 150;

fn template(form: Form, properties: &Value) -> String {
    let kind = if form == Form::Custom { "Custom::EcsService" } else { "Delta::ECS::Service" };
    let service = (!properties.is_null()).then(|| ("Service", json!({ "Type": kind, "Properties": properties })));
    json!({ "Resources": service.into_iter().collect::<Value>() }).to_string()
}

fn planned(form: Form, [before, after]: [&Value; 2], live: Option<Value>) -> Value {
    let folder = Folder::new().with("old.json", template(form, before)).with("new.json", template(form, after));
    let flags: &[&str] = if live.is_some() { &["--json", "--live", "live.json"] } else { &["--json"] };
    folder
        .with("live.json", json!({ "services": [live] }).to_string())
        .plan("old.json", "new.json", flags)
        .exits(0)
        .service("Service")
}

/// The handler's writes, without the four things that docs/plan.md says a plan leaves out.
fn sent(answer: &Answer) -> Value {
    let writes = answer.calls.iter().filter(|call| call.write).filter_map(|call| {
        let mut input = call.input.clone();
        for (field, key) in [("tags", "/key"), ("tagKeys", "")] {
            let Some(tags) = input.get_mut(field).and_then(Value::as_array_mut) else { continue };
            tags.retain(|tag| !tag.pointer(key).unwrap().text().starts_with(PREFIX));
            if tags.is_empty() {
                input.remove_key(field);
                (call.api == "CreateService").then_some(())?;
            }
        }
        input.remove_key("clientToken");
        if call.api == "CreateDeployment" {
            for added in ["description", "applicationName", "deploymentGroupName"] {
                input.remove_key(added);
            }
        }
        Some(json!({ "api": call.api, "input": input }))
    });
    writes.collect()
}

async fn shop(form: Form, properties: &Value) -> (World, Stack, Answer) {
    let world = World::in_process().with_shop();
    for revision in 2..=REVISIONS {
        world.register(&format!("app:{revision}"));
    }
    let mut stack = Stack::new(&world, form, "shop");
    let created = stack.create(properties.clone()).await.ok();
    if properties["DeploymentController"]["Type"] == "CODE_DEPLOY" {
        world.add_group(json!({}));
    }
    (world, stack, created)
}

#[test]
fn planned_calls_equal_sent_calls() {
    let mut compared = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (form, controller) = (FORMS[seed as usize % 2], CONTROLLERS[seed as usize % 3]);
        let before = generate::service(&mut rng, controller);
        let (after, _) = generate::edit(&mut rng, controller, &before);
        on_virtual_time(async {
            let (world, mut stack, created) = shop(form, &before).await;
            assert_eq!(planned(form, [&Value::Null, &before], None)["calls"], sent(&created), "creation, seed {seed}");
            let drifted = rng.bool();
            if drifted {
                world.autoscale(3);
                if controller != "EXTERNAL" {
                    world.ship().await;
                }
            }
            let (live, primary) = (world.service(), world.primary()["id"].take());
            let answer = stack.update(generate::difference(&before, &after)).await.ok();
            let plan = planned(form, [&before, &after], Some(live));
            assert_eq!(plan["calls"], sent(&answer), "seed {seed}");
            assert_eq!(plan["restartsTasks"], world.primary()["id"] != primary, "seed {seed}");
            // Offline, a plan cannot know the account in a tag call, nor what ECS chose for rebalancing and LATEST.
            let needs_live = ["Tags", "AvailabilityZoneRebalancing"].iter().any(|name| before[name] != after[name]);
            if !drifted && controller != "CODE_DEPLOY" && !needs_live {
                assert_eq!(planned(form, [&before, &after], None)["calls"], sent(&answer), "offline, seed {seed}");
            }
            compared.extend(plan["calls"].items().iter().map(|call| call["api"].text().to_owned()));
        });
    }
    assert_eq!(Vec::from_iter(compared), ["CreateDeployment", "TagResource", "UntagResource", "UpdateService"]);
}

#[test]
fn a_replacement_and_a_deletion_send_what_was_planned() {
    on_virtual_time(async {
        let before = ecs_delta_tests::fixtures::rolling();
        let (world, mut stack) = running(Form::Custom, before.clone()).await;
        world.autoscale(5);
        let (live, old_id) = (world.service(), stack.physical_id.clone());
        let created = stack.update(json!({ "ServiceName": "other" })).await.ok();
        let deleted = stack.delete_id(&old_id).await.ok();
        let plan = planned(Form::Custom, [&before, &stack.properties], Some(live));
        assert_eq!(plan["calls"], json!([sent(&created)[0], sent(&deleted)[0]]));
    });
}
