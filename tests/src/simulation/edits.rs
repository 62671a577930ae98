//! The edits that stories make: some for every row of the policy table. Values come from small sets,
//! so that later edits also repeat and reverse earlier ones.

use super::field::Field;
use crate::fixtures::{CANARY, ROLE, network, patched, spot};
use crate::generate;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::schema::Kind;
use ecs_delta_handler::policy;
use serde_json::{Value, json};

pub const SECOND_CLUSTER: &str = "annex";
pub const TAG_KEY: &str = "team";

/// Merge patches for a template that is `properties` now.
pub fn patches(field: Field, properties: &Value) -> Vec<Value> {
    let configuration = |members: Value| json!({ "DeploymentConfiguration": members });
    let strategy = |name: &str, linear: Value, canary: Value| {
        configuration(json!({
            "Strategy": name, "BakeTimeInMinutes": (name != "ROLLING").then_some(1), "EarlySuccessCriteria": null,
            "LinearConfiguration": linear, "CanaryConfiguration": canary,
        }))
    };
    let linear = |step| strategy("LINEAR", json!({ "StepPercent": step, "StepBakeTimeInMinutes": 1 }), Value::Null);
    let canary =
        |share| strategy("CANARY", Value::Null, json!({ "CanaryPercent": share, "CanaryBakeTimeInMinutes": 1 }));
    let daemon = json!({ "SchedulingStrategy": "DAEMON", "DesiredCount": null, "ExternallyManaged": null });
    let on_ec2 = json!({ "LaunchType": "EC2", "CapacityProviderStrategy": null, "PlatformVersion": null });
    let renamed = |patch: Value| joined(&patch, &json!({ "ServiceName": "web2" }));
    match field.0.rsplit('.').next().unwrap() {
        "Cluster" => vec![json!({ "Cluster": SECOND_CLUSTER })],
        "ServiceName" => vec![renamed(json!({})), renamed(on_ec2)],
        "Role" => vec![renamed(json!({ "Role": ROLE })), json!({ "Role": ROLE })],
        "SchedulingStrategy" => vec![renamed(joined(&daemon, &on_ec2))],
        "LaunchType" => vec![json!({ "LaunchType": "FARGATE", "CapacityProviderStrategy": null })],
        "CapacityProviderStrategy" => {
            (1..=3).map(|weight| json!({ "LaunchType": null, "CapacityProviderStrategy": spot(weight) })).collect()
        }
        "Strategy" => {
            let plain = ["ROLLING", "BLUE_GREEN"].map(|name| strategy(name, Value::Null, Value::Null));
            plain.into_iter().chain([linear(50), canary(1)]).collect()
        }
        "LinearConfiguration" => vec![linear(40), linear(50)],
        "CanaryConfiguration" => vec![canary(1), canary(20)],
        "MaximumPercent" => [(json!(300), Value::Null), (json!(100), json!(0)), (Value::Null, Value::Null)]
            .map(|(most, least)| configuration(json!({ "MaximumPercent": most, "MinimumHealthyPercent": least })))
            .into(),
        _ => values(field, properties).into_iter().map(|value| replacing(properties, field.0, value)).collect(),
    }
}

/// Null is a deleted line.
fn values(field: Field, properties: &Value) -> Vec<Value> {
    let shape = policy::row(field.0).shape();
    let optional = |values: &[Value]| [&[Value::Null], values].concat();
    match field.0.rsplit('.').next().unwrap() {
        "DesiredCount" => (1..=3).map(Value::from).collect(),
        "AvailabilityZoneRebalancing" => shape.keyword("enum").items().into(),
        "MinimumHealthyPercent" => optional(&[json!(0)]),
        _ if shape.kind() == Kind::Boolean => optional(&[json!(true), json!(false)]),
        _ if shape.kind() == Kind::Integer => optional(&[json!(1), json!(2)]),
        _ if !shape.keyword("enum").is_null() => optional(shape.keyword("enum").items()),
        "DeploymentController" => {
            let known = shape.member("Type").unwrap().keyword("enum").items();
            known.iter().map(|name| json!({ "Type": name })).collect()
        }
        "NetworkConfiguration" => ["sg-a", "sg-b", "sg-c"].map(|group| network(&[group])).into(),
        "LoadBalancers" => {
            let first = properties["LoadBalancers"].items().first().cloned();
            let first = first.unwrap_or_else(|| crate::fixtures::balancer(80)[0].take());
            optional(&[80, 8080].map(|port| json!([patched(&first, &json!({ "ContainerPort": port }))])))
        }
        "Tags" => {
            let team = |value: &str| json!({ "Key": TAG_KEY, "Value": value });
            let many = |amount: usize| (1..amount).map(|key| json!({ "Key": format!("k{key}"), "Value": "x" }));
            let crowd = |amount, value| many(amount).chain([team(value)]).collect();
            let few = [json!([team("a")]), json!([team("b")])];
            optional(&[&few[..], &few, &[crowd(46, "a"), crowd(48, "b"), crowd(50, "a")]].concat())
        }
        "PlacementConstraints" => {
            optional(&[json!([{ "Type": "distinctInstance" }]), json!([{ "Type": "memberOf", "Expression": "a" }])])
        }
        "PlacementStrategies" => {
            let zones = json!({ "Type": "spread", "Field": "attribute:ecs.availability-zone" });
            let binpack = json!({ "Type": "binpack", "Field": "MEMORY" });
            optional(&[json!([zones]), json!([zones, binpack]), json!([binpack])])
        }
        "EarlySuccessCriteria" => optional(&[json!({ "Enable": true, "HealthyPercent": 100 })]),
        "CodeDeploy" => optional(&[json!({ "DeploymentConfigName": CANARY }), json!({ "CompleteOn": "SUCCEEDED" })]),
        "Rollout" => vec![json!({ "TimeoutMinutes": 45, "MaxFailedTasks": 3 })],
        "ExternallyManaged" => optional(&[json!(["DesiredCount"])]),
        _ => generate::values_of(field.0).unwrap_or_else(|| panic!("no story edits {}", field.0)),
    }
}

/// The merge patch that makes a line exactly `value`.
fn replacing(properties: &Value, path: &str, value: Value) -> Value {
    let mut patch = json!({});
    patch.put(path, generate::difference(properties.at(path), &value));
    patch
}

/// One merge patch after another.
pub fn joined(first: &Value, second: &Value) -> Value {
    let (Some(members), Some(later)) = (first.as_object(), second.as_object()) else { return second.clone() };
    let mut members = members.clone();
    members.extend(later.iter().map(|(name, member)| (name.clone(), joined(&first[name], member))));
    members.into()
}
