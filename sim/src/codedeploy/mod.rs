//! AWS CodeDeploy, for the ECS compute platform. Error codes are the API model's; their wording is
//! invented unless a source is named.

pub mod appspec;
pub mod release;
pub mod routing;
pub mod steps;
