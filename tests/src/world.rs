//! One simulated account: ECS and CodeDeploy, Lambda running the handler, and the bucket that
//! takes the custom form's answers.

use crate::bootstrap::{self, Bootstrap, FUNCTION_ARN};
use crate::network::{Fault, Link, Outgoing, api_of};
use crate::permissions;
use crate::server::{self, Tls, response};
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use bytes::Bytes;
use ecs_delta_handler::aws::{self, Transport};
use ecs_delta_handler::clock::{Clock, Seconds, duration, sleep};
use ecs_delta_handler::protocol::{self, Invocation};
use ecs_delta_sim::{Lag, Sim};
use http::{Request, Response};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock};
use tokio::sync::Notify;
use tokio::task::JoinHandle;

pub const SECRET_KEY: &str = "caller-secret-key-0123456789";
/// Where virtual time starts.
pub const EPOCH: Seconds = 1_800_000_000.0;
/// Never connected to.
const IN_PROCESS_ENDPOINT: &str = "http://127.0.0.1:1";
/// Lambda's own limit on a chain of invocations.
const RECURSION_LIMIT: usize = 16;

type FaultHook = Box<dyn FnMut(&World, &Outgoing) -> Fault + Send>;

#[derive(Clone)]
pub struct World(Arc<Inner>);

pub struct Inner {
    pub sim: Sim,
    pub clock: Clock,
    pub endpoint: String,
    process: OnceLock<Bootstrap>,
    faults: Mutex<Option<FaultHook>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub struct State {
    /// Every PUT, and the verdict of every second delivery to the registry form, by request id.
    pub answers: BTreeMap<String, Vec<(Seconds, Value)>>,
    /// Every event that the handler sent to itself.
    pub hand_overs: Vec<Value>,
    /// Every API that the handler called, by request id.
    pub apis: BTreeMap<String, Vec<String>>,
    /// Every IAM action that the handler used, with the registry handler that did, or `custom`.
    pub actions: BTreeSet<(String, String)>,
    /// The longest that one registry call took.
    pub longest_call: Seconds,
    pub lambda_timeout: Seconds,
    /// How far Lambda's clock is ahead of the other services'.
    pub skew: Seconds,
    /// Hands the handler's calls to the simulator as JSON, without the SDK and the wire.
    pub bypasses_sdk: bool,
    pub invocations: usize,
    /// How long they have run, in all.
    pub billed: Seconds,
    pub(crate) requests: usize,
    pub(crate) stack_operations: usize,
    running: usize,
}

impl std::ops::Deref for World {
    type Target = Inner;

    fn deref(&self) -> &Inner {
        &self.0
    }
}

/// Runs a future on a clock that jumps ahead whenever everything waits.
pub fn on_virtual_time<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(work)
}

impl World {
    fn new(clock: Clock, endpoint: String) -> Self {
        let state = State { lambda_timeout: 900.0, ..State::default() };
        let sim = Sim::new(move || clock.now());
        Self(Arc::new(Inner {
            sim,
            clock,
            endpoint,
            process: OnceLock::new(),
            faults: Mutex::default(),
            state: state.into(),
            changed: Notify::new(),
        }))
    }

    /// The handler runs in this process, through the real SDK. No socket is opened.
    pub fn in_process() -> Self {
        Self::new(Clock::starting_at(EPOCH), IN_PROCESS_ENDPOINT.into())
    }

    /// The simulator on a loopback port and the wall clock, with no handler yet.
    pub async fn on_loopback(tls: Option<Tls>) -> Self {
        let listener = server::listen().await;
        let scheme = if tls.is_some() { "https" } else { "http" };
        let world = Self::new(Clock::system(), format!("{scheme}://{}", listener.local_addr().unwrap()));
        let served = world.clone();
        server::serve(listener, tls, move |request| {
            let outgoing = Outgoing { api: &api_of(&request), body: request.body(), request: "", invocation: 0 };
            let failing = served.fault_for(&outgoing) == Fault::ServerError;
            std::future::ready(if failing { response(500, "") } else { served.route(request, Lag::default()) })
        });
        world
    }

