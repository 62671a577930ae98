//! Holds a change set to what a step of a migration may do.
//!
//! A step changes services' policies, hands them from one resource to another, and points references at the new one.
//! CloudFormation cannot know that those references keep their values, so it lists what uses them as changing.

use super::index::Index;
use super::references::{ARN_SUFFIX, NAME_SUFFIX};
use super::steps::{ADOPT, IMPORT, PLACEHOLDER, REMOVAL};
use crate::account::change_set::{Change, Detail};
use crate::evaluate::symbols::has_token;
use crate::template::deployed::is_same;
use crate::template::nested::{join_id, location_property};
use crate::template::{as_function, is_service, kind_of, names_in};
use ecs_delta_handler::json::JsonExt;
use serde_json::Value;

const POLICIES: [&str; 2] = ["DeletionPolicy", "UpdateReplacePolicy"];

/// One stack's part of a change set.
pub struct Audit<'a> {
    pub index: &'a Index,
    pub step: &'a str,
    pub stack: &'a str,
    /// Its template before and after, with the transforms run.
    pub templates: [&'a Value; 2],
    /// The parameters whose value in Parameter Store is no longer the deployed one.
    pub moved: Vec<&'a str>,
}

fn can_move(resource: &Value) -> bool {
    kind_of(resource).is_some()
}

fn is_live_parameter(name: &str) -> bool {
    name.ends_with(ARN_SUFFIX) || name.ends_with(NAME_SUFFIX)
}

fn has_moved(parameter: &str) -> String {
    format!("change, because the parameter {parameter} has another value")
}

