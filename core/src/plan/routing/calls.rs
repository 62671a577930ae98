//! The calls for a listener or a rule.

use super::actions::{Obstacle, carried, check_at_rest, check_secret, with_secret, without_secret};
use super::moves::{ATTRIBUTES, Edit, Move, PRIORITY};
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::{ResourceKind, Tags};
use crate::plan::tags::{check_stack_tags, to_key_list};
use crate::policy::{DEFAULT_SSL_POLICY, is_secure};
use crate::properties::Properties;
use crate::view::{Router, Tagged, weights};
use serde_json::{Value, json};

fn api(kind: ResourceKind, of_listener: Api, of_rule: Api) -> Api {
    if kind == ResourceKind::Listener { of_listener } else { of_rule }
}

pub fn describe_call(kind: ResourceKind, selector: Value) -> Call {
    Call::new(api(kind, Api::DescribeListeners, Api::DescribeRules), selector)
}

pub fn describe_one_call(kind: ResourceKind, arn: &str) -> Call {
    describe_call(kind, json!({ format!("{}s", kind.arn_attribute()): [arn] }))
}

pub fn delete_call(kind: ResourceKind, arn: &str) -> Call {
    Call::new(api(kind, Api::DeleteListener, Api::DeleteRule), json!({ kind.arn_attribute(): arn }))
}

/// A write whose reply shows the live actions, as no read is sure to. Given a rule's own priority, it changes nothing.
pub fn probe_call(live: &Router, priority: &Value) -> Call {
    match live.kind() {
        ResourceKind::Listener => Call::new(Api::ModifyListener, json!({ "ListenerArn": live.arn() })),
        _ => Call::new(
            Api::SetRulePriorities,
            json!({ "RulePriorities": [{ "RuleArn": live.arn(), "Priority": priority }] }),
        ),
    }
}

/// `attributes` is an object.
pub fn attributes_call(arn: &str, attributes: &Value) -> Option<Call> {
    let entries = attributes.as_object().filter(|entries| !entries.is_empty())?;
    let list = to_key_list(&entries.iter().map(|(key, value)| (key.clone(), value.text().into())).collect());
    Some(Call::new(Api::ModifyListenerAttributes, json!({ "ListenerArn": arn, "Attributes": list })))
}

/// A replacement forwards as the `old` one does, unless its target groups are all new.
pub fn create_call(edit: Edit, old: Option<&Router>, tags: &Tags) -> Result<Call, Obstacle> {
    let Edit { previous, desired, .. } = edit;
    let (kind, mut input) = (desired.kind(), desired.values().clone());
    check_stack_tags(tags, desired).map_err(Obstacle::Refusal)?;
    let (before, after) = (previous.get(kind.actions()), desired.get(kind.actions()));
    let shares_a_group = |old: &&Router| {
        weights(before).chain(weights(old.actions())).any(|(group, _)| weights(after).any(|(it, _)| it == group))
    };
    if let Some(old) = old.filter(shares_a_group) {
        check_at_rest(old, [previous, desired])?;
        input[kind.actions()] = carried(before, after, old, false).map_err(Obstacle::Refusal)?;
    }
    input["Tags"] = to_key_list(tags);
    let is_sent = |name: &str, value: &Value| ![ATTRIBUTES, "AdoptExisting"].contains(&name) && !value.is_blank();
    input.as_object_mut().into_iter().for_each(|members| members.retain(|name, value| is_sent(name, value)));
    Ok(Call::new(api(kind, Api::CreateListener, Api::CreateRule), input))
}

/// ModifyListener or ModifyRule with the members that move, if any do. Actions that are live already stay out.
pub fn modify_call(edit: Edit, moves: &[Move], live: &Router) -> Result<Option<Call>, Obstacle> {
    let (kind, mut input) = (live.kind(), json!({}));
    let new_protocol = moves.iter().find(|it| it.row.path == "Protocol").map(|it| &it.to);
    let protocol = new_protocol.unwrap_or(edit.desired.get("Protocol"));
    if new_protocol.is_some_and(is_secure) {
        input["SslPolicy"] = live.settings.get("SslPolicy").some_text().unwrap_or(DEFAULT_SSL_POLICY).into();
    }
    for Move { row, to } in moves {
        let (name, value) = match (row.path, to) {
            (PRIORITY | ATTRIBUTES, _) => continue,
            (path, _) if path == kind.actions() => (path, actions(edit, to, live)?),
            ("Transforms", Value::Null) => ("ResetTransforms", true.into()),
            ("SslPolicy", Value::Null) if is_secure(protocol) => (row.path, DEFAULT_SSL_POLICY.into()),
            ("AlpnPolicy", Value::Null) if protocol == "TLS" => (row.path, json!(["None"])),
            ("MutualAuthentication", _) if is_secure(protocol) => (row.path, authentication(edit.previous, to)),
            _ => (row.path, to.clone()),
        };
        if !value.is_null() {
            input[name] = value;
        }
    }
    if input.is_blank() {
        return Ok(None);
    }
    input[kind.arn_attribute()] = live.arn().into();
    Ok(Some(Call::new(api(kind, Api::ModifyListener, Api::ModifyRule), input)))
}

/// Null if they are live already.
fn actions(edit: Edit, to: &Value, live: &Router) -> Result<Value, Obstacle> {
    let (path, templates) = (live.kind().actions(), [edit.previous, edit.desired]);
    let shown = |side: &Properties| without_secret(side.meaning().get(path));
    let carried: Result<Value, Failure> = carried(edit.previous.get(path), to, live, edit.is_rollback);
    let is_live = |actions: &Value| shown(&live.with(path, actions).settings) == shown(&live.settings);
    if carried.as_ref().is_ok_and(is_live) && edit.previous.secrets().eq(edit.desired.secrets()) {
        return Ok(Value::Null);
    }
    // A group that has traffic in the middle of a release may have none at its end.
    check_at_rest(live, templates)?;
    match carried {
        Ok(actions) => {
            let actions = with_secret(&actions, live, templates);
            check_secret(&actions, live).map(|()| actions).map_err(Obstacle::Refusal)
        }
        Err(_) if edit.is_rollback => Ok(Value::Null),
        Err(refusal) => Err(Obstacle::Refusal(refusal)),
    }
}

/// No source says that the block is replaced whole, so a member that has been deleted is reset by name.
fn authentication(previous: &Properties, to: &Value) -> Value {
    let mut block = if to.is_null() { json!({ "Mode": "off" }) } else { to.clone() };
    let resets = [
        ("IgnoreClientCertificateExpiry", json!(false)),
        ("AdvertiseTrustStoreCaNames", json!("off")),
        ("ClientCertificateIdentityFilters", json!([])),
    ];
    for (name, default) in resets {
        let is_deleted = block[name].is_null() && !previous.meaning().get("MutualAuthentication")[name].is_null();
        if is_deleted && block["Mode"] == "verify" {
            block[name] = default;
        }
    }
    block
}
