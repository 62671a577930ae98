//! Properties that ECS constrains together: what has to go along, be left out, or be refused.

use crate::prelude::*;

fn fast_metrics() -> Value {
    let configuration = json!({ "MetricNames": ["CPUUtilization"], "ResolutionSeconds": 20 });
    json!({ "Monitoring": { "MetricConfigurations": [configuration] } })
}

fn classic() -> Value {
    json!({ "LoadBalancers": [{ "LoadBalancerName": "old", "ContainerName": "app", "ContainerPort": 80 }] })
}

fn on_instances() -> Value {
    json!({ "LaunchType": null, "CapacityProviderStrategy": [{ "CapacityProvider": "instances", "Weight": 1 }] })
}

/// Each is something that zone rebalancing cannot go with.
fn obstacles_to_rebalancing() -> [Value; 4] {
    let in_a_zone = json!([{ "Type": "memberOf", "Expression": "attribute:ecs.availability-zone == us-east-1a" }]);
    [
        json!({ "PlacementStrategies": [{ "Type": "binpack", "Field": "MEMORY" }] }),
        json!({ "PlacementConstraints": in_a_zone }),
        json!({ "DeploymentConfiguration": { "MaximumPercent": 100, "MinimumHealthyPercent": 0 } }),
        classic(),
    ]
}

