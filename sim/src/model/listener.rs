//! Load balancers' listeners and rules, and where they send their traffic.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::json::Members;

/// A listener, or one of its rules other than the default one.
#[derive(Clone, Default)]
pub struct Router {
    /// The load balancer's ARN, or the listener's.
    pub parent: String,
    /// As the API describes it.
    pub shown: Value,
    pub tags: BTreeMap<String, String>,
    pub attributes: BTreeMap<String, String>,
    /// An OIDC client's, which no reply shows.
    pub secret: Option<String>,
}

impl Router {
    pub fn is_listener(&self) -> bool {
        self.shown.has("ListenerArn")
    }

    pub fn actions_member(&self) -> &'static str {
        if self.is_listener() { "DefaultActions" } else { "Actions" }
    }

    pub fn weights(&self) -> BTreeMap<String, u64> {
        let actions = self.shown.list(self.actions_member()).iter();
        let groups = actions.flat_map(|action| action["ForwardConfig"].list("TargetGroups"));
        groups.map(|it| (it.text("TargetGroupArn").into(), it["Weight"].as_u64().unwrap_or_default())).collect()
    }
}

/// Makes an action forward by these weights. `TargetGroupArn` is present only with a single group (API model).
pub fn forward(action: &mut Value, weights: &BTreeMap<String, u64>) {
    action["ForwardConfig"]["TargetGroups"] =
        weights.iter().map(|(arn, weight)| json!({"TargetGroupArn": arn, "Weight": weight})).collect();
    action["ForwardConfig"].default_to("TargetGroupStickinessConfig", json!({"Enabled": false}));
    action.unset("TargetGroupArn");
    if let Some(only) = weights.keys().next().filter(|_| weights.len() == 1) {
        action["TargetGroupArn"] = only.as_str().into();
    }
}

/// One write of a listener's or a rule's actions.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rerouting {
    pub at: f64,
    pub arn: String,
    pub weights: BTreeMap<String, u64>,
    /// For a call: the target groups that it left with weight and no task. None for a deployment's own shift.
    pub empty: Option<Vec<String>>,
}

#[derive(Clone, Default)]
pub struct Balancers {
    pub routers: BTreeMap<String, Arc<Router>>,
    pub reroutings: Vec<Arc<Rerouting>>,
}

impl Balancers {
    pub fn children<'a>(&'a self, parent: &'a str) -> impl Iterator<Item = (&'a String, &'a Arc<Router>)> {
        self.routers.iter().filter(move |(_, router)| router.parent == parent)
    }

    /// A listener and its rules, or one rule.
    fn family<'a>(&'a self, arn: &'a str) -> impl Iterator<Item = (&'a String, &'a Arc<Router>)> {
        self.routers.get_key_value(arn).into_iter().chain(self.children(arn))
    }

    pub fn serves(&self, listener: &str, target_group: &str) -> bool {
        self.family(listener).any(|(_, router)| router.weights().get(target_group).is_some_and(|weight| *weight > 0))
    }

    /// A deployment's shift, in every forward that has one of its two groups. Both stay listed, one perhaps with
    /// no weight (traveloka/terraform-aws-alb-single-listener#47, go-to-k/cdk-real-drift#1730). Unverified: that
    /// CodeDeploy reaches rules other than the default one, and that other groups stay.
    pub fn shift(&mut self, arn: &str, shares: &BTreeMap<String, u64>, at: f64) {
        let is_reached = |router: &Router| router.weights().keys().any(|group| shares.contains_key(group));
        let reached: Vec<_> = self.family(arn).filter(|(_, it)| is_reached(it)).map(|(arn, _)| arn.clone()).collect();
        for arn in reached {
            let Some(router) = self.routers.get_mut(&arn).map(Arc::make_mut) else { continue };
            let (member, mut weights) = (router.actions_member(), router.weights());
            weights.extend(shares.clone());
            let actions = router.shown[member].as_array_mut().into_iter().flatten();
            actions.filter(|action| action["Type"] == "forward").for_each(|action| forward(action, &weights));
            self.reroutings.push(Arc::new(Rerouting { at, arn, weights, empty: None }));
        }
    }

    /// Points a listener at one target group, by its default action or by a rule. It is made if it is missing.
    pub fn stage(&mut self, arn: &str, target_group: &str, in_rule: bool) {
        let mut action = json!({"Type": "forward"});
        forward(&mut action, &[(target_group.into(), 100)].into());
        let parent = arn.rsplit_once('/').map_or(arn, |(parent, _)| parent).replace(":listener/", ":loadbalancer/");
        let shown = json!({"ListenerArn": arn, "LoadBalancerArn": parent, "Port": 80, "Protocol": "HTTP"});
        let listener =
            self.routers.entry(arn.into()).or_insert_with(|| Router { parent, shown, ..Router::default() }.into());
        let not_found = json!({"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}});
        Arc::make_mut(listener).shown["DefaultActions"] = json!([if in_rule { &not_found } else { &action }]);

        let rule = rule_arn(arn, 1);
        self.routers.remove(&rule);
        if in_rule {
            let shown = json!({
                "RuleArn": rule, "Priority": "1", "IsDefault": false,
                "Conditions": [{"Field": "path-pattern", "Values": ["/*"]}], "Actions": [action],
            });
            self.routers.insert(rule, Router { parent: arn.into(), shown, ..Router::default() }.into());
        }
    }
}

/// Number 0 is the default rule.
pub fn rule_arn(listener: &str, number: u64) -> String {
    format!("{}/{number:016x}", listener.replace(":listener/", ":listener-rule/"))
}
