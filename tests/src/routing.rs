//! The shop's load balancer: a listener and a rule in front of a blue/green service.

use crate::fixtures::{self, BLUE, CANARY, GREEN, patched};
use crate::stack::{Form, Stack};
use crate::world::World;
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub const ALB: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/app/shop/1";
pub const NLB: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:loadbalancer/net/shop/2";
/// A target group that no service uses.
pub const SPARE: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/spare/0123456789abcdef";

pub fn forward(groups: &[(&str, i64)]) -> Value {
    let groups: Value = groups.iter().map(|(arn, weight)| json!({ "TargetGroupArn": arn, "Weight": weight })).collect();
    json!({ "Type": "forward", "ForwardConfig": { "TargetGroups": groups } })
}

pub fn not_found() -> Value {
    json!([{ "Type": "fixed-response", "FixedResponseConfig": { "StatusCode": "404" } }])
}

pub fn certificate(name: &str) -> Value {
    json!([{ "CertificateArn": name }])
}

pub fn path(pattern: &str) -> Value {
    json!([{ "Field": "path-pattern", "Values": [pattern] }])
}

/// Signs people in, and then does `last`.
pub fn behind_oidc(secret: &str, last: &Value) -> Value {
    let config = json!({
        "Issuer": "https://id.example", "AuthorizationEndpoint": "https://id.example/authorize",
        "TokenEndpoint": "https://id.example/token", "UserInfoEndpoint": "https://id.example/user",
        "ClientId": "shop", "ClientSecret": secret,
    });
    let first = json!({ "Type": "authenticate-oidc", "Order": 1, "AuthenticateOidcConfig": config });
    json!([first, patched(last, &json!({ "Order": 2 }))])
}

pub fn listener() -> Value {
    json!({
        "LoadBalancerArn": ALB, "Port": 443, "Protocol": "HTTPS", "Certificates": certificate("first"),
        "DefaultActions": [{ "Type": "forward", "TargetGroupArn": BLUE }],
    })
}

pub fn rule(listener: &str) -> Value {
    let actions = json!([forward(&[(BLUE, 100), (GREEN, 0)])]);
    json!({ "ListenerArn": listener, "Priority": 10, "Conditions": path("/api/*"), "Actions": actions })
}

/// A stack for a listener or a rule, whichever the properties are.
pub fn stack_for(world: &World, properties: &Value) -> Stack {
    let (name, custom_type) = if properties["Priority"].is_null() {
        ("Listener", "Custom::EcsListener")
    } else {
        ("Rule", "Custom::EcsListenerRule")
    };
    let mut stack = Stack::new(world, Form::Custom, &name.to_lowercase());
    (stack.logical_id, stack.custom_type) = (name.into(), custom_type);
    stack
}

pub async fn created(world: &World, properties: Value) -> Stack {
    let mut stack = stack_for(world, &properties);
    stack.create(properties).await.ok();
    stack
}

impl World {
    /// A listener or a rule that the native type or a person made. Returns its ARN.
    pub fn create_by_hand(&self, properties: &Value) -> String {
        match properties["Priority"].is_null() {
            true => self.call("CreateListener", properties.clone())["Listeners"][0]["ListenerArn"].text().into(),
            false => self.call("CreateRule", properties.clone())["Rules"][0]["RuleArn"].text().into(),
        }
    }

    /// Starts `web` under CodeDeploy, behind a listener. An Application Load Balancer's traffic shifts by a canary.
    pub fn start_code_deploy_behind(&self, listener: &str) {
        self.start_unmarked(&fixtures::code_deploy());
        let pair = json!({
            "targetGroups": [{ "name": "blue" }, { "name": "green" }], "prodTrafficRoute": { "listenerArns": [listener] },
        });
        self.add_group(json!({
            "loadBalancerInfo": { "targetGroupPairInfoList": [pair] },
            "deploymentConfigName": listener.contains("/app/").then_some(CANARY),
        }));
    }

    /// Starts `web` under ECS's own canary, behind a rule or a Network Load Balancer's listener.
    pub fn start_canary_behind(&self, arn: &str) {
        let mut service = fixtures::blue_green();
        service["LoadBalancers"][0]["AdvancedConfiguration"]["ProductionListenerRule"] = arn.into();
        service["DeploymentConfiguration"] = json!({
            "Strategy": "CANARY", "BakeTimeInMinutes": 1,
            "CanaryConfiguration": { "CanaryPercent": 10, "CanaryBakeTimeInMinutes": 2 },
        });
        self.start_unmarked(&service);
    }

    /// A listener or a rule as it is described. Null if there is none.
    pub fn routing(&self, arn: &str) -> Value {
        let (api, ids, listed) = match arn.contains(":listener/") {
            true => ("DescribeListeners", "ListenerArns", "Listeners"),
            false => ("DescribeRules", "RuleArns", "Rules"),
        };
        self.sim.call("test", api, json!({ ids: [arn] })).map_or(Value::Null, |mut reply| reply[listed][0].take())
    }

    pub fn actions(&self, arn: &str) -> Value {
        self.routing(arn)[if arn.contains(":listener/") { "DefaultActions" } else { "Actions" }].take()
    }

    /// By target group name.
    pub fn weights(&self, arn: &str) -> Value {
        let actions = self.actions(arn);
        let groups = actions.items().iter().flat_map(|action| action["ForwardConfig"]["TargetGroups"].items());
        groups.map(|it| (target_group_name(it["TargetGroupArn"].text()), it["Weight"].clone())).collect()
    }

    pub fn routing_tags(&self, arn: &str) -> BTreeMap<String, String> {
        keyed(&self.call("DescribeTags", json!({ "ResourceArns": [arn] }))["TagDescriptions"][0]["Tags"])
    }

    pub fn attributes(&self, listener: &str) -> BTreeMap<String, String> {
        let reply = self.sim.call("test", "DescribeListenerAttributes", json!({ "ListenerArn": listener }));
        keyed(&reply.unwrap_or_default()["Attributes"])
    }
}

fn keyed(list: &Value) -> BTreeMap<String, String> {
    list.items().iter().map(|it| (it["Key"].text().into(), it["Value"].text().into())).collect()
}
