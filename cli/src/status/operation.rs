//! The stack operation that `status --stack --watch --next` waits for. It may deploy several services, or none.

use crate::account::Stack;
use anyhow::{Context, Result, ensure};
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;

#[derive(Default)]
pub struct Operation<'a> {
    /// None where no stack is followed.
    stack: Option<&'a str>,
    status: String,
    /// The stack's `LastUpdatedTime` at the first look. An operation may begin and end between two.
    updated: Option<Value>,
    pub has_begun: bool,
}

impl<'a> Operation<'a> {
    pub fn of(stack: Option<&'a str>) -> Self {
        Self { stack, ..Self::default() }
    }

    pub async fn look(&mut self, aws: &Aws) -> Result<()> {
        let Some(name) = self.stack else { return Ok(()) };
        let stack = Stack::describe(aws, name).await.with_context(|| format!("cannot read the stack {name}"))?;
        self.status = stack["StackStatus"].text().into();
        let has_moved =
            *self.updated.get_or_insert_with(|| stack["LastUpdatedTime"].clone()) != stack["LastUpdatedTime"];
        self.has_begun |= has_moved || self.is_running();
        Ok(())
    }

    pub fn is_running(&self) -> bool {
        self.status.ends_with("_IN_PROGRESS")
    }

    pub fn check(&self) -> Result<()> {
        let has_failed = self.has_begun && ["ROLLBACK", "FAILED"].iter().any(|word| self.status.contains(word));
        ensure!(!has_failed, "the stack is {}; its events say why", self.status);
        Ok(())
    }
}
