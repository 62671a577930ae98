//! Finds the service's CodeDeploy deployment group. The service has no pointer to it, and cannot
//! refer to it in a template, because the group refers to the service.

use super::pacing::BRIEF;
use super::scene::Scene;
use super::search::Search;
use crate::aws::Api;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::observe;
use crate::plan::waits::linear_waits;
use crate::seen::{Halt, Need, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::{Deployment, DeploymentStatus, Fleet, Live, deploys};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const ALL_AT_ONCE: &str = "CodeDeployDefault.ECSAllAtOnce";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    pub application: String,
    pub name: String,
    pub listener: Option<String>,
    pub target_groups: Vec<String>,
    /// The least time that shifting traffic takes.
    pub shift: Seconds,
    /// How long blue is kept afterwards.
    pub hold: Seconds,
    pub skip_hold: bool,
    pub config_override: Option<String>,
}

impl Group {
    /// Its names, listener and target groups, from GetDeploymentGroup's `deploymentGroupInfo`.
    pub fn named_in(info: &Value) -> Self {
        let pair = &info["loadBalancerInfo"]["targetGroupPairInfoList"][0];
        Self {
            application: info["applicationName"].text().into(),
            name: info["deploymentGroupName"].text().into(),
            listener: pair["prodTrafficRoute"]["listenerArns"][0].some_text().map(String::from),
            target_groups: pair["targetGroups"].items().iter().map(|group| group["name"].text().into()).collect(),
            ..Self::default()
        }
    }

    /// Does not sit out the termination wait and, unless there is time, shifts all at once.
    pub fn hurry(&mut self, time_to_shift: bool) {
        self.skip_hold = true;
        if !time_to_shift {
            (self.shift, self.config_override) = (0.0, Some(ALL_AT_ONCE.into()));
        }
    }

    pub fn ends_at_traffic_shift(&self, scene: &Scene) -> bool {
        self.skip_hold || scene.request.desired.completes_on_traffic_shift()
    }

    /// The part of the termination wait that is sat out.
    pub fn awaited_hold(&self, scene: &Scene) -> Seconds {
        if self.ends_at_traffic_shift(scene) { 0.0 } else { self.hold }
    }

    pub fn active_deployments(&self, scene: &Scene, live: &Live) -> Step<Vec<Deployment>> {
        let ids = self.list(scene, "includeOnlyStatuses", json!(DeploymentStatus::ACTIVE))?;
        let mut active = get_all(scene, ids.map_or_else(|| self.ids_in_sight(scene, live), Ok)?)?;
        active.retain(|deployment| !deployment.has_ended());
        Ok(active)
    }

    /// Oldest first.
    pub fn deployments_since(&self, scene: &Scene, live: &Live, since: Seconds) -> Step<Vec<Deployment>> {
        let mut ids = self.ids_since(scene, since)?.map_or_else(|| self.ids_in_sight(scene, live), Ok)?;
        // The listing may lag behind the service.
        let makers = live.fleets().filter(|fleet| fleet.created() > since).filter_map(Fleet::made_by);
        let unlisted: Vec<_> = makers.filter(|id| !ids.iter().any(|it| it == id)).map(String::from).collect();
        ids.extend(unlisted);
        get_all(scene, ids)
    }

    /// None where listing is refused.
    pub fn ids_since(&self, scene: &Scene, since: Seconds) -> Step<Option<Vec<String>>> {
        self.list(scene, "createTimeRange", json!({ "start": since.floor() }))
    }

    fn list(&self, scene: &Scene, filter: &str, value: Value) -> Step<Option<Vec<String>>> {
        let mut input = address(&self.application, &self.name);
        input[filter] = value;
        let listed = observe::all_pages(scene.seen, Api::ListDeployments, input, "deployments");
        if let Err(Halt::Fail(failure)) = &listed
            && scene.seen.error_behind(failure).is_some_and(|error| error.code.contains("DoesNotExist"))
        {
            // Unless the group is really gone, that was a view from before it was made.
            scene.seen.read(Api::GetDeploymentGroup, address(&self.application, &self.name))?;
            return wait(BRIEF, "Waiting for CodeDeploy to list the group's deployments.");
        }
        let listed = observe::unless_refused(listed)?;
        Ok(listed.map(|ids| ids.into_iter().map(|id| id.text().into()).collect()))
    }

    /// Where listing is refused, the task sets and the group still name the latest deployments.
    pub fn ids_in_sight(&self, scene: &Scene, live: &Live) -> Step<Vec<String>> {
        let group =
            &scene.seen.read(Api::GetDeploymentGroup, address(&self.application, &self.name))?["deploymentGroupInfo"];
        let latest =
            ["lastAttemptedDeployment", "lastSuccessfulDeployment"].map(|name| group[name]["deploymentId"].some_text());
        let ids: BTreeSet<_> = live.fleets().filter_map(Fleet::made_by).chain(latest.into_iter().flatten()).collect();
        Ok(ids.into_iter().map(String::from).collect())
    }
}

