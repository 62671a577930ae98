//! Deterministic simulation: seeded stories, played through the real handler on a virtual clock,
//! and held to invariants that share no logic with it.

mod actors;
mod checks;
mod edits;
mod field;
mod history;
mod images;
pub mod listeners;
mod play;
mod races;
mod register;
mod story;
mod weather;

pub use checks::Finding;
pub use edits::patches;
pub use field::{Field, snapshot};
pub use history::{History, Kind, Operation};
pub use races::Race;
pub use story::{Birth, Ending, FIRST_HOSTILE_SEED, FIRST_ROUGH_SEED, Rival, Story, Update};
pub use weather::Weather;

pub fn run(story: &Story, narrate: bool) -> History {
    crate::world::on_virtual_time(play::play(story, narrate))
}

/// Everything that went wrong in a history.
#[derive(Debug, Default)]
pub struct Verdict {
    pub violations: Vec<Finding>,
    /// Each with the documented race that explains it.
    pub excused: Vec<(Race, Finding)>,
}

pub fn judge(history: &History) -> Verdict {
    let mut verdict = Verdict::default();
    for finding in checks::findings(history) {
        match races::excuse(history, &finding) {
            Some(race) => verdict.excused.push((race, finding)),
            None => verdict.violations.push(finding),
        }
    }
    verdict
}

/// Names the first violation.
pub fn check(history: &History) -> Result<Verdict, String> {
    let verdict = judge(history);
    match verdict.violations.first() {
        Some(violation) => Err(violation.describe(history)),
        None => Ok(verdict),
    }
}

/// The error names the seed and how to replay it.
pub fn run_seed(seed: u64, through_sdk: bool) -> Result<(History, Verdict), String> {
    let story = || Story { through_sdk, ..Story::from_seed(seed) };
    let history = std::panic::catch_unwind(|| run(&story(), false)).map_err(|_| "a panic".to_owned());
    let checked = history.and_then(|history| check(&history).map(|verdict| (history, verdict)));
    checked.map_err(|violation| format!("seed {seed}: {violation} (replay: make replay SEED={seed})"))
}
