//! `migrate --to-ecs-blue-green`: from CodeDeploy to ECS's own blue/green, in place.

mod edits;
mod guard;
mod routes;
mod strategy;
mod survey;

use super::Options;
use super::index::Index;
use super::nesting::Draft;
use super::selection::{is_logical_id, is_written_out};
use super::steps::Step;
use crate::account::Connection;
use crate::evaluate::Scope;
use crate::template::nested::{join_id, split_id};
use crate::template::{as_function, is_native, is_service};
use anyhow::{Context, Result, bail, ensure};
use ecs_delta_handler::json::JsonExt;
use edits::Editor;
pub use guard::Departure;
use std::collections::BTreeMap;
use survey::Survey;

pub const MOVE: &str = "3-move";
const STEPS: [(&str, &str); 4] = [
    ("1-role", "adds the role with which ECS shifts traffic"),
    ("2-routes", "lists both target groups, with all traffic on the live one"),
    (MOVE, "moves the service to ECS's own deployments, in one call"),
    ("4-clean-up", "removes the CodeDeploy resources; keep this one as your template"),
];

const HOOKS: &str = "\
ECS rolls back when a hook returns no hookStatus, and a CodeDeploy hook returns none, so it would fail every release. \
Remove CodeDeploy.Hooks and deploy, move the service, and add the rewritten function before the next release. In place \
of calling PutLifecycleEventHookExecutionStatus, it has to return {\"hookStatus\": \"SUCCEEDED\"}, \"FAILED\" or \
\"IN_PROGRESS\". Its event has executionDetails.serviceArn and targetServiceRevisionArn, and no DeploymentId. It goes \
in DeploymentConfiguration.LifecycleHooks, with a RoleArn that lets ECS invoke it";

/// The stage that runs once at the same point. PRE_PRODUCTION_TRAFFIC_SHIFT would run before every step.
const STAGES: [(&str, &str); 5] = [
    ("BeforeInstall", "PRE_SCALE_UP"),
    ("AfterInstall", "POST_SCALE_UP"),
    ("AfterAllowTestTraffic", "POST_TEST_TRAFFIC_SHIFT"),
    ("BeforeAllowTraffic", "POST_TEST_TRAFFIC_SHIFT"),
    ("AfterAllowTraffic", "POST_PRODUCTION_TRAFFIC_SHIFT"),
];

/// The steps, their index, and what to know before deploying them.
pub async fn draft<'a>(
    connection: &Connection,
    scope: &'a Scope<'a>,
    options: &Options,
) -> Result<(Draft<'a>, Index, Vec<String>)> {
    let (mut stacks, mut departures, mut advice) = (BTreeMap::new(), Vec::new(), Vec::new());
    let services = chosen(scope, options)?;
    for path in &services {
        let (stack, id) = split_id(path);
        let template = scope.template_of(stack).unwrap_or(scope.template);
        check(scope, path).map_err(|cause| template.error_in(id, cause))?;
        let survey = Survey::of(connection, scope, path).await.with_context(|| format!("{path} cannot be moved"))?;
        let unchanged = || STEPS.map(|(name, purpose)| Step::new(name, purpose, template.value.clone())).to_vec();
        let (_, steps) = stacks.entry(stack.to_owned()).or_insert_with(|| (template, unchanged()));
        let mut editor = Editor { scope, stack, id, survey: &survey, steps, notes: Vec::new() };
        editor.edit().map_err(|cause| template.error_in(id, format!("{cause:#}")))?;
        advice.push(format!("{path} serves from {}.", survey.live_name()));
        advice.extend(editor.notes.iter().map(|note| format!("  {note}")));
        departures.push(Departure::of(&survey));
    }
    let edited = edited_resources(&stacks);
    let draft = Draft::around(scope, stacks)?;
    advice.extend(
        [
            "Stop every pipeline that releases through CodeDeploy first. Afterwards it has to call UpdateService.",
            "Before 3-move, the installation's PassableRoleArns must cover the role that 1-role adds.",
            "Expect the move to start a deployment, which takes the new strategy's time and waits for any approval.",
            "Each step is a change set that is checked before it runs. The script stops if a release has moved traffic.",
        ]
        .map(String::from),
    );
    let index = Index { departures, edited, ..Index::of_steps(services, &draft) };
    Ok((draft, index, advice))
}

fn chosen(scope: &Scope, options: &Options) -> Result<Vec<String>> {
    let mut services = scope.all_resources(|_, it| is_service(it));
    services.retain(|it| {
        scope.presence(it) != false && scope.properties(it)["DeploymentController"]["Type"] == "CODE_DEPLOY"
    });
    let file = &scope.template.source.name;
    ensure!(!services.is_empty(), "{file} has no service with the CODE_DEPLOY controller");
    if let Some(unknown) = options.resource.iter().find(|id| !services.contains(id)) {
        bail!("--resource {unknown}: {file} has no such CODE_DEPLOY service; it has {}", services.join(", "));
    }
    services.retain(|id| options.resource.is_empty() || options.resource.contains(id));
    Ok(services)
}

fn check(scope: &Scope, path: &str) -> Result<()> {
    let (stack, id) = split_id(path);
    let written = scope.template_of(stack).map(|template| &template.value["Resources"][id]["Properties"]);
    let is_plain = written.is_some_and(|it| it.is_object() && as_function(it).is_none());
    ensure!(
        is_plain && is_logical_id(id) && is_written_out(scope, stack),
        "a loop or a function makes it; write it out"
    );
    ensure!(
        !is_native(scope.resource(path)),
        "it is a native service; move it to ecs-delta first, with `ecs-delta migrate`"
    );
    let hooks = scope.properties(path).at("CodeDeploy.Hooks").clone();
    let stages: Vec<_> = STAGES
        .iter()
        .filter(|(hook, _)| !hooks[hook].is_blank())
        .map(|(hook, stage)| format!("{stage} for {hook}"))
        .collect();
    ensure!(stages.is_empty(), "its hooks cannot be carried over. {HOOKS}, at the stage {}", stages.join(" and "));
    Ok(())
}

/// By step, the paths of the resources that it adds, edits or removes.
fn edited_resources(stacks: &super::nesting::Stacks) -> BTreeMap<String, Vec<String>> {
    let mut edited = BTreeMap::<String, Vec<String>>::new();
    for (stack, (template, steps)) in stacks {
        let states: Vec<_> = [&template.value].into_iter().chain(steps.iter().map(|step| &step.template)).collect();
        for (pair, step) in states.windows(2).zip(steps) {
            let [old, new] = [pair[0], pair[1]].map(|template| &template["Resources"]);
            let ids = [old, new].into_iter().flat_map(|it| it.as_object()).flat_map(|it| it.keys());
            let changed = ids.filter(|id| old[id] != new[id]).map(|id| join_id(stack, id));
            edited.entry(step.name.into()).or_default().extend(changed);
        }
    }
    edited
}
