"""`ecs-delta install` against ministack, on its own and in turn with `make deploy`."""

import json
import os
import re
import shutil
import subprocess

import pytest
from botocore.exceptions import ClientError

from support import ministack
from support.offline import REGION
from support.paths import CFN_LINT, ECS_DELTA, HANDLER_ZIP, REGISTRY_ZIP, ROOT, SAM, built
from support.processes import TOOL_SECONDS, run
from support.simulator import ECS

EARLIER_INSTALLER = ROOT / "tests/fixtures/v1/installer.yaml"
# `make test-upgrade` puts that release's own zips here in place of today's.
EARLIER_ZIPS = ROOT / os.environ.get("ECS_DELTA_EARLIER", "dist")


@pytest.fixture
def aws(env, sim, tmp_path_factory):
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    settings = env | endpoints | {"MORE_PLACEHOLDERS": "Delta::ECS::Service"}
    with ministack.started(settings, tmp_path_factory.mktemp("ministack")) as running:
        yield running


def command(*arguments):
    return [built(ECS_DELTA), "install", "--handler", built(HANDLER_ZIP).parent, *arguments]


def install(aws, stack, *parameters, flags=(), succeeds=True):
    given = [word for it in parameters for word in ("--parameter", it)]
    return run(*command("--yes", "--stack", stack, *given, *flags), env=aws.env, succeeds=succeeds)


def own_names(stack):
    return f"FunctionName={stack}", f"ServiceTokenExportName={stack}"


def answering(aws, answers, *arguments):
    done = subprocess.run(
        command(*arguments), env=aws.env, input=answers, capture_output=True, text=True, timeout=TOOL_SECONDS
    )
    return done.returncode, done.stdout + done.stderr


def parameters(aws, stack):
    return {it["ParameterKey"]: it["ParameterValue"] for it in aws.describe(stack)["Parameters"]}


def exists(aws, stack):
    try:
        return aws.describe(stack)["StackStatus"] != "DELETE_COMPLETE"
    except ClientError:
        return False


def change_sets(aws, stack):
    listed = aws.cloudformation.list_change_sets(StackName=stack)["Summaries"]
    return [it for it in listed if it["ExecutionStatus"] != "EXECUTE_COMPLETE"]


def installed_handler(aws, stack):
    code = aws.template(stack)["Resources"]["Function"]["Properties"]["Code"]
    return aws.client("s3").get_object(Bucket=code["S3Bucket"], Key=code["S3Key"])["Body"].read()


class Service:
    def __init__(self, aws, sim, name, token):
        self.aws, self.sim, self.name, self.token = aws, sim, name, token
        aws.cloudformation.create_stack(StackName=name, TemplateBody=self._template("web:1"))
        aws.settle(name, "CREATE_COMPLETE")
        self.arn = aws.resources(name)["Web"]

    def release(self, image, expected="UPDATE_COMPLETE"):
        self.aws.cloudformation.update_stack(StackName=self.name, TemplateBody=self._template(image))
        self.aws.settle(self.name, expected)
        assert self.aws.resources(self.name)["Web"] == self.arn
        return self.sim.image(self.sim.service(self.arn)["taskDefinition"])

    def tasks(self):
        _, cluster, name = self.arn.split("/")
        return self.sim.call(ECS, "ListTasks", cluster=cluster, serviceName=name)["taskArns"]

    def delete(self):
        stack = self.aws.describe(self.name)["StackId"]
        self.aws.cloudformation.delete_stack(StackName=stack)
        self.aws.settle(stack, "DELETE_COMPLETE")

    def _template(self, image):
        container = {"Name": "app", "Image": image, "Memory": 128}
        service = {"ServiceToken": self.token, "Cluster": {"Ref": "Cluster"}, "TaskDefinition": {"Ref": "Task"}}
        resources = {
            "Cluster": {"Type": "AWS::ECS::Cluster"},
            "Task": {
                "Type": "AWS::ECS::TaskDefinition",
                "UpdateReplacePolicy": "Retain",
                "Properties": {"Family": self.name, "ContainerDefinitions": [container]},
            },
            "Web": {"Type": "Custom::AnyName", "Properties": service | {"DesiredCount": 2}},
        }
        return json.dumps({"Resources": resources})


