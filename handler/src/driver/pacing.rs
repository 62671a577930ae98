//! How long to wait: slowly while the end cannot be near, quickly once it can.

use crate::clock::{MINUTE, Seconds};
use crate::digest::digest;

/// How far behind a write we assume that reads can be.
pub const READ_LAG: Seconds = 5.0;
/// How far behind a write's view of the service can be: a look lags, and is then used for as long again.
pub const OLDEST_VIEW: Seconds = 2.0 * READ_LAG;
/// Between Lambda's clock and the other services'.
pub const CLOCK_SKEW: Seconds = 2.0;
/// How long a deployment may take to show up before we conclude that it does not exist.
pub const SHOW_UP: Seconds = 20.0;
/// How long CodeDeploy gets to name a rollback deployment.
pub const ROLLBACK_LINK: Seconds = 10.0;

pub const FIRST: Seconds = 1.0;
pub const BRIEF: Seconds = 2.0;
pub const NEAR: Seconds = 4.0;
const CLOSING: Seconds = 5.0;
/// Short enough to report a crash loop within 20 s.
pub const FAR: Seconds = 15.0;
/// While healthy tasks sit out a configured wait.
pub const IDLE: Seconds = 30.0;

/// The pause before the next look at something `age` old that cannot end for `quiet` more seconds.
pub fn poll(age: Seconds, quiet: Seconds) -> Seconds {
    match age {
        ..BRIEF => BRIEF,
        BRIEF..MINUTE => NEAR,
        _ => quiet.ceil().clamp(CLOSING, FAR),
    }
}

/// Exponential, with jitter drawn from the token: many services spread out, and one run replays.
/// Those that have yet to write come back sooner, or those that only poll would crowd them out.
pub fn back_off(token: &str, troubles: u32, yet_to_write: bool) -> Seconds {
    let jitter = u8::from_str_radix(&digest(&[token, &troubles.to_string()], 2), 16).unwrap_or_default();
    let ceiling = 2.0_f64.powi(troubles.min(if yet_to_write { 3 } else { 4 }) as i32);
    ceiling * (0.4 + 0.6 * f64::from(jitter) / 255.0)
}
