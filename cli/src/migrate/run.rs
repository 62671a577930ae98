//! `ecs-delta migration`: the two questions that a migration's script asks. Neither writes to AWS.

use super::index::{Index, Templates};
use super::leave_code_deploy::MOVE;
use super::position::{self, Position};
use super::request::{self, Request};
use super::review::Review;
use super::steps::{ADOPT, IMPORT};
use crate::account::{Account, Connection, Stack};
use crate::terminal::{self, counted, printable};
use anyhow::{Context, Result, bail, ensure};
use ecs_delta_handler::clock::{Clock, sleep};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

pub const CHANGE_SET_FILE: &str = "change-set.json";
pub const UPLOADS: &str = "templates";
pub const TAGGINGS: &str = "tag";
pub const UNTAGGINGS: &str = "untag";

#[derive(clap::Args, Debug)]
pub struct Options {
    #[command(subcommand)]
    question: Question,
    /// The folder that `migrate` wrote
    #[arg(long, value_name = "DIR")]
    steps: PathBuf,
    /// The digest of its index
    #[arg(long)]
    id: String,
    #[arg(long, value_name = "NAME")]
    stack: String,
    #[command(flatten)]
    account: Account,
}

#[derive(clap::Subcommand, Debug)]
enum Question {
    /// Wait for the stack to rest, and write the AWS CLI's input for the next step, if there is one
    Next {
        /// The folder for that input
        #[arg(long, value_name = "DIR")]
        work: PathBuf,
        /// The address under which templates are uploaded
        #[arg(long, default_value = "")]
        url: String,
        /// The change set that has just been executed
        #[arg(long, default_value = "")]
        after: String,
        /// Ask for no change sets of nested stacks
        #[arg(long)]
        shallow: bool,
    },
    /// Fail unless a change set does only what the next step should
    Check { change_set: String },
}

struct Run {
    connection: Connection,
    index: Index,
    steps: Vec<Templates>,
    stack: Stack,
    position: Position,
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let index = Index::read(&options.steps, &options.id)?;
    let (steps, connection) = (index.templates(&options.steps)?, options.account.connect().await?);
    if let Question::Next { after, .. } = &options.question {
        await_start(&connection, after).await;
    }
    let stack = at_rest(&connection, &options.stack).await?;
    ensure!(!stack.is_nested, "{} is a nested stack; migrate the template and stack of its root", stack.name);
    let position = position::find(&index.states(&steps), &index, &stack)
        .context("the stack has neither the template that was migrated nor one of its steps, so nothing is deployed")?;
    let has_moved = index.steps[..position.done].iter().any(|step| step.name == MOVE);
    for departure in index.departures.iter().filter(|_| position.done < index.steps.len()) {
        departure.check(&connection.aws, has_moved).await?;
    }
    let run = Run { connection, index, steps, stack, position };
    match &options.question {
        Question::Next { work, url, after, shallow } => run.prepare(work, url, after, *shallow).await?,
        Question::Check { change_set } => run.check(change_set).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn say(text: &str) -> Result<()> {
    Ok(terminal::print(&(printable(text) + "\n"))?)
}

/// Just after ExecuteChangeSet, the stack may still look as it did. If it always does, the step counts as failed.
async fn await_start(connection: &Connection, change_set: &str) {
    for _ in (0..60).take_while(|_| !change_set.is_empty()) {
        match connection.change_set(change_set).await {
            Ok(set) if set.execution == "AVAILABLE" => sleep(1.0).await,
            _ => return,
        }
    }
}

async fn at_rest(connection: &Connection, name: &str) -> Result<Stack> {
    let is_busy = |status: &str| status.ends_with("_IN_PROGRESS") && status != "REVIEW_IN_PROGRESS";
    let (mut busy, mut pause) = (name.to_owned(), 0.2_f64);
    loop {
        let described = Stack::describe(&connection.aws, &busy).await;
        if !is_busy(
            described.with_context(|| format!("cannot read the stack {busy}"))?["StackStatus"]
                .as_str()
                .unwrap_or_default(),
        ) {
            let stack = Stack::fetch(&connection.aws, name).await?;
            let id = |path: &String| stack.physical_ids.get(path).unwrap_or(&stack.id).clone();
            if let Some((path, status)) = stack.statuses.iter().find(|(_, status)| status.ends_with("_FAILED")) {
                bail!("the stack {} is {status}; bring it back to rest, and run this again", id(path));
            }
            let Some((path, _)) = stack.statuses.iter().find(|(_, status)| is_busy(status)) else { return Ok(stack) };
            busy = id(path);
        }
        sleep(pause).await;
        pause = (pause * 1.5).min(5.0);
    }
}

impl Run {
    fn request<'a>(&'a self, number: usize, target: &'a str, url: &'a str) -> Request<'a> {
        let (index, stack) = (&self.index, &self.stack);
        Request { index, step: &index.steps[number], templates: &self.steps[number], stack, target, url }
    }

