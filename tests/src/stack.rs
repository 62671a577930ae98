//! CloudFormation's side of both protocols, for one resource: callbacks, time limits, rollback,
//! cancel, replacement and its clean-up.

pub use crate::answer::{Answer, appspec, essence};
use crate::fixtures::patched;
use crate::world::{SECRET_KEY, World};
use aws_smithy_types::date_time::{DateTime, Format};
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

pub const URL_SIGNATURE: &str = "presigned-signature-5f1e2d3c4b";
pub const LOG_GROUP: &str = "ecs-delta-registry";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Custom,
    Registry,
}

pub const FORMS: [Form; 2] = [Form::Custom, Form::Registry];

/// What `LastOperations` holds while an operation runs. No source says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Listing {
    #[default]
    Current,
    /// Only operations that have ended.
    Trailing,
    Absent,
}

#[derive(Clone)]
pub struct Stack {
    pub world: World,
    pub form: Form,
    pub id: String,
    pub logical_id: String,
    /// The custom form's type name.
    pub custom_type: &'static str,
    pub physical_id: String,
    /// What the stack holds to be deployed.
    pub properties: Value,
    pub tags: Value,
    /// The stack tags for the next update.
    pub next_tags: Option<Value>,
    /// Sends scalars as JSON types, as the contract suite does, rather than as text.
    pub typed: bool,
    /// Delivers the next request a second time, this much later.
    pub duplicate_after: Option<Seconds>,
    /// Whether to ask for log delivery.
    pub logging: bool,
    /// Whether an answer lists its calls. Among hundreds of stacks, sorting them out takes quadratic time.
    pub lists_calls: bool,
    /// How long a stack operation runs before it reaches this resource.
    pub lead: Seconds,
    pub listing: Listing,
    /// Cancels the next Create after this long.
    pub cancel_create_after: Option<Seconds>,
    /// `LastOperations` as it will be, and as it was, when the stack is at rest.
    operations: [Vec<(&'static str, String)>; 2],
    /// The properties and tags from before the latest update.
    before: (Value, Value),
    /// When the latest update began. Unverified: a rollback does not move it.
    updated: Option<String>,
}

fn stringified(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(stringified).collect(),
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), stringified(member))).collect(),
        Value::Bool(_) | Value::Number(_) => value.to_string().into(),
        other => other.clone(),
    }
}

impl Stack {
    pub fn new(world: &World, form: Form, name: &str) -> Self {
        Self {
            world: world.clone(),
            form,
            id: format!(
                "arn:aws:cloudformation:us-east-1:123456789012:stack/{name}/00000000-0000-0000-0000-000000000000"
            ),
            logical_id: "Service".into(),
            custom_type: "Custom::EcsService",
            physical_id: String::new(),
            properties: Value::Null,
            tags: json!({}),
            next_tags: None,
            typed: false,
            duplicate_after: None,
            logging: false,
            lists_calls: true,
            lead: 0.0,
            listing: Listing::default(),
            cancel_create_after: None,
            operations: Default::default(),
            before: Default::default(),
            updated: None,
        }
    }

    pub async fn create(&mut self, properties: Value) -> Answer {
        self.begin_operation("CREATE_STACK", "CREATE_IN_PROGRESS");
        self.properties = properties;
        self.lead_in().await;
        let cancel_after = self.cancel_create_after.take();
        let answer = self.send(self.event("Create", &Value::Null, false), cancel_after).await;
        self.physical_id = answer.physical_id.clone();
        answer
    }

    /// Applies a JSON merge patch to the properties. What follows a failure is up to the caller.
    pub async fn update(&mut self, patch: Value) -> Answer {
        self.update_until(patch, None).await
    }

    /// An update that is cancelled after a while, unless it has ended by then.
    pub async fn update_until(&mut self, patch: Value, cancel_after: Option<Seconds>) -> Answer {
        self.move_to(&patch);
        self.lead_in().await;
        let answer = self.send(self.event("Update", &self.before.0, false), cancel_after).await;
        if answer.code == "NotUpdatable" {
            let created = self.send(self.event("Create", &Value::Null, false), None).await;
            if !created.succeeded() && !created.physical_id.is_empty() {
                self.delete_id(&created.physical_id).await;
            }
            return self.keep_id(created);
        }
        self.keep_id(answer)
    }

    /// Moves the stack to the new properties, and returns the request that says so.
    pub fn begin_update(&mut self, patch: &Value) -> Value {
        self.move_to(patch);
        self.event("Update", &self.before.0, false)
    }

    fn move_to(&mut self, patch: &Value) {
        self.before = (self.properties.clone(), self.tags.clone());
        self.properties = patched(&self.properties, patch);
        self.tags = self.next_tags.take().unwrap_or_else(|| self.tags.clone());
        self.updated = Some(self.date());
        self.begin_operation("UPDATE_STACK", "UPDATE_IN_PROGRESS");
    }

