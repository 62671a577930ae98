//! What services share: the clock, the ids and everything that is not a service.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::catalog::Catalog;
use super::knobs::{Knobs, Timing};
use super::listener::Balancers;
use super::task_definition::TaskDefinition;

#[derive(Default)]
pub struct Cluster {
    pub providers: Vec<Value>,
    pub default_strategy: Vec<Value>,
}

/// The world around the services.
#[derive(Clone, Default)]
pub struct Env {
    pub now: f64,
    last_id: u64,
    pub knobs: Arc<Knobs>,
    pub clusters: BTreeMap<String, Arc<Cluster>>,
    pub task_definitions: Arc<BTreeMap<(String, u64), Arc<TaskDefinition>>>,
    pub balancers: Arc<Balancers>,
    pub codedeploy: Arc<Catalog>,
    /// The service that each CodeDeploy deployment belongs to.
    pub release_owners: Arc<BTreeMap<String, usize>>,
}

impl Env {
    /// Every account starts with a cluster called `default`.
    pub fn with_default_cluster() -> Self {
        Self { clusters: BTreeMap::from([("default".into(), Arc::default())]), ..Self::default() }
    }

    pub fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// The moment at which `seconds` of simulated time will have passed.
    pub fn after(&self, seconds: f64) -> f64 {
        self.now + seconds / self.knobs.speed.unwrap_or(1.0)
    }

    pub fn timing(&self, service: &str) -> Timing {
        *self.knobs.timing_by_service.get(service).unwrap_or(&self.knobs.timing)
    }
}
