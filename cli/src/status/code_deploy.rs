//! A CodeDeploy deployment.

use super::Follower;
use super::snapshot::{Snapshot, Verdict, spoken};
use anyhow::Result;
use ecs_delta_core::machine::Search;
use ecs_delta_core::seen::Halt;
use ecs_delta_handler::aws::{Api, Aws, AwsError};
use ecs_delta_handler::clock::sleep;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::{diagnosis, observe};
use serde_json::{Value, json};

/// The lifecycle events that CodeDeploy runs itself. The others are hooks.
const OWN_EVENTS: [&str; 3] = ["Install", "AllowTestTraffic", "AllowTraffic"];

impl Follower<'_> {
    /// None if CodeDeploy has never deployed the service.
    pub(super) async fn look_at_code_deploy(&mut self, live: &Live) -> Result<Option<Snapshot>> {
        if self.deployment.is_empty() {
            let Some(latest) = latest_deployment(self.aws, live).await? else { return Ok(None) };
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
        let green = observe::green(&target);
        snapshot.green_percent = green["trafficWeight"].as_f64();
        let hooks = events.iter().map(|event| (event["lifecycleEventName"].text(), event["status"].text()));
        let hooks = hooks.filter(|(name, _)| !OWN_EVENTS.contains(name) && has_hook(&deployment, name));
        snapshot.hooks = hooks.map(|(name, state)| (name.into(), spoken(state))).collect();
        if verdict != Verdict::Succeeded {
            let shown = live.fleets().find(|fleet| fleet.made_by() == Some(&id)).map(|fleet| fleet.id());
            let started_by: Vec<&str> =
                [green["identifer"].some_text(), shown, Some(&id)].into_iter().flatten().collect();
            let trouble = self.trouble(live, &started_by, deployment["createTime"].as_f64().unwrap_or_default()).await;
            let ended = matches!(deployment["status"].text(), "Failed" | "Stopped");
            let reason = ended.then(|| diagnosis::code_deploy_verdict(self.aws, &deployment, &target));
            snapshot.diagnosis = diagnosis::join([trouble, reason]);
        }
        Ok(Some(snapshot))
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

/// A failed deployment leaves no trace on the service, so its group is asked.
async fn latest_deployment(aws: &Aws, live: &Live) -> Result<Option<String>, AwsError> {
    let newest =
        live.fleets().filter(|fleet| fleet.made_by().is_some()).max_by(|a, b| a.created().total_cmp(&b.created()));
    let Some(known) = newest.and_then(|fleet| fleet.made_by()) else {
        let group = search_for_group(aws, live).await?;
        return Ok(group["lastAttemptedDeployment"]["deploymentId"].some_text().map(String::from));
    };
    let deployment = deployment(aws, known).await?;
    if !observe::is_finished(&deployment) {
        return Ok(Some(known.into()));
    }
    let names = json!({
        "applicationName": deployment["applicationName"],
        "deploymentGroupName": deployment["deploymentGroupName"],
    });
    let group = aws.look_up(Api::GetDeploymentGroup, names).await.unwrap_or_default();
    Ok(Some(group.at("deploymentGroupInfo.lastAttemptedDeployment.deploymentId").some_text().unwrap_or(known).into()))
}

/// Null if the service has no group. Throttling is sat out, and the search goes on where it was.
async fn search_for_group(aws: &Aws, live: &Live) -> Result<Value, AwsError> {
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
