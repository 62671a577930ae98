//! From the task failure that crosses the threshold to FAILED.

use crate::{explain, mean, table};
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{self, CLUSTER, SERVICE, patched};
use ecs_delta_tests::stack::FORMS;
use ecs_delta_tests::world::on_virtual_time;
use fastrand::Rng;
use serde_json::{Value, json};

const RELEASES: u64 = 100;
/// The default `Rollout.MaxFailedTasks` of a service with up to ten tasks.
const THRESHOLD: usize = 5;

pub fn run(first_seed: u64) {
    let title = "From the fifth failed task to FAILED, less CodeDeploy's stop and rollback (simulated; both forms)";
    table(title, &["Releases", "Mean", "Worst"]);
    for (name, properties) in [
        ("rolling", fixtures::rolling()),
        ("ECS blue/green", fixtures::blue_green()),
        ("CodeDeploy", fixtures::code_deploy()),
    ] {
        let delays: Vec<Seconds> =
            (first_seed..first_seed + RELEASES).map(|seed| on_virtual_time(fail(&properties, seed))).collect();
        let worst = delays.iter().copied().fold(0.0, f64::max);
        println!("| {RELEASES} {name} | {:.1} s | {worst:.1} s |", mean(delays));
    }
}

async fn fail(properties: &Value, seed: u64) -> Seconds {
    let rng = &mut Rng::with_seed(seed);
    let properties = patched(properties, &json!({ "DesiredCount": rng.u8(1..=8) }));
    let (world, mut stack) = fixtures::running(FORMS[seed as usize % 2], properties).await;
    world.control(json!({ "Timing": { "start": 10.0 + rng.f64() * 110.0, "healthy": 10.0 + rng.f64() * 50.0 } }));
    let (image, cause) =
        rng.choice([("crash", "exited 1"), ("oom", "OutOfMemoryError"), ("missing", "CannotPull")]).unwrap();
    let revision = world.register(image);
    let answer = stack.update(json!({ "TaskDefinition": revision })).await.fails(&[cause]);
    explain(&format!("{:?} seed {seed}", stack.form), &answer.calls);

    let tasks = world.control(json!({ "Tasks": { "cluster": CLUSTER, "service": SERVICE } }));
    let failed = tasks.items().iter().filter(|task| task["taskDefinitionArn"] == revision.as_str());
    let mut failures: Vec<Seconds> = failed.filter_map(|task| task["stoppingAt"].as_f64()).collect();
    failures.sort_by(f64::total_cmp);
    let stop = answer.calls.iter().find(|call| call.api == "StopDeployment");
    let unwinding = stop.map_or(0.0, |stop| world.latest_rollout().1 - stop.at);
    answer.ended - failures[THRESHOLD - 1] - unwinding
}
