//! Properties that hold over generated services and edits. A failure prints its seed.

use crate::prelude::*;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::model::schema::{Kind, Shape};
use ecs_delta_handler::plan::{Situation, assumed_live, plan};
use ecs_delta_handler::policy::{Meaning, ROWS, Source};
use ecs_delta_tests::generate::{self, CONTROLLERS};
use fastrand::Rng;
use std::collections::BTreeSet;

#[test]
fn respelling_gives_an_empty_plan() {
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let service = generate::service(&mut rng, CONTROLLERS[seed as usize % 3]);
        let [previous, desired] = [(); 2].map(|()| Properties::parse(&generate::respell(&mut rng, &service)));
        // The live service differs, so that anything taken for touched would be written.
        let live = assumed_live(
            &Properties::parse(&generate::service(&mut rng, CONTROLLERS[seed as usize % 3])),
            SERVICE,
            ECS,
        );
        let plan = plan(&Situation::new(&previous, &desired, &live))
            .unwrap_or_else(|refusal| panic!("seed {seed}: {refusal}"));
        assert!(plan.changes.is_empty() && plan.writes.is_empty(), "seed {seed}: {:?}", plan.changes);
    }
}

#[test]
fn an_update_moves_what_it_touched_and_nothing_else_and_a_rollback_moves_it_back() {
    for seed in 0..150 {
        println!("seed {seed}");
        on_virtual_time(check_update(seed));
    }
}

async fn check_update(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let controller = CONTROLLERS[[0, 1, 0, 1, 0, 2][seed as usize % 6]];
    let (form, service) = (rng.choice(ecs_delta_tests::stack::FORMS).unwrap(), generate::service(&mut rng, controller));
    let world = World::in_process().with_shop();
    world.control(json!({ "Timing": { "start": 1, "healthy": 1, "drain": 1, "settle": 0, "hook": 1 } }));
    (2..=generate::REVISIONS).for_each(|revision| drop(world.register(&format!("app:{revision}"))));
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(service.clone()).await.ok();
    if controller == "CODE_DEPLOY" {
        world.add_group(json!({}));
    }
    if controller != "EXTERNAL" && rng.bool() {
        world.autoscale(5);
        let shipped = world.register("app:pipeline");
        world.start_pipeline(&shipped).unwrap();
        sleep(300.0).await;
    }
    let before = Meaning::of(&stack.read().await);
    let (edited, touched) = generate::edit(&mut rng, controller, &service);
    let answer = stack.update(generate::difference(&service, &edited)).await.ok();
    assert!(
        answer.calls.iter().all(|call| !call.write || call.error.is_none()),
        "the controller refused a field: {:?}",
        answer.writes()
    );

    let (previous, desired) = (Properties::parse(&service), Properties::parse(&edited));
    let after = Meaning::of(&stack.read().await);
    // A deployment pins the version that LATEST stood for.
    let same = |path: &str, a: &Value, b: &Value| {
        a == b || (path == "PlatformVersion" && [a, b].iter().all(|version| *version != "1.3.0"))
    };
    for path in ROWS.iter().filter(|row| row.source != Source::Nowhere).map(|row| row.path) {
        let moved = touched.contains(&path) || (path == "LaunchType" && touched.contains(&"CapacityProviderStrategy"));
        let expected = if moved { desired.meaning().get(path) } else { before.get(path) };
        assert!(
            same(path, after.get(path), expected),
            "{path} is {}, not {expected}, after an edit of {touched:?}",
            after.get(path)
        );
    }

    let revision = world.service()["currentServiceRevisions"][0]["arn"]
        .as_str()
        .map(|arn| world.call("DescribeServiceRevisions", json!({ "serviceRevisionArns": [arn] })));
    let live = Live::new(world.service()).with_revision(revision.unwrap_or_default()["serviceRevisions"][0].clone());
    let again = plan(&Situation::new(&previous, &desired, &live)).unwrap();
    assert!(again.writes.is_empty(), "planning again gives {:?}", again.writes);

    stack.roll_back().await.ok();
    let restored = Meaning::of(&stack.read().await);
    for path in ROWS.iter().map(|row| row.path) {
        assert!(
            same(path, restored.get(path), before.get(path)),
            "{path} is {} after the rollback, not {}",
            restored.get(path),
            before.get(path)
        );
    }
}

/// Every scalar with its path, lower-cased, as the API differs from templates only in case.
fn leaves(value: &Value, path: &str, found: &mut BTreeSet<(String, String)>) {
    match value {
        Value::Object(members) => {
            members.iter().for_each(|(name, member)| leaves(member, &format!("{path}.{}", name.to_lowercase()), found))
        }
        Value::Array(items) => items.iter().for_each(|item| leaves(item, path, found)),
        _ => drop(found.insert((
            path.replace("placementstrategies", "placementstrategy"),
            value.as_f64().map_or(value.to_string(), |number| number.to_string()),
        ))),
    }
}

fn schema_paths(shape: Shape, path: &str, found: &mut BTreeSet<String>) {
    match shape.kind() {
        Kind::Object => shape
            .members()
            .for_each(|(name, member)| schema_paths(member, &format!("{path}.{}", name.to_lowercase()), found)),
        Kind::List => schema_paths(shape.item(), path, found),
        _ => drop(found.insert(path.replace("placementstrategies", "placementstrategy"))),
    }
}

