//! `deploymentConfiguration`: its defaults, and how an update merges into it.

use serde_json::{Value, json};

use super::checks::{check_choice, check_range};
use crate::error::{Result, invalid, refuse_if};
use crate::json::Members;
use crate::model::service::Controller;

const BREAKER: &str = "deploymentCircuitBreaker";

/// API model; the DAEMON values are ecspresso's.
pub fn initial(daemon: bool) -> Value {
    json!({
        "maximumPercent": if daemon { 100 } else { 200 },
        "minimumHealthyPercent": if daemon { 0 } else { 100 },
        BREAKER: {"enable": false, "rollback": false},
        "strategy": "ROLLING",
    })
}

/// Top-level members merge, and each is replaced whole, except that the breaker keeps its optional
/// members (cdkd's live measurements).
pub fn merge(config: &mut Value, request: &Value) -> Result<()> {
    config.copy_from(
        request,
        &[
            "maximumPercent",
            "minimumHealthyPercent",
            "alarms",
            "strategy",
            "bakeTimeInMinutes",
            "lifecycleHooks",
            "linearConfiguration",
            "canaryConfiguration",
            "earlySuccessCriteria",
        ],
    );
    if request.has(BREAKER) {
        let breaker = &mut config[BREAKER];
        breaker["enable"] = request[BREAKER].flag("enable").into();
        breaker["rollback"] = request[BREAKER].flag("rollback").into();
        breaker.copy_from(&request[BREAKER], &["resetOnHealthyTask", "thresholdConfiguration"]);
        if breaker.flag("enable") {
            breaker.default_to("resetOnHealthyTask", true);
            breaker.default_to("thresholdConfiguration", json!({"type": "BOUNDED_PERCENT", "value": 50}));
        }
    }
    for (key, name, strategy, defaults) in [
        (
            "linearConfiguration",
            "Linear",
            "LINEAR",
            [("stepPercent", json!(10.0)), ("stepBakeTimeInMinutes", json!(6))],
        ),
        (
            "canaryConfiguration",
            "Canary",
            "CANARY",
            [("canaryPercent", json!(5.0)), ("canaryBakeTimeInMinutes", json!(10))],
        ),
    ] {
        if config["strategy"] == strategy {
            config.default_to(key, json!({}));
            defaults.into_iter().for_each(|(member, value)| config[key].default_to(member, value));
        } else if request.has(key) {
            // cdkd saw the linear wording; the canary wording mirrors it.
            return Err(invalid(format!(
                "{name} configuration can only be present with {strategy} deployment strategy"
            )));
        } else {
            // Unverified: leaving a strategy drops its block.
            config.unset(key);
        }
    }
    for hook in config.get_mut("lifecycleHooks").and_then(Value::as_array_mut).into_iter().flatten() {
        hook.default_to("targetType", "AWS_LAMBDA");
        hook.default_to("timeoutConfiguration", json!({}));
        if let Some(timeout) = hook.get_mut("timeoutConfiguration") {
            timeout.default_to("timeoutInMinutes", 1440);
            timeout.default_to("action", "ROLLBACK");
        }
    }
    if request.has("alarms") {
        // copilot-cli PR 4565; wording invented.
        let complete = ["alarmNames", "enable", "rollback"].iter().all(|key| request["alarms"].has(key));
        refuse_if(!complete, "alarms needs alarmNames, enable and rollback.")?;
    }
    check(config)
}

/// As DescribeServices shows it.
pub fn view(config: &Value) -> Value {
    let mut view = config.clone();
    view.default_to("bakeTimeInMinutes", bake_minutes(config) as u64);
    view
}

pub fn is_rolling(config: &Value) -> bool {
    config["strategy"] == "ROLLING"
}

pub fn bake_minutes(config: &Value) -> f64 {
    config["bakeTimeInMinutes"].as_f64().unwrap_or(if is_rolling(config) { 0.0 } else { 15.0 })
}

