//! The deployment configuration APIs.

use std::sync::Arc;

use serde_json::{Value, json};

use super::replies::uuid;
use crate::codedeploy::routing;
use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::world::World;

pub fn create(world: &mut World, input: &Value) -> Result<Value> {
    let name = input.text("deploymentConfigName");
    if routing::named(&world.env, name).is_ok() {
        return Err(ApiError::new(
            "DeploymentConfigAlreadyExistsException",
            format!("A deployment configuration named {name} already exists."),
        ));
    }
    if routing::partial_shifts(&input["trafficRoutingConfig"]).is_none() {
        return Err(ApiError::new(
            "InvalidTrafficRoutingConfigurationException",
            "trafficRoutingConfig needs a type and, with it, a percentage from 1 to 99 and an interval.",
        ));
    }
    Arc::make_mut(&mut world.env.codedeploy).configs.insert(name.into(), input["trafficRoutingConfig"].clone());
    Ok(json!({"deploymentConfigId": uuid(world.env.next_id())}))
}

pub fn get(world: &World, input: &Value) -> Result<Value> {
    let name = input.text("deploymentConfigName");
    Ok(json!({"deploymentConfigInfo": {
        "deploymentConfigName": name, "computePlatform": "ECS",
        "trafficRoutingConfig": routing::named(&world.env, name)?,
    }}))
}
