//! Where a service's latest release stands and how the service is doing, for `status` and the on-call commands.

mod code_deploy;
mod details;
mod ecs;
mod health;
mod report;
mod snapshot;

use crate::account::{self, Connection};
use anyhow::{Context, Result};
pub use code_deploy::search_for_group;
use ecs_delta_core::observe::Place;
use ecs_delta_handler::aws::Aws;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::diagnosis::{self, Casualties, Suspects};
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::{Controller, Properties};
pub use report::Report;
use serde_json::Value;
pub use snapshot::{Rollback, Snapshot, Stage, Verdict};
use std::collections::BTreeMap;

/// Follows one deployment by its id: a service that has rolled back looks stable.
pub struct Follower<'a> {
    connection: &'a Connection,
    aws: &'a Aws,
    pub place: Place,
    /// Empty until a look has found one.
    deployment: String,
    casualties: Casualties,
    /// The service's CodeDeploy group, once it has been found.
    group: Value,
    /// By task definition, each container's name and image.
    images: BTreeMap<String, Vec<(String, String)>>,
    /// When the stack operation that started the deployment gives up, once that has been looked into.
    give_up_at: Option<Option<Seconds>>,
}

impl<'a> Follower<'a> {
    pub fn new(connection: &'a Connection, place: Place) -> Self {
        let (deployment, casualties, group, images) = Default::default();
        Self { connection, aws: &connection.aws, place, deployment, casualties, group, images, give_up_at: None }
    }

    pub async fn look(&mut self) -> Result<Report> {
        let (live, snapshot) = self.glance().await?;
        self.report(live, snapshot).await
    }

    /// Turns to the latest deployment. There is nothing to report while that is still `earlier`.
    pub async fn look_past(&mut self, earlier: &str) -> Result<Option<Report>> {
        (self.deployment, self.casualties, self.give_up_at) = Default::default();
        let (live, snapshot) = self.glance().await?;
        if snapshot.deployment.is_empty() || snapshot.deployment == earlier {
            return Ok(None);
        }
        self.report(live, snapshot).await.map(Some)
    }

    async fn glance(&mut self) -> Result<(Live, Snapshot)> {
        let live = self.service().await?;
        self.aws.log.hide(Properties::parse(&live.values()).secrets().filter(|_| self.deployment.is_empty()));
        let deployment = match live.controller() {
            _ if !live.is_active() => Some(Snapshot::new(Verdict::Failed, "", "the service is being deleted")),
            Controller::Ecs => Some(self.look_at_ecs(&live).await),
            Controller::CodeDeploy => self.look_at_code_deploy(&live).await?,
            Controller::External => None,
        };
        let snapshot = match deployment {
            Some(snapshot) => snapshot,
            None => self.look_at_task_sets(&live).await,
        };
        Ok((live, snapshot))
    }

    async fn report(&mut self, live: Live, snapshot: Snapshot) -> Result<Report> {
        // The verdict is newer than the counts, and what is shown must agree with it.
        let live =
            if snapshot.is_at_rest() || snapshot.verdict == Verdict::Failed { self.service().await? } else { live };
        let health = self.health(&live, &snapshot).await;
        let dead = if health.casualties.count > 0 { &health.casualties } else { &self.casualties };
        let log = self.last_lines(dead).await;
        let advice = self.advice(&live, &snapshot).await;
        let images = self.images_of(&live).await;
        Ok(Report { live, snapshot, traffic: health.traffic, ailment: health.ailment, advice, images, log })
    }

    async fn service(&self) -> Result<Live> {
        let Place { cluster, name } = &self.place;
        let live = account::service(self.aws, cluster, name).await?;
        live.with_context(|| format!("there is no service {name} in the cluster {cluster} in {}", self.aws.region()))
    }

    async fn look_at_task_sets(&mut self, live: &Live) -> Snapshot {
        let unsettled: Vec<_> = live.fleets().filter(|fleet| !live.has_settled(*fleet)).collect();
        let Some(since) = unsettled.iter().map(|fleet| fleet.created()).reduce(f64::min) else {
            return Snapshot::new(Verdict::Succeeded, "", "steady; no deployment");
        };
        let ids: Vec<&str> = unsettled.iter().map(|fleet| fleet.id()).collect();
        Snapshot {
            diagnosis: self.trouble(live, &ids, since).await,
            ..Snapshot::new(Verdict::Running, "", "stabilizing")
        }
    }

    /// Why the deployment's tasks fail or do not start, in the words of the stack event.
    async fn trouble(&mut self, live: &Live, started_by: &[&str], since: Seconds) -> Option<String> {
        count(self.aws, &mut self.casualties, live, started_by, since).await;
        self.casualties.describe(self.aws).await.or_else(|| diagnosis::troubling_event(self.aws, live, since))
    }
}

async fn count(aws: &Aws, casualties: &mut Casualties, live: &Live, started_by: &[&str], since: Seconds) {
    let (cluster, service) = (live.cluster(), live.name());
    let stopped = diagnosis::stopped_tasks(aws, cluster, service).await.unwrap_or_default();
    casualties.update(aws, &Suspects { cluster, service, started_by, since }, &stopped).await;
}
