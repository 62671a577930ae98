//! A CodeDeploy deployment.

use super::Follower;
use super::snapshot::{Rollback, Snapshot, Stage, Verdict, spoken};
use anyhow::Result;
use ecs_delta_core::approval::Approval;
use ecs_delta_core::machine::Search;
use ecs_delta_core::seen::Halt;
use ecs_delta_core::view::{Deployment, DeploymentStatus, StepStatus, Target};
use ecs_delta_handler::aws::{Api, Aws, AwsError};
use ecs_delta_handler::clock::{self, sleep};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::records::Marker;
use ecs_delta_handler::{diagnosis, observe};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The lifecycle events that CodeDeploy runs itself. The others are hooks.
const OWN_EVENTS: [&str; 3] = ["Install", "AllowTestTraffic", "AllowTraffic"];
/// CodeDeploy calls whoever stops a deployment a user.
const OUR_STOPS: &str = "That user may be the stack update that started it, whose event then says why.";

impl Follower<'_> {
    /// None if CodeDeploy has never deployed the service.
    pub(super) async fn look_at_code_deploy(&mut self, live: &Live) -> Result<Option<Snapshot>> {
        if self.deployment.is_empty() {
            let Some(latest) = self.latest_shift(live).await? else { return Ok(None) };
            // A rollback that succeeds is still the failure of the deployment that it undoes.
            let undone = deployment(self.aws, &latest).await?["rollbackInfo"]["rollbackTriggeringDeploymentId"].take();
            self.deployment = undone.some_text().map_or(latest, String::from);
        }
        let id = self.deployment.clone();
        let deployment = deployment(self.aws, &id).await?;
        let target = observe::deployment_target(self.aws, &id, live.cluster(), live.name()).await;
        let events = target["lifecycleEvents"].items();
        let current = events.iter().find(|event| event["status"] == "InProgress");
        let rollback = deployment["rollbackInfo"]["rollbackDeploymentId"].some_text();
        let (verdict, phase) = match (deployment["status"].text(), rollback, current) {
            (status, Some(rollback), _) => {
                (Verdict::Failed, format!("{}, and rolled back by {rollback}", spoken(status)))
            }
            ("Succeeded", ..) => (Verdict::Succeeded, "completed".into()),
            (status @ ("Failed" | "Stopped"), ..) => (Verdict::Failed, spoken(status)),
            ("Ready", ..) => (Verdict::Running, "waiting for approval to shift traffic".into()),
            _ if target["status"] == "Succeeded" => {
                (Verdict::Running, "traffic has shifted; waiting to terminate blue".into())
            }
            (.., Some(event)) => (Verdict::Running, format!("in progress: {}", event["lifecycleEventName"].text())),
            (status, ..) => (Verdict::Running, spoken(status)),
        };

        let mut snapshot = Snapshot::new(verdict, &id, phase);
        let (known, progress) = (Deployment::from_reply(&deployment), Target::from_reply(&target));
        snapshot.stage = match Approval::of_shift(&known, progress.as_ref()) {
            Some(approval) => Stage::Paused(approval),
            None if known.is_queued() => Stage::Queued,
            None if progress.as_ref().is_some_and(Target::has_shifted) => Stage::Holding,
            None => Stage::Moving,
        };
        snapshot.rollback = match rollback {
            Some(rollback) => state_of_rollback(self.aws, rollback).await,
            None => Rollback::None,
        };
        (snapshot.began, snapshot.ended) = (known.created, deployment["completeTime"].as_f64());
        snapshot.is_ours = Marker::on(&known).is_some();
        let green = observe::green(&target);
        snapshot.green_percent = green["trafficWeight"].as_f64();
        let hooks = events.iter().map(|event| (event["lifecycleEventName"].text(), event["status"].text()));
        let hooks = hooks.filter(|(name, _)| !OWN_EVENTS.contains(name) && has_hook(&deployment, name));
        snapshot.hooks = hooks.map(|(name, state)| (name.into(), spoken(state))).collect();
        if verdict != Verdict::Succeeded {
            let shown = live.fleets().find(|fleet| fleet.made_by() == Some(&id)).map(|fleet| fleet.id());
            let mut origins: Vec<String> =
                [green["identifer"].some_text(), shown].into_iter().flatten().map(String::from).collect();
            if origins.is_empty() && verdict == Verdict::Failed {
                origins = self.vanished_task_sets(live, &snapshot).await;
            }
            let started_by: Vec<&str> = origins.iter().chain([&id]).map(String::as_str).collect();
            let trouble = self.trouble(live, &started_by, snapshot.began.unwrap_or_default()).await;
            let reason =
                known.has_ended_badly().then(|| diagnosis::code_deploy_verdict(self.aws, &deployment, &target));
            let is_stopped = known.error_code() == Some("MANUAL_STOP");
            let approval = progress.filter(|_| is_stopped).and_then(|it| unapproved(&known, &it, snapshot.ended));
            let stack = (is_stopped && snapshot.is_ours).then(|| OUR_STOPS.into());
            snapshot.diagnosis = diagnosis::join([trouble, approval, reason, stack]);
        }
        Ok(Some(snapshot))
    }

    /// A failed deployment leaves no trace on the service, so its group is asked.
    async fn latest_shift(&mut self, live: &Live) -> Result<Option<String>, AwsError> {
        let made = live.fleets().filter(|fleet| fleet.made_by().is_some());
        let newest = made.max_by(|a, b| a.created().total_cmp(&b.created())).and_then(|fleet| fleet.made_by());
        let maker = match newest {
            Some(id) => deployment(self.aws, id).await?,
            None => Value::Null,
        };
        let named = [&maker, &self.group].into_iter().find(|it| it["deploymentGroupName"].is_string());
        self.group = match named {
            Some(it) => {
                let names = json!({ "applicationName": it["applicationName"], "deploymentGroupName": it["deploymentGroupName"] });
                self.aws.look_up(Api::GetDeploymentGroup, names).await.unwrap_or_default()["deploymentGroupInfo"].take()
            }
            None => search_for_group(self.aws, live).await?,
        };
        let attempted = self.group.at("lastAttemptedDeployment.deploymentId").some_text();
        let running = newest.filter(|_| !observe::is_finished(&maker));
        Ok(running.or(attempted).or(newest).map(String::from))
    }

    /// A rollback takes the task set away. Its tasks are those that began meanwhile, and in no task set that is left.
    async fn vanished_task_sets(&self, live: &Live, snapshot: &Snapshot) -> Vec<String> {
        let span = snapshot.began.unwrap_or_default()..=snapshot.ended.unwrap_or(f64::INFINITY);
        let stopped = diagnosis::stopped_tasks(self.aws, live.cluster(), live.name()).await.unwrap_or_default();
        let mut origins = BTreeSet::new();
        for batch in stopped.chunks(100) {
            let reply =
                self.aws.look_up(Api::DescribeTasks, json!({ "cluster": live.cluster(), "tasks": batch })).await;
            let tasks = reply.iter().flat_map(|reply| reply["tasks"].items());
            let meanwhile = tasks.filter(|task| task["createdAt"].as_f64().is_some_and(|at| span.contains(&at)));
            origins.extend(meanwhile.filter_map(|task| task["startedBy"].some_text().map(String::from)));
        }
        let is_left = |id: &String| live.fleets().any(|fleet| fleet.id() == id || fleet.made_by() == Some(id));
        origins.into_iter().filter(|id| !is_left(id)).collect()
    }
}

