"""The resources that the suite puts in its stacks."""

from live.account import Json
from live.stacks import template

IMAGE = "public.ecr.aws/docker/library/nginx:1.28"
# No such tag exists, and the word makes the simulator's tasks fail in the same way.
MISSING_IMAGE = "public.ecr.aws/docker/library/nginx:missing-on-purpose"
CONTAINER, PORT = "app", 80
VPC_RANGE = "10.213.0.0/16"


def resource(kind: str, **properties: object) -> Json:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def ref(name: str) -> Json:
    return {"Ref": name}


def attribute(name: str, key: str = "Arn") -> Json:
    return {"Fn::GetAtt": [name, key]}


def role(*services: str, **properties: object) -> Json:
    principals = [f"{service}.amazonaws.com" for service in services]
    trust = {"Effect": "Allow", "Principal": {"Service": principals}, "Action": "sts:AssumeRole"}
    return resource("IAM::Role", AssumeRolePolicyDocument=policy(trust), **properties)


def policy(*statements: Json) -> Json:
    return {"Version": "2012-10-17", "Statement": list(statements)}


def sandbox(run: str) -> Json:
    """What every check shares. Tasks have public addresses, to pull their image, and accept nothing from outside."""
    vpc = ref("Vpc")
    resources = {
        "Vpc": resource("EC2::VPC", CidrBlock=VPC_RANGE),
        "Gateway": resource("EC2::InternetGateway"),
        "Attachment": resource("EC2::VPCGatewayAttachment", VpcId=vpc, InternetGatewayId=ref("Gateway")),
        "Routes": resource("EC2::RouteTable", VpcId=vpc),
        "Route": resource(
            "EC2::Route", RouteTableId=ref("Routes"), DestinationCidrBlock="0.0.0.0/0", GatewayId=ref("Gateway")
        )
        | {"DependsOn": "Attachment"},
        "SecurityGroup": resource(
            "EC2::SecurityGroup",
            GroupDescription="HTTP from within the VPC",
            VpcId=vpc,
            SecurityGroupIngress=[{"IpProtocol": "tcp", "FromPort": PORT, "ToPort": PORT, "CidrIp": VPC_RANGE}],
        ),
        "LoadBalancer": resource(
            "ElasticLoadBalancingV2::LoadBalancer",
            Name=run,
            Scheme="internal",
            Subnets=[ref("Subnet0"), ref("Subnet1")],
            SecurityGroups=[attribute("SecurityGroup", "GroupId")],
        ),
        "Cluster": resource("ECS::Cluster", ClusterName=run, CapacityProviders=["FARGATE", "FARGATE_SPOT"]),
        "Application": resource("CodeDeploy::Application", ApplicationName=run, ComputePlatform="ECS"),
        "TaskRole": role("ecs-tasks"),
        "CodeDeployRole": role(
            "codedeploy",
            ManagedPolicyArns=[{"Fn::Sub": "arn:${AWS::Partition}:iam::aws:policy/AWSCodeDeployRoleForECS"}],
        ),
        "TrafficRole": role(
            "ecs",
            ManagedPolicyArns=[
                {"Fn::Sub": "arn:${AWS::Partition}:iam::aws:policy/AmazonECSInfrastructureRolePolicyForLoadBalancers"}
            ],
        ),
        "Bucket": resource("S3::Bucket"),
    }
    for zone in range(2):
        resources[f"Subnet{zone}"] = resource(
            "EC2::Subnet",
            VpcId=vpc,
            CidrBlock=VPC_RANGE.replace("0.0/16", f"{zone}.0/24"),
            AvailabilityZone={"Fn::Select": [zone, {"Fn::GetAZs": ""}]},
        )
        resources[f"Routing{zone}"] = resource(
            "EC2::SubnetRouteTableAssociation", SubnetId=ref(f"Subnet{zone}"), RouteTableId=ref("Routes")
        )
    return template(
        resources,
        **{name: ref(name) for name in ("Vpc", "Subnet0", "Subnet1", "LoadBalancer", "Bucket")},
        **{name: attribute(name) for name in ("TaskRole", "CodeDeployRole", "TrafficRole")},
        SecurityGroup=attribute("SecurityGroup", "GroupId"),
    )


def task_definition(family: str, task_role: str, release: str, image: str = IMAGE) -> Json:
    container = {
        "Name": CONTAINER,
        "Image": image,
        "PortMappings": [{"ContainerPort": PORT}],
        "Environment": [{"Name": "RELEASE", "Value": release}],
    }
    return resource(
        "ECS::TaskDefinition",
        Family=family,
        RequiresCompatibilities=["FARGATE"],
        NetworkMode="awsvpc",
        Cpu="256",
        Memory="512",
        TaskRoleArn=task_role,
        ContainerDefinitions=[container],
    )


def listener(name: str, port: int, shared: dict[str, str]) -> Json:
    """A listener of the shared load balancer, and the two target groups that CodeDeploy moves it between."""
    groups = {
        colour: resource(
            "ElasticLoadBalancingV2::TargetGroup",
            Name=f"{name}-{colour.lower()}",
            VpcId=shared["Vpc"],
            TargetType="ip",
            Protocol="HTTP",
            Port=PORT,
            HealthCheckIntervalSeconds=10,
            HealthyThresholdCount=2,
            TargetGroupAttributes=[{"Key": "deregistration_delay.timeout_seconds", "Value": "5"}],
        )
        for colour in ("Blue", "Green")
    }
    return groups | {
        "Listener": resource(
            "ElasticLoadBalancingV2::Listener",
            LoadBalancerArn=shared["LoadBalancer"],
            Protocol="HTTP",
            Port=port,
            DefaultActions=[{"Type": "forward", "TargetGroupArn": ref("Blue")}],
        )
    }


def with_weighted_rule(resources: Json) -> Json:
    """A listener's resources as ECS's own blue/green wants them: one rule holds both groups, weighed 1 and 0."""
    not_found = {"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}
    properties = resources["Listener"]["Properties"] | {"DefaultActions": [not_found]}
    groups = [{"TargetGroupArn": ref("Blue"), "Weight": 1}, {"TargetGroupArn": ref("Green"), "Weight": 0}]
    rule = resource(
        "ElasticLoadBalancingV2::ListenerRule",
        ListenerArn=ref("Listener"),
        Priority=1,
        Conditions=[{"Field": "path-pattern", "Values": ["/*"]}],
        Actions=[{"Type": "forward", "ForwardConfig": {"TargetGroups": groups}}],
    )
    return resources | {"Listener": resources["Listener"] | {"Properties": properties}, "Rule": rule}


def quiet_alarm(name: str) -> Json:
    """It watches a metric that nobody publishes, so it never fires."""
    return resource(
        "CloudWatch::Alarm",
        AlarmName=name,
        Namespace="EcsDeltaLive",
        MetricName="Unpublished",
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanThreshold",
        TreatMissingData="notBreaching",
    )
