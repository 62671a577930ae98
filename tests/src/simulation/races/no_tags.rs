//! A service with no room for our records.

use super::evidence::{asks_for, changes, is_managed, is_repeated, looks, seen_before, suspects, with_its_update};
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{History, Kind, Operation, fields_in, is_substantial, sets};
use crate::simulation::weather::USUAL_LAG;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

/// The service had no room for our tags, so no journal to roll back by, or no receipt to tell a stale view by.
pub fn has_no_tags(history: &History, finding: &Finding) -> bool {
    let users_tags = |service: &Value| {
        service["tags"].items().iter().filter(|it| !it["key"].text().starts_with("ecs-delta:")).count()
    };
    let fullest = |it: &Operation| {
        users_tags(&it.service_before).max(users_tags(&it.service)).max(it.properties["Tags"].items().len())
    };
    let is_stale =
        |it: &Operation| history.attempts_of(it).any(|it| it.fault.lag().tags.max(it.fault.lag().rest) > USUAL_LAG);
    let is_filled_by_a_journal = |it: &Operation| {
        let tags = it.service["tags"].items();
        tags.len() >= 50 && tags.iter().all(|tag| tag["key"] != "ecs-delta:receipt")
    };
    let lacks_records = |it: &Operation| {
        fullest(it) >= 49 || (fullest(it) >= 47 && history.is_hostile() && is_stale(it)) || is_filled_by_a_journal(it)
    };
    let operation = &history.operations[finding.index];
    let is_unsure = |it: &Operation| is_repeated(history, it) || history.attempts_of(it).any(|it| !it.is_answered());
    match &finding.problem {
        Problem::Value { field, live, at } => {
            let (suspects, so_far) = (suspects(history, finding, *field), &history.operations[..=finding.index]);
            let is_unrecorded = |(writer, call): (&Operation, &Call)| {
                let is_missed = |it: &Operation| {
                    let mut looks = looks(history, &it.answer.request, None, it.answer.ended);
                    it.answer.began > call.at && looks.any(|look| look.shows(*field) < call.at)
                };
                let is_overlooked = |it: &Operation| (writer.answer.ended..call.at).contains(&it.answer.began);
                (lacks_records(writer) && suspects.iter().any(is_missed))
                    || so_far.iter().any(|it| is_overlooked(it) && lacks_records(it))
            };
            let writes = so_far.iter().flat_map(|it| history.writes_of(it).map(move |call| (it, call)));
            let is_accounted_for = |it: &Operation| {
                let is_named = it.answer.message.contains(&format!("{} stays as it is", field.0));
                let went_by_templates = is_named || !it.touched.contains(field) || asks_for(history, it, *field, live);
                is_repeated(history, it) || (it.kind == Kind::Rollback && went_by_templates)
            };
            (suspects.iter().any(lacks_records) && suspects.iter().any(is_accounted_for))
                || writes.filter(|(_, call)| changes(call, *field) && call.at <= *at).any(is_unrecorded)
        }
        Problem::Duplicate(call) => {
            let since = &history.operations[finding.index.saturating_sub(1)..];
            (is_unsure(operation) || deployed_on_an_old_view(history, finding.index))
                && since.iter().filter(|it| it.answer.began < call.at).any(lacks_records)
        }
        Problem::Untouched(call) if fields_in(call).into_iter().any(|field| is_managed(operation, field)) => false,
        Problem::Premature(_) if operation.defect.is_some() => false,
        Problem::Untouched(_) | Problem::LeftRunning(_) | Problem::OtherService(_) | Problem::Premature(_) => {
            let pair = with_its_update(history, finding.index);
            pair.iter().any(lacks_records) && (pair.len() == 2 || is_unsure(operation))
        }
        Problem::Stray(_) => history.operations[..=finding.index].iter().rev().take(2).any(lacks_records),
        Problem::Needless(message) if times_out_at_a_default_pace(history, finding, message) => {
            fullest(&history.operations[finding.index]) >= 47
        }
        // A second delivery or a retry takes the first one's deployment for a stranger's.
        Problem::Needless(_) | Problem::CauseNotNamed(_) => {
            lacks_records(operation)
                && with_its_update(history, finding.index).iter().any(|it| is_repeated(history, it))
        }
        // A late delivery finds no record of the operations that came after it.
        Problem::Straggled(call) | Problem::Foreign(call) if call.api != "DeleteService" => {
            let mut since = history.operations[finding.index..].iter().filter(|it| it.answer.began < call.at);
            call.at > operation.answer.ended && since.any(lacks_records)
        }
        _ => false,
    }
}

/// Its first deployment rested on a look from before the last write of the operation that it follows.
fn deployed_on_an_old_view(history: &History, index: usize) -> bool {
    let [.., earlier, operation] = &history.operations[..=index] else { return false };
    let first = history.started_by(&operation.answer.request).into_iter().next();
    let seen = first.and_then(|(call, _)| seen_before(history, call, Field::TASK_DEFINITION));
    seen.is_some_and(|seen| history.writes_of(earlier).any(|call| is_substantial(call) && seen < call.at))
}

/// A rollback ran out of time, with no record of the pace that its strategy had had.
fn times_out_at_a_default_pace(history: &History, finding: &Finding, message: &str) -> bool {
    let paces = ["DeploymentConfiguration.LinearConfiguration", "DeploymentConfiguration.CanaryConfiguration"];
    let rollback = &history.operations[finding.index];
    let omits_pace = |call: &Call| {
        let config = &call.input["deploymentConfiguration"];
        ["LINEAR", "CANARY"].contains(&config["strategy"].text()) && !paces.iter().any(|pace| sets(call, Field(pace)))
    };
    rollback.kind == Kind::Rollback
        && ["Timed out", "Gave up"].iter().any(|words| message.contains(words))
        && history.writes_of(rollback).any(omits_pace)
}
