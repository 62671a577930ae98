//! What task definitions refer to outside ECS. Until a test stages an inventory, all of it exists.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::Value;

use crate::account::{ACCOUNT, REGION};
use crate::json::Members;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Inventory {
    /// ECR's images by URI, with tag or digest, and the architectures of those that are an index.
    pub images: BTreeMap<String, Vec<String>>,
    /// By an image's URI: when its tag was pushed, oldest first, and with which digest.
    pub pushes: BTreeMap<String, Vec<(f64, String)>>,
    /// The prefixes of pull-through caches, whose images ECR fetches when a task first asks.
    pub cache_prefixes: BTreeSet<String>,
    /// By full ARN. True if it is scheduled for deletion.
    pub secrets: BTreeMap<String, bool>,
    /// Each as `region:name`.
    pub parameters: BTreeSet<String>,
    pub log_groups: BTreeSet<String>,
}

impl Inventory {
    /// A partial ARN lacks the hyphen and six characters that end a full one (Secrets Manager API model).
    pub fn secret(&self, id: &str) -> Option<bool> {
        let is_it = |arn: &str| arn == id || (arn.len() == id.len() + 7 && arn.starts_with(&format!("{id}-")));
        self.secrets.iter().find(|(arn, _)| is_it(arn)).map(|(_, deleted)| *deleted)
    }

    pub fn digest(&self, image: &str, at: f64) -> Option<&str> {
        self.pushes.get(image)?.iter().rfind(|(pushed, _)| *pushed <= at).map(|(_, digest)| digest.as_str())
    }

    pub fn can_pull(&self, image: &str, architecture: &str) -> bool {
        let Some((_, path)) = image.split_once('/').filter(|(host, _)| host.contains(".dkr.ecr.")) else { return true };
        let wanted = if architecture == "ARM64" { "arm64" } else { "amd64" };
        let stored = self.images.get(image).or_else(|| self.images.get(&format!("{image}:latest")));
        match stored {
            Some(architectures) => architectures.is_empty() || architectures.iter().any(|it| it == wanted),
            None => self.cache_prefixes.iter().any(|it| it == "ROOT" || path.starts_with(&format!("{it}/"))),
        }
    }

    /// ECS guide, passing secrets: a secret's ARN may go on with a JSON key, a stage and a version.
    pub fn can_resolve(&self, value_from: &str) -> bool {
        match value_from.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "secretsmanager", ..] => {
                self.secret(&value_from.split(':').take(7).collect::<Vec<_>>().join(":")) == Some(false)
            }
            ["arn", _, "ssm", _, account, ..] if account != ACCOUNT => true,
            ["arn", _, "ssm", region, _, resource, ..] => {
                let name = resource.trim_start_matches("parameter");
                [name, name.trim_start_matches('/')]
                    .iter()
                    .any(|it| self.parameters.contains(&format!("{region}:{it}")))
            }
            [name, ..] => name.starts_with("/aws/") || self.parameters.contains(&format!("{REGION}:{name}")),
            [] => false,
        }
    }

    pub fn can_log(&self, logging: &Value) -> bool {
        let options = &logging["options"];
        let region = options["awslogs-region"].as_str().unwrap_or(REGION);
        logging["logDriver"] != "awslogs"
            || options["awslogs-create-group"] == "true"
            || self.log_groups.contains(&format!("{region}:{}", options.text("awslogs-group")))
    }
}
