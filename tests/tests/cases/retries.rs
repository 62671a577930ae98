//! Lambda runs a custom request again after a crash, and the retry has only the service to go by.

use crate::prelude::*;
use crate::restoring::{tags, users_tags};
use crate::witness::{Witness, as_of, landed};

#[test]
fn a_rollback_with_no_journal_that_crashes_after_making_room_still_reverts_the_revision() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &tags(1))).await;
        stack.update(patched(&tags(49), &json!({ "TaskDefinition": world.register("app:2") }))).await.ok();
        assert_eq!(world.tag("ecs-delta:update"), None);
        let crash = Witness::once(&world, "UntagResource", Fault::CrashAfter);
        stack.roll_back().await.ok();
        crash.saw("UntagResource");
        assert_eq!((world.primary()["taskDefinition"].take(), users_tags(&world)), (td(1).into(), 1));
    });
}

#[test]
fn a_retried_hand_over_does_not_write_its_journal_over_the_first_attempts() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let by_hand = json!({ "cluster": CLUSTER, "service": SERVICE, "availabilityZoneRebalancing": "ENABLED" });
        world.call("UpdateService", by_hand);
        world.sim.keep_history();
        sleep(10.0).await;
        world.state().lambda_timeout = 120.0;
        let (began, mut first, mut written_at, mut is_retry_misled) = (world.now(), None, None, true);
        let faults = Witness::inject(&world, move |world, call| {
            let tags_of = |moment: f64| Fault::Apart(ecs_delta_sim::Lag { tags: world.now() - moment, rest: 0.0 });
            match (call.invocation - *first.get_or_insert(call.invocation), call.api) {
                // Its fence is still raised when the first invocation hands over.
                (0, "DescribeServices") => as_of(world, began - 1.0),
                (1, "UpdateService") => {
                    written_at = Some(world.now());
                    Fault::CrashAfter
                }
                (2, "DescribeServices") if std::mem::take(&mut is_retry_misled) => tags_of(written_at.unwrap() - 1.0),
                _ => Fault::None,
            }
        });
        let edit = json!({ "DeploymentController": { "Type": "EXTERNAL" }, "AvailabilityZoneRebalancing": "DISABLED" });
        stack.update(edit).await.ok();
        assert!(faults.saw("DescribeServices") > faults.saw("UpdateService"));
        world.inject(|_, _| Fault::None);
        stack.roll_back().await.ok();
        assert_eq!(world.service()["availabilityZoneRebalancing"], "ENABLED");
    });
}

#[test]
fn a_rollbacks_retry_does_not_take_its_own_deployment_for_the_forced_one_that_never_started() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let mut has_crashed = false;
        let faults = Witness::inject(&world, move |_, call| match call.api {
            "UpdateService" if !std::mem::replace(&mut has_crashed, true) => Fault::CrashBefore,
            _ => Fault::None,
        });
        let forced = json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" });
        let edit = json!({ "ForceNewDeployment": forced, "NetworkConfiguration": network(&["sg-b"]) });
        let update = stack.update_until(edit, Some(5.0)).await;
        faults.saw("UpdateService");
        // Stands for the rollback's own first attempt: the same revision, with none of the update's settings.
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "forceNewDeployment": true }));
        let rollback = stack.roll_back().await.ok();
        assert_eq!(landed(&world, &update.request, "UpdateService").len(), 0);
        assert_eq!(landed(&world, &rollback.request, "StopServiceDeployment").len(), 0);
    });
}

#[test]
fn a_replacements_rollback_goes_back_to_the_old_service_although_the_new_one_has_been_deleted() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let old = world.service()["serviceArn"].take();
        stack.update(json!({ "ServiceName": "web2" })).await.ok();
        world.call("DeleteService", json!({ "cluster": CLUSTER, "service": "web2", "force": true }));
        assert_eq!(stack.roll_back().await.ok().physical_id, old.text());
    });
}

