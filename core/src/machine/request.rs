//! What CloudFormation asks for, in either form.

use crate::plan::{StackTags, edit_digest};
use crate::properties::Properties;
use crate::records::Resource;
use crate::secrets::Secrets;
use crate::time::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
pub enum Form {
    Registry {
        rollback: bool,
        stack_tags: StackTags,
    },
    /// Gets neither a rollback flag nor stack tags, and makes its own replacements.
    Custom,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub action: Action,
    pub form: Form,
    /// A digest that is the same for every delivery of this request, and for no other.
    pub token: String,
    pub resource: Resource,
    pub physical_id: String,
    pub previous: Properties,
    /// An Update came with no previous properties at all.
    pub lacks_previous: bool,
    pub desired: Properties,
    /// How long CloudFormation waits for the answer.
    pub time_limit: Seconds,
    /// When CloudFormation sent it, by its own clock, if known.
    pub issued: Option<Seconds>,
}

impl Request {
    /// The token as records hold it.
    pub fn id(&self) -> &str {
        self.token.get(..10).unwrap_or(&self.token)
    }

    pub fn is_custom(&self) -> bool {
        matches!(self.form, Form::Custom)
    }

    pub fn edit(&self) -> String {
        edit_digest(&self.previous, &self.desired)
    }

    /// The edit that this one would undo, and that would undo this one.
    pub fn reverse_edit(&self) -> String {
        edit_digest(&self.desired, &self.previous)
    }

    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.add(self.desired.secrets().chain(self.previous.secrets()));
        secrets
    }
}
