//! Finds out before the first write that a release cannot start. Only a definite miss counts: whatever is
//! denied, slow or unclear passes.

mod absence;
mod image;
mod setting;

use crate::arn::name_of;
use crate::aws::Call;
use crate::failure::Failure;
use crate::json::{JsonExt, shorten};
use crate::model::{coerce, is_symbolic};
use crate::observe::description;
use crate::plan::Release;
use crate::seen::{Need, Seen, Step, side_by_side};
use image::Image;
pub use image::moved_tags;
use serde_json::Value;
use setting::Setting;

/// A release with its task definition, in the API's spelling.
pub struct Inspection<'a> {
    pub release: &'a Release,
    pub definition: &'a Value,
    /// Where the tasks will run.
    pub region: &'a str,
    pub account: &'a str,
}

/// A task definition, if ECS shows it at once.
pub fn definition<'a>(seen: &'a Seen, name: &str) -> Step<Option<&'a Value>> {
    let Call { api, input } = description(name);
    Ok(seen.look(Need::Brief, api, input)?.ok().map(|reply| &reply["taskDefinition"]))
}

/// The task definition, with the Region and account that it is in. None if ECS does not show it.
pub fn describe<'a>(seen: &'a Seen, release: &'a Release) -> Step<Option<Inspection<'a>>> {
    let Some(definition) = definition(seen, &release.task_definition)? else { return Ok(None) };
    let mut home = definition["taskDefinitionArn"].text().split(':').skip(3);
    Ok(home.next().zip(home.next()).map(|(region, account)| Inspection { release, definition, region, account }))
}

pub fn refusal(task_definition: &str, misses: &[String]) -> Result<(), Failure> {
    if misses.is_empty() {
        return Ok(());
    }
    let (name, misses) = (name_of(task_definition), shorten(&misses.join("; "), 1500));
    Err(Failure::invalid(format!("{name} was not deployed: {misses}. Nothing was changed.")))
}

impl Inspection<'_> {
    fn containers(&self) -> &[Value] {
        self.definition["containerDefinitions"].items()
    }

    /// The misses that need no account: a load balancer's container or port that the task definition lacks.
    pub fn mismatches(&self) -> Vec<String> {
        let are_names_known = self.containers().iter().all(|it| it["name"].is_string() && !is_symbolic(&it["name"]));
        if self.containers().is_empty() || !are_names_known {
            return Vec::new();
        }
        let mismatch = |(name, port): &(String, i64)| {
            let Some(container) = self.containers().iter().find(|container| container["name"] == **name) else {
                return Some(format!("it has no container {name:?} for the load balancer"));
            };
            // A range, or a value that a preview cannot work out, may hold the port.
            let may_map = |it: &Value| coerce::number(&it["containerPort"]).is_none_or(|it| it == *port as f64);
            let mappings = &container["portMappings"];
            (!is_symbolic(mappings) && !mappings.items().iter().any(may_map))
                .then(|| format!("container {name:?} has no port {port} for the load balancer"))
        };
        let mut found: Vec<_> = self.release.balanced_ports.iter().filter_map(mismatch).collect();
        found.dedup();
        found
    }

    /// Every miss. `is_coming` says that the deployment itself makes the repository, secret, parameter or log group
    /// of that name.
    pub fn misses(&self, seen: &Seen, is_coming: &dyn Fn(&str) -> bool) -> Step<Vec<String>> {
        let mut checks = Vec::new();
        for container in self.containers() {
            let said = |miss: Option<String>| miss.map(|miss| format!("container {} wants {miss}", container["name"]));
            // A task runs without a container that is not essential, but fetches its secrets all the same.
            let is_essential =
                container["essential"].is_null() || coerce::boolean(&container["essential"]) == Some(true);
            let image = Image::parse(&container["image"]).filter(|it| is_essential && !is_coming(it.repository));
            checks.extend(image.map(|image| image.miss(seen, self.architecture()).map(said)));
            let settings = Setting::of(container, is_essential, self.region, self.account);
            checks.extend(settings.iter().filter(|it| !is_coming(it.name())).map(|it| it.miss(seen).map(said)));
        }
        let mut misses: Vec<_> = side_by_side(checks)?.into_iter().flatten().collect();
        misses.dedup();
        misses.extend(self.mismatches());
        Ok(misses)
    }

    /// As an image index spells it. On instances, a task that names none runs on any.
    fn architecture(&self) -> Option<&'static str> {
        match self.definition["runtimePlatform"]["cpuArchitecture"].text() {
            "ARM64" => Some("arm64"),
            "X86_64" => Some("amd64"),
            "" if self.release.is_on_fargate && !is_symbolic(&self.definition["runtimePlatform"]) => Some("amd64"),
            _ => None,
        }
    }
}
