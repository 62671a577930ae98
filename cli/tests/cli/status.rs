//! What `status` says of deployments.

use crate::shop::*;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{self, CANARY, CLUSTER, SERVICE, patched};
use ecs_delta_tests::stack::{Form, Stack};
use ecs_delta_tests::world::World;
use serde_json::{Value, json};

const STACK: &str = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1";

#[tokio::test]
async fn a_rollout_is_watched_to_its_end_with_only_the_lines_that_changed() {
    let world = shop(fixtures::rolling()).await;
    status(&world, &[]).await.exits(0).says(&[
        "shop/web (ECS controller)",
        "completed",
        "web:1 (primary): 1 of 1 running",
    ]);
    world.control(json!({ "Timing": { "start": 3 } }));
    world.start_pipeline(&world.register("app:2")).unwrap();
    let run =
        status(&world, WATCH).await.exits(0).says(&["in progress", "web:2 (primary): 1 of 1 running", "completed"]);
    assert_eq!(run.out.matches("shop/web").count(), 1, "{}", run.out);
}

#[tokio::test]
async fn a_service_that_rolled_back_looks_stable_and_is_a_failure() {
    let breaker =
        json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } } });
    let world = shop(patched(&fixtures::rolling(), &breaker)).await;
    slow_down(&world);
    world.start_pipeline(&world.register("app:oom")).unwrap();
    let diagnosis = ["web:2 failed", "exited 137 (OutOfMemoryError); logs /ecs/web app/app/", "circuit breaker"];
    status(&world, WATCH).await.exits(1).says(&diagnosis);
    while world.service()["deployments"].as_array().unwrap().len() > 1 {
        tokio::task::yield_now().await;
    }
    status(&world, &[]).await.exits(1).says(&diagnosis).says(&["web:1 (primary): 1 of 1 running"]);
}

#[tokio::test]
async fn a_canary_shows_its_share_of_traffic() {
    let world = shop(fixtures::code_deploy()).await;
    status(&world, &[]).await.exits(0).says(&["steady; no deployment"]);
    world.add_group(json!({ "deploymentConfigName": CANARY }));
    let id = world.start_pipeline(&world.register("app:2")).unwrap();
    status(&world, &[])
        .await
        .exits(0)
        .says(&[&id, "in progress: AllowTraffic", "blue 90%, green 10%"])
        .omits(&["hook"]);
}

#[tokio::test]
async fn a_failed_hook_is_found_after_its_task_set_is_gone() {
    let world = shop(fixtures::code_deploy()).await;
    world.add_group(json!({}));
    let properties = json!({
        "TaskDefinition": world.register("app:2"),
        "LoadBalancerInfo": { "ContainerName": "app", "ContainerPort": 80 },
    });
    let appspec = json!({
        "version": "0.0",
        "Resources": [{ "TargetService": { "Type": "AWS::ECS::Service", "Properties": properties } }],
        "Hooks": [{ "BeforeAllowTraffic": "failing-test" }],
    });
    let revision = json!({ "revisionType": "AppSpecContent", "appSpecContent": { "content": appspec.to_string() } });
    world.call(
        "CreateDeployment",
        json!({ "applicationName": "shop", "deploymentGroupName": SERVICE, "revision": revision }),
    );
    let run = status(&world, WATCH).await.exits(1);
    run.says(&["BeforeAllowTraffic: failed", "The BeforeAllowTraffic hook failed", "rolled back"])
        .omits(&["AfterInstall"]);
}

#[tokio::test]
async fn green_tasks_that_crash_are_diagnosed_while_code_deploy_still_waits() {
    let world = shop(fixtures::code_deploy()).await;
    world.add_group(json!({}));
    world.control(json!({ "Timing": { "start": 10, "healthy": 10 } }));
    world.control(json!({ "Speed": 500 }));
    world.start_pipeline(&world.register("app:crash")).unwrap();
    status(&world, WATCH).await.exits(1).says(&["web:2 failed", "exited 1", "CodeDeploy deployment d-"]);
}

#[tokio::test]
async fn a_blue_green_deployment_of_ecs_shows_its_stage_and_traffic() {
    let world = shop(fixtures::blue_green()).await;
    world.start_pipeline(&world.register("app:2")).unwrap();
    status(&world, &[]).await.exits(0).says(&["in progress: bake time", "blue 0%, green 100%"]);
}

#[tokio::test]
async fn a_missing_service_or_permission_is_named_and_details_are_optional() {
    let world = shop(fixtures::rolling()).await;
    status_with(&world, &["--cluster", CLUSTER, "--service", "api"])
        .await
        .exits(1)
        .says(&["there is no service api in the cluster shop"]);
    world.deny(&["ListServiceDeployments", "DescribeServiceDeployments", "ListTasks"]);
    status(&world, &[]).await.exits(0).says(&["completed"]);
    world.deny(&["DescribeServices"]);
    status(&world, &[]).await.exits(1).says(&["DescribeServices failed with AccessDenied"]);
}

