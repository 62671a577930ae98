//! A stack rollback reverts what the update put there, to what was live before it.

use crate::prelude::*;

fn deregister(world: &World, revision: i64) {
    world.call("DeregisterTaskDefinition", json!({ "taskDefinition": td(revision) }));
}

both_forms!(
    async fn an_update_that_is_cancelled_during_slow_look_ups_writes_nothing(form: Form) {
        let (world, mut stack) =
            running_with_group(form, code_deploy(), json!({ "deploymentConfigName": CANARY })).await;
        world.inject(|_, call| if call.api == "GetDeploymentConfig" { Fault::Hang } else { Fault::None });
        stack.update_until(json!({ "TaskDefinition": world.register("app:2") }), Some(0.1)).await;
        stack.roll_back().await.ok();
        world.quiesce().await;
        assert_eq!(world.deployments().len(), 0);
    }

    async fn a_refused_first_update_of_an_imported_service_is_rolled_back_with_no_write(form: Form) {
        let no_route = json!({ "ServiceRegistries": [{ "RegistryArn": "arn:registry" }] });
        let no_time =
            json!({ "ForceNewDeployment": { "EnableForceNewDeployment": true }, "Rollout": { "TimeoutMinutes": 2 } });
        for (refused, cause) in [(no_route, "ServiceRegistries"), (no_time, "TimeoutMinutes")] {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, form, "shop");
            (stack.physical_id, stack.properties) = (world.create_unmarked(&code_deploy()).await, code_deploy());
            world.add_group(holding_blue(5));
            world.autoscale(9);
            let catch_up = json!({ "TaskDefinition": world.ship().await, "DesiredCount": 9 });
            stack.update(patched(&catch_up, &refused)).await.refused(&[cause]);
            stack.roll_back().await.ok().called(&[]);
        }
    }

    async fn an_earlier_journal_of_the_same_edit_is_not_undone_again(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let edit = json!({ "TaskDefinition": world.register("app:2") });
        stack.update(edit.clone()).await.ok();
        stack.roll_back().await.ok();
        world.start_pipeline(&td(2));
        sleep(300.0).await;
        stack.update(edit).await.ok().called(&[]);
        stack.roll_back().await.ok().called(&[]);
    }

    async fn traffic_left_on_a_stopped_canary_fails_the_rollback_with_a_remedy_that_works(form: Form) {
        let group = json!({
            "deploymentConfigName": CANARY,
            "alarmConfiguration": { "enabled": true, "alarms": [{ "name": "errors" }] },
            "autoRollbackConfiguration": { "enabled": false, "events": [] },
        });
        for denied in [&[][..], &["TagResource"]] {
            let (world, mut stack) = running_with_group(form, code_deploy(), group.clone()).await;
            world.deny(denied);
            world.later(200.0, |world| drop(world.control(json!({ "Alarm": { "name": "errors", "firing": true } }))));
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.fails(&["10% of traffic"]);
            stack.roll_back().await.fails(&["10% of traffic is still on web:2", LISTENER, BLUE]).called(&[]);
            world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE } }));
            stack.continue_rollback().await.ok().called(&[]);
        }
    }

    async fn a_cancel_stops_our_canary_by_its_marker_where_tagging_is_denied(form: Form) {
        let (world, mut stack) =
            running_with_group(form, code_deploy(), json!({ "deploymentConfigName": CANARY })).await;
        world.deny(&["TagResource"]);
        stack.update_until(json!({ "TaskDefinition": world.register("app:2") }), Some(150.0)).await;
        stack.roll_back().await.ok().called(&["StopDeployment"]);
        assert_eq!(world.serving(), Some(1));
    }

    async fn slow_look_ups_do_not_keep_a_rollback_from_writing(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.update_until(json!({ "TaskDefinition": world.register("stuck") }), Some(30.0)).await;
        world.inject(|_, call| if call.api.ends_with("ServiceDeployments") { Fault::ServerError } else { Fault::None });
        assert!(stack.roll_back().await.ok().called(&["UpdateService"]).seconds() < 300.0);
    }

    async fn a_rollback_that_a_pipeline_ships_over_unseen_does_not_wedge_the_stack(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        let began = world.now();
        world.inject(
            move |world, _| {
                if (20.0..400.0).contains(&(world.now() - began)) { Fault::ServerError } else { Fault::None }
            },
        );
        world.later(200.0, |world| drop(world.start_pipeline(&world.register("app:3"))));
        stack.roll_back().await.ok().called(&["CreateDeployment"]);
        assert_eq!(world.serving(), Some(3));
    }

    async fn the_autoscalers_count_and_the_pipelines_revision_come_back_not_the_templates(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            world.autoscale(40);
            world.ship().await;
            stack.update(json!({ "DesiredCount": 3, "TaskDefinition": world.register("app:3") })).await.ok();
            stack.roll_back().await.ok();
            assert_eq!((world.count(), world.serving()), (40, Some(2)));
        }
    }

    async fn a_family_goes_back_to_the_revision_that_was_replaced_not_its_latest(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &json!({ "TaskDefinition": "web" }))).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        stack.roll_back().await.ok().wrote(json!([{ "UpdateService": { "taskDefinition": td(1) } }]));
    }

    async fn what_others_wrote_since_the_update_stays(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            stack.update(json!({ "DesiredCount": 3, "TaskDefinition": world.register("app:2") })).await.ok();
            world.autoscale(7);
            world.ship().await;
            stack.roll_back().await.ok().called(&[]);
        }
    }

    /// <https://github.com/aws/containers-roadmap/issues/117>
    async fn a_cancel_stops_our_rollout_and_restarts_no_healthy_task(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let healthy =
            || world.call("ListTasks", json!({ "cluster": CLUSTER, "serviceName": SERVICE }))["taskArns"].take();
        let before = healthy();
        stack.update_until(json!({ "TaskDefinition": world.register("stuck") }), Some(120.0)).await;
        stack.roll_back().await.ok().called(&["StopServiceDeployment"]);
        world.quiesce().await;
        sleep(300.0).await;
        assert_eq!(healthy(), before);
    }

    /// <https://github.com/remind101/empire/issues/1041>
    async fn an_inactive_revision_that_is_still_live_needs_nothing(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            deregister(&world, 1);
            stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&[]);
            stack.roll_back().await.ok().called(&[]);
            assert_eq!(world.serving(), Some(1));
        }
    }

    async fn an_inactive_revision_that_was_replaced_is_refused_with_a_remedy_that_works(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
            deregister(&world, 1);
            stack
                .roll_back()
                .await
                .fails(&["web:1 is INACTIVE", "Register a copy", "ReviveTaskDefinition"])
                .called(&[]);
            world.ship().await;
            stack.continue_rollback().await.ok().called(&[]);
        }
    }

    async fn reviving_registers_one_copy_even_if_the_reply_is_lost(form: Form) {
        for (properties, deploy) in [(rolling(), "UpdateService"), (code_deploy(), "CreateDeployment")] {
            let (world, mut stack) =
                running(form, patched(&properties, &json!({ "Rollout": { "ReviveTaskDefinition": true } }))).await;
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
            deregister(&world, 1);
            world.inject_once("RegisterTaskDefinition", Fault::LoseReply);
            let answer = stack.roll_back().await.ok().called(&["RegisterTaskDefinition", deploy]);
            assert_eq!(
                (answer.input("RegisterTaskDefinition")["containerDefinitions"][0]["image"].text(), world.serving()),
                ("app:1", Some(3))
            );
        }
    }

    async fn a_rollback_waits_for_a_pipeline_even_with_on_busy_fail(form: Form) {
        let (world, mut stack) =
            running(form, patched(&code_deploy(), &json!({ "Rollout": { "OnBusy": "FAIL" } }))).await;
        stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.ok();
        let theirs = world.start_pipeline(&world.register("app:2")).unwrap();
        let deployed = stack.roll_back().await.ok().called(&["CreateDeployment"]).deployed();
        assert_eq!(world.deployment(&theirs)["status"], "Succeeded");
        assert_eq!(
            (&deployed["TaskDefinition"], &deployed["NetworkConfiguration"]["AwsvpcConfiguration"]["SecurityGroups"]),
            (&json!(td(2)), &json!(["sg-a"]))
        );
    }

    async fn a_rollback_that_a_pipeline_supersedes_does_not_wedge_the_stack(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        world.later(40.0, |world| drop(world.start_pipeline(&world.register("app:3"))));
        stack.roll_back().await.ok().called(&["UpdateService"]);
        assert_eq!(world.primary()["taskDefinition"], td(3));
    }

    async fn a_rollback_of_a_service_that_is_gone_passes(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.call("DeleteService", json!({ "cluster": CLUSTER, "service": SERVICE, "force": true }));
        stack.update(json!({ "DesiredCount": 2 })).await.refused(&["does not exist"]);
        stack.roll_back().await.ok().called(&[]);
    }
);

