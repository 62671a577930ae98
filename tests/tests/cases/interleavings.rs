//! Orders of events that a handler without locks or a database has to survive.

use crate::prelude::*;
use crate::witness::{Witness, as_of};

fn queueing() -> Value {
    json!({ "deploymentQueue": { "status": "ENABLED" } })
}

fn force() -> Value {
    json!({ "ForceNewDeployment": { "EnableForceNewDeployment": true, "ForceNewDeploymentNonce": "1" } })
}

fn landed(world: &World, api: &str) -> usize {
    world
        .sim
        .calls()
        .iter()
        .filter(|call| call.api == api && call.error.is_none() && call.caller.starts_with("request"))
        .count()
}

/// `api` meets `fault` once, and for `span` afterwards reads show the world from just before it.
fn then_reads_lag(world: &World, api: &'static str, fault: Fault, span: f64) {
    world.sim.keep_history();
    let mut sent_at = None;
    world.inject(move |world, call| match sent_at {
        None if call.api == api => {
            sent_at = Some(world.now());
            fault
        }
        Some(at) if world.now() - at < span && call.api != "DescribeStacks" => Fault::Stale(world.now() - at + 0.01),
        _ => Fault::None,
    });
}

/// `api` lands, and then the invocation is dead for `span`, as if its retry were slow to come.
fn lands_then_dead(world: &World, api: &'static str, span: f64) {
    let mut sent_at = None;
    world.inject(move |world, call| match sent_at {
        None if call.api == api => {
            sent_at = Some(world.now());
            Fault::CrashAfter
        }
        Some(at) if world.now() - at < span => Fault::ServerError,
        _ => Fault::None,
    });
}

