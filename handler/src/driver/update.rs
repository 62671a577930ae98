//! An update: look, find out which way it goes, and plan what remains.

use super::pacing::{BRIEF, READ_LAG};
use super::progress::Stage;
use super::{Interrupt, Next, Operation, Step};
use crate::failure::{Code, Failure};
use crate::live::Live;
use crate::observe;
use crate::plan::{self, Direction, Effect, Plan, Replacement, Situation, Write};
use crate::policy::Source;
use crate::records::Owner;

impl Operation<'_> {
    pub(super) async fn decide(&mut self) -> Step {
        let request = self.request;
        if !self.is_rollback() {
            // Until there is a journal, a rollback has no way to tell this update to stop.
            self.consult_stack(if self.progress.journal.is_none() { 0.0 } else { 2.0 * READ_LAG }).await?;
        }
        if self.progress.rollback.or(self.stack_is_rolling_back()) == Some(false) {
            request.desired.check()?;
        }
        let looked_at = self.now();
        let Some(mut live) = self.observe().await?.filter(Live::is_active) else {
            if self.stack_is_rolling_back() != Some(true) {
                return Err(self.not_found().into());
            }
            self.tell("The service is gone, so there is nothing to roll back.");
            return Ok(Next::Done);
        };
        if self.will_ask_stack_again(&live) {
            return Ok(self.wait(BRIEF, "Asking again whether the stack is rolling back."));
        }
        self.orient(&live);
        self.check_still_awaited()?;
        self.check_not_cancelled()?;
        if self.progress.controller.as_ref().is_some_and(|switched| *switched != live.controller().to_string()) {
            return Ok(self.wait(BRIEF, "Waiting for ECS to show the new deployment controller."));
        }
        if plan::touched(&request.previous, &request.desired).any(|row| row.source == Source::Revision) {
            live = observe::with_revision(self.aws, &live).await?;
        }
        if let Some(next) = self.recover(&live).await? {
            return Ok(next);
        }
        if self.is_rollback() {
            return self.roll_back(&live, looked_at).await;
        }

        let plan = self.plan_with_revisions(&live, Direction::Forward).await?;
        let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
        if owner.is_another_than(&request.resource) {
            if plan.writes.is_empty() && plan.replacement.is_none() {
                return Ok(Next::Done);
            }
            let way_out = format!("If that resource is gone, remove the tag {} and try again", Owner::KEY);
            return Err(Failure::refusal(
                "ServiceArn",
                &format!("{} belongs to {}", live.name(), owner.label),
                &way_out,
            )
            .into());
        }
        match &plan.replacement {
            Some(replacement) => self.replace(replacement),
            None => self.carry_out(&live, &plan).await,
        }
    }

    pub(super) fn is_rollback(&self) -> bool {
        self.progress.rollback == Some(true)
    }

    pub(super) fn plan(&self, live: &Live, direction: Direction) -> Result<Plan, Failure> {
        plan::plan(&Situation {
            direction,
            stack_tags: self.stack_tags(Some(live)),
            replaces_itself: self.request.is_custom(),
            learnt: self.progress.learnt.clone(),
            ..Situation::new(&self.request.previous, &self.request.desired, live)
        })
    }

    /// Plans again if the task definition to deploy turns out to be a family or INACTIVE.
    pub(super) async fn plan_with_revisions(
        &mut self,
        live: &Live,
        direction: Direction<'_>,
    ) -> Result<Plan, Interrupt> {
        let plan = self.plan(live, direction)?;
        let sends_task_definition = |write: &&Write| {
            write.effect == Effect::Deployment || write.rows.iter().any(|row| row.path == "TaskDefinition")
        };
        let Some(runs) = plan.writes.iter().find(sends_task_definition).and_then(|write| write.runs.as_deref()) else {
            return Ok(plan);
        };
        Ok(if self.pin_revision(runs).await? { self.plan(live, direction)? } else { plan })
    }

    fn replace(&mut self, replacement: &Replacement) -> Step {
        let reason = format!("{}: ECS cannot change this on a running service, so it is replaced.", replacement.cause);
        if !self.request.is_custom() {
            return Err(Failure::new(Code::NotUpdatable, reason).into());
        }
        self.tell(reason);
        self.progress.replacing = true;
        self.progress.replacement_count = replacement.count;
        self.enter(Stage::Create, Next::Again)
    }
}
