//! Finding the cluster and the service that a request names.

use serde_json::Value;

use crate::error::{ApiError, Result, refuse_if};
use crate::json::{Members, last_segment};
use crate::model::env::Env;
use crate::world::World;

pub fn cluster_name(reference: &str) -> &str {
    if reference.is_empty() { "default" } else { last_segment(reference) }
}

/// The name of the cluster that `reference` means.
pub fn existing_cluster<'a>(env: &Env, reference: &'a str) -> Result<&'a str> {
    let name = cluster_name(reference);
    if env.knobs.auto_create || env.clusters.contains_key(name) {
        return Ok(name);
    }
    Err(ApiError::new("ClusterNotFoundException", "Cluster not found."))
}

/// The newest service of that name or ARN, whatever its status.
pub fn find_service(world: &World, cluster: &str, service: &str) -> Result<usize> {
    let cluster = existing_cluster(&world.env, cluster)?;
    // A long ARN names its cluster, which must be the request's (wording recalled).
    if let [_, named, _] = service.split('/').collect::<Vec<_>>()[..] {
        refuse_if(named != cluster, "Invalid identifier: cluster identifiers mismatch")?;
    }
    let index = world.names.get(&(cluster.into(), last_segment(service).into()));
    index.copied().ok_or_else(|| ApiError::new("ServiceNotFoundException", "Service not found."))
}

/// The service that a request's `cluster` and `service` name, if it can still be changed.
pub fn active_service(world: &World, input: &Value) -> Result<usize> {
    let index = find_service(world, input.text("cluster"), input.text("service"))?;
    if !world.services[index].is_active() {
        // alchemy PR 1581.
        return Err(ApiError::new("ServiceNotActiveException", "Service was not ACTIVE."));
    }
    Ok(index)
}
