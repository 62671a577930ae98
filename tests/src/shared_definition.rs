//! A task definition that the template owns, whose container `app` gets its image from a pipeline.

use crate::fixtures::{definition_running, patched};
use crate::world::World;
use ecs_delta_handler::json::JsonExt;
use serde_json::{Value, json};

/// The image that the template has for `app`.
pub const PLACEHOLDER: &str = "shop/web:0";

/// The properties of a service that starts on `revision` and keeps its live images.
pub fn keeping(properties: &Value, revision: &str) -> Value {
    patched(properties, &json!({ "TaskDefinition": revision, "KeepLiveImages": kept_images() }))
}

pub fn kept_images() -> Value {
    json!([{ "ContainerName": "app", "Environment": ["GIT_HASH"] }])
}

/// The first container is the template's alone, and its image says how the tasks behave.
pub fn template_definition(proxy_image: &str, memory: u32) -> Value {
    let mut definition = definition_running(PLACEHOLDER);
    let app = definition["containerDefinitions"][0].take();
    definition["containerDefinitions"] = json!([{ "name": "proxy", "image": proxy_image }, app]);
    definition["memory"] = memory.to_string().into();
    definition
}

/// The number of the release whose image a definition runs. The template's is 0.
pub fn release_of(definition: &Value) -> Option<u32> {
    definition["containerDefinitions"][1]["image"].text().rsplit(':').next()?.parse().ok()
}

/// All of a described definition that is the template's to say.
pub fn settings_of(definition: &Value) -> Value {
    let mut containers = definition["containerDefinitions"].clone();
    if let Some(app) = containers.get_mut(1) {
        *app = patched(app, &json!({ "image": null, "environment": null }));
    }
    json!({ "containerDefinitions": containers, "memory": definition["memory"], "volumes": definition["volumes"] })
}

impl World {
    pub fn register_definition(&self, definition: Value) -> String {
        self.call("RegisterTaskDefinition", definition)["taskDefinition"]["taskDefinitionArn"].text().into()
    }

    /// The template's revision with this much memory.
    pub fn register_template(&self, memory: u32) -> String {
        self.register_definition(template_definition("proxy:1", memory))
    }

    /// A pipeline's copy of `base`, with the image and the hash of a release.
    pub fn register_release(&self, base: &str, release: u32) -> String {
        let mut definition = settings_of(&self.definition(base));
        let app = &mut definition["containerDefinitions"][1];
        app["image"] = format!("shop/web:{release}").into();
        app["environment"] = json!([{ "name": "GIT_HASH", "value": format!("hash-{release}") }]);
        definition["family"] = "web".into();
        self.register_definition(definition)
    }

    /// A pipeline that builds on the service's revision starts a release. Returns the new revision.
    pub fn start_release(&self, release: u32) -> String {
        let revision = self.register_release(self.primary()["taskDefinition"].text(), release);
        self.start_pipeline(&revision).expect("the pipeline's deployment is accepted");
        revision
    }

    pub fn definition(&self, revision: &str) -> Value {
        self.call("DescribeTaskDefinition", json!({ "taskDefinition": revision }))["taskDefinition"].take()
    }

    /// The release and the memory of the primary revision.
    pub fn running_release(&self) -> (u32, u32) {
        let definition = self.definition(self.primary()["taskDefinition"].text());
        (release_of(&definition).unwrap(), definition["memory"].text().parse().unwrap())
    }
}
