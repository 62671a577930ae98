//! Says what an edit will not do.

use super::images::PROPERTY;
use super::outcome::Plan;
use super::situation::Situation;
use crate::arn::is_bare_family;
use crate::json::JsonExt;
use crate::model::{Controller, is_symbolic};
use crate::properties::Properties;
use serde_json::Value;

/// ECS reads these when it starts a task.
const FOR_NEW_TASKS: [&str; 5] =
    ["EnableExecuteCommand", "PropagateTags", "EnableECSManagedTags", "PlacementConstraints", "PlacementStrategies"];

pub(super) fn of_update(situation: &Situation, plan: &Plan) -> Vec<String> {
    let Situation { previous, desired, .. } = situation;
    let is_written = |path: &&str| plan.change(path).is_some_and(|it| it.is_pending() && it.live != it.target);
    let waiting = FOR_NEW_TASKS.into_iter().filter(is_written).filter(|_| !plan.restarts_tasks());
    let way_out = match desired.controller() {
        Controller::External => "",
        _ => " To restart the running ones, set a new ForceNewDeployment nonce.",
    };
    let waiting = waiting.map(|path| format!("{path} applies only to tasks that start from now on.{way_out}"));
    let known = idle(previous);
    let is_news = |idle: &(&str, String)| !known.contains(idle) || previous.get(idle.0) != desired.get(idle.0);
    let idle = idle(desired).into_iter().filter(is_news).map(|(_, note)| note);
    waiting.chain(idle).chain(on_kept_images(situation, plan)).collect()
}

fn on_kept_images(situation: &Situation, plan: &Plan) -> Option<String> {
    let Situation { previous, desired, .. } = situation;
    plan.change(PROPERTY)?;
    let deploys = plan.change("TaskDefinition").is_some() || plan.replacement.is_some();
    let is_kept = |it: &Value| desired.get(PROPERTY).items().iter().any(|kept| kept["ContainerName"] == *it);
    let names = previous.get(PROPERTY).items().iter().map(|kept| &kept["ContainerName"]);
    let dropped: Vec<_> = names.filter(|name| !is_kept(name)).map(JsonExt::text).collect();
    let lead = match deploys {
        true => format!("With the change to {PROPERTY}, this update ships"),
        false => format!("A change to {PROPERTY} deploys nothing. The next change to TaskDefinition ships"),
    };
    match &dropped[..] {
        _ if desired.is_externally_managed("TaskDefinition") || desired.controller() == Controller::External => None,
        [] => (!deploys).then(|| format!("{lead} the template's revision with the live images.")),
        names => Some(format!("{lead} the template's image for {}, in place of the pipeline's.", names.join(", "))),
    }
}

/// A sentence for each option of ours that the template sets in vain.
pub fn idle_options(properties: &Properties) -> Vec<String> {
    idle(properties).into_iter().map(|(_, note)| note).collect()
}

fn idle(properties: &Properties) -> Vec<(&'static str, String)> {
    let controller = properties.controller();
    let strategy = properties.meaning().get("DeploymentConfiguration.Strategy");
    if ["DeploymentController", "DeploymentController.Type"].iter().any(|path| is_symbolic(properties.get(path))) {
        return Vec::new();
    }
    let under = format!("under the {controller} controller");
    let (paths, place): (&[&str], _) = match controller {
        Controller::External => {
            (&["Rollout.CompleteOn", "Rollout.OnBusy", "Rollout.Preflight", "Rollout.ReviveTaskDefinition"], &*under)
        }
        Controller::Ecs if strategy == "ROLLING" => {
            let paths = &["Rollout.CompleteOn", "Rollout.OnBusy"];
            (&paths[..if properties.keeps_images() { 1 } else { 2 }], "in a rolling deployment")
        }
        Controller::Ecs | Controller::CodeDeploy => (&[], ""),
    };
    let is_set = |path: &&&str| !properties.get(path).is_blank() && !is_symbolic(properties.get(path));
    let mut idle: Vec<_> =
        paths.iter().filter(is_set).map(|path| (*path, format!("{path} does nothing {place}."))).collect();
    if controller != Controller::CodeDeploy && is_set(&&"CodeDeploy") {
        let has_a_twin = controller == Controller::Ecs && strategy != "ROLLING" && is_set(&&"CodeDeploy.CompleteOn");
        let instead = if has_a_twin { "; use Rollout.CompleteOn" } else { "" };
        idle.push(("CodeDeploy", format!("CodeDeploy does nothing {under}{instead}.")));
    }
    idle
}

/// The family that both templates name without a revision. An unchanged line deploys nothing, however far it has moved.
pub fn resting_family<'a>(previous: &Properties, desired: &'a Properties) -> Option<&'a str> {
    let named = desired.meaning().get("TaskDefinition");
    let is_ours = !desired.is_externally_managed("TaskDefinition") && desired.controller() != Controller::External;
    let is_resting = is_ours && named == previous.meaning().get("TaskDefinition") && !is_symbolic(named);
    named.some_text().filter(|named| is_resting && is_bare_family(named))
}
