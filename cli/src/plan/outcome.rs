//! What an edit does to each service. CloudFormation's part is worked out here; the calls and the
//! handler's refusals come from the handler's own planner.

use super::kept_images::{self, Kept};
use super::live::{Lives, Observed};
use super::preflight::Preflight;
use super::report::{Action, ServiceReport};
use super::subject::{Declared, Subject};
use super::waits;
use super::wording::Wording;
use crate::evaluate::symbols::is_unknown;
use crate::evaluate::{Assumed, Context};
use crate::parallel;
use crate::template::NATIVE_TYPE;
use crate::template::nested::split_id;
use ecs_delta_handler::arn::is_bare_family;
use ecs_delta_handler::failure::Failure;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::Tags;
use ecs_delta_handler::plan::{self, Effect, Plan, Release, Situation, StackTags, delete_call};
use ecs_delta_handler::policy::{Route, Source};
use ecs_delta_handler::records::{self, Resource};
use serde_json::{Value, json};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

const REBALANCING: &str = "AvailabilityZoneRebalancing";

/// What the plans of one edit share.
pub struct Setting<'a> {
    pub context: &'a Context,
    pub subjects: &'a [Subject],
    pub lives: &'a Lives,
    pub stack_tags: &'a Tags,
    pub arn_prefix: &'a str,
    pub preflight: &'a Preflight<'a>,
}

impl Setting<'_> {
    pub fn reports(&self) -> Vec<ServiceReport> {
        let old = || self.subjects.iter().filter_map(|subject| Some((subject, subject.before.as_ref()?)));
        let neighbours = Neighbours {
            leaving: old().filter(|(subject, _)| subject.after.is_none()).map(|it| (it.0.id.as_str(), it.1)).collect(),
            by_name: old().map(|(subject, old)| (old.address(), subject.id.as_str())).collect(),
        };
        parallel::map(self.subjects, |subject| self.report(subject, &neighbours))
    }

    fn report(&self, subject: &Subject, neighbours: &Neighbours) -> ServiceReport {
        let sides: Vec<&Declared> = subject.before.iter().chain(&subject.after).collect();
        let mut report = ServiceReport { logical_id: subject.id.clone(), ..ServiceReport::default() };
        report.task_changes.clone_from(&subject.task_changes);
        report.kind = sides.last().map(|side| side.kind.clone()).unwrap_or_default();
        let predecessor = subject.after.as_ref().filter(|_| subject.before.is_none());
        let predecessor = predecessor.and_then(|new| neighbours.predecessor(subject, new));
        let observed = self.lives.get(&subject.id).or(predecessor.and_then(|(id, _)| self.lives.get(id)));
        let live = match observed {
            Some(Observed::Found { live, note }) => {
                report.notes.extend(note.clone());
                Some(live)
            }
            _ => None,
        };
        let wording = Wording::new(&self.context.symbols, &sides, live);
        let mut case = Case { setting: self, subject, observed, wording: &wording, report };

        let outcome = match (&subject.before, &subject.after) {
            (Some(old), Some(new)) => case.update(old, new).map(|()| case.compare_conditions(old, new)),
            (None, Some(new)) if new.properties().adopts() => case.adopt(new, predecessor),
            (None, Some(new)) => case.create(new, neighbours),
            (Some(old), None) => {
                case.remove(old);
                Ok(())
            }
            (None, None) => Ok(()),
        };
        let mut report = case.report;
        if let Err(refusal) = outcome {
            (report.action, report.headline) = (Action::Refuse, "refused; nothing is written".into());
            (report.calls, report.restarts_tasks, report.refusal) = (Vec::new(), false, Some(refusal.message));
        }
        if report.kind == NATIVE_TYPE && !matches!(report.action, Action::None | Action::Delete) {
            report.notes.push(format!("This is what ecs-delta would do. {NATIVE_TYPE} itself may send more, or fail."));
        }
        wording.finish(&mut report);
        report
    }
}

/// The services of the old template.
struct Neighbours<'a> {
    leaving: BTreeMap<&'a str, &'a Declared>,
    /// Logical ids by [address](Declared::address).
    by_name: BTreeMap<[&'a str; 3], &'a str>,
}

impl<'a> Neighbours<'a> {
    fn namesake(&self, new: &Declared) -> Option<&'a str> {
        self.by_name.get(&new.address()).copied()
    }

    /// The leaving resource whose service `new` adopts. In doubt, one that would be deleted.
    fn predecessor(&self, subject: &Subject, new: &Declared) -> Option<(&'a str, &'a Declared)> {
        let leaving = |id: &str| self.leaving.get_key_value(id).map(|(id, old)| (*id, *old));
        let fits = |(_, old): &(&str, &Declared)| new.properties().adopts() && old.may_be(new.cluster(), &new.name);
        let named = self.namesake(new).and_then(leaving).filter(fits);
        let renamed = || subject.former_id.as_deref().and_then(leaving).filter(fits);
        let others = || self.leaving.keys().filter_map(|id| leaving(id)).filter(fits);
        let guess = || others().min_by_key(|(_, old)| old.kept_on_delete);
        new.properties().adopts().then(|| named.or_else(renamed).or_else(guess)).flatten()
    }
}

