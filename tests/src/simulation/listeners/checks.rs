//! What must hold of a listener's history, and the documented races that excuse a finding.

use super::play::{Attempt, History, Round, Snapshot};
use super::settings::{Choices, Setting, WRONG};
use crate::network::Fault;
use crate::stack::Answer;
use crate::world::EPOCH;
use ecs_delta_handler::clock::Seconds;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_sim::Call;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Race {
    Swap,
    BlindSpot,
    Twin,
    LateWrite,
    Direction,
}

pub struct Finding {
    pub problem: String,
    pub excuse: Option<Race>,
}

fn finding(problem: String, excuse: Option<Race>) -> Finding {
    Finding { problem, excuse }
}

pub fn findings(history: &History) -> Vec<Finding> {
    let mut found = moved_traffic(history);
    let (story, is_hostile) = (&history.story, history.story.weather.is_hostile());
    found.extend(needless(history, &history.create));
    if history.create.succeeded() {
        found.extend(
            mismatches(&history.after_create, &story.first).map(|(_, it)| finding(format!("Create {it}"), None)),
        );
        found.extend(needless(history, &history.delete));
        if history.is_left != story.is_adopted && (story.is_adopted || history.delete.succeeded()) {
            found.push(finding(format!("after Delete it is left: {}", history.is_left), None));
        }
    }
    for round in &history.rounds {
        found.extend(untouched_members(history, round));
        let is_doomed = round.desired.values().any(|number| *number == WRONG);
        if !is_doomed && !round.is_cancelled {
            found.extend(needless(history, &round.update));
        } else if round.update.status == "UNANSWERED" && !round.is_cancelled && !is_hostile {
            found.push(finding(format!("{} got no answer", round.update.request), None));
        }
        let live_before: Choices = round.before.iter().filter_map(|(it, number)| Some((*it, (*number)?))).collect();
        let mut wanted = live_before.clone();
        wanted.extend(round.desired.iter().filter(|(setting, _)| is_sent(round, **setting)));
        let mut ends = Vec::from_iter(round.update.succeeded().then_some((&round.update, &round.after_update, wanted)));
        if let Some((answer, live)) = &round.rollback {
            // A cancelled update that reverses the one before has taken the operation's one rollback for itself.
            let is_mirror = |it: &Call| it.caller == round.update.request && it.input.to_string().contains("+undoes=");
            let excuse = (round.is_cancelled && history.writes.iter().any(is_mirror)).then_some(Race::Direction);
            found.extend(needless(history, answer).map(|it| Finding { excuse, ..it }));
            ends.extend(answer.succeeded().then_some((answer, live, live_before)));
        }
        for (answer, live, wanted) in ends {
            found.extend(mismatches(live, &wanted).map(|(setting, problem)| {
                finding(format!("{} {problem}", answer.request), excuse(history, round, answer, setting))
            }));
        }
    }
    found
}

/// The actions are one member. Its groups and its secret change only where the edit says so.
fn is_sent(round: &Round, setting: Setting) -> bool {
    let is_touched = |it: &Setting| round.previous[it] != round.desired[it];
    let adds_or_drops_oidc = || round.desired[&setting] == 0 || round.before[&setting] == Some(0);
    let goes_along = setting == Setting::Stickiness || (setting == Setting::Secret && adds_or_drops_oidc());
    is_touched(&setting) || (goes_along && round.desired.keys().any(|it| it.is_in_actions() && is_touched(it)))
}

fn mismatches<'a>(live: &'a Snapshot, wanted: &'a Choices) -> impl Iterator<Item = (Setting, String)> + 'a {
    let wrong = wanted.iter().filter(|(setting, number)| live[setting] != Some(**number));
    wrong.map(|(setting, number)| (*setting, format!("left {setting:?} at {:?}, not {number}", live[setting])))
}

/// In hostile weather an operation may fail, but it has to answer.
fn needless(history: &History, answer: &Answer) -> Option<Finding> {
    let may_fail = history.story.weather.is_hostile() && answer.status == "FAILED";
    let problem = format!("{} ended {}: {}", answer.request, answer.status, answer.message);
    (!answer.succeeded() && !may_fail).then(|| finding(problem, None))
}

fn untouched_members(history: &History, round: &Round) -> Vec<Finding> {
    let requests = [Some(&round.update), round.rollback.as_ref().map(|(answer, _)| answer)];
    let is_ours = |call: &&Call| requests.iter().flatten().any(|it| it.request == call.caller);
    let modifies =
        history.writes.iter().filter(is_ours).filter(|it| ["ModifyListener", "ModifyRule"].contains(&&*it.api));
    let is_allowed = |member: &str| {
        let is_touched = |it: &Setting| member.ends_with(it.member()) && round.previous[it] != round.desired[it];
        member.ends_with("Arn") || round.desired.keys().any(is_touched)
    };
    let members = modifies.flat_map(|call| call.input.as_object().into_iter().flat_map(|it| it.keys()));
    members
        .filter(|it| !is_allowed(it))
        .map(|it| finding(format!("{} sent {it}, untouched", round.update.request), None))
        .collect()
}

