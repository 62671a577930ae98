//! How a deployment configuration shifts traffic.

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::Members;
use crate::model::env::Env;

pub const ALL_AT_ONCE: &str = "CodeDeployDefault.ECSAllAtOnce";

/// The `trafficRoutingConfig` of a built-in or custom configuration.
pub fn named(env: &Env, name: &str) -> Result<Value> {
    let canary = |minutes| {
        json!({
            "type": "TimeBasedCanary",
            "timeBasedCanary": {"canaryPercentage": 10, "canaryInterval": minutes},
        })
    };
    let linear = |minutes| {
        json!({
            "type": "TimeBasedLinear",
            "timeBasedLinear": {"linearPercentage": 10, "linearInterval": minutes},
        })
    };
    Ok(match name {
        ALL_AT_ONCE => json!({"type": "AllAtOnce"}),
        "CodeDeployDefault.ECSCanary10Percent5Minutes" => canary(5),
        "CodeDeployDefault.ECSCanary10Percent15Minutes" => canary(15),
        "CodeDeployDefault.ECSLinear10PercentEvery1Minutes" => linear(1),
        "CodeDeployDefault.ECSLinear10PercentEvery3Minutes" => linear(3),
        _ => env.codedeploy.configs.get(name).cloned().ok_or_else(|| {
            ApiError::new(
                "DeploymentConfigDoesNotExistException",
                format!("No deployment configuration found for name: {name}"),
            )
        })?,
    })
}

/// The percentages short of 100, each with the minutes it is held for. `None` if malformed.
pub fn partial_shifts(routing: &Value) -> Option<Vec<(u32, f64)>> {
    let step = |block: &str, percent: &str, interval: &str| {
        let percent = routing[block][percent].as_u64().filter(|percent| (1..100).contains(percent))?;
        Some((percent as u32, routing[block][interval].as_u64()? as f64))
    };
    match routing.text("type") {
        "AllAtOnce" => Some(Vec::new()),
        "TimeBasedCanary" => Some(vec![step("timeBasedCanary", "canaryPercentage", "canaryInterval")?]),
        "TimeBasedLinear" => {
            let (percent, minutes) = step("timeBasedLinear", "linearPercentage", "linearInterval")?;
            Some((percent..100).step_by(percent as usize).map(|percent| (percent, minutes)).collect())
        }
        _ => None,
    }
}
