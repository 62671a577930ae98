//! A revision of a task definition.

use serde_json::Value;

use crate::account::ecs_arn;
use crate::json::Members;

#[derive(Clone)]
pub struct TaskDefinition {
    pub arn: String,
    pub family: String,
    pub revision: u64,
    /// The members that were registered.
    pub body: Value,
    /// Made up under `AutoCreate`, so its real containers and ports are unknown.
    pub placeholder: bool,
    pub registered_at: f64,
    pub deregistered_at: Option<f64>,
}

impl TaskDefinition {
    pub fn new(family: &str, revision: u64, body: Value, now: f64) -> Self {
        let arn = ecs_arn(format_args!("task-definition/{family}:{revision}"));
        Self {
            arn,
            family: family.into(),
            revision,
            body,
            placeholder: false,
            registered_at: now,
            deregistered_at: None,
        }
    }

    pub fn containers(&self) -> &[Value] {
        self.body.list("containerDefinitions")
    }
}
