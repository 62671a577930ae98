//! What the custom form has to ask CloudFormation: which way its request goes, whether anybody still
//! waits for it, and the stack's tags.
//!
//! A reply may be stale, so it is held against the records on the service. Where the two disagree,
//! the stack is asked again.

use super::pacing::{self, FIRST, HICCUP, PATIENCE, SHOW_UP};
use super::request::{Action, Form};
use super::scene::Scene;
use crate::aws::{Api, Call, ErrorKind};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::Tags;
use crate::observe::{self, Place};
use crate::plan::StackTags;
use crate::records::{Flag, Journal, Launch, Owner, Receipt};
use crate::seen::{Look, Need, Step, wait};
use crate::time::Seconds;
use crate::view::{Live, Stack, StackOperation, StackPhase};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// How far CloudFormation's two stamps, on the stack and on a request, may be from the moments that they stand for.
const ROUNDING: Seconds = 2.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Forward,
    Back,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// CloudFormation will not say.
    Unknown,
    Forward,
    RollingBack,
    /// At rest. That is either after this request's operation, or a stale view from before it.
    Resting,
    /// The operation that was seen going forward has been rolled back since.
    RolledBack,
    Deleting,
    /// Another operation has begun since this request was sent.
    MovedOn,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bearing {
    /// The latest view.
    pub stack: Option<Stack>,
    pub asked_at: Seconds,
    /// The operation that has been seen going forward.
    forward: Option<StackOperation>,
    /// The request has been found prompt, so it is the first delivery and goes forward.
    pub was_prompt: bool,
    denied: bool,
    /// A view has shown this request's fence as a rollback's. A later view may be from before that.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_begun_undoing: bool,
    /// CloudFormation has said that there is no such stack, as a view from before its creation does.
    is_missing: bool,
    failing_since: Option<Seconds>,
    doubting_since: Option<Seconds>,
}

impl Bearing {
    /// Looks at the stack, and at a service alongside.
    pub fn refresh(&mut self, scene: &Scene, beside: Option<&Place>) -> Step {
        let request = scene.request;
        let Some(id) = request.resource.stack_id.as_ref().filter(|_| request.is_custom() && !self.denied) else {
            return Ok(());
        };
        if self.stack.is_some() && self.failing_since.is_none() {
            // A step that ECS throttles gets no further, and need not cost CloudFormation a call.
            beside.map(|place| observe::any_service(scene.seen, place)).transpose()?;
            if scene.now - self.asked_at < FIRST / 2.0 {
                return Ok(());
            }
        }
        let call = Call::new(Api::DescribeStacks, json!({ "StackName": id }));
        scene
            .seen
            .gather([Look { call: call.clone(), need: Need::Optional }].into_iter().chain(beside.map(Place::look)))?;
        self.asked_at = scene.now;
        match scene.seen.look(Need::Optional, call.api, call.input)? {
            // A rollback taken for an update does harm, so trouble is sat out.
            Err(error) if error.is_transient() => {
                if scene.is_patient(*self.failing_since.get_or_insert(scene.now), HICCUP) {
                    return Err(error.into());
                }
            }
            Err(error) => {
                (self.denied, self.is_missing) = (error.kind == ErrorKind::Denied, error.mentions("does not exist"));
            }
            Ok(reply) => {
                self.failing_since = None;
                // A stack's creation sends no Update, so for one that operation is over.
                let is_past = request.action == Action::Update && Stack::is_being_created(reply);
                if let Some(stack) = Stack::from_reply(reply) {
                    self.take(if is_past { Stack { phase: StackPhase::Ended, ..stack } } else { stack });
                }
                self.was_prompt |= self.is_prompt(scene);
            }
        }
        Ok(())
    }

