"""What the runner says about the job, and what the job tells the runner."""

import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class PullRequest:
    number: int
    head: str
    base: str


def pull_request() -> PullRequest | None:
    found = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes()).get("pull_request")
    return PullRequest(found["number"], found["head"]["sha"], found["base"]["sha"]) if found else None


def run_url() -> str:
    return "{GITHUB_SERVER_URL}/{GITHUB_REPOSITORY}/actions/runs/{GITHUB_RUN_ID}".format_map(os.environ)


def annotate(level: str, message: str) -> None:
    one_line = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=ecs-delta::{one_line}")


def log(text: str) -> None:
    """The runner obeys commands that it finds in a step's output, unless it is told to stop."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}\n{text}\n::{resume}::")


def set_output(name: str, value: str) -> None:
    _append("GITHUB_OUTPUT", f"{name}={value}\n")


def summarize(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("ab") as file:
        file.write(text.encode())
