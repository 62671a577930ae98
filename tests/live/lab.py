"""One check's own service, stack and deployment group, and the calls that checks make on them."""

import json
from typing import Any

from live import templates
from live.account import Json, items
from live.sandbox import Sandbox
from live.stacks import Stack, template
from live.templates import CONTAINER, PORT, ref

FIRST_LISTENER_PORT = 8000
# Longer than any check: the check itself ends such a wait.
HOLD_MINUTES = 600
FINISHED = ("Succeeded", "Failed", "Stopped")


class Lab:
    def __init__(self, sandbox: Sandbox, number: int) -> None:
        self.sandbox, self.account = sandbox, sandbox.account
        self.ecs, self.codedeploy = self.account.ecs, self.account.codedeploy
        self.cluster = sandbox.run
        self.name = f"{sandbox.run}-check-{number}"
        self.stack = Stack(self.account, self.name)
        self.address = {"cluster": self.cluster, "service": self.name}
        self.group = {"applicationName": sandbox.run, "deploymentGroupName": self.name}
        # The outputs of `prepare`.
        self.has: dict[str, str] = {}
        self._port = FIRST_LISTENER_PORT + number
        # A target group's name has at most 32 characters.
        self._target_groups = f"{sandbox.run}-{number}"

    def task_definition(self, release: str, image: str = templates.IMAGE) -> Json:
        return templates.task_definition(self.name, self.sandbox.shared()["TaskRole"], release, image)

    def listener(self) -> Json:
        return templates.listener(self._target_groups, self._port, self.sandbox.shared())

    def prepare(self, listener: bool = False, **resources: Json) -> None:
        """Creates the task definitions First, Second and Broken, and whatever else is asked for."""
        resources["First"] = self.task_definition("1")
        # In turn, since ECS refuses concurrent registrations in one family.
        resources["Second"] = self.task_definition("2") | {"DependsOn": "First"}
        resources["Broken"] = self.task_definition("3", templates.MISSING_IMAGE) | {"DependsOn": "Second"}
        resources |= self.listener() if listener else {}
        self.has = self.stack.create(template(resources, **{name: ref(name) for name in resources}))

    def network(self) -> Json:
        shared = self.sandbox.shared()
        subnets, groups = [shared["Subnet0"], shared["Subnet1"]], [shared["SecurityGroup"]]
        return {"awsvpcConfiguration": {"subnets": subnets, "securityGroups": groups, "assignPublicIp": "ENABLED"}}

    def load_balancers(self) -> list[Json]:
        return [{"targetGroupArn": self.has["Blue"], "containerName": CONTAINER, "containerPort": PORT}]

    def tasks_from(self, definition: str) -> Json:
        return {"taskDefinition": self.has[definition], "launchType": "FARGATE", "networkConfiguration": self.network()}

    def creation(self, **members: Any) -> Json:
        request = {"cluster": self.cluster, "serviceName": self.name, "desiredCount": 1} | self.tasks_from("First")
        return request | ({"loadBalancers": self.load_balancers()} if "Blue" in self.has else {}) | members

    def create(self, **members: Any) -> None:
        self.ecs.create_service(**self.creation(**members))
        self.account.until("the new service to show", self.service)

    def update(self, **members: Any) -> Json:
        return dict(self.ecs.update_service(**self.address, **members)["service"])

    def service(self) -> Json:
        """Empty if there is none."""
        return dict(next(iter(self.ecs.describe_services(cluster=self.cluster, services=[self.name])["services"]), {}))

    def fleets(self) -> list[Json]:
        """The service's task sets and deployments."""
        service = self.service()
        return [*service.get("taskSets", []), *service.get("deployments", [])]

    def primary(self) -> Json:
        return next((fleet for fleet in self.fleets() if fleet["status"] == "PRIMARY"), {})

    def await_steady(self) -> None:
        def steady() -> bool:
            primary = self.primary()
            return primary.get("rolloutState") == "COMPLETED" or primary.get("stabilityStatus") == "STEADY_STATE"

        self.account.until("the service to be steady", steady)

    def await_running(self, count: int) -> None:
        self.account.until(f"{count} tasks to run", lambda: self.service().get("runningCount") == count)

    def service_deployments(self) -> list[Json]:
        """Oldest first."""
        listed = self.ecs.list_service_deployments(**self.address, maxResults=100)["serviceDeployments"]
        return sorted(listed, key=lambda it: it["createdAt"])

    def service_deployment(self, position: int) -> Json:
        listed = self.account.until("a service deployment to be listed", lambda: self.service_deployments()[position:])
        arns = [listed[0]["serviceDeploymentArn"]]
        return dict(self.ecs.describe_service_deployments(serviceDeploymentArns=arns)["serviceDeployments"][0])

    def finished_service_deployment(self, position: int) -> Json:
        self.account.until("a service deployment to end", lambda: self.service_deployment(position).get("finishedAt"))
        return self.service_deployment(position)

    def group_settings(self, listener: str, approval: bool = False, holds_blue: bool = False) -> Json:
        ready = {"actionOnTimeout": "STOP_DEPLOYMENT", "waitTimeInMinutes": HOLD_MINUTES}
        termination = {"action": "TERMINATE", "terminationWaitTimeInMinutes": HOLD_MINUTES if holds_blue else 0}
        pair = {
            "targetGroups": [{"name": f"{self._target_groups}-{colour}"} for colour in ("blue", "green")],
            "prodTrafficRoute": {"listenerArns": [listener]},
        }
        return self.group | {
            "serviceRoleArn": self.sandbox.shared()["CodeDeployRole"],
            "deploymentConfigName": "CodeDeployDefault.ECSAllAtOnce",
            "deploymentStyle": {"deploymentType": "BLUE_GREEN", "deploymentOption": "WITH_TRAFFIC_CONTROL"},
            "blueGreenDeploymentConfiguration": {
                "deploymentReadyOption": ready if approval else {"actionOnTimeout": "CONTINUE_DEPLOYMENT"},
                "terminateBlueInstancesOnDeploymentSuccess": termination,
            },
            "ecsServices": [{"clusterName": self.cluster, "serviceName": self.name}],
            "loadBalancerInfo": {"targetGroupPairInfoList": [pair]},
        }

    def start_code_deploy_service(self, **members: Any) -> None:
        self.prepare(listener=True)
        self.create(deploymentController={"type": "CODE_DEPLOY"}, **members)
        self.await_steady()

    def start_external_service(self) -> None:
        self.prepare()
        external = {"type": "EXTERNAL"}
        self.ecs.create_service(
            cluster=self.cluster, serviceName=self.name, desiredCount=1, deploymentController=external
        )
        self.account.until("the new service to show", self.service)
        scale = {"unit": "PERCENT", "value": 100}
        task_set = self.ecs.create_task_set(**self.address, **self.tasks_from("First"), scale=scale)["taskSet"]
        self.ecs.update_service_primary_task_set(**self.address, primaryTaskSet=task_set["id"])
        self.await_steady()

    def add_group(self, **waits: bool) -> None:
        self.codedeploy.create_deployment_group(**self.group_settings(self.has["Listener"], **waits))

    def release(self, definition: str, **more: Json) -> str:
        """Starts a CodeDeploy deployment, and returns its id."""
        properties = {
            "TaskDefinition": self.has[definition],
            "LoadBalancerInfo": {"ContainerName": CONTAINER, "ContainerPort": PORT},
        }
        target = {"TargetService": {"Type": "AWS::ECS::Service", "Properties": properties | more}}
        content = json.dumps({"version": "0.0", "Resources": [target]})
        revision = {"revisionType": "AppSpecContent", "appSpecContent": {"content": content}}
        return str(self.codedeploy.create_deployment(**self.group, revision=revision)["deploymentId"])

    def releases(self) -> list[str]:
        return items(self.codedeploy, "list_deployments", "deployments", **self.group)

    def release_info(self, release: str) -> Json:
        return dict(self.codedeploy.get_deployment(deploymentId=release)["deploymentInfo"])

    def await_release(self, release: str, *statuses: str) -> Json:
        """Until it has one of the statuses, or has finished."""
        wanted = (*statuses, *FINISHED)
        self.account.until(f"the deployment {release}", lambda: self.release_info(release)["status"] in wanted)
        return self.release_info(release)
