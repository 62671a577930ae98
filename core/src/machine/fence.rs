//! Makes sure that the tags are fresh, by writing one and reading it back.

use super::pacing::{self, FRESH, PATIENCE};
use super::scene::Scene;
use crate::arn::ServiceArn;
use crate::aws::{AwsError, ErrorKind};
use crate::digest::digest;
use crate::model::Tags;
use crate::model::tags::MAX_TAGS;
use crate::observe::{self, Place};
use crate::plan::{tag_arn_call, untag_arn_call};
use crate::records::Flag;
use crate::seen::{Halt, Sight, Step, wait};
use crate::time::Seconds;
use crate::view::Tagged;
use serde::{Deserialize, Serialize};

/// Another operation's fence may have overwritten ours, so it is written again after this many looks.
const LOOKS_A_WRITE: u32 = 4;
/// A key that is never written.
const PROBE: &str = "ecs-delta:probe";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Fence {
    #[default]
    Down,
    Raised {
        nonce: String,
        since: Seconds,
        misses: u32,
    },
    Passed {
        nonce: String,
        at: Seconds,
    },
    /// The service has no place for the tag.
    NoRoom,
    /// It cannot be tagged at all.
    Refused,
}

impl Fence {
    pub fn is_impossible(&self) -> bool {
        matches!(self, Self::NoRoom | Self::Refused)
    }

    /// Whether a context may have been saved with this fence in it, at a pause.
    pub fn may_be_saved(&self, scene: &Scene) -> bool {
        matches!(self, Self::Raised { .. } | Self::Passed { .. }) && scene.now - scene.started >= pacing::FIRST
    }

    /// A fence that goes up along with other tags.
    pub fn raised_with(scene: &Scene, tags: &Tags) -> Option<(Self, Tags)> {
        let nonce = nonce(scene);
        let tags = flag(scene, &nonce, false).to_tags(tags)?;
        Some((Self::Raised { nonce, since: scene.now, misses: 0 }, tags))
    }

    /// Goes on once this view's tags are no older than the fence, or if there can be no fence.
    pub fn pass(&mut self, scene: &Scene, sight: &Sight<impl Tagged>) -> Step {
        self.pass_flying(scene, sight, false)
    }

    /// The same, with a new fence unless this one has only just been passed.
    pub fn pass_afresh(&mut self, scene: &Scene, sight: &Sight) -> Step {
        match self {
            Self::Passed { at, .. } if scene.now - *at <= FRESH => return Ok(()),
            Self::Passed { .. } => *self = Self::Down,
            _ => {}
        }
        self.pass(scene, sight)
    }

    /// With `discarding`, the fence tells other deliveries that the service is about to be removed.
    pub fn pass_flying(&mut self, scene: &Scene, sight: &Sight<impl Tagged>, discarding: bool) -> Step {
        let shows = |nonce: &str| Flag::shows_in(nonce, &sight.tags_as_read);
        let (nonce, since, misses) = match self.clone() {
            Self::NoRoom | Self::Refused => return Ok(()),
            Self::Passed { nonce, .. } if shows(&nonce) => return Ok(()),
            Self::Raised { nonce, .. } if shows(&nonce) => {
                *self = Self::Passed { nonce, at: scene.now };
                return Ok(());
            }
            Self::Raised { nonce, since, misses } => (nonce, since, misses + 1),
            Self::Passed { nonce, at } => (nonce, at, 1),
            // It would overwrite the fence of any operation that has begun since this view.
            Self::Down if scene.now - sight.read_at > FRESH => return Err(Halt::Reread),
            Self::Down => (nonce(scene), scene.now, 0),
        };
        if misses % LOOKS_A_WRITE == 0 {
            let live = &sight.live;
            // A view that shows no room may be old, so ECS is left to say.
            let is_full = live.tags().len() >= MAX_TAGS;
            let (flag, tags) = (flag(scene, &nonce, discarding), live.tags());
            let fitting = flag.to_tags(&tags);
            let is_trial = fitting.is_none() && is_full;
            let Some(tags) = if is_trial { flag.to_tags(&Tags::new()) } else { fitting }.filter(|_| live.is_taggable())
            else {
                *self = if live.is_taggable() { Self::NoRoom } else { Self::Refused };
                return Ok(());
            };
            match scene.seen.send(tag_arn_call(live.arn(), &tags))? {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) if is_trial && means_no_room(error) => {
                    *self = Self::NoRoom;
                    return Err(Halt::Again);
                }
                // The view shows room that is gone, or a service that is: a fresher one will say which.
                Err(error) if error.kind == ErrorKind::Refused && scene.is_patient(since, PATIENCE) => {
                    *self = Self::Raised { nonce, since, misses };
                    return wait(pacing::again(scene.now - since), format!("Looking again, since {error}"));
                }
                Err(_) => {
                    *self = Self::Refused;
                    return Err(Halt::Again);
                }
                Ok(_) => {}
            }
        }
        *self = Self::Raised { nonce, since, misses };
        if misses == 0 {
            return Err(Halt::Reread);
        }
        wait(pacing::again(scene.now - since), format!("Waiting for the {}'s latest tags.", sight.live.kind().noun()))
    }
}

/// Goes on once a service that no read shows is known to be gone.
pub fn await_absence(scene: &Scene, arn: &str, places: &[Place]) -> Step {
    let mut is_shown = ServiceArn::parse(arn).is_none();
    for place in places {
        is_shown |= observe::any_service(scene.seen, place)?.is_some();
    }
    if is_shown || is_gone(scene, arn)? {
        return Ok(());
    }
    wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the service.")
}

/// Whether a service that no read shows is really gone. A read may be from before it was made; a write is not.
pub fn is_gone(scene: &Scene, arn: &str) -> Step<bool> {
    let tags = flag(scene, &nonce(scene), false).to_tags(&Tags::new()).unwrap_or_default();
    match scene.seen.send(tag_arn_call(arn, &tags))? {
        Err(error) if error.is_transient() => Err(error.into()),
        Err(error) => Ok(!means_no_room(error)),
        Ok(_) => Ok(false),
    }
}

/// Before a custom request gives up: an attempt that crashed may have made a service that no read shows yet.
/// The name may be somebody else's, so the write that finds out removes a tag which nobody has.
pub fn await_what_was_made(scene: &Scene, place: &Place) -> Step {
    let stack = scene.request.resource.stack_id.as_ref().and_then(|id| id.split_once(":stack/"));
    let Some((prefix, _)) = stack.filter(|_| scene.request.is_custom()) else { return Ok(()) };
    if observe::any_service(scene.seen, place)?.is_some() {
        return Ok(());
    }
    let arn = format!("{}:service/{}/{}", prefix.replace(":cloudformation:", ":ecs:"), place.cluster, place.name);
    if scene.seen.try_send(untag_arn_call(&arn, &[PROBE.into()]))? {
        return wait(pacing::again(scene.now - scene.started), "Waiting for ECS to show the new service.");
    }
    Ok(())
}

pub fn means_no_room(error: &AwsError) -> bool {
    let says_so = ["at most", "limit", "maximum"].iter().any(|words| error.mentions(words));
    !error.is_transient() && (says_so || error.code == "TooManyTags")
}

fn nonce(scene: &Scene) -> String {
    digest(&[&scene.request.token, &scene.now.to_string()], 8)
}

fn flag(scene: &Scene, nonce: &str, discarding: bool) -> Flag {
    let request = scene.request;
    let (operation, undoing) = (request.id().into(), scene.undoing);
    Flag { operation, edit: request.edit(), sent: scene.sent(), nonce: nonce.into(), discarding, undoing }
}
