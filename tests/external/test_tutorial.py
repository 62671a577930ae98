"""The commands of the README and the tutorial, as they stand there."""

import json
import re
import shlex
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import cdk, ministack, pages, shop
from support.paths import EXAMPLES, HANDLER_ZIP, RELEASE, ROOT, built
from support.processes import run

END = "== exit status"
README = pages.commands(pages.read("README.md"))

# Each of these picks one command of the README, which a test below runs as it is written there.
DEMO = r"make demo\b.*"
GET_COMMAND = r"pip install \S*ecs_delta-.*"
INSTALL = r"ecs-delta install .*"
GET_LIBRARY_BY_NPM = r"npm install \S*ecs-delta-cdk-.*"
GET_LIBRARY_BY_PIP = r"pip install \S*ecs_delta_cdk-.*"
RUN = (DEMO, GET_COMMAND, INSTALL, GET_LIBRARY_BY_NPM, GET_LIBRARY_BY_PIP)
# Where the prose only names a subcommand, it is asked for its help.
NAMED = [it for it in README if re.fullmatch(r"ecs-delta [a-z]+", it)]
NOT_RUN = {
    "make test": "It runs this test.",
    "make release": "An optimized build takes minutes. `make test` packs an unoptimized one, which stands in for it.",
    "make test-live": "It needs an AWS account. test_live_suite.py runs that suite against ministack.",
    "ecspresso deploy": "It is another project's, named in the comparison.",
    "ecspresso verify": "It is another project's, named in the comparison.",
}


def readme(pattern):
    found = [it for it in README if re.fullmatch(pattern, it)]
    assert len(found) == 1, f"{pattern} has to pick one command of the README, and picks {found}"
    return found[0]


