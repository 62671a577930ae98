//! CloudFormation, as far as describing a stack and its resources goes.

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::world::World;

const CHANGE_SET_OF: &str = "change-set-of-";

/// CloudFormation's DescribeStacks, answered from what the `Stack` command staged.
pub fn describe_stacks(world: &World, input: &Value) -> Result<Value> {
    let name = input.text("StackName");
    let wanted = |stack: &&Value| name.is_empty() || stack["StackId"] == name || stack["StackName"] == name;
    let mut stacks: Vec<_> = world.env.knobs.stacks.values().filter(wanted).cloned().collect();
    for stack in stacks.iter_mut().filter(|stack| world.env.knobs.change_sets.contains_key(stack.text("StackId"))) {
        stack["ChangeSetId"] = format!("{CHANGE_SET_OF}{}", stack.text("StackId")).into();
    }
    if stacks.is_empty() && !name.is_empty() {
        return Err(ApiError::new("ValidationError", format!("Stack with id {name} does not exist")));
    }
    Ok(json!({"Stacks": stacks}))
}

/// By a physical id, it gives every resource of one stack that holds it (API model). No source says which stack.
pub fn describe_stack_resources(world: &World, input: &Value) -> Result<Value> {
    let (_, (resources, _)) = find_contents(world, input)?;
    Ok(json!({"StackResources": resources}))
}

pub fn list_stack_resources(world: &World, input: &Value) -> Result<Value> {
    let (_, (resources, _)) = find_contents(world, input)?;
    Ok(json!({"StackResourceSummaries": resources}))
}

pub fn get_template(world: &World, input: &Value) -> Result<Value> {
    let (_, (_, template)) = find_contents(world, input)?;
    Ok(json!({"TemplateBody": template}))
}

/// `PolicyAction` says what becomes of a removed resource (API model). A page has one change here, to exercise paging.
pub fn describe_change_set(world: &World, input: &Value) -> Result<Value> {
    let name = input.text("ChangeSetName");
    let found = name.strip_prefix(CHANGE_SET_OF).and_then(|stack| world.env.knobs.change_sets.get(stack));
    let (execution, changes) =
        found.ok_or_else(|| ApiError::new("ChangeSetNotFound", format!("ChangeSet [{name}] does not exist")))?;
    let index: usize = input.text("NextToken").parse().unwrap_or_default();
    let mut page = json!({"ExecutionStatus": execution, "Changes": Vec::from_iter(changes.get(index))});
    if index + 1 < changes.len() {
        page["NextToken"] = (index + 1).to_string().into();
    }
    Ok(page)
}

fn find_contents<'a>(world: &'a World, input: &Value) -> Result<(&'a String, &'a (Vec<Value>, String))> {
    let (name, physical_id) = (input.text("StackName"), input.text("PhysicalResourceId"));
    let found = world.env.knobs.stack_contents.iter().find(|(id, (resources, _))| match name {
        "" => resources.iter().any(|resource| resource["PhysicalResourceId"] == physical_id),
        _ => *id == name || id.split('/').nth(1) == Some(name),
    });
    found.ok_or_else(|| ApiError::new("ValidationError", format!("Stack for {name}{physical_id} does not exist")))
}
