//! Replies in the shapes that real accounts have been recorded to give, and what the views make of them.

use ecs_delta_core::model::Controller;
use ecs_delta_core::view::{Live, Stack, StackPhase};
use serde_json::{Value, json};

const ARN: &str = "arn:aws:ecs:us-east-1:123456789012:service/shop/web";

fn service(count: i64, mut members: Value) -> Live {
    (members["status"], members["desiredCount"]) = ("ACTIVE".into(), count.into());
    Live::new(members)
}

fn is_settled(live: &Live) -> bool {
    live.has_settled(live.primary().unwrap())
}

#[test]
fn a_task_set_is_steady_at_the_old_count_after_a_scaling() {
    let set = json!({
        "status": "PRIMARY", "stabilityStatus": "STEADY_STATE", "computedDesiredCount": 1, "runningCount": 1,
        "scale": { "value": 100.0, "unit": "PERCENT" },
    });
    let members = json!({ "deploymentController": { "type": "CODE_DEPLOY" }, "taskSets": [set] });
    let [steady, scaled] = [1, 0].map(|count| service(count, members.clone()));
    assert!(is_settled(&steady) && !is_settled(&scaled));
    assert_eq!(steady.primary().unwrap().made_by(), None);
}

#[test]
fn a_new_deployment_wants_no_tasks_at_first_and_may_have_no_rollout_state() {
    let old = json!({ "status": "ACTIVE", "desiredCount": 1, "runningCount": 1 });
    for state in [json!("IN_PROGRESS"), Value::Null] {
        let new = json!({ "status": "PRIMARY", "desiredCount": 0, "runningCount": 0, "rolloutState": state });
        let live = service(1, json!({ "deployments": [new, old] }));
        assert!(live.is_rolling_out() && !is_settled(&live));
        assert_eq!(live.count_for(live.primary().unwrap()), 1);
        assert!(!is_settled(&service(1, json!({ "deployments": [new] }))));
    }
}

#[test]
fn an_old_service_names_no_controller_and_may_have_a_short_arn() {
    let [long, short] = [ARN.into(), ARN.replace("shop/", "")].map(|arn| service(1, json!({ "serviceArn": arn })));
    assert_eq!((long.controller(), long.is_taggable(), short.is_taggable()), (Controller::Ecs, true, false));
}

#[test]
fn a_stack_may_lack_its_update_time_and_its_operations() {
    let view = |stack: Value| Stack::from_reply(&json!({ "Stacks": [stack] })).unwrap();
    let created = view(json!({ "StackStatus": "CREATE_COMPLETE" }));
    assert_eq!((created.phase, &created.operation), (StackPhase::Ended, &Default::default()));
    let updating = view(json!({ "StackStatus": "UPDATE_IN_PROGRESS", "LastUpdatedTime": "1970-01-01T00:00:01.500Z" }));
    assert_eq!((updating.phase, updating.operation.began), (StackPhase::Forward, Some(1.5)));
    assert!(created.is_before(&updating));
    let operations = json!([{ "OperationType": "UPDATE_STACK", "OperationId": "1" }]);
    let updated = view(json!({ "StackStatus": "UPDATE_COMPLETE", "LastOperations": operations }));
    assert!(updated.operation.id.is_some() && !updated.lists_rollback);
    assert_eq!(view(json!({ "StackStatus": "DELETE_COMPLETE" })).phase, StackPhase::Deleting);
}
