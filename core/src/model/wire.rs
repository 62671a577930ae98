//! Between a template's spelling and the API's, which is the same with the first letter lowered.

use super::schema::{Kind, Shape};
use serde_json::Value;

/// The SDK writes 0 for these members of a capacity strategy when they are absent, so a plan does too.
const ALWAYS_SENT: [&str; 2] = ["Base", "Weight"];

fn api_name(name: &str) -> String {
    name[..1].to_ascii_lowercase() + &name[1..]
}

pub fn to_api(shape: Shape, value: &Value) -> Value {
    match (shape.kind(), value) {
        (Kind::Object, Value::Object(members)) => shape
            .members()
            .filter_map(|(name, member)| {
                let zero = || ALWAYS_SENT.contains(&name).then(|| 0.into());
                Some((api_name(name), members.get(name).map(|value| to_api(member, value)).or_else(zero)?))
            })
            .collect(),
        (Kind::List, Value::Array(items)) => items.iter().map(|item| to_api(shape.item(), item)).collect(),
        (Kind::Document, _) => super::value::document(value).unwrap_or_else(|| value.clone()),
        _ => value.clone(),
    }
}

/// Members that the schema does not know are left out.
pub fn from_api(shape: Shape, value: &Value) -> Value {
    match (shape.kind(), value) {
        (Kind::Object, Value::Object(members)) => shape
            .members()
            .filter_map(|(name, member)| {
                let value = members.get(&api_name(name)).filter(|value| !value.is_null())?;
                Some((name, from_api(member, value)))
            })
            .collect(),
        (Kind::List, Value::Array(items)) => items.iter().map(|item| from_api(shape.item(), item)).collect(),
        (Kind::Number, _) => value.as_f64().map_or_else(|| value.clone(), Value::from),
        _ => value.clone(),
    }
}
