//! A list of actions, checked and filled in. Source: the API model, under Action and its blocks.

use serde_json::{Value, json};

use super::store::refuse_if;
use crate::error::Result;
use crate::json::Members;
use crate::model::listener::{Router, forward};

const INVALID: &str = "InvalidLoadBalancerAction";

/// A list that is sent replaces the whole list.
pub fn replace(router: &mut Router, input: &Value) -> Result<()> {
    let member = router.actions_member();
    if !input.has(member) {
        return Ok(());
    }
    let (mut actions, existing_secret) = (input.list(member).to_vec(), router.secret.take());
    let is_last = |action: &&Value| ["forward", "redirect", "fixed-response"].contains(&action.text("Type"));
    refuse_if(actions.iter().filter(is_last).count() != 1, INVALID, "Exactly one action must route the request")?;
    let is_unordered = actions.len() > 1 && actions.iter().any(|action| !action.has("Order"));
    refuse_if(is_unordered, INVALID, "Each of several actions needs an order")?;
    for action in &mut actions {
        match action.text("Type") {
            "forward" => fill_forward(action)?,
            "redirect" => {
                for (name, default) in
                    [("Protocol", "protocol"), ("Host", "host"), ("Port", "port"), ("Query", "query")]
                {
                    action["RedirectConfig"].default_to(name, format!("#{{{default}}}"));
                }
                action["RedirectConfig"].default_to("Path", "/#{path}");
            }
            "authenticate-cognito" => fill_session(&mut action["AuthenticateCognitoConfig"]),
            "authenticate-oidc" => {
                let config = &mut action["AuthenticateOidcConfig"];
                router.secret = match (config["ClientSecret"].as_str(), config.flag("UseExistingClientSecret")) {
                    (Some(secret), false) => Some(secret.into()),
                    (None, true) => existing_secret.clone(),
                    _ => None,
                };
                refuse_if(
                    router.secret.is_none(),
                    INVALID,
                    "Give either a client secret or leave to use an existing one",
                )?;
                config.unset("ClientSecret");
                config.unset("UseExistingClientSecret");
                fill_session(config);
            }
            _ => {}
        }
    }
    router.shown[member] = actions.into();
    Ok(())
}

fn fill_forward(action: &mut Value) -> Result<()> {
    let (single, listed) = (action["TargetGroupArn"].as_str(), action["ForwardConfig"].list("TargetGroups"));
    let agree = listed.is_empty() || single.is_none_or(|arn| listed.len() == 1 && listed[0]["TargetGroupArn"] == arn);
    refuse_if(!agree, INVALID, "TargetGroupArn and ForwardConfig must name the same single target group")?;
    let is_unweighted = listed.len() > 1 && listed.iter().any(|group| !group.has("Weight"));
    refuse_if(is_unweighted, INVALID, "Each of several target groups needs a weight")?;
    let listed = listed.iter().map(|it| (it.text("TargetGroupArn").to_owned(), it["Weight"].as_u64().unwrap_or(1)));
    let weights: std::collections::BTreeMap<_, _> =
        single.map(|arn| (arn.into(), 1)).into_iter().chain(listed).collect();
    refuse_if(weights.is_empty(), INVALID, "A forward needs a target group")?;
    refuse_if(weights.len() > 5, "TooManyUniqueTargetGroupsPerLoadBalancer", "An action has at most 5 target groups")?;
    refuse_if(weights.values().any(|weight| *weight > 999), "ValidationError", "A weight is at most 999")?;
    refuse_if(weights.keys().any(|arn| arn.contains("missing")), "TargetGroupNotFound", "No such target group")?;
    forward(action, &weights);
    Ok(())
}

fn fill_session(config: &mut Value) {
    config.default_to("SessionCookieName", "AWSELBAuthSessionCookie");
    config.default_to("Scope", "openid");
    config.default_to("SessionTimeout", json!(604_800));
    config.default_to("OnUnauthenticatedRequest", "authenticate");
}
