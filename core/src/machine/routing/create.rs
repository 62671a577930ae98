//! Makes a listener or a rule, for a Create or a replacement, or adopts the one that is there.

use super::look;
use super::writer::{overcome, send};
use crate::arn::load_balancing_resource;
use crate::aws::ErrorKind;
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::machine::adopt::as_it_is;
use crate::machine::bearing::Bearing;
use crate::machine::holders;
use crate::machine::pacing::{self, PATIENCE, SHOW_UP};
use crate::machine::request::Action;
use crate::machine::scene::Scene;
use crate::model::tags::fits;
use crate::plan::routing::{ATTRIBUTES, Edit, PRIORITY, attributes_call, create_call, delete_call, differences};
use crate::plan::{merged_tags, tag_arn_call, tags_to_adopt};
use crate::records::{Journal, Owner};
use crate::seen::{Halt, Step, wait};
use crate::time::Seconds;
use crate::view::{Router, Tagged, keyed};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Create {
    /// What a reply has named. CreateListener also succeeds on somebody else's that has the same settings.
    candidate: Option<String>,
    /// This request may have made one that bears its mark, which an old read would not show.
    in_doubt: bool,
    began: Option<Seconds>,
    doubting_since: Option<Seconds>,
}

impl Create {
    /// `made` is set once it is known to be this request's, so that a failure names it for the Delete that follows.
    pub fn step(&mut self, scene: &Scene, bearing: &mut Bearing, made: &mut Option<String>) -> Step<String> {
        let desired = &scene.request.desired;
        desired.check()?;
        // Lambda retries a crashed invocation after a minute.
        self.in_doubt |= *self.began.get_or_insert(scene.now) - scene.sent() > SHOW_UP;
        bearing.refresh(scene, None)?;
        if let Some(arn) = made {
            return set_attributes(scene, bearing, arn).map(|()| String::new());
        }
        let Some(arn) = self.candidate.clone().map_or_else(|| look::occupant(scene), |arn| Ok(Some(arn)))? else {
            return if desired.adopts() {
                Err(nothing_to_adopt(scene).into())
            } else {
                self.send(scene, bearing, made)
            };
        };
        let Some(sight) = look::shown(scene, &arn)? else { return look::not_shown_yet(scene) };
        if desired.adopts() {
            let note = adopt(scene, bearing, &sight.live)?;
            *made = Some(arn);
            return Ok(note);
        }
        match Owner::from_tags(&sight.tags_as_read) {
            Some(owner) if owner.created_by == scene.request.id() => *made = Some(arn),
            None if self.is_patient(scene) => return look::not_shown_yet(scene),
            _ => return Err(taken(scene, &arn).into()),
        }
        // One that has been updated since needs nothing more from a late delivery.
        if sight.tags_as_read.contains_key(Journal::UPDATE) { Ok(String::new()) } else { Err(Halt::Again) }
    }

    fn is_patient(&self, scene: &Scene) -> bool {
        scene.is_patient(self.began.unwrap_or(scene.now), if self.in_doubt { PATIENCE } else { SHOW_UP })
    }

    fn send(&mut self, scene: &Scene, bearing: &mut Bearing, made: &mut Option<String>) -> Step<String> {
        let (request, kind) = (scene.request, scene.request.desired.kind());
        bearing.check_awaited(scene)?;
        let stack_tags = bearing.stack_tags(scene, None).desired;
        let owner = Owner { created_by: request.id().into(), replaces: replaced(scene), ..Owner::default() };
        let mark = owner.declaring(&request.resource, &request.desired, &stack_tags).to_tags();
        let mut tags = merged_tags(&stack_tags, &request.desired);
        let is_marked = fits(&tags, &mark);
        tags.extend(mark.into_iter().filter(|_| is_marked));

        let edit = Edit { previous: &request.previous, desired: &request.desired, is_rollback: false };
        let mut old = look::existing(scene, &request.physical_id)?.map(|sight| sight.live);
        if let Some(read) = old {
            overcome(scene, create_call(edit, Some(&read), &tags))?;
            let priority =
                look::standing_priority(scene, &read, request.previous.get(PRIORITY), &mut self.doubting_since)?;
            old = look::current(scene, &read, &priority)?.or(Some(read));
        }
        let reply = send(scene, overcome(scene, create_call(edit, old.as_ref(), &tags))?)?;
        self.in_doubt |= reply.as_ref().map_or_else(|error| error.may_have_landed(), |_| true);
        match reply {
            // It may be this request's own, or its parent may be too new to show.
            Err(error) if ["PriorityInUse", "DuplicateListener"].contains(&&*error.code) && self.is_patient(scene) => {
                look::not_shown_yet(scene)
            }
            reply => {
                let arn = Router::all_in(kind, reply?).next().map(|router| router.arn().to_owned());
                *(if is_marked { &mut self.candidate } else { made }) = arn;
                wait(0.0, format!("Reading the new {} back.", kind.noun()))
            }
        }
    }
}

