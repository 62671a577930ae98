//! The two protocols: thin adapters on one runner, told apart by the event's shape.

mod custom;
mod event;
mod registry;
mod reply;

use crate::aws::{Aws, Transport};
use crate::clock::{Clock, Seconds};
use crate::failure::{Code, Failure};
use crate::log::Log;
use aws_config::SdkConfig;
use aws_smithy_runtime_api::client::http::SharedHttpConnector;
use futures_util::FutureExt;
use serde_json::Value;
use serde_json::value::RawValue;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// What one Lambda invocation has to work with.
pub struct Invocation {
    /// The function's own settings and credentials.
    pub config: SdkConfig,
    pub http: SharedHttpConnector,
    pub clock: Clock,
    pub function_arn: String,
    /// When Lambda ends it.
    pub deadline: Seconds,
}

/// Makes an invocation's clients, from some credentials.
type Connect<'a> = &'a (dyn Fn(SdkConfig, &Arc<Log>) -> Aws + Sync);

/// The invocation's error: CloudFormation could not be answered. Lambda then retries the event.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unanswered(String);

/// Returns the registry form's progress event, or null for the custom form.
pub async fn handle(invocation: &Invocation, event: &RawValue) -> Result<Value, Unanswered> {
    handle_through(invocation, event, None).await
}

/// The same, with every call to AWS going through `transport` if there is one.
pub async fn handle_through(
    invocation: &Invocation,
    event: &RawValue,
    transport: Option<Arc<dyn Transport>>,
) -> Result<Value, Unanswered> {
    let connect =
        |config, log: &Arc<Log>| Aws::new(config, invocation.http.clone(), log.clone()).through(transport.clone());
    let event = event::parse(event);
    if event.get("RequestType").is_some() || event.get("ResponseURL").is_some() {
        custom::handle(invocation, &connect, event).await.map(|()| Value::Null)
    } else {
        Ok(registry::handle(invocation, &connect, &event).await)
    }
}

/// A bug of ours must not leave the stack waiting for its time-out.
async fn without_panic<T>(work: impl Future<Output = T>) -> Result<T, Failure> {
    let message = "ecs-delta failed unexpectedly. This is a bug; the function's log says where it happened.";
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| Failure::new(Code::InternalFailure, message))
}
