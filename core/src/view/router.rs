//! A listener or a rule as Elastic Load Balancing shows it.

use super::tagged::Tagged;
use crate::json::JsonExt;
use crate::model::{ResourceKind, Tags};
use crate::properties::Properties;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Router {
    arn: String,
    tags: Tags,
    /// In a template's types, so that one normaliser serves both.
    pub settings: Properties,
}

impl Router {
    /// Those in a reply to a Describe, a Create or a Modify.
    pub fn all_in(kind: ResourceKind, reply: &Value) -> impl Iterator<Item = Self> {
        let listed = &reply[if kind == ResourceKind::Listener { "Listeners" } else { "Rules" }];
        listed.items().iter().map(move |described| Self {
            arn: described[kind.arn_attribute()].text().into(),
            tags: Tags::new(),
            settings: Properties::parse_as(kind, described, false),
        })
    }

    /// `reply` is DescribeTags'.
    pub fn with_tags(self, reply: &Value) -> Self {
        Self { tags: keyed(&reply["TagDescriptions"][0]["Tags"]), ..self }
    }

    pub fn with(&self, path: &str, value: &Value) -> Self {
        Self { settings: self.settings.with(path, value.clone()), ..self.clone() }
    }

    pub fn actions(&self) -> &Value {
        self.settings.get(self.kind().actions())
    }

    /// No reply names a rule's listener, but each ARN goes on from its parent's.
    pub fn belongs_to(&self, parent: &Value) -> bool {
        let stem = parent.text().replace(":listener/", ":listener-rule/").replace(":loadbalancer/", ":listener/");
        self.arn.strip_prefix(&stem).is_some_and(|rest| rest.starts_with('/'))
    }
}

/// A list of `Key` and `Value`, as a map.
pub fn keyed(list: &Value) -> Tags {
    list.items().iter().map(|item| (item["Key"].text().into(), item["Value"].text().into())).collect()
}

impl Tagged for Router {
    fn kind(&self) -> ResourceKind {
        self.settings.kind()
    }

    fn arn(&self) -> &str {
        &self.arn
    }

    fn name(&self) -> &str {
        &self.arn
    }

    fn tags(&self) -> Tags {
        self.tags.clone()
    }
}
