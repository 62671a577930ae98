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
        render(&[("op", operation), ("template", number(template)), ("live", live)]).chars().take(TAG_LENGTH).collect()
    }

    /// The operation that registered a revision, from DescribeTaskDefinition's reply.
    pub fn operation(described: &Value) -> Option<String> {
        Fields::parse(Self::text(described)?).get("op")
    }

    /// The revision that a copy of `template` took its images from. A value that may have been cut names none.
    pub fn base(described: &Value, template: &str) -> Option<String> {
        let fields = Fields::parse(Self::text(described).filter(|text| text.len() < TAG_LENGTH)?);
        fields.get("live").filter(|_| fields.get("template").as_deref() == Some(number(template)))
    }

    fn text(described: &Value) -> Option<&str> {
        described["tags"].items().iter().find(|tag| tag["key"] == Self::KEY).map(|tag| tag["value"].text())
    }
}

fn number(revision: &str) -> &str {
    revision.rsplit(':').next().unwrap_or(revision)
}
