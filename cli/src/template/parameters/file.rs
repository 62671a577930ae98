//! The parameter files that deployment tools take.

use super::assignments::{in_line, is_name, without_export};
use super::{Declared, Parameters, assignment, samconfig};
use crate::template::syntax::{Document, Kind, Node};
use crate::template::{Source, one_or_many, scalar_text};
use anyhow::{Context, Result, ensure};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::BTreeMap;

/// What a stack's description or a deployment tool's file has beside its parameters, and a parameter may be called too.
const WRAPPER_MEMBERS: &str = "Capabilities Description Outputs Parameters RoleARN StackId StackName StackPolicy \
                               Stacks Tags TemplateURL";

pub struct Reader<'a> {
    pub declared: Declared<'a>,
    /// The environment to take from a samconfig.
    pub config_env: Option<&'a str>,
}

/// For a file whose template is not known.
pub fn parse_file(source: &Source) -> Result<Parameters> {
    Reader { declared: Declared { has: &|_| false, hides: &|_| true }, config_env: None }.read(source)
}

impl Reader<'_> {
    pub fn read(&self, source: &Source) -> Result<Parameters> {
        if let Some(config) = samconfig::parse(source)? {
            return samconfig::overrides(source, &config, self.config_env.unwrap_or("default"));
        }
        ensure!(self.config_env.is_none(), "--config-env needs a samconfig, and {} is none", source.name);
        let text = source.text.replace("\r\n", "\n");
        let lines = text.split(['\n', '\r']).map(str::trim).zip(1..);
        let lines: Vec<_> = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).collect();
        let first = lines.first().and_then(|(line, _)| without_export(line).split_once('='));
        if !first.is_some_and(|(name, _)| is_name(name.trim_end())) {
            return from_document(source, self.declared, &Document::parse(source)?.root);
        }
        let pairs =
            |(line, number)| in_line(line, self.declared).map_err(|it| source.error_on_line(number, format!("{it:#}")));
        Ok(lines.into_iter().map(pairs).collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }
}

/// A list is passed with commas.
pub fn text_of(name: &str, value: &Value) -> Result<(String, String)> {
    let items: Option<Vec<String>> = one_or_many(value).iter().map(scalar_text).collect();
    Ok((name.into(), items.with_context(|| format!("the value of {name} must be text, or a list of it"))?.join(",")))
}

/// The SDKs spell members in lower camel case, or with underscores.
fn member<'a>(value: &'a Value, name: &str) -> &'a Value {
    let mut members = value.as_object().into_iter().flatten();
    members.find(|(key, _)| key.replace('_', "").eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

/// A deployment tool's file that sets other things, and no parameter.
fn is_bare_wrapper(value: &Value) -> bool {
    let is_section = |name| one_or_many(member(value, name)).iter().any(Value::is_object);
    ["Tags", "StackPolicy"].into_iter().any(is_section)
        || ["template-file-path", "StackStatus"].iter().any(|name| value.get(name).is_some())
}

fn from_document(source: &Source, declared: Declared, node: &Node) -> Result<Parameters> {
    let wrong = |node: &Node, cause: &dyn std::fmt::Display| source.error_at(node.span.start, cause);
    // The output of describe-stacks; CodePipeline's, Git sync's and --cli-input-json's wrappers.
    let wrapped = ["Stacks", "Parameters", "parameters"].iter().find_map(|name| node.entry(name));
    let is_wrapper =
        wrapped.is_some_and(|it| !matches!(it.value.kind, Kind::Scalar(_))) || is_bare_wrapper(&node.value());
    let is_stray = |name: &str| (declared.has)(name) && !WRAPPER_MEMBERS.split_whitespace().any(|it| it == name);
    if let Some(stray) = node.entries().iter().find(|it| is_wrapper && is_stray(&it.name)) {
        return Err(wrong(&stray.value, &format!("{} would not be read here; put it under Parameters", stray.name)));
    }
    match wrapped.map(|wrapper| (wrapper, &wrapper.value.kind)) {
        Some((_, Kind::Scalar(Value::Null))) => return Ok(Parameters::new()),
        Some((wrapper, Kind::List { items, .. })) if wrapper.name == "Stacks" => {
            ensure!(items.len() == 1, wrong(&wrapper.value, &"expected one stack; describe it with --stack-name"));
            return from_document(source, declared, &items[0]);
        }
        None | Some((_, Kind::Scalar(_))) => {}
        Some((wrapper, _)) => return from_document(source, declared, &wrapper.value),
    }
    let item = |item: &Node| listed(&item.value()).map_err(|cause| wrong(item, &cause)).transpose();
    match (&node.kind, node.value()) {
        (Kind::List { items, .. }, _) => items.iter().filter_map(|it| item(it)).collect(),
        (_, value) if !member(&value, "ParameterKey").is_null() => item(node).into_iter().collect(),
        _ if is_wrapper => Ok(Parameters::new()),
        (_, Value::Object(members)) => {
            let places: BTreeMap<&String, &Node> = node.entries().iter().map(|it| (&it.name, &*it.value)).collect();
            let pair = |(name, value): (&String, _)| {
                text_of(name, value).map_err(|cause| wrong(places.get(name).unwrap_or(&node), &cause))
            };
            members.iter().map(pair).collect()
        }
        _ => Err(wrong(node, &"expected parameters: a list, a mapping, or KEY=VALUE lines")),
    }
}

/// None for a parameter that keeps its value.
fn listed(item: &Value) -> Result<Option<(String, String)>> {
    let [key, value, previous] = ["ParameterKey", "ParameterValue", "UsePreviousValue"].map(|name| member(item, name));
    let keeps = scalar_text(previous).is_some_and(|previous| previous.eq_ignore_ascii_case("true"));
    match item {
        Value::String(text) => assignment(text).map(Some),
        _ if key.is_string() && keeps => {
            ensure!(value.is_blank(), "{} has both a ParameterValue and UsePreviousValue", key.text());
            Ok(None)
        }
        _ if key.is_string() && !value.is_null() => text_of(key.text(), value).map(Some),
        _ => anyhow::bail!("expected ParameterKey and ParameterValue, or KEY=VALUE"),
    }
}
