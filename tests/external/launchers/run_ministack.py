"""Runs ministack with the resource types that our templates use and it lacks.

Its CloudFormation engine, custom resource protocol and Lambda runtime are left as they are, but for the
two corrections below. It has no CodeDeploy, and its own ECS accepts what the real one refuses, so this
bridges clusters, task definitions, native services, applications and deployment groups to the simulator
at AWS_ENDPOINT_URL_ECS. Its listeners keep no weights, so BRIDGE_LISTENERS sends the native ones there too.
"""

import os
import secrets
from xml.sax.saxutils import escape

from ministack import app
from ministack.services.cloudformation import _stacks, provisioners
from ministack.services.cloudformation.handlers import _ACTION_HANDLERS, _describe_stacks
from ministack.services.cloudformation.provisioners import _RESOURCE_HANDLERS, _update_resource

from support.ministack import client
from support.simulator import CODEDEPLOY, ECS, Simulator

# Accepted, and nothing more.
PLACEHOLDERS = (
    "AWS::ApplicationAutoScaling::ScalableTarget",
    "AWS::ApplicationAutoScaling::ScalingPolicy",
    "AWS::CloudFormation::ResourceDefaultVersion",
    "AWS::EC2::SecurityGroupEgress",
    "AWS::EC2::SecurityGroupIngress",
    *os.environ.get("MORE_PLACEHOLDERS", "").split(),
)


def api_spelling(value):
    if isinstance(value, list):
        return [api_spelling(item) for item in value]
    if isinstance(value, dict):
        return {key[0].lower() + key[1:].replace("CSServices", "csServices"): api_spelling(value[key]) for key in value}
    return value


def call(service, api, properties):
    return Simulator(os.environ["AWS_ENDPOINT_URL_ECS"]).call(service, api, **api_spelling(properties))


def create_cluster(logical_id, properties, stack):
    cluster = call(ECS, "CreateCluster", {"ClusterName": f"{stack}-{logical_id}"} | properties)["cluster"]
    return cluster["clusterName"], {"Arn": cluster["clusterArn"]}


def register_task_definition(_logical_id, properties, _stack):
    arn = call(ECS, "RegisterTaskDefinition", properties)["taskDefinition"]["taskDefinitionArn"]
    return arn, {"TaskDefinitionArn": arn}


def create_application(logical_id, properties, stack):
    properties = {"ApplicationName": f"{stack}-{logical_id}"} | properties
    call(CODEDEPLOY, "CreateApplication", properties)
    return properties["ApplicationName"], {}


def create_group(logical_id, properties, stack):
    properties = {"DeploymentGroupName": f"{stack}-{logical_id}"} | properties
    call(CODEDEPLOY, "CreateDeploymentGroup", properties)
    return properties["DeploymentGroupName"], {}


def delete_group(name, properties):
    names = {"ApplicationName": properties["ApplicationName"], "DeploymentGroupName": name}
    call(CODEDEPLOY, "DeleteDeploymentGroup", names)


def service_attributes(arn):
    return arn, {"Name": arn.split("/")[-1], "ServiceArn": arn}


def create_native_service(logical_id, properties, stack):
    properties = {"ServiceName": f"{stack}-{logical_id}-{secrets.token_hex(6)}"} | properties
    # ministack adds CloudFormation's own tags, which the native type does not put on a service.
    properties["Tags"] = [tag for tag in properties.get("Tags", []) if not tag["Key"].startswith("aws:")]
    return service_attributes(call(ECS, "CreateService", properties)["service"]["serviceArn"])


def delete_native_service(arn, _properties):
    call(ECS, "DeleteService", {"Cluster": arn.split("/")[1], "Service": arn, "Force": True})


def import_native_service(identifier):
    request = {"Cluster": identifier["Cluster"], "Services": [identifier["ServiceArn"]]}
    return service_attributes(call(ECS, "DescribeServices", request)["services"][0]["serviceArn"])


def deleting(service, api, key):
    return lambda physical_id, _properties: call(service, api, {key: physical_id})


