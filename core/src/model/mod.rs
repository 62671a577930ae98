//! The shape of a resource's properties, and the few types that everything else builds on.

pub mod coerce;
mod controller;
mod kind;
pub mod limits;
pub mod schema;
pub mod tags;
mod value;
pub mod wire;

pub use controller::Controller;
pub use kind::ResourceKind;
pub use limits::{MAX_BYTES, MAX_DEPTH, MAX_ITEMS};
pub use tags::Tags;
pub use value::{document, is_symbolic};
