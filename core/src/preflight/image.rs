//! Whether an image is in ECR, and built for the tasks' architecture. Other registries are never asked.

use super::absence::{is_missing, is_region, lists_none};
use crate::aws::Api;
use crate::json::JsonExt;
use crate::model::{Controller, is_symbolic};
use crate::observe;
use crate::seen::{Need, Seen, Step};
use crate::view::Live;
use serde_json::{Value, json};

/// The manifests that list one image for each platform. Any other names its architecture only in a layer.
const INDEXES: [&str; 2] =
    ["application/vnd.oci.image.index.v1+json", "application/vnd.docker.distribution.manifest.list.v2+json"];

#[derive(Debug, PartialEq)]
pub struct Image<'a> {
    account: &'a str,
    region: &'a str,
    pub repository: &'a str,
    version: Version<'a>,
}

#[derive(Debug, PartialEq)]
enum Version<'a> {
    Tag(&'a str),
    Digest(&'a str),
}

impl<'a> Image<'a> {
    pub fn parse(uri: &'a Value) -> Option<Self> {
        let (host, path) = uri.text().split_once('/').filter(|_| !is_symbolic(uri))?;
        let (account, region) = match host.split('.').collect::<Vec<_>>()[..] {
            [account, "dkr", "ecr" | "ecr-fips", region, "amazonaws", "com"]
            | [account, "dkr", "ecr", region, "amazonaws", "com", "cn"]
            | [account, "dkr-ecr" | "dkr-ecr-fips", region, "on", "aws"] => (account, region),
            _ => return None,
        };
        let (named, digest) = path.split_once('@').map_or((path, None), |(named, digest)| (named, Some(digest)));
        let (repository, tag) = named.split_once(':').unwrap_or((named, "latest"));
        let version = digest.map_or(Version::Tag(tag), Version::Digest);
        is_region(region).then_some(Self { account, region, repository, version })
    }

    pub fn miss(&self, seen: &Seen, architecture: Option<&str>) -> Step<Option<String>> {
        let (mut input, name) = self.address();
        let described = seen.look(Need::Brief, Api::DescribeImages, input.clone())?;
        if is_missing(described, &["ImageNotFoundException", "RepositoryNotFoundException"]) {
            return Ok(self.is_outside_any_cache(seen)?.then(|| format!("image {name}, which is not in ECR")));
        }
        let is_index = |reply: &Value| INDEXES.contains(&reply["imageDetails"][0]["imageManifestMediaType"].text());
        let Some(wanted) = architecture.filter(|_| described.is_ok_and(is_index)) else { return Ok(None) };
        input["acceptedMediaTypes"] = json!(INDEXES);
        let Ok(reply) = seen.look(Need::Brief, Api::BatchGetImage, input)? else { return Ok(None) };
        let index: Value = serde_json::from_str(reply["images"][0]["imageManifest"].text()).unwrap_or_default();
        // `unknown` marks an attestation. An entry that names no platform suits any.
        let entries = index["manifests"].items().iter().map(|entry| entry["platform"]["architecture"].text());
        let built: Vec<_> = entries.filter(|architecture| *architecture != "unknown").collect();
        let is_unfit = !built.is_empty() && !built.contains(&wanted) && !built.contains(&"");
        Ok(is_unfit.then(|| format!("image {name}, which is built for {} and not for {wanted}", built.join(", "))))
    }

    /// A pull-through cache fetches an image, and makes its repository, at the first pull.
    fn is_outside_any_cache(&self, seen: &Seen) -> Step<bool> {
        let covers = |rule: &Value| {
            let prefix = rule["ecrRepositoryPrefix"].text().trim_end_matches('/');
            prefix == "ROOT" || self.repository.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('/'))
        };
        let fields = ["pullThroughCacheRules", "nextToken"];
        lists_none(seen, Api::DescribePullThroughCacheRules, self.registry(), fields, covers)
    }

    /// How a request names it, and how people do.
    fn address(&self) -> (Value, String) {
        let (id, name) = match self.version {
            Version::Tag(tag) => (json!({ "imageTag": tag }), format!("{}:{tag}", self.repository)),
            Version::Digest(digest) => (json!({ "imageDigest": digest }), format!("{}@{digest}", self.repository)),
        };
        let mut input = self.registry();
        (input["repositoryName"], input["imageIds"]) = (self.repository.into(), json!([id]));
        (input, name)
    }

    fn registry(&self) -> Value {
        json!({ "region": self.region, "registryId": self.account })
    }
}

/// A warning for each of the live containers whose tag now names another image than its tasks run. Every deployment
/// resolves a tag anew. Only a service revision has the digest, and CodeDeploy makes none.
pub fn moved_tags<'a>(seen: &Seen, live: &Live, containers: impl Iterator<Item = &'a Value>) -> Step<Vec<String>> {
    let mut warnings = Vec::new();
    for container in containers.filter(|_| live.controller() == Controller::Ecs) {
        let image = Image::parse(&container["image"]).filter(|image| matches!(image.version, Version::Tag(_)));
        let Some((input, name)) = image.map(|image| image.address()) else { continue };
        let Some(arn) = observe::current_revision(seen, live)? else { break };
        let Some(revision) = observe::optional(observe::revision(seen, &arn))? else { break };
        let started = revision["containerImages"].items().iter().find(|it| it["containerName"] == container["name"]);
        let Some(running) = started.and_then(|it| it["imageDigest"].some_text()) else { continue };
        let described = seen.look(Need::Brief, Api::DescribeImages, input)?.ok();
        if described.and_then(|it| it["imageDetails"][0]["imageDigest"].some_text()).is_some_and(|it| it != running) {
            warnings.push(format!("{name} has been pushed again since the live tasks started, and new ones run that."));
        }
    }
    Ok(warnings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_ecr_is_known_and_no_look_alike() {
        let expected = |version| Some(Image { account: "1", region: "r-1", repository: "a/b", version });
        for host in ["1.dkr.ecr.r-1.amazonaws.com", "1.dkr.ecr.r-1.amazonaws.com.cn", "1.dkr-ecr.r-1.on.aws"] {
            assert_eq!(Image::parse(&json!(format!("{host}/a/b"))), expected(Version::Tag("latest")));
            assert_eq!(Image::parse(&json!(format!("{host}/a/b:2@sha256:0"))), expected(Version::Digest("sha256:0")));
        }
        for uri in ["nginx", "1.dkr.ecr.r-1.amazonaws.com.example/a", "1.dkr.ecr.r@1.amazonaws.com/a"] {
            assert_eq!(Image::parse(&json!(uri)), None);
        }
    }
}
