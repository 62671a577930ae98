//! What the AWS CLI is given to deploy a step: the change set's input, the templates to upload, and tag calls.

use super::index::{Entry, Index, Templates};
use super::position::deployed;
use super::rewrite::rewrite;
use super::steps::IMPORT;
use crate::account::{self, Stack};
use crate::evaluate::symbols::is_unknown;
use crate::evaluate::{Context, Scope};
use crate::template::Template;
use crate::template::deployed::packaged;
use crate::template::nested::{location_property, split_id};
use anyhow::{Context as _, Result, bail, ensure};
use ecs_delta_core::digest::digest;
use ecs_delta_core::view::{Router, forwarded_to, keyed};
use ecs_delta_handler::arn::{ServiceArn, name_of, target_group_name};
use ecs_delta_handler::aws::{Api, Aws};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::ResourceKind;
use ecs_delta_handler::plan::routing::describe_one_call;
use ecs_delta_handler::plan::{tag_call, untag_arn_call};
use ecs_delta_handler::records::{Owner, PREFIX, Resource};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// CloudFormation takes a larger template only from S3.
const INLINE_BYTES: usize = 51_200;

pub struct Request<'a> {
    pub index: &'a Index,
    pub step: &'a Entry,
    pub templates: &'a Templates,
    pub stack: &'a Stack,
    /// The stack that the change set is for.
    pub target: &'a str,
    /// Where uploads will be, or empty if there is no bucket.
    pub url: &'a str,
}

/// Templates by their file name.
pub type Uploads = BTreeMap<String, String>;

