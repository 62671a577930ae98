"""`make deploy` against ministack: what it installs, and what the installed roles may do.

ministack registers no types, so for the registry form this covers the roles and the upload alone.
"""

import json
import re
from fnmatch import fnmatchcase

import pytest
from cfnlint.data import AdditionalSpecs
from cfnlint.decode import decode_str
from cfnlint.helpers import load_resource

from support import ministack
from support.offline import ACCOUNT, REGION
from support.paths import REGISTRY_ZIP, ROOT, SCHEMA, TEMPLATE

AUTHORIZATION = load_resource(AdditionalSpecs, "Policies.json")
HANDLERS = json.loads(SCHEMA.read_text())["handlers"]
ECS = f"arn:aws:ecs:{REGION}:{ACCOUNT}"
CODEDEPLOY = f"arn:aws:codedeploy:{REGION}:{ACCOUNT}"
ELB = f"arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}"
USER_POOL = f"arn:aws:cognito-idp:{REGION}:{ACCOUNT}:userpool/{REGION}_shop"
PASSABLE = [f"arn:aws:iam::{ACCOUNT}:role/shop-*", f"arn:aws:iam::{ACCOUNT}:role/team/web"]
# A task definition may name these in any Region and account, and a service's stack is sought without its name.
UNSCOPED_LOOK_UPS = {
    "cloudformation:DescribeStackResources",
    "ecr:BatchGetImage",
    "ecr:DescribeImages",
    "ecr:DescribePullThroughCacheRules",
    "logs:DescribeLogStreams",
    "secretsmanager:DescribeSecret",
    "ssm:DescribeParameters",
}
LOOK_UPS = UNSCOPED_LOOK_UPS | {f"cloudformation:{it}" for it in ("DescribeChangeSet", "DescribeStacks", "GetTemplate")}
REGISTERING = {"ecs:ListTaskDefinitions", "ecs:RegisterTaskDefinition"}
DEREGISTERING = {"ecs:DeregisterTaskDefinition"}
LISTENER_READS = {"elasticloadbalancing:DescribeListenerAttributes", "elasticloadbalancing:DescribeTags"}
# Each write, and the kinds of resource that it is for.
LISTENER_WRITES = {
    "elasticloadbalancing:AddTags": ["listener", "listener-rule"],
    "elasticloadbalancing:CreateListener": ["loadbalancer"],
    "elasticloadbalancing:CreateRule": ["listener"],
    "elasticloadbalancing:DeleteListener": ["listener"],
    "elasticloadbalancing:DeleteRule": ["listener-rule"],
    "elasticloadbalancing:ModifyListener": ["listener"],
    "elasticloadbalancing:ModifyListenerAttributes": ["listener"],
    "elasticloadbalancing:ModifyRule": ["listener-rule"],
    "elasticloadbalancing:RemoveTags": ["listener", "listener-rule"],
    "elasticloadbalancing:SetRulePriorities": ["listener-rule"],
}
COGNITO = "cognito-idp:DescribeUserPoolClient"
READ_CONTENTS = [
    "ecr:GetDownloadUrlForLayer",
    "kms:Decrypt",
    "secretsmanager:BatchGetSecretValue",
    "secretsmanager:GetSecretValue",
    "ssm:GetParameter",
    "ssm:GetParameterHistory",
    "ssm:GetParameters",
    "ssm:GetParametersByPath",
]


@pytest.fixture(scope="module")
def aws(env, tmp_path_factory):
    with ministack.started(env, tmp_path_factory.mktemp("ministack")) as running:
        yield running


@pytest.fixture(scope="module")
def default(aws):
    aws.install()
    return "ecs-delta"


@pytest.fixture(scope="module")
def narrowed(aws):
    aws.install(
        "FunctionName=narrowed ServiceTokenExportName=narrowed Clusters=prod,test-* CodeDeployApplications=shop,blog "
        f"PassableRoleArns={','.join(PASSABLE)} LogRetentionDays=7 "
        f"LoadBalancerNames=shop,test-* UserPoolArns={USER_POOL} "
        "AllowRegisterTaskDefinition=true AllowDeregisterTaskDefinition=true",
        stack="narrowed",
    )
    return "narrowed"


def listed(value):
    return value if isinstance(value, list) else [value]


def statements(aws, stack, role):
    iam, name = aws.client("iam"), aws.resources(stack)[role]
    assert iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"] == []
    return [
        statement
        for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]
        for statement in iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]["Statement"]
    ]


def actions(aws, stack, role):
    return {action for statement in statements(aws, stack, role) for action in listed(statement["Action"])}


