//! Forgiving accessors for JSON that came from outside: what is missing reads as empty.

use serde_json::{Map, Value};

pub trait JsonExt {
    fn text(&self) -> &str;
    /// The text, unless it is missing or empty.
    fn some_text(&self) -> Option<&str>;
    fn items(&self) -> &[Value];
    fn int(&self) -> i64;
    /// Null, `""`, `[]` or `{}`.
    fn is_blank(&self) -> bool;
    /// The value under a dotted path.
    fn at(&self, path: &str) -> &Value;
    /// Stores a value under a dotted path, making the objects on the way.
    fn put(&mut self, path: &str, value: Value);
    fn remove_key(&mut self, key: &str) -> Option<Value>;
}

impl JsonExt for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn some_text(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn is_blank(&self) -> bool {
        match self {
            Value::Null => true,
            Value::String(text) => text.is_empty(),
            Value::Array(items) => items.is_empty(),
            Value::Object(members) => members.is_empty(),
            Value::Bool(_) | Value::Number(_) => false,
        }
    }

    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn put(&mut self, path: &str, value: Value) {
        let slot = path.split('.').fold(self, |parent, key| {
            if !parent.is_object() {
                *parent = Value::Object(Map::new());
            }
            &mut parent[key]
        });
        *slot = value;
    }

    fn remove_key(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }
}

/// Cuts text to at most `limit` bytes, marking the cut.
pub fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit.saturating_sub(3))])
}
