//! Service tags. The limits are the API model's; their wording is invented.

use serde_json::{Value, json};

use super::lookup::find_service;
use crate::error::{ApiError, Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::service::Status;
use crate::world::World;

/// Wording from public reports.
pub const SHORT_ARN: &str = "Long arn format must be used for tagging operations";

/// `existing` with `added` on top.
pub fn merged(existing: &[(String, String)], added: &[Value]) -> Result<Vec<(String, String)>> {
    let mut tags = existing.to_vec();
    for (position, tag) in added.iter().enumerate() {
        let (key, value) = (tag.text("key"), tag.text("value"));
        check_key(key)?;
        refuse_if(value.chars().count() > 256, "Tag values can be at most 256 characters long.")?;
        check_text(value)?;
        refuse_if(
            added[..position].iter().any(|earlier| earlier["key"] == key),
            "Multiple tags contain the same key.",
        )?;
        match tags.iter_mut().find(|(known, _)| known == key) {
            Some((_, known)) => *known = value.into(),
            None => tags.push((key.into(), value.into())),
        }
    }
    refuse_if(tags.len() > 50, "A resource can have at most 50 tags.")?;
    Ok(tags)
}

pub fn view(tags: &[(String, String)]) -> Value {
    tags.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

pub fn tag_resource(world: &mut World, input: &Value) -> Result<Value> {
    let index = tagged_service(world, input)?;
    refuse_if(input.list("tags").is_empty(), "Tags can not be empty.")?;
    let tags = merged(&world.services[index].tags, input.list("tags"))?;
    world.edit(index).0.tags = tags;
    Ok(json!({}))
}

pub fn untag_resource(world: &mut World, input: &Value) -> Result<Value> {
    let index = tagged_service(world, input)?;
    refuse_if(input.list("tagKeys").is_empty(), "Tag keys can not be empty.")?;
    input.texts("tagKeys").try_for_each(check_key)?;
    world.edit(index).0.tags.retain(|(key, _)| !input.texts("tagKeys").any(|removed| removed == key));
    Ok(json!({}))
}

pub fn list_tags(world: &World, input: &Value) -> Result<Value> {
    Ok(json!({"tags": view(&world.services[tagged_service(world, input)?].tags)}))
}

fn tagged_service(world: &World, input: &Value) -> Result<usize> {
    let arn = input.text("resourceArn");
    let Some((_, path)) = arn.split_once(":service/") else {
        return Err(invalid("The simulator tags only services, named by their ARN."));
    };
    let (cluster, name) = path.split_once('/').ok_or_else(|| invalid(SHORT_ARN))?;
    let index = find_service(world, cluster, name).map_err(|error| match error.code.as_str() {
        "ServiceNotFoundException" => {
            ApiError::new("ResourceNotFoundException", "The specified resource could not be found.")
        }
        _ => error,
    })?;
    let service = &world.services[index];
    refuse_if(service.has_short_arn(), SHORT_ARN)?;
    refuse_if(
        service.status == Status::Inactive,
        "The specified service is inactive. Specify an active service and try again.",
    )?;
    Ok(index)
}

fn check_key(key: &str) -> Result<()> {
    refuse_if(!(1..=128).contains(&key.chars().count()), "Tag keys must be 1 to 128 characters long.")?;
    check_text(key)
}

fn check_text(text: &str) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || (c.is_whitespace() && !c.is_control()) || "_.:/=+-@".contains(c);
    refuse_if(
        !text.chars().all(allowed),
        "Some tags contain invalid characters. Valid characters: UTF-8 letters, spaces, numbers and _ . / = + - : @.",
    )?;
    refuse_if(
        text.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("aws:")),
        "The aws: prefix is reserved in tag keys and values.",
    )
}
