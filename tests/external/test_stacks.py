"""The examples, end to end: a CloudFormation engine invokes the packaged function, which drives the simulator.

The engine is ministack's. launchers/run_ministack.py says which resource types we add to it. Hooks are
checked in the AppSpec; the simulator does not run their functions.
"""

import json

import pytest

from support import ministack
from support.offline import ACCOUNT, REGION
from support.paths import CDK, EXAMPLES, SAM, built
from support.processes import run
from support.simulator import CODEDEPLOY, ECS

OLD, NEW = "nginx:1.28", "nginx:1.29"
# The simulator's tasks crash if their image says so.
BROKEN = "crash:1"


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    with ministack.started(env | endpoints, tmp_path_factory.mktemp("ministack")) as running:
        running.install(f"PassableRoleArns=arn:aws:iam::{ACCOUNT}:role/shop-* LoadBalancerNames=shop-*,EcsDeltaShop")
        yield running


@pytest.fixture(scope="module")
def network(aws):
    """The parameters that every example takes."""
    subnets = aws.client("ec2").describe_subnets()["Subnets"][:2]
    return {"VpcId": subnets[0]["VpcId"], "Subnets": ",".join(it["SubnetId"] for it in subnets)}


@pytest.fixture(autouse=True)
def _forget_earlier_writes(sim):
    sim.new_writes()


class Stack:
    """A template deployed through CloudFormation's own API."""

    def __init__(self, aws, name, body, parameters):
        self.aws, self.name, self.body, self.parameters = aws, name, body, parameters
        self.id = aws.cloudformation.create_stack(**self._request({}))["StackId"]
        aws.settle(self.id, "CREATE_COMPLETE")
        self.service_arn = aws.outputs(name)["ServiceArn"]

    def update(self, expected="UPDATE_COMPLETE", **changes):
        self.aws.cloudformation.update_stack(**self._request(changes))
        self.aws.settle(self.id, expected)
        assert self.aws.resources(self.name)["Service"] == self.service_arn
        if expected == "UPDATE_COMPLETE":
            self.parameters = self.parameters | changes

    def delete(self):
        self.aws.cloudformation.delete_stack(StackName=self.name)
        self.aws.settle(self.id, "DELETE_COMPLETE")

    def _request(self, changes):
        parameters = [{"ParameterKey": k, "ParameterValue": v} for k, v in (self.parameters | changes).items()]
        request = {"StackName": self.name, "TemplateBody": self.body, "Parameters": parameters}
        return request | {"Capabilities": ["CAPABILITY_IAM"]}


def changes(sim):
    """The handler's new writes, less its bookkeeping tags."""

    def bookkeeping(api, request):
        keys = [tag["key"] for tag in request.get("tags", [])] + request.get("tagKeys", [])
        return api in ("TagResource", "UntagResource") and all(key.startswith("ecs-delta:") for key in keys)

    return [write for write in sim.new_writes() if not bookkeeping(*write)]


def only_change(sim, expected_api):
    made = changes(sim)
    assert [api for api, _ in made] == [expected_api]
    return made[0][1]


def created(sim, listeners):
    """Checks that the listeners were created, then the service, and nothing else. Returns the service's request."""
    made = [write for write in changes(sim) if write[0] != "AddTags"]
    assert [api for api, _ in made] == ["CreateListener"] * listeners + ["CreateService"]
    return made[-1][1]


def released(sim, arn, image):
    """Checks that one CodeDeploy deployment, and nothing else, brought the image live. Returns its AppSpec."""
    appspec = json.loads(only_change(sim, "CreateDeployment")["revision"]["appSpecContent"]["content"])
    assert sim.image(appspec["Resources"][0]["TargetService"]["Properties"]["TaskDefinition"]) == image
    assert sim.images_with_traffic(arn) == {image: 100}
    return appspec


def hook_arn(aws, stack):
    return f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{aws.resources(stack)['SmokeTest']}"


