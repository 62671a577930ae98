//! Tags change key by key, so that other people's stay.

use super::outcome::{Change, Effect, Fate, Plan, Write};
use super::situation::{Direction, Situation};
use crate::arn::load_balancing_resource;
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::Tags;
use crate::model::tags::{CHARACTERS, is_allowed};
use crate::policy::{self, Route};
use crate::properties::Properties;
use crate::records::{self, Flag, Journal, MAX_TAGS, Owner, Receipt};
use crate::view::Live;
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub(super) fn to_api(tags: &Tags) -> Value {
    tags.iter().map(|(key, value)| json!({ "key": key, "value": value })).collect()
}

/// Tags or attributes, as Elastic Load Balancing takes them.
pub(super) fn to_key_list(entries: &Tags) -> Value {
    entries.iter().map(|(key, value)| json!({ "Key": key, "Value": value })).collect()
}

pub fn tag_call(live: &Live, tags: &Tags) -> Call {
    tag_arn_call(live.arn(), tags)
}

pub fn tag_arn_call(arn: &str, tags: &Tags) -> Call {
    match load_balancing_resource(arn) {
        Some(_) => Call::new(Api::AddTags, json!({ "ResourceArns": [arn], "Tags": to_key_list(tags) })),
        None => Call::new(Api::TagResource, json!({ "resourceArn": arn, "tags": to_api(tags) })),
    }
}

pub fn untag_call(live: &Live, keys: &[String]) -> Call {
    untag_arn_call(live.arn(), keys)
}

pub fn untag_arn_call(arn: &str, keys: &[String]) -> Call {
    match load_balancing_resource(arn) {
        Some(_) => Call::new(Api::RemoveTags, json!({ "ResourceArns": [arn], "TagKeys": keys })),
        None => Call::new(Api::UntagResource, json!({ "resourceArn": arn, "tagKeys": keys })),
    }
}

/// What a TagResource or UntagResource does to a service's tags.
pub fn apply_tags(tags: &mut Tags, call: &Call) {
    tags.extend(call.input["tags"].items().iter().map(|tag| (tag["key"].text().into(), tag["value"].text().into())));
    tags.retain(|key, _| !call.input["tagKeys"].items().iter().any(|removed| removed == key));
}

/// The resource's own tags win over the stack's.
pub fn merged_tags(stack_tags: &Tags, properties: &Properties) -> Tags {
    let all = stack_tags.clone().into_iter().chain(properties.tags());
    all.filter(|(key, _)| !records::is_reserved(key)).collect()
}

pub fn refuses_tags(situation: &Situation) -> bool {
    writes(situation, &mut Plan::default()).is_err()
}

pub(super) fn touched_keys<'a>(old: &'a Tags, new: &'a Tags) -> BTreeSet<&'a String> {
    old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect()
}

/// The tags to set and the keys to remove. A rollback returns to the `saved` values, and leaves what others have changed.
pub(super) fn edits([old, new, now]: [&Tags; 3], saved: Option<&Value>, is_rollback: bool) -> (Tags, Vec<String>) {
    let (mut set, mut removed) = (Tags::new(), Vec::new());
    for key in touched_keys(old, new) {
        let target = saved.and_then(|saved| saved.get(key)).map_or(new.get(key).map(String::as_str), Value::as_str);
        let others = is_rollback && now.get(key) != old.get(key);
        match target {
            _ if others || now.get(key).map(String::as_str) == target => {}
            Some(value) => drop(set.insert(key.clone(), value.into())),
            None => removed.push(key.clone()),
        }
    }
    (set, removed)
}

