//! Finds the deployment that a lost reply or a crashed delivery may have started.
//!
//! Neither CreateDeployment nor a forced UpdateService has an idempotency token, and a release
//! that was rolled back meanwhile leaves the service looking as if nothing had been sent.

use super::bookkeeping::{LAUNCH_WINDOW, is_outdated, task_definition_digest};
use super::pacing::{BRIEF, CLOCK_SKEW, OLDEST_VIEW, READ_LAG, SHOW_UP};
use super::progress::{Stage, Watch};
use super::{Gate, Interrupt, Next, Operation};
use crate::arn::name_of;
use crate::aws::Api;
use crate::clock::{MINUTE, Seconds};
use crate::json::JsonExt;
use crate::live::{Fleet, Live};
use crate::model::Controller;
use crate::observe;
use crate::plan;
use crate::policy::{ROWS, Row};
use crate::records::{Launch, Marker};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// Of two deployments from the same moment, the one that is still in the service is preferred.
const GONE_HANDICAP: Seconds = 1.0;

/// The first ECS deployments around a launch's note that run its task definition.
pub(super) struct Rollouts {
    pub after_note: Option<String>,
    /// One that the note's writer could not see yet. It may be a twin's, whose own note was then overwritten.
    pub before_note: Option<String>,
}

impl Operation<'_> {
    pub(super) async fn recover(&mut self, live: &Live) -> Gate {
        let Some(launch) = self.progress.journal.as_ref().and_then(|journal| journal.launch.clone()) else {
            return Ok(None);
        };
        // With a change of controller, tasks roll out on the ECS side of it.
        let switched = self.request.previous.controller() != self.request.desired.controller();
        let code_deploy = live.controller() == Controller::CodeDeploy && !switched;
        let Some(shows_by) = self.launch_shows_by(live, &launch, code_deploy) else { return Ok(None) };
        let looked_at = self.now();
        let found = if code_deploy {
            self.find_deployment(live).await?.map(|id| (id, true))
        } else {
            // A rollback could mistake the deployment that it undoes for a twin's, and never forces one anyway.
            let reach = if self.is_rollback() { 0.0 } else { launch.at - self.progress.started + READ_LAG };
            let Rollouts { after_note, before_note } = self.find_rollouts(live, &launch, reach).await;
            // The noted deployment would supersede an earlier one, so it gets its time to show.
            let before_note = before_note.filter(|_| looked_at >= shows_by);
            // Without a marker, and with no write of our own in doubt, it may just as well be somebody else's.
            after_note.map(|id| (id, self.progress.unsure_since.is_some())).or(before_note.map(|id| (id, false)))
        };
        if let Some((id, ours)) = found {
            let step = self.take_up(&id, live, code_deploy);
            self.watch().ours = ours;
            return step.map(Some);
        }
        if looked_at < shows_by {
            return Ok(Some(
                self.wait(BRIEF, "Looking for a deployment that an interrupted attempt may have started."),
            ));
        }
        self.progress.unsure_since = None;
        Ok(None)
    }

    /// By when the noted deployment will be visible, if it was started. None if there is no need to look.
    fn launch_shows_by(&self, live: &Live, launch: &Launch, code_deploy: bool) -> Option<Seconds> {
        // Anything else can be sent twice without harm, once reads have caught up.
        let unrepeatable = code_deploy
            || plan::touched(&self.request.previous, &self.request.desired)
                .any(|row| matches!(row.path, "ForceNewDeployment" | "CapacityProviderStrategy"));
        if let Some(since) = self.progress.unsure_since {
            return Some(since + if unrepeatable { SHOW_UP } else { READ_LAG });
        }
        if self.progress.followed || self.progress.watch.is_some() {
            return None;
        }
        // Our last known try was turned away, but a twin, or a try that crashed, may have got through
        // on the same note. So a note is not renewed without a look for its deployment.
        if unrepeatable {
            Some(launch.at + 1.0 + READ_LAG)
        } else {
            is_outdated(launch, live, self.now()).then_some(launch.at)
        }
    }

    /// Follows a deployment that this operation turns out to have started already.
    pub(super) fn take_up(&mut self, id: &str, live: &Live, code_deploy: bool) -> super::Step {
        self.tell(format!("The deployment {id} is this operation's; following it."));
        // An ECS deployment is recognised by its task definition alone, so its other values are looked at again.
        let carried = |row: &&Row| {
            if code_deploy { row.shapes_tasks() } else { matches!(row.path, "ForceNewDeployment" | "TaskDefinition") }
        };
        let done = ROWS.iter().filter(carried);
        self.progress.learnt.applied.extend(done.map(|row| row.code));
        self.progress.unsure_since = None;
        self.progress.scaling = None;
        self.progress.more = true;
        let mut watch = Watch { ours: true, code_deploy, ..Watch::of(id, live, self.now()) };
        watch.since = self
            .progress
            .journal
            .as_ref()
            .and_then(|journal| journal.launch.as_ref())
            .map_or(watch.since, |launch| launch.at);
        self.progress.watch = Some(watch);
        self.enter(if code_deploy { Stage::Shift } else { Stage::Rollout }, Next::Again)
    }

    /// The earliest CodeDeploy deployment with this operation's marker. Later twins are withdrawn.
    pub(super) async fn find_deployment(&mut self, live: &Live) -> Result<Option<String>, Interrupt> {
        let group = self.group(live).await?;
        let input = json!({
            "applicationName": group.application,
            "deploymentGroupName": group.name,
            "createTimeRange": { "start": self.progress.started - if self.progress.untracked { 60.0 } else { 1.0 } * MINUTE },
        });
        let mut ours = Vec::new();
        for id in self.deployment_ids(live, input).await? {
            let deployment = self.listed_deployment(&id).await?;
            if self.is_own(&deployment) && !was_withdrawn(&deployment) {
                ours.push(deployment);
            }
        }
        ours.sort_by(|a, b| {
            (a["status"] == "Queued").cmp(&(b["status"] == "Queued")).then(created(a).total_cmp(&created(b)))
        });
        for twin in ours.iter().skip(1).filter(|twin| twin["status"] == "Queued") {
            self.stop_deployment(twin["deploymentId"].text(), false).await?;
        }
        Ok(ours.first().map(|deployment| deployment["deploymentId"].text().into()))
    }

    /// A second delivery may have queued a deployment behind `id`, and never be called back.
    pub(super) async fn withdraw_twins(&mut self, id: &str) -> Result<(), Interrupt> {
        let Some(group) = &self.progress.group else { return Ok(()) };
        let input = json!({ "applicationName": group.application, "deploymentGroupName": group.name, "includeOnlyStatuses": ["Queued"] });
        let queued = match self.aws.read(Api::ListDeployments, input).await {
            Err(error) if !error.is_transient() => return Ok(()),
            other => other?,
        };
        for twin in queued["deployments"].items().iter().map(JsonExt::text).filter(|twin| *twin != id) {
            let deployment = self.listed_deployment(twin).await?;
            if self.is_own(&deployment) && deployment["status"] == "Queued" {
                self.stop_deployment(twin, false).await?;
            }
        }
        Ok(())
    }

    /// Where listing is refused, the task sets and the group still name the deployments under way.
    pub(super) async fn deployment_ids(&self, live: &Live, input: Value) -> Result<Vec<String>, Interrupt> {
        let address =
            json!({ "applicationName": input["applicationName"], "deploymentGroupName": input["deploymentGroupName"] });
        match observe::all_pages(self.aws, Api::ListDeployments, input, "deployments").await {
            Err(error) if !error.is_transient() => {
                self.aws.log.decision(&format!("Going by the task sets and the group instead: {error}"));
                let group = self.aws.read(Api::GetDeploymentGroup, address).await?;
                let latest = group["deploymentGroupInfo"]["lastAttemptedDeployment"]["deploymentId"].some_text();
                let ids: BTreeSet<_> = live.fleets().filter_map(Fleet::made_by).chain(latest).collect();
                Ok(ids.into_iter().map(String::from).collect())
            }
            listed => Ok(listed?.iter().map(|id| id.text().into()).collect()),
        }
    }

    /// A deployment that CodeDeploy has just named exists, whatever a read that lags says.
    pub(super) async fn listed_deployment(&self, id: &str) -> Result<Value, Interrupt> {
        observe::deployment(self.aws, id).await.map_err(|error| match error.code.as_str() {
            "DeploymentDoesNotExistException" => Interrupt::Transient(error),
            _ => error.into(),
        })
    }

    pub(super) fn is_own(&self, deployment: &Value) -> bool {
        marker_of(deployment).is_some_and(|marker| marker.operation == self.request.id())
    }

    /// Looks for a launch's ECS deployment in the service and, in case it is gone from there, in its history.
    /// One from before the note counts if it is newer than the note's base, and at most `reach` older than the note.
    pub(super) async fn find_rollouts(&self, live: &Live, launch: &Launch, reach: Seconds) -> Rollouts {
        let history = observe::history(self.aws, live).await;
        let briefs = history.iter().map(|brief| {
            let revision = brief["targetServiceRevisionArn"].text();
            (observe::deployment_id(revision), brief["createdAt"].as_f64().unwrap_or_default(), revision)
        });
        let base_created = (live.fleets().find(|fleet| fleet.id() == launch.base).map(Fleet::created))
            .or_else(|| briefs.clone().find(|(id, ..)| *id == launch.base).map(|(_, at, _)| at));
        let noted = launch.at - CLOCK_SKEW;
        let earliest = base_created.unwrap_or(noted).max(launch.at - reach.min(OLDEST_VIEW + CLOCK_SKEW)).min(noted);
        let fits = |id: &str, at: Seconds| id != launch.base && (earliest..launch.at + LAUNCH_WINDOW).contains(&at);
        let runs_it = |task_definition: &str| task_definition_digest(task_definition) == launch.running;

        let present =
            live.fleets().filter(|fleet| fits(fleet.id(), fleet.created()) && runs_it(fleet.task_definition()));
        let mut found: Vec<_> = present.map(|fleet| (fleet.created(), 0.0, fleet.id().to_string())).collect();
        for (id, at, revision) in briefs {
            if !fits(&id, at) || live.fleets().any(|fleet| fleet.id() == id) {
                continue;
            }
            let reply =
                self.aws.look_up(Api::DescribeServiceRevisions, json!({ "serviceRevisionArns": [revision] })).await;
            if reply.is_none_or(|reply| runs_it(name_of(reply["serviceRevisions"][0]["taskDefinition"].text()))) {
                found.push((at, GONE_HANDICAP, id));
            }
        }
        found.sort_by(|a, b| (a.0 + a.1).total_cmp(&(b.0 + b.1)));
        let (after, before): (Vec<_>, Vec<_>) = found.into_iter().partition(|(at, ..)| *at >= noted);
        let [after_note, before_note] = [after, before].map(|found| found.into_iter().next().map(|(.., id)| id));
        Rollouts { after_note, before_note }
    }
}

/// Our marker on a deployment. CodeDeploy's own rollbacks are nobody's, whatever they copy.
pub(super) fn marker_of(deployment: &Value) -> Option<Marker> {
    Marker::parse(deployment["description"].text()).filter(|_| !is_automatic_rollback(deployment))
}

pub(super) fn is_automatic_rollback(deployment: &Value) -> bool {
    deployment["creator"] == "codeDeployRollback"
        || !deployment["rollbackInfo"]["rollbackTriggeringDeploymentId"].is_blank()
}

/// Taken out of the queue before it could start.
pub(super) fn was_withdrawn(deployment: &Value) -> bool {
    let ran = !deployment["startTime"].is_null()
        || !deployment["rollbackInfo"]["rollbackDeploymentId"].is_blank()
        || deployment["errorInformation"]["code"] == "ALARM_ACTIVE";
    deployment["status"] == "Stopped" && !ran
}

fn created(deployment: &Value) -> Seconds {
    deployment["createTime"].as_f64().unwrap_or_default()
}
