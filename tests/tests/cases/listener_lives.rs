//! Whose a listener or a rule is: creation, adoption and deletion.

use crate::handing_over;
use crate::listener_traffic::in_front;
use crate::prelude::*;
use ecs_delta_tests::routing::*;

const FRAME: &str = "routing.http.response.x_frame_options.header_value";

fn adopting(properties: &Value) -> Value {
    patched(properties, &json!({ "AdoptExisting": true }))
}

/// Uses every call that the handler has for a load balancer.
pub async fn whole_lives() -> World {
    let (world, mut listener, mut rule) = in_front().await;
    let attributes = json!([{ "Key": FRAME, "Value": "DENY" }]);
    listener.next_tags = Some(json!({ "team": "shop" }));
    listener.update(json!({ "Port": 444, "ListenerAttributes": attributes })).await.ok();
    assert_eq!(world.routing_tags(&listener.physical_id)["team"], "shop");
    listener.roll_back().await.ok();
    assert!(!world.routing_tags(&listener.physical_id).contains_key("team"));
    rule.update(json!({ "Priority": 11, "Conditions": path("/v2") })).await.ok();
    for mut stack in [rule, listener] {
        stack.delete().await.ok();
        assert_eq!(world.routing(&stack.physical_id), Value::Null);
        stack.delete().await.ok();
    }
    world
}

