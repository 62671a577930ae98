//! The custom form removes a service that it made, when CloudFormation will never learn its id.

use super::pacing::SHOW_UP;
use super::progress::Stage;
use super::{Interrupt, Operation};
use crate::failure::Failure;
use crate::live::Live;

impl Operation<'_> {
    /// No Delete follows for a service whose id CloudFormation never learns.
    pub(super) fn cleans_up_itself(&self) -> bool {
        self.progress.replacing || self.progress.orphaned
    }

    /// Returns the failure when there is nothing (more) to remove.
    pub(super) fn discard_new_service(&mut self, failure: Failure) -> Option<Failure> {
        if !self.cleans_up_itself() || self.progress.service.is_none() {
            return Some(failure);
        }
        if self.progress.stage == Stage::Delete {
            return Some(match self.progress.failure.take() {
                Some(cause) if cause != failure => {
                    Failure::new(cause.code, format!("{cause} The new service could not be removed: {failure}"))
                }
                _ => failure,
            });
        }
        self.tell("Removing the service that this operation made.");
        self.progress.failure = Some(failure);
        self.progress.failed_at = Some(self.now());
        self.progress.stage = Stage::Delete;
        None
    }

    /// Another delivery of this request may have answered SUCCESS, and the service be in use by now.
    pub(super) async fn may_have_been_reported(&mut self, live: &Live) -> Result<bool, Interrupt> {
        self.consult_stack(0.0).await?;
        if self.stack_has_moved_on() {
            return Ok(true);
        }
        if self.progress.orphaned || self.stack_is_rolling_back() == Some(true) {
            return Ok(false);
        }
        let succeeded = |status: &str| status.starts_with("UPDATE_COMPLETE") || status.starts_with("DELETE");
        let came_up = live.primary().is_some_and(|primary| live.has_settled(primary));
        let redeployed =
            live.fleets().count() > 1 || live.fleets().any(|fleet| fleet.created() > live.created() + SHOW_UP);
        Ok(self.stack_status().is_some_and(succeeded) || came_up || redeployed)
    }
}