def gone(sim, arn):
    """A stack deletes its cluster after its service, and the simulator refuses that while the service is there."""
    deletions = [request["service"] for api, request in sim.new_writes() if api == "DeleteService"]
    return deletions in ([arn], [arn.split("/")[-1]])


def test_blue_green_is_created_released_rolled_back_and_deleted(aws, sim, network):
    stack = Stack(aws, "shop-blue-green", (EXAMPLES / "blue-green.yaml").read_text(), network)
    arn = stack.service_arn
    _, cluster, name = arn.split("/")
    assert created(sim, listeners=2)["serviceName"] == aws.outputs(stack.name)["ServiceName"] == name
    assert sim.images_with_traffic(arn) == {OLD: 100}

    # As the autoscaler would.
    sim.call(ECS, "UpdateService", cluster=cluster, service=name, desiredCount=7)
    stack.update(Image=NEW)
    assert released(sim, arn, NEW)["Hooks"] == [{"BeforeAllowTraffic": hook_arn(aws, stack.name)}]

    stack.update("UPDATE_ROLLBACK_COMPLETE", Image=BROKEN)
    assert [api for api, _ in changes(sim)] == ["CreateDeployment", "StopDeployment"]
    assert any("exit" in reason for reason in aws.failures(stack.name))
    assert sim.images_with_traffic(arn) == {NEW: 100}
    assert sim.service(arn)["runningCount"] == 7
    group = {"applicationName": aws.resources(stack.name)["Application"], "deploymentGroupName": "web"}
    unfinished = sim.call(CODEDEPLOY, "ListDeployments", **group, includeOnlyStatuses=["Created", "InProgress"])
    assert unfinished["deployments"] == []

    stack.delete()
    assert gone(sim, arn)


def rolling_example():
    """ministack has no registry, so the example runs in the other form."""
    registry = "    Type: Delta::ECS::Service\n    Properties:\n"
    custom = "    Type: Custom::EcsService\n    Properties:\n      ServiceToken: !ImportValue ecs-delta-service-token\n"
    return (EXAMPLES / "rolling-spot.yaml").read_text().replace(registry, custom)


def test_rolling_is_sent_only_what_changed_and_a_tripped_breaker_rolls_the_stack_back(aws, sim, network):
    stack = Stack(aws, "shop-rolling", rolling_example(), network)
    arn = stack.service_arn
    assert len(only_change(sim, "CreateService")["capacityProviderStrategy"]) == 2

    stack.update(DesiredCount="3")
    assert only_change(sim, "UpdateService").keys() == {"cluster", "service", "desiredCount"}
    assert sim.service(arn)["runningCount"] == 3

    # An upgrade in between: the stack goes on using the same token.
    aws.install("LogRetentionDays=30")
    stack.update(Image=NEW)
    assert only_change(sim, "UpdateService").keys() == {"cluster", "service", "taskDefinition"}
    assert sim.image(sim.service(arn)["taskDefinition"]) == NEW

    stack.update("UPDATE_ROLLBACK_COMPLETE", Image=BROKEN)
    # ECS rolled back by itself, which leaves the stack's rollback nothing to write.
    assert sim.image(only_change(sim, "UpdateService")["taskDefinition"]) == BROKEN
    assert sim.image(sim.service(arn)["taskDefinition"]) == NEW

    stack.delete()
    assert gone(sim, arn)


