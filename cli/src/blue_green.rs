//! Which target groups a template's blue/green services swap, and which listeners and rules lead to them.

use crate::evaluate::Scope;
use crate::template::{is_routing, is_service, kind_of};
use ecs_delta_core::view::weights;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::{Controller, Properties};
use serde_json::Value;
use std::collections::BTreeSet;

/// By path. A test listener counts, though it may lead to the idle group.
pub fn listeners_and_rules(scope: &Scope) -> Vec<String> {
    let of_groups = code_deploy_pairs(scope);
    let services = scope.all_resources(|_, it| is_service(it)).into_iter().map(|id| scope.properties(&id));
    let pairs = services.filter_map(|service| pair_of(&Properties::parse_symbolic(&service), &of_groups));
    let swapped: BTreeSet<_> = pairs.flatten().chain(of_groups.iter().flatten().cloned()).collect();
    let leads_there = |id: &String| {
        let actions = kind_of(scope.resource(id)).map(|kind| scope.properties(id)[kind.actions()].take());
        actions.iter().flat_map(weights).any(|(group, _)| swapped.contains(group))
    };
    scope.all_resources(|_, it| is_routing(it)).into_iter().filter(leads_there).collect()
}

/// None for a service whose releases move no traffic between target groups.
pub fn pair_of(properties: &Properties, of_groups: &[BTreeSet<String>]) -> Option<BTreeSet<String>> {
    let is_rolling = properties.meaning().get("DeploymentConfiguration.Strategy") == "ROLLING";
    let named = properties.get("LoadBalancers").items().iter().flat_map(|balancer| {
        [&balancer["TargetGroupArn"], balancer.at("AdvancedConfiguration.AlternateTargetGroupArn")]
    });
    let own: BTreeSet<String> = named.filter_map(JsonExt::some_text).map(String::from).collect();
    let partners = of_groups.iter().filter(|pair| !pair.is_disjoint(&own)).flatten();
    (!is_rolling || properties.controller() == Controller::CodeDeploy).then(|| partners.chain(&own).cloned().collect())
}

/// A deployment group knows its two target groups by name, and a listener by `Ref`.
pub fn code_deploy_pairs(scope: &Scope) -> Vec<BTreeSet<String>> {
    let of_type = |name: &str| scope.all_resources(|_, it| it["Type"] == name);
    let target_groups: Vec<_> = (of_type("AWS::ElasticLoadBalancingV2::TargetGroup").iter())
        .map(|id| {
            (
                [scope.attribute(id, Some("TargetGroupName")), scope.properties(id)["Name"].take()],
                scope.attribute(id, None),
            )
        })
        .collect();
    let pair = |id: &String| {
        let group = scope.properties(id);
        let names = group.at("LoadBalancerInfo.TargetGroupPairInfoList")[0]["TargetGroups"].items();
        let is_named =
            |known: &[Value; 2]| names.iter().any(|it| it["Name"].is_string() && known.contains(&it["Name"]));
        target_groups.iter().filter(|(known, _)| is_named(known)).map(|(_, arn)| arn.text().into()).collect()
    };
    of_type("AWS::CodeDeploy::DeploymentGroup").iter().map(pair).collect()
}
