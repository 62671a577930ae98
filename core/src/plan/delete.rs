//! The DeleteService call, and the services that are spared it.

use crate::aws::{Api, Call};
use crate::properties::Properties;
use crate::records::{Owner, Resource};
use crate::view::{Live, Tagged};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spared {
    /// With the owner's label.
    Anothers(String),
    Adopted,
}

/// An unmarked service that the physical id names is ours: an import, say.
pub fn reason_to_spare(live: &Live, properties: &Properties, resource: &Resource) -> Option<Spared> {
    spared_by_marks(live, properties, resource)
}

pub fn spared_by_marks(live: &impl Tagged, properties: &Properties, resource: &Resource) -> Option<Spared> {
    let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
    if owner.is_another_than(resource) {
        return Some(Spared::Anothers(owner.label));
    }
    (owner.adopted || properties.adopts()).then_some(Spared::Adopted)
}

pub fn delete_call(live: &Live) -> Call {
    let mut input = live.address();
    input["force"] = true.into();
    Call::new(Api::DeleteService, input)
}
