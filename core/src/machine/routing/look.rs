//! Looks at a listener or a rule.

use crate::aws::{Api, Call, ErrorKind};
use crate::json::JsonExt;
use crate::machine::fence::is_gone;
use crate::machine::pacing::{self, PATIENCE};
use crate::machine::scene::Scene;
use crate::model::ResourceKind;
use crate::plan::routing::{ATTRIBUTES, PRIORITY, describe_call, describe_one_call, probe_call};
use crate::seen::{Look, Need, Sight, Step, wait};
use crate::time::Seconds;
use crate::view::{Router, Tagged};
use serde_json::{Value, json};

/// None if the read does not show the listener or rule.
fn read<'a>(scene: &Scene<'a>, call: Call) -> Step<Option<&'a Value>> {
    match scene.seen.look(Need::Once, call.api, call.input)? {
        Err(error) if error.means_listener_or_rule_is_gone() => Ok(None),
        reply => Ok(Some(reply?)),
    }
}

/// With its tags. None if a read does not show it, which may be from before it was made.
pub fn shown(scene: &Scene, arn: &str) -> Step<Option<Sight<Router>>> {
    let kind = scene.request.desired.kind();
    let described = describe_one_call(kind, arn);
    let tagged = Call::new(Api::DescribeTags, json!({ "ResourceArns": [arn] }));
    scene.seen.gather([&described, &tagged].map(|call| Look { call: call.clone(), need: Need::Once }))?;
    let router = read(scene, described)?.and_then(|reply| Router::all_in(kind, reply).next());
    let live = router.zip(read(scene, tagged)?).map(|(router, tags)| router.with_tags(tags));
    Ok(live.map(|live| Sight { tags_as_read: live.tags(), live, read_at: scene.now, is_current: false }))
}

/// None only once a write has shown that it is gone, or for the id of a Create that made nothing.
pub fn existing(scene: &Scene, arn: &str) -> Step<Option<Sight<Router>>> {
    if ResourceKind::of_arn(arn).is_none() {
        return Ok(None);
    }
    match shown(scene, arn)? {
        None if !is_gone(scene, arn)? => not_shown_yet(scene),
        sight => Ok(sight),
    }
}

pub fn not_shown_yet<T>(scene: &Scene) -> Step<T> {
    let note = format!("Waiting for Elastic Load Balancing to show the {}.", scene.request.desired.kind().noun());
    wait(pacing::again(scene.now - scene.started), note)
}

/// A TLS listener has none, and AWS refuses to describe them (terraform-provider-aws, listener.go).
pub fn with_attributes(scene: &Scene, live: &Router) -> Step<Router> {
    match scene.seen.look(Need::Once, Api::DescribeListenerAttributes, json!({ "ListenerArn": live.arn() }))? {
        Err(error) if error.means_listener_or_rule_is_gone() => not_shown_yet(scene),
        Err(error) if error.kind == ErrorKind::Refused => Ok(live.clone()),
        reply => Ok(live.with(ATTRIBUTES, &reply?["Attributes"])),
    }
}

/// The first thing that `pick` finds on a listing's pages.
fn search<T>(scene: &Scene, mut call: Call, pick: impl Fn(&Value) -> Option<T>) -> Step<Option<T>> {
    while let Some(page) = read(scene, call.clone())? {
        match (pick(page), page["NextMarker"].some_text()) {
            (None, Some(marker)) if call.input["Marker"] != marker => call.input["Marker"] = marker.into(),
            (found, _) => return Ok(found),
        }
    }
    Ok(None)
}

/// The ARN of what holds the template's port or priority.
pub fn occupant(scene: &Scene) -> Step<Option<String>> {
    let (desired, kind) = (&scene.request.desired, scene.request.desired.kind());
    let is_it = |router: &Router| router.settings.get(kind.slot()) == desired.get(kind.slot());
    let listing = describe_call(kind, json!({ kind.parent(): desired.get(kind.parent()) }));
    search(scene, listing, |page| Router::all_in(kind, page).find(is_it).map(|router| router.arn().to_owned()))
}

/// Every listener has one, so a read without it is an old one.
pub fn default_rule(scene: &Scene, listener: &str) -> Step<Option<String>> {
    let pick = |page: &Value| {
        page["Rules"]
            .items()
            .iter()
            .find(|rule| rule["IsDefault"] == true)
            .map(|rule| rule["RuleArn"].text().to_owned())
    };
    match search(scene, describe_call(ResourceKind::Rule, json!({ "ListenerArn": listener })), pick)? {
        None if scene.is_patient(scene.started, PATIENCE) => not_shown_yet(scene),
        found => Ok(found),
    }
}

/// Waits for a view that no write can vouch for to come right. Goes on if it stays as it is.
pub fn be_patient(scene: &Scene, since: &mut Option<Seconds>, path: &str) -> Step {
    let since = *since.get_or_insert(scene.now);
    if scene.is_patient(since, PATIENCE) {
        let note = format!("The live {path} is not the template's. Waiting, in case the read is an old one.");
        return wait(pacing::again(scene.now - since), note);
    }
    Ok(())
}

/// The view in a write's reply, which is never stale. `priority` is the one that a rule should have now.
/// None if AWS refuses a write that changes nothing: no source says that it takes one.
pub fn current(scene: &Scene, live: &Router, priority: &Value) -> Step<Option<Router>> {
    let reply = match scene.seen.send(probe_call(live, priority))? {
        Err(error) if error.kind == ErrorKind::Refused && !error.means_listener_or_rule_is_gone() => return Ok(None),
        reply => reply?,
    };
    let unshown = [ATTRIBUTES, "Transforms"].into_iter();
    let with_unshown = |router| unshown.fold(router, |router: Router, path| router.with(path, live.settings.get(path)));
    Ok(Router::all_in(live.kind(), reply).next().map(with_unshown))
}

/// The priority with which [`current`] changes nothing. An old read could make it put an earlier one back.
pub fn standing_priority(scene: &Scene, live: &Router, declared: &Value, since: &mut Option<Seconds>) -> Step<Value> {
    if live.settings.get(PRIORITY) != declared {
        be_patient(scene, since, PRIORITY)?;
    }
    Ok(live.settings.get(PRIORITY).clone())
}