#[test]
fn without_the_stacks_status_a_custom_rollback_is_recognised_by_its_unfinished_deployment() {
    on_virtual_time(async {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(Form::Custom, properties).await;
            world.deny(&["DescribeStacks"]);
            world.autoscale(4);
            let force = json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" });
            stack
                .update_until(
                    json!({
                        "DesiredCount": 2,
                        "TaskDefinition": world.register("stuck"),
                        "ForceNewDeployment": force,
                    }),
                    Some(200.0),
                )
                .await;
            stack.roll_back().await.ok();
            world.quiesce().await;
            sleep(300.0).await;
            assert_eq!((world.count(), world.serving()), (4, Some(1)));
        }
    });
}

#[test]
fn a_brief_outage_of_cloud_formation_does_not_turn_a_rollback_into_an_update() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        world.autoscale(40);
        stack.update(json!({ "DesiredCount": 5 })).await.ok();
        let until = world.now() + 15.0;
        world.inject(move |world, call| {
            if call.api == "DescribeStacks" && world.now() < until { Fault::ServerError } else { Fault::None }
        });
        stack.roll_back().await.ok();
        assert_eq!(world.count(), 40);
    });
}

both_forms!(
    async fn a_rollbacks_own_code_deploy_deployment_is_watched_for_dying_tasks(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        world.control(json!({ "Image": { "image": "app:1", "behaviour": "crash" } }));
        let rollback = stack.roll_back().await.fails(&["web:1 failed"]);
        assert!(rollback.seconds() < 600.0 && rollback.apis().contains(&"StopDeployment"));
    }
);
