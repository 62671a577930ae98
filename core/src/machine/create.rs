//! Create, and the first half of the custom form's replacement.

use super::adopt::adopt;
use super::bearing::{Bearing, Standing, cancelled};
use super::clearance::Clearance;
use super::derive::check_names;
use super::discard::Discard;
use super::fence::await_what_was_made;
use super::pacing::{self, BRIEF, FAR, FIRST, HICCUP, NEAR, PATIENCE, SHOW_UP};
use super::report::Report;
use super::request::Request;
use super::revision::pin;
use super::rollout::{Purpose, Rollout, deleted_since};
use super::scene::Scene;
use super::toll::Toll;
use super::watch::{Subject, Watch};
use crate::arn::{ServiceArn, name_of};
use crate::aws::{AwsError, Call};
use crate::diagnosis::join;
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::model::tags::{MAX_TAGS, fits};
use crate::model::{Controller, Tags};
use crate::observe::{self, Place};
use crate::plan::images::Derived;
use crate::plan::{self, Release};
use crate::properties::Properties;
use crate::records::Owner;
use crate::seen::{Halt, Step, wait};
use crate::time::{MINUTE, Seconds};
use crate::view::Live;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sending {
    revisions: BTreeMap<String, String>,
    /// The account gives short ARNs, and such a service cannot be tagged.
    untagged: bool,
    /// Since when ECS has refused for a reason that may pass.
    refused_since: Option<Seconds>,
    /// When a CreateService last went unanswered, or a service first showed that one may have made.
    unanswered_at: Option<Seconds>,
    /// The latest look has shown no service of that name but one that is on its way out.
    is_name_free: bool,
    /// The service that this request made has been seen deleted, which no later read can take back.
    is_deleted: bool,
    clearance: Clearance,
    toll: Toll,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Phase {
    Sending(Sending),
    /// Waiting for the first tasks.
    Starting(Box<Watch>),
    Reporting(Report),
    Discarding(Discard),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Create {
    /// It replaces the physical id's service, at this count if that is not the template's.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub replaces: Option<Option<i64>>,
    /// The new service's ARN. It is set only once the service is ours.
    pub service: Option<String>,
    /// The ARN that the registry form has given CloudFormation before there was a service.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announced: Option<String>,
    /// What a replacement starts on under `KeepLiveImages`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub derived: Option<Derived>,
    pub phase: Phase,
}

/// Left to itself, serde reads a replacement at the template's count back as no replacement.
fn present<'de, D: Deserializer<'de>>(count: D) -> Result<Option<Option<i64>>, D::Error> {
    Option::deserialize(count).map(Some)
}

pub fn place(request: &Request) -> Place {
    let generated = || plan::generated_name(&request.resource, &request.token);
    Place::new(
        request.desired.cluster(),
        &request.desired.get("ServiceName").some_text().map_or_else(generated, String::from),
    )
}

/// Whether this request made the service.
pub fn is_own(scene: &Scene, live: &Live) -> bool {
    Owner::from_tags(&live.tags()).is_some_and(|owner| owner.created_by == scene.request.id())
}

impl Create {
    pub fn new(replaces: Option<Option<i64>>) -> Self {
        Self { replaces, service: None, announced: None, derived: None, phase: Phase::Sending(Sending::default()) }
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.phase {
            Phase::Discarding(discard) => Some(&discard.failure),
            Phase::Reporting(report) => report.failure.as_ref(),
            _ => None,
        }
    }

    /// Settles on the ARN that the service will have, where no other service is known to have it. CloudFormation
    /// deletes what a Create has named. `arn_prefix` is `arn:partition:ecs:region:account`.
    pub fn announce(&mut self, request: &Request, arn_prefix: &str) {
        let is_free = matches!(&self.phase, Phase::Sending(sending) if sending.is_name_free);
        if !request.desired.adopts() && (is_free || request.desired.get("ServiceName").is_blank()) {
            let Place { cluster, name } = place(request);
            self.announced = Some(format!("{arn_prefix}:service/{cluster}/{name}"));
        }
    }

    /// Ends with what the user should know.
    pub fn step(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<String> {
        let outcome = self.advance(scene, bearing);
        if matches!(&outcome, Err(Halt::Fail(failure)) if failure.code == Code::AlreadyExists)
            && self.announced.is_some()
        {
            shield_namesake(scene)?;
            self.announced = None;
        }
        let remarks = plan::idle_options(&scene.request.desired).into_iter().map(Some);
        let remarks = remarks.chain([self.derived.as_ref().and_then(Derived::sentence)]);
        Ok(join([Some(outcome?).filter(|note| !note.is_empty())].into_iter().chain(remarks)).unwrap_or_default())
    }

    fn advance(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<String> {
        let (place, is_replacement) = (place(scene.request), self.replaces.is_some());
        let outcome = match &mut self.phase {
            Phase::Sending(sending) => {
                bearing.refresh(scene, Some(&place))?;
                if scene.request.desired.adopts() {
                    let (arn, note) = adopt(scene, bearing, &place)?;
                    self.service = Some(arn);
                    return Ok(note);
                }
                let revision = self.derived.as_ref().and_then(|derived| derived.revision.as_deref());
                let live = sending.step(scene, bearing, &place, self.replaces, revision)?;
                if live.arn().is_empty() || matches!(live.raw()["status"].text(), "DRAINING" | "INACTIVE") {
                    sending.is_deleted = true;
                    return Err(sending.toll.post_mortem(scene, &live, deleted_since())?.into());
                }
                return self.follow(scene, &live);
            }
            Phase::Starting(watch) => watch.step(scene).map(drop),
            Phase::Reporting(report) => return report.step(scene, &place).map(|()| String::new()),
            Phase::Discarding(discard) => return discard.step(scene, &place),
        };
        if matches!(outcome, Err(Halt::Look(_) | Halt::Overtaken)) || !scene.request.is_custom() {
            return outcome.map(|()| String::new());
        }
        if is_reported(scene, &place) {
            return Ok(format!(
                "The service {} was left running: another delivery of this request has reported it.",
                place.name
            ));
        }
        let is_ending = matches!(outcome, Ok(()) | Err(Halt::Fail(_)));
        if is_ending || scene.now - bearing.asked_at >= FAR {
            observe::optional(bearing.refresh(scene, None))?;
        }
        // When another resource fails, CloudFormation stops waiting, and never learns this service's id.
        let abandoned = match bearing.standing(scene) {
            Standing::RollingBack if is_replacement => Some(cancelled()),
            Standing::RollingBack | Standing::Deleting | Standing::RolledBack => {
                Some(Failure::unstable("The stack is being rolled back or deleted."))
            }
            _ => None,
        };
        self.phase = match (abandoned, outcome) {
            (Some(failure), _) => Phase::Discarding(Discard::new(failure, scene.now)),
            // A failed replacement answers with the old id, so no Delete follows for the new service.
            (_, Err(Halt::Fail(failure))) if is_replacement => Phase::Discarding(Discard::new(failure, scene.now)),
            (_, Err(Halt::Fail(failure))) => Phase::Reporting(Report::new(Some(failure), false)),
            (_, Ok(())) => Phase::Reporting(Report::new(None, is_replacement)),
            (_, Err(halt)) => return Err(halt),
        };
        Err(Halt::Again)
    }

    fn follow(&mut self, scene: &Scene, live: &Live) -> Step<String> {
        self.service = Some(live.arn().into());
        if live.controller() == Controller::External {
            self.phase = Phase::Reporting(Report::new(None, self.replaces.is_some()));
            return if scene.request.is_custom() { Err(Halt::Again) } else { Ok(String::new()) };
        }
        let (id, created) = live.primary().map_or(("", live.created()), |first| (first.id(), first.created()));
        let rollout = Rollout::new(id, created, Purpose::Create, false, live, scene.now);
        self.phase = Phase::Starting(Watch::new(live, Subject::Rollout(rollout)).into());
        wait(FIRST, format!("Creating the service {}.", live.name()))
    }
}

/// Somebody has taken the name since it was announced. The Delete that may follow takes an unmarked service for ours.
fn shield_namesake(scene: &Scene) -> Step {
    let live = observe::service(scene.seen, &place(scene.request))?.map(|sight| &sight.live);
    if let Some(live) = live.filter(|live| Owner::from_tags(&live.tags()).is_none()) {
        scene.seen.try_send(plan::tag_call(live, &Owner::released().to_tags()))?;
    }
    Ok(())
}

/// Whether the latest look shows that another delivery has answered SUCCESS.
fn is_reported(scene: &Scene, place: &Place) -> bool {
    let live = scene.seen.sight(&place.look().call).map(|sight| &sight.live).filter(|live| live.is_active());
    live.is_some_and(|live| {
        is_own(scene, live) && Owner::from_tags(&live.tags()).is_some_and(|it| it.reported == Some(true))
    })
}

impl Sending {
    /// Ends with the service, once it exists.
    fn step(
        &mut self,
        scene: &Scene,
        bearing: &mut Bearing,
        place: &Place,
        replaces: Option<Option<i64>>,
        revision: Option<&str>,
    ) -> Step<Live> {
        plan::check_creatable(&scene.request.desired)?;
        let name = &place.name;
        let namesake = observe::any_service(scene.seen, place)?.map(|sight| &sight.live);
        self.is_name_free = !namesake.is_some_and(Live::is_active);
        match namesake.filter(|live| !live.is_active()) {
            _ if !self.is_deleted => {}
            Some(live) => return Ok(live.clone()),
            None if scene.is_patient(scene.started, PATIENCE) => {
                return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the deleted service.");
            }
            None => return Err(deleted_since().into()),
        }
        let is_unheard = scene.request.issued.is_some() && bearing.standing(scene) == Standing::Unknown;
        if let Some(live) = namesake {
            match live.raw()["status"].text() {
                _ if is_own(scene, live) => return Ok(live.clone()),
                // A deleted service may have lost its tags. Where the stack cannot say, its age shows a late delivery.
                "INACTIVE" | "DRAINING" if is_unheard && live.created() > scene.sent() => return Ok(live.clone()),
                "INACTIVE" => {}
                // Where our mark could not go on, or does not show yet, the client token has to tell whose it is.
                "ACTIVE" if Owner::from_tags(&live.tags()).is_none() && self.may_be_ours(scene, live) => {
                    self.unanswered_at.get_or_insert(scene.now);
                }
                "ACTIVE" => return Err(name_taken(name).into()),
                _ => return wait(NEAR, format!("Waiting for an earlier service called {name} to finish draining.")),
            }
        }
        let awaited = bearing.check_awaited(scene);
        if matches!(awaited, Err(Halt::Fail(_))) {
            await_what_was_made(scene, place)?;
        }
        match (awaited, self.unanswered_at) {
            (Err(Halt::Fail(_)), Some(at)) if scene.is_patient(at, PATIENCE) => {
                return wait(
                    pacing::again(scene.now - at),
                    "Looking for the service that an unanswered call may have made.",
                );
            }
            (awaited, _) => awaited?,
        }
        let desired = &scene.request.desired;
        let mut properties =
            replaces.flatten().map_or_else(|| desired.clone(), |it| desired.with("DesiredCount", it.into()));
        if let Some(revision) = revision {
            properties = properties.with("TaskDefinition", revision.into());
        }
        let call = self.call(scene, bearing, name, &properties, replaces.is_some())?;
        if self.unanswered_at.is_none() {
            check_names(scene)?;
            self.clearance.obtain(scene, Release::of_creation(&properties))?;
        }
        let error = match scene.seen.send(call)? {
            Ok(reply) => return Ok(Live::new(reply["service"].clone())),
            Err(error) => error,
        };
        self.turned_away(scene, error, name)
    }

    fn may_be_ours(&self, scene: &Scene, live: &Live) -> bool {
        let could_be_marked = live.is_taggable() && fits(&live.tags(), &Owner::default().to_tags());
        let margin = if could_be_marked { 0.0 } else { 20.0 * MINUTE };
        live.created() > scene.sent() - margin && (margin > 0.0 || live.tags().is_empty())
    }

    fn turned_away<T>(&mut self, scene: &Scene, error: &AwsError, name: &str) -> Step<T> {
        if error.is_transient() {
            self.unanswered_at = error.may_have_landed().then_some(scene.now).or(self.unanswered_at);
            return Err(error.into());
        }
        self.is_name_free &= !error.mentions("not idempotent");
        let waited = scene.now - *self.refused_since.get_or_insert(scene.now);
        match () {
            () if error.mentions("still Draining") => {
                wait(NEAR, format!("Waiting for an earlier service called {name} to finish draining."))
            }
            // It may be our own service, which reads do not show yet.
            () if error.mentions("not idempotent") && waited < SHOW_UP / 2.0 => wait(BRIEF, ""),
            () if error.mentions("not idempotent") => Err(name_taken(name).into()),
            () if error.mentions("Long arn format") && !self.untagged => {
                self.untagged = true;
                Err(Halt::Again)
            }
            () if (error.means_not_ready() && waited < HICCUP)
                || (error.code == "ClusterNotFoundException" && waited < SHOW_UP / 2.0) =>
            {
                wait(NEAR, format!("Waiting for ECS to see what the service needs: {error}"))
            }
            () => Err(error.into()),
        }
    }

    fn call(
        &mut self,
        scene: &Scene,
        bearing: &Bearing,
        name: &str,
        properties: &Properties,
        replaces: bool,
    ) -> Step<Call> {
        let (request, desired) = (scene.request, &scene.request.desired);
        let stack_tags = if self.untagged { Tags::new() } else { bearing.stack_tags(scene, None).desired };
        let mut call = plan::create_call(properties, name, &stack_tags)?;
        call.input["clientToken"] = request.token.as_str().into();
        if let Some(named) = properties.get("TaskDefinition").some_text().map(name_of)
            && desired.get("Rollout.ReviveTaskDefinition") == true
        {
            pin(scene, &mut self.revisions, named, false)?;
            if let Some(revision) = self.revisions.get(named).filter(|revision| *revision != named) {
                call.input["taskDefinition"] = revision.as_str().into();
            }
        }
        let replaced = ServiceArn::parse(&request.physical_id).filter(|_| replaces);
        let owner = Owner {
            created_by: request.id().into(),
            launched_as: Some(desired.get("LaunchType").some_text().unwrap_or("none").into()),
            replaces: replaced
                .map(|old| format!("{}/{}", old.cluster.unwrap_or(name_of(request.previous.cluster())), old.name)),
            ..Owner::default()
        };
        let mark = owner.declaring(&request.resource, desired, &stack_tags).to_tags();
        let mut tags = call.input["tags"].items().to_vec();
        if !self.untagged && tags.len() + mark.len() <= MAX_TAGS {
            tags.extend(mark.iter().map(|(key, value)| json!({ "key": key, "value": value })));
            call.input["tags"] = tags.into();
        }
        Ok(call)
    }
}

fn name_taken(name: &str) -> Failure {
    let cause = format!("a service called {name} exists in this cluster already");
    let way_out = "Choose another name, or set AdoptExisting: true to take it over";
    Failure { code: Code::AlreadyExists, ..Failure::refusal("ServiceName", &cause, way_out) }
}
