//! Other people's deployments, our own earlier ones, and waits that outlast an invocation.

use crate::prelude::*;

const APPROVE: &str = "`ecs-delta approve --cluster shop --service web --region us-east-1`. In ";

fn at_traffic_shift() -> Value {
    patched(&code_deploy(), &json!({ "CodeDeploy": { "CompleteOn": "TRAFFIC_SHIFTED" } }))
}

fn statuses(world: &World) -> Vec<Value> {
    world.deployments().iter().map(|deployment| deployment["status"].clone()).collect()
}

both_forms!(
    async fn blue_is_not_terminated_while_a_reset_listener_sends_it_traffic(form: Form) {
        let (world, mut stack) = running_with_group(form, at_traffic_shift(), holding_blue(240)).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        world.control(json!({ "Listener": { "arn": LISTENER, "targetGroupArn": BLUE } }));
        stack.update(json!({ "TaskDefinition": world.register("app:3") })).await.refused(&["target group blue"]);
        stack.roll_back().await.ok().called(&[]);
        assert_eq!(world.service()["taskSets"].items().len(), 2);
    }

    async fn a_rival_that_takes_our_network_change_back_at_once_is_not_our_twin(form: Form) {
        let (world, mut stack) = running(form, rolling()).await;
        let original = world.service()["networkConfiguration"].take();
        world.later(5.0, move |world| {
            drop(world.call(
                "UpdateService",
                json!({ "cluster": CLUSTER, "service": SERVICE, "networkConfiguration": original }),
            ))
        });
        stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.fails(&["superseded"]);
    }

    async fn where_listing_is_denied_the_task_sets_show_who_is_deploying(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        world.deny(&["ListDeployments"]);
        world.start_pipeline(&world.register("app:2"));
        sleep(10.0).await;
        world.inject_once("CreateDeployment", Fault::LoseReply);
        stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.ok().called(&["CreateDeployment"]);
        stack.update_until(json!({ "TaskDefinition": world.register("stuck") }), Some(60.0)).await;
        stack.roll_back().await.ok().called(&["StopDeployment"]);
        world.control(json!({ "Timing": { "hook": 120 } }));
        stack
            .update_until(
                json!({
                    "TaskDefinition": world.register("app:4"),
                    "CodeDeploy": { "Hooks": { "BeforeInstall": "slow" } },
                }),
                Some(2.0),
            )
            .await;
        stack.roll_back().await.ok().called(&["StopDeployment"]);
        assert_eq!(world.serving(), Some(2));
    }

    async fn somebody_elses_traffic_shift_is_waited_for_or_refused_and_never_stopped(form: Form) {
        for (properties, write) in [(code_deploy(), "CreateDeployment"), (blue_green(), "UpdateService")] {
            let (world, mut stack) = running(form, properties).await;
            let theirs = world.start_pipeline(&world.register("app:2")).unwrap();
            stack
                .update(json!({ "NetworkConfiguration": network(&["sg-b"]), "Rollout": { "OnBusy": "FAIL" } }))
                .await
                .refused(&["Rollout.OnBusy", &theirs]);
            stack.roll_back().await.ok().called(&[]);
            stack.update(json!({ "NetworkConfiguration": network(&["sg-b"]) })).await.ok().called(&[write]);
            assert_eq!(world.serving(), Some(2));
        }
    }

    async fn somebody_elses_rolling_deployment_is_superseded(form: Form) {
        let (world, mut stack) = running(form, patched(&rolling(), &json!({ "Rollout": { "OnBusy": "FAIL" } }))).await;
        world.start_pipeline(&world.register("stuck"));
        stack.update(json!({ "TaskDefinition": world.register("app:3") })).await.ok().called(&["UpdateService"]);
    }

    async fn traffic_shifted_answers_while_blue_is_held_and_the_next_update_ends_the_hold(form: Form) {
        let (world, mut stack) = running_with_group(form, at_traffic_shift(), holding_blue(240)).await;
        assert!(stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().seconds() < 120.0);
        assert_eq!((world.serving(), statuses(&world)), (Some(2), vec![json!("InProgress")]));
        stack
            .update(json!({ "TaskDefinition": world.register("app:3") }))
            .await
            .ok()
            .called(&["ContinueDeployment", "CreateDeployment"]);
        assert_eq!(statuses(&world), ["Succeeded", "InProgress"]);
    }

    async fn a_later_updates_rollback_leaves_the_good_release_that_holds_blue(form: Form) {
        let (world, mut stack) = running_with_group(form, at_traffic_shift(), holding_blue(240)).await;
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        stack.update(json!({ "DesiredCount": 2 })).await.ok();
        stack.roll_back().await.ok().called(&["UpdateService"]);
        stack.update(json!({ "TaskDefinition": world.register("crash") })).await.fails(&["Traffic stayed on web:2"]);
        stack.roll_back().await.ok().called(&[]);
        assert_eq!((world.serving(), &statuses(&world)[0]), (Some(2), &json!("Succeeded")));
    }

    async fn rolling_back_the_update_that_holds_blue_moves_traffic_back_without_new_tasks(form: Form) {
        let (world, mut stack) = running_with_group(form, at_traffic_shift(), holding_blue(240)).await;
        let blue = world.primary()["id"].take();
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        stack.roll_back().await.ok().called(&["StopDeployment"]);
        assert_eq!((world.serving(), &world.primary()["id"]), (Some(1), &blue));
    }

    async fn waits_that_cannot_fit_are_refused_up_front_with_the_ways_out(form: Form) {
        let limited = |properties| patched(&properties, &json!({ "Rollout": { "TimeoutMinutes": 30 } }));
        let (world, mut stack) = running_with_group(form, limited(code_deploy()), holding_blue(60)).await;
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2"), "DesiredCount": 2 })).await;
        let answer =
            answer.refused(&["CompleteOn: TRAFFIC_SHIFTED", "shorten the termination wait", "Rollout.TimeoutMinutes"]);
        assert_eq!(answer.message.contains("registry type"), form == Form::Custom);
        stack.roll_back().await.ok().called(&[]);

        let (world, mut stack) = running(form, limited(blue_green())).await;
        stack
            .update(json!({
                "TaskDefinition": world.register("app:2"),
                "DeploymentConfiguration": { "BakeTimeInMinutes": 45 },
            }))
            .await
            .refused(&["bake", "Rollout.CompleteOn", "shorten"]);
    }

    async fn manual_approval_is_waited_for_and_said_so(form: Form) {
        let manual = json!({
            "blueGreenDeploymentConfiguration": {
                "deploymentReadyOption": { "actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": 600 },
            },
        });
        let (world, mut stack) = running_with_group(form, code_deploy(), patched(&holding_blue(0), &manual)).await;
        world.later(1500.0, |world| {
            drop(world.call(
                "ContinueDeployment",
                json!({ "deploymentId": world.deployments()[0]["deploymentId"], "deploymentWaitType": "READY_WAIT" }),
            ))
        });
        let answer =
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["CreateDeployment"]);
        let said = json!([answer.progress, world.state().hand_overs]).to_string();
        assert!(answer.seconds() > 1500.0 && said.contains("waiting for manual approval"));
        let limit =
            if form == Form::Custom { "minutes the stack's update" } else { "minutes the deployment group stops" };
        assert!(said.contains(APPROVE) && said.contains(limit), "{said}");
    }

    async fn a_pause_hook_is_waited_for_and_said_so(form: Form) {
        let hook = json!([{ "TargetType": "PAUSE", "LifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"] }]);
        let (world, mut stack) =
            running(form, patched(&blue_green(), &json!({ "DeploymentConfiguration": { "LifecycleHooks": hook } })))
                .await;
        world.later(1500.0, |world| {
            let arn = &world.service()["currentServiceDeployment"];
            let record = world.call("DescribeServiceDeployments", json!({ "serviceDeploymentArns": [arn] }));
            let hook = &record["serviceDeployments"][0]["lifecycleHookDetails"][0]["hookId"];
            world.call(
                "ContinueServiceDeployment",
                json!({ "serviceDeploymentArn": arn, "hookId": hook, "action": "CONTINUE" }),
            );
        });
        let answer =
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().called(&["UpdateService"]);
        let said = json!([answer.progress, world.state().hand_overs]).to_string();
        assert!(answer.seconds() > 1500.0 && said.contains("paused for approval"));
        assert!(said.contains(APPROVE), "{said}");
    }
);

