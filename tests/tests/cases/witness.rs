//! Faults that are put on record, so that a test can show that the history it stages took place.

use crate::prelude::*;
use ecs_delta_tests::network::Outgoing;
use std::sync::{Arc, Mutex};

/// Each call that met a fault, and when.
pub struct Witness(Arc<Mutex<Vec<(String, f64)>>>);

impl Witness {
    /// Like `World::inject`.
    pub fn inject(world: &World, mut hook: impl FnMut(&World, &Outgoing) -> Fault + Send + 'static) -> Self {
        world.sim.keep_history();
        let met = Arc::new(Mutex::new(Vec::new()));
        let record = met.clone();
        world.inject(move |world, call| {
            let fault = hook(world, call);
            record.lock().unwrap().extend((fault != Fault::None).then(|| (call.api.into(), world.now())));
            fault
        });
        Self(met)
    }

    /// Like `World::inject_once`.
    pub fn once(world: &World, api: &'static str, fault: Fault) -> Self {
        let mut fault = Some(fault);
        Self::inject(world, move |_, call| fault.take_if(|_| call.api == api).unwrap_or(Fault::None))
    }

    pub fn saw_any(&self) -> bool {
        !self.0.lock().unwrap().is_empty()
    }

    /// Asserts that `api` met a fault, and returns when it last did.
    #[track_caller]
    pub fn saw(&self, api: &str) -> f64 {
        let met = self.0.lock().unwrap();
        met.iter().rfind(|(name, _)| name == api).unwrap_or_else(|| panic!("{api} met no fault: {met:?}")).1
    }
}

/// A read that shows the world as it was at `moment`.
pub fn as_of(world: &World, moment: f64) -> Fault {
    Fault::Stale(world.now() - moment)
}

pub fn is_read(call: &Outgoing) -> bool {
    ["Describe", "List", "Get", "BatchGet"].iter().any(|verb| call.api.starts_with(verb))
}

/// The calls of `api` by `caller` that took effect.
pub fn landed(world: &World, caller: &str, api: &str) -> Vec<ecs_delta_sim::Call> {
    let calls = world.sim.calls().into_iter();
    calls.filter(|call| call.caller == caller && call.api == api && call.error.is_none()).collect()
}
