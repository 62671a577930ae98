"""A native listener and rule, migrated and edited through ministack with the real binary."""

import json

import pytest

from support.lint import cfn_lint
from support.ministack import client
from support.shop import TEMPLATE, Shop, account
from support.simulator import ECS

ELB = "arn:aws:elasticloadbalancing:us-east-1:123456789012"
BLUE = f"{ELB}:targetgroup/blue/0123456789abcdef"
ROUTING = """  # Production's.
  Listener:
    Type: AWS::ElasticLoadBalancingV2::Listener
    Properties:
      LoadBalancerArn: {elb}:loadbalancer/app/shop/{balancer}
      Port: 443
      Protocol: HTTPS
      Certificates: [{{CertificateArn: first}}]
      DefaultActions: [{{Type: forward, TargetGroupArn: '{blue}'}}]

  Rule:
    Type: AWS::ElasticLoadBalancingV2::ListenerRule
    Properties:
      ListenerArn: !Ref Listener
      Priority: 1
      Conditions: [{{Field: path-pattern, Values: [/api/*]}}]
      Actions: [{{Type: forward, TargetGroupArn: '{blue}'}}]

  Closed:
    Type: AWS::ElasticLoadBalancingV2::ListenerRule
    Properties:
      ListenerArn: !GetAtt Listener.ListenerArn
      Priority: 2
      Conditions: [{{Field: path-pattern, Values: [/admin]}}]
      Actions: [{{Type: fixed-response, FixedResponseConfig: {{StatusCode: '403'}}}}]

"""
NATIVE = {"Listener": "AWS::ElasticLoadBalancingV2::Listener", "Rule": "AWS::ElasticLoadBalancingV2::ListenerRule"}
OURS = {"ListenerDelta": "Custom::EcsListener", "RuleDelta": "Custom::EcsListenerRule"}


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    with account(env | {"BRIDGE_LISTENERS": "1"}, sim, tmp_path_factory) as running:
        yield running


@pytest.fixture
def shop(aws, sim, tmp_path):
    routing = ROUTING.format(elb=ELB, blue=BLUE, balancer=tmp_path.name[-12:])
    text = TEMPLATE.read_text().replace("  Application:\n", f"{routing}  Application:\n")
    text = text.replace(f"['{ELB}:listener/app/shop/1/web']", "[!Ref Listener]")
    return Shop(aws, sim, tmp_path, {"app.yaml": text})


def routing(shop):
    """The types of the listener and of its forwarding rule, and every ARN on the load balancer."""
    found = {path: it for path, it in shop.resources().items() if "Listener" in it[0]}
    return {path: kind for path, (kind, _) in found.items() if path != "Closed"}, sorted(it[1] for it in found.values())


def serving(shop, listener):
    """The target groups that have traffic from any of its rules."""
    rules = client("elbv2", shop.sim.url).describe_rules(ListenerArn=listener)["Rules"]
    groups = [it for rule in rules for it in rule["Actions"][0].get("ForwardConfig", {}).get("TargetGroups", [])]
    return {it["TargetGroupArn"].split("/")[1] for it in groups if it["Weight"]}


def deploy(shop, text):
    parameters = [{"ParameterKey": "Token", "UsePreviousValue": True}]
    shop.aws.cloudformation.update_stack(
        StackName=shop.name, TemplateBody=text, Parameters=parameters, Capabilities=["CAPABILITY_IAM"]
    )
    shop.aws.settle(shop.name, "UPDATE_COMPLETE")


def release(shop):
    """A pipeline's, which swaps the target groups."""
    service = shop.sim.call(ECS, "DescribeServices", cluster=shop.cluster, services=[shop.web])["services"][0]
    target = {
        "TaskDefinition": service["taskDefinition"],
        "LoadBalancerInfo": {"ContainerName": "app", "ContainerPort": 80},
    }
    appspec = {"version": 0.0, "Resources": [{"TargetService": {"Type": "AWS::ECS::Service", "Properties": target}}]}
    ids, codedeploy = shop.aws.resources(shop.name), client("codedeploy", shop.sim.url)
    started = codedeploy.create_deployment(
        applicationName=ids["Application"],
        deploymentGroupName=ids["Group"],
        revision={"revisionType": "AppSpecContent", "appSpecContent": {"content": json.dumps(appspec)}},
    )
    waiting = {"Delay": 1, "MaxAttempts": 60}
    codedeploy.get_waiter("deployment_successful").wait(deploymentId=started["deploymentId"], WaiterConfig=waiting)


