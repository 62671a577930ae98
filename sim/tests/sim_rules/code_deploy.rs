use super::*;

const CANARY: &str = "CodeDeployDefault.ECSCanary10Percent5Minutes";

fn group(extra: Value) -> Value {
    let pair = json!({
        "targetGroups": [{"name": "blue"}, {"name": "green"}],
        "prodTrafficRoute": {"listenerArns": [LISTENER]},
    });
    let base = json!({
        "applicationName": "shop", "deploymentGroupName": "web",
        "ecsServices": [{"clusterName": "default", "serviceName": "web"}],
        "loadBalancerInfo": {"targetGroupPairInfoList": [pair]},
        "autoRollbackConfiguration": {"enabled": true, "events": ["DEPLOYMENT_FAILURE"]},
    });
    merged(base, extra)
}

fn with_group(extra: Value) -> Account {
    let account = Account::with(json!({
        "deploymentController": {"type": "CODE_DEPLOY"}, "loadBalancers": balancers(),
        "launchType": null, "capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT", "weight": 1}],
    }));
    account.call("CreateApplication", json!({"applicationName": "shop", "computePlatform": "ECS"}));
    account.call("CreateDeploymentGroup", group(extra));
    account
}

fn request(properties: Value, hooks: Value) -> Value {
    let properties = merged(json!({"LoadBalancerInfo": {"ContainerName": "app", "ContainerPort": 80}}), properties);
    let appspec = json!({
        "version": "0.0",
        "Resources": [{"TargetService": {"Type": "AWS::ECS::Service", "Properties": properties}}],
        "Hooks": hooks,
    });
    json!({
        "applicationName": "shop", "deploymentGroupName": "web",
        "revision": {"revisionType": "AppSpecContent", "appSpecContent": {"content": appspec.to_string()}},
    })
}

impl Account {
    fn release(&self, image: &str) -> Value {
        request(json!({"TaskDefinition": self.register(image)}), json!([]))
    }

    /// The reply, which is also the input of the calls that follow a deployment.
    fn deploy(&self, image: &str) -> Value {
        self.call("CreateDeployment", self.release(image))
    }

    fn info(&self, id: &Value) -> Value {
        self.call("GetDeployment", id.clone())["deploymentInfo"].clone()
    }

    fn target(&self, id: &Value) -> Value {
        self.call(
            "GetDeploymentTarget",
            merged(id.clone(), json!({"targetId": "default:web"})),
        )["deploymentTarget"]["ecsTarget"]
            .clone()
    }

    fn listener_target(&self) -> Value {
        let described = self.call("DescribeListeners", json!({"ListenerArns": [LISTENER]}));
        let groups =
            described["Listeners"][0]["DefaultActions"][0]["ForwardConfig"]["TargetGroups"].as_array().unwrap();
        groups.iter().find(|group| group["Weight"] == 100).unwrap()["TargetGroupArn"].clone()
    }
}

#[test]
fn each_deployment_swaps_the_target_group_and_drops_an_omitted_strategy() {
    let account = with_group(json!({}));
    account.make_instant();
    for target_group in [GREEN, BLUE] {
        let id = account.deploy("app:2");
        assert_eq!(account.info(&id)["status"], "Succeeded");
        let service = account.service();
        assert_eq!((length(&service["taskSets"]), &service["taskSets"][0]["externalId"]), (1, &id["deploymentId"]));
        assert_eq!(service["loadBalancers"][0]["targetGroupArn"], target_group);
        assert_eq!(account.listener_target(), target_group);
        assert_eq!(service.get("capacityProviderStrategy"), None);
        assert_eq!(service["networkConfiguration"]["awsvpcConfiguration"]["subnets"], json!(["a"]));
    }
}