#[test]
fn the_custom_form_hands_over_and_answers_once_before_its_service_timeout() {
    on_virtual_time(async {
        // Too short a Lambda for the recursion limit, and one that may not invoke itself, still answer.
        for (service_timeout, lambda_timeout, denied, most, cause) in [
            (3600, 900.0, false, 4, "55 minutes"),
            (600, 900.0, false, 0, "7 minutes"),
            (3600, 60.0, false, 13, "recursive loop"),
            (3600, 900.0, true, 0, "Invoke failed with AccessDenied"),
        ] {
            let (world, mut stack) =
                running(Form::Custom, patched(&code_deploy(), &json!({ "ServiceTimeout": service_timeout }))).await;
            world.state().lambda_timeout = lambda_timeout;
            world.inject(move |_, call| if denied && call.api == "Invoke" { Fault::Deny } else { Fault::None });
            let answer = stack.update(json!({ "TaskDefinition": world.register("stuck") })).await;
            let answer = answer.fails(&["Timed out", cause]);
            world.quiesce().await;
            assert!(answer.seconds() < f64::from(service_timeout) && answer.apis().contains(&"StopDeployment"));
            let state = world.state();
            assert_eq!((state.hand_overs.len(), state.answers[&answer.request].len()), (most, 1));
        }
    });
}

#[test]
fn a_hand_over_outlasts_a_run_of_throttled_calls() {
    on_virtual_time(async {
        let (world, mut stack) = running_with_group(Form::Custom, code_deploy(), holding_blue(20)).await;
        let mut throttled = (0..).map(|number| number < 10);
        world.inject(move |_, call| {
            if call.api == "Invoke" && throttled.next() == Some(true) { Fault::Throttle } else { Fault::None }
        });
        stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok();
        assert_eq!(world.state().hand_overs.len(), 1);
    });
}

#[test]
fn the_registry_form_sits_out_a_day_and_no_call_nears_its_limit_when_aws_hangs() {
    on_virtual_time(async {
        let (world, mut stack) = running_with_group(Form::Registry, code_deploy(), holding_blue(24 * 60)).await;
        let mut calls = (0..).map(|number| (5..25).contains(&number));
        world.inject(move |_, _| if calls.next() == Some(true) { Fault::Hang } else { Fault::None });
        assert!(
            stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok().seconds() > 24.0 * 3600.0
        );
        assert!(world.state().longest_call < 45.0);

        world.inject(|_, _| Fault::Hang);
        for action in ["Read", "List"] {
            let began = world.now();
            let reply = world.invoke(&stack.event(action, &Value::Null, false)).await.unwrap();
            assert!(reply["status"] == "FAILED" && world.now() - began < 25.0, "{reply}");
        }
    });
}
