//! What a report adds if it may be read: images, a dead container's log, and the time left to approve.

use super::Follower;
use super::snapshot::{Snapshot, Stage};
use crate::account::Stack;
use crate::evaluate::symbols::is_unknown;
use crate::evaluate::{Context, Scope};
use crate::terminal::printable;
use aws_config::Region;
use ecs_delta_handler::aws::Api;
use ecs_delta_handler::clock::{Clock, Seconds};
use ecs_delta_handler::diagnosis::{Casualties, LogPlace};
use ecs_delta_handler::json::{JsonExt, shorten};
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::waits::update_time;
use ecs_delta_handler::records::Receipt;
use serde_json::{Value, json};
use std::collections::BTreeMap;

const LOG_LINES: usize = 10;
const LOG_LINE_BYTES: usize = 500;

impl Follower<'_> {
    pub(super) async fn images_of(&mut self, live: &Live) -> BTreeMap<String, Vec<(String, String)>> {
        self.images.retain(|name, _| live.fleets().any(|fleet| fleet.task_definition() == name));
        for name in live.fleets().map(|fleet| fleet.task_definition()) {
            if !self.images.contains_key(name) {
                let reply = self.aws.look_up(Api::DescribeTaskDefinition, json!({ "taskDefinition": name })).await;
                let reply = reply.unwrap_or_default();
                let containers = reply["taskDefinition"]["containerDefinitions"].items().iter();
                let images = containers.map(|it| (it["name"].text().into(), it["image"].text().into()));
                self.images.insert(name.into(), images.collect());
            }
        }
        self.images.clone()
    }

    /// Only the command line reads logs: they may hold anything, and a stack event is kept for months.
    pub(super) async fn last_lines(&self, casualties: &Casualties) -> Vec<String> {
        let Some(LogPlace { group, stream: Some(stream), region }) = casualties.logs(self.aws).await else {
            return Vec::new();
        };
        let region = Region::new(region.unwrap_or_else(|| self.aws.region().into()));
        let client = aws_sdk_cloudwatchlogs::Client::new(&self.connection.config.to_builder().region(region).build());
        let request = client.get_log_events().log_group_name(group).log_stream_name(stream).limit(LOG_LINES as i32);
        let events = request.send().await.ok().and_then(|reply| reply.events).unwrap_or_default();
        let lines: Vec<_> = events.iter().flat_map(|event| event.message().unwrap_or_default().lines()).collect();
        let last = &lines[lines.len().saturating_sub(LOG_LINES)..];
        last.iter().map(|line| printable(&shorten(line, LOG_LINE_BYTES))).collect()
    }

    pub(super) async fn advice(&mut self, live: &Live, snapshot: &Snapshot) -> Option<String> {
        let Stage::Paused(approval) = &snapshot.stage else { return None };
        if snapshot.is_ours && self.give_up_at.is_none() {
            self.give_up_at = Some(self.stack_deadline(live, snapshot).await);
        }
        let advice =
            approval.advice(&self.place, &self.connection.flags, self.give_up_at.flatten(), Clock::system().now());
        let doubt = if self.give_up_at == Some(None) { " The stack's update may give up sooner." } else { "" };
        Some(advice + doubt)
    }

    /// The handler's own limit follows from the form and the properties, which only the stack has.
    async fn stack_deadline(&self, live: &Live, snapshot: &Snapshot) -> Option<Seconds> {
        let receipt =
            Receipt::from_tags(&live.tags()).filter(|it| it.deployment.as_ref() == Some(&snapshot.deployment))?;
        let held = self.aws.look_up(Api::DescribeStackResources, json!({ "PhysicalResourceId": live.arn() })).await?;
        let resource = held["StackResources"].items().iter().find(|it| it["PhysicalResourceId"] == live.arn())?;
        let stack = Stack::fetch(self.aws, resource["StackId"].text()).await.ok()?;
        let context = Context::of(&[&stack.template]);
        let raw = Scope::new(&stack.template, &stack.arguments, &context)
            .ok()?
            .properties(resource["LogicalResourceId"].text());
        let limits: Value = [&raw["ServiceTimeout"], raw.at("Rollout.TimeoutMinutes")].into_iter().cloned().collect();
        let time = || update_time(resource["ResourceType"].text(), &raw, &Properties::parse_symbolic(&raw));
        (raw.is_object() && !is_unknown(&limits)).then(|| receipt.started + time())
    }
}
