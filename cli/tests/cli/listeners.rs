//! What `plan` says of an edit to a listener or a rule in front of a blue/green service.

use crate::preflight::{STACK, plan_stack};
use crate::{SHOP, edited, plan};
use ecs_delta_tests::fixtures::{self, BLUE, GREEN, LISTENER};
use ecs_delta_tests::world::World;
use serde_json::json;

const WARNING: &str = "may send the template's actions again";
const ROUTING: &str = "  Blue: {Type: AWS::ElasticLoadBalancingV2::TargetGroup}
  Green: {Type: AWS::ElasticLoadBalancingV2::TargetGroup}
  Listener:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties: {Port: 80, DefaultActions: [{Type: forward, TargetGroupArn: !Ref Blue}]}
  Rule:
    Type: AWS::ElasticLoadBalancingV2::ListenerRule
    Properties:
      Priority: 1
      Actions:
        - Type: forward
          ForwardConfig: {TargetGroups: [{TargetGroupArn: !Ref Blue, Weight: 1}, {TargetGroupArn: !Ref Green, Weight: 0}]}
  Other:
    Type: AWS::ElasticLoadBalancingV2::ListenerRule
    Properties: {Priority: 2, Actions: [{Type: forward, TargetGroupArn: elsewhere}]}
  Group:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      LoadBalancerInfo:
        TargetGroupPairInfoList:
          - TargetGroups: [{Name: !GetAtt Blue.TargetGroupName}, {Name: !GetAtt Green.TargetGroupName}]
";
const CODE_DEPLOY: &str = "DeploymentController: {Type: CODE_DEPLOY}";
const BLUE_GREEN: &str = "DeploymentConfiguration: {Strategy: BLUE_GREEN}";

fn shop(deployed_by: &str) -> String {
    let balancer = "LoadBalancers: [{TargetGroupArn: !Ref Blue, ContainerName: app, ContainerPort: 80}]";
    format!("{SHOP}      {balancer}\n      {deployed_by}\n{ROUTING}").replace("!ImportValue ", "")
}

fn on_https(template: &str) -> String {
    edited(template, "{Port: 80, Default", "{Port: 443, Default")
}

