//! A failed AWS call, sorted by what the caller can do about it.

use super::api::Api;
use crate::failure::{Code, Failure};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{api} failed with {code}: {message}")]
pub struct AwsError {
    pub api: Api,
    pub kind: ErrorKind,
    pub code: String,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Turned away unread; safe to send again.
    Throttled,
    /// A fault on AWS's side. The call may have taken effect.
    Server,
    /// No reply. The call may have taken effect.
    Network,
    Denied,
    /// Read and refused; sending it again changes nothing.
    Refused,
}

impl AwsError {
    pub fn answered(api: Api, status: u16, code: &str, message: &str) -> Self {
        let code = code.rsplit('#').next().unwrap_or(code);
        let kind = if status == 429
            || ["Throttl", "TooManyRequests", "RequestLimitExceeded"].iter().any(|part| code.contains(part))
        {
            ErrorKind::Throttled
        } else if status >= 500 || code == "ServerException" {
            ErrorKind::Server
        } else if status == 403 || code.starts_with("AccessDenied") {
            ErrorKind::Denied
        } else {
            ErrorKind::Refused
        };
        let code = if code.is_empty() { format!("HTTP {status}") } else { code.into() };
        Self { api, kind, code, message: message.into() }
    }

    pub fn unanswered(api: Api, error: &dyn std::error::Error) -> Self {
        Self { api, kind: ErrorKind::Network, code: "no reply".into(), message: root_cause(error) }
    }

    pub fn unsendable(api: Api, error: &dyn std::error::Error) -> Self {
        Self { api, kind: ErrorKind::Refused, code: "InvalidInput".into(), message: root_cause(error) }
    }

    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Throttled || self.may_have_landed()
    }

    pub fn may_have_landed(&self) -> bool {
        matches!(self.kind, ErrorKind::Server | ErrorKind::Network)
    }

    /// ECS gives most refusals one code, so the wording has to tell them apart.
    pub fn mentions(&self, fragment: &str) -> bool {
        self.message.to_lowercase().contains(&fragment.to_lowercase())
    }

    /// A refusal that only means that a resource made a moment ago is not visible to ECS yet.
    pub fn means_not_ready(&self) -> bool {
        const NOT_READY: [&str; 3] = [
            "does not have an associated load balancer",
            "Unable to assume the service linked role",
            "verify that the ECS service role being passed",
        ];
        NOT_READY.iter().any(|fragment| self.mentions(fragment))
    }

    pub fn means_service_is_gone(&self) -> bool {
        matches!(
            self.code.as_str(),
            "ClusterNotFoundException" | "ServiceNotFoundException" | "ServiceNotActiveException"
        )
    }

    pub fn means_listener_or_rule_is_gone(&self) -> bool {
        matches!(self.code.as_str(), "ListenerNotFound" | "RuleNotFound")
    }

    pub fn failure_code(&self) -> Code {
        let code_has = |parts: &[&str]| parts.iter().any(|part| self.code.contains(part));
        match self.kind {
            ErrorKind::Throttled => Code::Throttling,
            ErrorKind::Server => Code::ServiceInternalError,
            ErrorKind::Network => Code::NetworkFailure,
            _ if code_has(&["ExpiredToken", "UnrecognizedClient", "InvalidClientToken", "InvalidSignature"]) => {
                Code::InvalidCredentials
            }
            ErrorKind::Denied => Code::AccessDenied,
            _ if code_has(&["ServiceNotFound", "ServiceNotActive"]) => Code::NotFound,
            _ if code_has(&["LimitExceeded"]) => Code::ServiceLimitExceeded,
            _ if code_has(&["Invalid", "Client", "NotFound", "DoesNotExist", "Platform", "Unsupported"]) => {
                Code::InvalidRequest
            }
            ErrorKind::Refused => Code::GeneralServiceException,
        }
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        Self::new(error.failure_code(), error.to_string())
    }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
