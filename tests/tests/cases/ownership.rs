//! Delete, namesakes and adoption: never take over or delete a service that is not ours.

use crate::prelude::*;
use ecs_delta_tests::stack::FORMS;

const OWNER: &str = "ecs-delta:owner";

fn adopting(properties: Value) -> Value {
    patched(&properties, &json!({ "AdoptExisting": true }))
}

fn tasks(world: &World) -> Value {
    world.call("ListTasks", json!({ "cluster": CLUSTER, "serviceName": SERVICE }))["taskArns"].take()
}

both_forms!(
    /// <https://github.com/hashicorp/terraform-provider-aws/issues/2283>
    async fn delete_ends_at_inactive_and_create_waits_out_a_draining_namesake(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.delete().await.ok().wrote(json!([{ "DeleteService": { "force": true } }]));
        assert_eq!(world.service()["status"], "INACTIVE");

        world.create_unmarked(&rolling()).await;
        Stack::new(&world, form, "rival")
            .create(rolling())
            .await
            .refused(&["exists in this cluster already", "AdoptExisting"]);
        world.call("DeleteService", json!({ "cluster": CLUSTER, "service": SERVICE, "force": true }));
        assert_eq!(world.service()["status"], "DRAINING");
        assert!(
            stack.create(rolling()).await.ok().called(&["CreateService"]).input("CreateService")["clientToken"]
                .is_string()
        );
    }

    /// <https://github.com/aws/aws-cdk/issues/18179>
    async fn a_delete_that_never_drains_gives_up_and_says_what_is_left(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.control(json!({ "Timing": { "drain": 9000 } }));
        assert!(
            stack
                .delete()
                .await
                .fails(&["web is draining", "tasks still running"])
                .called(&["DeleteService"])
                .seconds()
                < 1800.0
        );
    }

    async fn a_service_or_cluster_that_is_gone_counts_as_deleted(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        stack.delete().await.ok();
        stack.delete().await.ok().called(&[]);
        world.call("DeleteCluster", json!({ "cluster": CLUSTER }));
        stack.delete().await.ok().called(&[]);
    }

    async fn a_delete_stops_our_own_deployment_and_waits_for_anybody_elses(form: Form) {
        let early = patched(&code_deploy(), &json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } }));
        let (world, mut stack) = running_with_group(form, early, holding_blue(240)).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert!(stack.delete().await.ok().apis().contains(&"StopDeployment"));

        for properties in [code_deploy(), rolling()] {
            let (world, mut stack) = running(form, properties).await;
            world.start_pipeline(&world.register("app:2"));
            sleep(20.0).await;
            assert!(stack.delete().await.ok().writes().iter().all(|write| write["DeleteService"].is_object()));
            assert_eq!(world.service()["status"], "INACTIVE");
        }
    }

    async fn an_imported_service_is_read_updated_and_deleted_as_ours(form: Form) {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, form, "shop");
        (stack.physical_id, stack.properties) = (world.create_unmarked(&rolling()).await, rolling());
        assert_eq!(stack.read().await["TaskDefinition"], td(1));
        stack.update(json!({ "DesiredCount": 2 })).await.ok().called(&["UpdateService"]);
        stack.delete().await.ok().called(&["DeleteService"]);
    }

    async fn adoption_writes_only_tags_reports_differences_and_is_spared_until_it_is_owned(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let world = World::in_process().with_shop();
            let arn = world.create_unmarked(&properties).await;
            let before = tasks(&world);
            let mut stack = Stack::new(&world, form, "shop");
            let differing = patched(
                &adopting(properties),
                &json!({ "DesiredCount": 5, "TaskDefinition": world.register("app:2") }),
            );
            let answer = stack.create(differing.clone()).await.ok().called(&[]);
            assert!(
                answer.physical_id == arn
                    && answer.message.contains("DesiredCount")
                    && answer.message.contains("TaskDefinition"),
                "{}",
                answer.message
            );
            stack.delete().await.ok().called(&[]);

            let mut heir = Stack::new(&world, form, "heir");
            heir.create(differing).await.ok();
            heir.update(json!({ "AdoptExisting": null })).await.ok().called(&[]);
            assert_eq!(tasks(&world), before);
            heir.delete().await.ok().called(&["DeleteService"]);
        }
    }

    async fn adoption_is_refused_for_a_service_that_is_missing_anothers_or_cannot_be_marked(form: Form) {
        let refusal = async |world: &World, fragments: &[&str]| {
            let mut stack = Stack::new(world, form, "heir");
            stack.create(adopting(rolling())).await.fails(fragments).called(&[]);
            assert!(!stack.delete().await.ok().calls.iter().any(|call| call.write));
        };
        refusal(&World::in_process().with_shop(), &["no ACTIVE service web"]).await;
        refusal(&running(form, rolling()).await.0, &["belongs to shop/Service", OWNER]).await;

        let full: Vec<_> = (0..50).map(|number| json!({ "Key": number.to_string(), "Value": "" })).collect();
        for (control, tags, cause) in [
            (json!({ "ShortArns": true }), json!([]), "short ARN"),
            (json!({ "ShortArns": false }), json!(full), "no room"),
            (json!({ "Deny": { "apis": ["TagResource"] } }), json!([]), "not authorized"),
        ] {
            let world = World::in_process().with_shop();
            world.control(control);
            world.create_unmarked(&patched(&rolling(), &json!({ "Tags": tags }))).await;
            refusal(&world, &[cause]).await;
        }
    }

    async fn a_service_that_another_stack_has_taken_over_is_neither_updated_nor_deleted(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        world.call("UntagResource", json!({ "resourceArn": stack.physical_id, "tagKeys": [OWNER] }));
        let mut heir = Stack::new(&world, form, "heir");
        heir.create(adopting(rolling())).await.ok();
        heir.update(json!({ "AdoptExisting": null })).await.ok();
        stack.update(json!({ "DesiredCount": 2 })).await.refused(&["belongs to heir/Service"]);
        stack.roll_back().await.ok().called(&[]);
        stack.delete().await.ok().called(&[]);
    }
);

