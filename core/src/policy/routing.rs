//! One spelling for what a listener or a rule can say in several. Defaults are the API model's.

use crate::json::JsonExt;
use serde_json::{Value, json};

/// What a secure listener gets when the API is given none (load balancer guide, security policies).
pub const DEFAULT_SSL_POLICY: &str = "ELBSecurityPolicy-2016-08";

/// A redirect without its query, and a rewrite to nothing.
pub(super) const MEANT_WHEN_EMPTY: [&str; 2] = ["Query", "Replace"];

pub fn is_secure(protocol: &Value) -> bool {
    matches!(protocol.text(), "HTTPS" | "TLS")
}

/// Without defaults, and without weights: releases own those.
pub(super) fn respelt(path: &str, given: &Value) -> Value {
    match path {
        "DefaultActions" | "Actions" if given.is_array() => actions(given.items()),
        "Conditions" if given.is_array() => given.items().iter().map(condition).collect(),
        "SslPolicy" if given == DEFAULT_SSL_POLICY => Value::Null,
        "AlpnPolicy" if given[0].text().eq_ignore_ascii_case("None") => Value::Null,
        "MutualAuthentication" if given.is_object() && matches!(&*given["Mode"].text().to_lowercase(), "" | "off") => {
            Value::Null
        }
        "MutualAuthentication" => {
            without(given, &json!({ "IgnoreClientCertificateExpiry": false, "AdvertiseTrustStoreCaNames": "off" }))
        }
        "AdoptExisting" if given == false => Value::Null,
        _ => given.clone(),
    }
}

fn without(value: &Value, defaults: &Value) -> Value {
    let mut value = value.clone();
    value.as_object_mut().into_iter().for_each(|members| members.retain(|name, member| defaults[name] != *member));
    value
}

fn actions(given: &[Value]) -> Value {
    let mut actions: Vec<_> = given.iter().map(action).collect();
    actions.sort_by_key(|action| action["Order"].int());
    for (action, order) in actions.iter_mut().zip(1..).filter(|(action, _)| action.is_object()) {
        action["Order"] = (given.len() > 1).then_some(order).into();
    }
    actions.into()
}

fn action(given: &Value) -> Value {
    if !given.is_object() {
        return given.clone();
    }
    let session = json!({
        "SessionCookieName": "AWSELBAuthSessionCookie", "Scope": "openid", "SessionTimeout": 604_800,
        "OnUnauthenticatedRequest": "authenticate", "UseExistingClientSecret": false,
    });
    let redirect = json!({
        "Protocol": "#{protocol}", "Host": "#{host}", "Port": "#{port}", "Path": "/#{path}", "Query": "#{query}",
    });
    let mut action = given.clone();
    for (block, defaults) in
        [("AuthenticateOidcConfig", &session), ("AuthenticateCognitoConfig", &session), ("RedirectConfig", &redirect)]
    {
        action[block] = without(&given[block], defaults);
    }
    let weighted = given["ForwardConfig"]["TargetGroups"].items();
    let groups = if weighted.is_empty() { std::slice::from_ref(given) } else { weighted };
    let stickiness = Some(given.at("ForwardConfig.TargetGroupStickinessConfig")).filter(|it| it["Enabled"] == true);
    action["TargetGroupArn"] = Value::Null;
    action["ForwardConfig"] = json!({
        "TargetGroups": groups.iter().map(|it| json!({ "TargetGroupArn": it["TargetGroupArn"] })).collect::<Value>(),
        "TargetGroupStickinessConfig": stickiness,
    });
    action
}

/// A host or a path may stand beside its field or in its own block. A reply has both.
fn condition(given: &Value) -> Value {
    let block = match given["Field"].text() {
        "host-header" => "HostHeaderConfig",
        "path-pattern" => "PathPatternConfig",
        _ => return given.clone(),
    };
    let holder = if given[block].is_blank() { given } else { &given[block] };
    json!({ "Field": given["Field"], block: { "Values": holder["Values"], "RegexValues": holder["RegexValues"] } })
}
