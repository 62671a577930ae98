//! Listeners. Source: the API model, unless a rule names another.

use serde_json::{Value, json};

use super::store::{self, refuse_if};
use super::{actions, labels};
use crate::account::target_group_arn;
use crate::error::Result;
use crate::json::Members;
use crate::model::listener::Router;
use crate::world::World;

const TLS_MEMBERS: [&str; 4] = ["Certificates", "SslPolicy", "AlpnPolicy", "MutualAuthentication"];

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    let is_ambiguous = input.has("ListenerArns") == input.has("LoadBalancerArn");
    refuse_if(is_ambiguous, "ValidationError", "You must specify either listener ARNs or a load balancer ARN")?;
    let of_balancer = world.env.balancers.children(input.text("LoadBalancerArn")).map(|(arn, _)| arn.as_str());
    let listeners = input.texts("ListenerArns").chain(of_balancer).map(|arn| Ok(store::find(world, arn)?.shown));
    store::page("Listeners", listeners.collect::<Result<_>>()?, input)
}

/// Target groups are not modelled: every name exists.
pub fn describe_target_groups(_: &World, input: &Value) -> Result<Value> {
    let shown = |name| json!({"TargetGroupName": name, "TargetGroupArn": target_group_arn(name)});
    Ok(json!({"TargetGroups": input.texts("Names").map(shown).collect::<Value>()}))
}

/// With the settings of one that exists, it succeeds and names that one. Unverified: its tags stay as they are.
pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let parent = input.text("LoadBalancerArn");
    let arn = format!("{}/{:016x}", parent.replace(":loadbalancer/", ":listener/"), world.env.next_id());
    let shown = json!({"ListenerArn": arn, "LoadBalancerArn": parent});
    let mut listener = Router { parent: parent.into(), shown, ..Router::default() };
    apply(&mut listener, input)?;
    labels::tag(&mut listener, input)?;
    for (other_arn, other) in world.env.balancers.children(parent) {
        let mut twin = listener.shown.clone();
        twin["ListenerArn"] = other_arn.as_str().into();
        if twin == other.shown {
            return Ok(json!({"Listeners": [twin]}));
        }
    }
    save(world, &arn, listener, input)
}

/// Members that are not sent stay. Unverified: that it takes a request with none.
pub fn modify(world: &mut World, input: &Value) -> Result<Value> {
    let arn = input.text("ListenerArn");
    let is_empty = input.as_object().is_some_and(|members| members.len() == 1);
    refuse_if(is_empty && world.env.knobs.refuses_empty_modify, "ValidationError", "Nothing to modify")?;
    let mut listener = store::find(world, arn)?;
    let turns_secure = !is_secure(&listener.shown) && is_secure(input);
    refuse_if(turns_secure && !input.has("SslPolicy"), "ValidationError", "A security policy must be specified")?;
    apply(&mut listener, input)?;
    save(world, arn, listener, input)
}

pub fn delete(world: &mut World, input: &Value) -> Result<Value> {
    store::remove(world, input.text("ListenerArn"))
}

fn save(world: &mut World, arn: &str, listener: Router, input: &Value) -> Result<Value> {
    let mut siblings = world.env.balancers.children(&listener.parent).filter(|(other, _)| *other != arn);
    let is_taken = siblings.any(|(_, other)| other.shown["Port"] == listener.shown["Port"]);
    drop(siblings);
    refuse_if(is_taken, "DuplicateListener", "A listener already exists on this port for this load balancer")?;
    let reply = json!({"Listeners": [listener.shown]});
    store::keep(world, arn, listener, input);
    Ok(reply)
}

fn is_secure(listener: &Value) -> bool {
    ["HTTPS", "TLS"].contains(&listener.text("Protocol"))
}

fn apply(listener: &mut Router, input: &Value) -> Result<()> {
    actions::replace(listener, input)?;
    let (is_network, shown) = (listener.parent.contains(":loadbalancer/net/"), &mut listener.shown);
    shown.copy_from(input, &["Port", "Protocol"]);
    let is_unsupported = shown.text("Protocol").starts_with("HTTP") == is_network;
    refuse_if(is_unsupported, "UnsupportedProtocol", "This load balancer does not support the protocol")?;
    if !is_secure(shown) {
        let has_tls = TLS_MEMBERS.iter().any(|member| input.has(member));
        TLS_MEMBERS.iter().for_each(|member| shown.unset(member));
        return refuse_if(has_tls, "ValidationError", "TLS settings cannot be specified for this protocol");
    }
    // Unverified, and the harder case for a caller: the block is merged while its mode stays.
    let (mut authentication, given) = (shown["MutualAuthentication"].take(), &input["MutualAuthentication"]);
    if !given.is_null() && given["Mode"] != authentication["Mode"] {
        authentication = json!({});
    }
    given.as_object().into_iter().flatten().for_each(|(name, value)| authentication[name] = value.clone());
    shown.copy_from(input, &TLS_MEMBERS);
    shown["MutualAuthentication"] = if authentication.is_null() { json!({"Mode": "off"}) } else { authentication };
    // The load balancer guide, security policies.
    shown.default_to("SslPolicy", "ELBSecurityPolicy-2016-08");
    refuse_if(shown.has("AlpnPolicy") && !is_network, "ALPNPolicyNotFound", "Only a TLS listener has an ALPN policy")?;
    let certificates = shown.list("Certificates");
    refuse_if(certificates.len() != 1, "ValidationError", "Exactly one default certificate must be specified")?;
    let is_missing = certificates[0].text("CertificateArn").contains("missing");
    refuse_if(is_missing, "CertificateNotFound", "The certificate was not found")
}
