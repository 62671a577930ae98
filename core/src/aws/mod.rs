//! AWS's calls and errors, as data.

mod api;
mod error;

pub use api::{Api, Call, Service};
pub use error::{AwsError, ErrorKind, root_cause};
