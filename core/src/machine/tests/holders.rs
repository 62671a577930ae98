//! What CloudFormation says of who holds a service.

use super::*;
use crate::machine::holders::{check_adoptable, follow_move};

fn holder(stack: &str, logical_id: &str, kind: &str) -> Value {
    json!({
        "StackId": format!("arn:stack/{stack}/1"), "StackName": stack, "LogicalResourceId": logical_id,
        "ResourceType": kind, "PhysicalResourceId": ARN, "ResourceStatus": "CREATE_COMPLETE",
    })
}

fn listing(resources: impl AsRef<[Value]>) -> Value {
    json!({ "StackResources": resources.as_ref() })
}

fn adopt(w: &mut World) -> Step {
    w.shows(steady()).ask(|s| check_adoptable(s, live(s)?))
}

fn held_by(resource: Value, policy: &str) -> World {
    let mut w = world();
    let template = format!("Resources:\n  Old:\n    Type: AWS::ECS::Service\n    {policy}");
    w.on(DescribeStackResources, listing([resource])).on(GetTemplate, json!({ "TemplateBody": template }));
    w.on(DescribeStacks, json!({ "Stacks": [{}] }));
    w
}

#[test]
fn only_a_native_resource_that_would_delete_the_service_bars_adoption() {
    let native = || holder("old", "Old", "AWS::ECS::Service");
    let refused = "fail AdoptExisting: web belongs to the AWS::ECS::Service old/Old*Retain on Old first.";
    for (resource, policy, expected) in [
        (native(), "", refused),
        (native().with("PhysicalResourceId", format!("{ARN}|shop")), "DeletionPolicy: Delete", refused),
        (native(), "DeletionPolicy: Retain", "ok"),
        (native().with("ResourceStatus", "DELETE_SKIPPED"), "", "ok"),
        (native().with("PhysicalResourceId", format!("{ARN}2")), "", "ok"),
        (native().with("ResourceType", "Custom::EcsService"), "", "ok"),
    ] {
        adopt(&mut held_by(resource, policy)).is(expected);
    }
    let failure = adopt(&mut held_by(native(), ""));
    assert!(matches!(failure, Err(Halt::Fail(it)) if it.code == crate::failure::Code::AlreadyExists));
}

#[test]
fn trouble_is_sat_out_for_a_while_and_a_denial_passes() {
    let w = &mut held_by(holder("old", "Old", "AWS::ECS::Service"), "");
    adopt(w.throttles(GetTemplate)).is("trouble");
    adopt(w.at(2000)).is("ok");
    adopt(w.at(1000).denies(GetTemplate)).is("ok");
}

/// The service bears the mark of other/Api, and CloudFormation shows it as this resource.
fn moved() -> World {
    let mut w = world();
    w.shows(steady().tagged(anothers()));
    w.when(DescribeStackResources, "PhysicalResourceId", listing([holder("prod", "Web", "Delta::ECS::Service")]));
    w.when(DescribeStackResources, "StackName", listing([]));
    w
}

fn is_taken_over(w: &mut World) -> bool {
    w.run(&mut (), |(), s| follow_move(s, live(s)?)).is("ok");
    !w.owner().is_another_than(&w.request.resource)
}

#[test]
fn the_mark_follows_a_move_once_the_old_stack_has_let_go() {
    assert!(is_taken_over(&mut moved()));
    assert!(is_taken_over(moved().errs(
        DescribeStackResources,
        "StackName",
        "ValidationError",
        "other does not exist"
    )));
    assert!(!is_taken_over(moved().errs(DescribeStackResources, "StackName", "AccessDenied", "no")));
    assert!(!is_taken_over(moved().custom()));
    let unrelated = holder("other", "Queue", "AWS::SQS::Queue").with("PhysicalResourceId", "queue");
    assert!(is_taken_over(moved().when(DescribeStackResources, "StackName", listing(vec![unrelated.clone(); 99]))));
    for (fragment, resources) in [
        ("StackName", vec![unrelated; 100]),
        ("StackName", vec![holder("other", "Web", "Delta::ECS::Service")]),
        ("PhysicalResourceId", vec![holder("prod", "Api", "Delta::ECS::Service")]),
        ("PhysicalResourceId", vec![]),
    ] {
        assert!(!is_taken_over(moved().when(DescribeStackResources, fragment, listing(resources))));
    }
}

#[test]
fn a_change_set_that_is_deleting_the_native_resource_bars_adoption_on_any_page() {
    let adopt_during = |status: &str, id: &str, action: &str| {
        let w = &mut held_by(holder("old", "Old", "AWS::ECS::Service"), "DeletionPolicy: Retain");
        let changes = json!([{ "ResourceChange": { "LogicalResourceId": id, "PolicyAction": action } }]);
        w.on(DescribeStacks, json!({ "Stacks": [{ "ChangeSetId": "set" }] }));
        w.on(DescribeChangeSet, json!({ "NextToken": "more" }));
        adopt(w.when(DescribeChangeSet, "more", json!({ "Changes": changes, "ExecutionStatus": status })))
    };
    adopt_during("EXECUTE_IN_PROGRESS", "Old", "Delete").is("fail AdoptExisting: *");
    adopt_during("EXECUTE_COMPLETE", "Old", "Delete").is("ok");
    adopt_during("EXECUTE_IN_PROGRESS", "Other", "Delete").is("ok");
    adopt_during("EXECUTE_IN_PROGRESS", "Old", "Retain").is("ok");
}
