//! What the new template says of a service's task definition, and of the things that a task needs.

use super::subject::Declared;
use crate::evaluate::Scope;
use crate::evaluate::replacement::Edit;
use crate::template::TASK_DEFINITION_TYPE as TYPE;
use ecs_delta_handler::arn::is_bare_family;
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The types that pre-flight asks about, each with the property that names it.
const NAMED_BY: [(&str, &str); 4] = [
    ("AWS::ECR::Repository", "RepositoryName"),
    ("AWS::Logs::LogGroup", "LogGroupName"),
    ("AWS::SSM::Parameter", "Name"),
    ("AWS::SecretsManager::Secret", "Name"),
];

/// The properties of the resource that the service's TaskDefinition refers to.
pub fn of_service(scope: &Scope, service: &Declared) -> Option<Value> {
    let mut definition = scope.properties(&scope.origin(&service.raw["TaskDefinition"], TYPE)?);
    scope.hide_dynamic_references(&mut definition);
    Some(definition)
}

/// That resource's id, if its old revisions are deregistered under a service that keeps its live images.
pub fn unretained(scope: &Scope, service: &Declared) -> Option<String> {
    let id = scope.origin(&service.raw["TaskDefinition"], TYPE).filter(|_| service.properties().keeps_images())?;
    (scope.evaluate_beside(&id, &scope.resource(&id)["UpdateReplacePolicy"]) != "Retain").then_some(id)
}

pub fn in_api_spelling(value: Value) -> Value {
    let lowered = |name: String| {
        name.chars().take(1).flat_map(char::to_lowercase).chain(name.chars().skip(1)).collect::<String>()
    };
    match value {
        Value::Object(members) => members.into_iter().map(|(name, it)| (lowered(name), in_api_spelling(it))).collect(),
        Value::Array(items) => items.into_iter().map(in_api_spelling).collect(),
        scalar => scalar,
    }
}

/// The family that a service names without a revision.
pub fn bare_family(service: &Declared) -> Option<&str> {
    service.raw["TaskDefinition"].some_text().filter(|named| is_bare_family(named) && !named.contains("${"))
}

/// The resources that register a new revision, by family.
pub fn revising(edit: &Edit) -> BTreeMap<String, String> {
    let revised = |id: String| {
        let new = edit.in_after(|scope| scope.properties(&id));
        (new != edit.before.properties(&id)).then(|| (new["Family"].text().into(), id))
    };
    edit.after().all_resources(|_, resource| resource["Type"] == TYPE).into_iter().filter_map(revised).collect()
}

/// The names of what the templates declare themselves, and so may not exist until they are deployed.
pub fn declared_names(edit: &Edit) -> BTreeSet<String> {
    let of_kind = |(kind, property): &(&str, &'static str)| {
        let property = *property;
        let ids = edit.after().all_resources(|_, resource| resource["Type"] == *kind).into_iter();
        ids.filter_map(move |id| edit.in_after(|scope| scope.properties(&id))[property].some_text().map(String::from))
    };
    NAMED_BY.iter().flat_map(of_kind).collect()
}
