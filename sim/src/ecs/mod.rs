//! What Amazon ECS accepts, and what it does to a service over time.

pub mod checks;
pub mod deployment_config;
pub mod rollout;
pub mod rules;
pub mod scheduler;
pub mod spec;
mod stages;
pub mod task_definitions;
pub mod tasks;