def test_migrated_and_edited_after_a_swap_they_keep_their_arns_and_their_traffic(shop):
    listener, (_, arns) = shop.resources()["Listener"][1], routing(shop)
    elb = client("elbv2", shop.sim.url)
    release(shop)
    shop.sim.new_writes()
    shop.shell(shop.migrate("app.yaml", "--listeners", "--out", "steps"))
    assert routing(shop) == (OURS, arns)
    assert {api for api, _ in shop.sim.new_writes()} == {"AddTags"}

    own = (shop.folder / "steps/3-own.yaml").read_text()
    assert "# Production's." in own
    own = own.replace("CertificateArn: first", "CertificateArn: second").replace("/api/*", "/v2/*")
    deploy(shop, own)
    (shown,) = elb.describe_listeners(ListenerArns=[listener])["Listeners"]
    assert shown["Certificates"] == [{"CertificateArn": "second"}]
    assert elb.describe_rules(ListenerArn=listener)["Rules"][0]["Conditions"][0]["Values"] == ["/v2/*"]
    assert (routing(shop), serving(shop, listener)) == ((OURS, arns), {"green"})

    def go_back(text, succeeds):
        (shop.folder / "app.yaml").write_text(text)
        return shop.shell(shop.migrate("app.yaml", "--listeners", "--back", "--out", "back"), succeeds)

    assert "would send traffic to blue, and it goes to green now" in go_back(own, succeeds=False)
    on_green = own.replace(f"'{BLUE}'", BLUE.replace("blue", "green"))
    deploy(shop, on_green)
    go_back(on_green, succeeds=True)
    assert routing(shop) == ({f"{path}Delta": kind for path, kind in NATIVE.items()}, arns)
    assert serving(shop, listener) == {"green"}
    assert elb.describe_tags(ResourceArns=[listener])["TagDescriptions"][0]["Tags"] == []


def test_a_listener_that_is_not_retained_is_not_handed_over(shop):
    before, script = routing(shop), shop.migrate("app.yaml", "--listeners", "--out", "steps")
    first = shop.folder / "steps/1-retain.yaml"
    first.write_text(first.read_text().replace("Policy: Retain", "Policy: Delete", 1))
    assert f"Listener ({NATIVE['Listener']}) would be removed" in shop.shell(script, succeeds=False)
    assert routing(shop) == before


def test_a_service_leaves_code_deploy_from_green_through_steps_that_pass_cfn_lint(aws, sim, tmp_path):
    routes = ROUTING.format(elb=ELB, blue=BLUE, balancer=tmp_path.name[-12:])
    routes = routes[: routes.index("  Rule:\n")]
    text = TEMPLATE.read_text().replace("  Application:\n", f"{routes}  Application:\n")
    text = text.replace(f"['{ELB}:listener/app/shop/1/web']", "[!Ref Listener]")
    token = "    Properties:\n      ServiceToken: !ImportValue ecs-delta-service-token\n"
    for native, ours in [("AWS::ECS::Service", "Custom::EcsService"), (NATIVE["Listener"], OURS["ListenerDelta"])]:
        text = text.replace(f"{native}\n    Properties:\n", f"{ours}\n{token}", 1)
    shop = Shop(aws, sim, tmp_path, {"app.yaml": text})
    listener = shop.resources()["Listener"][1]
    release(shop)

    script = shop.migrate("app.yaml", "--out", "steps", "--to-ecs-blue-green", "--stack", shop.name)
    steps = sorted((tmp_path / "steps").glob("*.yaml"))
    assert len(steps) == 4
    for step in steps:
        assert "# Production's." in step.read_text()
        # cfn-lint checks no property of a `Custom::` resource.
        lines = step.read_text().replace("Custom::EcsService", "Delta::ECS::Service").splitlines(keepends=True)
        typed = "".join(line for line in lines if "ServiceToken:" not in line).replace("DefaultRuleArn", "ListenerArn")
        (tmp_path / step.name).write_text(typed.replace(OURS["ListenerDelta"], NATIVE["Listener"]))
    # The fixture has a needless DependsOn, which is a warning.
    cfn_lint(aws.env, "--non-zero-exit-code", "error", "--template", *steps, *(tmp_path / step.name for step in steps))

    shop.shell(script)
    service = sim.service(shop.outputs["Web"])
    assert service["deploymentController"]["type"] == "ECS"
    assert service["deploymentConfiguration"]["strategy"] == "BLUE_GREEN"
    # New load balancer settings start a deployment, so the move itself swaps the groups.
    assert (serving(shop, listener), sim.images_with_traffic(shop.outputs["Web"])) == ({"blue"}, {"nginx:1.28": 100})
    assert not {"Group", "Application"} & set(shop.resources())

    deploy(shop, steps[-1].read_text().replace("Image: !Ref Image", "Image: nginx:1.29"))
    assert (serving(shop, listener), sim.images_with_traffic(shop.outputs["Web"])) == ({"green"}, {"nginx:1.29": 100})
