//! CodeDeploy's applications, groups and configurations. Error codes are the API model's; their
//! wording is invented.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::error::{ApiError, Result};
use crate::json::Members;

#[derive(Clone, Default)]
pub struct Catalog {
    pub applications: BTreeMap<String, Application>,
    /// Custom deployment configurations.
    pub configs: BTreeMap<String, Value>,
}

#[derive(Clone)]
pub struct Application {
    pub info: Value,
    pub groups: BTreeMap<String, Arc<Value>>,
}

impl Catalog {
    pub fn application(&self, name: &str) -> Result<&Application> {
        self.applications.get(name).ok_or_else(|| {
            ApiError::new("ApplicationDoesNotExistException", format!("No application found for name: {name}"))
        })
    }

    pub fn group(&self, application: &str, name: &str) -> Result<&Arc<Value>> {
        let groups = &self.application(application)?.groups;
        if name.is_empty() {
            return Err(ApiError::new(
                "DeploymentGroupNameRequiredException",
                "The deployment group name was not specified.",
            ));
        }
        groups.get(name).ok_or_else(|| {
            ApiError::new("DeploymentGroupDoesNotExistException", format!("No Deployment Group found for name: {name}"))
        })
    }
}

pub fn target_group_pair(group: &Value) -> &Value {
    &group["loadBalancerInfo"]["targetGroupPairInfoList"][0]
}

/// `route` is `prodTrafficRoute` or `testTrafficRoute`.
pub fn listeners<'a>(group: &'a Value, route: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    target_group_pair(group)[route].list("listenerArns").iter().filter_map(Value::as_str)
}
