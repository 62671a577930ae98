//! The simulation of listeners and rules: edits and their rollbacks before, during and after releases.

mod checks;
mod play;
mod settings;
mod story;

pub use checks::{Finding, Race, findings};
pub use play::History;
pub use story::Story;

pub fn run(story: &Story, narrate: bool) -> History {
    crate::world::on_virtual_time(play::play(story, narrate))
}

/// With the races that occurred. The error names the first violation, and how to replay it.
pub fn run_seed(seed: u64, through_sdk: bool) -> Result<(History, Vec<Race>), String> {
    let history = std::panic::catch_unwind(|| run(&Story { through_sdk, ..Story::from_seed(seed) }, false));
    let checked = history.map_err(|_| "a panic".to_owned()).and_then(|history| {
        let races = findings(&history).into_iter().map(|it| it.excuse.ok_or(it.problem)).collect::<Result<_, _>>()?;
        Ok((history, races))
    });
    checked.map_err(|violation| format!("seed {seed}: {violation} (replay: make replay SEED={seed} LISTENERS=1)"))
}
