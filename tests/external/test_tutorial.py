"""The commands of the README and the tutorial, as they stand there."""

import re
import shlex

import pytest

from support import ministack, shop
from support.paths import EXAMPLES, HANDLER_ZIP, ROOT, built
from support.processes import run

END = "== exit status"


def blocks(page):
    return re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def shell(env, sim, tmp_path, tmp_path_factory):
    """Runs blocks in one shell and an empty account. Returns each one's output and exit status."""
    (tmp_path / "examples").symlink_to(EXAMPLES)
    # Only a release's command has the handler inside.
    handler = shlex.quote(str(built(HANDLER_ZIP).parent))
    prelude = f'install() {{ ecs-delta install --handler {handler} "$@"; }}\n'
    with ministack.started(shop.environment(env, sim, tmp_path_factory), tmp_path_factory.mktemp("ministack")) as aws:

        def run_blocks(texts):
            script = "".join(f'{text}echo "{END} $?"\n' for text in texts)
            script = "exec 2>&1\n" + prelude + script.replace("ecs-delta install", "install")
            parts = re.split(rf"{END} (\d+)\n", run("sh", "-c", script, env=aws.env, cwd=tmp_path))
            return parts[0::2], [int(status) for status in parts[1::2]]

        yield run_blocks


def test_the_readmes_install_command_works(shell):
    """Its other commands are make's and pip's, which CI and test_release.py run."""
    lines = [line for block in blocks("README.md") for line in block.splitlines() if line.startswith("ecs-delta ")]
    outputs, statuses = shell([f"yes | {line}\n" for line in lines])
    assert statuses == [0], outputs


def test_the_tutorial_goes_from_an_empty_account_to_a_canary_and_a_rollback(shell, sim):
    sim.control(Image={"image": "busybox:1.37", "behaviour": "crash"})
    outputs, statuses = shell(blocks("docs/tutorial.md"))
    assert statuses == [0, 0, 0, 0, 1, 1, 0], "\n".join(outputs)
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
