//! The change set that installs or upgrades: made, then executed and followed, or discarded.

use super::arguments::Arguments;
use super::{Options, report};
use crate::account::change_set::word;
use crate::account::{Connection, failure};
use crate::terminal::{print, printable};
use anyhow::{Context, Result, ensure};
use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{Capability, ChangeSetType, OnStackFailure, Parameter, StackEvent};
use ecs_delta_handler::clock::sleep;

pub struct Change {
    pub id: String,
    /// Also the token of its execution, which CloudFormation copies into the events that it causes.
    name: String,
    stack_id: String,
    is_first: bool,
    client: Client,
}

impl Change {
    pub async fn create(
        connection: &Connection,
        options: &Options,
        template: &str,
        arguments: &Arguments<'_>,
    ) -> Result<Self> {
        let (client, is_first) = (Client::new(&connection.config), arguments.installed.is_none());
        let name = format!("ecs-delta-{:016x}", fastrand::u64(..));
        let parameter = |(key, value)| Parameter::builder().parameter_key(key).parameter_value(value).build();
        let reply = client
            .create_change_set()
            .stack_name(&options.stack)
            .change_set_name(&name)
            .client_token(format!("create-{name}"))
            .change_set_type(if is_first { ChangeSetType::Create } else { ChangeSetType::Update })
            // A stack that has rolled back from its creation would bar the next attempt.
            .set_on_stack_failure(is_first.then_some(OnStackFailure::Delete))
            .template_body(template)
            .set_parameters(Some(arguments.values.iter().map(parameter).collect()))
            .capabilities(Capability::CapabilityIam)
            .set_role_arn(options.role_arn.clone())
            .send()
            .await
            .map_err(failure)
            .context("CloudFormation refuses the change set")?;
        Ok(Self { id: word(reply.id), stack_id: word(reply.stack_id), name, is_first, client })
    }

    /// A change set that stays behind does no harm, so a failure here is only mentioned.
    pub async fn discard(&self) {
        if let Err(error) = self.remove().await {
            anstream::eprintln!("{}", printable(&format!("The change set {} is left over: {error:#}", self.name)));
        }
    }

    async fn remove(&self) -> Result<()> {
        self.client.delete_change_set().change_set_name(&self.id).send().await.map_err(failure)?;
        if !self.is_first {
            return Ok(());
        }
        // While the question was open, somebody else may have filled the empty stack, or be about to.
        let others = self.client.list_change_sets().stack_name(&self.stack_id).send().await.map_err(failure)?;
        let described = self.client.describe_stacks().stack_name(&self.stack_id).send().await.map_err(failure)?;
        let is_empty = described.stacks().first().is_some_and(|it| word(it.stack_status()) == "REVIEW_IN_PROGRESS");
        if is_empty && others.summaries().iter().all(|it| it.change_set_name() == Some(&self.name)) {
            self.client.delete_stack().stack_name(&self.stack_id).send().await.map_err(failure)?;
        }
        Ok(())
    }

    /// Ends with this operation's own last event: the stack's status may still be that of the one before.
    pub async fn execute(&self) -> Result<()> {
        let call = self.client.execute_change_set().change_set_name(&self.id).client_request_token(&self.name);
        call.send().await.map_err(failure).context("cannot execute the change set")?;
        let mut shown = 0;
        loop {
            let events = self.events().await.context("lost sight of the stack, whose operation goes on")?;
            for event in events.iter().skip(shown) {
                print(&report::event(event))?;
            }
            shown = shown.max(events.len());
            let of_stack = events.iter().rfind(|it| it.resource_type() == Some("AWS::CloudFormation::Stack"));
            if let Some(end) = of_stack.map(status).filter(|it| !it.ends_with("_IN_PROGRESS")) {
                let succeeded = end == "CREATE_COMPLETE" || end == "UPDATE_COMPLETE";
                ensure!(succeeded, "the stack ended as {end}{}", first_cause(&events));
                // CloudFormation gives up on such a resource, and calls the update complete.
                let is_left = |it: &&StackEvent| {
                    let last = events.iter().rfind(|last| last.logical_resource_id() == it.logical_resource_id());
                    last.is_some_and(|last| status(last) == "DELETE_FAILED")
                };
                let left = first_cause(events.iter().filter(is_left));
                ensure!(
                    left.is_empty(),
                    "the stack is updated, but something that it has dropped is still there{left}"
                );
                return Ok(());
            }
            sleep(1.0).await;
        }
    }

    /// This operation's, oldest first.
    async fn events(&self) -> Result<Vec<StackEvent>> {
        let mut newest_first =
            self.client.describe_stack_events().stack_name(&self.stack_id).into_paginator().items().send();
        let is_ours = |event: &StackEvent| event.client_request_token() == Some(&self.name);
        let mut events = Vec::new();
        while let Some(event) = newest_first.try_next().await.map_err(failure)? {
            // Those above ours are a cancel's, or the deletion of a stack that failed.
            if !is_ours(&event) && events.last().is_some_and(is_ours) {
                break;
            }
            events.push(event);
        }
        events.truncate(events.iter().rposition(is_ours).map_or(0, |oldest| oldest + 1));
        events.reverse();
        Ok(events)
    }
}

fn status(event: &StackEvent) -> String {
    word(event.resource_status())
}

fn first_cause<'a>(events: impl IntoIterator<Item = &'a StackEvent>) -> String {
    let failed = events.into_iter().find(|it| status(it).ends_with("_FAILED"));
    failed.map_or_else(String::new, |it| {
        format!(": {}: {}", word(it.logical_resource_id()), word(it.resource_status_reason()))
    })
}
