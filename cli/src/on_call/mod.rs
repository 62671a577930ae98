//! `ecs-delta approve`, `finish` and `abort`: one confirmed call about the deployment that was shown.

mod act;
mod aftermath;

use crate::account::Account;
use crate::release::Follower;
use crate::status::{self, Screen};
use crate::terminal::{self, printable};
pub use act::Order;
use anyhow::{Context, Result, ensure};
use ecs_delta_core::observe::Place;
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::clock::Seconds;
use std::io::IsTerminal;
use std::process::ExitCode;

#[derive(clap::Args, Debug)]
pub struct Options {
    /// The cluster's name or ARN
    #[arg(long)]
    cluster: String,
    /// The service's name or ARN
    #[arg(long)]
    service: String,
    /// Do not ask
    #[arg(long)]
    yes: bool,
    /// Seconds between looks
    #[arg(long, value_name = "SECONDS", default_value = "3", value_parser = status::interval, hide = true)]
    interval: Seconds,
    #[command(flatten)]
    account: Account,
}

pub async fn run(order: Order, options: &Options) -> Result<ExitCode> {
    let connection = options.account.connect().await?;
    let mut follower = Follower::new(&connection, Place::new(&options.cluster, name_of(&options.service)));
    let shown = follower.look().await?;
    Screen::new(false, false).show(&[&shown], &[])?;
    let act = order.act_on(&shown)?;
    terminal::print(&format!("\n{}\n", printable(&act.effect(&shown))))?;
    if !options.yes {
        ensure!(std::io::stdin().is_terminal(), "there is no terminal to ask on, so nothing was done; pass --yes");
        ensure!(terminal::confirm("Go ahead?")?, "nothing was done");
        // The follower keeps to the deployment's id, so a newer one is never acted on.
        let now = order.act_on(&follower.look().await?).context("things have changed, so nothing was done")?;
        ensure!(now == act, "the deployment has moved on, so nothing was done; run the command again");
    }
    act.send(&connection).await?;
    match order {
        Order::Abort => aftermath::follow(&mut follower, &act, options.interval).await,
        Order::Approve | Order::Finish => {
            let Place { cluster, name } = &follower.place;
            let watch = format!("ecs-delta status --cluster {cluster} --service {name} --watch{}", connection.flags);
            terminal::print(&format!("Done. To follow it: {}\n", printable(&watch)))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
