use super::*;

fn configured(config: Value) -> Account {
    Account::with(json!({"deploymentConfiguration": config, "loadBalancers": balancers()}))
}

fn breaker(rollback: bool) -> Value {
    json!({"deploymentCircuitBreaker": {"enable": true, "rollback": rollback}})
}

impl Account {
    fn roll_out(&self, image: &str) -> Value {
        self.update(json!({"taskDefinition": self.register(image)}))["deployments"][0]["id"].clone()
    }

    fn service_deployment(&self) -> Value {
        let arns = json!({"serviceDeploymentArns": [self.service()["currentServiceDeployment"]]});
        self.call("DescribeServiceDeployments", arns)["serviceDeployments"][0].clone()
    }
}

#[test]
fn a_rolling_update_stays_within_its_percentages() {
    for (most, fewest) in [(200, 100), (150, 100), (100, 50), (100, 0), (125, 75)] {
        let config = json!({"maximumPercent": most, "minimumHealthyPercent": fewest});
        let account = Account::with(json!({"desiredCount": 4, "deploymentConfiguration": config}));
        account.roll_out("app:2");
        for _ in 0..80 {
            let tasks = account.tasks();
            assert!(tasks.iter().filter(|task| task["lastStatus"] != "STOPPED").count() * 25 <= most);
            assert!(tasks.iter().filter(|task| task["healthStatus"] == "HEALTHY").count() * 25 >= fewest);
            account.wait(5);
        }
        assert_eq!(account.service()["deployments"][0]["rolloutState"], "COMPLETED", "{most}/{fewest}");
        assert_eq!((account.tasks().len(), account.traffic(2)), (8, 100.0));
    }
}

#[test]
fn percentages_that_leave_no_room_block_the_rollout_and_say_so() {
    let account = Account::with(json!({"desiredCount": 1, "deploymentConfiguration": {"maximumPercent": 150}}));
    account.roll_out("app:2");
    account.wait(600);
    assert!(account.service()["events"][0]["message"].to_string().contains("unable to stop or start tasks"));
}

#[test]
fn the_outcome_does_not_depend_on_polling() {
    let run = |interval: u32| {
        let account = configured(breaker(true));
        account.call(
            "CreateService",
            creation(json!({"serviceName": "other", "taskDefinition": account.register("oom")})),
        );
        account.roll_out("crash");
        for _ in 0..700 / interval {
            account.wait(interval);
            account.service();
        }
        (account.service(), account.tasks(), account.service_deployment())
    };
    assert_eq!(run(7), run(700));
}

#[test]
fn with_zero_timing_a_rollout_is_over_by_the_next_call() {
    let account = configured(breaker(true));
    account.make_instant();
    account.roll_out("app:2");
    assert_eq!(account.service_deployment()["status"], "SUCCESSFUL");
    for image in ["crash", "missing", "unhealthy", "unplaceable"] {
        account.roll_out(image);
        assert_eq!(account.service_deployment()["status"], "ROLLBACK_SUCCESSFUL", "{image}");
    }
}

#[test]
fn after_a_breaker_rollback_the_service_looks_stable_on_the_old_deployment() {
    let account = configured(breaker(true));
    let before = account.service()["deployments"][0].clone();
    account.roll_out("crash");
    account.wait(600);
    let service = account.service();
    assert_eq!(length(&service["deployments"]), 1);
    for key in ["id", "rolloutState", "taskDefinition", "runningCount"] {
        assert_eq!(service["deployments"][0][key], before[key]);
    }
    assert_eq!(account.service_deployment()["status"], "ROLLBACK_SUCCESSFUL");
}

#[test]
fn a_breaker_without_rollback_leaves_a_failed_primary_that_launches_nothing() {
    let account = configured(breaker(false));
    account.roll_out("missing");
    account.wait(6000);
    assert_eq!(
        account.service()["deployments"][0]["rolloutStateReason"],
        "ECS deployment circuit breaker: tasks failed to start."
    );
    assert_eq!((account.tasks().len(), account.traffic(1)), (6, 100.0));
}

#[test]
fn a_first_deployment_has_nothing_to_roll_back_to() {
    let account = Account::new();
    account.call(
        "CreateService",
        creation(json!({"taskDefinition": account.register("crash"), "deploymentConfiguration": breaker(true)})),
    );
    account.wait(600);
    assert_eq!(account.service_deployment()["status"], "ROLLBACK_FAILED");
}

#[test]
fn without_a_breaker_a_bad_rollout_runs_until_it_is_stopped() {
    let account = Account::with(json!({}));
    account.roll_out("crash");
    account.wait(36 * 3600);
    let stop =
        json!({"serviceDeploymentArn": account.service_deployment()["serviceDeploymentArn"], "stopType": "ROLLBACK"});
    assert_eq!(account.service_deployment()["status"], "IN_PROGRESS");
    account.call("StopServiceDeployment", stop.clone());
    account.wait(120);
    assert_eq!(account.service_deployment()["status"], "ROLLBACK_SUCCESSFUL");
    account.refuses("StopServiceDeployment", stop, "ConflictException");
}

