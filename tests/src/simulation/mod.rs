//! Deterministic simulation: seeded stories, played through the real driver and SDK on a virtual
//! clock, and held to invariants that share no logic with the handler.

mod checks;
mod field;
mod history;
mod play;
mod register;
mod story;
mod weather;

pub use checks::{check, is_mirror_race, is_rival_race, is_twin_race, yields_to_its_twin};
pub use field::Field;
pub use history::{History, Kind};
pub use story::{Birth, Ending, FIRST_ROUGH_SEED, Rival, Story, Update};
pub use weather::Weather;

pub fn run(story: &Story, narrate: bool) -> History {
    crate::world::on_virtual_time(play::play(story, narrate))
}

/// The error names the seed and how to replay it.
pub fn run_seed(seed: u64) -> Result<History, String> {
    let history = std::panic::catch_unwind(|| run(&Story::from_seed(seed), false)).map_err(|_| "a panic".to_owned());
    let checked = history.and_then(|history| check(&history).map(|()| history));
    checked.map_err(|violation| format!("seed {seed}: {violation} (replay: make replay SEED={seed})"))
}
