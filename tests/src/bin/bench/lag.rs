//! From a rollout's end to our answer, against a model of the peer's fixed 15 s poll.

use crate::{explain, mean, table};
use ecs_delta_handler::clock::{MINUTE, Seconds};
use ecs_delta_tests::fixtures::{self, CANARY, holding_blue, patched};
use ecs_delta_tests::stack::{FORMS, Form};
use ecs_delta_tests::world::on_virtual_time;
use fastrand::Rng;
use serde_json::{Value, json};

const KINDS: [&str; 3] = ["rolling", "canary", "all-at-once"];
const ROLLOUTS_OF_A_KIND: usize = 100;
const BASELINE_POLL: Seconds = 15.0;

#[derive(Clone, Copy)]
struct Sample {
    minutes: f64,
    lag: Seconds,
    reads: f64,
    /// Those that only count failed tasks.
    task_reads: f64,
    /// How long Lambda ran.
    billed: Seconds,
    baseline_lag: Seconds,
    baseline_reads: f64,
}

pub fn run(first_seed: u64) {
    let columns = [
        "Form",
        "Rollouts",
        "Mean length",
        "Lag",
        "Model's lag",
        "Reads",
        "Of them, of tasks",
        "Model's reads",
        "Lambda time",
    ];
    table("Lag from a rollout's end to the answer (simulated; means)", &columns);
    for form in FORMS {
        let mut all = Vec::new();
        for kind in KINDS {
            let samples = (first_seed..).map(|seed| on_virtual_time(roll_out(form, kind, seed)));
            let samples: Vec<Sample> =
                samples.filter(|sample| (1.0..=30.0).contains(&sample.minutes)).take(ROLLOUTS_OF_A_KIND).collect();
            report(form, kind, &samples);
            all.extend(samples);
        }
        report(form, "all", &all);
    }
}

fn report(form: Form, kind: &str, samples: &[Sample]) {
    let of = |figure: fn(&Sample) -> f64| mean(samples.iter().map(figure));
    let (lag, baseline_lag) = (of(|sample| sample.lag), of(|sample| sample.baseline_lag));
    let (reads, baseline_reads) = (of(|sample| sample.reads), of(|sample| sample.baseline_reads));
    println!(
        "| {form:?} | {} {kind} | {:.1} min | {lag:.2} s | {baseline_lag:.2} s | {reads:.1} | {:.1} | \
         {baseline_reads:.1} | {:.0} s |",
        samples.len(),
        of(|sample| sample.minutes),
        of(|sample| sample.task_reads),
        of(|sample| sample.billed),
    );
}

fn service_and_group(rng: &mut Rng, kind: &str) -> (Value, Value) {
    let count = json!({ "DesiredCount": rng.u8(1..=12) });
    let hold = holding_blue(rng.choice([0, 0, 5, 10, 15]).unwrap());
    match kind {
        "rolling" => {
            let (least, most) = rng.choice([(100, 200), (100, 200), (50, 100), (50, 150)]).unwrap();
            let pace = json!({ "DeploymentConfiguration": { "MinimumHealthyPercent": least, "MaximumPercent": most } });
            let properties =
                patched(&patched(&fixtures::rolling(), &count), &json!({ "LoadBalancers": fixtures::balancer(80) }));
            (if count["DesiredCount"] == 1 { properties } else { patched(&properties, &pace) }, json!({}))
        }
        "canary" => {
            let config = rng.choice([CANARY, "CodeDeployDefault.ECSCanary10Percent15Minutes"]);
            (patched(&fixtures::code_deploy(), &count), patched(&hold, &json!({ "deploymentConfigName": config })))
        }
        _ => (patched(&fixtures::code_deploy(), &count), hold),
    }
}

async fn roll_out(form: Form, kind: &str, seed: u64) -> Sample {
    let rng = &mut Rng::with_seed(seed);
    let (properties, group) = service_and_group(rng, kind);
    let (world, mut stack) = fixtures::running_with_group(form, properties, group).await;
    let mut between = |least: f64, most: f64| least + rng.f64() * (most - least);
    world.control(json!({ "Timing": {
        "start": between(15.0, 150.0),
        "healthy": between(10.0, 150.0),
        "drain": between(5.0, 300.0),
        "settle": between(5.0, 20.0),
    }}));
    world.quiesce().await;
    world.state().billed = 0.0;
    let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
    world.quiesce().await;
    explain(&format!("{form:?} {kind} seed {seed}"), &answer.calls);
    let (began, ended) = world.latest_rollout();
    let polls = ((ended - began) / BASELINE_POLL).ceil();
    let state = world.state();
    let is_read = |api: &&String| ["Describe", "List", "Get", "BatchGet"].iter().any(|verb| api.starts_with(verb));
    Sample {
        minutes: (ended - began) / MINUTE,
        lag: answer.ended - ended,
        reads: state.apis[&answer.request].iter().filter(is_read).count() as f64,
        task_reads: state.apis[&answer.request].iter().filter(|api| api.ends_with("Tasks")).count() as f64,
        billed: state.billed,
        baseline_lag: began + polls * BASELINE_POLL - ended,
        // It also looks once at the start.
        baseline_reads: polls + 1.0,
    }
}
