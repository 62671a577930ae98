//! `Fn::ForEach`, of the AWS::LanguageExtensions transform.

use super::symbols::{has_token, is_unknown};
use super::{Assumed, Scope};
use crate::template::as_function;
use anyhow::{Result, bail};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Map, Value};

pub const PREFIX: &str = "Fn::ForEach::";

/// A loop's identifier and its current item.
pub type Binding = (String, String);

/// Puts each item in the place of `${Identifier}`, and its letters and digits in that of `&{Identifier}`.
fn fill(text: &str, bindings: &[Binding]) -> String {
    bindings.iter().fold(text.into(), |text, (identifier, item)| {
        let plain: String = item.chars().filter(|c| c.is_ascii_alphanumeric() || has_token(item)).collect();
        text.replace(&format!("${{{identifier}}}"), item).replace(&format!("&{{{identifier}}}"), &plain)
    })
}

impl Scope<'_> {
    /// The bindings of each pass of the loop `key`, inside the loops that gave `outer`.
    pub fn passes(&self, key: &str, definition: &Value, outer: &[Binding]) -> Result<Vec<Vec<Binding>>> {
        let file = &self.here().template.source.name;
        let [Value::String(identifier), collection, Value::Object(_)] = definition.items() else {
            bail!("{file}: {key} takes a list of an identifier, a collection and a mapping");
        };
        let collection = self.evaluate(&self.expand(collection, outer)?);
        self.check_limits()?;
        let items = match collection {
            Value::Array(items) if items.iter().all(Value::is_string) => items,
            unknown if is_unknown(&unknown) => {
                self.context.assumptions.note(Assumed::Loop, key);
                vec![self.unknown("each", &unknown)]
            }
            _ => bail!("{file}: the collection of {key} is not a list of text"),
        };
        let items = items.iter().take_while(|item| self.spend(item.text().len()));
        let passes = items.map(|item| [outer, &[(identifier.clone(), item.text().into())]].concat()).collect();
        self.check_limits()?;
        Ok(passes)
    }

    /// A copy with the bindings filled in and the loops inside it expanded.
    pub fn expand(&self, value: &Value, bindings: &[Binding]) -> Result<Value> {
        self.check_limits()?;
        if let Some(("Ref", name)) = as_function(value)
            && let Some((_, item)) = bindings.iter().rfind(|(identifier, _)| name == identifier)
        {
            return Ok(self.copy(&item.as_str().into()));
        }
        match value {
            Value::String(text) => Ok(self.fill_within_limits(text, bindings).into()),
            Value::Array(items) if self.spend(0) => items.iter().map(|item| self.expand(item, bindings)).collect(),
            Value::Object(members) => {
                let mut expanded = Map::new();
                self.expand_into(&mut expanded, members, bindings)?;
                Ok(expanded.into())
            }
            other => Ok(self.copy(other)),
        }
    }

    fn fill_within_limits(&self, text: &str, bindings: &[Binding]) -> String {
        let mut filled = text.to_owned();
        // One loop's item may hold the next one's placeholder, so the growth is paid for loop by loop.
        for binding in bindings.iter().filter(|_| text.contains('{')) {
            if self.spend(filled.matches('{').count() * binding.1.len()) {
                filled = fill(&filled, std::slice::from_ref(binding));
            }
        }
        self.spend(text.len());
        filled
    }

    fn expand_into(
        &self,
        expanded: &mut Map<String, Value>,
        members: &Map<String, Value>,
        outer: &[Binding],
    ) -> Result<()> {
        self.spend(0);
        for (key, member) in members {
            if key.starts_with(PREFIX) {
                for bindings in self.passes(key, member, outer)? {
                    self.expand_into(expanded, member[2].as_object().unwrap_or(&Map::new()), &bindings)?;
                }
            } else if expanded.insert(self.fill_within_limits(key, outer), self.expand(member, outer)?).is_some() {
                self.check_limits()?;
                bail!("{}: a loop makes {} twice", self.here().template.source.name, fill(key, outer));
            }
        }
        Ok(())
    }
}
