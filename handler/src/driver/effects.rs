//! Chooses what to wait for once a plan's writes are sent, and what follows the wait.

use super::pacing::FIRST;
use super::progress::{Scaling, Stage, Watch};
use super::{Next, Operation, Step};
use crate::json::JsonExt;
use crate::live::Live;
use crate::model::Controller;
use crate::plan::{Effect, Fate, Plan, Write};
use crate::policy::{self, Route};
use crate::records::Journal;

impl Operation<'_> {
    pub(super) fn await_effects(&mut self, live: &Live, plan: &Plan, sent: &[Write]) -> Step {
        let sent_any = |effect| sent.iter().any(|write| write.effect == effect);
        if sent.is_empty() && self.progress.watch.is_none() {
            self.resume_waits(live, plan);
        }
        if let Some(watch) = &self.progress.watch {
            self.progress.scaling = None;
            let stage = if watch.code_deploy { Stage::Shift } else { Stage::Rollout };
            return self.enter(stage, Next::Wait(FIRST));
        }
        // Values that were live already may belong to a rollout that has yet to prove itself.
        let look_again = sent_any(Effect::Rollout) || (!sent.is_empty() && self.rides_on_rollout(live, plan));
        self.progress.more |= look_again;
        if self.progress.scaling.is_some() {
            return self.enter(Stage::Scale, Next::Wait(FIRST));
        }
        if self.progress.more && !sent.is_empty() {
            return Ok(Next::Wait(FIRST));
        }
        self.tell(plan.notes.join(" "));
        Ok(Next::Done)
    }

    fn rides_on_rollout(&self, live: &Live, plan: &Plan) -> bool {
        let unproven = live.controller() == Controller::Ecs
            && (live.is_rolling_out() || live.primary().is_some_and(|primary| primary.has_failed()));
        let concerned =
            plan.changes.iter().any(|change| change.route == Route::Rollout && change.fate == Fate::AlreadyLive);
        unproven && concerned && !self.progress.followed
    }

    /// Nothing is left to write, but an earlier attempt's writes may not have taken effect yet.
    fn resume_waits(&mut self, live: &Live, plan: &Plan) {
        let count = policy::row("DesiredCount");
        let noted =
            |journal: &Journal| journal.has_written(count) && !self.progress.learnt.applied.contains(count.code);
        if let Some(primary) = live.primary().filter(|_| self.rides_on_rollout(live, plan)) {
            self.progress.watch = Some(Watch::of(primary.id(), live, self.now()));
        } else if !self.progress.followed && self.progress.journal.as_ref().is_some_and(noted) {
            self.progress.learnt.applied.push(count.code);
            let to = live.get(count.path).int();
            self.progress.scaling = Some(Scaling { from: to, to, since: self.now() });
        }
    }

    /// A wait has ended well.
    pub(super) fn move_on(&mut self) -> Step {
        self.progress.followed |= self.progress.watch.take().is_some_and(|watch| !watch.id.is_empty());
        self.progress.scaling = None;
        self.tell("");
        if self.progress.more { self.enter(Stage::Decide, Next::Again) } else { Ok(Next::Done) }
    }
}
