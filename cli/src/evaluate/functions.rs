//! The intrinsic functions that work on text and lists.

use super::symbols::{has_token, is_unknown};
use super::{Assumed, Scope};
use crate::template::{scalar_text, substitution};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

/// The functions that give a value. All but `Ref` have `Fn::` before their name.
const KNOWN: &str = "Ref And Base64 Cidr Equals FindInMap GetAZs GetAtt GetStackOutput If ImportValue Join Length \
                     Not Or Select Split Sub ToJsonString Transform";

impl Scope<'_> {
    pub(super) fn call(&self, name: &str, argument: &Value) -> Value {
        let result = match (name, argument.items()) {
            ("Ref", _) => self.evaluate(argument).as_str().map(|name| self.reference(name)),
            ("Fn::GetAtt", _) => self.get_att(argument),
            ("Fn::If", [condition, yes, no]) => Some(self.choose(condition, yes, no, &|branch| self.evaluate(branch))),
            ("Fn::Sub", [text, variables]) => self.sub(text, variables),
            ("Fn::Sub", [text]) => self.sub(text, &Value::Null),
            ("Fn::Sub", _) => self.sub(argument, &Value::Null),
            ("Fn::Join", [separator, list]) => self.join(&self.evaluate(separator), &self.evaluate(list)),
            ("Fn::Split", [separator, text]) => self.split(&self.evaluate(separator), &self.evaluate(text)),
            ("Fn::Select", [index, list]) => self.select(&self.evaluate(index), list),
            ("Fn::FindInMap", [map, first, second, options @ ..]) => self.find_in_map([map, first, second], options),
            ("Fn::If" | "Fn::Join" | "Fn::Split" | "Fn::Select" | "Fn::FindInMap", _) => None,
            _ => Some(self.call_with(name, &self.evaluate(argument))),
        };
        result.unwrap_or_else(|| self.broken(format!("{name} has the wrong arguments")))
    }

    fn call_with(&self, name: &str, argument: &Value) -> Value {
        match (name, argument) {
            ("Fn::ImportValue", Value::String(export)) if self.context.exports.contains_key(export) => {
                self.context.exports[export].as_str().into()
            }
            ("Fn::Length", Value::Array(items)) if !is_unknown(argument) => items.len().to_string().into(),
            ("Fn::ToJsonString", Value::Array(_) | Value::Object(_)) => self.copy(&argument.to_string().into()),
            ("Fn::Transform", _) => {
                self.context.assumptions.note(Assumed::Macro, argument["Name"].some_text().unwrap_or(name));
                self.unknown(name, argument)
            }
            _ => self.not_run(name, argument),
        }
    }

    /// A near miss is a slip. Any other name may be a new function, or a preprocessor's.
    fn not_run(&self, name: &str, argument: &Value) -> Value {
        let short = name.trim_start_matches("Fn::");
        let is_near = |known: &&str| strsim::osa_distance(&short.to_lowercase(), &known.to_lowercase()) <= 1;
        if name == "Fn::Ref" || !KNOWN.split_whitespace().any(|known| known == short) {
            if let Some(meant) = KNOWN.split_whitespace().find(is_near) {
                let written = if short == meant { name } else { short };
                return self.broken(format!("there is no function {written} (did you mean {meant}?)"));
            }
            self.context.assumptions.note(Assumed::Macro, name);
        }
        self.unknown(name, argument)
    }

    fn get_att(&self, argument: &Value) -> Option<Value> {
        let path = match self.evaluate(argument) {
            Value::Array(parts) => parts.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join("."),
            other => other.as_str()?.into(),
        };
        path.split_once('.').map(|(id, attribute)| self.attribute(id, Some(attribute)))
    }

    fn sub(&self, text: &Value, variables: &Value) -> Option<Value> {
        let text = scalar_text(text).or_else(|| self.evaluate(text).as_str().map(String::from))?;
        let variables = self.members(variables.as_object().unwrap_or(&serde_json::Map::new()));
        let value_of = |name: &str| match (variables.get(name), name.split_once('.')) {
            (Some(value), _) => value.clone(),
            (_, Some((id, attribute))) => self.attribute(id, Some(attribute)),
            _ => self.reference(name),
        };
        let result = substitution::replace(&text, |placeholder| {
            let Some(name) = substitution::name_in(placeholder) else { return "${".into() };
            // An unknown loop item has put its token here.
            if has_token(placeholder) && !has_token(name) {
                return placeholder.into();
            }
            let text = match value_of(name.trim()) {
                Value::String(text) => text,
                Value::Null => String::new(),
                _ => self.broken(format!("Fn::Sub needs text for {name}")).text().into(),
            };
            if self.spend(text.len()) { text } else { String::new() }
        });
        Some(self.spend(text.len()).then_some(result).into())
    }

    fn join(&self, separator: &Value, list: &Value) -> Option<Value> {
        if list.is_string() && is_unknown(list) {
            return Some(self.unknown("Fn::Join", &json!([separator, list])));
        }
        let (separator, parts) = (separator.as_str()?, list.as_array()?);
        let parts: Vec<&str> = parts.iter().map(Value::as_str).collect::<Option<_>>()?;
        Some(self.spend(separator.len() * parts.len()).then(|| parts.join(separator)).into())
    }

    fn split(&self, separator: &Value, text: &Value) -> Option<Value> {
        // What is unknown may hold the separator.
        if is_unknown(text) || is_unknown(separator) {
            return Some(self.unknown("Fn::Split", &json!([separator, text])));
        }
        Some(text.as_str()?.split(separator.some_text()?).take_while(|_| self.spend(0)).collect())
    }

    fn select(&self, index: &Value, list: &Value) -> Option<Value> {
        let position = index.text().trim().parse::<usize>().ok();
        // An item that is AWS::NoValue keeps its place here, and the other items do not matter.
        if let Some(item) = position.and_then(|position| list.get(position)) {
            return Some(self.evaluate(item));
        }
        let list = self.evaluate(list);
        if is_unknown(index) || (list.is_string() && is_unknown(&list)) {
            return Some(self.unknown("Fn::Select", &json!([index, list])));
        }
        let (position, items) = (position?, list.as_array()?);
        let missing = || self.broken(format!("Fn::Select wants item {position} of a list of {}", items.len()));
        Some(items.get(position).cloned().unwrap_or_else(missing))
    }

    fn find_in_map(&self, keys: [&Value; 3], options: &[Value]) -> Option<Value> {
        let keys = keys.map(|key| self.evaluate(key));
        let names: Vec<&str> = keys.iter().map(Value::as_str).collect::<Option<_>>()?;
        let default = options.first().and_then(|options| options.get("DefaultValue"));
        let found = pick(&self.here().template.value["Mappings"], &names);
        if keys.iter().any(is_unknown) {
            // The values that it may come to are part of what it is, so editing one is a change.
            let shown = self.unknown("Fn::FindInMap", &json!(keys));
            let key = json!([shown, self.evaluate(&found), default.map(|default| self.evaluate(default))]);
            let symbols = &self.context.symbols;
            return Some(symbols.token(key.to_string(), || super::Symbol::labelled(symbols.describe(&shown))).into());
        }
        Some(match (found, default) {
            (Value::Null, Some(default)) => self.evaluate(default),
            (Value::Null, None) if self.here().has_macros => self.unknown("Fn::FindInMap", &json!(keys)),
            (Value::Null, None) => self.broken(format!("Fn::FindInMap finds nothing at {}", names.join("/"))),
            (found, _) => self.evaluate(&found),
        })
    }
}

/// What lies under a path of keys. An unknown key keeps every entry of its level.
fn pick(value: &Value, keys: &[&str]) -> Value {
    match keys {
        [] => value.clone(),
        [key, rest @ ..] if has_token(key) => {
            value.as_object().into_iter().flatten().map(|(name, member)| (name.clone(), pick(member, rest))).collect()
        }
        [key, rest @ ..] => pick(&value[key], rest),
    }
}
