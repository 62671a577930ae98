//! What to know before deploying a migration.

use super::nesting::Draft;
use super::references::Moving;
use super::selection::Selection;
use super::steps::{Step, extra_properties};
use super::{Form, Options, roles};
use crate::plan::Comparison;
use crate::template::nested::{join_id, local_path, location_property};
use crate::template::{NATIVE_TYPE, SERVICE_TOKEN_EXPORT, Source, Template, has_secure_reference};
use encoding_rs::UTF_8;

const LOST: [(&str, &str); 5] = [
    ("CodeDeploy", "it starts no CodeDeploy deployment"),
    ("Rollout", "it has its own time limit, and only the circuit breaker ends a failing rollout"),
    ("ExternallyManaged", "an update may put the value of the template back"),
    ("KeepLiveImages", "the next new task definition ships the image in the template"),
    ("AdoptExisting", "once 4-own is deployed, removing the resource deletes the service"),
];

pub fn all(selection: &Selection, draft: &Draft, options: &Options) -> Vec<String> {
    let (scope, mut advice) = (selection.scope, Vec::new());
    let arriving = || selection.paths().filter(|path| scope.resource(path)["Type"] == NATIVE_TYPE);
    if options.listeners {
        advice.push(match options.back {
            true => {
                "From the import on, an edit of a native listener or rule may send traffic to the idle group.".into()
            }
            false => format!(
                "Install ecs-delta first, with these load balancers in LoadBalancerNames: the templates import \
                 {SERVICE_TOKEN_EXPORT}."
            ),
        });
    } else if arriving().next().is_some() {
        advice.push(match options.form {
            Form::Custom => format!("Install ecs-delta first: the templates import {SERVICE_TOKEN_EXPORT}."),
            Form::Registry => "Install ecs-delta first, with its registry type.".into(),
        });
    }
    let roles = roles::to_pass(scope, arriving());
    if !roles.is_empty() {
        advice.push("Before the first release, the installation's PassableRoleArns must cover:".into());
        advice.extend(roles.iter().map(|role| format!("  {role}")));
    }
    for (path, moving) in &selection.stacks {
        advice.extend(refusals(path, &draft.stacks[path].1).into_iter().filter(|_| !options.back));
        advice.extend(scope.in_stack(path, || if options.back { back(moving) } else { forward(moving, options.form) }));
    }
    advice.extend(Selection::unread(scope));
    for sentence in draft.stacks.values().flat_map(|(template, _)| on_template(template)) {
        advice.extend((!advice.contains(&sentence)).then_some(sentence));
    }
    advice.extend(what_to_keep(selection, draft, options));
    advice
        .extend(options.back.then(|| "An import takes the template on trust. Run drift detection afterwards.".into()));
    advice.push("Each step is a change set that is checked before it runs. Running this again is always safe.".into());
    advice
}

fn what_to_keep(selection: &Selection, draft: &Draft, options: &Options) -> Vec<String> {
    let copy = |path: &String| {
        let (template, steps) = &draft.stacks[path];
        let has_children = draft.stacks.keys().any(|other| other != path && other.starts_with(&join_id(path, "")));
        let paths = if has_children { ", and put its nested stacks' paths back" } else { "" };
        let last = options.out.join(&steps.last()?.file);
        let is_alike = |other: &String| {
            draft.stacks.get(other).and_then(|it| it.1.last()).map(|it| &it.template)
                == steps.last().map(|it| &it.template)
        };
        let file = |template: &Template| template.source.path().canonicalize().ok();
        let mut sharers = selection.scope.all_resources(|_, it| location_property(it).is_some()).into_iter();
        if let Some(other) = sharers
            .find(|it| selection.scope.template_of(it).is_some_and(|it| file(it) == file(template)) && !is_alike(it))
        {
            let (last, name) = (last.display(), &template.source.name);
            return Some(format!(
                "Afterwards, point {path} at a copy of {last}. Leave {name} as it is: {other} uses it too."
            ));
        }
        Some(format!("Afterwards, copy {} over {}{paths}.", last.display(), template.source.name))
    };
    selection.stacks.keys().filter_map(copy).filter(|_| draft.stacks.len() > 1).collect()
}