    /// What the names of the next step's change sets start with.
    fn prefix(&self) -> Option<String> {
        let step = self.index.steps.get(self.position.done)?;
        let stack = step.files.keys().position(|path| *path == self.position.target)?;
        Some(format!("ecs-delta-{}-{stack}-", step.name))
    }

    async fn prepare(&self, work: &Path, url: &str, after: &str, is_shallow: bool) -> Result<()> {
        let (aws, Position { done, target }) = (&self.connection.aws, &self.position);
        clear(work)?;
        let Some(prefix) = self.prefix() else {
            write_calls(&work.join(UNTAGGINGS), &request::untaggings(aws, &self.index, &self.stack).await?)?;
            return say(&format!("Nothing is left to migrate in {}.", self.stack.name));
        };
        let request = self.request(*done, target, url);
        let (name, status) = (&request.step.name, &self.stack.statuses[target]);
        ensure!(
            !after.contains(&prefix),
            "{name} failed, and the stack is {status}; its events say why. Then run this again"
        );
        // A later step that cannot be sent should stop the first.
        (*done..self.steps.len()).try_for_each(|number| self.request(number, "", url).input().map(drop))?;

        let import = self.index.steps.iter().position(|step| step.name == IMPORT);
        if let Some(import) = import.filter(|import| self.index.moves_listeners && done <= import) {
            request.check_traffic(aws, &self.steps[import]).await?;
        }

        let (mut input, uploads) = request.input()?;
        input["ChangeSetName"] = format!("{prefix}{:.0}", Clock::system().now() * 1e3).into();
        if request.is_import() {
            input["ResourcesToImport"] = request.imports(aws).await?;
        }
        if !is_shallow && !request.is_import() && !self.stack.template.children.by_id.is_empty() {
            input["IncludeNestedStacks"] = true.into();
        }
        if name == ADOPT {
            write_calls(&work.join(TAGGINGS), &request.releases(aws).await?)?;
        }
        uploads.iter().try_for_each(|(file, text)| write(&work.join(UPLOADS).join(file), text))?;
        write(&work.join(CHANGE_SET_FILE), &ascii(&input))?;
        say(&format!("Next is {name}{}.", if target.is_empty() { String::new() } else { format!(", in {target}") }))
    }

    async fn check(&self, id: &str) -> Result<()> {
        let prefix = self.prefix().context("every step is deployed already")?;
        let (step, target) = (&self.index.steps[self.position.done].name, &self.position.target);
        let set = self.connection.finished_change_set(id).await?;
        let stack_id = self.stack.physical_ids.get(target).unwrap_or(&self.stack.id);
        let is_next = set.name.starts_with(&prefix) && set.stack_id == *stack_id;
        ensure!(is_next, "the change set {} is not for {step}, which is next; run this again", set.name);
        let review = Review::of(&self.connection, &self.index, &self.stack, step, (target, id)).await?;
        ensure!(
            review.objections.is_empty(),
            "{step} is not executed, since it does more than migrate: {}. Deploy that first. If it is harmless, \
             execute the change set {id} yourself, and run this again",
            review.objections.join("; ")
        );
        for path in &review.unlisted {
            say(&format!("{path} has no change set of its own, so only its template and parameters are checked."))?;
        }
        say(&format!("Its change set has {}, all of the migration.", counted(review.count, "change")))
    }
}

fn clear(work: &Path) -> Result<()> {
    for path in
        [CHANGE_SET_FILE, UPLOADS, TAGGINGS, UNTAGGINGS].map(|name| work.join(name)).iter().filter(|it| it.exists())
    {
        let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        removed.with_context(|| format!("cannot remove {}", path.display()))?;
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

fn write_calls(folder: &Path, calls: &[Value]) -> Result<()> {
    calls.iter().enumerate().try_for_each(|(number, call)| write(&folder.join(format!("{number}.json")), &ascii(call)))
}

/// The AWS CLI reads its input in the locale's encoding.
fn ascii(value: &Value) -> String {
    let escaped = |unit: u16| if unit < 128 { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
    value.to_string().encode_utf16().map(escaped).collect()
}