    /// A rollback is listed ahead of the operation that it undoes (CloudFormation guide, events by operation).
    pub fn begin_operation(&mut self, kind: &'static str, status: &str) {
        let id = {
            let mut state = self.world.state();
            state.stack_operations += 1;
            format!("00000000-0000-4000-8000-{:012}", state.stack_operations)
        };
        let [latest, _] = std::mem::take(&mut self.operations);
        let undone = latest.last().filter(|_| kind.ends_with("ROLLBACK")).cloned();
        self.operations = [[(kind, id)].into_iter().chain(undone).collect(), latest];
        self.set_status(status);
    }

    async fn lead_in(&self) {
        if self.lead > 0.0 {
            sleep(self.lead).await;
        }
    }

    /// Undoes the latest update. What may follow is `continue-update-rollback`.
    pub async fn roll_back(&mut self) -> Answer {
        self.begin_rollback();
        self.send_rollback().await
    }

    pub fn begin_rollback(&mut self) {
        let undone = (self.properties.clone(), self.tags.clone());
        (self.properties, self.tags) = std::mem::replace(&mut self.before, undone);
        self.begin_operation("ROLLBACK", "UPDATE_ROLLBACK_IN_PROGRESS");
    }

    pub async fn continue_rollback(&mut self) -> Answer {
        self.begin_operation("CONTINUE_ROLLBACK", "UPDATE_ROLLBACK_IN_PROGRESS");
        self.send_rollback().await
    }

    pub async fn send_rollback(&mut self) -> Answer {
        self.lead_in().await;
        let answer = self.send(self.event("Update", &self.before.0, true), None).await;
        self.set_status(if answer.succeeded() { "UPDATE_ROLLBACK_COMPLETE" } else { "UPDATE_ROLLBACK_FAILED" });
        self.keep_id(answer)
    }

    /// Also what follows a failed Create. The registry form gets none without an identifier.
    pub async fn delete(&mut self) -> Answer {
        self.begin_operation("DELETE_STACK", "DELETE_IN_PROGRESS");
        self.delete_id(&self.physical_id.clone()).await
    }

    pub async fn delete_id(&mut self, id: &str) -> Answer {
        let event = Self { physical_id: id.into(), ..self.clone() }.event("Delete", &Value::Null, false);
        let mut answer = self.send(event, None).await;
        if answer.code == "NotFound" {
            answer.status = "SUCCESS".into();
        }
        answer
    }

    /// Read with the identifier alone, as drift detection and GetAtt call it.
    pub async fn read(&self) -> Value {
        let reader = Self { form: Form::Registry, properties: json!({}), tags: json!({}), ..self.clone() };
        let reply = self.world.invoke(&reader.event("Read", &Value::Null, false)).await.unwrap();
        assert_eq!(reply["status"], "SUCCESS", "{reply}");
        self.world.check_permissions();
        reply["resourceModel"].clone()
    }

    fn keep_id(&mut self, answer: Answer) -> Answer {
        if answer.succeeded() {
            self.physical_id = answer.physical_id.clone();
        }
        answer
    }

    pub fn set_status(&self, status: &str) {
        let operations = match self.listing {
            Listing::Absent => None,
            Listing::Trailing if status.ends_with("_IN_PROGRESS") => Some(&self.operations[1]),
            _ => Some(&self.operations[0]),
        };
        self.world.control(json!({ "Stack": {
            "id": self.id, "status": status, "tags": self.tags, "updated": self.updated, "operations": operations,
        }}));
    }

    fn date(&self) -> String {
        DateTime::from_secs(self.world.now() as i64).fmt(Format::DateTime).unwrap()
    }

    pub fn event(&self, action: &str, previous: &Value, rollback: bool) -> Value {
        let request = {
            let mut state = self.world.state();
            state.requests += 1;
            format!("request-{}", state.requests)
        };
        let spelt = |properties: &Value, name: &str, value: &str| {
            let mut spelt = if self.typed { properties.clone() } else { stringified(properties) };
            if spelt.is_object() && !value.is_empty() {
                spelt[name] = value.into();
            }
            spelt
        };
        let id = if action == "Create" { "" } else { &self.physical_id };
        if self.form == Form::Custom {
            let date = self.date().replace(['-', ':'], "");
            let token = crate::bootstrap::FUNCTION_ARN;
            let query = format!("X-Amz-Date={date}&X-Amz-Signature={URL_SIGNATURE}");
            let mut event = json!({
                "RequestType": action,
                "ServiceToken": token,
                "ResponseURL": format!("{}/answers/{request}?{query}", self.world.endpoint),
                "StackId": self.id,
                "RequestId": request,
                "ResourceType": self.custom_type,
                "LogicalResourceId": self.logical_id,
                "PhysicalResourceId": id,
                "ResourceProperties": spelt(&self.properties, "ServiceToken", token),
                "OldResourceProperties": spelt(previous, "ServiceToken", token),
            });
            event.as_object_mut().unwrap().retain(|_, value| !value.is_null() && value != "");
            return event;
        }
        let session = "session-token-0123456789";
        let credentials =
            |key: &str| json!({ "accessKeyId": key, "secretAccessKey": SECRET_KEY, "sessionToken": session });
        json!({
            "action": action.to_uppercase(),
            "awsAccountId": ecs_delta_sim::ACCOUNT,
            "region": ecs_delta_sim::REGION,
            "bearerToken": request,
            "resourceType": "Delta::ECS::Service",
            "stackId": self.id,
            "rollback": rollback,
            "callbackContext": null,
            "requestData": {
                "callerCredentials": credentials(&request),
                "providerCredentials": self.logging.then(|| credentials("provider")),
                "providerLogGroupName": self.logging.then_some(LOG_GROUP),
                "logicalResourceId": self.logical_id,
                "resourceProperties": spelt(&self.properties, "ServiceArn", id),
                "previousResourceProperties": spelt(previous, "ServiceArn", id),
                "stackTags": self.tags,
                "previousStackTags": (action == "Update").then_some(&self.before.1),
            },
        })
    }