struct Case<'a> {
    setting: &'a Setting<'a>,
    subject: &'a Subject,
    observed: Option<&'a Observed>,
    wording: &'a Wording<'a>,
    report: ServiceReport,
}

impl<'a> Case<'a> {
    fn conclude(&mut self, action: Action, headline: impl Into<String>) {
        (self.report.action, self.report.headline) = (action, headline.into());
    }

    /// None if the service is known to be gone. `latest` has the best idea of its account and Region.
    fn live(&self, declared: &Declared, latest: &Declared) -> Option<Cow<'a, Live>> {
        match self.observed {
            Some(Observed::Found { live, .. }) => Some(Cow::Borrowed(live)),
            Some(Observed::Missing) => None,
            None => {
                let written = [("TaskDefinition", ":task-definition/"), ("Cluster", ":cluster/")]
                    .iter()
                    .find_map(|(path, kind)| latest.properties().get(path).text().split_once(kind));
                let prefix = written.map_or(self.setting.arn_prefix, |(prefix, _)| prefix);
                self.setting.context.assumptions.note(Assumed::NoLiveState, &self.subject.id);
                // ECS picks this itself where the template does not, so writing it out may be a change.
                let written = declared.properties().get(REBALANCING).some_text().map(String::from);
                let rebalancing = written.unwrap_or_else(|| self.setting.context.symbols.named("ECS's choice"));
                let properties = declared.properties().with(REBALANCING, rebalancing.into());
                Some(Cow::Owned(plan::assumed_live(&properties, &declared.name, prefix)))
            }
        }
    }

    fn resource(&self) -> Resource {
        let ((stack, own), context) = (split_id(&self.subject.id), self.setting.context);
        let stack_id =
            if stack.is_empty() { context.pseudo.get("AWS::StackId") } else { context.physical_ids.get(stack) };
        Resource { stack_id: stack_id.cloned(), logical_id: own.into() }
    }

    fn create(&mut self, new: &Declared, neighbours: &Neighbours) -> Result<(), Failure> {
        if let Some(other) = neighbours.namesake(new).filter(|_| new.has_fixed_name()) {
            let cause = format!("{other} has the name {}, and CloudFormation creates before it deletes", new.name);
            let [(from, _), (to, own)] = [other, &self.subject.id].map(split_id);
            let way_out = match () {
                () if !neighbours.leaving.contains_key(other) || new.kind == NATIVE_TYPE => {
                    "Choose another name".into()
                }
                () if from == to => {
                    format!("To keep the service, run `ecs-delta migrate --rename {other}={own}` on the old template")
                }
                () => format!("To keep the service, retain and remove {other}, and then adopt it with AdoptExisting"),
            };
            return Err(Failure::refusal("ServiceName", &cause, &way_out));
        }
        self.report.calls = vec![plan::create_call(new.properties(), &new.name, self.setting.stack_tags)?];
        self.report.notes.extend(kept_images::check(self.subject, new.properties(), self.setting.preflight)?);
        let release = Release::of_creation(new.properties());
        self.setting.preflight.check(self.subject.definition.as_ref(), new.properties(), release)?;
        self.report.notes.extend(plan::idle_options(new.properties()));
        self.conclude(Action::Create, "create");
        Ok(())
    }

    fn remove(&mut self, old: &Declared) {
        if old.kept_on_delete {
            return self
                .conclude(Action::None, "retained; the resource leaves the stack and its service keeps running");
        }
        let Some(live) = self.live(old, old) else {
            return self.conclude(Action::None, "leaves the stack; its service is gone already");
        };
        if old.kind != NATIVE_TYPE && plan::reason_to_spare(&live, old.properties(), &self.resource()).is_some() {
            return self
                .conclude(Action::None, "leaves the stack; its service is adopted or another's, and keeps running");
        }
        self.report.calls = vec![delete_call(&live)];
        self.conclude(Action::Delete, "delete; every task stops");
    }

    fn adopt(&mut self, new: &Declared, predecessor: Option<(&str, &Declared)>) -> Result<(), Failure> {
        if let Some((id, _)) = predecessor.filter(|(_, old)| !old.kept_on_delete) {
            let cause =
                format!("{id} is not retained in the old template, so CloudFormation would delete the live service");
            let way_out =
                format!("Deploy DeletionPolicy: Retain on {id} first, which is step 1 of `ecs-delta migrate`");
            return Err(Failure::refusal("AdoptExisting", &cause, &way_out));
        }
        let desired = new.properties();
        desired.check()?;
        let live = self.live(predecessor.map_or(new, |(_, old)| old), new);
        let live = live.ok_or_else(|| plan::nothing_to_adopt(desired, &new.name))?;
        let mut tags = plan::adoption_tags(desired, &live, &self.resource(), self.setting.stack_tags)?;
        tags.retain(|key, _| !records::is_reserved(key));
        self.report.calls.extend((!tags.is_empty()).then(|| plan::tag_call(&live, &tags)));
        self.report.drift = self.wording.drift(desired, &live, |path| path == "Tags");

        let edited = predecessor.into_iter().flat_map(|(_, old)| plan::touched(old.properties(), desired));
        let edited = edited.filter(|row| row.source != Source::Nowhere && !matches!(row.path, "ServiceName" | "Tags"));
        let note =
            |path| format!("{path} changes in the same step, and adoption does not apply that. Change it afterwards.");
        self.report.notes.extend(edited.map(|row| note(row.path)));
        self.conclude(Action::Update, format!("adopt {}; only tags are written, no task restarts", live.name()));
        Ok(())
    }

    fn update(&mut self, old: &Declared, new: &Declared) -> Result<(), Failure> {
        check_identity(old, new)?;
        self.conclude(Action::None, "no change");
        let unedited = old.raw == new.raw;
        if unedited && self.observed.is_none() && self.subject.revised_by.is_none() {
            return Ok(());
        }
        let (previous, desired) = (old.properties(), new.properties());
        let Some(live) = self.live(old, new) else {
            let gone =
                Failure::refusal(&old.name, "there is no such ACTIVE service", "Give the resource a new logical id");
            self.report.notes.extend(unedited.then(|| gone.message.clone()));
            return if unedited { Ok(()) } else { Err(gone) };
        };
        let (tags, preflight) = (self.setting.stack_tags, self.setting.preflight);
        self.report.notes.extend(preflight.family_note(self.subject, previous, desired, self.observed.map(|_| &*live)));
        let warning = if unedited { None } else { kept_images::check(self.subject, desired, preflight)? };
        let kept = Kept::of(self.subject, desired, &live, preflight);
        let is_derived = previous.meaning().get("TaskDefinition") != desired.meaning().get("TaskDefinition");
        let situation = Situation {
            learnt: kept.as_ref().filter(|_| is_derived).map(Kept::learnt).unwrap_or_default(),
            stack_tags: StackTags { previous: tags.clone(), desired: tags.clone() },
            replaces_itself: new.kind.starts_with("Custom::"),
            ..Situation::new(previous, desired, &live)
        };
        // CloudFormation calls no handler for unedited properties, however wrong they are.
        let planned = if unedited { Ok(Plan::default()) } else { plan::plan(&situation) };
        let plan = planned
            .and_then(|plan| plan::check_owner(&live, &plan, &self.resource()).map(|()| plan))
            .inspect_err(|_| {
                for row in plan::touched(previous, desired) {
                    let values = [previous, desired].map(|side| side.meaning().get(row.path));
                    let route = row.route(live.controller()).describe().into();
                    self.report.changes.extend(self.wording.lines(row, values, desired, route, false));
                }
            })?;

        self.report.changes = plan.changes.iter().flat_map(|change| self.wording.changes(change, desired)).collect();
        let symbols = plan.changes.iter().flat_map(|change| self.setting.context.symbols.inside(&change.new));
        let causes: BTreeSet<_> = symbols.flat_map(|symbol| symbol.cause).collect();
        self.report.notes.extend(causes.into_iter().chain(plan.notes.iter().cloned()));
        self.report.restarts_tasks = plan.restarts_tasks();
        let kept = kept.filter(|_| is_derived || plan.replacement.is_some());
        self.report.notes.extend(kept.iter().map(Kept::note).chain(warning));
        self.report.notes.extend(kept.as_ref().and_then(|kept| kept.pass_over(&mut self.report.task_changes)));
        let definition = kept.as_ref().map_or(self.subject.definition.as_ref(), Kept::definition);
        if plan.replacement.is_some() {
            self.report.notes.extend(kept.as_ref().map(|it| it.check_replacement(&situation)).transpose()?.flatten());
            return self.replace(new, &live, &plan, definition);
        }
        let is_known = kept.is_none() || definition.is_some();
        preflight.check(definition, desired, Release::of_update(&situation, &plan).filter(|_| is_known))?;
        waits::check(self.subject, new, &live, &plan)?;
        if self.observed.is_some() {
            let written = |path: &str| plan.change(path).is_some_and(|change| change.is_pending());
            self.report.drift = self
                .wording
                .drift(desired, &live, |path| written(path) || (path == "TaskDefinition" && desired.keeps_images()));
        }
        self.describe_writes(&live, &plan);
        Ok(())
    }

    /// The service is taken to exist on both sides, but an edit to an undecided condition may belie that.
    fn compare_conditions(&mut self, old: &Declared, new: &Declared) {
        let exists = old.presence == true || matches!(self.observed, Some(Observed::Found { .. }));
        let removed = if old.kept_on_delete { "leave the stack" } else { "be deleted" };
        let fate = match (exists, new.presence == true) {
            _ if old.presence == new.presence => return,
            (true, true) => return,
            (true, false) => removed.into(),
            (false, true) => "be created".into(),
            (false, false) => format!("be created, or {removed}"),
        };
        let warning = format!("it may {fate}, since its condition changes and cannot be decided");
        if self.report.action == Action::None {
            self.conclude(Action::Update, &warning);
        }
        self.report.notes.push(format!("Careful: {warning}. Give the condition's values with --parameter."));
    }

    fn replace(&mut self, new: &Declared, live: &Live, plan: &Plan, definition: Option<&Value>) -> Result<(), Failure> {
        let Some(replacement) = &plan.replacement else { return Ok(()) };
        let properties = replacement
            .count
            .map_or_else(|| new.properties().clone(), |count| new.properties().with("DesiredCount", count.into()));
        let generated = || self.setting.context.symbols.named(&format!("new {}.Name", self.subject.id));
        let name = if new.has_fixed_name() { new.name.clone() } else { generated() };
        self.report.calls = vec![plan::create_call(&properties, &name, self.setting.stack_tags)?];
        self.setting.preflight.check(definition, &properties, Release::of_creation(&properties))?;
        self.report.calls.extend((!new.kept_on_replace).then(|| delete_call(live)));
        for line in &mut self.report.changes {
            line.route =
                if line.route == Route::Replace.describe() { line.route.clone() } else { "on the new service".into() };
        }
        let fate = if new.kept_on_replace { "the old one is retained" } else { "then the old one is deleted" };
        self.conclude(
            Action::Replace,
            format!("replace, because of {}; a new service starts, {fate}", replacement.cause),
        );
        Ok(())
    }

    fn describe_writes(&mut self, live: &Live, plan: &Plan) {
        self.report.calls = plan.writes.iter().map(|write| write.call.clone()).collect();
        for family in plan.writes.iter().filter(|write| write.rows.iter().any(|row| row.path == "TaskDefinition")) {
            let bare = family.runs.as_deref().filter(|runs| is_bare_family(runs) && !is_unknown(&json!(runs)));
            self.report
                .notes
                .extend(bare.map(|family| format!("The handler sends the latest ACTIVE revision of {family}.")));
        }
        let deployment = plan.writes.iter().find(|write| write.effect == Effect::Deployment);
        if deployment.is_some_and(|write| write.call.input["deploymentGroupName"].is_null()) {
            self.report
                .notes
                .push("The handler finds the deployment group from the service, and adds its names.".into());
        }
        const STRATEGY: &str = "DeploymentConfiguration.Strategy";
        let strategy = plan.change(STRATEGY).map_or(live.get(STRATEGY), |change| &change.target).text();
        let headline = match (plan.restarts_tasks(), deployment, strategy) {
            _ if plan.writes.is_empty() && !plan.changes.is_empty() => return self.conclude(Action::None, "no call"),
            _ if plan.writes.is_empty() => return,
            (false, ..) => "update in place; no task restarts".into(),
            (_, Some(_), _) => "update; tasks restart, and CodeDeploy shifts traffic to the new ones".into(),
            (_, _, "ROLLING") => "update; tasks restart in a rolling deployment".into(),
            _ => format!("update; tasks restart, and ECS shifts traffic to the new ones ({strategy})"),
        };
        self.conclude(Action::Update, headline);
    }
}

/// Refuses what CloudFormation does before any handler runs.
fn check_identity(old: &Declared, new: &Declared) -> Result<(), Failure> {
    if old.kind != new.kind {
        let cause = format!("CloudFormation cannot change a resource from {} to {}", old.kind, new.kind);
        return Err(Failure::refusal("Type", &cause, "Use `ecs-delta migrate`"));
    }
    let tokens = [old, new].map(|side| &side.raw["ServiceToken"]);
    if tokens[0] != tokens[1] && !tokens.into_iter().any(is_unknown) {
        return Err(Failure::refusal("ServiceToken", "CloudFormation does not let it change", "Keep the old one"));
    }
    Ok(())
}
