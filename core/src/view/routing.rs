//! A listener's or a rule's actions, which templates and the API spell alike.

use crate::json::JsonExt;
use crate::model::coerce;
use serde_json::Value;

/// Every target group that the actions list, with its weight. One that has none gets traffic.
pub fn weights(actions: &Value) -> impl Iterator<Item = (&str, i64)> {
    actions.items().iter().flat_map(|action| {
        let weighted = action["ForwardConfig"]["TargetGroups"].items();
        let groups = if weighted.is_empty() { std::slice::from_ref(action) } else { weighted };
        let weight = |group: &Value| coerce::number(&group["Weight"]).map_or(1, |weight| weight as i64);
        groups.iter().filter_map(move |group| Some((group["TargetGroupArn"].some_text()?, weight(group))))
    })
}

/// The target groups that get traffic from the actions.
pub fn forwarded_to(actions: &Value) -> impl Iterator<Item = &str> {
    weights(actions).filter(|(_, weight)| *weight != 0).map(|(group, _)| group)
}
