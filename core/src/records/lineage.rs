//! The `ecs-delta:derived` tag on a task definition that we have registered for `KeepLiveImages`.
//!
//! A pipeline may copy it to revisions of its own, so it never says what a revision holds.

use super::fields::{Fields, TAG_LENGTH, render};

pub struct Lineage;

impl Lineage {
    pub const KEY: &str = "ecs-delta:derived";

    /// The copy is in the template's family, so that revision goes by its number.
    pub fn render(operation: &str, template: &str, live: &str) -> String {
        let number = template.rsplit(':').next().unwrap_or(template);
        render(&[("op", operation), ("template", number), ("live", live)]).chars().take(TAG_LENGTH).collect()
    }

    /// The operation that registered the copy.
    pub fn operation(value: &str) -> Option<String> {
        Fields::parse(value).get("op")
    }
}
