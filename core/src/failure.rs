//! Why an operation ended badly, in the terms that CloudFormation understands.

use serde::{Deserialize, Serialize};

/// The registry protocol's error codes. The custom form reports the message alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Code {
    InvalidRequest,
    /// Asks CloudFormation for a replacement, and means nothing else.
    NotUpdatable,
    NotFound,
    AlreadyExists,
    NotStabilized,
    AccessDenied,
    InvalidCredentials,
    ServiceLimitExceeded,
    Throttling,
    NetworkFailure,
    ServiceInternalError,
    GeneralServiceException,
    InternalFailure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub code: Code,
    pub message: String,
}

impl Failure {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, message)
    }

    /// A refusal names the property, the cause and the way out.
    pub fn refusal(property: &str, cause: &str, way_out: &str) -> Self {
        Self::invalid(format!("{property}: {cause}. {way_out}."))
    }

    pub fn unstable(message: impl Into<String>) -> Self {
        Self::new(Code::NotStabilized, message)
    }
}
