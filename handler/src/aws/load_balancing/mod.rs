//! The calls to Elastic Load Balancing, with the members that each takes and gives.

mod members;

use super::clients::{Clients, to_error};
use ecs_delta_core::aws::{Api, AwsError};
use members::{Member, wire_name};
use serde_json::{Map, Value};

macro_rules! operations {
    ($($api:ident $method:ident($($setter:ident)*) -> ($($output:ident)*);)*) => {
        pub(super) async fn send(clients: &Clients, api: Api, input: &Value) -> Result<Value, AwsError> {
            let given = |setter: &str| match &input[wire_name(setter.trim_start_matches("set_"))] {
                // The wire's own spelling of a list, which the first release's callers used.
                Value::Null if setter == "set_listener_arns" => {
                    input.get("ListenerArns.member.1").map(|arn| vec![arn.clone()]).into()
                }
                member => member.clone(),
            };
            let mut output = Map::new();
            match api {
                $(Api::$api => {
                    let call = clients.load_balancing().$method()
                        $(.$setter(Member::from_json(&given(stringify!($setter)))))*;
                    let _reply = Box::pin(call.send()).await.map_err(|error| to_error(api, &error))?;
                    $(output.extend(_reply.$output.map(|it| (wire_name(stringify!($output)), it.to_json())));)*
                })*
                _ => unreachable!("{api} is no call to Elastic Load Balancing"),
            }
            Ok(output.into())
        }
    };
}

operations! {
    DescribeListeners describe_listeners(set_load_balancer_arn set_listener_arns set_marker) -> (listeners next_marker);
    CreateListener create_listener(set_load_balancer_arn set_port set_protocol set_certificates set_ssl_policy
        set_alpn_policy set_mutual_authentication set_default_actions set_tags) -> (listeners);
    ModifyListener modify_listener(set_listener_arn set_port set_protocol set_certificates set_ssl_policy
        set_alpn_policy set_mutual_authentication set_default_actions) -> (listeners);
    DeleteListener delete_listener(set_listener_arn) -> ();
    DescribeListenerAttributes describe_listener_attributes(set_listener_arn) -> (attributes);
    ModifyListenerAttributes modify_listener_attributes(set_listener_arn set_attributes) -> ();

    DescribeRules describe_rules(set_listener_arn set_rule_arns set_marker) -> (rules next_marker);
    CreateRule create_rule(set_listener_arn set_priority set_conditions set_actions set_transforms set_tags) -> (rules);
    ModifyRule modify_rule(set_rule_arn set_conditions set_actions set_transforms set_reset_transforms) -> (rules);
    SetRulePriorities set_rule_priorities(set_rule_priorities) -> (rules);
    DeleteRule delete_rule(set_rule_arn) -> ();

    DescribeTags describe_tags(set_resource_arns) -> (tag_descriptions);
    AddTags add_tags(set_resource_arns set_tags) -> ();
    RemoveTags remove_tags(set_resource_arns set_tag_keys) -> ();
}
