//! `ecs-delta migrate`: the templates that move running services to another resource type, logical id or controller.
//!
//! It writes the steps and prints a script. The script asks [`run`](run::run) what to deploy next, and whether a
//! change set is safe.

mod advice;
mod audit;
mod index;
mod leave_code_deploy;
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
    #[arg(required_unless_present = "to_ecs_blue_green")]
    template: Option<PathBuf>,
    /// The folder for the numbered templates
    #[arg(long, value_name = "DIR", required = false, required_unless_present = "to_ecs_blue_green")]
    #[arg(default_value_if("to_ecs_blue_green", "true", "steps"))]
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
    /// Move CODE_DEPLOY services to ECS's own blue/green, in place [default: the stack's template, into steps/]
    #[arg(long, requires = "stack", conflicts_with_all = ["rename", "form", "listeners", "back"])]
    to_ecs_blue_green: bool,
    /// Ask for no change sets of nested stacks, where CloudFormation fails to make them
    #[arg(long)]
    shallow: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let local = options.template.as_ref().map(|path| Template::read(path)?.follow(path)).transpose()?;
    let (mut connection, mut stack) = (None, None);
    if let Some(name) = &options.stack {
        stack = Some(Stack::fetch(&connection.insert(options.account.connect().await?).aws, name).await?);
    }
    let template = local.or_else(|| stack.as_ref().map(deployed_template)).context("give a template")?;
    let mut context = Context::of(&[&template]);
    if let Some((stack, connection)) = stack.as_ref().zip(connection.as_ref()) {
        stack.inform(&connection.aws, &mut context, &[&template]).await;
    }
    let arguments = stack.as_ref().map(|stack| stack.arguments.clone()).unwrap_or_default();
    let scope = Scope::new(&template, &arguments, &context)?;
    let (draft, index, advice) = match connection.as_ref().filter(|_| options.to_ecs_blue_green) {
        Some(connection) => leave_code_deploy::draft(connection, &scope, options).await?,
        None => {
            let selection = Selection::new(&scope, options)?;
            let draft = Draft::new(&selection, options)?;
            let (index, advice) = (Index::new(&selection, &draft, options), advice::all(&selection, &draft, options));
            (draft, index, advice)
        }
    };
    if let Some(stack) = &stack {
        position::find(&draft.states(), &index, stack).with_context(|| {
            format!("{} is not the template that is deployed, so deploy it first", template.source.name)
        })?;
    }
    let mut files = draft.files()?;
    let (index_text, digest) = index.to_text()?;
    files.push((index::FILE.into(), index_text.into()));
    write_all(&template, &options.out, &files)?;

    let comments = summary(&index, &draft, &options.out).into_iter().chain(advice);
    let comments = comments.map(|line| printable(format!("# {}", context.symbols.reveal(&line)).trim_end()) + "\n");
    let script = Script { options, index: &index, digest: &digest };
    terminal::print(&format!("{}\n{}", comments.collect::<String>(), script.commands()))?;
    Ok(ExitCode::SUCCESS)
}

/// Named as a file, since the steps take their extension from it.
fn deployed_template(stack: &Stack) -> Template {
    let mut template = stack.template.clone();
    template.source.name = format!("{}.{}", stack.name, if template.document.is_json { "json" } else { "yaml" });
    template
}

fn summary(index: &Index, draft: &Draft, folder: &Path) -> Vec<String> {
    let ids = &index.services;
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
