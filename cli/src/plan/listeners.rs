//! Native listeners and rules in front of a blue/green service. A release swaps their target groups, and an update
//! of such a resource may send the template's actions again (aws/aws-cdk#36649).

use super::live::{Lives, Observed};
use super::preflight::Preflight;
use super::report::{Action, ServiceReport};
use super::subject::Subject;
use crate::blue_green::{code_deploy_pairs, pair_of};
use crate::evaluate::replacement::Edit;
use crate::evaluate::symbols::Symbols;
use ecs_delta_core::view::{Router, forwarded_to};
use ecs_delta_handler::arn::target_group_name;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::{Controller, ResourceKind};
use serde_json::Value;
use std::cell::LazyCell;
use std::collections::BTreeSet;

/// An edited listener or rule, with one service that it sends traffic to.
pub struct Reached {
    id: String,
    kind: ResourceKind,
    arn: Option<String>,
    service: String,
    edited: Vec<String>,
    /// The service's target groups.
    pair: BTreeSet<String>,
    /// Those of them that the new template gives traffic.
    declared: Vec<String>,
}

pub fn reached(edit: &Edit, subjects: &[Subject]) -> Vec<Reached> {
    let (before, mut reached) = (&edit.before, Vec::new());
    let pairs = LazyCell::new(|| {
        let of_groups = code_deploy_pairs(before);
        let pair =
            |subject: &Subject| Some((subject.id.clone(), pair_of(subject.before.as_ref()?.properties(), &of_groups)?));
        subjects.iter().filter(|subject| subject.after.is_some()).filter_map(pair).collect::<Vec<_>>()
    });
    for kind in ResourceKind::ROUTING {
        let is_kept = |id: &String| [before, edit.after()].iter().all(|scope| scope.presence(id) != false);
        for id in before.all_resources(|_, it| it["Type"] == kind.native_type()).into_iter().filter(is_kept) {
            let (old, new) = (before.properties(&id), edit.in_after(|scope| scope.properties(&id)));
            let names: BTreeSet<_> =
                [&old, &new].into_iter().flat_map(Value::as_object).flat_map(|it| it.keys()).collect();
            let edited: Vec<_> = names.into_iter().filter(|name| old[name] != new[name]).cloned().collect();
            if edited.is_empty() {
                continue;
            }
            for (service, pair) in pairs.iter() {
                let routed = |side: &Value| -> Vec<String> {
                    forwarded_to(&side[kind.actions()]).filter(|it| pair.contains(*it)).map(String::from).collect()
                };
                if !routed(&old).is_empty() && !routed(&new).is_empty() {
                    let arn = before.context.physical_ids.get(&id).cloned();
                    let (id, service, edited, pair) = (id.clone(), service.clone(), edited.clone(), pair.clone());
                    reached.push(Reached { id, kind, arn, service, edited, declared: routed(&new), pair });
                }
            }
        }
    }
    reached
}

impl Reached {
    pub fn report(&self, lives: &Lives, preflight: &Preflight, symbols: &Symbols) -> ServiceReport {
        let names = |groups: &[&str]| groups.iter().map(|it| target_group_name(it)).collect::<Vec<_>>().join(" and ");
        let (service, declared) = (&self.service, self.declared.iter().map(String::as_str).collect::<Vec<_>>());
        let lead = format!(
            "With the change to {}, CloudFormation may send the template's actions again, which give {service}'s traffic \
             to {}.",
            self.edited.join(", "),
            names(&declared)
        );
        let router = self.arn.as_ref().and_then(|arn| preflight.router(self.kind, arn));
        let live = if let Some(Observed::Found { live, .. }) = lives.get(service) { Some(live) } else { None };
        let mut report = ServiceReport {
            logical_id: symbols.reveal(&self.id),
            kind: self.kind.native_type().into(),
            action: Action::Update,
            headline: symbols.reveal(&format!("update; it may reset where {service}'s traffic goes")),
            is_listener: true,
            ..ServiceReport::default()
        };
        let verdict = match router.as_ref().and_then(|it| self.serving(it)).zip(live) {
            None => "A release may have moved the tasks to the other target group. With --stack and leave to describe \
                     listeners and rules, plan reads the live weights."
                .into(),
            Some((serving, live)) => {
                let gaining: Vec<_> = declared.iter().copied().filter(|it| !serving.contains(it)).collect();
                let (now, empty) = (names(&serving), gaining.iter().any(|it| !may_have_tasks(live, it)));
                if empty {
                    let way_out = format!(
                        "Point its actions at {now} in the same edit, or move it first with `ecs-delta migrate --listeners`."
                    );
                    let refusal =
                        format!("{lead} Traffic is on {now}, and {} has no tasks. {way_out}", names(&gaining));
                    (report.action, report.refusal) = (Action::Refuse, Some(symbols.reveal(&refusal)));
                    report.headline = "do not deploy; it would send traffic to a target group with no tasks".into();
                    return report;
                }
                match gaining.is_empty() && serving.len() == declared.len() {
                    true => "That is where it goes now, and until the next release.".into(),
                    false => format!("It is on {now} now, so this would move traffic."),
                }
            }
        };
        report.notes.push(symbols.reveal(&format!("Careful: {lead} {verdict}")));
        report
    }

    /// The target groups that have live traffic.
    fn serving<'a>(&self, router: &'a Router) -> Option<Vec<&'a str>> {
        let all: Vec<_> = forwarded_to(router.actions()).collect();
        let own: Vec<_> = all.iter().copied().filter(|it| self.pair.contains(*it)).collect();
        // The templates may know only one of the two.
        Some(if own.is_empty() { all } else { own }).filter(|serving| !serving.is_empty())
    }
}

/// For a target group that has no traffic. Only a task set says where its tasks are.
fn may_have_tasks(live: &Live, target_group: &str) -> bool {
    match live.controller() {
        Controller::CodeDeploy => live.fleets().any(|it| it.target_group() == Some(target_group) && it.running() > 0),
        _ => live.fleets().count() > 1,
    }
}
