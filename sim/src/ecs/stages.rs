//! The steps that a deployment of the ECS controller goes through, by strategy (ECS guide,
//! blue/green lifecycle stages).

use std::collections::VecDeque;

use serde_json::Value;

use super::deployment_config::bake_minutes;
use crate::json::Members;
use crate::model::knobs::Timing;
use crate::model::rollout::Step;

/// Unverified: a rolling or first deployment runs only the hooks up to POST_SCALE_UP.
pub fn plan(config: &Value, shifts_traffic: bool, timing: &Timing) -> VecDeque<(&'static str, Step)> {
    let hooks = |stage: &'static str| {
        let hooks = config.list("lifecycleHooks").iter().enumerate();
        hooks
            .filter(move |(_, hook)| hook.texts("lifecycleStages").any(|at| at == stage))
            .map(move |(position, _)| (stage, Step::Hook(position)))
    };
    let mut steps: VecDeque<_> = hooks("RECONCILE_SERVICE").chain(hooks("PRE_SCALE_UP")).collect();
    steps.push_back(("SCALE_UP", Step::ScaleUp));
    steps.extend(hooks("POST_SCALE_UP"));
    if shifts_traffic {
        const SHIFT: &str = "PRODUCTION_TRAFFIC_SHIFT";
        steps.extend(
            ["TEST_TRAFFIC_SHIFT", "POST_TEST_TRAFFIC_SHIFT", "PRE_PRODUCTION_TRAFFIC_SHIFT", SHIFT]
                .into_iter()
                .flat_map(hooks),
        );
        for (percent, minutes) in partial_shifts(config) {
            steps.extend([(SHIFT, Step::Shift(percent)), (SHIFT, Step::Wait(minutes * 60.0))]);
        }
        steps.push_back((SHIFT, Step::Shift(100.0)));
        steps.extend(hooks("POST_PRODUCTION_TRAFFIC_SHIFT"));
        steps.push_back(("BAKE_TIME", Step::Wait(bake_minutes(config) * 60.0)));
    } else if config["alarms"].flag("enable") {
        // ECS derives this from the alarms' periods, which are not modelled.
        steps.push_back(("BAKE_TIME", Step::Wait(timing.settle * 12.0)));
    }
    let early = &config["earlySuccessCriteria"];
    if !(early.flag("enable") && early["sourceServiceRevisionCleanup"] == "DEFERRED") {
        steps.push_back(("CLEAN_UP", Step::CleanUp));
    }
    steps.push_back(("CLEAN_UP", Step::Wait(timing.settle)));
    steps
}

/// The percentages short of 100, each with its bake time in minutes.
fn partial_shifts(config: &Value) -> Vec<(f64, f64)> {
    let number = |block: &str, key: &str| config[block][key].as_f64().unwrap_or(100.0);
    match config.text("strategy") {
        "CANARY" => vec![(
            number("canaryConfiguration", "canaryPercent"),
            number("canaryConfiguration", "canaryBakeTimeInMinutes"),
        )],
        "LINEAR" => (1..100)
            .map(|step| f64::from(step) * number("linearConfiguration", "stepPercent"))
            .take_while(|percent| *percent < 100.0)
            .map(|percent| (percent, number("linearConfiguration", "stepBakeTimeInMinutes")))
            .collect(),
        _ => Vec::new(),
    }
}