/// Says so if it was stopped between the last event before an approval and the first after.
fn unapproved(deployment: &Deployment, target: &Target, stopped: Option<f64>) -> Option<String> {
    let event = |name| target.event(name);
    let was_ready = event("AfterAllowTestTraffic").is_some_and(|it| it.status == StepStatus::Succeeded)
        && event("BeforeAllowTraffic").is_none_or(|it| it.start_time.is_none())
        && deployment.approval_wait().is_some_and(|wait| wait > 0.0);
    let waited = stopped? - event("AfterAllowTestTraffic")?.end_time?;
    was_ready.then(|| format!("It had waited {} for an approval that did not come.", clock::spoken(waited)))
}

/// One that cannot be read yet has only just begun.
async fn state_of_rollback(aws: &Aws, id: &str) -> Rollback {
    match Deployment::from_reply(&deployment(aws, id).await.unwrap_or_default()) {
        rollback if rollback.status == DeploymentStatus::Succeeded => Rollback::Succeeded,
        rollback if rollback.has_ended() => Rollback::Failed,
        _ => Rollback::Running,
    }
}

/// CodeDeploy lists an event whether or not a function is attached, and may not give the AppSpec.
fn has_hook(deployment: &Value, name: &str) -> bool {
    let appspec = ["revision.appSpecContent.content", "revision.string.content"]
        .iter()
        .find_map(|path| deployment.at(path).some_text());
    appspec.is_none_or(|appspec| appspec.contains(name))
}

async fn deployment(aws: &Aws, id: &str) -> Result<Value, AwsError> {
    Ok(aws.read_patiently(Api::GetDeployment, json!({ "deploymentId": id })).await?["deploymentInfo"].take())
}

/// Null if the service has no group. Throttling is sat out, and the search goes on where it was.
pub async fn search_for_group(aws: &Aws, live: &Live) -> Result<Value, AwsError> {
    let (mut search, mut pauses) = (Search::default(), [0.2, 1.0, 3.0, 3.0].into_iter());
    loop {
        let found = observe::query(aws, |seen| {
            let mut next = search.clone();
            let step = next.step(seen, live, "").map(Option::<&Value>::cloned);
            if !matches!(step, Err(Halt::Look(_))) {
                search = next;
            }
            step
        });
        match (found.await, pauses.next()) {
            (Err(error), Some(pause)) if error.is_transient() => sleep(pause).await,
            (found, _) => return Ok(found?.ok().flatten().unwrap_or_default()),
        }
    }
}