class Reader:
    """A folder with the release in dist/, and a PATH with nothing on it but `programs`."""

    def __init__(self, env, folder, *programs):
        self.folder, self.bin = folder, folder / "bin"
        self.bin.mkdir()
        (folder / "dist").symlink_to(built(RELEASE))
        for name in programs:
            (self.bin / name).symlink_to(shutil.which(name))
        self.env = env | {"HOME": str(folder), "PATH": str(self.bin)}

    def provide(self, name, script):
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def activate_python(self):
        """A new environment that sees the pinned pip and CDK, and no index. Returns its own site-packages."""
        venv, tools = self.folder / "venv", built(ROOT / ".tools/cdk-pinned/installed").parent
        run(sys.executable, "-m", "venv", "--without-pip", venv)
        [own], [pinned] = (it.glob("lib/python*/site-packages") for it in (venv, tools))
        (own / "pinned.pth").write_text(str(pinned))
        self.provide("pip", 'exec python -m pip "$@"')
        self.env |= {"PATH": f"{venv}/bin:{self.bin}", "PIP_NO_INDEX": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        return own

    def type(self, command, cwd=None):
        return run("/bin/sh", "-c", command, env=self.env, cwd=cwd or self.folder)


@pytest.fixture
def aws(env, sim, tmp_path_factory):
    """An empty account."""
    with ministack.started(shop.environment(env, sim, tmp_path_factory), tmp_path_factory.mktemp("ministack")) as it:
        yield it


@pytest.fixture(scope="module")
def demo(env, tmp_path_factory):
    """The demo's output, to come. It sleeps for most of its time, so it plays beside the tutorial."""
    reader = Reader(env, tmp_path_factory.mktemp("demo"), "make")
    # `make test` has built the programs, and another build could replace them under the other tests.
    reader.provide("cargo", 'test "$1" = build')
    with ThreadPoolExecutor() as pool:
        yield pool.submit(reader.type, readme(DEMO), ROOT)


def test_every_command_of_the_readme_is_run_or_has_a_reason():
    assert sorted(README) == sorted([*map(readme, RUN), *NAMED, *NOT_RUN])
    targets = re.findall(r"^([\w-]+):", pages.read("Makefile"), re.MULTILINE)
    assert {it.split()[1] for it in NOT_RUN if it.startswith("make ")} <= set(targets)


@pytest.mark.parametrize(
    "addition",
    [
        "```sh\nmake new    # why\n```",
        "```sh\n# why\nmake \\\n  new\n```",
        "```bash\nmake new\n```",
        "```\nmake new\n```",
        "- A list:\n\n  ```sh\n  make new\n  ```",
        "Then run `make new`.",
        "Then run `make\nnew`.",
    ],
)
def test_a_command_that_is_added_to_the_readme_is_noticed(addition):
    assert set(pages.commands(f"{pages.read('README.md')}\n{addition}\n")) == {*README, "make new"}


def test_the_readmes_wheel_installs_the_handler_in_an_empty_account(aws, tmp_path):
    reader = Reader(aws.env, tmp_path, "yes")
    reader.activate_python()
    reader.type(readme(GET_COMMAND))
    reader.type(f"yes | {readme(INSTALL)}")

    stack = aws.describe("ecs-delta")
    assert stack["StackStatus"] == "CREATE_COMPLETE"
    given = dict(word.split("=") for word in shlex.split(readme(INSTALL)) if "=" in word)
    assert given.items() <= {it["ParameterKey"]: it["ParameterValue"] for it in stack["Parameters"]}.items()
    resources = aws.template("ecs-delta")["Resources"]
    assert f"Type: {resources['TypeVersion']['Properties']['TypeName']} " in pages.read("README.md")
    assert "TypeVersion" in aws.resources("ecs-delta")
    function = aws.client("lambda").get_function_configuration(FunctionName="ecs-delta")
    assert function["CodeSize"] == (RELEASE / HANDLER_ZIP.name).stat().st_size

    for command in NAMED:
        assert f"Usage: {command} " in reader.type(f"{command} --help")


def test_the_readmes_npm_command_adds_the_library_to_an_app(env, tmp_path):
    # With no git, a path that npm takes for a GitHub repository fails here.
    reader = Reader(env, tmp_path, "node", "npm")
    settings = {"offline": "true", "ignore_scripts": "true", "install_links": "false"}
    settings |= {"audit": "false", "update_notifier": "false"}
    reader.env |= {f"npm_config_{name}": value for name, value in settings.items()}
    peers = {name: f"file:{built(cdk.NODE_MODULES['pinned'] / name)}" for name in ("aws-cdk-lib", "constructs")}
    (tmp_path / "package.json").write_text(json.dumps({"dependencies": peers}))

    reader.type(readme(GET_LIBRARY_BY_NPM))
    assert "ecs-delta-cdk" in json.loads((tmp_path / "package.json").read_text())["dependencies"]
    assert (tmp_path / "node_modules/ecs-delta-cdk/handler.zip").is_file()


def test_the_readmes_pip_command_adds_the_library_to_an_app(env, tmp_path):
    reader = Reader(env, tmp_path)
    packages = reader.activate_python()
    reader.type(readme(GET_LIBRARY_BY_PIP))
    assert "class EcsDeltaHandler(" in (packages / "ecs_delta_cdk/__init__.py").read_text()


@pytest.mark.usefixtures("demo")
def test_the_tutorial_goes_from_an_empty_account_to_a_canary_and_a_rollback(aws, sim, tmp_path):
    sim.control(Image={"image": "busybox:1.37", "behaviour": "crash"})
    (tmp_path / "examples").symlink_to(EXAMPLES)
    # Only a release's command has the handler inside.
    handler = shlex.quote(str(built(HANDLER_ZIP).parent))
    prelude = f'exec 2>&1\ninstall() {{ ecs-delta install --handler {handler} "$@"; }}\n'
    script = "".join(f'{block}echo "{END} $?"\n' for block in pages.shell_blocks(pages.read("docs/tutorial.md")))
    printed = run("sh", "-c", prelude + script.replace("ecs-delta install", "install"), env=aws.env, cwd=tmp_path)

    parts = re.split(rf"{END} (\d+)\n", printed)
    outputs, statuses = parts[0::2], [int(status) for status in parts[1::2]]
    assert statuses == [0, 0, 0, 0, 1, 1, 0], printed
    _, created, planned, released, failed, shown, _, _ = outputs
    assert "web: nginx:1.28" in created
    assert "2 of 2 running" in created
    assert "CreateDeployment" in planned
    assert "UpdateService" not in planned
    assert "web: nginx:1.29" in released
    assert "green 100%" in released
    assert "UPDATE_ROLLBACK_COMPLETE" in failed
    assert 'container "web" exited' in shown
    assert "web: nginx:1.29" in shown


def test_the_readmes_demo_shows_the_calls_of_every_scenario(demo):
    output = demo.result()
    for scenario in (ROOT / "tests/scenarios").glob("*.json"):
        assert f"== {json.loads(scenario.read_text())['title']}\n" in output
    assert 'UpdateService {"desiredCount":2}' in output
    assert "CreateDeployment" in output
    assert output.endswith("Every story went as expected.\n")
