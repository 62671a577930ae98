//! The `ecs-delta:owner` tag: whose service this is, and what Read cannot learn from ECS.

use super::fields::{Fields, flag, render, split_into_tags};
use crate::arn::name_of;
use crate::digest::digest;
use crate::json::JsonExt;
use crate::model::{Controller, Tags};
use crate::properties::Properties;

/// The most characters of a name that a label holds.
const LABEL_PART: usize = 30;

/// A resource in a stack. Cloud Control and the contract suite send no stack.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub stack_id: Option<String>,
    pub logical_id: String,
}

impl Resource {
    pub fn stack_name(&self) -> &str {
        self.stack_id.as_deref().map_or("", |id| id.split('/').nth(1).unwrap_or(id))
    }

    fn id(&self) -> Option<String> {
        self.stack_id.as_ref().map(|stack| digest(&[stack, &self.logical_id], 12))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    /// A digest of the stack id and logical id. None once an adopter has let go.
    pub id: Option<String>,
    /// `stack/LogicalId`, for people.
    pub label: String,
    /// The operation that created the service.
    pub created_by: String,
    /// A custom resource's answer has named the service, so the stack may be using it. True for SUCCESS.
    pub reported: Option<bool>,
    pub adopted: bool,
    /// The launch type it was created with, or `none`. An emptied strategy falls back to it.
    pub launched_as: Option<String>,
    /// `cluster/name` of the service that this one was made to replace.
    pub replaces: Option<String>,
    /// The template's target group (`name/id`), which CodeDeploy swaps.
    pub target_group: Option<String>,
    /// The template says `PlatformVersion: LATEST`, which a CODE_DEPLOY service reads back as a version.
    pub is_on_latest: bool,
    /// The template's values for what others may change.
    pub count: Option<i64>,
    pub task_definition: Option<String>,
    /// Digests of the keys that came from the stack's tags.
    pub inherited: Vec<String>,
}

impl Owner {
    pub const KEY: &str = "ecs-delta:owner";

    pub fn from_tags(tags: &Tags) -> Option<Self> {
        let fields = Fields::from_tags(tags, Self::KEY)?;
        // A tag that somebody mangled still says that the service is somebody's.
        let mangled = !tags.get(Self::KEY).is_some_and(|text| text.starts_with('v'));
        Some(Self {
            id: fields.get("id").or(mangled.then(|| "unreadable".into())),
            label: fields.get("by").unwrap_or_default(),
            created_by: fields.get("op").unwrap_or_default(),
            reported: fields.get("reported").map(|answer| answer == "up"),
            adopted: fields.get("adopted").is_some(),
            launched_as: fields.get("launch"),
            replaces: fields.get("replaces"),
            target_group: fields.get("tg"),
            is_on_latest: fields.get("latest").is_some(),
            count: fields.get("count").and_then(|count| count.parse().ok()),
            task_definition: fields.get("td"),
            inherited: fields.list("inherited"),
        })
    }

    pub fn to_tags(&self) -> Tags {
        let text = |field: &Option<String>| field.clone().unwrap_or_default();
        let fields = render(&[
            ("id", &text(&self.id)),
            ("adopted", flag(self.adopted)),
            ("by", &self.label),
            ("op", &self.created_by),
            ("reported", self.reported.map_or("", |is_up| if is_up { "up" } else { "failed" })),
            ("launch", &text(&self.launched_as)),
            ("replaces", &text(&self.replaces)),
            ("tg", &text(&self.target_group)),
            ("latest", flag(self.is_on_latest)),
            ("count", &text(&self.count.map(|count| count.to_string()))),
            ("td", &text(&self.task_definition)),
            ("inherited", &self.inherited.join(".")),
        ]);
        split_into_tags(Self::KEY, fields)
    }

    pub fn claimed_by(self, resource: &Resource) -> Self {
        let label = format!("{:.LABEL_PART$}/{:.LABEL_PART$}", resource.stack_name(), resource.logical_id);
        if resource.stack_id.is_some() { Self { id: resource.id(), label, ..self } } else { self }
    }

    /// None if the label may have cut it short.
    pub fn stack_name(&self) -> Option<&str> {
        self.label.split_once('/').map(|(stack, _)| stack).filter(|stack| (1..LABEL_PART).contains(&stack.len()))
    }

    /// This record, claimed by `resource` and brought up to date with its template.
    pub fn declaring(mut self, resource: &Resource, properties: &Properties, stack_tags: &Tags) -> Self {
        self = self.claimed_by(resource);
        let managed = |path| properties.is_shared(path).then(|| properties.get(path));
        let target_group = properties.get("LoadBalancers")[0]["TargetGroupArn"].text().split_once(":targetgroup/");
        let own_tags = properties.tags();
        self.adopted = properties.adopts();
        self.target_group =
            target_group.filter(|_| properties.controller() == Controller::CodeDeploy).map(|(_, rest)| rest.into());
        self.is_on_latest =
            properties.controller() == Controller::CodeDeploy && properties.get("PlatformVersion") == "LATEST";
        self.count = managed("DesiredCount").and_then(serde_json::Value::as_i64);
        self.task_definition = managed("TaskDefinition").and_then(JsonExt::some_text).map(|arn| name_of(arn).into());
        self.inherited =
            stack_tags.keys().filter(|key| !own_tags.contains_key(*key)).map(|key| key_digest(key)).collect();
        self
    }

    /// What stays when the adopting resource is deleted: nobody's, and still never to be deleted.
    pub fn released() -> Self {
        Self { adopted: true, ..Self::default() }
    }

    /// Owners are compared only when the request comes from a stack.
    pub fn is_another_than(&self, resource: &Resource) -> bool {
        self.id.as_ref().zip(resource.id()).is_some_and(|(owner, asker)| *owner != asker)
    }

    pub fn inherits(&self, key: &str) -> bool {
        self.inherited.contains(&key_digest(key))
    }
}

fn key_digest(key: &str) -> String {
    digest(&[key], 5)
}
