//! `status`, against the simulator on a loopback port.

use crate::{Folder, Run};
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::create_call;
use ecs_delta_tests::bootstrap::offline_environment;
use ecs_delta_tests::fixtures::{self, CANARY, CLUSTER, SERVICE, patched};
use ecs_delta_tests::world::World;
use serde_json::{Value, json};

/// A settled service, in a world where tasks start at once.
async fn shop(properties: Value) -> World {
    let world = World::on_loopback(None).await.with_shop();
    world.control(
        json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "hook": 0, "settle": 0, "rollbackLink": 0 } }),
    );
    world.call(
        "CreateService",
        create_call(&Properties::parse(&properties), SERVICE, &Default::default()).unwrap().input,
    );
    world
}

/// Ten simulated seconds for a task's start, at a hundred times the speed.
fn slow_down(world: &World) {
    world.control(json!({ "Timing": { "start": 10, "healthy": 10 } }));
    world.control(json!({ "Speed": 100 }));
}

async fn status(world: &World, service: &str, flags: &[&str]) -> Run {
    let folder = Folder::new();
    let mut command = folder.command(&[&["status", "--cluster", CLUSTER, "--service", service], flags].concat());
    command.envs(offline_environment(&world.endpoint));
    let first_call = world.sim.call_count();
    let run = Run::from(tokio::process::Command::from(command).output().await.unwrap());
    assert!(world.sim.calls_since(first_call).iter().all(|call| !call.write));
    run.omits(&["\x1b", "█"])
}

const WATCH: &[&str] = &["--watch", "--interval", "0.1"];

#[tokio::test]
async fn a_rollout_is_watched_to_its_end_with_only_the_lines_that_changed() {
    let world = shop(fixtures::rolling()).await;
    status(&world, SERVICE, &[]).await.exits(0).says(&[
        "shop/web (ECS controller)",
        "completed",
        "web:1 (primary): 1 of 1 running",
    ]);
    world.control(json!({ "Timing": { "start": 3 } }));
    world.start_pipeline(&world.register("app:2")).unwrap();
    let run = status(&world, SERVICE, WATCH).await.exits(0).says(&[
        "in progress",
        "web:2 (primary): 1 of 1 running",
        "completed",
    ]);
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
    status(&world, SERVICE, WATCH).await.exits(1).says(&diagnosis);
    while world.service()["deployments"].as_array().unwrap().len() > 1 {
        tokio::task::yield_now().await;
    }
    status(&world, SERVICE, &[]).await.exits(1).says(&diagnosis).says(&["web:1 (primary): 1 of 1 running"]);
}

#[tokio::test]
async fn a_canary_shows_its_share_of_traffic() {
    let world = shop(fixtures::code_deploy()).await;
    status(&world, SERVICE, &[]).await.exits(0).says(&["steady; no deployment"]);
    world.add_group(json!({ "deploymentConfigName": CANARY }));
    let id = world.start_pipeline(&world.register("app:2")).unwrap();
    status(&world, SERVICE, &[])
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
    let run = status(&world, SERVICE, WATCH).await.exits(1);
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
    status(&world, SERVICE, WATCH).await.exits(1).says(&["web:2 failed", "exited 1", "CodeDeploy deployment d-"]);
}

#[tokio::test]
async fn a_blue_green_deployment_of_ecs_shows_its_stage_and_traffic() {
    let world = shop(fixtures::blue_green()).await;
    world.start_pipeline(&world.register("app:2")).unwrap();
    status(&world, SERVICE, &[]).await.exits(0).says(&["in progress: bake time", "blue 0%, green 100%"]);
}

#[tokio::test]
async fn a_missing_service_or_permission_is_named_and_details_are_optional() {
    let world = shop(fixtures::rolling()).await;
    status(&world, "api", &[]).await.exits(1).says(&["there is no service api in the cluster shop"]);
    world.deny(&["ListServiceDeployments", "DescribeServiceDeployments", "ListTasks"]);
    status(&world, SERVICE, &[]).await.exits(0).says(&["completed"]);
    world.deny(&["DescribeServices"]);
    status(&world, SERVICE, &[]).await.exits(1).says(&["DescribeServices failed with AccessDenied"]);
}
