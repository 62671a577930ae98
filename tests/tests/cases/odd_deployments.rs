//! CodeDeploy describes a deployment in a way that the usual course of one never shows.

use crate::prelude::*;
use crate::witness::{Witness, landed};
use aws_config::{Region, SdkConfig};
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use ecs_delta_handler::aws::{Api, AwsError, Transport};
use ecs_delta_handler::protocol::{self, Invocation};
use ecs_delta_tests::bootstrap::FUNCTION_ARN;
use futures_util::future::BoxFuture;
use std::sync::Arc;

both_forms!(
    async fn a_lost_deployment_that_somebody_stopped_before_it_started_is_a_failure_and_gets_no_successor(form: Form) {
        let (world, mut stack) = running(form, code_deploy()).await;
        let lost = Witness::inject(&world, |world, call| {
            if call.api != "CreateDeployment" {
                return Fault::None;
            }
            world.later(0.01, |world| {
                world.call("StopDeployment", json!({ "deploymentId": world.deployments()[0]["deploymentId"] }));
            });
            Fault::LoseReply
        });
        let answer = stack.update(json!({ "TaskDefinition": world.register("app:2") })).await;
        lost.saw("CreateDeployment");
        let stopped = &world.deployments()[0];
        assert_eq!((stopped["status"].text(), &stopped["startTime"]), ("Stopped", &Value::Null));
        answer.fails(&[stopped["deploymentId"].text()]).called(&["CreateDeployment"]);
        assert_eq!(world.serving(), Some(1));
    }
);

/// The simulator, with a status that CodeDeploy may add one day on every deployment.
struct NewStatus(World);

impl Transport for NewStatus {
    fn send(&self, api: Api, input: &Value) -> BoxFuture<'static, Result<Value, AwsError>> {
        let mut input = input.clone();
        input.as_object_mut().unwrap().retain(|_, member| !member.is_null());
        let mut reply = self.0.sim.call("handler", &api.to_string(), input);
        if let Some(deployment) = reply.as_mut().ok().and_then(|reply| reply.get_mut("deploymentInfo")) {
            deployment["status"] = "Hibernating".into();
        }
        Box::pin(std::future::ready(reply.map_err(|error| AwsError::answered(api, 400, &error.code, &error.message))))
    }
}

#[derive(Debug)]
struct NoNetwork;

impl HttpConnector for NoNetwork {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        panic!("{} bypassed the transport", request.uri())
    }
}

async fn call_with_new_status(world: &World, event: &Value) -> Value {
    let invocation = Invocation {
        config: SdkConfig::builder().region(Region::new(ecs_delta_sim::REGION)).build(),
        http: SharedHttpConnector::new(NoNetwork),
        clock: world.clock,
        function_arn: FUNCTION_ARN.into(),
        deadline: world.now() + 60.0,
    };
    let event = serde_json::value::to_raw_value(event).unwrap();
    protocol::handle_through(&invocation, &event, Some(Arc::new(NewStatus(world.clone())))).await.unwrap()
}

#[test]
fn a_deployment_in_a_status_that_we_do_not_know_fails_the_update_on_time() {
    on_virtual_time(async {
        let (world, mut stack) = running(Form::Registry, code_deploy()).await;
        let edit = json!({ "TaskDefinition": world.register("stuck"), "Rollout": { "TimeoutMinutes": 1 } });
        let (began, mut event) = (world.now(), stack.begin_update(&edit));
        let reply = loop {
            let mut reply = call_with_new_status(&world, &event).await;
            // One minute to deploy, and one to see the deployment stopped.
            assert!(world.now() - began < 125.0, "{}", reply["message"]);
            if reply["status"] != "IN_PROGRESS" {
                break reply;
            }
            event["callbackContext"] = reply["callbackContext"].take();
            sleep(reply["callbackDelaySeconds"].as_f64().unwrap()).await;
        };
        assert_eq!((reply["status"].text(), reply["errorCode"].text()), ("FAILED", "NotStabilized"));
        assert_eq!(landed(&world, "handler", "CreateDeployment").len(), 1);
        assert_eq!(world.deployments()[0]["status"], "Stopped");
    });
}
