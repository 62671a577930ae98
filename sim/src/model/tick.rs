//! Timers: how a service learns what is due, and when it is next woken.

use super::env::Env;
use super::knobs::Timing;

/// One pass over a service at one moment.
pub struct Tick<'a> {
    pub env: &'a mut Env,
    pub timing: Timing,
    /// Set by whatever changes something that another pass could react to.
    pub changed: bool,
    wake: f64,
}

impl<'a> Tick<'a> {
    pub fn new(env: &'a mut Env, timing: Timing) -> Self {
        Self { env, timing, changed: false, wake: f64::INFINITY }
    }

    /// The earliest moment that this pass found to be not yet due.
    pub fn wake(&self) -> f64 {
        self.wake
    }

    /// Whether `at` has come. If not, the service is woken then.
    pub fn due(&mut self, at: f64) -> bool {
        if at > self.env.now {
            self.wake = self.wake.min(at);
        }
        at <= self.env.now
    }

    /// Whether `seconds` have passed since `timer` was first asked about.
    pub fn elapsed(&mut self, timer: &mut Option<f64>, seconds: f64) -> bool {
        let at = *timer.get_or_insert(self.env.after(seconds));
        self.due(at)
    }
}
