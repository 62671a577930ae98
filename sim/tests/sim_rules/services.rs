use super::*;

fn code_deploy() -> Value {
    json!({"deploymentController": {"type": "CODE_DEPLOY"}, "loadBalancers": balancers()})
}

fn spot() -> Value {
    json!([{"capacityProvider": "FARGATE_SPOT", "weight": 1}])
}

#[test]
fn create_refuses_impossible_services() {
    let daemon = json!({"schedulingStrategy": "DAEMON", "launchType": "EC2"});
    let disabled_alarms = json!({"alarms": {"alarmNames": [], "enable": false, "rollback": false}});
    for (extra, expected) in [
        (json!({"capacityProviderStrategy": spot()}), "both a launch type and capacity provider"),
        (json!({"launchType": "EC2", "platformVersion": "1.4.0"}), "platform version must be null"),
        (json!({"deploymentController": {"type": "EXTERNAL"}}), "TaskDefinition must be blank"),
        (json!({"deploymentController": {"type": "CODE_DEPLOY"}}), "requires an Application Load Balancer"),
        (
            merged(code_deploy(), json!({"serviceConnectConfiguration": {"enabled": true}})),
            "not supported by ECS Service Connect",
        ),
        (merged(code_deploy(), json!({"deploymentConfiguration": disabled_alarms})), "Deployment alarms"),
        (daemon, "does not support a desired count"),
        (json!({"deploymentConfiguration": {"maximumPercent": 100}}), "cannot be 100"),
        (json!({"deploymentConfiguration": {"linearConfiguration": {}}}), "only be present with LINEAR"),
        (
            json!({"loadBalancers": [{"targetGroupArn": BLUE, "containerName": "app", "containerPort": 81}]}),
            "container port 81",
        ),
        (json!({"cluster": "nowhere"}), "ClusterNotFoundException"),
        (json!({"clientToken": "x".repeat(37)}), "clientToken"),
        (json!({"desiredcount": 1}), "unknown member desiredcount"),
    ] {
        Account::new().refuses("CreateService", creation(extra), expected);
    }
}

#[test]
fn code_deploy_refuses_task_members_even_when_unchanged() {
    let account = Account::with(code_deploy());
    account.refuses_update(json!({"taskDefinition": "web:1", "desiredCount": 3}), "Unable to update task definition");
    account.refuses_update(json!({"networkConfiguration": network("a")}), "Unable to update network parameters");
    account.refuses_update(json!({"loadBalancers": balancers()}), "Unable to update load balancers");
    account.refuses_update(json!({"forceNewDeployment": true}), "Cannot force a new deployment");
    account.refuses_update(json!({"capacityProviderStrategy": spot()}), "you must force a new deployment");
    account.update(json!({"desiredCount": 3}));
    account.wait(60);
    assert_eq!(account.service()["taskSets"][0]["runningCount"], 3);
}

#[test]
fn an_update_deploys_only_for_a_real_change_or_when_forced() {
    let account = Account::with(json!({}));
    let same =
        json!({"taskDefinition": "web", "networkConfiguration": network("a"), "loadBalancers": [], "desiredCount": 3});
    assert_eq!(length(&account.update(same)["deployments"]), 1);
    for expected in 2..=5 {
        assert_eq!(length(&account.update(json!({"forceNewDeployment": true}))["deployments"]), expected);
    }
    account.refuses_update(json!({"forceNewDeployment": true}), "5 active deployments exist");
}

#[test]
fn a_capacity_change_needs_force_and_an_empty_strategy_returns_to_the_launch_type() {
    let account = Account::with(json!({}));
    account.refuses_update(json!({"capacityProviderStrategy": spot()}), "you must force");
    let service = account.update(json!({"capacityProviderStrategy": spot(), "forceNewDeployment": true}));
    assert_eq!((&service["launchType"], &service["capacityProviderStrategy"][0]["base"]), (&Value::Null, &json!(0)));
    let clear = json!({"capacityProviderStrategy": [], "forceNewDeployment": true});
    assert_eq!(account.update(clear.clone())["launchType"], "FARGATE");
    Account::with(json!({"launchType": null, "capacityProviderStrategy": spot()}))
        .refuses_update(clear, "No launch type to fall back to");
}