def trust(aws, stack, role):
    described = aws.client("iam").get_role(RoleName=aws.resources(stack)[role])["Role"]
    [statement] = described["AssumeRolePolicyDocument"]["Statement"]
    return statement


def needed(*handlers):
    return {action for handler in handlers for action in HANDLERS[handler]["permissions"]}


def allowed(aws, stack, action, resource):
    role = f"arn:aws:iam::{ACCOUNT}:role/{aws.resources(stack)['FunctionRole']}"
    simulated = aws.client("iam").simulate_principal_policy(
        PolicySourceArn=role, ActionNames=[action], ResourceArns=[resource]
    )
    return simulated["EvaluationResults"][0]["EvalDecision"] == "allowed"


def test_the_token_is_the_unqualified_function_and_is_exported(aws, default):
    exports = {it["Name"]: it["Value"] for it in aws.cloudformation.list_exports()["Exports"]}
    assert exports["ecs-delta-service-token"] == f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:ecs-delta"


def test_the_function_can_wait_and_hand_over(aws, default):
    function = aws.client("lambda").get_function_configuration(FunctionName="ecs-delta")
    assert (function["Runtime"], function["Timeout"]) == ("provided.al2023", 900)
    retries = aws.client("lambda").get_function_event_invoke_config(FunctionName="ecs-delta", Qualifier="$LATEST")
    assert (retries["MaximumRetryAttempts"], retries["MaximumEventAgeInSeconds"]) == (2, 3600)
    assert allowed(aws, default, "lambda:InvokeFunction", function["FunctionArn"])
    assert not allowed(aws, default, "lambda:InvokeFunction", function["FunctionArn"] + "-other")


def test_the_registry_package_is_uploaded_as_built(aws, default):
    url = aws.template(default)["Resources"]["TypeVersion"]["Properties"]["SchemaHandlerPackage"]
    bucket, key = url.removeprefix("s3://").split("/", 1)
    assert aws.client("s3").get_object(Bucket=bucket, Key=key)["Body"].read() == REGISTRY_ZIP.read_bytes()


def test_logs_expire(aws, narrowed):
    retention = {
        it["logGroupName"]: it.get("retentionInDays") for it in aws.client("logs").describe_log_groups()["logGroups"]
    }
    assert retention["/aws/lambda/narrowed"] == retention["narrowed-registry"] == 7


def test_the_roles_hold_what_the_schema_asks_for_and_no_more(aws, narrowed):
    assert actions(aws, narrowed, "TypeRole") == needed(*HANDLERS)
    write_logs = {"logs:CreateLogStream", "logs:PutLogEvents"}
    assert actions(aws, narrowed, "TypeLogRole") == write_logs | {"logs:CreateLogGroup"}
    custom_only = write_logs | {"lambda:InvokeFunction", COGNITO, *LISTENER_READS, *LISTENER_WRITES}
    assert actions(aws, narrowed, "FunctionRole") == needed("create", "update", "delete") | custom_only


@pytest.mark.parametrize(("role", "own"), [("FunctionRole", {COGNITO, *LISTENER_WRITES}), ("TypeRole", set())])
def test_passing_roles_and_writing_task_definitions_or_listeners_are_off_by_default(aws, default, narrowed, role, own):
    opt_in = actions(aws, narrowed, role) - actions(aws, default, role)
    assert opt_in == {"iam:PassRole", *REGISTERING, *DEREGISTERING, *own}


@pytest.mark.parametrize(("action", "kinds"), LISTENER_WRITES.items())
def test_listeners_are_written_on_the_named_load_balancers_alone(aws, narrowed, action, kinds):
    for kind in kinds:
        ids = {"loadbalancer": "1a", "listener": "1a/2b", "listener-rule": "1a/2b/3c"}[kind]
        balancers = ("app/shop", "net/shop", "app/test-1", "net/test-1", "app/shop-2", "net/my-shop", "gwy/shop")
        reached = [it for it in balancers if allowed(aws, narrowed, action, f"{ELB}:{kind}/{it}/{ids}")]
        assert reached == ["app/shop", "net/shop", "app/test-1", "net/test-1"]


@pytest.mark.parametrize("action", ["elasticloadbalancing:AddTags", "elasticloadbalancing:RemoveTags"])
def test_a_load_balancers_own_tags_are_out_of_reach(aws, narrowed, action):
    assert not allowed(aws, narrowed, action, f"{ELB}:loadbalancer/app/shop/1a")


