"""The command line's packages, used as by somebody who has neither Rust nor a checkout."""

import json
import os
import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest

from support import github, ministack
from support.job import Job
from support.paths import HANDLER_ZIP, RELEASE, ROOT, built
from support.processes import run

FIRST_ANSWER_SECONDS = 60
TEMPLATE = """
Parameters:
  Token: {Type: String}
Resources:
  Cluster: {Type: AWS::ECS::Cluster}
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties:
      Family: !Ref AWS::StackName
      ContainerDefinitions: [{Name: web, Image: "nginx:1.28", Memory: 512}]
  Service:
    Type: Custom::EcsService
    Properties:
      ServiceToken: !Ref Token
      Cluster: !Ref Cluster
      TaskDefinition: !Ref Task
      DesiredCount: 1
"""
SCALED = TEMPLATE.replace("DesiredCount: 1", "DesiredCount: 3")


def released(pattern):
    [path] = built(RELEASE).glob(pattern)
    return path


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    with ministack.started(env | endpoints, tmp_path_factory.mktemp("ministack")) as running:
        yield running


class User:
    """An empty home folder, and a PATH with nothing on it but `programs`."""

    def __init__(self, env, home, *programs):
        self.home, self.bin = home, home / "bin"
        self.bin.mkdir()
        for name in programs:
            (self.bin / name).symlink_to(shutil.which(name))
        self.env = env | {"HOME": str(home), "PATH": str(self.bin)}

    def run(self, *command):
        return run(*command, env=self.env, cwd=self.home)


def with_pip(env, home):
    user = User(env, home)
    user.run(sys.executable, "-m", "venv", "venv")
    user.run(home / "venv/bin/pip", "install", "--no-index", released("ecs_delta-*.whl"))
    return user, [home / "venv/bin/ecs-delta"]


def with_npm(env, home):
    user = User(env, home, "node", "npm", "npx", "sh")
    (home / "package.json").write_text("{}")
    tarballs = released("ecs-delta-[0-9]*.tgz"), released("ecs-delta-linux-*.tgz")
    user.run("npm", "install", "--offline", "--ignore-scripts", "--no-audit", *tarballs)
    return user, ["npx", "--offline", "ecs-delta"]


@pytest.mark.parametrize("install_package", [with_pip, with_npm])
def test_a_package_installs_a_handler_that_creates_updates_and_deletes(aws, sim, tmp_path, install_package):
    name = install_package.__name__.replace("_", "-")
    shop = f"shop-{name}"
    started = time.monotonic()
    user, ecs_delta = install_package(aws.env, tmp_path)
    own_names = (f"--parameter=FunctionName={name}", f"--parameter=ServiceTokenExportName={name}")
    user.run(*ecs_delta, "install", "--yes", "--stack", name, "--parameter=Forms=custom", *own_names)

    token = aws.outputs(name)["ServiceToken"]
    request = {"StackName": shop, "Parameters": [{"ParameterKey": "Token", "ParameterValue": token}]}
    aws.cloudformation.create_stack(TemplateBody=TEMPLATE, **request)
    aws.settle(shop, "CREATE_COMPLETE")
    elapsed = time.monotonic() - started
    print(f"{name}: {elapsed:.1f} s from the install to the handler's first answer")
    assert elapsed < FIRST_ANSWER_SECONDS
    arn = aws.resources(shop)["Service"]
    assert sim.service(arn)["runningCount"] == 1

    (tmp_path / "app.yaml").write_text(SCALED)
    [service] = json.loads(user.run(*ecs_delta, "plan", "--stack", shop, "--after", "app.yaml", "--json"))["services"]
    assert [(it["api"], it["input"]["desiredCount"]) for it in service["calls"]] == [("UpdateService", 3)]

    stack_id = aws.cloudformation.update_stack(TemplateBody=SCALED, **request)["StackId"]
    aws.settle(stack_id, "UPDATE_COMPLETE")
    assert sim.service(arn)["runningCount"] == 3

    sim.new_writes()
    aws.cloudformation.delete_stack(StackName=shop)
    aws.settle(stack_id, "DELETE_COMPLETE")
    assert "DeleteService" in dict(sim.new_writes())


@pytest.mark.parametrize("form", ["wheel", "folder"])
def test_the_action_installs_the_wheel_and_no_pip_of_the_pull_request(env, tmp_path, form):
    with github.started() as stand_in:
        job = Job(stand_in, User(env, tmp_path, "bash", "git").env, tmp_path)
        job.pull_request({"app.yaml": TEMPLATE}, {"app.yaml": SCALED, "pip.py": "raise SystemExit(1)"})
        job.run(after="app.yaml", package=str(released("ecs_delta-*.whl") if form == "wheel" else RELEASE))
        assert "| `DesiredCount` | `1` | `3` |" in stand_in.only_body()


def test_the_program_carries_the_current_handler_and_no_folder_of_the_build_host():
    with zipfile.ZipFile(released("ecs_delta-*.whl")) as wheel:
        content = {name: wheel.read(name) for name in wheel.namelist()}
    [program] = [it for name, it in content.items() if name.endswith("/scripts/ecs-delta")]
    assert built(HANDLER_ZIP).read_bytes() in program
    assert (ROOT / "LICENSE").read_bytes() in content.values()

    sysroot = run("rustc", "--print", "sysroot").strip()
    folders = [f"{ROOT}/{name}" for name in ("cli", "core", "handler", "target", ".tools")]
    folders += [f"{sysroot}/", f"{os.environ.get('CARGO_HOME', Path.home() / '.cargo')}/registry/"]
    assert [folder for folder in folders if any(folder.encode() in it for it in content.values())] == []


def test_the_checksums_cover_every_published_file():
    lines = run("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=built(RELEASE)).splitlines()
    files = {it.name for it in RELEASE.iterdir() if it.suffix in (".whl", ".tgz", ".zip")}
    assert {line.removesuffix(": OK") for line in lines} == files
    assert len(files) == 7
