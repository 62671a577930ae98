//! One row of the policy table.

use crate::model::schema::Shape;
use crate::model::{Controller, ResourceKind};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Route {
    /// UpdateService, with no new tasks. For a listener or a rule, the call that modifies it.
    Setting,
    /// UpdateService, which starts an ECS deployment.
    Rollout,
    /// A CodeDeploy deployment.
    CodeDeploy,
    /// An UpdateService of its own.
    Controller,
    Tagging,
    /// A new service, unless the live one fits already.
    Replace,
    /// ECS offers no way under this controller.
    Refused,
    /// Steers the handler and is never sent.
    Handler,
}

impl Route {
    pub fn restarts_tasks(self) -> bool {
        matches!(self, Self::Rollout | Self::CodeDeploy)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Setting => "UpdateService",
            Self::Rollout => "UpdateService, new tasks",
            Self::CodeDeploy => "CodeDeploy deployment",
            Self::Controller => "UpdateService, alone",
            Self::Tagging => "TagResource, UntagResource",
            Self::Replace => "replacement",
            Self::Refused => "refused",
            Self::Handler => "no call",
        }
    }
}

/// What deleting the line from the template does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Reset,
    Keep,
}

/// Where ECS keeps the live value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Service,
    /// On the service, under another name than requests use.
    ServiceAs(&'static str),
    /// On CodeDeploy's primary task set if it has a value, otherwise on the service.
    TaskSet,
    /// On CodeDeploy's primary task set if there is one: its having no value means none.
    Capacity,
    Deployment,
    Revision,
    Nowhere,
}

#[derive(Debug)]
pub struct Row {
    pub(super) kind: ResourceKind,
    pub code: char,
    /// The dotted path in a template.
    pub path: &'static str,
    /// The dotted path in a CreateService or UpdateService request.
    pub api: &'static str,
    pub(super) routes: [Route; 3],
    pub(super) default: &'static str,
    pub removal: Removal,
    pub source: Source,
    /// ECS reads this back with defaults of its own added, so it may never equal the template's.
    pub filled_in: bool,
    /// Anything but the default needs the ECS controller.
    pub needs_ecs: bool,
}

impl Row {
    pub fn route(&self, controller: Controller) -> Route {
        self.routes[controller as usize]
    }

    /// Whether DescribeServices shows it among the service's values.
    pub fn is_described(&self) -> bool {
        !matches!(self.source, Source::Nowhere | Source::Revision) && self.path != "Tags"
    }

    /// Whether a change means new tasks, whoever starts them.
    pub fn shapes_tasks(&self) -> bool {
        self.route(Controller::Ecs) == Route::Rollout
    }

    pub fn shape(&self) -> Shape {
        Shape::of(self.kind).at(self.path).expect("every row is in the schema")
    }

    pub fn default(&self) -> Value {
        serde_json::from_str(self.default).expect("every default is JSON")
    }
}
