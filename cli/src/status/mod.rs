//! `ecs-delta status`: where a service's latest deployment stands, and why it is failing.

mod code_deploy;
mod ecs;
mod snapshot;

use crate::account::{self, Account};
use crate::terminal;
use anyhow::{Context, Result};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_handler::diagnosis::{self, Casualties, Suspects};
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::{Controller, Properties};
use snapshot::{Snapshot, Verdict};
use std::io::{IsTerminal, Write};
use std::process::ExitCode;
use std::time::Instant;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The cluster's name or ARN
    #[arg(long)]
    cluster: String,
    /// The service's name or ARN
    #[arg(long)]
    service: String,
    /// Follow the deployment until it ends
    #[arg(long)]
    watch: bool,
    /// Seconds between looks
    #[arg(long, value_name = "SECONDS", default_value = "3", requires = "watch", value_parser = interval)]
    interval: Seconds,
    #[command(flatten)]
    account: Account,
}

fn interval(text: &str) -> Result<Seconds, &'static str> {
    text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds)).ok_or("expected a number from 0.1 to 3600")
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let aws = options.account.connect().await?.aws;
    let (cluster, name) = (name_of(&options.cluster), name_of(&options.service));
    let mut follower = Follower { aws: &aws, deployment: String::new(), casualties: Casualties::default() };
    let on_terminal = std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    let (began, mut shown) = (Instant::now(), Vec::new());
    loop {
        let live = account::service(&aws, &options.cluster, name).await?;
        let live =
            live.with_context(|| format!("there is no service {name} in the cluster {cluster} in {}", aws.region()))?;
        let snapshot = follower.look(&live).await?;
        // The verdict is newer than the counts, and the last lines shown must agree with it.
        let last = snapshot.verdict != Verdict::Running;
        let newer = if last { account::service(&aws, &options.cluster, name).await? } else { None };
        let lines = snapshot.lines(&newer.unwrap_or(live), on_terminal);
        let mut text = String::new();
        if options.watch && on_terminal {
            // To the top left, and clear. This is no colour, so it must not be stripped with it.
            std::io::stdout().write_all(b"\x1b[H\x1b[J")?;
        }
        for line in lines.iter().filter(|line| on_terminal || !shown.contains(*line)) {
            let seconds = began.elapsed().as_secs();
            text.extend((options.watch && !on_terminal).then(|| format!("{:02}:{:02} ", seconds / 60, seconds % 60)));
            text += &format!("{line}\n");
        }
        terminal::print(&text)?;
        match snapshot.verdict {
            Verdict::Failed => return Ok(ExitCode::FAILURE),
            Verdict::Running if options.watch => sleep(options.interval).await,
            _ => return Ok(ExitCode::SUCCESS),
        }
        shown = lines;
    }
}

/// Follows one deployment by its id: a service that has rolled back looks stable.
struct Follower<'a> {
    aws: &'a Aws,
    /// Empty until the first look.
    deployment: String,
    casualties: Casualties,
}

impl Follower<'_> {
    async fn look(&mut self, live: &Live) -> Result<Snapshot> {
        self.aws.log.hide(Properties::parse(&live.values()).secrets().filter(|_| self.deployment.is_empty()));
        let deployment = match live.controller() {
            _ if !live.is_active() => Some(Snapshot::new(Verdict::Failed, "", "the service is being deleted")),
            Controller::Ecs => Some(self.look_at_ecs(live).await),
            Controller::CodeDeploy => self.look_at_code_deploy(live).await?,
            Controller::External => None,
        };
        match deployment {
            Some(snapshot) => Ok(snapshot),
            None => Ok(self.look_at_task_sets(live).await),
        }
    }

    async fn look_at_task_sets(&mut self, live: &Live) -> Snapshot {
        let unsettled: Vec<_> = live.fleets().filter(|fleet| !live.has_settled(*fleet)).collect();
        let Some(since) = unsettled.iter().map(|fleet| fleet.created()).reduce(f64::min) else {
            return Snapshot::new(Verdict::Succeeded, "", "steady; no deployment");
        };
        let ids: Vec<&str> = unsettled.iter().map(|fleet| fleet.id()).collect();
        Snapshot {
            diagnosis: self.trouble(live, &ids, since).await,
            ..Snapshot::new(Verdict::Running, "", "stabilizing")
        }
    }

    /// Why the deployment's tasks fail or do not start, in the words of the stack event.
    async fn trouble(&mut self, live: &Live, started_by: &[&str], since: Seconds) -> Option<String> {
        let (cluster, service) = (live.cluster(), live.name());
        let stopped = diagnosis::stopped_tasks(self.aws, cluster, service).await.unwrap_or_default();
        self.casualties.update(self.aws, &Suspects { cluster, service, started_by, since }, &stopped).await;
        self.casualties.describe(self.aws).await.or_else(|| diagnosis::troubling_event(self.aws, live, since))
    }
}
