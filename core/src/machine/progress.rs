//! What an operation carries from one invocation to the next: the registry form's callback context,
//! and the body of the custom form's hand-over. It holds no credentials, URLs or log options.
//!
//! It saves work and time. Safety rests on the live service and the records on it.

use super::bearing::Bearing;
use super::change::Change;
use super::create::{Create, Phase};
use super::delete::Delete;
use super::request::{Action, Request};
use super::routing::Routing;
use super::watch::Watch;
use crate::failure::Failure;
use crate::model::ResourceKind;
use crate::plan::waits::working_time;
use crate::time::{MINUTE, Seconds};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum State {
    Create(Box<Create>),
    Change(Change),
    Delete(Delete),
    /// Any operation on a listener or a rule.
    Routing(Box<Routing>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub state: State,
    pub bearing: Bearing,
    pub started: Seconds,
    /// The answer is due by then, because no later invocation will follow.
    pub cut_off: Option<Seconds>,
    /// What is being waited for; in the end, anything that the user should know.
    pub note: String,
    /// The ARN to answer with, where it is not the request's.
    pub service: Option<String>,
    /// Steps in a row that met throttling or a fault, and the last of those.
    pub troubles: u32,
    pub last_trouble: Option<Failure>,
    #[serde(default)]
    pub throttled_at: Option<Seconds>,
    /// How many polls have been throttled, with less than a minute between any two.
    #[serde(default)]
    pub throttled_polls: u32,
}

impl Progress {
    pub fn new(request: &Request, now: Seconds) -> Self {
        let state = match request.action {
            _ if request.desired.kind() != ResourceKind::Service => State::Routing(Routing::new(request.action).into()),
            Action::Create => State::Create(Box::new(Create::new(None))),
            Action::Update => State::Change(Change::Undecided),
            Action::Delete => State::Delete(Delete::default()),
        };
        // CloudFormation's own clock has been running since it sent the request.
        let started = request.issued.map_or((now * 1e3).floor() / 1e3, |issued| issued.min(now));
        let (bearing, note) = (Bearing::default(), String::new());
        let (cut_off, service, troubles, last_trouble, throttled_at, throttled_polls) = Default::default();
        Self { state, bearing, started, cut_off, note, service, troubles, last_trouble, throttled_at, throttled_polls }
    }

    /// When the answer must leave, finished or not.
    pub fn answer_by(&self, request: &Request) -> Seconds {
        let limit = request.time_limit;
        let by = self.started + limit - (limit / 5.0).min(MINUTE);
        self.cut_off.map_or(by, |cut_off| by.min(cut_off))
    }

    /// When to stop waiting, leaving time to clean up.
    pub fn give_up_at(&self, request: &Request) -> Seconds {
        let own = self.started + working_time(request.time_limit, &request.desired);
        self.cut_off.map_or(own, |cut_off| own.min(cut_off - 30.0))
    }

    pub fn creation(&self) -> Option<&Create> {
        match &self.state {
            State::Create(create) | State::Change(Change::Replace(create)) => Some(create),
            _ => None,
        }
    }

    /// See [`Create::announce`].
    pub fn announce(&mut self, request: &Request, arn_prefix: &str) {
        if let State::Create(create) = &mut self.state {
            create.announce(request, arn_prefix);
        }
    }

    /// The ARN of the service that the operation has made or found, or has announced.
    pub fn identifier(&self) -> Option<&str> {
        self.service.as_deref().or_else(|| self.creation()?.announced.as_deref())
    }

    /// A listener's default rule, once the operation has succeeded.
    pub fn default_rule(&self) -> Option<&str> {
        if let State::Routing(routing) = &self.state { routing.default_rule.as_deref() } else { None }
    }

    pub fn watch(&self) -> Option<&Watch> {
        match (&self.state, self.creation().map(|create| &create.phase)) {
            (_, Some(Phase::Starting(watch))) => Some(watch),
            (State::Change(Change::Update(update)), _) => update.writer.watch(),
            (State::Change(Change::RollBack(rollback)), _) => rollback.writer.watch(),
            _ => None,
        }
    }

    /// The deployment being followed.
    pub fn deployment(&self) -> Option<&str> {
        self.watch()?.deployment().filter(|id| !id.is_empty())
    }

    /// The verdict, while cleaning up goes on.
    pub fn failure(&self) -> Option<&Failure> {
        self.watch().and_then(Watch::failure).or(self.creation().and_then(Create::failure))
    }

    pub fn is_only_polling(&self) -> bool {
        self.watch().is_some() && self.failure().is_none()
    }

    /// Whether the operation has yet to get its main write through.
    pub fn is_planning(&self) -> bool {
        let is_sending = self.creation().is_none_or(|create| matches!(create.phase, Phase::Sending(_)));
        self.watch().is_none() && is_sending && !matches!(self.state, State::Delete(_))
    }
}
