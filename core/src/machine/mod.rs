//! Carries out a Create, Update or Delete in short steps, for either form: one small machine a file.
//!
//! Any invocation may die after any call, or run twice, and any read may be stale. So every step looks
//! before it acts, and concludes that something has happened only from a reply that shows it.

mod adopt;
mod audit;
mod bearing;
mod books;
mod change;
mod clearance;
mod context;
mod copies;
mod create;
mod decide;
mod delete;
mod derive;
mod discard;
mod drain;
mod evidence;
mod fence;
mod gates;
mod group;
mod hidden;
mod holders;
mod import;
mod launch;
mod listener;
mod pacing;
mod predecessor;
mod prior;
mod progress;
mod reason;
mod report;
mod request;
mod revision;
mod roll_back;
mod rollout;
mod routing;
mod scale;
mod scene;
mod search;
mod shift;
mod stop;
#[cfg(test)]
mod tests;
mod toll;
mod undone;
mod update;
mod watch;
mod writer;

pub use context::{load, save};
pub use decide::{Decision, Outcome, decide, pause_or_give_up};
pub use listener::{Bypass, Traffic};
pub use progress::Progress;
pub use request::{Action, Form, Request};
pub use scene::overtaken;
pub use search::Search;
pub use stop::{ROLLBACK_LINK, continue_call, stop_call, stop_rollout_call};