/// Adopts, then owns, with `fault` from the nth call on. The stack is rolled back as soon as a step
/// fails, and otherwise after `steps` of them. False if the fault was never reached.
async fn migrate_and_roll_back(form: Form, steps: usize, nth: usize, fault: Fault, lasting: bool) -> bool {
    let world = World::in_process().with_shop();
    world.create_unmarked(&code_deploy()).await;
    let before = tasks(&world);
    let mut calls = 0..;
    world.inject(move |_, call| {
        let number = calls.next().unwrap();
        let hit = number == nth || (lasting && number > nth);
        if hit && (call.api != "Answer" || fault != Fault::Deny && fault != Fault::Panic) { fault } else { Fault::None }
    });
    let mut stack = Stack::new(&world, form, "shop");
    if stack.create(adopting(code_deploy())).await.succeeded() && steps == 2 {
        stack.update(json!({ "AdoptExisting": null })).await;
        stack.roll_back().await;
    }
    stack.delete().await;
    let reached = world.state().apis.values().map(Vec::len).sum::<usize>() > nth;
    world.inject(|_, _| Fault::None);
    stack.delete().await.ok();
    world.quiesce().await;
    assert_eq!(
        (world.service()["status"].text(), tasks(&world)),
        ("ACTIVE", before),
        "{form:?}, {steps} steps, {fault:?} at call {nth}"
    );
    reached
}

#[test]
fn no_failure_or_rollback_at_any_step_of_an_adoption_deletes_the_service_or_restarts_a_task() {
    let faults = [Fault::CrashBefore, Fault::CrashAfter, Fault::LoseReply, Fault::Deny, Fault::Panic]
        .map(|fault| (fault, false));
    for (form, steps) in FORMS.into_iter().flat_map(|form| [(form, 1), (form, 2)]) {
        for (fault, lasting) in faults.into_iter().chain([(Fault::Deny, true)]) {
            let calls = (0..)
                .take_while(|nth| on_virtual_time(migrate_and_roll_back(form, steps, *nth, fault, lasting)))
                .count();
            assert!(calls >= 3, "only {calls} calls were tried");
        }
    }
}

/// <https://github.com/aws-cloudformation/cloudformation-coverage-roadmap/issues/1814>
#[test]
fn a_custom_create_that_the_stack_abandons_removes_its_service() {
    on_virtual_time(async {
        for (status, after) in
            [("ROLLBACK_IN_PROGRESS", 5.0), ("UPDATE_ROLLBACK_IN_PROGRESS", 20.0), ("DELETE_IN_PROGRESS", 30.0)]
        {
            let world = World::in_process().with_shop();
            let mut stack = Stack::new(&world, Form::Custom, "shop");
            let failing = stack.clone();
            world.later(after, move |_| failing.set_status(status));
            stack.create(rolling()).await.fails(&["is removed"]).called(&["CreateService", "DeleteService"]);
            stack.delete_id("shop-Service-1A2B3C").await.ok().called(&[]);
            assert_eq!(world.service()["status"], "INACTIVE");
        }
    });
}

#[test]
fn a_late_duplicate_of_a_create_deletes_nothing_when_a_later_update_rolls_back() {
    on_virtual_time(async {
        let world = World::in_process().with_shop();
        let mut stack = Stack::new(&world, Form::Custom, "shop");
        let create = stack.create(rolling()).await.ok().event;
        world.deliver(create, 10.0);
        stack.update_until(json!({ "TaskDefinition": world.register("stuck") }), Some(40.0)).await;
        stack.roll_back().await.ok();
        world.quiesce().await;
        assert_eq!(world.service()["status"], "ACTIVE");
    });
}
