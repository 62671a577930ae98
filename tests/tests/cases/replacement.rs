//! What stays in place, and what has to be replaced.

use crate::prelude::*;

async fn with_second_cluster(form: Form, properties: Value) -> (World, Stack) {
    let (world, stack) = running(form, properties).await;
    world.call("CreateCluster", json!({ "clusterName": "annex" }));
    (world, stack)
}

both_forms!(
    async fn two_load_balancers_in_any_order_do_not_hinder_a_replacement(form: Form) {
        let both = json!([patched(&balancer(80)[0], &json!({ "TargetGroupArn": GREEN })), balancer(80)[0]]);
        let (_, mut stack) = running(form, patched(&rolling(), &json!({ "LoadBalancers": both }))).await;
        stack.update(json!({ "ServiceName": "web2" })).await.ok().called(&["CreateService"]);
    }

    async fn deleting_the_old_service_does_not_roll_the_listener_back_to_its_held_blue(form: Form) {
        let early = patched(&code_deploy(), &json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } }));
        let (world, mut stack) = running_with_group(form, early, holding_blue(240)).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        let (old, mut balancers) = (stack.physical_id.clone(), balancer(80));
        balancers[0]["TargetGroupArn"] = GREEN.into();
        stack.update(json!({ "ServiceName": "web2", "LoadBalancers": balancers })).await.ok();
        assert_eq!(stack.delete_id(&old).await.ok().input("StopDeployment")["autoRollbackEnabled"], false);
        assert_eq!(world.deployments().len(), 1);
    }

    async fn a_rollback_does_not_take_a_newer_namesake_for_the_service_that_was_replaced(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let old = stack.physical_id.clone();
        let new = stack.update(json!({ "ServiceName": "web2" })).await.ok().physical_id;
        stack.delete_id(&old).await.ok();
        world.create_unmarked(&rolling()).await;
        stack.update(json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) })).await.ok();
        assert_eq!(stack.roll_back().await.ok().physical_id, new);
    }

    /// <https://github.com/aws/aws-cdk/issues/16126>
    async fn writing_out_the_default_controller_replaces_nothing(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.autoscale(9);
        let breaker = json!({ "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } });
        let sent =
            json!({ "deploymentConfiguration": { "deploymentCircuitBreaker": { "enable": true, "rollback": true } } });
        let answer = stack
            .update(json!({ "DeploymentController": { "Type": "ECS" }, "DeploymentConfiguration": breaker }))
            .await
            .ok();
        assert_eq!(answer.wrote(json!([{ "UpdateService": sent }])).physical_id, format!("{ECS}:service/shop/web"));
        stack.update(json!({ "DeploymentController": null })).await.ok().called(&[]);
        assert_eq!(world.count(), 9);
    }

    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/2214>
    async fn a_launch_type_becomes_a_strategy_in_place_and_back(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let strategy = json!([
            { "capacityProvider": "FARGATE", "base": 1, "weight": 1 },
            { "capacityProvider": "FARGATE_SPOT", "base": 0, "weight": 3 },
        ]);
        let forced = |strategy| {
            json!([{
                "UpdateService": { "capacityProviderStrategy": strategy, "forceNewDeployment": true },
            }])
        };
        stack
            .update(json!({ "LaunchType": null, "CapacityProviderStrategy": spot(3) }))
            .await
            .ok()
            .wrote(forced(strategy));
        stack
            .update(json!({ "LaunchType": "FARGATE", "CapacityProviderStrategy": null }))
            .await
            .ok()
            .wrote(forced(json!([])));
        assert_eq!(world.service()["launchType"], "FARGATE");
    }

    /// <https://github.com/hashicorp/terraform-provider-aws/issues/14254>
    async fn another_cluster_is_a_replacement_that_leaves_the_old_service_to_the_clean_up(form: Form) {
        let (world, mut stack) = with_second_cluster(form, patched(&rolling(), &json!({ "DesiredCount": 2 }))).await;
        let old = stack.physical_id.clone();
        world.autoscale(40);
        let answer = stack.update(json!({ "Cluster": "annex" })).await.ok().called(&["CreateService"]);
        assert_eq!(answer.physical_id, format!("{ECS}:service/annex/web"));
        assert_eq!(answer.input("CreateService")["desiredCount"], if form == Form::Custom { 40 } else { 2 });
        assert_eq!(world.service()["status"], "ACTIVE");
        stack.delete_id(&old).await.ok().wrote(json!([{ "DeleteService": { "force": true } }]));
        assert_eq!([&world.service()["status"], &world.describe("annex", SERVICE)["status"]], ["INACTIVE", "ACTIVE"]);
    }

    async fn a_name_for_its_arn_is_no_replacement(form: Form) {
        let (_, mut stack) = running(form, rolling()).await;
        stack
            .update(json!({
                "Cluster": format!("{ECS}:cluster/shop"),
                "SchedulingStrategy": "REPLICA",
                "TaskDefinition": "web:1",
            }))
            .await
            .ok()
            .called(&[]);
    }

    async fn a_launch_type_out_of_reach_replaces_unless_the_name_would_collide(form: Form) {
        let on_spot = patched(&rolling(), &json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) }));
        for (properties, launch_type) in [(rolling(), "EC2"), (on_spot, "FARGATE")] {
            let (_, mut stack) = running(form, properties).await;
            let edit = json!({ "LaunchType": launch_type, "CapacityProviderStrategy": null });
            assert_ne!(
                stack.update(edit).await.refused(&["LaunchType", "name web is taken", "ServiceName"]).code,
                "NotUpdatable"
            );
            stack.roll_back().await.ok().called(&[]);
            stack
                .update(json!({ "ServiceName": "web2", "LaunchType": launch_type, "CapacityProviderStrategy": null }))
                .await
                .ok()
                .called(&["CreateService"]);
        }
    }

    async fn a_replacement_is_refused_on_an_idle_target_group_or_a_placeholder_revision(form: Form) {
        let managed = patched(&rolling(), &json!({ "ExternallyManaged": ["TaskDefinition"] }));
        for (properties, cause) in [(code_deploy(), "left for green"), (managed, "live \"web:2\"")] {
            let (world, mut stack) = with_second_cluster(form, properties).await;
            world.ship().await;
            stack.update(json!({ "Cluster": "annex" })).await.refused(&["Cluster", cause]);
        }
    }
);

