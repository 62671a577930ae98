//! Everything that exists, and the loop that moves it through time.
//!
//! A service is stepped only at its own timers and after a write, never because it was read, so
//! the outcome does not depend on how often it is polled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::codedeploy::release;
use crate::ecs::{rollout, scheduler, tasks};
use crate::model::env::Env;
use crate::model::service::{Controller, Service};
use crate::model::tick::Tick;

#[derive(Clone)]
pub struct World {
    pub env: Env,
    /// Every service ever created; a reused name gets a new entry.
    pub services: Vec<Arc<Service>>,
    /// The newest service of each cluster and name.
    pub names: Arc<BTreeMap<(String, String), usize>>,
    /// When each service is next due. The bits of a non-negative float sort as the float does.
    agenda: BTreeSet<(u64, usize)>,
}

impl Default for World {
    fn default() -> Self {
        Self { env: Env::with_default_cluster(), services: Vec::new(), names: Arc::default(), agenda: BTreeSet::new() }
    }
}

impl World {
    pub fn advance(&mut self, to: f64) {
        let to = to.max(self.env.now);
        while let Some(&(due, index)) = self.agenda.first()
            && f64::from_bits(due) <= to
        {
            self.env.now = f64::from_bits(due);
            let wake = step(Arc::make_mut(&mut self.services[index]), &mut self.env);
            self.schedule(index, wake);
        }
        self.env.now = to;
    }

    /// Opens a service for a write. It reacts before the next call is answered.
    pub fn edit(&mut self, index: usize) -> (&mut Service, &mut Env) {
        self.schedule(index, self.env.now);
        (Arc::make_mut(&mut self.services[index]), &mut self.env)
    }

    fn schedule(&mut self, index: usize, at: f64) {
        let service = Arc::make_mut(&mut self.services[index]);
        self.agenda.remove(&(service.wake.to_bits(), index));
        service.wake = at;
        if at.is_finite() {
            self.agenda.insert((at.to_bits(), index));
        }
    }
}

/// Does all that is due now, and says when the service is next due.
fn step(service: &mut Service, env: &mut Env) -> f64 {
    let timing = env.timing(&service.name);
    loop {
        let mut tick = Tick::new(env, timing);
        tasks::advance(service, &mut tick);
        if service.controller == Controller::Ecs {
            rollout::advance(service, &mut tick);
        }
        release::advance(service, &mut tick);
        scheduler::advance(service, &mut tick);
        if !tick.changed {
            return tick.wake();
        }
    }
}
