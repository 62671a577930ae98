//! The check that no deployment of ours takes back an image that a pipeline has shipped.

use super::checks::Problem;
use super::history::{History, Kind, Operation};
use crate::fixtures::primary_of;
use crate::shared_definition::release_of;
use crate::stack::appspec;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;

/// The revision that a write's deployment runs.
pub fn revision_in(call: &Call) -> String {
    match call.api.as_str() {
        "CreateDeployment" => {
            appspec(&call.input)["Resources"][0]["TargetService"]["Properties"]["TaskDefinition"].text().into()
        }
        _ => primary_of(&call.output["service"])["taskDefinition"].text().into(),
    }
}

/// What was live when a deployment was sent counts, and under CodeDeploy a release that was ahead of it in the queue.
pub fn no_deployment_carries_an_older_image(history: &History, _: usize, operation: &Operation) -> Vec<Problem> {
    let update = if operation.kind == Kind::Rollback { &operation.previous } else { &operation.properties };
    if update["KeepLiveImages"].is_null() {
        return Vec::new();
    }
    let release = |revision: &str| history.definitions.get(revision).and_then(release_of);
    let has_succeeded = |id: &str| history.deployments.get(id).is_some_and(|it| it.succeeded);
    let mut problems = Vec::new();
    for (call, id) in history.started_by(&operation.answer.request) {
        let sent = history.attempts_of(operation).filter(|it| it.api == call.api && it.at <= call.at).last();
        let ahead = history.started_by("pipeline").into_iter().filter(|(theirs, their_id)| {
            let ends_later = history.deployments.get(*their_id).is_some_and(|it| it.ended > Some(call.at));
            id.starts_with("d-") && theirs.at < call.at && ends_later && has_succeeded(their_id) && has_succeeded(id)
        });
        let mut live =
            sent.and_then(|it| it.over.clone()).into_iter().chain(ahead.map(|(theirs, _)| revision_in(theirs)));
        let newer = live.rfind(|live| release(live) > release(&revision_in(call)));
        problems.extend(newer.map(|live| Problem::OlderImage(call.clone().into(), live)));
    }
    problems
}
