//! The `ecs-delta` command: install the handler, plan an update, migrate a template, watch and steer a rollout.
//!
//! [`template`] reads files, [`evaluate`] works out their expressions, and each command has a module.

mod account;
mod blue_green;
mod command;
pub mod evaluate;
mod install;
mod migrate;
mod on_call;
mod parallel;
pub mod plan;
mod release;
mod status;
pub mod template;
mod terminal;

pub use command::main;

/// A plan is mostly small allocations, and this takes a fifth off its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
