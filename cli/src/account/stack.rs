//! A stack as CloudFormation holds it, with its nested stacks.

use crate::evaluate::symbols::MASK;
use crate::evaluate::{Arguments, Context};
use crate::template::nested::{Child, MOST_LEVELS, STACK_TYPE, join_id};
use crate::template::{Template, deployed};
use anyhow::{Context as _, Result, ensure};
use ecs_delta_handler::aws::{Api, Aws};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::Tags;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub struct Stack {
    pub id: String,
    pub name: String,
    pub is_nested: bool,
    pub template: Template,
    pub arguments: Arguments,
    /// What each Parameter Store key resolved to.
    pub stored: BTreeMap<String, String>,
    /// By path.
    pub physical_ids: BTreeMap<String, String>,
    /// Its own, under the empty path, and those of its nested stacks.
    pub statuses: BTreeMap<String, String>,
    pub tags: Tags,
}

impl Stack {
    pub async fn fetch(aws: &Aws, name: &str) -> Result<Self> {
        Self::read(aws, name, 0).await.with_context(|| format!("cannot read the stack {name}"))
    }

    pub async fn describe(aws: &Aws, name: &str) -> Result<Value> {
        let described = aws.read_patiently(Api::DescribeStacks, json!({ "StackName": name })).await?;
        described["Stacks"].get(0).cloned().context("DescribeStacks did not return it")
    }

    async fn read(aws: &Aws, name: &str, level: usize) -> Result<Self> {
        ensure!(level < MOST_LEVELS, "stacks nest more deeply than the limit of {MOST_LEVELS}");
        let described = Self::describe(aws, name).await?;
        let id = described["StackId"].text();
        let fetched =
            aws.read_patiently(Api::GetTemplate, json!({ "StackName": id, "TemplateStage": "Original" })).await?;

        let resources = resources_of(aws, id).await?;
        let physical_ids = pairs(&resources, "LogicalResourceId", "PhysicalResourceId");
        let parameters = described["Parameters"].items();
        let given = pairs(parameters, "ParameterKey", "ParameterValue").into_iter();
        let mut stack = Self {
            id: id.into(),
            name: described["StackName"].some_text().unwrap_or(name).into(),
            is_nested: !described["ParentId"].is_blank(),
            template: deployed::parse("the deployed template", fetched["TemplateBody"].text())?,
            arguments: given.map(|(name, value)| (name, Some(value).filter(|value| value != MASK))).collect(),
            stored: pairs(parameters, "ParameterValue", "ResolvedValue"),
            physical_ids,
            statuses: [(String::new(), described["StackStatus"].text().into())].into(),
            tags: pairs(described["Tags"].items(), "Key", "Value"),
        };
        let nested = resources.iter().filter(|resource| resource["ResourceType"] == STACK_TYPE);
        for (own, physical) in pairs(nested, "LogicalResourceId", "PhysicalResourceId") {
            let child = match Box::pin(Self::read(aws, &physical, level + 1)).await {
                Ok(child) => stack.take_in(&own, child),
                Err(error) => Child::Unread(format!("the deployed stack cannot be read: {error:#}")),
            };
            stack.template.children.by_id.insert(own, child);
        }
        Ok(stack)
    }

    fn take_in(&mut self, id: &str, child: Self) -> Child {
        let path = |inner: String| if inner.is_empty() { id.into() } else { join_id(id, &inner) };
        self.physical_ids.extend(child.physical_ids.into_iter().map(|(inner, physical)| (path(inner), physical)));
        self.statuses.extend(child.statuses.into_iter().map(|(inner, status)| (path(inner), status)));
        self.stored.extend(child.stored);
        Child::Read(child.template.into())
    }

    /// Tells an evaluation of these templates what the account knows.
    pub async fn inform(&self, aws: &Aws, context: &mut Context, templates: &[&Template]) {
        context.locate(&self.id);
        context.pseudo.extend([("AWS::StackId".into(), self.id.clone()), ("AWS::StackName".into(), self.name.clone())]);
        (context.physical_ids, context.stored) = (self.physical_ids.clone(), self.stored.clone());
        if templates.iter().flat_map(|it| it.family()).any(|template| template.source.text.contains("ImportValue")) {
            // An import that cannot be listed stays symbolic.
            let exports = all_pages(aws, Api::ListExports, json!({}), "Exports").await.unwrap_or_default();
            context.exports = pairs(&exports, "Name", "Value");
        }
    }
}

/// Those that exist, in one stack. A service's physical id is its ARN alone.
pub async fn resources_of(aws: &Aws, stack: &str) -> Result<Vec<Value>> {
    let input = json!({ "StackName": stack });
    let mut resources = all_pages(aws, Api::ListStackResources, input, "StackResourceSummaries").await?;
    resources.retain(|it| it["ResourceStatus"] != "DELETE_COMPLETE" && !it["PhysicalResourceId"].is_blank());
    for resource in &mut resources {
        // The native type's identifier has the cluster as a second part.
        if let Value::String(physical) = &mut resource["PhysicalResourceId"]
            && physical.contains(":service/")
        {
            physical.truncate(physical.find('|').unwrap_or(physical.len()));
        }
    }
    Ok(resources)
}

pub fn pairs<'a>(items: impl IntoIterator<Item = &'a Value>, key: &str, value: &str) -> BTreeMap<String, String> {
    items.into_iter().filter_map(|item| Some((item[key].as_str()?.into(), item[value].as_str()?.into()))).collect()
}

pub async fn all_pages(aws: &Aws, api: Api, mut input: Value, field: &str) -> Result<Vec<Value>> {
    let mut items = Vec::new();
    loop {
        let page = aws.read_patiently(api, input.clone()).await?;
        items.extend_from_slice(page[field].items());
        let Some(token) = page["NextToken"].some_text() else { return Ok(items) };
        input["NextToken"] = token.into();
    }
}
