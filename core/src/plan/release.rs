//! What an operation is about to start tasks from, for pre-flight to check.

use super::companions::is_on_fargate;
use super::outcome::{Plan, outcome};
use super::situation::Situation;
use crate::json::JsonExt;
use crate::model::{Controller, is_symbolic};
use crate::properties::Properties;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct Release {
    pub task_definition: String,
    /// The containers and ports that load balancers send traffic to.
    pub balanced_ports: Vec<(String, i64)>,
    pub is_on_fargate: bool,
}

impl Release {
    /// None if no task will start, or the template has switched pre-flight off.
    pub fn of_creation(properties: &Properties) -> Option<Self> {
        Self::new(properties, properties.get("TaskDefinition"), |path| properties.meaning().get(path))
    }

    /// The same for an update in place. A value that is only repeated starts no task.
    pub fn of_update(situation: &Situation, plan: &Plan) -> Option<Self> {
        let restarts =
            plan.changes.iter().any(|it| it.is_pending() && it.route.restarts_tasks() && it.live != it.target);
        let runs = plan.writes.iter().find_map(|write| write.runs.as_deref()).filter(|_| restarts)?;
        let mut release = Self::new(situation.desired, &runs.into(), |path| outcome(situation, plan, path))?;
        // A port that only the view has may be gone since, and is left to ECS to judge.
        let declared = balanced_ports(situation.desired.get("LoadBalancers"));
        release.balanced_ports.retain(|port| declared.contains(port));
        Some(release)
    }

    fn new<'a>(desired: &Properties, task_definition: &Value, value: impl Fn(&str) -> &'a Value) -> Option<Self> {
        let starts_tasks = value("DesiredCount") != 0 && desired.controller() != Controller::External;
        let strategy = value("CapacityProviderStrategy");
        (starts_tasks && desired.get("Rollout.Preflight") != false).then(|| Self {
            task_definition: task_definition.text().into(),
            balanced_ports: balanced_ports(value("LoadBalancers")),
            is_on_fargate: is_on_fargate(strategy) || (strategy.is_blank() && value("LaunchType") == "FARGATE"),
        })
    }
}

fn balanced_ports(balancers: &Value) -> Vec<(String, i64)> {
    let known = balancers.items().iter().filter(|balancer| !is_symbolic(&balancer["ContainerName"]));
    known.filter_map(|it| Some((it["ContainerName"].some_text()?.into(), it["ContainerPort"].as_i64()?))).collect()
}
