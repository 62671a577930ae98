//! Nested stacks, and where their templates are.
//!
//! A resource inside one goes by its path of logical ids, such as `Backend/Web`.

use super::{Source, Template};
use anyhow::{Result, bail, ensure};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

pub const SEPARATOR: char = '/';
pub const STACK_TYPE: &str = "AWS::CloudFormation::Stack";
/// Stands for a stack of a CDK app, in the template that [`super::assembly`] makes up.
pub const APP_STACK_TYPE: &str = "CDK stack";
/// CloudFormation takes 2,500 resources in one operation on nested stacks.
pub const MOST_STACKS: usize = 2500;
pub const MOST_LEVELS: usize = 30;

#[derive(Clone, Debug)]
pub enum Child {
    Read(Box<Template>),
    /// With the reason.
    Unread(String),
}

#[derive(Clone, Debug, Default)]
pub struct Children {
    /// Those of a deployed stack.
    pub by_id: BTreeMap<String, Child>,
    /// Those of a file, where several resources and every pass of a loop may share one.
    by_location: BTreeMap<String, Child>,
}

impl Children {
    pub fn get(&self, id: &str, resource: &Value) -> Option<&Child> {
        self.by_id.get(id).or_else(|| self.by_location.get(&location(resource).to_string()))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        self.by_id.values().chain(self.by_location.values()).filter_map(Child::template)
    }
}

impl Child {
    pub fn template(&self) -> Option<&Template> {
        if let Self::Read(template) = self { Some(template) } else { None }
    }
}

/// The property that says where a nested stack's template is. None for any other resource.
pub fn location_property(resource: &Value) -> Option<&'static str> {
    match resource["Type"].text() {
        STACK_TYPE | APP_STACK_TYPE => Some("TemplateURL"),
        "AWS::Serverless::Application" => Some("Location"),
        _ => None,
    }
}

pub fn location(resource: &Value) -> &Value {
    location_property(resource).map_or(&Value::Null, |name| &resource["Properties"][name])
}

/// A path that a packaging tool would upload.
pub fn local_path(value: &Value) -> Option<&str> {
    value.some_text().filter(|path| !path.contains("://"))
}

/// A resource's stack, which is empty for the root, and its own logical id.
pub fn split_id(id: &str) -> (&str, &str) {
    id.rsplit_once(SEPARATOR).unwrap_or(("", id))
}

pub fn join_id(stack: &str, id: &str) -> String {
    if stack.is_empty() { id.into() } else { format!("{stack}{SEPARATOR}{id}") }
}

/// The nested stacks around a resource, the innermost first.
pub fn stacks_around(id: &str) -> impl Iterator<Item = &str> {
    id.rmatch_indices(SEPARATOR).map(move |(at, _)| &id[..at])
}

impl Template {
    /// Reads the nested templates that are local files, given the path of this one.
    pub fn follow(self, path: &Path) -> Result<Self> {
        Trail::default().follow(self, path)
    }

    /// This template, and those inside it at any depth.
    pub fn family(&self) -> Vec<&Template> {
        [self].into_iter().chain(self.children.templates().flat_map(Template::family)).collect()
    }

    /// The template of a nested stack at any depth, or this one for the root.
    pub fn at(&self, stack: &str) -> Option<&Template> {
        let mut ids = stack.split(SEPARATOR).filter(|id| !id.is_empty());
        ids.try_fold(self, |parent, id| parent.children.get(id, &parent.value["Resources"][id])?.template())
    }
}

#[derive(Default)]
struct Trail {
    /// The files being read, each with its real path.
    open: Vec<(PathBuf, String)>,
    count: usize,
}

impl Trail {
    fn follow(&mut self, mut template: Template, path: &Path) -> Result<Template> {
        let (real, name) = (path.canonicalize().unwrap_or_else(|_| path.into()), &template.source.name);
        if let Some(first) = self.open.iter().position(|(open, _)| *open == real) {
            let names: Vec<_> = self.open[first..].iter().map(|(_, name)| name.as_str()).collect();
            bail!("the nested stacks form a cycle: {} → {name}", names.join(" → "));
        }
        self.count += 1;
        ensure!(self.count <= MOST_STACKS, "{name}: there are more nested stacks than the limit of {MOST_STACKS}");
        ensure!(self.open.len() < MOST_LEVELS, "{name}: stacks nest more deeply than the limit of {MOST_LEVELS}");
        self.open.push((real, name.clone()));
        for resource in stacks_in(&template.value["Resources"]) {
            if let Entry::Vacant(entry) = template.children.by_location.entry(location(resource).to_string()) {
                entry.insert(self.child(resource, path)?);
            }
        }
        self.open.pop();
        Ok(template)
    }

    fn child(&mut self, resource: &Value, parent: &Path) -> Result<Child> {
        let written = local_path(location(resource)).map(|path| parent.with_file_name(path));
        Ok(match written.or_else(|| super::assembly::asset_path(resource, parent)) {
            Some(path) if path.is_file() => {
                Child::Read(self.follow(Template::parse(Source::read(&path)?)?, &path)?.into())
            }
            Some(path) => Child::Unread(format!("there is no file {}", path.display())),
            None => Child::Unread("its template is remote, not a local file".into()),
        })
    }
}

/// The nested stacks as written, those in loops too.
fn stacks_in(resources: &Value) -> Vec<&Value> {
    let resources = resources.as_object().into_iter().flat_map(|members| members.values());
    resources.flat_map(|it| if location_property(it).is_some() { vec![it] } else { stacks_in(&it[2]) }).collect()
}
