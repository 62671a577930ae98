//! Deployments whose waits cannot fit the time limit.

use crate::{SHOP, edited, plan};

/// The service's own lines come last, so that a test can add more.
fn with_group(config: &str, hold: u32, service: &str) -> String {
    let group = format!(
        "  Config:
    Type: AWS::CodeDeploy::DeploymentConfig
    Properties: {{TrafficRoutingConfig: {{TimeBasedLinear: {{LinearPercentage: 25, LinearInterval: 20}}}}}}
  Group:
    Type: AWS::CodeDeploy::DeploymentGroup
    Properties:
      DeploymentConfigName: {config}
      ECSServices: [{{ClusterName: shop, ServiceName: {service}}}]
      BlueGreenDeploymentConfiguration:
        TerminateBlueInstancesOnDeploymentSuccess: {{Action: TERMINATE, TerminationWaitTimeInMinutes: {hold}}}
  Web:"
    );
    edited(SHOP, "  Web:", &group)
        + "      DeploymentController: {Type: CODE_DEPLOY}\n"
        + "      LoadBalancers: [{TargetGroupArn: blue, ContainerName: app, ContainerPort: 80}]\n"
}

fn release(before: &str, after: &str) -> crate::Run {
    plan(before, &edited(after, "shop:1", "shop:2"), &[])
}

const CANARY: &str = "CodeDeployDefault.ECSCanary10Percent15Minutes";

#[test]
fn a_groups_waits_are_held_against_the_forms_limit() {
    let slow = with_group(CANARY, 45, "!GetAtt Web.Name");
    release(&slow, &slow).exits(1).says(&["the deployment group Group", "take 60 minutes", "TRAFFIC_SHIFTED"]);
    plan(&slow, &edited(&slow, "Count: 2", "Count: 3"), &[]).exits(0);
    release(&slow, &format!("{slow}      CodeDeploy: {{CompleteOn: TRAFFIC_SHIFTED}}\n")).exits(0);
    release(&slow, &format!("{slow}      CodeDeploy: {{DeploymentConfigName: CodeDeployDefault.ECSAllAtOnce}}\n"))
        .exits(0);
    let registry = edited(&slow, "Custom::EcsService", "Delta::ECS::Service");
    let registry = edited(&registry, "      ServiceToken: !ImportValue ecs-delta-service-token\n", "");
    release(&registry, &registry).exits(0);
    release(&registry, &format!("{registry}      Rollout: {{TimeoutMinutes: 30}}\n")).exits(1).says(&["raise Rollout"]);

    let linear = with_group("!Ref Config", 0, "web");
    release(&linear, &linear).exits(1).says(&["take 60 minutes", "a faster"]);
    let brief = with_group("CodeDeployDefault.ECSLinear10PercentEvery3Minutes", 5, "web");
    release(&brief, &brief).exits(0);
    release(&brief, &format!("{brief}      ServiceTimeout: 1800\n")).exits(1).says(&["take 32 minutes"]);
    let anothers = with_group(CANARY, 45, "other");
    release(&anothers, &anothers).exits(0);
}

#[test]
fn a_group_that_refers_to_the_service_changes_only_after_it() {
    let [slow, quick] = [60, 5].map(|hold| with_group(CANARY, hold, "!GetAtt Web.Name"));
    release(&slow, &quick).exits(1).says(&["deploy that change first"]);
    release(&quick, &slow).exits(0);
    release(&with_group(CANARY, 60, "web"), &with_group(CANARY, 5, "web")).exits(0);
}

#[test]
fn a_bake_of_ecs_is_held_against_it_too() {
    let baking = format!("{SHOP}      DeploymentConfiguration: {{Strategy: BLUE_GREEN, BakeTimeInMinutes: 90}}\n");
    release(&baking, &baking).exits(1).says(&["take 90 minutes", "Rollout.CompleteOn"]);
    release(&baking, &format!("{baking}      Rollout: {{CompleteOn: TRAFFIC_SHIFTED}}\n")).exits(0);
}
