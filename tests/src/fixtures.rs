//! The shop that most tests run in, and the other actors in it: an autoscaler and a pipeline.

use crate::stack::{Form, Stack};
use crate::world::World;
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::model::{Properties, Tags};
use ecs_delta_handler::plan;
use serde_json::{Value, json};

pub const CLUSTER: &str = "shop";
pub const SERVICE: &str = "web";
pub const ECS: &str = "arn:aws:ecs:us-east-1:123456789012";
pub const BLUE: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/blue/0123456789abcdef";
pub const GREEN: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/green/0123456789abcdef";
pub const LISTENER: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:listener/app/shop/1/web";
pub const ROLE: &str = "arn:aws:iam::123456789012:role/shop";
pub const CANARY: &str = "CodeDeployDefault.ECSCanary10Percent5Minutes";

/// The ARN of a revision of `web`.
pub fn td(revision: i64) -> String {
    format!("{ECS}:task-definition/web:{revision}")
}

/// A JSON merge patch: null deletes, objects merge, anything else replaces.
pub fn patched(base: &Value, patch: &Value) -> Value {
    let Some(members) = patch.as_object() else { return patch.clone() };
    let mut result = base.as_object().cloned().unwrap_or_default();
    for (name, member) in members {
        match member {
            Value::Null => result.remove(name),
            _ => result.insert(name.clone(), patched(&base[name], member)),
        };
    }
    result.into()
}

pub fn rolling() -> Value {
    json!({
        "Cluster": CLUSTER,
        "ServiceName": SERVICE,
        "TaskDefinition": td(1),
        "DesiredCount": 1,
        "LaunchType": "FARGATE",
        "NetworkConfiguration": network(&["sg-a"]),
    })
}

pub fn code_deploy() -> Value {
    patched(&rolling(), &json!({ "DeploymentController": { "Type": "CODE_DEPLOY" }, "LoadBalancers": balancer(80) }))
}

/// ECS's own blue/green.
pub fn blue_green() -> Value {
    let mut balancers = balancer(80);
    balancers[0]["AdvancedConfiguration"] =
        json!({ "AlternateTargetGroupArn": GREEN, "ProductionListenerRule": "arn:rule", "RoleArn": ROLE });
    patched(
        &rolling(),
        &json!({
            "LoadBalancers": balancers,
            "DeploymentConfiguration": { "Strategy": "BLUE_GREEN", "BakeTimeInMinutes": 2 },
        }),
    )
}

pub fn network(security_groups: &[&str]) -> Value {
    json!({ "AwsvpcConfiguration": { "Subnets": ["subnet-a", "subnet-b"], "SecurityGroups": security_groups } })
}

pub fn balancer(port: i64) -> Value {
    json!([{ "TargetGroupArn": BLUE, "ContainerName": "app", "ContainerPort": port }])
}

pub fn spot(weight: i64) -> Value {
    json!([
        { "CapacityProvider": "FARGATE", "Base": 1, "Weight": 1 },
        { "CapacityProvider": "FARGATE_SPOT", "Weight": weight },
    ])
}

pub fn definition_running(image: &str) -> Value {
    let logs = json!({
        "logDriver": "awslogs",
        "options": { "awslogs-group": "/ecs/web", "awslogs-stream-prefix": "app" },
    });
    let ports = json!([{ "containerPort": 80, "name": "http" }, { "containerPort": 8080, "name": "admin" }]);
    let container = json!({ "name": "app", "image": image, "portMappings": ports, "logConfiguration": logs });
    json!({
        "family": "web",
        "containerDefinitions": [container],
        "volumes": [{ "name": "data", "configuredAtLaunch": true }],
    })
}

/// A patch for a deployment group that keeps blue for so many minutes.
pub fn holding_blue(minutes: i64) -> Value {
    json!({ "blueGreenDeploymentConfiguration": {
        "terminateBlueInstancesOnDeploymentSuccess": { "action": "TERMINATE", "terminationWaitTimeInMinutes": minutes },
        "deploymentReadyOption": { "actionOnTimeout": "CONTINUE_DEPLOYMENT", "waitTimeInMinutes": 0 },
    }})
}

