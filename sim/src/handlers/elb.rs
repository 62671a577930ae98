//! Load balancer listeners and their rules, as the API shows them.

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::model::listener::Listener;
use crate::world::World;

/// `TargetGroupArn` is present only with a single target group (API model).
fn forward(listener: &Listener) -> Value {
    let groups: Value =
        listener.weights.iter().map(|(arn, weight)| json!({"TargetGroupArn": arn, "Weight": weight})).collect();
    let mut action = json!({"Type": "forward", "Order": 1, "ForwardConfig": {"TargetGroups": groups}});
    if let [(only, _)] = listener.weights.as_slice() {
        action["TargetGroupArn"] = only.as_str().into();
    }
    json!([action])
}

fn default_actions(listener: &Listener) -> Value {
    if listener.in_rule {
        json!([{"Type": "fixed-response", "Order": 1, "FixedResponseConfig": {"StatusCode": "404"}}])
    } else {
        forward(listener)
    }
}

fn rules_of(listener: &Listener, listener_arn: &str) -> Vec<Value> {
    let arn = listener_arn.replace(":listener/", ":listener-rule/");
    let rule = listener.in_rule.then(|| {
        json!({
            "RuleArn": format!("{arn}/0000000000000001"), "Priority": "1", "IsDefault": false,
            "Conditions": [{"Field": "path-pattern", "Values": ["/*"]}], "Actions": forward(listener),
        })
    });
    let default = json!({
        "RuleArn": format!("{arn}/0000000000000000"), "Priority": "default", "IsDefault": true,
        "Conditions": [], "Actions": default_actions(listener),
    });
    rule.into_iter().chain([default]).collect()
}

fn load_balancer_arn(listener_arn: &str) -> String {
    let parent = listener_arn.rsplit_once('/').map_or(listener_arn, |(parent, _)| parent);
    parent.replace(":listener/", ":loadbalancer/")
}

fn find<'a>(world: &'a World, arn: &str) -> Result<&'a Listener> {
    let listener = world.env.listeners.get(arn);
    listener.ok_or_else(|| ApiError::new("ListenerNotFound", "One or more listeners not found"))
}

pub fn describe_listeners(world: &World, input: &Value) -> Result<Value> {
    if input.has("ListenerArns") == input.has("LoadBalancerArn") {
        return Err(ApiError::new("ValidationError", "You must specify either listener ARNs or a load balancer ARN"));
    }
    let known = world.env.listeners.keys().map(String::as_str);
    let of_balancer = known.filter(|arn| input["LoadBalancerArn"] == load_balancer_arn(arn));
    let listeners = input.texts("ListenerArns").chain(of_balancer).map(|arn| {
        Ok(json!({
            "ListenerArn": arn, "LoadBalancerArn": load_balancer_arn(arn), "Port": 80, "Protocol": "HTTP",
            "DefaultActions": default_actions(find(world, arn)?),
        }))
    });
    page("Listeners", listeners.collect::<Result<_>>()?, input)
}

pub fn describe_rules(world: &World, input: &Value) -> Result<Value> {
    if input.has("ListenerArn") == input.has("RuleArns") {
        return Err(ApiError::new("ValidationError", "You must specify either listener rule ARNs or a listener ARN"));
    }
    if let Some(arn) = input["ListenerArn"].as_str() {
        return page("Rules", rules_of(find(world, arn)?, arn), input);
    }
    let rules = input.texts("RuleArns").map(|wanted| {
        let mut rules = world.env.listeners.iter().flat_map(|(arn, listener)| rules_of(listener, arn));
        rules
            .find(|rule| rule["RuleArn"] == wanted)
            .ok_or_else(|| ApiError::new("RuleNotFound", "One or more rules not found"))
    });
    page("Rules", rules.collect::<Result<_>>()?, input)
}

fn page(key: &str, items: Vec<Value>, input: &Value) -> Result<Value> {
    let size = input.text("PageSize").parse().unwrap_or(400).max(1);
    let mut reply = crate::json::page(key, items, &json!({"nextToken": input["Marker"]}), size, "ValidationError")?;
    if let Some(marker) = reply.as_object_mut().and_then(|reply| reply.remove("nextToken")) {
        reply["NextMarker"] = marker;
    }
    Ok(reply)
}
