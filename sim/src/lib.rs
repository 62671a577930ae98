//! A stateful simulator of ECS, CodeDeploy and load balancers' listeners that speaks their wire protocol.
//!
//! It shares no logic with the handler, so a wrong belief about AWS cannot cancel out. Each rule
//! names its public source; "unverified" marks inference and "invented" marks our own wording.
//! Nothing here was checked against a real account.
//!
//! Imports run one way. From the bottom: `account`, `error` and `json`; the data in `model`; the
//! behaviour in `ecs` and `codedeploy`; `world` and its `history`; `handlers`; the `api` table;
//! `throttle`, `query`, `wire`, `state` and `control`; `sim`; `server`.

mod account;
mod api;
mod codedeploy;
mod control;
mod ecs;
mod error;
mod handlers;
mod history;
mod json;
mod model;
mod query;
mod server;
mod sim;
mod state;
mod throttle;
mod wire;
mod world;

pub use account::{ACCOUNT, REGION};
pub use error::ApiError;
pub use server::serve;
pub use sim::Sim;
pub use state::{Call, Lag};