def test_nothing_is_made_or_left_without_a_yes(aws):
    status, output = answering(aws, "")
    assert (status, aws.client("s3").list_buckets()["Buckets"]) == (1, [])
    assert "--yes skips the question" in output

    status, output = answering(aws, "y\nno\n")
    assert (status, exists(aws, "ecs-delta")) == (1, False)
    assert "add         Function " in output

    status, output = answering(aws, "Yes\r\n")
    assert (status, aws.describe("ecs-delta")["StackStatus"]) == (0, "CREATE_COMPLETE")
    assert "CREATE_COMPLETE      Function" in output
    assert "PassableRoleArns is empty" in output

    status, output = answering(aws, "n\n", "--parameter", "LogRetentionDays=7")
    assert (status, parameters(aws, "ecs-delta")["LogRetentionDays"]) == (1, "90")
    assert "90 -> 7" in output
    assert change_sets(aws, "ecs-delta") == []


def test_an_upgrade_keeps_the_parameters_that_are_not_given(aws, tmp_path):
    file = tmp_path / "parameters.json"
    file.write_text(json.dumps({"Clusters": ["shop", "blog"], "LogRetentionDays": 30}))
    install(aws, "kept", *own_names("kept"), "LogRetentionDays=7", flags=("--parameters", file))
    before = parameters(aws, "kept")
    assert (before["Clusters"], before["LogRetentionDays"]) == ("shop,blog", "7")
    assert installed_handler(aws, "kept") == HANDLER_ZIP.read_bytes()

    assert "Already up to date" in install(aws, "kept")
    assert change_sets(aws, "kept") == []

    install(aws, "kept", "AllowRegisterTaskDefinition=true")
    assert parameters(aws, "kept") == before | {"AllowRegisterTaskDefinition": "true"}
    assert before["AllowRegisterTaskDefinition"] == before["AllowDeregisterTaskDefinition"] == "false"


def test_make_deploy_and_install_each_upgrade_the_others_stack(aws, sim):
    install(aws, "turns", *own_names("turns"), "Clusters=turns-*")
    service, token = Service(aws, sim, "turns-shop", {"Fn::ImportValue": "turns"}), aws.outputs("turns")["ServiceToken"]

    aws.install("LogRetentionDays=7", stack="turns")
    assert service.release("web:2") == "web:2"
    install(aws, "turns", "AllowRegisterTaskDefinition=true")
    assert service.release("web:3") == "web:3"

    assert aws.outputs("turns")["ServiceToken"] == token
    kept = parameters(aws, "turns")
    assert (kept["Clusters"], kept["LogRetentionDays"], kept["AllowRegisterTaskDefinition"]) == ("turns-*", "7", "true")


def test_the_first_releases_installation_upgrades_in_place_under_a_running_service(aws, sim, tmp_path):
    shutil.copy(EARLIER_INSTALLER, tmp_path / "template.yaml")
    (tmp_path / "dist").mkdir()
    for package in (HANDLER_ZIP, REGISTRY_ZIP):
        shutil.copy(EARLIER_ZIPS / package.name, tmp_path / "dist")
    flags = ("--stack-name", "first", "--resolve-s3", "--capabilities", "CAPABILITY_IAM")
    run(built(SAM), "deploy", *flags, "--parameter-overrides", *own_names("first"), env=aws.env, cwd=tmp_path)
    assert installed_handler(aws, "first") == (EARLIER_ZIPS / HANDLER_ZIP.name).read_bytes()
    service = Service(aws, sim, "first-shop", {"Fn::ImportValue": "first"})
    assert service.release("web:2") == "web:2"
    resources, tasks = aws.resources("first"), service.tasks()

    output = install(aws, "first")
    assert "from an earlier release" in output
    assert parameters(aws, "first")["AllowDeregisterTaskDefinition"] == "false"
    assert parameters(aws, "first")["LoadBalancerNames"] == ""
    assert installed_handler(aws, "first") == HANDLER_ZIP.read_bytes()
    assert (aws.resources("first"), service.tasks()) == (resources, tasks)

    assert service.release("web:3") == "web:3"
    assert "ecs-delta:receipt" in [tag["key"] for tag in sim.service(service.arn)["tags"]]
    assert service.release("crash:1", "UPDATE_ROLLBACK_COMPLETE") == "web:3"
    service.delete()


def test_the_function_is_not_taken_from_a_service_that_needs_it(aws, sim):
    install(aws, "needed", *own_names("needed"))
    install(aws, "unneeded", *own_names("unneeded"), "Forms=custom")
    # With the token written out, CloudFormation itself would not protect the function.
    service = Service(aws, sim, "needy", aws.outputs("needed")["ServiceToken"])
    for change in ("FunctionName=renamed", "Forms=registry"):
        assert "neither updated nor deleted: Web in needy." in install(aws, "needed", change, succeeds=False)
        assert change_sets(aws, "needed") == []
    assert service.release("web:2") == "web:2"

    install(aws, "unneeded", "FunctionName=renamed")
    install(aws, "needed", "Forms=custom")
    service.delete()
    install(aws, "needed", "Forms=registry")
    assert "Function" not in aws.resources("needed")