both_forms!(
    async fn a_lost_create_deployment_is_adopted_although_listing_lags(form: Form) {
        let (world, mut stack) = running_with_group(form, code_deploy(), queueing()).await;
        then_reads_lag(&world, "CreateDeployment", Fault::LoseReply, 15.0);
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        assert_eq!(world.serving(), Some(2));
    }

    async fn a_lost_deployment_that_failed_and_rolled_back_is_found_among_the_finished(form: Form) {
        let (world, mut stack) = running(
            form,
            patched(&code_deploy(), &json!({ "CodeDeploy": { "Hooks": { "BeforeAllowTraffic": "failing" } } })),
        )
        .await;
        lands_then_dead(&world, "CreateDeployment", 400.0);
        stack
            .update(json!({ "TaskDefinition": world.register("app:2") }))
            .await
            .fails(&["BeforeAllowTraffic hook failed"])
            .called(&["CreateDeployment"]);
    }

    async fn two_copies_that_both_create_converge_on_the_earliest(form: Form) {
        let (world, mut stack) = running_with_group(form, code_deploy(), queueing()).await;
        stack.duplicate_after = Some(0.0);
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        world.quiesce().await;
        sleep(600.0).await;
        let fate = |deployment: &Value| {
            let target = json!({ "deploymentId": deployment["deploymentId"], "targetId": "shop:web" });
            (
                deployment["status"].clone(),
                world.sim.call("test", "GetDeploymentTarget", target).err().map(|it| it.code),
            )
        };
        let never_ran = (json!("Stopped"), Some("DeploymentNotStartedException".into()));
        assert_eq!(world.deployments().iter().map(fate).collect::<Vec<_>>(), [(json!("Succeeded"), None), never_ran]);
    }

    async fn a_pipeline_that_slips_in_before_our_create_is_waited_for_and_its_revision_kept(form: Form) {
        for group in [json!({}), queueing()] {
            let (world, mut stack) = running_with_group(form, code_deploy(), group).await;
            let mut revision = Some(world.register("app:2"));
            world.inject(move |world, call| {
                revision
                    .take_if(|_| call.api == "CreateDeployment")
                    .and_then(|revision| world.start_pipeline(&revision));
                Fault::None
            });
            let answer = stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.ok();
            assert_eq!((answer.deployed()["TaskDefinition"].text(), world.serving()), (td(2).as_str(), Some(2)));

            // Only a deployment that both starts and ends between these two calls would go unseen.
            let sent = answer.calls.iter().rposition(|call| call.api == "CreateDeployment").unwrap();
            let looked = answer.calls[..sent].iter().rfind(|call| call.api == "DescribeServices").unwrap();
            assert!(answer.calls[sent].at - looked.at < 0.5);
        }
    }

    async fn our_own_withdrawal_from_the_queue_is_no_failure_even_if_its_reply_is_lost(form: Form) {
        for fault in [Fault::LoseReply, Fault::CrashAfter] {
            let (world, mut stack) = running_with_group(form, code_deploy(), queueing()).await;
            let (mut revision, mut fault) = (Some(world.register("app:2")), Some(fault));
            world.inject(move |world, call| {
                revision
                    .take_if(|_| call.api == "CreateDeployment")
                    .and_then(|revision| world.start_pipeline(&revision));
                fault.take_if(|_| call.api == "StopDeployment").unwrap_or(Fault::None)
            });
            stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.ok();
            assert_eq!(world.serving(), Some(2));
        }
    }

    async fn a_queued_deployment_that_starts_before_we_can_withdraw_it_is_stopped(form: Form) {
        let (world, mut stack) = running_with_group(form, code_deploy(), queueing()).await;
        let mut revision = Some(world.register("app:2"));
        world.inject(move |world, call| {
            revision.take_if(|_| call.api == "CreateDeployment").and_then(|revision| world.start_pipeline(&revision));
            let queued = || world.deployments().iter().any(|deployment| deployment["status"] == "Queued");
            if call.api == "StopDeployment" && queued() { Fault::Throttle } else { Fault::None }
        });
        stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.fails(&["left the queue"]);
        stack.roll_back().await.ok();
        assert_eq!(world.serving(), Some(2));
    }

    async fn a_cancel_in_mid_canary_stops_our_deployment_before_the_rollback_succeeds(form: Form) {
        let (world, mut stack) =
            running_with_group(form, code_deploy(), json!({ "deploymentConfigName": CANARY })).await;
        stack.update_until(json!({ "TaskDefinition": world.register("app:2") }), Some(150.0)).await;
        assert_eq!((world.primary()["taskDefinition"].text(), world.serving()), (td(1).as_str(), None));
        stack.roll_back().await.ok().called(&["StopDeployment"]);
        assert_eq!(world.serving(), Some(1));
    }

    async fn a_stack_rollback_that_races_code_deploys_waits_and_reverts_only_count_and_tags(form: Form) {
        let alarmed = json!({
            "deploymentConfigName": CANARY,
            "alarmConfiguration": { "enabled": true, "alarms": [{ "name": "errors" }] },
        });
        let (world, mut stack) = running_with_group(form, code_deploy(), alarmed).await;
        world.later(200.0, |world| drop(world.control(json!({ "Alarm": { "name": "errors", "firing": true } }))));
        let edit = json!({
            "TaskDefinition": world.register("app:2"),
            "DesiredCount": 2,
            "Tags": [{ "Key": "team", "Value": "a" }],
        });
        stack.update_until(edit, Some(205.0)).await;
        assert_eq!(world.deployments()[1]["status"], "InProgress");
        let answer =
            stack.roll_back().await.ok().wrote(
                json!([{ "UntagResource": { "tagKeys": ["team"] } }, { "UpdateService": { "desiredCount": 1 } }]),
            );
        assert!(
            answer.calls.iter().find(|call| call.api == "UpdateService").unwrap().at
                >= world.deployments()[1]["completeTime"].as_f64().unwrap()
        );
    }

    async fn rolling_back_an_update_that_never_landed_keeps_third_values(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.autoscale(40);
        world.ship().await;
        stack.begin_update(&json!({ "DesiredCount": 2, "TaskDefinition": world.register("app:3") }));
        stack.roll_back().await.ok().called(&[]);
        assert_eq!((world.count(), world.serving()), (40, Some(2)));
    }

    async fn a_count_that_the_autoscaler_moves_is_neither_fought_over_nor_waited_for(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.inject_once("UpdateService", Fault::CrashAfter);
        for delay in [2.0, 20.0, 70.0, 90.0] {
            world.later(delay, |world| world.autoscale(9));
        }
        assert!(stack.update(json!({ "DesiredCount": 3 })).await.ok().seconds() < 90.0);
        sleep(100.0).await;
        assert_eq!((landed(&world, "UpdateService"), world.count()), (1, 9));
    }

    async fn a_replay_after_the_breaker_restored_the_old_revision_fails_and_does_not_redeploy(form: Form) {
        let breaker =
            json!({ "DeploymentConfiguration": { "DeploymentCircuitBreaker": { "Enable": true, "Rollback": true } } });
        let (world, mut stack) = running(form, patched(&rolling(), &breaker)).await;
        lands_then_dead(&world, "UpdateService", 900.0);
        stack
            .update(json!({ "TaskDefinition": world.register("missing") }))
            .await
            .fails(&["circuit breaker", "web:1"])
            .called(&["UpdateService"]);
    }

    async fn a_stale_completed_deployment_after_a_forced_update_is_neither_success_nor_a_reason_to_resend(form: Form) {
        for fault in [Fault::None, Fault::LoseReply] {
            let (world, mut stack) = running(form, rolling()).await;
            let before = world.primary()["id"].take();
            then_reads_lag(&world, "UpdateService", fault, 15.0);
            stack.update(force()).await.ok().called(&["UpdateService"]);
            assert!(world.primary()["id"] != before && world.primary()["rolloutState"] == "COMPLETED");
        }
    }

    async fn a_forced_update_that_is_throttled_then_lands_in_a_crash_is_not_sent_a_third_time(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let mut faults = [Fault::Throttle, Fault::CrashAfter].into_iter();
        world.inject(
            move |_, call| if call.api == "UpdateService" { faults.next().unwrap_or(Fault::None) } else { Fault::None },
        );
        stack.update(force()).await.ok().called(&["UpdateService"]);
    }

    async fn an_update_that_is_throttled_then_lands_in_a_crash_does_not_overwrite_a_later_release(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let [ours, theirs] = ["app:2", "app:3"].map(|image| world.register(image));
        let mut faults = [Fault::Throttle, Fault::CrashAfter].into_iter();
        world.inject(move |world, call| {
            let fault = if call.api == "UpdateService" { faults.next().unwrap_or(Fault::None) } else { Fault::None };
            if fault == Fault::CrashAfter {
                let theirs = theirs.clone();
                world.later(2.0, move |world| drop(world.start_pipeline(&theirs)));
            }
            fault
        });
        stack
            .update(json!({ "TaskDefinition": ours }))
            .await
            .fails(&["superseded", "web:3"])
            .called(&["UpdateService"]);
    }

    async fn a_list_from_before_the_service_existed_does_not_hide_a_superseded_deployment(form: Form) {
        let world = World::in_process().with_shop();
        world.sim.keep_history();
        let before_it_existed = world.now();
        let mut stack = Stack::new(&world, form, "shop");
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        stack.create(rolling()).await.ok();
        let [ours, theirs] = ["app:2", "app:3"].map(|image| world.register(image));
        let mut sent_at = None;
        let witness = Witness::inject(&world, move |world, call| match (call.api, sent_at) {
            ("UpdateService", None) => {
                sent_at = Some(world.now());
                let theirs = theirs.clone();
                world.later(0.5, move |world| drop(world.start_pipeline(&theirs)));
                Fault::LoseReply
            }
            ("ListServiceDeployments", Some(at)) if world.now() - at < 240.0 => as_of(world, before_it_existed),
            _ => Fault::None,
        });
        stack.update(json!({ "TaskDefinition": ours })).await.fails(&["superseded", "web:3"]);
        witness.saw("ListServiceDeployments");
        assert_eq!(landed(&world, "UpdateService"), 1);
    }

    async fn a_delivery_that_was_turned_away_follows_its_twins_forced_deployment(form: Form) {
        let tagged = patched(&rolling(), &json!({ "Tags": [{ "Key": "team", "Value": "a" }] }));
        for turned_away in ["UpdateService", "UntagResource"] {
            let (world, mut stack) = running(form, tagged.clone()).await;
            stack.duplicate_after = Some(0.0);
            world.inject_once(turned_away, Fault::Throttle);
            let mut edit = force();
            edit["Tags"] = Value::Null;
            stack.update(edit).await.ok();
            world.quiesce().await;
            assert_eq!(landed(&world, "UpdateService"), 1, "{turned_away}");
        }
    }

    async fn a_delivery_that_is_turned_away_until_its_twins_deployment_has_ended_starts_no_other(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        stack.duplicate_after = Some(0.0);
        let mut turned_away = None;
        world.inject(move |world, call| {
            let (invocation, at) = *match call.api {
                "CreateDeployment" => turned_away.get_or_insert((call.invocation, world.now())),
                _ => turned_away.as_ref().unwrap_or(&(0, 0.0)),
            };
            // The registry form's twin is a single call, and every later invocation is the one turned away.
            let is_twin = call.invocation != invocation && (form == Form::Custom || world.now() - at < 0.5);
            if !is_twin && world.now() - at < 300.0 { Fault::Throttle } else { Fault::None }
        });
        stack.update(force()).await.ok();
        world.quiesce().await;
        assert_eq!(landed(&world, "CreateDeployment"), 1);
    }

    async fn a_forced_deployment_is_found_after_a_twin_with_an_old_view_has_overwritten_its_note(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.sim.keep_history();
        stack.duplicate_after = Some(3.5);
        let mut faults = [Fault::CrashAfter, Fault::ServerError].into_iter();
        let mut sent = None;
        world.inject(move |world, call| match sent {
            _ if call.api == "UpdateService" => {
                sent.get_or_insert(world.now());
                faults.next().unwrap_or(Fault::None)
            }
            Some(at) if world.now() - at < 3.0 => Fault::CrashBefore,
            Some(at) if world.now() - at < 3.9 && call.api == "DescribeServices" => Fault::Stale(4.0),
            _ => Fault::None,
        });
        stack.update(force()).await.ok();
        world.quiesce().await;
        assert_eq!(landed(&world, "UpdateService"), 1);
    }

    async fn a_rollback_does_not_wait_for_a_deployment_whose_note_a_twin_has_overwritten(form: Form) {
        let (world, mut stack) = running(form, blue_green()).await;
        stack.duplicate_after = Some(3.5);
        then_reads_lag(&world, "TagResource", Fault::None, 3.9);
        stack.update_until(json!({ "TaskDefinition": world.register("stuck") }), Some(60.0)).await;
        assert!(stack.roll_back().await.ok().seconds() < 600.0);
        assert_eq!(world.primary()["taskDefinition"], td(1));
    }

    async fn a_write_that_only_a_crashed_invocation_noted_is_still_rolled_back(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.start_pipeline(&world.register("app:2"));
        world.inject_once("UpdateService", Fault::CrashAfter);
        stack
            .update(json!({ "DesiredCount": 2, "TaskDefinition": world.register("crash") }))
            .await
            .fails(&["web:3 failed"]);
        stack.roll_back().await.ok();
        assert_eq!(world.count(), 1);
    }

    async fn a_create_that_landed_unseen_is_repeated_with_the_same_token(form: Form) {
        for inactive_namesake in [false, true] {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, form, "shop");
            if inactive_namesake {
                stack.create(rolling()).await.ok();
                stack.delete().await.ok();
            }
            then_reads_lag(
                &world,
                "CreateService",
                if form == Form::Custom { Fault::LoseReply } else { Fault::CrashAfter },
                15.0,
            );
            let answer = stack.create(rolling()).await.ok().called(&["CreateService", "CreateService"]);
            assert_eq!(answer.writes()[0], answer.writes()[1]);
            assert_eq!(world.call("ListServices", json!({ "cluster": CLUSTER }))["serviceArns"].items().len(), 1);
        }
    }

    async fn the_delete_after_a_collision_or_an_adoption_spares_the_service(form: Form) {
        for adopt in [false, true] {
            let world = World::in_process().with_shop();
            world.create_unmarked(&rolling()).await;
            let mut stack = Stack::new(&world, form, "shop");
            assert_eq!(stack.create(patched(&rolling(), &json!({ "AdoptExisting": adopt }))).await.succeeded(), adopt);
            stack.delete().await.ok().called(&[]);
            assert_eq!(world.service()["status"], "ACTIVE");
        }
    }

    async fn a_replayed_clean_up_spares_whoever_has_the_name_now(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let old = stack.physical_id.clone();
        stack.update(json!({ "ServiceName": "web2" })).await.ok();
        let clean_up = stack.delete_id(&old).await.ok().event;
        Stack::new(&world, form, "newcomer").create(rolling()).await.ok();
        world.deliver(clean_up, 0.0);
        world.quiesce().await;
        assert_eq!((world.service()["status"].text(), landed(&world, "DeleteService")), ("ACTIVE", 1));
    }

    async fn a_flipped_target_group_is_no_difference_and_a_wait_past_the_deadline_is_answered(form: Form) {
        let options = json!({ "Rollout": { "TimeoutMinutes": 21 } });
        let (world, mut stack) = running_with_group(form, patched(&code_deploy(), &options), holding_blue(20)).await;
        world.control(json!({ "Timing": { "start": 90 } }));
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await;
        assert!(
            answer.fails(&["CompleteOn: TRAFFIC_SHIFTED skips it", "Traffic is back on web:1"]).seconds() < 23.0 * 60.0
        );
        stack.roll_back().await.ok().called(&[]);
        stack.update(json!({ "TaskDefinition": td(2), "Rollout": { "TimeoutMinutes": 30 } })).await.ok();
        assert_eq!(world.primary()["loadBalancers"][0]["targetGroupArn"], GREEN);
        stack.update(json!({ "Rollout": null })).await.ok().called(&[]);
    }
);

