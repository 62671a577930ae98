"""What UpdateService accepts under each controller, and moves between controllers."""

import time
from collections.abc import Callable
from functools import partial

from live.account import Json
from live.checks import ACCEPTED, REFUSED, Check, Finding, Findings, attempt, noted
from live.cleanup import delete_service
from live.lab import Lab
from live.probes.services import MONITORING
from live.templates import with_weighted_rule

# Ten minutes, at the default pause.
LAG_POLLS = 120

SWITCHED_OFF: Json = {
    "serviceConnectConfiguration": {"enabled": False},
    "volumeConfigurations": [],
    "vpcLatticeConfigurations": [],
}
SETTINGS: Json = {
    "enableExecuteCommand": True,
    "availabilityZoneRebalancing": "DISABLED",
    "deploymentConfiguration": {"minimumHealthyPercent": 50},
}
TASK_CHANGES: Json = {"serviceRegistries": [], "monitoring": MONITORING, "forceNewDeployment": True}


def each_alone(lab: Lab, assumed: str, members: Json) -> Findings:
    for name, value in members.items():
        yield attempt(name, assumed, lab.update, **{name: value})


def live_values(lab: Lab) -> Findings:
    lab.start_code_deploy_service(desiredCount=0)
    live = {
        "taskDefinition": lab.has["First"],
        "networkConfiguration": lab.network(),
        "loadBalancers": lab.load_balancers(),
        "platformVersion": lab.primary()["platformVersion"],
    }
    yield from each_alone(lab, REFUSED, live)


def unlisted_for_code_deploy(lab: Lab) -> Findings:
    lab.start_code_deploy_service(desiredCount=0)
    yield from each_alone(lab, ACCEPTED, SWITCHED_OFF | SETTINGS)
    yield from each_alone(lab, REFUSED, TASK_CHANGES)


def unlisted_for_external(lab: Lab) -> Findings:
    lab.sandbox.shared()
    external = {"type": "EXTERNAL"}
    lab.ecs.create_service(cluster=lab.cluster, serviceName=lab.name, desiredCount=0, deploymentController=external)
    lab.account.until("the new service to show", lab.service)
    yield from each_alone(lab, ACCEPTED, SWITCHED_OFF)
    # Switching it on could be refused just because there is no task role.
    yield from each_alone(lab, REFUSED, SETTINGS | TASK_CHANGES | {"enableExecuteCommand": False})


def moving_to_code_deploy(lab: Lab) -> Findings:
    lab.prepare(listener=True)
    lab.create()
    lab.finished_service_deployment(0)
    tasks = lab.ecs.list_tasks(cluster=lab.cluster, serviceName=lab.name)["taskArns"]
    for controller in ("CODE_DEPLOY", "ECS"):
        before = {fleet["id"] for fleet in lab.fleets()}
        move = attempt(f"a move to {controller}", ACCEPTED, lab.update, deploymentController={"type": controller})
        yield move
        if move.observed != ACCEPTED:
            return
        lab.account.linger()
        yield Finding("new deployments or task sets", [], [it["id"] for it in lab.fleets() if it["id"] not in before])
    yield Finding("the tasks", tasks, lab.ecs.list_tasks(cluster=lab.cluster, serviceName=lab.name)["taskArns"])


def deployments_after_leaving(lab: Lab) -> Findings:
    def shown() -> list[str]:
        lab.account.linger()
        return [key for key in ("deployments", "taskSets") if lab.service().get(key)]

    lab.prepare()
    lab.create(desiredCount=0, availabilityZoneRebalancing="DISABLED")
    lab.finished_service_deployment(0)
    lab.update(deploymentController={"type": "EXTERNAL"})
    yield Finding("after a move to EXTERNAL", ["deployments"], shown())
    lab.ecs.create_task_set(**lab.address, **lab.tasks_from("Second"))
    yield Finding("after its first CreateTaskSet", ["taskSets"], shown())


def count_lag(start: Callable[[Lab], None], lab: Lab) -> Findings:
    def scale(count: int) -> Finding:
        looks: list[str] = []

        def caught_up() -> bool:
            task_set = lab.primary()
            computed = task_set["computedDesiredCount"]
            looks.append(f"{time.monotonic() - began:.0f} s: {computed}, {task_set['stabilityStatus']}")
            return bool(computed == count)

        lab.update(desiredCount=count)
        began = time.monotonic()
        followed = lab.account.within(LAG_POLLS, caught_up)
        seconds = round(time.monotonic() - began) if followed else "not within the wait"
        return noted(f"seconds until it follows a count of {count}", seconds, "; ".join(looks))

    start(lab)
    for count in (2, 0):
        yield scale(count)
        lab.await_running(count)
        lab.await_steady()


