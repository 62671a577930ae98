//! Saves an operation's progress, and reads what this release or an earlier one has saved.

use super::bearing::Bearing;
use super::change::Change;
use super::create::{Create, Phase};
use super::discard::Discard;
use super::fence::Fence;
use super::group::{Finder, Group};
use super::launch::Launching;
use super::progress::{Progress, State};
use super::request::{Action, Request};
use super::roll_back::RollBack;
use super::rollout::{Purpose, Rollout};
use super::shift::Shift;
use super::stop::StopShift;
use super::toll::Toll;
use super::update::Update;
use super::watch::{Abandoned, Afterwards, Subject, Watch};
use super::writer::{Effects, Writer};
use crate::arn::ServiceArn;
use crate::diagnosis::Casualties;
use crate::failure::Failure;
use crate::observe::Place;
use crate::plan::Learnt;
use crate::records::Journal;
use crate::time::Seconds;
use crate::view::Live;
use serde::Deserialize;
use serde_json::{Value, json};

const VERSION: u32 = 2;

/// The body is text, so that it survives any retyping of scalars on its way back.
pub fn save(progress: &Progress) -> Value {
    json!({ "version": VERSION, "progress": serde_json::to_string(progress).unwrap_or_default() })
}

/// None if there is none or it cannot be read. Starting afresh is safe, as after a crash.
pub fn load(saved: &Value, request: &Request) -> Option<Progress> {
    let text = saved["progress"].as_str()?;
    match crate::model::coerce::number(&saved["version"])? as u32 {
        VERSION => serde_json::from_str(text).ok().map(|progress| resumed(progress, request)),
        1 => serde_json::from_str::<First>(text).ok().map(|first| first.migrate(request)),
        _ => None,
    }
}

/// Lambda retries a hand-over from the same context. A fence in it would let the retry write its journal over the
/// first attempt's, on tags from before that one. The registry form saves its state after the journal instead.
fn resumed(mut progress: Progress, request: &Request) -> Progress {
    if let State::Change(Change::Update(update)) = &mut progress.state
        && request.is_custom()
        && matches!(update.writer.evidence.fence, Fence::Raised { .. })
    {
        update.writer.evidence.fence = Fence::Down;
    }
    progress
}

/// What still matters of version 1. The rest only saved time, or is on the service.
#[derive(Default, Deserialize)]
#[serde(default)]
struct First {
    stage: String,
    started: Seconds,
    cut_off: Option<Seconds>,
    note: String,
    service: Option<String>,
    cluster: Option<String>,
    rollback: Option<bool>,
    learnt: Learnt,
    journal: Option<Journal>,
    unsure_since: Option<Seconds>,
    group: Option<Group>,
    watch: Option<FirstWatch>,
    replacing: bool,
    replacement_count: Option<i64>,
    failure: Option<Failure>,
    failed_at: Option<Seconds>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FirstWatch {
    id: String,
    since: Seconds,
    created: Option<Seconds>,
    ours: bool,
    code_deploy: bool,
    runs: String,
    replaced: String,
    count: Option<i64>,
    task_set: String,
    casualties: Casualties,
    withdrawing: bool,
}

impl First {
    fn migrate(self, request: &Request) -> Progress {
        let state = match request.action {
            Action::Delete => Progress::new(request, self.started).state,
            Action::Create => State::Create(Box::new(self.creation(request))),
            Action::Update if self.replacing => State::Change(Change::Replace(Box::new(self.creation(request)))),
            Action::Update => State::Change(match self.rollback {
                Some(true) => Change::RollBack(RollBack { writer: self.writer(request), ..RollBack::default() }.into()),
                Some(false) => Change::Update(Update { writer: self.writer(request), ..Update::default() }.into()),
                None => Change::Undecided,
            }),
        };
        let Self { started, cut_off, note, service, .. } = self;
        Progress {
            state,
            bearing: Bearing::default(),
            started,
            cut_off,
            note,
            service,
            troubles: 0,
            throttled_at: None,
            throttled_polls: 0,
            last_trouble: None,
        }
    }

