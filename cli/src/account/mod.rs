//! Read-only access to the user's AWS account.

pub mod change_set;
mod stack;

use crate::terminal::quoted;
use anyhow::{Error, Result, anyhow, ensure};
use aws_config::retry::RetryConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use ecs_delta_handler::aws::{self, Aws, AwsError};
use ecs_delta_handler::clock::{Clock, sleep};
use ecs_delta_handler::live::Live;
use ecs_delta_handler::log::Log;
use ecs_delta_handler::observe;
pub use stack::{Stack, all_pages, pairs, resources_of};
use std::sync::Arc;

#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "AWS")]
pub struct Account {
    /// The AWS Region [default: as for the AWS CLI]
    #[arg(long)]
    pub region: Option<String>,
    /// The profile in your AWS configuration [default: as for the AWS CLI]
    #[arg(long)]
    pub profile: Option<String>,
}

pub struct Connection {
    pub aws: Aws,
    /// For the calls that only the command line makes, whose code stays out of the handler.
    pub config: SdkConfig,
    /// See [`Account::flags`].
    pub flags: String,
}

impl Account {
    /// These options again, each after a space, for a command that is printed.
    pub fn flags(&self) -> String {
        let flags = [("--region", &self.region), ("--profile", &self.profile)];
        flags.iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", quoted(value.as_ref()?)))).collect()
    }

    pub async fn connect(&self) -> Result<Connection> {
        let http = aws::http::connector();
        let mut loader = aws::config_loader(&http);
        if let Some(profile) = &self.profile {
            loader = loader.profile_name(profile);
        }
        if let Some(region) = &self.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let config = loader.load().await;
        let aws = Aws::new(config.clone(), http, Arc::new(Log::new(Clock::system(), "", "")));
        ensure!(!aws.region().is_empty(), "no AWS Region is configured; pass --region or set AWS_REGION");
        Ok(Connection {
            aws,
            config: config.into_builder().retry_config(RetryConfig::standard()).build(),
            flags: self.flags(),
        })
    }
}

impl Connection {
    /// What Parameter Store holds under a key, if that can be read. Nothing is decrypted.
    pub async fn stored(&self, key: &str) -> Option<String> {
        aws_sdk_ssm::Client::new(&self.config).get_parameter().name(key).send().await.ok()?.parameter?.value
    }
}

/// The service, unless it is gone. Brief trouble is sat out.
pub async fn service(aws: &Aws, cluster: &str, name: &str) -> Result<Option<Live>, AwsError> {
    for pause in [0.2, 1.0, 3.0] {
        match observe::service(aws, cluster, name).await {
            Err(error) if error.is_transient() => sleep(pause).await,
            result => return result,
        }
    }
    observe::service(aws, cluster, name).await
}

/// An SDK error, in AWS's own words where it answered.
pub fn failure(error: impl ProvideErrorMetadata + std::error::Error + Send + Sync + 'static) -> Error {
    match error.code().zip(error.message()) {
        Some((code, message)) => anyhow!("{code}: {message}"),
        None => error.into(),
    }
}