    /// Once an operation has been seen under way or rolled back, a view from before that moment is no news.
    fn take(&mut self, stack: Stack) {
        let outdates = |known: &Stack| {
            let is_binding = match known.phase {
                StackPhase::Forward | StackPhase::RollingBack => true,
                // A rollback that has failed can be continued, but its operation never goes forward again.
                StackPhase::RolledBack => stack.phase != StackPhase::RollingBack,
                _ => false,
            };
            is_binding && stack.is_before(known)
        };
        if !self.stack.as_ref().is_some_and(outdates) {
            if stack.phase == StackPhase::Forward {
                self.forward = Some(stack.operation.clone());
            }
            self.stack = Some(stack);
        }
    }

    pub fn operation(&self) -> Option<StackOperation> {
        self.stack.as_ref().map(|stack| stack.operation.clone())
    }

    pub fn standing(&self, scene: &Scene) -> Standing {
        let Some(stack) = &self.stack else { return Standing::Unknown };
        if stack.operation.began.zip(scene.request.issued).is_some_and(|(began, issued)| began > issued + ROUNDING) {
            return Standing::MovedOn;
        }
        match stack.phase {
            StackPhase::Unknown => Standing::Unknown,
            StackPhase::Forward => Standing::Forward,
            StackPhase::RollingBack => Standing::RollingBack,
            StackPhase::RolledBack if self.forward.is_some() => Standing::RolledBack,
            StackPhase::Ended | StackPhase::RolledBack => Standing::Resting,
            StackPhase::Deleting => Standing::Deleting,
        }
    }

    /// Whether this can only be the first delivery of the operation's first request: nothing else has
    /// had the time to write. CloudFormation calls a registry type itself, and never late.
    pub fn is_prompt(&self, scene: &Scene) -> bool {
        let began = self.stack.as_ref().filter(|it| it.phase == StackPhase::Forward).and_then(|it| it.operation.began);
        // Our clock may be off by just as much as the view is old, so the request's own stamp has to agree.
        let is_close = |began: Seconds| [scene.now, scene.sent()].iter().all(|at| (at - began).abs() <= ROUNDING);
        !scene.request.is_custom() || began.is_some_and(is_close)
    }

    /// Goes on only while the stack's operation goes forward. A custom resource is not told of a cancel.
    pub fn check_awaited(&mut self, scene: &Scene) -> Step {
        match self.standing(scene) {
            Standing::Unknown | Standing::Forward => Ok(()),
            Standing::RollingBack | Standing::RolledBack if self.forward.is_some() => Err(cancelled().into()),
            standing => self.check_not_over(scene, standing),
        }
    }

    fn check_not_over<T>(&mut self, scene: &Scene, standing: Standing) -> Step<T> {
        let cause = match standing {
            Standing::MovedOn => "This request arrived after the stack's next update had begun.",
            Standing::Deleting => "The stack is being rolled back or deleted, so this request goes no further.",
            _ => {
                self.ask_again(scene, PATIENCE)?;
                "CloudFormation does not show a stack operation that is waiting for this request."
            }
        };
        Err(Failure::unstable(cause).into())
    }

    fn ask_again(&mut self, scene: &Scene, span: Seconds) -> Step {
        let since = *self.doubting_since.get_or_insert(scene.now);
        if scene.is_patient(since, span) {
            return wait(pacing::again(scene.now - since), "Asking CloudFormation again what the stack is doing.");
        }
        Ok(())
    }

    /// Which way an Update goes, by the stack and the records on the service.
    pub fn way(&mut self, scene: &Scene, live: Option<&Live>) -> Step<Way> {
        self.way_by(scene, live.map(Live::tags).unwrap_or_default(), live)
    }

