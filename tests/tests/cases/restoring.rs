//! What was live comes back in a rollback, even where no template names it or the tags leave little room to note it.

use crate::prelude::*;
use ecs_delta_tests::generate::{service_connect, volumes};

pub fn tags(count: usize) -> Value {
    json!({ "Tags": (0..count).map(|key| json!({ "Key": format!("key-{key}"), "Value": "x" })).collect::<Value>() })
}

pub fn users_tags(world: &World) -> usize {
    world.service()["tags"].items().iter().filter(|tag| tag["key"].text().starts_with("key-")).count()
}

/// Somebody sends `by_hand` to ECS. The stack then applies `edit` and rolls it back.
async fn assert_comes_back(form: Form, properties: Value, by_hand: Value, edit: Value, live: fn(&World) -> Value) {
    let (world, mut stack) = running(form, properties).await;
    let declared = live(&world);
    world.call("UpdateService", patched(&by_hand, &json!({ "cluster": CLUSTER, "service": SERVICE })));
    sleep(900.0).await;
    let before = live(&world);
    assert_ne!(before, declared);
    stack.update(edit).await.ok();
    assert_ne!(live(&world), before);
    stack.roll_back().await.ok();
    assert_eq!(live(&world), before);
}

both_forms!(
    async fn service_connect_that_was_set_by_hand_comes_back(form: Form) {
        let logs = json!({ "logDriver": "awslogs", "options": { "awslogs-group": "/ecs/proxy" } });
        for extra in [json!({}), json!({ "logConfiguration": logs })] {
            let setting = patched(&json!({ "enabled": true, "namespace": "by-hand.local" }), &extra);
            let by_hand = json!({ "serviceConnectConfiguration": setting });
            let edit = json!({ "ServiceConnectConfiguration": service_connect() });
            let live = |world: &World| world.primary()["serviceConnectConfiguration"].take();
            assert_comes_back(form, rolling(), by_hand, edit, live).await;
        }
    }

    async fn a_setting_that_somebodys_new_controller_forbids_is_named_and_wedges_nothing(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack
            .update(json!({ "DeploymentConfiguration": { "MinimumHealthyPercent": 0 }, "DesiredCount": 2 }))
            .await
            .ok();
        let by_hand = json!({ "cluster": CLUSTER, "service": SERVICE, "deploymentController": { "type": "EXTERNAL" } });
        world.call("UpdateService", by_hand);
        let message = stack.roll_back().await.ok().message;
        assert!(message.contains("MinimumHealthyPercent stays as it is: it cannot be changed"), "{message}");
        assert_eq!(world.count(), 1);
    }

    async fn a_setting_that_went_with_a_move_to_the_external_controller_comes_back(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let (controller, setting) = (json!({ "Type": "EXTERNAL" }), json!({ "MinimumHealthyPercent": 0 }));
        stack.update(json!({ "DeploymentController": controller, "DeploymentConfiguration": setting })).await.ok();
        stack.roll_back().await.ok();
        let service = world.service();
        assert_eq!(service["deploymentController"]["type"], "CODE_DEPLOY");
        assert_eq!(service["deploymentConfiguration"]["minimumHealthyPercent"], 100);
    }

    async fn the_live_count_comes_back_though_an_earlier_fence_and_receipt_held_the_last_tags(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        world.autoscale(7);
        sleep(60.0).await;
        stack.update(patched(&tags(48), &json!({ "DesiredCount": 2 }))).await.ok();
        stack.roll_back().await.ok();
        assert_eq!((world.service()["desiredCount"].int(), users_tags(&world)), (7, 0));
    }

    async fn an_update_whose_tags_push_a_long_journal_out_keeps_its_own(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let rules: Value = (0..3).map(|n| json!({ "type": "memberOf", "expression": format!("{n:070}") })).collect();
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "placementConstraints": rules }));
        stack.update(json!({ "PlacementConstraints": [{ "Type": "memberOf", "Expression": "a" }] })).await.ok();
        assert!(world.service()["tags"].items().iter().any(|tag| tag["key"] == "ecs-delta:update-2"));
        sleep(60.0).await;
        stack.update(patched(&tags(48), &json!({ "EnableExecuteCommand": true }))).await.ok();
        stack.roll_back().await.ok();
        assert_eq!((world.service()["enableExecuteCommand"].take(), users_tags(&world)), (false.into(), 0));
    }

    async fn a_volume_size_that_was_set_by_hand_comes_back(form: Form) {
        let properties = patched(&rolling(), &json!({ "VolumeConfigurations": volumes(10) }));
        let volume = json!({ "name": "data", "managedEBSVolume": { "roleArn": ROLE, "sizeInGiB": 50 } });
        let (by_hand, edit) =
            (json!({ "volumeConfigurations": [volume] }), json!({ "VolumeConfigurations": volumes(20) }));
        let live = |world: &World| world.primary()["volumeConfigurations"][0]["managedEBSVolume"]["sizeInGiB"].take();
        assert_comes_back(form, properties, by_hand, edit, live).await;
    }

    async fn a_lifecycle_hook_that_was_set_by_hand_comes_back(form: Form) {
        let theirs = json!({ "hookTargetArn": "arn:by-hand", "roleArn": ROLE, "lifecycleStages": ["PRE_SCALE_UP"] });
        let ours = json!({ "HookTargetArn": "arn:hook", "RoleArn": ROLE, "LifecycleStages": ["POST_SCALE_UP"] });
        let by_hand = json!({ "deploymentConfiguration": { "lifecycleHooks": [theirs] } });
        let edit = json!({ "DeploymentConfiguration": { "LifecycleHooks": [ours] } });
        let live = |world: &World| world.service()["deploymentConfiguration"]["lifecycleHooks"].take();
        assert_comes_back(form, blue_green(), by_hand, edit, live).await;
    }

    async fn a_canarys_settings_come_back_with_its_strategy(form: Form) {
        let canary = json!({ "CanaryPercent": 1, "CanaryBakeTimeInMinutes": 60 });
        for declared in [canary, Value::Null] {
            let strategy = json!({ "Strategy": "CANARY", "CanaryConfiguration": declared });
            let properties = patched(&blue_green(), &json!({ "DeploymentConfiguration": strategy }));
            let (world, mut stack) = running(form, properties).await;
            if declared.is_null() {
                let canary = json!({ "canaryPercent": 1, "canaryBakeTimeInMinutes": 60 });
                let by_hand = json!({ "strategy": "CANARY", "canaryConfiguration": canary });
                let input = json!({ "cluster": CLUSTER, "service": SERVICE, "deploymentConfiguration": by_hand });
                world.call("UpdateService", input);
            }
            let edit = json!({ "Strategy": "BLUE_GREEN", "CanaryConfiguration": null });
            stack.update(json!({ "DeploymentConfiguration": edit })).await.ok();
            assert_eq!(world.service()["deploymentConfiguration"]["strategy"], "BLUE_GREEN");
            stack.roll_back().await.ok();
            let live = world.service()["deploymentConfiguration"].take();
            let canary = &live["canaryConfiguration"];
            assert_eq!(
                (live["strategy"].text(), canary["canaryPercent"].as_f64(), canary["canaryBakeTimeInMinutes"].int()),
                ("CANARY", Some(1.0), 60)
            );
        }
    }

    async fn the_count_and_a_long_named_revision_come_back_with_one_tag_to_note_them_in(form: Form) {
        let world = World::in_process().with_shop();
        let [first, second, third] = [1, 2, 3].map(|version| {
            let container = json!({ "name": "app", "image": format!("app:{version}") });
            let input = json!({ "family": "f".repeat(70), "containerDefinitions": [container] });
            world.call("RegisterTaskDefinition", input)["taskDefinition"]["taskDefinitionArn"].text().to_owned()
        });
        let mut stack = Stack::new(&world, form, "shop");
        stack.create(patched(&patched(&rolling(), &tags(48)), &json!({ "TaskDefinition": first }))).await.ok();
        for count in [3, 4, 5, 1] {
            stack.update(json!({ "DesiredCount": count })).await.ok();
        }
        world.autoscale(7);
        world.start_pipeline(&second).unwrap();
        sleep(600.0).await;
        let live = || (world.count(), world.primary()["taskDefinition"].text().to_owned());
        stack.update(json!({ "DesiredCount": 2, "TaskDefinition": third })).await.ok();
        assert_eq!((live(), world.service()["tags"].items().len()), ((2, third), 50));
        stack.roll_back().await.ok();
        assert_eq!(live(), (7, second));
    }

    async fn a_tag_whose_value_the_journal_had_no_room_for_is_named(form: Form) {
        let with_team = |team: &str| {
            let mut tags = tags(48);
            tags["Tags"][0] = json!({ "Key": "team", "Value": team });
            tags
        };
        let (world, mut stack) = running(form, patched(&rolling(), &with_team("old"))).await;
        let theirs = json!([{ "key": "team", "value": "theirs".repeat(40) }]);
        world.call("TagResource", json!({ "resourceArn": stack.physical_id, "tags": theirs }));
        sleep(10.0).await;
        stack.update(with_team("new")).await.ok();
        let message = stack.roll_back().await.ok().message;
        assert_eq!(world.tag("team").as_deref(), Some("old"));
        assert!(message.contains("Tags goes back to the template's value"), "{message}");
    }

    /// There is no room for a fence, and some looks show the service as it was when it still had a journal.
    async fn a_rollback_without_a_fence_does_not_take_an_old_journal_for_proof_that_nothing_was_written(form: Form) {
        for fresh_looks in [1, 2] {
            let (world, mut stack) = running(form, rolling()).await;
            world.sim.keep_history();
            stack.update(json!({ "DesiredCount": 3 })).await.ok();
            sleep(10.0).await;
            let before = world.now() - 1.0;
            stack.update(patched(&tags(50), &json!({ "HealthCheckGracePeriodSeconds": 7 }))).await.ok();
            let mut looks = 0..;
            let faults = crate::witness::Witness::inject(&world, move |world, call| match call.api {
                "DescribeServices" if (fresh_looks..3).contains(&looks.next().unwrap()) => {
                    Fault::Apart(ecs_delta_sim::Lag { tags: world.now() - before, rest: 0.0 })
                }
                _ => Fault::None,
            });
            stack.roll_back().await.ok();
            faults.saw("DescribeServices");
            assert_eq!(world.service()["healthCheckGracePeriodSeconds"].int(), 0);
        }
    }

    async fn a_setting_that_no_template_and_no_journal_can_give_back_is_named(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &tags(49))).await;
        stack.update(json!({ "AvailabilityZoneRebalancing": "DISABLED" })).await.ok();
        let message = stack.roll_back().await.ok().message;
        assert_eq!(world.service()["availabilityZoneRebalancing"], "DISABLED");
        assert!(message.contains("AvailabilityZoneRebalancing stays as it is"), "{message}");
    }

    async fn a_first_update_may_take_the_last_two_tags_and_its_rollback_brings_the_owner_back(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &tags(48))).await;
        stack.update(tags(50)).await.ok();
        assert_eq!(users_tags(&world), 50);
        stack.roll_back().await.ok();
        assert_eq!(users_tags(&world), 48);
        assert!(world.tag("ecs-delta:owner").is_some_and(|owner| owner.contains("by=shop/Service")));
    }
);

