//! The APIs of Amazon ECS.

pub mod clusters;
pub mod create;
pub mod delete;
pub mod describe;
mod lists;
pub mod lookup;
pub mod service_deployments;
pub mod tags;
pub mod task_definitions;
pub mod task_sets;
pub mod tasks;
pub mod update;
