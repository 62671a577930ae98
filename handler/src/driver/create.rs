//! Create, adoption, and the first half of the custom form's replacement.

use super::pacing::{BRIEF, FIRST, NEAR, SHOW_UP};
use super::progress::{Stage, Watch};
use super::{Interrupt, Next, Operation, Step};
use crate::arn::{ServiceArn, name_of};
use crate::aws::{AwsError, Call};
use crate::clock::{MINUTE, Seconds};
use crate::failure::{Code, Failure};
use crate::json::JsonExt;
use crate::live::Live;
use crate::model::{Controller, Tags};
use crate::observe;
use crate::plan;
use crate::records::{self, Owner};
use serde_json::json;

/// Refusals that only mean that a resource made a moment ago is not visible to ECS yet.
const NOT_READY: [&str; 3] = [
    "does not have an associated load balancer",
    "Unable to assume the service linked role",
    "verify that the ECS service role being passed",
];

pub(super) fn is_not_ready(error: &AwsError) -> bool {
    NOT_READY.iter().any(|fragment| error.mentions(fragment))
}

impl Operation<'_> {
    pub(super) async fn create(&mut self) -> Step {
        let request = self.request;
        if request.desired.adopts() { request.desired.check() } else { plan::check_creatable(&request.desired) }?;
        self.consult_stack(MINUTE).await?;
        let name = request.desired.get("ServiceName").some_text().map(String::from);
        let name = name.unwrap_or_else(|| plan::generated_name(&request.resource, &request.token));
        let namesake = observe::service(self.aws, request.desired.cluster(), &name).await?;
        if request.desired.adopts() {
            return self.adopt(namesake.filter(Live::is_active), &name).await;
        }
        let owner = namesake.as_ref().and_then(|live| Owner::from_tags(&live.tags()));
        match namesake {
            Some(live) if !live.is_active() => {
                Ok(self.wait(NEAR, format!("Waiting for an earlier service called {name} to finish draining.")))
            }
            Some(live) if owner.as_ref().is_some_and(|owner| owner.created_by == request.id()) => {
                self.follow_creation(&live)
            }
            // Where our mark could not have gone on, the client token has to tell whose it is.
            Some(live) if owner.is_some() || !self.may_be_ours_unmarked(&live) => Err(name_taken(&name).into()),
            _ => self.send_create(&name).await,
        }
    }

    fn may_be_ours_unmarked(&self, live: &Live) -> bool {
        let recent =
            live.raw()["createdAt"].as_f64().is_some_and(|created| created > self.progress.started - 20.0 * MINUTE);
        recent && !(live.is_taggable() && records::fits(&live.tags(), &Owner::default().to_tags()))
    }

    async fn send_create(&mut self, name: &str) -> Step {
        if self.stack_status().is_some_and(|status| status.starts_with("ROLLBACK") || status.starts_with("DELETE")) {
            return Err(
                Failure::unstable("The stack is being rolled back or deleted, so no service is created.").into()
            );
        }
        self.check_still_awaited()?;
        self.check_not_cancelled()?;
        let mut call = self.create_call(name).await?;
        call.input["clientToken"] = self.request.token.as_str().into();
        self.tell(format!("Creating the service {name}."));
        match self.aws.write(&call).await {
            Ok(mut reply) => self.follow_creation(&Live::new(reply["service"].take())),
            Err(error) if error.mentions("still Draining") => Ok(Next::Wait(NEAR)),
            // It may be our own service, which reads do not show yet.
            Err(error) if error.mentions("not idempotent") && self.is_patient("name", SHOW_UP / 2.0) => {
                Ok(Next::Wait(BRIEF))
            }
            Err(error) if error.mentions("not idempotent") => Err(name_taken(name).into()),
            Err(error) if error.mentions("Long arn format") && !self.progress.untracked => {
                self.progress.untracked = true;
                Ok(Next::Again)
            }
            Err(error) if self.patience_for(&error).is_some_and(|span| self.is_patient("not ready", span)) => {
                Ok(self.wait(NEAR, format!("Waiting for ECS to see what the service needs: {error}")))
            }
            Err(error) => Err(error.into()),
        }
    }

    fn patience_for(&self, error: &AwsError) -> Option<Seconds> {
        let cluster = (error.code == "ClusterNotFoundException").then_some(SHOW_UP / 2.0);
        cluster.or(is_not_ready(error).then_some(2.0 * MINUTE))
    }

    async fn create_call(&mut self, name: &str) -> Result<Call, Interrupt> {
        let desired = &self.request.desired;
        let stack_tags = if self.progress.untracked { Tags::new() } else { self.stack_tags(None).desired };
        let properties = self
            .progress
            .replacement_count
            .map_or_else(|| desired.clone(), |count| desired.with("DesiredCount", count.into()));
        let mut call = plan::create_call(&properties, name, &stack_tags)?;
        if let Some(task_definition) = desired.get("TaskDefinition").some_text()
            && desired.get("Rollout.ReviveTaskDefinition") == true
            && self.pin_revision(name_of(task_definition)).await?
        {
            call.input["taskDefinition"] = self.progress.learnt.revisions[name_of(task_definition)].as_str().into();
        }

        let replaced = ServiceArn::parse(&self.request.physical_id).filter(|_| self.progress.replacing);
        let owner = Owner {
            created_by: self.request.id().into(),
            launched_as: Some(desired.get("LaunchType").some_text().unwrap_or("none").into()),
            replaces: replaced
                .map(|old| format!("{}/{}", old.cluster.unwrap_or(name_of(self.request.previous.cluster())), old.name)),
            ..Owner::default()
        };
        let mark = owner.declaring(&self.request.resource, desired, &stack_tags).to_tags();
        let mut tags = call.input["tags"].items().to_vec();
        if !self.progress.untracked && tags.len() + mark.len() <= records::MAX_TAGS {
            tags.extend(mark.iter().map(|(key, value)| json!({ "key": key, "value": value })));
            call.input["tags"] = tags.into();
        }
        Ok(call)
    }

    fn follow_creation(&mut self, live: &Live) -> Step {
        if live.arn().is_empty() || matches!(live.raw()["status"].text(), "DRAINING" | "INACTIVE") {
            return Err(Failure::unstable("The service that this request created has been deleted since.").into());
        }
        self.progress.service = Some(live.arn().into());
        self.progress.cluster = Some(live.cluster().into());
        self.progress.started = live.raw()["createdAt"]
            .as_f64()
            .map_or(self.progress.started, |created| created.min(self.progress.started));
        if live.controller() == Controller::External {
            self.tell("");
            return Ok(Next::Done);
        }
        let id = live.primary().map_or("", |primary| primary.id());
        self.progress.watch = Some(Watch::of(id, live, self.now()));
        self.enter(Stage::Rollout, Next::Wait(FIRST))
    }

    /// Writes nothing but tags. The service is named in an answer only once it bears the mark
    /// that makes Delete spare it.
    async fn adopt(&mut self, live: Option<Live>, name: &str) -> Step {
        let desired = &self.request.desired;
        let live = live.ok_or_else(|| plan::nothing_to_adopt(desired, name))?;
        let tags = plan::adoption_tags(desired, &live, &self.request.resource, &self.stack_tags(None).desired)?;
        let detailed = observe::with_revision(self.aws, &live).await.unwrap_or_else(|_| live.clone());
        if !tags.is_empty() {
            self.aws.write(&plan::tag_call(&live, &tags)).await?;
        }
        self.progress.service = Some(live.arn().into());
        let differing: Vec<_> = plan::differences(desired, &detailed).map(|row| row.path).collect();
        self.tell(match differing.as_slice() {
            [] => format!("Adopted {name}, which matches the template."),
            paths => format!(
                "Adopted {name} as it is. The template differs in {}; each is applied when its line next changes.",
                paths.join(", ")
            ),
        });
        Ok(Next::Done)
    }
}

fn name_taken(name: &str) -> Failure {
    let way_out = "Choose another name, or set AdoptExisting: true to take it over";
    Failure {
        code: Code::AlreadyExists,
        ..Failure::refusal("ServiceName", &format!("a service called {name} exists in this cluster already"), way_out)
    }
}
