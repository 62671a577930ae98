//! The benchmarks behind `docs/performance.md`. They print figures, and judge none.

mod crash_loop;
mod crowd;
mod lag;
mod preflight;
mod quick;
mod search;
mod start_up;

use clap::{Parser, ValueEnum};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

static EXPLAINING: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Bench {
    Lag,
    Quick,
    CrashLoop,
    Preflight,
    Crowd,
    Search,
    StartUp,
}

#[derive(Parser)]
struct Arguments {
    /// Which to run; all of them by default
    only: Vec<Bench>,
    /// Use the seeds that polling is tuned on, instead of those that are reported
    #[arg(long)]
    tuning: bool,
    /// Count the calls of each simulated run by API, on standard error
    #[arg(long)]
    calls: bool,
    /// Run only the crowds of this size: 20, 200 or 500
    #[arg(long)]
    services: Option<usize>,
    /// The packaged handler
    #[arg(long, default_value = "target/package/bootstrap/bootstrap")]
    bootstrap: PathBuf,
    #[arg(long, default_value = "dist/handler.zip")]
    zip: PathBuf,
}

fn main() {
    let arguments = Arguments::parse();
    EXPLAINING.store(arguments.calls, Ordering::Relaxed);
    let first_seed = if arguments.tuning { 0 } else { 1_000_000 };
    for bench in
        Bench::value_variants().iter().filter(|bench| arguments.only.is_empty() || arguments.only.contains(bench))
    {
        match bench {
            Bench::Lag => lag::run(first_seed),
            Bench::Quick => quick::run(),
            Bench::CrashLoop => crash_loop::run(first_seed),
            Bench::Preflight => preflight::run(),
            Bench::Crowd => crowd::run(arguments.services),
            Bench::Search => search::run(),
            Bench::StartUp => start_up::run(&arguments.bootstrap, &arguments.zip),
        }
    }
}

/// Starts a Markdown table.
fn table(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

/// With `--calls`, says how often each API was called, in the order of first use.
fn explain(run: &str, calls: &[Call]) {
    if !EXPLAINING.load(Ordering::Relaxed) {
        return;
    }
    let mut tally = BTreeMap::new();
    for (place, call) in calls.iter().enumerate() {
        let (_, made, refused) = tally.entry(&call.api).or_insert((place, 0, 0));
        (*made, *refused) = (*made + 1, *refused + usize::from(is_throttled(call)));
    }
    let mut tally: Vec<_> = tally.into_iter().collect();
    tally.sort_by_key(|(_, (place, ..))| *place);
    let counts = tally.iter().map(|(api, (_, made, refused))| match refused {
        0 => format!("{api} {made}"),
        _ => format!("{api} {made} ({refused} throttled)"),
    });
    eprintln!("{run}: {}", counts.collect::<Vec<_>>().join(", "));
}

fn is_throttled(call: &Call) -> bool {
    json!(call.error)["code"].text().starts_with("Throttling")
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    sum / count
}
