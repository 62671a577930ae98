//! What the custom form has to ask CloudFormation: whether the stack is rolling back, and its tags.

use super::pacing::{CLOCK_SKEW, FAR, READ_LAG, SHOW_UP};
use super::{Form, Interrupt, Operation};
use crate::aws::{Api, AwsError, ErrorKind};
use crate::clock::{MINUTE, Seconds};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::model::Tags;
use crate::plan::StackTags;
use crate::records::{Journal, Owner};
use aws_smithy_types::date_time::{DateTime, Format};
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StackView {
    at: Seconds,
    /// None where CloudFormation would not say.
    status: Option<String>,
    tags: Option<Tags>,
    /// When the stack's latest update began.
    updated: Option<Seconds>,
    /// The last question met a fault rather than a refusal.
    faulty: bool,
}

impl Operation<'_> {
    /// Asks, unless the last answer is younger than `max_age` or was a refusal.
    pub(super) async fn consult_stack(&mut self, max_age: Seconds) -> Result<(), Interrupt> {
        let current =
            self.progress.stack.as_ref().is_some_and(|view| view.status.is_none() || self.now() - view.at < max_age);
        let Some(id) = self.request.resource.stack_id.as_ref().filter(|_| self.request.is_custom() && !current) else {
            return Ok(());
        };
        let reply = self.aws.read_insistently(Api::DescribeStacks, json!({ "StackName": id })).await;
        let mut view = StackView { at: self.now(), ..self.progress.stack.clone().unwrap_or_default() };
        view.faulty = reply.as_ref().is_err_and(AwsError::is_transient);
        match reply {
            // A rollback taken for an update does harm, so throttling is sat out.
            Err(error)
                if error.kind == ErrorKind::Throttled
                    && view.status.is_none()
                    && self.is_patient("stack", (self.request.time_limit / 10.0).min(2.0 * MINUTE)) =>
            {
                return Err(error.into());
            }
            Err(error) => self.aws.log.decision(&format!("Going on without the stack's status and tags: {error}")),
            Ok(reply) => {
                let stack = &reply["Stacks"][0];
                let tags =
                    stack["Tags"].items().iter().map(|tag| (tag["Key"].text().into(), tag["Value"].text().into()));
                view.status = stack["StackStatus"].some_text().map(String::from);
                let updated = DateTime::from_str(stack["LastUpdatedTime"].text(), Format::DateTime);
                view.updated = updated.ok().map(|updated| updated.as_secs_f64());
                view.tags = view.status.is_some().then(|| tags.collect());
            }
        }
        self.progress.stack = Some(view);
        Ok(())
    }

    /// A request that reverses the last update may be its rollback, which is worth asking again for.
    pub(super) fn will_ask_stack_again(&mut self, live: &Live) -> bool {
        let unanswered = self.progress.stack.as_ref().is_some_and(|view| view.faulty && view.status.is_none());
        let again = unanswered
            && self.progress.rollback.is_none()
            && self.reversed_journal(live).is_some()
            && self.is_patient("stack fault", SHOW_UP);
        if again {
            self.progress.stack = None;
        }
        again
    }

    /// When another resource fails, CloudFormation stops waiting for a Create and sends Delete with
    /// an id of its own making, so the new service would be orphaned. Only a change of status seen
    /// just now counts: a late duplicate of a Create that succeeded must never delete anything.
    pub(super) async fn check_creation_awaited(&mut self, live: &Live) -> Result<(), Interrupt> {
        if live.fleets().count() > 1 || live.tags().contains_key(Journal::UPDATE) {
            return Ok(());
        }
        let finishing = live.primary().is_some_and(|primary| live.has_settled(primary));
        let before = self.progress.stack.clone().unwrap_or_default();
        self.consult_stack(if finishing { 0.0 } else { FAR }).await?;
        let after = self.progress.stack.clone().unwrap_or_default();
        let was_awaited = matches!(before.status.as_deref(), Some("CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS"))
            && !before.faulty
            && !self.progress.late;
        let just_now = after.at - before.at < MINUTE && after.updated == before.updated && !self.stack_has_moved_on();
        if was_awaited
            && just_now
            && after.status.is_some_and(|status| status.contains("ROLLBACK") || status.starts_with("DELETE"))
        {
            self.progress.orphaned = true;
            return Err(
                Failure::unstable("The stack is being rolled back or deleted, so this service is removed.").into()
            );
        }
        Ok(())
    }

    /// Whether the stack has begun another update since it sent this request.
    pub(super) fn stack_has_moved_on(&self) -> bool {
        let sent = self.request.issued.unwrap_or(self.progress.started);
        self.progress.stack.as_ref().and_then(|view| view.updated).is_some_and(|updated| updated > sent + CLOCK_SKEW)
    }

    pub(super) fn stack_status(&self) -> Option<&str> {
        self.progress.stack.as_ref()?.status.as_deref()
    }

    /// None where CloudFormation has not said.
    pub(super) fn stack_is_rolling_back(&self) -> Option<bool> {
        match self.request.form {
            Form::Registry { rollback, .. } => Some(rollback),
            Form::Custom => self.stack_status().map(|status| status.contains("ROLLBACK")),
        }
    }

    /// CloudFormation does not tell a custom resource that its update was cancelled.
    pub(super) fn check_not_cancelled(&self) -> Result<(), Failure> {
        if self.progress.rollback == Some(false) && self.stack_is_rolling_back() == Some(true) {
            return Err(Failure::unstable("The stack is rolling back, so this update goes no further."));
        }
        Ok(())
    }

    /// An event can outlive its operation in Lambda's queue, having left nothing on the service by
    /// which a later operation could tell it to stop.
    pub(super) fn check_still_awaited(&self) -> Result<(), Interrupt> {
        let (Some(view), Some(issued)) = (&self.progress.stack, self.request.issued) else { return Ok(()) };
        let at_rest = view.status.as_ref().is_some_and(|status| !status.ends_with("_IN_PROGRESS"));
        let deleting = view.status.as_deref() == Some("DELETE_IN_PROGRESS");
        if (at_rest || deleting) && view.at - issued > READ_LAG {
            return Err(Interrupt::Overtaken);
        }
        // That only a new update moves this time is unverified, so the request still gets an answer.
        if self.stack_has_moved_on() && self.progress.late && self.progress.journal.is_none() {
            return Err(Failure::unstable("This request arrived after the stack's next update had begun.").into());
        }
        Ok(())
    }

    /// In the custom form, the earlier stack tags are those that the service records as inherited.
    pub(super) fn stack_tags(&self, live: Option<&Live>) -> StackTags {
        if let Form::Registry { stack_tags, .. } = &self.request.form {
            return stack_tags.clone();
        }
        let mut previous = live.map(Live::tags).unwrap_or_default();
        let owner = Owner::from_tags(&previous).unwrap_or_default();
        previous.retain(|key, _| owner.inherits(key));
        let asked = self.progress.stack.as_ref().and_then(|view| view.tags.clone());
        StackTags { desired: asked.unwrap_or_else(|| previous.clone()), previous }
    }
}
