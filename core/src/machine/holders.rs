//! Asks CloudFormation which resources hold a service, where its tags cannot say: a native resource leaves no
//! mark, and a stack refactor leaves an old one.

use super::scene::Scene;
use crate::aws::Api;
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::plan;
use crate::records::Owner;
use crate::seen::{Halt, Need, Reply, Step, side_by_side};
use crate::view::{Live, Tagged, is_deleted_with_resource};
use serde_json::{Value, json};

/// DescribeStackResources leaves out any more.
const MOST_LISTED: usize = 100;

/// Refuses what a native resource would still delete. Where CloudFormation will not say, it goes on.
pub fn check_adoptable(scene: &Scene, live: &impl Tagged) -> Step {
    let (ids, native_type) = (live.native_ids().into_iter(), live.kind().native_type());
    let replies = side_by_side(ids.map(|id| resources(scene, json!({ "PhysicalResourceId": id }))))?;
    let holders = replies.into_iter().flatten().flat_map(|reply| holders_of(reply, live.arn()));
    for holder in holders.filter(|holder| holder["ResourceType"] == native_type) {
        let (stack, id) = (holder["StackName"].text(), holder["LogicalResourceId"].text());
        let input = json!({ "StackName": holder["StackId"], "TemplateStage": "Processed" });
        let template = answered(scene, Api::GetTemplate, input)?;
        if template.is_ok_and(|reply| is_deleted_with_resource(reply["TemplateBody"].text(), id))
            || is_being_deleted(scene, holder)?
        {
            let cause = format!("{} belongs to the {native_type} {stack}/{id}, which would delete it", live.name());
            let way_out = format!("Deploy DeletionPolicy: Retain on {id} first");
            return Err(
                Failure { code: Code::AlreadyExists, ..Failure::refusal("AdoptExisting", &cause, &way_out) }.into()
            );
        }
    }
    Ok(())
}

/// An update that drops the resource may show a template without it. Its change set, if it has one, still says
/// what becomes of the service.
fn is_being_deleted(scene: &Scene, holder: &Value) -> Step<bool> {
    let stack = answered(scene, Api::DescribeStacks, json!({ "StackName": holder["StackId"] }))?;
    let Some(id) = stack.ok().and_then(|reply| reply["Stacks"][0]["ChangeSetId"].some_text()) else { return Ok(false) };
    let deletes_it = |change: &Value| {
        let change = &change["ResourceChange"];
        change["LogicalResourceId"] == holder["LogicalResourceId"] && change["PolicyAction"] == "Delete"
    };
    let mut input = json!({ "ChangeSetName": id });
    while let Ok(page) = answered(scene, Api::DescribeChangeSet, input.clone())? {
        if page["Changes"].items().iter().any(deletes_it) {
            return Ok(page["ExecutionStatus"] == "EXECUTE_IN_PROGRESS");
        }
        let Some(token) = page["NextToken"].some_text() else { break };
        input["NextToken"] = token.into();
    }
    Ok(false)
}

/// Takes the owner's mark over if CloudFormation shows that the service has moved from there to this resource.
pub fn follow_move(scene: &Scene, live: &Live) -> Step {
    let (request, resource) = (scene.request, &scene.request.resource);
    // CloudFormation refactors no custom resource.
    let owner = Owner::from_tags(&live.tags()).filter(|it| it.is_another_than(resource) && !request.is_custom());
    let Some((owner, old_stack)) = owner.as_ref().and_then(|owner| Some((owner, owner.stack_name()?))) else {
        return Ok(());
    };
    let Ok(here) = resources(scene, json!({ "PhysicalResourceId": request.physical_id }))? else { return Ok(()) };
    let there = match resources(scene, json!({ "StackName": old_stack }))? {
        Ok(reply) if reply["StackResources"].items().len() < MOST_LISTED => reply,
        Err(error) if error.mentions("does not exist") => &Value::Null,
        _ => return Ok(()),
    };
    let is_this = |it: &Value| {
        it["StackId"].as_str() == resource.stack_id.as_deref() && it["LogicalResourceId"] == *resource.logical_id
    };
    let holders: Vec<_> = [here, there].into_iter().flat_map(|reply| holders_of(reply, live.arn())).collect();
    if holders.is_empty() || !holders.into_iter().all(is_this) {
        return Ok(());
    }
    scene.seen.send(plan::tag_call(live, &owner.clone().claimed_by(resource).to_tags()))??;
    Err(Halt::Again)
}

fn resources<'a>(scene: &Scene<'a>, input: Value) -> Step<Reply<'a>> {
    answered(scene, Api::DescribeStackResources, input)
}

/// Trouble is sat out, since going on without the answer may cost the service.
fn answered<'a>(scene: &Scene<'a>, api: Api, input: Value) -> Step<Reply<'a>> {
    match scene.seen.look(Need::Optional, api, input)? {
        Err(error) if error.is_transient() && scene.is_patient(scene.started, super::pacing::HICCUP) => {
            Err(error.into())
        }
        reply => Ok(reply),
    }
}

fn holders_of<'a>(reply: &'a Value, arn: &'a str) -> impl Iterator<Item = &'a Value> {
    reply["StackResources"].items().iter().filter(move |resource| {
        resource["PhysicalResourceId"].text().split('|').next() == Some(arn)
            && !matches!(resource["ResourceStatus"].text(), "DELETE_COMPLETE" | "DELETE_SKIPPED")
    })
}
