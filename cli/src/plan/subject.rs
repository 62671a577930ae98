//! The services of two templates, evaluated and paired up.

use super::groups::{Candidates, Groups};
use super::report::TaskChange;
use super::unseen::Unseen;
use super::{containers, definition};
use crate::evaluate::replacement::Edit;
use crate::evaluate::symbols::is_unknown;
use crate::evaluate::{Assumed, Scope};
use crate::template::is_service;
use crate::template::nested::{APP_STACK_TYPE, split_id, stacks_around};
use anyhow::Result;
use ecs_delta_handler::arn::{ServiceArn, name_of};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::Properties;
use serde_json::{Value, json};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::OnceLock;

/// One logical id, by its path, that is a service before the edit, after it, or both.
pub struct Subject {
    pub id: String,
    pub before: Option<Declared>,
    pub after: Option<Declared>,
    /// The physical id, where the stack is known.
    pub arn: Option<String>,
    /// The task definition that the new template declares for an edited service.
    pub definition: Option<Value>,
    /// The resource that declares it, unless CloudFormation keeps the revisions that it replaces.
    pub unretained_definition: Option<String>,
    /// The resource that registers a new revision of the family that the service names without one.
    pub revised_by: Option<String>,
    pub task_changes: Vec<TaskChange>,
    pub group: Candidates,
    /// The id that a migration takes the service from.
    pub former_id: Option<String>,
}

/// A resource as one template has it.
pub struct Declared {
    pub kind: String,
    /// What CloudFormation would pass on. It calls no handler while this stays the same.
    pub raw: Value,
    /// Parsed on demand, since most services of a large template are not edited.
    properties: OnceLock<Properties>,
    /// True, or the token of a condition that cannot be decided.
    pub presence: Value,
    pub kept_on_delete: bool,
    pub kept_on_replace: bool,
    /// The name that it has or will get, which may be a token.
    pub name: String,
    /// Its stack in a CDK app, whose stacks may be in different accounts. Empty otherwise.
    app_stack: String,
}

impl Declared {
    fn of(scope: &Scope, id: &str) -> Option<Self> {
        let (resource, presence) = (scope.resource(id), scope.presence(id));
        if presence == false {
            return None;
        }
        if presence != true {
            scope.context.assumptions.note(Assumed::Exists, id);
        }
        let raw = scope.beside(id, || evaluate_properties(scope, &resource["Properties"]));
        let physical = scope.context.physical_ids.get(id).map(|arn| name_of(arn).to_owned());
        let name = raw["ServiceName"].some_text().map(String::from).or(physical);
        Some(Self {
            kind: resource["Type"].text().into(),
            properties: OnceLock::new(),
            kept_on_delete: is_retained(scope, id),
            kept_on_replace: scope.evaluate_beside(id, &resource["UpdateReplacePolicy"]) == "Retain",
            name: name.unwrap_or_else(|| scope.context.symbols.named(&format!("{id}.Name"))),
            app_stack: stacks_around(id).find(|it| scope.resource(it)["Type"] == APP_STACK_TYPE).unwrap_or("").into(),
            presence,
            raw,
        })
    }

    pub fn properties(&self) -> &Properties {
        self.properties.get_or_init(|| Properties::parse_symbolic(&self.raw))
    }

    pub fn cluster(&self) -> &str {
        name_of(self.raw["Cluster"].some_text().unwrap_or("default"))
    }

    /// What no two services share.
    pub fn address(&self) -> [&str; 3] {
        [&self.app_stack, self.cluster(), &self.name]
    }

    pub fn has_fixed_name(&self) -> bool {
        !self.properties().get("ServiceName").is_blank()
    }

    /// False only if the two are known to name different services.
    pub fn may_be(&self, cluster: &str, name: &str) -> bool {
        let may_equal = |a: &str, b: &str| a == b || is_unknown(&json!([a, b]));
        may_equal(&self.name, name) && may_equal(self.cluster(), cluster)
    }
}

impl Subject {
    /// What the live service was made from, or is to be adopted as.
    pub fn existing(&self) -> Option<&Declared> {
        self.before.as_ref().or(self.after.as_ref().filter(|after| after.properties().adopts()))
    }

    /// The cluster and name of its live service, where both are known.
    pub fn address(&self) -> Option<(&str, &str)> {
        let declared = self.existing()?;
        let arn = self.arn.as_deref().and_then(ServiceArn::parse);
        let cluster = arn.as_ref().and_then(|arn| arn.cluster).unwrap_or(declared.cluster());
        Some((cluster, arn.map_or(&*declared.name, |arn| arn.name))).filter(|address| !is_unknown(&json!(address)))
    }
}