/// How many failed tasks trip the breaker, if it is on (ECS guide, deployment circuit breaker).
pub fn breaker_threshold(config: &Value, desired: usize) -> Option<usize> {
    let threshold = &config[BREAKER]["thresholdConfiguration"];
    let value = threshold["value"].as_u64().unwrap_or(50) as usize;
    let share = desired.saturating_mul(value).div_ceil(100);
    config[BREAKER].flag("enable").then(|| match threshold.text("type") {
        "COUNT" => value.max(1),
        "UNBOUNDED_PERCENT" => share.max(1),
        _ => share.clamp(3, 200),
    })
}

/// Refuses what only the ECS controller offers (API model; wording invented).
pub fn check_controller(request: &Value, controller: Controller, fargate: bool) -> Result<()> {
    if controller == Controller::Ecs {
        return Ok(());
    }
    for (used, feature) in [
        // Even a disabled block is refused (aws-cdk#26307).
        (request.has("alarms"), "Deployment alarms"),
        (request[BREAKER].flag("enable"), "The deployment circuit breaker"),
        (request["bakeTimeInMinutes"].as_u64() > Some(0), "A bake time"),
        (request.has("strategy") && !is_rolling(request), "A deployment strategy"),
        (!request.list("lifecycleHooks").is_empty(), "Lifecycle hooks"),
        (request["earlySuccessCriteria"].flag("enable"), "Early success criteria"),
        (
            !fargate && request.has("maximumPercent") && request["maximumPercent"] != 200,
            "A custom maximumPercent on EC2",
        ),
    ] {
        if used {
            return Err(invalid(format!("{feature} can only be used with the ECS deployment controller.")));
        }
    }
    Ok(())
}

/// Ranges are the CloudFormation schema's, with invented wording.
fn check(config: &Value) -> Result<()> {
    check_choice(config, "strategy", &["ROLLING", "BLUE_GREEN", "LINEAR", "CANARY"])?;
    check_range(config, "minimumHealthyPercent", 0.0, 100.0)?;
    check_range(config, "maximumPercent", 100.0, f64::from(i32::MAX))?;
    check_range(config, "bakeTimeInMinutes", 0.0, 1440.0)?;
    check_range(&config["linearConfiguration"], "stepPercent", 3.0, 100.0)?;
    check_range(&config["linearConfiguration"], "stepBakeTimeInMinutes", 0.0, 1440.0)?;
    check_range(&config["canaryConfiguration"], "canaryPercent", 0.1, 100.0)?;
    check_range(&config["canaryConfiguration"], "canaryBakeTimeInMinutes", 0.0, 1440.0)?;
    check_range(&config["earlySuccessCriteria"], "healthyPercent", 0.0, 100.0)?;
    // cdk-preflight's live deploys.
    refuse_if(
        config["maximumPercent"] == 100 && config["minimumHealthyPercent"] == 100,
        "Both maximumPercent and minimumHealthyPercent cannot be 100 as this will block any deployment",
    )?;
    refuse_if(
        config["earlySuccessCriteria"].flag("enable") && !is_rolling(config),
        "Early success criteria can only be used with the ROLLING deployment strategy.",
    )?;
    check_hooks(config.list("lifecycleHooks"))
}

/// ECS guide, pause hooks; wording invented.
fn check_hooks(hooks: &[Value]) -> Result<()> {
    let pauses = hooks.iter().filter(|hook| hook["targetType"] == "PAUSE").count();
    refuse_if(pauses > 10 || hooks.len() - pauses > 10, "A service can have at most 10 lifecycle hooks of each type.")?;
    for hook in hooks {
        check_range(&hook["timeoutConfiguration"], "timeoutInMinutes", 1.0, 20_160.0)?;
        if hook["targetType"] == "PAUSE" {
            let in_shift = hook
                .texts("lifecycleStages")
                .any(|stage| matches!(stage, "TEST_TRAFFIC_SHIFT" | "PRODUCTION_TRAFFIC_SHIFT"));
            refuse_if(in_shift, "PAUSE hooks cannot use the TEST_TRAFFIC_SHIFT or PRODUCTION_TRAFFIC_SHIFT stage.")?;
        } else {
            refuse_if(!hook.has("hookTargetArn"), "An AWS_LAMBDA hook needs a hookTargetArn.")?;
        }
    }
    Ok(())
}
