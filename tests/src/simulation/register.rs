//! Which values a field may have at a moment, given who was entitled to write it.
//!
//! Each kept update and each write by somebody else is a claim that takes effect at some point in an
//! interval. A value is legal unless a later claim certainly replaced it. An update that was rolled
//! back leaves no claim, so the whole service must look as if it had never been sent.

use super::field::Field;
use super::history::{History, Kind, Operation, deployment_in};
use super::images::revision_in;
use crate::fixtures::primary_of;
use crate::stack::appspec;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;

/// The rollback that ECS or CodeDeploy runs after a stop is nobody's call, and ends within this long.
pub const UNWINDING: Seconds = 30.0;

pub struct Claim {
    pub value: Value,
    pub from: Seconds,
    /// By when it has certainly taken effect; infinity if it may never have.
    by: Seconds,
    /// After when it certainly writes no more.
    pub until: Seconds,
}

/// The claims that stand at a moment. `pending` is an update that has been answered but not rolled back yet.
pub fn standing(history: &History, field: Field, at: Seconds, pending: Option<usize>) -> Vec<Claim> {
    let ours = history.operations.iter().enumerate().filter_map(|(index, operation)| {
        let kept = !history.is_rolled_back(index) || pending == Some(index);
        let updates = operation.kind == Kind::Update && kept && !operation.replaces() && operation.concerns(field);
        (operation.kind == Kind::Create || updates).then(|| own_claims(history, operation, field))
    });
    let ours = ours.flatten();
    let mut claims: Vec<Claim> = others(history, field).chain(ours).chain(left_to_finish(history, field)).collect();
    claims.retain(|claim| claim.from <= at);
    let spans: Vec<_> = claims.iter().map(|claim| (claim.from, claim.by)).collect();
    claims.retain(|claim| !spans.iter().any(|&(from, by)| from > claim.until && by <= at));
    // An AppSpec has no place for ECS's own blue/green settings, so CodeDeploy's task set lacks them.
    let has_shifted = |call: &Call| {
        let deployment = deployment_in(call).and_then(|id| history.deployments.get(id));
        call.api == "CreateDeployment" && call.at < at && deployment.is_some_and(|it| it.shifted.is_some())
    };
    let is_redeployed = || history.writes.iter().any(has_shifted);
    if field == Field("LoadBalancers") && is_redeployed() {
        let without = |claim: &Claim| {
            let mut value = claim.value.clone();
            value.get_mut(0)?.as_object_mut()?.remove("advancedconfiguration")?;
            Some(Claim { value, ..*claim })
        };
        claims.extend(claims.iter().filter_map(without).collect::<Vec<_>>());
    }
    claims
}

/// What a CodeDeploy deployment shipped after its update's rollback. That it was left running is the finding.
fn left_to_finish(history: &History, field: Field) -> impl Iterator<Item = Claim> {
    let pairs = history.operations.windows(2).filter(|pair| pair[1].kind == Kind::Rollback);
    pairs.filter(move |pair| field.starts_tasks() && pair[0].touched.contains(&field)).filter_map(move |pair| {
        let (update, from) = (&pair[0], pair[1].answer.ended);
        let started = history.started_by(&update.answer.request);
        let is_left =
            |id: &&str| id.starts_with("d-") && pair[1].deployments.get(*id).is_some_and(|it| it.is_running());
        let (call, id) = started.iter().find(|(_, id)| is_left(id))?;
        let left = history.deployments.get(*id)?;
        let until = left.ended.filter(|_| left.succeeded && left.shifted > Some(from))?;
        let is_derived = field == Field::TASK_DEFINITION && update.keeps_images();
        let value = if is_derived { revision_in(call).into() } else { field.declared(&update.properties) };
        Some(Claim { value, from, by: Seconds::INFINITY, until })
    })
}

/// What the autoscaler, the pipeline and people wrote.
pub fn others(history: &History, field: Field) -> impl Iterator<Item = Claim> {
    let by_hand = history.hand_edits.iter().filter(move |edit| edit.field == field);
    let by_hand = by_hand.map(|edit| Claim { value: edit.value.clone(), from: edit.at, by: edit.by, until: edit.at });
    history.writes.iter().filter_map(move |call| rival_claim(history, field, call)).chain(by_hand)
}