fn is_retained(scope: &Scope, id: &str) -> bool {
    matches!(scope.evaluate_beside(id, &scope.resource(id)["DeletionPolicy"]).text(), "Retain" | "RetainExceptOnCreate")
}

/// Whether a resource that leaves is retained, itself or with a nested stack that leaves.
pub fn is_kept_on_delete(edit: &Edit, id: &str) -> bool {
    let mut leaving = stacks_around(id).filter(|stack| edit.after().presence(stack) == false);
    is_retained(&edit.before, id) || leaving.any(|stack| is_retained(&edit.before, stack))
}

pub fn subjects(edit: &Edit, unseen: &Unseen) -> Result<Vec<Subject>> {
    let sides = [&edit.before, edit.after()];
    let services = sides.iter().flat_map(|scope| scope.all_resources(|_, resource| is_service(resource)));
    let ids: BTreeSet<String> = services.filter(|id| !unseen.hides(id)).collect();
    let (context, groups) = (edit.before.context, Groups::new(edit));
    let revising = LazyCell::new(|| definition::revising(edit));
    let subject = |id: String| {
        let (mut before, after) = (Declared::of(&edit.before, &id), edit.in_after(|scope| Declared::of(scope, &id)));
        if let (Some(old), None) = (&mut before, &after) {
            old.kept_on_delete = is_kept_on_delete(edit, &id);
        }
        let edited = after.as_ref().filter(|new| before.as_ref().is_none_or(|old| old.raw != new.raw));
        let definition = edited.and_then(|new| edit.in_after(|scope| definition::of_service(scope, new)));
        let sides = before.as_ref().zip(edited);
        let definitions = sides.and_then(|(old, _)| definition::of_service(&edit.before, old).zip(definition.as_ref()));
        Subject {
            arn: context.physical_ids.get(&id).cloned(),
            task_changes: definitions.map(|(old, new)| containers::changes(&old, new)).unwrap_or_default(),
            definition: definition.map(definition::in_api_spelling),
            unretained_definition: edited.and_then(|new| edit.in_after(|scope| definition::unretained(scope, new))),
            revised_by: after.as_ref().and_then(definition::bare_family).and_then(|it| revising.get(it).cloned()),
            group: sides.map(|(old, new)| groups.of_service(&id, old, new)).unwrap_or_default(),
            former_id: edit.former_id(&id).map(String::from),
            id,
            before,
            after,
        }
    };
    let subjects: Vec<_> =
        ids.into_iter().map(subject).filter(|it| it.before.is_some() || it.after.is_some()).collect();
    sides.iter().try_for_each(|scope| scope.check_limits())?;

    // What the deployed template has too cannot be as wrong as it looks from here.
    let problems = |side: &Declared| context.symbols.inside(&side.raw).into_iter().flat_map(|it| it.problem);
    let deployed: BTreeSet<String> = subjects.iter().flat_map(|subject| &subject.before).flat_map(problems).collect();
    for subject in &subjects {
        if let Some(problem) = subject.after.iter().flat_map(problems).find(|problem| !deployed.contains(problem)) {
            let (stack, own) = split_id(&subject.id);
            return Err(edit.after().template_of(stack).unwrap_or(edit.after().template).error_in(own, problem));
        }
    }
    Ok(subjects)
}

/// The planner reads `DeploymentConfiguration` member by member and `Tags` key by key, so what is
/// unknown in either is given that shape, or an edit to it would go unseen.
fn evaluate_properties(scope: &Scope, expression: &Value) -> Value {
    const SETTINGS: &str = "DeploymentConfiguration";
    let mut raw = scope.evaluate_mapping(expression);
    if !raw.is_object() {
        return json!({});
    }
    if let Some(include) = raw.remove_key("Fn::Transform") {
        scope.context.assumptions.note(Assumed::Macro, include["Name"].some_text().unwrap_or("Fn::Transform"));
    }
    if raw[SETTINGS].is_string() && expression[SETTINGS].is_object() {
        raw[SETTINGS] = scope.evaluate_mapping(&expression[SETTINGS]);
    }
    scope.hide_dynamic_references(&mut raw);
    if raw["Tags"].is_string() && is_unknown(&raw["Tags"]) {
        raw["Tags"] = json!([raw["Tags"]]);
    }
    for tag in raw.get_mut("Tags").and_then(Value::as_array_mut).into_iter().flatten() {
        if tag.is_string() && is_unknown(tag) {
            *tag = json!({ "Key": tag, "Value": scope.context.symbols.named("its value") });
        }
    }
    raw
}
