//! CloudFormation, as far as describing a stack and its resources goes.

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::world::World;

/// CloudFormation's DescribeStacks, answered from what the `Stack` command staged.
pub fn describe_stacks(world: &World, input: &Value) -> Result<Value> {
    let name = input.text("StackName");
    let wanted = |stack: &&Value| name.is_empty() || stack["StackId"] == name || stack["StackName"] == name;
    let stacks: Vec<_> = world.env.knobs.stacks.values().filter(wanted).collect();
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

fn find_contents<'a>(world: &'a World, input: &Value) -> Result<(&'a String, &'a (Vec<Value>, String))> {
    let (name, physical_id) = (input.text("StackName"), input.text("PhysicalResourceId"));
    let found = world.env.knobs.stack_contents.iter().find(|(id, (resources, _))| match name {
        "" => resources.iter().any(|resource| resource["PhysicalResourceId"] == physical_id),
        _ => *id == name || id.split('/').nth(1) == Some(name),
    });
    found.ok_or_else(|| ApiError::new("ValidationError", format!("Stack for {name}{physical_id} does not exist")))
}
