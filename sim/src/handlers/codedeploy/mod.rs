//! The APIs of AWS CodeDeploy, for the ECS compute platform. Error codes are the API model's; their
//! wording is invented unless a source is named.

pub mod configs;
pub mod deployments;
pub mod groups;
mod replies;
