//! A service that CloudFormation moves between resources, and the identifier that a Create gives it.

use crate::prelude::*;
use ecs_delta_tests::stack::Answer;

const NATIVE: &str = "AWS::ECS::Service";
const OURS: &str = "Delta::ECS::Service";

pub fn holds(stack: &Stack, resources: Value, template: &str) {
    stack.world.control(json!({ "StackContents": { "id": stack.id, "resources": resources, "template": template } }));
}

pub fn executes(stack: &Stack, execution: &str, removes: Value) {
    stack.set_status("UPDATE_IN_PROGRESS");
    stack.world.control(json!({ "ChangeSet": { "stack": stack.id, "execution": execution, "removes": removes } }));
}

fn adopting() -> Value {
    patched(&rolling(), &json!({ "AdoptExisting": true }))
}

both_forms!(
    async fn a_service_that_a_native_resource_would_still_delete_is_not_adopted(form: Form) {
        for suffix in ["", "|shop"] {
            let world = World::in_process().with_shop();
            let id = world.create_unmarked(&rolling()).await + suffix;
            let (old, mut stack) = (Stack::new(&world, form, "old"), Stack::new(&world, form, "shop"));
            for template in [
                "Resources:\n  Queue: {DeletionPolicy: Retain}\n  Web:\n    Properties: {Cluster: !Ref C}\n",
                r#"{"Resources": {"Web": {"Metadata": {"DeletionPolicy": "Retain"}, "DeletionPolicy": "Delete"}}}"#,
            ] {
                holds(&old, json!([["Web", NATIVE, id]]), template);
                stack.create(adopting()).await.refused(&["AdoptExisting: ", "old/Web", "DeletionPolicy: Retain"]);
            }
        }
    }

    async fn an_update_that_drops_the_native_resource_unretained_may_not_adopt_its_service(form: Form) {
        for (execution, policy, denied, is_adopted) in [
            ("EXECUTE_IN_PROGRESS", "Delete", None, false),
            ("EXECUTE_IN_PROGRESS", "Retain", None, true),
            // An earlier attempt's, which was rolled back.
            ("EXECUTE_FAILED", "Delete", None, true),
            ("EXECUTE_IN_PROGRESS", "Delete", Some("DescribeChangeSet"), true),
        ] {
            let world = World::in_process().with_shop();
            let (arn, mut stack) = (world.create_unmarked(&rolling()).await, Stack::new(&world, form, "shop"));
            holds(&stack, json!([["Web", NATIVE, arn]]), "Resources: {WebDelta: {Type: x}}");
            executes(&stack, execution, json!([["Queue", "Delete"], ["Web", policy]]));
            world.deny(denied.as_slice());
            let answer = stack.create(adopting()).await;
            drop(if is_adopted { answer.ok() } else { answer.refused(&["shop/Web", "DeletionPolicy: Retain"]) });
        }
    }

    async fn a_native_resource_that_retains_its_service_is_leaving_or_cannot_be_seen_is_no_obstacle(form: Form) {
        let deletes = "Resources: {Web: {Type: x}}";
        for (template, denied) in [
            ("Resources:\n  Web:\n    Properties: {Tags: [{a: b}]}\n    DeletionPolicy: Retain\n", None),
            ("Resources: {Web: {DeletionPolicy: !If [Prod, Retain, Delete]}}", None),
            ("Resources: {WebDelta: {Type: x}}", None),
            (deletes, Some("DescribeStackResources")),
            (deletes, Some("GetTemplate")),
        ] {
            let world = World::in_process().with_shop();
            let arn = world.create_unmarked(&rolling()).await;
            holds(&Stack::new(&world, form, "old"), json!([["Web", NATIVE, arn]]), template);
            world.deny(denied.as_slice());
            Stack::new(&world, form, "shop").create(adopting()).await.ok();
        }
    }
);

/// The same resource after a refactor, as its new stack has it.
pub fn moved(old: &Stack, name: &str) -> Stack {
    let mut new = Stack::new(&old.world, old.form, name);
    (new.logical_id, new.physical_id, new.properties) =
        ("Moved".into(), old.physical_id.clone(), old.properties.clone());
    holds(old, json!([]), "");
    holds(&new, json!([["Moved", OURS, new.physical_id]]), "");
    new
}

#[test]
fn after_a_refactor_the_first_update_takes_the_tag_over_whether_or_not_it_changes_anything() {
    for name in ["shop", "other"] {
        for edit in [json!({}), json!({ "DesiredCount": 3 })] {
            on_virtual_time(async {
                let (world, old) = running(Form::Registry, rolling()).await;
                let mut new = moved(&old, name);
                new.update(edit.clone()).await.ok();
                assert_eq!(world.count(), edit["DesiredCount"].as_i64().unwrap_or(1));
                assert!(world.tag("ecs-delta:owner").unwrap().contains(&format!("{name}/Moved")));
                new.delete().await.ok().called(&["DeleteService"]);
            });
        }
    }
}

