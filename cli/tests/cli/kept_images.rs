//! What `plan` says of a service whose image a pipeline owns.

use crate::preflight::{ECR, deployed, plan_stack};
use crate::{SHOP, edited, plan};
use serde_json::json;

fn keeping() -> String {
    format!("{SHOP}      KeepLiveImages: [{{ContainerName: app, Environment: [GIT_HASH]}}]\n")
}

fn with_more_memory(template: &str) -> String {
    edited(template, "Family: web", "Family: web\n      Memory: 1024")
}

#[test]
fn the_overlay_is_shown_and_a_task_definition_that_is_not_retained_is_warned_of() {
    let (old, warning) = (keeping(), "Task lacks UpdateReplacePolicy: Retain");
    let new = with_more_memory(&edited(&old, "shop:1", "shop:2"));
    plan(&old, &new, &[])
        .exits(0)
        .says(&["deploys the template's revision with app's live image, GIT_HASH", "Memory", warning])
        .omits(&["shop:2"]);
    plan(&old, &edited(&old, "shop:1", "shop:2"), &[]).exits(0).says(&["Only a kept image is edited"]);
    let retained = edited(&new, "  Task:\n", "  Task:\n    UpdateReplacePolicy: Retain\n");
    plan(&old, &retained, &[]).exits(0).omits(&[warning]);
    plan(SHOP, &with_more_memory(SHOP), &[]).exits(0).omits(&[warning, "live image"]);
}

#[test]
fn the_handlers_refusals_and_remarks_come_before_the_deployment() {
    let old = keeping();
    plan(&old, &edited(&old, "{Name: app", "{Name: web"), &[]).exits(1).says(&["has no container \"app\""]);
    plan(&old, &edited(&old, "!Ref Task", "web"), &[]).exits(1).says(&["exact revision"]);
    plan(&old, SHOP, &[]).exits(0).says(&["ships the template's image for app"]);
    let old = edited(&old, "Custom::EcsService", "Delta::ECS::Service");
    plan(&old, &edited(&old, "ServiceName: web", "ServiceName: web2"), &[]).says(&["refused unless the template has"]);
}

#[tokio::test]
async fn with_a_stack_the_real_image_is_shown_and_checked_and_is_no_drift() {
    let old = edited(&edited(&keeping(), "!Ref Image", &format!("{ECR}/shop:placeholder")), "!ImportValue ", "");
    let world = deployed(&old).await;
    let release = |tag| world.start_pipeline(&world.register(&format!("{ECR}/shop:{tag}")));
    release(2);
    plan_stack(&world, &old).await.exits(0).omits(&["web:2"]);
    plan_stack(&world, &with_more_memory(&old))
        .await
        .exits(0)
        .says(&[&format!("app's live image {ECR}/shop:2 in place of {ECR}/shop:placeholder")]);
    world.control(json!({ "Inventory": { "images": { format!("{ECR}/shop:placeholder"): [] } } }));
    plan_stack(&world, &with_more_memory(&old)).await.exits(1).says(&["wants image shop:2, which is not in ECR"]);
}
