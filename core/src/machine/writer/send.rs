//! Sends one write, and reads from the reply what it has set in motion.

use super::{Effects, Writer};
use crate::aws::{AwsError, Call};
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::machine::launch::Launching;
use crate::machine::pacing::{FRESH, HICCUP, NEAR, SHOW_UP};
use crate::machine::scale::Scale;
use crate::machine::scene::Scene;
use crate::machine::watch::{Afterwards, Subject, Watch};
use crate::plan::{Effect, Fate, Plan, Write};
use crate::policy::Row;
use crate::records::{Launch, Marker};
use crate::seen::{Halt, Step, wait};
use crate::view::Live;

impl Writer {
    pub(super) fn send(&mut self, scene: &Scene, live: &Live, plan: &Plan, write: &Write) -> Step {
        let call = self.addressed(scene, live, write)?;
        let reply = match scene.seen.send(call)? {
            Ok(reply) => reply,
            Err(error) => return self.turned_away(scene, live, plan, write, error),
        };
        self.learnt.applied.extend(write.codes());
        self.take_notes(plan);
        let after = reply.get("service").map(|service| Live::new(service.clone()));
        if let Some((derived, after)) = self.learnt.derived.as_mut().zip(after.as_ref()) {
            derived.account.extend(overrun_release(live, after).filter(|_| write.carries("TaskDefinition")));
        }
        let subject = match &after {
            Some(after) => self.set_in_motion(scene, live, after, plan, write),
            None => Some(self.shift(scene, live, reply["deploymentId"].text())?),
        };
        let mut watch = subject.map(|subject| Watch::new(after.as_ref().unwrap_or(live), subject));
        if let Some(Subject::Shift(shift)) = watch.as_mut().map(|watch| &mut watch.subject) {
            shift.runs.clone_from(&write.runs);
        }
        let has_more = plan.writes.len() > 1 || after.as_ref().is_some_and(|after| self.was_misled(plan, after));
        let settled = !has_more && !self.is_rollback();
        let mark = after.as_ref().map_or_else(|| self.evidence.latest_mark(live), Live::mark);
        let receipt = self.amend(scene);
        receipt.answered.extend(write.codes());
        receipt.failed = false;
        (receipt.mark, receipt.settled) = (Some(mark), settled);
        if let Some(id) = watch.as_ref().filter(|watch| watch.is_ours()).and_then(Watch::deployment) {
            receipt.deployment = Some(id.into());
            receipt.base = live.primary().filter(|_| after.is_none()).map(|base| base.id().into());
        }
        if after.is_some() {
            self.evidence.prior.get_or_insert_default().unanswered = false;
        }
        if write.effect.starts_tasks() {
            self.launching = Launching::Sent;
        }
        if write.switches_controller() {
            // The other controller may not show what has been found live under this one.
            let is_last = plan.writes.len() == 1;
            let found = plan.changes.iter().filter(|change| is_last && change.fate == Fate::AlreadyLive);
            self.learnt.applied.extend(found.map(|change| change.row.code));
            self.switched_to = after.as_ref().map(|after| after.controller().to_string());
        }
        if let Some(mut watch) = watch {
            if let Some(refusal) = after.and_then(|after| missed_launch_type(plan, write, &after)) {
                let step = watch.abandon(scene, refusal, Afterwards::Fail).map(drop);
                self.effects = Effects::Awaited(watch);
                self.books.file(scene, live)?;
                return step;
            }
            self.effects = Effects::Ahead(watch);
        }
        Err(Halt::Again)
    }

    /// Whether a reply contradicts a value that looked live on a view which could not be vouched for.
    fn was_misled(&self, plan: &Plan, after: &Live) -> bool {
        let is_on_trust = |row: &Row| self.learnt.unsure.contains(row.code) && !self.learnt.applied.contains(row.code);
        let mut found = plan.changes.iter().filter(|it| it.fate == Fate::AlreadyLive && it.row.is_described());
        found.any(|it| is_on_trust(it.row) && *after.get(it.row.path) != it.live)
    }

    /// The plan knows neither the deployment group that was found nor this operation's marker.
    fn addressed(&mut self, scene: &Scene, live: &Live, write: &Write) -> Step<Call> {
        let mut call = write.call.clone();
        if write.effect == Effect::Deployment {
            let group = self.gates.group(scene, live)?;
            let marker = Marker { operation: scene.request.id().into(), edit: scene.request.edit() };
            call.input["applicationName"] = group.application.as_str().into();
            call.input["deploymentGroupName"] = group.name.as_str().into();
            call.input["description"] = marker.description_on(live.primary()).into();
            if let Some(config) = &group.config_override {
                call.input["deploymentConfigName"] = config.as_str().into();
            }
        }
        Ok(call)
    }

