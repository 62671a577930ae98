//! Reads templates and parameter files as people save them.

pub mod assembly;
pub mod deployed;
pub mod nested;
pub mod parameters;
mod source;
pub mod substitution;
pub mod syntax;

use anyhow::{Error, Result, anyhow};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::ResourceKind;
use serde_json::Value;
pub use source::Source;
use std::fmt::Display;
use std::path::Path;
use syntax::Document;

pub const NATIVE_TYPE: &str = "AWS::ECS::Service";
pub const CUSTOM_TYPE: &str = "Custom::EcsService";
pub const REGISTRY_TYPE: &str = "Delta::ECS::Service";
pub const TASK_DEFINITION_TYPE: &str = "AWS::ECS::TaskDefinition";
pub const SERVICE_TOKEN_EXPORT: &str = "ecs-delta-service-token";
/// What a migration appends to a logical id, as the CDK aspect does.
pub const MIGRATED_SUFFIX: &str = "Delta";

#[derive(Clone, Debug)]
pub struct Template {
    pub source: Source,
    pub document: Document,
    pub value: Value,
    /// Its nested stacks, once they have been [followed](Template::follow).
    pub children: nested::Children,
}

impl Template {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(Source::read(path)?)
    }

    /// The two sides of an edit, parsed at the same time.
    pub fn parse_pair(sources: &[Source; 2]) -> Result<[Self; 2]> {
        let templates = crate::parallel::map(sources, |source| Self::parse(source.clone()));
        let templates = templates.into_iter().collect::<Result<Vec<_>>>()?;
        templates.try_into().map_err(|_| anyhow!("expected two templates"))
    }

    pub fn parse(source: Source) -> Result<Self> {
        let document = Document::parse(&source)?;
        let value = document.root.value();
        // The output of `aws cloudformation get-template`, saved as it is or with `--query TemplateBody`.
        match if value.is_string() { &value } else { &value["TemplateBody"] } {
            Value::String(body) if !body.contains("Resources") => {}
            Value::String(body) => return Self::parse(Source::new(&(source.name + source::BODY_SUFFIX), body)),
            body @ Value::Object(_) => return Self::parse(Source::new(&source.name, &format!("{body:#}\n"))),
            _ => {}
        }
        let template = Self { source, document, value, children: Default::default() };
        template.check_shape()?;
        Ok(template)
    }

    fn check_shape(&self) -> Result<()> {
        let root = &self.document.root;
        let place = |section| root.entry(section).map_or(root.span.start, |entry| entry.key.start);
        let Some(resources) = self.value["Resources"].as_object() else {
            let cause = "this is not a CloudFormation template: it needs a Resources mapping";
            return Err(self.source.error_at(place("Resources"), cause));
        };
        for section in ["Parameters", "Conditions", "Mappings"] {
            if !self.value[section].is_object() && !self.value[section].is_null() {
                return Err(self.source.error_at(place(section), format!("{section} must be a mapping")));
            }
        }
        for (id, resource) in resources.iter().filter(|(id, _)| !id.starts_with("Fn::")) {
            let expands = resource.as_object().is_some_and(|keys| keys.keys().any(|key| key.starts_with("Fn::")));
            if resource["Type"].is_null() && !expands {
                return Err(self.error_in(id, "a resource needs a Type; check its indentation"));
            }
            if is_service(resource) && !resource["Properties"].is_object() && !resource["Properties"].is_null() {
                return Err(self.error_in(id, "Properties must be a mapping"));
            }
        }
        Ok(())
    }

    /// An error about one resource, with its line unless a loop made it.
    pub fn error_in(&self, id: &str, cause: impl Display) -> Error {
        match self.document.root.entry("Resources").and_then(|resources| resources.value.entry(id)) {
            Some(entry) => self.source.error_at(entry.key.start, format!("{id}: {cause}")),
            None => anyhow!("{}: {id}: {cause}", self.source.name),
        }
    }

    pub fn parameter_names(&self) -> impl Iterator<Item = &String> {
        self.value["Parameters"].as_object().into_iter().flat_map(|parameters| parameters.keys())
    }

    /// Whether something other than LanguageExtensions rewrites the template, and so may add to it.
    pub fn has_macros(&self) -> bool {
        let transforms = one_or_many(&self.value["Transform"]);
        transforms.iter().any(|name| name != "AWS::LanguageExtensions")
            || ["Fn::Transform", "!Transform"].iter().any(|it| self.source.text.contains(it))
    }
}

