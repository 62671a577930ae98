//! The roles that ecs-delta has to pass to ECS once it releases a service.

use crate::evaluate::Scope;
use crate::evaluate::symbols::is_unknown;
use crate::template::TASK_DEFINITION_TYPE;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const ROLE_TYPE: &str = "AWS::IAM::Role";
const ROLE_MEMBERS: [&str; 4] = ["Role", "RoleArn", "ExecutionRoleArn", "TaskRoleArn"];

/// Each by its ARN, where that is known. `services` are paths.
pub fn to_pass(scope: &Scope, services: impl Iterator<Item = String>) -> BTreeSet<String> {
    let mut roles = BTreeSet::new();
    for service in services.filter(|service| scope.presence(service) != false).map(|id| scope.properties(&id)) {
        let named = &service["TaskDefinition"];
        let definition = scope.origin(named, TASK_DEFINITION_TYPE).map(|id| scope.properties(&id));
        let outside = named.some_text().filter(|_| definition.is_none());
        roles.extend(outside.map(|named| format!("the task and execution roles of {named}")));
        let values = [&service].into_iter().chain(&definition).flat_map(role_values);
        roles.extend(values.map(|value| described(scope, value)));
    }
    roles
}

fn role_values(value: &Value) -> Vec<&Value> {
    let members = value.as_object().into_iter().flatten();
    let own = members.clone().filter(|(name, it)| ROLE_MEMBERS.contains(&name.as_str()) && it.some_text().is_some());
    let inner = members.map(|(_, it)| it).chain(value.items()).flat_map(role_values);
    own.map(|(_, it)| it).chain(inner).collect()
}

fn described(scope: &Scope, value: &Value) -> String {
    let Some(id) = scope.origin(value, ROLE_TYPE) else { return value.text().into() };
    let role = scope.properties(&id);
    let name = scope.context.physical_ids.get(&id).map(String::as_str).or(role["RoleName"].some_text());
    let account = scope.evaluate(&json!({ "Fn::Sub": "arn:${AWS::Partition}:iam::${AWS::AccountId}:role" }));
    match name.filter(|_| !is_unknown(&role["Path"])) {
        Some(name) => format!("{}{}{name}", account.text(), role["Path"].some_text().unwrap_or("/")),
        None => format!("the role {id}, whose ARN --stack shows"),
    }
}
