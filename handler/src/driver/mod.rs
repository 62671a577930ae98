//! Carries out a Create, Update or Delete in short steps, for either form.
//!
//! Every step looks before it acts, because any invocation may die after any call, or run twice.
//! [`Progress`] saves work and time between invocations; safety rests on the live service and
//! the records on it.

mod abandon;
mod bookkeeping;
mod create;
mod delete;
mod discard;
mod effects;
mod gates;
mod group;
mod listener;
mod pacing;
mod progress;
mod recover;
mod revision;
mod rollout;
mod scale;
mod send;
mod shift;
mod stack;
mod undo;
mod update;
mod verdict;

use crate::arn::ServiceArn;
use crate::aws::{Aws, AwsError};
use crate::clock::{Clock, MINUTE, Seconds, duration, spoken};
use crate::failure::{Code, Failure};
use crate::live::Live;
use crate::model::Properties;
use crate::observe;
use crate::plan::StackTags;
use crate::records::Resource;
pub use progress::Progress;
use progress::Stage;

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
    pub desired: Properties,
    /// How long CloudFormation waits for the answer.
    pub time_limit: Seconds,
    /// When CloudFormation sent it, if known.
    pub issued: Option<Seconds>,
}

impl Request {
    /// The token as records hold it.
    fn id(&self) -> &str {
        &self.token[..10]
    }

    fn is_custom(&self) -> bool {
        matches!(self.form, Form::Custom)
    }
}

#[derive(Debug)]
pub enum Outcome {
    Done,
    Failed(Failure),
    /// A later operation has begun, so CloudFormation no longer waits for this one.
    Overtaken,
    /// Call again after this long.
    Paused(Seconds),
}

/// What ends a step early.
#[derive(Debug)]
pub enum Interrupt {
    Transient(AwsError),
    Fail(Failure),
    Overtaken,
}

impl From<AwsError> for Interrupt {
    fn from(error: AwsError) -> Self {
        if error.is_transient() { Self::Transient(error) } else { Self::Fail(error.into()) }
    }
}

impl From<Failure> for Interrupt {
    fn from(failure: Failure) -> Self {
        Self::Fail(failure)
    }
}

enum Next {
    Again,
    Wait(Seconds),
    Done,
}

type Step = Result<Next, Interrupt>;
/// None lets the step go on.
type Gate = Result<Option<Next>, Interrupt>;

pub struct Operation<'a> {
    request: &'a Request,
    aws: &'a Aws,
    clock: Clock,
    observed_at: Seconds,
    pub progress: Progress,
}

impl<'a> Operation<'a> {
    pub fn new(request: &'a Request, aws: &'a Aws, clock: Clock, progress: Option<Progress>) -> Self {
        let progress = progress.unwrap_or_else(|| Progress::new(request, clock.now()));
        Self { request, aws, clock, observed_at: 0.0, progress }
    }

    /// Takes steps until there is an answer or a reason to wait. Returns by `until`, whatever hangs.
    pub async fn advance(&mut self, until: Seconds) -> Outcome {
        loop {
            let time_left = until.min(self.answer_by().max(self.now() + 1.0)) - self.now();
            let step = tokio::time::timeout(duration(time_left), self.step_in_time()).await;
            let pause = match step.unwrap_or(Ok(Next::Wait(0.0))) {
                Ok(Next::Done) => return Outcome::Done,
                Ok(Next::Again) if self.now() < until.min(self.answer_by()) => continue,
                Ok(Next::Again) => 0.0,
                Ok(Next::Wait(pause)) => {
                    self.progress.troubles = 0;
                    pause
                }
                Err(Interrupt::Overtaken) => {
                    self.aws.log.decision("A later operation has taken over; leaving the service to it.");
                    return Outcome::Overtaken;
                }
                Err(Interrupt::Transient(error)) => self.back_off(error),
                Err(Interrupt::Fail(failure)) => match self.discard_new_service(failure) {
                    Some(failure) => return Outcome::Failed(failure),
                    None => continue,
                },
            };
            if self.now() >= self.answer_by() {
                return Outcome::Failed(self.out_of_time());
            }
            let deadline = if self.now() < self.give_up_at() { self.give_up_at() } else { self.answer_by() };
            return Outcome::Paused(pause.min(deadline - self.now()));
        }
    }

    async fn step_in_time(&mut self) -> Step {
        let late = self.now() >= self.give_up_at();
        // A last look comes first: the work may have finished during the pause.
        let step = self.step().await;
        if !late || !matches!(step, Ok(Next::Wait(_)) | Err(Interrupt::Transient(_))) {
            return step;
        }
        match self.progress.stage {
            Stage::Rollout | Stage::Shift | Stage::Scale => self.time_out().await,
            Stage::Create | Stage::Decide => Err(self.out_of_time().into()),
            Stage::Abandon | Stage::Delete => step,
        }
    }

    async fn step(&mut self) -> Step {
        match self.progress.stage {
            Stage::Create => self.create().await,
            Stage::Decide => self.decide().await,
            Stage::Scale => self.follow_count().await,
            Stage::Rollout => self.follow_rollout().await,
            Stage::Shift => self.follow_shift().await,
            Stage::Abandon => self.abandon().await,
            Stage::Delete => self.delete().await,
        }
    }