#[tokio::test]
async fn images_and_the_start_are_shown_in_text_and_in_json() {
    let (world, id) = awaiting_approval(true).await;
    let run = status(&world, &[]).await.exits(0).says(&["web:1 app: app:1", "web:2 app: app:2", "began      20"]);
    let shown: Value = serde_json::from_str(&status(&world, &["--json"]).await.exits(0).out).unwrap();
    let service = &shown["services"][0];
    assert_eq!(
        [&service["deployment"], &service["state"], &service["ok"]],
        [&json!(id), &json!("running"), &json!(true)]
    );
    let new = service["tasks"].items().iter().find(|it| it["isPrimary"] == false).unwrap();
    assert_eq!((&new["images"], &new["running"]), (&json!({ "app": "app:2" }), &json!(1)));
    assert!(run.out.contains(service["began"].as_str().unwrap()));
}

#[tokio::test]
async fn an_awaited_approval_comes_with_its_command_and_the_limit_that_ends_it() {
    let command = "`ecs-delta approve --cluster shop --service web`. In 600 minutes";
    for (on_code_deploy, limit) in [(true, "the deployment group stops"), (false, "the hook times out")] {
        status(&awaiting_approval(on_code_deploy).await.0, &[])
            .await
            .exits(0)
            .says(&[command, limit])
            .omits(&["stack"]);
    }

    let world = instant_world().await;
    let mut stack = Stack::new(&world, Form::Custom, "shop");
    stack.create(patched(&fixtures::code_deploy(), &json!({ "Rollout": { "TimeoutMinutes": 20 } }))).await.ok();
    world.add_group(patched(
        &manual_group(),
        &json!({ "blueGreenDeploymentConfiguration": { "terminateBlueInstancesOnDeploymentSuccess": null } }),
    ));
    let template =
        json!({ "Resources": { "Service": { "Type": "Custom::EcsService", "Properties": stack.properties } } });
    let contents = json!({
        "id": stack.id, "template": template.to_string(), "resources": [["Service", "Custom::EcsService", stack.physical_id]],
    });
    let looks = async {
        until(|| world.tag("ecs-delta:receipt").is_some_and(|receipt| receipt.contains("+id=d-"))).await;
        world.control(json!({ "StackContents": contents }));
        status(&world, &[]).await.says(&["minutes the stack's update gives up"]).omits(&["600 minutes", "55 minutes"]);
        world.deny(&["GetTemplate"]);
        status(&world, &[]).await.says(&["minutes the deployment group stops", "may give up sooner"]);
    };
    tokio::select! {
        answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })) => panic!("{}", answer.message),
        () = looks => {}
    }
}

fn stop(world: &World, id: &str) {
    match id.starts_with("d-") {
        true => world.call("StopDeployment", json!({ "deploymentId": id, "autoRollbackEnabled": true })),
        false => {
            let arn = &world.service()["currentServiceDeployment"];
            world.call("StopServiceDeployment", json!({ "serviceDeploymentArn": arn, "stopType": "ROLLBACK" }))
        }
    };
}

#[tokio::test]
async fn after_a_rollback_a_stop_still_has_its_cause() {
    let world = shop(fixtures::code_deploy()).await;
    world.add_group(json!({}));
    slow_down(&world);
    let id = world.start_pipeline(&world.register("app:oom")).unwrap();
    let stopped = json!({ "cluster": CLUSTER, "serviceName": SERVICE, "desiredStatus": "STOPPED" });
    until(|| world.call("ListTasks", stopped.clone())["taskArns"].items().len() > 1).await;
    stop(&world, &id);
    until(|| world.service()["taskSets"].items().len() == 1).await;
    status(&world, &[]).await.exits(1).says(&["web:2 failed", "OutOfMemoryError", "rolled back"]).omits(&["approv"]);

    for (on_code_deploy, cause) in
        [(true, "for an approval that did not come"), (false, "before anybody had approved it")]
    {
        let (world, id) = awaiting_approval(on_code_deploy).await;
        stop(&world, &id);
        status(&world, &[]).await.exits(1).says(&[cause]);
    }
}

/// Runs `action` just before the command's nth look at a service.
fn at_look(world: &World, nth: usize, action: impl Fn(&World) + Send + 'static) {
    let mut looks = 0;
    world.inject(move |world, call| {
        looks += usize::from(call.api == "DescribeServices");
        if call.api == "DescribeServices" && looks == nth {
            action(world);
        }
        ecs_delta_tests::network::Fault::None
    });
}

