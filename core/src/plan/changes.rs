//! Which properties an update touches, and what each is to become.

use super::outcome::{Change, Fate};
use super::situation::Situation;
use crate::arn::is_bare_family;
use crate::digest::digest;
use crate::json::JsonExt;
use crate::model::Controller;
use crate::policy::{ROWS, Removal, Route, Row, Source, rows_of};
use crate::properties::Properties;
use crate::view::Live;
use serde_json::Value;

const ALTERNATE: &str = "AdvancedConfiguration.AlternateTargetGroupArn";

/// The rows whose meaning differs between two templates.
pub fn touched<'a>(previous: &'a Properties, desired: &'a Properties) -> impl Iterator<Item = &'static Row> + 'a {
    rows_of(desired.kind()).iter().filter(|row| previous.meaning().get(row.path) != desired.meaning().get(row.path))
}

/// Names a template change. It is taken from the spellings, which no upgrade of ours alters.
pub fn edit_digest(previous: &Properties, desired: &Properties) -> String {
    let edited = rows_of(desired.kind()).iter().filter(|row| previous.get(row.path) != desired.get(row.path));
    let mut parts: Vec<_> =
        edited.map(|row| format!("{}{}>{}", row.code, previous.get(row.path), desired.get(row.path))).collect();
    parts.sort();
    digest(&parts.iter().map(String::as_str).collect::<Vec<_>>(), 10)
}

/// The rows that the template sets and the live service has otherwise.
pub fn differences<'a>(properties: &'a Properties, live: &'a Live) -> impl Iterator<Item = &'static Row> + 'a {
    ROWS.iter().filter(|row| row.source != Source::Nowhere && row.path != "Tags").filter(|row| {
        let wanted = properties.meaning().get(row.path);
        !wanted.is_null() && !reads_back_as(row, wanted, live.get(row.path))
    })
}

/// Whether the service shows all that an update asks for in the chosen rows, as far as it can show it.
pub fn has_landed(previous: &Properties, desired: &Properties, live: &Live, chosen: fn(&Row) -> bool) -> bool {
    let owned = |row: &&Row| !desired.is_shared(row.path);
    touched(previous, desired).filter(|row| row.is_described()).filter(owned).filter(|row| chosen(row)).all(|row| {
        let (old, new, now) = (previous.meaning().get(row.path), desired.meaning().get(row.path), live.get(row.path));
        (new.is_null() && row.removal == Removal::Keep)
            || reads_back_as(row, &overlay(row, old, new, now), now)
            // ECS may respell what it fills in, so that neither matches.
            || (row.filled_in && !reads_back_as(row, old, now))
    })
}

/// Whether `live` is what ECS may show after being given `wanted`.
pub(super) fn reads_back_as(row: &Row, wanted: &Value, live: &Value) -> bool {
    match row.path {
        "PlatformVersion" => wanted == "LATEST" || wanted == live,
        "TaskDefinition" if is_bare_family(wanted.text()) => live.text().split(':').next() == wanted.as_str(),
        _ if row.filled_in => contains(live, wanted),
        _ => wanted == live,
    }
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(name, member)| contains(&whole[name], member))
        }
        (Value::Array(all), Value::Array(items)) => {
            all.len() == items.len() && items.iter().all(|item| all.iter().any(|other| contains(other, item)))
        }
        _ => whole == part,
    }
}

pub(super) fn forward(situation: &Situation, notes: &mut Vec<String>) -> Vec<Change> {
    let Situation { previous, desired, live, .. } = situation;
    let rows = touched(previous, desired).filter(|row| row.path != "Tags");
    rows.map(|row| {
        let (old, new, now) = (previous.meaning().get(row.path), desired.meaning().get(row.path), live.get(row.path));
        let target = match row.path {
            "TaskDefinition" => situation.revision_of(new),
            _ => overlay(row, old, new, now),
        };
        // A launch type that takes a strategy's place is asked for, not handed over.
        let gives_way = row.path == "CapacityProviderStrategy" && !desired.get("LaunchType").is_blank();
        let handed_over = desired.controller() == Controller::External
            && (row.shapes_tasks() || row.path == "LaunchType")
            && desired.get(row.path).is_blank()
            && !gives_way
            && matches!(row.source, Source::TaskSet | Source::Capacity);
        let fate = if row.route(Controller::Ecs) == Route::Handler {
            Fate::Implied
        } else if desired.is_externally_managed(row.path) {
            notes.push(format!("{} is externally managed, so the template's new value is not applied.", row.path));
            Fate::ExternallyManaged
        } else if new.is_null() && row.removal == Removal::Keep {
            Fate::LeftAlone
        } else if handed_over {
            notes.push(format!("{} stays as it is: task sets belong to the EXTERNAL controller.", row.path));
            Fate::LeftAlone
        } else if *now == target || now == new || has_left_its_pin(row, old, new, now) {
            Fate::AlreadyLive
        } else {
            Fate::Write
        };
        Change { row, old: old.clone(), new: new.clone(), live: now.clone(), target, route: Route::Handler, fate }
    })
    .collect()
}

