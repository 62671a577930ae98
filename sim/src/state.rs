//! The account behind the lock, and the way of one call through it.

use serde::Serialize;
use serde_json::Value;

use crate::api::{Api, Handler};
use crate::error::{ApiError, Result, misuse};
use crate::handlers::logs::Logs;
use crate::history::History;
use crate::throttle::Gate;
use crate::world::World;

/// One API call, as the simulator received it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub at: f64,
    pub caller: String,
    /// The IAM prefix, such as `ecs`.
    pub service: String,
    pub api: String,
    pub input: Value,
    pub error: Option<ApiError>,
    pub write: bool,
    /// The reply to a write; `Null` for a read.
    pub output: Value,
}

/// How many seconds old a read is, at most 300. No source says that a service's tags lag together
/// with the rest of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lag {
    pub tags: f64,
    pub rest: f64,
}

impl Lag {
    pub fn of(seconds: f64) -> Self {
        Self { tags: seconds, rest: seconds }
    }
}

#[derive(Clone, Copy)]
pub enum Route {
    Direct,
    Wire(Lag),
}

#[derive(Default)]
pub struct State {
    pub world: World,
    pub history: Option<History>,
    pub gate: Gate,
    pub logs: Logs,
    pub calls: Vec<Call>,
}

impl State {
    pub fn call(&mut self, caller: &str, api: &Api, input: Value, route: Route) -> Result<Value> {
        let result = self.dispatch(caller, api, &input, route);
        let write = api.is_write();
        self.calls.push(Call {
            at: self.world.env.now,
            caller: caller.into(),
            service: api.service.into(),
            api: api.name.into(),
            input,
            error: result.as_ref().err().cloned(),
            write,
            output: result.as_ref().ok().filter(|_| write).cloned().unwrap_or_default(),
        });
        result
    }

    fn dispatch(&mut self, caller: &str, api: &Api, input: &Value, route: Route) -> Result<Value> {
        let now = self.world.env.now;
        if let Route::Wire(_) = route {
            self.gate.admit(caller, api, now)?;
        }
        api.check_members(input)?;
        match (api.handler, route) {
            (Handler::Read(read), Route::Wire(lag)) if lag != Lag::default() => {
                let history = self.history.as_ref();
                let history = history.ok_or_else(|| misuse("a stale read needs keep_history"))?;
                let mut world = history.world_at(now, lag.rest)?;
                if lag.tags != lag.rest {
                    history.lag_tags(&mut world, now - lag.tags);
                }
                read(&world, input)
            }
            (Handler::Read(read), _) => read(&self.world, input),
            (Handler::Write(write), _) => {
                let output = write(&mut self.world, input)?;
                self.remember();
                Ok(output)
            }
            (Handler::Log(deliver), _) => deliver(&mut self.logs, input),
            (Handler::LogRead(read), _) => read(&self.logs, input),
        }
    }

    pub fn remember(&mut self) {
        if let Some(history) = &mut self.history {
            history.record(&self.world);
        }
    }
}
