//! A service as DescribeServices shows it.

use super::fleet::{Fleet, RolloutState};
use crate::arn::{ServiceArn, name_of};
use crate::digest::digest;
use crate::json::JsonExt;
use crate::model::{Controller, Tags, wire};
use crate::policy::{Meaning, ROWS, Source};
use crate::time::Seconds;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::sync::OnceLock;

/// Tells two views of one service apart, and often which is the later. ECS gives no version number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// See [`Live::stamp`].
    pub stamp: Seconds,
    /// A digest of the settings and of the primary fleet's id.
    pub state: String,
}

#[derive(Clone, Debug)]
pub struct Live {
    service: Value,
    revision: Value,
    meaning: OnceLock<Meaning>,
}

impl Live {
    /// `service` is one item of DescribeServices' `services`, with its tags.
    pub fn new(service: Value) -> Self {
        Self { service, revision: Value::Null, meaning: OnceLock::new() }
    }

    /// Adds the service revision, the only place that holds gateway connectors and monitoring.
    pub fn with_revision(self, revision: Value) -> Self {
        Self { revision, ..Self::new(self.service) }
    }

    pub fn raw(&self) -> &Value {
        &self.service
    }

    pub fn arn(&self) -> &str {
        self.service["serviceArn"].text()
    }

    pub fn name(&self) -> &str {
        self.service["serviceName"].text()
    }

    pub fn cluster(&self) -> &str {
        name_of(self.service["clusterArn"].text())
    }

    pub fn is_active(&self) -> bool {
        self.service["status"] == "ACTIVE"
    }

    pub fn created(&self) -> Seconds {
        self.service["createdAt"].as_f64().unwrap_or_default()
    }

    /// The same service with other tags.
    pub fn with_tags(mut self, tags: &Tags) -> Self {
        self.service["tags"] = tags.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect();
        self
    }

    pub fn desired_count(&self) -> Option<i64> {
        self.service["desiredCount"].as_i64()
    }

    pub fn running_count(&self) -> Option<i64> {
        self.service["runningCount"].as_i64()
    }

