//! A service's properties, each read from a template, a request and the simulator. The policy table
//! gives their names; what counts as equal is decided here, without any of the handler's logic.

use crate::fixtures::{CLUSTER, SERVICE, primary_of};
use crate::world::World;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::policy::{self, ROWS, Source};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// A row's path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field(pub &'static str);

/// The whole service, in [`plain`] form.
pub type Snapshot = BTreeMap<Field, Value>;

const STRATEGY: Field = Field("DeploymentConfiguration.Strategy");
const LINEAR: Field = Field("DeploymentConfiguration.LinearConfiguration");
const CANARY: Field = Field("DeploymentConfiguration.CanaryConfiguration");
const BAKE: Field = Field("DeploymentConfiguration.BakeTimeInMinutes");

impl Field {
    pub const COUNT: Self = Self("DesiredCount");
    pub const TASK_DEFINITION: Self = Self("TaskDefinition");
    pub const KEPT_IMAGES: Self = Self("KeepLiveImages");
    pub const CAPACITY: Self = Self("CapacityProviderStrategy");
    pub const LAUNCH_TYPE: Self = Self("LaunchType");
    pub const CONTROLLER: Self = Self("DeploymentController");
    pub const TAGS: Self = Self("Tags");
    pub const FORCE: Self = Self("ForceNewDeployment");

    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().map(|row| Self(row.path))
    }

    pub fn api(self) -> &'static str {
        policy::row(self.0).api
    }

    pub fn is_stored(self) -> bool {
        policy::row(self.0).source != Source::Nowhere && !self.replaces()
    }

    /// Only an ECS deployment or its revision shows it, and a task set is neither.
    pub fn is_hidden_by_task_sets(self) -> bool {
        matches!(policy::row(self.0).source, Source::Revision | Source::Deployment)
    }

    pub fn replaces(self) -> bool {
        ["Cluster", "ServiceName", "Role", "SchedulingStrategy"].contains(&self.0)
    }

    pub fn starts_tasks(self) -> bool {
        policy::row(self.0).shapes_tasks() || self == Self::LAUNCH_TYPE
    }

    /// What ECS drops, fills in or demands when this changes.
    pub fn companions(self) -> &'static [Self] {
        match self {
            STRATEGY => &[LINEAR, CANARY, BAKE],
            LINEAR | CANARY => &[STRATEGY],
            Self::CAPACITY => &[Self::LAUNCH_TYPE, Self::FORCE],
            Self::LAUNCH_TYPE => &[Self::CAPACITY, Self::FORCE],
            Self("DeploymentConfiguration.MaximumPercent" | "PlacementStrategies" | "PlacementConstraints") => {
                &[Self("AvailabilityZoneRebalancing")]
            }
            _ => &[],
        }
    }

    /// Itself, and the fields whose change ECS may carry over to it.
    pub fn causes(self) -> impl Iterator<Item = Self> {
        Self::all().filter(move |other| *other == self || other.companions().contains(&self))
    }

    pub fn declared(self, properties: &Value) -> Value {
        self.plain(properties.at(self.0))
    }

    /// Whether `live` shows the step from `old` to `new`. In some blocks, untouched members stay as they are live.
    pub fn shows(self, old: &Value, new: &Value, live: &Value) -> bool {
        let by_member = ["NetworkConfiguration", "Tags", "DeploymentConfiguration.DeploymentCircuitBreaker"];
        new == live || (by_member.contains(&self.0) && agrees_where_changed(old, new, live))
    }

    /// One spelling, whether it came from a template or from ECS.
    pub fn plain(self, value: &Value) -> Value {
        let value = plain(&self.0.rsplit('.').next().unwrap().to_lowercase(), value);
        match self.0 {
            "Tags" => {
                let tags = value.items().iter().filter(|tag| !tag["key"].text().starts_with("ecs-delta:"));
                tags.map(|tag| (tag["key"].text(), tag["value"].clone())).collect()
            }
            "Monitoring" => {
                let fast = value["metricconfigurations"].items().iter().filter(|it| it["resolutionseconds"] == 20.0);
                fast.map(|group| group["metricnames"].clone()).collect()
            }
            // The two groups of a pair trade places at every release.
            "LoadBalancers" => serde_json::from_str(&value.to_string().replace("/green/", "/blue/")).unwrap(),
            _ if value["enable"] == false || value["enabled"] == false => Value::Null,
            _ => value,
        }
    }
}

fn agrees_where_changed(old: &Value, new: &Value, live: &Value) -> bool {
    let mut names = [old, new].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys()).peekable();
    match names.peek() {
        _ if old == new => true,
        Some(_) => names.all(|name| agrees_where_changed(&old[name], &new[name], &live[name])),
        None => new == live,
    }
}

/// Lower-case names, sorted sets, and nothing that is blank or a default.
fn plain(name: &str, value: &Value) -> Value {
    static DEFAULTS: LazyLock<Value> = LazyLock::new(|| {
        json!({
            "assignpublicip": ["DISABLED"], "base": [0.0], "weight": [0.0], "platformversion": ["LATEST", "1.4.0"],
            "healthcheckgraceperiodseconds": [0.0], "enableecsmanagedtags": [false], "enableexecutecommand": [false],
            "propagatetags": ["NONE"], "maximumpercent": [200.0], "minimumhealthypercent": [100.0],
            "strategy": ["ROLLING"], "baketimeinminutes": [0.0, 15.0], "deploymentcontroller": [{ "type": "ECS" }],
            "steppercent": [10.0], "stepbaketimeinminutes": [6.0], "canarypercent": [5.0],
            "canarybaketimeinminutes": [10.0], "resetonhealthytask": [true], "targettype": ["AWS_LAMBDA"],
            "thresholdconfiguration": [{ "type": "BOUNDED_PERCENT", "value": 50.0 }],
            "timeoutinminutes": [1440.0], "action": ["ROLLBACK"],
        })
    });
    let value = match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (name.to_lowercase(), member))
            .map(|(name, member)| (plain(&name, member), name))
            .filter_map(|(member, name)| (!member.is_null()).then_some((name, member)))
            .collect(),
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| plain("", item)).collect();
            if name != "placementstrategies" {
                items.sort_by_cached_key(Value::to_string);
            }
            items.into()
        }
        Value::Number(number) => number.as_f64().into(),
        other => other.clone(),
    };
    if value.is_blank() || DEFAULTS[name].items().contains(&value) { Value::Null } else { value }
}

/// What `web` really is now.
pub fn snapshot(world: &World, service: &Value) -> Snapshot {
    let primary = primary_of(service);
    let number = primary["id"].text().trim_start_matches("ecs-svc/");
    let arn = format!("{}:service-revision/{CLUSTER}/{SERVICE}/{number}", crate::fixtures::ECS);
    let revisions = world.call("DescribeServiceRevisions", json!({ "serviceRevisionArns": [arn] }));
    let revision = &revisions["serviceRevisions"][0];
    let tasks = if revision.is_null() { primary } else { revision };
    let stored = |field: Field| if field.starts_tasks() { tasks } else { service }.at(field.api());
    Field::all().filter(|field| field.is_stored()).map(|field| (field, field.plain(stored(field)))).collect()
}
