//! A release that cannot start is refused before any write. One that only might not is let through.

use crate::prelude::*;
use ecs_delta_tests::stack::Answer;

const ECR: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";
const FOREIGN_ECR: &str = "210987654321.dkr.ecr.eu-west-1.amazonaws.com";
const SECRET: &str = "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop";
const PARAMETER: &str = "arn:aws:ssm:eu-west-1:123456789012:parameter";
const LOOK_UPS: [&str; 6] = [
    "BatchGetImage",
    "DescribeImages",
    "DescribeLogStreams",
    "DescribeParameters",
    "DescribePullThroughCacheRules",
    "DescribeSecret",
];

fn inventory() -> Value {
    json!({
        "images": {
            format!("{ECR}/shop/web:1.4.0"): [], format!("{ECR}/shop/web:latest"): ["amd64", "arm64"],
            format!("{ECR}/shop/web:arm"): ["arm64"], format!("{FOREIGN_ECR}/base@sha256:0f"): [],
        },
        "cachePrefixes": ["a-mirror", "hub"],
        "secrets": { format!("{SECRET}/db-AbC123"): false, format!("{SECRET}/old-AbC123"): true },
        "parameters": ["us-east-1:/shop/key", "eu-west-1:/shop/far", "eu-west-1:flat"],
        "logGroups": ["us-east-1:/ecs/web", "eu-west-1:/ecs/far"],
    })
}

fn image(uri: String) -> Value {
    json!({ "image": uri })
}

fn secret(value_from: &str) -> Value {
    json!({ "secrets": [{ "name": "KEY", "valueFrom": value_from }] })
}

fn logs(options: Value) -> Value {
    json!({ "logConfiguration": { "logDriver": "awslogs", "options": options } })
}

/// The edit to a new revision, whose containers are `app` changed by each patch.
fn release(world: &World, patches: &[Value]) -> Value {
    let app = json!({ "name": "app", "image": "app", "portMappings": [{ "containerPort": 80 }] });
    let containers: Value = patches.iter().map(|patch| patched(&app, patch)).collect();
    let reply = world.call("RegisterTaskDefinition", json!({ "family": "web", "containerDefinitions": containers }));
    json!({ "TaskDefinition": reply["taskDefinition"]["taskDefinitionArn"] })
}

async fn stocked(form: Form, properties: Value) -> (World, Stack) {
    let (world, stack) = running(form, properties).await;
    world.control(json!({ "Inventory": inventory() }));
    (world, stack)
}

/// Each container with what is said of it.
fn doomed() -> Vec<(Value, String)> {
    let wants = |what: &str, why: &str| format!("container \"app\" wants {what}, which {why}");
    vec![
        (image(format!("{ECR}/shop/web:1.4.O")), wants("image shop/web:1.4.O", "is not in ECR")),
        (image(format!("{ECR}/hubris/web")), wants("image hubris/web:latest", "is not in ECR")),
        (image(format!("{FOREIGN_ECR}/base@sha256:1e")), wants("image base@sha256:1e", "is not in ECR")),
        (image(format!("{ECR}/shop/web:arm")), wants("image shop/web:arm", "is built for arm64 and not for amd64")),
        (secret(&format!("{SECRET}/bd-AbC123:user::")), wants("secret shop/bd-AbC123", "does not exist")),
        (secret(&format!("{SECRET}/old")), wants("secret shop/old", "is scheduled for deletion")),
        (secret("/shop/far"), wants("parameter /shop/far", "does not exist")),
        (secret(&format!("{PARAMETER}/shop/key")), wants("parameter /shop/key", "does not exist")),
        (logs(json!({ "awslogs-group": "/ecs/far" })), wants("the log group in its awslogs-group", "does not exist")),
    ]
}

pub fn sound() -> Vec<Value> {
    vec![
        image(format!("{ECR}/shop/web:1.4.0")),
        image(format!("{ECR}/shop/web")),
        image(format!("{FOREIGN_ECR}/base@sha256:0f")),
        image(format!("{ECR}/hub/library/nginx:1")),
        image("public.ecr.aws/nginx/nginx:0".into()),
        secret(&format!("{SECRET}/db-AbC123:user:AWSCURRENT:")),
        secret(&format!("{SECRET}/db")),
        secret("/shop/key:3"),
        secret("/aws/service/anything"),
        secret(&format!("{PARAMETER}/shop/far")),
        secret(&format!("{PARAMETER}/flat")),
        secret("arn:aws:ssm:us-east-1:210987654321:parameter/shared"),
        logs(json!({ "awslogs-group": "/ecs/far", "awslogs-region": "eu-west-1" })),
        logs(json!({ "awslogs-group": "/ecs/new", "awslogs-create-group": "true" })),
        json!({ "portMappings": [{ "containerPortRange": "70-90" }, { "containerPort": 80 }] }),
    ]
}

/// A revision that makes pre-flight use every look-up.
pub fn using_every_look_up(world: &World) -> Value {
    world.control(json!({ "Inventory": inventory() }));
    let all = sound();
    let uses = [&all[1], &all[6], &all[12]].into_iter().fold(json!({}), |all, next| patched(&all, next));
    release(world, &[uses, patched(&patched(&all[3], &all[7]), &json!({ "name": "side" }))])
}

