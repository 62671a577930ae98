use bytes::Bytes;
use ecs_delta_sim::Lag;
use http::{Request, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::*;

fn ecs(api: &str, input: Value) -> Request<Bytes> {
    Request::post("/")
        .header("x-amz-target", format!("AmazonEC2ContainerServiceV20141113.{api}"))
        .header("authorization", "AWS4-HMAC-SHA256 Credential=HANDLER/20270101/us-east-1/ecs/aws4_request")
        .body(input.to_string().into())
        .unwrap()
}

fn body(response: Response<Bytes>) -> Value {
    serde_json::from_slice(response.body()).unwrap()
}

#[test]
fn a_call_is_logged_under_its_access_key() {
    let account = Account::with(json!({}));
    let before = account.sim.call_count();
    let response = account.sim.handle(ecs("UpdateService", json!({"service": "web", "desiredCount": 3})));
    let call = &account.sim.calls_since(before)[0];
    assert_eq!((call.caller.as_str(), call.write, &call.output), ("HANDLER", true, &body(response)));
}

#[test]
fn an_api_of_another_service_is_unknown() {
    let response = Account::new().sim.handle(ecs("ListApplications", json!({})));
    assert_eq!(response.status(), 400);
    assert_eq!(body(response)["__type"], "UnknownOperationException");
}

#[test]
fn a_stale_read_sees_the_world_as_it_was() {
    let account = Account::with(json!({}));
    account.sim.keep_history();
    let before = account.service();
    account.wait(10);
    account.update(json!({"forceNewDeployment": true}));
    account.wait(35);
    let between_writes = account.service();
    account.wait(20);
    account.update(json!({"desiredCount": 3}));
    for (lag, expected) in [(60.0, &before), (20.0, &between_writes)] {
        let stale = account.sim.handle_stale(ecs("DescribeServices", json!({"services": ["web"]})), lag);
        assert_eq!(&body(stale)["services"][0], expected);
        assert_ne!(&account.service(), expected);
    }
}

#[test]
fn tags_lag_apart_from_the_rest_of_a_service() {
    let tags = |value| json!([{"key": "state", "value": value}]);
    let account = Account::with(json!({"tags": tags("old")}));
    account.sim.keep_history();
    account.wait(100);
    let arn = account.update(json!({"desiredCount": 3}))["serviceArn"].clone();
    account.call("TagResource", json!({"resourceArn": arn, "tags": tags("new")}));
    account.wait(10);
    for (lag, tag, count) in [
        (Lag { tags: 0.0, rest: 0.0 }, "new", 3),
        (Lag { tags: 60.0, rest: 0.0 }, "old", 3),
        (Lag { tags: 0.0, rest: 60.0 }, "new", 2),
        (Lag { tags: 60.0, rest: 60.0 }, "old", 2),
    ] {
        let request = ecs("DescribeServices", json!({"services": ["web"], "include": ["TAGS"]}));
        let service = &body(account.sim.handle_lagging(request, lag))["services"][0];
        assert_eq!((&service["tags"], &service["desiredCount"]), (&tags(tag), &json!(count)), "{lag:?}");
    }
}

#[test]
fn rate_limits_allow_a_burst_and_then_the_refill() {
    let account = Account::new();
    account.control(json!({"RateLimits": true}));
    let admitted = || (0..150).filter(|_| account.sim.handle(ecs("ListServices", json!({}))).status() == 200).count();
    assert_eq!(admitted(), 100);
    account.wait(1);
    assert_eq!(admitted(), 20);
    account.call("ListServices", json!({}));
}

#[test]
fn query_apis_answer_in_xml_and_can_be_denied() {
    let account = Account::new();
    let describe = |name: &str| {
        let response = account
            .sim
            .handle(Request::new(format!("Action=DescribeStacks&Version=2010-05-15&StackName={name}").into()));
        String::from_utf8(response.into_body().into()).unwrap()
    };
    account
        .control(json!({"Stack": {"id": "arn:stack/shop/1", "status": "UPDATE_IN_PROGRESS", "tags": {"team": "a&b"}}}));
    assert!(describe("shop").contains("<Tags><member><Key>team</Key><Value>a&amp;b</Value></member></Tags>"));
    assert!(describe("other").contains("<Code>ValidationError</Code>"));
    account.control(json!({"Deny": {"apis": ["DescribeStacks"]}}));
    assert!(describe("shop").contains("<Code>AccessDenied</Code>"));
}

#[test]
fn a_stack_lists_its_staged_operations_in_order() {
    let account = Account::new();
    let described = |extra| {
        account
            .control(json!({"Stack": merged(json!({"id": "arn:stack/shop/1", "status": "UPDATE_COMPLETE"}), extra)}));
        account.call("DescribeStacks", json!({"StackName": "shop"}))["Stacks"][0].clone()
    };
    assert_eq!(
        described(json!({"operations": [["ROLLBACK", "op-2"], ["UPDATE_STACK", "op-1"]]}))["LastOperations"],
        json!([
            {"OperationType": "ROLLBACK", "OperationId": "op-2"},
            {"OperationType": "UPDATE_STACK", "OperationId": "op-1"},
        ])
    );
    assert_eq!(described(json!({})).get("LastOperations"), None);
}

#[test]
fn log_events_need_a_group_and_a_stream() {
    let account = Account::new();
    let stream = json!({"logGroupName": "g", "logStreamName": "s"});
    let events = merged(stream.clone(), json!({"logEvents": [{"timestamp": 1, "message": "hello"}]}));
    account.refuses("PutLogEvents", events.clone(), "ResourceNotFoundException");
    account.call("CreateLogGroup", json!({"logGroupName": "g"}));
    account.call("CreateLogStream", stream);
    account.call("PutLogEvents", events);
    assert_eq!(account.control(json!({"Logs": {}}))[0]["message"], "hello");
}

#[test]
fn a_mistaken_control_command_is_refused() {
    for command in [
        json!({"Timing": {"strat": 1}}),
        json!({"Timing": {"start": -1}}),
        json!({"Deny": {"apis": ["Nope"]}}),
        json!({"Nope": {}}),
    ] {
        assert!(Account::new().sim.control(command.clone()).is_err(), "{command}");
    }
}

#[tokio::test]
async fn the_server_lists_calls_over_http() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(ecs_delta_sim::serve(Account::new().sim, listener));
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(b"GET /_sim/calls HTTP/1.1\r\nhost: sim\r\nconnection: close\r\n\r\n").await.unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 200") && reply.contains("RegisterTaskDefinition"), "{reply}");
}
