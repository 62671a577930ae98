//! Gives properties the schema's types, and says what does not fit.
//!
//! CloudFormation sends every scalar as text. The schema decides what a value is, never its looks,
//! so a tag value of `007` stays text.

use super::schema::{Kind, Shape};
use crate::json::{JsonExt, shorten};
use serde_json::{Map, Value};

pub struct Coercion {
    /// Lets `${...}` stand for a value that is not known yet.
    pub symbolic: bool,
    pub problems: Vec<String>,
}

impl Coercion {
    /// The typed value. What does not fit is left out and noted.
    pub fn value(&mut self, shape: Shape, value: &Value, path: &str) -> Option<Value> {
        if value.is_null() {
            return None;
        }
        if self.symbolic && super::value::is_symbolic(value) {
            return Some(value.clone());
        }
        let typed = match (shape.kind(), value) {
            (Kind::Object, Value::Object(members)) => Ok(self.object(shape, members, path)),
            (Kind::Object, _) => Err("an object"),
            (Kind::List, Value::Array(items)) => Ok(self.list(shape, items, path)),
            (Kind::List, _) => Err("a list"),
            (Kind::Map, _) => text_map(value).ok_or("an object whose values are text"),
            (Kind::Document, _) => super::value::document(value).map(|_| value.clone()).ok_or("a JSON object"),
            (Kind::Text, _) => text(value).ok_or("text"),
            (Kind::Integer, _) => integer(value).ok_or("a whole number"),
            (Kind::Number, _) => number(value).map(Value::from).ok_or("a number"),
            (Kind::Boolean, _) => boolean(value).map(Value::from).ok_or("true or false"),
        };
        let checked = typed.map_err(String::from).and_then(|typed| within_bounds(shape, typed));
        checked.map_err(|expected| self.mismatch(shape, value, path, &expected)).ok()
    }

    fn object(&mut self, shape: Shape, members: &Map<String, Value>, path: &str) -> Value {
        let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        let mut typed = Map::new();
        for (name, value) in members {
            let Some(member) = shape.member(name) else {
                let hint = suggestion(name, shape.members().map(|(known, _)| known));
                self.problems.push(format!("{}: unknown property{hint}", below(&shorten(name, 60))));
                continue;
            };
            if let Some(value) = self.value(member, value, &below(name)) {
                typed.insert(name.clone(), value);
            }
        }
        for name in shape.keyword("required").items().iter().map(JsonExt::text) {
            if members.get(name).is_none_or(Value::is_null) {
                self.problems.push(format!("{}: required, but missing", below(name)));
            }
        }
        typed.into()
    }

    fn list(&mut self, shape: Shape, items: &[Value], path: &str) -> Value {
        let items = items.iter().enumerate();
        items.filter_map(|(index, item)| self.value(shape.item(), item, &format!("{path}[{index}]"))).collect()
    }

    fn mismatch(&mut self, shape: Shape, value: &Value, path: &str, expected: &str) {
        // Anything under these may be a secret that was indented or quoted wrongly.
        let context = format!("{path} {}", value.text()).to_lowercase();
        let quotable = !["logconfiguration", "oidcconfig", "clientsecret"].iter().any(|it| context.contains(it));
        let found = match value {
            Value::Array(items) => format!("a list of {}", items.len()),
            Value::Object(_) => "an object".into(),
            scalar if quotable => shorten(&scalar.to_string(), 80),
            _ => "something else".into(),
        };
        let hint = suggestion(value.text(), shape.keyword("enum").items().iter().map(JsonExt::text));
        let path = if path.is_empty() { "Properties" } else { path };
        self.problems.push(format!("{path}: expected {expected}, found {found}{hint}"));
    }
}

fn text(value: &Value) -> Option<Value> {
    match value {
        Value::String(_) => Some(value.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string().into()),
        _ => None,
    }
}

fn text_map(value: &Value) -> Option<Value> {
    let entries = value.as_object()?.iter().filter(|(_, value)| !value.is_null());
    entries.map(|(key, value)| Some((key.clone(), text(value)?))).collect()
}

pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

/// ECS's integers have 32 bits.
fn integer(value: &Value) -> Option<Value> {
    let number = number(value)?;
    (f64::from(number as i32) == number).then(|| (number as i32).into())
}

pub fn boolean(value: &Value) -> Option<bool> {
    value.as_bool().or_else(|| value.as_str()?.trim().to_ascii_lowercase().parse().ok())
}

fn within_bounds(shape: Shape, value: Value) -> Result<Value, String> {
    let allowed = shape.keyword("enum").items();
    if !allowed.is_empty() && !allowed.contains(&value) {
        let names: Vec<_> = allowed.iter().map(|name| name.to_string().replace('"', "")).collect();
        return Err(format!("one of {}", names.join(", ")));
    }
    let (size, least, most, unit) = match &value {
        Value::Number(number) => (number.as_f64().unwrap_or_default(), "minimum", "maximum", ""),
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", " characters"),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
        _ => return Ok(value),
    };
    match (shape.keyword(least).as_f64(), shape.keyword(most).as_f64()) {
        (Some(least), _) if size < least => Err(format!("at least {least}{unit}")),
        (_, Some(most)) if size > most => Err(format!("at most {most}{unit}")),
        _ => Ok(value),
    }
}

/// " (did you mean X?)" for a near miss, otherwise nothing.
fn suggestion<'a>(given: &str, known: impl Iterator<Item = &'a str>) -> String {
    const NEAR: f64 = 0.7;
    let given = shorten(given, 60).to_lowercase();
    known
        .map(|name| (strsim::normalized_damerau_levenshtein(&given, &name.to_lowercase()), name))
        .filter(|(likeness, name)| *likeness >= NEAR && !name.is_empty())
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map_or_else(String::new, |(_, name)| format!(" (did you mean {name}?)"))
}
