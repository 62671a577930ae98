//! A query request's flat keys, such as `Actions.member.1.Order`, as JSON with the API model's types.

use serde_json::{Value, json};

use crate::json::Members;

/// The one member that is a map.
pub const MAP: &str = "AuthenticationRequestExtraParams";
const INTEGERS: [&str; 5] = ["Priority", "Order", "Weight", "DurationSeconds", "SessionTimeout"];
const BOOLEANS: [&str; 4] = ["Enabled", "UseExistingClientSecret", "IgnoreClientCertificateExpiry", "ResetTransforms"];
/// An empty list is sent as empty text.
const LISTS: [&str; 6] =
    ["Values", "RegexValues", "Tags", "Transforms", "AdditionalClaims", "ClientCertificateIdentityFilters"];
const LONGEST_LIST: usize = 1000;

pub fn insert(input: &mut Value, key: &str, text: &str) {
    let (mut slot, mut parts) = (input, key.split('.').peekable());
    while let Some(part) = parts.next() {
        let position = parts.peek().and_then(|next| next.parse().ok()).filter(|it| (1..=LONGEST_LIST).contains(it));
        if let Some(position) = position.filter(|_| ["member", "entry"].contains(&part)) {
            parts.next();
            let mut items = slot.as_array_mut().map(std::mem::take).unwrap_or_default();
            items.resize(items.len().max(position), Value::Null);
            *slot = items.into();
            slot = &mut slot[position - 1];
        } else {
            if !slot.is_object() {
                *slot = json!({});
            }
            slot = &mut slot[part];
        }
    }
    let name = key.rsplit('.').next().unwrap_or(key);
    // A redirect's port is text, and so is STS's duration here.
    let is_integer = key == "Port" || (INTEGERS.contains(&name) && key != "DurationSeconds");
    *slot = match text.parse::<Value>() {
        Ok(number @ Value::Number(_)) if is_integer => number,
        Ok(flag @ Value::Bool(_)) if BOOLEANS.contains(&name) => flag,
        _ if text.is_empty() && LISTS.contains(&name) => json!([]),
        _ => text.into(),
    };
}

/// Turns a map's list of entries into an object.
pub fn with_maps(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_maps).collect(),
        Value::Object(members) => members
            .into_iter()
            .map(|(name, member)| match member.as_array().filter(|_| name == MAP) {
                Some(entries) => (name, entries.iter().map(|it| (it.text("key"), it.text("value"))).collect()),
                None => (name, with_maps(member)),
            })
            .collect(),
        scalar => scalar,
    }
}
