//! The waits of the CodeDeploy deployment group that the templates declare for a service.

use super::subject::Declared;
use crate::evaluate::Scope;
use crate::evaluate::replacement::Edit;
use crate::template::nested::split_id;
use crate::template::{names_in, one_or_many};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::clock::{MINUTE, Seconds};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::coerce;
use ecs_delta_handler::plan::waits::linear_waits;
use serde_json::Value;
use std::cell::OnceCell;
use std::collections::HashMap;

const GROUP: &str = "AWS::CodeDeploy::DeploymentGroup";
const CONFIG: &str = "AWS::CodeDeploy::DeploymentConfig";
const TERMINATION: &str = "BlueGreenDeploymentConfiguration.TerminateBlueInstancesOnDeploymentSuccess";

/// What is unknown counts as no wait.
pub struct Waits {
    pub group: String,
    pub shift: Seconds,
    pub hold: Seconds,
}

/// The group as the handler may find it.
#[derive(Default)]
pub struct Candidates {
    pub waits: Vec<Waits>,
    /// The edit changes the group's waits, but only after the service's update.
    pub changes_too_late: bool,
}

pub struct Groups<'a> {
    edit: &'a Edit<'a>,
    /// For each side, the groups by the name of the service that they deploy.
    by_service: OnceCell<[HashMap<String, Vec<String>>; 2]>,
}

impl<'a> Groups<'a> {
    pub fn new(edit: &'a Edit<'a>) -> Self {
        Self { edit, by_service: OnceCell::new() }
    }

    pub fn of_service(&self, id: &str, old: &Declared, new: &Declared) -> Candidates {
        if new.raw["DeploymentController"]["Type"] != "CODE_DEPLOY" {
            return Candidates::default();
        }
        let sides = [&self.edit.before, self.edit.after()];
        let by_service = self.by_service.get_or_init(|| sides.map(index));
        let [was, is] = [0, 1].map(|side| group_of(sides[side], &by_service[side], id, [old, new][side]));
        let config = &new.raw["CodeDeploy"]["DeploymentConfigName"];
        let chosen = (!config.is_null()).then(|| shift_time(sides[1], config));
        let waits = |side: usize, group: &String| waits(sides[side], group, chosen);
        let (old_waits, new_waits) = (was.as_ref().map(|it| waits(0, it)), is.as_ref().map(|it| waits(1, it)));
        let total = |it: &Option<Waits>| it.as_ref().map(|it| (it.shift, it.hold));
        match &is {
            Some(group) if needs(sides[1], id, group) => {
                Candidates { waits: Vec::from_iter(new_waits), ..Default::default() }
            }
            Some(group) if needs(sides[1], group, id) => Candidates {
                changes_too_late: total(&old_waits) != total(&new_waits),
                waits: Vec::from_iter(old_waits),
            },
            _ => Candidates { waits: old_waits.into_iter().chain(new_waits).collect(), ..Default::default() },
        }
    }
}

/// Whether CloudFormation deals with `first` before `id`.
fn needs(scope: &Scope, id: &str, first: &str) -> bool {
    let (resource, (stack, own)) = (scope.resource(id), split_id(first));
    stack == split_id(id).0
        && (names_in(resource).contains(&own) || one_or_many(&resource["DependsOn"]).iter().any(|it| it == own))
}

fn index(scope: &Scope) -> HashMap<String, Vec<String>> {
    let mut by_service: HashMap<_, Vec<_>> = HashMap::new();
    for id in scope.all_resources(|_, it| it["Type"] == GROUP).into_iter().filter(|id| scope.presence(id) != false) {
        let service = &scope.properties(&id)["ECSServices"][0]["ServiceName"];
        by_service.entry(name_of(service.text()).into()).or_default().push(id);
    }
    by_service
}

fn group_of(scope: &Scope, by_service: &HashMap<String, Vec<String>>, id: &str, service: &Declared) -> Option<String> {
    let named = &service.raw["CodeDeploy"]["DeploymentGroupName"];
    let names = [service.name.clone(), scope.attribute(id, Some("Name")).text().into()];
    let is_its = |group: &&String| {
        let properties = scope.properties(group);
        service.may_be(name_of(properties["ECSServices"][0]["ClusterName"].text()), &service.name)
            && (named.is_null() || properties["DeploymentGroupName"] == *named)
    };
    let deploying = || names.iter().filter_map(|name| by_service.get(name)).flatten().find(is_its).cloned();
    scope.origin(named, GROUP).or_else(deploying)
}

fn waits(scope: &Scope, group: &str, chosen_shift: Option<Seconds>) -> Waits {
    let properties = scope.properties(group);
    let termination = properties.at(TERMINATION);
    let hold =
        coerce::number(&termination["TerminationWaitTimeInMinutes"]).filter(|_| termination["Action"] != "KEEP_ALIVE");
    Waits {
        group: group.into(),
        shift: chosen_shift.unwrap_or_else(|| shift_time(scope, &properties["DeploymentConfigName"])),
        hold: hold.unwrap_or_default() * MINUTE,
    }
}

fn shift_time(scope: &Scope, config: &Value) -> Seconds {
    // The names of AWS's own configurations spell their numbers out.
    if let Some(name) = config.text().strip_prefix("CodeDeployDefault.ECS") {
        let numbers: Vec<f64> = name.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect();
        return MINUTE
            * match numbers[..] {
                [percent, minutes] if name.starts_with("Linear") => linear_waits(percent, minutes),
                [_, minutes] => minutes,
                _ => 0.0,
            };
    }
    if config.is_null() {
        return 0.0;
    }
    let is_named = |id: &String| scope.properties(id)["DeploymentConfigName"] == *config;
    let named = || scope.all_resources(|_, it| it["Type"] == CONFIG).into_iter().find(is_named);
    let Some(id) = scope.origin(config, CONFIG).or_else(named) else { return 0.0 };
    let routing = &scope.properties(&id)["TrafficRoutingConfig"];
    let number = |path| coerce::number(routing.at(path)).unwrap_or_default();
    let linear = linear_waits(number("TimeBasedLinear.LinearPercentage"), number("TimeBasedLinear.LinearInterval"));
    (number("TimeBasedCanary.CanaryInterval") + linear) * MINUTE
}
