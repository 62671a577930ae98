//! Finds the definitions of the services that move, and points each reference to them elsewhere.

use crate::evaluate::Scope;
use crate::evaluate::loops::{Binding, PREFIX};
use crate::template::nested::join_id;
use crate::template::{MIGRATED_SUFFIX, Template, as_function, is_routing, substitution};
use anyhow::{Result, bail};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// A service's logical id and one of these name the parameter that carries that value.
pub const ARN_SUFFIX: &str = "LiveArn";
pub const NAME_SUFFIX: &str = "LiveName";

/// The passes of the loops around an expression: one, with no bindings, outside any loop.
type Passes = [Vec<Binding>];

/// Takes a resource's key and body, and gives its new key, or none to remove it.
type Visit<'a> = dyn FnMut(&str, &mut Value, &Passes) -> Result<Option<String>> + 'a;

/// The moving services of one stack. Its methods expect the scope to be [in that stack](Scope::in_stack).
pub struct Moving<'a> {
    pub scope: &'a Scope<'a>,
    pub template: &'a Template,
    pub stack: String,
    pub ids: BTreeMap<String, NewId>,
}

/// How the adopting resource's id comes from the old one.
#[derive(Clone, PartialEq)]
pub enum NewId {
    Suffixed,
    Unsuffixed,
    Chosen(String),
}

impl NewId {
    /// `old` may have a loop's placeholders in it.
    pub fn of(&self, old: &str) -> String {
        match self {
            Self::Suffixed => format!("{old}{MIGRATED_SUFFIX}"),
            Self::Unsuffixed => old.strip_suffix(MIGRATED_SUFFIX).unwrap_or(old).into(),
            Self::Chosen(new) => new.clone(),
        }
    }
}

/// One resource as written, which a loop may turn into several.
pub struct Definition {
    pub key: String,
    pub ids: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Redirect {
    /// To the new logical ids.
    ToAdopter,
    /// To parameters, while the services are in no stack.
    ToParameters,
}

impl Moving<'_> {
    pub fn is_free(&self, name: &str) -> bool {
        self.scope.resource(name).is_null() && self.template.value["Parameters"].get(name).is_none()
    }

    pub fn is_listeners(&self) -> bool {
        self.ids.keys().any(|id| is_routing(self.scope.resource(id)))
    }

    /// The service's ARN, where the stack is known. It may have been adopted already.
    pub fn deployed_arn(&self, id: &str) -> Option<&str> {
        let ids = [id.to_owned(), self.ids.get(id)?.of(id)];
        ids.iter().find_map(|id| self.scope.context.physical_ids.get(&join_id(&self.stack, id))).map(String::as_str)
    }

