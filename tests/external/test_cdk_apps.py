"""Fresh TypeScript and Python apps install the built CDK packages, and deploy with the handler inside them."""

import json
import re
import tarfile
import zipfile

import pytest

from support import cdk
from support.cdk_role import Role, action_of
from support.offline import ACCOUNT, REGION
from support.paths import EXAMPLES, HANDLER_ZIP, ROOT, built
from support.simulator import ECS, TEST_CALLER, fetch

OLD, NEW, BROKEN = "nginx:1.28", "nginx:1.29", "crash:1"
EXAMPLE, STACK = EXAMPLES / "cdk", "EcsDeltaShop"
ECS_ARN = f"arn:aws:ecs:{REGION}:{ACCOUNT}"


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    with cdk.account(env, sim, tmp_path_factory.mktemp("ministack")) as running:
        yield running


@pytest.fixture(scope="module")
def example(aws, tmp_path_factory):
    """examples/cdk, compiled against the tarball. So is code that was written for the first release."""
    sources = [EXAMPLE / "app.ts", EXAMPLE / "shop-stack.ts", ROOT / "cdk/test/released/call-sites.ts"]
    app = cdk.node_app(tmp_path_factory.mktemp("app"), aws.env, "pinned", EXAMPLE / "cdk.json", *sources)
    flags = ("--strict", "--skipLibCheck", "--module", "node16", "--target", "es2022")
    app.run(built(cdk.NODE_MODULES["floor"] / ".bin/tsc"), *flags, *(it.name for it in sources))
    return app


def handlers_calls(sim):
    return [call for call in fetch(f"{sim.url}/_sim/calls") if call["caller"] != TEST_CALLER]


def assert_nothing_is_installed(aws, stack):
    assert "ecs-delta-service-token" not in [it["Name"] for it in aws.cloudformation.list_exports()["Exports"]]
    functions = [it["FunctionName"] for it in aws.client("lambda").list_functions()["Functions"]]
    assert functions == [aws.resources(stack)["EcsDeltaHandler"]]


def test_both_packages_hold_the_handler_that_was_built():
    with tarfile.open(built(cdk.TARBALL)) as tarball:
        assert tarball.extractfile("package/handler.zip").read() == built(HANDLER_ZIP).read_bytes()
        top = {name.split("/")[1] for name in tarball.getnames()}
    assert top == {".jsii", "LICENSE", "README.md", "handler.zip", "lib", "package.json"}
    with zipfile.ZipFile(built(cdk.WHEEL)) as wheel:
        [inner] = [name for name in wheel.namelist() if name.endswith(".tgz")]
        with tarfile.open(fileobj=wheel.open(inner)) as tarball:
            assert tarball.extractfile("package/handler.zip").read() == HANDLER_ZIP.read_bytes()


def test_a_typescript_app_releases_through_its_own_handler_within_its_role(aws, sim, example):
    earlier = len(handlers_calls(sim))
    example.deploy(handler="bundled")
    assert_nothing_is_installed(aws, STACK)
    outputs = aws.outputs(STACK)
    arn, application = (
        f"{ECS_ARN}:service/{outputs['ClusterName']}/{outputs['ServiceName']}",
        outputs["ApplicationName"],
    )
    assert sim.images_with_traffic(arn) == {OLD: 100}

    # Only the image differs, so the API spares two more runs of the CDK.
    deployed = json.dumps(example.output(f"{STACK}.template.json"))
    for image, expected in ((NEW, "UPDATE_COMPLETE"), (BROKEN, "UPDATE_ROLLBACK_COMPLETE")):
        body = deployed.replace(OLD, image)
        aws.cloudformation.update_stack(StackName=STACK, TemplateBody=body, Capabilities=["CAPABILITY_IAM"])
        aws.settle(STACK, expected)
        assert sim.images_with_traffic(arn) == {NEW: 100}

    role = Role(aws, STACK)
    listener = aws.resources(STACK)[cdk.only(json.loads(deployed), "Custom::EcsListener")[0]]
    task = sim.call(ECS, "DescribeTaskDefinition", taskDefinition=sim.service(arn)["taskDefinition"])["taskDefinition"]
    roles = [it["Arn"] for it in aws.client("iam").list_roles()["Roles"]]
    assert set(filter(role.may_pass, roles)) == {task["taskRoleArn"], task["executionRoleArn"]}

    cdk.delete(aws, STACK)
    calls = handlers_calls(sim)[earlier:]
    writes = {action_of(call) for call in calls if call["write"]}
    assert {"ecs:CreateService", "codedeploy:CreateDeployment", "ecs:DeleteService"} <= writes
    assert {"elasticloadbalancing:CreateListener", "elasticloadbalancing:DeleteListener"} <= writes
    assert role.denied(calls, arn, application, listener) == set()
    other_listener = listener.replace(f"/{STACK}/", "/other/")
    elsewhere = role.denied(calls, f"{ECS_ARN}:service/other/{outputs['ServiceName']}", "other", other_listener)
    # IAM has no resource for this one.
    assert writes - elsewhere == {"codedeploy:StopDeployment"}


