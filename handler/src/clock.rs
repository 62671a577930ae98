//! Wall-clock time that follows tokio's clock, so that it stands still when tokio's does.

pub use ecs_delta_core::time::{MINUTE, Seconds, spoken};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct Clock {
    epoch: Seconds,
    origin: Instant,
}

impl Clock {
    pub fn system() -> Self {
        let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        Self::starting_at(elapsed.as_secs_f64())
    }

    pub fn starting_at(epoch: Seconds) -> Self {
        Self { epoch, origin: Instant::now() }
    }

    pub fn now(&self) -> Seconds {
        self.epoch + self.origin.elapsed().as_secs_f64()
    }
}

/// Negative and absurd spans become zero.
pub fn duration(seconds: Seconds) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

pub async fn sleep(seconds: Seconds) {
    tokio::time::sleep(duration(seconds)).await;
}