/// CreateListener takes no attributes.
fn set_attributes(scene: &Scene, bearing: &mut Bearing, arn: &str) -> Step {
    let (request, kind) = (scene.request, scene.request.desired.kind());
    let attributes = keyed(request.desired.get(ATTRIBUTES)).into_iter().collect();
    let Some(call) = attributes_call(arn, &attributes) else { return Ok(()) };
    bearing.check_awaited(scene)?;
    match scene.seen.send(call)? {
        Err(error) if error.means_listener_or_rule_is_gone() && scene.is_patient(scene.started, pacing::HICCUP) => {
            look::not_shown_yet(scene)
        }
        // CloudFormation never learns a failed replacement's id. No other delivery can have got past this refusal.
        Err(error) if error.kind == ErrorKind::Refused && request.action == Action::Update => {
            scene.seen.try_send(delete_call(kind, arn))?;
            Err(error.into())
        }
        reply => Ok(reply.map(drop)?),
    }
}

fn replaced(scene: &Scene) -> Option<String> {
    load_balancing_resource(&scene.request.physical_id).map(String::from)
}

/// Writes nothing but tags.
fn adopt(scene: &Scene, bearing: &mut Bearing, live: &Router) -> Step<String> {
    let (request, stack_tags) = (scene.request, bearing.stack_tags(scene, None).desired);
    let mut tags = tags_to_adopt(&request.desired, live, &request.resource, &stack_tags)?;
    let has_attributes = !request.desired.get(ATTRIBUTES).is_null();
    let detailed = if has_attributes { look::with_attributes(scene, live)? } else { live.clone() };
    if let Some(owner) = Owner::from_tags(&tags) {
        tags.extend(Owner { replaces: replaced(scene), ..owner }.to_tags());
    }
    if !tags.is_empty() {
        // A late delivery would mark as adopted what the stack has come to own.
        bearing.check_awaited(scene)?;
        holders::check_adoptable(scene, live)?;
        scene.seen.send(tag_arn_call(live.arn(), &tags))??;
    }
    Ok(as_it_is("Adopted", live.name(), &differences(&request.desired, &detailed)))
}

fn place(scene: &Scene) -> String {
    let (desired, kind) = (&scene.request.desired, scene.request.desired.kind());
    format!("{} {} of {}", kind.slot().to_lowercase(), desired.get(kind.slot()), desired.get(kind.parent()).text())
}

fn nothing_to_adopt(scene: &Scene) -> Failure {
    let kind = scene.request.desired.kind();
    let cause = format!("no {} has the {}", kind.noun(), place(scene));
    let way_out = format!("Check {} and {}, or remove AdoptExisting to create it", kind.slot(), kind.parent());
    Failure { code: Code::NotFound, ..Failure::refusal("AdoptExisting", &cause, &way_out) }
}

fn taken(scene: &Scene, arn: &str) -> Failure {
    let cause = format!("the {} is taken by {arn}", place(scene));
    let way_out = "Choose another, or set AdoptExisting: true to take that one over";
    Failure { code: Code::AlreadyExists, ..Failure::refusal(scene.request.desired.kind().slot(), &cause, way_out) }
}