def test_the_example_needs_no_look_up_or_docker_and_its_group_passes_only_the_tasks_roles(example):
    example.synth(form="registry", image="shop:2")
    template = example.output(f"{STACK}.template.json")
    task_id, task = cdk.only(template, "AWS::ECS::TaskDefinition")
    assert cdk.only(template, "Delta::ECS::Service")[1]["TaskDefinition"] == {"Ref": task_id}
    assert task["ContainerDefinitions"][0]["Image"] == "shop:2"
    assert "missing" not in example.output("manifest.json")
    assert example.output(f"{STACK}.assets.json")["dockerImages"] == {}

    role_id, _ = cdk.only(template, "AWS::CodeDeploy::DeploymentGroup")[1]["ServiceRoleArn"]["Fn::GetAtt"]
    role = template["Resources"][role_id]["Properties"]
    assert "ManagedPolicyArns" not in role
    statements = [it for policy in role["Policies"] for it in policy["PolicyDocument"]["Statement"]]
    risky = [(it["Action"], it["Resource"]) for it in statements if re.search("iam:|lambda:", str(it["Action"]))]
    assert risky == [("iam:PassRole", [task["TaskRoleArn"], task["ExecutionRoleArn"]])]


def assert_has_the_python_options(app):
    template = app.output("PythonShop.template.json")
    _, service = cdk.only(template, "Custom::EcsService")
    assert service["ServiceToken"] == {"Fn::GetAtt": ["EcsDeltaHandler", "Arn"]}
    assert service["Rollout"] == {"TimeoutMinutes": 20, "OnBusy": "FAIL", "MaxFailedTasks": 3}
    assert service["ExternallyManaged"] == ["DesiredCount"]
    assert service["KeepLiveImages"] == [{"ContainerName": "web", "Environment": ["GIT_HASH"]}]
    assert template["Resources"][service["TaskDefinition"]["Ref"]]["UpdateReplacePolicy"] == "Retain"


def test_a_python_app_deploys_through_its_own_handler_within_its_role(aws, sim, tmp_path):
    app, earlier = cdk.python_app(tmp_path, aws.env, "pinned"), len(handlers_calls(sim))
    app.deploy()
    assert_has_the_python_options(app)
    assert_nothing_is_installed(aws, "PythonShop")
    arn = aws.outputs("PythonShop")["ServiceArn"]
    assert sim.service(arn)["runningCount"] == 2

    role, revision = Role(aws, "PythonShop"), sim.service(arn)["taskDefinition"]
    assert role.allows("ecs:RegisterTaskDefinition", revision, {})
    assert not role.allows("ecs:RegisterTaskDefinition", f"{ECS_ARN}:task-definition/other:1", {})
    assert role.allows("ecs:ListTaskDefinitions", "*", {})
    assert not role.allows("ecs:DeregisterTaskDefinition", "*", {})

    cdk.delete(aws, "PythonShop")
    calls = handlers_calls(sim)[earlier:]
    assert "ecs:DeleteService" in map(action_of, calls)
    assert role.denied(calls, arn) == set()


def test_a_python_app_synthesizes_at_the_floor_and_is_told_of_a_bad_choice(env, tmp_path):
    app = cdk.python_app(tmp_path, env, "floor")
    assert "form must be 'custom' or 'registry', not 'native'" in app.synth()
    assert_has_the_python_options(app)
