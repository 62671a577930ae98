//! Task changes under CODE_DEPLOY.

use crate::prelude::*;

both_forms!(
    /// <https://github.com/aws/aws-cdk/issues/23564>
    async fn a_count_goes_alone_with_no_code_deploy_call(form: Form) {
        let (_, mut stack) = running(form, code_deploy()).await;
        let answer = stack
            .update(json!({ "DesiredCount": 2 }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "desiredCount": 2 } }]));
        assert!(answer.calls.iter().all(|call| call.service != "codedeploy"));
    }

    /// <https://github.com/aws/aws-cdk/issues/7040>
    async fn a_new_revision_ships_through_one_deployment_with_a_full_appspec(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let answer =
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        let network =
            json!({ "Subnets": ["subnet-a", "subnet-b"], "SecurityGroups": ["sg-a"], "AssignPublicIp": "DISABLED" });
        assert_eq!(
            answer.appspec(),
            json!({ "version": "0.0", "Resources": [{ "TargetService": { "Type": "AWS::ECS::Service", "Properties": {
                "TaskDefinition": td(2),
                "LoadBalancerInfo": { "ContainerName": "app", "ContainerPort": 80 },
                "PlatformVersion": "1.4.0",
                "NetworkConfiguration": { "AwsvpcConfiguration": network },
            }}}]})
        );
        let deployment = &world.deployments()[0];
        assert_eq!(
            (&deployment["status"], &answer.input("GetDeployment")["deploymentId"]),
            (&json!("Succeeded"), &deployment["deploymentId"])
        );
        assert_eq!(world.serving(), Some(2));
    }

    /// <https://github.com/hashicorp/terraform-provider-aws/issues/8005>
    async fn a_network_change_keeps_the_pipelines_revision(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let shipped = world.ship().await;
        let answer = stack
            .update(json!({ "NetworkConfiguration": network(&["sg-a", "sg-b"]) }))
            .await
            .ok()
            .called(&["CreateDeployment"]);
        assert_eq!(answer.deployed()["TaskDefinition"], shipped);
        assert_eq!(
            answer.deployed()["NetworkConfiguration"]["AwsvpcConfiguration"]["SecurityGroups"],
            json!(["sg-a", "sg-b"])
        );
        assert!(!answer.apis().contains(&"ListApplications"), "the task set points at the group");
    }

    /// <https://github.com/hashicorp/terraform-provider-aws/issues/13473>
    async fn a_forced_redeploy_ships_the_live_revision(form: Form) {
        let force = |nonce| {
            json!({
                "ForceNewDeployment": { "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": nonce },
            })
        };
        let (world, mut stack) = running(form, patched(&code_deploy(), &force("1"))).await;
        let shipped = world.ship().await;
        assert_eq!(
            stack.update(force("2")).await.ok().called(&["CreateDeployment"]).deployed()["TaskDefinition"],
            shipped
        );
    }

    /// <https://github.com/cdklabs/cdk-ecs-codedeploy/issues/121>
    async fn cloud_map_is_refused_by_name_before_any_write_and_the_rollback_passes(form: Form) {
        let (_, mut stack) = running(form, code_deploy()).await;
        let edit = json!({ "ServiceRegistries": [{ "RegistryArn": "arn:registry" }], "DesiredCount": 2 });
        stack.update(edit).await.refused(&["ServiceRegistries", "CODE_DEPLOY", "DeploymentController to ECS"]);
        assert!(!stack.roll_back().await.ok().calls.iter().any(|call| call.write));
    }

    /// <https://github.com/aws/containers-roadmap/issues/1752>
    async fn the_appspec_repeats_an_unchanged_strategy_and_platform_version(form: Form) {
        let on_spot = json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1), "PlatformVersion": "1.3.0" });
        let (world, mut stack) = running(form, patched(&code_deploy(), &on_spot)).await;
        let before = world.primary();
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        for kept in ["capacityProviderStrategy", "platformVersion", "networkConfiguration"] {
            assert_eq!(world.primary()[kept], before[kept]);
        }
    }

    /// <https://github.com/kayac/ecspresso/pull/481>
    async fn a_capacity_change_is_a_deployment(form: Form) {
        let (_, mut stack) =
            running(form, patched(&code_deploy(), &json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) })))
                .await;
        let answer =
            stack.update(json!({ "CapacityProviderStrategy": spot(3) })).await.ok().called(&["CreateDeployment"]);
        assert_eq!(
            answer.deployed()["CapacityProviderStrategy"][1],
            json!({ "CapacityProvider": "FARGATE_SPOT", "Base": 0, "Weight": 3 })
        );
    }

    /// <https://github.com/aws/aws-cdk/issues/26307>
    async fn disabled_alarms_are_left_out_of_create_and_enabled_ones_refused(form: Form) {
        let alarms = |on| {
            patched(
                &code_deploy(),
                &json!({
                    "DeploymentConfiguration": { "Alarms": { "AlarmNames": ["errors"], "Enable": on, "Rollback": on } },
                }),
            )
        };
        let mut stack = Stack::new(&World::in_process().with_shop(), form, "shop");
        stack.create(alarms(true)).await.refused(&["DeploymentConfiguration.Alarms", "deployment group"]);
        let answer = stack.create(alarms(false)).await.ok().called(&["CreateService"]);
        assert!(answer.input("CreateService")["deploymentConfiguration"].is_null());
        assert!(answer.calls.iter().all(|call| call.service != "codedeploy"));
    }

    /// <https://github.com/aws/aws-cdk/issues/36649>
    async fn the_swapped_target_group_is_never_resent_and_a_reset_listener_is_refused(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert_eq!(world.primary()["loadBalancers"][0]["targetGroupArn"], GREEN);
        stack
            .update(json!({ "DesiredCount": 2 }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "desiredCount": 2 } }]));
        for rule in [false, true] {
            world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE, "rule": rule } }));
            let edit = json!({ "TaskDefinition": world.register("app:3"), "DesiredCount": 3 });
            stack.update(edit).await.refused(&["target group blue", "are in green", LISTENER, GREEN]);
            stack.roll_back().await.ok().called(&[]);
        }
    }

    async fn settings_go_first_and_every_task_change_shares_one_deployment(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.ship().await;
        let answer = stack
            .update(json!({
                "TaskDefinition": world.register("app:3"),
                "DesiredCount": 3,
                "HealthCheckGracePeriodSeconds": 30,
                "LoadBalancers": balancer(8080),
                "PlatformVersion": "1.3.0",
                "LaunchType": null,
                "CapacityProviderStrategy": spot(2),
                "CodeDeploy": {
                    "DeploymentConfigName": CANARY,
                    "Hooks": { "AfterAllowTraffic": "notify", "BeforeAllowTraffic": "smoke-test" },
                },
            }))
            .await
            .ok()
            .called(&["UpdateService", "CreateDeployment"]);
        assert_eq!(
            answer.writes()[0],
            json!({ "UpdateService": { "desiredCount": 3, "healthCheckGracePeriodSeconds": 30 } })
        );
        assert_eq!(
            answer.appspec()["Hooks"],
            json!([{ "BeforeAllowTraffic": "smoke-test" }, { "AfterAllowTraffic": "notify" }])
        );
        assert_eq!(answer.input("CreateDeployment")["deploymentConfigName"], CANARY);
        let primary = world.primary();
        assert_eq!(
            (&primary["loadBalancers"][0]["containerPort"], &primary["platformVersion"]),
            (&json!(8080), &json!("1.3.0"))
        );
    }

    async fn changing_only_our_own_properties_deploys_nothing(form: Form) {
        let (_, mut stack) = running(form, code_deploy()).await;
        let edit = json!({
            "CodeDeploy": { "Hooks": { "BeforeInstall": "check" } },
            "Rollout": { "TimeoutMinutes": 20 },
            "ExternallyManaged": ["DesiredCount"],
        });
        stack.update(edit).await.ok().called(&[]);
    }

    async fn another_target_group_is_refused_unless_it_is_the_live_one(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let green =
            json!({ "LoadBalancers": [{ "TargetGroupArn": GREEN, "ContainerName": "app", "ContainerPort": 80 }] });
        stack.update(green.clone()).await.refused(&["LoadBalancers", "only ContainerName and ContainerPort"]);
        stack.roll_back().await.ok();
        world.ship().await;
        stack.update(green).await.ok().called(&[]);
    }

    async fn the_group_is_found_among_many_pages(form: Form) {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "store");
        stack.create(code_deploy()).await.ok();
        for number in 0..230 {
            let platform = if number % 2 == 0 { "ECS" } else { "Lambda" };
            world.call(
                "CreateApplication",
                json!({ "applicationName": format!("app-{number}"), "computePlatform": platform }),
            );
        }
        stack
            .update(json!({ "TaskDefinition": world.register("app:2"), "DesiredCount": 2 }))
            .await
            .refused(&["no deployment group", "ApplicationName"]);
        stack.roll_back().await.ok().called(&[]);
        world.add_group(json!({ "applicationName": "app-0" }));
        let answer = stack.update(json!({ "TaskDefinition": td(2) })).await.ok();
        assert_eq!(answer.input("CreateDeployment")["applicationName"], "app-0");
    }

    async fn a_named_group_is_used_without_a_search_but_only_if_it_is_this_services(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        Stack::new(&world, form, "other")
            .create(patched(&code_deploy(), &json!({ "ServiceName": "other" })))
            .await
            .ok();
        world.add_group(json!({
            "deploymentGroupName": "other",
            "ecsServices": [{ "clusterName": CLUSTER, "serviceName": "other" }],
        }));
        let through = |group| {
            json!({
                "TaskDefinition": td(2),
                "CodeDeploy": { "ApplicationName": "shop", "DeploymentGroupName": group },
            })
        };
        world.register("app:2");
        for (group, cause) in [("other", "another service"), ("wbe", "no deployment group shop/wbe")] {
            stack.update(through(group)).await.refused(&[cause]);
            stack.roll_back().await.ok();
        }
        assert!(!stack.update(through("web")).await.ok().apis().contains(&"ListApplications"));
    }

    async fn a_bare_family_deploys_its_latest_revision_only_when_the_line_changes(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.register("app:2");
        assert_eq!(stack.update(json!({ "TaskDefinition": "web" })).await.ok().deployed()["TaskDefinition"], td(2));
        world.register("app:3");
        stack.update(json!({ "EnableECSManagedTags": true })).await.ok().called(&["UpdateService"]);
        assert_eq!(world.serving(), Some(2));
    }
);
