//! How far a stack has come, read from the templates that CloudFormation holds.

use super::index::Index;
use super::references::NAME_SUFFIX;
use super::steps::IMPORT;
use crate::account::Stack;
use crate::evaluate::symbols::has_token;
use crate::template::Template;
use crate::template::deployed::{is_same, packaged};
use crate::template::nested::{Child, join_id, location_property, split_id};
use anyhow::{Result, bail};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// The template of each stack that takes part, by its path.
pub type State = BTreeMap<String, Value>;

pub struct Position {
    /// How many steps are deployed.
    pub done: usize,
    /// The stack that the next step is deployed to. Only an import goes to a nested one.
    pub target: String,
}

/// Of steps that look alike, the latest counts as deployed.
pub fn find(states: &[State], index: &Index, stack: &Stack) -> Result<Position> {
    let mut found = Vec::new();
    for state in states {
        let of_stack = |(path, local): (&String, &Value)| {
            Ok((path.clone(), deployed(stack, path)?.map(|it| differences(path, local, &it.value)).unwrap_or_default()))
        };
        found.push(state.iter().map(of_stack).collect::<Result<BTreeMap<_, _>>>()?);
    }
    // CloudFormation need not store a template that changes nothing, so such a stack may never show a step.
    for path in states.iter().take(1).flat_map(State::keys).filter(|path| is_dormant(index, stack, path)) {
        if found.iter().any(|it| it[path].is_empty()) {
            found.iter_mut().for_each(|it| drop(it.insert(path.clone(), Vec::new())));
        }
    }
    for done in (0..states.len()).rev() {
        let imported = found.get(done + 1).filter(|_| index.steps[done].name == IMPORT);
        let is_imported = |path: &String| imported.is_some_and(|it| it[path].is_empty());
        if found[done].iter().all(|(path, differences)| differences.is_empty() || is_imported(path)) {
            let target = found[done].keys().find(|path| imported.is_some() && !is_imported(path));
            return Ok(Position { done, target: target.cloned().unwrap_or_default() });
        }
    }
    let nearest = found.into_iter().map(|it| it.into_values().flatten().collect::<Vec<_>>()).min_by_key(Vec::len);
    bail!("in the stack {}, {}", stack.name, nearest.unwrap_or_default().join("; "))
}

/// Whether conditions leave out every moving service in this stack, and in those inside it.
fn is_dormant(index: &Index, stack: &Stack, path: &str) -> bool {
    let is_inside = |service: &str| service.starts_with(&join_id(path, ""));
    let is_deployed = |service: &String| has_token(service) || stack.physical_ids.contains_key(service);
    let mut carried = index.steps.iter().flat_map(|step| &step.parameters).filter(|it| is_inside(&it.service));
    !index.services.iter().chain(&index.adopters).any(|service| is_inside(service) && is_deployed(service))
        && !carried.any(|it| stack.arguments.get(&it.parameter).is_some_and(|value| value.as_deref() != Some("")))
}

/// None for a nested stack that a condition leaves out.
pub fn deployed<'a>(stack: &'a Stack, path: &str) -> Result<Option<&'a Template>> {
    let (parent, id) = split_id(path);
    if path.is_empty() {
        return Ok(Some(&stack.template));
    }
    match deployed(stack, parent)?.and_then(|parent| parent.children.by_id.get(id)) {
        Some(Child::Unread(reason)) => bail!("{path}: {reason}"),
        child => Ok(child.and_then(Child::template)),
    }
}

fn differences(stack: &str, local: &Value, deployed: &Value) -> Vec<String> {
    let [local, deployed] = [packaged(local, deployed), deployed.clone()].map(without_live_names);
    let names = |a: &Value, b: &Value| -> BTreeSet<String> {
        [a, b].into_iter().flat_map(Value::as_object).flat_map(|members| members.keys().cloned()).collect()
    };
    let mut found = Vec::new();
    for section in names(&local, &deployed) {
        let (these, those) = (&local[&section], &deployed[&section]);
        let members = names(these, those);
        let is_mapping = [these, those].iter().all(|it| it.is_object() || it.is_null());
        let whole = (!is_mapping).then(|| (section.clone(), these, those));
        let label = |name: &String| if section == "Resources" { name.clone() } else { format!("{section}.{name}") };
        let parts = members.iter().filter(|_| is_mapping).map(|name| (label(name), &these[name], &those[name]));
        found.extend(parts.chain(whole).filter(|(_, this, that)| !is_same(this, that)).map(|(name, this, that)| {
            let how = match () {
                () if this.is_null() => "is deployed, and not in the template",
                () if that.is_null() => "is in the template, and not deployed",
                () => "differs from the template",
            };
            format!("{} {how}", join_id(stack, &name))
        }));
    }
    found
}

/// The adoption has a generated name written out with `--stack`, and takes it as a parameter without.
fn without_live_names(mut template: Value) -> Value {
    let strip = |holder: &mut Value| {
        if let Some(parameters) = holder.get_mut("Parameters").and_then(Value::as_object_mut) {
            parameters.retain(|name, _| !name.ends_with(NAME_SUFFIX));
            parameters.is_empty().then(|| holder.remove_key("Parameters"));
        }
    };
    strip(&mut template);
    let mut pending: Vec<&mut Value> = template.get_mut("Resources").into_iter().collect();
    while let Some(resources) = pending.pop() {
        for resource in resources.as_object_mut().into_iter().flat_map(|members| members.values_mut()) {
            if resource.is_array() {
                pending.extend(resource.get_mut(2));
            } else if resource["Properties"]["AdoptExisting"] == true {
                resource["Properties"].remove_key("ServiceName");
            } else if location_property(resource).is_some() {
                resource.get_mut("Properties").map(strip);
            }
        }
    }
    template
}