#[test]
fn a_retry_names_the_lost_value_that_the_attempt_before_it_reverted() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &tags(48))).await;
        let names: Vec<_> = (0..9).map(|number| format!("an-alarm-that-was-set-by-hand-{number}")).collect();
        let alarms = json!({ "alarms": { "alarmNames": names, "enable": true, "rollback": true } });
        world.call(
            "UpdateService",
            json!({ "cluster": CLUSTER, "service": SERVICE, "deploymentConfiguration": alarms }),
        );
        sleep(10.0).await;
        let ours = json!({ "Alarms": { "AlarmNames": ["errors"], "Enable": true, "Rollback": true } });
        stack.update(json!({ "DeploymentConfiguration": ours })).await.ok();
        let crash = crate::witness::Witness::once(&world, "UpdateService", Fault::CrashAfter);
        let message = stack.roll_back().await.ok().message;
        crash.saw("UpdateService");
        assert!(message.contains("Alarms goes back to the template's value"), "{message}");
    });
}

#[test]
fn a_rollback_does_not_keep_rebalancing_off_for_an_obstacle_that_only_an_old_view_shows() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Registry, rolling()).await;
        world.sim.keep_history();
        let tight = json!({ "DeploymentConfiguration": { "MaximumPercent": 100, "MinimumHealthyPercent": 0 } });
        stack.update(tight).await.ok();
        let while_tight = world.now();
        stack.roll_back().await.ok();
        sleep(5.0).await;
        stack.update(json!({ "AvailabilityZoneRebalancing": "DISABLED" })).await.ok();
        let lag = crate::witness::Witness::inject(&world, move |world, call| match world.now() - while_tight {
            rest @ ..30.0 if call.api == "DescribeServices" => Fault::Apart(ecs_delta_sim::Lag { tags: 0.0, rest }),
            _ => Fault::None,
        });
        stack.roll_back().await.ok();
        lag.saw("DescribeServices");
        assert_eq!(world.service()["availabilityZoneRebalancing"], "ENABLED");
    });
}
