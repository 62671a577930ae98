//! The calls to CloudFormation, Lambda and CloudWatch Logs.
//!
//! Their SDK crates have no JSON codec, so each call names the members that it takes and gives.

use super::clients::{Clients, to_error};
use aws_sdk_cloudformation::types::{Stack, TemplateStage};
use aws_sdk_cloudwatchlogs::types::InputLogEvent;
use aws_sdk_lambda::types::InvocationType;
use aws_smithy_types::date_time::Format;
use ecs_delta_core::aws::{Api, AwsError};
use ecs_delta_core::json::JsonExt;
use serde_json::{Value, json};

pub async fn send(clients: &Clients, api: Api, input: &Value) -> Result<Value, AwsError> {
    let text = |name: &str| input[name].as_str().map(String::from);
    macro_rules! sent {
        ($call:expr) => {
            Box::pin($call.send()).await.map_err(|error| to_error(api, &error))?
        };
    }
    Ok(match api {
        Api::DescribeStacks => {
            let reply = sent!(clients.cloud_formation().describe_stacks().set_stack_name(text("StackName")));
            json!({ "Stacks": each(reply.stacks(), stack) })
        }
        Api::DescribeStackResources => {
            let call = clients.cloud_formation().describe_stack_resources().set_stack_name(text("StackName"));
            let reply = sent!(call.set_physical_resource_id(text("PhysicalResourceId")));
            let resources = each(reply.stack_resources(), |it| {
                json!({
                    "StackId": it.stack_id(), "StackName": it.stack_name(), "ResourceType": it.resource_type(),
                    "LogicalResourceId": it.logical_resource_id(), "PhysicalResourceId": it.physical_resource_id(),
                    "ResourceStatus": it.resource_status().map(|it| it.as_str()),
                })
            });
            json!({ "StackResources": resources })
        }
        Api::GetTemplate => {
            let call = clients.cloud_formation().get_template().set_stack_name(text("StackName"));
            let reply = sent!(call.set_template_stage(text("TemplateStage").as_deref().map(TemplateStage::from)));
            json!({ "TemplateBody": reply.template_body() })
        }
        Api::DescribeChangeSet => {
            let call = clients.cloud_formation().describe_change_set().set_change_set_name(text("ChangeSetName"));
            let reply = sent!(call.set_next_token(text("NextToken")));
            let changes = reply.changes().iter().filter_map(|it| it.resource_change()).map(|it| {
                let (id, policy) = (it.logical_resource_id(), it.policy_action().map(|it| it.as_str()));
                json!({ "ResourceChange": { "LogicalResourceId": id, "PolicyAction": policy } })
            });
            json!({
                "Changes": changes.collect::<Value>(), "NextToken": reply.next_token(),
                "ExecutionStatus": reply.execution_status().map(|it| it.as_str()),
            })
        }
        Api::ListStackResources => {
            let call = clients.cloud_formation().list_stack_resources().set_stack_name(text("StackName"));
            let reply = sent!(call.set_next_token(text("NextToken")));
            let resources = each(reply.stack_resource_summaries(), |it| {
                json!({
                    "LogicalResourceId": it.logical_resource_id(), "PhysicalResourceId": it.physical_resource_id(),
                    "ResourceType": it.resource_type(), "ResourceStatus": it.resource_status().map(|it| it.as_str()),
                })
            });
            json!({ "StackResourceSummaries": resources, "NextToken": reply.next_token() })
        }
        Api::ListExports => {
            let reply = sent!(clients.cloud_formation().list_exports().set_next_token(text("NextToken")));
            let exports = each(reply.exports(), |it| json!({ "Name": it.name(), "Value": it.value() }));
            json!({ "Exports": exports, "NextToken": reply.next_token() })
        }
        Api::Invoke => {
            let call = clients.lambda().invoke().set_function_name(text("FunctionName"));
            sent!(
                call.invocation_type(InvocationType::Event).payload(input["Payload"].to_string().into_bytes().into())
            );
            json!({})
        }
        Api::CreateLogGroup => {
            sent!(clients.logs().create_log_group().set_log_group_name(text("logGroupName")));
            json!({})
        }
        Api::CreateLogStream => {
            let call = clients.logs().create_log_stream().set_log_group_name(text("logGroupName"));
            sent!(call.set_log_stream_name(text("logStreamName")));
            json!({})
        }
        Api::PutLogEvents => {
            let event = |it: &Value| {
                InputLogEvent::builder().timestamp(it["timestamp"].int()).message(it["message"].text()).build()
            };
            let events = input["logEvents"].items().iter().map(event).collect::<Result<_, _>>();
            let events = events.map_err(|error| AwsError::unsendable(api, &error))?;
            let call = clients.logs().put_log_events().set_log_group_name(text("logGroupName"));
            sent!(call.set_log_stream_name(text("logStreamName")).set_log_events(Some(events)));
            json!({})
        }
        _ => unreachable!("{api} is sent elsewhere"),
    })
}

pub fn each<T>(items: &[T], to_json: impl Fn(&T) -> Value) -> Value {
    items.iter().map(to_json).collect()
}

fn stack(stack: &Stack) -> Value {
    json!({
        "StackId": stack.stack_id(),
        "StackName": stack.stack_name(),
        "ParentId": stack.parent_id(),
        "ChangeSetId": stack.change_set_id(),
        "StackStatus": stack.stack_status().map(|status| status.as_str()),
        "LastUpdatedTime": stack.last_updated_time().and_then(|time| time.fmt(Format::DateTime).ok()),
        "LastOperations": each(stack.last_operations(), |it| {
            json!({ "OperationType": it.operation_type().map(|kind| kind.as_str()), "OperationId": it.operation_id() })
        }),
        "Tags": each(stack.tags(), |it| json!({ "Key": it.key(), "Value": it.value() })),
        "Parameters": each(stack.parameters(), |it| json!({
            "ParameterKey": it.parameter_key(), "ParameterValue": it.parameter_value(),
            "ResolvedValue": it.resolved_value(),
        })),
    })
}
