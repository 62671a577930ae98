//! A CloudFormation handler for ECS services that sends only what changed.
//!
//! [`protocol`] turns an event into a request, the core decides each step, and the runner makes the
//! calls through [`aws`].

pub mod aws;
pub mod clock;
pub mod diagnosis;
pub mod log;
pub mod observe;
pub mod protocol;
pub mod runner;

pub use ecs_delta_core::{arn, failure, json, plan, policy, records};

/// A service as DescribeServices shows it.
pub mod live {
    pub use ecs_delta_core::view::{Fleet, Live};
}

/// A resource's properties and their shape.
pub mod model {
    pub use ecs_delta_core::model::*;
    pub use ecs_delta_core::properties::Properties;
}