#[test]
fn the_tag_stays_while_its_owner_holds_the_service_or_cloudformation_will_not_say() {
    on_virtual_time(async {
        let (world, old) = running(Form::Registry, rolling()).await;
        let mut new = moved(&old, "other");
        world.deny(&["DescribeStackResources"]);
        new.update(json!({ "DesiredCount": 3 })).await.refused(&["belongs to shop/Service"]);
        world.deny(&[]);
        holds(&old, json!([["Service", OURS, old.physical_id]]), "");
        new.update(json!({ "DesiredCount": 4 })).await.refused(&["belongs to shop/Service"]);
        new.delete().await.ok().called(&[]);
    });
}

/// A service that differs from its template, and the stack that is importing it.
pub async fn importing() -> (World, Stack) {
    let world = World::in_process().with_shop();
    let mut stack = Stack::new(&world, Form::Registry, "shop");
    stack.physical_id = world.create_unmarked(&patched(&rolling(), &json!({ "EnableExecuteCommand": true }))).await;
    world.autoscale(4);
    (stack.properties, stack.tags) = (rolling(), json!({ "team": "a" }));
    stack.set_status("IMPORT_IN_PROGRESS");
    (world, stack)
}

#[test]
fn an_import_applies_the_stacks_tags_and_nothing_else_whatever_its_previous_properties() {
    for (kind, denied) in [0, 1, 2].into_iter().flat_map(|kind| [(kind, None), (kind, Some("DescribeStacks"))]) {
        on_virtual_time(async {
            let (world, mut stack) = importing().await;
            world.deny(denied.as_slice());
            let previous = [rolling(), stack.read().await, Value::Null][kind].clone();
            let answer = stack.send(stack.event("Update", &previous, false), None).await.ok();
            assert_eq!(answer.writes(), [json!({ "TagResource": { "tags": [{ "key": "team", "value": "a" }] } })]);
            assert!(kind == 0 || answer.message.contains("differs in DesiredCount"), "{}", answer.message);
            assert!(world.tag("ecs-delta:owner").is_some());
            stack.update(json!({ "DesiredCount": 2 })).await.ok();
            assert_eq!(world.count(), 2);
        });
    }
}

#[test]
fn a_real_update_is_not_taken_for_an_import() {
    on_virtual_time(async {
        let (world, mut stack) = importing().await;
        stack.set_status("UPDATE_IN_PROGRESS");
        stack.send(stack.event("Update", &Value::Null, false), None).await.refused(&["previousResourceProperties"]);
        let previous = stack.read().await;
        stack.send(stack.event("Update", &previous, false), None).await.ok();
        assert_eq!(world.count(), 1);
    });
}

fn assert_one_identifier(answer: &Answer) {
    assert!(!answer.progress.is_empty());
    for reply in &answer.progress {
        assert_eq!(reply["resourceModel"]["ServiceArn"], answer.physical_id.as_str(), "{reply}");
    }
}

#[test]
fn every_reply_of_a_registry_create_names_its_service_however_long_it_has_to_wait() {
    for (name, seconds) in [json!("web"), Value::Null].into_iter().flat_map(|it| [(it.clone(), 10), (it, 100)]) {
        on_virtual_time(async {
            let world = World::in_process().with_shop();
            world.control(json!({ "NotReady": { "cause": "targetGroup", "seconds": seconds } }));
            let mut stack = Stack::new(&world, Form::Registry, "shop");
            assert_one_identifier(&stack.create(patched(&rolling(), &json!({ "ServiceName": name }))).await.ok());
            assert!(world.state().longest_call < 45.0);
        });
    }
}

#[test]
fn a_create_that_cannot_see_whether_its_name_is_free_fails_in_its_first_reply() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        world.create_unmarked(&rolling()).await;
        world.inject(|_, _| Fault::Throttle);
        let answer = Stack::new(&world, Form::Registry, "shop").create(rolling()).await.refused(&["Throttling"]);
        assert_eq!((answer.progress.len(), &*answer.code, &*answer.physical_id), (0, "Throttling", ""));
    });
}

#[test]
fn an_adoption_that_cannot_mark_its_service_in_its_first_call_fails_without_naming_it() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        world.create_unmarked(&rolling()).await;
        world.inject(|_, call| if call.api == "TagResource" { Fault::Throttle } else { Fault::None });
        let answer = Stack::new(&world, Form::Registry, "shop").create(adopting()).await.fails(&["Throttling"]);
        assert_eq!((answer.progress.len(), &*answer.physical_id), (0, ""));
        assert_eq!(world.service()["status"], "ACTIVE");
    });
}

#[test]
fn a_service_that_takes_a_name_which_a_create_has_announced_outlives_the_delete_that_may_follow() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        world.inject(|_, call| if call.api == "CreateService" { Fault::Throttle } else { Fault::None });
        world.later(70.0, |world| {
            world.start_unmarked(&patched(&rolling(), &json!({ "Tags": [{ "Key": "by", "Value": "hand" }] })));
        });
        let mut stack = Stack::new(&world, Form::Registry, "shop");
        let answer = stack.create(rolling()).await.fails(&["exists in this cluster"]);
        stack.delete_id(answer.progress[0]["resourceModel"]["ServiceArn"].as_str().unwrap()).await.ok();
        assert_eq!(world.service()["status"], "ACTIVE");
    });
}
