//! Counts, tags, deleted lines and combined changes.

use crate::prelude::*;
use ecs_delta_tests::{generate, scenario};

fn tags(pairs: &[(&str, &str)]) -> Value {
    json!({ "Tags": pairs.iter().map(|(key, value)| json!({ "Key": key, "Value": value })).collect::<Value>() })
}

fn on_ec2() -> Value {
    patched(&rolling(), &json!({ "LaunchType": "EC2", "NetworkConfiguration": null }))
}

both_forms!(
    async fn load_balancers_that_were_moved_and_cannot_be_paired_are_sent_as_the_template_has_them(form: Form) {
        let on = |names: &[&str]| {
            names
                .iter()
                .map(|name| patched(&balancer(80)[0], &json!({ "TargetGroupArn": BLUE.replace("blue", name) })))
                .collect::<Value>()
        };
        let (world, mut stack) = running(form, patched(&rolling(), &json!({ "LoadBalancers": on(&["a", "b"]) }))).await;
        let moved = ["a2", "b2"].map(
            |name| json!({ "targetGroupArn": BLUE.replace("blue", name), "containerName": "app", "containerPort": 80 }),
        );
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "loadBalancers": moved }));
        let answer = stack.update(json!({ "LoadBalancers": on(&["b"]) })).await.ok();
        assert_eq!(answer.input("UpdateService")["loadBalancers"][0]["targetGroupArn"], BLUE.replace("blue", "b"));
    }

    async fn a_throttled_count_is_sent_although_the_autoscaler_moves_meanwhile(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.inject_once("UpdateService", Fault::Throttle);
        world.later(0.5, |world| world.autoscale(3));
        stack.update(json!({ "DesiredCount": 10 })).await.ok();
        assert_eq!(world.count(), 10);
    }

    async fn every_scenario_plays_as_written(form: Form) {
        for scenario in scenario::all() {
            scenario.play(&World::in_process().with_shop(), form, |_, _, _, _| ()).await;
        }
    }

    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/187>
    async fn a_tag_edit_leaves_the_autoscalers_count(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.autoscale(100);
        let answer = stack
            .update(tags(&[("team", "007")]))
            .await
            .ok()
            .wrote(json!([{ "TagResource": { "tags": [{ "key": "team", "value": "007" }] } }]));
        assert_eq!((answer.calls.iter().filter(|call| call.write).count(), world.count()), (1, 100));
    }

    /// <https://github.com/aws/copilot-cli/issues/1619>
    async fn an_unchanged_count_is_not_written(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.autoscale(10);
        assert!(!stack.update(json!({ "DesiredCount": "1" })).await.ok().calls.iter().any(|call| call.write));
        assert_eq!(world.count(), 10);
    }

    /// <https://github.com/crossplane-contrib/provider-aws/issues/1662>
    async fn a_changed_count_is_written_and_waited_for(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let deployment = world.primary()["id"].clone();
        stack
            .update(json!({ "DesiredCount": 2 }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "desiredCount": 2 } }]));
        assert_eq!((&world.service()["runningCount"], &world.primary()["id"]), (&json!(2), &deployment));
    }

    async fn a_setting_is_answered_at_once_with_one_read(form: Form) {
        let (_, mut stack) = running(form, rolling()).await;
        for edit in [json!({}), tags(&[("a", "b")]), json!({ "EnableExecuteCommand": true })] {
            let answer = stack.update(edit).await.ok();
            assert!(answer.progress.is_empty() && answer.seconds() < 0.5);
            assert_eq!(answer.calls.iter().filter(|call| call.service == "ecs" && !call.write).count(), 1);
        }
    }

    /// <https://github.com/aws/aws-cdk/issues/38771>
    async fn deleting_the_last_target_group_sends_an_empty_list(form: Form) {
        let (_, mut stack) = running(form, patched(&rolling(), &json!({ "LoadBalancers": balancer(80) }))).await;
        stack
            .update(json!({ "LoadBalancers": null }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "loadBalancers": [] } }]));
    }

    /// <https://github.com/kayac/ecspresso/pull/856>
    async fn deleting_service_connect_switches_it_off(form: Form) {
        let (_, mut stack) =
            running(form, patched(&rolling(), &json!({ "ServiceConnectConfiguration": generate::service_connect() })))
                .await;
        let off = json!([{ "UpdateService": { "serviceConnectConfiguration": { "enabled": false } } }]);
        stack.update(json!({ "ServiceConnectConfiguration": null })).await.ok().wrote(off);
    }

    /// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/1313>
    async fn a_balancer_and_a_grace_period_go_together_or_else_the_balancer_first(form: Form) {
        let balancers = json!([{ "targetGroupArn": BLUE, "containerName": "app", "containerPort": 80 }]);
        let together = json!({ "UpdateService": { "loadBalancers": balancers, "healthCheckGracePeriodSeconds": 60 } });
        let apart = json!([
            together,
            { "UpdateService": { "loadBalancers": balancers } },
            { "UpdateService": { "healthCheckGracePeriodSeconds": 60 } },
        ]);
        for (strict, expected) in [(false, json!([together])), (true, apart)] {
            let (world, mut stack) = running(form, rolling()).await;
            world.control(json!({ "StrictGracePeriod": strict }));
            stack
                .update(json!({ "LoadBalancers": balancer(80), "HealthCheckGracePeriodSeconds": 60 }))
                .await
                .ok()
                .wrote(expected);
            assert_eq!(world.primary()["rolloutState"], "COMPLETED");
        }
    }

    async fn a_deleted_count_name_or_rebalancing_leaves_the_live_value(form: Form) {
        let (_, mut stack) = running(
            form,
            patched(&rolling(), &json!({ "DesiredCount": 3, "AvailabilityZoneRebalancing": "DISABLED" })),
        )
        .await;
        let arn = stack.physical_id.clone();
        let edit = json!({ "DesiredCount": null, "ServiceName": null, "AvailabilityZoneRebalancing": null });
        assert_eq!(stack.update(edit).await.ok().called(&[]).physical_id, arn);
    }

    async fn a_deleted_member_of_the_breaker_is_reset_by_name(form: Form) {
        let breaker = |members| json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": members } });
        let (_, mut stack) = running(
            form,
            patched(&rolling(), &breaker(json!({ "Enable": true, "Rollback": true, "ResetOnHealthyTask": false }))),
        )
        .await;
        let reset =
            json!({ "deploymentCircuitBreaker": { "enable": true, "rollback": true, "resetOnHealthyTask": true } });
        stack
            .update(breaker(json!({ "ResetOnHealthyTask": null })))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "deploymentConfiguration": reset } }]));
    }

    async fn strategies_change_with_their_own_blocks_and_reset_to_rolling(form: Form) {
        let (world, mut stack) = running(form, blue_green()).await;
        let edits = [
            (
                json!({ "Strategy": "LINEAR" }),
                json!({
                    "strategy": "LINEAR",
                    "linearConfiguration": { "stepPercent": 10.0, "stepBakeTimeInMinutes": 6 },
                }),
            ),
            (
                json!({ "LinearConfiguration": { "StepPercent": 50 } }),
                json!({ "strategy": "LINEAR", "linearConfiguration": { "stepPercent": 50.0 } }),
            ),
            (Value::Null, json!({ "strategy": "ROLLING", "bakeTimeInMinutes": 0 })),
        ];
        for (edit, sent) in edits {
            stack
                .update(json!({ "DeploymentConfiguration": edit }))
                .await
                .ok()
                .wrote(json!([{ "UpdateService": { "deploymentConfiguration": sent } }]));
        }
        assert!(world.service()["deploymentConfiguration"]["linearConfiguration"].is_null());
    }

    async fn a_maximum_of_100_takes_rebalancing_off_with_it_and_a_rollback_restores_both(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let sent = json!({
            "availabilityZoneRebalancing": "DISABLED",
            "deploymentConfiguration": { "maximumPercent": 100, "minimumHealthyPercent": 0 },
        });
        stack
            .update(json!({ "DeploymentConfiguration": { "MaximumPercent": 100, "MinimumHealthyPercent": 0 } }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": sent }]));
        stack.roll_back().await.ok();
        assert_eq!(world.service()["availabilityZoneRebalancing"], "ENABLED");
    }

    async fn subnets_that_somebody_else_changed_survive_a_security_group_edit(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let moved = json!({ "awsvpcConfiguration": { "subnets": ["subnet-z"], "securityGroups": ["sg-a"] } });
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "networkConfiguration": moved }));
        let sent = json!({
            "networkConfiguration": { "awsvpcConfiguration": { "subnets": ["subnet-z"], "securityGroups": ["sg-b"] } },
        });
        stack
            .update(json!({ "NetworkConfiguration": network(&["sg-b"]) }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": sent }]));
        stack.roll_back().await.ok();
        assert_eq!(patched(&world.service()["networkConfiguration"], &moved), world.service()["networkConfiguration"]);
    }

    async fn placement_strategies_are_ordered_and_constraints_are_not(form: Form) {
        let (spread, pack) =
            (json!({ "Type": "spread", "Field": "host" }), json!({ "Type": "binpack", "Field": "memory" }));
        let (distinct, member) =
            (json!({ "Type": "distinctInstance" }), json!({ "Type": "memberOf", "Expression": "a == b" }));
        let (_, mut stack) = running(
            form,
            patched(
                &on_ec2(),
                &json!({ "PlacementStrategies": [spread, pack], "PlacementConstraints": [distinct, member] }),
            ),
        )
        .await;
        let respelt = json!([{ "Type": "spread", "Field": "instanceId" }, { "Type": "binpack", "Field": "MEMORY" }]);
        stack
            .update(json!({ "PlacementStrategies": respelt, "PlacementConstraints": [member, distinct] }))
            .await
            .ok()
            .called(&[]);
        let sent = json!([{ "type": "binpack", "field": "memory" }, { "type": "spread", "field": "host" }]);
        stack
            .update(json!({ "PlacementStrategies": [pack, spread] }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "placementStrategy": sent } }]));
    }

    async fn force_fires_when_enabled_or_its_nonce_changes_and_never_on_a_rollback(form: Form) {
        let (_, mut stack) = running(form, rolling()).await;
        let force = |on, nonce| {
            json!({
                "ForceNewDeployment": { "EnableForceNewDeployment": on, "ForceNewDeploymentNonce": nonce },
            })
        };
        let forced = json!([{ "UpdateService": { "forceNewDeployment": true } }]);
        stack.update(force(false, "1")).await.ok().called(&[]);
        stack.update(force(true, "1")).await.ok().wrote(forced.clone());
        stack
            .update(json!({ "PropagateTags": "SERVICE" }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": { "propagateTags": "SERVICE" } }]));
        stack.update(force(true, "2")).await.ok().wrote(forced);
        stack.roll_back().await.ok().called(&[]);
        stack.update(force(false, "3")).await.ok().called(&[]);
    }

    async fn what_is_externally_managed_is_used_at_creation_only(form: Form) {
        let (world, mut stack) = running(
            form,
            patched(&rolling(), &json!({ "DesiredCount": 2, "ExternallyManaged": ["DesiredCount", "TaskDefinition"] })),
        )
        .await;
        let answer = stack
            .update(json!({ "DesiredCount": 5, "TaskDefinition": world.register("placeholder") }))
            .await
            .ok()
            .called(&[]);
        assert!(answer.message.contains("TaskDefinition is externally managed"));
        assert_eq!((world.count(), world.serving()), (2, Some(1)));
    }

    async fn a_daemon_is_never_sent_a_count_and_resets_to_its_own_defaults(form: Form) {
        let daemon = json!({
            "SchedulingStrategy": "DAEMON",
            "DesiredCount": null,
            "DeploymentConfiguration": { "MinimumHealthyPercent": 50 },
        });
        let (world, mut stack) = running(form, patched(&on_ec2(), &daemon)).await;
        let sent = json!({ "taskDefinition": td(2), "deploymentConfiguration": { "minimumHealthyPercent": 0 } });
        stack
            .update(json!({ "TaskDefinition": world.register("app:2"), "DeploymentConfiguration": null }))
            .await
            .ok()
            .wrote(json!([{ "UpdateService": sent }]));
        stack.update(json!({ "DesiredCount": 0 })).await.refused(&["DesiredCount", "DAEMON"]);
    }

    async fn stack_tags_follow_the_stack_and_other_peoples_tags_stay(form: Form) {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "shop");
        stack.tags = json!({ "env": "test", "team": "stack", "old": "1" });
        stack.create(patched(&rolling(), &tags(&[("team", "own"), ("gone", "soon")]))).await.ok();
        world.call(
            "TagResource",
            json!({ "resourceArn": stack.physical_id, "tags": [{ "key": "audit", "value": "theirs" }] }),
        );
        stack.next_tags = Some(json!({ "env": "prod", "team": "stack" }));
        let expected = json!([
            { "UntagResource": { "tagKeys": ["gone", "old"] } },
            { "TagResource": { "tags": [{ "key": "env", "value": "prod" }] } },
        ]);
        stack.update(tags(&[("team", "own")])).await.ok().wrote(expected);
        assert_eq!([world.tag("team"), world.tag("audit")], [Some("own".into()), Some("theirs".into())]);
        stack.roll_back().await.ok();
        assert_eq!(
            [world.tag("env"), world.tag("old"), world.tag("gone")],
            ["test", "1", "soon"].map(|value| Some(value.into()))
        );
    }

    async fn bookkeeping_gives_way_to_fifty_tags_and_the_service_still_updates(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.update(json!({ "DesiredCount": 2 })).await.ok();
        stack
            .update(json!({ "Tags": (0..50).map(|key| json!({ "Key": key, "Value": "x" })).collect::<Value>() }))
            .await
            .ok();
        assert_eq!((world.service()["tags"].items().len(), world.tag("ecs-delta:owner")), (50, None));
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["UpdateService"]);
        stack.roll_back().await.ok();
        assert_eq!(world.serving(), Some(1));
    }

    async fn a_service_with_a_short_arn_is_created_updated_read_and_deleted(form: Form) {
        let world = World::in_process().with_shop();
        world.control(json!({ "ShortArns": true }));
        let mut stack = Stack::new(&world, form, "shop");
        assert_eq!(stack.create(code_deploy()).await.ok().physical_id, format!("{ECS}:service/web"));
        world.add_group(json!({}));
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        stack.update(tags(&[("a", "b")])).await.refused(&["Tags", "long ARN"]);
        stack.roll_back().await.ok();
        assert_eq!(stack.read().await["TaskDefinition"], td(2));
        stack.delete().await.ok().called(&["DeleteService"]);
    }

    async fn a_missing_name_is_generated_and_both_attributes_come_with_every_success(form: Form) {
        let mut stack = Stack::new(&World::in_process().with_shop(), form, "shop");
        stack.typed = true;
        let created =
            stack.create(patched(&rolling(), &json!({ "ServiceName": null, "DesiredCount": null }))).await.ok();
        let name = created.input("CreateService")["serviceName"].text().to_owned();
        assert!(name.starts_with("shop-Service-") && created.input("CreateService")["desiredCount"] == 1);
        for answer in [created, stack.update(json!({ "ServiceName": name })).await.ok().called(&[])] {
            let attributes = &answer.reply[if form == Form::Custom { "Data" } else { "resourceModel" }];
            assert_eq!(
                (attributes["Name"].text(), attributes["ServiceArn"].text()),
                (name.as_str(), format!("{ECS}:service/shop/{name}").as_str())
            );
        }
    }
);
