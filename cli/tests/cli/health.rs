//! What `status` says of a service whose deployment went well.

use crate::shop::*;
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{self, BLUE, CLUSTER, LISTENER, SERVICE, holding_blue, patched};
use ecs_delta_tests::routing::{self, forward};
use ecs_delta_tests::world::World;
use serde_json::{Value, json};

fn stopped_tasks(world: &World) -> Vec<Value> {
    let input = json!({ "cluster": CLUSTER, "serviceName": SERVICE, "desiredStatus": "STOPPED" });
    world.call("ListTasks", input)["taskArns"].items().to_vec()
}

/// Something that the image needs has gone, and its tasks are replaced.
fn fall_ill(world: &World, image: &str, behaviour: &str) {
    world.control(json!({ "Timing": { "start": 0.2 } }));
    world.control(json!({ "Image": { "image": image, "behaviour": behaviour } }));
    world.control(json!({ "SpotInterruption": { "cluster": CLUSTER, "service": SERVICE, "count": 4 } }));
}

#[tokio::test]
async fn tasks_that_keep_dying_after_a_good_release_are_diagnosed() {
    for (properties, image) in
        [(fixtures::rolling(), "app:2"), (fixtures::code_deploy(), "app:2"), (fixtures::code_deploy(), "app:1")]
    {
        let world = shop(patched(&properties, &json!({ "DesiredCount": 4 }))).await;
        if !properties["DeploymentController"].is_null() {
            world.add_group(json!({}));
        }
        if image == "app:2" {
            world.start_pipeline(&world.register(image)).unwrap();
        }
        status(&world, &[]).await.exits(0).omits(&["unhealthy"]);
        let before = stopped_tasks(&world).len();
        fall_ill(&world, image, "oom");
        until(|| stopped_tasks(&world).len() >= before + 8).await;
        status(&world, &[]).await.exits(1).says(&["but the service is unhealthy", "0 of 4 tasks", "OutOfMemoryError"]);
    }
}

#[tokio::test]
async fn no_running_task_is_a_fault_and_one_replacement_that_is_starting_is_none() {
    let world = shop(patched(&fixtures::rolling(), &json!({ "DesiredCount": 2 }))).await;
    world.service();
    world.control(json!({ "Timing": { "start": 600 } }));
    let interrupt = |count| {
        world.control(json!({ "SpotInterruption": { "cluster": CLUSTER, "service": SERVICE, "count": count } }))
    };
    interrupt(1);
    status(&world, &[]).await.exits(0).says(&["1 of 2 running, 1 pending"]);
    interrupt(2);
    status(&world, &[]).await.exits(1).says(&["0 of 2 tasks of web:1 are running"]);

    let world = shop(fixtures::rolling()).await;
    fall_ill(&world, "app:1", "unplaceable");
    status(&world, &[]).await.exits(1).says(&["0 of 1 tasks", "unable to"]);
}

#[tokio::test]
async fn a_dead_containers_last_lines_are_shown_and_cannot_steer_the_terminal() {
    let world = shop(fixtures::rolling()).await;
    fall_ill(&world, "app:1", "crash");
    until(|| stopped_tasks(&world).len() > 2).await;
    world.control(json!({ "Image": { "image": "app:1", "behaviour": "stuck" } }));
    let tasks = json!({ "cluster": CLUSTER, "serviceName": SERVICE });
    let all = [world.call("ListTasks", tasks)["taskArns"].items(), &stopped_tasks(&world)].concat();
    status(&world, &[]).await.exits(1).says(&["exited 1"]).omits(&["\nlog "]);

    world.call("CreateLogGroup", json!({ "logGroupName": "/ecs/web" }));
    let lines =
        (1..=12).map(|number| format!("line {number}.")).chain(["\x1b]0;title\x07 \u{202e}panic\r\nat main".into()]);
    let events: Value = lines.map(|message| json!({ "timestamp": 1, "message": message })).collect();
    for task in all {
        let stream =
            json!({ "logGroupName": "/ecs/web", "logStreamName": format!("app/app/{}", name_of(task.text())) });
        world.sim.call("test", "CreateLogStream", stream.clone()).ok();
        world.call("PutLogEvents", patched(&stream, &json!({ "logEvents": events })));
    }
    for flags in [&[][..], &["--json"]] {
        let run = status(&world, flags).await.exits(1).says(&["line 5.", "u{202e}panic", "at main"]);
        run.omits(&["line 4.", "\x07", "\u{202e}", "\r"]);
    }
    world.deny(&["GetLogEvents"]);
    status(&world, &[]).await.exits(1).says(&["exited 1"]).omits(&["line 5."]);
}

#[tokio::test]
async fn a_listener_on_the_idle_group_is_a_fault_under_code_deploy() {
    for hold in [0, 60] {
        let world = shop(fixtures::code_deploy()).await;
        world.add_group(holding_blue(hold));
        world.start_pipeline(&world.register("app:2")).unwrap();
        status(&world, &[]).await.exits(0).says(&["green 100%"]);
        world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE } }));
        let run = status(&world, &[]).await.exits(1).omits(&["green 100%"]);
        run.says(&["on the idle group blue", "the live tasks are in green", &format!("Point the listener {LISTENER}")]);
    }
}

#[tokio::test]
async fn a_rule_on_the_idle_group_is_a_fault_under_ecs_blue_green() {
    let world = instant_world().await;
    let rule = world.create_by_hand(&routing::rule(&world.create_by_hand(&routing::listener())));
    let mut properties = fixtures::blue_green();
    properties["LoadBalancers"][0]["AdvancedConfiguration"]["ProductionListenerRule"] = rule.as_str().into();
    properties["DeploymentConfiguration"]["BakeTimeInMinutes"] = 0.into();
    world.start_unmarked(&properties);
    world.start_pipeline(&world.register("app:2")).unwrap();
    status(&world, &[]).await.exits(0).says(&["completed"]);
    world.call("ModifyRule", json!({ "RuleArn": rule, "Actions": [forward(&[(BLUE, 1)])] }));
    status(&world, &[]).await.exits(1).says(&["on the idle group blue", &rule]);
}
