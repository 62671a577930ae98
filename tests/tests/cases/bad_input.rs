//! Bad properties are refused before any write, by path, and never wedge what follows.

use crate::prelude::*;

fn mistakes() -> Vec<(Value, &'static str)> {
    let deep = (0..40).fold(json!(1), |inner, _| json!({ "a": inner }));
    let connect = |members| json!({ "ServiceConnectConfiguration": patched(&json!({ "Enabled": true }), &members) });
    let capacity = |providers: [(&str, i64, i64); 2]| {
        let items =
            providers.map(|(name, base, weight)| json!({ "CapacityProvider": name, "Base": base, "Weight": weight }));
        json!({ "LaunchType": null, "CapacityProviderStrategy": items })
    };
    vec![
        (connect(json!({ "LogConfiguration": { "Options": { "a": "b" } } })), "LogConfiguration: needs LogDriver"),
        (connect(json!({ "ContainerConfigurations": [{}] })), "ContainerConfigurations[0]: needs LogLevel"),
        (
            json!({ "VolumeConfigurations": [{ "Name": "data", "ManagedEBSVolume": { "RoleArn": ROLE } }] }),
            "VolumeConfigurations[0].ManagedEBSVolume: needs SizeInGiB or SnapshotId",
        ),
        (json!({ "LoadBalancers": [{ "TargetGroupArn": BLUE }] }), "LoadBalancers[0]: needs ContainerName"),
        (
            json!({ "LoadBalancers": [patched(&balancer(80)[0], &json!({ "LoadBalancerName": "old" }))] }),
            "LoadBalancers[0]: has both TargetGroupArn and LoadBalancerName",
        ),
        (
            json!({ "NetworkConfiguration": network(&["a", "b", "c", "d", "e", "f"]) }),
            "AwsvpcConfiguration.SecurityGroups: expected at most 5",
        ),
        (
            json!({ "DeploymentConfiguration": { "LifecycleHooks": [{ "LifecycleStages": ["PRE_SCALE_UP"] }] } }),
            "LifecycleHooks[0]: needs HookTargetArn",
        ),
        (capacity([("a", 1, 1), ("b", 1, 1)]), "CapacityProviderStrategy: only one provider may have a Base"),
        (capacity([("a", 1, 0), ("b", 0, 0)]), "CapacityProviderStrategy: at least one provider needs a Weight"),
        (capacity([("FARGATE", 0, 1), ("b", 0, 1)]), "Fargate's providers cannot be mixed"),
        (json!({ "Tags": [{ "Key": "a", "Value": "\u{2460}\u{1f680}" }] }), "Tags[0].Value: expected only letters"),
        (json!({ "DesiredCuont": 2 }), "DesiredCuont: unknown property (did you mean DesiredCount?)"),
        (json!({ "desiredCount": 2 }), "(did you mean DesiredCount?)"),
        (
            json!({ "NetworkConfiguration": { "AwsVpcConfiguration": {} } }),
            "NetworkConfiguration.AwsVpcConfiguration: unknown property (did you mean AwsvpcConfiguration?)",
        ),
        (json!({ "DesiredCount": "two" }), "DesiredCount: expected a whole number, found \"two\""),
        (json!({ "DesiredCount": 1.5 }), "DesiredCount: expected a whole number"),
        (json!({ "DesiredCount": 4294967298_i64 }), "DesiredCount: expected a whole number"),
        (json!({ "DesiredCount": -1 }), "DesiredCount: expected at least 0"),
        (json!({ "EnableExecuteCommand": "yes" }), "EnableExecuteCommand: expected true or false"),
        (json!({ "LaunchType": "Fargate" }), "(did you mean FARGATE?)"),
        (json!({ "LoadBalancers": { "ContainerPort": 80 } }), "LoadBalancers: expected a list, found an object"),
        (
            json!({ "LoadBalancers": [{ "ContainerPort": "http" }] }),
            "LoadBalancers[0].ContainerPort: expected a whole number",
        ),
        (
            json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true } } }),
            "DeploymentCircuitBreaker.Rollback: required",
        ),
        (
            json!({ "DeploymentConfiguration": { "BakeTimeInMinutes": 2000 } }),
            "BakeTimeInMinutes: expected at most 1440",
        ),
        (
            json!({ "DeploymentConfiguration": { "LinearConfiguration": { "StepPercent": 10 } } }),
            "needs Strategy: LINEAR",
        ),
        (json!({ "DeploymentConfiguration": { "MaximumPercent": 100 } }), "both 100"),
        (
            json!({ "CapacityProviderStrategy": spot(1) }),
            "LaunchType: cannot be combined with CapacityProviderStrategy",
        ),
        (
            json!({ "DeploymentController": { "Type": "CODE_DEPLOY" } }),
            "LoadBalancers: a CODE_DEPLOY service needs exactly one",
        ),
        (json!({ "TaskDefinition": null }), "TaskDefinition: required"),
        (json!({ "CodeDeploy": { "ApplicationName": "shop" } }), "give both"),
        (json!({ "CodeDeploy": { "Hooks": { "BeforeAlowTraffic": "f" } } }), "(did you mean BeforeAllowTraffic?)"),
        (
            json!({ "Tags": [{ "Key": "ecs-delta:owner", "Value": "x" }] }),
            "Tags[0].Key: \"ecs-delta:owner\" is reserved",
        ),
        (
            json!({ "Tags": [{ "Key": "a", "Value": "1" }, { "Key": "a", "Value": "2" }] }),
            "Tags[1].Key: \"a\" is given twice",
        ),
        (json!({ "Tags": [{ "Key": "a", "Value": "x,y" }] }), "Tags[0].Value: expected only letters"),
        (json!({ "Monitoring": deep }), "Monitoring: nested more deeply than the limit of 32"),
        (json!({ "PlacementConstraints": vec![json!({}); 1001] }), "the limit is 1000"),
        (json!({ "Role": "r".repeat(300_000) }), "the limit is 262144"),
    ]
}

both_forms!(
    async fn a_mistake_in_an_update_is_named_and_its_rollback_writes_nothing(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.autoscale(40);
        for (edit, message) in mistakes() {
            assert!(stack.update(edit).await.refused(&[message]).seconds() < 1.0);
            assert!(!stack.roll_back().await.ok().calls.iter().any(|call| call.write), "{message}");
        }
    }

    async fn a_mistake_in_a_create_is_named_and_the_delete_that_follows_passes(form: Form) {
        let world = World::in_process().with_shop();
        for (edit, message) in mistakes() {
            let mut stack = Stack::new(&world, form, "shop");
            stack.create(patched(&rolling(), &edit)).await.refused(&[message]);
            stack.delete().await.ok().called(&[]);
        }
    }

    async fn a_stack_tag_that_ecs_would_refuse_is_named_before_any_write(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.next_tags = Some(json!({ "cost": "a,b" }));
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.refused(&["cost"]);
        stack.roll_back().await.ok().called(&[]);
    }

    async fn a_delete_ignores_what_is_wrong_with_the_properties(form: Form) {
        let (_, mut stack) = running(form, rolling()).await;
        stack.properties = json!({ "Nonsense": [1], "DesiredCount": "many", "Cluster": "elsewhere" });
        stack.delete().await.ok().called(&["DeleteService"]);
    }
);
