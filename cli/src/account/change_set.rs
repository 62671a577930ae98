//! A change set, as far as a migration or an upgrade judges it.

use super::{Connection, failure};
use crate::template::deployed;
use anyhow::{Context, Result};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{ResourceChange, ResourceChangeDetail, TemplateStage};
use ecs_delta_handler::clock::sleep;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Display;

#[derive(Debug, Default)]
pub struct ChangeSet {
    pub name: String,
    pub stack_id: String,
    pub status: String,
    pub reason: String,
    pub execution: String,
    pub changes: Vec<Change>,
    /// What each parameter of a Parameter Store type resolves to.
    pub resolved: BTreeMap<String, String>,
}

/// Texts are CloudFormation's own words, and empty where it gives none.
#[derive(Debug, Default)]
pub struct Change {
    pub action: String,
    pub id: String,
    pub kind: String,
    pub replacement: String,
    pub policy: String,
    /// The change set of a nested stack.
    pub nested: Option<String>,
    pub details: Vec<Detail>,
}

#[derive(Debug, Default)]
pub struct Detail {
    pub attribute: String,
    pub property: String,
    pub evaluation: String,
    pub source: String,
    pub cause: String,
}

pub fn word(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn change(it: &ResourceChange) -> Change {
    let detail = |it: &ResourceChangeDetail| Detail {
        attribute: word(it.target().and_then(|target| target.attribute())),
        property: word(it.target().and_then(|target| target.name())),
        evaluation: word(it.evaluation()),
        source: word(it.change_source()),
        cause: word(it.causing_entity()),
    };
    Change {
        action: word(it.action()),
        id: word(it.logical_resource_id()),
        kind: word(it.resource_type()),
        replacement: word(it.replacement()),
        policy: word(it.policy_action()),
        nested: it.change_set_id().map(String::from),
        details: it.details().iter().map(detail).collect(),
    }
}

impl Connection {
    pub async fn change_set(&self, id: &str) -> Result<ChangeSet> {
        let (client, mut set, mut token) = (Client::new(&self.config), ChangeSet::default(), None);
        loop {
            let page = client.describe_change_set().change_set_name(id).set_next_token(token).send().await;
            let page = page.map_err(failure).with_context(|| format!("cannot read the change set {id}"))?;
            set.changes.extend(page.changes().iter().map(|it| it.resource_change().map(change).unwrap_or_default()));
            let resolved = page.parameters().iter().filter_map(|it| it.parameter_key().zip(it.resolved_value()));
            set.resolved.extend(resolved.map(|(name, value)| (name.into(), value.into())));
            (set.name, set.stack_id) = (word(page.change_set_name()), word(page.stack_id()));
            (set.status, set.reason) = (word(page.status()), word(page.status_reason()));
            (set.execution, token) = (word(page.execution_status()), page.next_token);
            if token.is_none() {
                return Ok(set);
            }
        }
    }

    /// The change set, once CloudFormation has worked it out.
    pub async fn finished_change_set(&self, id: &str) -> Result<ChangeSet> {
        loop {
            match self.change_set(id).await? {
                set if matches!(set.status.as_str(), "CREATE_PENDING" | "CREATE_IN_PROGRESS") => sleep(2.0).await,
                set => return Ok(set),
            }
        }
    }

    /// A stack's template after its transforms, or the one that a change set would give it.
    pub async fn processed(&self, stack: &str, change_set: Option<&str>) -> Result<Value> {
        let call = Client::new(&self.config).get_template().stack_name(stack).template_stage(TemplateStage::Processed);
        let reply = call.set_change_set_name(change_set.map(String::from)).send().await.map_err(failure);
        let body = word(reply.with_context(|| format!("cannot read the template of {stack}"))?.template_body);
        Ok(deployed::parse("the processed template", &body)?.value)
    }
}
