//! Drives the ECS and CodeDeploy SDKs with JSON, through their own schema-based codec.
//!
//! This is the reason that the smithy crates are pinned.
//! The codec skips members that it does not know, so properties are validated before they get here.

use super::clients::{Clients, to_error};
use aws_smithy_json::codec::JsonCodec;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    AfterDeserializationInterceptorContextRef, BeforeSerializationInterceptorContextMut,
    BeforeTransmitInterceptorContextMut, Input,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_schema::codec::Codec;
use aws_smithy_schema::serde::{SerializableStruct, ShapeSerializer};
use aws_smithy_types::config_bag::ConfigBag;
use ecs_delta_core::aws::{Api, AwsError};
use serde_json::Value;
use std::sync::{Arc, Mutex, OnceLock};

/// The clients take their input field by field; this swaps in a whole one.
#[derive(Debug)]
struct WholeInput(Mutex<Option<Input>>);

impl Intercept for WholeInput {
    fn name(&self) -> &'static str {
        "WholeInput"
    }

    fn modify_before_serialization(
        &self,
        context: &mut BeforeSerializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        *context.input_mut() =
            self.0.lock().ok().and_then(|mut input| input.take()).ok_or("the input was used twice")?;
        Ok(())
    }
}

/// ECS has a gateway connector's `deregistrationDelay`, but this SDK release does not. So the calls
/// that carry connectors send our JSON, and return AWS's, as it is. So do those that copy a task
/// definition, which must keep the members that AWS adds after this release.
#[derive(Clone, Debug, Default)]
struct Verbatim {
    request: Option<String>,
    reply: Arc<OnceLock<Value>>,
}

impl Verbatim {
    fn if_needed(api: Api, input: &Value) -> Self {
        let whole = [Api::DescribeServiceRevisions, Api::DescribeTaskDefinition, Api::RegisterTaskDefinition];
        let needed = whole.contains(&api) || input.get("gatewayConnectors").is_some();
        Self { request: needed.then(|| input.to_string()), ..Self::default() }
    }
}

impl Intercept for Verbatim {
    fn name(&self) -> &'static str {
        "Verbatim"
    }

    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(body) = &self.request {
            context.request_mut().headers_mut().insert("content-length", body.len().to_string());
            *context.request_mut().body_mut() = body.as_str().into();
        }
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response().body().bytes().filter(|_| self.request.is_some());
        if let Some(reply) = body.and_then(|body| serde_json::from_slice(body).ok()) {
            self.reply.get_or_init(|| reply);
        }
        Ok(())
    }
}

fn to_json(api: Api, output: &dyn SerializableStruct) -> Result<Value, AwsError> {
    let mut serializer = JsonCodec::default().create_serializer();
    serializer.write_struct(output.schema(), output).map_err(|error| AwsError::unanswered(api, &error))?;
    serde_json::from_slice(&serializer.finish()).map_err(|error| AwsError::unanswered(api, &error))
}

macro_rules! operations {
    ($($client:ident, $sdk:ident: { $($api:ident $method:ident $input:ident,)* })*) => {
        pub(super) async fn send(clients: &Clients, api: Api, input: &Value) -> Result<Value, AwsError> {
            let (codec, json, verbatim) = (JsonCodec::default(), input.to_string(), Verbatim::if_needed(api, input));
            match api {
                $($(Api::$api => {
                    let mut reader = codec.create_deserializer(json.as_bytes());
                    let input = $sdk::operation::$method::$input::deserialize(&mut reader);
                    let input = input.map_err(|error| AwsError::unsendable(api, &error))?;
                    let input = WholeInput(Mutex::new(Some(Input::erase(input))));
                    let call = clients.$client().$method().customize().interceptor(input).interceptor(verbatim.clone());
                    let output = Box::pin(call.send()).await.map_err(|error| to_error(api, &error))?;
                    verbatim.reply.get().cloned().map_or_else(|| to_json(api, &output), Ok)
                })*)*
                _ => unreachable!("{api} is no call to ECS or CodeDeploy"),
            }
        }
    };
}

operations! {
    ecs, aws_sdk_ecs: {
        CreateService create_service CreateServiceInput,
        UpdateService update_service UpdateServiceInput,
        DeleteService delete_service DeleteServiceInput,
        DescribeServices describe_services DescribeServicesInput,
        ListServices list_services ListServicesInput,
        ListClusters list_clusters ListClustersInput,
        TagResource tag_resource TagResourceInput,
        UntagResource untag_resource UntagResourceInput,
        ListServiceDeployments list_service_deployments ListServiceDeploymentsInput,
        DescribeServiceDeployments describe_service_deployments DescribeServiceDeploymentsInput,
        StopServiceDeployment stop_service_deployment StopServiceDeploymentInput,
        DescribeServiceRevisions describe_service_revisions DescribeServiceRevisionsInput,
        DescribeTaskDefinition describe_task_definition DescribeTaskDefinitionInput,
        RegisterTaskDefinition register_task_definition RegisterTaskDefinitionInput,
        DeregisterTaskDefinition deregister_task_definition DeregisterTaskDefinitionInput,
        ListTaskDefinitions list_task_definitions ListTaskDefinitionsInput,
        ListTasks list_tasks ListTasksInput,
        DescribeTasks describe_tasks DescribeTasksInput,
    }
    code_deploy, aws_sdk_codedeploy: {
        CreateDeployment create_deployment CreateDeploymentInput,
        GetDeployment get_deployment GetDeploymentInput,
        GetDeploymentTarget get_deployment_target GetDeploymentTargetInput,
        GetDeploymentGroup get_deployment_group GetDeploymentGroupInput,
        GetDeploymentConfig get_deployment_config GetDeploymentConfigInput,
        ListDeployments list_deployments ListDeploymentsInput,
        StopDeployment stop_deployment StopDeploymentInput,
        ContinueDeployment continue_deployment ContinueDeploymentInput,
        ListApplications list_applications ListApplicationsInput,
        BatchGetApplications batch_get_applications BatchGetApplicationsInput,
        ListDeploymentGroups list_deployment_groups ListDeploymentGroupsInput,
        BatchGetDeploymentGroups batch_get_deployment_groups BatchGetDeploymentGroupsInput,
    }
}
