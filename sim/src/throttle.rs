//! What stands between the wire and an API: permissions and rate limits.

use std::collections::{BTreeMap, BTreeSet};

use crate::account::ACCOUNT;
use crate::api::Api;
use crate::error::{ApiError, Result};

/// Burst, refill per second, and the APIs that share the bucket (ECS API reference, request throttling).
const BUCKETS: &[(f64, f64, &[&str])] = &[
    (50.0, 5.0, &["CreateService", "UpdateService", "DeleteService"]),
    (100.0, 20.0, &["DescribeServices", "ListServices"]),
    (50.0, 20.0, &["DescribeServiceDeployments", "ListServiceDeployments"]),
    (50.0, 20.0, &["DescribeServiceRevisions"]),
    (20.0, 1.0, &["CreateCluster", "DeleteCluster"]),
    (50.0, 20.0, &["DescribeClusters", "ListClusters"]),
    (20.0, 1.0, &["RegisterTaskDefinition", "DeregisterTaskDefinition"]),
    (50.0, 20.0, &["DescribeTaskDefinition", "ListTaskDefinitions"]),
    (20.0, 10.0, &["TagResource", "UntagResource"]),
    (50.0, 20.0, &["ListTagsForResource"]),
    (100.0, 20.0, &["ListTasks", "DescribeTasks"]),
];

#[derive(Default)]
pub struct Gate {
    pub denied: BTreeSet<String>,
    pub rate_limits: bool,
    /// Tokens left in each bucket, and when they were counted.
    levels: BTreeMap<usize, (f64, f64)>,
}

impl Gate {
    pub fn admit(&mut self, caller: &str, api: &Api, now: f64) -> Result<()> {
        if self.denied.contains(api.name) {
            let code = if api.is_query() { "AccessDenied" } else { "AccessDeniedException" };
            let (service, name) = (api.service, api.name);
            return Err(ApiError::new(
                code,
                format!(
                    "User: arn:aws:iam::{ACCOUNT}:user/{caller} is not authorized to perform: {service}:{name} \
                     because no identity-based policy allows the {service}:{name} action"
                ),
            ));
        }
        if !self.rate_limits {
            return Ok(());
        }
        let Some(index) = BUCKETS.iter().position(|(.., apis)| apis.contains(&api.name)) else {
            return Ok(());
        };
        let (burst, refill, _) = BUCKETS[index];
        let (tokens, counted) = self.levels.entry(index).or_insert((burst, now));
        let available = burst.min(*tokens + (now - *counted) * refill);
        if available < 1.0 {
            return Err(ApiError::new("ThrottlingException", "Rate exceeded"));
        }
        (*tokens, *counted) = (available - 1.0, now);
        Ok(())
    }
}