    /// Newest first.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        self.service["events"].items().iter().map(|event| Event {
            id: event["id"].text(),
            at: event["createdAt"].as_f64(),
            message: event["message"].text(),
        })
    }

    /// The latest moment that this view mentions, by ECS's own clock. It never goes down, so a view
    /// with a lower stamp is an earlier one, however recently it was read.
    pub fn stamp(&self) -> Seconds {
        let fleets = self.fleets().filter_map(Fleet::created_at);
        fleets.chain(self.events().filter_map(|event| event.at)).fold(self.created(), Seconds::max)
    }

    /// When the latest event happened. Unlike a fleet, an event leaves only to make room for a later one.
    pub fn latest_event(&self) -> Seconds {
        self.events().filter_map(|event| event.at).fold(0.0, Seconds::max)
    }

    /// Deleted, and done draining.
    pub fn is_inactive(&self) -> bool {
        self.raw()["status"] == "INACTIVE"
    }

    pub fn mark(&self) -> Mark {
        // A fleet's id stands for all that its tasks are started from.
        let settings = ROWS.iter().filter(|row| row.is_described() && !row.shapes_tasks());
        let settings: Value = settings.map(|row| self.get(row.path).clone()).collect();
        let primary = self.primary().map_or("", Fleet::id);
        Mark { stamp: self.stamp(), state: digest(&[&settings.to_string(), primary], 8) }
    }

    /// Whether anything shows that its tasks have come up at some time, or that it has been deployed to.
    pub fn has_been_healthy(&self) -> bool {
        self.primary().is_some_and(|primary| self.has_settled(primary))
            || self.fleets().count() > 1
            || self.events().any(|event| event.message.contains("steady state"))
    }

    pub fn fleet(&self, id: &str) -> Option<Fleet<'_>> {
        self.fleets().find(|fleet| fleet.id() == id)
    }

    /// Whether a plan made for this view holds for a later one.
    pub fn is_confirmed_by(&self, later: Self) -> bool {
        let later = later.with_revision(self.revision.clone());
        self.values() == later.values()
            && self.tags() == later.tags()
            && self.fleets().map(Fleet::id).eq(later.fleets().map(Fleet::id))
    }

    pub fn controller(&self) -> Controller {
        Controller::named(&self.service["deploymentController"]["type"])
    }

    /// ECS cannot tag a service that has an ARN of the old format.
    pub fn is_taggable(&self) -> bool {
        ServiceArn::parse(self.arn()).is_none_or(|arn| arn.cluster.is_some())
    }

    pub fn tags(&self) -> Tags {
        self.service["tags"].items().iter().map(|tag| (tag["key"].text().into(), tag["value"].text().into())).collect()
    }

    /// The start of a request about this service.
    pub fn address(&self) -> Value {
        json!({ "cluster": self.cluster(), "service": self.name() })
    }

    /// The full ARN of `family:revision`, in this service's account and Region.
    pub fn task_definition_arn(&self, task_definition: &str) -> String {
        match ServiceArn::parse(self.arn()) {
            Some(arn) if !task_definition.starts_with("arn:") && !task_definition.starts_with("${") => {
                format!("{}:task-definition/{task_definition}", arn.prefix)
            }
            _ => task_definition.into(),
        }
    }

    /// The task sets, or the deployments where ECS shows those. A service that left the ECS
    /// controller goes on showing deployments.
    pub fn fleets(&self) -> impl Iterator<Item = Fleet<'_>> {
        let task_sets = self.service["taskSets"].items();
        let use_deployments = self.controller() == Controller::Ecs || task_sets.is_empty();
        if use_deployments { self.service["deployments"].items() } else { task_sets }.iter().map(Fleet)
    }

    pub fn primary(&self) -> Option<Fleet<'_>> {
        self.fleets().find(|fleet| fleet.is_primary())
    }

    /// How many tasks a fleet is to have once it is up. Its own count trails the service's, and starts at 0.
    pub fn count_for(&self, fleet: Fleet) -> i64 {
        let share = |count: i64| (count as f64 * fleet.0["scale"]["value"].as_f64().unwrap_or(100.0) / 100.0).ceil();
        self.desired_count().map_or(fleet.desired(), |count| share(count) as i64)
    }

    /// Whether the fleet is fully up and, where ECS gives no verdict, alone.
    pub fn has_settled(&self, fleet: Fleet) -> bool {
        let is_up = fleet.running() == self.count_for(fleet);
        match (fleet.rollout_state(), fleet.0["stabilityStatus"].as_str()) {
            (Some(state), _) => state == RolloutState::Completed,
            (None, Some(status)) => status == "STEADY_STATE" && is_up,
            (None, None) => self.fleets().count() == 1 && is_up,
        }
    }

    /// Whether ECS is rolling tasks out right now.
    pub fn is_rolling_out(&self) -> bool {
        self.primary().is_some_and(|primary| match primary.rollout_state() {
            Some(state) => state == RolloutState::InProgress,
            None => self.fleets().count() > 1,
        })
    }

    /// Every stored property but the tags, in a template's spelling.
    pub fn values(&self) -> Value {
        let primary = self.primary().map_or(&Value::Null, |primary| primary.0);
        let on_task_sets = self.controller() == Controller::CodeDeploy && !self.service["taskSets"].is_blank();
        let task_set = if on_task_sets { primary } else { &Value::Null };
        let names_capacity = !task_set["launchType"].is_blank() || !task_set["capacityProviderStrategy"].is_blank();
        // ECS leaves this out until it has been set.
        let mut values = json!({ "AvailabilityZoneRebalancing": "DISABLED" });
        for row in ROWS.iter().filter(|row| row.path != "Tags") {
            let stored = match row.source {
                Source::TaskSet if !task_set[row.api].is_blank() => &task_set[row.api],
                Source::Capacity if names_capacity => &task_set[row.api],
                Source::Service | Source::TaskSet | Source::Capacity => self.service.at(row.api),
                Source::ServiceAs(name) => &self.service[name],
                Source::Deployment => &primary[row.api],
                Source::Revision => &self.revision[row.api],
                Source::Nowhere => continue,
            };
            if !stored.is_null() {
                values.put(row.path, wire::from_api(row.shape(), stored));
            }
        }
        // A deployment also lists, by name alone, the S3 Files volumes of its task definition.
        if let Some(volumes) = values.get_mut("VolumeConfigurations").and_then(Value::as_array_mut) {
            volumes.retain(|volume| volume.as_object().is_none_or(|members| members.keys().any(|it| it != "Name")));
        }
        values
    }

    pub fn meaning(&self) -> &Meaning {
        self.meaning.get_or_init(|| Meaning::of(&self.values()))
    }

    pub fn get(&self, path: &str) -> &Value {
        self.meaning().get(path)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub id: &'a str,
    pub at: Option<Seconds>,
    pub message: &'a str,
}
