//! `ecs-delta migrate`: the templates that move running services to another resource type or logical id.
//!
//! It writes the steps and prints a script. The script asks [`run`](run::run) what to deploy next, and whether a
//! change set is safe.

mod advice;
mod audit;
mod index;
mod nesting;
mod position;
mod references;
mod render;
mod request;
mod review;
mod rewrite;
mod roles;
pub mod run;
mod script;
mod selection;
mod steps;

use crate::account::{Account, Stack};
use crate::evaluate::{Context, Scope};
use crate::template::Template;
use crate::terminal::{self, printable};
use anyhow::{Context as _, Result, bail};
use index::Index;
use nesting::Draft;
use script::Script;
use selection::Selection;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Form {
    /// Custom::EcsService
    Custom,
    /// Delta::ECS::Service
    Registry,
}

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The template that is deployed. For a service in a nested stack, the root's
    template: PathBuf,
    /// The folder for the numbered templates
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The type that a native service moves to
    #[arg(long, value_enum, default_value = "custom")]
    form: Form,
    /// Move only this logical id, or Stack/Id in a nested stack. Repeatable
    #[arg(long, value_name = "ID")]
    resource: Vec<String>,
    /// Move this service, native or ecs-delta's, to a logical id of your choice. Repeatable
    #[arg(long, value_name = "OLD=NEW", conflicts_with = "back")]
    rename: Vec<String>,
    /// Check the template against this stack, read generated service names from it, and name it in the script
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// Move the listeners and rules that blue/green services use, and no service
    #[arg(long, conflicts_with_all = ["rename", "form"])]
    listeners: bool,
    /// Move from ecs-delta back to the native type
    #[arg(long)]
    back: bool,
    /// Ask for no change sets of nested stacks, where CloudFormation fails to make them
    #[arg(long)]
    shallow: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let template = Template::read(&options.template)?.follow(&options.template)?;
    let (mut context, mut stack) = (Context::of(&[&template]), None);
    if let Some(name) = &options.stack {
        let aws = options.account.connect().await?.aws;
        stack.insert(Stack::fetch(&aws, name).await?).inform(&aws, &mut context, &[&template]).await;
    }
    let arguments = stack.as_ref().map(|stack| stack.arguments.clone()).unwrap_or_default();
    let scope = Scope::new(&template, &arguments, &context)?;
    let selection = Selection::new(&scope, options)?;
    let draft = Draft::new(&selection, options)?;
    let index = Index::new(&selection, &draft, options);
    if let Some(stack) = &stack {
        position::find(&draft.states(), &index, stack).with_context(|| {
            format!("{} is not the template that is deployed, so deploy it first", template.source.name)
        })?;
    }
    let mut files = draft.files()?;
    let advice = advice::all(&selection, &draft, options);
    let (index_text, digest) = index.to_text()?;
    files.push((index::FILE.into(), index_text.into()));
    write_all(&template, &options.out, &files)?;

    let comments = summary(&selection, &draft, &options.out).into_iter().chain(advice);
    let comments = comments.map(|line| printable(format!("# {}", context.symbols.reveal(&line)).trim_end()) + "\n");
    let script = Script { options, index: &index, digest: &digest };
    terminal::print(&format!("{}\n{}", comments.collect::<String>(), script.commands()))?;
    Ok(ExitCode::SUCCESS)
}

fn summary(selection: &Selection, draft: &Draft, folder: &Path) -> Vec<String> {
    let ids: Vec<_> = selection.paths().collect();
    let mut lines = vec![format!("Wrote the steps for {}. Nothing in AWS has changed.", ids.join(", ")), String::new()];
    let steps: Vec<_> = draft.root().iter().map(|step| (folder.join(&step.file).display().to_string(), step)).collect();
    let width = steps.iter().map(|(path, _)| path.chars().count()).max().unwrap_or_default();
    lines.extend(steps.iter().map(|(path, step)| format!("  {path:width$}  {}", step.purpose)));
    lines.push(String::new());
    lines
}

fn write_all(template: &Template, folder: &Path, files: &[(String, Vec<u8>)]) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    let inputs: Vec<_> = template.family().iter().flat_map(|it| it.source.path().canonicalize()).collect();
    let paths = || files.iter().map(|(name, _)| folder.join(name));
    if let Some(path) = paths().find(|path| path.canonicalize().is_ok_and(|path| inputs.contains(&path))) {
        bail!("{} is a template being read, and is never overwritten; choose another --out", path.display());
    }
    for (path, (_, bytes)) in paths().zip(files) {
        // A new file, so that nothing is written through a link to another.
        let cleared = if path.symlink_metadata().is_ok() { fs::remove_file(&path) } else { Ok(()) };
        cleared.and_then(|()| fs::write(&path, bytes)).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
