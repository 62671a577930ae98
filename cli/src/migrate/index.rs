//! The file beside the steps that tells a running script what they are for.

use super::Options;
use super::leave_code_deploy::Departure;
use super::nesting::Draft;
use super::position::State;
use super::references::Moving;
use super::selection::Selection;
use super::steps::LiveValue;
use crate::template::nested::join_id;
use crate::template::{Source, Template, is_native};
use anyhow::{Context, Result, ensure};
use ecs_delta_core::digest::digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

pub const FILE: &str = "steps.index";
const VERSION: u32 = 1;
const DIGEST_LENGTH: usize = 12;

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    pub(super) version: u32,
    pub is_back: bool,
    /// What moves is listeners and rules, wherever services are spoken of.
    #[serde(default)]
    pub moves_listeners: bool,
    /// By path.
    pub services: Vec<String>,
    /// The resources that take them over.
    pub adopters: Vec<String>,
    /// The services that are ours already, and only change their logical id.
    pub renamed: Vec<String>,
    /// The services that leave CodeDeploy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub departures: Vec<Departure>,
    /// By step, the resources whose definitions it is there to change. A change of type has none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub edited: BTreeMap<String, Vec<String>>,
    pub steps: Vec<Entry>,
    /// The templates before the first step, since their files are overwritten in the end.
    pub(super) origin: State,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// By the stack's path.
    pub files: BTreeMap<String, String>,
    /// Those of the root.
    pub parameters: Vec<LiveValue>,
}

/// A step's templates, by the stack's path.
pub type Templates = BTreeMap<String, Template>;

impl Index {
    pub fn new(selection: &Selection, draft: &Draft, options: &Options) -> Self {
        let is_back = options.back;
        let adopters = |it: &Moving| it.ids.iter().map(|(id, new)| join_id(&it.stack, &new.of(id))).collect::<Vec<_>>();
        let is_renamed = |path: &String| !is_back && !is_native(selection.scope.resource(path));
        Self {
            is_back,
            moves_listeners: options.listeners,
            adopters: selection.stacks.values().flat_map(adopters).filter(|_| !is_back).collect(),
            renamed: selection.paths().filter(is_renamed).collect(),
            ..Self::of_steps(selection.paths().collect(), draft)
        }
    }

    pub fn of_steps(services: Vec<String>, draft: &Draft) -> Self {
        let entry = |(number, step): (usize, &super::steps::Step)| Entry {
            name: step.name.into(),
            files: draft.stacks.iter().map(|(path, (_, steps))| (path.clone(), steps[number].file.clone())).collect(),
            parameters: step.parameters.clone(),
        };
        Self {
            version: VERSION,
            services,
            steps: draft.root().iter().enumerate().map(entry).collect(),
            origin: draft.stacks.iter().map(|(path, (template, _))| (path.clone(), template.value.clone())).collect(),
            ..Self::default()
        }
    }

    /// With the digest by which a script knows its own index.
    pub fn to_text(&self) -> Result<(String, String)> {
        let text = serde_json::to_string(self)?;
        Ok((format!("{text}\n"), digest(&[&text], DIGEST_LENGTH)))
    }

    pub fn read(folder: &Path, expected: &str) -> Result<Self> {
        let Source { name, text, .. } = Source::read(&folder.join(FILE))?;
        let is_own = digest(&[text.trim_end()], DIGEST_LENGTH) == expected;
        ensure!(is_own, "{name} is of another migration than this script; run `ecs-delta migrate` again");
        let index: Self = serde_json::from_str(&text).with_context(|| format!("cannot read {name}"))?;
        ensure!(index.version == VERSION, "{name} was written by a later ecs-delta");
        Ok(index)
    }

    pub fn has_nested_stacks(&self) -> bool {
        self.origin.len() > 1
    }

    pub fn takes_part(&self, parent: &str, id: &str) -> bool {
        self.origin.contains_key(&join_id(parent, id))
    }

    /// As they are now, since the user may have edited them.
    pub fn templates(&self, folder: &Path) -> Result<Vec<Templates>> {
        let read = |(path, file): (&String, &String)| Ok((path.clone(), Template::read(&folder.join(file))?));
        self.steps.iter().map(|step| step.files.iter().map(read).collect()).collect()
    }

    /// Before the first step, and after each.
    pub fn states(&self, steps: &[Templates]) -> Vec<State> {
        let state = |step: &Templates| step.iter().map(|(path, it)| (path.clone(), it.value.clone())).collect();
        [self.origin.clone()].into_iter().chain(steps.iter().map(state)).collect()
    }
}