fn has_looked(answer: &Answer) -> bool {
    answer.apis().iter().any(|api| LOOK_UPS.contains(api))
}

both_forms!(
    async fn a_definite_miss_is_refused_in_seconds_and_its_rollback_writes_nothing(form: Form) {
        for properties in [rolling(), code_deploy()] {
            let (world, mut stack) = stocked(form, properties).await;
            for (container, miss) in doomed() {
                let edit = patched(&release(&world, &[container]), &json!({ "DesiredCount": 2 }));
                let answer = stack.update(edit).await.refused(&[" was not deployed: ", &miss, "Nothing was changed."]);
                assert!(answer.seconds() < 10.0, "{}", answer.seconds());
                stack.roll_back().await.ok().called(&[]);
            }
        }
    }

    async fn what_is_refused_would_have_failed_and_preflight_false_lets_it(form: Form) {
        let (world, mut stack) =
            stocked(form, patched(&rolling(), &json!({ "Rollout": { "Preflight": false } }))).await;
        for (container, _) in doomed() {
            assert!(!has_looked(&stack.update(release(&world, &[container])).await.fails(&["failed 5 times"])));
            stack.roll_back().await.ok();
        }
    }

    async fn every_way_to_name_what_exists_passes(form: Form) {
        let (world, mut stack) = stocked(form, code_deploy()).await;
        for container in sound() {
            stack.update(release(&world, &[container])).await.ok();
        }
        let optional = json!({ "name": "side", "essential": false, "image": format!("{ECR}/gone") });
        stack.update(release(&world, &[json!({}), optional])).await.ok();
    }

    async fn every_miss_is_in_one_message_for_a_create_and_a_replacement_too(form: Form) {
        let (world, mut stack) = stocked(form, code_deploy()).await;
        let containers = [
            json!({ "name": "web", "image": format!("{ECR}/shop/web:0") }),
            patched(&secret("/no"), &json!({ "name": "side" })),
        ];
        let edit = patched(&release(&world, &containers), &json!({ "ServiceName": "web2" }));
        let misses = ["web:2 was not deployed", "shop/web:0", "\"side\" wants parameter /no", "no container \"app\""];
        Stack::new(&world, form, "other").create(patched(&code_deploy(), &edit)).await.refused(&misses);
        stack.update(edit).await.refused(&misses);
    }

    async fn a_port_that_the_load_balancer_wants_has_to_be_mapped(form: Form) {
        let (_, mut stack) = running(form, code_deploy()).await;
        stack.update(json!({ "LoadBalancers": balancer(81) })).await.refused(&["\"app\" has no port 81"]);
    }

    async fn what_the_same_stack_has_only_just_made_is_found(form: Form) {
        let (world, mut stack) = stocked(form, rolling()).await;
        let made = patched(&inventory(), &json!({ "logGroups": ["us-east-1:/ecs/new"] }));
        world.later(3.0, move |world| drop(world.control(json!({ "Inventory": made }))));
        stack.update(release(&world, &[logs(json!({ "awslogs-group": "/ecs/new" }))])).await.ok();
    }

    async fn a_look_up_that_is_denied_throttled_broken_or_slow_lets_the_release_go_ahead(form: Form) {
        for fault in [Fault::Deny, Fault::Throttle, Fault::ServerError, Fault::Hang] {
            let (world, mut stack) = stocked(form, rolling()).await;
            world.inject(move |_, call| if LOOK_UPS.contains(&call.api) { fault } else { Fault::None });
            let answer = stack.update(using_every_look_up(&world)).await.ok();
            let sent = answer.calls.iter().find(|call| call.api == "UpdateService").unwrap();
            assert!(sent.at - answer.began < 5.0, "{fault:?} held the release up");
        }
    }

    async fn an_absent_image_passes_while_it_may_be_a_caches(form: Form) {
        let (world, mut stack) = stocked(form, rolling()).await;
        world.deny(&["DescribePullThroughCacheRules"]);
        stack.update(release(&world, &[image(format!("{ECR}/hub/nginx"))])).await.ok();
    }

    async fn nothing_is_looked_up_for_a_rollback_a_setting_or_a_count_of_zero(form: Form) {
        let (world, mut stack) = stocked(form, rolling()).await;
        assert!(has_looked(&stack.update(json!({ "TaskDefinition": world.register("app:2") })).await.ok()));
        assert!(!has_looked(&stack.roll_back().await.ok()));
        assert!(!has_looked(&stack.update(json!({ "HealthCheckGracePeriodSeconds": 5 })).await.ok()));
        let idle = patched(&release(&world, &[image(format!("{ECR}/later"))]), &json!({ "DesiredCount": 0 }));
        assert!(!has_looked(&stack.update(idle.clone()).await.ok()));
        let other = patched(&patched(&rolling(), &idle), &json!({ "ServiceName": "other" }));
        assert!(!has_looked(&Stack::new(&world, form, "other").create(other).await.ok()));
    }
);