fn shares(rerouting: &Value) -> BTreeMap<&String, i64> {
    let weights = rerouting["weights"].as_object().into_iter().flatten().filter(|(_, weight)| **weight != 0);
    let total: i64 = weights.clone().map(|(_, weight)| weight.int()).sum();
    weights.map(|(group, weight)| (group, 100 * weight.int() / total)).collect()
}

/// After its creation, no write of ours gives any group another share, so none leaves weight on one with no tasks.
fn moved_traffic(history: &History) -> Vec<Finding> {
    let time = |rerouting: &Value| rerouting["at"].as_f64().unwrap();
    let moves =
        history.reroutings.windows(2).filter(|it| it[1]["empty"].is_array() && shares(&it[0]) != shares(&it[1]));
    let judge = |pair: &[Value]| {
        let at = time(&pair[1]);
        let problem = format!(
            "at {:.2} a write moved traffic to {}; no tasks in {}",
            at - EPOCH,
            pair[1]["weights"],
            pair[1]["empty"]
        );
        let probed = probe_before(history, at);
        let is_swap =
            |it: &Value| it["empty"].is_null() && probed.is_some_and(|probed| (probed..=at).contains(&time(it)));
        finding(problem, history.reroutings.iter().any(is_swap).then_some(Race::Swap))
    };
    moves.map(judge).collect()
}

fn landing(attempt: &Attempt) -> Seconds {
    attempt.at + if let Fault::LandsLate(delay) = attempt.fault { delay } else { 0.0 }
}

/// When the call just before the write that landed `at` was made, if it was a write whose reply shows the weights.
fn probe_before(history: &History, at: Seconds) -> Option<Seconds> {
    let is_it = |it: &Attempt| it.api.starts_with("Modify") && (landing(it) - at).abs() < 0.005;
    let position = history.attempts.iter().rposition(is_it)?;
    let before =
        history.attempts[..position].iter().rfind(|it| it.invocation == history.attempts[position].invocation)?;
    ["ModifyListener", "SetRulePriorities"].contains(&&*before.api).then_some(before.at)
}

fn excuse(history: &History, round: &Round, answer: &Answer, setting: Setting) -> Option<Race> {
    let rollback = round.rollback.as_ref().map(|(answer, _)| answer).filter(|it| it.request == answer.request);
    let is_ours = |it: &&Attempt| it.request == round.update.request || it.request == answer.request;
    let attempts = || history.attempts.iter().filter(is_ours).filter(|it| it.at <= answer.ended);
    let stack_views = || attempts().filter(|it| it.api == "DescribeStacks");
    let began = |attempt: &Attempt| if attempt.request == answer.request { answer.began } else { round.update.began };

    let rounds = history.rounds.iter();
    let by_hand = rounds.filter(|it| it.by_hand.contains_key(&setting) && it.by_hand_at <= round.by_hand_at);
    let is_hidden = |at: Seconds| attempts().any(|it| it.api != "DescribeStacks" && it.at - it.fault.lag().rest < at);
    let is_misled = history.story.is_stack_denied || stack_views().any(|it| it.at - it.fault.lag().rest < began(it));
    let is_drifted = round.before[&setting] != Some(round.previous[&setting]);
    if by_hand.map(|it| it.by_hand_at).any(is_hidden) {
        Some(Race::BlindSpot)
    } else if has_late_write(history, round, answer) {
        Some(Race::LateWrite)
    } else if rollback.is_some() && round.update.duplicated && is_drifted {
        Some(Race::Twin)
    } else {
        is_misled.then_some(Race::Direction)
    }
}

/// A write landed during this round although its caller had timed out, or its operation had ended.
fn has_late_write(history: &History, round: &Round, answer: &Answer) -> bool {
    let answers = history.rounds.iter().flat_map(|it| [Some(&it.update), it.rollback.as_ref().map(|it| &it.0)]);
    let ends: BTreeMap<_, _> = answers.flatten().chain([&history.create]).map(|it| (&it.request, it.ended)).collect();
    let is_write =
        |it: &&Attempt| ["Modify", "Set", "AddTags", "RemoveTags"].iter().any(|verb| it.api.starts_with(verb));
    let is_late = |it: &Attempt| landing(it) > it.at || ends.get(&it.request).is_some_and(|ended| it.at > *ended);
    let mut writes = history.attempts.iter().filter(is_write);
    writes.any(|it| is_late(it) && (round.before_at..=answer.ended).contains(&landing(it)))
}
