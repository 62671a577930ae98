//! Plays the stories in `tests/scenarios/`, which the demo, the tests and the live suite share.

use crate::fixtures::{self, patched};
use crate::stack::{Answer, Form, Stack};
use crate::world::World;
use ecs_delta_handler::clock::sleep;
use ecs_delta_handler::json::JsonExt;
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub title: String,
    /// `ECS` or `CODE_DEPLOY`. The service starts with one task on the FARGATE launch type.
    pub controller: String,
    pub steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// A count that an autoscaler sets beforehand.
    pub autoscaled: Option<i64>,
    /// A JSON merge patch on the service's properties.
    #[serde(default)]
    pub edit: Value,
    /// A new image tag, and so a new task definition revision.
    pub image: Option<String>,
    /// The writes, each an API and, for UpdateService, its fields.
    pub calls: Vec<String>,
    /// How many deployments start.
    pub deployments: usize,
    /// Part of what DescribeServices shows afterwards.
    pub live: Value,
}

pub fn all() -> Vec<Scenario> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios");
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).expect("the scenarios are there").map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read = |path| {
        serde_json::from_str(&std::fs::read_to_string(path).unwrap())
            .unwrap_or_else(|error| panic!("{path:?}: {error}"))
    };
    paths.iter().map(read).collect()
}

impl Scenario {
    /// Panics where the outcome is not the expected one. `report` sees each step's edit and answer.
    pub async fn play(&self, world: &World, form: Form, mut report: impl FnMut(&Step, &Value, &Value, &Answer)) {
        let code_deploy = self.controller == "CODE_DEPLOY";
        let mut stack = Stack::new(world, form, "shop");
        let arn = stack
            .create(if code_deploy { fixtures::code_deploy() } else { fixtures::rolling() })
            .await
            .ok()
            .physical_id;
        if code_deploy {
            world.add_group(json!({}));
        }
        let started = || match code_deploy {
            true => world.deployments().len(),
            false => {
                let input = json!({ "cluster": "shop", "service": "web" });
                world.call("ListServiceDeployments", input)["serviceDeployments"].items().len()
            }
        };
        for step in &self.steps {
            if let Some(count) = step.autoscaled {
                world.autoscale(count);
                while world.service()["runningCount"] != count {
                    sleep(0.1).await;
                }
            }
            let mut edit = if step.edit.is_null() { json!({}) } else { step.edit.clone() };
            if let Some(tag) = &step.image {
                edit["TaskDefinition"] = world.register(&format!("app:{tag}")).into();
            }
            let (before, deployments) = (stack.properties.clone(), started());
            let answer = stack.update(edit.clone()).await;
            report(step, &before, &edit, &answer);

            assert_eq!(answer.clone().ok().physical_id, arn);
            assert_eq!(answer.writes().iter().map(summary).collect::<Vec<_>>(), step.calls);
            assert_eq!(started() - deployments, step.deployments);
            let service = world.service();
            assert_eq!(patched(&service, &step.live), service);
            assert_eq!(world.primary()["taskDefinition"], stack.properties["TaskDefinition"]);
        }
    }
}

fn summary(write: &Value) -> String {
    match write["UpdateService"].as_object() {
        Some(fields) => format!("UpdateService {}", fields.keys().cloned().collect::<Vec<_>>().join(" ")),
        None => write.as_object().unwrap().keys().cloned().collect(),
    }
}
