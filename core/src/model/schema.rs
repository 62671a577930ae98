//! The resource schema, embedded: the one description of the properties' shape.

use super::kind::ResourceKind;
use crate::json::JsonExt;
use serde_json::Value;
use std::sync::LazyLock;

pub static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../schema/delta-ecs-service.json")).expect("the embedded schema is JSON")
});

static LISTENERS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("listeners.json")).expect("the embedded schema is JSON"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Object,
    /// Free-form keys with text values.
    Map,
    /// Any JSON object, or text that holds one.
    Document,
    List,
    Text,
    Integer,
    Number,
    Boolean,
}

/// One node of a schema, with references followed, and that schema's definitions.
#[derive(Clone, Copy, Debug)]
pub struct Shape(&'static Value, &'static Value);

impl Shape {
    pub fn root() -> Self {
        Self(&SCHEMA, &SCHEMA["definitions"])
    }

    pub fn of(kind: ResourceKind) -> Self {
        let defined = |name: &str| Self(&LISTENERS["definitions"][name], &LISTENERS["definitions"]);
        match kind {
            ResourceKind::Service => Self::root(),
            ResourceKind::Listener => defined("Listener"),
            ResourceKind::Rule => defined("ListenerRule"),
        }
    }

    fn resolve(self, node: &'static Value) -> Self {
        match node["$ref"].text().strip_prefix("#/definitions/") {
            Some(name) => Self(&self.1[name], self.1),
            None => Self(node, self.1),
        }
    }

    pub fn kind(self) -> Kind {
        match self.0["type"].as_str() {
            Some("array") => Kind::List,
            Some("string") => Kind::Text,
            Some("integer") => Kind::Integer,
            Some("number") => Kind::Number,
            Some("boolean") => Kind::Boolean,
            _ if self.0["properties"].is_object() => Kind::Object,
            _ if self.0["patternProperties"].is_object() => Kind::Map,
            _ => Kind::Document,
        }
    }

    pub fn member(self, name: &str) -> Option<Self> {
        self.0["properties"].get(name).map(|node| self.resolve(node))
    }

    pub fn members(self) -> impl Iterator<Item = (&'static str, Self)> {
        let members = self.0["properties"].as_object().into_iter().flatten();
        members.map(move |(name, node)| (name.as_str(), self.resolve(node)))
    }

    /// The shape under a dotted path of members.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('.').try_fold(self, Self::member)
    }

    pub fn item(self) -> Self {
        self.resolve(&self.0["items"])
    }

    pub fn is_ordered(self) -> bool {
        self.0["insertionOrder"] != false
    }

    /// A keyword such as `enum` or `maximum`; null where the schema has none.
    pub fn keyword(self, name: &str) -> &'static Value {
        &self.0[name]
    }
}
