"""The recorder's zips, and the stack that installs one."""

import io
import json
import stat
import zipfile
from pathlib import Path

from live.account import Json
from live.stacks import template
from live.templates import attribute, policy, ref, resource, role

RUNTIME, ENTRY_POINT = "python3.13", "function.handle"


def schema(type_name: str) -> Json:
    handler = {"permissions": ["cloudformation:DescribeStacks", "s3:PutObject"], "timeoutInMinutes": 15}
    text = {"type": "string"}
    tag = {"type": "object", "properties": {"Key": text, "Value": text}, "additionalProperties": False}
    tags = {"type": "array", "insertionOrder": False, "items": tag}
    return {
        "typeName": type_name,
        "description": "Records the requests that it gets.",
        "properties": dict.fromkeys(("Id", "Name", "Value", "Behaviour", "Seconds"), text) | {"Tags": tags},
        "additionalProperties": False,
        "primaryIdentifier": ["/properties/Id"],
        "readOnlyProperties": ["/properties/Id"],
        "conditionalCreateOnlyProperties": ["/properties/Name"],
        # As our own type's, since an import or a refactor may call a handler only to apply tags.
        "tagging": {
            "taggable": True,
            "tagOnCreate": True,
            "tagUpdatable": True,
            "cloudFormationSystemTags": False,
            "tagProperty": "/properties/Tags",
            "permissions": ["s3:PutObject"],
        },
        "handlers": dict.fromkeys(("create", "read", "update", "delete"), handler),
    }


def zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as output:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            # Lambda reads the code as another user.
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            output.writestr(entry, content)
    return buffer.getvalue()


def archive(form: str, type_name: str, bucket: str) -> bytes:
    code = zipped({"function.py": Path(__file__).with_name("function.py").read_bytes(), "bucket.txt": bucket.encode()})
    if form == "custom":
        return code
    config = {
        "artifact_type": "RESOURCE",
        "typeName": type_name,
        "language": RUNTIME.replace(".", ""),
        "runtime": RUNTIME,
        "entrypoint": ENTRY_POINT,
        "testEntrypoint": ENTRY_POINT,
        "settings": {"protocolVersion": "2.0.0"},
    }
    documents = {".rpdk-config": config, "schema.json": schema(type_name)}
    return zipped({name: json.dumps(it).encode() for name, it in documents.items()} | {"ResourceProvider.zip": code})


def allow(action: str | list[str], arn: str) -> Json:
    return {"Effect": "Allow", "Action": action, "Resource": {"Fn::Sub": arn}}


def installer(form: str, type_name: str, name: str, bucket: str, key: str) -> Json:
    recording = allow("s3:PutObject", f"arn:${{AWS::Partition}}:s3:::{bucket}/requests/*")
    stacks = "arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/ecs-delta-live-*"
    reading = allow("cloudformation:DescribeStacks", stacks)
    if form == "registry":
        policies = [{"PolicyName": "record", "PolicyDocument": policy(recording, reading)}]
        version = resource(
            "CloudFormation::ResourceVersion",
            TypeName=type_name,
            SchemaHandlerPackage=f"s3://{bucket}/{key}",
            ExecutionRoleArn=attribute("Role"),
        )
        return template(
            {
                "Role": role("resources.cloudformation", Policies=policies, MaxSessionDuration=43200),
                "Version": version,
                "Default": resource("CloudFormation::ResourceDefaultVersion", TypeVersionArn=ref("Version")),
            }
        )
    logging = allow(["logs:CreateLogStream", "logs:PutLogEvents"], "${Logs.Arn}")
    document = policy(recording, logging, reading)
    function = resource(
        "Lambda::Function",
        FunctionName=name,
        Runtime=RUNTIME,
        Handler=ENTRY_POINT,
        Timeout=600,
        MemorySize=256,
        Role=attribute("Role"),
        Code={"S3Bucket": bucket, "S3Key": key},
    )
    resources = {
        "Logs": resource("Logs::LogGroup", LogGroupName=f"/aws/lambda/{name}", RetentionInDays=1),
        "Role": role("lambda", Policies=[{"PolicyName": "record", "PolicyDocument": document}]),
        "Function": function,
    }
    return template(resources, ServiceToken=attribute("Function"))