/// With `KeepLiveImages`, any revision with the template's settings will do. Its image has a check of its own.
fn own_claims(history: &History, operation: &Operation, field: Field) -> Vec<Claim> {
    let claim = own_claim(operation, field);
    if field != Field::TASK_DEFINITION || !operation.keeps_images() {
        return vec![claim];
    }
    let deployed = history.started_by(&operation.answer.request).into_iter().map(|(call, _)| revision_in(call));
    let found = [primary_of(&operation.service_before), primary_of(&operation.service)];
    let revisions = deployed.chain(found.map(|fleet| fleet["taskDefinition"].text().into()));
    let fit = revisions.filter(|revision| history.fulfils(operation, revision));
    let claims: Vec<_> = fit.map(|revision| Claim { value: revision.into(), ..claim }).collect();
    if claims.is_empty() { vec![claim] } else { claims }
}

/// ECS's side effects, and the untouched members of a block, are taken as they came out.
fn own_claim(operation: &Operation, field: Field) -> Claim {
    let [old, new] = [&operation.previous, &operation.properties].map(|side| field.declared(side));
    let live = &operation.snapshot[&field];
    // Under EXTERNAL, a deleted line about tasks is left to that controller.
    let is_external = operation.properties["DeploymentController"]["Type"] == "EXTERNAL";
    let is_handed_over = is_external && field.starts_tasks() && new.is_null();
    let as_live = is_handed_over || !operation.touched.contains(&field) || field.shows(&old, &new, live);
    let (from, by) = (operation.answer.began, operation.answer.ended);
    Claim { value: if as_live { live.clone() } else { new }, from, by, until: by }
}

fn rival_claim(history: &History, field: Field, call: &Call) -> Option<Claim> {
    let deployed = |name: &str| appspec(&call.input)["Resources"][0]["TargetService"]["Properties"][name].take();
    let copied = [Field::CAPACITY, Field::LAUNCH_TYPE, Field("LoadBalancers"), Field("PlatformVersion")];
    let value = match (call.caller.as_str(), field) {
        ("autoscaler", Field::COUNT) => field.plain(&call.input["desiredCount"]),
        ("pipeline", Field::TASK_DEFINITION) if call.api == "UpdateService" => call.input["taskDefinition"].clone(),
        ("pipeline", Field::TASK_DEFINITION) => deployed("TaskDefinition"),
        // A pipeline's AppSpec names these too, as they were when it was written.
        ("pipeline", _) if call.api == "CreateDeployment" && copied.contains(&field) => match field.0 {
            "LaunchType" => deployed(Field::CAPACITY.0).is_null().then_some("FARGATE").into(),
            "LoadBalancers" => {
                let mut balancers = crate::fixtures::balancer(0);
                balancers[0]["ContainerPort"] = deployed("LoadBalancerInfo")["ContainerPort"].take();
                field.plain(&balancers)
            }
            name => field.plain(&deployed(name)),
        },
        _ => return None,
    };
    // Copied from the live service with nothing ahead of it in the queue, a value is no claim of its own.
    if copied.contains(&field) && field != Field("PlatformVersion") && !was_queued(history, call) {
        return None;
    }
    let deployment = deployment_in(call).and_then(|id| history.deployments.get(id));
    let ended = deployment.and_then(|deployment| deployment.ended).unwrap_or(call.at);
    let overtaken = field != Field::COUNT && !deployment.is_some_and(|deployment| deployment.succeeded);
    Some(Claim {
        value,
        from: call.at,
        by: if overtaken || copied.contains(&field) { Seconds::INFINITY } else { ended },
        until: if call.api == "CreateDeployment" { ended } else { call.at },
    })
}

fn was_queued(history: &History, call: &Call) -> bool {
    let earlier = history.writes.iter().filter(|earlier| earlier.at < call.at);
    if earlier.clone().any(|earlier| earlier.api == "StopDeployment" && call.at - earlier.at < UNWINDING) {
        return true;
    }
    let mut ends = earlier.filter_map(|earlier| history.deployments.get(deployment_in(earlier)?));
    ends.any(|deployment| deployment.ended.is_none_or(|ended| ended > call.at))
}
