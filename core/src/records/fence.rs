//! The `ecs-delta:fence` tag: a value that an operation writes only to read it back.
//!
//! A reply that shows it holds every tag written before it. It is written blind, so it has a tag of
//! its own, in which it can overwrite nothing that matters.

use super::fields::{Fields, TAG_LENGTH, flag, render};
use super::journal::Journal;
use super::owner::Owner;
use super::receipt::Receipt;
use crate::model::Tags;
use crate::model::tags::fits;
use crate::time::Seconds;

#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub operation: String,
    pub edit: String,
    /// When the operation's request was sent.
    pub sent: Seconds,
    pub nonce: String,
    /// The operation means to remove the service that it made.
    pub discarding: bool,
    /// The operation has been found to be a rollback, of the stack's update that began then. 0 if that is unknown.
    pub undoing: Option<Seconds>,
}

impl Flag {
    pub const KEY: &str = "ecs-delta:fence";

    pub fn from_tags(tags: &Tags) -> Option<Self> {
        let fields = Fields::from_tags(tags, Self::KEY)?;
        Some(Self {
            operation: fields.get("op")?,
            edit: fields.get("edit")?,
            sent: fields.time("at")?,
            nonce: fields.get("fence")?,
            discarding: fields.get("discarding").is_some(),
            undoing: fields.time("undoing"),
        })
    }

    /// The tag to write on a service that has `tags`, or None if it has no place for one. The journal
    /// and the receipt get the last free tags; the nonce alone then goes on the end of the owner's.
    pub fn to_tags(&self, tags: &Tags) -> Option<Tags> {
        let needed = [Self::KEY, Journal::UPDATE, Receipt::KEY].map(|key| (key.into(), String::new()));
        if tags.contains_key(Self::KEY) || fits(tags, &needed.into()) {
            let text = render(&[
                ("op", &self.operation),
                ("edit", &self.edit),
                ("at", &self.sent.to_string()),
                ("fence", &self.nonce),
                ("discarding", flag(self.discarding)),
                ("undoing", &self.undoing.map(|began| began.to_string()).unwrap_or_default()),
            ]);
            return Some([(Self::KEY.into(), text)].into());
        }
        let owner = tags.get(Owner::KEY).filter(|_| !self.discarding)?;
        let text = format!("{}+fence={}", owner.split("+fence=").next()?, self.nonce);
        (text.len() < TAG_LENGTH).then(|| [(Owner::KEY.into(), text)].into())
    }

    pub fn shows_in(nonce: &str, tags: &Tags) -> bool {
        let nonce_in = |key| Fields::from_tags(tags, key)?.get("fence");
        [Self::KEY, Owner::KEY].into_iter().any(|key| nonce_in(key).as_deref() == Some(nonce))
    }
}
