//! Seeded services, edits and respellings, over every property.

use crate::fixtures::{self, CLUSTER, ECS, ROLE, balancer, network, patched, spot, td};
use ecs_delta_handler::json::JsonExt;
use fastrand::Rng;
use serde_json::{Value, json};

pub const CONTROLLERS: [&str; 3] = ["ECS", "CODE_DEPLOY", "EXTERNAL"];
/// The revisions of `web` that generated services may name.
pub const REVISIONS: i64 = 3;

pub fn service_connect() -> Value {
    json!({
        "Enabled": true,
        "Namespace": "shop.local",
        "Services": [{
            "PortName": "http",
            "DiscoveryName": "web",
            "IngressPortOverride": 8081,
            "Timeout": { "IdleTimeoutSeconds": 30, "PerRequestTimeoutSeconds": 10 },
            "Tls": {
                "IssuerCertificateAuthority": { "AwsPcaAuthorityArn": "arn:authority" },
                "KmsKey": "key", "RoleArn": ROLE,
            },
            "ClientAliases": [{
                "Port": 80, "DnsName": "web",
                "TestTrafficRules": { "Header": { "Name": "x-test", "Value": { "Exact": "007" } } },
            }],
        }],
        "LogConfiguration": {
            "LogDriver": "splunk",
            "Options": { "Splunk-Token": "log-driver-token-42", "retries": "007" },
            "SecretOptions": [{ "Name": "token", "ValueFrom": "arn:secret" }],
        },
        "AccessLogConfiguration": { "Format": "JSON", "IncludeQueryParameters": "ENABLED" },
        "ContainerConfigurations": [{ "LogLevel": "debug" }],
    })
}

pub fn volumes(size: i64) -> Value {
    json!([{ "Name": "data", "ManagedEBSVolume": {
        "RoleArn": ROLE, "Encrypted": true, "KmsKeyId": "key", "VolumeType": "gp3", "SizeInGiB": size,
        "SnapshotId": "snap-1", "VolumeInitializationRate": 100, "Iops": 3000, "Throughput": 125,
        "FilesystemType": "ext4",
        "TagSpecifications": [{
            "ResourceType": "volume", "PropagateTags": "SERVICE", "Tags": [{ "Key": "tier", "Value": "007" }],
        }],
    }}])
}

pub fn gateway(port: i64) -> Value {
    json!([{
        "PortName": "http",
        "Filters": { "AccessTypes": ["PRIVATE", "PUBLIC"] },
        "DeregistrationDelay": { "TimeoutSeconds": 30 },
        "HealthCheck": {
            "HealthCheckProtocol": "HTTP", "HealthCheckPort": port, "HealthCheckPath": "/up",
            "HealthCheckTimeoutSeconds": 5, "HealthCheckIntervalSeconds": 10, "HealthyThresholdCount": 2,
            "UnhealthyThresholdCount": 3, "Matcher": { "HttpCode": "200", "GrpcCode": "0" },
        },
    }])
}

