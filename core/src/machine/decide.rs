//! One step of an operation: from its state and what has been seen to what is done next.

use super::pacing;
use super::progress::{Progress, State};
use super::request::Request;
use super::scene::Scene;
use super::watch::Subject;
use crate::aws::{Call, ErrorKind};
use crate::failure::Failure;
use crate::seen::{Halt, Look, Seen, Step};
use crate::time::{MINUTE, Seconds, spoken};

#[derive(Clone, Debug, PartialEq)]
pub enum Decision {
    /// Make these reads, add their replies to what has been seen, and ask again.
    Look(Vec<Look>),
    /// The same for this write. Ask again with the same time, so that the step gets as far as it did.
    Send(Call),
    /// Take the step's writes into what has been seen, and ask again.
    Again,
    /// Forget the service and the stack, and ask again.
    Reread,
    Stop(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    Failed(Failure),
    /// A later operation has begun, so CloudFormation no longer waits for this one.
    Overtaken,
    /// Ask again after this long, having seen nothing.
    Paused(Seconds),
}

/// `progress` moves on only with a decision other than `Look` or `Send`.
pub fn decide(request: &Request, progress: &mut Progress, seen: &Seen, now: Seconds) -> Decision {
    let mut next = progress.clone();
    let (give_up_at, answer_by) = (next.give_up_at(request), next.answer_by(request));
    let scene = Scene { request, seen, now, started: next.started, give_up_at, answer_by, undoing: None };
    let step = take_step(&scene, &mut next);
    next.service = next.service.take().or_else(|| next.creation()?.service.clone());
    let decision = match step {
        Err(Halt::Look(looks)) => return Decision::Look(looks),
        Err(Halt::Send(call)) => return Decision::Send(call),
        Err(Halt::Again) => Decision::Again,
        Err(Halt::Reread) => Decision::Reread,
        Err(Halt::Fail(failure)) => Decision::Stop(Outcome::Failed(failure)),
        Err(Halt::Overtaken) => Decision::Stop(Outcome::Overtaken),
        Err(Halt::Wait(pause, note)) => {
            (next.troubles, next.note) = (0, note);
            let since_throttled = next.throttled_at.map_or(Seconds::INFINITY, |at| now - at);
            next.throttled_polls = if since_throttled < MINUTE { next.throttled_polls } else { 0 };
            let polls_ecs = !next.watch().is_some_and(|watch| matches!(watch.subject, Subject::Shift(_)));
            let pause = match next.is_only_polling() {
                true => pacing::considerate(pause, since_throttled, polls_ecs).max(pacing::share(next.throttled_polls)),
                false => pause,
            };
            Decision::Stop(pause_or_give_up(request, &next, pause, now))
        }
        Err(Halt::Trouble(error)) => {
            if error.kind == ErrorKind::Throttled {
                next.throttled_at = Some(now);
                next.throttled_polls += u32::from(next.is_only_polling());
            }
            (next.troubles, next.last_trouble) = (next.troubles + 1, Some(error.into()));
            let pause = pacing::back_off(&request.token, next.troubles, next.is_planning());
            let pause =
                if next.is_only_polling() { pause.max(pacing::share(next.throttled_polls) / 2.0) } else { pause };
            Decision::Stop(pause_or_give_up(request, &next, pause, now))
        }
        Ok(note) => {
            next.note = note;
            Decision::Stop(Outcome::Done)
        }
    };
    *progress = next;
    decision
}

fn take_step(scene: &Scene, progress: &mut Progress) -> Step<String> {
    match &mut progress.state {
        State::Create(create) => create.step(scene, &mut progress.bearing),
        State::Delete(delete) => delete.step(scene),
        State::Routing(routing) => {
            let step = routing.step(scene, &mut progress.bearing);
            progress.service.clone_from(&routing.arn);
            step
        }
        State::Change(change) => change.step(scene, &mut progress.bearing).map(|(service, note)| {
            progress.service = service;
            note
        }),
    }
}

/// No pause runs past the next deadline.
pub fn pause_or_give_up(request: &Request, progress: &Progress, pause: Seconds, now: Seconds) -> Outcome {
    let (give_up_at, answer_by) = (progress.give_up_at(request), progress.answer_by(request));
    if now >= answer_by || (now >= give_up_at && progress.is_planning()) {
        return Outcome::Failed(out_of_time(progress, now));
    }
    Outcome::Paused(pause.min(if now < give_up_at { give_up_at } else { answer_by } - now))
}

fn out_of_time(progress: &Progress, now: Seconds) -> Failure {
    if let Some(failure) = progress.failure() {
        return Failure::new(failure.code, format!("{failure} Cleaning up had not finished: {}", progress.note));
    }
    let lead = format!("Gave up after {}.", spoken(now - progress.started));
    match progress.last_trouble.as_ref().filter(|_| progress.troubles > 0) {
        Some(trouble) => Failure::new(trouble.code, format!("{lead} {trouble}")),
        None => Failure::unstable(format!("{lead} {}", progress.note)),
    }
}
