//! What really happened in a story, from the simulator's side.

use super::field::{Field, Snapshot};
use super::story::Story;
use crate::fixtures::primary_of;
use crate::network::Fault;
use crate::shared_definition::settings_of;
use crate::stack::{Answer, essence};
use ecs_delta_handler::arn::name_of;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;
use std::collections::BTreeMap;

pub struct History {
    pub story: Story,
    pub operations: Vec<Operation>,
    /// Everybody's writes that took effect, in order.
    pub writes: Vec<Call>,
    /// The handler's writes that AWS refused.
    pub refusals: Vec<Call>,
    /// Every call that the handler set out to make.
    pub attempts: Vec<Attempt>,
    pub hand_edits: Vec<HandEdit>,
    /// The answers of every delivery, by request.
    pub answers: BTreeMap<String, Vec<(Seconds, Value)>>,
    /// By id, as they ended.
    pub deployments: BTreeMap<String, Deployment>,
    /// Every task definition, by ARN.
    pub definitions: BTreeMap<String, Value>,
    /// The service once everything has come to rest, before any Delete.
    pub at_rest: Option<(Seconds, Snapshot)>,
    /// The ARNs of the services that are ACTIVE in the end, and of those that ought to be.
    pub survivors: Vec<String>,
    pub wanted: Vec<String>,
    pub longest_call: Seconds,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub at: Seconds,
    pub request: String,
    pub invocation: usize,
    pub api: String,
    pub fault: Fault,
    /// Where the definition is shared: the revision that was live when this write left.
    pub over: Option<String>,
    /// It carries the journal, whether or not that arrives.
    pub is_journal: bool,
}

impl Attempt {
    /// Whether its caller got the reply.
    pub fn is_answered(&self) -> bool {
        matches!(self.fault, Fault::None | Fault::Stale(_) | Fault::Apart(_))
    }

    /// Whether it showed its caller the stack as it was after that moment.
    pub fn shows_stack_after(&self, moment: Seconds) -> bool {
        self.api == "DescribeStacks" && self.is_answered() && self.shows(Field::COUNT) > moment
    }

    /// The moment that a read showed of a field.
    pub fn shows(&self, field: Field) -> Seconds {
        let lag = self.fault.lag();
        self.at - if field == Field::TAGS { lag.tags } else { lag.rest }
    }
}

/// What a person's edit did to one field.
pub struct HandEdit {
    pub field: Field,
    pub value: Value,
    pub at: Seconds,
    /// When its deployment, if any, had ended.
    pub by: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Create,
    Update,
    /// Undoes the operation before it.
    Rollback,
    Delete,
}

pub struct Operation {
    pub kind: Kind,
    pub answer: Answer,
    pub previous: Value,
    pub properties: Value,
    /// What the template change touches and the stack owns.
    pub touched: Vec<Field>,
    /// It asks for tasks that cannot run, and this is the simulator's word for why.
    pub defect: Option<&'static str>,
    pub cancelled: bool,
    /// The service `web` when the request was sent.
    pub service_before: Value,
    /// It and its deployments at the moment of the answer.
    pub service: Value,
    pub snapshot: Snapshot,
    pub deployments: BTreeMap<String, Deployment>,
}

impl Operation {
    pub fn replaces(&self) -> bool {
        self.touched.iter().any(|field| field.replaces())
    }

    pub fn keeps_images(&self) -> bool {
        self.kind != Kind::Create && !self.properties[Field::KEPT_IMAGES.0].is_null()
    }

