//! Read-only looks at a service and its deployments, for programs that do their own waiting.

use crate::aws::{Api, Aws, AwsError};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::runner::ask;
use ecs_delta_core::observe::{self, Place};
use ecs_delta_core::seen::{Halt, Seen, Step};
use ecs_delta_core::view::Deployment;
pub use ecs_delta_core::view::deployment_id;
use serde_json::{Value, json};

/// The core's answer, its refusal, or the error of the read that stopped it.
pub async fn query<T>(aws: &Aws, mut question: impl FnMut(&Seen) -> Step<T>) -> Result<Result<T, Failure>, AwsError> {
    let with_cause = |seen: &Seen| match question(seen) {
        Err(Halt::Fail(failure)) => Ok(seen.error_behind(&failure).cloned().map_or(Ok(Err(failure)), Err)),
        Err(Halt::Trouble(error)) => Ok(Err(error)),
        answer => answer.map(|answer| Ok(Ok(answer))),
    };
    ask(aws, with_cause).await.unwrap_or_else(|_| unreachable!("a question neither writes nor waits"))
}

/// For a question that has no refusal of its own.
async fn read<T: Default>(aws: &Aws, question: impl FnMut(&Seen) -> Step<T>) -> Result<T, AwsError> {
    Ok(query(aws, question).await?.unwrap_or_default())
}

/// The service, unless it or its cluster is missing or INACTIVE. A DRAINING one is returned.
pub async fn service(aws: &Aws, cluster: &str, name: &str) -> Result<Option<Live>, AwsError> {
    let place = Place { cluster: cluster.into(), name: name.into() };
    read(aws, |seen| Ok(observe::service(seen, &place)?.map(|sight| sight.live.clone()))).await
}

/// Every page of a listing.
pub async fn all_pages(aws: &Aws, api: Api, input: Value, field: &str) -> Result<Vec<Value>, AwsError> {
    read(aws, |seen| Ok(observe::all_pages(seen, api, input.clone(), field)?.into_iter().cloned().collect())).await
}

/// The cluster of a service whose short ARN names none, found by looking in each.
pub async fn cluster_of(aws: &Aws, arn: &str) -> Result<Result<Option<String>, Failure>, AwsError> {
    query(aws, |seen| observe::cluster_of(seen, arn)).await
}

/// The latest service deployments, in brief. Empty if they cannot be listed.
pub async fn history(aws: &Aws, live: &Live) -> Vec<Value> {
    read(aws, |seen| Ok(observe::raw_history(seen, live)?.unwrap_or_default().to_vec())).await.unwrap_or_default()
}

/// ECS's record of a deployment: status, reason, stage, hooks and alarms. Null if out of reach.
pub async fn service_deployment(aws: &Aws, live: &Live, id: &str) -> Value {
    read(aws, |seen| Ok(observe::raw_rollout(seen, live, id)?.cloned())).await.ok().flatten().unwrap_or_default()
}

/// Adds the primary deployment's service revision. Services older than revisions have none.
pub async fn with_revision(aws: &Aws, live: &Live) -> Result<Live, AwsError> {
    Ok(read(aws, |seen| observe::with_revision(seen, live).map(Some)).await?.unwrap_or_else(|| live.clone()))
}

pub async fn deployment(aws: &Aws, id: &str) -> Result<Value, AwsError> {
    Ok(aws.read(Api::GetDeployment, json!({ "deploymentId": id })).await?["deploymentInfo"].take())
}

/// The ECS side of a CodeDeploy deployment: lifecycle events, task sets and traffic. Null before
/// it has started, or if out of reach.
pub async fn deployment_target(aws: &Aws, id: &str, cluster: &str, service: &str) -> Value {
    let place = Place::new(cluster, service);
    read(aws, |seen| Ok(observe::raw_target(seen, id, &place)?.cloned())).await.ok().flatten().unwrap_or_default()
}

/// Whether a CodeDeploy deployment has ended, well or badly.
pub fn is_finished(deployment: &Value) -> bool {
    Deployment::from_reply(deployment).has_ended()
}

/// The replacement task set in a deployment target; null until it exists.
pub fn green(target: &Value) -> &Value {
    target["taskSetsInfo"].items().iter().find(|set| set["taskSetLabel"] == "Green").unwrap_or(&Value::Null)
}
