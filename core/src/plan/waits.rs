//! The waits that are built into a deployment, and whether they fit the time that an operation has.

use super::outcome::{Effect, Plan};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::coerce;
use crate::model::schema::SCHEMA;
use crate::properties::Properties;
use crate::time::{HOUR, MINUTE, Seconds, spoken};
use crate::view::Live;
use serde_json::Value;

/// The least time that an ECS deployment spends shifting traffic and, unless that is skipped, baking.
pub fn ecs_waits<'a>(skips_bake: bool, setting: impl Fn(&str) -> &'a Value) -> Seconds {
    let member = |name: &str| setting(&format!("DeploymentConfiguration.{name}"));
    let number = |value: &Value| value.as_f64().unwrap_or_default();
    let shift = match member("Strategy").text() {
        "CANARY" => number(&member("CanaryConfiguration")["CanaryBakeTimeInMinutes"]),
        "LINEAR" => {
            let linear = member("LinearConfiguration");
            linear_waits(number(&linear["StepPercent"]), number(&linear["StepBakeTimeInMinutes"]))
        }
        "BLUE_GREEN" => 0.0,
        _ => return 0.0,
    };
    (shift + if skips_bake { 0.0 } else { number(member("BakeTimeInMinutes")) }) * MINUTE
}

/// In minutes: there is no wait after the last step.
pub fn linear_waits(step_percent: f64, interval: f64) -> f64 {
    if step_percent > 0.0 { ((100.0 / step_percent).ceil() - 1.0) * interval } else { 0.0 }
}

/// How long CloudFormation waits for a custom resource with these properties.
pub fn custom_time_limit(properties: &Value) -> Seconds {
    coerce::number(&properties["ServiceTimeout"]).filter(|seconds| *seconds >= 1.0).unwrap_or(HOUR).min(HOUR)
}

pub fn registry_time_limit(handler: &str) -> Seconds {
    SCHEMA["handlers"][handler]["timeoutInMinutes"].int() as Seconds * MINUTE
}

/// The part of a time limit that is spent waiting. The rest is for cleaning up.
pub fn working_time(limit: Seconds, desired: &Properties) -> Seconds {
    let allowed = limit - (limit / 3.0).min(5.0 * MINUTE);
    desired.timeout().map_or(allowed, |timeout| timeout.min(allowed))
}

/// The working time of a whole update, for a resource of this type. `raw` is `desired` as the template has it.
pub fn update_time(type_name: &str, raw: &Value, desired: &Properties) -> Seconds {
    let limit = if type_name.starts_with("Custom::") { custom_time_limit(raw) } else { registry_time_limit("update") };
    working_time(limit, desired)
}

/// The time that an update has left.
pub struct Allowance<'a> {
    pub left: Seconds,
    pub desired: &'a Properties,
    pub is_custom: bool,
}

impl Allowance<'_> {
    pub fn holds(&self, waits: Seconds) -> bool {
        waits == 0.0 || waits < self.left
    }

    /// For a deployment of ECS's own.
    pub fn check_bake(&self, live: &Live, plan: &Plan) -> Result<(), Failure> {
        let pending = |path: &str| plan.change(path).filter(|change| change.is_pending());
        let setting = |path: &str| pending(path).map_or(live.get(path), |change| &change.target);
        let waits = ecs_waits(self.desired.skips_bake(), setting);
        if self.holds(waits) || !plan.writes.iter().any(|write| write.effect == Effect::Rollout) {
            return Ok(());
        }
        let way_out = match self.holds(ecs_waits(true, setting)) {
            true => "Set Rollout.CompleteOn: TRAFFIC_SHIFTED, shorten them",
            false => "Shorten them",
        };
        Err(self.refusal("DeploymentConfiguration", "its bake and traffic-shifting times", waits, way_out))
    }

    /// For a CodeDeploy deployment. `hold` is the part of the termination wait that is sat out.
    pub fn check_shift(&self, group: &str, shift: Seconds, hold: Seconds) -> Result<(), Failure> {
        let (what, way_out) = match () {
            () if self.holds(shift + hold) => return Ok(()),
            () if self.holds(shift) => (
                "its traffic shift and its wait before terminating blue",
                "Set CodeDeploy.CompleteOn: TRAFFIC_SHIFTED, shorten the termination wait",
            ),
            () => ("its traffic shift and other waits", "Choose a faster CodeDeploy.DeploymentConfigName"),
        };
        Err(self.refusal("CodeDeploy", &format!("the deployment group {group}: {what}"), shift + hold, way_out))
    }

    fn refusal(&self, property: &str, what: &str, waits: Seconds, way_out: &str) -> Failure {
        let cause = format!("{what} take {}, and this update has {} left", spoken(waits), spoken(self.left.max(0.0)));
        let more_time = if self.desired.timeout().is_some() { ", raise Rollout.TimeoutMinutes" } else { "" };
        let other_form = if self.is_custom {
            ", or use the registry type Delta::ECS::Service, which may take 36 hours (a custom resource has \
             ServiceTimeout, at most one)"
        } else {
            ""
        };
        Failure::refusal(property, &cause, &format!("{way_out}{more_time}{other_form}"))
    }
}