    /// Whether it may change a field: itself, or as ECS's side effect.
    pub fn concerns(&self, field: Field) -> bool {
        self.touched.iter().any(|touched| *touched == field || touched.companions().contains(&field))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Deployment {
    pub succeeded: bool,
    /// When all traffic was on its tasks, though blue may still have been held.
    pub shifted: Option<Seconds>,
    /// It was stopped before it had any traffic.
    pub withdrawn: bool,
    pub going_back: bool,
    pub ended: Option<Seconds>,
    /// What StopServiceDeployment calls it.
    pub arn: String,
}

impl Deployment {
    pub fn is_running(&self) -> bool {
        self.ended.is_none() && !self.going_back
    }
}

impl History {
    pub fn writes_of<'a>(&'a self, operation: &'a Operation) -> impl Iterator<Item = &'a Call> {
        self.writes.iter().filter(|call| call.caller == operation.answer.request)
    }

    pub fn attempts_of<'a>(&'a self, operation: &'a Operation) -> impl Iterator<Item = &'a Attempt> {
        self.attempts.iter().filter(|attempt| attempt.request == operation.answer.request)
    }

    pub fn is_rolled_back(&self, index: usize) -> bool {
        self.operations.get(index + 1).is_some_and(|next| next.kind == Kind::Rollback)
    }

    /// Whether `revision` is what an operation's template asks for: its own, or that with a pipeline's image.
    pub fn fulfils(&self, operation: &Operation, revision: &str) -> bool {
        let wanted = operation.properties["TaskDefinition"].text();
        let settings = |revision| self.definitions.get(revision).map(settings_of);
        revision == wanted || (operation.keeps_images() && settings(revision) == settings(wanted))
    }

    pub fn is_hostile(&self) -> bool {
        self.story.weather.is_hostile()
    }

    pub fn denies(&self, api: &str) -> bool {
        self.story.denied.contains(&api)
    }

    /// The deployments that `caller` started, each with its call.
    pub fn started_by(&self, caller: &str) -> Vec<(&Call, &str)> {
        let mut seen = Vec::new();
        let firsts = self.writes.iter().filter_map(|call| {
            let id = deployment_in(call).filter(|id| !seen.contains(id))?;
            seen.push(id);
            Some((call, id))
        });
        let is_new =
            |call: &Call| call.api == "CreateDeployment" || primary_of(&call.output["service"])["createdAt"] == call.at;
        firsts.filter(|(call, _)| call.caller == caller && call.api != "CreateService" && is_new(call)).collect()
    }

    /// Whether a call asks to stop this deployment.
    pub fn stops(&self, call: &Call, id: &str) -> bool {
        match call.api.as_str() {
            "StopDeployment" => call.input["deploymentId"] == id,
            "StopServiceDeployment" => {
                self.deployments.get(id).is_some_and(|known| call.input["serviceDeploymentArn"] == known.arn)
            }
            _ => false,
        }
    }
}

/// The deployment that a write started, or that was primary after it and carries its values.
pub fn deployment_in(call: &Call) -> Option<&str> {
    match call.api.as_str() {
        "CreateDeployment" => call.output["deploymentId"].as_str(),
        "CreateService" => primary_of(&call.output["service"])["id"].as_str(),
        "UpdateService" if fields_in(call).iter().any(|field| field.starts_tasks()) => {
            primary_of(&call.output["service"])["id"].as_str()
        }
        _ => None,
    }
}

/// The fields that an UpdateService or a tagging call carries.
pub fn fields_in(call: &Call) -> Vec<Field> {
    match call.api.as_str() {
        "UpdateService" => {
            let carried = |field: &Field| !field.replaces() && !call.input.at(field.api()).is_null();
            Field::all().filter(carried).collect()
        }
        "TagResource" | "UntagResource" if !tag_keys_in(call).is_empty() => vec![Field::TAGS],
        _ => Vec::new(),
    }
}

/// The keys of the user's tags that a call sets or removes.
pub fn tag_keys_in(call: &Call) -> Vec<&str> {
    let set = call.input["tags"].items().iter().map(|tag| &tag["key"]);
    let keys = set.chain(call.input["tagKeys"].items()).map(JsonExt::text);
    keys.filter(|key| !key.starts_with("ecs-delta:")).collect()
}

pub fn writes_key(call: &Call, key: &str) -> bool {
    call.input["tags"].items().iter().any(|tag| tag["key"] == key)
}

/// Whether a write sets `field`. A deployment's AppSpec sets every field of its tasks.
pub fn sets(call: &Call, field: Field) -> bool {
    fields_in(call).contains(&field) || (call.api == "CreateDeployment" && field.starts_tasks())
}

/// Whether it changes anything of the service but our own tags.
pub fn is_substantial(call: &Call) -> bool {
    essence(call).is_some()
        && !call.api.ends_with("TaskDefinition")
        && (call.api != "UntagResource" || !tag_keys_in(call).is_empty())
}

pub fn ecs_deployment(brief: &Value) -> (String, Deployment) {
    let succeeded = brief["status"] == "SUCCESSFUL";
    let deployment = Deployment {
        succeeded,
        shifted: brief["finishedAt"].as_f64().filter(|_| succeeded),
        going_back: brief["status"].text().starts_with("ROLLBACK"),
        ended: brief["finishedAt"].as_f64(),
        arn: brief["serviceDeploymentArn"].text().into(),
        withdrawn: false,
    };
    (format!("ecs-svc/{}", name_of(brief["targetServiceRevisionArn"].text())), deployment)
}

pub fn code_deploy_deployment(info: &Value, target: &Value) -> (String, Deployment) {
    let event = |name: &str| {
        let mut events = target["lifecycleEvents"].items().iter();
        events.find(|event| event["lifecycleEventName"] == name).unwrap_or(&Value::Null)
    };
    let last = event("AfterAllowTraffic");
    let deployment = Deployment {
        succeeded: info["status"] == "Succeeded",
        shifted: last["endTime"].as_f64().filter(|_| last["status"] == "Succeeded"),
        withdrawn: info["status"] == "Stopped" && event("AllowTraffic")["startTime"].is_null(),
        going_back: false,
        ended: info["completeTime"].as_f64(),
        arn: String::new(),
    };
    (info["deploymentId"].text().into(), deployment)
}
