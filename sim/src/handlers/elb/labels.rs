//! Tags, and a listener's attributes. Sources: the API model, and the load balancer guide's tag restrictions.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::store::{self, refuse_if};
use crate::error::Result;
use crate::json::Members;
use crate::model::listener::Router;
use crate::world::World;

fn listed(entries: &BTreeMap<String, String>) -> Value {
    entries.iter().map(|(key, value)| json!({"Key": key, "Value": value})).collect()
}

pub(super) fn tag(router: &mut Router, input: &Value) -> Result<()> {
    for tag in input.list("Tags") {
        let (key, value) = (tag.text("Key"), tag.text("Value"));
        let is_allowed = |c: char| c.is_alphanumeric() || " _.:/=+-@".contains(c);
        let fits = (1..=128).contains(&key.chars().count()) && value.chars().count() <= 256;
        refuse_if(!fits || !key.chars().chain(value.chars()).all(is_allowed), "ValidationError", "A tag is malformed")?;
        router.tags.insert(key.into(), value.into());
    }
    let counted = router.tags.keys().filter(|key| !key.starts_with("aws:"));
    refuse_if(counted.count() > 50, "TooManyTags", "The quota for tags has been reached")
}

fn edit_each(world: &mut World, input: &Value, edit: impl Fn(&mut Router) -> Result<()>) -> Result<Value> {
    for arn in input.texts("ResourceArns") {
        let mut router = store::find(world, arn)?;
        edit(&mut router)?;
        store::keep(world, arn, router, input);
    }
    Ok(json!({}))
}

pub fn add_tags(world: &mut World, input: &Value) -> Result<Value> {
    edit_each(world, input, |router| tag(router, input))
}

pub fn remove_tags(world: &mut World, input: &Value) -> Result<Value> {
    edit_each(world, input, |router| {
        router.tags.retain(|key, _| input.texts("TagKeys").all(|removed| removed != key));
        Ok(())
    })
}

pub fn describe_tags(world: &World, input: &Value) -> Result<Value> {
    let describe = |arn| Ok(json!({"ResourceArn": arn, "Tags": listed(&store::find(world, arn)?.tags)}));
    Ok(json!({"TagDescriptions": input.texts("ResourceArns").map(describe).collect::<Result<Value>>()?}))
}

/// A reply lists the defaults too. Unverified: a header that is not set is listed as empty, and set so to reset it.
fn attributes(listener: &Router) -> BTreeMap<String, String> {
    const HEADERS: [&str; 8] = [
        "strict_transport_security",
        "access_control_allow_origin",
        "access_control_allow_methods",
        "access_control_allow_headers",
        "access_control_max_age",
        "content_security_policy",
        "x_content_type_options",
        "x_frame_options",
    ];
    let mut all = BTreeMap::new();
    if listener.shown.text("Protocol").starts_with("HTTP") {
        all.insert("routing.http.response.server.enabled".into(), "true".into());
        all.extend(HEADERS.map(|header| (format!("routing.http.response.{header}.header_value"), String::new())));
    } else if listener.shown["Protocol"] != "TLS" {
        all.insert("tcp.idle_timeout.seconds".into(), "350".into());
    }
    all.extend(listener.attributes.clone());
    all
}

/// Not for a TLS listener (terraform-provider-aws, listener.go). The code is invented.
pub fn describe_attributes(world: &World, input: &Value) -> Result<Value> {
    let listener = store::find(world, input.text("ListenerArn"))?;
    refuse_if(listener.shown["Protocol"] == "TLS", "InvalidConfigurationRequest", "A TLS listener has no attributes")?;
    Ok(json!({"Attributes": listed(&attributes(&listener))}))
}

/// Attributes that are not sent stay.
pub fn modify_attributes(world: &mut World, input: &Value) -> Result<Value> {
    let arn = input.text("ListenerArn");
    let mut listener = store::find(world, arn)?;
    for attribute in input.list("Attributes") {
        let (key, value) = (attribute.text("Key"), attribute.text("Value"));
        let is_valid = match key {
            "tcp.idle_timeout.seconds" => value.parse().is_ok_and(|seconds: u32| (60..=6000).contains(&seconds)),
            "routing.http.response.server.enabled" => value.parse::<bool>().is_ok(),
            _ => true,
        };
        let is_known = attributes(&listener).contains_key(key);
        refuse_if(!is_known || !is_valid, "InvalidConfigurationRequest", &format!("The attribute {key} is not valid"))?;
        listener.attributes.insert(key.into(), value.into());
    }
    let reply = json!({"Attributes": listed(&attributes(&listener))});
    store::keep(world, arn, listener, input);
    Ok(reply)
}
