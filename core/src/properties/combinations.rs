//! What the schema cannot say: values and combinations that ECS never accepts.

use super::members;
use crate::arn::is_bare_family;
use crate::json::JsonExt;
use crate::model::tags::{CHARACTERS, PREFIX, is_allowed, is_reserved};
use crate::model::{Controller, is_symbolic};
use crate::policy::{self, Meaning};
use serde_json::Value;
use std::collections::BTreeSet;

pub fn problems(values: &Value, meaning: &Meaning) -> Vec<String> {
    let controller = Controller::named(values.at("DeploymentController.Type"));
    let mut found = Vec::new();
    let mut refuse_if = |wrong: bool, problem: &str| found.extend(wrong.then(|| problem.to_owned()));
    let has = |path: &str| !values.at(path).is_blank();
    // In a preview, what is not known yet may turn out to be AWS::NoValue.
    let surely_has = |path: &str| has(path) && !is_symbolic(values.at(path));
    let percent = |name: &str| meaning.get(&format!("DeploymentConfiguration.{name}")).as_i64();

    refuse_if(
        surely_has("LaunchType") && surely_has("CapacityProviderStrategy"),
        "LaunchType: cannot be combined with CapacityProviderStrategy; keep one of them",
    );
    refuse_if(
        values["LaunchType"] == "EC2" && surely_has("PlatformVersion") && !meaning.is_default("PlatformVersion"),
        "PlatformVersion: applies to Fargate only, and LaunchType is EC2; remove it",
    );
    refuse_if(
        !has("TaskDefinition") && controller != Controller::External,
        "TaskDefinition: required, unless DeploymentController is EXTERNAL",
    );
    for name in ["DesiredCount", "HealthCheckGracePeriodSeconds"] {
        refuse_if(values[name].int() < 0, &format!("{name}: expected at least 0, found {}", values[name]));
    }
    refuse_if(
        !is_plain(&values["ServiceName"], |c| c.is_ascii_alphanumeric() || "-_".contains(c))
            || values["ServiceName"].text().len() > 255,
        "ServiceName: expected at most 255 letters, digits, hyphens and underscores",
    );
    refuse_if(
        values["AdoptExisting"] == true && !has("ServiceName"),
        "AdoptExisting: needs ServiceName, the name of the service to take over",
    );
    refuse_if(
        has("CodeDeploy.ApplicationName") != has("CodeDeploy.DeploymentGroupName"),
        "CodeDeploy: give both ApplicationName and DeploymentGroupName, or neither to have the group found",
    );
    refuse_if(
        values["CapacityProviderStrategy"]
            .items()
            .iter()
            .any(|item| item.is_object() && item["CapacityProvider"].is_blank()),
        "CapacityProviderStrategy: every item needs a CapacityProvider",
    );
    refuse_if(
        values["NetworkConfiguration"]["AwsvpcConfiguration"].is_object()
            && !has("NetworkConfiguration.AwsvpcConfiguration.Subnets"),
        "NetworkConfiguration.AwsvpcConfiguration.Subnets: expected at least one subnet",
    );
    refuse_if(
        percent("MinimumHealthyPercent").is_some_and(|least| !(0..=100).contains(&least)),
        "DeploymentConfiguration.MinimumHealthyPercent: expected 0 to 100",
    );
    refuse_if(
        percent("MaximumPercent").is_some_and(|most| most < 100),
        "DeploymentConfiguration.MaximumPercent: expected at least 100",
    );
    refuse_if(
        percent("MaximumPercent") == Some(100) && percent("MinimumHealthyPercent") == Some(100),
        "DeploymentConfiguration: with MaximumPercent and MinimumHealthyPercent both 100 no task could be replaced; \
         change one",
    );
    refuse_if(
        values["AvailabilityZoneRebalancing"] == "ENABLED" && percent("MaximumPercent").is_some_and(|most| most <= 100),
        "AvailabilityZoneRebalancing: needs a MaximumPercent above 100 and the REPLICA strategy; set it to DISABLED",
    );
    refuse_if(
        has_classic_balancer(&values["LoadBalancers"]) && surely_has("Monitoring") && !meaning.is_default("Monitoring"),
        "Monitoring: a service behind a Classic load balancer has no 20-second metrics; use a target group, or 60",
    );
    for (block, strategy) in [("LinearConfiguration", "LINEAR"), ("CanaryConfiguration", "CANARY")] {
        let chosen = &values["DeploymentConfiguration"]["Strategy"];
        refuse_if(
            surely_has(&format!("DeploymentConfiguration.{block}")) && chosen != strategy && !is_symbolic(chosen),
            &format!("DeploymentConfiguration.{block}: needs Strategy: {strategy}"),
        );
    }
    if values["SchedulingStrategy"] == "DAEMON" {
        for name in ["DesiredCount", "PlacementStrategies", "VolumeConfigurations"] {
            refuse_if(surely_has(name), &format!("{name}: a DAEMON service cannot have it; remove it"));
        }
        refuse_if(values["LaunchType"] == "FARGATE", "LaunchType: a DAEMON service cannot run on Fargate; use EC2");
        refuse_if(controller != Controller::Ecs, "DeploymentController: a DAEMON service needs the ECS controller");
    }
    found.extend(controller_problems(controller, meaning));
    found.extend(kept_image_problems(controller, values));
    found.extend(tag_problems("Tags", &values["Tags"]));
    for (path, tags) in members::under(values, "VolumeConfigurations.ManagedEBSVolume.TagSpecifications") {
        found.extend(tag_problems(&format!("{path}.Tags"), &tags["Tags"]));
    }
    found.extend(members::problems(values));
    found
}

