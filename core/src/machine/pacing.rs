//! How long to wait: slowly while the end cannot be near, quickly once it can.
//!
//! These spans bound waits. None is taken for proof that something has not happened.

use crate::digest::digest;
use crate::time::{MINUTE, Seconds};

/// A look that is older than this is made again before a write.
pub const FRESH: Seconds = 5.0;
/// How long a deployment is looked for before it is sent again, or given up on.
pub const SHOW_UP: Seconds = 20.0;
/// How long reads get to catch up: a minute more than AWS advises backing off for.
pub const PATIENCE: Seconds = 6.0 * MINUTE;
/// How long a passing refusal or an outage of a look-up is sat out.
pub const HICCUP: Seconds = 2.0 * MINUTE;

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

/// The pause before asking again for something that has been awaited for `age`.
pub fn again(age: Seconds) -> Seconds {
    (age / 4.0).clamp(FIRST, FAR)
}

/// Those that only poll leave the account's calls to those that have yet to write, for a minute after throttling.
/// A poll of CodeDeploy takes fewer of them than one of ECS.
pub fn considerate(pause: Seconds, since_throttled: Seconds, polls_ecs: bool) -> Seconds {
    let least = if polls_ecs { 2.0 * CLOSING } else { CLOSING };
    if since_throttled < MINUTE { pause.max(least) } else { pause }
}

/// The least pause of one whose polls have been throttled so often: a larger crowd has to poll more slowly.
pub fn share(throttled_polls: u32) -> Seconds {
    (4.0 * Seconds::from(throttled_polls)).min(IDLE)
}

/// Exponential, with jitter drawn from the token: many services spread out, and one run replays.
/// Those that have yet to write come back sooner, or those that only poll would crowd them out.
pub fn back_off(token: &str, troubles: u32, yet_to_write: bool) -> Seconds {
    jittered(2.0_f64.powi(troubles.min(if yet_to_write { 2 } else { 4 }) as i32), token, troubles)
}

/// The same for a call that the account may make only once a second.
pub fn queue(token: &str, throttles: u32) -> Seconds {
    jittered((2.0 * 3.0_f64.powi(throttles.min(4) as i32 - 1)).min(40.0), token, throttles)
}

fn jittered(ceiling: Seconds, token: &str, round: u32) -> Seconds {
    let jitter = u8::from_str_radix(&digest(&[token, &round.to_string()], 2), 16).unwrap_or_default();
    ceiling * (0.4 + 0.6 * f64::from(jitter) / 255.0)
}
