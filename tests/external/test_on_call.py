"""The question that `approve`, `finish` and `abort` ask on a terminal."""

import json
import os
import pty
import subprocess

import pytest

from support.paths import ECS_DELTA, built
from support.processes import TOOL_SECONDS
from support.simulator import CODEDEPLOY, ECS

ELB = "arn:aws:elasticloadbalancing:us-east-1:123456789012"
BLUE, GREEN = (f"{ELB}:targetgroup/{name}/0123456789abcdef" for name in ("blue", "green"))
LONG_MINUTES = 2800


class Service:
    """Its releases wait for a person, unless `holds`: they then shift at once, and keep the old tasks."""

    def __init__(self, sim, name, on_code_deploy, holds):
        self.sim, self.name, self.on_code_deploy = sim, name, on_code_deploy
        sim.call(ECS, "CreateCluster", clusterName=name)
        balancer = {"targetGroupArn": BLUE, "containerName": "app", "containerPort": 80}
        request = {"cluster": name, "serviceName": name, "taskDefinition": self.register(), "desiredCount": 1}
        if on_code_deploy:
            request["deploymentController"] = {"type": "CODE_DEPLOY"}
        else:
            role = "arn:aws:iam::123456789012:role/shop"
            advanced = {"alternateTargetGroupArn": GREEN, "productionListenerRule": "arn:rule", "roleArn": role}
            balancer["advancedConfiguration"] = advanced
            timeout = {"timeoutInMinutes": LONG_MINUTES, "action": "ROLLBACK"}
            hook = {
                "targetType": "PAUSE",
                "lifecycleStages": ["POST_TEST_TRAFFIC_SHIFT"],
                "timeoutConfiguration": timeout,
            }
            request["deploymentConfiguration"] = {"strategy": "BLUE_GREEN", "lifecycleHooks": [hook]}
        network = {"awsvpcConfiguration": {"subnets": ["subnet-a"]}}
        sim.call(
            ECS,
            "CreateService",
            **request,
            loadBalancers=[balancer],
            launchType="FARGATE",
            networkConfiguration=network,
        )
        if on_code_deploy:
            self.add_group(holds)

    def add_group(self, holds):
        ready = {"actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": LONG_MINUTES}
        hold = {"action": "TERMINATE", "terminationWaitTimeInMinutes": LONG_MINUTES}
        waits = {"terminateBlueInstancesOnDeploymentSuccess": hold} | (
            {} if holds else {"deploymentReadyOption": ready}
        )
        pair = {
            "targetGroups": [{"name": "blue"}, {"name": "green"}],
            "prodTrafficRoute": {"listenerArns": [f"{ELB}:listener/app/shop/1/{self.name}"]},
        }
        self.sim.call(CODEDEPLOY, "CreateApplication", applicationName=self.name, computePlatform="ECS")
        self.sim.call(
            CODEDEPLOY,
            "CreateDeploymentGroup",
            applicationName=self.name,
            deploymentGroupName=self.name,
            serviceRoleArn="arn:aws:iam::123456789012:role/shop",
            ecsServices=[{"clusterName": self.name, "serviceName": self.name}],
            blueGreenDeploymentConfiguration=waits,
            loadBalancerInfo={"targetGroupPairInfoList": [pair]},
        )

    def register(self):
        container = {"name": "app", "image": "app:1", "portMappings": [{"containerPort": 80}]}
        reply = self.sim.call(ECS, "RegisterTaskDefinition", family=self.name, containerDefinitions=[container])
        return reply["taskDefinition"]["taskDefinitionArn"]

    def release(self):
        """It takes the place of any that is running."""
        if not self.on_code_deploy:
            self.sim.call(ECS, "UpdateService", cluster=self.name, service=self.name, taskDefinition=self.register())
            return
        names = {"applicationName": self.name, "deploymentGroupName": self.name}
        running = self.sim.call(CODEDEPLOY, "ListDeployments", **names, includeOnlyStatuses=["Ready", "InProgress"])
        for deployment in running["deployments"]:
            self.sim.call(CODEDEPLOY, "StopDeployment", deploymentId=deployment, autoRollbackEnabled=True)
        target = {"TaskDefinition": self.register(), "LoadBalancerInfo": {"ContainerName": "app", "ContainerPort": 80}}
        appspec = {
            "version": 0.0,
            "Resources": [{"TargetService": {"Type": "AWS::ECS::Service", "Properties": target}}],
        }
        revision = {"revisionType": "AppSpecContent", "appSpecContent": {"content": json.dumps(appspec)}}
        self.sim.call(CODEDEPLOY, "CreateDeployment", **names, revision=revision)


def answer(service, env, command, reply, meanwhile=lambda: None):
    """Returns the exit status, what was printed, and the names of the writes."""
    keyboard, terminal = pty.openpty()
    arguments = [built(ECS_DELTA), command, "--cluster", service.name, "--service", service.name]
    env = env | {"AWS_ENDPOINT_URL": service.sim.url, "AWS_ACCESS_KEY_ID": "person"}
    service.sim.new_writes()
    with subprocess.Popen(
        arguments, env=env, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        shown = b""
        while not shown.endswith(b"[y/N] "):
            more = os.read(process.stdout.fileno(), 4096)
            assert more, shown.decode()
            shown += more
        meanwhile()
        os.write(keyboard, reply.encode() + b"\n")
        shown += process.communicate(timeout=TOOL_SECONDS)[0]
    os.close(keyboard)
    os.close(terminal)
    return process.returncode, shown.decode(), [api for api, _ in service.sim.new_writes()]


@pytest.mark.parametrize(
    ("command", "api"),
    [
        ("approve", "ContinueDeployment"),
        ("finish", "ContinueDeployment"),
        ("abort", "StopDeployment"),
        ("approve", "ContinueServiceDeployment"),
        ("abort", "StopServiceDeployment"),
    ],
)
def test_only_a_yes_acts_and_only_on_the_deployment_that_was_shown(sim, env, command, api):
    service = Service(sim, f"{command}-{api}", on_code_deploy="Service" not in api, holds=command == "finish")
    service.release()
    for reply in ("", "no"):
        status, shown, writes = answer(service, env, command, reply)
        assert (status, writes) == (1, []), shown

    status, shown, writes = answer(service, env, command, "y", meanwhile=service.release)
    assert (status, writes) == (1, [])
    assert "things have changed, so nothing was done" in shown

    status, shown, writes = answer(service, env, command, "y")
    assert (status, writes) == (0, [api]), shown