impl Request<'_> {
    /// Without the change set's name, and what it imports. No tags or role are sent, so the stack keeps its own.
    pub fn input(&self) -> Result<(Value, Uploads)> {
        let mut uploads = Uploads::new();
        let body = self.body(self.target, &mut uploads)?;
        let mut input = json!({
            "StackName": self.stack_id(self.target),
            "ChangeSetType": if self.is_import() { "IMPORT" } else { "UPDATE" },
            "Capabilities": ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"],
            "Parameters": self.parameters()?,
        });
        match body.len() > INLINE_BYTES {
            true => input["TemplateURL"] = self.upload(body, &mut uploads)?.into(),
            false => input["TemplateBody"] = body.into(),
        }
        Ok((input, uploads))
    }

    pub fn is_import(&self) -> bool {
        self.step.name == IMPORT
    }

    fn stack_id(&self, path: &str) -> &String {
        self.stack.physical_ids.get(path).unwrap_or(&self.stack.id)
    }

    fn deployed(&self, path: &str) -> Result<&Template> {
        deployed(self.stack, path)?.with_context(|| format!("the stack has no nested stack {path}"))
    }

    /// The step's text, with the artifacts that are deployed, so that nothing is built or packaged anew.
    fn body(&self, path: &str, uploads: &mut Uploads) -> Result<String> {
        let (local, current) = (&self.templates[path], self.deployed(path)?);
        let mut wanted = packaged(&local.value, &current.value);
        let children = self.templates.keys().filter(|it| !it.is_empty() && split_id(it).0 == path && !self.is_import());
        for (child, id) in children.map(|child| (child, split_id(child).1)) {
            let property = location_property(&wanted["Resources"][id]);
            if let Some(property) = property.filter(|_| current.children.by_id.contains_key(id)) {
                let body = self.body(child, uploads)?;
                wanted["Resources"][id]["Properties"][property] = self.upload(body, uploads)?.into();
            }
        }
        if wanted == local.value { Ok(local.source.text.clone()) } else { rewrite(local, &wanted, &BTreeMap::new()) }
    }

    /// Named by its content, since a stack goes back to the old address when it rolls back.
    fn upload(&self, body: String, uploads: &mut Uploads) -> Result<String> {
        ensure!(
            !self.url.is_empty(),
            "{} has a nested template, or one over {INLINE_BYTES} bytes; set BUCKET to an S3 bucket for it",
            self.step.name
        );
        let name = format!("{}.template", digest(&[&body], 32));
        uploads.insert(name.clone(), body);
        Ok(format!("{}/{name}", self.url))
    }

    /// Every parameter keeps its deployed value, whatever its default or a configuration file says.
    fn parameters(&self) -> Result<Value> {
        let current = &self.deployed(self.target)?.value["Parameters"];
        let parameter = |name: &String| {
            if current.get(name).is_some() {
                return Some(json!({ "ParameterKey": name, "UsePreviousValue": true }));
            }
            let live = self.step.parameters.iter().find(|it| it.parameter == *name)?;
            let arn = self.stack.physical_ids.get(&live.service).map_or("", String::as_str);
            Some(json!({ "ParameterKey": name, "ParameterValue": if live.is_name { name_of(arn) } else { arn } }))
        };
        Ok(self.templates[self.target].parameter_names().filter_map(parameter).collect())
    }

    /// The services of the target stack, by the ARNs that the step before left in the root's parameters.
    pub async fn imports(&self, aws: &Aws) -> Result<Value> {
        let (template, mut context) = (&self.templates[self.target], Context::default());
        self.stack.inform(aws, &mut context, &[template, &self.stack.template]).await;
        let (deployed, arguments) = (&self.stack.template, &self.stack.arguments);
        let scope = Scope::new(deployed, arguments, &context)?;
        let resources = scope.in_stack(self.target, || scope.expand(&template.value["Resources"], &[]))?;
        let import = |live: &super::steps::LiveValue| {
            let (arn, (stack, id)) = (arguments.get(&live.parameter)?.as_ref()?, split_id(&live.service));
            let kind = ResourceKind::of_arn(arn).filter(|_| !live.is_name && stack == self.target)?;
            let entry = |identifier: Value| json!({ "ResourceType": kind.native_type(), "LogicalResourceId": id, "ResourceIdentifier": identifier });
            let Some(parsed) = ServiceArn::parse(arn) else { return Some(entry(json!({ kind.arn_attribute(): arn }))) };
            let name = parsed.cluster.unwrap_or("default");
            // The import's identifier has to be what the template's Cluster gives.
            let written = scope.evaluate_beside(&live.service, &resources[id]["Properties"]["Cluster"]);
            let cluster = match written.some_text() {
                Some(text) if !is_unknown(&written) => text.into(),
                Some(text) if context.symbols.reveal(text).to_lowercase().contains("arn") => {
                    format!("{}:cluster/{name}", parsed.prefix)
                }
                _ => name.into(),
            };
            Some(entry(json!({ "ServiceArn": arn, "Cluster": cluster })))
        };
        Ok(self.step.parameters.iter().filter_map(import).collect())
    }

    /// An import is followed by an update of the native resource, which may send the template's actions.
    /// `native` holds the templates that it will have.
    pub async fn check_traffic(&self, aws: &Aws, native: &Templates) -> Result<()> {
        let mut context = Context::default();
        self.stack.inform(aws, &mut context, &[&self.stack.template]).await;
        let scope = Scope::new(&self.stack.template, &self.stack.arguments, &context)?;
        let carried = |path: &String| {
            let live = self.index.steps.iter().flat_map(|step| &step.parameters).find(|it| it.service == *path)?;
            self.stack.arguments.get(&live.parameter)?.as_ref()
        };
        for path in &self.index.services {
            let arn = self.stack.physical_ids.get(path).or_else(|| carried(path));
            let Some((arn, kind)) = arn.and_then(|arn| Some((arn, ResourceKind::of_arn(arn)?))) else { continue };
            let (stack, id) = split_id(path);
            let resources = scope.in_stack(stack, || scope.expand(&native[stack].value["Resources"], &[]))?;
            let actions = scope.evaluate_beside(path, &resources[id]["Properties"][kind.actions()]);
            let call = describe_one_call(kind, arn);
            let reply = aws.read_patiently(call.api, call.input).await?;
            let live = Router::all_in(kind, &reply).next().with_context(|| format!("{arn} is gone"))?;
            let serving: Vec<_> = forwarded_to(live.actions()).collect();
            if let Some(idle) = forwarded_to(&actions).find(|group| !serving.contains(group)) {
                bail!(
                    "{path} would send traffic to {}, and it goes to {} now. The native type may apply that when it \
                     is imported. Deploy a template that names the live group, or release once more",
                    target_group_name(&context.symbols.reveal(idle)),
                    serving.iter().map(|it| target_group_name(it)).collect::<Vec<_>>().join(" and ")
                );
            }
        }
        Ok(())
    }

    /// Takes the old resource's name off each renamed service, which the new one could not adopt otherwise.
    pub async fn releases(&self, aws: &Aws) -> Result<Vec<Value>> {
        let mut calls = Vec::new();
        for path in &self.index.renamed {
            let Some(live) = service(aws, self.stack, path).await? else { continue };
            let (stack, id) = split_id(path);
            let old = Resource { stack_id: Some(self.stack_id(stack).clone()), logical_id: id.into() };
            let owner = Owner::from_tags(&live.tags()).filter(|it| it.id.is_some() && !it.is_another_than(&old));
            calls.extend(owner.map(|it| tag_call(&live, &Owner { id: None, adopted: true, ..it }.to_tags()).input));
        }
        Ok(calls)
    }
}

/// Takes our tags off the services that the native type holds again.
pub async fn untaggings(aws: &Aws, index: &Index, stack: &Stack) -> Result<Vec<Value>> {
    let mut calls = Vec::new();
    for path in index.services.iter().filter(|_| index.is_back) {
        let (arn, tags) = match (stack.physical_ids.get(path), service(aws, stack, path).await?) {
            (_, Some(live)) => (live.arn().to_owned(), live.tags()),
            (Some(arn), _) if index.moves_listeners => {
                let reply = aws.read_patiently(Api::DescribeTags, json!({ "ResourceArns": [arn] })).await?;
                (arn.clone(), keyed(&reply["TagDescriptions"][0]["Tags"]))
            }
            _ => continue,
        };
        let keys: Vec<_> = tags.into_keys().filter(|key| key.starts_with(PREFIX)).collect();
        calls.extend((!keys.is_empty()).then(|| untag_arn_call(&arn, &keys).input));
    }
    Ok(calls)
}

async fn service(aws: &Aws, stack: &Stack, path: &str) -> Result<Option<Live>> {
    let Some(arn) = stack.physical_ids.get(path).and_then(|arn| ServiceArn::parse(arn)) else { return Ok(None) };
    Ok(account::service(aws, arn.cluster.unwrap_or("default"), arn.name).await?)
}
