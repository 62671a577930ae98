//! Runs the deterministic simulation over a range of seeds, or replays one aloud.

use clap::Parser;
use ecs_delta_tests::simulation::{self, History, Kind, Story};
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The SDK allocates a great deal, and a sweep makes millions of calls.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(long, default_value_t = 1000)]
    seeds: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many violations
    #[arg(long, default_value_t = 20)]
    most_violations: usize,
    /// Print every call, fault and decision of this seed instead
    #[arg(long)]
    replay: Option<u64>,
}

const PROGRESS_EVERY: usize = 5000;

type Tally = BTreeMap<&'static str, usize>;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = arguments.replay.map_or_else(|| sweep(&arguments), replay);
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64) -> bool {
    let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
    let ours = Targets::new().with_target(ecs_delta_handler::log::TARGET, tracing::Level::INFO);
    tracing_subscriber::registry().with(lines).with(ours).init();
    let story = Story::from_seed(seed);
    println!("{story:?}");
    let verdict = simulation::check(&simulation::run(&story, true));
    println!("{}", verdict.as_ref().err().map_or("No violation.", String::as_str));
    verdict.is_ok()
}

fn sweep(arguments: &Arguments) -> bool {
    let began = Instant::now();
    let next = AtomicU64::new(arguments.from);
    let tally = Mutex::new(Tally::from([("violations", 0)]));
    let work = || {
        while tally.lock().unwrap()["violations"] < arguments.most_violations {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= arguments.from + arguments.seeds {
                break;
            }
            let counts = simulation::run_seed(seed).map(|history| count(&history)).unwrap_or_else(|violation| {
                println!("{violation}");
                vec![("violations", 1)]
            });
            let mut tally = tally.lock().unwrap();
            for (name, amount) in counts.into_iter().chain([("seeds", 1)]) {
                *tally.entry(name).or_default() += amount;
            }
            if tally["seeds"] % PROGRESS_EVERY == 0 {
                let (done, elapsed) = (tally["seeds"], began.elapsed().as_secs());
                eprintln!("{done} of {} seeds after {elapsed} s, {} violations", arguments.seeds, tally["violations"]);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let tally = tally.into_inner().unwrap();
    tally.iter().for_each(|(name, amount)| println!("{amount:>10} {name}"));
    println!("{:>10.0} seconds", began.elapsed().as_secs_f64());
    tally["violations"] == 0
}

fn count(history: &History) -> Vec<(&'static str, usize)> {
    let operations = || history.operations.iter();
    vec![
        ("calls", history.calls),
        ("operations", history.operations.len()),
        ("operations that failed", operations().filter(|operation| operation.answer.status == "FAILED").count()),
        ("operations that were cancelled", operations().filter(|operation| operation.cancelled).count()),
        ("operations that were rollbacks", operations().filter(|operation| operation.kind == Kind::Rollback).count()),
        (
            "mirror races",
            (0..history.operations.len()).filter(|index| simulation::is_mirror_race(history, *index)).count(),
        ),
        ("rival races", operations().filter(|operation| simulation::is_rival_race(history, operation)).count()),
        (
            "twin races",
            operations()
                .filter(|operation| {
                    simulation::is_twin_race(history, operation) || simulation::yields_to_its_twin(history, operation)
                })
                .count(),
        ),
    ]
}
