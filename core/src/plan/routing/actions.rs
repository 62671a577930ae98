//! An edit of the actions, laid over the live target groups and their weights.

use crate::arn::target_group_name;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::properties::Properties;
use crate::view::{Router, Tagged, forwarded_to, weights};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const OIDC: &str = "AuthenticateOidcConfig";

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// A release is shifting traffic. With what to tell the user meanwhile.
    Split(String),
    Refusal(Failure),
}

/// The actions `new`, forwarding as the live ones do. Only groups that have left or joined since `old` differ.
/// A rollback refuses nothing: it keeps a group that has traffic.
pub fn carried(old: &Value, new: &Value, live: &Router, is_rollback: bool) -> Result<Value, Failure> {
    let [before, after, mut groups] = [old, new, live.actions()].map(|it| weights(it).collect::<BTreeMap<_, _>>());
    let refusal = |cause: &str, way_out: &str| Err(Failure::refusal(live.kind().actions(), cause, way_out));
    let (noun, serving) = (live.kind().noun(), names(forwarded_to(live.actions())));
    match (groups.is_empty(), after.is_empty()) {
        (false, true) if !is_rollback && !serving.is_empty() => {
            let cause = format!("this edit removes the forward to {serving}, which has live traffic");
            let way_out = format!("Move the traffic first, give the {noun} its new actions by hand, and deploy again");
            return refusal(&cause, &way_out);
        }
        (true, false) if !before.is_empty() => {
            let cause = format!("the live {noun} forwards to no target group, so it is not known which has the tasks");
            return refusal(&cause, "Point it at that group by hand, and deploy again");
        }
        (true, _) | (_, true) => return Ok(new.clone()),
        _ => {}
    }
    let is_leaving = |group: &str| before.contains_key(group) && !after.contains_key(group);
    let cut_off = names(forwarded_to(live.actions()).filter(|group| is_leaving(group)));
    if !cut_off.is_empty() && !is_rollback {
        let cause = format!("this edit removes the target group {cut_off}, which has live traffic");
        return refusal(&cause, "Keep it listed, move the traffic with a release or by hand, and remove it afterwards");
    }
    groups.retain(|group, weight| *weight != 0 || !is_leaving(group));
    for group in after.keys().filter(|group| !before.contains_key(*group)) {
        groups.entry(group).or_insert(0);
    }
    Ok(new.items().iter().map(|action| forwarding(action, &groups)).collect())
}

fn forwarding(action: &Value, groups: &BTreeMap<&str, i64>) -> Value {
    let mut action = action.clone();
    if action["Type"] == "forward" {
        action.remove_key("TargetGroupArn");
        let entries = groups.iter().map(|(group, weight)| json!({ "TargetGroupArn": group, "Weight": weight }));
        action.put("ForwardConfig.TargetGroups", entries.collect());
        // The API takes both where there is one group, and replies with both.
        if let Some(only) = groups.keys().next().filter(|_| groups.len() == 1) {
            action["TargetGroupArn"] = (*only).into();
        }
    }
    action
}

fn names<'a>(groups: impl Iterator<Item = &'a str>) -> String {
    groups.map(target_group_name).collect::<Vec<_>>().join(" and ")
}

fn percentages(actions: &Value) -> BTreeMap<&str, i64> {
    let total = weights(actions).map(|(_, weight)| weight).sum::<i64>().max(1);
    weights(actions).filter(|(_, weight)| *weight != 0).map(|(group, weight)| (group, 100 * weight / total)).collect()
}

/// A split that one of the templates declares is taken for a standing one, which no release will end.
pub(super) fn check_at_rest(live: &Router, templates: [&Properties; 2]) -> Result<(), Obstacle> {
    let shares = percentages(live.actions());
    if shares.len() < 2 || templates.iter().any(|it| percentages(it.get(live.kind().actions())) == shares) {
        return Ok(());
    }
    let shares: Vec<_> = shares.iter().map(|(group, share)| format!("{} {share}%", target_group_name(group))).collect();
    Err(Obstacle::Split(format!(
        "{}: traffic is split ({}), and an edit of the actions waits until one target group has it all.",
        live.kind().actions(),
        shares.join(", ")
    )))
}

pub fn weight_remark(previous: &Properties, desired: &Properties) -> Option<String> {
    let path = desired.kind().actions();
    let [old, new] = [previous, desired].map(|it| weights(it.get(path)).collect::<BTreeMap<_, _>>());
    let is_edited = !old.is_empty() && new.iter().any(|(group, weight)| old.get(group).unwrap_or(&0) != weight);
    let moves_traffic = percentages(previous.get(path)) != percentages(desired.get(path));
    (is_edited && moves_traffic)
        .then(|| format!("The weights in {path} are not applied: they count only at creation, and releases own them."))
}

fn each_block(actions: &Value, block: &str, edit: impl Fn(&mut Value)) -> Value {
    let mut actions = actions.clone();
    actions.as_array_mut().into_iter().flatten().filter_map(|action| action.get_mut(block)).for_each(edit);
    actions
}

/// What a reply can show of them.
pub(super) fn without_secret(actions: &Value) -> Value {
    each_block(actions, OIDC, |config| {
        config.remove_key("ClientSecret");
        config.remove_key("UseExistingClientSecret");
    })
}

/// What no release changes.
pub(super) fn without_groups(actions: &Value) -> Value {
    each_block(actions, "ForwardConfig", |config| drop(config.remove_key("TargetGroups")))
}

fn client(actions: &Value) -> &Value {
    actions.items().iter().find_map(|action| action.get(OIDC)).unwrap_or(&Value::Null)
}

/// An untouched secret is not sent, since it may have been rotated by hand. A saved value has none of its own.
pub(super) fn with_secret(actions: &Value, live: &Router, [previous, desired]: [&Properties; 2]) -> Value {
    let is_same_client = |config: &Value, other: &Value| {
        ["Issuer", "TokenEndpoint", "ClientId"].iter().all(|name| config[name] == other[name])
    };
    let declared = client(desired.get(live.kind().actions()));
    each_block(&without_secret(actions), OIDC, |config| {
        let is_kept = previous.secrets().eq(desired.secrets()) && is_same_client(config, client(live.actions()));
        match declared.get("ClientSecret").filter(|_| !is_kept && is_same_client(config, declared)) {
            Some(secret) => config.put("ClientSecret", secret.clone()),
            None => config.put("UseExistingClientSecret", true.into()),
        }
    })
}

/// AWS forgets a secret along with its action.
pub(super) fn check_secret(actions: &Value, live: &Router) -> Result<(), Failure> {
    if client(actions)["UseExistingClientSecret"] == true && client(live.actions()).is_null() {
        let cause = "no OIDC action is live whose secret could be kept, and the template has no ClientSecret";
        return Err(Failure::refusal(
            live.kind().actions(),
            cause,
            "Give it one, or put the action back by hand and try again",
        ));
    }
    Ok(())
}