/// The values that a property may take under a controller; null is a deleted line.
fn choices(controller: &str) -> Vec<(&'static str, Vec<Value>)> {
    let tags = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(key, value)| json!({ "Key": key, "Value": value })).collect::<Value>()
    };
    let mut all = vec![
        ("DesiredCount", vec![json!(0), json!(1), json!(3)]),
        ("Tags", vec![Value::Null, tags(&[("team", "007"), ("tier", "true")]), tags(&[("team", "b"), ("empty", "")])]),
        ("HealthCheckGracePeriodSeconds", vec![Value::Null, json!(30), json!(90)]),
        ("EnableECSManagedTags", vec![Value::Null, json!(true)]),
        ("PropagateTags", vec![Value::Null, json!("SERVICE"), json!("TASK_DEFINITION")]),
    ];
    if controller != "EXTERNAL" {
        let public =
            patched(&network(&["sg-b", "sg-a"]), &json!({ "AwsvpcConfiguration": { "AssignPublicIp": "ENABLED" } }));
        all.extend([
            ("TaskDefinition", (1..=REVISIONS).map(|revision| td(revision).into()).collect()),
            ("NetworkConfiguration", vec![network(&["sg-a"]), network(&["sg-a", "sg-c"]), public]),
            ("PlatformVersion", vec![Value::Null, json!("1.3.0")]),
            ("CapacityProviderStrategy", vec![spot(1), spot(3)]),
            ("EnableExecuteCommand", vec![Value::Null, json!(true)]),
            ("AvailabilityZoneRebalancing", vec![json!("ENABLED"), json!("DISABLED")]),
            ("DeploymentConfiguration.MaximumPercent", vec![Value::Null, json!(300)]),
            ("DeploymentConfiguration.MinimumHealthyPercent", vec![Value::Null, json!(50)]),
        ]);
    }
    if controller == "CODE_DEPLOY" {
        all.push(("LoadBalancers", vec![balancer(80), balancer(8080)]));
    }
    if controller == "ECS" {
        let breaker = json!({ "Enable": true, "Rollback": true });
        let tuned = patched(
            &breaker,
            &json!({ "ResetOnHealthyTask": false, "ThresholdConfiguration": { "Type": "COUNT", "Value": 7 } }),
        );
        let hook = json!([{
            "HookTargetArn": "arn:hook", "RoleArn": ROLE, "LifecycleStages": ["PRE_SCALE_UP", "POST_SCALE_UP"],
            "HookDetails": { "Mode": "007" },
        }]);
        let fast = json!({ "MetricConfigurations": [{ "MetricNames": ["CPUUtilization"], "ResolutionSeconds": 20 }] });
        all.extend([
            ("LoadBalancers", vec![Value::Null, balancer(80), balancer(8080)]),
            ("ServiceRegistries", vec![Value::Null, json!([{ "RegistryArn": "arn:registry", "Port": 80 }])]),
            ("DeploymentConfiguration.DeploymentCircuitBreaker", vec![Value::Null, breaker, tuned]),
            (
                "DeploymentConfiguration.Alarms",
                vec![Value::Null, json!({ "AlarmNames": ["errors", "latency"], "Enable": true, "Rollback": true })],
            ),
            ("DeploymentConfiguration.LifecycleHooks", vec![Value::Null, hook]),
            (
                "ServiceConnectConfiguration",
                vec![Value::Null, service_connect(), json!({ "Enabled": true, "Namespace": "shop.local" })],
            ),
            ("VolumeConfigurations", vec![Value::Null, volumes(10), volumes(20)]),
            (
                "VpcLatticeConfigurations",
                vec![Value::Null, json!([{ "RoleArn": ROLE, "TargetGroupArn": "arn:lattice", "PortName": "http" }])],
            ),
            ("GatewayConnectors", vec![Value::Null, gateway(80), gateway(8080)]),
            ("Monitoring", vec![Value::Null, fast]),
        ]);
    }
    all
}

/// Sample values of a property under the ECS controller.
pub fn values_of(path: &str) -> Option<Vec<Value>> {
    choices("ECS").into_iter().find(|(known, _)| *known == path).map(|(_, values)| values)
}

fn set(properties: &mut Value, path: &str, value: Value) {
    properties.put(path, value);
    if path == "CapacityProviderStrategy" {
        properties.remove_key("LaunchType");
    }
    *properties = patched(&Value::Null, properties);
}

pub fn service(rng: &mut Rng, controller: &str) -> Value {
    let mut properties = match controller {
        "CODE_DEPLOY" => fixtures::code_deploy(),
        "EXTERNAL" => {
            let controller = json!({ "Type": "EXTERNAL" });
            json!({ "Cluster": CLUSTER, "ServiceName": fixtures::SERVICE, "DeploymentController": controller })
        }
        _ => fixtures::rolling(),
    };
    for (path, values) in choices(controller) {
        if rng.bool() {
            set(&mut properties, path, rng.choice(values).unwrap());
        }
    }
    properties
}