#[test]
fn the_answer_is_tried_for_as_long_as_the_invocation_lasts() {
    for fault in [Fault::ServerError, Fault::Throttle] {
        on_virtual_time(async {
            let (world, mut stack) = running(Form::Custom, rolling()).await;
            let (back_at, invocations) = (world.now() + 600.0, world.state().invocations);
            world.inject(move |world, call| match call.api {
                "Answer" if world.now() < back_at => fault,
                _ => Fault::None,
            });
            assert!(stack.update(json!({ "DesiredCount": 2 })).await.ok().ended >= back_at);
            assert_eq!(world.state().invocations, invocations + 1);
        });
    }
}

#[test]
fn a_delivery_with_time_left_says_that_its_twin_timed_out() {
    // A deployment whose reply was lost leaves a receipt that is not settled.
    [Fault::None, Fault::LoseReply].into_iter().for_each(time_out_beside_a_twin);
}

fn time_out_beside_a_twin(sending: Fault) {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, code_deploy()).await;
        world.inject(move |_, call| match call.api {
            "Invoke" => Fault::Deny,
            "CreateDeployment" => sending,
            _ => Fault::None,
        });
        stack.duplicate_after = Some(300.0);
        let answer = stack.update(json!({ "TaskDefinition": world.register("stuck") })).await;
        world.quiesce().await;
        let state = world.state();
        let reasons: Vec<_> = state.answers[&answer.request].iter().map(|(_, it)| it["Reason"].text()).collect();
        assert!(reasons.len() == 2 && reasons.iter().all(|it| it.contains("Timed out")), "{reasons:?}");
    });
}

#[test]
fn a_service_that_has_a_receipt_but_no_owners_mark_has_not_lost_its_journal() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        stack.update(json!({ "DesiredCount": 2 })).await.ok();
        let keys = json!(["ecs-delta:owner", "ecs-delta:update"]);
        world.call("UntagResource", json!({ "resourceArn": world.service()["serviceArn"], "tagKeys": keys }));
        world.call("UpdateService", json!({ "cluster": CLUSTER, "service": SERVICE, "propagateTags": "SERVICE" }));
        sleep(10.0).await;
        // It is cancelled before the handler hears of it.
        stack.begin_update(&json!({ "PropagateTags": "SERVICE" }));
        stack.roll_back().await.ok();
        assert_eq!(world.service()["propagateTags"], "SERVICE");
    });
}

#[test]
fn a_retry_that_cannot_read_what_a_pipelines_deployment_ran_does_not_take_it_for_its_own() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let mut releases = Some(["app:2", "app:3"].map(|image| world.register(image)));
        let mut hangs = 0..1;
        let faults = Witness::inject(&world, move |world, call| match call.api {
            "UpdateService" if releases.is_some() => {
                for (delay, release) in [5.0, 6.0].into_iter().zip(releases.take().unwrap()) {
                    world.later(delay, move |world| drop(world.start_pipeline(&release)));
                }
                Fault::CrashBefore
            }
            "DescribeServiceRevisions" if releases.is_none() && hangs.next().is_some() => Fault::Hang,
            _ => Fault::None,
        });
        let forced = json!({ "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" });
        let answer = stack.update(json!({ "ForceNewDeployment": forced })).await.ok();
        faults.saw("DescribeServiceRevisions");
        assert_eq!(landed(&world, &answer.request, "UpdateService").len(), 1);
    });
}

#[test]
fn a_rollback_whose_tags_push_the_journal_out_reverts_the_service_first() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &tags(49))).await;
        stack.update(patched(&tags(1), &json!({ "TaskDefinition": world.register("app:2") }))).await.ok();
        assert!(world.tag("ecs-delta:update").is_some());
        let crash = Witness::once(&world, "UntagResource", Fault::CrashAfter);
        stack.roll_back().await.ok();
        crash.saw("UntagResource");
        assert_eq!(world.primary()["taskDefinition"], td(1));
    });
}