impl World {
    /// Makes the cluster and `web:1`.
    pub fn with_shop(self) -> Self {
        self.call("CreateCluster", json!({ "clusterName": CLUSTER }));
        self.register("app:1");
        self
    }

    /// A call by somebody other than the handler, which must succeed.
    #[track_caller]
    pub fn call(&self, api: &str, input: Value) -> Value {
        self.sim.call("test", api, input).unwrap_or_else(|error| panic!("{api}: {error:?}"))
    }

    /// Registers the next revision of `web`. A word in the image's name says how its tasks behave.
    pub fn register(&self, image: &str) -> String {
        self.register_definition(definition_running(image))
    }

    /// Makes the application `shop` and a group that rolls back on its own, changed by `patch`.
    pub fn add_group(&self, patch: Value) {
        let group = json!({
            "applicationName": "shop",
            "deploymentGroupName": SERVICE,
            "serviceRoleArn": ROLE,
            "ecsServices": [{ "clusterName": CLUSTER, "serviceName": SERVICE }],
            "autoRollbackConfiguration": {
                "enabled": true,
                "events": ["DEPLOYMENT_FAILURE", "DEPLOYMENT_STOP_ON_ALARM"],
            },
            "loadBalancerInfo": { "targetGroupPairInfoList": [{
                "targetGroups": [{ "name": "blue" }, { "name": "green" }],
                "prodTrafficRoute": { "listenerArns": [LISTENER] },
            }]},
        });
        let group = patched(&group, &patch);
        self.sim
            .call(
                "test",
                "CreateApplication",
                json!({ "applicationName": group["applicationName"], "computePlatform": "ECS" }),
            )
            .ok();
        self.call("CreateDeploymentGroup", group);
    }

    /// A running service that the native type or a person made. Returns its ARN.
    pub async fn create_unmarked(&self, properties: &Value) -> String {
        let arn = self.start_unmarked(properties);
        sleep(120.0).await;
        arn
    }

    pub fn start_unmarked(&self, properties: &Value) -> String {
        let call =
            plan::create_call(&Properties::parse(properties), properties["ServiceName"].text(), &Tags::new()).unwrap();
        self.call("CreateService", call.input)["service"]["serviceArn"].text().into()
    }

    /// A group named after another service, with a listener of its own.
    pub fn add_group_for(&self, service: &str, application: &str) {
        let pair = json!({
            "targetGroups": [{ "name": "blue" }, { "name": "green" }],
            "prodTrafficRoute": { "listenerArns": [format!("{LISTENER}-{service}")] },
        });
        self.add_group(json!({
            "applicationName": application,
            "deploymentGroupName": service,
            "ecsServices": [{ "clusterName": CLUSTER, "serviceName": service }],
            "loadBalancerInfo": { "targetGroupPairInfoList": [pair] },
        }));
    }

    /// When the latest deployment of `web` began and ended.
    pub fn latest_rollout(&self) -> (Seconds, Seconds) {
        let times = match self.service()["deploymentController"]["type"] == "CODE_DEPLOY" {
            true => {
                self.deployments().pop().map(|latest| ["createTime", "completeTime"].map(|name| latest[name].as_f64()))
            }
            false => {
                let listed = self.call("ListServiceDeployments", json!({ "cluster": CLUSTER, "service": SERVICE }));
                Some(["createdAt", "finishedAt"].map(|name| listed["serviceDeployments"][0][name].as_f64()))
            }
        };
        let Some([Some(began), Some(ended)]) = times else { panic!("the deployment has not ended") };
        (began, ended)
    }

    pub fn describe(&self, cluster: &str, name: &str) -> Value {
        let input = json!({ "cluster": cluster, "services": [name], "include": ["TAGS"] });
        self.call("DescribeServices", input)["services"][0].clone()
    }

    pub fn service(&self) -> Value {
        self.describe(CLUSTER, SERVICE)
    }

    /// The primary task set or deployment.
    pub fn primary(&self) -> Value {
        primary_of(&self.service()).clone()
    }

    pub fn count(&self) -> i64 {
        self.service()["desiredCount"].int()
    }

    pub fn tag(&self, key: &str) -> Option<String> {
        self.service()["tags"].items().iter().find(|tag| tag["key"] == key).map(|tag| tag["value"].text().into())
    }

