//! The handler's pre-flight, as far as it goes before a deployment: on the template's own task definition, and with
//! `--stack` on the account too.

use super::subject::Subject;
use crate::evaluate::symbols::is_unknown;
use ecs_delta_core::observe::moved_family;
use ecs_delta_core::preflight::{self, Inspection};
use ecs_delta_core::seen::{Halt, Look, Seen, Step};
use ecs_delta_core::view::Router;
use ecs_delta_handler::aws::Api;
use ecs_delta_handler::failure::Failure;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::{Properties, ResourceKind};
use ecs_delta_handler::plan::routing::describe_one_call;
use ecs_delta_handler::plan::{Release, resting_family};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
pub struct Preflight<'a> {
    /// What the account has said so far. None without one.
    pub seen: Option<&'a Seen>,
    pub declared_names: BTreeSet<String>,
    pub region: &'a str,
    pub account: &'a str,
    /// The reads that the checks have asked for. Until there are none, their verdicts are not final.
    pub wanted: Mutex<Vec<Look>>,
}

impl Preflight<'_> {
    /// `definition` is what runs for the template's TaskDefinition, where that is known.
    pub fn check(
        &self,
        definition: Option<&Value>,
        desired: &Properties,
        release: Option<Release>,
    ) -> Result<(), Failure> {
        let Some(release) = &release else { return Ok(()) };
        let is_the_templates = *desired.meaning().get("TaskDefinition") == *release.task_definition;
        let (region, account) = (self.region, self.account);
        let declared = definition.filter(|_| is_the_templates);
        let inspection = declared.map(|definition| Inspection { release, definition, region, account });
        let misses = match (self.seen, inspection) {
            (None, inspection) => inspection.iter().flat_map(Inspection::mismatches).collect(),
            (Some(seen), Some(inspection)) => self.answer(inspection.misses(seen, &|name| self.is_coming(name))),
            (Some(_), None) if is_unknown(&release.task_definition.as_str().into()) => Vec::new(),
            (Some(seen), None) => self.answer(preflight::describe(seen, release).and_then(|inspection| {
                inspection.map_or(Ok(Vec::new()), |it| it.misses(seen, &|name| self.is_coming(name)))
            })),
        };
        preflight::refusal(&release.task_definition, &misses)
    }

    /// A revision as the account has it.
    pub fn described(&self, name: &Value) -> Option<&Value> {
        let (seen, name) = self.seen.zip(name.as_str().filter(|_| !is_unknown(name)))?;
        self.answer(preflight::definition(seen, name))
    }

    /// A listener or a rule as the account has it.
    pub fn router(&self, kind: ResourceKind, arn: &str) -> Option<Router> {
        let call = describe_one_call(kind, arn);
        Router::all_in(kind, self.look_up(call.api, call.input)?).next()
    }

    /// A read that only the account can answer, and that may be denied.
    fn look_up(&self, api: Api, input: Value) -> Option<&Value> {
        self.answer(self.seen?.look_up(api, input))
    }

    /// Says that a family named without a revision has moved, or will, and that the service stays behind.
    pub fn family_note(
        &self,
        subject: &Subject,
        previous: &Properties,
        desired: &Properties,
        live: Option<&Live>,
    ) -> Option<String> {
        let family = resting_family(previous, desired)?;
        if let Some(id) = &subject.revised_by {
            return Some(format!(
                "TaskDefinition is unchanged, so the service does not get the revision of {family} that {id} \
                 registers. Use Ref {id} to deploy it."
            ));
        }
        self.answer(moved_family(self.seen?, previous, desired, live?))
    }

    /// The CDK pushes its assets' images as it deploys. A secret's ARN may have a suffix.
    fn is_coming(&self, name: &str) -> bool {
        let is_it = |declared: &String| {
            let rest = name.trim_start_matches('/').strip_prefix(declared.trim_start_matches('/'));
            rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('-') && rest.len() == 7))
        };
        (name.starts_with("cdk-") && name.contains("-container-assets-")) || self.declared_names.iter().any(is_it)
    }

    fn answer<T: Default>(&self, step: Step<T>) -> T {
        step.unwrap_or_else(|halt| {
            if let Halt::Look(looks) = halt {
                let mut wanted = self.wanted.lock().unwrap_or_else(PoisonError::into_inner);
                looks.into_iter().for_each(|look| {
                    let is_new = !wanted.contains(&look);
                    wanted.extend(is_new.then_some(look));
                });
            }
            T::default()
        })
    }

    /// `verdict`, once no check lacks a reply.
    pub fn conclude<T>(self, verdict: T) -> Step<T> {
        let wanted = self.wanted.into_inner().unwrap_or_else(PoisonError::into_inner);
        if wanted.is_empty() { Ok(verdict) } else { Err(Halt::Look(wanted)) }
    }
}
