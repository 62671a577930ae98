"""A pull request's job: a checkout, and the script step of action.yml run as GitHub's runner would run it."""

import json
import os
import re
import sys
from dataclasses import dataclass

import yaml

from support.github import NUMBER, REPOSITORY
from support.paths import ROOT
from support.processes import run

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
[STEP] = [step for step in ACTION["runs"]["steps"] if "run" in step]


def expand(text, context):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context[match[1]], text)


@dataclass
class Result:
    log: str
    summary: str
    outputs: dict

    @property
    def commands(self):
        """The lines of the log that the runner would obey."""
        obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return [line for line in obeyed.splitlines() if line.lstrip().startswith("::") or "##[" in line]


class Job:
    def __init__(self, github, env, folder):
        self.folder, self.origin, self.workspace = folder, folder / "origin", folder / "workspace"
        self.event = {}
        self.env = env | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GITHUB_API_URL": github.url,
            "GITHUB_GRAPHQL_URL": f"{github.url}/graphql",
            "GITHUB_SERVER_URL": github.url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "42",
            "GITHUB_SHA": "0" * 40,
            "GITHUB_EVENT_PATH": str(folder / "event"),
            "GITHUB_OUTPUT": str(folder / "output"),
            "GITHUB_STEP_SUMMARY": str(folder / "summary"),
            "RUNNER_TEMP": str(folder),
        }
        self.origin.mkdir()
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        author = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        return run("git", *author, *arguments, env=self.env, cwd=self.origin).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.origin / name).parent.mkdir(exist_ok=True)
            (self.origin / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message=Edit")
        return self.git("rev-parse", "HEAD")

    def pull_request(self, base, head, meanwhile=None, checkout=("--branch=merge", "--depth=2")):
        """Each of the three is a commit's files. `meanwhile` reaches the base branch after the event names it."""
        shas = {"base": self.commit(base)}
        self.git("switch", "--force-create", "head")
        shas["head"] = self.commit(head)
        self.git("switch", "main")
        self.commit(meanwhile or {})
        self.git("switch", "--force-create", "merge")
        self.git("merge", "--no-ff", "--no-edit", "head")
        self.git("switch", "main")
        self.workspace = self.folder / shas["head"]
        self.git("clone", *checkout, self.origin.as_uri(), self.workspace)
        self.event = {"pull_request": {"number": NUMBER} | {name: {"sha": sha} for name, sha in shas.items()}}

    def run(self, succeeds=True, **inputs):
        context = {"github.token": "workflow", "github.action_path": str(ROOT)}
        context["steps.python.outputs.python-path"] = sys.executable
        for name, declared in ACTION["inputs"].items():
            context[f"inputs.{name}"] = inputs.pop(name.replace("-", "_"), expand(declared.get("default", ""), context))
        assert not inputs, "action.yml declares no such input"
        for name, text in {"event": json.dumps(self.event), "output": "", "summary": ""}.items():
            (self.folder / name).write_text(text)

        env = self.env | {name: expand(value, context) for name, value in STEP["env"].items()}
        shell = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", expand(STEP["run"], context))
        log = run(*shell, env=env, cwd=self.workspace, succeeds=succeeds)
        assert "Traceback" not in log

        written = dict(line.split("=", 1) for line in (self.folder / "output").read_text().splitlines())
        context = {f"steps.{STEP['id']}.outputs.{name}": written.get(name, "") for name in ACTION["outputs"]}
        outputs = {name: expand(declared["value"], context) for name, declared in ACTION["outputs"].items()}
        return Result(log, (self.folder / "summary").read_text(), outputs)
