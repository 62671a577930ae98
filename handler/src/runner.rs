//! The one loop that does I/O for the core: ask it what to do, make that call, and tell it the reply.

use crate::aws::{Aws, AwsError, Call};
use crate::clock::{Clock, Seconds, duration};
use ecs_delta_core::json::JsonExt;
use ecs_delta_core::machine::{Decision, Outcome, Progress, Request, decide, pause_or_give_up};
use ecs_delta_core::seen::{Halt, Look, Need, Seen, Step};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::timeout;

/// Steps in a row that read nothing. More than this can only be a bug, which must not spin until the deadline.
const MOST_IDLE_STEPS: u32 = 64;

/// Takes steps until there is an answer or a reason to wait. Returns by `until`, whatever hangs.
pub async fn advance(request: &Request, progress: &mut Progress, aws: &Aws, clock: Clock, until: Seconds) -> Outcome {
    let until = until.min(progress.answer_by(request).max(clock.now() + 1.0));
    let (mut seen, mut now, mut idle_steps) = (Seen::default(), clock.now(), 0);
    loop {
        // A step that has written must get as far again, and finish, so its time stands still.
        if !seen.has_sent() {
            now = clock.now();
        }
        let time_left = duration(until - clock.now());
        let note = progress.note.clone();
        let decision = decide(request, progress, &seen, now);
        progress.deployment().into_iter().for_each(|id| aws.log.follow(id));
        idle_steps = if matches!(decision, Decision::Look(_)) { 0 } else { idle_steps + 1 };
        assert!(idle_steps < MOST_IDLE_STEPS, "the operation goes round in a circle");
        match decision {
            Decision::Look(looks) => match timeout(time_left, look(aws, &looks)).await {
                Ok(replies) if !time_left.is_zero() => {
                    looks
                        .into_iter()
                        .zip(replies)
                        .for_each(|(look, reply)| seen.add_look(look.call, reply, clock.now()));
                }
                _ => return pause_or_give_up(request, progress, 0.0, clock.now()),
            },
            Decision::Send(_) if time_left.is_zero() && !seen.has_sent() => {
                return pause_or_give_up(request, progress, 0.0, clock.now());
            }
            Decision::Send(call) => {
                let reply = timeout(time_left, send(aws, &call)).await;
                let reply = reply.unwrap_or_else(|elapsed| Err(AwsError::unanswered(call.api, &elapsed)));
                seen.add_sent(call, reply, clock.now());
            }
            Decision::Again => seen.absorb_writes(),
            Decision::Reread => seen.forget_service_and_stack(),
            Decision::Stop(outcome) => {
                log_stop(aws, progress, &outcome, &note);
                return outcome;
            }
        }
    }
}

/// Answers one of the core's questions that needs reads alone.
pub async fn ask<T>(aws: &Aws, mut question: impl FnMut(&Seen) -> Step<T>) -> Step<T> {
    let mut seen = Seen::default();
    loop {
        match question(&seen) {
            Err(Halt::Look(looks)) => {
                let replies = look(aws, &looks).await;
                looks.into_iter().zip(replies).for_each(|(look, reply)| seen.add_look(look.call, reply, 0.0));
            }
            Err(Halt::Again) => {}
            answer => return answer,
        }
    }
}

async fn look(aws: &Aws, looks: &[Look]) -> Vec<Result<Value, AwsError>> {
    join_all(looks.iter().map(async |Look { call, need }| match need {
        Need::Once => aws.read(call.api, call.input.clone()).await,
        Need::Patient => aws.read_patiently(call.api, call.input.clone()).await,
        Need::Optional => aws.try_look_up(call.api, call.input.clone()).await,
        Need::Brief => aws.glance(call.api, call.input.clone()).await,
    }))
    .await
}

async fn send(aws: &Aws, call: &Call) -> Result<Value, AwsError> {
    // A rollback may send log options that neither template has.
    let options = call.input.at("serviceConnectConfiguration.logConfiguration.options").as_object();
    aws.log.hide(options.into_iter().flat_map(|options| options.values()).map(JsonExt::text));
    aws.write(call).await
}

fn log_stop(aws: &Aws, progress: &Progress, outcome: &Outcome, last_note: &str) {
    match (outcome, progress.last_trouble.as_ref().filter(|_| progress.troubles > 0)) {
        (Outcome::Overtaken, _) => aws.log.decision("A later operation has taken over; leaving the service to it."),
        (Outcome::Paused(_), Some(trouble)) => aws.log.decision(&format!("Trying again: {trouble}")),
        (Outcome::Paused(_), None) if progress.note != last_note && !progress.note.is_empty() => {
            aws.log.decision(&progress.note);
        }
        _ => {}
    }
}
