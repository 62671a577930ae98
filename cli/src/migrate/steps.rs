//! What each template of a migration holds.

use super::Form;
use super::references::{ARN_SUFFIX, Definition, Moving, NAME_SUFFIX, Redirect};
use crate::evaluate::symbols::has_token;
use crate::template::nested::join_id;
use crate::template::{REGISTRY_TYPE, SERVICE_TOKEN_EXPORT, is_native, is_service, kind_of};
use anyhow::{Result, ensure};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::{Controller, ResourceKind};
use ecs_delta_handler::policy::{ROWS, Route};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

/// While the services are in no stack, this keeps their ARNs in it, and gives the template a resource.
pub const PLACEHOLDER: &str = "EcsDeltaPlaceholder";
pub const ADOPT: &str = "2-adopt";
pub const REMOVAL: &str = "2-remove";
pub const IMPORT: &str = "3-import";

/// One stack's template in one step.
#[derive(Clone)]
pub struct Step {
    pub name: &'static str,
    pub purpose: &'static str,
    pub file: String,
    pub template: Value,
    /// The keys that keep their place under a new name.
    pub renames: BTreeMap<String, String>,
    /// The parameters that this step adds.
    pub parameters: Vec<LiveValue>,
}

/// A parameter that carries the name or ARN of a live service.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveValue {
    pub parameter: String,
    /// By path.
    pub service: String,
    pub is_name: bool,
}

impl Step {
    pub fn new(name: &'static str, purpose: &'static str, template: Value) -> Self {
        Self { name, purpose, file: String::new(), template, renames: BTreeMap::new(), parameters: Vec::new() }
    }

    fn declare(&mut self, moving: &Moving, service: &str, is_name: bool) -> Result<()> {
        let parameter = format!("{service}{}", if is_name { NAME_SUFFIX } else { ARN_SUFFIX });
        let cause = "the collection of a loop of services is not known; pass --stack, or give its parameter a Default";
        ensure!(!has_token(service), "{}: {cause}", moving.template.source.name);
        check_free(moving, service, &parameter)?;
        let what = if is_name { "name" } else { "ARN" };
        // No default even then: a forgotten value should stop the deployment before it starts.
        let or_empty =
            if moving.scope.resource(service)["Condition"].is_null() { "" } else { ", or empty if there is none" };
        let noun = kind(moving.scope.resource(service)).noun();
        let description = format!("The {what} of the running {noun} {service}{or_empty}");
        self.template["Parameters"][&parameter] = json!({ "Type": "String", "Description": description });
        self.parameters.push(LiveValue { parameter, service: join_id(&moving.stack, service), is_name });
        Ok(())
    }
}

fn kind(resource: &Value) -> ResourceKind {
    kind_of(resource).unwrap_or(ResourceKind::Service)
}

fn check_free(moving: &Moving, service: &str, name: &str) -> Result<()> {
    let cause = format!("the migration needs the name {name}, which the template uses already");
    ensure!(moving.is_free(name), moving.template.error_in(service, cause));
    Ok(())
}

fn retain(resource: &mut Value) {
    resource["DeletionPolicy"] = "Retain".into();
    resource["UpdateReplacePolicy"] = "Retain".into();
}

/// A copy of a template with each moving definition edited in its place.
fn edited(moving: &Moving, template: &Value, change: impl Fn(&mut Value)) -> Result<Value> {
    let mut template = template.clone();
    moving.each_definition(&mut template["Resources"], &mut |definition, resource| {
        change(resource);
        Ok(Some(definition.key.clone()))
    })?;
    Ok(template)
}

fn retaining(moving: &Moving) -> Result<Step> {
    let purpose = match moving.is_listeners() {
        true => "keeps each listener and rule if its resource leaves the stack",
        false => "keeps the service if its resource leaves the stack",
    };
    Ok(Step::new("1-retain", purpose, edited(moving, &moving.template.value, retain)?))
}

