//! What each step changes in the template that holds the service.

use super::routes::Route;
use super::strategy::Strategy;
use super::survey::Survey;
use crate::evaluate::Scope;
use crate::migrate::steps::Step;
use crate::template::nested::{join_id, split_id};
use crate::template::{as_function, is_native, is_routing, kind_of, names_in, one_or_many};
use anyhow::{Context, Result, ensure};
use ecs_delta_core::view::{forwarded_to, weights};
use ecs_delta_handler::arn::{name_of, target_group_name};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::waits::{ecs_waits, update_time};
use serde_json::{Value, json};
use std::collections::BTreeSet;

const GROUP_TYPE: &str = "AWS::CodeDeploy::DeploymentGroup";
const SUPPORTING_TYPES: [&str; 3] =
    ["AWS::CodeDeploy::Application", "AWS::CodeDeploy::DeploymentConfig", "AWS::IAM::Role"];

#[derive(Clone, Copy)]
enum Stage {
    Role,
    Routes,
    Move,
    CleanUp,
}

pub struct Editor<'a> {
    pub scope: &'a Scope<'a>,
    /// The service's stack, by path, and its logical id there.
    pub stack: &'a str,
    pub id: &'a str,
    pub survey: &'a Survey,
    pub steps: &'a mut [Step],
    pub notes: Vec<String>,
}