/// ECS lets no one service have everything, so there are three.
fn services_with_everything() -> [Value; 3] {
    let advanced = json!({
        "AlternateTargetGroupArn": GREEN,
        "ProductionListenerRule": "arn:live",
        "TestListenerRule": "arn:test",
    });
    let mut balancers = balancer(80);
    balancers[0]["AdvancedConfiguration"] = patched(&advanced, &json!({ "RoleArn": ROLE }));
    let fargate = patched(
        &rolling(),
        &json!({
            "LaunchType": null,
            "CapacityProviderStrategy": spot(3),
            "PlatformVersion": "1.4.0",
            "SchedulingStrategy": "REPLICA",
            "AvailabilityZoneRebalancing": "DISABLED",
            "DeploymentController": { "Type": "ECS" },
            "EnableECSManagedTags": true,
            "EnableExecuteCommand": false,
            "HealthCheckGracePeriodSeconds": 0,
            "PropagateTags": "SERVICE",
            "Tags": [{ "Key": "007", "Value": "1e3" }],
            "NetworkConfiguration": { "AwsvpcConfiguration": { "AssignPublicIp": "ENABLED" } },
            "LoadBalancers": balancers,
            "ServiceRegistries": [{
                "RegistryArn": "arn:registry",
                "Port": 80,
                "ContainerName": "app",
                "ContainerPort": 80,
            }],
            "ServiceConnectConfiguration": generate::service_connect(),
            "VolumeConfigurations": generate::volumes(10),
            "GatewayConnectors": generate::gateway(80),
            "VpcLatticeConfigurations": [{
                "RoleArn": ROLE,
                "TargetGroupArn": "arn:lattice",
                "PortName": "http",
                "AdvancedConfiguration": advanced,
            }],
            "Monitoring": { "MetricConfigurations": [{ "MetricNames": ["CPUUtilization"], "ResolutionSeconds": 20 }] },
            "DeploymentConfiguration": {
                "Strategy": "CANARY",
                "BakeTimeInMinutes": 0,
                "CanaryConfiguration": { "CanaryPercent": 12.5, "CanaryBakeTimeInMinutes": 0 },
                "MaximumPercent": 150,
                "MinimumHealthyPercent": 0,
                "Alarms": { "AlarmNames": ["errors"], "Enable": true, "Rollback": false },
                "DeploymentCircuitBreaker": {
                    "Enable": true,
                    "Rollback": false,
                    "ResetOnHealthyTask": false,
                    "ThresholdConfiguration": { "Type": "COUNT", "Value": 4 },
                },
                "LifecycleHooks": [{
                    "TargetType": "AWS_LAMBDA",
                    "HookTargetArn": "arn:hook",
                    "RoleArn": ROLE,
                    "LifecycleStages": ["POST_SCALE_UP"],
                    "HookDetails": { "Mode": "007" },
                    "TimeoutConfiguration": { "TimeoutInMinutes": 5, "Action": "CONTINUE" },
                }],
            },
        }),
    );
    let linear = patched(
        &blue_green(),
        &json!({
            "DeploymentConfiguration": {
                "Strategy": "LINEAR",
                "LinearConfiguration": { "StepPercent": 50, "StepBakeTimeInMinutes": 0 },
            },
        }),
    );
    let classic = patched(
        &rolling(),
        &json!({
            "LaunchType": "EC2",
            "NetworkConfiguration": null,
            "Role": ROLE,
            "LoadBalancers": [{ "LoadBalancerName": "classic", "ContainerName": "app", "ContainerPort": 80 }],
            "PlacementConstraints": [{ "Type": "memberOf", "Expression": "a == b" }],
            "PlacementStrategies": [{ "Type": "binpack", "Field": "MEMORY" }],
            "DeploymentConfiguration": {
                "EarlySuccessCriteria": {
                    "Enable": true,
                    "HealthyPercent": 100,
                    "SourceServiceRevisionCleanup": "DEFERRED",
                },
            },
        }),
    );
    [fargate, linear, classic]
}

both_forms!(
    async fn every_property_reaches_the_wire_and_comes_back_from_read(form: Form) {
        let mut missing = BTreeSet::new();
        for row in ROWS.iter().filter(|row| row.source != Source::Nowhere) {
            schema_paths(row.shape(), &format!(".{}", row.path.to_lowercase()), &mut missing);
        }
        for properties in services_with_everything() {
            let mut stack = Stack::new(&World::in_process().with_shop(), form, "shop");
            let answer = stack.create(properties.clone()).await.ok();
            let [mut written, mut sent, mut read] = [(); 3].map(|()| BTreeSet::new());
            leaves(&properties, "", &mut written);
            leaves(answer.input("CreateService"), "", &mut sent);
            leaves(&patched(&stack.read().await, &json!({ "Cluster": CLUSTER })), "", &mut read);
            assert_eq!(
                written.difference(&sent).collect::<Vec<_>>(),
                Vec::<&(String, String)>::new(),
                "lost on the way out"
            );
            assert_eq!(
                written.difference(&read).collect::<Vec<_>>(),
                Vec::<&(String, String)>::new(),
                "lost on the way back"
            );
            missing.retain(|path| !written.iter().any(|(set, _)| set == path || set.starts_with(&format!("{path}."))));
            if let Some(logs) =
                answer.input("CreateService").pointer("/serviceConnectConfiguration/logConfiguration/options")
            {
                assert_eq!(
                    *logs, properties["ServiceConnectConfiguration"]["LogConfiguration"]["Options"],
                    "free-form keys keep their case"
                );
            }
        }
        assert_eq!(missing, BTreeSet::new(), "properties that this test does not set");
    }
);
