//! What a template's macros and includes are given, where they could make or change a service.

use crate::evaluate::Scope;
use crate::template::nested::{local_path, location_property};
use crate::template::{TASK_DEFINITION_TYPE, is_harmless_transform, is_service, one_or_many};
use ecs_delta_core::digest::digest;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

const KEY: &str = "Fn::Transform";

/// None for a stack that has no such transform.
pub fn inputs(scope: &Scope, stack: &str) -> Option<Value> {
    let template = scope.template_of(stack).filter(|template| template.has_macros())?;
    let is_known = |resource: &Value| ["AWS::", "Custom::"].iter().any(|it| resource["Type"].text().starts_with(it));
    let matters = |it: &&Value| {
        is_service(it) || it["Type"] == TASK_DEFINITION_TYPE || location_property(it).is_some() || !is_known(it)
    };
    let resources = || template.value["Resources"].as_object().into_iter().flat_map(|resources| resources.values());
    let sections = ["Parameters", "Mappings", "Conditions", "Outputs"].map(|name| &template.value[name]);
    let mut calls: Vec<&Value> = sections.into_iter().chain(resources().filter(matters)).flat_map(calls_in).collect();
    calls.extend([&template.value, &template.value["Resources"]].into_iter().filter_map(|it| it.get(KEY)));
    calls.extend(one_or_many(&template.value["Transform"]).iter().filter(|it| !is_harmless_transform(it)));
    // A macro turns resources of its own types into others.
    let foreign = resources().filter(|it| !is_known(it) && !is_service(it));
    let content = |call: &&Value| {
        let path = template.source.path().with_file_name(local_path(&call["Parameters"]["Location"])?);
        Some(digest(&[&String::from_utf8_lossy(&std::fs::read(path).ok()?)], 32))
    };
    let parameters = template.parameter_names().map(|name| json!({ "Ref": name }));
    let given: Value = calls.iter().copied().chain(foreign).cloned().chain(parameters).collect();
    let files: Vec<_> = calls.iter().filter_map(content).collect();
    (!calls.is_empty()).then(|| json!([scope.in_stack(stack, || scope.evaluate(&given)), files]))
}

fn calls_in(value: &Value) -> Vec<&Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    value.get(KEY).into_iter().chain(members.chain(value.items()).flat_map(calls_in)).collect()
}