def test_the_type_is_not_taken_from_a_service_that_needs_it(aws):
    install(aws, "typed", *own_names("typed"))
    template = json.dumps({"Resources": {"Web": {"Type": "Delta::ECS::Service"}}})
    stack = aws.cloudformation.create_stack(StackName="typed-shop", TemplateBody=template)["StackId"]
    aws.settle(stack, "CREATE_COMPLETE")
    assert "Web in typed-shop" in install(aws, "typed", "Forms=custom", succeeds=False)

    aws.cloudformation.delete_stack(StackName=stack)
    aws.settle(stack, "DELETE_COMPLETE")
    install(aws, "typed", "Forms=custom")


def test_a_second_installation_may_not_take_the_type_over(aws):
    install(aws, "ecs-delta")
    assert "the stack ecs-delta has registered" in install(aws, "team", *own_names("team"), succeeds=False)
    install(aws, "team", *own_names("team"), "Forms=custom")
    assert "the stack ecs-delta has registered" in install(aws, "team", "Forms=both", succeeds=False)


def test_a_type_that_cannot_be_deregistered_is_no_success(aws):
    install(aws, "stuck-type")
    assert "is still there: TypeVersion: " in install(aws, "stuck-type", "Forms=custom", succeeds=False)


def test_an_export_deploys_with_no_transform_and_a_later_release_is_not_downgraded(aws, env, tmp_path):
    # In `env`, every endpoint refuses connections.
    run(*command("--export", tmp_path), env=env)
    template = tmp_path / "ecs-delta.yaml"
    assert "Transform" not in template.read_text()
    run(built(CFN_LINT), "--regions", "us-east-1", "cn-north-1", "us-gov-west-1", "--template", template, env=env)

    s3, version = aws.client("s3"), run(ECS_DELTA, "--version").split()[1]
    s3.create_bucket(Bucket=f"company-{REGION}")
    for package in tmp_path.rglob("*.zip"):
        assert package.read_bytes() == (HANDLER_ZIP.parent / package.name).read_bytes()
        assert version in package.parts
        s3.put_object(Bucket=f"company-{REGION}", Key=str(package.relative_to(tmp_path)), Body=package.read_bytes())
    given = dict(it.split("=") for it in (*own_names("later"), "BucketPrefix=company"))
    aws.cloudformation.create_stack(
        StackName="later",
        TemplateBody=template.read_text().replace(f"Value: {version}", "Value: 10.0.0"),
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in given.items()],
        Capabilities=["CAPABILITY_IAM"],
    )
    aws.settle("later", "CREATE_COMPLETE")
    size = aws.client("lambda").get_function_configuration(FunctionName="later")["CodeSize"]
    assert size == HANDLER_ZIP.stat().st_size

    assert f"has ecs-delta 10.0.0, and this is {version}" in install(aws, "later", succeeds=False)
    install(aws, "later", flags=["--allow-downgrade"])
    assert aws.outputs("later")["Version"] == version


def test_another_stack_is_not_installed_over(aws):
    template = json.dumps({"Resources": {"Queue": {"Type": "AWS::SQS::Queue"}}})
    aws.cloudformation.create_stack(StackName="orders", TemplateBody=template)
    aws.settle("orders", "CREATE_COMPLETE")
    assert "is no installation of ecs-delta" in install(aws, "orders", succeeds=False)
    assert list(aws.resources("orders")) == ["Queue"]


def test_a_failed_install_says_why_and_can_be_run_again(aws):
    output = install(aws, "again", *own_names("again"), "RolePath=/refused/", succeeds=False)
    assert re.search(r"error: the stack ended as \w+: TypeVersion: .*cannot be assumed", output)
    install(aws, "again", *own_names("again"))


def test_a_given_bucket_is_used_and_never_created(aws):
    assert "NoSuchBucket" in install(aws, "own", *own_names("own"), flags=("--bucket", "mine"), succeeds=False)
    assert not exists(aws, "own")

    aws.client("s3").create_bucket(Bucket="mine")
    install(aws, "own", *own_names("own"), flags=("--bucket", "mine"))
    sizes = [it["Size"] for it in aws.client("s3").list_objects_v2(Bucket="mine")["Contents"]]
    assert sorted(sizes) == sorted(it.stat().st_size for it in (HANDLER_ZIP, REGISTRY_ZIP))


def test_cloudformations_own_check_of_a_parameter_is_passed_on(aws):
    assert "must be role ARNs" in install(aws, "refused", "PassableRoleArns=*", succeeds=False)
    assert not exists(aws, "refused")
