//! Pre-flight's look-ups, each in the Region that its input names. As in `typed`, each call names its members.

use super::clients::{Clients, to_error};
use super::typed::each;
use aws_config::Region;
use aws_sdk_ecr::types::ImageIdentifier;
use aws_sdk_ssm::types::ParameterStringFilter;
use ecs_delta_core::aws::{Api, AwsError};
use ecs_delta_core::json::JsonExt;
use serde_json::{Value, json};

pub async fn send(clients: &Clients, api: Api, input: &Value) -> Result<Value, AwsError> {
    let (text, region) = (|name: &str| owned(&input[name]), Region::new(input["region"].text().to_owned()));
    macro_rules! sent {
        ($sdk:ident, $call:expr) => {{
            let call = $call.customize().config_override($sdk::Config::builder().region(region));
            Box::pin(call.send()).await.map_err(|error| to_error(api, &error))?
        }};
    }
    let id = &input["imageIds"][0];
    let image = || {
        ImageIdentifier::builder()
            .set_image_tag(owned(&id["imageTag"]))
            .set_image_digest(owned(&id["imageDigest"]))
            .build()
    };
    Ok(match api {
        Api::DescribeImages => {
            let call = clients.ecr().describe_images().set_registry_id(text("registryId"));
            let reply = sent!(aws_sdk_ecr, call.set_repository_name(text("repositoryName")).image_ids(image()));
            let details = each(
                reply.image_details(),
                |it| json!({ "imageManifestMediaType": it.image_manifest_media_type(), "imageDigest": it.image_digest() }),
            );
            json!({ "imageDetails": details })
        }
        Api::BatchGetImage => {
            let call = clients.ecr().batch_get_image().set_registry_id(text("registryId")).image_ids(image());
            let call = call.set_accepted_media_types(all_owned(&input["acceptedMediaTypes"]));
            let reply = sent!(aws_sdk_ecr, call.set_repository_name(text("repositoryName")));
            json!({ "images": each(reply.images(), |it| json!({ "imageManifest": it.image_manifest() })) })
        }
        Api::DescribePullThroughCacheRules => {
            let call = clients.ecr().describe_pull_through_cache_rules().set_registry_id(text("registryId"));
            let reply = sent!(aws_sdk_ecr, call.set_next_token(text("nextToken")));
            let rules = each(
                reply.pull_through_cache_rules(),
                |it| json!({ "ecrRepositoryPrefix": it.ecr_repository_prefix() }),
            );
            json!({ "pullThroughCacheRules": rules, "nextToken": reply.next_token() })
        }
        Api::DescribeSecret => {
            let call = clients.secrets_manager().describe_secret().set_secret_id(text("SecretId"));
            json!({ "DeletedDate": sent!(aws_sdk_secretsmanager, call).deleted_date().map(|date| date.secs()) })
        }
        Api::DescribeParameters => {
            let given = &input["ParameterFilters"][0];
            let filter =
                ParameterStringFilter::builder().set_key(owned(&given["Key"])).set_option(owned(&given["Option"]));
            let filter = filter.set_values(all_owned(&given["Values"])).build();
            let filter = filter.map_err(|error| AwsError::unsendable(api, &error))?;
            let call = clients.ssm().describe_parameters().parameter_filters(filter).set_next_token(text("NextToken"));
            let reply = sent!(aws_sdk_ssm, call.max_results(input["MaxResults"].int() as i32));
            let parameters = each(reply.parameters(), |it| json!({ "Name": it.name() }));
            json!({ "Parameters": parameters, "NextToken": reply.next_token() })
        }
        Api::DescribeLogStreams => {
            let call = clients.logs().describe_log_streams().set_log_group_name(text("logGroupName"));
            sent!(aws_sdk_cloudwatchlogs, call.limit(input["limit"].int() as i32));
            json!({})
        }
        _ => unreachable!("{api} takes no Region"),
    })
}

fn owned(text: &Value) -> Option<String> {
    text.as_str().map(String::from)
}

fn all_owned(texts: &Value) -> Option<Vec<String>> {
    texts.items().iter().map(owned).collect()
}
