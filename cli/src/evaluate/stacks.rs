//! The stacks of a scope: the root, and the nested ones whose templates are known.

use super::{Assumed, Scope, loops};
use crate::template::nested::{APP_STACK_TYPE, Child, MOST_STACKS, join_id, location, location_property, split_id};
use crate::template::{Template, is_harmless_transform, one_or_many};
use anyhow::{Result, ensure};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

/// One stack. A template that two resources nest has two.
pub(super) struct Frame<'a> {
    /// Its resource's path, which is empty for the root.
    pub id: String,
    pub template: &'a Template,
    /// These three have their loops expanded.
    pub resources: Cow<'a, Value>,
    pub conditions: Cow<'a, Value>,
    outputs: Cow<'a, Value>,
    pub decided: RefCell<HashMap<String, Value>>,
    pub has_macros: bool,
    /// Its parameters are the scope's arguments, and not what a parent passes.
    pub is_top: bool,
}

impl<'a> Scope<'a> {
    pub(super) fn open(&mut self, id: String, template: &'a Template, is_top: bool, old: Option<&Self>) -> Result<()> {
        let (index, name) = (self.frames.len(), &self.template.source.name);
        ensure!(index <= MOST_STACKS, "{name}: there are more nested stacks than the limit of {MOST_STACKS}");
        let section = |name| Cow::Borrowed(&template.value[name]);
        self.frame_of.insert(id.clone(), index);
        self.frames.push(Frame {
            id: id.clone(),
            template,
            resources: section("Resources"),
            conditions: section("Conditions"),
            outputs: section("Outputs"),
            decided: RefCell::default(),
            has_macros: template.has_macros(),
            is_top,
        });
        if template.source.text.contains(loops::PREFIX) {
            let expanded = |scope: &Self, name| scope.inside(index, || scope.expand(&template.value[name], &[]));
            self.frames[index].conditions = Cow::Owned(expanded(self, "Conditions")?);
            self.frames[index].resources = Cow::Owned(expanded(self, "Resources")?);
            self.frames[index].outputs = Cow::Owned(expanded(self, "Outputs")?);
        }
        self.note_macros(index);
        self.check_passed(index)?;

        let resources = self.frames[index].resources.as_object().into_iter().flatten();
        let stacks = resources.filter(|(_, resource)| location_property(resource).is_some());
        let stacks: Vec<_> = stacks.map(|(own, it)| (join_id(&id, own), template.children.get(own, it))).collect();
        for (id, child) in stacks {
            let is_top = self.resource(&id)["Type"] == APP_STACK_TYPE;
            let reason = match child {
                Some(Child::Unread(reason)) => reason,
                _ => "its template is not known",
            };
            match child.and_then(Child::template).or_else(|| self.kept_template(&id, old?)) {
                Some(template) => self.open(id, template, is_top, old)?,
                None => drop(self.unread.insert(id, reason.into())),
            }
        }
        Ok(())
    }

    /// CloudFormation fails a nested stack that is passed a parameter that it does not declare.
    fn check_passed(&self, index: usize) -> Result<()> {
        let Frame { id, template, has_macros, .. } = &self.frames[index];
        let passed = self.resource(id)["Properties"]["Parameters"].as_object().into_iter().flatten();
        let is_unknown = |(name, value): &(&String, &Value)| {
            !name.starts_with("Fn::")
                && template.value["Parameters"].get(name).is_none()
                && !self.evaluate_beside(id, value).is_null()
        };
        let unknown: Vec<_> = passed.filter(is_unknown).map(|(name, _)| name.as_str()).collect();
        let (id, file) = (self.context.symbols.reveal(id), &template.source.name);
        ensure!(
            !self.is_new || *has_macros || unknown.is_empty() || self.presence(&id) == false,
            "the nested stack {id} is passed {}, which {file} does not declare",
            unknown.join(", ")
        );
        Ok(())
    }

