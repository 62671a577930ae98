//! The real `bootstrap` process, over real sockets.

use crate::prelude::*;
use ecs_delta_tests::generate;
use ecs_delta_tests::server::Tls;
use ecs_delta_tests::stack::{FORMS, LOG_GROUP, URL_SIGNATURE};
use ecs_delta_tests::world::SECRET_KEY;

async fn instant_world(tls: Option<Tls>) -> World {
    let world = World::on_loopback(tls).await.with_shop();
    world.control(json!({ "Timing": { "start": 0, "healthy": 0, "drain": 0, "hook": 0, "settle": 0 } }));
    world
}

fn trusting(name: &str, tls: &Tls) -> Vec<(&'static str, String)> {
    let path = format!("{}/{name}.pem", env!("CARGO_TARGET_TMPDIR"));
    std::fs::write(&path, &tls.authority_pem).unwrap();
    vec![("SSL_CERT_FILE", path)]
}

#[tokio::test]
async fn the_answer_goes_over_tls_and_is_retried() {
    let tls = Tls::generate();
    let world = instant_world(Some(tls.clone())).await;
    world.start_bootstrap(trusting("trusted", &tls)).await;
    let mut refusals = 0..2;
    world.inject(
        move |_, call| if call.api == "Answer" && refusals.next().is_some() { Fault::ServerError } else { Fault::None },
    );
    Stack::new(&world, Form::Custom, "shop").create(rolling()).await.ok();
    assert_eq!(world.state().apis[""].iter().filter(|api| *api == "Answer").count(), 3);
}

#[tokio::test]
async fn a_denial_is_sat_out_only_for_as_long_as_new_policies_are_said_to_take() {
    for (delay, denied_for, succeeds) in [(Some("60"), 3.0, true), (None, 600.0, false), (Some("1"), 600.0, false)] {
        let world = instant_world(None).await;
        world.start_bootstrap(delay.map(|it| ("ECS_DELTA_IAM_DELAY", it.into())).into_iter().collect()).await;
        world.deny(&["CreateService"]);
        world.later(denied_for, |world| world.deny(&[]));
        let answer = Stack::new(&world, Form::Custom, "shop").create(rolling()).await;
        assert!(answer.seconds() < 30.0);
        drop(if succeeds { answer.ok() } else { answer.fails(&["CreateService", "AccessDenied"]) });
    }
}

#[tokio::test]
async fn a_server_that_the_system_does_not_trust_gets_no_request() {
    let world = instant_world(Some(Tls::generate())).await;
    world.start_bootstrap(trusting("stranger", &Tls::generate())).await;
    let mut stack = Stack::new(&world, Form::Registry, "shop");
    stack.properties = rolling();
    let reply = world.invoke(&stack.event("Create", &Value::Null, false)).await.unwrap();
    assert!(reply["status"] == "FAILED" && reply["message"].text().contains("certificate"), "{reply}");
    assert!(world.state().apis.is_empty());
}

#[tokio::test]
async fn logs_name_the_stack_resource_and_deployment_and_no_secret_gets_out() {
    for form in FORMS {
        let world = instant_world(None).await;
        let process =
            world.start_bootstrap(vec![("RUST_LOG", "trace".into()), ("AWS_LAMBDA_LOG_LEVEL", "TRACE".into())]).await;
        let mut stack = Stack::new(&world, form, "shop");
        stack.logging = true;
        let connect = |patch| json!({ "ServiceConnectConfiguration": patched(&generate::service_connect(), &patch) });
        let answers = [
            stack.create(patched(&rolling(), &connect(json!({})))).await.ok(),
            stack.update(connect(json!({ "Namespace": "other.local" }))).await.ok(),
            // ECS quotes the bad value back, and here it is also a log option's.
            stack.update(json!({ "TaskDefinition": "log-driver-token-42:1" })).await.fails(&[]),
            stack
                .update(connect(json!({ "LogConfiguration": { "Options": "log-driver-token-42" } })))
                .await
                .fails(&["Options"]),
            stack
                .update(json!({
                    "ServiceConnectConfiguration": r#"{"LogConfiguration":{"Options":{"a":"log-driver-token-42"}}}"#,
                }))
                .await
                .fails(&["ServiceConnectConfiguration: expected an object"]),
        ];
        sleep(0.1).await;
        let delivered = world.control(json!({ "Logs": {} })).to_string();
        let mut public = vec![process.output(), delivered.clone(), world.service()["tags"].to_string()];
        for answer in &answers {
            public.push(answer.message.clone());
            public.extend(
                answer.progress.iter().map(|reply| format!("{} {}", reply["callbackContext"], reply["message"])),
            );
        }
        for secret in [SECRET_KEY, "session-token", URL_SIGNATURE, "log-driver-token-42"] {
            assert_eq!(public.iter().find(|text| text.contains(secret)), None, "{secret} got out");
        }

        let lines: Vec<Value> =
            process.output().lines().map(|line| serde_json::from_str(line).expect("every line is JSON")).collect();
        assert!(lines.iter().all(|line| line["stack"] == "shop" && line["logicalId"] == "Service"));
        assert!(lines.iter().any(|line| line["event"] == "write" && line["api"] == "UpdateService"));
        assert!(lines.iter().any(|line| line["event"] == "decision" && line["deploymentId"] == world.primary()["id"]));
        assert_eq!(
            delivered.contains(LOG_GROUP) && delivered.contains("UpdateService"),
            form == Form::Registry,
            "{delivered}"
        );
    }
}
