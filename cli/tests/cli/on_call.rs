//! `approve`, `finish` and `abort`, for CodeDeploy's deployments and for ECS's own.

use crate::Run;
use crate::shop::*;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{self, BLUE, CANARY, CLUSTER, GREEN, LISTENER, SERVICE, holding_blue, patched};
use ecs_delta_tests::network::Fault;
use ecs_delta_tests::routing::forward;
use ecs_delta_tests::stack::{Form, Stack};
use ecs_delta_tests::world::World;
use serde_json::json;

/// Asserts the writes that it sends.
async fn order(world: &World, command: &str, writes: &[&str]) -> Run {
    let arguments = [command, "--cluster", CLUSTER, "--service", SERVICE, "--yes", "--interval", "0.1"];
    let (run, sent) = run(world, &arguments).await;
    assert_eq!(sent, writes, "{run:?}");
    run
}

/// For CodeDeploy and then for ECS: the calls that continue and that stop a deployment.
const KINDS: [(bool, &str, &str); 2] =
    [(true, "ContinueDeployment", "StopDeployment"), (false, "ContinueServiceDeployment", "StopServiceDeployment")];

async fn holding() -> (World, String) {
    let world = shop(fixtures::code_deploy()).await;
    world.add_group(holding_blue(60));
    let id = world.start_pipeline(&world.register("app:2")).unwrap();
    (world, id)
}

#[tokio::test]
async fn approve_lets_traffic_shift_once() {
    for (on_code_deploy, resume, _) in KINDS {
        let (world, id) = awaiting_approval(on_code_deploy).await;
        order(&world, "finish", &[]).await.exits(1).says(&["`ecs-delta approve` gives it"]);
        assert_eq!(world.serving(), Some(1));
        order(&world, "approve", &[resume]).await.exits(0).says(&[&format!("This lets {id}"), "--watch"]);
        assert_eq!(world.serving(), Some(2));
        let way = if on_code_deploy { "`ecs-delta finish` ends its hold" } else { "not waiting for approval" };
        order(&world, "approve", &[]).await.exits(1).says(&[way]);
    }
}

#[tokio::test]
async fn finish_ends_code_deploys_hold_and_says_that_ecs_has_no_such_call() {
    let (world, id) = holding().await;
    order(&world, "finish", &["ContinueDeployment"]).await.exits(0).says(&["gives up the quick rollback"]);
    assert_eq!((&world.deployment(&id)["status"], world.serving()), (&json!("Succeeded"), Some(2)));

    let world = shop(fixtures::blue_green()).await;
    world.start_pipeline(&world.register("app:2")).unwrap();
    order(&world, "finish", &[]).await.exits(1).says(&["bake time", "ECS has no call that ends a bake"]);
}

#[tokio::test]
async fn finish_keeps_the_old_tasks_unless_the_listener_is_seen_to_send_them_nothing() {
    let (world, _) = holding().await;
    world.deny(&["DescribeListeners"]);
    order(&world, "finish", &[]).await.exits(1).says(&["it is not known where the listener sends traffic"]);
    world.deny(&[]);
    for weights in [&[(BLUE, 1)][..], &[(BLUE, 1), (GREEN, 99)]] {
        world.call("ModifyListener", json!({ "ListenerArn": LISTENER, "DefaultActions": [forward(weights)] }));
        order(&world, "finish", &[]).await.exits(1).says(&["idle group blue", "its old tasks are kept"]);
    }
}

#[tokio::test]
async fn new_tasks_that_are_down_get_no_traffic_and_keep_their_fallback() {
    for (command, _, (world, _)) in every_call().await.into_iter().filter(|(command, ..)| *command != "abort") {
        world.service();
        world.control(json!({ "Timing": { "start": 600 } }));
        world.control(json!({ "SpotInterruption": { "cluster": CLUSTER, "service": SERVICE, "count": 1 } }));
        order(&world, command, &[]).await.exits(1).says(&["only 0 of the 1 tasks of web:2", "`ecs-delta abort`"]);
    }
}

#[tokio::test]
async fn a_pause_before_any_task_has_started_can_be_approved() {
    let world = shop(fixtures::blue_green()).await;
    let properties = json!({ "lifecycleHooks": [{ "targetType": "PAUSE", "lifecycleStages": ["PRE_SCALE_UP"] }] });
    world.call(
        "UpdateService",
        json!({ "cluster": CLUSTER, "service": SERVICE, "deploymentConfiguration": properties }),
    );
    world.start_pipeline(&world.register("app:2")).unwrap();
    order(&world, "approve", &["ContinueServiceDeployment"]).await.exits(0);
}

#[tokio::test]
async fn nothing_skips_a_canarys_wait_and_abort_takes_its_traffic_back() {
    let world = shop(fixtures::code_deploy()).await;
    world.add_group(json!({ "deploymentConfigName": CANARY }));
    world.start_pipeline(&world.register("app:2")).unwrap();
    for command in ["approve", "finish"] {
        order(&world, command, &[]).await.exits(1).says(&["green 10%", "no call that skips a timed wait"]);
    }
    order(&world, "abort", &["StopDeployment"]).await.exits(0);
    assert_eq!(world.serving(), Some(1));
}

