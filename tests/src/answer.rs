//! The handler's answer to one request, with what a test can assert of it.

use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::{Value, json};

/// How one request ended.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub request: String,
    pub event: Value,
    /// `SUCCESS`, `FAILED`, or `UNANSWERED` after a cancel or a time-out.
    pub status: String,
    pub code: String,
    pub message: String,
    pub physical_id: String,
    pub reply: Value,
    /// The registry form's IN_PROGRESS replies.
    pub progress: Vec<Value>,
    /// What the handler sent to the simulator meanwhile.
    pub calls: Vec<Call>,
    /// It was delivered twice.
    pub duplicated: bool,
    pub began: Seconds,
    pub ended: Seconds,
}

impl Answer {
    pub fn succeeded(&self) -> bool {
        self.status == "SUCCESS"
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.succeeded(), "{}: {}\n{:#}", self.status, self.message, json!(self.writes()));
        self
    }

    /// Asserts a failure whose message has each fragment.
    #[track_caller]
    pub fn fails(self, fragments: &[&str]) -> Self {
        assert_eq!(self.status, "FAILED", "{}", self.message);
        for fragment in fragments {
            assert!(self.message.contains(fragment), "{fragment:?} is not in: {}", self.message);
        }
        self
    }

    /// Asserts a failure before any write, bookkeeping included.
    #[track_caller]
    pub fn refused(self, fragments: &[&str]) -> Self {
        assert!(!self.calls.iter().any(|call| call.write), "{}: wrote {:?}", self.message, self.apis());
        self.fails(fragments)
    }

    /// The writes as `{api: input}`, without the service's address and our bookkeeping tags.
    pub fn writes(&self) -> Vec<Value> {
        self.calls.iter().filter_map(essence).collect()
    }

    #[track_caller]
    pub fn wrote(self, expected: Value) -> Self {
        assert_eq!(json!(self.writes()), expected, "{}", self.message);
        self
    }

    /// Asserts the names of the writes.
    #[track_caller]
    pub fn called(self, expected: &[&str]) -> Self {
        let writes = self.calls.iter().filter(|call| essence(call).is_some());
        assert_eq!(writes.map(|call| call.api.as_str()).collect::<Vec<_>>(), expected, "{}", self.message);
        self
    }

    pub fn apis(&self) -> Vec<&str> {
        self.calls.iter().map(|call| call.api.as_str()).collect()
    }

    pub fn input(&self, api: &str) -> &Value {
        &self
            .calls
            .iter()
            .rfind(|call| call.api == api)
            .unwrap_or_else(|| panic!("no {api} in {:?}", self.apis()))
            .input
    }

    pub fn appspec(&self) -> Value {
        appspec(self.input("CreateDeployment"))
    }

    /// The AppSpec's properties of the target service.
    pub fn deployed(&self) -> Value {
        self.appspec()["Resources"][0]["TargetService"]["Properties"].take()
    }

    pub fn seconds(&self) -> Seconds {
        self.ended - self.began
    }
}

pub fn appspec(input: &Value) -> Value {
    serde_json::from_str(input["revision"]["appSpecContent"]["content"].text()).expect("the AppSpec is JSON")
}

/// None for a read, for log delivery, and for a write that is only bookkeeping or only asks for a reply.
pub fn essence(call: &Call) -> Option<Value> {
    let mut input = call.input.clone();
    for address in ["cluster", "service", "resourceArn", "ResourceArns", "ListenerArn", "RuleArn"] {
        input.remove_key(address);
    }
    for (list, key) in [("tags", "key"), ("Tags", "Key")] {
        if let Some(tags) = input.get_mut(list).and_then(Value::as_array_mut) {
            tags.retain(|tag| !tag[key].text().starts_with("ecs-delta:"));
        }
    }
    let bookkeeping = match call.api.as_str() {
        "TagResource" => input["tags"].is_blank(),
        "AddTags" => input["Tags"].is_blank(),
        "ModifyListener" => input.is_blank(),
        _ => false,
    };
    (call.write && call.service != "logs" && !bookkeeping).then(|| json!({ &call.api: input }))
}