    fn creation(&self, request: &Request) -> Create {
        let mut create = Create::new(self.replacing.then_some(self.replacement_count));
        create.service.clone_from(&self.service);
        if let Some(failure) = self.failure.clone().filter(|_| self.stage == "Delete") {
            create.phase = Phase::Discarding(Discard::new(failure, self.failed_at.unwrap_or(self.started)));
        } else if let Some(watch) = self.watch(request, Purpose::Create) {
            create.phase = Phase::Starting(watch.into());
        }
        create
    }

    fn writer(&self, request: &Request) -> Writer {
        let is_rollback = self.rollback == Some(true);
        let mut writer = if is_rollback { Writer::for_rollback() } else { Writer::default() };
        writer.learnt = self.learnt.clone();
        writer.gates.finder = self.group.clone().map_or(Finder::Unasked, Finder::Found);
        writer.books.journal = self.journal.clone().filter(|_| !is_rollback);
        writer.in_doubt = self.journal.is_some();
        let launch = self.journal.as_ref().and_then(|journal| journal.launch.clone());
        let watch = self.watch(request, if is_rollback { Purpose::RollBack } else { Purpose::Update });
        writer.launching = match (&watch, launch, self.unsure_since) {
            (Some(_), ..) => Launching::Sent,
            (None, Some(launch), Some(since)) => Launching::InDoubt(launch, since + super::pacing::SHOW_UP),
            (None, Some(launch), None) => Launching::Intended(launch),
            (None, None, _) => Launching::Idle,
        };
        writer.effects = watch.map_or(Effects::None, Effects::Awaited);
        // A count that was being waited for is waited for again.
        writer.learnt.applied.retain(|code| self.stage != "Scale" || code != crate::policy::row("DesiredCount").code);
        writer
    }

    fn watch(&self, request: &Request, purpose: Purpose) -> Option<Watch> {
        let first = self.watch.as_ref().filter(|_| matches!(&*self.stage, "Rollout" | "Shift" | "Abandon"))?;
        let arn = ServiceArn::parse(self.service.as_deref().unwrap_or(&request.physical_id))?;
        let place = Place::new(self.cluster.as_deref().or(arn.cluster)?, arn.name);
        let (id, replaced, since) = (first.id.clone(), first.replaced.clone(), first.since);
        let filled = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let mut toll = Toll::new(if first.ours || purpose == Purpose::Create { 0.0 } else { self.started }, since);
        toll.casualties = first.casualties.clone();
        let created = first.created.unwrap_or(self.started);
        let subject = match self.failure.clone().filter(|_| self.stage == "Abandon") {
            Some(failure) => {
                let (shift, since) = (first.code_deploy.then_some(StopShift::Asking), self.failed_at.unwrap_or(since));
                Subject::Abandoned(Abandoned { id, replaced, failure, since, shift, afterwards: Afterwards::Fail })
            }
            None if first.withdrawing => {
                let failure =
                    Failure::unstable(format!("The deployment {id} left the queue before it could be withdrawn."));
                let (shift, afterwards) = (Some(StopShift::Asking), Afterwards::RetryIfQueued);
                Subject::Abandoned(Abandoned { id, replaced, failure, since, shift, afterwards })
            }
            None if first.code_deploy => Subject::Shift(Shift {
                id,
                group: self.group.clone()?,
                is_rollback: purpose == Purpose::RollBack,
                since,
                runs: filled(&first.runs),
                replaced,
                count: first.count,
                task_set: filled(&first.task_set),
                toll,
                ..Shift::default()
            }),
            None => {
                let mut rollout = Rollout::new(&id, created, purpose, first.ours, &Live::new(Value::Null), since);
                (rollout.runs, rollout.replaced, rollout.toll) = (filled(&first.runs), replaced, toll);
                Subject::Rollout(rollout)
            }
        };
        Some(Watch { place, floor: first.created.unwrap_or_default(), subject, reason: Default::default() })
    }
}
