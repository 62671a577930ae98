//! A new service whose Create is undone or forgotten.

use super::evidence::looks;
use crate::simulation::checks::{Finding, Problem};
use crate::simulation::field::Field;
use crate::simulation::history::{Attempt, History, Operation};
use crate::stack::Form;
use ecs_delta_handler::json::JsonExt;

/// An unreported new service became healthy after the moment that the last look at it showed.
pub fn came_up_unseen(history: &History, finding: &Finding) -> bool {
    let Problem::Foreign(call) = &finding.problem else { return false };
    let events =
        call.output["service"]["events"].items().iter().filter(|it| it["message"].text().contains("steady state"));
    let came_up = events.filter_map(|event| event["createdAt"].as_f64()).reduce(f64::min);
    let operation = &history.operations[finding.index];
    let answer = &operation.answer;
    let is_held =
        answer.succeeded() && answer.ended < call.at && call.output["service"]["serviceArn"] == *answer.physical_id;
    let judged =
        looks(history, &call.caller, None, call.at).map(|look| look.shows(Field::COUNT)).take(4).reduce(f64::min);
    call.api == "DeleteService" && !is_held && came_up.zip(judged).is_some_and(|(came_up, judged)| judged < came_up)
}

/// A Create was cancelled before it had named its service, and could not learn of that.
pub fn is_unheard_create(history: &History, finding: &Finding) -> bool {
    let Problem::Stray(arn) = &finding.problem else { return false };
    let made_it = |it: &&Operation| {
        history.writes_of(it).any(|call| call.api == "CreateService" && call.output["service"]["serviceArn"] == **arn)
    };
    history.operations.iter().filter(made_it).any(|operation| {
        let answer = &operation.answer;
        let sees_the_service = |it: &Attempt| {
            it.api == "DescribeServices"
                && it.is_answered()
                && it.at > answer.ended
                && it.shows(Field::TAGS).min(it.shows(Field::COUNT)) > answer.ended
        };
        // What an invocation saw before it crashed, its retry has not.
        let is_informed = history.attempts_of(operation).filter(|it| it.shows_stack_after(answer.ended)).any(|told| {
            history.attempts_of(operation).any(|it| it.invocation == told.invocation && sees_the_service(it))
        });
        let mut late = history.answers.get(&answer.request).into_iter().flatten();
        let came_up = late.any(|(at, it)| *at > answer.ended && it["Status"] == "SUCCESS");
        let is_unheard =
            history.story.form == Form::Registry || history.denies("DescribeStacks") || !is_informed || came_up;
        (operation.cancelled || history.is_hostile()) && answer.physical_id != **arn && is_unheard
    })
}
