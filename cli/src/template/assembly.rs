//! A `cdk.out` folder: the templates of its stacks, and of their nested stacks.

use super::nested::{APP_STACK_TYPE, MOST_LEVELS, location};
use super::syntax::Document;
use super::{Source, Template};
use anyhow::{Context, Result, bail, ensure};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MANIFEST: &str = "manifest.json";

pub struct Assembly {
    folder: PathBuf,
    stacks: Vec<AppStack>,
}

struct AppStack {
    /// What CloudFormation calls it, and the account and Region. Its construct may be renamed freely.
    name: String,
    environment: String,
    /// From the app's folder.
    file: PathBuf,
}

fn read_json(path: &Path) -> Result<Value> {
    Ok(Document::parse(&Source::read(path)?)?.root.value())
}

fn artifacts<'a>(manifest: &'a Value, kind: &'a str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    let all = manifest["artifacts"].as_object().into_iter().flatten();
    all.filter(move |(_, it)| it["type"] == kind).map(|(id, it)| (id, &it["properties"]))
}

impl Assembly {
    pub fn read(folder: &Path) -> Result<Self> {
        let name = folder.display();
        ensure!(folder.join(MANIFEST).is_file(), "{name} is a folder, but no cdk.out: it has no {MANIFEST}");
        let mut assembly = Self { folder: folder.into(), stacks: Vec::new() };
        assembly.add_stage(Path::new(""), 0)?;
        ensure!(!assembly.stacks.is_empty(), "{name} has no stack; run `cdk synth`");
        Ok(assembly)
    }

    fn add_stage(&mut self, stage: &Path, level: usize) -> Result<()> {
        ensure!(
            level < MOST_LEVELS,
            "{}: its stages nest more deeply than {MOST_LEVELS} levels",
            self.folder.display()
        );
        let manifest = read_json(&self.folder.join(stage).join(MANIFEST))?;
        self.stacks.extend(artifacts(&manifest, "aws:cloudformation:stack").map(|(id, it)| AppStack {
            environment: manifest["artifacts"][id]["environment"].text().trim_start_matches("aws://").replace('/', " "),
            name: it["stackName"].some_text().unwrap_or(id).into(),
            file: stage.join(it["templateFile"].text()),
        }));
        artifacts(&manifest, "cdk:cloud-assembly")
            .try_for_each(|(_, it)| self.add_stage(&stage.join(it["directoryName"].text()), level + 1))
    }

    /// The file of its stack, if it has just one.
    pub fn only_stack(&self) -> Option<PathBuf> {
        if let [only] = self.stacks.as_slice() { Some(self.folder.join(&only.file)) } else { None }
    }

    pub fn is_one_stack_with(&self, other: &Self) -> bool {
        let ([this], [that]) = (self.stacks.as_slice(), other.stacks.as_slice()) else { return false };
        (&this.name, &this.environment) == (&that.name, &that.environment)
    }

    /// The file of the stack that CloudFormation knows by this name or id.
    pub fn file_of(&self, stack: &str) -> Result<PathBuf> {
        let (name, folder) = (stack.split('/').nth(1).unwrap_or(stack), self.folder.display());
        let names = || self.stacks.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(", ");
        match self.stacks.iter().filter(|it| it.name == name).collect::<Vec<_>>()[..] {
            [only] => Ok(self.folder.join(&only.file)),
            [] => bail!("{folder} has no stack {name}; it has {}", names()),
            _ => bail!("{folder} has several stacks named {name}; give the template of one"),
        }
    }

    /// A template that has each stack of the app as a nested one. Leaving the app deletes no stack.
    /// A stack goes by its name, and by its environment too if either app has that name in another.
    pub fn as_template(&self, other: &Self) -> Result<Template> {
        let id = |stack: &AppStack| {
            let mut all = self.stacks.iter().chain(&other.stacks);
            let is_shared = all.any(|it| it.name == stack.name && it.environment != stack.environment);
            if is_shared { format!("{} ({})", stack.name, stack.environment) } else { stack.name.clone() }
        };
        let resource = |stack: &AppStack| {
            let properties = json!({ "TemplateURL": stack.file.to_string_lossy() });
            (id(stack), json!({ "Type": APP_STACK_TYPE, "DeletionPolicy": "Retain", "Properties": properties }))
        };
        let resources: Map<_, _> = self.stacks.iter().map(resource).collect();
        let folder = self.folder.display();
        ensure!(resources.len() == self.stacks.len(), "{folder} has two stacks of one name; give the template of one");
        let text = json!({ "Resources": resources }).to_string();
        let source = Source::new(&self.folder.display().to_string(), &text);
        let mut app = Template::parse(source)?.follow(&self.folder.join(MANIFEST))?;
        for stack in &self.stacks {
            app.at(&id(stack)).with_context(|| format!("cannot read {}", self.folder.join(&stack.file).display()))?;
        }
        let declared = app.children.templates().flat_map(|it| it.value["Parameters"].as_object()).flatten();
        let declared: BTreeMap<_, _> = declared.map(|(name, _)| (name.clone(), json!({}))).collect();
        app.value["Parameters"] = json!(declared);
        Ok(app)
    }
}

/// The file behind a nested stack's URL, if the CDK made `parent`.
pub fn asset_path(resource: &Value, parent: &Path) -> Option<PathBuf> {
    let listed = || {
        let (manifest, url) = (read_json(&parent.with_file_name(MANIFEST)).ok()?, location(resource).to_string());
        let lists = artifacts(&manifest, "cdk:asset-manifest");
        lists.filter_map(|(_, it)| read_json(&parent.with_file_name(it["file"].text())).ok()).find_map(|assets| {
            let (_, file) = assets["files"].as_object()?.iter().find(|(hash, _)| url.contains(*hash))?;
            file["source"]["path"].some_text().map(String::from)
        })
    };
    let path = resource["Metadata"]["aws:asset:path"].some_text().map(String::from).or_else(listed)?;
    Some(parent.with_file_name(path))
}