def test_only_the_given_user_pools_are_read(aws, narrowed):
    assert allowed(aws, narrowed, COGNITO, USER_POOL)
    assert not allowed(aws, narrowed, COGNITO, f"{USER_POOL}2")


@pytest.mark.parametrize(
    ("stack", "parameter", "granted"),
    [
        ("registers", "AllowRegisterTaskDefinition", REGISTERING),
        ("deregisters", "AllowDeregisterTaskDefinition", DEREGISTERING),
    ],
)
def test_registering_and_deregistering_are_granted_separately(aws, default, stack, parameter, granted):
    aws.install(f"FunctionName={stack} ServiceTokenExportName={stack} {parameter}=true", stack=stack)
    for role in ("FunctionRole", "TypeRole"):
        assert actions(aws, stack, role) - actions(aws, default, role) == granted


@pytest.mark.parametrize("action", ["ecs:ListTaskDefinitions", "ecs:DeregisterTaskDefinition"])
def test_what_cannot_be_narrowed_to_a_family_stays_in_the_region(aws, narrowed, action):
    [statement] = [it for it in statements(aws, narrowed, "FunctionRole") if action in listed(it["Action"])]
    assert statement["Condition"] == {"StringEquals": {"aws:RequestedRegion": REGION}}


def test_the_guide_names_every_parameter():
    section = (ROOT / "docs/install.md").read_text().partition("\n## Parameters")[2].partition("\n#")[0]
    named = re.findall(r"^\| `(\w+)`", section, re.MULTILINE)
    assert named == list(decode_str(TEMPLATE.read_text())[0]["Parameters"])


@pytest.mark.parametrize("role", ["FunctionRole", "TypeRole"])
def test_both_forms_get_the_look_ups_by_default(aws, default, role):
    assert LOOK_UPS - actions(aws, default, role) == set()


def test_the_guide_names_every_look_up():
    guide = (ROOT / "docs/permissions.md").read_text()
    section = guide.partition("\n## Look-ups that you may deny")[2].partition("\n#")[0]
    named = set(re.findall(r"^\| `(\w+:\w+)`", section, re.MULTILINE))
    essential = ("codedeploy:", "ecs:", "elasticloadbalancing:", "iam:")
    assert named == LOOK_UPS == {action for action in needed(*HANDLERS) if not action.startswith(essential)}


@pytest.mark.parametrize("role", ["FunctionRole", "TypeRole", "TypeLogRole"])
def test_no_role_can_read_a_secret_a_parameter_or_an_image_layer(aws, narrowed, role):
    granted = [action.lower() for action in actions(aws, narrowed, role)]
    assert [it for it in READ_CONTENTS if any(fnmatchcase(it.lower(), pattern) for pattern in granted)] == []


