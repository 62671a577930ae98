//! Between JSON and the types of Elastic Load Balancing's SDK, which has no codec. Each member is named once.

use aws_sdk_elasticloadbalancingv2::types::*;
use serde_json::{Map, Value};
use std::collections::HashMap;

pub trait Member: Sized {
    /// None for what is absent, or of another type.
    fn from_json(value: &Value) -> Option<Self>;
    fn to_json(&self) -> Value;
}

impl<T: Member> Member for Vec<T> {
    fn from_json(value: &Value) -> Option<Self> {
        value.as_array()?.iter().map(T::from_json).collect()
    }

    fn to_json(&self) -> Value {
        self.iter().map(T::to_json).collect()
    }
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Member for $type {
            fn from_json(value: &Value) -> Option<Self> {
                serde_json::from_value(value.clone()).ok()
            }

            fn to_json(&self) -> Value {
                serde_json::json!(self)
            }
        }
    )*};
}

macro_rules! enums {
    ($($type:ty),*) => {$(
        impl Member for $type {
            fn from_json(value: &Value) -> Option<Self> {
                value.as_str().map(Self::from)
            }

            fn to_json(&self) -> Value {
                self.as_str().into()
            }
        }
    )*};
}

/// `TargetGroupArn` from `target_group_arn`.
pub fn wire_name(field: &str) -> String {
    let words = field.trim_start_matches("r#").split('_');
    words.flat_map(|word| word.split_at_checked(1)).map(|(first, rest)| first.to_uppercase() + rest).collect()
}

macro_rules! structures {
    ($($type:ty: $($field:ident)*;)*) => {$(
        impl Member for $type {
            fn from_json(value: &Value) -> Option<Self> {
                let mut built = value.as_object().map(|_| Self::builder().build())?;
                $(built.$field = Member::from_json(&value[wire_name(stringify!($field))]);)*
                Some(built)
            }

            fn to_json(&self) -> Value {
                let mut members = Map::new();
                $(members.extend(self.$field.as_ref().map(|it| (wire_name(stringify!($field)), it.to_json())));)*
                members.into()
            }
        }
    )*};
}

plain!(String, bool, i32, i64, HashMap<String, String>);

enums!(
    ActionTypeEnum,
    AdvertiseTrustStoreCaNamesEnum,
    AuthenticateCognitoActionConditionalBehaviorEnum,
    AuthenticateOidcActionConditionalBehaviorEnum,
    ClientCertificateIdentityFilterAction,
    ClientCertificateIdentityFilterField,
    ClientCertificateIdentityFilterMatchType,
    JwtValidationActionAdditionalClaimFormatEnum,
    ProtocolEnum,
    RedirectActionStatusCodeEnum,
    SourceIpAddressTypeEnum,
    TransformTypeEnum
);

structures! {
    Listener: listener_arn load_balancer_arn port protocol certificates ssl_policy default_actions alpn_policy
        mutual_authentication;
    Certificate: certificate_arn;
    MutualAuthenticationAttributes: mode trust_store_arn ignore_client_certificate_expiry
        advertise_trust_store_ca_names client_certificate_identity_filters;
    ClientCertificateIdentityFilter: field action match_type value;
    ListenerAttribute: key value;

    Action: r#type order target_group_arn forward_config redirect_config fixed_response_config
        authenticate_oidc_config authenticate_cognito_config jwt_validation_config;
    ForwardActionConfig: target_groups target_group_stickiness_config;
    TargetGroupTuple: target_group_arn weight;
    TargetGroupStickinessConfig: enabled duration_seconds;
    RedirectActionConfig: protocol port host path query status_code;
    FixedResponseActionConfig: message_body status_code content_type;
    AuthenticateOidcActionConfig: issuer authorization_endpoint token_endpoint user_info_endpoint client_id
        client_secret use_existing_client_secret session_cookie_name scope session_timeout
        authentication_request_extra_params on_unauthenticated_request;
    AuthenticateCognitoActionConfig: user_pool_arn user_pool_client_id user_pool_domain session_cookie_name scope
        session_timeout authentication_request_extra_params on_unauthenticated_request;
    JwtValidationActionConfig: jwks_endpoint issuer additional_claims;
    JwtValidationActionAdditionalClaim: format name values;

    Rule: rule_arn priority conditions actions is_default transforms;
    RulePriorityPair: rule_arn priority;
    RuleCondition: field values regex_values host_header_config path_pattern_config http_header_config
        query_string_config http_request_method_config source_ip_config;
    HostHeaderConditionConfig: values regex_values;
    PathPatternConditionConfig: values regex_values;
    HttpHeaderConditionConfig: http_header_name values regex_values;
    QueryStringConditionConfig: values;
    QueryStringKeyValuePair: key value;
    HttpRequestMethodConditionConfig: values;
    SourceIpConditionConfig: values ip_address_type;
    RuleTransform: r#type host_header_rewrite_config url_rewrite_config;
    HostHeaderRewriteConfig: rewrites;
    UrlRewriteConfig: rewrites;
    RewriteConfig: regex replace;

    TagDescription: resource_arn tags;
    Tag: key value;
}