/// The adoption is planned here, so that a refusal is known before step 1.
fn refusals(stack: &str, steps: &[Step]) -> Vec<String> {
    let parse = |step: &Step| Template::parse(Source::new("a step", &step.template.to_string()));
    let parsed: Vec<_> = steps.iter().take(2).flat_map(parse).collect();
    let [retain, adopt] = parsed.as_slice() else { return Vec::new() };
    let services = Comparison::new(retain, adopt).report_offline(&[]).into_iter().flat_map(|report| report.services);
    let sentence = |id: &str, refusal| format!("Step 2 will be refused for {}. {refusal}", join_id(stack, id));
    services.filter_map(|it| Some(sentence(&it.logical_id, it.refusal?))).collect()
}

fn code_deploy_services<'a>(moving: &'a Moving) -> impl Iterator<Item = &'a String> {
    moving.ids.keys().filter(|id| moving.scope.properties(id)["DeploymentController"]["Type"] == "CODE_DEPLOY")
}

fn forward(moving: &Moving, form: Form) -> Vec<String> {
    let mut advice = Vec::new();
    let is_native = |id: &&String| crate::template::is_native(moving.scope.resource(id));
    let other_way = if moving.is_listeners() { "" } else { ", or --form registry" };
    for id in moving.ids.keys().filter(is_native).filter(|_| matches!(form, Form::Custom)) {
        let properties = moving.scope.evaluate(&moving.scope.resource(id)["Properties"]);
        let written = moving.scope.resource(id)["Properties"].as_object().into_iter().flatten();
        // One may be built from pieces, or stand in a branch that is not taken here.
        let secure = written.filter(|(name, it)| has_secure_reference(&format!("{it}{}", properties[name])));
        advice.extend(secure.map(|(name, _)| {
            format!(
                "{id} has a secretsmanager or ssm-secure reference in {name}, which CloudFormation does not \
                 resolve for a custom resource. Use a NoEcho parameter{other_way}."
            )
        }));
    }
    advice.extend(code_deploy_services(moving).filter(is_native).map(|id| {
        format!(
            "From step 2 on, a new task definition for {id} is released through CodeDeploy. \
             If a pipeline releases it, add KeepLiveImages or ExternallyManaged: [TaskDefinition]."
        )
    }));
    advice
}

fn back(moving: &Moving) -> Vec<String> {
    let mut advice = Vec::new();
    for id in moving.ids.keys().filter(|_| !moving.is_listeners()) {
        let resource = moving.scope.resource(id);
        for name in extra_properties().filter(|name| !resource["Properties"][name].is_null()) {
            let effect = LOST.iter().find(|(lost, _)| *lost == name).map(|(_, effect)| format!(": {effect}"));
            advice
                .push(format!("{id} loses {name}, which {NATIVE_TYPE} cannot express{}.", effect.unwrap_or_default()));
        }
    }
    advice.extend(code_deploy_services(moving).map(|id| {
        format!(
            "{id} uses CODE_DEPLOY, where {NATIVE_TYPE} fails on a change to the task definition, \
             network or platform version."
        )
    }));
    advice
}

/// About the file itself, in either direction.
fn on_template(template: &Template) -> Vec<String> {
    const PACKAGED: [&str; 5] = ["CodeUri", "ContentUri", "DefinitionUri", "TemplateURL", "Location"];
    let resources = || template.value["Resources"].as_object().into_iter().flat_map(|resources| resources.values());
    let has_local_paths = resources()
        .any(|it| PACKAGED.iter().chain(&["Code"]).any(|name| local_path(&it["Properties"][name]).is_some()));
    let is_cdk =
        template.source.text.contains("aws:cdk:path") || !template.value["Rules"]["CheckBootstrapVersion"].is_null();
    let advice = [
        (
            is_cdk,
            "This is CDK output, and the next cdk deploy would undo the migration. Use the EcsDelta aspect instead.",
        ),
        (has_local_paths, "The template has local paths. The script keeps the deployed artifacts, and builds nothing."),
        (
            template.source.text.contains("AutoPublishAlias"),
            "SAM publishes a new version of a function that refers to a service. \
             The script stops at that, for you to review.",
        ),
        (
            template.source.text.contains("AWS::Include"),
            "References to a service inside an AWS::Include file are not changed.",
        ),
        (
            template.source.marked_as.is_some_and(|encoding| encoding != UTF_8),
            "The steps are UTF-16, like the template. The script sends them as UTF-8.",
        ),
    ];
    advice.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()).collect()
}
