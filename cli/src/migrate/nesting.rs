//! The steps of every stack that takes part: those that hold a moving service, and those on the way to them.

use super::Options;
use super::position::State;
use super::rewrite::rewrite;
use super::selection::Selection;
use super::steps::{self, LiveValue, Step};
use crate::evaluate::Scope;
use crate::template::Template;
use crate::template::nested::{SEPARATOR, location_property, split_id, stacks_around};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

/// By path, each with its template as it is now. All have the same number of steps.
pub type Stacks<'a> = BTreeMap<String, (&'a Template, Vec<Step>)>;

pub struct Draft<'a> {
    pub stacks: Stacks<'a>,
}

impl<'a> Draft<'a> {
    pub fn new(selection: &Selection<'a>, options: &Options) -> Result<Self> {
        let (scope, mut stacks) = (selection.scope, BTreeMap::new());
        for (path, moving) in &selection.stacks {
            let steps = || if options.back { steps::back(moving) } else { steps::forward(moving, options.form) };
            stacks.insert(path.clone(), (moving.template, scope.in_stack(path, steps)?));
        }
        Self::around(scope, stacks)
    }

    /// Adds the stacks on the way to these.
    pub fn around(scope: &Scope<'a>, mut stacks: Stacks<'a>) -> Result<Self> {
        let outline = stacks.values().next().map(|(_, steps)| steps.clone()).context("there is nothing to migrate")?;
        let own: Vec<_> = stacks.keys().cloned().collect();
        let parents: BTreeSet<_> = own.iter().flat_map(|path| stacks_around(path)).chain([""]).collect();
        for (path, template) in parents.into_iter().filter_map(|path| Some((path, scope.template_of(path)?))) {
            let unchanged = outline.iter().map(|step| Step::new(step.name, step.purpose, template.value.clone()));
            stacks.entry(path.to_owned()).or_insert_with(|| (template, unchanged.collect()));
        }
        let mut draft = Self { stacks };
        // A path sorts after its parent's, so each child is complete when its parent takes it in.
        for path in draft.stacks.keys().rev().cloned().collect::<Vec<_>>() {
            draft.link(&path)?;
        }
        Ok(draft)
    }

    /// Names a stack's files, points its parent's steps at them, and hands its live values down.
    fn link(&mut self, path: &str) -> Result<()> {
        let Some((template, steps)) = self.stacks.get_mut(path) else { return Ok(()) };
        let extension = template.source.path().extension().unwrap_or_default().to_string_lossy();
        for step in steps.iter_mut() {
            let parts = [step.name].into_iter().chain(path.split(SEPARATOR)).chain([&*extension]);
            step.file = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(".");
        }
        let (children, (parent, id)) = (steps.clone(), split_id(path));
        let Some((template, steps)) = self.stacks.get_mut(parent).filter(|_| !path.is_empty()) else { return Ok(()) };
        for (step, child) in steps.iter_mut().zip(children) {
            let property = location_property(&step.template["Resources"][id]).unwrap_or_default();
            step.template["Resources"][id]["Properties"][property] = child.file.into();
            for value in child.parameters {
                let name = format!("{id}{}", value.parameter);
                let passed = &mut step.template["Resources"][id]["Properties"]["Parameters"];
                let is_plain =
                    passed.is_null() || (passed.is_object() && crate::template::as_function(passed).is_none());
                ensure!(is_plain, template.error_in(id, "write its Parameters out, so that one can be added"));
                passed[&value.parameter] = json!({ "Ref": name });
                let is_free = ["Parameters", "Resources"].iter().all(|section| step.template[section][&name].is_null());
                ensure!(is_free, template.error_in(id, format!("the migration needs the name {name}, which is taken")));
                step.template["Parameters"][&name] = child.template["Parameters"][&value.parameter].clone();
                step.parameters.push(LiveValue { parameter: name, ..value });
            }
        }
        Ok(())
    }

    pub fn root(&self) -> &[Step] {
        self.stacks.get("").map_or(&[], |(_, steps)| steps)
    }

    /// Before the first step, and after each.
    pub fn states(&self) -> Vec<State> {
        let state = |done: usize| {
            let of_stack = |(template, steps): &(&Template, Vec<Step>)| {
                done.checked_sub(1).map_or(&template.value, |last| &steps[last].template).clone()
            };
            self.stacks.iter().map(|(path, stack)| (path.clone(), of_stack(stack))).collect()
        };
        (0..=self.root().len()).map(state).collect()
    }

    pub fn files(&self) -> Result<Vec<(String, Vec<u8>)>> {
        let steps = self.stacks.values().flat_map(|(template, steps)| steps.iter().map(move |step| (template, step)));
        let file = |(template, step): (&&Template, &Step)| {
            Ok((step.file.clone(), template.source.encode(&rewrite(template, &step.template, &step.renames)?)))
        };
        steps.map(file).collect()
    }
}