    /// The same for anything that bears records.
    pub fn way_by(&mut self, scene: &Scene, tags: Tags, service: Option<&Live>) -> Step<Way> {
        if let Form::Registry { rollback, .. } = scene.request.form {
            return Ok(if rollback { Way::Back } else { Way::Forward });
        }
        match scene.own_receipt(&tags) {
            Some(receipt) if receipt.undoes.is_some() && receipt.settled => return Ok(Way::Back),
            Some(receipt) if receipt.undoes.is_none() => return Ok(Way::Forward),
            _ if scene.own_journal(&tags).is_some() => return Ok(Way::Forward),
            _ => {}
        }
        let reversed = scene.reversed_journal(&tags);
        let (way, is_stale) = match (self.standing(scene), &self.stack) {
            (Standing::Forward, Some(stack)) => (Way::Forward, is_from_earlier_operation(scene, stack, &tags)),
            (Standing::RollingBack, Some(stack)) => match &reversed {
                Some(undone) if self.has_outlived(stack, undone) => return Err(cancelled().into()),
                Some(undone) => (Way::Back, undone.stack.as_ref().is_some_and(|it| stack.operation.began < it.began)),
                None => (Way::Back, is_from_earlier_operation(scene, stack, &tags)),
            },
            (Standing::Unknown, None) if self.is_missing => {
                return self.check_not_over(scene, Standing::Resting);
            }
            (Standing::Unknown, _) => {
                // A rollback's own writes wipe out the trace that it was guessed by, so its fence keeps the word.
                let is_own = |fence: Flag| fence.undoing.is_some() && fence.operation == scene.request.id();
                self.has_begun_undoing |= Flag::from_tags(&tags).is_some_and(is_own);
                return Ok(if self.has_begun_undoing { Way::Back } else { guess(scene, service, reversed) });
            }
            (standing, _) => return self.check_not_over(scene, standing),
        };
        if !is_stale {
            return Ok(way);
        }
        // Without an id, two operations that began in the same second look alike.
        let is_certain = self.stack.as_ref().is_some_and(|stack| stack.operation.id.is_some())
            || self
                .stack
                .as_ref()
                .and_then(|stack| stack.operation.began)
                .is_none_or(|it| it + ROUNDING < scene.sent());
        match (is_certain, way, reversed) {
            (false, Way::Forward, None) => Ok(way),
            (false, ..) => self.ask_again(scene, SHOW_UP).map(|()| way),
            (true, ..) => self.check_not_over(scene, Standing::Resting),
        }
    }

    /// For an update that has sent only its journal. Tags that lag may yet show that it has overwritten the journal
    /// of this very operation's update, and is that one's rollback.
    pub fn check_turn(&self, scene: &Scene, tags: &Tags) -> Step {
        let has_had_turn = |journal: Journal| {
            let is_ours = |noted: &StackOperation| Some(noted) == self.stack.as_ref().map(|stack| &stack.operation);
            let began = journal.stack.filter(is_ours).and_then(|noted| noted.began);
            journal.operation != scene.request.id() && began.is_some_and(|began| began + ROUNDING < scene.sent())
        };
        if scene.reversed_journal(tags).is_some_and(has_had_turn) {
            let cause = "CloudFormation showed the stack going forward, but this request looks like its rollback.";
            return Err(Failure::unstable(cause).into());
        }
        Ok(())
    }

    /// Whether the stack is rolling back a later operation than the update that this request reverses.
    /// The request is then that operation's own, and cancelled.
    fn has_outlived(&self, stack: &Stack, reversed: &Journal) -> bool {
        let is_later = |operation: &StackOperation| {
            reversed.stack.as_ref().is_some_and(|noted| noted != operation)
                && operation.began.is_some_and(|began| began > reversed.started + ROUNDING)
        };
        let has_other_id = reversed.stack.as_ref().is_some_and(|noted| noted.id != stack.operation.id);
        self.forward.as_ref().is_some_and(is_later)
            || (stack.lists_rollback && has_other_id && is_later(&stack.operation))
    }

    /// Whether this request has seen its stack go forward.
    pub fn has_seen_forward(&self) -> bool {
        self.forward.is_some()
    }

