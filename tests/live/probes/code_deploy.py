"""What CodeDeploy does to a service."""

import json
from typing import Any

from live.account import Json, LiveError
from live.checks import ACCEPTED, REFUSED, Check, Finding, Findings, attempt, noted
from live.lab import FINISHED, Lab


def reach(lab: Lab, release: str, status: str) -> None:
    if (info := lab.await_release(release, status))["status"] != status:
        raise LiveError(f"The deployment {release} is {info['status']}, not {status}: {info.get('errorInformation')}")


def release_until_ready(lab: Lab) -> str:
    release = lab.release("Second")
    reach(lab, release, "Ready")
    return release


def approve_and_hold_blue(lab: Lab, release: str) -> None:
    def shifted() -> bool:
        target = lab.codedeploy.get_deployment_target(deploymentId=release, targetId=f"{lab.cluster}:{lab.name}")
        ended = lab.release_info(release)["status"] in FINISHED
        return ended or target["deploymentTarget"]["ecsTarget"]["status"] == "Succeeded"

    lab.codedeploy.continue_deployment(deploymentId=release, deploymentWaitType="READY_WAIT")
    lab.account.until("the traffic to shift", shifted)
    lab.account.linger()


def first_task_set(lab: Lab) -> Findings:
    lab.start_code_deploy_service(desiredCount=0, platformVersion="LATEST")
    yield Finding("its externalId", None, lab.primary().get("externalId"))
    yield Finding("its platformVersion, given LATEST", "1.4.0", lab.primary().get("platformVersion"))


def primary_task_set(lab: Lab) -> Findings:
    lab.start_code_deploy_service()
    lab.add_group(approval=True, holds_blue=True)
    release = release_until_ready(lab)
    yield Finding("the primary revision before the shift", lab.has["First"], lab.primary()["taskDefinition"])
    approve_and_hold_blue(lab, release)
    yield Finding("the primary revision while blue is held", lab.has["Second"], lab.primary()["taskDefinition"])
    yield Finding("the primary task set's externalId", release, lab.primary().get("externalId"))
    yield Finding("the service's own revision", lab.has["Second"], lab.service()["taskDefinition"])


def termination_wait(lab: Lab) -> Findings:
    lab.start_code_deploy_service()
    lab.add_group(approval=True, holds_blue=True)
    release = release_until_ready(lab)
    call, request = lab.codedeploy.continue_deployment, {"deploymentWaitType": "TERMINATION_WAIT"}
    yield attempt("before the wait", REFUSED, call, deploymentId=release, **request)
    approve_and_hold_blue(lab, release)
    yield attempt("during the wait", ACCEPTED, call, deploymentId=release, **request)
    lab.account.within(60, lambda: lab.release_info(release)["status"] in FINISHED)
    yield Finding("the deployment afterwards", "Succeeded", lab.release_info(release)["status"])


def queue(lab: Lab) -> Findings:
    def enable_queue(params: Json, **_: Any) -> None:
        params["body"] = json.dumps(json.loads(params["body"]) | {"deploymentQueue": {"status": "ENABLED"}}).encode()

    lab.start_code_deploy_service()
    # The pinned boto3 does not know the member yet.
    client = lab.account.client("codedeploy")
    client.meta.events.register("before-call.codedeploy.CreateDeploymentGroup", enable_queue)
    settings = lab.group_settings(lab.has["Listener"], approval=True, holds_blue=True)
    created = attempt("a group with a queue", ACCEPTED, client.create_deployment_group, **settings)
    yield created
    if created.observed != ACCEPTED:
        lab.add_group(approval=True, holds_blue=True)
    release = release_until_ready(lab)
    approve_and_hold_blue(lab, release)
    yield Finding("the status while blue is held", "InProgress", lab.release_info(release)["status"])
    yield attempt("a second deployment meanwhile", ACCEPTED, lab.release, definition="First")
    lab.account.linger()
    yield Finding("its status", ["Queued"], [lab.release_info(it)["status"] for it in lab.releases() if it != release])


def deletion(lab: Lab) -> Findings:
    lab.start_code_deploy_service()
    lab.add_group(approval=True)
    release = release_until_ready(lab)
    during = attempt("during a deployment", REFUSED, lab.ecs.delete_service, **lab.address, force=True)
    yield during
    if during.observed == REFUSED:
        lab.codedeploy.stop_deployment(deploymentId=release, autoRollbackEnabled=False)
        reach(lab, release, "Stopped")
        lab.account.linger()
        yield attempt("with task sets alone", ACCEPTED, lab.ecs.delete_service, **lab.address, force=True)


