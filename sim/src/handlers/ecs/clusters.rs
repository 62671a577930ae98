//! Clusters.

use std::sync::Arc;

use serde_json::{Value, json};

use super::lists::{describe_each, page};
use super::lookup::{cluster_name, existing_cluster};
use crate::account::cluster_arn;
use crate::ecs::checks::check_name;
use crate::ecs::spec;
use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::model::env::Cluster;
use crate::model::service::Status;
use crate::world::World;

pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let name = cluster_name(input.text("clusterName"));
    check_name("Cluster name", name)?;
    let cluster = Cluster {
        providers: input.list("capacityProviders").into(),
        default_strategy: spec::strategy(input.list("defaultCapacityProviderStrategy"))?,
    };
    let reply = json!({"cluster": view(world, name, &cluster, "ACTIVE")});
    world.env.clusters.insert(name.into(), Arc::new(cluster));
    Ok(reply)
}

pub fn delete(world: &mut World, input: &Value) -> Result<Value> {
    let name = existing_cluster(&world.env, input.text("cluster"))?;
    if world.services.iter().any(|service| service.cluster == name && service.status != Status::Inactive) {
        return Err(ApiError::new(
            "ClusterContainsServicesException",
            "The Cluster cannot be deleted while Services are active.",
        ));
    }
    let cluster = world.env.clusters.remove(name).unwrap_or_default();
    Ok(json!({"cluster": view(world, name, &cluster, "INACTIVE")}))
}

pub fn describe(world: &World, input: &Value) -> Result<Value> {
    let default = json!({"clusters": ["default"]});
    let input = if input.list("clusters").is_empty() { &default } else { input };
    describe_each(input, ("clusters", "clusters"), 100, |reference| {
        let name = cluster_name(reference);
        Ok(world
            .env
            .clusters
            .get(name)
            .map(|cluster| view(world, name, cluster, "ACTIVE"))
            .ok_or_else(|| cluster_arn(name)))
    })
}

pub fn list(world: &World, input: &Value) -> Result<Value> {
    page("clusterArns", world.env.clusters.keys().map(|name| cluster_arn(name).into()).collect(), input, 100)
}

fn view(world: &World, name: &str, cluster: &Cluster, status: &str) -> Value {
    let services = world.services.iter().filter(|service| service.cluster == name && service.is_active());
    json!({
        "clusterArn": cluster_arn(name), "clusterName": name, "status": status, "activeServicesCount": services.count(),
        "capacityProviders": cluster.providers, "defaultCapacityProviderStrategy": cluster.default_strategy,
    })
}
