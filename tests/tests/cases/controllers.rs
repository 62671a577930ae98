//! The EXTERNAL controller, and moves between controllers.

use crate::prelude::*;
use crate::witness::Witness;
use ecs_delta_sim::Lag;

fn controller(name: &str) -> Value {
    json!({ "DeploymentController": { "Type": name } })
}

fn switch(name: &str) -> Value {
    json!({ "UpdateService": { "deploymentController": { "type": name } } })
}

fn volumes() -> Value {
    json!({ "VolumeConfigurations": [{ "Name": "data", "ManagedEBSVolume": { "RoleArn": ROLE, "SizeInGiB": 10 } }] })
}

/// For a minute after the next change of controller, reads show fresh tags on the service from just before it.
fn hide_the_switch(world: &World) -> Witness {
    let mut switched = None;
    Witness::inject(world, move |world, call| match switched.map(|at| world.now() - at) {
        None if String::from_utf8_lossy(call.body).contains("deploymentController") => {
            switched = Some(world.now());
            Fault::None
        }
        Some(age @ ..60.0) if call.api == "DescribeServices" => Fault::Apart(Lag { tags: 0.0, rest: age + 0.01 }),
        _ => Fault::None,
    })
}

both_forms!(
    /// ECS takes an empty list under any controller, and deploys it only under its own.
    async fn a_rollback_does_not_send_a_task_setting_on_a_view_from_before_the_switch(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let lag = hide_the_switch(&world);
        stack.update(patched(&volumes(), &controller("EXTERNAL"))).await.ok();
        let emptied = json!({ "UpdateService": { "volumeConfigurations": [] } });
        stack.roll_back().await.ok().wrote(json!([switch("ECS"), emptied]));
        lag.saw("DescribeServices");
    }

    async fn a_rollback_in_doubt_does_not_repeat_what_ecs_refused_after_the_switch(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let edit = patched(&controller("ECS"), &json!({ "HealthCheckGracePeriodSeconds": 7 }));
        let mut updates = 0..;
        let refusal = Witness::inject(&world, move |_, call| match call.api {
            "UpdateService" if updates.next() == Some(1) => Fault::Deny,
            _ => Fault::None,
        });
        stack.update(edit).await.fails(&["UpdateService"]).wrote(json!([switch("ECS")]));
        refusal.saw("UpdateService");
        // It moves no timestamp, so the service no longer matches its mark.
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "propagateTags": "SERVICE" }));
        stack.roll_back().await.ok().wrote(json!([switch("CODE_DEPLOY")]));
    }

    async fn an_update_does_not_route_a_release_by_a_view_from_before_the_switch(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &controller("ECS"))).await;
        let lag = hide_the_switch(&world);
        stack.update(controller("CODE_DEPLOY")).await.ok();
        world.add_group(json!({}));
        sleep(5.0).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        lag.saw("DescribeServices");
    }

    async fn the_target_group_that_code_deploy_swapped_to_outlives_its_controller(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        stack.update(controller("ECS")).await.ok();
        stack.update(json!({ "ServiceName": "web2" })).await.refused(&["has left for green"]);
        stack.roll_back().await.ok().called(&[]);

        let admin = BLUE.replace("blue", "admin");
        let both = json!([balancer(80)[0], { "TargetGroupArn": admin, "ContainerName": "app", "ContainerPort": 8080 }]);
        let groups = || {
            world.service()["loadBalancers"]
                .items()
                .iter()
                .map(|item| item["targetGroupArn"].text().to_owned())
                .collect::<Vec<_>>()
        };
        stack.update(json!({ "LoadBalancers": both })).await.ok();
        assert_eq!(groups(), [GREEN, &admin]);
        stack.roll_back().await.ok();
        assert_eq!(groups(), [GREEN]);
    }

    async fn a_bake_that_cannot_fit_is_refused_before_the_controller_changes(form: Form) {
        let (world, mut stack) =
            running(form, patched(&code_deploy(), &json!({ "Rollout": { "TimeoutMinutes": 30 } }))).await;
        let edit = json!({
            "DeploymentController": { "Type": "ECS" },
            "TaskDefinition": world.register("app:2"),
            "DeploymentConfiguration": { "BakeTimeInMinutes": 60 },
        });
        stack.update(patched(&blue_green(), &edit)).await.refused(&["bake"]);
    }

    async fn external_takes_what_update_service_accepts_and_refuses_the_rest(form: Form) {
        let external = patched(&controller("EXTERNAL"), &json!({ "Cluster": CLUSTER, "ServiceName": SERVICE }));
        let (_, mut stack) = running(form, external).await;
        stack
            .update(json!({ "DesiredCount": 4 }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "desiredCount": 4 } }]));
        for edit in [
            json!({ "TaskDefinition": td(1) }),
            json!({ "NetworkConfiguration": network(&["sg-a"]) }),
            json!({ "EnableExecuteCommand": true }),
        ] {
            let property = edit.as_object().unwrap().keys().next().unwrap().clone();
            stack.update(edit).await.refused(&[&property, "EXTERNAL"]);
            stack.roll_back().await.ok().called(&[]);
        }
    }

    async fn tasks_roll_out_before_leaving_the_ecs_controller(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "DeploymentController": null }))).await;
        let edit = patched(&controller("CODE_DEPLOY"), &json!({ "TaskDefinition": world.register("app:2") }));
        stack
            .update(edit)
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "taskDefinition": td(2) } }, switch("CODE_DEPLOY")]));
        stack.roll_back().await.ok().wrote(json!([switch("ECS"), { "UpdateService": { "taskDefinition": td(1) } }]));
        assert_eq!(world.serving(), Some(1));
    }

    /// <https://github.com/aws/aws-cdk/issues/36012>
    async fn tasks_roll_out_after_returning_to_the_ecs_controller(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let edit = json!({ "DeploymentController": null, "TaskDefinition": world.register("app:2") });
        stack.update(edit).await.ok().wrote(json!([switch("ECS"), { "UpdateService": { "taskDefinition": td(2) } }]));
        stack
            .roll_back()
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "taskDefinition": td(1) } }, switch("CODE_DEPLOY")]));
    }

    async fn the_move_to_ecs_blue_green_is_one_call_with_the_live_group_as_primary(form: Form) {
        for (has_swapped, [primary, alternate]) in [(false, [BLUE, GREEN]), (true, [GREEN, BLUE])] {
            let (world, mut stack) = running(form, code_deploy()).await;
            world.control(json!({ "ControllerChangeDeploys": true }));
            if has_swapped {
                stack.update(json!({ "ForceNewDeployment": { "EnableForceNewDeployment": true } })).await.ok();
            }
            let answer = stack.update(patched(&blue_green(), &controller("ECS"))).await.ok();
            let sent = answer.called(&["UpdateService"]).input("UpdateService").clone();
            assert_eq!(sent["deploymentController"]["type"], "ECS");
            assert_eq!(sent["deploymentConfiguration"]["strategy"], "BLUE_GREEN");
            assert_eq!(sent["loadBalancers"][0]["targetGroupArn"], primary);
            assert_eq!(sent["loadBalancers"][0]["advancedConfiguration"]["alternateTargetGroupArn"], alternate);
            stack.roll_back().await.ok();
            assert_eq!(world.service()["deploymentController"]["type"], "CODE_DEPLOY");
            assert_eq!(world.service()["loadBalancers"][0]["targetGroupArn"], primary);
        }
    }

    async fn the_move_to_ecs_blue_green_has_to_name_the_live_group(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        let mut edit =
            patched(&blue_green(), &json!({ "DeploymentController": { "Type": "ECS" }, "TaskDefinition": td(2) }));
        edit["LoadBalancers"][0]["AdvancedConfiguration"]["AlternateTargetGroupArn"] =
            BLUE.replace("blue", "new").into();
        stack.update(edit).await.refused(&["LoadBalancers: ", "target group green"]);
    }

    async fn a_change_of_controller_that_starts_a_deployment_is_waited_for(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.control(json!({ "ControllerChangeDeploys": true }));
        stack.update(controller("ECS")).await.ok().wrote(json!([switch("ECS")]));
        assert!(world.latest_rollout().1 <= world.now());
    }

    async fn the_first_deployment_after_a_move_to_code_deploy_is_complete(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "DeploymentController": null }))).await;
        stack.update(controller("CODE_DEPLOY")).await.ok().wrote(json!([switch("CODE_DEPLOY")]));
        world.add_group(json!({}));
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert_eq!((answer.deployed()["LoadBalancerInfo"]["ContainerPort"].int(), world.serving()), (80, Some(2)));
    }

    async fn task_changes_between_two_other_controllers_are_refused(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack
            .update(patched(&controller("EXTERNAL"), &json!({ "TaskDefinition": world.register("app:2") })))
            .await
            .refused(&["TaskDefinition", "separate updates"]);
    }

    async fn lines_deleted_on_the_way_to_external_are_left_to_that_controller(form: Form) {
        let (_, mut stack) = running(form, patched(&rolling(), &json!({ "LoadBalancers": balancer(80) }))).await;
        let mut edit =
            json!({ "TaskDefinition": null, "LoadBalancers": null, "NetworkConfiguration": null, "LaunchType": null });
        edit["DeploymentController"] = json!({ "Type": "EXTERNAL" });
        stack.update(edit).await.ok().wrote(json!([switch("EXTERNAL")]));
    }

    async fn a_return_to_a_launch_type_on_the_way_from_code_deploy_to_external_is_refused_before_any_write(form: Form) {
        let (_, mut stack) = running(form, patched(&code_deploy(), &json!({ "LaunchType": "FARGATE" }))).await;
        stack.update(json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) })).await.ok();
        let mut edit = json!({ "LaunchType": "FARGATE", "CapacityProviderStrategy": null });
        edit["DeploymentController"] = json!({ "Type": "EXTERNAL" });
        stack.update(edit).await.refused(&["CapacityProviderStrategy", "separate updates"]);
    }

    async fn a_breaker_that_somebody_else_added_bars_the_way_out(form: Form) {
        let (world, mut stack) = running(form, patched(&code_deploy(), &json!({ "DeploymentController": null }))).await;
        let breaker = json!({ "deploymentCircuitBreaker": { "enable": true, "rollback": true } });
        world.call(
            "UpdateService",
            json!({ "cluster": CLUSTER, "service": SERVICE, "deploymentConfiguration": breaker }),
        );
        stack.update(controller("CODE_DEPLOY")).await.refused(&["DeploymentController", "DeploymentCircuitBreaker"]);
    }
);