#[test]
fn deployment_configuration_merges_by_member() {
    let breaker = json!({"enable": true, "rollback": true, "resetOnHealthyTask": false});
    let account = Account::with(
        json!({"deploymentConfiguration": {"minimumHealthyPercent": 50, "deploymentCircuitBreaker": breaker}}),
    );
    let service = account.update(json!({"deploymentConfiguration": {"deploymentCircuitBreaker": {"enable": true}}}));
    let config = &service["deploymentConfiguration"];
    assert_eq!(config["minimumHealthyPercent"], 50);
    assert_eq!(config["deploymentCircuitBreaker"]["rollback"], false);
    assert_eq!(config["deploymentCircuitBreaker"]["resetOnHealthyTask"], false);
}

#[test]
fn rebalancing_defaults_on_only_where_it_can_and_must_be_turned_off_explicitly() {
    let tight = json!({"deploymentConfiguration": {"maximumPercent": 100, "minimumHealthyPercent": 50}});
    assert_eq!(Account::with(tight.clone()).service()["availabilityZoneRebalancing"], "DISABLED");
    let account = Account::with(json!({}));
    account.refuses_update(tight.clone(), "does not support maximumPercent <= 100");
    account.update(merged(tight, json!({"availabilityZoneRebalancing": "DISABLED"})));
}

#[test]
fn some_members_read_back_respelt() {
    let strategies = json!([{"type": "spread", "field": "host"}, {"type": "binpack", "field": "memory"}]);
    let service = Account::with(json!({"launchType": "EC2", "role": "ecs", "placementStrategy": strategies})).service();
    assert_eq!(
        service["placementStrategy"],
        json!([{"type": "spread", "field": "instanceId"}, {"type": "binpack", "field": "MEMORY"}])
    );
    assert_eq!(service["roleArn"], "arn:aws:iam::123456789012:role/ecs");
    assert_eq!(Account::with(json!({})).service()["deployments"][0]["platformVersion"], "1.4.0");
}

#[test]
fn the_controller_changes_in_place_but_not_during_a_deployment() {
    let account = Account::with(json!({"loadBalancers": balancers()}));
    account.refuses_update(
        json!({"deploymentController": {"type": "CODE_DEPLOY"}, "taskDefinition": "web:1"}),
        "Unable to update task definition",
    );
    assert_eq!(length(&account.update(json!({"deploymentController": {"type": "CODE_DEPLOY"}}))["deployments"]), 1);
    account.update(json!({"deploymentController": {"type": "ECS"}, "taskDefinition": account.register("app:2")}));
    account.refuses_update(json!({"deploymentController": {"type": "EXTERNAL"}}), "deployment is in progress");
    account.wait(600);
    assert_eq!(account.traffic(2), 100.0);
}

#[test]
fn an_external_service_runs_what_its_task_sets_say() {
    let account = Account::with(json!({"deploymentController": {"type": "EXTERNAL"}, "taskDefinition": null}));
    account.refuses_update(json!({"taskDefinition": "web:1"}), "EXTERNAL deployment controller");
    let target = json!({"cluster": "default", "service": "web"});
    let created = account
        .call("CreateTaskSet", merged(target.clone(), json!({"taskDefinition": "web:1", "scale": {"value": 30}})));
    account.call("UpdateServicePrimaryTaskSet", merged(target, json!({"primaryTaskSet": created["taskSet"]["id"]})));
    account.wait(60);
    assert_eq!((account.service()["runningCount"].as_u64(), account.traffic(1)), (Some(1), 100.0));
}

#[test]
fn a_name_is_taken_until_its_service_is_inactive() {
    let request = json!({"clientToken": "one"});
    let account = Account::with(request.clone());
    assert_eq!(account.call("CreateService", creation(request))["service"]["runningCount"], 2);
    account.refuses("CreateService", creation(json!({"clientToken": "two"})), "not idempotent");
    account.refuses("DeleteService", json!({"service": "web"}), "scaled above 0");
    account.call("DeleteService", json!({"service": "web", "force": true}));
    account.refuses("CreateService", creation(json!({})), "still Draining");
    account.refuses_update(json!({"desiredCount": 1}), "ServiceNotActiveException");
    account.wait(60);
    assert_eq!(account.service()["status"], "INACTIVE");
    assert_eq!(account.call("CreateService", creation(json!({})))["service"]["status"], "ACTIVE");
}

