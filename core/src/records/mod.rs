//! What the handler writes down for later: tags on the service and on a derived task definition, and a
//! marker on each CodeDeploy deployment. Every later release must read these formats.

mod fence;
mod fields;
mod journal;
mod lineage;
mod marker;
mod owner;
mod receipt;

pub use crate::model::tags::{MAX_TAGS, PREFIX, fits, is_reserved, is_system};
pub use fence::Flag;
pub use journal::{Journal, Launch};
pub use lineage::Lineage;
pub use marker::{Basis, Marker};
pub use owner::{Owner, Resource};
pub use receipt::Receipt;
