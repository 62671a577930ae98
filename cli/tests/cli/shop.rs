//! A service in the simulator on a loopback port, and the commands that are run against it.

use crate::{Folder, Run};
use ecs_delta_handler::clock::sleep;
use ecs_delta_tests::bootstrap::offline_environment;
use ecs_delta_tests::fixtures::{self, CLUSTER, SERVICE, holding_blue, patched};
use ecs_delta_tests::world::World;
use serde_json::{Value, json};

pub const WATCH: &[&str] = &["--watch", "--interval", "0.1"];

/// A world where tasks start at once.
pub async fn instant_world() -> World {
    let world = World::on_loopback(None).await.with_shop();
    world.control(
        json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "hook": 0, "settle": 0, "rollbackLink": 0 } }),
    );
    world
}

/// A settled service.
pub async fn shop(properties: Value) -> World {
    let world = instant_world().await;
    world.start_unmarked(&properties);
    world
}

/// Ten simulated seconds for a task's start, at a hundred times the speed.
pub fn slow_down(world: &World) {
    world.control(json!({ "Timing": { "start": 10, "healthy": 10 } }));
    world.control(json!({ "Speed": 100 }));
}

/// A deployment group that waits ten hours for a person, and then holds blue for an hour.
pub fn manual_group() -> Value {
    let ready = json!({ "actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": 600 });
    patched(&holding_blue(60), &json!({ "blueGreenDeploymentConfiguration": { "deploymentReadyOption": ready } }))
}

/// ECS's own blue/green, which waits ten hours for a person before it shifts traffic.
pub fn pausing() -> Value {
    let timeout = json!({ "TimeoutInMinutes": 600, "Action": "ROLLBACK" });
    let hook = json!({ "TargetType": "PAUSE", "LifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"], "TimeoutConfiguration": timeout });
    patched(&fixtures::blue_green(), &json!({ "DeploymentConfiguration": { "LifecycleHooks": [hook] } }))
}

/// A pipeline's release of `web:2` waits for a person, under CodeDeploy or under ECS. With its id.
pub async fn awaiting_approval(on_code_deploy: bool) -> (World, String) {
    let world = shop(if on_code_deploy { fixtures::code_deploy() } else { pausing() }).await;
    if on_code_deploy {
        world.add_group(manual_group());
    }
    let id = world.start_pipeline(&world.register("app:2")).unwrap();
    (world, id)
}

pub async fn until(is_so: impl Fn() -> bool) {
    for _ in 0..6000 {
        if is_so() {
            return;
        }
        sleep(0.01).await;
    }
    panic!("it did not come about in a minute");
}

/// With the names of the writes that the command sent, refused ones too.
pub async fn run(world: &World, arguments: &[&str]) -> (Run, Vec<String>) {
    let folder = Folder::new();
    let mut command = folder.command(arguments);
    command.envs(offline_environment(&world.endpoint));
    let first_call = world.sim.call_count();
    let run = Run::from(tokio::process::Command::from(command).output().await.unwrap());
    let own = world.sim.calls_since(first_call).into_iter().filter(|call| call.write && call.caller == "handler");
    (run.omits(&["\x1b", "█"]), own.map(|call| call.api).collect())
}

pub async fn status_with(world: &World, flags: &[&str]) -> Run {
    let (run, writes) = run(world, &[&["status"], flags].concat()).await;
    assert_eq!(writes, [""; 0]);
    run
}

pub async fn status(world: &World, flags: &[&str]) -> Run {
    status_with(world, &[&["--cluster", CLUSTER, "--service", SERVICE], flags].concat()).await
}