pub fn forward(moving: &Moving, form: Form) -> Result<Vec<Step>> {
    let mut new_ids = BTreeSet::new();
    for (id, new) in moving.ids.iter().map(|(id, new)| (id, new.of(id))) {
        check_free(moving, id, &new)?;
        ensure!(new_ids.insert(new), moving.template.error_in(id, "another service is to get the same logical id"));
    }
    let mut redirected = moving.template.value.clone();
    moving.redirect(&mut redirected, Redirect::ToAdopter)?;
    let converted = edited(moving, &redirected, |resource| match form {
        _ if !is_native(resource) => {}
        Form::Registry => resource["Type"] = REGISTRY_TYPE.into(),
        Form::Custom => {
            resource["Type"] = kind(resource).custom_type().into();
            resource["Properties"]["ServiceToken"] = json!({ "Fn::ImportValue": SERVICE_TOKEN_EXPORT });
        }
    })?;
    let purpose = match moving.is_listeners() {
        true => "hands each to ecs-delta under a new logical id, with its ARN and its weights",
        false => "hands the running service to ecs-delta, under a new logical id",
    };
    let mut adopt = Step::new(ADOPT, purpose, converted.clone());
    let mut own = Step::new("3-own", "ends the adoption; keep this one as your template", converted);

    let mut unnamed = Vec::new();
    moving.each_definition(&mut adopt.template["Resources"], &mut |definition, resource| {
        retain(resource);
        resource["Properties"]["AdoptExisting"] = true.into();
        if !is_service(moving.scope.resource(&definition.ids[0])) {
            return Ok(Some(definition.key.clone()));
        }
        let known = moving.deployed_arn(&definition.key).map(name_of);
        let name = known.map_or_else(|| name_parameter(definition), Value::from);
        // A parameter may leave the name empty.
        if definition.ids.iter().all(|id| moving.scope.properties(id)["ServiceName"] == "") {
            resource["Properties"]["ServiceName"] = Value::Null;
        }
        if fill_in_name(&mut resource["Properties"]["ServiceName"], &name) && known.is_none() {
            unnamed.extend(definition.ids.clone());
        }
        Ok(Some(definition.key.clone()))
    })?;
    unnamed.iter().try_for_each(|id| adopt.declare(moving, id, true))?;
    for step in [&mut adopt, &mut own] {
        moving.each_definition(&mut step.template["Resources"], &mut |Definition { key, ids }, _| {
            let renamed = moving.ids[&ids[0]].of(key);
            step.renames.insert(key.clone(), renamed.clone());
            Ok(Some(renamed))
        })?;
    }
    Ok(vec![retaining(moving)?, adopt, own])
}

fn name_parameter(definition: &Definition) -> Value {
    let name = format!("{}{NAME_SUFFIX}", definition.key);
    json!({ "Ref": if name.contains('{') { json!({ "Fn::Sub": name }) } else { name.into() } })
}

/// Puts `name` wherever CloudFormation would have generated one. False if there is no such place.
fn fill_in_name(written: &mut Value, name: &Value) -> bool {
    if written.is_blank() || written["Ref"] == "AWS::NoValue" {
        *written = name.clone();
        return true;
    }
    let branches = written.get_mut("Fn::If").and_then(Value::as_array_mut).into_iter().flatten().skip(1);
    branches.fold(false, |any, branch| fill_in_name(branch, name) | any)
}

/// The properties that the native type lacks.
pub fn extra_properties() -> impl Iterator<Item = &'static str> {
    ROWS.iter().filter(|row| row.route(Controller::Ecs) == Route::Handler).map(|row| row.path)
}

pub fn back(moving: &Moving) -> Result<Vec<Step>> {
    let original = &moving.template.value;
    let make_native = |resource: &mut Value| {
        resource["Type"] = kind(resource).native_type().into();
        for name in extra_properties().chain(["ServiceToken", "ServiceTimeout"]) {
            resource["Properties"].remove_key(name);
        }
    };
    let mut detached =
        Step::new(IMPORT, "brings it back as a native resource, in an import change set", original.clone());
    let used = moving.redirect(&mut detached.template, Redirect::ToParameters)?;
    for id in moving.ids.keys() {
        detached.declare(moving, id, false)?;
        if used.contains(&format!("{id}{NAME_SUFFIX}")) {
            detached.declare(moving, id, true)?;
        }
        check_free(moving, id, PLACEHOLDER)?;
        let placeholder = &mut detached.template["Resources"][PLACEHOLDER];
        placeholder["Type"] = "AWS::CloudFormation::WaitConditionHandle".into();
        placeholder["Metadata"][id] = json!({ "Ref": format!("{id}{ARN_SUFFIX}") });
    }
    let mut remove =
        Step::new(REMOVAL, "takes the resource out; what referred to it uses parameters", detached.template.clone());
    remove.parameters.clone_from(&detached.parameters);
    moving.each_definition(&mut remove.template["Resources"], &mut |_, _| Ok(None))?;
    detached.template = edited(moving, &detached.template, |resource| {
        make_native(resource);
        retain(resource);
    })?;
    let own = Step::new(
        "4-own",
        "restores the references; keep this one as your template",
        edited(moving, original, make_native)?,
    );
    Ok(vec![retaining(moving)?, remove, detached, own])
}