#[tokio::test]
async fn abort_follows_the_rollback_to_its_end() {
    for (on_code_deploy, _, stop) in KINDS {
        let (world, id) = awaiting_approval(on_code_deploy).await;
        world.control(json!({ "Timing": { "drain": 1, "rollbackLink": 0.5 } }));
        let run = order(&world, "abort", &[stop]).await.exits(0).omits(&["A stack update"]);
        run.says(&[&format!("This stops {id}"), "Stopped and rolled back."]);
        let running = world.call("ListTasks", json!({ "cluster": CLUSTER }))["taskArns"].items().len();
        assert_eq!((world.serving(), running), (Some(1), 1));
        for command in ["approve", "finish", "abort"] {
            order(&world, command, &[]).await.exits(1).says(&[&format!("the deployment {id} has ended")]);
        }
    }
}

#[tokio::test]
async fn abort_says_so_when_there_is_nothing_to_go_back_to() {
    let world = instant_world().await;
    world.start_unmarked(&patched(&fixtures::rolling(), &json!({ "TaskDefinition": world.register("stuck") })));
    order(&world, "abort", &["StopServiceDeployment"])
        .await
        .exits(1)
        .says(&["No rollback candidate", "its rollback failed"]);
}

#[tokio::test]
async fn a_service_with_no_deployment_or_an_external_controller_gets_no_call() {
    let external =
        json!({ "Cluster": CLUSTER, "ServiceName": SERVICE, "DeploymentController": { "Type": "EXTERNAL" } });
    for (properties, cause) in [(fixtures::code_deploy(), "has no deployment"), (external, "no such action")] {
        let world = shop(properties).await;
        for command in ["approve", "finish", "abort"] {
            order(&world, command, &[]).await.exits(1).says(&[cause]);
        }
    }
}

/// Each command in the state for which it has a call, with that call and the deployment's id.
async fn every_call() -> Vec<(&'static str, &'static str, (World, String))> {
    let mut all = vec![("finish", "ContinueDeployment", holding().await)];
    for (on_code_deploy, resume, stop) in KINDS {
        all.push(("approve", resume, awaiting_approval(on_code_deploy).await));
        all.push(("abort", stop, awaiting_approval(on_code_deploy).await));
    }
    all
}

#[tokio::test]
async fn with_no_terminal_and_no_yes_nothing_is_written() {
    for (command, _, (world, id)) in every_call().await {
        let (run, writes) = run(&world, &[command, "--cluster", CLUSTER, "--service", SERVICE]).await;
        run.exits(1).says(&[&id, "This ", "pass --yes"]);
        assert_eq!(writes, [""; 0]);
    }
}

#[tokio::test]
async fn a_denied_call_is_named() {
    for (command, api, (world, _)) in every_call().await {
        world.deny(&[api]);
        order(&world, command, &[api]).await.exits(1).says(&[api, "AccessDenied"]).omits(&["Done"]);
    }
}

#[tokio::test]
async fn a_deployment_that_takes_the_place_of_the_one_shown_is_left_alone() {
    for (command, api, (world, id)) in every_call().await {
        world.inject(move |world, call| {
            if call.api == api {
                if id.starts_with("d-") {
                    world.call("StopDeployment", json!({ "deploymentId": id, "autoRollbackEnabled": true }));
                }
                world.start_pipeline(&world.register("app:3")).unwrap();
            }
            Fault::None
        });
        order(&world, command, &[api]).await.exits(1).omits(&["Done", "rolled back."]);
        let phase = if command == "finish" { "waiting to terminate blue" } else { "ecs-delta approve" };
        status(&world, &[]).await.exits(0).says(&["web:3", phase]);
    }
}

async fn abort_a_stacks_deployment(form: Form, on_code_deploy: bool) {
    let world = instant_world().await;
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(if on_code_deploy { fixtures::code_deploy() } else { pausing() }).await.ok();
    if on_code_deploy {
        world.add_group(patched(
            &manual_group(),
            &json!({ "blueGreenDeploymentConfiguration": { "terminateBlueInstancesOnDeploymentSuccess": null } }),
        ));
    }
    let abort = async {
        until(|| world.tag("ecs-delta:receipt").is_some_and(|receipt| receipt.contains("+id="))).await;
        let stop = if on_code_deploy { "StopDeployment" } else { "StopServiceDeployment" };
        order(&world, "abort", &[stop]).await.exits(0).says(&["A stack update started it"]);
    };
    let (answer, ()) = tokio::join!(stack.update(json!({ "TaskDefinition": world.register("app:2") })), abort);
    answer.fails(&[if on_code_deploy { "stopped by a user" } else { "a user requested a rollback" }]);
    stack.roll_back().await.ok().called(&[]);
    assert_eq!(world.serving(), Some(1));
}

#[tokio::test]
async fn aborting_a_stacks_deployment_fails_its_update_with_that_cause_and_the_rollback_succeeds() {
    let each = |form, on_code_deploy| Box::pin(abort_a_stacks_deployment(form, on_code_deploy));
    tokio::join!(
        each(Form::Custom, true),
        each(Form::Custom, false),
        each(Form::Registry, true),
        each(Form::Registry, false)
    );
}