/// A task set shows the version that LATEST stood for, so one past the old pin counts as LATEST.
fn has_left_its_pin(row: &Row, old: &Value, new: &Value, live: &Value) -> bool {
    row.path == "PlatformVersion" && new == "LATEST" && live.text() > old.text()
}

/// The live value with the step from `old` to `new` applied. ECS replaces these three blocks
/// whole, so sending `new` would undo what others changed in the parts that nobody touched.
pub(super) fn overlay(row: &Row, old: &Value, new: &Value, live: &Value) -> Value {
    let all = [old, new, live];
    match row.path {
        "NetworkConfiguration" => merge(old, new, live),
        "DeploymentConfiguration.DeploymentCircuitBreaker" if all.iter().all(|breaker| breaker["Enable"] == true) => {
            merge(old, new, live)
        }
        "LoadBalancers" if all.iter().all(|list| list.items().len() == 1) => {
            let mut balancer = merge(&old[0], &new[0], &live[0]);
            // After a swap, the template's alternate is the group in use, so the roles trade places.
            let in_use = &live[0]["TargetGroupArn"];
            if in_use.is_string() && in_use == new[0].at(ALTERNATE) && *in_use != old[0]["TargetGroupArn"] {
                balancer["TargetGroupArn"] = in_use.clone();
            }
            if balancer.at(ALTERNATE).is_string() && balancer["TargetGroupArn"] == *new[0].at(ALTERNATE) {
                balancer.put(ALTERNATE, new[0]["TargetGroupArn"].clone());
            } else if balancer.at(ALTERNATE).is_string() && *balancer.at(ALTERNATE) == balancer["TargetGroupArn"] {
                balancer.put(ALTERNATE, new[0].at(ALTERNATE).clone());
            }
            vec![balancer].into()
        }
        "LoadBalancers" => {
            let mut balancers: Vec<_> = new.items().iter().map(|item| swapped(item, old, new, live).clone()).collect();
            balancers.sort_by_cached_key(Value::to_string);
            balancers.into()
        }
        _ => new.clone(),
    }
}

/// The live entry that has beyond doubt taken an untouched load balancer's place, or else that one itself.
fn swapped<'a>(balancer: &'a Value, old: &'a Value, new: &Value, live: &'a Value) -> &'a Value {
    let on_its_port_and_not_in = |list: &'a Value, other: &Value| -> Vec<&'a Value> {
        let same_port =
            |item: &Value| ["ContainerName", "ContainerPort"].iter().all(|name| item[name] == balancer[name]);
        list.items().iter().filter(|item| same_port(item) && !other.items().contains(item)).collect()
    };
    let (gone, mut arrived) = (on_its_port_and_not_in(old, live), on_its_port_and_not_in(live, old));
    if gone.len() > 1 {
        arrived.retain(|item| item["TargetGroupArn"] == *balancer.at(ALTERNATE));
    }
    match arrived[..] {
        [stand_in] if gone.contains(&balancer) && !new.items().contains(stand_in) => stand_in,
        _ => balancer,
    }
}

fn merge(old: &Value, new: &Value, live: &Value) -> Value {
    if old == new {
        return live.clone();
    }
    let (Some(old_members), Some(new_members), Some(live_members)) =
        (old.as_object(), new.as_object(), live.as_object())
    else {
        return new.clone();
    };
    let names = old_members.keys().chain(new_members.keys()).chain(live_members.keys());
    let merged = names.map(|name| (name.clone(), merge(&old[name], &new[name], &live[name])));
    merged.filter(|(_, value)| !value.is_null()).collect()
}
