//! The parts of an edit that may hold services and cannot be looked into. One whose inputs change counts as a change.

use super::report::{Action, ServiceReport};
use super::subject::is_kept_on_delete;
use super::transforms;
use crate::evaluate::replacement::Edit;
use crate::evaluate::symbols::Symbols;
use crate::evaluate::{Assumed, Scope};
use crate::template::nested::{join_id, location_property, stacks_around};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// By path.
#[derive(Default)]
pub struct Unseen(BTreeMap<String, Part>);

struct Part {
    kind: String,
    action: Action,
    reason: String,
}

/// Why no template can show what a resource holds, unless it is a nested stack or holds nothing.
fn obscurity(resource: &Value) -> Option<&'static str> {
    match resource["Type"].text() {
        "AWS::CloudFormation::StackSet" | "AWS::ServiceCatalog::CloudFormationProvisionedProduct" => {
            Some("its stacks are not followed")
        }
        kind if kind.ends_with("::MODULE") => Some("a module is not expanded"),
        _ => None,
    }
}

fn why_unread(scope: &Scope, id: &str) -> Option<String> {
    let reason = scope.why_unread(id).or_else(|| obscurity(scope.resource(id)));
    reason.filter(|_| scope.presence(id) != false).map(String::from)
}

fn inputs(scope: &Scope, id: &str) -> [Value; 2] {
    let resource = scope.resource(id);
    [scope.presence(id), scope.evaluate_beside(id, &resource["Properties"])]
}

impl Unseen {
    pub fn of(edit: &Edit) -> Self {
        let sides = [&edit.before, edit.after()];
        let may_hold_services = |_: &str, it: &Value| location_property(it).is_some() || obscurity(it).is_some();
        let ids: BTreeSet<_> = sides.iter().flat_map(|scope| scope.all_resources(may_hold_services)).collect();
        let mut unseen = Self::default();
        for id in ids {
            let [old_reason, new_reason] = sides.map(|scope| why_unread(scope, &id));
            let is_half_read = old_reason.is_some() != new_reason.is_some();
            let Some(reason) = new_reason.or(old_reason).filter(|_| !unseen.hides(&id)) else { continue };
            let (old, new) = (inputs(&edit.before, &id), edit.in_after(|scope| inputs(scope, &id)));
            let action = match () {
                () if old[0] == false => Action::Create,
                () if new[0] == false && is_kept_on_delete(edit, &id) => Action::None,
                () if new[0] == false => Action::Delete,
                () if old != new || is_half_read => Action::Update,
                () => {
                    edit.before.context.assumptions.note(Assumed::Unread, &format!("{id} ({reason})"));
                    Action::None
                }
            };
            let kind = sides.iter().rev().find_map(|scope| scope.resource(&id)["Type"].some_text());
            unseen.0.insert(id.clone(), Part { kind: kind.unwrap_or_default().into(), action, reason });
        }
        let stacks = sides.iter().flat_map(|scope| scope.all_resources(|_, it| location_property(it).is_some()));
        for stack in stacks.chain([String::new()]).collect::<BTreeSet<_>>() {
            unseen.add_transforms(edit, &stack);
        }
        unseen
    }

    fn add_transforms(&mut self, edit: &Edit, stack: &str) {
        let (id, reason) = (join_id(stack, "Transform"), "transforms are not run");
        let is_there = |scope: &Scope| stack.is_empty() || scope.presence(stack) != false;
        let inputs = |scope: &Scope| is_there(scope).then(|| transforms::inputs(scope, stack)).flatten();
        let action = match (inputs(&edit.before), edit.in_after(inputs)) {
            (None, None) => return,
            _ if self.hides(&id) => return,
            (old, new) if old == new => {
                edit.before.context.assumptions.note(Assumed::Unread, &format!("{id} ({reason})"));
                Action::None
            }
            _ if !is_there(edit.after()) && is_kept_on_delete(edit, stack) => Action::None,
            _ => Action::Update,
        };
        self.0.insert(id, Part { kind: "transform".into(), action, reason: reason.into() });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a resource is inside a stack that only one side, or neither, can show.
    pub fn hides(&self, id: &str) -> bool {
        stacks_around(id).any(|stack| self.0.contains_key(stack))
    }

    pub fn reports(&self, symbols: &Symbols) -> Vec<ServiceReport> {
        let report = |(id, part): (&String, &Part)| {
            let (headline, risk) = match part.action {
                Action::None => return None,
                Action::Create => ("added", "create"),
                Action::Delete => ("removed", "delete"),
                _ => ("changed", "restart, replace or delete"),
            };
            let id = symbols.reveal(id);
            Some(ServiceReport {
                kind: part.kind.clone(),
                action: part.action,
                is_unread: true,
                headline: format!("{headline}, and cannot be read"),
                notes: vec![format!("{id} cannot be read: {}. This edit may {risk} services inside it.", part.reason)],
                logical_id: id,
                ..ServiceReport::default()
            })
        };
        self.0.iter().filter_map(report).collect()
    }
}
