//! The looks at a service and its deployments that the machines and the command line share.

use crate::arn::{ServiceArn, name_of};
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::plan::resting_family;
use crate::properties::Properties;
use crate::seen::{Halt, Look, Need, Seen, Sight, Step};
use crate::view::{Deployment, Live, RolloutRecord, Target, deployment_id};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Where a service is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub cluster: String,
    pub name: String,
}

impl Place {
    pub fn new(cluster: &str, name: &str) -> Self {
        Self { cluster: name_of(cluster).into(), name: name.into() }
    }

    pub fn of(live: &Live) -> Self {
        Self::new(live.cluster(), live.name())
    }

    pub fn look(&self) -> Look {
        let input = json!({ "cluster": self.cluster, "services": [self.name], "include": ["TAGS"] });
        Look { call: Call::new(Api::DescribeServices, input), need: Need::Once }
    }
}

/// The service, even an INACTIVE one. None if it or its cluster is missing.
pub fn any_service<'a>(seen: &'a Seen, place: &Place) -> Step<Option<&'a Sight>> {
    let Look { call, need } = place.look();
    match seen.look(need, call.api, call.input.clone())? {
        Err(error) if !error.means_service_is_gone() => Err(error.into()),
        _ => Ok(seen.sight(&call)),
    }
}

/// The service, unless it or its cluster is missing or INACTIVE. A DRAINING one is returned.
pub fn service<'a>(seen: &'a Seen, place: &Place) -> Step<Option<&'a Sight>> {
    Ok(any_service(seen, place)?.filter(|sight| !sight.live.is_inactive()))
}

/// Every page of a listing.
pub fn all_pages<'a>(seen: &'a Seen, api: Api, mut input: Value, field: &str) -> Step<Vec<&'a Value>> {
    let mut items = Vec::new();
    loop {
        let page = seen.look(Need::Patient, api, input.clone())??;
        items.extend(page[field].items());
        match page["nextToken"].some_text() {
            Some(token) => input["nextToken"] = token.into(),
            None => return Ok(items),
        }
    }
}

/// The cluster of a service whose short ARN names none, found by looking in each.
pub fn cluster_of(seen: &Seen, arn: &str) -> Step<Option<String>> {
    let name = ServiceArn::parse(arn).map_or(arn, |arn| arn.name);
    let mut namesakes = Vec::new();
    for cluster in all_pages(seen, Api::ListClusters, json!({}), "clusterArns")? {
        namesakes.extend(service(seen, &Place::new(cluster.text(), name))?.map(|sight| &sight.live));
    }
    // Without an exact match, it is a service that has since been moved to the long format.
    if namesakes.iter().any(|live| live.arn() == arn) {
        namesakes.retain(|live| live.arn() == arn);
    }
    if namesakes.len() > 1 {
        let cause = format!("several clusters have a service called {name}, and its short ARN names none");
        return Err(Failure::refusal("Cluster", &cause, "Set Cluster").into());
    }
    Ok(namesakes.first().map(|only| only.cluster().into()))
}

/// The latest service deployments, in brief. None if they cannot be listed.
pub fn raw_history<'a>(seen: &'a Seen, live: &Live) -> Step<Option<&'a [Value]>> {
    Ok(seen.look_up(Api::ListServiceDeployments, live.address())?.map(|listed| listed["serviceDeployments"].items()))
}

pub fn history(seen: &Seen, live: &Live) -> Step<Vec<RolloutRecord>> {
    Ok(raw_history(seen, live)?.into_iter().flatten().filter_map(RolloutRecord::from_reply).collect())
}

/// Whether asking for the history again is pointless. A read that lags may show none, or not even the service.
pub fn is_history_barred(seen: &Seen, live: &Live) -> Step<bool> {
    let reply = seen.look(Need::Optional, Api::ListServiceDeployments, live.address())?;
    Ok(reply.is_err_and(|error| !error.is_transient() && !error.means_service_is_gone()))
}

/// ECS's record of a deployment: status, reason, stage, hooks and alarms.
pub fn raw_rollout<'a>(seen: &'a Seen, live: &Live, id: &str) -> Step<Option<&'a Value>> {
    let is_it = |record: &&Value| RolloutRecord::from_reply(record).and_then(|it| it.id()).as_deref() == Some(id);
    let describe = |arn: &Value| -> Step<Option<&'a Value>> {
        let reply = seen.look_up(Api::DescribeServiceDeployments, json!({ "serviceDeploymentArns": [arn] }))?;
        Ok(reply.map(|reply| &reply["serviceDeployments"][0]).filter(is_it))
    };
    // The current record is another deployment's just after one starts, and while ECS rolls back.
    let current = &live.raw()["currentServiceDeployment"];
    if current.is_string()
        && let Some(record) = describe(current)?
    {
        return Ok(Some(record));
    }
    let Some(brief) = raw_history(seen, live)?.into_iter().flatten().find(is_it) else { return Ok(None) };
    Ok(describe(&brief["serviceDeploymentArn"])?.or(Some(brief)))
}

