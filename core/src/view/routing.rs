//! A listener's or a rule's actions, which templates and the API spell alike.

use crate::json::JsonExt;
use crate::model::coerce;
use serde_json::Value;

/// The target groups that get traffic from a listener's or a rule's actions.
pub fn forwarded_to(actions: &Value) -> impl Iterator<Item = &str> {
    actions.items().iter().flat_map(|action| {
        let weighted = action["ForwardConfig"]["TargetGroups"].items();
        let groups = if weighted.is_empty() { std::slice::from_ref(action) } else { weighted };
        let has_weight = |group: &&Value| coerce::number(&group["Weight"]) != Some(0.0);
        groups.iter().filter(has_weight).filter_map(|group| group["TargetGroupArn"].some_text())
    })
}
