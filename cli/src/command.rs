//! The command line's shape, its help, and its exit codes.

use crate::on_call::{self, Order};
use crate::terminal::{self, BAD, paint, printable};
use crate::{install, migrate, plan, status};
use anyhow::Result;
use clap::{CommandFactory, Parser};
use std::process::ExitCode;

const INSTALL_HELP: &str = "\
Examples:
  Install, for services whose roles begin with shop-:
    ecs-delta install --parameter 'PassableRoleArns=arn:aws:iam::123456789012:role/shop-*'

  Upgrade, keeping every parameter:
    ecs-delta install

  Write the template and the zips, for a StackSet or a pipeline:
    ecs-delta install --export out

Parameters: Forms, PassableRoleArns, Clusters, CodeDeployApplications, AllowRegisterTaskDefinition,
AllowDeregisterTaskDefinition, LoadBalancerNames, UserPoolArns, LogRetentionDays, FunctionName,
ServiceTokenExportName, PermissionsBoundaryArn, RolePath, LogKmsKeyArn.

Exit status: 0, or 1 on an error, a refusal or a no.";

const PLAN_HELP: &str = "\
Examples:
  Review an edit, offline:
    git show main:app.yaml > old.yaml
    ecs-delta plan --before old.yaml --after app.yaml --parameters prod.json

  See what a new image does to the deployed stack:
    ecs-delta plan --stack shop --after app.yaml --parameter Image=shop:42

  Compare two CDK apps, or use SAM's parameters:
    ecs-delta plan --before main/cdk.out --after cdk.out
    ecs-delta plan --stack shop --after template.yaml --config-env prod

  Comment on a pull request, with saved live state:
    aws ecs describe-services --cluster shop --services web --include TAGS > live.json
    ecs-delta plan --before old.yaml --after app.yaml --live live.json --markdown

Exit status: 0, or 1 on an error or a refusal. With --detailed-exitcode, 2 when there are changes.";

const MIGRATE_HELP: &str = "\
Examples:
  Move every AWS::ECS::Service to Custom::EcsService:
    ecs-delta migrate app.yaml --out steps --stack shop

  Move one service to the registry type, with no access to AWS:
    ecs-delta migrate app.yaml --out steps --form registry --resource Web

  Give a service another logical id, with no restart:
    ecs-delta migrate app.yaml --out steps --rename WebDelta=Web

  Move the listeners and rules in front of blue/green services:
    ecs-delta migrate app.yaml --out steps --listeners

  Move from CodeDeploy to ECS's own blue/green, in place:
    ecs-delta migrate app.yaml --out steps --to-ecs-blue-green --stack shop

  Go back to the native type:
    ecs-delta migrate app.yaml --out steps --back

It changes nothing in AWS. What it prints is a shell script that deploys the steps in turn,\n\
each as a checked change set, and that can be run again at any point.";

const STATUS_HELP: &str = "\
Examples:
  ecs-delta status --cluster shop --service web
  ecs-delta status --cluster shop --service web --watch
  ecs-delta status --stack shop --json

  Start beside a stack update, and follow what it deploys:
    ecs-delta status --stack shop --watch --next

Exit status: 0, or 1 on an error, when the latest deployment has failed, or when the service is unhealthy.";

const APPROVE_HELP: &str = "\
Examples:
  ecs-delta approve --cluster shop --service web
  ecs-delta approve --cluster shop --service web --yes

Exit status: 0, or 1 on an error, a no, or when no deployment waits for approval.";

const FINISH_HELP: &str = "\
Examples:
  ecs-delta finish --cluster shop --service web

Only CodeDeploy's hold can be ended: ECS has no call that ends a bake.

Exit status: 0, or 1 on an error, a no, or when there is no hold to end.";

const ABORT_HELP: &str = "\
Examples:
  ecs-delta abort --cluster shop --service web

Exit status: 0 once the deployment has been rolled back, and otherwise 1.";

const COMPLETIONS_HELP: &str = "\
Examples:
  ecs-delta completions bash > ~/.local/share/bash-completion/completions/ecs-delta
  ecs-delta completions zsh > ~/.zfunc/_ecs-delta
  ecs-delta completions fish > ~/.config/fish/completions/ecs-delta.fish";

const HELP: &str = "\
Examples:
  ecs-delta install
  ecs-delta plan --before old.yaml --after app.yaml
  ecs-delta migrate app.yaml --out steps
  ecs-delta status --cluster shop --service web --watch";

#[derive(Parser)]
#[command(name = "ecs-delta", version, about, after_help = HELP)]
enum Command {
    /// Install or upgrade the handler in an account and Region
    #[command(after_help = INSTALL_HELP)]
    Install(install::Options),
    /// Show the exact calls that a template edit leads to
    #[command(after_help = PLAN_HELP)]
    Plan(plan::Options),
    /// Write the templates that move running services to ecs-delta, or back
    #[command(after_help = MIGRATE_HELP)]
    Migrate(migrate::Options),
    /// What the script of `migrate` runs between its steps
    #[command(hide = true)]
    Migration(migrate::run::Options),
    /// Show where a service's deployment stands, and why it fails
    #[command(after_help = STATUS_HELP)]
    Status(status::Options),
    /// Let a deployment that waits for a person go on
    #[command(after_help = APPROVE_HELP)]
    Approve(on_call::Options),
    /// End a deployment's hold on the old tasks
    #[command(after_help = FINISH_HELP)]
    Finish(on_call::Options),
    /// Stop a deployment, and follow its rollback
    #[command(after_help = ABORT_HELP)]
    Abort(on_call::Options),
    /// Print a shell's completion script
    #[command(after_help = COMPLETIONS_HELP)]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    match Command::try_parse() {
        Ok(command) => run(&command).unwrap_or_else(|error| {
            anstream::eprintln!("{} {}", paint(BAD.bold(), "error:"), printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }),
        // Clap's own status for a usage error is 2, which would pass for "there are changes".
        Err(usage) if usage.print().is_err() || usage.use_stderr() => ExitCode::FAILURE,
        Err(_) => ExitCode::SUCCESS,
    }
}

fn run(command: &Command) -> Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match command {
            Command::Install(options) => install::run(options).await,
            Command::Plan(options) => plan::run(options).await,
            Command::Migrate(options) => migrate::run(options).await,
            Command::Migration(options) => migrate::run::run(options).await,
            Command::Status(options) => status::run(options).await,
            Command::Approve(options) => on_call::run(Order::Approve, options).await,
            Command::Finish(options) => on_call::run(Order::Finish, options).await,
            Command::Abort(options) => on_call::run(Order::Abort, options).await,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Command::command(), "ecs-delta", &mut script);
                terminal::print(&String::from_utf8_lossy(&script))?;
                Ok(ExitCode::SUCCESS)
            }
        }
    })
}