def leftover_task_set(lab: Lab) -> Findings:
    def remains(release: str) -> bool:
        lab.account.linger()
        return any(it.get("externalId") == release and it["status"] != "DRAINING" for it in lab.fleets())

    lab.start_code_deploy_service()
    lab.add_group(approval=True)
    stopped = release_until_ready(lab)
    lab.codedeploy.stop_deployment(deploymentId=stopped, autoRollbackEnabled=False)
    reach(lab, stopped, "Stopped")
    yield Finding("it remains after a stop without rollback", True, remains(stopped))
    info = lab.await_release(lab.release("Second"), "Ready")
    yield Finding("the next deployment gets to", "Ready", info["status"], str(info.get("errorInformation", "")))
    yield Finding("it remains after that", False, remains(stopped))


def count_of_zero(lab: Lab) -> Findings:
    lab.start_code_deploy_service(desiredCount=0)
    lab.add_group()
    info = lab.await_release(lab.release("Second"))
    yield Finding("the deployment ends as", "Succeeded", info["status"], str(info.get("errorInformation", "")))


def inactive_revision(lab: Lab) -> Findings:
    lab.start_code_deploy_service()
    lab.add_group()
    lab.ecs.deregister_task_definition(taskDefinition=lab.has["Second"])
    info = lab.await_release(lab.release("Second"))
    yield Finding("a deployment of one ends as", "Failed", info["status"], str(info.get("errorInformation", "")))


def list_order(lab: Lab) -> Findings:
    lab.start_code_deploy_service()
    lab.add_group()
    started = []
    for definition in ("Second", "First", "Second"):
        started.append(lab.release(definition))
        lab.await_release(started[-1])
    yield Finding("three deployments are listed as", [3, 2, 1], [started.index(it) + 1 for it in lab.releases()])


def start_time(lab: Lab) -> Findings:
    def shown(release: str, status: str) -> Finding:
        reach(lab, release, status)
        info = lab.release_info(release)
        return noted(f"a {status} deployment has it", "startTime" in info, json.dumps(info, default=str))

    lab.start_code_deploy_service()
    lab.add_group(approval=True)
    approved = lab.release("Second")
    yield shown(approved, "Ready")
    lab.codedeploy.continue_deployment(deploymentId=approved, deploymentWaitType="READY_WAIT")
    yield shown(approved, "Succeeded")
    stopped = lab.release("First")
    reach(lab, stopped, "Ready")
    lab.codedeploy.stop_deployment(deploymentId=stopped, autoRollbackEnabled=False)
    yield shown(stopped, "Stopped")


def empty_security_groups(lab: Lab) -> Findings:
    def groups() -> object:
        return lab.primary()["networkConfiguration"]["awsvpcConfiguration"].get("securityGroups")

    lab.start_code_deploy_service()
    lab.add_group()
    network = lab.network()["awsvpcConfiguration"]
    reach(lab, lab.release("Second"), "Succeeded")
    yield Finding("the groups after an AppSpec with no network", network["securityGroups"], groups())

    empty = {"AwsvpcConfiguration": {"Subnets": network["subnets"], "SecurityGroups": [], "AssignPublicIp": "ENABLED"}}
    started: list[str] = []
    yield attempt("an empty list", REFUSED, lambda: started.append(lab.release("First", NetworkConfiguration=empty)))
    if not started:
        return
    [release] = started

    def networks() -> list[object]:
        return [it.get("networkConfiguration") for it in lab.fleets() if it.get("externalId") == release]

    # Not to its end: tasks in the VPC's default group would fail their health checks until CodeDeploy gave up.
    lab.account.until("a task set or a failure", lambda: networks() or lab.release_info(release)["status"] in FINISHED)
    info = lab.release_info(release)
    yield noted("the deployment", [info["status"], info.get("errorInformation")])
    yield noted("its task set's network", networks())


CHECKS = [
    Check("codedeploy/start-time", "Does `GetDeployment` give a `startTime`?", start_time),
    Check("codedeploy/empty-security-groups", "May an AppSpec have `SecurityGroups: []`?", empty_security_groups),
    Check("codedeploy/list-order", "Order of `ListDeployments`", list_order),
    Check("codedeploy/first-task-set", "Does the first task set have an `externalId`?", first_task_set),
    Check("codedeploy/primary-task-set", "When does green become the primary task set?", primary_task_set),
    Check("codedeploy/termination-wait", "`ContinueDeployment` with `TERMINATION_WAIT`", termination_wait),
    Check("codedeploy/queue", "Do ECS groups support the queue, or report `Baking`?", queue),
    Check("codedeploy/deletion", "Can a service be deleted during a CodeDeploy deployment?", deletion),
    Check(
        "codedeploy/leftover-task-set",
        "What of a task set left by a deployment that did not roll back?",
        leftover_task_set,
    ),
    Check("codedeploy/count-of-zero", "Does CodeDeploy succeed at a count of 0?", count_of_zero),
    Check("codedeploy/inactive-revision", "When is an INACTIVE revision refused?", inactive_revision),
]
