//! One normaliser for templates and live services, so that equal meaning is equal JSON.
//!
//! A meaning is itself a valid spelling, so it can be sent.

use super::routing;
use super::row::Row;
use super::table::{self, ROWS, rows_of};
use crate::arn::name_of;
use crate::json::JsonExt;
use crate::model::schema::{Kind, Shape};
use crate::model::{ResourceKind, document, is_symbolic};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Nested members whose default is known: the row, the member, and the default as JSON.
const NESTED_DEFAULTS: [(&str, &str, &str); 9] = [
    ("NetworkConfiguration", "AssignPublicIp", r#""DISABLED""#),
    ("CapacityProviderStrategy", "Base", "0"),
    ("CapacityProviderStrategy", "Weight", "0"),
    (BREAKER, "ResetOnHealthyTask", "true"),
    (BREAKER, "ThresholdConfiguration", r#"{"Type":"BOUNDED_PERCENT","Value":50}"#),
    (HOOKS, "TargetType", r#""AWS_LAMBDA""#),
    (HOOKS, "TimeoutInMinutes", "1440"),
    (HOOKS, "Action", r#""ROLLBACK""#),
    ("ServiceConnectConfiguration", "IncludeQueryParameters", r#""DISABLED""#),
];
const BREAKER: &str = "DeploymentConfiguration.DeploymentCircuitBreaker";
const HOOKS: &str = "DeploymentConfiguration.LifecycleHooks";

/// A value for each row, in the table's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Meaning(ResourceKind, Vec<Value>);

impl Meaning {
    /// `values` are typed properties in a template's spelling.
    pub fn of(values: &Value) -> Self {
        Self::of_kind(ResourceKind::Service, values)
    }

    pub fn of_kind(kind: ResourceKind, values: &Value) -> Self {
        let of_row = |row: &Row| match kind {
            ResourceKind::Service => meaning(row, values),
            _ => tidy(row.path, row.shape(), &routing::respelt(row.path, &values[row.path])),
        };
        Self(kind, rows_of(kind).iter().map(of_row).collect())
    }

    pub fn get(&self, path: &str) -> &Value {
        rows_of(self.0).iter().position(|row| row.path == path).map_or(&Value::Null, |index| &self.1[index])
    }

    pub fn is_default(&self, path: &str) -> bool {
        *self.get(path) == table::row(path).default()
    }

    /// The optional members of a row and their defaults.
    pub fn nested_defaults(path: &str) -> impl Iterator<Item = (&'static str, Value)> {
        let ours = NESTED_DEFAULTS.iter().filter(move |(row, ..)| *row == path);
        ours.map(|(_, member, default)| (*member, serde_json::from_str(default).unwrap_or_default()))
    }
}

/// The properties in use that only the ECS controller supports.
pub fn needing_ecs_controller(meaning: &Meaning) -> impl Iterator<Item = &'static str> {
    ROWS.iter().filter(|row| row.needs_ecs && !meaning.is_default(row.path)).map(|row| row.path)
}

fn meaning(row: &Row, values: &Value) -> Value {
    let given = values.at(row.path);
    if is_symbolic(given) && !given.text().starts_with("arn:") {
        return given.clone();
    }
    let mut value = if given.is_null() { Value::Null } else { tidy(row.path, row.shape(), given) };
    let daemon = || values["SchedulingStrategy"] == "DAEMON";
    let strategy = || values["DeploymentConfiguration"]["Strategy"].some_text().unwrap_or("ROLLING");
    let name = row.path.rsplit('.').next().unwrap_or(row.path);
    match name {
        "Cluster" | "TaskDefinition" | "Role" => {
            // The service-linked role is what no role means.
            let name = value.some_text().map(name_of).filter(|name| *name != "AWSServiceRoleForECS");
            value = name.into();
        }
        "MaximumPercent" if daemon() && value.is_null() => value = 100.into(),
        "MinimumHealthyPercent" if daemon() && value.is_null() => value = 0.into(),
        "BakeTimeInMinutes" if strategy() != "ROLLING" && value.is_null() => value = 15.into(),
        "LinearConfiguration" => {
            value =
                for_strategy(strategy() == "LINEAR", &value, json!({"StepPercent": 10.0, "StepBakeTimeInMinutes": 6}));
        }
        "CanaryConfiguration" => {
            value = for_strategy(
                strategy() == "CANARY",
                &value,
                json!({"CanaryPercent": 5.0, "CanaryBakeTimeInMinutes": 10}),
            );
        }
        "DeploymentCircuitBreaker" | "Alarms" | "EarlySuccessCriteria" if is_off(&value["Enable"]) => {
            value = Value::Null
        }
        "ServiceConnectConfiguration" if is_off(&value["Enabled"]) => value = Value::Null,
        "ForceNewDeployment" if is_off(&value["EnableForceNewDeployment"]) => value = Value::Null,
        "AdoptExisting" if is_off(&value) => value = Value::Null,
        "Monitoring" if !value.is_null() => value = monitoring(&value),
        _ => {}
    }
    if value.is_null() { row.default() } else { value }
}

fn is_off(switch: &Value) -> bool {
    switch.is_null() || switch == false
}

/// Drops what is blank or default, sorts sets, and spells names one way. Null if nothing is left.
fn tidy(row: &str, shape: Shape, value: &Value) -> Value {
    let tidied = match (shape.kind(), value) {
        (Kind::Object, Value::Object(members)) => members
            .iter()
            .filter_map(|(name, value)| {
                if routing::MEANT_WHEN_EMPTY.contains(&name.as_str()) {
                    return Some((name.clone(), value.clone()));
                }
                let value = respell(row, name, tidy(row, shape.member(name)?, value));
                let default = Meaning::nested_defaults(row).any(|(member, default)| member == name && default == value);
                (!value.is_null() && !default).then(|| (name.clone(), value))
            })
            .collect(),
        (Kind::List, Value::Array(items)) => {
            let mut items: Vec<_> = items.iter().map(|item| tidy(row, shape.item(), item)).collect();
            items.retain(|item| !item.is_null());
            if !shape.is_ordered() {
                items.sort_by_cached_key(Value::to_string);
                items.dedup();
            }
            items.into()
        }
        (Kind::Document, _) => document(value).unwrap_or_else(|| value.clone()),
        _ => value.clone(),
    };
    if tidied.is_blank() { Value::Null } else { tidied }
}

fn respell(row: &str, member: &str, value: Value) -> Value {
    match (row, member, value.some_text()) {
        ("CapacityProviderStrategy", "CapacityProvider", Some(provider)) => name_of(provider).into(),
        ("PlacementStrategies", "Field", Some("host")) => "instanceId".into(),
        ("PlacementStrategies", "Field", Some(field))
            if ["cpu", "memory", "gpu"].iter().any(|resource| field.eq_ignore_ascii_case(resource)) =>
        {
            field.to_uppercase().into()
        }
        _ => value,
    }
}

/// A strategy's own block counts under that strategy alone, with its gaps filled.
fn for_strategy(chosen: bool, given: &Value, mut defaults: Value) -> Value {
    if !chosen {
        return Value::Null;
    }
    for (name, value) in given.as_object().into_iter().flatten() {
        defaults[name] = value.clone();
    }
    defaults
}

/// Each metric's resolution, however the template grouped them.
fn monitoring(given: &Value) -> Value {
    let groups = given["MetricConfigurations"].items();
    if given.to_string().contains("${") {
        return given.clone();
    }
    let mut by_resolution = BTreeMap::<i64, Vec<&str>>::new();
    for metric in ["CPUUtilization", "MemoryUtilization"] {
        let group = groups.iter().find(|group| group["MetricNames"].items().iter().any(|name| name == metric));
        by_resolution.entry(group.map_or(60, |group| group["ResolutionSeconds"].int())).or_default().push(metric);
    }
    let groups =
        by_resolution.iter().map(|(seconds, names)| json!({"MetricNames": names, "ResolutionSeconds": seconds}));
    json!({ "MetricConfigurations": groups.collect::<Value>() })
}
