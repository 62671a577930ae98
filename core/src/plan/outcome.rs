//! A plan, as plain data.

use super::situation::Situation;
use crate::aws::Call;
use crate::model::Controller;
use crate::policy::{Route, Row};
use crate::view::Live;
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub changes: Vec<Change>,
    /// In order. Empty for a replacement.
    pub writes: Vec<Write>,
    pub replacement: Option<Replacement>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn restarts_tasks(&self) -> bool {
        self.replacement.is_some() || self.writes.iter().any(|write| write.effect.starts_tasks())
    }

    pub fn change(&self, path: &str) -> Option<&Change> {
        self.changes.iter().find(|change| change.row.path == path)
    }
}

/// One touched property. The values are meanings, not spellings.
#[derive(Clone, Debug)]
pub struct Change {
    pub row: &'static Row,
    pub old: Value,
    pub new: Value,
    pub live: Value,
    /// What is to be written: `new`, with the live value's untouched parts kept.
    pub target: Value,
    pub route: Route,
    pub fate: Fate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Write,
    AlreadyLive,
    ExternallyManaged,
    /// The live value stays: the line was deleted, or a rollback found somebody else's value.
    LeftAlone,
    /// Needs no field of its own: another property's write brings it about, or it steers the handler.
    Implied,
}

impl Change {
    pub fn is_pending(&self) -> bool {
        self.fate == Fate::Write
    }
}

#[derive(Clone, Debug)]
pub struct Write {
    pub call: Call,
    pub effect: Effect,
    pub rows: Vec<&'static Row>,
    /// The task definition that new tasks will run, as `family:revision` or a bare family.
    pub runs: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Tags,
    Settings,
    /// Starts an ECS deployment.
    Rollout,
    /// Starts a CodeDeploy deployment.
    Deployment,
    Controller,
}

impl Write {
    pub fn carries(&self, path: &str) -> bool {
        self.rows.iter().any(|row| row.path == path)
    }

    pub fn switches_controller(&self) -> bool {
        self.carries("DeploymentController")
    }

    pub fn codes(&self) -> impl Iterator<Item = char> {
        self.rows.iter().map(|row| row.code)
    }

    /// Whether sending it twice starts tasks twice.
    pub fn is_unrepeatable(&self) -> bool {
        self.effect == Effect::Deployment || self.call.input["forceNewDeployment"] == true
    }
}

impl Effect {
    pub fn starts_tasks(self) -> bool {
        matches!(self, Self::Rollout | Self::Deployment)
    }
}

#[derive(Clone, Debug)]
pub struct Replacement {
    /// The property that forces it.
    pub cause: &'static str,
    /// The count to start at, where that is the live one rather than the template's.
    pub count: Option<i64>,
}

/// A property's meaning once the plan is carried out.
pub(super) fn outcome<'a>(situation: &'a Situation, plan: &'a Plan, path: &str) -> &'a Value {
    plan.change(path).filter(|change| change.is_pending()).map_or(situation.live.get(path), |change| &change.target)
}

/// The controller before and after the update.
#[derive(Clone, Copy)]
pub(super) struct Stages {
    pub from: Controller,
    pub to: Controller,
}

impl Stages {
    pub fn of(live: &Live, plan: &Plan) -> Self {
        let change = plan.change("DeploymentController").filter(|change| change.is_pending());
        let from = live.controller();
        Self { from, to: change.map_or(from, |change| Controller::named(&change.target["Type"])) }
    }

    /// Changes that come with a change of controller are made on the ECS side of it.
    pub fn route(self, row: &Row) -> Route {
        match (self.from, self.to) {
            (Controller::Ecs, _) | (_, Controller::Ecs) => row.route(Controller::Ecs),
            (from, to) if from != to && row.shapes_tasks() => Route::Refused,
            (Controller::External, to) => row.route(to),
            (from, _) => row.route(from),
        }
    }

    /// The other writes go to whichever of the two controllers accepts more.
    pub fn switches_first(self) -> bool {
        self.to == Controller::Ecs || self.from == Controller::External
    }
}