fn controller_problems(controller: Controller, meaning: &Meaning) -> Vec<String> {
    let mut found = Vec::new();
    let balancers = meaning.get("LoadBalancers");
    if controller == Controller::CodeDeploy && !is_symbolic(balancers) && balancers.items().len() != 1 {
        found.push("LoadBalancers: a CODE_DEPLOY service needs exactly one target group".into());
    }
    if let Some(path) = policy::needing_ecs_controller(meaning).find(|path| !is_symbolic(meaning.get(path)))
        && controller != Controller::Ecs
    {
        let way_out = if path.ends_with("Alarms") && controller == Controller::CodeDeploy {
            "set the alarms on the CodeDeploy deployment group instead"
        } else {
            "remove it, or use the ECS controller"
        };
        found.push(format!("{path}: needs the ECS controller, and DeploymentController is {controller}; {way_out}"));
    }
    found
}

fn kept_image_problems(controller: Controller, values: &Value) -> Option<String> {
    let names: Vec<_> = values["KeepLiveImages"].items().iter().filter_map(|it| it["ContainerName"].as_str()).collect();
    let twice = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name));
    let named = &values["TaskDefinition"];
    let problem = match twice {
        _ if names.is_empty() => return None,
        Some((_, name)) => format!("the container {name:?} is given twice; keep one"),
        None if controller == Controller::External => {
            "under the EXTERNAL controller the stack deploys no task definition; remove it".into()
        }
        None if values["ExternallyManaged"].items().iter().any(|path| path == "TaskDefinition") => {
            "cannot be combined with ExternallyManaged: [TaskDefinition], which deploys no edit; keep one of them"
                .into()
        }
        None if named.some_text().is_some_and(is_bare_family) && !is_symbolic(named) => {
            "needs an exact revision in TaskDefinition, as a family's latest may be the pipeline's; use a Ref".into()
        }
        None => return None,
    };
    Some(format!("KeepLiveImages: {problem}"))
}

pub(super) fn tag_problems(path: &str, tags: &Value) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let tags = tags.items().iter().enumerate().filter(|(_, tag)| tag.is_object());
    tags.filter_map(|(index, tag)| {
        let key = tag["Key"].text();
        let problem = if key.is_empty() {
            "Key: required, but missing".into()
        } else if is_reserved(key) {
            format!("Key: {key:?} is reserved; keys may not start with aws: or {PREFIX}")
        } else if !seen.insert(key) {
            format!("Key: {key:?} is given twice; keep one")
        } else {
            let part = ["Key", "Value"].into_iter().find(|part| !is_plain(&tag[part], is_allowed))?;
            format!("{part}: expected only {CHARACTERS}")
        };
        Some(format!("{path}[{index}].{problem}"))
    })
    .collect()
}

pub fn has_classic_balancer(balancers: &Value) -> bool {
    balancers.items().iter().any(|it| !it["LoadBalancerName"].is_blank() && it["TargetGroupArn"].is_blank())
}

fn is_plain(value: &Value, allowed: impl Fn(char) -> bool) -> bool {
    is_symbolic(value) || value.text().chars().all(allowed)
}
