//! What ownership and the records need to know of a service, a listener or a rule.

use super::live::Live;
use crate::model::{ResourceKind, Tags};

pub trait Tagged {
    fn kind(&self) -> ResourceKind;
    fn arn(&self) -> &str;
    /// For messages.
    fn name(&self) -> &str;
    fn tags(&self) -> Tags;

    fn is_taggable(&self) -> bool {
        true
    }

    /// The physical ids that a native resource may have for it.
    fn native_ids(&self) -> Vec<String> {
        vec![self.arn().into()]
    }
}

impl Tagged for Live {
    fn kind(&self) -> ResourceKind {
        ResourceKind::Service
    }

    fn arn(&self) -> &str {
        self.arn()
    }

    fn name(&self) -> &str {
        self.name()
    }

    fn tags(&self) -> Tags {
        self.tags()
    }

    fn is_taggable(&self) -> bool {
        self.is_taggable()
    }

    /// The native type's identifier has the cluster as a second part.
    fn native_ids(&self) -> Vec<String> {
        vec![self.arn().into(), format!("{}|{}", self.arn(), self.cluster())]
    }
}
