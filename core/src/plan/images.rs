//! `KeepLiveImages`: the template's task definition, with the images that a pipeline has shipped.
//!
//! Definitions are in the API's spelling. Their variables and log options may be secret, so only names and images
//! are ever put into words.

use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::is_symbolic;
use crate::properties::Properties;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const PROPERTY: &str = "KeepLiveImages";
const CONTAINERS: &str = "containerDefinitions";

/// What ECS adds to a task definition. The rest is what was registered, whether or not we know the member.
const ADDED_BY_ECS: [&str; 9] = [
    "taskDefinitionArn",
    "revision",
    "status",
    "requiresAttributes",
    "compatibilities",
    "registeredAt",
    "registeredBy",
    "deregisteredAt",
    "deleteRequestedAt",
];

/// What an update deploys in place of the template's revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Derived {
    /// The live revision that it takes its images from.
    pub base: String,
    /// None until a copy has been found or registered.
    pub revision: Option<String>,
    /// See [`Overlay::account`], with any warnings after it.
    pub account: String,
}

impl Derived {
    pub fn sentence(&self) -> Option<String> {
        Some(format!("{} = {}", self.revision.as_ref()?, self.account))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    /// Ready to be registered.
    pub definition: Value,
    /// What it has that the template's lacks.
    taken: Vec<String>,
    /// A sentence for each kept container that has no live image to keep.
    newcomers: String,
}

/// The definition as it would be registered again.
pub fn registered_part(definition: &Value) -> Value {
    let mut definition = definition.clone();
    for name in ADDED_BY_ECS {
        definition.remove_key(name);
    }
    definition
}

/// Whether two definitions start the same tasks. Variables are a set.
pub fn is_same(one: &Value, other: &Value) -> bool {
    let content = |definition| {
        let mut definition = registered_part(definition);
        for container in items_mut(&mut definition, CONTAINERS) {
            items_mut(container, "environment").sort_by(|a, b| a["name"].text().cmp(b["name"].text()));
        }
        definition
    };
    content(one) == content(other)
}

/// Refuses a template's definition that live images cannot be laid over.
pub fn check(desired: &Properties, template: &Value) -> Result<(), Failure> {
    // A description may leave the policy itself out, and so would the copy.
    if !template["trustedExecutionConfiguration"].is_blank() {
        let cause = "the task definition is for confidential tasks, whose attestation policy says which images may run";
        return Err(Failure::refusal(PROPERTY, cause, "Remove KeepLiveImages, and let one side own the definition"));
    }
    let names: Vec<_> = template[CONTAINERS].items().iter().map(|container| &container["name"]).collect();
    let is_known = !names.is_empty() && names.iter().all(|name| name.is_string() && !is_symbolic(name));
    let mut wanted = desired.get(PROPERTY).items().iter().map(|kept| &kept["ContainerName"]);
    match wanted.find(|name| is_known && name.is_string() && !is_symbolic(name) && !names.contains(name)) {
        None => Ok(()),
        Some(name) => {
            let names: Vec<_> = names.iter().map(ToString::to_string).collect();
            let cause = format!("the task definition has no container {name}, only {}", names.join(", "));
            Err(Failure::refusal(PROPERTY, &cause, "Name one of those, or remove the entry"))
        }
    }
}

/// The containers of `definition` whose images are kept.
pub fn kept_containers<'a>(desired: &'a Properties, definition: &'a Value) -> impl Iterator<Item = &'a Value> {
    desired.get(PROPERTY).items().iter().filter_map(|kept| named(&definition[CONTAINERS], &kept["ContainerName"]))
}

/// The values in a definition that may be secret: its variables and its options for logs.
pub fn secrets(definition: &Value) -> impl Iterator<Item = &str> {
    definition[CONTAINERS].items().iter().flat_map(|container| {
        let options =
            ["logConfiguration", "firelensConfiguration"].map(|block| container[block]["options"].as_object());
        let variables = container["environment"].items().iter().map(|variable| &variable["value"]);
        options.into_iter().flatten().flat_map(|options| options.values()).chain(variables).map(JsonExt::text)
    })
}

/// The refusal of a new service that would start on the template's images.
pub fn blind_replacement(why: &str) -> Failure {
    let cause = format!("this change needs a new service, which cannot take the live images because {why}");
    Failure::refusal(
        PROPERTY,
        &cause,
        "For this update, put the images to run in the template and remove KeepLiveImages",
    )
}

impl Overlay {
    /// A container or a variable that is not live keeps the template's value.
    pub fn new(desired: &Properties, template: &Value, live: &Value) -> Self {
        let (mut definition, mut taken, mut newcomers) = (registered_part(template), Vec::new(), String::new());
        for container in items_mut(&mut definition, CONTAINERS) {
            let name = container["name"].clone();
            let kept = desired.get(PROPERTY).items().iter().find(|kept| kept["ContainerName"] == name);
            let Some(kept) = kept else { continue };
            let Some(running) = named(&live[CONTAINERS], &name) else {
                let (name, image) = (name.text(), container["image"].text());
                newcomers += &format!(" {name} is not live yet, so it starts on the template's image {image}.");
                continue;
            };
            let (name, image) = (name.text(), &running["image"]);
            if image.is_string() && *image != container["image"] {
                taken.push(format!("{name}'s live image {} in place of {}", image.text(), container["image"].text()));
                container["image"] = image.clone();
            }
            for variable in kept["Environment"].items().iter().filter_map(|it| named(&running["environment"], it)) {
                if set_variable(container, variable) {
                    taken.push(format!("{name}'s live {}", variable["name"].text()));
                }
            }
        }
        Self { definition, taken, newcomers }
    }

    pub fn is_the_templates(&self) -> bool {
        self.taken.is_empty()
    }

    /// What the result is, to follow its name and an equals sign.
    pub fn account(&self, template: &str) -> String {
        let account = match &self.taken[..] {
            [] if !self.newcomers.is_empty() => format!("the template's {template}."),
            [] => format!("the template's {template}, as nothing that is kept differs."),
            [only] => format!("the template's {template} with {only}."),
            [most @ .., last] => format!("the template's {template} with {} and {last}.", most.join(", ")),
        };
        account + &self.newcomers
    }

    /// The refusal of a replacement in the registry form, unless the template has the live images.
    pub fn check_blind_replacement(&self) -> Result<(), Failure> {
        if self.is_the_templates() {
            return Ok(());
        }
        Err(blind_replacement("the registry type's Create does not see the old service"))
    }
}

/// False if the container has that value already.
fn set_variable(container: &mut Value, variable: &Value) -> bool {
    let mut variables = container["environment"].items().to_vec();
    match variables.iter_mut().find(|own| own["name"] == variable["name"]) {
        Some(own) if own == variable => return false,
        Some(own) => *own = variable.clone(),
        None => variables.push(variable.clone()),
    }
    container["environment"] = variables.into();
    true
}

fn named<'a>(list: &'a Value, name: &Value) -> Option<&'a Value> {
    list.items().iter().find(|item| item["name"].is_string() && item["name"] == *name)
}

fn items_mut<'a>(holder: &'a mut Value, member: &str) -> &'a mut [Value] {
    holder.get_mut(member).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}