    /// The revision of `web` that has all the traffic, if one has.
    pub fn serving(&self) -> Option<i64> {
        let traffic = self.control(json!({ "Traffic": { "cluster": CLUSTER, "service": SERVICE } }));
        let (arn, _) = traffic.as_object()?.iter().find(|(_, percent)| percent.as_f64() == Some(100.0))?;
        name_of(arn).strip_prefix("web:")?.parse().ok()
    }

    pub fn autoscale(&self, count: i64) {
        self.sim
            .call(
                "autoscaler",
                "UpdateService",
                json!({ "cluster": CLUSTER, "service": SERVICE, "desiredCount": count }),
            )
            .ok();
    }

    /// A pipeline starts to ship a revision. Returns its deployment's id, unless it is turned away.
    pub fn start_pipeline(&self, task_definition: &str) -> Option<String> {
        let service = self.service();
        if service["deploymentController"]["type"] != "CODE_DEPLOY" {
            let input = json!({ "cluster": CLUSTER, "service": SERVICE, "taskDefinition": task_definition });
            let reply = self.sim.call("pipeline", "UpdateService", input).ok()?;
            return Some(primary_of(&reply["service"])["id"].text().into());
        }
        let appspec = self.appspec_for(task_definition);
        let revision =
            json!({ "revisionType": "AppSpecContent", "appSpecContent": { "content": appspec.to_string() } });
        let input = json!({ "applicationName": "shop", "deploymentGroupName": SERVICE, "revision": revision });
        Some(self.sim.call("pipeline", "CreateDeployment", input).ok()?["deploymentId"].text().into())
    }

    /// What a pipeline sends: a revision, on the live capacity.
    pub fn appspec_for(&self, task_definition: &str) -> Value {
        let primary = self.primary();
        let balancer = &primary["loadBalancers"][0];
        let mut properties = json!({
            "TaskDefinition": task_definition,
            "LoadBalancerInfo": {
                "ContainerName": balancer["containerName"],
                "ContainerPort": balancer["containerPort"],
            },
        });
        let spelt = |item: &Value| {
            json!({
                "CapacityProvider": item["capacityProvider"],
                "Base": item["base"].int(),
                "Weight": item["weight"].int(),
            })
        };
        if !primary["capacityProviderStrategy"].is_blank() {
            properties["CapacityProviderStrategy"] =
                primary["capacityProviderStrategy"].items().iter().map(spelt).collect();
        }
        json!({
            "version": "0.0",
            "Resources": [{ "TargetService": { "Type": "AWS::ECS::Service", "Properties": properties } }],
        })
    }

    /// A pipeline ships a new revision, all the way. Returns its ARN.
    pub async fn ship(&self) -> String {
        let task_definition = self.register("app:pipeline");
        self.start_pipeline(&task_definition).expect("the pipeline's deployment is accepted");
        sleep(1200.0).await;
        assert_eq!(self.primary()["taskDefinition"], task_definition.as_str());
        task_definition
    }

    pub fn deployment(&self, id: &str) -> Value {
        self.call("GetDeployment", json!({ "deploymentId": id }))["deploymentInfo"].take()
    }

    /// The group's deployments, oldest first.
    pub fn deployments(&self) -> Vec<Value> {
        let listed = self.call("ListDeployments", json!({ "applicationName": "shop", "deploymentGroupName": SERVICE }));
        listed["deployments"].items().iter().rev().map(|id| self.deployment(id.text())).collect()
    }
}

pub fn primary_of(service: &Value) -> &Value {
    let mut fleets = service["taskSets"].items().iter().chain(service["deployments"].items());
    fleets.find(|fleet| fleet["status"] == "PRIMARY").unwrap_or(&Value::Null)
}

/// A fresh shop whose stack has created the service, with a deployment group if it needs one.
pub async fn running(form: Form, properties: Value) -> (World, Stack) {
    running_with_group(form, properties, json!({})).await
}

pub async fn running_with_group(form: Form, properties: Value, group: Value) -> (World, Stack) {
    let world = World::in_process().with_shop();
    let mut stack = Stack::new(&world, form, "shop");
    stack.create(properties).await.ok();
    if stack.properties["DeploymentController"]["Type"] == "CODE_DEPLOY" {
        world.add_group(group);
    }
    (world, stack)
}