    /// From now on events go to the real binary.
    pub async fn start_bootstrap(&self, extra: Vec<(&'static str, String)>) -> &Bootstrap {
        self.start_binary(&bootstrap::built("bootstrap"), extra).await
    }

    pub async fn start_binary(&self, binary: &Path, extra: Vec<(&'static str, String)>) -> &Bootstrap {
        let environment = [bootstrap::offline_environment(&self.endpoint), extra].concat();
        let process = Bootstrap::start(binary, environment).await;
        self.process.get_or_init(|| process)
    }

    pub fn now(&self) -> Seconds {
        self.clock.now()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn control(&self, command: Value) -> Value {
        self.sim.control(command).unwrap()
    }

    /// Decides the fate of every later call. The hook may also act on the world at that very moment.
    pub fn inject(&self, hook: impl FnMut(&World, &Outgoing) -> Fault + Send + 'static) {
        *self.faults.lock().unwrap() = Some(Box::new(hook));
    }

    /// Only the next call of `api` meets the fault.
    pub fn inject_once(&self, api: &'static str, fault: Fault) {
        let mut fault = Some(fault);
        self.inject(move |_, call| fault.take_if(|_| call.api == api).unwrap_or(Fault::None));
    }

    pub(crate) fn fault_for(&self, call: &Outgoing) -> Fault {
        self.state().apis.entry(call.request.into()).or_default().push(call.api.into());
        self.faults.lock().unwrap().as_mut().map_or(Fault::None, |hook| hook(self, call))
    }

    pub(crate) fn route(&self, request: Request<Bytes>, lag: Lag) -> Response<Bytes> {
        let body = || serde_json::from_slice::<Value>(request.body()).expect("the handler sends JSON");
        match api_of(&request).as_str() {
            "Answer" => {
                assert!(request.body().len() <= 4096, "an answer of {} bytes", request.body().len());
                assert_eq!(request.headers()["content-type"], "");
                let id = request.uri().path().trim_start_matches("/answers/").to_owned();
                self.state().answers.entry(id).or_default().push((self.now(), body()));
                self.changed.notify_waiters();
                response(200, "")
            }
            "Invoke" => {
                assert_eq!(request.headers()["x-amz-invocation-type"], "Event");
                self.hand_over(body());
                response(202, "")
            }
            _ => self.sim.handle_lagging(request, lag),
        }
    }

    pub(crate) fn hand_over(&self, event: Value) {
        self.state().hand_overs.push(event.clone());
        if event["EcsDeltaHandOver"]["count"].as_u64().unwrap() < RECURSION_LIMIT as u64 {
            self.deliver(event, 0.0);
        }
    }

    /// An asynchronous invocation: Lambda retries an error after one minute, and after two more.
    pub fn deliver(&self, event: Value, delay: Seconds) {
        let world = self.clone();
        self.state().running += 1;
        tokio::spawn(async move {
            for pause in [delay, 60.0, 120.0] {
                sleep(pause).await;
                if world.invoke(&event).await.is_ok() {
                    break;
                }
            }
            world.state().running -= 1;
            world.changed.notify_waiters();
        });
    }

    /// A synchronous invocation, which runs to its end even if the caller stops waiting.
    pub fn start_invocation(&self, event: Value) -> JoinHandle<Result<Value, String>> {
        let world = self.clone();
        self.state().running += 1;
        tokio::spawn(async move {
            let reply = world.invoke(&event).await;
            world.state().running -= 1;
            world.changed.notify_waiters();
            reply
        })
    }

    pub async fn invoke(&self, event: &Value) -> Result<Value, String> {
        let request = event["RequestId"].as_str().or(event["bearerToken"].as_str()).unwrap_or("unknown");
        self.invoke_text(request, event.to_string()).await
    }

    pub async fn invoke_text(&self, request: &str, event: String) -> Result<Value, String> {
        let (number, timeout, skew) = {
            let mut state = self.state();
            state.invocations += 1;
            (state.invocations, state.lambda_timeout, state.skew)
        };
        if let Some(process) = self.process.get() {
            return process.invoke(event).await;
        }
        let named = |action: &&str| event.contains(&format!(r#""action":"{}""#, action.to_uppercase()));
        let handler =
            ["create", "read", "update", "delete", "list"].into_iter().find(named).unwrap_or(permissions::CUSTOM);
        let link =
            Link { world: self.clone(), handler, request: request.into(), invocation: number, crashed: Arc::default() };
        let crashed = link.crashed.clone();
        let transport = self.state().bypasses_sdk.then(|| Arc::new(link.clone()) as Arc<dyn Transport>);
        let http = SharedHttpConnector::new(link);
        let invocation = Invocation {
            config: config(&http, request),
            http,
            clock: Clock::starting_at(self.now() + skew),
            function_arn: FUNCTION_ARN.into(),
            deadline: self.now() + skew + timeout,
        };
        let event = RawValue::from_string(event).map_err(|error| error.to_string())?;
        let began = self.now();
        let result = tokio::select! {
            biased;
            () = crashed.notified() => Err("the invocation crashed".into()),
            result = Box::pin(protocol::handle_through(&invocation, &event, transport)) => {
                result.map_err(|error| error.to_string())
            }
            () = sleep(timeout) => Err("the invocation timed out".into()),
        };
        self.state().billed += self.now() - began;
        result
    }

    /// Waits until `found` gives something, or for `limit`.
    pub async fn wait_for<T>(&self, limit: Seconds, found: impl Fn(&State) -> Option<T>) -> Option<T> {
        let search = async {
            loop {
                let changed = self.changed.notified();
                if let Some(found) = found(&self.state()) {
                    return found;
                }
                changed.await;
            }
        };
        tokio::time::timeout(duration(limit), search).await.ok()
    }

    /// Waits until no asynchronous invocation is running or due.
    pub async fn quiesce(&self) {
        self.wait_for(7200.0, |state| (state.running == 0).then_some(())).await.expect("every invocation ends");
    }

    /// Runs `action` after `delay`, beside whatever else is going on.
    pub fn later(&self, delay: Seconds, action: impl FnOnce(&World) + Send + 'static) {
        let world = self.clone();
        tokio::spawn(async move {
            sleep(delay).await;
            action(&world);
        });
    }

    /// Asserted afterwards rather than enforced, because the handler shrugs off a denied look-up.
    pub fn check_permissions(&self) {
        let lacking =
            self.state().actions.iter().find(|(handler, action)| !permissions::allows(handler, action)).cloned();
        assert_eq!(lacking, None, "used, but not granted in both the schema and template.yaml");
    }

    pub fn deny(&self, apis: &[&str]) {
        self.control(json!({ "Deny": { "apis": apis } }));
    }
}

/// The access key is the request's id, so the simulator's log says which operation made each call.
fn config(http: &SharedHttpConnector, request: &str) -> SdkConfig {
    // On a thread of its own: a task that awaited another thread's loading would see its clock jump.
    static BASE: LazyLock<SdkConfig> = LazyLock::new(|| {
        let load = || {
            let loader = aws::config_loader(&aws::http::connector()).empty_test_environment().no_credentials();
            let loader = loader.region(Region::new(ecs_delta_sim::REGION)).endpoint_url(IN_PROCESS_ENDPOINT);
            on_virtual_time(loader.identity_cache(aws_config::identity::IdentityCache::no_cache()).load())
        };
        std::thread::spawn(load).join().unwrap()
    });
    let key: String = request.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(40).collect();
    let credentials = SharedCredentialsProvider::new(Credentials::new(key, SECRET_KEY, None, None, "test"));
    let http = http.clone();
    BASE.to_builder().http_client(http_client_fn(move |_, _| http.clone())).credentials_provider(credentials).build()
}