def bridged_routing(noun):
    """The native listener or rule. It creates, deletes and imports, and stands for nothing else of AWS's handler."""
    key = f"{noun}Arn"

    def send(verb, **members):
        return getattr(client("elbv2", os.environ["AWS_ENDPOINT_URL_ECS"]), f"{verb}_{noun.lower()}")(**members)

    def create(_logical_id, properties, _stack):
        arn = send("create", **{name: it for name, it in properties.items() if name != "Tags"})[f"{noun}s"][0][key]
        return arn, {key: arn}

    return {
        "create": create,
        "delete": lambda arn, _properties: send("delete", **{key: arn}),
        "import": lambda identifier: (identifier[key], identifier),
    }


def register_type(logical_id, properties, stack):
    """A test stages a refusal with the role's path."""
    if ":role/refused/" in properties["ExecutionRoleArn"]:
        raise ValueError("The role cannot be assumed")
    return f"{stack}-{logical_id}", {}


def deregister_type(physical_id, _properties):
    """AWS refuses while earlier versions are live. A test stages that with the stack's name."""
    if physical_id.startswith("stuck-type"):
        raise ValueError("This type has more than one active version")


def describe_stacks(request):
    """Adds ParentId, and a Parameter Store key beside what it held. ministack gives only the latter."""
    status, headers, body = _describe_stacks(request)
    for stack in _stacks.values():
        own_id = f"<StackId>{stack['StackId']}</StackId>".encode()
        if "ParentId" in stack:
            body = body.replace(own_id, own_id + f"<ParentId>{stack['ParentId']}</ParentId>".encode())
        for name, it in stack.get("_resolved_params", {}).items():
            if own_id in body and "SsmName" in it:
                key, value = f"<ParameterKey>{name}</ParameterKey>", escape(it["Value"])
                both = f"<ParameterValue>{it['SsmName']}</ParameterValue><ResolvedValue>{value}</ResolvedValue>"
                body = body.replace(f"{key}<ParameterValue>{value}</ParameterValue>".encode(), f"{key}{both}".encode())
    return status, headers, body


def update_nested_resource(kind, physical_id, old, new, stack, logical_id):
    """In a nested stack, ministack forgets the attributes of a resource that an update leaves alone."""
    attributes = _stacks[stack]["_resources"][logical_id]["Attributes"]
    return _update_resource(kind, physical_id, old, new, stack, logical_id, attributes)


# With no update handler, ministack creates the resource again and deletes the old one during clean-up.
BRIDGED = {
    "AWS::ECS::Cluster": (create_cluster, deleting(ECS, "DeleteCluster", "Cluster")),
    "AWS::ECS::TaskDefinition": (register_task_definition, deleting(ECS, "DeregisterTaskDefinition", "TaskDefinition")),
    "AWS::ECS::Service": (create_native_service, delete_native_service),
    "AWS::CodeDeploy::Application": (create_application, deleting(CODEDEPLOY, "DeleteApplication", "ApplicationName")),
    "AWS::CodeDeploy::DeploymentGroup": (create_group, delete_group),
}
PLACEHOLDER = (lambda logical_id, _properties, stack: (f"{stack}-{logical_id}", {}), lambda *_: None)

if __name__ == "__main__":
    for resource_type, (create, delete) in (dict.fromkeys(PLACEHOLDERS, PLACEHOLDER) | BRIDGED).items():
        _RESOURCE_HANDLERS[resource_type] = {"create": create, "delete": delete}
    _RESOURCE_HANDLERS["AWS::CloudFormation::ResourceVersion"] = {"create": register_type, "delete": deregister_type}
    _RESOURCE_HANDLERS["AWS::ECS::Service"]["import"] = import_native_service
    if os.environ.get("BRIDGE_LISTENERS"):
        _RESOURCE_HANDLERS["AWS::ElasticLoadBalancingV2::Listener"] = bridged_routing("Listener")
        _RESOURCE_HANDLERS["AWS::ElasticLoadBalancingV2::ListenerRule"] = bridged_routing("Rule")
    _ACTION_HANDLERS["DescribeStacks"] = describe_stacks
    provisioners._update_resource = update_nested_resource
    app.main()
