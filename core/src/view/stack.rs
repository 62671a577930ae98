//! A stack as DescribeStacks shows it.

use crate::digest::digest;
use crate::json::JsonExt;
use crate::model::Tags;
use crate::time::Seconds;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// In the order in which one operation goes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum StackPhase {
    Unknown,
    /// Creating, updating or importing.
    Forward,
    RollingBack,
    /// The operation has succeeded, or failed and stopped.
    Ended,
    RolledBack,
    /// It is being deleted, or its creation undone. No update can follow.
    Deleting,
}

/// Tells one create or update of a stack from another. Its rollback counts as part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StackOperation {
    /// A digest of its id in `LastOperations`. No source says that a running operation is listed there
    /// already, so a different id means another operation, but the same id need not mean the same one.
    pub id: Option<String>,
    /// `LastUpdatedTime`. Unverified: a rollback does not move it.
    pub began: Option<Seconds>,
}

impl StackOperation {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, began) = text.split_once('@')?;
        Some(Self { id: (!id.is_empty()).then(|| id.into()), began: began.parse().ok() })
    }

    pub fn render(&self) -> String {
        let began = self.began.map(|began| began.to_string());
        format!("{}@{}", self.id.as_deref().unwrap_or_default(), began.unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    pub phase: StackPhase,
    pub operation: StackOperation,
    /// A rollback is listed ahead of the operation, which is then certainly the one being rolled back.
    pub lists_rollback: bool,
    pub tags: Tags,
}

impl Stack {
    pub fn from_reply(reply: &Value) -> Option<Self> {
        let stack = &reply["Stacks"][0];
        let phase = match stack["StackStatus"].some_text()? {
            status if status.starts_with("DELETE") || status.starts_with("ROLLBACK") => StackPhase::Deleting,
            status if status.ends_with("ROLLBACK_IN_PROGRESS") => StackPhase::RollingBack,
            status if status.contains("ROLLBACK") => StackPhase::RolledBack,
            status if status.contains("COMPLETE") || status.ends_with("FAILED") => StackPhase::Ended,
            "CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS" | "IMPORT_IN_PROGRESS" => StackPhase::Forward,
            _ => StackPhase::Unknown,
        };
        let listed = stack["LastOperations"].items();
        let is = |entry: &Value, kinds: [&str; 2]| kinds.contains(&entry["OperationType"].text());
        let forward = listed.iter().find(|entry| is(entry, ["CREATE_STACK", "UPDATE_STACK"]));
        let began = OffsetDateTime::parse(stack["LastUpdatedTime"].text(), &Rfc3339).ok();
        let tags = stack["Tags"].items().iter().map(|tag| (tag["Key"].text().into(), tag["Value"].text().into()));
        Some(Self {
            phase,
            operation: StackOperation {
                id: forward.and_then(|entry| entry["OperationId"].some_text()).map(|id| digest(&[id], 6)),
                began: began.map(|began| began.unix_timestamp() as Seconds + Seconds::from(began.millisecond()) / 1e3),
            },
            lists_rollback: listed.first().is_some_and(|entry| is(entry, ["ROLLBACK", "CONTINUE_ROLLBACK"])),
            tags: tags.collect(),
        })
    }

    pub fn is_being_created(reply: &Value) -> bool {
        reply["Stacks"][0]["StackStatus"] == "CREATE_IN_PROGRESS"
    }

    /// Whether this view is certainly from before another one.
    pub fn is_before(&self, other: &Self) -> bool {
        let (own, others) = (&self.operation, &other.operation);
        own.began < others.began || (own.began == others.began && self.phase < other.phase)
    }
}
