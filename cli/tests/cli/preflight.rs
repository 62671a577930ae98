//! What `plan` says of a release that cannot start, and of an edit that will not do what it seems to.

use crate::{Folder, Run, SHOP, edited, plan};
use ecs_delta_tests::bootstrap::offline_environment;
use ecs_delta_tests::fixtures::{self, patched};
use ecs_delta_tests::world::World;
use serde_json::json;

pub const ECR: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";
pub const STACK: &str = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1";

fn with(line: &str) -> String {
    format!("{SHOP}      {line}\n")
}

#[test]
fn a_container_or_port_that_the_load_balancer_lacks_is_refused_with_no_account() {
    let old = with("LoadBalancers: [{TargetGroupArn: blue, ContainerName: app, ContainerPort: 80}]");
    let renamed = edited(&old, "{Name: app", "{Name: web");
    plan(&old, &renamed, &[]).exits(1).says(&["no container \"app\" for the load balancer"]);
    plan(&old, &edited(&old, "[{ContainerPort: 80}]", "[{ContainerPort: '81'}]"), &[]).exits(1).says(&["no port 80"]);
    plan(&old, &edited(&old, "[{ContainerPort: 80}]", "[{ContainerPort: !ImportValue port}]"), &[]).exits(0);
    plan(&old, &format!("{renamed}      Rollout: {{Preflight: false}}\n"), &[]).exits(0);
}

#[test]
fn percentages_that_allow_no_move_are_refused() {
    let old = with("DeploymentConfiguration: {MinimumHealthyPercent: 50, MaximumPercent: 150}");
    let new = edited(&edited(&old, "Count: 2", "Count: 1"), "shop:1", "shop:2");
    plan(&old, &new, &[]).exits(1).says(&["MinimumHealthyPercent of 50", "MaximumPercent of 150"]);
}

#[test]
fn what_an_edit_will_not_do_is_said() {
    plan(SHOP, &edited(SHOP, "Command: true", "Command: false"), &[])
        .exits(0)
        .says(&["EnableExecuteCommand applies only to tasks that start from now on"]);
    plan(SHOP, &with("CodeDeploy: {CompleteOn: TRAFFIC_SHIFTED}"), &[])
        .exits(0)
        .says(&["CodeDeploy does nothing under the ECS controller"]);
    let bare = edited(SHOP, "!Ref Task", "web");
    plan(&bare, &edited(&bare, "shop:1", "shop:2"), &[])
        .exits(0)
        .says(&["does not get the revision of web that Task registers"]);
}

pub async fn deployed(template: &str) -> World {
    let world = World::on_loopback(None).await.with_shop();
    world.control(json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "settle": 0 } }));
    let arn = world.start_unmarked(&patched(&fixtures::rolling(), &json!({ "DesiredCount": 2 })));
    let resources = json!([["Web", "Custom::EcsService", arn], ["Task", "AWS::ECS::TaskDefinition", fixtures::td(1)]]);
    world.control(json!({ "Stack": { "id": STACK, "status": "CREATE_COMPLETE" } }));
    world.control(json!({ "StackContents": { "id": STACK, "resources": resources, "template": template } }));
    world.control(json!({ "Inventory": { "images": { format!("{ECR}/shop:1"): [], format!("{ECR}/shop:2"): [] } } }));
    world
}

pub async fn plan_stack(world: &World, template: &str) -> Run {
    let folder = Folder::new().with("new.yaml", template);
    let mut command = folder.command(&["plan", "--stack", "shop", "--after", "new.yaml"]);
    command.envs(offline_environment(&world.endpoint));
    let first_call = world.sim.call_count();
    let run = Run::from(tokio::process::Command::from(command).output().await.unwrap());
    assert!(world.sim.calls_since(first_call).iter().all(|call| !call.write));
    run
}

#[tokio::test]
async fn with_a_stack_the_account_is_asked_for_what_the_template_does_not_make() {
    let old = edited(&edited(SHOP, "!Ref Image", &format!("{ECR}/shop:1")), "!ImportValue ", "");
    let world = deployed(&old).await;
    let release = |image: &str| edited(&old, "com/shop:1", &format!("com/{image}"));
    plan_stack(&world, &release("shop:2")).await.exits(0);
    plan_stack(&world, &release("shop:3")).await.exits(1).says(&["wants image shop:3, which is not in ECR"]);
    let repository = "  Images: {Type: AWS::ECR::Repository, Properties: {RepositoryName: fresh}}\n";
    plan_stack(&world, &(release("fresh:1") + repository)).await.exits(0);
    world.deny(&["DescribeImages"]);
    plan_stack(&world, &release("shop:3")).await.exits(0);
}
