//! Whose a service is: what adoption writes, and what is refused because it is another's.

use super::outcome::Plan;
use super::tags::merged_tags;
use crate::arn::name_of;
use crate::failure::{Code, Failure};
use crate::model::Tags;
use crate::properties::Properties;
use crate::records::{self, Owner, Resource};
use crate::view::{Live, Tagged};

fn refusal(code: Code, cause: &str, way_out: &str) -> Failure {
    Failure { code, ..Failure::refusal("AdoptExisting", cause, way_out) }
}

pub fn nothing_to_adopt(desired: &Properties, name: &str) -> Failure {
    let cause = format!("there is no ACTIVE service {name} in the cluster {}", name_of(desired.cluster()));
    refusal(Code::NotFound, &cause, "Check ServiceName and Cluster, or remove AdoptExisting to create it")
}

pub fn adoption_tags(
    desired: &Properties,
    live: &Live,
    resource: &Resource,
    stack_tags: &Tags,
) -> Result<Tags, Failure> {
    tags_to_adopt(desired, live, resource, stack_tags)
}

/// The tags that it lacks: the template's, the stack's, and the mark of `resource`.
pub fn tags_to_adopt(
    desired: &Properties,
    live: &impl Tagged,
    resource: &Resource,
    stack_tags: &Tags,
) -> Result<Tags, Failure> {
    let (name, existing) = (live.name(), live.tags());
    let owner = Owner::from_tags(&existing).unwrap_or_default();
    if owner.is_another_than(resource) {
        let way_out = format!("If that resource is gone, remove the tag {}", Owner::KEY);
        return Err(refusal(Code::AlreadyExists, &format!("{name} belongs to {}", owner.label), &way_out));
    }
    if !live.is_taggable() {
        let cause = format!("{name} has a short ARN, so it cannot be tagged as adopted");
        return Err(refusal(Code::InvalidRequest, &cause, "Move it to the long ARN format first"));
    }
    let mut tags = merged_tags(stack_tags, desired);
    tags.extend(owner.declaring(resource, desired, stack_tags).to_tags());
    tags.retain(|key, value| existing.get(key) != Some(value));
    if !records::fits(&existing, &tags) {
        let cause = format!("{name} has no room for the tag that marks it as adopted");
        return Err(refusal(Code::InvalidRequest, &cause, "Remove one of its tags"));
    }
    Ok(tags)
}

/// Refuses to change a service that another resource has taken over.
pub fn check_owner(live: &Live, plan: &Plan, resource: &Resource) -> Result<(), Failure> {
    if plan.writes.is_empty() && plan.replacement.is_none() { Ok(()) } else { check_not_anothers(live, resource) }
}

pub fn check_not_anothers(live: &impl Tagged, resource: &Resource) -> Result<(), Failure> {
    let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
    if owner.is_another_than(resource) {
        let way_out = format!("If that resource is gone, remove the tag {} and try again", Owner::KEY);
        let cause = format!("{} belongs to {}", live.name(), owner.label);
        return Err(Failure::refusal(live.kind().arn_attribute(), &cause, &way_out));
    }
    Ok(())
}
