//! The one CodeDeploy deployment that carries every task change.
//!
//! CodeDeploy resets what an AppSpec leaves out (the platform version, the capacity strategy), so
//! ours is complete: the live primary task set, overlaid with what was touched.

use super::outcome::{Change, Effect, Plan, Write, outcome};
use super::situation::Situation;
use crate::aws::{Api, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::is_symbolic;
use serde_json::{Value, json};

const HOOKS: [&str; 5] =
    ["BeforeInstall", "AfterInstall", "AfterAllowTestTraffic", "BeforeAllowTraffic", "AfterAllowTraffic"];

/// The group's names are in the call only where the template gives them; the machines find the rest.
pub(super) fn deployment(situation: &Situation, plan: &Plan, changes: &[&Change]) -> Result<Option<Write>, Failure> {
    if changes.is_empty() {
        return Ok(None);
    }
    if let Some(change) = changes.iter().find(|change| change.row.path == "LoadBalancers") {
        check_balancer(change)?;
    }
    if changes.iter().any(|change| change.row.path == "NetworkConfiguration" && !can_carry(&change.target)) {
        let cause = "a CodeDeploy deployment can change it only to one with a security group";
        let way_out = "Name one in SecurityGroups: a service with none has the VPC's default group";
        return Err(Failure::refusal("NetworkConfiguration", cause, way_out));
    }
    let runs = situation.revision_of(outcome(situation, plan, "TaskDefinition"));
    let content = appspec(situation, plan, runs.text()).to_string();
    let mut input =
        json!({ "revision": { "revisionType": "AppSpecContent", "appSpecContent": { "content": content } } });
    if let Some((application, group)) = situation.desired.deployment_group() {
        input["applicationName"] = application.into();
        input["deploymentGroupName"] = group.into();
    }
    if let Some(config) = situation.desired.get("CodeDeploy.DeploymentConfigName").some_text() {
        input["deploymentConfigName"] = config.into();
    }
    let rows = changes.iter().map(|change| change.row).collect();
    Ok(Some(Write {
        call: Call::new(Api::CreateDeployment, input),
        effect: Effect::Deployment,
        rows,
        runs: Some(runs.text().into()),
    }))
}

/// An AppSpec takes all three network settings or none, and at least one security group.
pub(super) fn can_carry(network: &Value) -> bool {
    is_symbolic(network) || !network["AwsvpcConfiguration"]["SecurityGroups"].is_blank()
}

fn check_balancer(change: &Change) -> Result<(), Failure> {
    let fixed = ["TargetGroupArn", "LoadBalancerName", "AdvancedConfiguration"];
    if change.target.items().len() == 1 && fixed.iter().all(|member| change.target[0][member] == change.live[0][member])
    {
        return Ok(());
    }
    let cause = "on a CODE_DEPLOY service only ContainerName and ContainerPort can change; \
                 the deployment group chooses the target group";
    Err(Failure::refusal(
        "LoadBalancers",
        cause,
        "Change the target groups on the deployment group, and leave them as they are here",
    ))
}

fn appspec(situation: &Situation, plan: &Plan, task_definition: &str) -> Value {
    let value = |path| outcome(situation, plan, path);
    let or = |value: &Value, default: Value| if value.is_null() { default } else { value.clone() };
    let balancer = &value("LoadBalancers")[0];
    let mut properties = json!({
        "TaskDefinition": situation.live.task_definition_arn(task_definition),
        "LoadBalancerInfo": { "ContainerName": balancer["ContainerName"], "ContainerPort": balancer["ContainerPort"] },
    });

    let strategy = value("CapacityProviderStrategy").items();
    if !strategy.is_empty() {
        let spelt_out = |item: &Value| {
            let [base, weight] = ["Base", "Weight"].map(|name| or(&item[name], json!(0)));
            json!({ "CapacityProvider": item["CapacityProvider"], "Base": base, "Weight": weight })
        };
        properties["CapacityProviderStrategy"] = strategy.iter().map(spelt_out).collect();
    }
    let has_version = !situation.live.values()["PlatformVersion"].is_blank() || value("PlatformVersion") != "LATEST";
    if has_version && strategy.iter().all(|item| item["CapacityProvider"].text().starts_with("FARGATE")) {
        properties["PlatformVersion"] = value("PlatformVersion").clone();
    }
    let network = &value("NetworkConfiguration")["AwsvpcConfiguration"];
    // Left out, it stays as it is.
    if can_carry(value("NetworkConfiguration")) {
        properties["NetworkConfiguration"] = json!({ "AwsvpcConfiguration": {
            "Subnets": network["Subnets"],
            "SecurityGroups": network["SecurityGroups"],
            "AssignPublicIp": or(&network["AssignPublicIp"], json!("DISABLED")),
        }});
    }

    let mut appspec = json!({
        "version": "0.0",
        "Resources": [{ "TargetService": { "Type": "AWS::ECS::Service", "Properties": properties } }],
    });
    let functions = situation.desired.get("CodeDeploy.Hooks");
    let hooks: Vec<Value> =
        HOOKS.into_iter().filter_map(|hook| Some(json!({ hook: functions[hook].some_text()? }))).collect();
    if !hooks.is_empty() {
        appspec["Hooks"] = hooks.into();
    }
    appspec
}
