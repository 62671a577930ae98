"""What ECS accepts and reads back."""

from live.checks import ACCEPTED, REFUSED, Check, Finding, Findings, attempt, noted
from live.cleanup import delete_service
from live.lab import Lab
from live.templates import CONTAINER, IMAGE

MONITORING = {"metricConfigurations": [{"metricNames": ["CPUUtilization"], "resolutionSeconds": 20}]}


def monitoring(lab: Lab) -> Findings:
    lab.prepare()
    lab.create(desiredCount=0)
    lab.await_steady()
    before = lab.primary()["id"]
    lab.update(monitoring=MONITORING)
    lab.account.linger()
    yield Finding("a change of monitoring starts a deployment", True, lab.primary()["id"] != before)


def platform_version(lab: Lab) -> Findings:
    lab.prepare()
    lab.create(desiredCount=0, platformVersion="LATEST")
    arn = lab.service_deployment(0)["targetServiceRevision"]["arn"]
    revision = lab.ecs.describe_service_revisions(serviceRevisionArns=[arn])["serviceRevisions"][0]
    yield Finding("on the service", "LATEST", lab.service().get("platformVersion"))
    yield Finding("on its deployment", "1.4.0", lab.primary().get("platformVersion"))
    yield Finding("on its revision", "1.4.0", revision.get("platformVersion"))


def client_token(lab: Lab) -> Findings:
    lab.prepare()
    request = lab.creation(desiredCount=0, clientToken=lab.name)
    create = lab.ecs.create_service
    create(**request)
    yield attempt("the same request at once", ACCEPTED, create, **request)
    yield attempt("the same token with another count", REFUSED, create, **request | {"desiredCount": 1})
    yield attempt("the same request with another token", REFUSED, create, **request | {"clientToken": "another"})
    lab.await_steady()
    lab.account.pause(30)
    yield attempt(f"the same request {30 * lab.account.poll:g} s after it is steady", ACCEPTED, create, **request)


def inactive_revision(lab: Lab) -> Findings:
    lab.prepare()
    lab.create(desiredCount=0)
    lab.await_steady()
    for definition in ("First", "Second"):
        lab.ecs.deregister_task_definition(taskDefinition=lab.has[definition])
    yield attempt("a forced deployment of the INACTIVE live revision", ACCEPTED, lab.update, forceNewDeployment=True)
    yield attempt("an update that names one", REFUSED, lab.update, taskDefinition=lab.has["Second"])


def leaving_a_strategy(lab: Lab) -> Findings:
    blocks = {
        "LINEAR": ("linearConfiguration", {"stepPercent": 50.0, "stepBakeTimeInMinutes": 0}),
        "CANARY": ("canaryConfiguration", {"canaryPercent": 50.0, "canaryBakeTimeInMinutes": 0}),
    }
    lab.prepare()
    lab.create(desiredCount=0)
    lab.await_steady()
    for strategy, (key, block) in blocks.items():
        lab.update(deploymentConfiguration={"strategy": strategy, "bakeTimeInMinutes": 0, key: block})
        left = lab.update(deploymentConfiguration={"strategy": "ROLLING"})["deploymentConfiguration"]
        yield Finding(f"{key} after a move to ROLLING", None, left.get(key))


def list_tasks(lab: Lab) -> Findings:
    lab.prepare()
    lab.create(desiredCount=0)
    search = {"cluster": lab.cluster, "startedBy": lab.primary()["id"]}
    yield attempt("with desiredStatus", ACCEPTED, lab.ecs.list_tasks, **search, desiredStatus="STOPPED")
    yield attempt("with serviceName", REFUSED, lab.ecs.list_tasks, **search, serviceName=lab.name)
    yield attempt("with family", REFUSED, lab.ecs.list_tasks, **search, family=lab.name)


def rebalancing(lab: Lab) -> Findings:
    """Fargate takes no placement strategy. At a count of 0, the EC2 launch type needs no instance."""

    def read_back(finding: Finding) -> Findings:
        yield finding
        if finding.observed == ACCEPTED:
            lab.account.linger()
            yield noted("rebalancing then reads", lab.service().get("availabilityZoneRebalancing"))

    binpack = {"type": "binpack", "field": "memory"}
    spread = {"type": "spread", "field": "attribute:ecs.availability-zone"}
    lab.prepare()
    network = {"awsvpcConfiguration": lab.network()["awsvpcConfiguration"] | {"assignPublicIp": "DISABLED"}}
    enabled = {"availabilityZoneRebalancing": "ENABLED"}
    on_ec2 = {"desiredCount": 0, "launchType": "EC2", "networkConfiguration": network, **enabled}
    yield from read_back(attempt("a new service", REFUSED, lab.create, **on_ec2, placementStrategy=[binpack]))
    delete_service(lab.account, lab.cluster, lab.name)
    lab.create(**on_ec2, placementStrategy=[spread, binpack])
    lab.await_steady()
    first = {"placementStrategy": [binpack]}
    yield from read_back(attempt("an update that leaves rebalancing out", REFUSED, lab.update, **first))
    yield from read_back(attempt("an update that names it", REFUSED, lab.update, **first, **enabled))


def s3_files_volume(lab: Lab) -> Findings:
    """At a count of 0 nothing mounts the volume, so it names a file system that does not exist."""
    account, role = lab.account, lab.sandbox.shared()["TaskRole"]
    files = f"arn:{role.split(':')[1]}:s3files:{account.region}:{account.id}:file-system/fs-{'0' * 17}"
    mount = {"sourceVolume": "files", "containerPath": "/files"}
    lab.prepare()
    definition = lab.ecs.register_task_definition(
        family=lab.name,
        requiresCompatibilities=["FARGATE"],
        networkMode="awsvpc",
        cpu="256",
        memory="512",
        taskRoleArn=role,
        containerDefinitions=[{"name": CONTAINER, "image": IMAGE, "mountPoints": [mount]}],
        volumes=[{"name": "files", "s3filesVolumeConfiguration": {"fileSystemArn": files}}],
    )["taskDefinition"]["taskDefinitionArn"]
    try:
        lab.create(desiredCount=0, taskDefinition=definition)
        lab.await_steady()
    finally:
        # No stack holds it.
        lab.ecs.deregister_task_definition(taskDefinition=definition)
    yield Finding("the deployment's volumes", [{"name": "files"}], lab.primary().get("volumeConfigurations"))


CHECKS = [
    Check("ecs/s3-files-volume", "Does a deployment list its task definition's S3 Files volume?", s3_files_volume),
    Check("ecs/rebalancing", "Is rebalancing refused with `binpack` first?", rebalancing),
    Check("ecs/monitoring", "Do gateway connectors and monitoring start a deployment?", monitoring),
    Check("ecs/platform-version", "Does `LATEST` read back as `1.4.0`?", platform_version),
    Check("ecs/client-token", "How long does a client token last?", client_token),
    Check("ecs/inactive-revision", "When is an INACTIVE revision refused?", inactive_revision),
    Check("ecs/leaving-a-strategy", "Does leaving `LINEAR` or `CANARY` drop its block?", leaving_a_strategy),
    Check("ecs/list-tasks", "Can `ListTasks` combine `startedBy` with other filters?", list_tasks),
]
