//! No edit of a listener or a rule moves traffic.

use crate::prelude::*;
use ecs_delta_tests::routing::*;

/// A listener and a rule of ours, in front of a CodeDeploy service that is on blue.
pub async fn in_front() -> (World, Stack, Stack) {
    let world = World::in_process().with_shop();
    world.sim.keep_history();
    let listener = created(&world, listener()).await;
    let rule = created(&world, rule(&listener.physical_id)).await;
    world.start_code_deploy_behind(&listener.physical_id);
    sleep(120.0).await;
    (world, listener, rule)
}

pub fn on_green() -> Value {
    json!({ "blue": 0, "green": 100 })
}

fn sticky(groups: &[(&str, i64)]) -> Value {
    let stickiness = json!({ "TargetGroupStickinessConfig": { "Enabled": true, "DurationSeconds": 60 } });
    json!([patched(&forward(groups), &json!({ "ForwardConfig": stickiness }))])
}

async fn start_canary(world: &World, arn: &str) {
    world.start_pipeline(&world.register("app:2")).unwrap();
    sleep(90.0).await;
    assert_eq!(world.weights(arn), json!({ "blue": 90, "green": 10 }));
}

custom_form!(
    /// https://github.com/aws/aws-cdk/issues/36649
    async fn after_a_swap_our_edit_leaves_green_serving_and_a_native_one_empties_it() {
        let (world, mut listener, mut rule) = in_front().await;
        world.ship().await;
        let renewed = json!({ "Certificates": certificate("renewed") });
        listener.update(renewed.clone()).await.ok().wrote(json!([{ "ModifyListener": renewed }]));
        let moved = json!({ "Conditions": path("/v2/*") });
        rule.update(moved.clone()).await.ok().wrote(json!([{ "ModifyRule": moved }]));
        assert_eq!([&listener, &rule].map(|it| world.weights(&it.physical_id)), [on_green(), on_green()]);

        let whole = json!({ "LoadBalancerArn": null, "ListenerArn": listener.physical_id });
        world.call("ModifyListener", patched(&listener.properties, &whole));
        let last = world.control(json!({ "Reroutings": {} })).items().last().unwrap().clone();
        assert_eq!((&last["weights"], &last["empty"]), (&json!({ BLUE: 1 }), &json!([BLUE])));
    }

    async fn an_edit_of_the_actions_and_its_rollback_carry_the_live_weights_however_stale_the_reads() {
        let (world, listener, rule) = in_front().await;
        world.start_pipeline(&world.register("app:2")).unwrap();
        sleep(400.0).await;
        world.inject(|_, call| match call.api {
            "DescribeListeners" | "DescribeRules" => Fault::Stale(200.0),
            _ => Fault::None,
        });
        let edits = [
            json!({ "DefaultActions": sticky(&[(BLUE, 1)]) }),
            json!({ "Actions": sticky(&[(BLUE, 100), (GREEN, 0)]) }),
        ];
        for (mut stack, edit) in [listener, rule].into_iter().zip(edits) {
            let is_sticky = |stack: &Stack| world.actions(&stack.physical_id).to_string().contains("DurationSeconds");
            stack.update(edit).await.ok();
            assert_eq!((world.weights(&stack.physical_id), is_sticky(&stack)), (on_green(), true));
            stack.roll_back().await.ok();
            assert_eq!((world.weights(&stack.physical_id), is_sticky(&stack)), (on_green(), false));
        }
    }

    async fn a_read_from_before_an_instant_swap_does_not_put_blue_back() {
        let world = World::in_process().with_shop();
        world.sim.keep_history();
        let on_network = json!({ "LoadBalancerArn": NLB, "Protocol": "TLS" });
        let mut stack = created(&world, patched(&listener(), &on_network)).await;
        world.start_code_deploy_behind(&stack.physical_id);
        sleep(300.0).await;
        world.start_pipeline(&world.register("app:2")).unwrap();
        sleep(200.0).await;
        world.inject(|_, call| if call.api == "DescribeListeners" { Fault::Stale(250.0) } else { Fault::None });
        stack.update(json!({ "DefaultActions": [forward(&[(BLUE, 1), (SPARE, 5)])] })).await.ok();
        assert_eq!(world.weights(&stack.physical_id), json!({ "blue": 0, "green": 100, "spare": 0 }));
    }

    async fn a_rollback_does_not_restore_the_groups_of_an_old_read() {
        let (world, _, mut rule) = in_front().await;
        let actions = |more: &[(&str, i64)]| json!([forward(&[&[(BLUE, 100), (GREEN, 0)], more].concat())]);
        rule.update(json!({ "Actions": actions(&[(SPARE, 0)]) })).await.ok();
        sleep(5.0).await;
        world.inject(|_, call| if call.api == "DescribeRules" { Fault::Stale(60.0) } else { Fault::None });
        rule.update(json!({ "Priority": 11, "Actions": actions(&[]) })).await.ok();
        rule.roll_back().await.ok();
        assert_eq!(world.weights(&rule.physical_id)["spare"], 0);
    }

    async fn during_a_canary_only_an_edit_of_the_actions_waits() {
        for is_code_deploy in [true, false] {
            let world = World::in_process().with_shop();
            let listener = created(&world, patched(&listener(), &json!({ "DefaultActions": not_found() }))).await;
            let mut rule = created(&world, rule(&listener.physical_id)).await;
            let arn = rule.physical_id.clone();
            if is_code_deploy {
                world.start_code_deploy_behind(&listener.physical_id)
            } else {
                world.start_canary_behind(&arn)
            }
            sleep(120.0).await;
            start_canary(&world, &arn).await;
            assert!(rule.update(json!({ "Priority": 11, "Conditions": path("/v2/*") })).await.ok().seconds() < 2.0);
            assert_eq!(world.weights(&arn), json!({ "blue": 90, "green": 10 }));
            assert!(rule.update(json!({ "Actions": sticky(&[(BLUE, 100), (GREEN, 0)]) })).await.ok().seconds() > 60.0);
            assert_eq!(world.weights(&arn), on_green());
        }
    }

    async fn a_split_that_outlasts_the_time_limit_fails_with_its_cause_and_a_declared_one_is_not_awaited() {
        let (world, _, mut rule) = in_front().await;
        start_canary(&world, &rule.physical_id).await;
        let edit = json!({ "Actions": sticky(&[(BLUE, 100), (GREEN, 0)]), "ServiceTimeout": 90 });
        rule.update(edit).await.refused(&["traffic is split (blue 90%, green 10%)"]);
        rule.roll_back().await.ok().called(&[]);
        assert!(rule.update(json!({ "Actions": sticky(&[(BLUE, 9), (GREEN, 1)]) })).await.ok().seconds() < 2.0);
    }

    async fn edited_weights_are_not_applied_and_the_event_says_so() {
        let (world, _, mut rule) = in_front().await;
        let answer = rule.update(json!({ "Actions": [forward(&[(BLUE, 0), (GREEN, 100)])] })).await.ok().called(&[]);
        assert!(answer.message.contains("weights in Actions are not applied"), "{}", answer.message);
        assert_eq!(world.weights(&rule.physical_id), json!({ "blue": 100, "green": 0 }));
    }

    async fn taking_away_the_group_with_traffic_is_refused_before_any_write() {
        let (world, mut listener, mut rule) = in_front().await;
        world.ship().await;
        let edit = json!({ "Actions": [forward(&[(BLUE, 1)])], "Priority": 11 });
        rule.update(edit).await.refused(&["Actions", "target group green, which has live traffic", "move the traffic"]);
        rule.roll_back().await.ok().called(&[]);
        listener.update(json!({ "DefaultActions": not_found() })).await.refused(&["removes the forward to green"]);
        listener.roll_back().await.ok().called(&[]);

        rule.update(json!({ "Actions": [forward(&[(GREEN, 1)])] })).await.ok();
        assert_eq!(world.weights(&rule.physical_id), json!({ "green": 100 }));
        // The way out.
        world.call("ModifyListener", json!({ "ListenerArn": listener.physical_id, "DefaultActions": not_found() }));
        listener.update(json!({ "DefaultActions": not_found() })).await.ok().called(&[]);
    }

    async fn a_forward_that_was_taken_away_by_hand_is_not_guessed_at() {
        let (world, mut listener, _) = in_front().await;
        world.call("ModifyListener", json!({ "ListenerArn": listener.physical_id, "DefaultActions": not_found() }));
        listener
            .update(json!({ "DefaultActions": sticky(&[(BLUE, 1)]) }))
            .await
            .refused(&["forwards to no target group"]);
    }

    async fn a_rollback_keeps_a_group_that_the_update_listed_and_a_release_has_filled() {
        let (world, mut listener, _) = in_front().await;
        listener.update(json!({ "DefaultActions": sticky(&[(BLUE, 100), (GREEN, 0)]) })).await.ok();
        world.ship().await;
        listener.roll_back().await.ok();
        assert_eq!(world.weights(&listener.physical_id), on_green());
    }

    async fn a_replacement_copies_the_live_weights_and_its_rollback_returns_the_old_one() {
        let (world, _, mut rule) = in_front().await;
        world.ship().await;
        let other =
            world.create_by_hand(&patched(&listener(), &json!({ "Port": 8443, "DefaultActions": not_found() })));
        let old = rule.physical_id.clone();
        let new = rule.update(json!({ "ListenerArn": other })).await.ok().physical_id;
        assert_eq!((new != old, world.weights(&new)), (true, on_green()));
        assert_eq!(rule.roll_back().await.ok().called(&[]).physical_id, old);
        rule.delete_id(&new).await.ok();
        assert_eq!((world.routing(&new), world.weights(&old)), (Value::Null, on_green()));
    }

    async fn where_an_empty_modify_is_refused_the_weights_come_from_a_read() {
        let (world, mut listener, _) = in_front().await;
        world.ship().await;
        world.control(json!({ "RefusesEmptyModify": true }));
        listener.update(json!({ "DefaultActions": sticky(&[(BLUE, 1)]) })).await.ok().called(&["ModifyListener"]);
        assert_eq!(world.weights(&listener.physical_id), on_green());
    }
);