def monitoring_elsewhere(lab: Lab) -> Findings:
    def worded(finding: Finding) -> Findings:
        yield finding
        if finding.observed == REFUSED:
            yield noted("in the words", finding.evidence)

    lab.prepare(listener=True)
    code_deploy = {"deploymentController": {"type": "CODE_DEPLOY"}}
    monitored = {"desiredCount": 0, "monitoring": MONITORING}
    yield from worded(attempt("a new CODE_DEPLOY service with it", REFUSED, lab.create, **monitored, **code_deploy))
    delete_service(lab.account, lab.cluster, lab.name)
    lab.create(**monitored)
    lab.await_steady()
    yield from worded(attempt("a move to CODE_DEPLOY with it on", REFUSED, lab.update, **code_deploy))


def ready_for_blue_green(lab: Lab) -> Json:
    """Starts a CODE_DEPLOY service. Returns all that ECS's own blue/green needs, but for the controller."""
    lab.prepare(False, **with_weighted_rule(lab.listener()))
    lab.create(deploymentController={"type": "CODE_DEPLOY"})
    lab.await_steady()
    routing = {
        "alternateTargetGroupArn": lab.has["Green"],
        "productionListenerRule": lab.has["Rule"],
        "roleArn": lab.sandbox.shared()["TrafficRole"],
    }
    return {
        "deploymentConfiguration": {"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 0},
        "loadBalancers": [it | {"advancedConfiguration": routing} for it in lab.load_balancers()],
    }


def deployments_started(lab: Lab) -> list[str]:
    """Each service deployment's strategy, and how it ended."""
    lab.account.linger()
    ended = [lab.finished_service_deployment(position) for position in range(len(lab.service_deployments()))]
    return [
        f"{it.get('deploymentConfiguration', {}).get('strategy')} {it['status']} {it.get('statusReason', '')}".strip()
        for it in ended
    ]


def leaving_code_deploy_in_two_calls(lab: Lab) -> Findings:
    rest = ready_for_blue_green(lab)
    alone = attempt("the controller alone", ACCEPTED, lab.update, deploymentController={"type": "ECS"})
    yield alone
    if alone.observed == ACCEPTED:
        yield Finding("the deployments that it starts", [], deployments_started(lab))
        yield attempt("then the strategy and the load balancer", ACCEPTED, lab.update, **rest)
        yield noted("the deployments after both", deployments_started(lab))


def leaving_code_deploy_in_one_call(lab: Lab) -> Findings:
    rest = ready_for_blue_green(lab)
    move = attempt("all in one call", ACCEPTED, lab.update, deploymentController={"type": "ECS"}, **rest)
    yield move
    if move.observed == ACCEPTED:
        yield noted("the deployments that it starts", deployments_started(lab))


COUNT_LAG = "How long does `computedDesiredCount` lag?"
CHECKS = [
    Check("ecs/count-lag-code-deploy", COUNT_LAG, partial(count_lag, Lab.start_code_deploy_service)),
    Check("ecs/count-lag-external", COUNT_LAG, partial(count_lag, Lab.start_external_service)),
    Check("ecs/monitoring-elsewhere", "How is 20-second monitoring refused under `CODE_DEPLOY`?", monitoring_elsewhere),
    Check(
        "ecs/leaving-in-two-calls",
        "Can the controller alone be changed from `CODE_DEPLOY`?",
        leaving_code_deploy_in_two_calls,
    ),
    Check(
        "ecs/leaving-in-one-call",
        "What does one call from `CODE_DEPLOY` to `BLUE_GREEN` start?",
        leaving_code_deploy_in_one_call,
    ),
    Check("ecs/live-values", "Does `CODE_DEPLOY` still refuse a member sent with its live value?", live_values),
    Check(
        "ecs/unlisted-for-code-deploy",
        "Members that the API model does not list for `CODE_DEPLOY`",
        unlisted_for_code_deploy,
    ),
    Check("ecs/unlisted-for-external", "Members that it does not list for `EXTERNAL`", unlisted_for_external),
    Check("ecs/moving-to-code-deploy", "Can a service move to `CODE_DEPLOY`?", moving_to_code_deploy),
    Check(
        "ecs/deployments-after-leaving",
        "How long does a service that left `ECS` show `deployments`?",
        deployments_after_leaving,
    ),
]
