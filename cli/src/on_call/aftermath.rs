//! Follows a stopped deployment until its rollback has ended.

use super::act::Act;
use crate::release::{Follower, Rollback, Verdict};
use crate::status::Screen;
use crate::terminal;
use anyhow::{Context, Result, bail};
use ecs_delta_core::machine::ROLLBACK_LINK;
use ecs_delta_handler::clock::{Seconds, duration, sleep};
use std::process::ExitCode;
use std::time::Instant;

pub async fn follow(follower: &mut Follower<'_>, act: &Act, interval: Seconds) -> Result<ExitCode> {
    let (mut screen, mut ended) = (Screen::new(true, false), None);
    let outcome = loop {
        let report = follower.look().await.context("the stop was accepted, but cannot be followed")?;
        screen.show(&[&report], &[])?;
        match (report.snapshot.verdict, report.snapshot.rollback, act) {
            (Verdict::Succeeded, ..) => bail!("the deployment finished before it could be stopped"),
            (Verdict::Running, ..) | (_, Rollback::Running, _) => {}
            (_, Rollback::Succeeded, _) if report.bypass().is_some() || report.ailment.is_some() => {
                bail!("it was rolled back, but the service is unhealthy; see the diagnosis")
            }
            (_, Rollback::Succeeded, _) => break "Stopped and rolled back.",
            (_, Rollback::Failed, _) => bail!("it was stopped, but its rollback failed; check where traffic goes"),
            (_, Rollback::None, Act::Dequeue(_)) => break "Taken out of the queue.",
            // CodeDeploy names a rollback a moment after the stop.
            (_, Rollback::None, _) if ended.get_or_insert_with(Instant::now).elapsed() < duration(ROLLBACK_LINK) => {}
            (_, Rollback::None, _) => bail!("it has ended, but AWS shows no rollback of it; check where traffic goes"),
        }
        sleep(interval).await;
    };
    terminal::print(&format!("{outcome}\n"))?;
    Ok(ExitCode::SUCCESS)
}