#[test]
fn room_for_the_users_tags_is_made_again_if_another_deliverys_fence_takes_it() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &tags(48))).await;
        stack.update(tags(1)).await.ok();
        let (mut has_made_room, mut is_due) = (false, true);
        world.inject(move |world, call| {
            if has_made_room && call.api == "TagResource" && std::mem::take(&mut is_due) {
                let fence = json!([{ "key": "ecs-delta:fence", "value": "v2" }]);
                world.call("TagResource", json!({ "resourceArn": world.service()["serviceArn"], "tags": fence }));
            }
            has_made_room |= call.api == "UntagResource";
            Fault::None
        });
        let rollback = stack.roll_back().await.ok();
        assert_eq!((users_tags(&world), landed(&world, &rollback.request, "UntagResource").len()), (48, 2));
    });
}

#[test]
fn a_registry_call_repeated_from_a_context_with_a_raised_fence_keeps_the_journal_of_the_one_that_crashed() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Registry, rolling()).await;
        world.sim.keep_history();
        for is_on in [true, false] {
            world.call(
                "UpdateService",
                json!({ "cluster": CLUSTER, "service": SERVICE, "enableECSManagedTags": is_on }),
            );
            sleep(10.0).await;
        }
        let (while_on, mut crashed_at, mut looks) = (world.now() - 15.0, None, 0..);
        let faults = Witness::inject(&world, move |world, call| {
            let tags_of = |moment: f64| Fault::Apart(ecs_delta_sim::Lag { tags: world.now() - moment, rest: 0.0 });
            match (call.api, crashed_at) {
                // What looks like drift has it raise a fence, which does not show at once.
                ("DescribeServices", None) if looks.next() < Some(3) => as_of(world, while_on),
                ("UpdateService", None) => {
                    crashed_at = Some(world.now());
                    Fault::CrashAfter
                }
                ("DescribeServices", Some(at)) if world.now() < at + 30.0 => tags_of(at - 0.5),
                _ => Fault::None,
            }
        });
        stack.update(json!({ "EnableECSManagedTags": true })).await.ok();
        faults.saw("UpdateService");
        world.inject(|_, _| Fault::None);
        stack.roll_back().await.ok();
        assert_eq!(world.service()["enableECSManagedTags"], false);
    });
}

both_forms!(
    async fn a_pipelines_deployment_in_the_reply_to_a_resent_write_is_not_stopped(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        sleep(10.0).await;
        let (before, release, mut writes) = (world.now(), world.register("app:pipeline"), 0);
        let faults = Witness::inject(&world, move |world, call| {
            writes += usize::from(call.api == "UpdateService");
            match (call.api, writes) {
                ("UpdateService", 1) => {
                    let release = release.clone();
                    world.later(1.0, move |world| drop(world.start_pipeline(&release)));
                    Fault::LoseReply
                }
                ("DescribeServices", 1) => Fault::Apart(ecs_delta_sim::Lag { tags: 0.0, rest: world.now() - before }),
                _ => Fault::None,
            }
        });
        let update = stack.update_until(json!({ "NetworkConfiguration": network(&["sg-b"]) }), Some(15.0)).await;
        faults.saw("DescribeServices");
        assert_eq!(landed(&world, &update.request, "UpdateService").len(), 2);
        let rollback = stack.roll_back().await.ok();
        assert_eq!(landed(&world, &rollback.request, "StopServiceDeployment").len(), 0);
    }
);

#[test]
fn a_rollbacks_retry_knows_its_way_without_the_stack_or_a_receipt() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let released = world.register("app:pipeline");
        world.start_pipeline(&released);
        sleep(300.0).await;
        world.deny(&["DescribeStacks", "StopServiceDeployment"]);
        stack
            .update(json!({ "TaskDefinition": world.register("stuck") , "Rollout": { "TimeoutMinutes": 5 } }))
            .await
            .fails(&[]);
        let crash = Witness::once(&world, "UpdateService", Fault::CrashAfter);
        stack.roll_back().await.ok();
        crash.saw("UpdateService");
        assert_eq!(world.primary()["taskDefinition"], released);
    });
}