custom_form!(
    async fn they_are_created_edited_and_deleted() {
        whole_lives().await;
    }

    async fn the_attributes_are_the_native_ones_and_the_default_rule() {
        let world = World::in_process();
        let mut stack = stack_for(&world, &listener());
        let answer = stack.create(listener()).await.ok();
        let arn = answer.physical_id;
        let default = &world.call("DescribeRules", json!({ "ListenerArn": arn }))["Rules"][0]["RuleArn"];
        let expected = json!({ "ListenerArn": arn, "DefaultRuleArn": default });
        assert_eq!(answer.reply["Data"], expected);
        // More than a page.
        (1..30)
            .for_each(|priority| drop(world.create_by_hand(&patched(&rule(&arn), &json!({ "Priority": priority })))));
        assert_eq!(stack.update(json!({ "Port": 444 })).await.ok().reply["Data"], expected);
        let last = adopting(&patched(&rule(&arn), &json!({ "Priority": 29 })));
        let answer = stack_for(&world, &last).create(last).await.ok();
        assert_eq!(answer.reply["Data"], json!({ "RuleArn": answer.physical_id, "IsDefault": false }));
    }

    async fn a_service_whose_type_is_named_like_a_listener_is_still_a_service() {
        for name in ["Custom::EcsListener", "Custom::EcsListenerRule"] {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, Form::Custom, "shop");
            stack.custom_type = name;
            assert_eq!(stack.create(rolling()).await.ok().reply["Data"]["Name"], SERVICE);
            stack.update(json!({ "DesiredCount": 2 })).await.ok().called(&["UpdateService"]);
            stack
                .update(json!({ "LoadBalancerArn": ALB, "ListenerArn": LISTENER }))
                .await
                .refused(&["unknown property"]);
            stack.delete().await.ok().called(&["DeleteService"]);
        }
    }

    async fn create_does_not_take_over_an_identical_listener_even_one_that_no_read_shows() {
        for lag in [0.0, 100.0] {
            let world = World::in_process();
            world.sim.keep_history();
            sleep(200.0).await;
            let theirs = world.create_by_hand(&listener());
            world.inject_once("DescribeListeners", Fault::Stale(lag));
            let mut stack = stack_for(&world, &listener());
            stack.create(listener()).await.fails(&["Port: the port 443", &theirs, "AdoptExisting"]);
            stack.delete().await.ok().called(&[]);
            assert!(world.routing_tags(&theirs).is_empty());
        }
    }

    async fn a_crash_before_or_after_any_call_makes_one_and_changes_it() {
        for fault in [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply] {
            for nth in 0..45 {
                let world = World::in_process();
                let parent = world.create_by_hand(&listener());
                let mut calls = 0..;
                world.inject(move |_, _| if calls.next() == Some(nth) { fault } else { Fault::None });
                let mut stack = created(&world, rule(&parent)).await;
                stack.update(json!({ "Priority": 11, "Actions": [forward(&[(BLUE, 1), (SPARE, 1)])] })).await.ok();
                assert_eq!(world.weights(&stack.physical_id), json!({ "blue": 100, "spare": 0 }));
                sleep(5.0).await;
                stack.roll_back().await.ok();
                assert_eq!(world.weights(&stack.physical_id), json!({ "blue": 100, "green": 0 }));
                let rules = world.call("DescribeRules", json!({ "ListenerArn": parent }))["Rules"].take();
                assert_eq!((rules.items().len(), rules[0]["Priority"].text()), (2, "10"));
            }
        }
    }

    async fn adoption_writes_only_tags_and_delete_spares_it_until_the_line_is_removed() {
        let world = World::in_process();
        let arn = world.create_by_hand(&patched(&listener(), &json!({ "Certificates": certificate("other") })));
        let mut stack = stack_for(&world, &listener());
        let answer = stack.create(adopting(&listener())).await.ok().called(&[]);
        assert_eq!(answer.physical_id, arn);
        assert!(answer.message.contains("differs in Certificates;"), "{}", answer.message);

        let mut rival = stack_for(&world, &listener());
        rival.logical_id = "Rival".into();
        rival.create(adopting(&listener())).await.refused(&["belongs to listener/Listener", "ecs-delta:owner"]);
        rival.physical_id.clone_from(&arn);
        rival.update(json!({ "Port": 444, "AdoptExisting": null })).await.refused(&["belongs to listener/Listener"]);
        rival.delete().await.ok().called(&[]);

        sleep(5.0).await;
        stack.update(json!({ "AdoptExisting": null })).await.ok().called(&[]);
        sleep(5.0).await;
        stack.roll_back().await.ok().called(&[]);
        stack.properties = listener();
        assert!(stack.delete().await.ok().called(&[]).message.contains("it was adopted"));

        stack.create(adopting(&listener())).await.ok();
        stack.update(json!({ "AdoptExisting": null })).await.ok();
        stack.delete().await.ok().called(&["DeleteListener"]);
    }

    async fn adoption_is_refused_for_what_is_missing_or_a_native_resource_would_delete() {
        let world = World::in_process();
        let mut stack = stack_for(&world, &listener());
        stack.create(adopting(&listener())).await.refused(&["no listener has the port 443"]);
        let native = "AWS::ElasticLoadBalancingV2::Listener";
        let resources = json!([["Old", native, world.create_by_hand(&listener())]]);
        let template = json!({ "Resources": { "Old": { "Type": native } } }).to_string();
        handing_over::holds(&Stack::new(&world, Form::Custom, "old"), resources, &template);
        stack.create(adopting(&listener())).await.refused(&[native, "DeletionPolicy: Retain on Old"]);
    }

    async fn without_leave_to_write_they_name_the_installers_parameter_and_roll_back() {
        let (world, mut stack, _) = in_front().await;
        world.deny(&["AddTags", "CreateListener", "ModifyListener"]);
        let other = patched(&listener(), &json!({ "Port": 444 }));
        stack_for(&world, &other).create(other).await.fails(&["LoadBalancerNames lists: add shop."]);
        stack.update(json!({ "Port": 444 })).await.fails(&["LoadBalancerNames lists: add shop."]);
        stack.roll_back().await.ok().called(&[]);
    }

    async fn a_failed_replacement_answers_with_the_old_id_and_leaves_nothing() {
        let (world, mut stack, _) = in_front().await;
        let (old, other) = (stack.physical_id.clone(), ALB.replace("shop", "other"));
        let edit = json!({ "LoadBalancerArn": other, "ListenerAttributes": [{ "Key": "unknown", "Value": "1" }] });
        assert_eq!(stack.update(edit).await.fails(&["ModifyListenerAttributes"]).physical_id, old);
        assert_eq!(world.call("DescribeListeners", json!({ "LoadBalancerArn": other }))["Listeners"], json!([]));
        assert_eq!(stack.roll_back().await.ok().called(&[]).physical_id, old);
    }

    async fn a_late_delivery_of_a_rollback_does_not_hold_up_the_next_update() {
        let (_, _, mut rule) = in_front().await;
        rule.update(json!({ "Priority": 11 })).await.ok();
        sleep(5.0).await;
        rule.duplicate_after = Some(20.0);
        rule.roll_back().await.ok();
        sleep(5.0).await;
        rule.lead = 30.0;
        rule.update(json!({ "Priority": 12 })).await.ok();
    }

    async fn one_that_was_deleted_by_hand_fails_an_update_and_not_its_rollback() {
        let (world, _, mut rule) = in_front().await;
        world.call("DeleteRule", json!({ "RuleArn": rule.physical_id }));
        rule.update(json!({ "Priority": 11 })).await.fails(&["has been deleted", "new logical id"]);
        rule.roll_back().await.ok();
    }

    async fn with_fifty_tags_it_still_updates_and_rolls_back_by_the_templates() {
        let world = World::in_process();
        let tags: Value = (0..50).map(|it| json!({ "Key": format!("k{it}"), "Value": "v" })).collect();
        let mut stack = created(&world, patched(&listener(), &json!({ "Tags": tags }))).await;
        stack.update(json!({ "Port": 444 })).await.ok();
        assert!(stack.roll_back().await.ok().message.contains("no room"));
        assert_eq!(world.routing(&stack.physical_id)["Port"], 443);
    }
);