def test_only_the_log_role_trusts_the_registry_without_a_condition(aws, default):
    """With a source condition, CloudFormation delivers no logs."""
    assert trust(aws, default, "TypeLogRole") == {
        "Effect": "Allow",
        "Principal": {"Service": "resources.cloudformation.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    assert trust(aws, default, "TypeRole")["Condition"]["StringEquals"] == {"aws:SourceAccount": ACCOUNT}


def test_the_given_roles_are_passed_to_ecs_alone(aws, narrowed):
    [passing] = [it for it in statements(aws, narrowed, "FunctionRole") if "iam:PassRole" in listed(it["Action"])]
    assert passing["Resource"] == PASSABLE
    assert passing["Condition"] == {
        "StringEquals": {"iam:PassedToService": ["ecs.amazonaws.com", "ecs-tasks.amazonaws.com"]}
    }


@pytest.mark.parametrize("role", ["FunctionRole", "TypeRole", "TypeLogRole"])
def test_each_action_is_scoped_as_far_as_aws_allows(aws, narrowed, role):
    """An ARN of a kind that the action doesn't take grants nothing, and `*` where it takes one grants too much."""
    for statement in statements(aws, narrowed, role):
        resources = listed(statement["Resource"])
        by_cluster = "ecs:cluster" in statement.get("Condition", {}).get("ArnLike", {})
        for action in listed(statement["Action"]):
            service, name = action.split(":")
            kinds = AUTHORIZATION[service]["Actions"][name.lower()].get("Resources", [])
            if not kinds or by_cluster or action in UNSCOPED_LOOK_UPS:
                assert resources == ["*"], action
                continue
            formats = [it for kind in kinds for it in AUTHORIZATION[service]["Resources"][kind]["ARNFormats"]]
            patterns = [re.sub(r"\$\{\w+\}|\.\*", "*", it) for it in formats]
            assert "*" not in resources, action
            assert any(fnmatchcase(resource, pattern) for resource in resources for pattern in patterns), action


@pytest.mark.parametrize(
    ("action", "inside", "outside"),
    [
        ("ecs:UpdateService", f"{ECS}:service/prod/web", f"{ECS}:service/prod-2/web"),
        ("ecs:DeleteService", f"{ECS}:service/test-1/web", f"{ECS}:service/other/prod"),
        ("ecs:TagResource", f"{ECS}:service/prod/web", f"{ECS}:service/old-format"),
        ("ecs:StopServiceDeployment", f"{ECS}:service-deployment/prod/web/1", f"{ECS}:service-deployment/a/prod/1"),
        ("ecs:DescribeServiceRevisions", f"{ECS}:service-revision/test-1/web/1", f"{ECS}:service-revision/a/web/1"),
        ("codedeploy:CreateDeployment", f"{CODEDEPLOY}:deploymentgroup:blog/a", f"{CODEDEPLOY}:deploymentgroup:b/shop"),
        ("codedeploy:RegisterApplicationRevision", f"{CODEDEPLOY}:application:shop", f"{CODEDEPLOY}:application:shop2"),
    ],
)
def test_parameters_narrow_the_role(aws, default, narrowed, action, inside, outside):
    assert allowed(aws, default, action, outside)
    assert allowed(aws, narrowed, action, inside)
    assert not allowed(aws, narrowed, action, outside)


def test_one_form_can_be_installed_and_an_upgrade_keeps_the_token(aws):
    aws.install("Forms=registry FunctionName=forms ServiceTokenExportName=forms", stack="forms")
    assert not any(name.startswith("Function") for name in aws.resources("forms"))
    assert aws.outputs("forms").keys() == {"TypeVersionArn", "Version"}

    # Parameters that are left out keep their values.
    aws.install("Forms=custom", stack="forms")
    assert not any(name.startswith("Type") for name in aws.resources("forms"))
    token = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:forms"
    assert aws.outputs("forms").keys() == {"ServiceToken", "Version"}
    assert aws.outputs("forms")["ServiceToken"] == token

    aws.install("Clusters=prod LogRetentionDays=30", stack="forms")
    assert aws.outputs("forms")["ServiceToken"] == token


def test_a_company_can_set_the_roles_path_and_the_logs_key(aws, default):
    key = f"arn:aws:kms:{REGION}:{ACCOUNT}:key/1234-abcd"
    aws.install(f"FunctionName=firm ServiceTokenExportName=firm RolePath=/tools/ LogKmsKeyArn={key}", stack="firm")
    for role in ("FunctionRole", "TypeRole", "TypeLogRole"):
        assert aws.client("iam").get_role(RoleName=aws.resources("firm")[role])["Role"]["Path"] == "/tools/"
        added = [it for it in statements(aws, "firm", role) if any(a.startswith("kms:") for a in listed(it["Action"]))]
        through_logs = (key, {"StringLike": {"kms:ViaService": f"logs.{REGION}.*"}})
        assert [(it["Resource"], it["Condition"]) for it in added] == ([] if role == "TypeRole" else [through_logs])
    keys = {it["logGroupName"]: it.get("kmsKeyId") for it in aws.client("logs").describe_log_groups()["logGroups"]}
    assert (keys["/aws/lambda/firm"], keys["firm-registry"], keys["/aws/lambda/ecs-delta"]) == (key, key, None)


def test_every_role_takes_the_permissions_boundary():
    """ministack does not store a role's boundary, so this reads the template."""
    template = decode_str(TEMPLATE.read_text())[0]
    roles = [it["Properties"] for it in template["Resources"].values() if it["Type"] == "AWS::IAM::Role"]
    given = {"Ref": "PermissionsBoundaryArn"}
    assert [it["PermissionsBoundary"] for it in roles] == [{"Fn::If": ["Bounded", given, {"Ref": "AWS::NoValue"}]}] * 3
    assert template["Conditions"]["Bounded"] == {"Fn::Not": [{"Fn::Equals": [given, ""]}]}


def test_a_load_balancer_is_given_by_name(aws):
    refusal = aws.install(f"LoadBalancerNames={ELB}:loadbalancer/app/shop/1a", stack="by-arn", succeeds=False)
    assert "must be load balancer names" in refusal


def test_a_bare_wildcard_is_not_a_passable_role(aws):
    assert "must be role ARNs" in aws.install("PassableRoleArns=*", stack="refused", succeeds=False)