#[test]
fn the_target_succeeds_while_the_termination_wait_keeps_the_group_busy() {
    let wait = json!({
        "terminateBlueInstancesOnDeploymentSuccess": {"action": "TERMINATE", "terminationWaitTimeInMinutes": 60},
    });
    let account = with_group(json!({"blueGreenDeploymentConfiguration": wait}));
    let id = account.deploy("app:2");
    account.refuses(
        "GetDeploymentTarget",
        merged(id.clone(), json!({"targetId": "default:web"})),
        "DeploymentNotStartedException",
    );
    account.wait(600);
    assert_eq!(
        (&account.info(&id)["status"], &account.target(&id)["status"]),
        (&json!("InProgress"), &json!("Succeeded"))
    );
    account.refuses("CreateDeployment", account.release("app:3"), "already has an active Deployment");
    account.call("ContinueDeployment", merged(id.clone(), json!({"deploymentWaitType": "TERMINATION_WAIT"})));
    assert_eq!(account.info(&id)["status"], "Succeeded");
    account.refuses("StopDeployment", id, "DeploymentAlreadyCompletedException");
}

#[test]
fn a_stop_with_rollback_restores_blue_through_a_deployment_whose_link_lags() {
    let account = with_group(json!({"deploymentConfigName": CANARY}));
    let id = account.deploy("app:2");
    account.wait(100);
    assert_eq!((account.traffic(2), &account.service()["loadBalancers"][0]["targetGroupArn"]), (10.0, &json!(BLUE)));
    account.call("StopDeployment", merged(id.clone(), json!({"autoRollbackEnabled": true})));
    account.wait(2);
    assert_eq!((&account.info(&id)["status"], account.info(&id).get("rollbackInfo")), (&json!("Stopped"), None));
    account.wait(60);
    let rollback = account.info(&json!({"deploymentId": account.info(&id)["rollbackInfo"]["rollbackDeploymentId"]}));
    assert_eq!((&rollback["status"], &rollback["creator"]), (&json!("Succeeded"), &json!("codeDeployRollback")));
    assert_eq!(
        (account.traffic(1), account.listener_target(), length(&account.service()["taskSets"])),
        (100.0, json!(BLUE), 1)
    );
}

#[test]
fn a_stop_without_rollback_leaves_things_as_they_stand() {
    let account = with_group(json!({"deploymentConfigName": CANARY}));
    let id = account.deploy("app:2");
    account.wait(100);
    account.call("StopDeployment", id);
    account.wait(600);
    assert_eq!(account.traffic(2), 10.0);
    account.deploy("app:3");
    account.wait(600);
    assert_eq!((account.traffic(3), length(&account.service()["taskSets"])), (100.0, 1));
}

#[test]
fn a_green_that_never_gets_healthy_fails_after_an_hour() {
    let account = with_group(json!({}));
    let id = account.deploy("unhealthy");
    account.wait(3500);
    assert_eq!(account.info(&id)["status"], "InProgress");
    account.wait(200);
    assert_eq!((&account.info(&id)["errorInformation"]["code"], account.traffic(1)), (&json!("TIMEOUT"), 100.0));
    account.control(json!({"AllAtOnceIgnoresHealth": true}));
    let id = account.deploy("unhealthy");
    account.wait(60);
    assert_eq!(account.info(&id)["status"], "Succeeded");
}

#[test]
fn a_failing_hook_fails_its_lifecycle_event_and_rolls_back() {
    let account = with_group(json!({}));
    let id = account.call(
        "CreateDeployment",
        request(json!({"TaskDefinition": account.register("app:2")}), json!([{"AfterAllowTraffic": "will-fail"}])),
    );
    account.wait(600);
    let event = &account.target(&id)["lifecycleEvents"][7];
    assert_eq!((&event["lifecycleEventName"], &event["status"]), (&json!("AfterAllowTraffic"), &json!("Failed")));
    assert_eq!(
        (&account.info(&id)["errorInformation"]["code"], account.traffic(1)),
        (&json!("HOOK_EXECUTION_FAILURE"), 100.0)
    );
}

#[test]
fn a_listener_on_the_wrong_target_group_fails_the_deployment() {
    let account = with_group(json!({}));
    account.control(json!({"Listener": {"arn": LISTENER, "targetGroupArn": GREEN, "rule": true}}));
    let id = account.deploy("app:2");
    account.wait(60);
    assert!(account.info(&id)["errorInformation"].to_string().contains("must be behind listener"));
    assert_eq!(
        account.call("DescribeRules", json!({"ListenerArn": LISTENER}))["Rules"][0]["Actions"][0]["TargetGroupArn"],
        GREEN
    );
}

