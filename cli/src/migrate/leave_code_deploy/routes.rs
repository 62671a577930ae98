//! The one rule of a listener whose weights ECS is to shift.

use anyhow::{Result, bail, ensure};
use ecs_delta_core::view::{forwarded_to, weights};
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::aws::{Api, Aws};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

pub struct Route {
    /// What ECS is given: a rule's ARN, even a default rule's, or a Network Load Balancer's listener's.
    pub arn: String,
    /// The listener or rule whose actions these are.
    pub holder: String,
    pub actions: Value,
}

pub async fn find(aws: &Aws, listener: &str, pair: [&str; 2]) -> Result<Route> {
    let mut routes = all(aws, listener).await?;
    routes.retain(|route| weights(&route.actions).any(|(group, _)| pair.contains(&group)));
    if routes.len() > 1 {
        let arns: Vec<_> = routes.iter().map(|route| route.arn.as_str()).collect();
        bail!(
            "ECS shifts one rule of a listener, and these all lead to its target groups: {}. Merge them",
            arns.join(", ")
        );
    }
    let Some(route) = routes.pop() else { bail!("the listener {listener} leads to neither of its target groups") };
    if let Some((third, _)) = weights(&route.actions).find(|(group, _)| !pair.contains(group)) {
        bail!("{} also lists the target group {}, and ECS shifts between two", route.holder, target_group_name(third));
    }
    Ok(route)
}

async fn all(aws: &Aws, listener: &str) -> Result<Vec<Route>> {
    if listener.contains(":listener/net/") {
        let reply = aws.read_patiently(Api::DescribeListeners, json!({ "ListenerArns": [listener] })).await?;
        let actions = reply["Listeners"][0]["DefaultActions"].clone();
        return Ok(vec![Route { arn: listener.into(), holder: listener.into(), actions }]);
    }
    let (mut routes, mut input) = (Vec::new(), json!({ "ListenerArn": listener }));
    loop {
        let page = aws.read_patiently(Api::DescribeRules, input.clone()).await?;
        routes.extend(page["Rules"].items().iter().map(|rule| {
            let arn = rule["RuleArn"].text();
            let holder = if rule["IsDefault"] == true { listener } else { arn };
            Route { arn: arn.into(), holder: holder.into(), actions: rule["Actions"].clone() }
        }));
        let Some(marker) = page["NextMarker"].some_text() else { return Ok(routes) };
        input["Marker"] = marker.into();
    }
}

impl Route {
    pub fn check_serves(&self, serving: &str) -> Result<()> {
        ensure!(
            forwarded_to(&self.actions).eq([serving]),
            "{} does not send all its traffic to {}, which has the tasks. Point it there first",
            self.holder,
            target_group_name(serving)
        );
        Ok(())
    }
}
