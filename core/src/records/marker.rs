//! The description of a CodeDeploy deployment that we started. CreateDeployment has no idempotency
//! token, so this is how a repeated step or a rollback recognises it.

use super::fields::{Fields, render};
use crate::time::Seconds;
use crate::view::{Deployment, Fleet};

const LEAD: &str = "ecs-delta ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub operation: String,
    pub edit: String,
}

/// The task set that a deployment's AppSpec was built on.
#[derive(Clone, Debug, PartialEq)]
pub struct Basis {
    pub created: Seconds,
    /// The deployment that made it. A service's first task set has none.
    pub maker: Option<String>,
}

fn fields(description: &str) -> Option<Fields> {
    description.strip_prefix(LEAD).map(Fields::parse)
}

impl Marker {
    pub fn parse(description: &str) -> Option<Self> {
        let fields = fields(description)?;
        Some(Self { operation: fields.get("op")?, edit: fields.get("edit")? })
    }

    /// CodeDeploy's own rollbacks are nobody's, whatever they copy.
    pub fn on(deployment: &Deployment) -> Option<Self> {
        Self::parse(deployment.description.as_deref()?).filter(|_| !deployment.is_automatic_rollback())
    }

    pub fn description(&self) -> String {
        self.description_on(None)
    }

    pub fn description_on(&self, base: Option<Fleet>) -> String {
        let since = base.and_then(Fleet::created_at).map(|created| created.to_string()).unwrap_or_default();
        let after = base.and_then(Fleet::made_by).unwrap_or_default();
        LEAD.to_owned() + &render(&[("op", &self.operation), ("edit", &self.edit), ("since", &since), ("after", after)])
    }
}

impl Basis {
    /// None for a marker of version 1.
    pub fn of(deployment: &Deployment) -> Option<Self> {
        let fields = fields(deployment.description.as_deref()?)?;
        Some(Self { created: fields.time("since")?, maker: fields.get("after") })
    }
}
