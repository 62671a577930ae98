//! Keeps an upgrade from taking away the function or the type that services still need.

use super::arguments::Arguments;
use crate::account::change_set::{ChangeSet, word};
use crate::account::{Connection, all_pages, failure, pairs};
use crate::template::{CUSTOM_TYPE, REGISTRY_TYPE};
use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::Client;
use ecs_delta_handler::aws::Api;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::ResourceKind;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const MOST_NAMED: usize = 10;

/// The parameters tell what a user has asked for, and the change set what a new template brings with it.
pub async fn check(connection: &Connection, arguments: &Arguments<'_>, set: &ChangeSet) -> Result<()> {
    let Some(installed) = arguments.installed else { return Ok(()) };
    let change = |id: &str| set.changes.iter().find(|it| it.id == id);
    let turns_to = |forms| arguments.get("Forms") == forms && arguments.before("Forms") != Some(forms);
    let loses_function = turns_to("registry")
        || arguments.before("FunctionName") != Some(arguments.get("FunctionName"))
        || change("Function")
            .is_some_and(|it| it.action == "Remove" || matches!(it.replacement.as_str(), "True" | "Conditional"));
    let token = installed.token.as_deref().filter(|_| loses_function);
    // Every new package replaces the type's version, and the type stays.
    let loses_type = turns_to("custom") || change("TypeVersion").is_some_and(|it| it.action == "Remove");
    let lost = match (token.is_some(), loses_type) {
        (false, false) => return Ok(()),
        (true, false) => "replace or remove the function",
        (false, true) => "remove the registry type",
        (true, true) => "remove the registry type and replace the function",
    };
    let mut found = find(connection, token, loses_type)
        .await
        .with_context(|| format!("this would {lost}, and the stacks that may need it cannot be read"))?;
    if found.len() > MOST_NAMED {
        let more = found.split_off(MOST_NAMED).len();
        found.push(format!("{more} more"));
    }
    ensure!(
        found.is_empty(),
        "this would {lost}, without which these services can be neither updated nor deleted: {}. Keep Forms and \
         FunctionName as they are, or move the services first; another --stack with Forms=custom installs a second function",
        found.join(", ")
    );
    Ok(())
}

/// ListImports alone would miss a stack that has the token written out, or from a parameter.
async fn find(connection: &Connection, token: Option<&str>, of_type: bool) -> Result<Vec<String>> {
    let aws = &connection.aws;
    let exports = pairs(&all_pages(aws, Api::ListExports, json!({}), "Exports").await?, "Name", "Value");
    let mut stacks = Client::new(&connection.config).describe_stacks().into_paginator().items().send();
    let mut found = Vec::new();
    while let Some(stack) = stacks.try_next().await.map_err(failure)? {
        let (name, id) = (word(stack.stack_name()), word(stack.stack_id()));
        let input = json!({ "StackName": id });
        let mut resources = all_pages(aws, Api::ListStackResources, input, "StackResourceSummaries").await?;
        resources.retain(|it| it["ResourceStatus"] != "DELETE_COMPLETE");
        let is_asked = token.is_some() && resources.iter().any(is_custom_service);
        let template = if is_asked { connection.processed(&id, None).await? } else { Value::Null };
        for resource in &resources {
            let logical_id = resource["LogicalResourceId"].text();
            let needs = |token| may_be(&template["Resources"][logical_id], token, &template, &exports);
            if (of_type && resource["ResourceType"] == REGISTRY_TYPE)
                || (is_custom_service(resource) && token.is_some_and(needs))
            {
                found.push(format!("{logical_id} in {name}"));
            }
        }
    }
    Ok(found)
}

/// The handler serves any `Custom::` name, so the physical id tells too.
fn is_custom_service(summary: &Value) -> bool {
    let (kind, physical_id) = (summary["ResourceType"].text(), summary["PhysicalResourceId"].text());
    let is_custom = kind.starts_with("Custom::") || kind == "AWS::CloudFormation::CustomResource";
    kind == CUSTOM_TYPE || (is_custom && ResourceKind::of_arn(physical_id).is_some())
}

/// A token that cannot be worked out may be ours.
fn may_be(resource: &Value, token: &str, template: &Value, exports: &BTreeMap<String, String>) -> bool {
    let theirs = &resource["Properties"]["ServiceToken"];
    let imported = exports.get(theirs["Fn::ImportValue"].text()).map(String::as_str);
    match theirs.as_str().filter(|it| it.starts_with("arn:")).or(imported) {
        // It may name a version or an alias.
        Some(arn) => arn.strip_prefix(token).is_some_and(|rest| rest.is_empty() || rest.starts_with(':')),
        None => template["Resources"][theirs["Fn::GetAtt"][0].text()]["Type"] != "AWS::Lambda::Function",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_token_that_is_known_to_be_anothers_is_not_ours() {
        let ours = "arn:aws:lambda:eu-west-1:123456789012:function:ecs-delta";
        let exports = BTreeMap::from([("ours".into(), ours.into()), ("team".into(), format!("{ours}-team"))]);
        let template = json!({ "Resources": { "Own": { "Type": "AWS::Lambda::Function" }, "Child": {} } });
        let verdict =
            |token: Value| may_be(&json!({ "Properties": { "ServiceToken": token } }), ours, &template, &exports);
        for token in [
            json!(ours),
            json!(format!("{ours}:live")),
            json!({ "Fn::ImportValue": "ours" }),
            json!({ "Ref": "Token" }),
            json!("{{resolve:ssm:token}}"),
            json!({ "Fn::GetAtt": ["Child", "Outputs.Token"] }),
        ] {
            assert!(verdict(token.clone()), "{token}");
        }
        for token in [
            json!(format!("{ours}-team")),
            json!({ "Fn::ImportValue": "team" }),
            json!({ "Fn::GetAtt": ["Own", "Arn"] }),
        ] {
            assert!(!verdict(token.clone()), "{token}");
        }
    }
}