both_forms!(
    /// <https://github.com/hashicorp/terraform-provider-aws/pull/44117>
    async fn rebalancing_that_ecs_chose_gives_way_and_comes_back_with_the_rollback(form: Form) {
        for edit in obstacles_to_rebalancing() {
            let (world, mut stack) = running(form, rolling()).await;
            let answer = stack.update(edit).await.ok().called(&["UpdateService"]);
            assert_eq!(answer.input("UpdateService")["availabilityZoneRebalancing"], "DISABLED");
            stack.roll_back().await.ok();
            assert_eq!(world.service()["availabilityZoneRebalancing"], "ENABLED");
        }
    }

    async fn rebalancing_that_the_template_asks_for_is_refused_with_what_bars_it(form: Form) {
        let enabled = json!({ "AvailabilityZoneRebalancing": "ENABLED" });
        let (_, mut stack) = running(form, patched(&rolling(), &enabled)).await;
        let [uneven_spread, certain @ ..] = obstacles_to_rebalancing();
        // No source shows that ECS refuses this one, so it is left for ECS to say.
        stack.update(uneven_spread).await.fails(&["UpdateService", "ebalancing"]);
        stack.roll_back().await.ok().called(&[]);
        for edit in certain {
            let name = edit.as_object().unwrap().keys().next().unwrap().replace("DeploymentConfiguration", "Maximum");
            stack.update(edit).await.refused(&["AvailabilityZoneRebalancing: ", &name]);
            stack.roll_back().await.ok().called(&[]);
        }
    }

    async fn fast_metrics_are_refused_without_the_ecs_controller_or_behind_a_classic_load_balancer(form: Form) {
        for properties in [code_deploy(), patched(&rolling(), &classic())] {
            let world = World::in_process().with_shop();
            Stack::new(&world, form, "shop")
                .create(patched(&properties, &fast_metrics()))
                .await
                .refused(&["Monitoring: "]);
        }
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "DeploymentController": null }))).await;
        let metrics = json!([{ "metricNames": ["CPUUtilization"], "resolutionSeconds": 20 }]);
        let by_hand =
            json!({ "cluster": CLUSTER, "service": SERVICE, "monitoring": { "metricConfigurations": metrics } });
        world.call("UpdateService", by_hand);
        sleep(200.0).await;
        stack.update(code_deploy()).await.refused(&["DeploymentController: ", "Monitoring"]);
    }

    async fn an_appspec_never_holds_an_empty_list_of_security_groups(form: Form) {
        let open = json!({ "NetworkConfiguration": network(&[]) });
        let (world, mut stack) = running(form, patched(&code_deploy(), &open)).await;
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert_eq!(answer.deployed()["NetworkConfiguration"], Value::Null);
        assert_eq!(world.primary()["networkConfiguration"]["awsvpcConfiguration"]["subnets"].items().len(), 2);

        let moved = json!({ "NetworkConfiguration": { "AwsvpcConfiguration": { "Subnets": ["subnet-c"] } } });
        stack.update(moved).await.refused(&["NetworkConfiguration: ", "security group"]);
        stack.roll_back().await.ok().called(&[]);

        stack.update(json!({ "NetworkConfiguration": network(&["sg-a"]) })).await.ok();
        let answer = stack.roll_back().await.ok().called(&[]);
        assert!(answer.message.contains("NetworkConfiguration stays as it is"), "{}", answer.message);
    }

    /// <https://github.com/aws/containers-roadmap/issues/485>
    async fn percentages_that_let_no_task_start_or_stop_are_refused_at_the_count_that_will_run(form: Form) {
        let limits = json!({ "MinimumHealthyPercent": 50, "MaximumPercent": 150 });
        let tight = json!({ "DesiredCount": 2, "DeploymentConfiguration": limits });
        let (world, mut stack) = running(form, patched(&rolling(), &tight)).await;
        let release = json!({ "TaskDefinition": world.register("app:2") });
        stack.update(patched(&release, &json!({ "DesiredCount": 1 }))).await.refused(&["50", "150", "1 task"]);
        stack.roll_back().await.ok().called(&[]);
        stack.update(release).await.ok();
        stack.update(json!({ "DesiredCount": 1 })).await.ok();
    }

    async fn a_move_off_fargate_sends_no_platform_version_and_its_rollback_restores_it(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &json!({ "PlatformVersion": "1.3.0" }))).await;
        let strategy = json!([{ "CapacityProvider": "instances", "Weight": 1 }]);
        let mut edit = json!({ "LaunchType": null, "CapacityProviderStrategy": strategy, "PlatformVersion": "1.4.0" });
        stack.update(edit.clone()).await.refused(&["PlatformVersion: ", "Fargate only"]);
        stack.roll_back().await.ok().called(&[]);

        edit["PlatformVersion"] = Value::Null;
        assert_eq!(stack.update(edit).await.ok().input("UpdateService")["platformVersion"], Value::Null);
        stack.roll_back().await.ok();
        assert_eq!(world.service()["platformVersion"], "1.3.0");
    }

    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/2369>
    async fn a_move_to_fargate_clears_placement_that_was_set_by_hand_and_refuses_the_templates(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &on_instances())).await;
        let by_hand = json!([{ "type": "distinctInstance" }]);
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "placementConstraints": by_hand }));
        let mut edit = json!({ "CapacityProviderStrategy": spot(1), "PlacementStrategies": [{ "Type": "random" }] });
        stack.update(edit.clone()).await.refused(&["PlacementStrategies: ", "on Fargate"]);
        stack.roll_back().await.ok().called(&[]);

        edit["PlacementStrategies"] = Value::Null;
        assert_eq!(stack.update(edit).await.ok().input("UpdateService")["placementConstraints"], json!([]));
        stack.roll_back().await.ok();
        assert_eq!(world.service()["placementConstraints"], by_hand);
    }

    async fn a_move_off_fargate_may_not_keep_a_public_address(form: Form) {
        let public =
            |address| json!({ "NetworkConfiguration": { "AwsvpcConfiguration": { "AssignPublicIp": address } } });
        let (world, mut stack) = running(form, patched(&rolling(), &public("ENABLED"))).await;
        let edit =
            json!({ "LaunchType": null, "CapacityProviderStrategy": on_instances()["CapacityProviderStrategy"] });
        stack.update(edit.clone()).await.refused(&["AssignPublicIp: ", "off Fargate"]);
        stack.roll_back().await.ok().called(&[]);

        let mut private = public("DISABLED");
        private.as_object_mut().unwrap().extend(edit.as_object().unwrap().clone());
        stack.update(private).await.ok().called(&["UpdateService"]);
        stack.roll_back().await.ok();
        assert_eq!(world.service()["networkConfiguration"]["awsvpcConfiguration"]["assignPublicIp"], "ENABLED");
    }

    /// <https://github.com/aws/copilot-cli/issues/5431>
    async fn a_replacement_may_not_share_a_service_connect_name_with_its_old_self(form: Form) {
        let named = |name: &str| {
            let services = json!([{ "PortName": "http", "DiscoveryName": name }]);
            json!({
                "ServiceConnectConfiguration": { "Enabled": true, "Namespace": "shop.local", "Services": services },
            })
        };
        let (_, mut stack) = running(form, patched(&rolling(), &named("web"))).await;
        let renamed = json!({ "ServiceName": "web2" });
        stack.update(renamed.clone()).await.refused(&["Service Connect name web"]);
        stack.roll_back().await.ok().called(&[]);
        stack.update(patched(&renamed, &named("web2"))).await.ok().called(&["CreateService"]);
    }

    async fn a_bake_time_of_zero_goes_with_the_strategy_that_would_bring_its_own(form: Form) {
        let (world, mut stack) =
            running(form, patched(&blue_green(), &json!({ "DeploymentConfiguration": null }))).await;
        let edit = json!({ "DeploymentConfiguration": { "Strategy": "BLUE_GREEN", "BakeTimeInMinutes": 0 } });
        let sent = json!({ "deploymentConfiguration": { "strategy": "BLUE_GREEN", "bakeTimeInMinutes": 0 } });
        stack.update(edit).await.ok().wrote(json!([{ "UpdateService": sent }]));
        assert_eq!(world.service()["deploymentConfiguration"]["bakeTimeInMinutes"], 0);
    }

    /// <https://github.com/aws/containers-roadmap/issues/2664>
    async fn a_template_may_not_drop_the_target_group_that_a_swap_has_made_live(form: Form) {
        let (world, mut stack) = running(form, blue_green()).await;
        let mut swapped = world.service()["loadBalancers"].clone();
        swapped[0]["targetGroupArn"] = GREEN.into();
        swapped[0]["advancedConfiguration"]["alternateTargetGroupArn"] = BLUE.into();
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "loadBalancers": swapped }));
        sleep(400.0).await;
        let back_to = |balancers| json!({ "DeploymentConfiguration": null, "LoadBalancers": balancers });
        stack.update(back_to(balancer(80))).await.refused(&["LoadBalancers: ", "green"]);
        stack.roll_back().await.ok().called(&[]);

        let mut on_green = balancer(80);
        on_green[0]["TargetGroupArn"] = GREEN.into();
        stack.update(back_to(on_green)).await.ok();
        assert_eq!(world.service()["loadBalancers"][0]["targetGroupArn"], GREEN);
    }
);
