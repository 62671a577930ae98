"""Runs `ecs-delta plan`."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import Failure
from .base import Base
from .inputs import Inputs
from .runner import PullRequest

SAMCONFIGS = ("samconfig.toml", "samconfig.yaml", "samconfig.yml")


@dataclass(frozen=True)
class Plan:
    markdown: str
    json: str

    @property
    def actions(self) -> list[tuple[str, str]]:
        return [(it["logicalId"], it["action"]) for it in json.loads(self.json)["services"]]


def parameter_file(inputs: Inputs) -> str:
    """`plan` finds a samconfig by itself, but for the old template it could find the pull request's."""
    if inputs.parameters or not inputs.config_env:
        return inputs.parameters.removeprefix("file://")
    candidates = (folder / name for folder in (Path(inputs.after).parent, Path()) for name in SAMCONFIGS)
    return next((str(path) for path in candidates if path.is_file()), "")


def from_base(after: Path, parameters: str, pull: PullRequest | None, scratch: Path) -> dict[str, str]:
    base = Base(after, pull, scratch)
    if not (before := base.copy_of(after)):
        empty = scratch / "empty.json"
        empty.write_text('{"Resources": {}}')
        return {"before": str(empty)}
    old_parameters = base.copy_of(Path(parameters)) if parameters else None
    return {"before": str(before), "before-parameters": str(old_parameters or "")}


def make(program: str, inputs: Inputs, pull: PullRequest | None, scratch: Path) -> Plan:
    options = {
        "after": inputs.after,
        "before": inputs.before,
        "stack": inputs.stack,
        "parameters": inputs.parameters,
        "config-env": inputs.config_env,
    }
    if not inputs.before and not inputs.stack:
        options["parameters"] = parameter_file(inputs)
        options |= from_base(Path(inputs.after), options["parameters"], pull, scratch)
    # With the equals sign, no value can pass for an option.
    arguments = [f"--{name}={value}" for name, value in options.items() if value]
    arguments += filter(None, map(str.strip, inputs.arguments.split("\n")))

    def run(form: str, start: str) -> str:
        done = subprocess.run([program, "plan", form, *arguments], capture_output=True, encoding="utf-8", check=False)
        # The status is 1 for a refusal as for an error, but only a refusal comes with a plan.
        if done.returncode not in (0, 1, 2) or not done.stdout.startswith(start):
            raise Failure(done.stderr.strip() or f"ecs-delta exited with {done.returncode} and printed no plan.")
        return done.stdout

    return Plan(run("--markdown", "## "), run("--json", "{"))
