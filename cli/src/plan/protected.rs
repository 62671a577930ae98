//! Listeners and rules of our own types: what the handler's planner says of an edit to one.

use super::preflight::Preflight;
use super::report::{Action, ServiceReport};
use crate::evaluate::replacement::Edit;
use crate::evaluate::symbols::{Symbols, is_unknown};
use crate::template::{is_native, is_routing, kind_of};
use ecs_delta_core::properties::unresolved_reference;
use ecs_delta_core::view::Router;
use ecs_delta_handler::failure::Failure;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::routing::{self, Obstacle, modify_call, weight_remark};
use ecs_delta_handler::plan::touched;
use std::collections::BTreeSet;

pub struct Protected {
    id: String,
    arn: Option<String>,
    /// Before and after. One is None where the template lacks the resource.
    sides: [Option<Properties>; 2],
    is_retained: bool,
}

pub fn edited(edit: &Edit) -> Vec<Protected> {
    let scopes = [&edit.before, edit.after()];
    let ids = scopes.iter().flat_map(|scope| scope.all_resources(|_, it| is_routing(it) && !is_native(it)));
    let protected = |id: String| {
        let [was, is] = scopes.map(|scope| kind_of(scope.resource(&id)).filter(|_| scope.presence(&id) != false));
        let old = was.map(|kind| Properties::parse_as(kind, &edit.before.properties(&id), true));
        let new = is.map(|kind| Properties::parse_as(kind, &edit.in_after(|scope| scope.properties(&id)), true));
        let is_retained = edit.before.resource(&id)["DeletionPolicy"] == "Retain";
        Protected { arn: edit.before.context.physical_ids.get(&id).cloned(), id, sides: [old, new], is_retained }
    };
    ids.collect::<BTreeSet<_>>().into_iter().map(protected).collect()
}

impl Protected {
    /// None if nothing happens to it.
    pub fn report(&self, preflight: &Preflight, symbols: &Symbols) -> Option<ServiceReport> {
        let kind = self.sides.iter().flatten().next()?.kind();
        let mut report = ServiceReport { kind: kind.custom_type().into(), is_listener: true, ..Default::default() };
        let verdict = match &self.sides {
            [Some(old), Some(new)] => {
                let live = || self.arn.as_ref().and_then(|arn| preflight.router(kind, arn));
                update(old, new, live, &mut report.notes)?
            }
            [_, Some(new)] if new.adopts() => new.check().map(|()| (Action::Update, "adopt; only tags change".into())),
            [_, Some(new)] => new.check().map(|()| (Action::Create, "create, on the template's weights".into())),
            [Some(old), _] if old.adopts() || self.is_retained => {
                Ok((Action::Update, "leaves the stack, and stays".into()))
            }
            _ => Ok((Action::Delete, "delete".into())),
        };
        let verdict = self.sides[1].as_ref().map_or(Ok(()), |new| check_references(new, symbols)).and(verdict);
        (report.action, report.headline) = verdict.unwrap_or_else(|refusal| {
            report.refusal = Some(symbols.reveal(&refusal.message));
            (Action::Refuse, "refused".into())
        });
        report.logical_id = symbols.reveal(&self.id);
        Some(report)
    }
}

/// A preview has a symbol where the handler would find the reference.
fn check_references(properties: &Properties, symbols: &Symbols) -> Result<(), Failure> {
    let has_one = |value| symbols.inside(value).iter().any(|it| it.secret && it.label.contains("resolve:"));
    let found = properties.values().as_object().into_iter().flatten().find(|(_, value)| has_one(value));
    found.map_or(Ok(()), |(name, _)| Err(Failure::invalid(unresolved_reference(name) + ".")))
}

fn update(
    previous: &Properties,
    desired: &Properties,
    live: impl Fn() -> Option<Router>,
    notes: &mut Vec<String>,
) -> Option<Result<(Action, String), Failure>> {
    let (kind, edit) = (desired.kind(), routing::Edit { previous, desired, is_rollback: false });
    let paths: Vec<_> = touched(previous, desired).map(|row| row.path).collect();
    notes.extend(weight_remark(previous, desired));
    if paths.is_empty() {
        return (!notes.is_empty()).then(|| Ok((Action::None, "no call".into())));
    }
    if let Err(refusal) = desired.check() {
        return Some(Err(refusal));
    }
    if edit.touches(kind.parent()) {
        return Some(Ok((Action::Replace, format!("replace, for the change to {}", kind.parent()))));
    }
    // A target group that is not known yet may be the one that seems to leave.
    let is_known = [previous, desired].iter().all(|side| !is_unknown(&side.get(kind.actions()).to_string().into()));
    let live = (is_known && edit.touches(kind.actions())).then(live).flatten();
    match live.map(|live| modify_call(edit, &edit.moves(&edit.presumed_journal()), &live)) {
        Some(Err(Obstacle::Refusal(refusal))) => return Some(Err(refusal)),
        Some(Err(Obstacle::Split(note))) => notes.push(note),
        _ => {}
    }
    Some(Ok((Action::Update, format!("update {}; traffic stays where it is", paths.join(", ")))))
}