pub fn rollout(seen: &Seen, live: &Live, id: &str) -> Step<Option<RolloutRecord>> {
    Ok(raw_rollout(seen, live, id)?.and_then(RolloutRecord::from_reply))
}

/// The ARN of the service revision that a deployment was started from. ECS keeps it after the deployment has gone.
pub fn revision_arn(live: &Live, deployment: &str) -> Option<String> {
    let (prefix, number) = (ServiceArn::parse(live.arn())?.prefix, deployment.strip_prefix("ecs-svc/")?);
    Some(format!("{prefix}:service-revision/{}/{}/{number}", live.cluster(), live.name()))
}

/// Null if ECS does not know the revision, or does not show it yet.
pub fn revision<'a>(seen: &'a Seen, arn: &str) -> Step<&'a Value> {
    let reply = seen.look(Need::Patient, Api::DescribeServiceRevisions, json!({ "serviceRevisionArns": [arn] }))??;
    Ok(&reply["serviceRevisions"][0])
}

/// The primary deployment's service revision, by its ARN. Services older than revisions have none.
pub fn current_revision(seen: &Seen, live: &Live) -> Step<Option<String>> {
    let current = live.raw()["currentServiceRevisions"].items().iter().map(|revision| revision["arn"].text());
    let primary = live.primary().map_or("", |primary| primary.id());
    Ok(match current.clone().find(|arn| deployment_id(arn) == primary).or(current.clone().next()) {
        Some(arn) => Some(arn.into()),
        // The history may lag, so it only says that the service has revisions.
        None => history(seen, live)?
            .first()
            .and_then(|latest| revision_arn(live, primary).or_else(|| latest.revision().map(String::from))),
    })
}

pub fn with_revision(seen: &Seen, live: &Live) -> Step<Live> {
    let Some(arn) = current_revision(seen, live)? else { return Ok(live.clone()) };
    Ok(live.clone().with_revision(revision(seen, &arn)?.clone()))
}

/// The look at a task definition that every step makes, so that one reply serves all.
pub fn description(name: &str) -> Call {
    Call::new(Api::DescribeTaskDefinition, json!({ "taskDefinition": name, "include": ["TAGS"] }))
}

/// Says so if the family that the template rests on has a later revision than the service runs.
pub fn moved_family(seen: &Seen, previous: &Properties, desired: &Properties, live: &Live) -> Step<Option<String>> {
    let Some(family) = resting_family(previous, desired) else { return Ok(None) };
    let reply = seen.look(Need::Brief, Api::DescribeTaskDefinition, json!({ "taskDefinition": family }))?.ok();
    let latest = reply.and_then(|reply| reply["taskDefinition"]["taskDefinitionArn"].some_text()).map(name_of);
    let runs = live.get("TaskDefinition").text();
    Ok(latest.filter(|latest| *latest != runs).map(|latest| {
        format!(
            "TaskDefinition is unchanged, so the service stays on {runs}, although the family's latest revision is \
             {latest}. Name that revision to deploy it."
        )
    }))
}

pub fn deployment_look(id: &str) -> Look {
    Look { call: Call::new(Api::GetDeployment, json!({ "deploymentId": id })), need: Need::Once }
}

/// A deployment that AWS has named exists, whatever a read that lags says.
pub fn deployment(seen: &Seen, id: &str) -> Step<Deployment> {
    let Look { call, need } = deployment_look(id);
    match seen.look(need, call.api, call.input)? {
        Err(error) if error.code == "DeploymentDoesNotExistException" => Err(Halt::Trouble(error.clone())),
        reply => Ok(Deployment::from_reply(&reply?["deploymentInfo"])),
    }
}

/// The ECS side of a CodeDeploy deployment. None before it has started, or if out of reach.
pub fn raw_target<'a>(seen: &'a Seen, id: &str, place: &Place) -> Step<Option<&'a Value>> {
    let input = json!({ "deploymentId": id, "targetId": format!("{}:{}", place.cluster, place.name) });
    Ok(seen.look_up(Api::GetDeploymentTarget, input)?.map(|reply| &reply["deploymentTarget"]["ecsTarget"]))
}

pub fn target(seen: &Seen, id: &str, place: &Place) -> Step<Option<Target>> {
    Ok(raw_target(seen, id, place)?.and_then(Target::from_reply))
}

/// For a look that only adds detail: AWS's refusal, or its trouble, reads as nothing.
pub fn optional<T>(look: Step<T>) -> Step<Option<T>> {
    match look {
        Err(Halt::Fail(_) | Halt::Trouble(_)) => Ok(None),
        other => other.map(Some),
    }
}

/// For a look that is worth waiting for, but may be denied.
pub fn unless_refused<T>(look: Step<T>) -> Step<Option<T>> {
    match look {
        Err(Halt::Fail(_)) => Ok(None),
        other => other.map(Some),
    }
}
