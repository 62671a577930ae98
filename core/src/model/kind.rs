//! What a resource of ours stands for.

use crate::arn::{ServiceArn, load_balancing_resource};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResourceKind {
    Service,
    Listener,
    Rule,
}

impl ResourceKind {
    /// Those that route a load balancer's traffic.
    pub const ROUTING: [Self; 2] = [Self::Listener, Self::Rule];

    /// Any `Custom::` name has always meant a service, so a listener's name counts only with its parent.
    pub fn declared(type_name: &str, properties: &Value) -> Self {
        let fits = |kind: &Self| type_name == kind.custom_type() && !properties[kind.parent()].is_null();
        Self::ROUTING.into_iter().find(fits).unwrap_or(Self::Service)
    }

    pub fn of_arn(arn: &str) -> Option<Self> {
        match load_balancing_resource(arn).and_then(|resource| resource.split('/').next()) {
            Some("listener") => Some(Self::Listener),
            Some("listener-rule") => Some(Self::Rule),
            _ => ServiceArn::parse(arn).map(|_| Self::Service),
        }
    }

    pub fn custom_type(self) -> &'static str {
        ["Custom::EcsService", "Custom::EcsListener", "Custom::EcsListenerRule"][self as usize]
    }

    pub fn native_type(self) -> &'static str {
        match self {
            Self::Service => "AWS::ECS::Service",
            Self::Listener => "AWS::ElasticLoadBalancingV2::Listener",
            Self::Rule => "AWS::ElasticLoadBalancingV2::ListenerRule",
        }
    }

    pub fn noun(self) -> &'static str {
        ["service", "listener", "rule"][self as usize]
    }

    /// The property that names what it belongs to.
    pub fn parent(self) -> &'static str {
        ["Cluster", "LoadBalancerArn", "ListenerArn"][self as usize]
    }

    /// The property that no two of one parent share.
    pub fn slot(self) -> &'static str {
        ["ServiceName", "Port", "Priority"][self as usize]
    }

    /// The attribute that `Ref` gives too.
    pub fn arn_attribute(self) -> &'static str {
        ["ServiceArn", "ListenerArn", "RuleArn"][self as usize]
    }

    /// The property that holds a listener's or a rule's actions.
    pub fn actions(self) -> &'static str {
        if self == Self::Listener { "DefaultActions" } else { "Actions" }
    }
}