/// Whether an entry of `Transform` is one of those whose effect on a service is known.
pub fn is_harmless_transform(transform: &Value) -> bool {
    transform == "AWS::LanguageExtensions"
        || ["AWS::Serverless", "AWS::SecretsManager"].iter().any(|it| transform.text().starts_with(it))
}

/// The logical id that a migration gives a service. It drops the suffix where there is one, so that ids do not grow.
pub fn migrated_id(id: &str) -> String {
    let stem = id.strip_suffix(MIGRATED_SUFFIX).filter(|stem| !stem.is_empty() && !stem.ends_with(nested::SEPARATOR));
    stem.map_or_else(|| format!("{id}{MIGRATED_SUFFIX}"), String::from)
}

/// What a resource is, if it is one of ours or has a counterpart among them. The handler serves any `Custom::` name.
pub fn kind_of(resource: &Value) -> Option<ResourceKind> {
    let (name, properties) = (resource["Type"].text(), &resource["Properties"]);
    let native = ResourceKind::ROUTING.into_iter().find(|kind| kind.native_type() == name);
    match ResourceKind::declared(name, properties) {
        ResourceKind::Service => {
            let is_served =
                name.starts_with("Custom::") && properties["ServiceToken"].to_string().contains("ecs-delta");
            let is_service = is_served || [NATIVE_TYPE, CUSTOM_TYPE, REGISTRY_TYPE].contains(&name);
            native.or(is_service.then_some(ResourceKind::Service))
        }
        routing => Some(routing),
    }
}

/// A native service, or one of ours.
pub fn is_service(resource: &Value) -> bool {
    kind_of(resource) == Some(ResourceKind::Service)
}

/// A listener or a rule, native or ours.
pub fn is_routing(resource: &Value) -> bool {
    kind_of(resource).is_some_and(|kind| kind != ResourceKind::Service)
}

pub fn is_native(resource: &Value) -> bool {
    kind_of(resource).is_some_and(|kind| resource["Type"] == kind.native_type())
}

/// Whether a text holds a dynamic reference to a secret.
pub fn has_secure_reference(text: &str) -> bool {
    text.contains("{{resolve:secretsmanager:") || text.contains("{{resolve:ssm-secure:")
}

/// For the places that take a value or a list of them.
pub fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A scalar as CloudFormation passes it on.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The name and argument of an intrinsic function.
pub fn as_function(value: &Value) -> Option<(&str, &Value)> {
    let (name, argument) = value.as_object().filter(|members| members.len() == 1)?.iter().next()?;
    (name == "Ref" || name.starts_with("Fn::")).then_some((name, argument))
}

/// The resources and parameters that an expression names in a `Ref`, `Fn::GetAtt` or `Fn::Sub`.
pub fn names_in(value: &Value) -> Vec<&str> {
    fn stem(name: &str) -> &str {
        name.split('.').next().unwrap_or(name).trim()
    }
    let mut names: Vec<&str> = match as_function(value).map(|(name, it)| (name, it.get(0).unwrap_or(it).text())) {
        Some(("Ref" | "Fn::GetAtt", name)) => vec![stem(name)],
        Some(("Fn::Sub", text)) => {
            let places = substitution::placeholders(text).into_iter();
            places.filter_map(|place| substitution::name_in(&text[place])).map(stem).collect()
        }
        _ => Vec::new(),
    };
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    names.extend(members.chain(value.items()).flat_map(names_in));
    names
}