#[test]
fn an_edit_that_reaches_a_blue_green_services_listener_or_rule_is_a_change() {
    let gate = ["--detailed-exitcode"];
    for old in [CODE_DEPLOY, BLUE_GREEN].map(shop) {
        plan(&old, &on_https(&old), &gate).exits(2).says(&["~ Listener", "change to Port", WARNING, "${Blue}"]);
        plan(&old, &edited(&old, "Priority: 1", "Priority: 3"), &gate).exits(2).says(&["~ Rule"]).omits(&["${Green}"]);
        plan(&old, &edited(&old, "Priority: 2", "Priority: 3"), &gate).exits(0);
        plan(&old, &old, &gate).exits(0);
        plan(&old, &on_https(&old), &["--json"]).says(&[r#""listener": true"#]);
    }
    let rolling = shop("HealthCheckGracePeriodSeconds: 1");
    plan(&rolling, &on_https(&rolling), &gate).exits(0);
    let on_green =
        edited(&shop(CODE_DEPLOY), "TargetGroupArn: !Ref Blue}]}\n  Rule", "TargetGroupArn: !Ref Green}]}\n  Rule");
    plan(&on_green, &on_https(&on_green), &gate).exits(2).says(&["${Green}"]);
}

const EXAMPLE: &str = include_str!("../../../examples/blue-green.yaml");
const NATIVE: &str = "Type: AWS::ElasticLoadBalancingV2::Listener";

fn with_listener(template: &str, old: &str, new: &str) -> String {
    let (before, listener) = template.split_at(template.find("\n  Listener:").unwrap());
    before.to_owned() + &listener.replacen(old, new, 1)
}

#[test]
fn moving_the_blue_green_example_to_https_is_warned_of_only_on_the_native_type() {
    let https = "Protocol: HTTPS\n      Certificates: [{CertificateArn: shop}]";
    let gate = ["--detailed-exitcode"];
    let native = EXAMPLE.replace("Type: Custom::EcsListener", NATIVE);
    plan(&native, &with_listener(&native, "Protocol: HTTP", https), &gate).exits(2).says(&[WARNING]);

    let ours = plan(EXAMPLE, &with_listener(EXAMPLE, "Protocol: HTTP", https), &gate).exits(2);
    ours.says(&["update Protocol, Certificates; traffic stays where it is"]).omits(&[WARNING, "replace"]);
    let bare = with_listener(EXAMPLE, "Protocol: HTTP", "Protocol: HTTPS");
    plan(EXAMPLE, &bare, &gate).exits(1).says(&["Certificates: a listener for HTTPS needs one"]);
    let secret = with_listener(EXAMPLE, "Port: 80", "Port: 80\n      SslPolicy: '{{resolve:ssm-secure:policy}}'");
    plan(EXAMPLE, &secret, &gate).exits(1).says(&["SslPolicy: CloudFormation resolves no secure reference"]);
    plan(EXAMPLE, EXAMPLE, &gate).exits(0);
}

#[tokio::test]
async fn with_a_stack_the_removal_of_the_serving_group_from_our_listener_is_refused() {
    let ours = "Type: Custom::EcsListener\n    Properties: {LoadBalancerArn: shop, Protocol: HTTP, ";
    let old = edited(&shop(CODE_DEPLOY), &format!("{NATIVE}\n    Properties: {{"), ours);
    let world = deployed(&old, &fixtures::code_deploy()).await;
    world.add_group(json!({}));
    plan_stack(&world, &edited(&old, "Port: 80, Default", "Port: 81, Default")).await.exits(0).says(&["update Port"]);
    let on_green = edited(&old, "TargetGroupArn: !Ref Blue}]}\n  Rule", "TargetGroupArn: !Ref Green}]}\n  Rule");
    plan_stack(&world, &on_green).await.exits(1).says(&["removes the target group blue, which has live traffic"]);
}

async fn deployed(template: &str, properties: &serde_json::Value) -> World {
    let world = World::on_loopback(None).await.with_shop();
    world.control(json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "settle": 0 } }));
    let rule = format!("{}/0000000000000001", LISTENER.replace(":listener/", ":listener-rule/"));
    let elb = |kind| format!("AWS::ElasticLoadBalancingV2::{kind}");
    let resources = json!([
        ["Web", "Custom::EcsService", world.start_unmarked(properties)],
        ["Task", "AWS::ECS::TaskDefinition", fixtures::td(1)],
        ["Blue", elb("TargetGroup"), BLUE],
        ["Green", elb("TargetGroup"), GREEN],
        ["Listener", elb("Listener"), LISTENER],
        ["Rule", elb("ListenerRule"), rule],
    ]);
    world.control(json!({ "Stack": { "id": STACK, "status": "CREATE_COMPLETE" } }));
    world.control(json!({ "StackContents": { "id": STACK, "resources": resources, "template": template } }));
    world
}

#[tokio::test]
async fn with_a_stack_an_edit_that_would_send_traffic_to_the_empty_group_fails() {
    let old = shop(CODE_DEPLOY);
    let world = deployed(&old, &fixtures::code_deploy()).await;
    world.add_group(json!({}));
    plan_stack(&world, &on_https(&old)).await.exits(0).says(&["That is where it goes now"]);

    let release = world.start_pipeline(&world.register("app:2")).unwrap();
    while world.deployment(&release)["status"] != "Succeeded" {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    plan_stack(&world, &on_https(&old)).await.exits(1).says(&["Traffic is on green, and blue has no tasks"]);
    let on_green =
        edited(&on_https(&old), "TargetGroupArn: !Ref Blue}]}\n  Rule", "TargetGroupArn: !Ref Green}]}\n  Rule");
    plan_stack(&world, &on_green).await.exits(0).says(&["That is where it goes now"]);

    // A listener that has been reset is mended by the same edit.
    world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE } }));
    plan_stack(&world, &on_green).await.exits(0).says(&["It is on blue now, so this would move traffic"]);
    world.deny(&["DescribeListeners"]);
    plan_stack(&world, &on_https(&old)).await.exits(0).says(&["A release may have moved the tasks"]);
}

#[tokio::test]
async fn so_does_an_edit_to_the_rule_of_ecs_own_blue_green() {
    let old = shop(BLUE_GREEN);
    let (world, new) = (deployed(&old, &fixtures::blue_green()).await, edited(&old, "Priority: 1", "Priority: 3"));
    for (serving, status) in [(BLUE, 0), (GREEN, 1)] {
        world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": serving, "rule": true } }));
        plan_stack(&world, &new).await.exits(status).says(&[WARNING]);
    }
}
