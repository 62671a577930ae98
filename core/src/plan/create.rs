//! The CreateService call.

use super::{companions, tags};
use crate::arn::name_of;
use crate::aws::{Api, Call};
use crate::digest::digest;
use crate::failure::Failure;
use crate::json::JsonExt;
use crate::model::{Controller, Tags, is_symbolic, wire};
use crate::policy::{ROWS, Source};
use crate::properties::Properties;
use crate::records::{self, MAX_TAGS, Resource};
use crate::view::Live;
use serde_json::{Value, json};

/// `stack-LogicalId-suffix`, the same for every repeat of one request.
pub fn generated_name(resource: &Resource, operation: &str) -> String {
    let plain =
        |text: &str| -> String { text.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(100).collect() };
    let parts = [plain(resource.stack_name()), plain(&resource.logical_id), digest(&[operation], 12)];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-")
}

/// Refuses what only CreateService objects to.
pub fn check_creatable(properties: &Properties) -> Result<(), Failure> {
    properties.check()?;
    if properties.controller() == Controller::External && !properties.get("TaskDefinition").is_blank() {
        let cause = "a service under the EXTERNAL controller is created without one";
        return Err(Failure::refusal("TaskDefinition", cause, "Give it to a task set instead"));
    }
    let meaning = properties.meaning();
    let obstacle = companions::rebalancing_obstacle(|path| Some(meaning.get(path)));
    if let Some(obstacle) = obstacle.filter(|_| meaning.get("AvailabilityZoneRebalancing") == "ENABLED") {
        companions::check_rebalancing_beside(obstacle)?;
    }
    let version = meaning.get("PlatformVersion");
    if is_off_fargate(properties) && version != "LATEST" && !is_symbolic(version) {
        return Err(companions::platform_version_off_fargate());
    }
    Ok(())
}

/// Without the client token and our bookkeeping tags, which the machine adds.
pub fn create_call(properties: &Properties, name: &str, stack_tags: &Tags) -> Result<Call, Failure> {
    check_creatable(properties)?;
    let tags = tags::merged_tags(stack_tags, properties);
    tags::check_stack_tags(&tags, properties)?;
    if !records::fits(&Tags::new(), &tags) {
        return Err(Failure::refusal(
            "Tags",
            &format!("with the stack's tags there are more than {MAX_TAGS}"),
            "Remove some",
        ));
    }
    let mut input = fields(properties, name);
    if !tags.is_empty() {
        input["tags"] = tags::to_api(&tags);
    }
    Ok(Call::new(Api::CreateService, input))
}

fn is_off_fargate(properties: &Properties) -> bool {
    properties.get("LaunchType") == "EC2"
        || companions::is_on_instances(properties.meaning().get("CapacityProviderStrategy"))
}

fn fields(properties: &Properties, name: &str) -> Value {
    let mut input = json!({ "serviceName": name });
    if properties.get("SchedulingStrategy") != "DAEMON" {
        input["desiredCount"] = 1.into();
    }
    for row in ROWS.iter().filter(|row| row.source != Source::Nowhere && !matches!(row.path, "Tags" | "ServiceName")) {
        let value = properties.get(row.path);
        // ECS refuses these even when they only say "off".
        let unwelcome = (row.needs_ecs && properties.controller() != Controller::Ecs)
            || (row.path == "PlatformVersion" && is_off_fargate(properties));
        let hollow = value.is_blank() || (value.is_object() && properties.meaning().get(row.path).is_null());
        if !hollow && !unwelcome {
            input.put(row.api, wire::to_api(row.shape(), value));
        }
    }
    input
}

/// The service as it would be had nobody but this template ever written to it, for previews
/// without live state. `arn_prefix` is `arn:partition:ecs:region:account`.
pub fn assumed_live(properties: &Properties, name: &str, arn_prefix: &str) -> Live {
    let fields = fields(properties, name);
    let cluster = name_of(properties.cluster());
    let mut primary = fields.clone();
    primary["status"] = "PRIMARY".into();
    let mut service = fields.clone();
    service["status"] = "ACTIVE".into();
    service["serviceArn"] = format!("{arn_prefix}:service/{cluster}/{name}").into();
    service["clusterArn"] = format!("{arn_prefix}:cluster/{cluster}").into();
    service["roleArn"] = fields["role"].clone();
    service["tags"] = tags::to_api(&properties.tags());
    service["deployments"] = json!([primary]);
    Live::new(service).with_revision(fields)
}
