"""A deployed stack of native services, and a shell in which `ecs-delta`, `aws` and `sam` reach it."""

import shlex
import signal
import subprocess
from contextlib import contextmanager

from support import ministack
from support.paths import AWS_PYTHON, ECS_DELTA, RUN_AWS, SAM, TESTS, built
from support.processes import TOOL_SECONDS, run
from support.simulator import ECS

TEMPLATE = TESTS / "migration/shop.yaml"
SECRET = "correct-horse"
STACK_TYPE = "AWS::CloudFormation::Stack"

# Each command is logged. Where KILL_AFTER is set, the shell has a process group of its own, which then ends.
WRAPPER = """#!/bin/sh
{command} "$@"
status=$?
echo "{name} $*" >>commands.log
[ "$(wc -l <commands.log)" -ne "${{KILL_AFTER:-0}}" ] || kill -KILL 0
exit $status
"""


def environment(env, sim, folders):
    """With the three commands on its path, and the simulator for the services that it has."""
    tools = folders.mktemp("bin")
    commands = {"ecs-delta": [built(ECS_DELTA)], "aws": [built(AWS_PYTHON), RUN_AWS], "sam": [built(SAM)]}
    for name, command in commands.items():
        (tools / name).write_text(WRAPPER.format(name=name, command=shlex.join(map(str, command))))
        (tools / name).chmod(0o755)
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    return env | endpoints | {"PATH": f"{tools}:{env['PATH']}"}


@contextmanager
def account(env, sim, folders):
    """ministack with ecs-delta installed."""
    with ministack.started(environment(env, sim, folders), folders.mktemp("ministack")) as running:
        running.install()
        yield running


class Shop:
    """One of its services has been grown by an autoscaler."""

    def __init__(self, aws, sim, folder, files=None, deploy=None):
        """`files` has the root template as app.yaml. `deploy` is a command that creates the stack from it."""
        name = folder.name.replace("_", "-")
        self.aws, self.sim, self.folder, self.name = aws, sim, folder, name
        for file, text in (files or {"app.yaml": TEMPLATE.read_text()}).items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        aws.client("s3").create_bucket(Bucket=name)
        if deploy:
            self.shell(deploy)
        else:
            aws.client("s3").put_object(Bucket=name, Key="first", Body=(folder / "app.yaml").read_bytes())
            aws.cloudformation.create_stack(
                StackName=name,
                TemplateURL=f"{aws.url}/{name}/first",
                Parameters=[{"ParameterKey": "Token", "ParameterValue": SECRET}],
                Capabilities=["CAPABILITY_AUTO_EXPAND", "CAPABILITY_NAMED_IAM"],
            )
        aws.settle(name, "CREATE_COMPLETE")
        self.outputs = aws.outputs(name)
        _, self.cluster, self.web = self.outputs["Web"].split("/")
        sim.call(ECS, "UpdateService", cluster=self.cluster, service=self.web, desiredCount=5)
        self.tasks, self.others = self.running_tasks(), self.other_resources()
        assert len(self.tasks) == 6
        sim.new_writes()

    def environment(self):
        return self.aws.env | {"STACK": self.name, "BUCKET": self.name}

    def shell(self, script, succeeds=True):
        return run("sh", "-c", script, env=self.environment(), cwd=self.folder, succeeds=succeeds)

    def migrate(self, *arguments, succeeds=True):
        return self.shell(shlex.join(["ecs-delta", "migrate", *arguments]), succeeds)

    def run_killed_after(self, script, count):
        """Returns the commands that ran, and whether the script got to its end."""
        log = self.folder / "commands.log"
        log.write_text("")
        env = self.environment() | {"KILL_AFTER": str(count)}
        done = subprocess.run(
            ["sh", "-c", script], env=env, cwd=self.folder, start_new_session=True, timeout=TOOL_SECONDS, check=False
        )
        assert done.returncode in (0, -signal.SIGKILL)
        return log.read_text().splitlines(), done.returncode == 0

    def run_killed_after_every_command(self, script):
        """Starts again each time. Returns the number of change sets that were executed."""
        count, executed = 1, 0
        while True:
            commands, has_ended = self.run_killed_after(script, count)
            assert self.running_tasks() == self.tasks
            if has_ended:
                return executed
            assert len(commands) == count
            has_executed = "execute-change-set" in commands[-1]
            count, executed = 1 if has_executed else count + 1, executed + has_executed

    def running_tasks(self):
        return sorted(self.sim.call(ECS, "ListTasks", cluster=self.cluster)["taskArns"])

    def resources(self, stack=None, prefix=""):
        """Those of nested stacks too, by path."""
        found = {}
        for it in self.aws.cloudformation.describe_stack_resources(StackName=stack or self.name)["StackResources"]:
            path = prefix + it["LogicalResourceId"]
            found[path] = (it["ResourceType"], it["PhysicalResourceId"])
            if it["ResourceType"] == STACK_TYPE:
                found |= self.resources(it["PhysicalResourceId"], f"{path}/")
        return found

    def types(self):
        return {path: kind for path, (kind, _) in self.resources().items() if kind.endswith("Service")}

    def other_resources(self):
        return {path: it for path, it in self.resources().items() if not it[0].endswith("Service")}

    def tags(self):
        return {tag["key"]: tag["value"] for tag in self.sim.service(self.outputs["Web"]).get("tags", [])}

    def assert_undisturbed(self):
        assert self.running_tasks() == self.tasks
        assert self.aws.outputs(self.name) == self.outputs
        assert self.other_resources() == self.others
        assert {api for api, _ in self.sim.new_writes()} <= {"TagResource", "UntagResource"}