    fn inner_passes(&self, key: &str, definition: &Value, outer: &Passes) -> Result<Vec<Vec<Binding>>> {
        let passes = outer.iter().map(|bindings| self.scope.passes(key, definition, bindings));
        Ok(passes.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The moving services that a name stands for. None if it stands for others.
    fn named_by(&self, name: &Value, passes: &Passes) -> Result<Option<Vec<String>>> {
        let is_fixed = name.as_str().is_some_and(|name| !name.contains('{'));
        let mut ids = BTreeSet::new();
        for bindings in if is_fixed { &passes[..passes.len().min(1)] } else { passes } {
            let text = if is_fixed { name.clone() } else { self.scope.evaluate(&self.scope.expand(name, bindings)?) };
            ids.insert(text.text().split('.').next().unwrap_or_default().trim().to_owned());
        }
        match ids.iter().partition::<Vec<_>, _>(|id| self.ids.contains_key(*id)) {
            (moving, _) if moving.is_empty() => Ok(None),
            (_, others) if others.is_empty() => Ok(Some(ids.into_iter().collect())),
            (moving, others) => bail!(
                "{}: in a loop, one name stands for {}, which moves, and for {}, which does not; \
                 move both, or split the loop",
                self.template.source.name,
                moving[0],
                others[0]
            ),
        }
    }

    /// Lets `change` edit each moving definition in `Resources`, and give it a new key or none.
    pub fn each_definition(
        &self,
        resources: &mut Value,
        change: &mut dyn FnMut(&Definition, &mut Value) -> Result<Option<String>>,
    ) -> Result<()> {
        self.each_resource(resources, &[Vec::new()], &mut |key, resource, passes| match self
            .named_by(&key.into(), passes)?
        {
            Some(ids) => change(&Definition { key: key.into(), ids }, resource),
            None => Ok(Some(key.into())),
        })
    }

    fn each_resource(&self, resources: &mut Value, passes: &Passes, visit: &mut Visit) -> Result<()> {
        let Some(members) = resources.as_object_mut() else { return Ok(()) };
        for (key, mut resource) in std::mem::take(members) {
            let key = if key.starts_with(PREFIX) {
                let passes = self.inner_passes(&key, &resource, passes)?;
                let Some(body) = resource.get_mut(2) else { continue };
                self.each_resource(body, &passes, visit)?;
                (!body.is_blank()).then_some(key)
            } else {
                visit(&key, &mut resource, passes)?
            };
            members.extend(key.map(|key| (key, resource)));
        }
        Ok(())
    }

    /// Returns the names that the references now use.
    pub fn redirect(&self, template: &mut Value, to: Redirect) -> Result<BTreeSet<String>> {
        let mut walk = Walk { moving: self, to, used: BTreeSet::new() };
        walk.value(template, &[Vec::new()])?;
        self.each_resource(&mut template["Resources"], &[Vec::new()], &mut |key, resource, passes| {
            walk.dependencies(resource, passes)?;
            Ok(Some(key.into()))
        })?;
        self.scope.check_limits()?;
        Ok(walk.used)
    }
}

struct Walk<'a> {
    moving: &'a Moving<'a>,
    to: Redirect,
    used: BTreeSet<String>,
}

impl Walk<'_> {
    fn value(&mut self, value: &mut Value, passes: &Passes) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.value(item, passes))?,
            Value::Object(members) => self.members(members, passes)?,
            _ => {}
        }
        let redirected = match as_function(value) {
            Some(("Ref", name)) => self.target(name, &Value::Null, passes)?.map(|name| json!({ "Ref": name })),
            Some(("Fn::GetAtt", argument)) => self.get_att(argument, passes)?,
            Some(("Fn::Sub", argument)) => self.sub(argument, passes)?.map(|argument| json!({ "Fn::Sub": argument })),
            _ => None,
        };
        if let Some(redirected) = redirected {
            *value = redirected;
        }
        Ok(())
    }

    fn members(&mut self, members: &mut Map<String, Value>, passes: &Passes) -> Result<()> {
        for (key, member) in members {
            if key.starts_with(PREFIX) {
                let passes = self.moving.inner_passes(key, member, passes)?;
                self.value(member, &passes)?;
            } else {
                self.value(member, passes)?;
            }
        }
        Ok(())
    }

    /// What to write in place of a name, which may have `.Attribute` on it. None if it stays.
    fn target(&mut self, name: &Value, attribute: &Value, passes: &Passes) -> Result<Option<Value>> {
        let Some(ids) = self.moving.named_by(name, passes)? else { return Ok(None) };
        let dotted = name.as_str().unwrap_or(name["Fn::Sub"].text()).trim().rsplit_once('.');
        let attribute = attribute.as_str().or(dotted.map(|(_, attribute)| attribute)).unwrap_or_default();
        if self.to == Redirect::ToParameters && ["DefaultRuleArn", "IsDefault"].contains(&attribute) {
            let cause = format!("its {attribute} is not known while it moves back; write the value out first");
            return Err(self.moving.template.error_in(&ids[0], cause));
        }
        let is_name = attribute == "Name";
        let (new_id, count) = (&self.moving.ids[&ids[0]], ids.len());
        let suffix = match self.to {
            Redirect::ToAdopter => MIGRATED_SUFFIX,
            Redirect::ToParameters if is_name => NAME_SUFFIX,
            Redirect::ToParameters => ARN_SUFFIX,
        };
        let is_suffixed = self.to == Redirect::ToParameters || *new_id == NewId::Suffixed;
        let written = name.as_str().or(name["Fn::Sub"].as_str()).map(|text| text.split_once('.').unwrap_or((text, "")));
        let new = match written.map(|(id, _)| id.trim_end()) {
            Some(id) if is_suffixed => format!("{id}{suffix}"),
            None if is_suffixed => {
                self.used.extend(ids.into_iter().map(|id| id + suffix));
                return Ok(Some(json!({ "Fn::Join": ["", [name, suffix]] })));
            }
            Some(id) if *new_id == NewId::Unsuffixed && id.ends_with(MIGRATED_SUFFIX) => new_id.of(id),
            _ if count == 1 => new_id.of(&ids[0]),
            _ => bail!(
                "{}: a loop builds a name for {} that cannot be changed",
                self.moving.template.source.name,
                ids[0]
            ),
        };
        self.used.extend(ids.into_iter().map(|id| id + suffix));
        let text = match written.map(|(_, attribute)| attribute) {
            Some(attribute) if !attribute.is_empty() && self.to == Redirect::ToAdopter => format!("{new}.{attribute}"),
            _ => new,
        };
        Ok(Some(if name["Fn::Sub"].is_string() { json!({ "Fn::Sub": text }) } else { text.into() }))
    }

    fn get_att(&mut self, argument: &Value, passes: &Passes) -> Result<Option<Value>> {
        let name = argument.get(0).unwrap_or(argument);
        let Some(name) = self.target(name, &argument[1], passes)? else { return Ok(None) };
        let mut argument = argument.clone();
        Ok(Some(match (self.to, argument.get_mut(0)) {
            (Redirect::ToParameters, _) => json!({ "Ref": name }),
            (_, None) => json!({ "Fn::GetAtt": name }),
            (_, Some(first)) => {
                *first = name;
                json!({ "Fn::GetAtt": argument })
            }
        }))
    }

    fn sub(&mut self, argument: &Value, passes: &Passes) -> Result<Option<Value>> {
        let Some(text) = argument.get(0).unwrap_or(argument).as_str() else { return Ok(None) };
        let mut failure = None;
        let text = substitution::replace(text, |placeholder| {
            let name = substitution::name_in(placeholder).filter(|name| argument[1].get(name).is_none());
            let target = name.map_or(Ok(None), |name| self.target(&name.into(), &Value::Null, passes));
            let target = target.unwrap_or_else(|error| failure.replace(error).and(None));
            target.map_or_else(|| placeholder.into(), |name| format!("${{{}}}", name.text()))
        });
        let mut argument = argument.clone();
        match argument.get_mut(0) {
            Some(first) => *first = text.into(),
            None => argument = text.into(),
        }
        failure.map_or(Ok(Some(argument)), Err)
    }

    fn dependencies(&mut self, resource: &mut Value, passes: &Passes) -> Result<()> {
        let Some(written) = resource.get("DependsOn").filter(|written| !written.is_blank()) else { return Ok(()) };
        let mut names = Vec::new();
        for name in crate::template::one_or_many(written) {
            match self.to {
                Redirect::ToAdopter => names.push(self.target(name, &Value::Null, passes)?.unwrap_or(name.clone())),
                Redirect::ToParameters if self.moving.named_by(name, passes)?.is_none() => names.push(name.clone()),
                Redirect::ToParameters => {}
            }
        }
        match names.len() {
            0 => drop(resource.remove_key("DependsOn")),
            _ if written.is_array() => resource["DependsOn"] = names.into(),
            _ => resource["DependsOn"] = names.remove(0),
        }
        Ok(())
    }
}