#[test]
fn a_straggling_chain_of_hand_overs_neither_reverts_the_next_update_nor_contradicts_the_answer() {
    on_virtual_time(async {
        let (world, mut stack) = running_with_group(Form::Custom, code_deploy(), holding_blue(20)).await;
        world.inject_once("Invoke", Fault::CrashAfter);
        let first = stack.update(json!({ "TaskDefinition": world.register("app:2"), "DesiredCount": 2 })).await.ok();
        let edit = json!({
            "TaskDefinition": world.register("app:3"),
            "DesiredCount": 3,
            "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" },
        });
        stack.update(edit).await.ok();
        let hand_over = world.state().hand_overs[0].clone();
        world.deliver(first.event, 0.0);
        world.deliver(hand_over, 0.0);
        world.quiesce().await;
        assert_eq!((world.count(), world.serving(), landed(&world, "CreateDeployment")), (3, Some(3), 2));
        assert!(world.state().answers[&first.request].iter().all(|(_, answer)| answer["Status"] == "SUCCESS"));
    });
}

/// The registry form's second delivery is never called back, so it cannot stop its own deployment.
#[test]
fn a_rollback_supersedes_the_second_of_two_twin_deployments_instead_of_waiting_for_it() {
    on_virtual_time(async {
        // The fence keeps all but simultaneous deliveries from both deploying.
        for (delay, deployments) in [(1.5, 1), (0.0, 2)] {
            let (world, mut stack) = running(Form::Registry, blue_green()).await;
            stack.duplicate_after = Some(delay);
            then_reads_lag(&world, "TagResource", Fault::None, 2.0 * delay);
            let edit = patched(&force(), &json!({ "TaskDefinition": world.register("nosecret") }));
            stack.update(edit).await.fails(&["web:2"]);
            assert_eq!(landed(&world, "UpdateService"), deployments);
            assert!(stack.roll_back().await.ok().seconds() < 300.0);
            assert_eq!(world.primary()["taskDefinition"], td(1));
        }
    });
}