#[test]
fn an_inactive_revision_scales_but_cannot_be_named() {
    let account = Account::with(json!({}));
    account.call("DeregisterTaskDefinition", json!({"taskDefinition": "web:1"}));
    account.refuses_update(json!({"taskDefinition": "web:1"}), "TaskDefinition is inactive");
    account.update(json!({"desiredCount": 4}));
    account.wait(60);
    assert_eq!(account.service()["runningCount"], 4);
}

#[test]
fn tags_are_limited_in_number_length_and_spelling() {
    let tags: Value = (0..50).map(|n| json!({"key": format!("k{n}"), "value": ""})).collect();
    let account = Account::with(json!({"tags": tags}));
    let tag = |key: &str, value: &str| {
        json!({
            "resourceArn": account.service()["serviceArn"],
            "tags": [{"key": key, "value": value}],
        })
    };
    account.refuses("TagResource", tag("more", ""), "at most 50");
    account.refuses("TagResource", tag("k0", &"x".repeat(257)), "256");
    account.refuses("TagResource", tag("k0", "{a,b}"), "invalid characters");
    account.refuses("TagResource", tag("AWS:x", ""), "reserved");
    account.call("TagResource", tag("k0", "a b:/=+-@._"));
    assert_eq!(account.service()["tags"][0]["value"], "a b:/=+-@._");
}

#[test]
fn a_short_arn_cannot_be_tagged() {
    let account = Account::new();
    account.control(json!({"ShortArns": true}));
    let arn = account.call("CreateService", creation(json!({})))["service"]["serviceArn"].clone();
    account.refuses("TagResource", json!({"resourceArn": arn, "tags": [{"key": "a"}]}), "Long arn format");
}

#[test]
fn a_strict_grace_period_wants_the_load_balancer_first() {
    let account = Account::with(json!({}));
    account.control(json!({"StrictGracePeriod": true}));
    account.refuses_update(
        json!({"loadBalancers": balancers(), "healthCheckGracePeriodSeconds": 9}),
        "only valid for services configured",
    );
    account.update(json!({"loadBalancers": balancers()}));
    account.update(json!({"healthCheckGracePeriodSeconds": 9}));
}

#[test]
fn a_dependency_that_is_not_ready_refuses_writes_for_a_while() {
    let account = Account::new();
    account.control(json!({"NotReady": {"cause": "targetGroup", "seconds": 20}}));
    account.refuses("CreateService", creation(json!({})), "does not have an associated load balancer");
    account.wait(20);
    account.call("CreateService", creation(json!({})));
}

#[test]
fn auto_create_makes_up_clusters_and_exact_revisions() {
    let account = Account::new();
    account.control(json!({"AutoCreate": true}));
    account.call(
        "CreateService",
        creation(json!({"cluster": "new", "taskDefinition": "other:7", "loadBalancers": balancers()})),
    );
    assert_eq!(length(&account.call("ListClusters", json!({}))["clusterArns"]), 2);
    account.refuses("DescribeTaskDefinition", json!({"taskDefinition": "family-alone"}), "Unable to describe");
}

#[test]
fn lists_are_paged_and_batches_limited() {
    let account = Account::new();
    let names: Vec<_> = (0..11).map(|n| format!("s{n}")).collect();
    for name in &names {
        account.call("CreateService", creation(json!({"serviceName": name})));
    }
    let first = account.call("ListServices", json!({}));
    let second = account.call("ListServices", json!({"nextToken": first["nextToken"]}));
    assert_eq!((length(&first["serviceArns"]), length(&second["serviceArns"]), second.get("nextToken")), (10, 1, None));
    account.refuses("DescribeServices", json!({"services": names}), "between 1 and 10");
    assert_eq!(account.call("DescribeServices", json!({"services": ["gone"]}))["failures"][0]["reason"], "MISSING");
}
