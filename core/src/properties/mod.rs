//! A resource's properties: typed, checked, and still in the template's spelling.

mod combinations;
mod members;
mod routing;

pub(crate) use combinations::has_classic_balancer;
pub use routing::unresolved_reference;

use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::coerce::Coercion;
use crate::model::schema::Shape;
use crate::model::{Controller, ResourceKind, Tags, limits};
use crate::policy::Meaning;
use crate::time::{MINUTE, Seconds};
use serde_json::{Value, json};
use std::sync::OnceLock;

/// What CloudFormation adds to a resource's properties, and the attributes that it hands back.
const NOT_PROPERTIES: [&str; 4] = ["ServiceToken", "ServiceTimeout", "ServiceArn", "Name"];

/// Parsing never fails, because a rollback and a Delete must cope with properties that were
/// refused. Whoever is about to apply them calls [`Properties::check`].
#[derive(Clone, Debug)]
pub struct Properties {
    kind: ResourceKind,
    values: Value,
    problems: Vec<String>,
    meaning: OnceLock<Meaning>,
    verdict: OnceLock<Result<(), Failure>>,
}

impl Properties {
    pub fn parse(raw: &Value) -> Self {
        Self::parse_as(ResourceKind::Service, raw, false)
    }

    /// For previews: text that contains `${` passes for a value of any type.
    pub fn parse_symbolic(raw: &Value) -> Self {
        Self::parse_as(ResourceKind::Service, raw, true)
    }

    pub fn parse_as(kind: ResourceKind, raw: &Value, symbolic: bool) -> Self {
        let mut coercion = Coercion { symbolic, problems: Vec::new() };
        let values = match limits::exceeded(raw) {
            Some(problem) => {
                coercion.problems.push(problem);
                None
            }
            None => {
                let mut raw = raw.clone();
                for name in NOT_PROPERTIES {
                    raw.remove_key(name);
                }
                coercion.value(Shape::of(kind), &raw, "")
            }
        };
        let values = values.filter(Value::is_object).unwrap_or_else(|| json!({}));
        Self { kind, values, problems: coercion.problems, meaning: OnceLock::new(), verdict: OnceLock::new() }
    }

    /// Refuses what ECS would, naming each property's path.
    pub fn check(&self) -> Result<(), Failure> {
        self.verdict.get_or_init(|| self.judge()).clone()
    }

    fn judge(&self) -> Result<(), Failure> {
        const SHOWN: usize = 5;
        // A combination that involves a value left out for its type would only mislead.
        let problems = match self.kind {
            _ if !self.problems.is_empty() => &self.problems,
            ResourceKind::Service => &combinations::problems(&self.values, self.meaning()),
            kind => &routing::problems(kind, &self.values, self.meaning()),
        };
        let mut shown = problems[..problems.len().min(SHOWN)].join(". ");
        if problems.len() > SHOWN {
            shown += &format!(". And {} more", problems.len() - SHOWN);
        }
        if problems.is_empty() { Ok(()) } else { Err(Failure::invalid(shown + ".")) }
    }

    /// A copy with one value changed.
    pub fn with(&self, path: &str, value: Value) -> Self {
        let mut values = self.values.clone();
        values.put(path, value);
        let (kind, problems) = (self.kind, self.problems.clone());
        Self { kind, values, problems, meaning: OnceLock::new(), verdict: OnceLock::new() }
    }

    pub fn kind(&self) -> ResourceKind {
        self.kind
    }

    pub fn values(&self) -> &Value {
        &self.values
    }

    pub fn get(&self, path: &str) -> &Value {
        self.values.at(path)
    }

    pub fn meaning(&self) -> &Meaning {
        self.meaning.get_or_init(|| Meaning::of_kind(self.kind, &self.values))
    }

    pub fn controller(&self) -> Controller {
        Controller::named(self.get("DeploymentController.Type"))
    }

    pub fn cluster(&self) -> &str {
        self.get("Cluster").some_text().unwrap_or("default")
    }

    pub fn tags(&self) -> Tags {
        let tags = self.get("Tags").items().iter();
        tags.filter_map(|tag| Some((tag["Key"].some_text()?.into(), tag["Value"].text().into()))).collect()
    }

    pub fn is_externally_managed(&self, path: &str) -> bool {
        self.get("ExternallyManaged").items().iter().any(|name| name == path)
    }

    pub fn keeps_images(&self) -> bool {
        !self.get("KeepLiveImages").is_blank()
    }

    /// Whether the live value may be another than the template's, with nothing amiss.
    pub fn is_shared(&self, path: &str) -> bool {
        self.is_externally_managed(path) || (path == "TaskDefinition" && self.keeps_images())
    }

    pub fn adopts(&self) -> bool {
        self.get("AdoptExisting") == true
    }

    /// The application and deployment group, where the template names them.
    pub fn deployment_group(&self) -> Option<(&str, &str)> {
        self.get("CodeDeploy.ApplicationName").some_text().zip(self.get("CodeDeploy.DeploymentGroupName").some_text())
    }

    /// Whether CodeDeploy's wait before terminating blue is skipped. Its own option goes before the general one.
    pub fn completes_on_traffic_shift(&self) -> bool {
        self.get("CodeDeploy.CompleteOn").as_str().map_or(self.skips_bake(), |moment| moment == "TRAFFIC_SHIFTED")
    }

    /// The same for ECS's bake time.
    pub fn skips_bake(&self) -> bool {
        self.get("Rollout.CompleteOn") == "TRAFFIC_SHIFTED"
    }

    pub fn timeout(&self) -> Option<Seconds> {
        self.get("Rollout.TimeoutMinutes").as_f64().map(|minutes| minutes * MINUTE)
    }

    /// Log drivers take tokens as options, and an action that authenticates has a client's secret.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        let options = self.get("ServiceConnectConfiguration.LogConfiguration.Options").as_object();
        let actions = self.get(self.kind.actions()).items().iter();
        let clients = actions.filter_map(|action| action["AuthenticateOidcConfig"].get("ClientSecret"));
        options.into_iter().flat_map(|options| options.values()).chain(clients).map(JsonExt::text)
    }
}
