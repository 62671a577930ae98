//! A service.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::env::Env;
use super::fleet::Fleet;
use super::release::Release;
use super::rollout::Rollout;
use super::task::{Phase, Task};
use crate::account::{cluster_arn, ecs_arn};
use crate::error::{Result, invalid};
use crate::json::Members;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Controller {
    #[default]
    Ecs,
    CodeDeploy,
    External,
}

impl Controller {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ecs => "ECS",
            Self::CodeDeploy => "CODE_DEPLOY",
            Self::External => "EXTERNAL",
        }
    }

    pub fn requested(input: &Value) -> Result<Option<Self>> {
        let Some(requested) = input.get("deploymentController").filter(|value| !value.is_null()) else {
            return Ok(None);
        };
        let known =
            [Self::Ecs, Self::CodeDeploy, Self::External].into_iter().find(|known| requested["type"] == known.name());
        known.map(Some).ok_or_else(|| invalid("deploymentController.type must be ECS, CODE_DEPLOY or EXTERNAL."))
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Status {
    #[default]
    Active,
    Draining,
    Inactive,
}

pub struct Event {
    pub id: u64,
    pub at: f64,
    pub message: String,
}

#[derive(Clone)]
pub struct Revision {
    pub spec: Arc<Value>,
    pub created_at: f64,
}

#[derive(Clone, Default)]
pub struct Service {
    /// Its place in the world's list.
    pub index: usize,
    pub name: String,
    pub cluster: String,
    pub arn: String,
    pub status: Status,
    pub controller: Controller,
    pub daemon: bool,
    pub desired: usize,
    /// The count before the latest change of it, and when that was.
    pub scaled_from: Option<(usize, f64)>,
    pub created_at: f64,
    /// The CreateService request, for its client token and launch type.
    pub creation: Arc<Value>,
    /// Members whose change starts no deployment.
    pub settings: Arc<Value>,
    /// Members that tasks are started from.
    pub spec: Arc<Value>,
    pub tags: Vec<(String, String)>,
    /// Oldest first.
    pub fleets: Vec<Fleet>,
    pub primary: Option<u64>,
    /// What an ECS rollback returns to.
    pub last_completed: Option<Fleet>,
    pub revisions: BTreeMap<u64, Revision>,
    pub rollout: Option<Rollout>,
    pub past_rollouts: Vec<Arc<Rollout>>,
    /// CodeDeploy deployments, oldest first.
    pub releases: Vec<Arc<Release>>,
    pub tasks: Vec<Task>,
    pub stopped_tasks: Vec<Arc<Task>>,
    /// Newest first.
    pub events: VecDeque<Arc<Event>>,
    pub steady: bool,
    pub inactive_at: Option<f64>,
    pub wake: f64,
}

impl Service {
    pub fn is_active(&self) -> bool {
        self.status == Status::Active
    }

    pub fn is_deploying(&self) -> bool {
        self.rollout.is_some() || self.releases.iter().any(|release| release.is_running())
    }

    pub fn has_short_arn(&self) -> bool {
        self.arn.matches('/').count() == 1
    }

    pub fn cluster_arn(&self) -> String {
        cluster_arn(&self.cluster)
    }

    /// The ARN of something that belongs to this service.
    pub fn child_arn(&self, kind: &str, id: impl std::fmt::Display) -> String {
        ecs_arn(format_args!("{kind}/{}/{}/{id}", self.cluster, self.name))
    }

    pub fn deployment_config(&self) -> &Value {
        &self.settings["deploymentConfiguration"]
    }

    pub fn fleet(&self, number: u64) -> Option<&Fleet> {
        self.fleets.iter().find(|fleet| fleet.number == number)
    }

    pub fn fleet_mut(&mut self, number: u64) -> Option<&mut Fleet> {
        self.fleets.iter_mut().find(|fleet| fleet.number == number)
    }

    pub fn primary_fleet(&self) -> Option<&Fleet> {
        self.fleet(self.primary?)
    }

    /// The service's own members follow its primary (ecspresso#936, cloudformation-coverage-roadmap#2234).
    pub fn promote(&mut self, number: u64) {
        if let Some(fleet) = self.fleet(number) {
            self.spec = fleet.spec.clone();
            self.primary = Some(number);
        }
    }

    /// Adds a task set. Unverified: this is when a deployment left by the ECS controller becomes one too.
    pub fn add_task_set(&mut self, fleet: Fleet) {
        self.fleets.iter_mut().for_each(|fleet| fleet.is_task_set = true);
        self.fleets.push(fleet);
    }

    /// Gives one fleet `percent` of the traffic and another the rest.
    pub fn split_traffic(&mut self, to: u64, percent: f64, rest: Option<u64>) {
        for fleet in &mut self.fleets {
            fleet.weight = match fleet.number {
                number if number == to => percent,
                number if Some(number) == rest => 100.0 - percent,
                _ => 0.0,
            };
        }
    }

    pub fn count(&self, fleet: u64, wanted: impl Fn(Phase) -> bool) -> usize {
        self.tasks.iter().filter(|task| task.fleet == fleet && wanted(task.phase)).count()
    }

    pub fn running(&self, fleet: u64) -> usize {
        self.count(fleet, Phase::is_running)
    }

    pub fn pending(&self, fleet: u64) -> usize {
        self.count(fleet, |phase| phase == Phase::Pending)
    }

    pub fn healthy(&self, fleet: u64) -> usize {
        self.count(fleet, |phase| phase == Phase::Healthy)
    }

    /// How many tasks a task set should have; rounded up (API model).
    pub fn computed_count(&self, fleet: &Fleet) -> usize {
        if fleet.retired { 0 } else { (self.desired as f64 * fleet.scale / 100.0).ceil() as usize }
    }

    pub fn is_steady(&self, fleet: &Fleet) -> bool {
        let wanted = self.computed_count(fleet);
        self.healthy(fleet.number) == wanted && self.count(fleet.number, Phase::is_wanted) == wanted
    }

    /// Percent of traffic by task definition: by weight where it is shifted, else by healthy tasks.
    pub fn traffic(&self) -> BTreeMap<&str, f64> {
        let weighted =
            self.controller != Controller::Ecs || self.rollout.as_ref().is_some_and(|rollout| rollout.shifts_traffic);
        let share = |fleet: &Fleet| {
            if weighted { fleet.weight } else { self.healthy(fleet.number) as f64 }
        };
        let mut traffic = BTreeMap::new();
        for fleet in self.fleets.iter().filter(|fleet| share(fleet) > 0.0) {
            *traffic.entry(fleet.spec.text("taskDefinition")).or_default() += share(fleet);
        }
        let total: f64 = traffic.values().sum();
        traffic.values_mut().for_each(|share| *share = *share * 100.0 / total);
        traffic
    }

    /// ECS keeps the latest 100 events (API model).
    pub fn report(&mut self, env: &mut Env, what: &str) {
        let message = format!("(service {}) {what}", self.name);
        self.events.push_front(Arc::new(Event { id: env.next_id(), at: env.now, message }));
        self.events.truncate(100);
    }
}
