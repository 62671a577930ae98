//! The `ecs-delta:derived` tag on a task definition that we have registered for `KeepLiveImages`.
//!
//! A pipeline may copy it to revisions of its own, so it never says what a revision holds.

use super::fields::{Fields, TAG_LENGTH, render};
use crate::json::JsonExt;
use serde_json::Value;

pub struct Lineage;

impl Lineage {
    pub const KEY: &str = "ecs-delta:derived";

    /// The copy is in the template's family, so that revision goes by its number.
    pub fn render(operation: &str, template: &str, live: &str) -> String {
        let number = template.rsplit(':').next().unwrap_or(template);
        render(&[("op", operation), ("template", number), ("live", live)]).chars().take(TAG_LENGTH).collect()
    }

    /// The operation that registered a revision, from DescribeTaskDefinition's reply.
    pub fn operation(described: &Value) -> Option<String> {
        let tag = described["tags"].items().iter().find(|tag| tag["key"] == Self::KEY)?;
        Fields::parse(tag["value"].text()).get("op")
    }
}