/// New properties, and the paths whose value is another one now.
pub fn edit(rng: &mut Rng, controller: &str, properties: &Value) -> (Value, Vec<&'static str>) {
    let mut edited = properties.clone();
    let mut paths = Vec::new();
    let amount = rng.usize(1..=4);
    for (path, values) in rng.choose_multiple(choices(controller), amount) {
        let others: Vec<Value> = values.into_iter().filter(|value| value != properties.at(path)).collect();
        set(&mut edited, path, rng.choice(others).unwrap());
        paths.push(path);
    }
    (edited, paths)
}

/// The merge patch that turns one set of properties into another.
pub fn difference(from: &Value, to: &Value) -> Value {
    let (Some(old), Some(new)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let names = old.keys().chain(new.keys()).filter(|name| from[name] != to[name]);
    names.map(|name| (name.clone(), difference(&from[name], &to[name]))).collect()
}

/// The same meaning in other words: defaults written out, other orders, names for ARNs, text for numbers.
pub fn respell(rng: &mut Rng, properties: &Value) -> Value {
    let mut respelt = properties.clone();
    let defaults = [
        ("SchedulingStrategy", json!("REPLICA")),
        ("DeploymentController.Type", json!("ECS")),
        ("PlatformVersion", json!("LATEST")),
        ("HealthCheckGracePeriodSeconds", json!(0)),
        ("EnableExecuteCommand", json!(false)),
        ("EnableECSManagedTags", json!(false)),
        ("PropagateTags", json!("NONE")),
        ("Tags", json!([])),
        ("PlacementConstraints", json!([])),
        ("PlacementStrategies", json!([])),
        ("LoadBalancers", json!([])),
        ("ServiceRegistries", json!([])),
        ("CapacityProviderStrategy", json!([])),
        ("VolumeConfigurations", json!([])),
        ("ServiceConnectConfiguration", json!({ "Enabled": false })),
        ("ForceNewDeployment", json!({ "EnableForceNewDeployment": false, "ForceNewDeploymentNonce": "9" })),
        ("DeploymentConfiguration.MaximumPercent", json!(200)),
        ("DeploymentConfiguration.MinimumHealthyPercent", json!(100)),
        ("DeploymentConfiguration.Strategy", json!("ROLLING")),
        ("DeploymentConfiguration.DeploymentCircuitBreaker", json!({ "Enable": false, "Rollback": false })),
        ("DeploymentConfiguration.Alarms", json!({ "AlarmNames": [], "Enable": false, "Rollback": false })),
        (
            "Monitoring",
            json!({ "MetricConfigurations": [{ "MetricNames": ["MemoryUtilization"], "ResolutionSeconds": 60 }] }),
        ),
    ];
    for (path, default) in defaults {
        if respelt.at(path).is_null() && rng.bool() {
            respelt.put(path, default);
        }
    }
    if rng.bool() {
        respelt["Cluster"] = format!("{ECS}:cluster/{CLUSTER}").into();
    }
    if let Some((_, short)) = properties["TaskDefinition"].text().split_once('/').filter(|_| rng.bool()) {
        respelt["TaskDefinition"] = short.into();
    }
    shuffle(rng, &mut respelt);
    respelt
}

fn shuffle(rng: &mut Rng, value: &mut Value) {
    match value {
        Value::Array(items) => {
            rng.shuffle(items);
            items.iter_mut().for_each(|item| shuffle(rng, item));
        }
        Value::Object(members) => {
            for (name, member) in members {
                match name.as_str() {
                    "HookDetails" => *member = member.to_string().into(),
                    _ => shuffle(rng, member),
                }
            }
        }
        Value::Bool(_) | Value::Number(_) if rng.bool() => *value = value.to_string().into(),
        _ => {}
    }
}
