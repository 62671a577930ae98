//! The look-ups of ECR, Secrets Manager, Parameter Store and CloudWatch Logs. Error codes and members are the API
//! models'; wording is invented. `region` is the one that the request was signed for.

use serde_json::{Value, json};

use crate::error::{ApiError, Result};
use crate::json::{Members, without_nulls};
use crate::world::World;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

/// The URIs of the repository and the image that a request names.
fn uris(input: &Value) -> (String, String) {
    let (account, region, name) = (input.text("registryId"), input.text("region"), input.text("repositoryName"));
    let (repository, id) = (format!("{account}.dkr.ecr.{region}.amazonaws.com/{name}"), &input["imageIds"][0]);
    let uri = match id["imageDigest"].as_str() {
        Some(digest) => format!("{repository}@{digest}"),
        None => format!("{repository}:{}", id.text("imageTag")),
    };
    (repository, uri)
}

/// The architectures of the image that a request names.
fn find_image<'a>(world: &'a World, input: &Value) -> Result<&'a [String]> {
    let Some(inventory) = &world.env.knobs.inventory else { return Ok(&[]) };
    let (repository, uri) = uris(input);
    let is_in_it = |uri: &String| uri.strip_prefix(&repository).is_some_and(|rest| rest.starts_with([':', '@']));
    inventory.images.get(&uri).map(Vec::as_slice).ok_or_else(|| match inventory.images.keys().any(is_in_it) {
        true => ApiError::new("ImageNotFoundException", "The image does not exist in the repository."),
        false => ApiError::new("RepositoryNotFoundException", "The repository does not exist in the registry."),
    })
}

pub fn describe_images(world: &World, input: &Value) -> Result<Value> {
    let media_type = if find_image(world, input)?.is_empty() { MANIFEST } else { INDEX };
    let digest = world.env.knobs.inventory.as_ref().and_then(|it| it.digest(&uris(input).1, world.env.now));
    let details =
        json!({"repositoryName": input["repositoryName"], "imageManifestMediaType": media_type, "imageDigest": digest});
    Ok(json!({"imageDetails": [without_nulls(details)]}))
}

/// An index in the form of the OCI image specification, with the attestation that Docker's builder adds.
pub fn batch_get_image(world: &World, input: &Value) -> Result<Value> {
    let architectures = find_image(world, input)?;
    let entry = |architecture: &str, os: &str| json!({"platform": {"architecture": architecture, "os": os}});
    let entries = architectures.iter().map(|it| entry(it, "linux")).chain([entry("unknown", "unknown")]);
    let manifest = match architectures {
        [] => json!({"schemaVersion": 2, "mediaType": MANIFEST, "layers": []}),
        _ => json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": entries.collect::<Value>()}),
    };
    Ok(json!({"images": [{"imageManifest": manifest.to_string()}], "failures": []}))
}

/// One rule a page, so that a caller that stops at the first page shows.
pub fn describe_cache_rules(world: &World, input: &Value) -> Result<Value> {
    let prefixes = world.env.knobs.inventory.iter().flat_map(|inventory| &inventory.cache_prefixes);
    let rules = prefixes.map(|prefix| json!({"ecrRepositoryPrefix": prefix})).collect();
    crate::json::page("pullThroughCacheRules", rules, input, 1, "InvalidParameterException")
}

pub fn describe_secret(world: &World, input: &Value) -> Result<Value> {
    let id = input.text("SecretId");
    let is_here = id.split(':').nth(3) == Some(input.text("region"));
    match world.env.knobs.inventory.as_ref().map_or(Some(false), |it| it.secret(id).filter(|_| is_here)) {
        Some(true) => Ok(json!({"ARN": id, "DeletedDate": world.env.now.floor()})),
        Some(false) => Ok(json!({"ARN": id})),
        None => Err(ApiError::new("ResourceNotFoundException", "There is no such secret.")),
    }
}

/// The first page is empty and has a token, as the API model says that any page may be.
pub fn describe_parameters(world: &World, input: &Value) -> Result<Value> {
    if !input.has("NextToken") {
        return Ok(json!({"Parameters": [], "NextToken": "more"}));
    }
    let inventory = world.env.knobs.inventory.as_ref();
    let exists =
        |name: &&str| inventory.is_none_or(|it| it.parameters.contains(&format!("{}:{name}", input.text("region"))));
    let found = input["ParameterFilters"][0].texts("Values").filter(exists);
    Ok(json!({"Parameters": found.map(|name| json!({"Name": name})).collect::<Value>()}))
}

pub fn describe_log_streams(world: &World, input: &Value) -> Result<Value> {
    let group = format!("{}:{}", input.text("region"), input.text("logGroupName"));
    match world.env.knobs.inventory.as_ref().is_none_or(|it| it.log_groups.contains(&group)) {
        true => Ok(json!({"logStreams": []})),
        false => Err(ApiError::new("ResourceNotFoundException", "There is no such log group.")),
    }
}
