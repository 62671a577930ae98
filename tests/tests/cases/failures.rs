//! A bad release fails fast and says why.

use crate::prelude::*;

fn every_kind() -> [Value; 3] {
    [rolling(), blue_green(), code_deploy()].map(|properties| {
        patched(
            &properties,
            &json!({
                "LoadBalancers": properties["LoadBalancers"].as_array().map_or(balancer(80), |list| json!(list)),
            }),
        )
    })
}

fn with_breaker(properties: Value) -> Value {
    patched(
        &properties,
        &json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } } }),
    )
}

fn stopped_at(world: &World, revision: i64) -> Vec<f64> {
    let tasks = world.control(json!({ "Tasks": { "cluster": CLUSTER, "service": SERVICE } }));
    let theirs = tasks.items().iter().filter(|task| task["taskDefinitionArn"] == td(revision));
    theirs.filter_map(|task| task["stoppedAt"].as_f64()).collect()
}

both_forms!(
    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/150>
    async fn a_crash_loop_fails_after_five_tasks_with_its_cause_and_is_stopped(form: Form) {
        for (properties, writes) in every_kind().into_iter().zip([
            ["UpdateService", "StopServiceDeployment"],
            ["UpdateService", "StopServiceDeployment"],
            ["CreateDeployment", "StopDeployment"],
        ]) {
            let (world, mut stack) = running(form, properties).await;
            let answer =
                stack.update(json!({ "TaskDefinition": world.register("oom") })).await.fails(&[]).called(&writes);
            let (cause, rest) = answer.message.split_once("; logs /ecs/web app/app/").expect(&answer.message);
            assert_eq!(cause, "web:2 failed 5 times: container \"app\" exited 137 (OutOfMemoryError)");
            assert!(rest.ends_with(". Traffic stayed on web:1."), "{rest}");
            assert!(answer.calls.iter().rfind(|call| call.write).unwrap().at - stopped_at(&world, 2)[4] < 20.0);
            stack.roll_back().await.ok().called(&[]);
            assert_eq!(world.serving(), Some(1));
        }
    }

    /// <https://github.com/aws/aws-cdk/issues/3998>
    async fn each_kind_of_failure_is_named(form: Form) {
        let causes = [
            ("crash", "container \"app\" exited 1"),
            ("missing", "CannotPullContainerError"),
            ("nosecret", "ResourceInitializationError"),
            ("unhealthy", "health checks"),
            ("unplaceable", "unable to place a task"),
        ];
        for properties in every_kind() {
            for (image, cause) in causes {
                let (world, mut stack) =
                    running(form, patched(&properties, &json!({ "Rollout": { "TimeoutMinutes": 20 } }))).await;
                stack.update(json!({ "TaskDefinition": world.register(image) })).await.fails(&[cause, "web:1"]);
            }
        }
    }

    async fn a_failed_create_names_its_cause_and_leaves_deletion_to_the_delete(form: Form) {
        for properties in every_kind() {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, form, "shop");
            let broken = patched(&properties, &json!({ "TaskDefinition": world.register("missing") }));
            stack
                .create(broken)
                .await
                .fails(&["web:2 failed 5 times", "CannotPullContainerError"])
                .called(&["CreateService"]);
            stack.delete().await.ok().called(&["DeleteService"]);
        }
    }

    /// <https://github.com/CircleCI-Public/aws-ecs-orb/issues/134>
    async fn at_the_deadline_the_deployment_is_stopped_and_its_rollback_awaited(form: Form) {
        let (world, mut stack) =
            running(form, patched(&code_deploy(), &json!({ "Rollout": { "TimeoutMinutes": 10 } }))).await;
        let answer = stack
            .update(json!({ "TaskDefinition": world.register("stuck") }))
            .await
            .fails(&["Timed out after 10 minutes", "Traffic stayed on web:1"]);
        assert_eq!(answer.input("StopDeployment")["autoRollbackEnabled"], true);
        assert!((600.0..700.0).contains(&answer.seconds()));
        let statuses: Vec<_> = world.deployments().iter().map(|deployment| deployment["status"].clone()).collect();
        assert_eq!(statuses, ["Stopped", "Succeeded"]);
    }

    async fn an_ecs_deployment_is_stopped_at_the_deadline_too(form: Form) {
        for properties in [rolling(), blue_green()] {
            let (world, mut stack) =
                running(form, patched(&properties, &json!({ "Rollout": { "TimeoutMinutes": 5 } }))).await;
            let answer = stack.update(json!({ "TaskDefinition": world.register("stuck") })).await;
            assert!(
                answer
                    .fails(&["Timed out after 5 minutes", "0 of 1 tasks of web:2"])
                    .called(&["UpdateService", "StopServiceDeployment"])
                    .seconds()
                    < 310.0
            );
        }
    }

    async fn the_failure_limit_is_the_users_or_half_the_count_or_off(form: Form) {
        for (limit, count, verdict) in [
            (json!(2), 1, "failed 2 times"),
            (Value::Null, 1, "failed 5 times"),
            (json!(0), 1, "Timed out"),
            (Value::Null, 12, "failed 12 times"),
        ] {
            let options =
                json!({ "DesiredCount": count, "Rollout": { "MaxFailedTasks": limit, "TimeoutMinutes": 15 } });
            let (world, mut stack) = running(form, patched(&rolling(), &options)).await;
            stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&[verdict]);
        }
    }

    /// <https://github.com/hashicorp/terraform-provider-aws/issues/19519>
    async fn a_breakers_rollback_is_a_failure_although_the_service_is_stable(form: Form) {
        let (world, mut stack) = running(form, with_breaker(rolling())).await;
        let answer = stack.update(json!({ "TaskDefinition": world.register("missing") })).await;
        answer.fails(&["CannotPullContainerError", "circuit breaker"]).called(&["UpdateService"]);
        stack.roll_back().await.ok().called(&[]);
        assert_eq!(world.serving(), Some(1));
    }

    async fn a_superseded_rollout_is_a_failure_and_the_other_deployment_goes_on(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let ours = world.register("app:2");
        world.later(25.0, |world| drop(world.start_pipeline(&world.register("app:3"))));
        stack
            .update(json!({ "TaskDefinition": ours }))
            .await
            .fails(&["superseded", "web:3"])
            .called(&["UpdateService"]);
        stack.roll_back().await.ok().called(&[]);
        sleep(300.0).await;
        assert_eq!(world.serving(), Some(3));
    }

    /// <https://github.com/aws/copilot-cli/issues/4838>
    async fn a_failure_does_not_wait_for_a_rollback_that_cannot_get_healthy(form: Form) {
        let (world, mut stack) =
            running(form, with_breaker(patched(&rolling(), &json!({ "LoadBalancers": balancer(80) })))).await;
        world.control(json!({ "Image": { "image": "app:1", "behaviour": "unhealthy" } }));
        let edit = json!({ "LoadBalancers": balancer(8080), "TaskDefinition": world.register("unhealthy") });
        let answer = stack.update(edit).await.fails(&["health checks"]);
        let listed = world.call("ListServiceDeployments", json!({ "cluster": CLUSTER, "service": SERVICE }));
        let record = world.call(
            "DescribeServiceDeployments",
            json!({ "serviceDeploymentArns": [listed["serviceDeployments"][0]["serviceDeploymentArn"]] }),
        );
        let record = &record["serviceDeployments"][0];
        assert!(
            record["status"] == "ROLLBACK_IN_PROGRESS"
                && answer.ended - record["rollback"]["startedAt"].as_f64().unwrap() < 20.0
        );
    }

    async fn an_alarm_is_named(form: Form) {
        let alarms = json!({
            "DeploymentConfiguration": { "Alarms": { "AlarmNames": ["errors"], "Enable": true, "Rollback": true } },
        });
        let group = json!({
            "deploymentConfigName": CANARY,
            "alarmConfiguration": { "enabled": true, "alarms": [{ "name": "errors" }] },
        });
        for (properties, whereabouts) in
            [(patched(&rolling(), &alarms), "web:1"), (code_deploy(), "Traffic is back on web:1")]
        {
            let (world, mut stack) = running_with_group(form, properties, group.clone()).await;
            world.later(100.0, |world| drop(world.control(json!({ "Alarm": { "name": "errors", "firing": true } }))));
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.fails(&[
                "larm",
                "errors",
                whereabouts,
            ]);
        }
    }

    async fn a_failed_hook_is_named(form: Form) {
        let (world, mut stack) = running(
            form,
            patched(&code_deploy(), &json!({ "CodeDeploy": { "Hooks": { "BeforeAllowTraffic": "failing-check" } } })),
        )
        .await;
        let answer = stack
            .update(json!({ "TaskDefinition": world.register("app:2") }))
            .await
            .fails(&["Traffic stayed on web:1"])
            .called(&["CreateDeployment"]);
        assert!(answer.message.starts_with("The BeforeAllowTraffic hook failed"), "{}", answer.message);

        let hook = json!([{
            "HookTargetArn": "arn:failing-check",
            "RoleArn": ROLE,
            "LifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"],
        }]);
        let (world, mut stack) =
            running(form, patched(&blue_green(), &json!({ "DeploymentConfiguration": { "LifecycleHooks": hook } })))
                .await;
        stack
            .update(json!({ "TaskDefinition": world.register("app:2") }))
            .await
            .fails(&["Lifecycle hook arn:failing-check ended as FAILED"]);
    }

    /// <https://github.com/aws/containers-roadmap/issues/794>
    async fn a_scaling_event_during_the_shift_is_named_and_the_count_never_sent(form: Form) {
        let (world, mut stack) =
            running_with_group(form, code_deploy(), json!({ "deploymentConfigName": CANARY })).await;
        world.later(100.0, |world| {
            world.control(json!({ "Timing": { "start": 400 } }));
            world.autoscale(6);
        });
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await;
        answer.fails(&["A scaling event took the service from 1 to 6 tasks"]).called(&["CreateDeployment"]);
        stack.roll_back().await.ok().called(&[]);
        assert_eq!(world.count(), 6);
    }

    async fn spot_interruptions_scale_in_and_earlier_releases_failures_do_not_count(form: Form) {
        for properties in every_kind() {
            let options = json!({
                "DesiredCount": 8,
                "LaunchType": null,
                "CapacityProviderStrategy": spot(1),
                "Rollout": { "MaxFailedTasks": 1 },
            });
            let (world, mut stack) = running(form, patched(&properties, &options)).await;
            stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&["web:2 failed"]);
            stack.roll_back().await.ok();
            world.control(json!({ "Timing": { "healthy": 90 } }));
            world.later(40.0, |world| {
                drop(
                    world
                        .control(json!({ "SpotInterruption": { "cluster": CLUSTER, "service": SERVICE, "count": 4 } })),
                )
            });
            world.later(60.0, |world| world.autoscale(3));
            stack.update(json!({ "TaskDefinition": world.register("app:3") })).await.ok();
            assert!(stopped_at(&world, 3).len() >= 4, "{properties}");
        }
    }

    async fn a_count_that_cannot_settle_delays_its_own_fix_by_five_minutes_at_most(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.control(json!({ "Image": { "image": "app:1", "behaviour": "stuck" } }));
        let answer = stack.update(json!({ "DesiredCount": 3, "TaskDefinition": world.register("app:2") })).await.ok();
        let deployed = answer.calls.iter().find(|call| call.api == "CreateDeployment").unwrap().at - answer.began;
        assert!((300.0..330.0).contains(&deployed), "{deployed}");
    }

    async fn denied_look_ups_cost_detail_and_nothing_else(form: Form) {
        let look_ups = [
            "ListTasks",
            "DescribeTasks",
            "DescribeTaskDefinition",
            "DescribeListeners",
            "DescribeRules",
            "DescribeStacks",
            "GetDeploymentTarget",
            "GetDeploymentConfig",
            "ListDeployments",
            "ListServiceDeployments",
            "DescribeServiceDeployments",
            "PutLogEvents",
        ];
        for properties in every_kind() {
            let (world, mut stack) =
                running(form, patched(&properties, &json!({ "Rollout": { "TimeoutMinutes": 15 } }))).await;
            stack.logging = true;
            world.deny(&look_ups);
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
            stack.update(json!({ "TaskDefinition": world.register("missing") })).await.fails(&[]);
            stack.roll_back().await.ok();
            sleep(600.0).await;
            assert_eq!(world.serving(), Some(2));
        }
    }

    async fn a_denied_write_fails_at_once_and_names_the_action(form: Form) {
        for (properties, api) in [(rolling(), "UpdateService"), (code_deploy(), "CreateDeployment")] {
            let (world, mut stack) = running(form, properties).await;
            world.deny(&[api]);
            let answer = stack
                .update(json!({ "TaskDefinition": world.register("app:2") }))
                .await
                .fails(&["not authorized", api]);
            assert!(answer.seconds() < 2.0 && (form == Form::Custom || answer.code == "AccessDenied"));
            stack.roll_back().await.ok().called(&[]);
        }
    }

    async fn endless_throttling_and_a_panic_are_both_answered(form: Form) {
        let (world, mut stack) =
            running(form, patched(&rolling(), &json!({ "Rollout": { "TimeoutMinutes": 5 } }))).await;
        world.inject(|_, call| if call.api == "DescribeServices" { Fault::Throttle } else { Fault::None });
        assert!(
            stack
                .update(json!({ "DesiredCount": 2 }))
                .await
                .refused(&["Gave up after 5 minutes", "Throttling"])
                .seconds()
                < 320.0
        );
        world.inject_once("DescribeServices", Fault::Panic);
        stack.update(json!({ "DesiredCount": 3 })).await.refused(&["This is a bug"]);
    }
);
