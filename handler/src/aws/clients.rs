//! The SDK clients of one invocation, each made when it is first used.

use aws_config::SdkConfig;
use aws_sdk_ecs::error::{ProvideErrorMetadata, SdkError};
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use ecs_delta_core::aws::{Api, AwsError};
use std::sync::OnceLock;

macro_rules! clients {
    ($($name:ident: $sdk:ident,)*) => {
        pub struct Clients {
            pub config: SdkConfig,
            $($name: OnceLock<$sdk::Client>,)*
        }

        impl Clients {
            pub fn new(config: SdkConfig) -> Self {
                Self { config, $($name: OnceLock::new(),)* }
            }

            $(pub fn $name(&self) -> &$sdk::Client {
                self.$name.get_or_init(|| $sdk::Client::new(&self.config))
            })*
        }
    };
}

clients! {
    ecs: aws_sdk_ecs,
    code_deploy: aws_sdk_codedeploy,
    cloud_formation: aws_sdk_cloudformation,
    load_balancing: aws_sdk_elasticloadbalancingv2,
    lambda: aws_sdk_lambda,
    logs: aws_sdk_cloudwatchlogs,
    ecr: aws_sdk_ecr,
    secrets_manager: aws_sdk_secretsmanager,
    ssm: aws_sdk_ssm,
}

pub fn to_error<E>(api: Api, error: &SdkError<E, HttpResponse>) -> AwsError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match (error, error.raw_response().map(|response| response.status())) {
        (SdkError::ServiceError(_), Some(status)) if !status.is_success() => AwsError::answered(
            api,
            status.as_u16(),
            error.code().unwrap_or_default(),
            error.message().unwrap_or_default(),
        ),
        (SdkError::ConstructionFailure(_), _) => AwsError::unsendable(api, error),
        // A refusal with an unreadable body is still a refusal.
        (_, Some(status)) if status.is_client_error() => AwsError::answered(api, status.as_u16(), "", ""),
        _ => AwsError::unanswered(api, error),
    }
}
