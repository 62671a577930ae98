//! What pre-flight saves a doomed release of five containers, and what it costs a good one.

use crate::{explain, table};
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_tests::fixtures::{self, CLUSTER, SERVICE};
use ecs_delta_tests::stack::{FORMS, Form};
use ecs_delta_tests::world::on_virtual_time;
use serde_json::{Value, json};

const ECR: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";
const SECRET: &str = "arn:aws:secretsmanager:us-east-1:123456789012:secret";
const NAMES: [&str; 5] = ["app", "proxy", "metrics", "traces", "logs"];
const LOOK_UPS: [&str; 6] = [
    "BatchGetImage",
    "DescribeImages",
    "DescribeLogStreams",
    "DescribeParameters",
    "DescribePullThroughCacheRules",
    "DescribeSecret",
];

#[derive(Clone, Copy, PartialEq)]
enum Case {
    NoImage,
    NoSecret,
    Good,
    Denied,
}

struct Figures {
    succeeded: bool,
    answered: Seconds,
    /// Until the call that starts the deployment.
    launched: Option<Seconds>,
    tasks: usize,
}

pub fn run() {
    let columns = ["Release", "Pre-flight", "Succeeded", "Deployment starts after", "Answer after", "Tasks started"];
    table("Pre-flight on five containers (simulated, 40 ms a call; the worst of both forms and controllers)", &columns);
    for (name, case, is_on) in [
        ("an image is missing", Case::NoImage, true),
        ("an image is missing", Case::NoImage, false),
        ("a secret is missing", Case::NoSecret, true),
        ("a secret is missing", Case::NoSecret, false),
        ("good", Case::Good, true),
        ("good", Case::Good, false),
        ("good, every look-up denied", Case::Denied, true),
    ] {
        let of_form = |form| [fixtures::rolling(), fixtures::code_deploy()].map(|it| (form, it));
        let runs = FORMS.into_iter().flat_map(of_form);
        let runs: Vec<_> = runs.map(|(form, it)| on_virtual_time(release(form, it, case, is_on))).collect();
        let succeeded = runs.iter().filter(|run| run.succeeded).count();
        let launched = runs.iter().filter_map(|run| run.launched).reduce(f64::max);
        let launched = launched.map_or("never".into(), |seconds| format!("{seconds:.2} s"));
        let answered = runs.iter().map(|run| run.answered).fold(0.0, f64::max);
        let tasks = runs.iter().map(|run| run.tasks).max().unwrap_or_default();
        let state = if is_on { "on" } else { "off" };
        println!("| {name} | {state} | {succeeded} of {} | {launched} | {answered:.1} s | {tasks} |", runs.len());
    }
}

/// Each has an image for two architectures, a secret, a parameter and a log group of its own.
fn container(name: &str) -> Value {
    json!({
        "name": name,
        "image": format!("{ECR}/{name}:2"),
        "portMappings": [{ "containerPort": 80 }],
        "secrets": [
            { "name": "PASSWORD", "valueFrom": format!("{SECRET}:{name}-AbC123") },
            { "name": "SETTING", "valueFrom": format!("/{name}") },
        ],
        "logConfiguration": { "logDriver": "awslogs", "options": { "awslogs-group": name } },
    })
}

fn inventory(case: Case) -> Value {
    let names = |lacking: Case| NAMES.into_iter().skip(usize::from(case == lacking));
    let images: Value = names(Case::NoImage).map(|name| (format!("{ECR}/{name}:2"), vec!["amd64", "arm64"])).collect();
    let secrets: Value = names(Case::NoSecret).map(|name| (format!("{SECRET}:{name}-AbC123"), false)).collect();
    let [parameters, groups] = ["/", ""].map(|slash| NAMES.map(|name| format!("us-east-1:{slash}{name}")));
    json!({ "images": images, "secrets": secrets, "parameters": parameters, "logGroups": groups })
}

async fn release(form: Form, properties: Value, case: Case, is_on: bool) -> Figures {
    let (world, mut stack) = fixtures::running(form, properties).await;
    world.control(json!({ "Inventory": inventory(case) }));
    world.deny(if case == Case::Denied { &LOOK_UPS } else { &[] });
    world.call("RegisterTaskDefinition", json!({ "family": "web", "containerDefinitions": NAMES.map(container) }));
    let answer = stack.update(json!({ "TaskDefinition": fixtures::td(2), "Rollout": { "Preflight": is_on } })).await;
    explain(&format!("{form:?}"), &answer.calls);
    let launch = answer.calls.iter().find(|call| matches!(call.api.as_str(), "UpdateService" | "CreateDeployment"));
    let tasks = world.control(json!({ "Tasks": { "cluster": CLUSTER, "service": SERVICE } }));
    Figures {
        succeeded: answer.succeeded(),
        answered: answer.seconds(),
        launched: launch.map(|call| call.at - answer.began),
        tasks: tasks.items().iter().filter(|task| task["taskDefinitionArn"] == fixtures::td(2)).count(),
    }
}