/// Oldest first.
pub fn get_all(scene: &Scene, ids: Vec<String>) -> Step<Vec<Deployment>> {
    scene.seen.gather(ids.iter().map(|id| observe::deployment_look(id)))?;
    let mut deployments = ids.iter().map(|id| observe::deployment(scene.seen, id)).collect::<Step<Vec<_>>>()?;
    deployments.sort_by(Deployment::by_age);
    Ok(deployments)
}

fn address(application: &str, name: &str) -> Value {
    json!({ "applicationName": application, "deploymentGroupName": name })
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Finder {
    #[default]
    Unasked,
    Searching(Search),
    Found(Group),
}

impl Finder {
    /// A rollback is never refused for a name in its templates.
    pub fn find(&mut self, scene: &Scene, live: &Live, is_rollback: bool) -> Step<&mut Group> {
        let info = match self {
            Self::Found(group) => return Ok(group),
            Self::Searching(search) => {
                search.step(scene.seen, live, scene.request.resource.stack_name())?.ok_or_else(|| {
                    let cause =
                        format!("no deployment group that this role can read deploys the service {}", live.name());
                    let way_out = "Create one in an update of its own, or name it in CodeDeploy.ApplicationName and \
                               DeploymentGroupName";
                    Failure::refusal("CodeDeploy", &cause, way_out)
                })?
            }
            Self::Unasked => match named_group(scene, live, is_rollback)? {
                Some(info) => info,
                None => {
                    *self = Self::Searching(Search::default());
                    return Err(Halt::Again);
                }
            },
        };
        *self = Self::Found(describe(scene, info, is_rollback)?);
        Err(Halt::Again)
    }
}

fn describe(scene: &Scene, info: &Value, is_rollback: bool) -> Step<Group> {
    let termination = &info["blueGreenDeploymentConfiguration"]["terminateBlueInstancesOnDeploymentSuccess"];
    let hold = termination["terminationWaitTimeInMinutes"].as_f64().filter(|_| termination["action"] != "KEEP_ALIVE");
    let config = scene.request.desired.get("CodeDeploy.DeploymentConfigName").some_text();
    Ok(Group {
        shift: shift_time(scene, config.or(info["deploymentConfigName"].some_text()), is_rollback)?,
        hold: hold.unwrap_or_default() * MINUTE,
        ..Group::named_in(info)
    })
}

/// The group that the template names, or that made one of the service's task sets.
fn named_group<'a>(scene: &Scene<'a>, live: &Live, is_rollback: bool) -> Step<Option<&'a Value>> {
    let undone = scene.request.previous.deployment_group().filter(|_| is_rollback);
    for (application, name) in scene.request.desired.deployment_group().into_iter().chain(undone) {
        let cause = match get_group(scene, application, name)? {
            Some(info) if deploys(info, live) || info["ecsServices"].is_blank() => return Ok(Some(info)),
            Some(_) => {
                format!("the deployment group {application}/{name} deploys another service than {}", live.name())
            }
            None => format!("there is no deployment group {application}/{name}"),
        };
        if !is_rollback {
            let way_out = "Correct the two names, or remove them to have the group found";
            return Err(Failure::refusal("CodeDeploy.DeploymentGroupName", &cause, way_out).into());
        }
    }
    let Some(id) = live.fleets().find_map(Fleet::made_by) else { return Ok(None) };
    let look = observe::deployment_look(id);
    let Some(reply) = observe::unless_refused(scene.seen.read(look.call.api, look.call.input))? else {
        return Ok(None);
    };
    let maker = Deployment::from_reply(&reply["deploymentInfo"]);
    let Some((application, name)) = maker.application_name.zip(maker.deployment_group_name) else { return Ok(None) };
    Ok(get_group(scene, &application, &name)?.filter(|info| deploys(info, live)))
}

fn get_group<'a>(scene: &Scene<'a>, application: &str, name: &str) -> Step<Option<&'a Value>> {
    match scene.seen.look(Need::Once, Api::GetDeploymentGroup, address(application, name))? {
        Err(error) if error.code.contains("DoesNotExist") => Ok(None),
        reply => Ok(Some(&reply?["deploymentGroupInfo"])),
    }
}

fn shift_time(scene: &Scene, config: Option<&str>, is_rollback: bool) -> Step<Seconds> {
    let Some(name) = config.filter(|name| *name != ALL_AT_ONCE) else { return Ok(0.0) };
    let reply =
        match scene.seen.look(Need::Optional, Api::GetDeploymentConfig, json!({ "deploymentConfigName": name }))? {
            Err(error) if error.code == "DeploymentConfigDoesNotExistException" && !is_rollback => {
                let cause = format!("there is no deployment configuration {name}");
                let way_out = "Correct it, or remove it to use the group's";
                return Err(Failure::refusal("CodeDeploy.DeploymentConfigName", &cause, way_out).into());
            }
            reply => reply.unwrap_or(&Value::Null),
        };
    let minutes = |path: &str| reply["deploymentConfigInfo"]["trafficRoutingConfig"].at(path).int() as f64;
    let linear = linear_waits(minutes("timeBasedLinear.linearPercentage"), minutes("timeBasedLinear.linearInterval"));
    Ok((minutes("timeBasedCanary.canaryInterval") + linear) * MINUTE)
}