pub(super) fn writes(situation: &Situation, plan: &mut Plan) -> Result<Vec<Write>, Failure> {
    let Situation { previous, desired, live, stack_tags, .. } = situation;
    let row = policy::row("Tags");
    let (old, new, now) =
        (merged_tags(&stack_tags.previous, previous), merged_tags(&stack_tags.desired, desired), live.tags());
    let saved = match situation.direction {
        Direction::Rollback(Some(journal)) if !journal.has_written(row) => return Ok(Vec::new()),
        Direction::Rollback(Some(journal)) => {
            plan.notes.extend(journal.lost.contains(row.code).then(|| super::undo::from_template(row)));
            journal.was.get(&row.code)
        }
        _ => None,
    };
    let keys = touched_keys(&old, &new);
    let is_rollback = matches!(situation.direction, Direction::Rollback(_));
    let (set, mut removed) = match situation.learnt.applied.contains(row.code) {
        true => Default::default(),
        false => edits([&old, &new, &now], saved, is_rollback),
    };
    let pending = !set.is_empty() || !removed.is_empty();
    if pending && !live.is_taggable() {
        if previous.tags() != desired.tags() && matches!(situation.direction, Direction::Forward) {
            let way_out = "Move the service to the long ARN format, or leave its tags unchanged";
            return Err(Failure::refusal(
                "Tags",
                "ECS cannot tag a service that has an ARN of the old, short format",
                way_out,
            ));
        }
        plan.notes.push("The stack's tags are not applied: the service has a short ARN.".into());
        return Ok(Vec::new());
    }
    if matches!(situation.direction, Direction::Forward) {
        check_stack_tags(&set, desired)?;
    }
    if !keys.is_empty() {
        let touched = |tags: &Tags| keys.iter().map(|&key| (key.clone(), json!(tags.get(key)))).collect::<Value>();
        let fate = if pending { Fate::Write } else { Fate::AlreadyLive };
        plan.changes.push(Change {
            row,
            old: touched(&old),
            new: touched(&new),
            live: touched(&now),
            target: touched(&new),
            route: Route::Tagging,
            fate,
        });
    }
    make_room(&now, &set, &mut removed)?;
    if is_rollback {
        spare_receipt(&now, &set, &mut removed);
    }

    let untag = (!removed.is_empty()).then(|| untag_call(live, &removed));
    let tag = (!set.is_empty()).then(|| tag_call(live, &set));
    Ok(untag
        .into_iter()
        .chain(tag)
        .map(|call| Write { call, effect: Effect::Tags, rows: vec![row], runs: None })
        .collect())
}

/// CloudFormation takes characters in a stack's tags that ECS does not. The template's own have been checked.
pub(super) fn check_stack_tags(tags: &Tags, properties: &Properties) -> Result<(), Failure> {
    let own = properties.tags();
    let mut inherited = tags.iter().filter(|(key, _)| !own.contains_key(*key));
    let Some((key, _)) = inherited.find(|(key, value)| !key.chars().chain(value.chars()).all(is_allowed)) else {
        return Ok(());
    };
    let cause = format!("the stack's tag {key:?} goes on the service too, and ECS takes only {CHARACTERS}");
    Err(Failure::refusal("Tags", &cause, "Change the stack's tag, or give the service its own with that key"))
}

/// The user's tags come before our bookkeeping, except for the mark that keeps an adopted service alive.
pub(super) fn make_room(live: &Tags, set: &Tags, removed: &mut Vec<String>) -> Result<(), Failure> {
    let adopted = Owner::from_tags(live).is_some_and(|owner| owner.adopted);
    let mut expendable = [Journal::ROLLBACK, Flag::KEY, Receipt::KEY, Journal::UPDATE]
        .into_iter()
        .chain((!adopted).then_some(Owner::KEY));
    loop {
        let kept: Tags = live.clone().into_iter().filter(|(key, _)| !removed.contains(key)).collect();
        if records::fits(&kept, set) {
            return Ok(());
        }
        let Some(record) = expendable.next() else {
            let cause =
                format!("with the stack's tags and those that others put on it there would be more than {MAX_TAGS}");
            return Err(Failure::refusal("Tags", &cause, "Remove some"));
        };
        removed.extend(kept.into_keys().filter(|key| key.starts_with(record)));
    }
}

/// A long journal may leave room for the receipt that went before it, which a rollback's retry goes by.
fn spare_receipt(live: &Tags, set: &Tags, removed: &mut Vec<String>) {
    let others: Vec<_> = removed.iter().filter(|key| !key.starts_with(Receipt::KEY)).cloned().collect();
    if records::fits(&live.clone().into_iter().filter(|(key, _)| !others.contains(key)).collect(), set) {
        *removed = others;
    }
}
