//! AWS as JSON in and JSON out. Nothing here retries a write: only the core knows when that is safe.

mod clients;
pub mod http;
mod load_balancing;
mod preflight;
mod sdk;
mod typed;

use crate::clock::{MINUTE, Seconds, duration, sleep};
use crate::log::Log;
use aws_config::retry::RetryConfig;
use aws_config::stalled_stream_protection::StalledStreamProtectionConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader, SdkConfig};
use aws_smithy_runtime_api::client::http::{SharedHttpConnector, http_client_fn};
use clients::Clients;
pub use ecs_delta_core::aws::{Api, AwsError, Call, ErrorKind, Service};
use ecs_delta_core::plan::images;
use futures_util::future::BoxFuture;
use serde_json::Value;
use std::sync::Arc;
use tokio::time::Instant;

const GLANCE: Seconds = 2.0;

/// The SDK's usual settings, on our connector and with its retries off.
pub fn config_loader(http: &SharedHttpConnector) -> ConfigLoader {
    let http = http.clone();
    aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client_fn(move |_, _| http.clone()))
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        .timeout_config(TimeoutConfig::builder().operation_timeout(duration(http::REQUEST_TIMEOUT)).build())
}

/// Carries calls in place of the SDK, for a program that embeds the handler.
pub trait Transport: Send + Sync {
    fn send(&self, api: Api, input: &Value) -> BoxFuture<'static, Result<Value, AwsError>>;
}

/// The clients of one invocation. They hold its credentials, so they are never reused.
pub struct Aws {
    clients: Clients,
    transport: Option<Arc<dyn Transport>>,
    /// Until then, a denial may only mean that IAM has yet to spread a new policy.
    policies_settle_at: Instant,
    pub log: Arc<Log>,
}

impl Aws {
    /// `config` comes from [`config_loader`], and has the connector in it already.
    pub fn new(config: SdkConfig, _: SharedHttpConnector, log: Arc<Log>) -> Self {
        Self { clients: Clients::new(config), transport: None, policies_settle_at: Instant::now(), log }
    }

    pub fn through(self, transport: Option<Arc<dyn Transport>>) -> Self {
        Self { transport, ..self }
    }

    /// For this long, a denied call counts as throttled: it has had no effect, and is worth another try.
    pub fn doubting_denials_for(self, span: Seconds) -> Self {
        Self { policies_settle_at: Instant::now() + duration(span), ..self }
    }

    pub fn region(&self) -> &str {
        self.clients.config.region().map_or("", AsRef::as_ref)
    }

    /// One attempt.
    pub async fn read(&self, api: Api, input: Value) -> Result<Value, AwsError> {
        self.send(api, &input).await
    }

    /// One attempt, logged.
    pub async fn write(&self, call: &Call) -> Result<Value, AwsError> {
        let result = self.send(call.api, &call.input).await;
        self.log.write(&call.api.to_string(), &call.input, result.as_ref().err().map(|error| error.code.as_str()));
        result
    }

    /// A read that rides out brief trouble, for about three seconds.
    pub async fn read_patiently(&self, api: Api, input: Value) -> Result<Value, AwsError> {
        self.read_for(http::REQUEST_TIMEOUT, api, input).await
    }

    /// The same attempts, even if each one hangs.
    pub async fn read_insistently(&self, api: Api, input: Value) -> Result<Value, AwsError> {
        self.read_for(MINUTE, api, input).await
    }

    async fn read_for(&self, span: Seconds, api: Api, input: Value) -> Result<Value, AwsError> {
        let mut pauses = [0.1, 0.2, 0.4, 0.8, 1.6].into_iter();
        let began = Instant::now();
        loop {
            match (self.send(api, &input).await, pauses.next()) {
                (Err(error), Some(pause)) if error.is_transient() && began.elapsed() < duration(span) => {
                    sleep(pause).await
                }
                (result, _) => return result,
            }
        }
    }

    /// A read that only adds detail or a safety check: the operation goes on without it.
    pub async fn look_up(&self, api: Api, input: Value) -> Option<Value> {
        self.try_look_up(api, input).await.ok()
    }

    pub async fn try_look_up(&self, api: Api, input: Value) -> Result<Value, AwsError> {
        let result = self.read_patiently(api, input).await;
        result.inspect_err(|error| self.log.decision(&format!("Going on without a look-up: {error}")))
    }

    /// The same with one short attempt, for what must not hold a release up.
    pub async fn glance(&self, api: Api, input: Value) -> Result<Value, AwsError> {
        let result = tokio::time::timeout(duration(GLANCE), self.send(api, &input)).await;
        let result = result.unwrap_or_else(|elapsed| Err(AwsError::unanswered(api, &elapsed)));
        // A refusal is an answer here, and its wording may quote a log option.
        result.inspect_err(|error| self.log.decision(&format!("The look-up {api} ended with {}.", error.code)))
    }

    async fn send(&self, api: Api, input: &Value) -> Result<Value, AwsError> {
        let result = match (&self.transport, api.service()) {
            (Some(transport), _) => tokio::time::timeout(duration(http::REQUEST_TIMEOUT), transport.send(api, input))
                .await
                .unwrap_or_else(|elapsed| Err(AwsError::unanswered(api, &elapsed))),
            (None, Service::Ecs | Service::CodeDeploy) => sdk::send(&self.clients, api, input).await,
            (None, Service::LoadBalancing) => load_balancing::send(&self.clients, api, input).await,
            (None, _) if input["region"].is_string() => preflight::send(&self.clients, api, input).await,
            (None, _) => typed::send(&self.clients, api, input).await,
        };
        result.map_err(|error| {
            // Most installations never grant this one.
            let is_expected = api == Api::DeregisterTaskDefinition;
            let is_early = error.kind == ErrorKind::Denied && !is_expected && Instant::now() < self.policies_settle_at;
            let kind = if is_early { ErrorKind::Throttled } else { error.kind };
            // These are hidden from this reply alone: a variable's value may well be part of an image's name.
            let mut secrets = self.log.secrets();
            secrets.add(images::secrets(input));
            AwsError { kind, message: crate::json::shorten(&secrets.scrub(&error.message), 700), ..error }
        })
    }
}
