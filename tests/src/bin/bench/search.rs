//! Finding a service's deployment group among a thousand.

use crate::{explain, table};
use ecs_delta_tests::fixtures::{self, CLUSTER, SERVICE, patched};
use ecs_delta_tests::stack::{Answer, Form, Stack};
use ecs_delta_tests::world::{World, on_virtual_time};
use serde_json::json;

const GROUPS: usize = 1000;
const SEARCH_CALLS: [&str; 4] =
    ["ListApplications", "BatchGetApplications", "ListDeploymentGroups", "BatchGetDeploymentGroups"];

pub fn run() {
    let title = "Finding the group among 1,000, where no name hints at it and it is searched last \
                 (simulated, 40 ms a call; registry form)";
    table(
        title,
        &[
            "Applications",
            "Search calls",
            "Until the deployment",
            "Longest handler call",
            "Search calls with names",
            "Next time",
        ],
    );
    for applications in [1, 30, GROUPS] {
        on_virtual_time(search(applications));
    }
}

async fn search(applications: usize) {
    let world = World::in_process().with_shop();
    for number in 1..GROUPS {
        let name = format!("other-{number:04}");
        let input = json!({
            "cluster": CLUSTER,
            "serviceName": name,
            "taskDefinition": "web",
            "desiredCount": 0,
            "deploymentController": { "type": "CODE_DEPLOY" },
            "loadBalancers": [{ "targetGroupArn": fixtures::BLUE, "containerName": "app", "containerPort": 80 }],
        });
        world.call("CreateService", input);
        world.add_group_for(&name, &format!("app-{:04}", number % applications));
    }
    let revision = world.register("app:2");
    let deploy = async |name: &str, options| {
        let mut stack = Stack::new(&world, Form::Registry, name);
        stack
            .create(patched(&fixtures::code_deploy(), &json!({ "ServiceName": name, "CodeDeploy": options })))
            .await
            .ok();
        world.add_group_for(name, "app-0000");
        (stack.update(json!({ "TaskDefinition": revision })).await.ok(), stack)
    };
    let (found, mut stack) = deploy(SERVICE, json!(null)).await;
    let again = stack.update(json!({ "TaskDefinition": fixtures::td(1) })).await.ok();
    let (named, _) = deploy("named", json!({ "ApplicationName": "app-0000", "DeploymentGroupName": "named" })).await;

    explain(&format!("{applications} applications"), &found.calls);
    let searching = |answer: &Answer| answer.apis().iter().filter(|api| SEARCH_CALLS.contains(api)).count();
    let deployed = found.calls.iter().find(|call| call.api == "CreateDeployment").unwrap().at - found.began;
    let longest = world.state().longest_call;
    println!(
        "| {applications} | {} | {deployed:.1} s | {longest:.1} s | {} | {} |",
        searching(&found),
        searching(&named),
        searching(&again),
    );
}
