//! Create, Update and Delete of a listener or a rule. The fence, the records, the direction of a request and
//! ownership are the service's own machines.

mod change;
mod create;
mod look;
mod writer;

use super::bearing::Bearing;
use super::delete::reason_in_marks;
use super::fence::Fence;
use super::request::Action;
use super::scene::Scene;
use crate::arn::load_balancing_resource;
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::model::ResourceKind;
use crate::plan::routing::delete_call;
use crate::seen::{Halt, Step, wait};
use change::{Change, End};
use create::Create;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routing {
    phase: Phase,
    /// The one to answer with, where it is not the request's.
    pub arn: Option<String>,
    pub default_rule: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Phase {
    /// A Create, or an Update's replacement.
    Creating(Create),
    Changing(Box<Change>),
    Deleting(Fence),
    /// Only the attributes remain to be read. With what the user should know.
    Answering(String),
}

impl Routing {
    pub fn new(action: Action) -> Self {
        let phase = match action {
            Action::Create => Phase::Creating(Create::default()),
            Action::Update => Phase::Changing(Box::default()),
            Action::Delete => Phase::Deleting(Fence::Down),
        };
        Self { phase, arn: None, default_rule: None }
    }

    /// Ends with what the user should know.
    pub fn step(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<String> {
        self.advance(scene, bearing).or_else(|halt| match halt {
            // Nothing that has been seen of a load balancer is worth keeping.
            Halt::Reread => wait(0.0, "Looking again."),
            Halt::Fail(failure) if failure.code == Code::AccessDenied => Err(with_remedy(scene, &failure).into()),
            halt => Err(halt),
        })
    }

    fn advance(&mut self, scene: &Scene, bearing: &mut Bearing) -> Step<String> {
        self.phase = match &mut self.phase {
            Phase::Creating(create) => Phase::Answering(create.step(scene, bearing, &mut self.arn)?),
            Phase::Changing(change) => match change.step(scene, bearing)? {
                End::Finished(note) => Phase::Answering(note),
                End::Replace => Phase::Creating(Create::default()),
                End::Reinstated(arn) => {
                    self.arn = Some(arn);
                    Phase::Answering(String::new())
                }
                End::Gone => return Ok(String::new()),
            },
            Phase::Deleting(fence) => return delete(scene, fence),
            Phase::Answering(note) => {
                if scene.request.desired.kind() == ResourceKind::Listener {
                    let arn = self.arn.as_deref().unwrap_or(&scene.request.physical_id);
                    self.default_rule = look::default_rule(scene, arn)?;
                }
                return Ok(note.clone());
            }
        };
        Err(Halt::Again)
    }
}

fn delete(scene: &Scene, fence: &mut Fence) -> Step<String> {
    let (kind, arn) = (scene.request.desired.kind(), &scene.request.physical_id);
    let Some(sight) = look::existing(scene, arn)? else { return Ok(String::new()) };
    if let Some(reason) = reason_in_marks(scene, &sight, Some(fence))? {
        return Ok(format!("The {} {arn} was left in place: {reason}.", kind.noun()));
    }
    match scene.seen.send(delete_call(kind, arn))? {
        Err(error) if !error.means_listener_or_rule_is_gone() => Err(error.into()),
        _ => Ok(String::new()),
    }
}

fn with_remedy(scene: &Scene, failure: &Failure) -> Failure {
    let desired = &scene.request.desired;
    let parent = load_balancing_resource(desired.get(desired.kind().parent()).text());
    let name = parent.and_then(|resource| resource.split('/').nth(2)).unwrap_or("this one");
    let remedy = format!(
        "ecs-delta may change only the load balancers that its installation's LoadBalancerNames lists: add {name}."
    );
    Failure::new(failure.code, format!("{remedy} {failure}"))
}
