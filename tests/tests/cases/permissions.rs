//! Every permission is used. The other direction holds in every test: see `ecs_delta_tests::permissions`.

use crate::prelude::*;
use crate::{handing_over, kept_images, listener_lives, preflight};
use ecs_delta_tests::generate;
use ecs_delta_tests::permissions::{self, IMPLIED};
use std::collections::{BTreeMap, BTreeSet};

async fn fail_to_create(form: Form) -> World {
    let world = World::in_process().with_shop();
    let mut stack = Stack::new(&world, form, "shop");
    stack.logging = true;
    let revision = world.register("missing");
    world.call("DeregisterTaskDefinition", json!({ "taskDefinition": revision }));
    let options = json!({ "DeploymentCircuitBreaker": { "Enable": true, "Rollback": false } });
    let broken = json!({
        "TaskDefinition": revision,
        "DeploymentConfiguration": options,
        "Rollout": { "ReviveTaskDefinition": true },
    });
    stack.create(patched(&rolling(), &broken)).await.fails(&[]);
    stack.delete().await.ok();
    world
}

async fn adopt_and_release(form: Form) -> World {
    let world = World::in_process().with_shop();
    let mut stack = Stack::new(&world, form, "shop");
    for properties in [rolling(), patched(&code_deploy(), &json!({ "ServiceName": "other" }))] {
        let arn = world.create_unmarked(&properties).await;
        let old = Stack::new(&world, form, "old");
        handing_over::holds(&old, json!([["Web", "AWS::ECS::Service", arn]]), "{}");
        handing_over::executes(&old, "EXECUTE_IN_PROGRESS", json!([["Web", "Retain"]]));
        stack.create(patched(&properties, &json!({ "AdoptExisting": true }))).await.ok();
        stack.read().await;
        stack.delete().await.ok();
    }
    world
}

async fn roll_out(form: Form) -> World {
    let (world, mut stack) =
        running(form, patched(&blue_green(), &json!({ "Tags": [{ "Key": "a", "Value": "b" }] }))).await;
    world.state().lambda_timeout = 120.0;
    stack
        .update(json!({
            "TaskDefinition": world.register("app:2"),
            "Tags": null,
            "Rollout": { "ReviveTaskDefinition": true },
        }))
        .await
        .ok();
    world.call("DeregisterTaskDefinition", json!({ "taskDefinition": td(1) }));
    stack.roll_back().await.ok();
    stack
        .update_until(
            json!({ "TaskDefinition": world.register("crash"), "GatewayConnectors": generate::gateway(80) }),
            Some(100.0),
        )
        .await;
    stack.roll_back().await.ok();
    world
}

async fn deploy(form: Form) -> World {
    let early = patched(
        &code_deploy(),
        &json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED", "DeploymentConfigName": CANARY } }),
    );
    let (world, mut stack) = running_with_group(form, early, holding_blue(240)).await;
    world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE, "rule": true } }));
    stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
    stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&[]);
    stack.update(json!({ "TaskDefinition": world.register("app:4") })).await.ok();
    stack.delete().await.ok();
    world
}

async fn find_by_short_arn(form: Form) -> World {
    let world = World::in_process().with_shop();
    world.control(json!({ "ShortArns": true }));
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(rolling()).await.ok();
    stack.read().await;
    world.invoke(&Stack::new(&world, Form::Registry, "shop").event("List", &Value::Null, false)).await.unwrap();
    if form == Form::Registry {
        stack.properties = json!({});
    }
    stack.delete().await.ok();
    world
}

async fn look_before_releasing(form: Form) -> World {
    let world = World::in_process().with_shop();
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(patched(&rolling(), &preflight::using_every_look_up(&world))).await.ok();
    stack.update(preflight::using_every_look_up(&world)).await.ok();
    world
}

async fn keep_images(form: Form) -> World {
    let (world, mut stack) = kept_images::released(form, rolling()).await;
    stack.update(json!({ "TaskDefinition": world.register_template(1024) })).await.ok();
    stack.roll_back().await.ok();
    world
}

async fn import_and_move() -> World {
    let (world, mut stack) = handing_over::importing().await;
    stack.send(stack.event("Update", &Value::Null, false), None).await.ok();
    handing_over::moved(&stack, "other").update(json!({})).await.ok();
    world
}

#[test]
fn every_permission_of_the_schema_and_the_template_is_used() {
    let mut used = BTreeMap::<String, BTreeSet<String>>::new();
    on_virtual_time(async {
        for form in ecs_delta_tests::stack::FORMS {
            for world in [
                fail_to_create(form).await,
                adopt_and_release(form).await,
                roll_out(form).await,
                deploy(form).await,
                find_by_short_arn(form).await,
                look_before_releasing(form).await,
                keep_images(form).await,
                import_and_move().await,
                listener_lives::whole_lives().await,
            ] {
                for (handler, action) in &world.state().actions {
                    used.entry(handler.clone()).or_default().insert(action.clone());
                }
            }
        }
    });
    let unused = |granted: BTreeSet<String>, used: &BTreeSet<String>| -> Vec<String> {
        let is_implied = |action: &String| IMPLIED.iter().any(|(implied, by)| action == implied && used.contains(*by));
        granted.into_iter().filter(|action| !used.contains(action) && !is_implied(action)).collect()
    };
    for handler in ["create", "read", "update", "delete", "list"] {
        assert_eq!(unused(permissions::of_handler(handler), &used[handler]), [""; 0], "the schema's {handler} handler");
    }
    assert_eq!(unused(permissions::of_template(), &used.into_values().flatten().collect()), [""; 0], "template.yaml");
}
