//! How a template on disk relates to the one that CloudFormation holds, which may have been packaged.

use super::nested::{Child, local_path};
use super::syntax::plain_value;
use super::{Source, Template, scalar_text};
use anyhow::Result;
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;

/// The members whose local path `aws cloudformation package` or SAM replaces with an address.
const UPLOADED: &str = "BodyS3Location Code CodeS3Location CodeUri Content ContentUri DefinitionS3Location \
                        DefinitionUri LicenseUrl Location ModulePackage ReadmeUrl RequestMappingTemplateS3Location \
                        ResponseMappingTemplateS3Location S3 SchemaHandlerPackage SchemaUri ScriptLocation \
                        SourceBundle TemplateURL";
/// Those that they fill in where the template has none.
const ADDED: [&str; 5] = ["BodyS3Location", "Code", "CodeUri", "Content", "ImageUri"];

/// GetTemplate's `?` in place of a value's first character makes YAML expect a key, so such a value is quoted.
pub fn parse(name: &str, body: &str) -> Result<Template> {
    let quoted = |line: &str| match line.split_once(": ?").filter(|(_, rest)| rest.is_empty() || rest.starts_with(' '))
    {
        Some((key, rest)) => format!("{key}: {}\n", Value::from(format!("?{}", rest.trim_end()))),
        None => format!("{line}\n"),
    };
    let body = body.trim_start_matches('\u{feff}');
    Template::parse(Source::new(name, body)).or_else(|error| {
        Template::parse(Source::new(name, &body.lines().map(quoted).collect::<String>())).or(Err(error))
    })
}

/// GetTemplate gives `?` for each character outside ASCII, which would look like an edit.
pub fn restore_non_ascii(deployed: &mut Template, local: &Template) {
    restore(&mut deployed.value, &local.value);
    for (id, child) in &mut deployed.children.by_id {
        if let (Child::Read(deployed), Some(local)) = (child, local.at(id)) {
            restore_non_ascii(deployed, local);
        }
    }
}

fn is_mangled(deployed: &str, local: &str) -> bool {
    deployed == local.replace(|c: char| !c.is_ascii(), "?")
}

fn restore(deployed: &mut Value, local: &Value) {
    match (deployed, local) {
        (Value::String(old), Value::String(new)) if is_mangled(old, new) => old.clone_from(new),
        (Value::Array(old), Value::Array(new)) => old.iter_mut().zip(new).for_each(|(old, new)| restore(old, new)),
        (Value::Object(old), _) => old.iter_mut().for_each(|(name, old)| restore(old, &local[name])),
        _ => {}
    }
}

/// The local template, with the deployed artifacts in place of its paths.
pub fn packaged(local: &Value, deployed: &Value) -> Value {
    let mut packaged = local.clone();
    take_artifacts(&mut packaged, deployed);
    packaged
}

fn take_artifacts(local: &mut Value, deployed: &Value) {
    if let (Value::Array(items), Value::Array(others)) = (&mut *local, deployed) {
        return items.iter_mut().zip(others).for_each(|(item, other)| take_artifacts(item, other));
    }
    // Packaging reads an unquoted `1.10` or `0755` as YAML 1.1 does, and writes the number out.
    let is_numeral = |text: &str| text.chars().all(|c| c.is_ascii_digit() || ".:_-+".contains(c));
    if deployed.is_number() && local.some_text().is_some_and(|it| is_numeral(it) && plain_value(it).is_string()) {
        return local.clone_from(deployed);
    }
    let (Some(members), Some(others)) = (local.as_object_mut(), deployed.as_object()) else { return };
    for (name, other) in others {
        let is_address = other.text().contains("://") || other.is_object();
        let is_taken = match members.get(name).filter(|own| !own.is_null()) {
            // `sam build` marks a resource there, and fills the parameters in.
            _ if name == "Metadata" && other.get("SamResourceId").is_some() => true,
            None => ADDED.contains(&name.as_str()),
            // An image is built under a local name, and pushed under another.
            Some(own) if name == "ImageUri" => own.is_string() && !own.text().contains(".dkr.ecr."),
            Some(own) => local_path(own).is_some() && is_address && UPLOADED.split_whitespace().any(|it| it == name),
        };
        if is_taken {
            members.insert(name.clone(), other.clone());
        } else if let Some(own) = members.get_mut(name) {
            take_artifacts(own, other);
        }
    }
}

/// Whether two parts of templates mean the same, however a packaging tool has written the second again.
pub fn is_same(local: &Value, deployed: &Value) -> bool {
    let dotted = |argument: &Value| {
        let parts: Option<Vec<_>> = super::one_or_many(argument).iter().map(Value::as_str).collect();
        parts.map(|parts| parts.join("."))
    };
    match (local, deployed) {
        (Value::Array(these), Value::Array(those)) => {
            these.len() == those.len() && these.iter().zip(those).all(|(this, that)| is_same(this, that))
        }
        (Value::Object(these), Value::Object(those)) => {
            let is_same_attribute = |name: &str| {
                name == "Fn::GetAtt" && dotted(&local[name]).is_some_and(|it| Some(it) == dotted(&deployed[name]))
            };
            let mut names = these.keys().chain(those.keys().filter(|name| !these.contains_key(*name)));
            names.all(|name| is_same(&local[name], &deployed[name]) || is_same_attribute(name))
        }
        _ => match scalar_text(local).zip(scalar_text(deployed)) {
            Some((local, deployed)) => local == deployed || is_mangled(&deployed, &local),
            None => local == deployed,
        },
    }
}
