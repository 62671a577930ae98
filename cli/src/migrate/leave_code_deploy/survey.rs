//! What is live: the service, its deployment group, and where its listeners send traffic.

use super::guard;
use super::routes::{self, Route};
use crate::account::{self, Connection};
use crate::evaluate::Scope;
use crate::release::search_for_group;
use anyhow::{Context, Result, bail, ensure};
use ecs_delta_handler::arn::{ServiceArn, target_group_name};
use ecs_delta_handler::aws::Api;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use serde_json::{Value, json};

pub struct Survey {
    pub live: Live,
    /// As GetDeploymentGroup gives it.
    pub group: Value,
    /// The `trafficRoutingConfig` that the stack's releases use.
    pub routing: Value,
    /// The ARNs of the target group with the tasks, and of the other.
    pub serving: String,
    pub idle: String,
    /// The production listener, and its route.
    pub listener: String,
    pub production: Route,
    pub test: Option<Route>,
    /// Whether the application has no other group, which deleting it would delete too.
    pub is_only_group: bool,
}

impl Survey {
    pub async fn of(connection: &Connection, scope: &Scope<'_>, path: &str) -> Result<Self> {
        let (aws, properties) = (&connection.aws, scope.properties(path));
        let arn = scope.context.physical_ids.get(path).and_then(|arn| ServiceArn::parse(arn));
        let arn = arn.context("the stack has no service for it")?;
        let cluster = arn.cluster.or(properties["Cluster"].some_text()).unwrap_or("default");
        let live = account::service(aws, cluster, arn.name).await?.context("its service is gone")?;
        let group = search_for_group(aws, &live).await?;
        ensure!(!group.is_null(), "no deployment group that you can read deploys it");
        let application = json!({ "applicationName": group["applicationName"] });
        let serving =
            guard::serving_at_rest(aws, &live, group["applicationName"].text(), group["deploymentGroupName"].text())
                .await?;

        let pair = &group["loadBalancerInfo"]["targetGroupPairInfoList"][0];
        let others = pair["targetGroups"].items().iter().map(|it| it["name"].text());
        let [other] = others.filter(|name| *name != target_group_name(&serving)).collect::<Vec<_>>()[..] else {
            bail!("its tasks are in {}, which is not one of the deployment group's two", target_group_name(&serving));
        };
        let idle = target_group_called(connection, other).await?;
        let listener_of = |route: &str| pair[route]["listenerArns"][0].some_text();
        let listener = listener_of("prodTrafficRoute").context("its deployment group names no listener")?.to_owned();
        let production = routes::find(aws, &listener, [&serving, &idle]).await?;
        production.check_serves(&serving)?;
        let test = match listener_of("testTrafficRoute") {
            Some(listener) => Some(routes::find(aws, listener, [&serving, &idle]).await?),
            None => None,
        };

        let config =
            properties.at("CodeDeploy.DeploymentConfigName").some_text().or(group["deploymentConfigName"].some_text());
        let routing = match config {
            Some(name) => {
                let mut reply =
                    aws.read_patiently(Api::GetDeploymentConfig, json!({ "deploymentConfigName": name })).await?;
                reply["deploymentConfigInfo"]["trafficRoutingConfig"].take()
            }
            None => Value::Null,
        };
        let siblings = aws.read_patiently(Api::ListDeploymentGroups, application).await?;
        let is_only_group = siblings["deploymentGroups"].items().len() == 1 && siblings["nextToken"].is_blank();
        Ok(Self { live, group, routing, serving, idle, listener, production, test, is_only_group })
    }

    pub fn live_name(&self) -> &str {
        target_group_name(&self.serving)
    }
}

/// A deployment group knows its target groups only by name.
async fn target_group_called(connection: &Connection, name: &str) -> Result<String> {
    let request = aws_sdk_elasticloadbalancingv2::Client::new(&connection.config).describe_target_groups().names(name);
    let reply = request.send().await.map_err(account::failure);
    let arn = reply.map(|reply| reply.target_groups.into_iter().flatten().find_map(|it| it.target_group_arn));
    arn.and_then(|arn| arn.context("it is not listed")).with_context(|| format!("cannot read the target group {name}"))
}
