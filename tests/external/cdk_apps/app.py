"""A rolling service on the bundled handler, with each kind of option that has to cross into JavaScript."""

from aws_cdk import App, Aspects, CfnOutput, Stack, aws_ec2, aws_ecs
from ecs_delta_cdk import EcsDelta, EcsDeltaHandler, KeptImage, RolloutOptions

app = App()
stack = Stack(app, "PythonShop")

subnets = [aws_ec2.SubnetConfiguration(name="Public", subnet_type=aws_ec2.SubnetType.PUBLIC)]
cluster = aws_ecs.Cluster(stack, "Cluster", vpc=aws_ec2.Vpc(stack, "Vpc", max_azs=1, subnet_configuration=subnets))
task = aws_ecs.FargateTaskDefinition(stack, "Task")
task.add_container("web", image=aws_ecs.ContainerImage.from_registry("nginx:1.28"))
service = aws_ecs.FargateService(
    stack, "Web", cluster=cluster, task_definition=task, desired_count=2, min_healthy_percent=100, assign_public_ip=True
)
CfnOutput(stack, "ServiceArn", value=service.service_arn)

rollout = RolloutOptions(timeout_minutes=20, on_busy="FAIL")
Aspects.of(stack).add(EcsDelta(handler=EcsDeltaHandler.of(stack), rollout=rollout))
EcsDelta.configure(service, externally_managed=["DesiredCount"], rollout={"max_failed_tasks": 3})
kept = KeptImage(container_name="web", environment=["GIT_HASH"])
EcsDelta.configure(service, task_definition_owner="shared", keep_live_images=[kept])

app.synth()

# Python's types say only `str`, so the library has to catch a bad choice.
try:
    EcsDelta(form="native")
except RuntimeError as refusal:
    print(refusal)
