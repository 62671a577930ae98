//! The network between the handler and the simulator, in process, with faults on demand.

use crate::permissions;
use crate::server::response;
use crate::world::World;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use bytes::Bytes;
use ecs_delta_handler::aws::{Api, AwsError, Transport};
use ecs_delta_handler::clock::{Seconds, sleep};
use ecs_delta_sim::Lag;
use futures_util::future::BoxFuture;
use http::Request;
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::sync::Notify;

/// One way, so that calls from different invocations interleave.
const LATENCY: Seconds = 0.02;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    None,
    Throttle,
    /// A 500, with no effect.
    ServerError,
    /// The call takes effect and the connection drops.
    LoseReply,
    /// The call takes effect and nothing comes back.
    Hang,
    /// The invocation dies.
    CrashBefore,
    CrashAfter,
    /// A read sees the world of this long ago.
    Stale(Seconds),
    /// The same, with a service's tags from another moment than the rest of it.
    Apart(Lag),
    /// Nothing comes back, and the call takes effect this much later.
    LandsLate(Seconds),
    Deny,
    /// As if the handler had a bug here.
    Panic,
}

impl Fault {
    pub fn lag(self) -> Lag {
        match self {
            Self::Stale(seconds) => Lag::of(seconds),
            Self::Apart(lag) => lag,
            _ => Lag::default(),
        }
    }
}

/// A call on its way out. The custom form's PUT is the API `Answer`.
pub struct Outgoing<'a> {
    pub api: &'a str,
    pub body: &'a [u8],
    /// The id of the CloudFormation request that it serves.
    pub request: &'a str,
    /// Counts invocations.
    pub invocation: usize,
}

pub fn api_of(request: &Request<Bytes>) -> String {
    let target = request.headers().get("x-amz-target").and_then(|target| target.to_str().ok()?.rsplit('.').next());
    let action = || std::str::from_utf8(request.body()).ok()?.strip_prefix("Action=")?.split('&').next();
    match target {
        Some(api) => api,
        None if request.method() == "PUT" => "Answer",
        None => action().unwrap_or("Invoke"),
    }
    .into()
}

/// One invocation's connection to the world.
#[derive(Clone)]
pub(crate) struct Link {
    pub world: World,
    /// Whose permissions apply.
    pub handler: &'static str,
    pub request: String,
    pub invocation: usize,
    pub crashed: Arc<Notify>,
}

impl std::fmt::Debug for Link {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Link")
    }
}

impl HttpConnector for Link {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().carry_request(request))
    }
}

impl Transport for Link {
    fn send(&self, api: Api, input: &Value) -> BoxFuture<'static, Result<Value, AwsError>> {
        let (link, mut input) = (self.clone(), input.clone());
        // The SDK leaves these out too.
        input.as_object_mut().unwrap().retain(|_, member| !member.is_null());
        Box::pin(async move {
            let (caller, body) = (link.request.clone(), input.to_string());
            let land = move |world: &World, lag| match api {
                Api::Invoke => {
                    world.hand_over(input["Payload"].take());
                    Ok(json!({}))
                }
                _ => world.sim.answer(&caller, &api.to_string(), input, lag),
            };
            match link.carry(&api.to_string(), body.as_bytes(), land).await {
                Fate::Landed(Ok(reply)) => Ok(reply),
                Fate::Landed(Err(error)) => Err(AwsError::answered(api, 400, &error.code, &error.message)),
                Fate::Refused(status, code) => Err(AwsError::answered(api, status, code, "injected")),
                Fate::Dropped => Err(AwsError::unanswered(api, &std::io::Error::other("connection reset"))),
            }
        })
    }
}

enum Fate<T> {
    Landed(T),
    Refused(u16, &'static str),
    Dropped,
}

impl Link {
    async fn carry_request(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let request =
            request.try_into_http1x().unwrap().map(|body| Bytes::copy_from_slice(body.bytes().unwrap_or_default()));
        let (api, body) = (api_of(&request), request.body().clone());
        let is_json = request.headers().contains_key("x-amz-target") || api == "Invoke";
        let reply = match self.carry(&api, &body, |world, lag| world.route(request, lag)).await {
            Fate::Landed(reply) => reply,
            Fate::Refused(status, code) if is_json => {
                response(status, format!(r#"{{"__type":"{code}","message":"injected"}}"#))
            }
            Fate::Refused(status, code) => {
                let error = format!("<Error><Code>{code}</Code><Message>injected</Message></Error>");
                response(status, format!("<ErrorResponse>{error}</ErrorResponse>"))
            }
            Fate::Dropped => return Err(ConnectorError::io("connection reset".into())),
        };
        Ok(reply.map(SdkBody::from).try_into().unwrap())
    }

    async fn carry<T>(&self, api: &str, body: &[u8], land: impl FnOnce(&World, Lag) -> T + Send + 'static) -> Fate<T> {
        sleep(LATENCY).await;
        self.world.state().actions.extend(permissions::action_of(api).map(|action| (self.handler.into(), action)));
        let fault = self.world.fault_for(&Outgoing { api, body, request: &self.request, invocation: self.invocation });
        let fate = match fault {
            Fault::Throttle => Fate::Refused(400, "ThrottlingException"),
            Fault::Deny => Fate::Refused(403, "AccessDeniedException"),
            Fault::ServerError | Fault::CrashBefore => Fate::Refused(500, "ServerException"),
            Fault::Panic => panic!("injected"),
            Fault::LandsLate(delay) => {
                self.world.later(delay, move |world| drop(land(world, Lag::default())));
                return std::future::pending().await;
            }
            _ => Fate::Landed(land(&self.world, fault.lag())),
        };
        match fault {
            Fault::LoseReply => return Fate::Dropped,
            Fault::CrashBefore | Fault::CrashAfter => self.crashed.notify_one(),
            Fault::Hang => {}
            _ => {
                sleep(LATENCY).await;
                return fate;
            }
        }
        std::future::pending().await
    }
}
