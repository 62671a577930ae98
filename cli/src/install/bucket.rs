//! The bucket that holds the zips.

use super::bundle::Bundle;
use crate::account::{Connection, failure};
use anyhow::{Context, Result, ensure};
use aws_config::timeout::TimeoutConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::types::CreateBucketConfiguration;
use std::time::Duration;

/// The handler's ten seconds a call are too few for 5 MB on a slow line.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Bucket {
    pub name: String,
    pub account: String,
    pub region: String,
    /// Anybody can guess the default name and take it, so that bucket has to be the account's own.
    required_owner: Option<String>,
    client: Client,
}

impl Bucket {
    pub async fn of_account(connection: &Connection, given: Option<&str>) -> Result<Self> {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        ensure!(given.is_none_or(is_name), "--bucket takes a bucket's name, not an address or an ARN");
        let caller = aws_sdk_sts::Client::new(&connection.config).get_caller_identity().send().await;
        let account = caller.map_err(failure).context("cannot sign in to AWS")?.account.unwrap_or_default();
        let region = connection.aws.region().to_owned();
        let timeouts = TimeoutConfig::builder().operation_timeout(UPLOAD_TIMEOUT).build();
        Ok(Self {
            name: given.map_or_else(|| format!("ecs-delta-{account}-{region}"), String::from),
            required_owner: given.is_none().then(|| account.clone()),
            client: Client::new(&connection.config.to_builder().timeout_config(timeouts).build()),
            account,
            region,
        })
    }

    /// Only the default bucket is ever created.
    pub async fn is_missing(&self) -> Result<bool> {
        let Some(owner) = &self.required_owner else { return Ok(false) };
        match self.client.head_bucket().bucket(&self.name).expected_bucket_owner(owner).send().await {
            Ok(_) => Ok(false),
            Err(error) if error.as_service_error().is_some_and(|it| it.is_not_found()) => Ok(true),
            Err(error) => Err(failure(error)).with_context(|| {
                format!("cannot use the bucket {}, which may be another account's; --bucket names another", self.name)
            }),
        }
    }

    pub async fn create(&self) -> Result<()> {
        // S3 refuses to be told its default Region.
        let place = (self.region != "us-east-1")
            .then(|| CreateBucketConfiguration::builder().location_constraint(self.region.as_str().into()).build());
        let call = self.client.create_bucket().bucket(&self.name).set_create_bucket_configuration(place);
        let context = || format!("cannot create the bucket {}; --bucket names one that exists", self.name);
        call.send().await.map(drop).map_err(failure).with_context(context)
    }

    pub async fn upload(&self, bundle: &Bundle) -> Result<()> {
        for zip in &bundle.zips {
            let call = self.client.put_object().bucket(&self.name).key(&zip.key).body(zip.content.clone().into());
            let reply = call.set_expected_bucket_owner(self.required_owner.clone()).send().await;
            reply.map_err(failure).with_context(|| format!("cannot upload s3://{}/{}", self.name, zip.key))?;
        }
        Ok(())
    }
}