    /// Sends a request and waits for its answer as long as CloudFormation would.
    pub async fn send(&mut self, event: Value, cancel_after: Option<Seconds>) -> Answer {
        let world = self.world.clone();
        let request = event["RequestId"].as_str().unwrap_or(event["bearerToken"].text()).to_owned();
        let first_call = world.sim.call_count();
        let mut answer = Answer {
            request: request.clone(),
            event: event.clone(),
            status: "UNANSWERED".into(),
            began: world.now(),
            ..Answer::default()
        };
        let duplicate_after = self.duplicate_after.take();
        answer.duplicated = duplicate_after.is_some();
        if self.form == Form::Custom {
            duplicate_after.into_iter().for_each(|delay| world.deliver(event.clone(), delay));
            let limit = event["ResourceProperties"]["ServiceTimeout"].text().parse().unwrap_or(3600.0);
            world.deliver(event, 0.0);
            if let Some((_, reply)) = world
                .wait_for(cancel_after.unwrap_or(limit), |state| state.answers.get(&request)?.first().cloned())
                .await
            {
                [answer.status, answer.message, answer.physical_id] =
                    ["Status", "Reason", "PhysicalResourceId"].map(|name| reply[name].text().to_owned());
                answer.reply = reply;
            }
        } else {
            // CloudFormation calls a registry type itself, so nothing new starts once it has stopped waiting.
            let twin = async {
                if let Some(delay) = duplicate_after {
                    sleep(delay).await;
                    tokio::spawn(keep_verdict(world.clone(), request.clone(), world.start_invocation(event.clone())));
                }
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = sleep(cancel_after.unwrap_or(36.0 * 3600.0)) => {}
                () = call_back(&world, event.clone(), &mut answer) => {}
                () = twin => {}
            }
        }
        answer.ended = world.now();
        world.check_permissions();
        if self.lists_calls {
            answer.calls = world.sim.calls_since(first_call);
            answer.calls.retain(|call| call.caller == request || call.caller == "handler");
        }
        answer
    }
}

/// Nobody calls a second delivery back, but what it says has to be true too.
async fn keep_verdict(world: World, request: String, invocation: JoinHandle<Result<Value, String>>) {
    let Ok(Ok(reply)) = invocation.await else { return };
    if reply["status"] != "IN_PROGRESS" {
        let id = &reply["resourceModel"]["ServiceArn"];
        let verdict = json!({ "Status": reply["status"], "Reason": reply["message"], "PhysicalResourceId": id });
        let now = world.now();
        world.state().answers.entry(request).or_default().push((now, verdict));
    }
}

async fn call_back(world: &World, mut event: Value, answer: &mut Answer) {
    let mut crashes = 0;
    while crashes < 3 {
        let began = world.now();
        let Ok(reply) = world.start_invocation(event.clone()).await.unwrap() else {
            crashes += 1;
            sleep(5.0).await;
            continue;
        };
        crashes = 0;
        let longest = world.state().longest_call.max(world.now() - began);
        world.state().longest_call = longest;
        answer.physical_id = reply["resourceModel"]["ServiceArn"].text().into();
        if reply["status"] != "IN_PROGRESS" {
            [answer.status, answer.code, answer.message] =
                ["status", "errorCode", "message"].map(|name| reply[name].text().to_owned());
            answer.reply = reply;
            return;
        }
        event["callbackContext"] = stringified(&reply["callbackContext"]);
        event["requestData"]["resourceProperties"] = stringified(&reply["resourceModel"]);
        let delay =
            reply["callbackDelaySeconds"].as_f64().filter(|delay| *delay >= 1.0).expect("a delay of at least a second");
        answer.progress.push(reply);
        sleep(delay).await;
    }
}
