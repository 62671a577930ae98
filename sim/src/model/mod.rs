//! Plain data: what exists, apart from how it moves and how the APIs show it.

pub mod catalog;
pub mod env;
pub mod fleet;
pub mod inventory;
pub mod knobs;
pub mod listener;
pub mod release;
pub mod rollout;
pub mod service;
pub mod task;
pub mod task_definition;
pub mod tick;
