//! A listener's rules. Source: the API model, unless a rule names another.

use serde_json::{Value, json};

use super::store::{self, refuse_if};
use super::{actions, labels};
use crate::error::Result;
use crate::json::Members;
use crate::model::listener::{Router, rule_arn};
use crate::world::World;

fn default_rule(arn: &str, listener: &Router) -> Value {
    json!({
        "RuleArn": rule_arn(arn, 0), "Priority": "default", "IsDefault": true,
        "Conditions": [], "Actions": listener.shown["DefaultActions"],
    })
}

fn default_rule_called(world: &World, wanted: &str) -> Option<Value> {
    let mut listeners = world.env.balancers.routers.iter().filter(|(_, router)| router.is_listener());
    listeners.find(|(arn, _)| rule_arn(arn, 0) == wanted).map(|(arn, listener)| default_rule(arn, listener))
}

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    let is_ambiguous = input.has("ListenerArn") == input.has("RuleArns");
    refuse_if(is_ambiguous, "ValidationError", "You must specify either listener rule ARNs or a listener ARN")?;
    if let Some(arn) = input["ListenerArn"].as_str() {
        let mut rules: Vec<_> = world.env.balancers.children(arn).map(|(_, rule)| rule.shown.clone()).collect();
        rules.sort_by_key(|rule| rule.text("Priority").parse::<u32>().ok());
        rules.push(default_rule(arn, &store::find(world, arn)?));
        return store::page("Rules", rules, input);
    }
    let rule = |arn| default_rule_called(world, arn).map_or_else(|| Ok(store::find(world, arn)?.shown), Ok);
    store::page("Rules", input.texts("RuleArns").map(rule).collect::<Result<_>>()?, input)
}

pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let listener = input.text("ListenerArn");
    store::find(world, listener)?;
    let arn = rule_arn(listener, 1 + world.env.next_id());
    let shown = json!({"RuleArn": arn, "IsDefault": false, "Priority": input["Priority"].to_string()});
    let mut rule = Router { parent: listener.into(), shown, ..Router::default() };
    labels::tag(&mut rule, input)?;
    save(world, rule, input)
}

/// Members that are not sent stay. That it needs one is from moto.
pub fn modify(world: &mut World, input: &Value) -> Result<Value> {
    let is_empty = input.as_object().is_some_and(|members| members.len() == 1);
    refuse_if(is_empty, "ValidationError", "You must specify conditions, actions or transforms")?;
    let has_both = input.has("Transforms") && input.has("ResetTransforms");
    refuse_if(has_both, "ValidationError", "Transforms and ResetTransforms cannot both be specified")?;
    let rule = changeable(world, input.text("RuleArn"))?;
    save(world, rule, input)
}

/// The reply has no transforms, as ministack's has none. Unverified: that it takes a rule's own priority.
pub fn set_priorities(world: &mut World, input: &Value) -> Result<Value> {
    let mut rules = Vec::new();
    for pair in input.list("RulePriorities") {
        let mut rule = changeable(world, pair.text("RuleArn"))?;
        rule.shown["Priority"] = pair["Priority"].to_string().into();
        let mut shown = save(world, rule, &json!({}))?["Rules"][0].take();
        shown.unset("Transforms");
        rules.push(shown);
    }
    Ok(json!({"Rules": rules}))
}

pub fn delete(world: &mut World, input: &Value) -> Result<Value> {
    changeable(world, input.text("RuleArn"))?;
    store::remove(world, input.text("RuleArn"))
}

/// A default rule changes only with its listener (FeLvi-zzz/tentez#32).
fn changeable(world: &World, arn: &str) -> Result<Router> {
    refuse_if(default_rule_called(world, arn).is_some(), "OperationNotPermitted", "A default rule cannot be modified")?;
    store::find(world, arn)
}

fn save(world: &mut World, mut rule: Router, input: &Value) -> Result<Value> {
    let arn = rule.shown.text("RuleArn").to_owned();
    let is_rival = |other: &Router| other.shown["RuleArn"] != *arn && other.shown["Priority"] == rule.shown["Priority"];
    let is_taken = world.env.balancers.children(&rule.parent).any(|(_, other)| is_rival(other));
    refuse_if(is_taken, "PriorityInUse", "The priority is currently in use")?;
    actions::replace(&mut rule, input)?;
    if input.has("Conditions") {
        rule.shown["Conditions"] = input.list("Conditions").iter().map(condition).collect::<Result<_>>()?;
    }
    // An empty list removes nothing: that takes ResetTransforms.
    if !input.list("Transforms").is_empty() {
        rule.shown.copy_from(input, &["Transforms"]);
    } else if input.flag("ResetTransforms") {
        rule.shown.unset("Transforms");
    }
    let reply = json!({"Rules": [rule.shown]});
    store::keep(world, &arn, rule, input);
    Ok(reply)
}

/// A request has a host or a path in one of two places, and a reply has it in both.
fn condition(given: &Value) -> Result<Value> {
    let mut shown = given.clone();
    let block = match given.text("Field") {
        "host-header" => "HostHeaderConfig",
        "path-pattern" => "PathPatternConfig",
        _ => return Ok(shown),
    };
    let is_flat = given.has("Values") || given.has("RegexValues");
    refuse_if(is_flat == given.has(block), "ValidationError", "A condition has either values or a configuration")?;
    shown.default_to(block, json!({}));
    shown[block].copy_from(given, &["Values", "RegexValues"]);
    shown.copy_from(&given[block], &["Values", "RegexValues"]);
    Ok(shown)
}
