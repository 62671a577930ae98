//! `ecs-delta status`: where services' latest deployments stand, and why they are failing.

mod operation;
mod screen;
mod services;

use crate::account::Account;
use crate::release::{Follower, Report, Stage, Verdict};
use anyhow::Result;
use ecs_delta_handler::clock::{Seconds, sleep};
use operation::Operation;
pub use screen::Screen;
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The cluster's name or ARN
    #[arg(long, required_unless_present = "stack")]
    cluster: Option<String>,
    /// The service's name or ARN
    #[arg(long, required_unless_present = "stack")]
    service: Option<String>,
    /// Show every service of this stack and its nested stacks
    #[arg(long, value_name = "NAME", conflicts_with_all = ["cluster", "service"])]
    stack: Option<String>,
    /// Follow the deployment until it ends
    #[arg(long)]
    watch: bool,
    /// If no deployment is under way, wait for the next
    #[arg(long, requires = "watch")]
    next: bool,
    /// Seconds between looks
    #[arg(long, value_name = "SECONDS", default_value = "3", requires = "watch", value_parser = interval)]
    interval: Seconds,
    /// Print JSON; with --watch, a line for each change
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    account: Account,
}

pub fn interval(text: &str) -> Result<Seconds, &'static str> {
    text.parse().ok().filter(|seconds| (0.1..=3600.0).contains(seconds)).ok_or("expected a number from 0.1 to 3600")
}

struct Watched<'a> {
    follower: Follower<'a>,
    report: Report,
    /// Under `--next`, the deployment from before the watch, until another has begun.
    earlier: Option<String>,
}

impl<'a> Watched<'a> {
    async fn new(mut follower: Follower<'a>, awaits_next: bool) -> Result<Self> {
        let report = follower.look().await?;
        let snapshot = &report.snapshot;
        let is_new = snapshot.verdict == Verdict::Running && snapshot.stage != Stage::Holding;
        let earlier = (awaits_next && (!is_new || snapshot.deployment.is_empty())).then(|| snapshot.deployment.clone());
        Ok(Self { follower, report, earlier })
    }

    async fn look_again(&mut self) -> Result<()> {
        if let Some(earlier) = &self.earlier {
            if let Some(report) = self.follower.look_past(earlier).await? {
                (self.report, self.earlier) = (report, None);
            }
        } else if self.is_running() {
            self.report = self.follower.look().await?;
        }
        Ok(())
    }

    fn is_running(&self) -> bool {
        self.earlier.is_none() && self.report.snapshot.verdict == Verdict::Running
    }
}

pub async fn run(options: &Options) -> Result<ExitCode> {
    let connection = options.account.connect().await?;
    let (aws, mut operation) = (&connection.aws, Operation::of(options.stack.as_deref().filter(|_| options.next)));
    operation.look(aws).await?;
    let mut watched = Vec::new();
    for place in services::chosen(aws, options).await? {
        watched.push(Watched::new(Follower::new(&connection, place), options.next).await?);
    }
    let mut screen = Screen::new(options.watch, options.json);
    loop {
        let (begun, awaited): (Vec<_>, Vec<_>) = watched.iter().partition(|it| it.earlier.is_none());
        let reports: Vec<_> = begun.iter().map(|it| &it.report).collect();
        screen.show(&reports, &awaited.iter().map(|it| &it.follower.place).collect::<Vec<_>>())?;
        let has_begun = !begun.is_empty() || operation.has_begun;
        if !options.watch || (has_begun && !operation.is_running() && !begun.iter().any(|it| it.is_running())) {
            operation.check()?;
            return Ok(if reports.iter().any(|it| it.is_failing()) { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
        sleep(options.interval).await;
        // The stack comes first: once it is at rest, the looks that follow show all that it has deployed.
        operation.look(aws).await?;
        for service in &mut watched {
            service.look_again().await?;
        }
    }
}
