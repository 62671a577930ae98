//! Finds, lists and keeps listeners and rules.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::model::listener::{Rerouting, Router};
use crate::world::World;

pub fn refuse_if(broken: bool, code: &str, message: &str) -> Result<()> {
    if broken { Err(ApiError::new(code, message)) } else { Ok(()) }
}

pub fn find(world: &World, arn: &str) -> Result<Router> {
    let missing = || match arn.contains(":listener-rule/") {
        true => ApiError::new("RuleNotFound", "One or more rules not found"),
        false => ApiError::new("ListenerNotFound", "One or more listeners not found"),
    };
    world.env.balancers.routers.get(arn).map(|router| Router::clone(router)).ok_or_else(missing)
}

/// `input` is the request, which says whether the actions were written.
pub fn keep(world: &mut World, arn: &str, router: Router, input: &Value) {
    let has_tasks = |group: &str| {
        let mut services = world.services.iter();
        services.any(|it| it.fleets.iter().any(|fleet| fleet.target_group() == group && it.running(fleet.number) > 0))
    };
    let rerouting = input.has(router.actions_member()).then(|| {
        let weights = router.weights();
        let empty = weights.iter().filter(|(group, weight)| **weight > 0 && !has_tasks(group));
        Rerouting { at: world.env.now, arn: arn.into(), empty: Some(empty.map(|it| it.0.clone()).collect()), weights }
    });
    let balancers = Arc::make_mut(&mut world.env.balancers);
    balancers.reroutings.extend(rerouting.map(Arc::new));
    balancers.routers.insert(arn.into(), router.into());
}

/// A listener's rules go with it.
pub fn remove(world: &mut World, arn: &str) -> Result<Value> {
    find(world, arn)?;
    Arc::make_mut(&mut world.env.balancers).routers.retain(|own, router| own != arn && router.parent != arn);
    Ok(json!({}))
}

/// No source gives the default size. It is small here, so that a caller who ignores the marker is caught.
pub fn page(key: &str, items: Vec<Value>, input: &Value) -> Result<Value> {
    let size = input.text("PageSize").parse().unwrap_or(20).max(1);
    let mut reply = crate::json::page(key, items, &json!({"nextToken": input["Marker"]}), size, "ValidationError")?;
    if let Some(marker) = reply.as_object_mut().and_then(|reply| reply.remove("nextToken")) {
        reply["NextMarker"] = marker;
    }
    Ok(reply)
}