#[test]
fn stopped_tasks_say_why_they_stopped() {
    for (image, code, exit, reason) in [
        ("crash", "EssentialContainerExited", json!(1), "Essential container"),
        ("oom", "EssentialContainerExited", json!(137), "OutOfMemoryError"),
        ("missing", "TaskFailedToStart", Value::Null, "CannotPullContainerError"),
        ("nosecret", "TaskFailedToStart", Value::Null, "ResourceInitializationError"),
        ("unhealthy", "ServiceSchedulerInitiated", json!(143), "failed ELB health checks"),
    ] {
        let account = configured(json!({}));
        let id = account.roll_out(image);
        account.wait(120);
        let listed = account.call("ListTasks", json!({"startedBy": id, "desiredStatus": "STOPPED"}));
        let task = &account.call("DescribeTasks", json!({"tasks": listed["taskArns"]}))["tasks"][0];
        assert_eq!((&task["stopCode"], &task["containers"][0]["exitCode"]), (&json!(code), &exit));
        assert!(task.to_string().contains(reason), "{task}");
    }
}

#[test]
fn spot_interruptions_are_replaced_and_are_not_failures() {
    let account = Account::with(json!({}));
    account.roll_out("stuck");
    account.control(json!({"SpotInterruption": {"cluster": "default", "service": "web", "count": 2}}));
    account.wait(600);
    let deployment = &account.service()["deployments"][0];
    assert_eq!((&deployment["failedTasks"], &deployment["pendingCount"]), (&json!(0), &json!(2)));
    assert_eq!(account.tasks()[2]["stopCode"], "SpotInterruption");
}

#[test]
fn an_alarm_rolls_back_unless_it_was_firing_from_the_start() {
    let account = configured(json!({"alarms": {"alarmNames": ["errors"], "enable": true, "rollback": true}}));
    account.roll_out("app:2");
    account.wait(100);
    account.control(json!({"Alarm": {"name": "errors", "firing": true}}));
    account.wait(600);
    assert_eq!(account.service_deployment()["alarms"]["triggeredAlarmNames"], json!(["errors"]));
    assert_eq!(account.traffic(1), 100.0);
    account.roll_out("app:3");
    account.wait(600);
    assert_eq!(account.service_deployment()["status"], "SUCCESSFUL");
}

#[test]
fn a_canary_shifts_in_two_steps_and_keeps_blue_through_the_bake() {
    let account = configured(json!({"strategy": "CANARY"}));
    account.roll_out("app:2");
    account.wait(60);
    assert_eq!(account.traffic(2), 5.0);
    account.wait(600);
    assert_eq!((account.traffic(2), &account.service()["runningCount"]), (100.0, &json!(4)));
    assert_eq!(account.service_deployment()["lifecycleStage"], "BAKE_TIME");
    account.wait(1000);
    assert_eq!(
        (&account.service_deployment()["status"], &account.service()["runningCount"]),
        (&json!("SUCCESSFUL"), &json!(2))
    );
}

#[test]
fn a_pause_hook_waits_for_an_answer_and_a_failing_hook_rolls_back() {
    let account = configured(json!({"strategy": "BLUE_GREEN", "lifecycleHooks": [
        {"targetType": "PAUSE", "lifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"]},
        {"hookTargetArn": "will-fail", "lifecycleStages": ["POST_PRODUCTION_TRAFFIC_SHIFT"]},
    ]}));
    account.roll_out("app:2");
    account.wait(3600);
    let paused = account.service_deployment();
    let hook = &paused["lifecycleHookDetails"][0];
    assert_eq!(hook["status"], "AWAITING_ACTION");
    account.call(
        "ContinueServiceDeployment",
        json!({"serviceDeploymentArn": paused["serviceDeploymentArn"], "hookId": hook["hookId"]}),
    );
    assert_eq!(account.traffic(2), 100.0);
    account.wait(120);
    assert_eq!((&account.service_deployment()["status"], account.traffic(1)), (&json!("ROLLBACK_SUCCESSFUL"), 100.0));
}

#[test]
fn a_revision_is_numbered_after_its_deployment_and_holds_what_the_service_does_not_show() {
    let monitoring = json!({"metricConfigurations": [{"metricNames": ["CPUUtilization"], "resolutionSeconds": 20}]});
    let account = Account::with(json!({"monitoring": monitoring}));
    let service = account.service();
    let arn = service["currentServiceRevisions"][0]["arn"].as_str().unwrap();
    assert_eq!(service["deployments"][0]["id"], format!("ecs-svc/{}", arn.rsplit('/').next().unwrap()));
    assert_eq!(service.get("monitoring"), None);
    let described = account.call("DescribeServiceRevisions", json!({"serviceRevisionArns": [arn]}));
    assert_eq!(described["serviceRevisions"][0]["monitoring"], monitoring);
}