#[test]
fn a_second_delivery_whose_reads_lag_follows_its_twins_deployment_and_starts_none() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, rolling()).await;
        world.sim.keep_history();
        stack.duplicate_after = Some(3.0);
        let (began, mut first) = (world.now(), None);
        world.inject(move |world, call| match call.api {
            _ if *first.get_or_insert(call.invocation) == call.invocation => Fault::None,
            "UpdateService" => Fault::LoseReply,
            "DescribeServices" | "ListServiceDeployments" if world.now() - began < 7.0 => Fault::Stale(3.5),
            _ => Fault::None,
        });
        stack.update(force()).await.ok();
        world.quiesce().await;
        assert_eq!(landed(&world, "UpdateService"), 1);
    });
}

#[test]
fn a_deployment_that_starts_long_after_its_note_is_no_failure_and_gets_no_twin() {
    for lost in [Fault::LoseReply, Fault::CrashAfter] {
        on_virtual_time(async {
            let (world, mut stack) = running(Form::Custom, rolling()).await;
            world.sim.keep_history();
            world.control(json!({ "Timing": { "start": 90 } }));
            // Each delivery takes the note for the other's, and looks for its deployment for 20 s.
            stack.duplicate_after = Some(0.6);
            let (mut noting, mut sending) = (Some(Fault::LoseReply), Some(lost));
            world.inject(move |_, call| match call.api {
                "TagResource" => noting.take().unwrap_or(Fault::None),
                "UpdateService" => sending.take().unwrap_or(Fault::None),
                "DescribeServices" | "ListServiceDeployments" if sending.is_none() => Fault::Stale(4.0),
                _ => Fault::None,
            });
            stack.update(force()).await.ok();
            assert_eq!(landed(&world, "UpdateService"), 1, "{lost:?}");
        });
    }
}

