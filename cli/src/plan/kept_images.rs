//! `KeepLiveImages` in a plan: the handler's overlay, on the live revision where the account shows it.

use super::preflight::Preflight;
use super::report::TaskChange;
use super::subject::Subject;
use crate::evaluate::symbols::is_unknown;
use ecs_delta_core::plan::images::{self, Derived, Overlay, PROPERTY};
use ecs_delta_handler::failure::Failure;
use ecs_delta_handler::json::JsonExt;
use ecs_delta_handler::live::Live;
use ecs_delta_handler::model::Properties;
use ecs_delta_handler::plan::{Learnt, Situation};
use serde_json::Value;

/// What the template's TaskDefinition holds, as far as that is known.
fn template<'a>(subject: &'a Subject, desired: &Properties, preflight: &'a Preflight) -> Option<&'a Value> {
    subject.definition.as_ref().or_else(|| preflight.described(desired.meaning().get("TaskDefinition")))
}

/// The handler's refusal of the task definition, or else a warning about it.
pub fn check(subject: &Subject, desired: &Properties, preflight: &Preflight) -> Result<Option<String>, Failure> {
    if !desired.keeps_images() {
        return Ok(None);
    }
    template(subject, desired, preflight).map_or(Ok(()), |definition| images::check(desired, definition))?;
    Ok(subject.unretained_definition.as_ref().map(|id| {
        format!(
            "Careful: {id} lacks UpdateReplacePolicy: Retain. CloudFormation deregisters each revision that it \
             replaces, though the service may still run it, and ECS cannot go back to that one."
        )
    }))
}

pub struct Kept<'a> {
    desired: &'a Properties,
    base: &'a str,
    /// None unless the account shows the live revision.
    overlay: Option<Overlay>,
    is_live: bool,
    /// What can be checked without the live revision: the template's, less the images that will not run.
    blanked: Option<Value>,
}

impl<'a> Kept<'a> {
    pub fn of(subject: &Subject, desired: &'a Properties, live: &'a Live, preflight: &Preflight) -> Option<Self> {
        let base = Some(live.get("TaskDefinition")).filter(|_| desired.keeps_images())?;
        let (template, running) = (template(subject, desired, preflight), preflight.described(base));
        let overlay = template.zip(running).map(|(template, running)| Overlay::new(desired, template, running));
        // A template's spelling lacks the defaults that ECS fills in, so only two of ECS's can be told equal.
        let is_live = overlay.as_ref().zip(running).is_some_and(|(it, live)| images::is_same(&it.definition, live));
        let blanked = template.cloned().map(|mut definition| {
            let containers = definition.get_mut("containerDefinitions").and_then(Value::as_array_mut);
            for container in containers.into_iter().flatten().filter(|it| entry(desired, it["name"].text()).is_some()) {
                container.remove_key("image");
            }
            definition
        });
        Some(Self { desired, base: base.text(), overlay, is_live, blanked })
    }

    pub fn learnt(&self) -> Learnt {
        let derived = Derived { revision: self.is_live.then(|| self.base.into()), ..Derived::default() };
        Learnt { derived: Some(derived), ..Learnt::default() }
    }

    pub fn definition(&self) -> Option<&Value> {
        self.overlay.as_ref().map(|overlay| &overlay.definition).or(self.blanked.as_ref())
    }

    pub fn note(&self) -> String {
        let named = self.desired.meaning().get("TaskDefinition");
        let template = if is_unknown(named) { "revision" } else { named.text() };
        match &self.overlay {
            Some(overlay) if self.is_live => format!("{}, which is live, is {}", self.base, overlay.account(template)),
            Some(overlay) => format!("The handler deploys {}", overlay.account(template)),
            None => {
                let parts = self.desired.get(PROPERTY).items().iter().map(|kept| {
                    let variables = kept["Environment"].items().iter().map(|name| format!(", {}", name.text()));
                    format!("{}'s live image{}", kept["ContainerName"].text(), variables.collect::<String>())
                });
                let parts = parts.collect::<Vec<_>>().join(" and ");
                format!(
                    "The handler deploys the template's {template} with {parts}. --stack shows which image that is."
                )
            }
        }
    }

    /// Drops the edits to images that the pipeline owns. Says so if they were all that the template changed.
    pub fn pass_over(&self, changes: &mut Vec<TaskChange>) -> Option<String> {
        let had_some = !changes.is_empty();
        let is_kept = |name: &str| entry(self.desired, name).is_some();
        changes.retain(|it| !(it.setting == "image" && it.container.as_deref().is_some_and(is_kept)));
        let note =
            "Only a kept image is edited, so nothing is deployed if the live revision has the template's settings.";
        (had_some && changes.is_empty()).then(|| note.into())
    }

    /// The refusal, or a warning where only the account can tell.
    pub fn check_replacement(&self, situation: &Situation) -> Result<Option<String>, Failure> {
        match &self.overlay {
            _ if situation.replaces_itself => Ok(None),
            Some(overlay) => overlay.check_blind_replacement().map(|()| None),
            None => Ok(Some("Careful: the replacement is refused unless the template has the live images.".into())),
        }
    }
}

fn entry<'a>(desired: &'a Properties, container: &str) -> Option<&'a Value> {
    desired.get(PROPERTY).items().iter().find(|kept| kept["ContainerName"] == container)
}
