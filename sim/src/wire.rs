//! The two protocols: awsJson1.1, and query requests with XML replies.

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use serde_json::{Value, json};

use crate::api::{self, Api};
use crate::error::{ApiError, Result};
use crate::query;

const JSON: &str = "application/x-amz-json-1.1";
const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

pub fn caller(request: &Request<Bytes>) -> String {
    credential_part(request, 0).unwrap_or("anonymous").into()
}

/// A signature's credential is `key/date/region/service/aws4_request`.
fn credential_part(request: &Request<Bytes>, position: usize) -> Option<&str> {
    header(request, AUTHORIZATION.as_str())?.split_once("Credential=")?.1.split('/').nth(position)
}

/// The API and its input, or the reply that refuses the request.
pub fn decode(request: &Request<Bytes>) -> std::result::Result<(&'static Api, Value), Box<Response<Bytes>>> {
    if let Some(target) = header(request, "x-amz-target") {
        let (api, mut input) = decode_json(target, request.body()).map_err(|error| Box::new(json_reply(Err(error))))?;
        if let Some(members) = input.as_object_mut().filter(|_| api.is_regional()) {
            members.insert("region".into(), credential_part(request, 2).into());
        }
        Ok((api, input))
    } else if header(request, "smithy-protocol").is_some() {
        let error = ApiError::new("UnknownOperationException", "The simulator speaks awsJson1.1, not CBOR.");
        Err(Box::new(json_reply(Err(error))))
    } else {
        decode_query(request).map_err(|error| Box::new(xml_error(&error)))
    }
}

pub fn encode(api: &Api, result: Result<Value>) -> Response<Bytes> {
    match result {
        result if !api.is_query() => json_reply(result),
        Err(error) => xml_error(&error),
        Ok(output) => {
            let body = json!({format!("{}Response", api.name): {
                format!("{}Result", api.name): output, "ResponseMetadata": {"RequestId": REQUEST_ID},
            }});
            reply(StatusCode::OK, "text/xml", xml(&body))
        }
    }
}

pub fn json_reply(result: Result<Value>) -> Response<Bytes> {
    match result {
        Ok(output) => reply(StatusCode::OK, JSON, output.to_string()),
        Err(error) => {
            let body = json!({"__type": error.code, "message": error.message});
            reply(StatusCode::BAD_REQUEST, JSON, body.to_string())
        }
    }
}

pub fn parse_json(body: &[u8]) -> Result<Value> {
    serde_json::from_slice(body).map_err(|error| ApiError::new("SerializationException", error.to_string()))
}

fn header<'a>(request: &'a Request<Bytes>, name: &str) -> Option<&'a str> {
    request.headers().get(name)?.to_str().ok()
}

fn decode_json(target: &str, body: &[u8]) -> Result<(&'static Api, Value)> {
    let (service, name) = match target.split_once('.') {
        Some(("AmazonEC2ContainerServiceV20141113", name)) => ("ecs", name),
        Some(("CodeDeploy_20141006", name)) => ("codedeploy", name),
        Some(("AmazonEC2ContainerRegistry_V20150921", name)) => ("ecr", name),
        Some(("secretsmanager", name)) => ("secretsmanager", name),
        Some(("AmazonSSM", name)) => ("ssm", name),
        Some(("Logs_20140328", name)) => ("logs", name),
        _ => return Err(api::unknown(target)),
    };
    let api = api::find(name)?;
    if api.service != service {
        return Err(api::unknown(target));
    }
    Ok((api, if body.is_empty() { json!({}) } else { parse_json(body)? }))
}

fn decode_query(request: &Request<Bytes>) -> Result<(&'static Api, Value)> {
    let query = request.uri().query().unwrap_or_default().as_bytes();
    let mut action = String::new();
    let mut input = json!({});
    for (key, value) in form_urlencoded::parse(query).chain(form_urlencoded::parse(request.body())) {
        if key == "Action" {
            action = value.into_owned();
        } else if key != "Version" {
            query::insert(&mut input, &key, &value);
        }
    }
    match api::find(&action) {
        Ok(api) if api.is_query() => Ok((api, query::with_maps(input))),
        _ => Err(ApiError::new("InvalidAction", api::unknown(&action).message)),
    }
}

fn xml_error(error: &ApiError) -> Response<Bytes> {
    let status = if error.code == "AccessDenied" { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST };
    let body = json!({"ErrorResponse": {
        "Error": {"Type": "Sender", "Code": error.code, "Message": error.message}, "RequestId": REQUEST_ID,
    }});
    reply(status, "text/xml", xml(&body))
}

fn xml(value: &Value) -> String {
    let element = |name: &str, content: &Value| format!("<{name}>{}</{name}>", xml(content));
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        Value::Array(items) => items.iter().map(|item| element("member", item)).collect(),
        Value::Object(members) => {
            // The SDKs expect an operation's result before the response metadata.
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| *name == "ResponseMetadata");
            let entry = |(key, value): (&String, &Value)| element("entry", &json!({"key": key, "value": value}));
            let member = |(name, member): (&String, &Value)| match member.as_object().filter(|_| name == query::MAP) {
                Some(map) => format!("<{name}>{}</{name}>", map.iter().map(entry).collect::<String>()),
                None => element(name, member),
            };
            members.into_iter().map(member).collect()
        }
        scalar => scalar.to_string(),
    }
}

fn reply(status: StatusCode, content_type: &'static str, body: String) -> Response<Bytes> {
    let mut response = Response::new(Bytes::from(body));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert("x-amzn-requestid", HeaderValue::from_static(REQUEST_ID));
    response
}