    /// In the custom form, the earlier stack tags are those that the service records as inherited.
    pub fn stack_tags(&self, scene: &Scene, live: Option<&Live>) -> StackTags {
        self.stack_tags_by(scene, live.map(Live::tags).unwrap_or_default())
    }

    pub fn stack_tags_by(&self, scene: &Scene, mut previous: Tags) -> StackTags {
        if let Form::Registry { stack_tags, .. } = &scene.request.form {
            return stack_tags.clone();
        }
        let owner = Owner::from_tags(&previous).unwrap_or_default();
        previous.retain(|key, _| owner.inherits(key));
        StackTags { desired: self.stack.as_ref().map_or_else(|| previous.clone(), |it| it.tags.clone()), previous }
    }
}

pub fn cancelled() -> Failure {
    Failure::unstable("The stack is rolling back, so this update goes no further.")
}

/// A stack operation sends a resource one update and one rollback. So a view of an operation in which
/// another request has had that turn is from before this one.
fn is_from_earlier_operation(scene: &Scene, stack: &Stack, tags: &Tags) -> bool {
    // A stack has none until its first update.
    let began = stack.operation.began;
    // An operation's id may be listed only once it has ended, so one operation can be seen under two.
    let is_same = |noted: &StackOperation| {
        *noted == stack.operation || (began == noted.began && began.is_some_and(|it| it + ROUNDING < scene.sent()))
    };
    let is_no_later = |noted: &Option<StackOperation>, sent: Seconds| {
        noted.as_ref().is_some_and(|noted| is_same(noted) || began < noted.began)
            || began.is_some_and(|began| began < sent.floor())
    };
    let rollback = Receipt::from_tags(tags).filter(|receipt| receipt.undoes.is_some());
    // A rollback that is continued is a second request with the same edit.
    let is_continued = rollback.as_ref().is_some_and(|receipt| receipt.edit == scene.request.edit());
    if is_continued && stack.phase == StackPhase::RollingBack {
        return false;
    }
    // The update that this request reverses may have noted a stale view, and been sent as its operation began.
    let is_its_second = |journal: &Journal| {
        journal.edit == scene.request.reverse_edit()
            && began.is_some_and(|began| began <= journal.started && began + ROUNDING <= scene.sent())
    };
    // A rollback with nothing to revert leaves only its fence. So does an update that is first seen in its rollback.
    let has_had_turn = |fence: &Flag| {
        stack.phase == StackPhase::Forward
            || ![scene.request.edit(), scene.request.reverse_edit()].contains(&fence.edit)
    };
    let is_rolled_back = |fence: Flag| {
        let may_be_next = |began: Seconds| fence.operation != scene.request.id() && began + ROUNDING >= scene.sent();
        began
            .zip(fence.undoing)
            .is_some_and(|(began, undone)| began < undone || (began == undone && !may_be_next(began)))
    };
    Flag::from_tags(tags).filter(has_had_turn).is_some_and(is_rolled_back)
        || Journal::from_tags(tags, Journal::UPDATE)
            .is_some_and(|it| is_no_later(&it.stack, it.started) || is_its_second(&it))
        || rollback.is_some_and(|receipt| is_no_later(&receipt.stack, receipt.started))
}

/// Without CloudFormation's word: only a rollback follows properties that were refused, or reverses an
/// update whose deployment never took over.
fn guess(scene: &Scene, live: Option<&Live>, reversed: Option<Journal>) -> Way {
    let request = scene.request;
    let refused =
        !request.previous.values().is_blank() && request.previous.check().is_err() && request.desired.check().is_ok();
    let is_unproven = |(launch, live): (Launch, &Live)| {
        live.primary().is_some_and(|primary| {
            let is_unfinished = live.is_rolling_out() || primary.has_failed();
            primary.id() == launch.base || (is_unfinished && launch.matches(primary))
        })
    };
    let unproven = reversed.and_then(|journal| journal.launch).zip(live).is_some_and(is_unproven);
    if refused || unproven { Way::Back } else { Way::Forward }
}
