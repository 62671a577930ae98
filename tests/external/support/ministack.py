"""A running ministack, whose CloudFormation engine deploys our templates."""

import sys
import time
from contextlib import contextmanager
from functools import cache

import boto3
from botocore.config import Config
from cfnlint.decode import decode_str

from support.offline import CREDENTIALS, REGION
from support.paths import HANDLER_ZIP, RUN_MINISTACK, SAM, TESTS, built
from support.processes import free_port, run, server

STACK_SECONDS = 120


@cache
def client(service: str, url: str):
    session = boto3.Session(region_name=REGION, **CREDENTIALS)
    return session.client(service, endpoint_url=url, config=Config(proxies={}))


class Ministack:
    def __init__(self, url, env):
        self.url = url
        self.env = env
        self.cloudformation = self.client("cloudformation")

    def client(self, service):
        return client(service, self.url)

    def install(self, parameters="", stack="ecs-delta", succeeds=True):
        """Runs `make deploy` on the zips and tools that are already there."""
        built(HANDLER_ZIP), built(SAM)
        settings = (f"STACK={stack}", f"PARAMETERS={parameters}")
        return run("make", "--assume-old=package", "deploy", *settings, env=self.env, succeeds=succeeds)

    def describe(self, stack):
        return self.cloudformation.describe_stacks(StackName=stack)["Stacks"][0]

    def template(self, stack):
        body = self.cloudformation.get_template(StackName=stack, TemplateStage="Processed")["TemplateBody"]
        # boto3 parses JSON, and leaves YAML as text.
        return decode_str(body)[0] if isinstance(body, str) else body

    def outputs(self, stack):
        return {it["OutputKey"]: it["OutputValue"] for it in self.describe(stack).get("Outputs", [])}

    def resources(self, stack):
        described = self.cloudformation.describe_stack_resources(StackName=stack)["StackResources"]
        return {it["LogicalResourceId"]: it["PhysicalResourceId"] for it in described}

    def failures(self, stack):
        events = self.cloudformation.describe_stack_events(StackName=stack)["StackEvents"]
        return [it.get("ResourceStatusReason", "") for it in events if it["ResourceStatus"].endswith("_FAILED")]

    def settle(self, stack, expected):
        deadline = time.monotonic() + STACK_SECONDS
        while (status := self.describe(stack)["StackStatus"]).endswith("_IN_PROGRESS"):
            assert time.monotonic() < deadline, f"{stack} is still {status}"
            time.sleep(0.1)
        assert status == expected, self.failures(stack)


@contextmanager
def started(env, folder):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    # Functions inherit this environment, so the installer needs no setting for tests.
    env = env | {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_S3": url, "GATEWAY_PORT": str(port), "LOG_LEVEL": "WARNING"}
    with server(sys.executable, RUN_MINISTACK, port=port, env=env | {"PYTHONPATH": str(TESTS)}, cwd=folder):
        yield Ministack(url, env)
