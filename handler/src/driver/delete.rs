//! Delete goes by the physical id and the service's own marks, never by the properties' validity.

use super::pacing::{self, FIRST, NEAR, READ_LAG};
use super::recover::marker_of;
use super::{Interrupt, Next, Operation, Step};
use crate::aws::{Api, Call};
use crate::clock::Seconds;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::observe;
use crate::plan;
use crate::records::Owner;
use serde_json::json;

impl Operation<'_> {
    pub(super) async fn delete(&mut self) -> Step {
        let live = self.observe().await?;
        // ARNs repeat, so a service with another creation time is somebody's namesake.
        let Some(live) =
            live.filter(|live| self.progress.deleting.is_none_or(|deleting| (deleting - live.created()).abs() < 0.01))
        else {
            return self.deleted();
        };
        if self.progress.deleting.is_none() {
            if let Some(reason) = self.reason_to_spare(&live).await? {
                self.tell(format!("The service {} was left running: {reason}.", live.name()));
                let Some(failure) = &mut self.progress.failure else { return Ok(Next::Done) };
                *failure = Failure::new(failure.code, format!("{failure} {}", self.progress.note));
                return Err(failure.clone().into());
            }
            self.progress.deleting = Some(live.created());
        }
        // Right after our call, a read may still show it as ACTIVE.
        let just_asked = self.progress.doubts.contains_key("delete") && self.is_patient("delete", READ_LAG);
        if live.is_active() && !just_asked {
            return self.send_delete(&live).await;
        }
        let running = live.raw()["runningCount"].int();
        let pause = pacing::poll(self.now() - self.progress.started, 0.0);
        Ok(self.wait(pause, format!("The service {} is draining, with {running} tasks still running.", live.name())))
    }

    fn deleted(&mut self) -> Step {
        match self.progress.failure.clone() {
            // A replacement that has only just been made may not show yet.
            Some(_) if self.progress.deleting.is_none() && self.is_patient("replacement", READ_LAG) => {
                Ok(Next::Wait(NEAR))
            }
            Some(failure) => Err(failure.into()),
            // The registry's contract wants NotFound, which CloudFormation takes as success.
            None if self.progress.deleting.is_none() && !self.request.is_custom() => Err(self.not_found().into()),
            None => {
                self.tell("");
                Ok(Next::Done)
            }
        }
    }

    async fn reason_to_spare(&mut self, live: &Live) -> Result<Option<String>, Interrupt> {
        // Wider than the usual clock skew: sparing a service of ours would orphan it.
        const MARGIN: Seconds = 10.0;
        let owner = Owner::from_tags(&live.tags()).unwrap_or_default();
        if owner.is_another_than(&self.request.resource) {
            return Ok(Some(format!("it belongs to {}", owner.label)));
        }
        // A time in the future says only that the clocks disagree.
        let since_request = self.request.issued.unwrap_or(self.progress.started) + MARGIN..self.now() + MARGIN;
        if !self.cleans_up_itself() && since_request.contains(&live.created()) {
            return Ok(Some("it is newer than this request".into()));
        }
        if self.cleans_up_itself() && live.is_active() && self.may_have_been_reported(live).await? {
            return Ok(Some("it may be in use already".into()));
        }
        if !owner.adopted && !self.request.desired.adopts() {
            return Ok(None);
        }
        // The mark stays, so that a repeat of this Delete spares it too. Anyone may adopt it now.
        if owner.id.is_some() {
            match self.aws.write(&plan::tag_call(live, &Owner::released().to_tags())).await {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => self.aws.log.decision(&format!("The service stays marked as ours: {error}")),
                Ok(_) => {}
            }
        }
        Ok(Some("it was adopted, not created".into()))
    }

    async fn send_delete(&mut self, live: &Live) -> Step {
        self.stop_own_deployment(live).await?;
        let mut input = live.address();
        input["force"] = true.into();
        self.tell(format!("Deleting the service {}.", live.name()));
        match self.aws.write(&Call::new(Api::DeleteService, input)).await {
            Err(error) if error.mentions("deployments are active") => Ok(self.wait(
                NEAR,
                format!("ECS will not delete the service {} while a deployment is running on it.", live.name()),
            )),
            Err(error) if !error.means_service_is_gone() => Err(error.into()),
            _ => {
                self.progress.doubts.insert("delete".into(), self.now());
                Ok(Next::Wait(FIRST))
            }
        }
    }

    /// A deployment of ours would otherwise keep the group busy. Other people's are left alone.
    async fn stop_own_deployment(&mut self, live: &Live) -> Result<(), Interrupt> {
        if live.fleets().count() < 2 || self.progress.stopping.is_some() {
            return Ok(());
        }
        for (fleet, id) in live.fleets().filter_map(|fleet| Some((fleet, fleet.made_by()?))) {
            let Some(reply) = self.aws.look_up(Api::GetDeployment, json!({ "deploymentId": id })).await else {
                continue;
            };
            let deployment = &reply["deploymentInfo"];
            if !observe::is_finished(deployment) && marker_of(deployment).is_some() {
                // One that only holds blue is not rolled back: a replacement may now serve from its target group.
                self.stop_deployment(id, !fleet.is_primary()).await?;
            }
        }
        Ok(())
    }
}
