"""tools/release.py and the npm launcher, in a copy of the checkout whose wheels hold a shell script."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import zipfile

import pytest

from support.paths import ROOT
from support.processes import run

VERSION = "1.2.3"
TAGS = {
    "linux-x64": "manylinux2014_x86_64.manylinux_2_17_x86_64",
    "linux-arm64": "manylinux_2_17_aarch64.manylinux2014_aarch64",
    "darwin-x64": "macosx_10_12_x86_64",
    "darwin-arm64": "macosx_11_0_arm64",
    "win32-x64": "win_amd64",
}
CDK_PACKAGES = (f"ecs-delta-cdk-{VERSION}.tgz", f"ecs_delta_cdk-{VERSION}-py3-none-any.whl")


class Checkout:
    def __init__(self, folder, env):
        self.folder, self.dist, self.env = folder, folder / "dist", env
        for path in [*ROOT.glob("tools/release*.py"), *ROOT.glob("npm/*"), ROOT / "LICENSE", ROOT / "cli/README.md"]:
            self.write(path.relative_to(ROOT), path.read_text())
        self.write("Cargo.toml", f'workspace.package.version = "{VERSION}"')
        self.write("cdk/package.json", json.dumps({"version": VERSION}))
        self.write("template.yaml", f"Outputs:\n  Version:\n    Value: {VERSION}\n")
        for name in ("handler.zip", "delta-ecs-service.zip", *CDK_PACKAGES):
            self.write(f"dist/{name}", name)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)

    def add_wheel(self, tag, script="", version=VERSION):
        path = self.dist / f"ecs_delta-{version}-py3-none-{tag}.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            name = "ecs-delta.exe" if tag.startswith("win") else "ecs-delta"
            wheel.writestr(f"ecs_delta-{version}.data/scripts/{name}", f"#!/bin/sh\n# {tag}\n{script}\n")
        return path

    def release(self, *flags, only="assemble", succeeds=True):
        command = (sys.executable, "tools/release.py", "--only", only, *flags, "dist")
        return run(*command, env=self.env, cwd=self.folder, succeeds=succeeds)

    def unpack(self, name):
        with tarfile.open(self.dist / f"{name}-{VERSION}.tgz") as tar:
            return {it.name.removeprefix("package/"): tar.extractfile(it).read().decode() for it in tar}

    def npm_install(self, *names):
        self.write("app/package.json", "{}")
        flags = ("--offline", "--no-audit", "--cache", self.folder / "cache")
        tarballs = (self.dist / f"{name}-{VERSION}.tgz" for name in names)
        run("npm", "install", *flags, *tarballs, env=self.env, cwd=self.folder / "app")
        return self.folder / "app/node_modules/.bin/ecs-delta"


@pytest.fixture
def checkout(tmp_path, env):
    return Checkout(tmp_path, env)


@pytest.fixture(scope="module")
def host():
    return run("node", "--print", "process.platform + '-' + process.arch").strip()


def test_there_is_one_version_number(checkout):
    def refusal(*flags):
        return checkout.release(*flags, only="version", succeeds=False)

    assert checkout.release("--tag", "v1.2.3", only="version") == "1.2.3\n"
    assert refusal("--tag", "v1.2.4") == "release.py: the tag is v1.2.4, and Cargo.toml's version needs v1.2.3\n"
    checkout.write("template.yaml", "Outputs:\n  Version:\n    Description: Ours.\n    Value: 1.2.1\n")
    assert "template.yaml has version 1.2.1" in refusal()
    checkout.write("cdk/package.json", '{"version": "1.2.0"}')
    assert refusal() == "release.py: cdk/package.json has version 1.2.0, and Cargo.toml has 1.2.3\n"
    checkout.write("Cargo.toml", 'workspace.package.version = "1.2.3-rc.1"')
    assert "use X.Y.Z" in refusal()


def test_each_wheel_becomes_a_package_that_the_launcher_pins(checkout):
    for tag in TAGS.values():
        checkout.add_wheel(tag)
    checkout.env = checkout.env | {"GITHUB_SERVER_URL": "https://example.com", "GITHUB_REPOSITORY": "shop/tools"}
    checkout.release()
    for platform, tag in TAGS.items():
        files = checkout.unpack(f"ecs-delta-{platform}")
        manifest = json.loads(files["package.json"])
        assert [*manifest["os"], *manifest["cpu"]] == platform.split("-")
        assert tag in files["ecs-delta.exe" if platform == "win32-x64" else "ecs-delta"]
    launcher = json.loads(checkout.unpack("ecs-delta")["package.json"])
    assert launcher["optionalDependencies"] == {f"@ecs-delta/{platform}": VERSION for platform in TAGS}
    assert launcher["repository"]["url"] == "git+https://example.com/shop/tools.git"
    assert "scripts" not in launcher


def test_a_second_run_rewrites_only_what_changed_and_drops_other_versions(checkout):
    for platform in ("linux-x64", "win32-x64"):
        checkout.add_wheel(TAGS[platform])
    checkout.release()
    for path in checkout.dist.glob("*.tgz"):
        os.utime(path, (0, 0))
    checkout.add_wheel(TAGS["linux-x64"], "edited")
    earlier = checkout.add_wheel(TAGS["linux-x64"], version="1.2.2")
    checkout.write("dist/other-1.0.0.tgz", "somebody else's")
    checkout.release()
    newer = {it.name for it in checkout.dist.glob("*.tgz") if it.stat().st_mtime}
    assert newer == {f"ecs-delta-linux-x64-{VERSION}.tgz", "other-1.0.0.tgz"}
    assert not earlier.exists()


@pytest.mark.parametrize("name", ["handler.zip", *CDK_PACKAGES, f"ecs_delta-{VERSION}-py3-none-win_amd64.whl"])
def test_a_missing_part_is_named(checkout, name):
    checkout.add_wheel("win_amd64")
    (checkout.dist / name).unlink()
    output = checkout.release(succeeds=False)
    assert f"dist/{name.partition('py3')[0]}" in output
    assert " is missing: " in output
    assert not (checkout.dist / "SHA256SUMS").exists()


def test_a_wheel_that_cannot_be_packed_is_named(checkout):
    checkout.add_wheel("macosx_11_0_arm64")
    for tag, cause in [("linux_x86_64", "has no npm package"), ("macosx_12_0_arm64", "two wheels for darwin-arm64")]:
        wheel = checkout.add_wheel(tag)
        assert cause in checkout.release(succeeds=False)
        wheel.unlink()
    checkout.add_wheel("win_amd64").write_text("cut short")
    assert "win_amd64.whl holds no ecs-delta.exe" in checkout.release(succeeds=False)


def test_the_launcher_passes_on_arguments_input_status_and_signals(checkout, host):
    for tag in TAGS.values():
        checkout.add_wheel(tag, 'echo "$$ $# $1"; read -r status; exit "$status"')
    checkout.release()
    command = [checkout.npm_install("ecs-delta", f"ecs-delta-{host}"), "$HOME 'and' *", ""]

    done = subprocess.run(command, input="2\n", capture_output=True, text=True, timeout=60, check=False)
    assert (done.returncode, done.stdout.partition(" ")[2]) == (2, "2 $HOME 'and' *\n")

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        program = int(launcher.stdout.readline().split()[0])
        launcher.terminate()
        assert launcher.wait(60) == -signal.SIGTERM
        with pytest.raises(ProcessLookupError):
            os.kill(program, 0)


def test_the_launcher_says_why_it_has_no_program(checkout, host):
    checkout.add_wheel("win_amd64")
    checkout.release()
    assert f"has no build for {host}" in run(checkout.npm_install("ecs-delta"), succeeds=False)

    shutil.rmtree(checkout.folder / "app")
    checkout.add_wheel(TAGS[host])
    checkout.release()
    assert f"@ecs-delta/{host}@{VERSION} is not installed" in run(checkout.npm_install("ecs-delta"), succeeds=False)
