//! Updates that start no deployment, and their rollbacks.

use crate::{explain, table};
use ecs_delta_handler::clock::Seconds;
use ecs_delta_tests::fixtures;
use ecs_delta_tests::stack::{FORMS, Form};
use ecs_delta_tests::world::on_virtual_time;
use serde_json::{Value, json};

/// How long after its stack operation began a request is sent, where it is not sent at once.
const LEAD: Seconds = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Request {
    PromptUpdate,
    LateUpdate,
    Rollback,
}

#[derive(Default)]
struct Cost {
    invocations: usize,
    reads: usize,
    calls: usize,
    seconds: Seconds,
}

pub fn run() {
    let columns = ["Form", "Edit", "Invocations", "ECS reads", "All calls", "Time"];
    let method = "simulated, 40 ms a call; the worse of both controllers";
    table(&format!("Updates that start no deployment, sent as the stack's operation begins ({method})"), &columns);
    report("the worse of both", &FORMS, Request::PromptUpdate);
    table(&format!("The same, sent {LEAD} s into the stack's operation"), &columns);
    report("Custom", &[Form::Custom], Request::LateUpdate);
    table(&format!("The rollback of such an update, once it has finished, sent {LEAD} s into the rollback"), &columns);
    for form in FORMS {
        report(&format!("{form:?}"), &[form], Request::Rollback);
    }
}

fn report(label: &str, forms: &[Form], request: Request) {
    let edits = [
        ("nothing", json!({ "SchedulingStrategy": "REPLICA" })),
        ("tags", json!({ "Tags": [{ "Key": "team", "Value": "shop" }] })),
        ("a setting", json!({ "HealthCheckGracePeriodSeconds": 30 })),
    ];
    for (name, edit) in edits {
        let mut worst = Cost::default();
        for &form in forms {
            for properties in [fixtures::rolling(), fixtures::code_deploy()] {
                let cost = on_virtual_time(measure(form, properties, &edit, request));
                worst = Cost {
                    invocations: worst.invocations.max(cost.invocations),
                    reads: worst.reads.max(cost.reads),
                    calls: worst.calls.max(cost.calls),
                    seconds: worst.seconds.max(cost.seconds),
                };
            }
        }
        let Cost { invocations, reads, calls, seconds } = worst;
        println!("| {label} | {name} | {invocations} | {reads} | {calls} | {seconds:.2} s |");
    }
}

async fn measure(form: Form, properties: Value, edit: &Value, request: Request) -> Cost {
    let (world, mut stack) = fixtures::running(form, properties).await;
    stack.lead = if request == Request::PromptUpdate { 0.0 } else { LEAD };
    world.state().invocations = 0;
    let mut answer = stack.update(edit.clone()).await.ok();
    if request == Request::Rollback {
        world.state().invocations = 0;
        answer = stack.roll_back().await.ok();
    }
    explain(&format!("{form:?} {request:?} {edit}"), &answer.calls);
    Cost {
        invocations: world.state().invocations,
        reads: answer.calls.iter().filter(|call| call.service == "ecs" && !call.write).count(),
        calls: answer.calls.len(),
        seconds: answer.seconds(),
    }
}
