//! Runs the deterministic simulation over a range of seeds, or replays one aloud.

use clap::Parser;
use ecs_delta_tests::simulation::{self, History, Kind, Operation, Story, Verdict, listeners};
use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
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
    /// Run these seeds instead of a range
    #[arg(conflicts_with_all = ["seeds", "from"])]
    chosen: Vec<u64>,
    /// Print each finding that a race excuses, with its seed
    #[arg(long, conflicts_with = "listeners")]
    excused: bool,
    /// Stop after this many violations
    #[arg(long, default_value_t = 20)]
    most_violations: usize,
    /// Send every call through the AWS SDK and the wire protocol, as `make test` does
    #[arg(long)]
    through_sdk: bool,
    /// Play the stories of listeners and rules, not of services
    #[arg(long)]
    listeners: bool,
    /// Print every call, fault and decision of this seed instead
    #[arg(long)]
    replay: Option<u64>,
}

const PROGRESS_EVERY: usize = 5000;

type Tally = BTreeMap<String, usize>;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let passed = match arguments.replay {
        Some(seed) => {
            let lines = tracing_subscriber::fmt::layer().without_time().with_level(false).with_target(false);
            let ours = Targets::new().with_target(ecs_delta_handler::log::TARGET, tracing::Level::INFO);
            tracing_subscriber::registry().with(lines).with(ours).init();
            if arguments.listeners { replay_listener(seed) } else { replay(seed) }
        }
        None => sweep(&arguments),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay_listener(seed: u64) -> bool {
    let story = listeners::Story::from_seed(seed);
    println!("{story:?}");
    let findings = listeners::findings(&listeners::run(&story, true));
    for listeners::Finding { problem, excuse } in &findings {
        println!("{}: {problem}", excuse.map_or("Violation".into(), |race| format!("Excused as {race:?}")));
    }
    findings.iter().all(|finding| finding.excuse.is_some())
}

fn replay(seed: u64) -> bool {
    let story = Story::from_seed(seed);
    println!("{story:?}");
    let history = simulation::run(&story, true);
    let Verdict { violations, excused } = simulation::judge(&history);
    excused.iter().for_each(|(race, finding)| println!("Excused as {race:?}: {}", finding.describe(&history)));
    violations.iter().for_each(|finding| println!("Violation: {}", finding.describe(&history)));
    println!("{} violations.", violations.len());
    violations.is_empty()
}

fn sweep(arguments: &Arguments) -> bool {
    let began = Instant::now();
    let seeds = match arguments.chosen.is_empty() {
        true => &(arguments.from..arguments.from + arguments.seeds).collect(),
        false => &arguments.chosen,
    };
    let next = AtomicUsize::new(0);
    let run_service = |seed| {
        let (history, verdict) = simulation::run_seed(seed, arguments.through_sdk)?;
        for (race, finding) in verdict.excused.iter().filter(|_| arguments.excused) {
            println!("excused {seed} as {race:?}: {}", finding.describe(&history));
        }
        Ok(count(&history, &verdict))
    };
    let tally = Mutex::new(Tally::from([("violations".into(), 0)]));
    let work = || {
        while tally.lock().unwrap()["violations"] < arguments.most_violations {
            let Some(&seed) = seeds.get(next.fetch_add(1, Ordering::Relaxed)) else { break };
            let counts = match arguments.listeners {
                true => listeners::run_seed(seed, arguments.through_sdk).map(|(it, races)| count_listener(&it, &races)),
                false => run_service(seed),
            };
            let counts = counts.unwrap_or_else(|violation| {
                println!("{violation}");
                vec![("violations".into(), 1)]
            });
            let mut tally = tally.lock().unwrap();
            for (name, amount) in counts.into_iter().chain([("seeds".into(), 1)]) {
                *tally.entry(name).or_default() += amount;
            }
            if tally["seeds"] % PROGRESS_EVERY == 0 {
                let (done, elapsed) = (tally["seeds"], began.elapsed().as_secs());
                eprintln!("{done} of {} seeds after {elapsed} s, {} violations", seeds.len(), tally["violations"]);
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

fn count(history: &History, verdict: &Verdict) -> Vec<(String, usize)> {
    let operations = |wanted: fn(&Operation) -> bool| history.operations.iter().filter(|it| wanted(it)).count();
    let counts = [
        ("calls", history.attempts.len()),
        ("operations", history.operations.len()),
        ("operations that failed", operations(|it| it.answer.status == "FAILED")),
        ("operations that were cancelled", operations(|it| it.cancelled)),
        ("operations that were replacements", operations(|it| it.kind == Kind::Update && it.replaces())),
        ("seeds with a shared task definition", usize::from(history.story.shares_definition)),
        (
            "revisions registered by the handler",
            history.attempts.iter().filter(|it| it.api.starts_with("Register")).count(),
        ),
        ("operations that were rollbacks", operations(|it| it.kind == Kind::Rollback)),
        (
            "operations that were rollbacks and failed",
            operations(|it| it.kind == Kind::Rollback && !it.answer.succeeded()),
        ),
    ];
    let races: BTreeSet<_> = verdict.excused.iter().map(|(race, _)| race).collect();
    let races = races.into_iter().map(|race| (format!("seeds with the race {race:?}"), 1));
    counts.into_iter().map(|(name, amount)| (name.into(), amount)).chain(races).collect()
}

fn count_listener(history: &listeners::History, races: &[listeners::Race]) -> Vec<(String, usize)> {
    let rounds = || history.rounds.iter();
    let rollbacks = || rounds().filter_map(|it| it.rollback.as_ref());
    let is_ours =
        |at: &serde_json::Value| history.writes.iter().any(|it| *at == it.at && it.caller.starts_with("request"));
    let counts = [
        ("calls", history.attempts.len()),
        ("creates that failed", usize::from(!history.create.succeeded())),
        ("updates", rounds().count()),
        ("updates that failed", rounds().filter(|it| it.update.status == "FAILED").count()),
        ("rollbacks", rollbacks().count()),
        ("rollbacks that failed", rollbacks().filter(|(it, _)| !it.succeeded()).count()),
        ("shifts by a release", history.reroutings.iter().filter(|it| it["empty"].is_null()).count()),
        ("writes of the actions", history.reroutings.iter().filter(|it| is_ours(&it["at"])).count()),
    ];
    let races = BTreeSet::from_iter(races).into_iter().map(|race| (format!("seeds with the race {race:?}"), 1));
    counts.into_iter().map(|(name, amount)| (name.into(), amount)).chain(races).collect()
}