/// With no word from CloudFormation and nothing on the service, a rollback looks like any update.
#[test]
fn an_unrecognisable_custom_rollback_writes_the_templates_values_unless_they_are_externally_managed() {
    on_virtual_time(async {
        for (managed, count) in [(json!([]), 1), (json!(["DesiredCount"]), 40)] {
            let (world, mut stack) =
                running(Form::Custom, patched(&rolling(), &json!({ "ExternallyManaged": managed }))).await;
            world.deny(&["DescribeStacks"]);
            world.autoscale(40);
            stack.begin_update(&json!({ "DesiredCount": 2 }));
            stack.roll_back().await.ok();
            assert_eq!(world.count(), count);
        }
    });
}

/// Lambda keeps an event that it could not deliver for hours, and this one left no trace.
#[test]
fn an_update_that_is_first_delivered_after_its_operation_has_ended_writes_nothing() {
    on_virtual_time(async {
        for later_update in [false, true] {
            let (world, mut stack) = running(Form::Custom, rolling()).await;
            let delayed = stack.begin_update(&json!({ "DesiredCount": 5 }));
            stack.roll_back().await.ok();
            world.deliver(delayed, 20.0);
            if later_update {
                stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
            }
            world.quiesce().await;
            assert_eq!(world.count(), 1);
        }
    });
}
