"""Clients for one account and Region, and waits that an interruption ends."""

import copy
import os
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

Json = dict[str, Any]
T = TypeVar("T")

WAIT_MINUTES = 30
LINGER_POLLS = 6


class LiveError(Exception):
    """The suite cannot go on with this step."""


class Interrupted(Exception):
    """The person running the suite has asked it to stop."""


class Account:
    def __init__(self, poll: float) -> None:
        self.poll = poll
        self.interrupted = threading.Event()
        # boto3 itself reads only AWS_DEFAULT_REGION.
        self._session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        self._session_lock = threading.Lock()
        self.region: str = self._session.region_name
        if not self.region:
            raise LiveError("No Region is set: export AWS_REGION.")
        self.ecs = self.client("ecs")
        self.codedeploy = self.client("codedeploy")
        self.cloudformation = self.client("cloudformation")
        self.elb = self.client("elbv2")
        self.logs = self.client("logs")
        self.s3 = self.client("s3")
        identity = self.client("sts").get_caller_identity()
        self.id: str = identity["Account"]
        self.caller: str = identity["Arn"]

    def client(self, service: str) -> Any:
        with self._session_lock:
            return self._session.client(service, config=Config(retries={"mode": "standard", "max_attempts": 8}))

    def uninterruptible(self) -> "Account":
        twin = copy.copy(self)
        twin.interrupted = threading.Event()
        return twin

    def pause(self, polls: float = 1) -> None:
        if self.interrupted.wait(self.poll * polls):
            raise Interrupted

    def linger(self) -> None:
        """Gives reads time to catch up, before concluding that something did not happen."""
        self.pause(LINGER_POLLS)

    def until(self, what: str, look: Callable[[], T | None]) -> T:
        """The first true value that `look` returns."""
        deadline = time.monotonic() + WAIT_MINUTES * 60
        self.pause(0)
        while not (found := look()):
            if time.monotonic() > deadline:
                raise LiveError(f"Waited {WAIT_MINUTES} minutes for {what}.")
            self.pause()
        return found

    def within(self, polls: int, look: Callable[[], object]) -> bool:
        """Whether `look` comes true, where it may never."""
        for _ in range(polls):
            if look():
                return True
            self.pause()
        return bool(look())


def code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code", ""))


def items(client: Any, operation: str, key: str, **request: Any) -> list[Any]:
    return [item for page in client.get_paginator(operation).paginate(**request) for item in page.get(key, [])]
