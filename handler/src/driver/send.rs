//! Sends a plan's writes, each after the gates and the records that have to go before it.

use super::bookkeeping;
use super::create::is_not_ready;
use super::pacing::{FIRST, NEAR, READ_LAG};
use super::progress::{Scaling, Watch};
use super::{Gate, Next, Operation, Step};
use crate::aws::{AwsError, Call};
use crate::clock::MINUTE;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::live::Live;
use crate::plan::{Effect, Fate, Plan, Write};
use crate::records::Marker;
use serde_json::Value;

impl Operation<'_> {
    /// Sends the plan's writes up to the first that has to wait for an earlier one's effect.
    pub(super) async fn carry_out(&mut self, live: &Live, plan: &Plan) -> Step {
        if let Some(next) = self.pass_gates(live, plan).await? {
            return Ok(next);
        }
        // A search or a slow look-up has left the plan resting on an old view.
        if !plan.writes.is_empty()
            && self.now() - self.observed_at > READ_LAG
            && let Some(next) = self.look_again(live).await?
        {
            return Ok(next);
        }
        let mut tags = live.tags();
        if plan.writes.is_empty() {
            self.keep_books(live, plan, &mut tags, &[]).await?;
        }
        let barrier = |write: &Write, before: &[Write]| match write.effect {
            Effect::Deployment => self.progress.scaling.is_some() || before.iter().any(writes_count),
            Effect::Controller => {
                self.progress.watch.is_some() || before.iter().any(|write| write.effect == Effect::Rollout)
            }
            _ => before.iter().any(|write| write.effect == Effect::Controller),
        };
        let ready =
            (0..plan.writes.len()).take_while(|&index| !barrier(&plan.writes[index], &plan.writes[..index])).count();
        let batch = &plan.writes[..ready];
        for (index, write) in batch.iter().enumerate() {
            if !self.keep_books(live, plan, &mut tags, &batch[index..]).await?
                && let Some(next) = self.send(live, plan, write).await?
            {
                return Ok(next);
            }
            bookkeeping::apply(&mut tags, &write.call);
        }
        self.progress.more = ready < plan.writes.len() || self.is_rollback();
        self.await_effects(live, plan, batch)
    }

    /// Looks at the stack and the service alone, since repeating the slow look-ups would never end.
    async fn look_again(&mut self, live: &Live) -> Gate {
        if !self.is_rollback() {
            // The registry form learns of a cancel only by not being called back.
            if !self.request.is_custom() && self.is_patient("slow", MINUTE) {
                return Ok(Some(Next::Wait(FIRST)));
            }
            self.consult_stack(0.0).await?;
            self.check_still_awaited()?;
            self.check_not_cancelled()?;
        }
        Ok((!live.is_confirmed_by(self.observe_active().await?)).then_some(Next::Again))
    }

    async fn send(&mut self, live: &Live, plan: &Plan, write: &Write) -> Gate {
        let call = self.addressed(write);
        let paths: Vec<_> = write.rows.iter().map(|row| row.path).collect();
        self.tell(format!("Sending {} for {}.", call.api, paths.join(", ")));
        // Set first, because this step may be cut off while the call is under way.
        if write.effect.starts_tasks() {
            self.progress.unsure_since = Some(self.now());
            self.progress.relaunch = write.effect == Effect::Deployment || call.input["forceNewDeployment"] == true;
        }
        let reply = self.aws.write(&call).await;
        if write.effect.starts_tasks() {
            self.progress.unsure_since = reply.as_ref().is_err_and(AwsError::may_have_landed).then(|| self.now());
        }
        if writes_count(write) {
            self.progress.count_refused = reply.as_ref().is_err_and(|error| !error.may_have_landed());
        }
        match reply {
            Ok(reply) => self.after_success(live, plan, write, reply),
            Err(error) => self.after_refusal(write, error).map(Some),
        }
    }

    /// The plan knows neither the deployment group that was found nor this operation's marker.
    fn addressed(&self, write: &Write) -> Call {
        let mut call = write.call.clone();
        if let (Effect::Deployment, Some(group)) = (write.effect, &self.progress.group) {
            let marker = Marker { operation: self.request.id().into(), edit: self.edit() };
            call.input["applicationName"] = group.application.as_str().into();
            call.input["deploymentGroupName"] = group.name.as_str().into();
            call.input["description"] = marker.description().into();
            if let Some(config) = &group.config_override {
                call.input["deploymentConfigName"] = config.as_str().into();
            }
        }
        call
    }

    fn after_success(&mut self, live: &Live, plan: &Plan, write: &Write, mut reply: Value) -> Gate {
        if write.effect != Effect::Tags {
            self.progress.learnt.applied.extend(write.rows.iter().map(|row| row.code));
        }
        if let Some(count) = plan.change("DesiredCount").filter(|_| writes_count(write)) {
            self.progress.scaling = Some(Scaling { from: count.live.int(), to: count.target.int(), since: self.now() });
        }
        match write.effect {
            Effect::Tags | Effect::Settings => Ok(None),
            Effect::Deployment => {
                self.progress.watch = Some(Watch {
                    ours: true,
                    code_deploy: true,
                    runs: write.runs.clone().unwrap_or_default(),
                    ..Watch::of(reply["deploymentId"].text(), live, self.now())
                });
                Ok(None)
            }
            Effect::Rollout => self.watch_new_rollout(live, &Live::new(reply["service"].take()), plan),
            Effect::Controller => {
                self.progress.controller = write.call.input["deploymentController"]["type"].as_str().map(String::from);
                let after = Live::new(reply["service"].take());
                if after.is_rolling_out() { self.watch_new_rollout(live, &after, plan) } else { Ok(None) }
            }
        }
    }

    /// `after` is the service in ECS's reply, which names the deployment that the write started, if any.
    fn watch_new_rollout(&mut self, before: &Live, after: &Live, plan: &Plan) -> Gate {
        let Some(primary) = after.primary().filter(|primary| before.fleets().all(|known| known.id() != primary.id()))
        else {
            return Ok(None);
        };
        self.progress.watch = Some(Watch {
            ours: true,
            created: Some(primary.created()),
            runs: primary.task_definition().into(),
            ..Watch::of(primary.id(), before, self.now())
        });
        missed_launch_type(plan, after).map(|refusal| self.give_up(refusal)).transpose()
    }

    fn after_refusal(&mut self, write: &Write, error: AwsError) -> Step {
        let carries = |path| write.rows.iter().any(|row| row.path == path);
        if error.mentions("grace period") && carries("LoadBalancers") && carries("HealthCheckGracePeriodSeconds") {
            self.progress.learnt.grace_period_apart = true;
            return Ok(Next::Again);
        }
        let crowded = error.mentions("already has an active Deployment") || error.mentions("active deployments exist");
        if crowded || (is_not_ready(&error) && self.is_patient("not ready", 2.0 * MINUTE)) {
            return Ok(self.wait(NEAR, format!("Waiting to try again: {error}")));
        }
        Err(error.into())
    }
}

fn writes_count(write: &Write) -> bool {
    write.rows.iter().any(|row| row.path == "DesiredCount")
}

/// Only ECS's reply shows whether an emptied strategy has led to the launch type that was wanted.
fn missed_launch_type(plan: &Plan, after: &Live) -> Option<Failure> {
    let change = plan.change("LaunchType").filter(|change| change.fate == Fate::Implied)?;
    let wanted = change.target.as_str().filter(|wanted| after.get("LaunchType") != wanted)?;
    Some(Failure::refusal(
        "LaunchType",
        &format!("ECS did not return the service to {wanted}, since it was not created with it"),
        "Use a CapacityProviderStrategy, or give the service a new ServiceName to replace it",
    ))
}
