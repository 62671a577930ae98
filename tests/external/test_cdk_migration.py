"""A CDK migration on ministack, with the bundled handler and the oldest aws-cdk-lib that the library allows.

ministack lets a logical id change its type, which CloudFormation refuses. cdk/test/guards.test.ts has the steps that
rest on that rule.
"""

import json

import pytest

from support import cdk
from support.offline import ACCOUNT, REGION
from support.simulator import ECS


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    with cdk.account(env, sim, tmp_path_factory.mktemp("ministack")) as running:
        yield running


@pytest.fixture(scope="module")
def app(aws, tmp_path_factory):
    app = cdk.node_app(tmp_path_factory.mktemp("app"), aws.env, "floor", cdk.APPS / "migration/app.js")
    app.synth()
    # `cdk deploy` would take seconds a step, so the steps go through the API and the handler is uploaded here.
    [zip_file] = (app.folder / "cdk.out/adopt").glob("asset.*.zip")
    code = cdk.only(app.output("adopt/Shop.template.json"), "AWS::Lambda::Function")[1]["Code"]
    bucket = f"cdk-hnb659fds-assets-{ACCOUNT}-{REGION}"
    aws.client("s3").put_object(Bucket=bucket, Key=code["S3Key"], Body=zip_file.read_bytes())
    return app


class Shop:
    """A stack with a native service."""

    def __init__(self, aws, sim, app, name):
        self.aws, self.sim, self.app, self.name = aws, sim, app, name
        self.id = aws.cloudformation.create_stack(**self._request("native"))["StackId"]
        aws.settle(self.id, "CREATE_COMPLETE")
        self.arn = aws.outputs(name)["ServiceArn"]
        self.tasks = self._tasks()
        assert len(self.tasks) == 2
        sim.new_writes()

    def deploy(self, step, expected="UPDATE_COMPLETE"):
        """Checks that the same tasks run afterwards, and that the handler wrote nothing but tags."""
        self.aws.cloudformation.update_stack(**self._request(step))
        self.aws.settle(self.id, expected)
        assert (self.aws.outputs(self.name)["ServiceArn"], self._tasks()) == (self.arn, self.tasks)
        assert {api for api, _ in self.sim.new_writes()} <= {"TagResource", "UntagResource"}

    def _tasks(self):
        return sorted(self.sim.call(ECS, "ListTasks", cluster=self.arn.split("/")[1])["taskArns"])

    def _request(self, step):
        body = json.dumps(self.app.output(f"{step}/Shop.template.json"))
        return {"StackName": self.name, "TemplateBody": body, "Capabilities": ["CAPABILITY_IAM"]}


def test_the_steps_in_order_keep_the_tasks_and_then_the_option_can_go(aws, sim, app):
    shop = Shop(aws, sim, app, "in-order")
    for step in ("retain", "adopt", "own"):
        shop.deploy(step)
    assert aws.resources(shop.name)["WebDelta"] == shop.arn
    assert aws.client("ssm").get_parameters_by_path(Path="/ecs-delta/in-order", Recursive=True)["Parameters"] == []
    assert app.output("removed/Shop.template.json") == app.output("own/Shop.template.json")

    cdk.delete(aws, shop.name)
    assert "DeleteService" in [api for api, _ in sim.new_writes()]


@pytest.mark.parametrize("earlier", [[], ["retain", "native"]], ids=["never-retained", "retain-reverted"])
def test_adopt_is_refused_unless_retain_is_deployed(aws, sim, app, earlier, request):
    # Another environment's retain step must not count.
    Shop(aws, sim, app, f"other-{request.node.callspec.id}").deploy("retain")

    shop = Shop(aws, sim, app, request.node.callspec.id)
    for step in earlier:
        shop.deploy(step)
    shop.deploy("adopt", "UPDATE_ROLLBACK_COMPLETE")
    assert any("deploy-migration-retain-first" in reason for reason in aws.failures(shop.name))

    shop.deploy("retain")
    shop.deploy("adopt")
