//! The public handle on the simulator.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use serde_json::Value;

use crate::error::Result;
use crate::history::History;
use crate::state::{Call, Lag, Route, State};
use crate::{api, control, wire};

/// A handle on one simulated account and Region. Clones share it.
#[derive(Clone)]
pub struct Sim {
    clock: Arc<dyn Fn() -> f64 + Send + Sync>,
    state: Arc<Mutex<State>>,
}

impl Sim {
    /// `clock` gives seconds since the epoch.
    pub fn new(clock: impl Fn() -> f64 + Send + Sync + 'static) -> Sim {
        Sim { clock: Arc::new(clock), state: Arc::default() }
    }

    /// Answers one AWS request. The caller is the access key id in its `Authorization` header.
    pub fn handle(&self, request: http::Request<Bytes>) -> http::Response<Bytes> {
        self.handle_stale(request, 0.0)
    }

    /// Like [`Sim::handle`], but a read sees the world as it was `lag_seconds` ago.
    /// Needs [`Sim::keep_history`].
    pub fn handle_stale(&self, request: http::Request<Bytes>, lag_seconds: f64) -> http::Response<Bytes> {
        self.handle_lagging(request, Lag::of(lag_seconds))
    }

    pub fn handle_lagging(&self, request: http::Request<Bytes>, lag: Lag) -> http::Response<Bytes> {
        match wire::decode(&request) {
            Ok((api, input)) => {
                wire::encode(api, self.state().call(&wire::caller(&request), api, input, Route::Wire(lag)))
            }
            Err(refusal) => *refusal,
        }
    }

    /// Like [`Sim::handle_lagging`], for a request that is decoded already.
    pub fn answer(&self, caller: &str, api: &str, input: Value, lag: Lag) -> Result<Value> {
        self.state().call(caller, api::find(api)?, input, Route::Wire(lag))
    }

    /// Starts remembering the last five minutes, for stale reads.
    pub fn keep_history(&self) {
        let state = &mut *self.state();
        state.history.get_or_insert_with(|| History::new(&state.world));
    }

    /// Calls an API by its bare name, for set-up and other actors. Never throttled or denied.
    pub fn call(&self, caller: &str, api: &str, input: Value) -> Result<Value> {
        self.state().call(caller, api::find(api)?, input, Route::Direct)
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls_since(0)
    }

    pub fn call_count(&self) -> usize {
        self.lock().calls.len()
    }

    pub fn calls_since(&self, index: usize) -> Vec<Call> {
        self.lock().calls.get(index..).unwrap_or_default().to_vec()
    }

    /// Runs one of the control commands in `docs/simulator.md`.
    pub fn control(&self, command: Value) -> Result<Value> {
        control::run(&mut self.state(), command)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The state, brought up to the clock's time.
    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.lock();
        state.world.advance((self.clock)());
        state
    }
}