impl Editor<'_> {
    pub fn edit(&mut self) -> Result<()> {
        self.add_role()?;
        let survey = self.survey;
        for route in [&survey.production].into_iter().chain(&survey.test) {
            self.list_both_groups(route)?;
        }
        self.move_service()?;
        self.remove_code_deploy();
        Ok(())
    }

    /// Makes the same change in a step and in those after it.
    fn change(&mut self, from: Stage, change: impl Fn(&mut Value)) {
        self.steps[from as usize..].iter_mut().for_each(|step| change(&mut step.template["Resources"]));
    }

    fn resources(&self, step: Stage) -> &Value {
        &self.steps[step as usize].template["Resources"]
    }

    fn path(&self) -> String {
        join_id(self.stack, self.id)
    }

    /// The resource of this template that has a physical id.
    fn holder_of(&self, physical: &str) -> Option<String> {
        let holders =
            self.scope.context.physical_ids.iter().filter(|(_, id)| *id == physical).map(|(path, _)| split_id(path));
        let mut own =
            holders.filter(|(stack, id)| *stack == self.stack && self.resources(Stage::Role).get(id).is_some());
        own.next().map(|(_, id)| id.into())
    }

    /// A physical id as the template should say it: by its resource, by a parameter, or as it is.
    fn expression(&self, physical: &str) -> Value {
        let parameters = self.steps[0].template["Parameters"].as_object().into_iter().flat_map(|it| it.keys().cloned());
        let holder = self.holder_of(physical).filter(|id| !self.needs_the_service(id));
        let mut references = holder.into_iter().chain(parameters).map(|name| json!({ "Ref": name }));
        references
            .find(|it| self.scope.evaluate_beside(&self.path(), it) == physical)
            .unwrap_or_else(|| physical.into())
    }

    /// Whether a resource needs the service, which then cannot refer to it.
    fn needs_the_service(&self, id: &str) -> bool {
        let (mut pending, mut needed) = (vec![id], BTreeSet::new());
        while let Some(id) = pending.pop() {
            pending.extend(needs(&self.resources(Stage::Routes)[id]).filter(|it| needed.insert(*it)));
        }
        needed.contains(self.id)
    }

    fn role_id(&self) -> String {
        format!("{}TrafficRole", self.id)
    }

    fn add_role(&mut self) -> Result<()> {
        let trust =
            json!({ "Effect": "Allow", "Principal": { "Service": "ecs.amazonaws.com" }, "Action": "sts:AssumeRole" });
        let policy = "arn:${AWS::Partition}:iam::aws:policy/AmazonECSInfrastructureRolePolicyForLoadBalancers";
        let mut role = json!({ "Type": "AWS::IAM::Role", "Properties": {
            "AssumeRolePolicyDocument": { "Version": "2012-10-17", "Statement": [trust] },
            "ManagedPolicyArns": [{ "Fn::Sub": policy }],
        }});
        if let Some(condition) = self.resources(Stage::Role)[self.id].get("Condition") {
            role["Condition"] = condition.clone();
        }
        // It is there already when the steps are written again part of the way.
        let id = self.role_id();
        let is_free = self.resources(Stage::Role).get(&id).is_none_or(|it| *it == role)
            && self.steps[0].template["Parameters"][&id].is_null();
        ensure!(is_free, "the move needs the name {id}, which the template uses already");
        self.change(Stage::Role, |resources| resources[&id] = role.clone());
        Ok(())
    }

    fn list_both_groups(&mut self, route: &Route) -> Result<()> {
        let Survey { serving, idle, .. } = self.survey;
        let names = [serving, idle].map(|arn| target_group_name(arn));
        let holder = self.holder_of(&route.holder).filter(|id| is_routing(&self.resources(Stage::Routes)[id]));
        let Some((id, kind)) = holder.and_then(|id| Some((id.clone(), kind_of(&self.resources(Stage::Routes)[&id])?)))
        else {
            ensure!(
                weights(&route.actions).count() == 2,
                "{} is not in this template, and ECS needs both target groups in it. Where it is defined, give {} \
                 the weight 1 and {} the weight 0",
                route.holder,
                names[0],
                names[1]
            );
            return Ok(());
        };
        let resource = self.resources(Stage::Routes)[&id].clone();
        let mut actions = resource["Properties"][kind.actions()].clone();
        let declared = self.scope.evaluate_beside(&self.path(), &actions);
        if is_native(&resource) {
            self.notes.push(match forwarded_to(&declared).eq([serving.as_str()]) {
                true => format!("After a release, an edit of the native {id} may send traffic to the idle group. `migrate --listeners` prevents that."),
                false => format!(
                    "If 2-routes fails, its rollback may point the native {id} at {}, which has no tasks. Run `migrate --listeners` first to rule that out.",
                    names[1]
                ),
            });
        }
        let forward = actions.as_array_mut().into_iter().flatten().find(|action| action["Type"] == "forward");
        let forward = forward.filter(|it| as_function(&it["ForwardConfig"]).is_none());
        let forward = forward.with_context(|| format!("a function makes the forward action of {id}; write it out"))?;
        let groups = [(serving, 1), (idle, 0)]
            .map(|(arn, weight)| json!({ "TargetGroupArn": self.expression(arn), "Weight": weight }));
        forward.remove_key("TargetGroupArn");
        forward.put("ForwardConfig.TargetGroups", json!(groups));
        self.change(Stage::Routes, |resources| resources[&id]["Properties"][kind.actions()] = actions.clone());
        Ok(())
    }

    fn move_service(&mut self) -> Result<()> {
        let mut properties = self.resources(Stage::Move)[self.id]["Properties"].clone();
        for name in ["LoadBalancers", "DeploymentConfiguration", "Rollout", "CodeDeploy"] {
            let is_plain = [&properties[name], &properties[name][0]].iter().all(|it| as_function(it).is_none());
            ensure!(is_plain, "a function makes its {name}; write that out");
        }
        let advanced = self.advanced_configuration();
        let balancer = properties["LoadBalancers"].get_mut(0).context("it has no LoadBalancers")?;
        balancer["TargetGroupArn"] = self.expression(&self.survey.serving);
        balancer["AdvancedConfiguration"] = advanced;
        properties["DeploymentController"] = json!({ "Type": "ECS" });

        let Strategy { mut settings, unmatched } = Strategy::of(&self.survey.group, &self.survey.routing);
        self.notes.extend(unmatched);
        let options = properties.remove_key("CodeDeploy").unwrap_or_default();
        if let Some(choice) = options.get("CompleteOn") {
            properties.put("Rollout.CompleteOn", choice.clone());
        } else if properties["Rollout"]["CompleteOn"].is_null() && !self.has_time_for(&settings) {
            properties.put("Rollout.CompleteOn", "TRAFFIC_SHIFTED".into());
            self.notes
                .push("The bake is longer than an update may take, so Rollout.CompleteOn is set to skip it.".into());
        }
        let alarms = settings.get_mut("Alarms").and_then(|it| it["AlarmNames"].as_array_mut()).into_iter().flatten();
        alarms.for_each(|name| *name = self.expression(name.text()));
        for (name, value) in settings.as_object().into_iter().flatten() {
            properties.put(&format!("DeploymentConfiguration.{name}"), value.clone());
        }
        let id = self.id;
        self.change(Stage::Move, |resources| resources[id]["Properties"] = properties.clone());
        Ok(())
    }

    fn advanced_configuration(&mut self) -> Value {
        let survey = self.survey;
        let mut advanced = json!({
            "AlternateTargetGroupArn": self.expression(&survey.idle), "RoleArn": { "Fn::GetAtt": [self.role_id(), "Arn"] },
        });
        for (member, route) in
            [("ProductionListenerRule", Some(&survey.production)), ("TestListenerRule", survey.test.as_ref())]
        {
            let Some(route) = route else { continue };
            let is_ours = |id: &String| !is_native(&self.resources(Stage::Move)[id]) && !self.needs_the_service(id);
            advanced[member] = match self.holder_of(&route.holder).filter(is_ours) {
                Some(listener) if route.arn != route.holder => json!({ "Fn::GetAtt": [listener, "DefaultRuleArn"] }),
                _ => self.expression(&route.arn),
            };
            if advanced[member].is_string() {
                let why = if route.arn == route.holder {
                    ""
                } else {
                    " A native listener has no attribute for its default rule."
                };
                self.notes.push(format!("{member} is written out, and fits this stack alone.{why}"));
            }
        }
        advanced
    }

    fn has_time_for(&self, settings: &Value) -> bool {
        let raw = self.scope.properties(&self.path());
        let waits = ecs_waits(false, |path| settings.at(path.trim_start_matches("DeploymentConfiguration.")));
        waits < update_time(self.scope.resource(&self.path())["Type"].text(), &raw, &Properties::parse_symbolic(&raw))
    }

    /// The group goes, and with it what only it used, unless that has a name by which others may know it.
    fn remove_code_deploy(&mut self) {
        let (live, name) = (&self.survey.live, self.survey.group["deploymentGroupName"].text());
        let deploys_it = |id: &String| {
            let is_it = |it: &Value| {
                name_of(it["ServiceName"].text()) == live.name() && name_of(it["ClusterName"].text()) == live.cluster()
            };
            self.scope.properties(&join_id(self.stack, id))["ECSServices"].items().iter().any(is_it)
        };
        let all = self.resources(Stage::CleanUp).as_object().into_iter().flatten();
        let Some(group) = all.filter(|(_, it)| it["Type"] == GROUP_TYPE).map(|(id, _)| id.clone()).find(deploys_it)
        else {
            return self
                .notes
                .push(format!("The deployment group {name} is not in this template. Delete it afterwards."));
        };
        let mut candidates = vec![group];
        while let Some(id) = candidates.pop() {
            let resource = self.resources(Stage::CleanUp)[&id].clone();
            let is_named = ["RoleName", "DeploymentConfigName"].iter().any(|it| !resource["Properties"][it].is_null());
            let obstacle = match resource["Type"].text() {
                kind if kind != GROUP_TYPE && !SUPPORTING_TYPES.contains(&kind) => continue,
                GROUP_TYPE => None,
                _ if !self.survey.is_only_group => Some("the application has other deployment groups".into()),
                _ => is_named.then(|| "others may use its name".into()),
            };
            let obstacle = obstacle.or_else(|| self.user_of(&id).map(|user| format!("{user} refers to it")));
            match obstacle {
                Some(obstacle) => self.notes.push(format!("{id} stays, since {obstacle}.")),
                None => {
                    self.change(Stage::CleanUp, |resources| drop(resources.remove_key(&id)));
                    let used = names_in(&resource["Properties"]).into_iter().filter(|_| resource["Type"] == GROUP_TYPE);
                    candidates.extend(used.map(String::from).collect::<BTreeSet<_>>());
                }
            }
        }
    }

    fn user_of(&self, id: &str) -> Option<&String> {
        let template = &self.steps[Stage::CleanUp as usize].template;
        let mut entries =
            ["Resources", "Outputs"].into_iter().flat_map(|section| template[section].as_object()).flatten();
        entries.find(|(_, entry)| needs(entry).any(|it| it == id)).map(|(name, _)| name)
    }
}

/// The names that a resource or an output refers to, or depends on.
fn needs(entry: &Value) -> impl Iterator<Item = &str> {
    names_in(entry).into_iter().chain(one_or_many(&entry["DependsOn"]).iter().map(JsonExt::text))
}
