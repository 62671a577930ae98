//! `make demo`: plays the scenarios through the real `bootstrap` and the simulator, on loopback.

use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{CLUSTER, SERVICE, rolling};
use ecs_delta_tests::routing::{self, certificate, created, path};
use ecs_delta_tests::scenario::{self, Step};
use ecs_delta_tests::shared_definition::{PLACEHOLDER, keeping};
use ecs_delta_tests::stack::{Answer, Form, Stack, appspec, essence};
use ecs_delta_tests::world::World;
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("ecs-delta's real Lambda binary, against a simulated ECS and CodeDeploy at 60 times their speed.");
    println!("Nothing here reaches AWS.");
    for scenario in scenario::all() {
        let world = stage(&scenario.title).await;
        let narrate = |step: &Step, before: &Value, edit: &Value, answer: &Answer| {
            if let Some(count) = step.autoscaled {
                println!("   (an autoscaler has set the count to {count})");
            }
            report(&world, before, edit, answer);
        };
        scenario.play(&world, Form::Custom, narrate).await;

        if scenario.controller == "CODE_DEPLOY" && scenario.steps.iter().all(|step| step.deployments == 0) {
            let resent =
                json!({ "cluster": CLUSTER, "service": SERVICE, "desiredCount": 2, "taskDefinition": "web:1" });
            let refusal = world.sim.call("demo", "UpdateService", resent).expect_err("ECS refuses the task definition");
            println!("   Had the unchanged task definition gone along: {}", refusal.message);
        }
    }
    share_a_task_definition().await;
    edit_a_listener().await;
    println!("\nEvery story went as expected.");
}

async fn stage(title: &str) -> World {
    println!("\n== {title}");
    let world = World::on_loopback(None).await.with_shop();
    world.control(json!({ "Speed": 60 }));
    world.start_bootstrap(Vec::new()).await;
    world
}

async fn share_a_task_definition() {
    let world = stage("A pipeline owns the image, and the template the rest (KeepLiveImages)").await;
    let mut stack = Stack::new(&world, Form::Custom, "shop");
    stack.create(keeping(&rolling(), &world.register_template(512))).await.ok();
    println!("   (a pipeline is shipping shop/web:7 as {})", brief(&world.start_release(7).into()));
    println!("   (the template raises the memory from 512 to 1024, and still says {PLACEHOLDER})");
    let (before, edit) = (stack.properties.clone(), json!({ "TaskDefinition": world.register_template(1024) }));
    report(&world, &before, &edit, &stack.update(edit.clone()).await.ok());
    let (release, memory) = world.running_release();
    println!("   running  shop/web:{release} with {memory} MiB");
    assert_eq!((release, memory), (7, 1024));
}

async fn edit_a_listener() {
    let world = stage("A listener and its rule are edited after a release (Custom::EcsListener)").await;
    world.control(json!({ "Speed": 600 }));
    let listener = created(&world, routing::listener()).await;
    let rule = created(&world, routing::rule(&listener.physical_id)).await;
    world.start_code_deploy_behind(&listener.physical_id);
    let release = world.start_pipeline(&world.register("app:2")).expect("the release is accepted");
    while world.deployment(&release)["completeTime"].is_null() {
        ecs_delta_handler::clock::sleep(0.1).await;
    }
    println!("   (a release has swapped to green, and the template still says blue)");
    let edits = [json!({ "Certificates": certificate("renewed") }), json!({ "Conditions": path("/v2/*") })];
    for (mut stack, edit) in [listener, rule].into_iter().zip(edits) {
        let before = stack.properties.clone();
        let answer = stack.update(edit.clone()).await.ok();
        report_calls(&before, &edit, &answer);
        let weights = world.weights(&stack.physical_id);
        println!("   outcome  {}, weights {weights}", answer.status);
        assert_eq!(weights, json!({ "blue": 0, "green": 100 }));
    }
}

fn report_calls(before: &Value, edit: &Value, answer: &Answer) {
    let shown = |value: &Value| if value.is_null() { "(absent)".into() } else { brief(value) };
    for (name, value) in edit.as_object().into_iter().flatten() {
        println!("   edit     {name}: {} -> {}", shown(&before[name]), shown(value));
    }
    for call in answer.calls.iter().filter(|call| call.write) {
        match essence(call) {
            None => println!("   sent     {} (bookkeeping: what a rollback would restore)", call.api),
            Some(_) if call.api == "CreateDeployment" => {
                println!(
                    "   sent     CreateDeployment, AppSpec {}",
                    brief(&appspec(&call.input)["Resources"][0]["TargetService"]["Properties"])
                );
            }
            Some(_) if call.api == "RegisterTaskDefinition" => {
                println!("   sent     {} {}", call.api, brief(&call.output["taskDefinition"]["taskDefinitionArn"]));
            }
            Some(write) => println!("   sent     {} {}", call.api, brief(&write[&call.api])),
        }
    }
    if !answer.calls.iter().any(|call| call.write) {
        println!("   sent     nothing");
    }
}

fn report(world: &World, before: &Value, edit: &Value, answer: &Answer) {
    report_calls(before, edit, answer);
    let service = world.service();
    let same = if answer.physical_id == service["serviceArn"].text() { "same ARN" } else { "another ARN" };
    let running = format!(
        "{} of {} tasks running {}",
        service["runningCount"],
        service["desiredCount"],
        brief(&world.primary()["taskDefinition"])
    );
    println!("   outcome  {}, {same}, {running} {}", answer.status, answer.message);
}

fn brief(value: &Value) -> String {
    value.to_string().replace("arn:aws:ecs:us-east-1:123456789012:task-definition/", "")
}
