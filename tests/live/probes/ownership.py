"""Who may do what to a service: the stack that holds it, and the role that releases it."""

from botocore.exceptions import ClientError

from live.checks import Check, Finding, Findings, is_an_answer, noted
from live.lab import Lab
from live.scenarios import stack_template, starting_properties
from live.stacks import template
from live.templates import attribute, ref, resource, role


def holders(lab: Lab, what: str, physical_id: str) -> Finding:
    try:
        found = lab.account.cloudformation.describe_stack_resources(PhysicalResourceId=physical_id)
    except ClientError as error:
        if not is_an_answer(error):
            raise
        return noted(what, str(error))
    keys = ("StackName", "LogicalResourceId", "ResourceType", "ResourceStatus", "PhysicalResourceId")
    return noted(what, [{key: it.get(key) for key in keys} for it in found["StackResources"]])


def owning_stack(lab: Lab) -> Findings:
    native = resource("ECS::Service", **starting_properties(lab, code_deploy=False) | {"DesiredCount": 0})
    rest = {"TaskDefinition": lab.task_definition("1")}
    retained = native | {"DeletionPolicy": "Retain", "UpdateReplacePolicy": "Retain"}
    arn = lab.stack.create(template(rest | {"Service": retained}, Service=ref("Service")))["Service"]
    yield holders(lab, "by a native service's ARN", arn)
    yield holders(lab, "by an ARN that no stack has had", f"{arn}-never")
    lab.stack.begin_update(template(rest))
    lab.stack.expect("UPDATE_COMPLETE")
    lab.account.linger()
    yield holders(lab, "by that ARN, once the service was retained and removed", arn)


def unlisted_role(lab: Lab) -> Findings:
    """The handler may pass the sandbox's task role alone, and the group's role may pass any."""
    properties = starting_properties(lab, code_deploy=True)
    body = stack_template(lab, "custom", properties, "1", code_deploy=True)
    body["Resources"]["Unlisted"] = role("ecs-tasks")
    lab.has = lab.stack.create(body)
    lab.add_group()
    body["Resources"]["TaskDefinition"]["Properties"]["TaskRoleArn"] = attribute("Unlisted")
    lab.stack.begin_update(body)
    yield Finding("a release with another task role", "UPDATE_COMPLETE", lab.stack.settle(), lab.stack.failures())


CHECKS = [
    Check("cloudformation/native/owning-stack", "Does `DescribeStackResources` take a service's ARN?", owning_stack),
    Check("cloudformation/custom/unlisted-role", "Does CodeDeploy go past `PassableRoleArns`?", unlisted_role),
]
