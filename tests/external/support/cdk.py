"""Fresh CDK apps that install the built packages. Their other dependencies come from the pinned installations."""

import json
import shutil
import sys
from contextlib import contextmanager

from support import ministack
from support.offline import ACCOUNT, REGION
from support.paths import CDK, EXAMPLES, RELEASE, ROOT, TESTS, built
from support.processes import run

APPS = TESTS / "cdk_apps"
NODE_MODULES = {"floor": ROOT / "cdk/node_modules", "pinned": EXAMPLES / "cdk/node_modules"}
VERSION = json.loads((ROOT / "cdk/package.json").read_text())["version"]
TARBALL = RELEASE / f"ecs-delta-cdk-{VERSION}.tgz"
WHEEL = RELEASE / f"ecs_delta_cdk-{VERSION}-py3-none-any.whl"
SETTINGS = {
    # Unpacking aws-cdk-lib takes longer than the rest of a Python synthesis, so it is kept between runs.
    "JSII_RUNTIME_PACKAGE_CACHE_ROOT": str(ROOT / ".tools/jsii-cache"),
    "JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION": "1",
    "JSII_SILENCE_WARNING_DEPRECATED_NODE_VERSION": "1",
    # The CDK's own template checks take seconds to load. cdk/test runs them once.
    "CDK_VALIDATION": "false",
}


@contextmanager
def account(env, sim, folder):
    """ministack, bootstrapped for the CDK. ecs-delta is not installed."""
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    with ministack.started(env | endpoints, folder) as running:
        run(built(CDK), "--no-notices", "bootstrap", f"aws://{ACCOUNT}/{REGION}", env=running.env, cwd=folder)
        yield running


class App:
    def __init__(self, folder, env, command, files):
        self.folder, self.env, self.command = folder, env | SETTINGS, command
        for file in files:
            shutil.copy(file, folder)

    def run(self, *command, **settings):
        return run(*command, env=self.env | settings, cwd=self.folder)

    def deploy(self, **context):
        flags = [f"--context={name}={value}" for name, value in context.items()]
        self.run(
            built(CDK), "--no-notices", "--app", " ".join(self.command), "deploy", "--require-approval=never", *flags
        )

    def synth(self, **context):
        return self.run(*self.command, CDK_OUTDIR="cdk.out", CDK_CONTEXT_JSON=json.dumps(context))

    def output(self, name):
        return json.loads((self.folder / "cdk.out" / name).read_text())


def node_app(folder, env, release, *files):
    """Runs app.js. npm checks the linked aws-cdk-lib against the package's peer range."""
    app = App(folder, env, ["node", "app.js"], files)
    (folder / "package.json").write_text("{}")
    peers = [built(NODE_MODULES[release] / name) for name in ("aws-cdk-lib", "constructs")]
    offline = ("--offline", "--no-audit", "--no-update-notifier", "--cache", folder / ".npm")
    app.run("npm", "install", *offline, "--ignore-scripts", "--install-links=false", built(TARBALL), *peers)
    return app


def python_app(folder, env, release):
    """Runs app.py in a new environment. pip checks the wheel's requirements against the packages that it can see."""
    app = App(folder, env, [".venv/bin/python", "app.py"], [APPS / "app.py"])
    tools = built(ROOT / f".tools/cdk-{release}/installed").parent
    app.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    [own], [pinned] = (it.glob("lib/python*/site-packages") for it in (folder / ".venv", tools))
    (own / "pinned.pth").write_text(str(pinned))
    app.run(".venv/bin/python", "-m", "pip", "install", "--no-index", "--disable-pip-version-check", built(WHEEL))
    return app


def delete(aws, stack):
    stack_id = aws.describe(stack)["StackId"]
    aws.cloudformation.delete_stack(StackName=stack)
    aws.settle(stack_id, "DELETE_COMPLETE")


def only(template, kind):
    """The logical id and properties of the one resource of this type."""
    [found] = [(name, it["Properties"]) for name, it in template["Resources"].items() if it["Type"] == kind]
    return found