    fn back_off(&mut self, error: AwsError) -> Seconds {
        self.progress.troubles += 1;
        self.aws.log.decision(&format!("Trying again: {error}"));
        self.progress.last_trouble = Some(error.into());
        let yet_to_write = matches!(self.progress.stage, Stage::Create | Stage::Decide);
        pacing::back_off(&self.request.token, self.progress.troubles, yet_to_write)
    }

    fn out_of_time(&self) -> Failure {
        if let Some(failure) = &self.progress.failure {
            return Failure::new(
                failure.code,
                format!("{failure} Cleaning up had not finished: {}", self.progress.note),
            );
        }
        let lead = format!("Gave up after {}.", spoken(self.now() - self.progress.started));
        match self.progress.last_trouble.as_ref().filter(|_| self.progress.troubles > 0) {
            Some(trouble) => Failure::new(trouble.code, format!("{lead} {trouble}")),
            None => Failure::unstable(format!("{lead} {}", self.progress.note)),
        }
    }

    fn now(&self) -> Seconds {
        self.clock.now()
    }

    /// When the answer must leave, finished or not.
    fn answer_by(&self) -> Seconds {
        let limit = self.request.time_limit;
        let by = self.progress.started + limit - (limit / 5.0).min(MINUTE);
        let cleaned_up_by = self.progress.failed_at.map(|failed| failed + 15.0 * MINUTE);
        [self.progress.cut_off, cleaned_up_by].into_iter().flatten().fold(by, Seconds::min)
    }

    /// When to stop waiting, leaving time to clean up.
    fn give_up_at(&self) -> Seconds {
        let Progress { started, cut_off, .. } = self.progress;
        let limit = self.request.time_limit;
        let allowed = limit - (limit / 3.0).min(5.0 * MINUTE);
        let own = started + self.request.desired.timeout().map_or(allowed, |timeout| timeout.min(allowed));
        cut_off.map_or(own, |cut_off| own.min(cut_off - 30.0))
    }

    /// Says what is going on, in the progress message and, when that changes, in the log.
    fn tell(&mut self, note: impl Into<String>) {
        let note = note.into();
        if note != self.progress.note {
            if !note.is_empty() {
                self.aws.log.decision(&note);
            }
            self.progress.note = note;
        }
    }

    fn wait(&mut self, pause: Seconds, note: impl Into<String>) -> Next {
        self.tell(note);
        Next::Wait(pause)
    }

    fn enter(&mut self, stage: Stage, next: Next) -> Step {
        self.progress.stage = stage;
        Ok(next)
    }

    /// True until `span` has passed since this was first asked about `doubt`.
    fn is_patient(&mut self, doubt: &str, span: Seconds) -> bool {
        let now = self.now();
        now - *self.progress.doubts.entry(doubt.into()).or_insert(now) < span
    }

    /// The service that the operation is about: the one it made, or else the physical id's.
    async fn observe(&mut self) -> Result<Option<Live>, Interrupt> {
        let arn = self.progress.service.clone().unwrap_or_else(|| self.request.physical_id.clone());
        let Some(parsed) = ServiceArn::parse(&arn) else { return Ok(None) };
        for cluster in self.clusters_of(&arn, parsed.cluster).await? {
            if let Some(live) = observe::service(self.aws, &cluster, parsed.name).await? {
                self.observed_at = self.now();
                self.progress.cluster = Some(live.cluster().into());
                self.check_not_overtaken(&live)?;
                return Ok(Some(live));
            }
        }
        Ok(None)
    }

    /// Where to look. A short ARN names no cluster, so the properties have to.
    async fn clusters_of(&self, arn: &str, named: Option<&str>) -> Result<Vec<String>, Interrupt> {
        let Request { previous, desired, action, .. } = self.request;
        if let Some(cluster) = named.or(self.progress.cluster.as_deref()) {
            return Ok(vec![cluster.into()]);
        }
        Ok(match action {
            // When a failed move is rolled back, the service is still in the desired cluster.
            Action::Update if previous.cluster() != desired.cluster() => {
                vec![previous.cluster().into(), desired.cluster().into()]
            }
            // The registry form may be given the identifier alone.
            Action::Delete
                if !self.request.is_custom()
                    && desired.get("Cluster").is_null()
                    && desired.get("TaskDefinition").is_null() =>
            {
                observe::cluster_of(self.aws, arn).await??.into_iter().collect()
            }
            _ => vec![desired.cluster().into()],
        })
    }

    /// The service, which must still be there.
    async fn observe_active(&mut self) -> Result<Live, Interrupt> {
        self.observe().await?.filter(Live::is_active).ok_or_else(|| self.not_found().into())
    }

    fn not_found(&self) -> Failure {
        let arn = self.progress.service.as_ref().unwrap_or(&self.request.physical_id);
        Failure::new(Code::NotFound, format!("The ECS service {arn:?} does not exist, or has been deleted."))
    }
}
