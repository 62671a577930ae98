//! `ecs-delta install`: installs or upgrades the stack of `template.yaml`, or exports it.

mod arguments;
mod bucket;
mod bundle;
mod change;
mod dependents;
mod installed;
mod report;

use crate::account::change_set::ChangeSet;
use crate::account::{Account, Connection};
use crate::terminal::{confirm, print};
use anyhow::{Result, bail, ensure};
use arguments::Arguments;
use bucket::Bucket;
use bundle::{Bundle, VERSION};
use change::Change;
use installed::Installed;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The installation's stack
    #[arg(long, value_name = "NAME", default_value = "ecs-delta")]
    stack: String,
    /// A parameter's value. One that is left out keeps its value. Repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    parameter: Vec<String>,
    /// A file of parameter values, which --parameter overrides
    #[arg(long, value_name = "FILE")]
    parameters: Option<PathBuf>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Install although the stack has a later release
    #[arg(long)]
    allow_downgrade: bool,
    /// A bucket of yours in the same Region, for the zips [default: ecs-delta-ACCOUNT-REGION, created if need be]
    #[arg(long, value_name = "NAME")]
    bucket: Option<String>,
    /// The service role that CloudFormation is to use [default: the stack's, or none]
    #[arg(long, value_name = "ARN")]
    role_arn: Option<String>,
    /// A folder with handler.zip and delta-ecs-service.zip [default: the zips inside this program]
    #[arg(long, value_name = "DIR")]
    handler: Option<PathBuf>,
    /// Write the template and the zips to a folder, and call no AWS API
    #[arg(long, value_name = "DIR")]
    #[arg(conflicts_with_all = ["stack", "parameter", "parameters", "allow_downgrade", "bucket", "role_arn"])]
    export: Option<PathBuf>,
    #[command(flatten)]
    account: Account,
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let given = arguments::given(options.parameters.as_deref(), &options.parameter)?;
    let bundle = Bundle::load(options.handler.as_deref())?;
    if let Some(folder) = &options.export {
        print(&report::exported(folder, &bundle.export(folder)?))?;
        return Ok(ExitCode::SUCCESS);
    }
    let connection = options.account.connect().await?;
    let bucket = Bucket::of_account(&connection, options.bucket.as_deref()).await?;
    let installed = Installed::read(&connection, &options.stack).await?;
    if let Some(installed) = installed.as_ref().filter(|_| !options.allow_downgrade) {
        installed.check_is_no_later_than(VERSION)?;
    }
    let arguments = Arguments::new(given, installed.as_ref())?;
    if arguments.get("Forms") != "custom" && arguments.before("Forms").is_none_or(|forms| forms == "custom") {
        installed::check_type_is_free(&connection).await?;
    }
    print(&report::heading(&options.stack, &bucket.account, &bucket.region, installed.as_ref()))?;

    if bucket.is_missing().await? {
        ask(options, &format!("Create the bucket {} for the handler's zips?", bucket.name))?;
        bucket.create().await?;
    }
    bucket.upload(&bundle).await?;
    let change = Change::create(&connection, options, &bundle.template_in(&bucket.name), &arguments).await?;
    match review(&connection, options, &change, &arguments).await {
        Ok(Verdict::Apply) => change.execute().await?,
        verdict => {
            change.discard().await;
            verdict?;
            print("Already up to date.\n")?;
        }
    }
    print(&report::usage(&arguments))?;
    Ok(ExitCode::SUCCESS)
}

enum Verdict {
    Apply,
    NothingToDo,
}

async fn review(
    connection: &Connection,
    options: &Options,
    change: &Change,
    arguments: &Arguments<'_>,
) -> Result<Verdict> {
    let set = connection.finished_change_set(&change.id).await?;
    if set.status != "CREATE_COMPLETE" {
        ensure!(is_empty(&set), "{}", report::refusal(&set.reason, &options.stack, arguments));
        return Ok(Verdict::NothingToDo);
    }
    print(&report::changes(&set, arguments))?;
    dependents::check(connection, arguments, &set).await?;
    ask(options, "Apply these changes?")?;
    Ok(Verdict::Apply)
}

/// CloudFormation has no code for this, only two wordings.
fn is_empty(set: &ChangeSet) -> bool {
    ["didn't contain changes", "No updates are to be performed"].iter().any(|it| set.reason.contains(it))
}

fn ask(options: &Options, question: &str) -> Result<()> {
    if !options.yes && !confirm(question)? {
        bail!("not confirmed, so the stack {} is as it was; --yes skips the question", options.stack);
    }
    Ok(())
}