impl Audit<'_> {
    /// None for a change that belongs to the step.
    pub fn objection(&self, change: &Change) -> Option<String> {
        let [old, new] = self.templates.map(|template| &template["Resources"][&change.id]);
        let is_placeholder = change.id == PLACEHOLDER && change.kind == "AWS::CloudFormation::WaitConditionHandle";
        let is_retained = |resource: &Value| can_move(resource) && resource["DeletionPolicy"] == "Retain";
        let path = join_id(self.stack, &change.id);
        // The ids that a loop makes were not known without the stack.
        let is_moving = self.index.services.iter().any(|service| *service == path || has_token(service));
        let is_edited = self.index.edited.get(self.step).is_some_and(|edited| edited.contains(&path));
        let problem = match change.action.as_str() {
            "Add" | "Remove" if is_edited && !can_move(old) && !can_move(new) => return None,
            "Modify" if is_edited => self.side_effect(change, [old, new])?,
            _ if is_placeholder && self.index.is_back => return None,
            "Add"
                if self.step == ADOPT
                    && is_retained(new)
                    && is_same(&new["Properties"]["AdoptExisting"], &true.into()) =>
            {
                return None;
            }
            "Remove"
                if [ADOPT, REMOVAL].contains(&self.step)
                    && is_moving
                    && is_retained(old)
                    && ["", "Retain"].contains(&&*change.policy) =>
            {
                return None;
            }
            "Import" if self.step == IMPORT && is_retained(new) => return None,
            "Modify" => self.unexplained(change, [old, new])?,
            "Add" => "be created".into(),
            "Remove" => "be removed".into(),
            other => format!("change ({other})"),
        };
        Some(format!("{path} ({}) would {problem}", change.kind))
    }

    fn unexplained(&self, change: &Change, [old, new]: [&Value; 2]) -> Option<String> {
        let [was, is] = [old, new].map(|resource| self.essentials(change, resource, old));
        if !self.differ_only_in_references(&was, &is) {
            return Some("get another definition".into());
        }
        self.side_effect(change, [old, new])
    }

    /// What happens to a resource beyond the edit of its definition.
    fn side_effect(&self, change: &Change, [old, new]: [&Value; 2]) -> Option<String> {
        let used = [new, &self.templates[1]["Conditions"]].map(names_in).concat();
        if let Some(name) = self.moved.iter().find(|name| used.contains(name)) {
            return Some(has_moved(name));
        }
        // In a nested stack, whatever uses a parameter that is not known yet may be listed as replaced.
        if is_service(new) && change.replacement == "True" && self.stack.is_empty() {
            return Some("be replaced".into());
        }
        change.details.iter().find_map(|detail| self.foreign_cause(change, detail, [old, new]))
    }

    /// A resource without what a step is there to change.
    fn essentials(&self, change: &Change, resource: &Value, old: &Value) -> Value {
        let mut resource = resource.clone();
        resource.remove_key("DependsOn");
        let policies = POLICIES.iter().filter(|_| can_move(old));
        policies.for_each(|policy| drop(resource.remove_key(policy)));
        let location = location_property(old).filter(|_| self.index.takes_part(self.stack, &change.id));
        let Some(properties) = resource.get_mut("Properties").and_then(Value::as_object_mut) else { return resource };
        if can_move(old) && !old["Properties"]["AdoptExisting"].is_null() {
            properties.retain(|name, _| name != "AdoptExisting" && name != "ServiceName");
        }
        if let Some(location) = location {
            properties.remove(location);
            let passed = properties.entry("Parameters").or_insert_with(|| serde_json::json!({}));
            passed.as_object_mut().into_iter().for_each(|it| it.retain(|name, _| !is_live_parameter(name)));
        }
        resource
    }

    fn differ_only_in_references(&self, old: &Value, new: &Value) -> bool {
        let is_moving = |name: &str| {
            is_live_parameter(name) || self.templates.iter().any(|template| can_move(&template["Resources"][name]))
        };
        let is_reference = |value: &Value, other: &Value| {
            // AWS::LanguageExtensions folds any function of known parameters into text.
            as_function(value)
                .is_some_and(|(name, _)| matches!(name, "Ref" | "Fn::GetAtt" | "Fn::Sub") || other.is_string())
                && names_in(value).into_iter().any(is_moving)
        };
        match (old, new) {
            _ if is_same(new, old) || is_reference(old, new) || is_reference(new, old) => true,
            (Value::Array(these), Value::Array(those)) if these.len() == those.len() => {
                these.iter().zip(those).all(|(this, that)| self.differ_only_in_references(this, that))
            }
            (Value::Object(these), Value::Object(those)) => {
                let mut names = these.keys().chain(those.keys().filter(|name| !these.contains_key(*name)));
                names.all(|name| self.differ_only_in_references(&old[name], &new[name]))
            }
            _ => false,
        }
    }

    /// What changes a resource although its definition does not say so.
    fn foreign_cause(&self, change: &Change, detail: &Detail, [old, new]: [&Value; 2]) -> Option<String> {
        let is_nested = !self.stack.is_empty();
        let is_stored = |name: &str| self.templates[1]["Parameters"][name]["Type"].text().starts_with("AWS::SSM::");
        match detail.source.as_str() {
            // The resource behind these is in the change set too, and judged there.
            "ResourceReference" | "ResourceAttribute" | "Automatic" => None,
            "ParameterReference" => {
                let is_explained = is_live_parameter(&detail.cause) || (is_nested && !is_stored(&detail.cause));
                (!is_explained).then(|| has_moved(&detail.cause))
            }
            _ => {
                let what = if detail.property.is_empty() { &detail.attribute } else { &detail.property };
                let [was, is] = [old, new].map(|it| it["Properties"].get(what).unwrap_or(&it[what]));
                let is_looked_up = ["{{resolve:", "Fn::GetStackOutput"].iter().any(|it| is.to_string().contains(it))
                    || names_in(is).into_iter().any(is_stored);
                let is_caused = |other: &Detail| other.property == detail.property && !other.cause.is_empty();
                // What a nested stack gets from its parent's resources is not known until it is deployed.
                let may_be_unknown = change.details.iter().any(is_caused) || !is_same(new, old) || is_nested;
                let is_explained =
                    !is_same(is, was) || (may_be_unknown && !(is_looked_up && detail.evaluation == "Static"));
                (!is_explained).then(|| format!("change in {what}, by a value from outside the template"))
            }
        }
    }
}

#[cfg(test)]
mod tests;