#[test]
fn a_rollback_that_crashes_after_giving_up_its_journal_for_the_users_tags_still_restores_them() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, patched(&rolling(), &tags(48))).await;
        let long = json!({ "key": "key-1", "value": "theirs".repeat(40) });
        world.call("TagResource", json!({ "resourceArn": world.service()["serviceArn"], "tags": [long] }));
        stack.update(json!({ "Tags": null })).await.ok();
        assert!(world.tag("ecs-delta:update-2").is_some());
        let crash = Witness::once(&world, "UntagResource", Fault::CrashAfter);
        stack.roll_back().await.ok();
        crash.saw("UntagResource");
        assert_eq!(users_tags(&world), 48);
    });
}

#[test]
fn a_rollbacks_retry_finds_its_deployment_behind_a_pipelines() {
    on_virtual_time(async {
        let queue = json!({ "deploymentQueue": { "status": "ENABLED" } });
        let (world, mut stack) = running_with_group(Form::Custom, code_deploy(), queue).await;
        world.control(json!({ "Timing": { "start": 3, "healthy": 3, "drain": 3, "hook": 1, "settle": 0 } }));
        stack.update(json!({ "LaunchType": null, "CapacityProviderStrategy": spot(1) })).await.ok();
        stack.update(json!({ "CapacityProviderStrategy": spot(2) })).await.ok();
        let mut release = Some(world.register("app:pipeline"));
        let crash = Witness::inject(&world, move |world, call| {
            let Some(release) = release.take_if(|_| call.api == "CreateDeployment") else { return Fault::None };
            world.later(1.0, move |world| assert!(world.start_pipeline(&release).is_some()));
            Fault::CrashAfter
        });
        let rollback = stack.roll_back().await.ok();
        crash.saw("CreateDeployment");
        assert_eq!(landed(&world, &rollback.request, "CreateDeployment").len(), 1);
    });
}

/// Crashes just after CreateService, and hides the new service from the retry's first looks.
fn crash_and_hide_the_new_service(world: &World) -> Witness {
    let (mut made_at, mut hidden) = (None, 0..4);
    Witness::inject(world, move |world, call| match (call.api, made_at) {
        ("CreateService", None) => {
            made_at = Some(world.now());
            Fault::CrashAfter
        }
        ("DescribeServices", Some(at)) if world.now() > at + 50.0 && hidden.next().is_some() => {
            Fault::Apart(ecs_delta_sim::Lag { tags: 0.0, rest: world.now() - at + 0.01 })
        }
        _ => Fault::None,
    })
}

#[test]
fn a_cancelled_creates_retry_removes_a_service_that_its_first_look_is_too_old_to_show() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, Form::Custom, "shop");
        let faults = crash_and_hide_the_new_service(&world);
        stack.cancel_create_after = Some(5.0);
        stack.create(patched(&rolling(), &json!({ "TaskDefinition": world.register("stuck") }))).await;
        stack.begin_operation("ROLLBACK", "ROLLBACK_IN_PROGRESS");
        world.quiesce().await;
        faults.saw("DescribeServices");
        assert_eq!(world.service()["status"], "INACTIVE");
    });
}

#[test]
fn a_cancelled_replacements_retry_removes_a_service_that_its_first_look_is_too_old_to_show() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        let faults = crash_and_hide_the_new_service(&world);
        let edit = json!({ "ServiceName": "web2", "TaskDefinition": world.register("stuck") });
        stack.update_until(edit, Some(5.0)).await;
        stack.roll_back().await.ok();
        world.quiesce().await;
        faults.saw("DescribeServices");
        assert_eq!(
            [SERVICE, "web2"].map(|name| world.describe(CLUSTER, name)["status"].take()),
            ["ACTIVE", "INACTIVE"]
        );
    });
}

#[test]
fn a_rollback_with_no_journal_keeps_the_tags_that_say_so_until_its_deployment_has_ended() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, code_deploy()).await;
        world.control(json!({ "Timing": { "start": 200 } }));
        stack.update(patched(&tags(49), &json!({ "TaskDefinition": world.register("app:2") }))).await.ok();
        let crash = Witness::once(&world, "UntagResource", Fault::CrashAfter);
        stack.roll_back().await.ok();
        crash.saw("UntagResource");
        assert_eq!((world.primary()["taskDefinition"].take(), users_tags(&world)), (td(1).into(), 0));
    });
}