def test_a_template_edit_keeps_the_pipelines_image_and_a_failing_one_rolls_back_to_its_revision(aws, sim, network):
    body = rolling_example()
    for old, new in {
        "Parameters:\n": 'Parameters:\n  Memory: {Type: String, Default: "512"}\n',
        'Memory: "512"': "Memory: !Ref Memory",
        "      Rollout:": "      KeepLiveImages: [{ContainerName: app}]\n      Rollout:",
        "::TaskDefinition\n": "::TaskDefinition\n    UpdateReplacePolicy: Retain\n",
        "stream-prefix: web\n": "stream-prefix: web\n        - {Name: app, Image: shop/web:placeholder}\n",
    }.items():
        assert body.count(old) == 1, old
        body = body.replace(old, new)
    stack = Stack(aws, "shop-shared", body, network)
    _, cluster, name = stack.service_arn.split("/")

    def live():
        revision = sim.service(stack.service_arn)["taskDefinition"]
        return sim.call(ECS, "DescribeTaskDefinition", taskDefinition=revision)["taskDefinition"]

    def ship(image):
        """As CodePipeline's ECS action would."""
        definition = {key: live()[key] for key in ("family", "networkMode", "cpu", "memory", "containerDefinitions")}
        definition["containerDefinitions"][1]["image"] = image
        revision = sim.call(ECS, "RegisterTaskDefinition", **definition)["taskDefinition"]["taskDefinitionArn"]
        sim.call(ECS, "UpdateService", cluster=cluster, service=name, taskDefinition=revision)
        return revision

    ship("shop/web:9f3c2a1")
    sim.new_writes()
    stack.update(Memory="1024")
    assert [api for api, _ in changes(sim)] == ["RegisterTaskDefinition", "UpdateService"]
    assert (live()["memory"], live()["containerDefinitions"][1]["image"]) == ("1024", "shop/web:9f3c2a1")

    pipelines = ship("shop/web:04be7d5")
    stack.update("UPDATE_ROLLBACK_COMPLETE", Image=BROKEN)
    assert any("with app's live image shop/web:04be7d5" in reason for reason in aws.failures(stack.name))
    assert (live()["taskDefinitionArn"], live()["memory"]) == (pipelines, "1024")
    assert sim.images_with_traffic(stack.service_arn) == {OLD: 100}

    stack.delete()
    assert gone(sim, stack.service_arn)


def test_sam_creates_releases_and_deletes(aws, sim, network, tmp_path):
    def sam(*arguments):
        run(built(SAM), *arguments, "--stack-name", "shop-sam", "--region", REGION, env=aws.env, cwd=tmp_path)

    def deploy(parameters):
        flags = ("--template-file", EXAMPLES / "sam/template.yaml", "--resolve-s3", "--capabilities", "CAPABILITY_IAM")
        sam("deploy", *flags, "--parameter-overrides", *(f"{name}={value}" for name, value in parameters.items()))

    deploy(network)
    arn = aws.outputs("shop-sam")["ServiceArn"]
    assert created(sim, listeners=1)["deploymentController"] == {"type": "CODE_DEPLOY"}

    deploy({"Image": NEW})
    assert aws.outputs("shop-sam")["ServiceArn"] == arn
    assert released(sim, arn, NEW)["Hooks"] == [{"AfterAllowTraffic": hook_arn(aws, "shop-sam")}]

    sam("delete", "--no-prompts")
    assert gone(sim, arn)


def test_cdk_creates_releases_and_destroys(aws, sim, tmp_path):
    def cdk(*arguments):
        run(built(CDK), "--no-notices", "--output", tmp_path, *arguments, env=aws.env, cwd=EXAMPLES / "cdk")

    def service_arn():
        outputs = aws.outputs("EcsDeltaShop")
        return f"arn:aws:ecs:{REGION}:{ACCOUNT}:service/{outputs['ClusterName']}/{outputs['ServiceName']}"

    cdk("bootstrap", f"aws://{ACCOUNT}/{REGION}")
    cdk("deploy", "--require-approval", "never")
    arn = service_arn()
    assert created(sim, listeners=1)["deploymentController"] == {"type": "CODE_DEPLOY"}
    assert sim.images_with_traffic(arn) == {OLD: 100}

    cdk("deploy", "--require-approval", "never", "--context", f"image={NEW}")
    assert service_arn() == arn
    released(sim, arn, NEW)

    # The assembly that was just deployed spares a third synthesis.
    cdk("destroy", "--force", "--app", tmp_path)
    assert gone(sim, arn)
