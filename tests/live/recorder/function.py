"""The recorder's Lambda function. It manages nothing: `Behaviour` says how it answers."""

import hashlib
import json
import time
import urllib.request
import uuid
from pathlib import Path
from typing import Any

import boto3

Json = dict[str, Any]

# Fields are chosen by name, so that neither credentials nor the response URL can be recorded.
MODES = ("driftable", "snapshotRequested", "features", "updatePolicy", "creationPolicy")
TAGS = ("stackTags", "previousStackTags", "systemTags", "previousSystemTags")


def handle(event: Json, _context: object) -> Json | None:
    if "RequestType" in event:
        serve_custom(event)
        return None
    return serve_registry(event)


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()[:8]


def record(session: Any, stack_id: str | None, token: str, request: Json) -> None:
    # A registry type has no environment of its own.
    bucket = Path(__file__).with_name("bucket.txt").read_text()
    stack = stack_id.split("/")[1] if stack_id else "no-stack"
    body = request | {"stack": stack, "at": time.time(), "token": digest(token)}
    session.client("s3").put_object(Bucket=bucket, Key=f"requests/{stack}/{time.time_ns()}", Body=json.dumps(body))


def stack_status(session: Any, stack_id: str) -> str:
    return str(session.client("cloudformation").describe_stacks(StackName=stack_id)["Stacks"][0]["StackStatus"])


def serve_custom(event: Json) -> None:
    session, desired = boto3.Session(), event["ResourceProperties"]
    answer = {key: event[key] for key in ("StackId", "RequestId", "LogicalResourceId")}
    answer |= {"PhysicalResourceId": event.get("PhysicalResourceId", "recorded"), "Status": "SUCCESS"}
    try:
        request = {
            "action": event["RequestType"].upper(),
            "previous": event.get("OldResourceProperties"),
            "desired": desired,
            # The way in which our handler tells a rollback.
            "rollback": "ROLLBACK" in stack_status(session, event["StackId"]),
            "context": None,
            "resource": event["LogicalResourceId"],
            "fields": sorted(event),
        }
        record(session, event["StackId"], event["RequestId"], request)
        behaviour = desired.get("Behaviour") if event["RequestType"] == "Update" else None
        if behaviour == "SLOW":
            time.sleep(float(desired["Seconds"]))
        elif behaviour == "FAIL":
            answer |= {"Status": "FAILED", "Reason": "As the probe asked."}
    except Exception as error:  # Unanswered, CloudFormation would wait until its timeout.
        answer |= {"Status": "FAILED", "Reason": repr(error)[:1000]}
    reply = urllib.request.Request(
        event["ResponseURL"], json.dumps(answer).encode(), {"Content-Type": ""}, method="PUT"
    )
    urllib.request.urlopen(reply, timeout=30).close()


def serve_registry(event: Json) -> Json:
    data = event["requestData"]
    keys = data["callerCredentials"]
    session = boto3.Session(keys["accessKeyId"], keys["secretAccessKey"], keys["sessionToken"], event["region"])
    stack_id = event.get("stackId")
    request = {
        "action": event["action"],
        # The way in which our handler tells an import.
        "status": stack_status(session, stack_id) if stack_id and event["action"] == "UPDATE" else None,
        "previous": data.get("previousResourceProperties"),
        "desired": data.get("resourceProperties") or {},
        "rollback": event.get("rollback"),
        "context": event.get("callbackContext"),
        "resource": data.get("logicalResourceId"),
        "tags": {key: data[key] for key in TAGS if key in data},
        "modes": {key: event[key] for key in MODES if key in event},
        "fields": sorted([*event, *data]),
    }
    record(session, stack_id, event["bearerToken"], request)
    return progress(event["action"], request["previous"] or {}, request["desired"], request["context"])


def failed(code: str) -> Json:
    return {"status": "FAILED", "errorCode": code, "message": "As the probe asked."}


def in_progress(model: Json, began: float) -> Json:
    later = {"callbackContext": {"began": began}, "callbackDelaySeconds": 5}
    return {"status": "IN_PROGRESS", "resourceModel": model} | later


def create(model: Json, context: Json | None) -> Json:
    behaviour = model.get("Behaviour")
    began = float((context or {}).get("began", time.time()))
    if behaviour == "NAMELESS" and time.time() < began + float(model["Seconds"]):
        return in_progress(model, began)
    if behaviour in ("NAME_THEN_FAIL", "NAME_TWICE") and not context:
        return in_progress(model | {"Id": f"{model['Name']}/provisional"}, began)
    if behaviour in ("FAIL", "NAME_THEN_FAIL"):
        return failed("GeneralServiceException")
    return {"status": "SUCCESS", "resourceModel": model | {"Id": f"{model['Name']}/{uuid.uuid4()}"}}


def progress(action: str, previous: Json, model: Json, context: Json | None) -> Json:
    behaviour = model.get("Behaviour")
    if action == "DELETE":
        return {"status": "SUCCESS"}
    if action == "CREATE":
        return create(model, context)
    identifier = model.get("Id") or previous["Id"]
    name = identifier.split("/")[0]
    if action == "READ":
        return {"status": "SUCCESS", "resourceModel": {"Id": identifier, "Name": name, "Value": "drifted"}}
    if model["Name"] != name or behaviour == "NOT_UPDATABLE":
        return failed("NotUpdatable")
    if behaviour == "THROTTLE" and context:
        return failed("Throttling")
    if behaviour == "FAIL":
        return failed("GeneralServiceException")
    model = model | {"Id": identifier}
    began = float((context or {}).get("began", time.time()))
    if behaviour == "THROTTLE" or (behaviour == "SLOW" and time.time() < began + float(model["Seconds"])):
        return in_progress(model, began)
    return {"status": "SUCCESS", "resourceModel": model}