#[tokio::test]
async fn a_watch_that_starts_early_waits_for_the_next_deployment() {
    let next = [WATCH, &["--next"]].concat();
    let breaker =
        json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } } });
    let world = shop(patched(&fixtures::rolling(), &breaker)).await;
    slow_down(&world);
    at_look(&world, 7, |world| drop(world.start_pipeline(&world.register("app:crash"))));
    status(&world, &next)
        .await
        .exits(1)
        .says(&["Waiting for a deployment of shop/web.", "web:2 failed"])
        .omits(&["completed"]);

    let world = shop(fixtures::code_deploy()).await;
    world.add_group(json!({}));
    for revision in ["web:2", "web:3"] {
        at_look(&world, 7, |world| drop(world.start_pipeline(&world.register("app:next"))));
        status(&world, &next).await.exits(0).says(&["Waiting for", &format!("{revision} (primary)"), "completed"]);
    }
    // While it only waits, it has no use for the listener.
    let first = world.sim.call_count();
    at_look(&world, 12, |world| drop(world.start_pipeline(&world.register("app:next"))));
    status(&world, &next).await.exits(0);
    let calls = world.sim.calls_since(first);
    let waiting = calls.iter().take_while(|call| call.api != "CreateDeployment");
    assert_eq!(waiting.filter(|call| call.api == "DescribeListeners").count(), 1);
    // One that starts just late follows the deployment that is under way.
    world.control(json!({ "Timing": { "start": 3 } }));
    world.start_pipeline(&world.register("app:5"));
    status(&world, &next).await.exits(0).says(&["web:5 (primary)"]);
}

/// `web` in the root stack as the native type, and `api` in a nested one as ours.
async fn two_services() -> World {
    let world = shop(fixtures::rolling()).await;
    let api = world.start_unmarked(&patched(&fixtures::rolling(), &json!({ "ServiceName": "api" })));
    let (web, nested) = (format!("{}|shop", world.service()["serviceArn"].text()), STACK.replace("shop", "inner"));
    let resources = json!([
        ["Web", "AWS::ECS::Service", web],
        ["Inner", "AWS::CloudFormation::Stack", nested],
        ["Queue", "AWS::SQS::Queue", "q"]
    ]);
    world.control(json!({ "StackContents": { "id": STACK, "resources": resources } }));
    world.control(json!({ "StackContents": { "id": nested, "resources": [["Api", "Custom::EcsService", api]] } }));
    world
}

#[tokio::test]
async fn a_stack_shows_all_its_services_and_fails_if_one_does() {
    let world = two_services().await;
    status_with(&world, &["--stack", "shop"]).await.exits(0).says(&["shop/web", "shop/api"]);
    world.control(json!({ "Timing": { "start": 600 } }));
    stop(&world, &world.start_pipeline(&world.register("app:2")).unwrap());
    let shown: Value =
        serde_json::from_str(&status_with(&world, &["--stack", "shop", "--json"]).await.exits(1).out).unwrap();
    let verdicts: Value = shown["services"].items().iter().map(|it| json!([it["service"], it["ok"]])).collect();
    assert_eq!(verdicts, json!([["web", false], ["api", true]]));

    status_with(&world, &["--stack", "nowhere"]).await.exits(1).says(&["cannot read the stack nowhere"]);
    world.control(json!({ "StackContents": { "id": STACK, "resources": [] } }));
    status_with(&world, &["--stack", "shop"]).await.exits(1).says(&["has no ECS service"]);
}

#[tokio::test]
async fn a_watch_of_a_stack_goes_on_while_the_stack_may_deploy_another_service() {
    let world = two_services().await;
    let set = |world: &World, status: &str| drop(world.control(json!({ "Stack": { "id": STACK, "status": status } })));
    set(&world, "UPDATE_IN_PROGRESS");
    let mut asked = 0;
    world.inject(move |world, call| {
        asked += usize::from(call.api == "DescribeStacks");
        if call.api == "DescribeStacks" && asked == 2 {
            world.start_pipeline(&world.register("app:2"));
        } else if call.api == "DescribeStacks" && asked == 5 {
            world.call("UpdateService", json!({ "cluster": CLUSTER, "service": "api", "taskDefinition": "web:2" }));
        } else if call.api == "DescribeStacks" && asked > 5 {
            set(world, "UPDATE_COMPLETE");
        }
        ecs_delta_tests::network::Fault::None
    });
    let run = status_with(&world, &[&["--stack", "shop", "--next"], WATCH].concat()).await.exits(0);
    run.says(&["shop/web tasks      web:2 (primary)", "shop/api tasks      web:2 (primary)"]);
}

#[tokio::test]
async fn a_watch_of_a_stack_ends_with_an_update_that_deploys_nothing() {
    for (ending, code) in [("UPDATE_COMPLETE", 0), ("UPDATE_ROLLBACK_COMPLETE", 1)] {
        let world = two_services().await;
        world.control(json!({ "Stack": { "id": STACK, "status": "UPDATE_ROLLBACK_COMPLETE" } }));
        at_look(&world, 9, move |world| {
            world.control(json!({ "Stack": { "id": STACK, "status": ending, "updated": "2026-02-01T00:00:00Z" } }));
        });
        status_with(&world, &[&["--stack", "shop", "--next"], WATCH].concat()).await.exits(code).says(&["Waiting for"]);
    }
}

#[tokio::test]
async fn a_printed_command_keeps_the_callers_region() {
    let (world, _) = awaiting_approval(true).await;
    status(&world, &["--region", "us-east-1"]).await.says(&["--service web --region us-east-1`"]);
}