    fn note_macros(&self, index: usize) {
        let frame = &self.frames[index];
        let transforms = one_or_many(&frame.template.value["Transform"]).iter().filter(|it| !is_harmless_transform(it));
        let transforms = transforms.map(|name| name.as_str().or(name["Name"].as_str()).unwrap_or("Transform"));
        let keys = frame.resources.as_object().into_iter().flat_map(|resources| resources.keys());
        let functions = keys.map(String::as_str).filter(|id| id.starts_with("Fn::"));
        for name in transforms.chain(functions) {
            self.context.assumptions.note(Assumed::Macro, name);
        }
    }

    /// A remote template whose address has not changed is taken to be the deployed one.
    fn kept_template(&self, id: &str, old: &Self) -> Option<&'a Template> {
        let (stack, own) = split_id(id);
        let deployed = old.template_of(stack)?.children.by_id.get(own)?.template()?;
        let [was, is] = [old, self].map(|side| side.evaluate_beside(id, location(side.resource(id))));
        let is_kept = was == is && !is.is_blank();
        is_kept.then(|| self.context.assumptions.note(Assumed::SameAddress, id)).map(|()| deployed)
    }

    pub(super) fn here(&self) -> &Frame<'a> {
        &self.frames[self.current.get()]
    }

    pub(super) fn inside<T>(&self, frame: usize, work: impl FnOnce() -> T) -> T {
        let outer = self.current.replace(frame);
        let result = work();
        self.current.set(outer);
        result
    }

    /// A name of the current stack, as the root would call it.
    pub(super) fn qualified(&self, name: &str) -> String {
        join_id(&self.here().id, name)
    }

    /// The frame that holds a resource, and its id there.
    fn locate<'b>(&self, id: &'b str) -> (usize, &'b str) {
        let (stack, own) = split_id(id);
        let nested = (!stack.is_empty()).then(|| self.frame_of.get(&self.qualified(stack))).flatten();
        nested.map_or((self.current.get(), id), |frame| (*frame, own))
    }

    /// Works with the names of the stack that holds the resource `id`.
    pub fn beside<T>(&self, id: &str, work: impl FnOnce() -> T) -> T {
        self.inside(self.locate(id).0, work)
    }

    /// Works with the names of a stack that has been read.
    pub fn in_stack<T>(&self, stack: &str, work: impl FnOnce() -> T) -> T {
        self.inside(self.frame_of.get(stack).copied().unwrap_or_default(), work)
    }

    pub fn evaluate_beside(&self, id: &str, expression: &Value) -> Value {
        self.beside(id, || self.evaluate(expression))
    }

    pub fn properties(&self, id: &str) -> Value {
        let written = &self.resource(id)["Properties"];
        self.beside(id, || self.evaluate_mapping(written))
    }

    /// Those of the current stack.
    pub fn resources(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.here().resources.as_object().into_iter().flatten()
    }

    /// Those of the nested stacks too, each by its path.
    pub fn all_resources(&self, is_wanted: impl Fn(&str, &Value) -> bool) -> Vec<String> {
        let is_wanted = &is_wanted;
        let of_frames = self.frames.iter().flat_map(|frame| {
            let resources = frame.resources.as_object().into_iter().flatten();
            resources.filter(move |(id, it)| is_wanted(id, it)).map(|(id, _)| join_id(&frame.id, id))
        });
        of_frames.collect()
    }

    /// Null if there is none of that name.
    pub fn resource(&self, id: &str) -> &Value {
        let (frame, own) = self.locate(id);
        &self.frames[frame].resources[own]
    }

    /// None for a nested stack that has not been read.
    pub fn template_of(&self, stack: &str) -> Option<&'a Template> {
        self.frame_of.get(stack).map(|frame| self.frames[*frame].template)
    }

    pub fn why_unread(&self, stack: &str) -> Option<&str> {
        self.unread.get(stack).map(String::as_str)
    }

    /// None unless `stack` is a nested stack that has been read.
    pub(super) fn output(&self, stack: &str, name: &str) -> Option<Value> {
        let index = *self.frame_of.get(&self.qualified(stack))?;
        match self.frames[index].outputs[name].get("Value") {
            Some(value) => Some(self.inside(index, || self.nested(|| self.evaluate(value)))),
            None if self.frames[index].has_macros => None,
            None => Some(self.broken(format!("the nested stack {} has no output {name}", self.qualified(stack)))),
        }
    }
}
