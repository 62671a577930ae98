//! Values that are more than their JSON type says.

use crate::json::JsonExt;
use serde_json::Value;

/// Whether a preview could not work this value out.
pub fn is_symbolic(value: &Value) -> bool {
    value.text().contains("${")
}

/// An object, given as one or as JSON text.
pub fn document(value: &Value) -> Option<Value> {
    match value {
        Value::String(text) => serde_json::from_str(text).ok(),
        other => Some(other.clone()),
    }
    .filter(Value::is_object)
}
