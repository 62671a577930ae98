//! What changed in a task definition, by container and variable name.

use super::report::TaskChange;
use super::wording::{differences_between, show};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

const CONTAINERS: &str = "ContainerDefinitions";
/// A container's lists of named things: what to call one, and the member that has its value.
const NAMED: [(&str, &str, &str); 2] = [("Environment", "variable", "Value"), ("Secrets", "secret", "ValueFrom")];

/// Both are a task definition's evaluated properties.
pub fn changes(old: &Value, new: &Value) -> Vec<TaskChange> {
    let mut changes = Vec::new();
    let containers = by_name(&old[CONTAINERS]).zip(by_name(&new[CONTAINERS]));
    for (name, old, new) in containers.iter().flat_map(paired) {
        if old.is_null() || new.is_null() {
            let image = |it: &Value| (!it.is_null()).then(|| show(&it["Image"]));
            let setting = "container".into();
            changes.push(TaskChange { container: Some(name.into()), setting, old: image(old), new: image(new) });
        } else if old != new {
            changes.extend(compare(Some(name), &settings(old), &settings(new), |_| true));
        }
    }
    changes.extend(compare(None, old, new, |name| name != "Tags" && (name != CONTAINERS || containers.is_none())));
    changes
}

type Named<'a> = Vec<(&'a str, &'a Value)>;

/// None for a list that is not known, or whose names do not tell its items apart.
fn by_name(list: &Value) -> Option<Named<'_>> {
    let named: Named = list.items().iter().map(|it| Some((it["Name"].as_str()?, it))).collect::<Option<_>>()?;
    let names: BTreeSet<_> = named.iter().map(|(name, _)| name).collect();
    (names.len() == named.len() && (list.is_array() || list.is_null())).then_some(named)
}

/// In the new order, and then those that are gone.
fn paired<'a>((old, new): &(Named<'a>, Named<'a>)) -> Vec<(&'a str, &'a Value, &'a Value)> {
    let find = |side: &Named<'a>, name| side.iter().find(|(own, _)| *own == name).map_or(&Value::Null, |(_, it)| it);
    let gone = old.iter().filter(|(name, _)| find(new, *name).is_null());
    new.iter().chain(gone).map(|(name, _)| (*name, find(old, *name), find(new, *name))).collect()
}

/// A container with each variable and secret as a member of its own.
fn settings(container: &Value) -> Value {
    let mut settings = Map::new();
    for (name, value) in container.as_object().into_iter().flatten() {
        let listed = NAMED.iter().find(|(list, ..)| list == name).and_then(|it| Some((it, by_name(value)?)));
        match listed {
            Some(((_, noun, member), items)) => settings
                .extend(items.into_iter().map(|(name, item)| (format!("{noun} {name}"), item[member].text().into()))),
            None => drop(settings.insert(if name == "Image" { "image".into() } else { name.clone() }, value.clone())),
        }
    }
    settings.into()
}

fn compare(container: Option<&str>, old: &Value, new: &Value, is_wanted: impl Fn(&str) -> bool) -> Vec<TaskChange> {
    let names: BTreeSet<&String> = [old, new].into_iter().flat_map(Value::as_object).flat_map(Map::keys).collect();
    let mut names: Vec<_> = names.into_iter().filter(|name| is_wanted(name)).collect();
    names.sort_by_key(|name| (*name != "image", !name.starts_with("variable ")));
    let leaves = names.into_iter().flat_map(|name| differences_between(name, &old[name], &new[name]));
    let shown = |value: &Value| (!value.is_null()).then(|| show(value));
    let change = |(setting, [old, new]): (String, [&Value; 2])| TaskChange {
        container: container.map(String::from),
        setting,
        old: shown(old),
        new: shown(new),
    };
    leaves.map(change).collect()
}