#[test]
fn a_failed_custom_replacement_removes_its_service_and_keeps_the_old_id() {
    on_virtual_time(async {
        let (world, mut stack) = with_second_cluster(Form::Custom, rolling()).await;
        let answer = stack.update(json!({ "Cluster": "annex", "TaskDefinition": world.register("crash") })).await;
        assert_eq!(
            answer.fails(&["web:2 failed"]).called(&["CreateService", "DeleteService"]).physical_id,
            format!("{ECS}:service/shop/web")
        );
        assert_eq!([&world.service()["status"], &world.describe("annex", SERVICE)["status"]], ["ACTIVE", "INACTIVE"]);
        assert_eq!(stack.roll_back().await.ok().called(&[]).physical_id, format!("{ECS}:service/shop/web"));
    });
}

#[test]
fn rolling_back_a_finished_custom_replacement_answers_with_the_old_service() {
    on_virtual_time(async {
        let (_, mut stack) = with_second_cluster(Form::Custom, rolling()).await;
        stack.update(json!({ "Cluster": "annex" })).await.ok();
        assert_eq!(stack.roll_back().await.ok().called(&[]).physical_id, format!("{ECS}:service/shop/web"));
    });
}

#[test]
fn a_cancelled_custom_replacement_removes_its_service() {
    on_virtual_time(async {
        let (world, mut stack) = with_second_cluster(Form::Custom, rolling()).await;
        stack.update_until(json!({ "Cluster": "annex", "TaskDefinition": world.register("stuck") }), Some(30.0)).await;
        stack.roll_back().await.ok();
        world.quiesce().await;
        assert_eq!([&world.service()["status"], &world.describe("annex", SERVICE)["status"]], ["ACTIVE", "INACTIVE"]);
    });
}
