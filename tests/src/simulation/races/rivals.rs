//! An ECS deployment of ours that meets somebody else's.

use super::evidence::{seen_before, stood_at};
use crate::fixtures::primary_of;
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{History, Kind, writes_key};
use ecs_delta_handler::clock::MINUTE;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

/// With no word of its own write, an update took for its deployment one of the same revision that somebody
/// else had started, unseen by the look that its journal was noted on.
pub fn is_look_alike(history: &History, finding: &Finding) -> bool {
    let operation = &history.operations[finding.index];
    let update = if operation.kind == Kind::Rollback { &history.operations[finding.index - 1] } else { operation };
    let Some(journal) = history.writes_of(update).find(|call| writes_key(call, "ecs-delta:update")) else {
        return false;
    };
    let seen = seen_before(history, journal, Field::TASK_DEFINITION).unwrap_or(journal.at);
    let mut theirs = ["hand", "pipeline"].into_iter().flat_map(|caller| history.started_by(caller));
    theirs.any(|(call, id)| {
        let is_unseen = call.api == "UpdateService" && call.at > seen.max(journal.at - 2.0 * MINUTE);
        let runs = |service: &Value| primary_of(service)["taskDefinition"].text().to_owned();
        let theirs = runs(&call.output["service"]);
        let is_alike = theirs == runs(&update.service_before) || history.fulfils(update, &theirs);
        is_unseen
            && is_alike
            && match &finding.problem {
                Problem::Premature(_) => {
                    let claims_it = |call: &Call| call.input["tags"].to_string().contains(id);
                    history.started_by(&update.answer.request).is_empty() || history.writes_of(update).any(claims_it)
                }
                Problem::Foreign(stop) => history.stops(stop, id),
                _ => false,
            }
    })
}

/// The update superseded an unfinished deployment, and ECS went back past that to the last one that completed.
pub fn is_fallback(history: &History, finding: &Finding) -> bool {
    let Problem::Value { field, live, .. } = &finding.problem else { return false };
    let superseded_one = |(call, id): (&Call, &str)| {
        let others = call.output["service"]["deployments"].items().iter().filter(|it| it["id"] != id);
        let created = |it: &Value| it["createdAt"].as_f64().unwrap_or_default();
        let Some(replaced) = others.max_by(|a, b| created(a).total_cmp(&created(b))) else { return false };
        let completed = history.deployments.values().filter(|it| it.succeeded).filter_map(|it| it.ended);
        let completed = completed.filter(|ended| *ended <= call.at).fold(0.0, f64::max);
        let mut records = history.operations.iter().map(|it| &it.deployments).chain([&history.deployments]);
        let went_back = records.any(|it| it.get(id).is_some_and(|it| it.going_back))
            || history.writes.iter().any(|stop| history.stops(stop, id));
        went_back && replaced["rolloutState"] == "IN_PROGRESS" && stood_at(history, *field, completed, live)
    };
    // An earlier operation's write may have landed late.
    let since = history.operations[finding.index.saturating_sub(1)].answer.began;
    let started = history.operations[..=finding.index].iter().flat_map(|it| history.started_by(&it.answer.request));
    field.starts_tasks() && started.filter(|(call, _)| call.at >= since).any(superseded_one)
}
