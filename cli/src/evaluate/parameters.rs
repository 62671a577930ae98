//! What `Ref` gives for a parameter: an argument, what the parent stack passes, or the default.

use super::symbols::{MASK, Symbol, has_token};
use super::{Assumed, Scope};
use crate::template::{as_function, one_or_many, scalar_text};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::BTreeSet;

fn is_stored(definition: &Value) -> bool {
    definition["Type"].text().starts_with("AWS::SSM::Parameter::Value")
}

impl Scope<'_> {
    pub(super) fn parameter(&self, name: &str, definition: &Value) -> Value {
        let (context, path) = (self.context, self.qualified(name));
        let is_secret = context.secrets.contains(name);
        let mut value = self.argument(name, definition);
        if let Some(key) = value.as_ref().filter(|_| is_stored(definition)) {
            let is_hidden = is_secret || self.deciding.get();
            value = Some(self.stored(key, if is_hidden { path.clone() } else { format!("ssm:{key}") }));
        }
        if is_secret && !(self.deciding.get() && value.is_some()) {
            let key = value.map_or_else(|| format!("hidden {path}"), |value| format!("secret {value}"));
            return context.symbols.token(key, || Symbol { secret: true, ..Symbol::labelled(MASK) }).into();
        }
        let Some(value) = value else { return context.symbols.named(&path).into() };
        self.spend(value.len());
        // A lone token may stand for any number of items.
        let is_list = definition["Type"].text().contains("List") && (value.contains(',') || !has_token(&value));
        if is_list { value.split(',').map(str::trim).collect() } else { value.into() }
    }

    /// None where it is not known.
    fn argument(&self, name: &str, definition: &Value) -> Option<String> {
        let default = || {
            let parts: Option<Vec<_>> = one_or_many(definition.get("Default")?).iter().map(scalar_text).collect();
            parts.map(|parts| parts.join(","))
        };
        if self.here().is_top {
            return self.arguments.get(name).cloned().unwrap_or_else(|| {
                let default = default();
                self.context
                    .assumptions
                    .note(if default.is_some() { Assumed::Default } else { Assumed::NoValue }, name);
                default
            });
        }
        let stack = &self.here().id;
        let problem = |what| self.broken(format!("the nested stack {stack} {what} {name}")).text().to_owned();
        Some(match self.inside(0, || self.passed(stack, name)) {
            Value::String(text) => text,
            Value::Null => default().unwrap_or_else(|| problem("gets no value for")),
            _ => problem("needs text, and not a list, for"),
        })
    }

    fn passed(&self, stack: &str, name: &str) -> Value {
        let properties = &self.resource(stack)["Properties"];
        let is_plain = [properties, &properties["Parameters"]].into_iter().all(|it| as_function(it).is_none());
        self.beside(stack, || match is_plain {
            true => self.nested(|| self.evaluate(&properties["Parameters"][name])),
            false => match self.evaluate(properties) {
                whole @ Value::String(_) => self.unknown(name, &whole),
                whole if whole["Parameters"].is_string() => self.unknown(name, &whole["Parameters"]),
                whole => whole["Parameters"][name].clone(),
            },
        })
    }

    /// What Parameter Store holds under a key. CloudFormation reads it afresh at every deployment.
    fn stored(&self, key: &str, label: String) -> String {
        let context = self.context;
        let (known, doubt) = match &context.stored_now {
            Some(now) if self.is_new => (now.get(key), Some(Assumed::StoreUnread).filter(|_| !now.contains_key(key))),
            Some(_) => (context.stored.get(key), None),
            None => (context.stored.get(key), Some(Assumed::Store)),
        };
        doubt.into_iter().for_each(|doubt| context.assumptions.note(doubt, &label));
        let unknown = || context.symbols.token(format!("stored {doubt:?} {key}"), || Symbol::labelled(label));
        known.cloned().unwrap_or_else(unknown)
    }

    /// The keys that the parameters of every stack read from Parameter Store, as far as they are known.
    pub fn stored_keys(&self) -> BTreeSet<String> {
        let of_frame = |index: usize| {
            let definitions = self.frames[index].template.value["Parameters"].as_object().into_iter().flatten();
            let stored = definitions.filter(|(_, definition)| is_stored(definition));
            stored.filter_map(move |(name, definition)| self.inside(index, || self.argument(name, definition)))
        };
        (0..self.frames.len()).flat_map(of_frame).filter(|key| !has_token(key)).collect()
    }
}
