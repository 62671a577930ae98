//! Bounds on a resource's properties, each well above anything that ECS accepts.

use serde_json::Value;

/// Two sets of properties this large still fit a hand-over event, which Lambda caps at 1 MB.
pub const MAX_BYTES: usize = 256 * 1024;
pub const MAX_DEPTH: usize = 32;
pub const MAX_ITEMS: usize = 1000;

pub fn exceeded(properties: &Value) -> Option<String> {
    for (name, value) in properties.as_object().into_iter().flatten() {
        if let Some(problem) = misshapen(value, 1) {
            return Some(format!("{}: {problem}", crate::json::shorten(name, 60)));
        }
    }
    let size = properties.to_string().len();
    (size > MAX_BYTES).then(|| format!("Properties: {size} bytes as JSON, and the limit is {MAX_BYTES}"))
}

fn misshapen(value: &Value, depth: usize) -> Option<String> {
    let children: Vec<&Value> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(members) => members.values().collect(),
        _ => return None,
    };
    if depth >= MAX_DEPTH {
        return Some(format!("nested more deeply than the limit of {MAX_DEPTH} levels"));
    }
    if children.len() > MAX_ITEMS {
        return Some(format!("holds {} items in one place, and the limit is {MAX_ITEMS}", children.len()));
    }
    children.into_iter().find_map(|child| misshapen(child, depth + 1))
}
