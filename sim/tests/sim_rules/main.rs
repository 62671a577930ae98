//! The simulator's own rules, checked through its public interface.

mod code_deploy;
mod imports;
mod rollouts;
mod services;
mod wire;

use std::sync::{Arc, Mutex};

use ecs_delta_sim::Sim;
use serde_json::{Value, json};

const BLUE: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/blue/1111";
const GREEN: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/green/0123456789abcdef";
const LISTENER: &str = "arn:aws:elasticloadbalancing:us-east-1:123456789012:listener/app/lb/1/2";

/// An account with a clock that moves only when told to, and a service called `web`.
struct Account {
    sim: Sim,
    clock: Arc<Mutex<f64>>,
}

fn merged(mut base: Value, extra: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(extra.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}

fn balancers() -> Value {
    json!([{"targetGroupArn": BLUE, "containerName": "app", "containerPort": 80}])
}

fn network(subnet: &str) -> Value {
    json!({"awsvpcConfiguration": {"subnets": [subnet]}})
}

fn creation(extra: Value) -> Value {
    let base = json!({
        "serviceName": "web", "taskDefinition": "web:1", "desiredCount": 2, "launchType": "FARGATE",
        "networkConfiguration": network("a"),
    });
    merged(base, extra)
}

impl Account {
    fn new() -> Self {
        let clock = Arc::new(Mutex::new(1_800_000_000.0));
        let read = clock.clone();
        let account = Self { sim: Sim::new(move || *read.lock().unwrap()), clock };
        account.register("app:1");
        account
    }

    /// With a steady service.
    fn with(extra: Value) -> Self {
        let account = Self::new();
        account.call("CreateService", creation(extra));
        account.wait(600);
        account
    }

    fn wait(&self, seconds: u32) {
        *self.clock.lock().unwrap() += f64::from(seconds);
    }

    #[track_caller]
    fn call(&self, api: &str, input: Value) -> Value {
        self.sim.call("test", api, input).unwrap()
    }

    #[track_caller]
    fn refuses(&self, api: &str, input: Value, expected: &str) {
        let error = self.sim.call("test", api, input).unwrap_err().to_string();
        assert!(error.contains(expected), "{error:?} lacks {expected:?}");
    }

    #[track_caller]
    fn control(&self, command: Value) -> Value {
        self.sim.control(command).unwrap()
    }

    fn register(&self, image: &str) -> Value {
        let container = json!({"name": "app", "image": image, "portMappings": [{"containerPort": 80}]});
        let reply = self.call("RegisterTaskDefinition", json!({"family": "web", "containerDefinitions": [container]}));
        reply["taskDefinition"]["taskDefinitionArn"].clone()
    }

    #[track_caller]
    fn update(&self, change: Value) -> Value {
        self.call("UpdateService", merged(json!({"service": "web"}), change))["service"].clone()
    }

    #[track_caller]
    fn refuses_update(&self, change: Value, expected: &str) {
        let before = self.service();
        self.refuses("UpdateService", merged(json!({"service": "web"}), change), expected);
        assert_eq!(self.service(), before);
    }

    fn service(&self) -> Value {
        self.call("DescribeServices", json!({"services": ["web"], "include": ["TAGS"]}))["services"][0].clone()
    }

    fn tasks(&self) -> Vec<Value> {
        self.control(json!({"Tasks": {"cluster": "default", "service": "web"}})).as_array().unwrap().clone()
    }

    /// The percentage of traffic that a revision of `web` gets.
    fn traffic(&self, revision: u32) -> f64 {
        let traffic = self.control(json!({"Traffic": {"cluster": "default", "service": "web"}}));
        traffic[format!("arn:aws:ecs:us-east-1:123456789012:task-definition/web:{revision}")].as_f64().unwrap_or(0.0)
    }

    fn make_instant(&self) {
        self.control(
            json!({"Timing": {"start": 0, "healthy": 0, "drain": 0, "hook": 0, "settle": 0, "rollbackLink": 0}}),
        );
    }
}

fn length(list: &Value) -> usize {
    list.as_array().unwrap().len()
}
