//! What the stack event says while a release waits, and of what an edit will not do.

use crate::prelude::*;
use ecs_delta_tests::stack::Answer;

#[track_caller]
fn says(answer: Answer, words: &str) {
    assert!(answer.message.contains(words), "{words:?} is not in: {}", answer.ok().message);
}

fn long_bake() -> Value {
    patched(&blue_green(), &json!({ "DeploymentConfiguration": { "BakeTimeInMinutes": 240 } }))
}

fn early() -> Value {
    json!({ "Rollout": { "CompleteOn": "TRAFFIC_SHIFTED" } })
}

both_forms!(
    async fn a_setting_that_only_new_tasks_get_says_so_unless_they_restart(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = running(form, properties).await;
            says(stack.update(json!({ "EnableExecuteCommand": true })).await, "EnableExecuteCommand applies only to");
            let edit = json!({ "PropagateTags": "SERVICE", "TaskDefinition": world.register("app:2") });
            assert_eq!(stack.update(edit).await.ok().message, "");
        }
    }

    async fn a_bare_family_that_has_moved_on_is_named_and_not_deployed(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &json!({ "TaskDefinition": "web" }))).await;
        assert_eq!(stack.update(json!({ "DesiredCount": 2 })).await.ok().message, "");
        world.register("app:2");
        says(stack.update(json!({ "DesiredCount": 3 })).await, "latest revision is web:2");
        assert_eq!(world.serving(), Some(1));
    }

    async fn an_option_that_does_nothing_here_says_so(form: Form) {
        let misplaced = json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } });
        let (_, mut stack) = running(form, blue_green()).await;
        says(stack.update(misplaced).await, "CodeDeploy does nothing under the ECS controller; use Rollout.CompleteOn");
        assert_eq!(stack.update(json!({ "DesiredCount": 2 })).await.ok().message, "");
        let mut stack = Stack::new(&World::in_process().with_shop(), form, "shop");
        says(stack.create(patched(&rolling(), &early())).await, "Rollout.CompleteOn does nothing");
    }

    async fn a_long_bake_is_not_sat_out_once_traffic_has_shifted_and_a_rollback_ends_it(form: Form) {
        let (world, mut stack) = running(form, patched(&long_bake(), &early())).await;
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert!(answer.seconds() < 90.0, "{}", answer.seconds());
        assert_eq!((world.serving(), world.primary()["rolloutState"].text()), (Some(2), "IN_PROGRESS"));
        stack.roll_back().await.ok().called(&["StopServiceDeployment"]);
        assert_eq!(world.serving(), Some(1));
    }

    async fn a_canary_is_waited_for_and_its_failure_reported_although_the_bake_is_not(form: Form) {
        let canary = json!({ "CanaryPercent": 10, "CanaryBakeTimeInMinutes": 5 });
        let staged = json!({ "DeploymentConfiguration": { "Strategy": "CANARY", "CanaryConfiguration": canary } });
        let (world, mut stack) = running(form, patched(&patched(&long_bake(), &staged), &early())).await;
        stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&["exited 1"]);
        stack.roll_back().await.ok();
        assert!(stack.update(json!({ "TaskDefinition": world.register("app:3") })).await.ok().seconds() > 300.0);
        assert_eq!(world.serving(), Some(3));
    }

    async fn the_same_option_skips_code_deploys_hold(form: Form) {
        let (world, mut stack) = running_with_group(form, patched(&code_deploy(), &early()), holding_blue(240)).await;
        assert!(stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().seconds() < 300.0);
    }
);

#[test]
fn a_bake_that_cannot_fit_the_custom_forms_hour_is_refused_with_the_option_that_skips_it() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Custom, long_bake()).await;
        let edit = json!({ "TaskDefinition": world.register("app:2") });
        stack.update(edit).await.refused(&["Rollout.CompleteOn: TRAFFIC_SHIFTED"]);
    });
}

#[test]
fn the_progress_message_carries_ecs_latest_reason() {
    let patient = json!({ "Rollout": { "MaxFailedTasks": 0, "TimeoutMinutes": 10 } });
    for properties in [rolling(), code_deploy()] {
        on_virtual_time(async {
            let (world, mut stack) = running(Form::Registry, patched(&properties, &patient)).await;
            let answer = stack.update(json!({ "TaskDefinition": world.register("unplaceable") })).await.fails(&[]);
            let telling = answer.progress.iter().filter(|it| it["message"].text().contains("unable to place"));
            assert!(2 * telling.count() > answer.progress.len(), "{:?}", answer.progress.last());
        });
    }
}
