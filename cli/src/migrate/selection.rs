//! Which services move, and to which logical ids.

use super::Options;
use super::references::{Moving, NewId};
use crate::blue_green;
use crate::evaluate::Scope;
use crate::evaluate::symbols::has_token;
use crate::template::nested::{join_id, location_property, split_id};
use crate::template::{MIGRATED_SUFFIX, NATIVE_TYPE, as_function, is_native, is_routing, is_service, migrated_id};
use anyhow::{Context, Result, bail, ensure};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

pub struct Selection<'a> {
    pub scope: &'a Scope<'a>,
    /// The stacks that hold a moving service, by path.
    pub stacks: BTreeMap<String, Moving<'a>>,
}

pub fn is_logical_id(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric())
}

impl<'a> Selection<'a> {
    pub fn new(scope: &'a Scope<'a>, options: &Options) -> Result<Self> {
        let renames = renames(scope, options)?;
        let mut stacks = BTreeMap::new();
        for path in chosen(scope, options, &renames)? {
            let (stack, id) = split_id(&path);
            let template = scope.template_of(stack).unwrap_or(scope.template);
            ensure!(
                is_written_out(scope, stack),
                "{}: {}: a loop makes its nested stack, or that has no plain logical id; write the stack out",
                template.source.name,
                scope.context.symbols.reveal(&path)
            );
            let new = || Moving { scope, template, stack: stack.into(), ids: BTreeMap::new() };
            let moving = stacks.entry(stack.to_owned()).or_insert_with(new);
            moving.ids.insert(id.into(), renames.get(&path).map_or(NewId::Suffixed, |new| NewId::Chosen(new.clone())));
        }
        for moving in stacks.values_mut() {
            scope.in_stack(&moving.stack.clone(), || {
                moving.ids.keys().try_for_each(|id| check(moving, id, options))?;
                drop_suffixes(moving)
            })?;
        }
        Ok(Self { scope, stacks })
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.stacks.values().flat_map(|moving| moving.ids.keys().map(|id| join_id(&moving.stack, id)))
    }

    /// The nested stacks that may hold more services, each with why it was not read.
    pub fn unread(scope: &Scope) -> Vec<String> {
        let stacks = scope.all_resources(|_, resource| location_property(resource).is_some());
        let sentence =
            |id: &String| Some(format!("The nested stack {id} is not looked into: {}.", scope.why_unread(id)?));
        stacks.iter().filter_map(sentence).collect()
    }
}

/// Whether each stack on the way to this one stands in its parent's text under its own id.
pub fn is_written_out(scope: &Scope, stack: &str) -> bool {
    let (parent, id) = split_id(stack);
    stack.is_empty()
        || (is_logical_id(id)
            && scope.template_of(parent).is_some_and(|it| it.value["Resources"].get(id).is_some())
            && is_written_out(scope, parent))
}

/// The new ids, by path.
fn renames(scope: &Scope, options: &Options) -> Result<BTreeMap<String, String>> {
    let rename = |text: &String| {
        let (old, new) = text.split_once('=').with_context(|| format!("--rename {text}: expected OLD=NEW"))?;
        let new = new.strip_prefix(&join_id(split_id(old).0, "")).unwrap_or(new);
        ensure!(is_logical_id(new), "--rename {text}: a logical id has only letters and digits, and keeps its stack");
        ensure!(
            is_service(scope.resource(old)),
            "--rename {text}: {} has no service {old}",
            scope.template.source.name
        );
        Ok((old.to_owned(), new.to_owned()))
    };
    let renames: BTreeMap<_, _> = options.rename.iter().map(rename).collect::<Result<_>>()?;
    ensure!(renames.len() == options.rename.len(), "--rename names a service twice");
    Ok(renames)
}

fn chosen(scope: &Scope, options: &Options, renames: &BTreeMap<String, String>) -> Result<BTreeSet<String>> {
    let file = &scope.template.source.name;
    let any_routing = || scope.all_resources(|_, it| is_routing(it));
    let (wanted, mut movable) = match (options.listeners, options.back) {
        (false, back) => {
            (if back { "ecs-delta service" } else { NATIVE_TYPE }, scope.all_resources(|_, it| is_service(it)))
        }
        (true, true) => ("ecs-delta listener or rule", any_routing()),
        // Its service may be in another stack.
        (true, false) if !options.resource.is_empty() => ("native listener or rule", any_routing()),
        (true, false) => ("native listener or rule of a blue/green service", blue_green::listeners_and_rules(scope)),
    };
    movable.retain(|id| is_native(scope.resource(id)) != options.back);
    let mut ids: BTreeSet<String> = movable.into_iter().chain(renames.keys().cloned()).collect();
    let unread: String = Selection::unread(scope).iter().map(|sentence| format!(" {sentence}")).collect();
    ensure!(!ids.is_empty(), "{file} has no {wanted} to migrate.{}", scope.context.symbols.reveal(&unread));
    if let Some(unknown) = options.resource.iter().find(|id| !ids.contains(*id)) {
        let known: Vec<_> = ids.iter().map(|id| scope.context.symbols.reveal(id)).collect();
        bail!("--resource {unknown}: {file} has no such {wanted}; it has {}", known.join(", "));
    }
    let is_all = options.resource.is_empty() && renames.is_empty();
    ids.retain(|id| is_all || options.resource.contains(id) || renames.contains_key(id));
    Ok(ids)
}

fn check(moving: &Moving, id: &str, options: &Options) -> Result<()> {
    let (template, resource) = (moving.template, moving.scope.resource(id));
    let hooks = template.value["Hooks"].as_object().into_iter().flat_map(|hooks| hooks.values());
    let mut applications = hooks.flat_map(|hook| hook["Properties"]["Applications"].items());
    let problem = match () {
        () if !is_logical_id(id) && (options.back || !has_token(id)) => {
            "a logical id has only letters and digits; if a loop makes it, pass --stack"
        }
        () if applications.any(|application| application["Target"]["LogicalID"].text() == id) => {
            "the AWS::CodeDeploy::BlueGreen hook works only on the native type; move the service to the ECS or \
             CODE_DEPLOY controller first"
        }
        () if !matches!(resource["Properties"], Value::Object(_) | Value::Null) => "Properties must be a mapping",
        () if as_function(&resource["Properties"]).is_some() => {
            "its Properties are made by a function; write them out, so that some can be added"
        }
        () if matches!(moving.ids[id], NewId::Chosen(_)) && template.value["Resources"].get(id).is_none() => {
            "a loop makes it, so it cannot be given an id of its own"
        }
        () => return Ok(()),
    };
    Err(template.error_in(&moving.scope.context.symbols.reveal(id), problem))
}

/// A service that has been here before gets its first id back, where that is free.
fn drop_suffixes(moving: &mut Moving) -> Result<()> {
    let mut shortened = Vec::new();
    moving.each_definition(&mut moving.template.value["Resources"].clone(), &mut |definition, _| {
        let is_free = |id: &String| moving.ids[id] == NewId::Suffixed && moving.is_free(&migrated_id(id));
        let is_suffixed = definition.key.ends_with(MIGRATED_SUFFIX) && definition.key != MIGRATED_SUFFIX;
        if is_suffixed && definition.ids.iter().all(is_free) {
            shortened.extend(definition.ids.clone());
        }
        Ok(None)
    })?;
    moving.ids.extend(shortened.into_iter().map(|id| (id, NewId::Unsuffixed)));
    Ok(())
}