#[test]
fn scaling_during_the_shift_fails_only_if_it_takes_over_five_minutes() {
    for (start, status) in [(30, "Succeeded"), (400, "Failed")] {
        let account = with_group(json!({"deploymentConfigName": CANARY}));
        let id = account.deploy("app:2");
        account.wait(100);
        account.control(json!({"Timing": {"service": "web", "start": start}}));
        account.update(json!({"desiredCount": 3}));
        account.wait(900);
        assert_eq!(account.info(&id)["status"], status);
    }
}

#[test]
fn a_ready_deployment_waits_for_approval_and_stops_without_it() {
    let ready = json!({"deploymentReadyOption": {"actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": 10}});
    let account = with_group(json!({"blueGreenDeploymentConfiguration": ready}));
    let ignored = account.deploy("app:2");
    account.wait(900);
    assert_eq!(account.info(&ignored)["status"], "Stopped");
    let approved = account.deploy("app:3");
    account.refuses("ContinueDeployment", approved.clone(), "DeploymentIsNotInReadyStateException");
    account.wait(100);
    account.call("ContinueDeployment", approved);
    assert_eq!(account.traffic(3), 100.0);
}

#[test]
fn a_queue_holds_one_deployment_which_an_expedited_one_displaces() {
    let account = with_group(json!({"deploymentQueue": {"status": "ENABLED"}}));
    let (first, second) = (account.deploy("app:2"), account.deploy("app:3"));
    assert_eq!(account.info(&second)["waitInfo"]["waitingBehindDeploymentId"], first["deploymentId"]);
    account.refuses("CreateDeployment", account.release("app:4"), "DeploymentLimitExceededException");
    account.call("CreateDeployment", merged(account.release("app:5"), json!({"priority": "EXPEDITED"})));
    assert_eq!(account.info(&second)["errorInformation"]["code"], "DEPLOYMENT_PREEMPTED");
    account.wait(600);
    assert_eq!(account.traffic(5), 100.0);
    assert_eq!(
        length(&account.call("ListDeployments", json!({"includeOnlyStatuses": ["Succeeded"]}))["deployments"]),
        2
    );
}

#[test]
fn a_group_alarm_stops_the_deployment() {
    let account = with_group(json!({
        "deploymentConfigName": CANARY,
        "alarmConfiguration": {"enabled": true, "alarms": [{"name": "errors"}]},
    }));
    let id = account.deploy("app:2");
    account.wait(100);
    account.control(json!({"Alarm": {"name": "errors", "firing": true}}));
    assert_eq!(account.info(&id)["errorInformation"]["code"], "ALARM_ACTIVE");
}

#[test]
fn a_malformed_appspec_is_refused() {
    let account = with_group(json!({}));
    let arn = account.register("app:2");
    for (properties, hooks, expected) in [
        (json!({"TaskDefinition": "web:2"}), json!([]), "ARN of a revision"),
        (json!({"TaskDefinition": arn, "platformVersion": "LATEST"}), json!([]), "unknown field"),
        (
            json!({"TaskDefinition": arn, "LoadBalancerInfo": {"ContainerName": "app", "ContainerPort": "80"}}),
            json!([]),
            "invalid type",
        ),
        (
            json!({"TaskDefinition": arn, "NetworkConfiguration": {"AwsvpcConfiguration": {"Subnets": ["a"]}}}),
            json!([]),
            "SecurityGroups",
        ),
        (json!({"TaskDefinition": arn}), json!([{"Install": "f"}]), "not a hook"),
    ] {
        account.refuses("CreateDeployment", request(properties, hooks), expected);
    }
}

#[test]
fn a_group_needs_a_code_deploy_service_of_its_own() {
    let account = with_group(json!({}));
    account.refuses(
        "CreateDeploymentGroup",
        group(json!({"deploymentGroupName": "second"})),
        "ECSServiceMappingLimitExceededException",
    );
    account.update(json!({"deploymentController": {"type": "ECS"}}));
    account.refuses("CreateDeployment", account.release("app:2"), "must be configured for a CODE_DEPLOY");
}

#[test]
fn a_service_cannot_be_deleted_under_a_running_deployment() {
    let account = with_group(json!({}));
    account.deploy("app:2");
    account.refuses("DeleteService", json!({"service": "web", "force": true}), "deployments are active");
}
