//! `ecs-delta plan`: two templates in, the handler's plan for each service out.

mod comparison;
mod containers;
mod definition;
mod groups;
mod inputs;
mod kept_images;
mod listeners;
mod live;
mod markdown;
mod outcome;
mod preflight;
mod protected;
mod report;
mod subject;
mod text;
mod transforms;
mod unseen;
mod waits;
mod wording;

use crate::account::Account;
use crate::terminal;
use anyhow::{Result, bail};
pub use comparison::Comparison;
pub use report::{Action, Report, ServiceReport};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The template that is deployed, or a cdk.out folder
    #[arg(long, value_name = "OLD", required_unless_present = "stack", conflicts_with = "stack")]
    before: Option<PathBuf>,
    /// Take the old template, its parameters, ids and live state from this stack, read-only
    #[arg(long, value_name = "NAME")]
    stack: Option<String>,
    /// The template to deploy, or a cdk.out folder
    #[arg(long, value_name = "NEW")]
    after: PathBuf,
    /// A parameter's value in both templates; with --stack, in the new one. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    parameter: Vec<String>,
    /// A file of parameter values, which --parameter overrides
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// The environment to take from samconfig.toml or .yaml [default: default]
    #[arg(long, value_name = "NAME")]
    config_env: Option<String>,
    /// A parameter's value in the old template, where that differs. Repeatable
    #[arg(long, value_name = "KEY=VALUE", conflicts_with = "stack")]
    before_parameter: Vec<String>,
    /// A file of the old template's parameter values, where they differ
    #[arg(long, value_name = "FILE", conflicts_with = "stack")]
    before_parameters: Option<PathBuf>,
    /// Saved output of `aws ecs describe-services --include TAGS`. Repeatable
    #[arg(long, value_name = "FILE", conflicts_with = "stack")]
    live: Vec<PathBuf>,
    /// Print JSON
    #[arg(long, conflicts_with = "markdown")]
    json: bool,
    /// Print Markdown, for a pull request comment
    #[arg(long)]
    markdown: bool,
    /// Exit with 2 when there are changes
    #[arg(long)]
    detailed_exitcode: bool,
    #[command(flatten)]
    account: Account,
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let report = match (&options.before, &options.stack) {
        (Some(before), _) => inputs::from_files(options, before)?,
        (_, Some(stack)) => inputs::from_stack(options, stack).await?,
        _ => bail!("give --before or --stack"),
    };
    terminal::print(&match options {
        Options { json: true, .. } => format!("{:#}\n", report.to_json()),
        Options { markdown: true, .. } => markdown::render(&report),
        _ => text::render(&report),
    })?;
    Ok(match report.has(Action::Refuse) {
        true => ExitCode::FAILURE,
        false if options.detailed_exitcode && report.has_changes() => ExitCode::from(2),
        false => ExitCode::SUCCESS,
    })
}
