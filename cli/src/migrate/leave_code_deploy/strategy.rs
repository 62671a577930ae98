//! A deployment group's behaviour, as the members of a service's `DeploymentConfiguration`.

use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

/// ECS's limits, from its API model and CloudFormation's schema.
const LONGEST_BAKE: i64 = 1440;
const LONGEST_PAUSE: i64 = 20_160;
const SMALLEST_STEP: i64 = 3;

#[derive(Debug)]
pub struct Strategy {
    pub settings: Value,
    /// A sentence for each thing that ECS has no match for.
    pub unmatched: Vec<String>,
}

impl Strategy {
    pub fn of(group: &Value, routing: &Value) -> Self {
        let mut strategy = Self { settings: json!({ "Strategy": "BLUE_GREEN" }), unmatched: Vec::new() };
        strategy.pace(routing);
        strategy.waits(&group["blueGreenDeploymentConfiguration"]);
        strategy.rollbacks(group);
        if !group["triggerConfigurations"].is_blank() {
            strategy.lacks("the group's SNS triggers; use EventBridge's ECS deployment events");
        }
        if group["deploymentQueue"]["status"] == "ENABLED" {
            strategy.lacks("the group's queue; a new deployment supersedes a running one");
        }
        strategy
    }

    fn lacks(&mut self, what: &str) {
        self.unmatched.push(format!("ECS has no match for {what}."));
    }

    fn minutes(&mut self, what: &str, minutes: &Value, most: i64) -> i64 {
        if minutes.int() > most {
            self.lacks(&format!("{what} of {minutes} minutes; it becomes {most}"));
        }
        minutes.int().min(most)
    }

    fn pace(&mut self, routing: &Value) {
        let (canary, linear) = (&routing["timeBasedCanary"], &routing["timeBasedLinear"]);
        if routing["type"] == "TimeBasedCanary" {
            let minutes = self.minutes("a canary", &canary["canaryInterval"], LONGEST_BAKE);
            self.settings["Strategy"] = "CANARY".into();
            self.settings["CanaryConfiguration"] =
                json!({ "CanaryPercent": canary["canaryPercentage"], "CanaryBakeTimeInMinutes": minutes });
        } else if routing["type"] == "TimeBasedLinear" {
            let (minutes, step) =
                (self.minutes("a step", &linear["linearInterval"], LONGEST_BAKE), linear["linearPercentage"].int());
            if step < SMALLEST_STEP {
                self.lacks(&format!("steps of {step}%; they become {SMALLEST_STEP}%"));
            }
            self.settings["Strategy"] = "LINEAR".into();
            self.settings["LinearConfiguration"] =
                json!({ "StepPercent": step.max(SMALLEST_STEP), "StepBakeTimeInMinutes": minutes });
        }
    }

    fn waits(&mut self, config: &Value) {
        let (ready, termination) =
            (&config["deploymentReadyOption"], &config["terminateBlueInstancesOnDeploymentSuccess"]);
        if termination["action"] == "KEEP_ALIVE" {
            self.lacks("keeping the old tasks alive; they stop after the bake time");
        }
        let bake = self.minutes("a termination wait", &termination["terminationWaitTimeInMinutes"], LONGEST_BAKE);
        self.settings["BakeTimeInMinutes"] = bake.into();
        if ready["actionOnTimeout"] == "STOP_DEPLOYMENT" {
            let minutes = self.minutes("a wait for approval", &ready["waitTimeInMinutes"], LONGEST_PAUSE).max(1);
            self.settings["LifecycleHooks"] = json!([{
                "TargetType": "PAUSE", "LifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"],
                "TimeoutConfiguration": { "TimeoutInMinutes": minutes, "Action": "ROLLBACK" },
            }]);
        }
    }

    fn rollbacks(&mut self, group: &Value) {
        let (automatic, alarms) = (&group["autoRollbackConfiguration"], &group["alarmConfiguration"]);
        let rolls_back_on =
            |event: &str| automatic["enabled"] == true && automatic["events"].items().contains(&event.into());
        // CodeDeploy gives a failing release up by itself, and ECS only with a breaker.
        self.settings["DeploymentCircuitBreaker"] =
            json!({ "Enable": true, "Rollback": rolls_back_on("DEPLOYMENT_FAILURE") });
        let names: Value = alarms["alarms"].items().iter().map(|alarm| alarm["name"].clone()).collect();
        if alarms["enabled"] != true || names.is_blank() {
            return;
        }
        self.settings["Alarms"] =
            json!({ "AlarmNames": names, "Enable": true, "Rollback": rolls_back_on("DEPLOYMENT_STOP_ON_ALARM") });
        self.lacks("stopping at an alarm that was firing before the deployment; it ignores that alarm");
        if alarms["ignorePollAlarmFailure"] == true {
            self.lacks("ignorePollAlarmFailure");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_beyond_ecss_limits_is_brought_within_them_and_listed() {
        let group = json!({
            "blueGreenDeploymentConfiguration": {
                "terminateBlueInstancesOnDeploymentSuccess": { "action": "TERMINATE", "terminationWaitTimeInMinutes": 2880 },
            },
            "alarmConfiguration": { "enabled": true, "ignorePollAlarmFailure": true, "alarms": [{ "name": "errors" }] },
            "autoRollbackConfiguration": { "enabled": false, "events": ["DEPLOYMENT_FAILURE", "DEPLOYMENT_STOP_ON_ALARM"] },
            "triggerConfigurations": [{ "triggerName": "chat" }],
        });
        let routing =
            json!({ "type": "TimeBasedLinear", "timeBasedLinear": { "linearPercentage": 2, "linearInterval": 1 } });
        let Strategy { settings, unmatched } = Strategy::of(&group, &routing);
        let expected = json!({
            "Strategy": "LINEAR", "LinearConfiguration": { "StepPercent": 3, "StepBakeTimeInMinutes": 1 },
            "BakeTimeInMinutes": 1440, "DeploymentCircuitBreaker": { "Enable": true, "Rollback": false },
            "Alarms": { "AlarmNames": ["errors"], "Enable": true, "Rollback": false },
        });
        assert_eq!(settings, expected);
        let topics = ["steps of 2%", "2880 minutes", "was firing", "ignorePollAlarmFailure", "SNS"];
        assert_eq!(unmatched.len(), topics.len());
        assert!(unmatched.iter().zip(topics).all(|(sentence, topic)| sentence.contains(topic)), "{unmatched:?}");
    }
}