    /// `after` is the service in ECS's reply, which names the deployment that the write started, if any.
    fn set_in_motion(&self, scene: &Scene, before: &Live, after: &Live, plan: &Plan, write: &Write) -> Option<Subject> {
        let may_deploy =
            write.effect == Effect::Rollout || (write.effect == Effect::Controller && after.is_rolling_out());
        if let Some(new) = after.primary().filter(|new| may_deploy && before.fleet(new.id()).is_none()) {
            // A repeat starts nothing, and its reply may name a deployment that the view was too old to show.
            let is_repeat = write.rows.iter().all(|row| is_repeat(plan, row));
            // After an unanswered write, any may be a repeat, and a release since then runs another revision.
            let is_a_release = matches!(&self.launching, Launching::InDoubt(it, _) if !it.runs(new.task_definition()));
            let ours = !is_repeat && (write.is_unrepeatable() || !is_a_release);
            return Some(self.rollout(scene, after, new.id(), new.created(), ours));
        }
        let count = plan.change("DesiredCount").filter(|it| write.carries("DesiredCount") && it.live != it.target)?;
        let is_free = matches!(self.effects, Effects::None);
        is_free.then(|| Subject::Scale(Scale::new(count.target.int(), after, scene.now)))
    }

    fn turned_away(&mut self, scene: &Scene, live: &Live, plan: &Plan, write: &Write, error: &AwsError) -> Step {
        if error.may_have_landed() {
            self.in_doubt = true;
            if let Some(runs) = &write.runs {
                let noted = self.books.journal.as_ref().and_then(|journal| journal.launch.clone());
                let span = if write.is_unrepeatable() { SHOW_UP } else { FRESH };
                let until = scene.seen.replied_at().unwrap_or(scene.now) + span;
                self.launching = Launching::InDoubt(noted.unwrap_or_else(|| Launch::new(live, runs, scene.now)), until);
            }
        }
        if error.is_transient() {
            return Err(error.into());
        }
        let repeats = write.rows.iter().filter(|row| is_repeat(plan, row) && !self.unrepeated.contains(row.code));
        let repeats: String = repeats.map(|row| row.code).collect();
        if !repeats.is_empty() {
            // What was sent only in doubt must not be the reason for a failure.
            self.learnt.unsure.retain(|code| !repeats.contains(code));
            self.never_repeat(&repeats);
            return Err(Halt::Again);
        }
        if error.mentions("grace period")
            && write.carries("LoadBalancers")
            && write.carries("HealthCheckGracePeriodSeconds")
        {
            self.learnt.grace_period_apart = true;
            return Err(Halt::Again);
        }
        let is_busy = ["already has an active Deployment", "active deployments exist", "deployment is in progress"];
        let is_busy = is_busy.iter().any(|words| error.mentions(words));
        if is_busy || (error.means_not_ready() && scene.now - *self.unready_since.get_or_insert(scene.now) < HICCUP) {
            return wait(NEAR, format!("Waiting to try again: {error}"));
        }
        Err(error.into())
    }
}

/// Whether a row is sent although it looks live already.
fn is_repeat(plan: &Plan, row: &Row) -> bool {
    plan.change(row.path).is_some_and(|change| change.live == change.target)
}

/// UpdateService has no condition, so only its reply shows a release that began after our last look.
fn overrun_release(before: &Live, after: &Live) -> Option<String> {
    let known = [before, after].map(|live| live.get("TaskDefinition").text());
    let unseen = after.fleets().filter(|it| before.fleet(it.id()).is_none() && !known.contains(&it.task_definition()));
    let release = unseen.max_by(|a, b| a.created().total_cmp(&b.created()))?.task_definition();
    Some(format!(" The release {release} began after our last look and was superseded: ship its image again."))
}

/// Only ECS's reply shows whether an emptied strategy has led to the launch type that was wanted.
fn missed_launch_type(plan: &Plan, write: &Write, after: &Live) -> Option<Failure> {
    let change = plan
        .change("LaunchType")
        .filter(|change| change.fate == Fate::Implied && write.carries("CapacityProviderStrategy"))?;
    let wanted = change.target.as_str().filter(|wanted| after.get("LaunchType") != wanted)?;
    Some(Failure::refusal(
        "LaunchType",
        &format!("ECS did not return the service to {wanted}, since it was not created with it"),
        "Use a CapacityProviderStrategy, or give the service a new ServiceName to replace it",
    ))
}
