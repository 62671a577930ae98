//! Time as plain numbers. The core is told what time it is, and never asks.

/// A span of time, or a moment as the span since the Unix epoch, as AWS's JSON gives it.
pub type Seconds = f64;

pub const MINUTE: Seconds = 60.0;
pub const HOUR: Seconds = 60.0 * MINUTE;

/// "45 seconds" or "12 minutes".
pub fn spoken(seconds: Seconds) -> String {
    if seconds < 2.0 * MINUTE { format!("{seconds:.0} seconds") } else { format!("{:.0} minutes", seconds / MINUTE) }
}
