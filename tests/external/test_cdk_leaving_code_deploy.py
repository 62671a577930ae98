"""The CDK code of docs/leaving-code-deploy.md, held to the steps that `migrate --to-ecs-blue-green` writes.

Nothing is deployed. The simulator is told that the stack has each step's template, and is given its live state.
"""

import json
import re

import pytest

from support import cdk, simulator
from support.lint import cfn_lint
from support.ministack import client
from support.offline import ACCOUNT, REGION
from support.paths import ECS_DELTA, ROOT, built
from support.processes import run
from support.simulator import CODEDEPLOY, ECS

ROUTES = {"listener": "Application", "rule": "Application", "network": "Network"}
# Before the move, its four steps, and the service without its `deploymentController`.
STEPS = BEFORE, ROLE, BOTH_GROUPS, MOVE, NO_GROUP, NO_CONTROLLER = range(6)
ELB = f"arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}"
GROUPS = {name: f"{ELB}:targetgroup/{name}/0123456789abcdef" for name in ("blue", "green")}
STACK = f"arn:aws:cloudformation:{REGION}:{ACCOUNT}:stack/Shop/1"

IMPORTS = """
import type * as ecs from 'aws-cdk-lib/aws-ecs';
import * as elbv2 from 'aws-cdk-lib/aws-elasticloadbalancingv2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { EcsDelta } from 'ecs-delta-cdk';
"""
FUNCTION = """
export function {route}(this: Construct, step: number, {{ service, listener, rule, live, idle }}: {{
  service: ecs.FargateService; listener: elbv2.{kind}Listener; rule: elbv2.ApplicationListenerRule;
  live: elbv2.{kind}TargetGroup; idle: elbv2.{kind}TargetGroup;
}}) {{
  if (step < 1) return;
  {role}
  if (step < 2) return;
  {groups}
  {line}
  if (step < 3) return;
  const ruleArn: string = {arn};
  {move}
  {pace}
  if (step < 4) return;
  {keep}
}}
"""


def pages_code():
    """A TypeScript function for each row of the page's table of routes."""
    section = (ROOT / "docs/leaving-code-deploy.md").read_text().split("## With the CDK\n")[1]
    role, groups, move, canary, protect = re.findall(r"```ts\n(.*?)```", section, re.DOTALL)
    rows = re.findall(r"\| (\w+)[\w ]* \| `(.*)` \| `(.*)` \|", section)
    assert [route for route, _, _ in rows] == list(ROUTES)
    code = IMPORTS
    for route, line, arn in rows:
        # CodeDeploy has no canary behind a Network Load Balancer.
        pace = "" if route == "network" else canary
        keep = protect if route == "rule" else ""
        blocks = {"role": role, "groups": groups, "line": line, "arn": arn, "move": move, "pace": pace, "keep": keep}
        code += FUNCTION.format(route=route, kind=ROUTES[route], **blocks)
    return code


@pytest.fixture(scope="module")
def app(env, tmp_path_factory):
    app = cdk.node_app(tmp_path_factory.mktemp("app"), env, "pinned", cdk.APPS / "leaving/app.js")
    (app.folder / "page.ts").write_text(pages_code())
    flags = ("--strict", "--skipLibCheck", "--module", "node16", "--target", "es2022")
    app.run(built(cdk.NODE_MODULES["floor"] / ".bin/tsc"), *flags, "page.ts")
    app.synth()
    return app


def id_of(template, name):
    """The logical id of the construct with this name."""
    [found] = [it for it in template["Resources"] if re.fullmatch(rf"(Balancer|BalancerRoute)?{name}[0-9A-F]{{8}}", it)]
    return found


class Shop:
    """The stack as it is before the move, in the simulator."""

    def __init__(self, env, sim, folder, template, route, live):
        self.env, self.sim, self.folder = env | {"AWS_ENDPOINT_URL": sim.url}, sim, folder
        sim.call(ECS, "CreateCluster", clusterName="shop")
        container = {"name": "app", "image": "nginx:1.28", "memory": 512, "portMappings": [{"containerPort": 80}]}
        task = sim.call(ECS, "RegisterTaskDefinition", family="web", containerDefinitions=[container])
        revision = task["taskDefinition"]["taskDefinitionArn"]
        listener, holder = self._add_route(route, live)
        service = sim.call(
            ECS,
            "CreateService",
            cluster="shop",
            serviceName="web",
            taskDefinition=revision,
            desiredCount=1,
            deploymentController={"type": "CODE_DEPLOY"},
            loadBalancers=[{"targetGroupArn": GROUPS[live], "containerName": "app", "containerPort": 80}],
        )
        self._add_group(listener, "ECSAllAtOnce" if route == "network" else "ECSCanary10Percent5Minutes")
        ids = {"Cluster": "shop", "Task": revision, "WebService": service["service"]["serviceArn"], "Route": holder}
        ids |= {"Blue(Group)?": GROUPS["blue"], "Green": GROUPS["green"]}
        self.ids = {id_of(template, name): physical for name, physical in ids.items()}
        sim.control(Stack={"id": STACK, "status": "UPDATE_COMPLETE"})
        self.has(template)

    def _add_route(self, route, live):
        """Returns the listener, and whatever holds the forward action."""
        elb, forward = client("elbv2", self.sim.url), [{"Type": "forward", "TargetGroupArn": GROUPS[live]}]
        not_found = [{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": "404"}}]
        kind, protocol = ("net", "TCP") if route == "network" else ("app", "HTTP")
        listener = elb.create_listener(
            LoadBalancerArn=f"{ELB}:loadbalancer/{kind}/shop/1",
            Port=80,
            Protocol=protocol,
            DefaultActions=not_found if route == "rule" else forward,
        )["Listeners"][0]["ListenerArn"]
        if route != "rule":
            return listener, listener
        conditions = [{"Field": "path-pattern", "Values": ["/*"]}]
        rules = elb.create_rule(ListenerArn=listener, Priority=1, Conditions=conditions, Actions=forward)["Rules"]
        return listener, rules[0]["RuleArn"]

    def _add_group(self, listener, config):
        pair = {"targetGroups": [{"name": it} for it in GROUPS], "prodTrafficRoute": {"listenerArns": [listener]}}
        self.sim.call(CODEDEPLOY, "CreateApplication", applicationName="shop", computePlatform="ECS")
        self.sim.call(
            CODEDEPLOY,
            "CreateDeploymentGroup",
            applicationName="shop",
            deploymentGroupName="web",
            serviceRoleArn=f"arn:aws:iam::{ACCOUNT}:role/deploy",
            deploymentConfigName=f"CodeDeployDefault.{config}",
            deploymentStyle={"deploymentType": "BLUE_GREEN", "deploymentOption": "WITH_TRAFFIC_CONTROL"},
            autoRollbackConfiguration={"enabled": True, "events": ["DEPLOYMENT_FAILURE"]},
            blueGreenDeploymentConfiguration={
                "deploymentReadyOption": {"actionOnTimeout": "CONTINUE_DEPLOYMENT"},
                "terminateBlueInstancesOnDeploymentSuccess": {"action": "TERMINATE", "terminationWaitTimeInMinutes": 5},
            },
            ecsServices=[{"clusterName": "shop", "serviceName": "web"}],
            loadBalancerInfo={"targetGroupPairInfoList": [pair]},
        )

    def has(self, template):
        resources = [[name, template["Resources"][name]["Type"], physical] for name, physical in self.ids.items()]
        self.sim.control(StackContents={"id": STACK, "resources": resources, "template": json.dumps(template)})

    def run(self, *arguments):
        return run(built(ECS_DELTA), *arguments, env=self.env, cwd=self.folder)

    def plan(self, *arguments):
        return json.loads(self.run("plan", "--json", *arguments))["services"]


class Move:
    """The CDK's templates, `migrate`'s, and the plan that leads to each of the CDK's."""

    def __init__(self, env, app, folder, route, live):
        self.live = live
        files = [app.folder / f"cdk.out/{route}-{live}-{step}/Shop.template.json" for step in STEPS]
        self.steps = [json.loads(it.read_text()) for it in files]
        with simulator.started() as sim:
            shop = Shop(env, sim, folder, self.steps[BEFORE], route, live)
            shop.run("migrate", "--to-ecs-blue-green", "--stack", "Shop")
            self.plans = {}
            for step in (ROLE, BOTH_GROUPS, MOVE):
                shop.has(self.steps[step - 1])
                self.plans[step] = shop.plan("--stack", "Shop", "--after", files[step])
            # The live service has not moved, so from here on the templates alone decide.
            for step in (NO_GROUP, NO_CONTROLLER):
                self.plans[step] = shop.plan("--before", files[step - 1], "--after", files[step])
        self.written = [json.loads(it.read_text()) for it in sorted(folder.glob("steps/[1-4]-*.json"))]

    def id_of(self, name):
        return id_of(self.steps[MOVE], name)


@pytest.fixture(scope="module", params=[(route, live) for route in ROUTES for live in GROUPS], ids="-".join)
def move(env, app, tmp_path_factory, request):
    return Move(env, app, tmp_path_factory.mktemp("move"), *request.param)


def without_grants(template):
    """The resources but the bundled handler's, which follow the service and which `migrate` knows nothing of."""
    resources = {name: dict(it) for name, it in template["Resources"].items() if not name.startswith("EcsDeltaHandler")}
    for resource in resources.values():
        resource["DependsOn"] = [it for it in resource.get("DependsOn", []) if not it.startswith("EcsDeltaHandler")]
    return resources


def test_each_step_is_the_template_that_migrate_writes(move):
    policy = ":iam::aws:policy/AmazonECSInfrastructureRolePolicyForLoadBalancers"
    respelt = {
        f"{move.id_of('WebService')}TrafficRole": move.id_of("TrafficRole"),
        json.dumps({"Fn::Sub": "arn:${AWS::Partition}" + policy}): json.dumps(
            {"Fn::Join": ["", ["arn:", {"Ref": "AWS::Partition"}, policy]]}
        ),
    }
    for step, written in zip((ROLE, BOTH_GROUPS, MOVE, NO_GROUP), move.written, strict=True):
        text = json.dumps(written)
        for old, new in respelt.items():
            text = text.replace(old, new)
        expected = without_grants(json.loads(text))
        if step == NO_GROUP:
            # `migrate` keeps the application while a grant names it. The CDK has dropped that grant.
            expected.pop(move.id_of("GroupApplication"), None)
        assert without_grants(move.steps[step]) == expected, step


def test_the_route_changes_once_and_then_has_all_its_weight_on_the_live_group(move):
    before, with_role, *later = (it["Resources"][move.id_of("Route")] for it in move.steps)
    assert before == with_role
    assert all(it == later[0] for it in later)
    [action] = later[0]["Properties"].get("Actions") or later[0]["Properties"]["DefaultActions"]
    weights = {it["TargetGroupArn"]["Ref"]: it["Weight"] for it in action["ForwardConfig"]["TargetGroups"]}
    assert weights == {move.id_of("Blue(Group)?"): move.live == "blue", move.id_of("Green"): move.live == "green"}


def test_only_code_deploys_resources_and_grants_go_and_the_resources_not_before_the_move(move):
    for step in STEPS[1:]:
        before, after = move.steps[step - 1]["Resources"], move.steps[step]["Resources"]
        gone = {name[:-8] for name in before if name not in after}
        grants = {it for it in gone if re.match("EcsDeltaHandler(CodeDeploy|Application)", it) and step == MOVE}
        assert gone - grants == ({"Group", "GroupApplication", "GroupServiceRole"} if step == NO_GROUP else set())


def test_the_only_call_is_the_move_with_the_live_group_as_primary(move):
    for step, plan in move.plans.items():
        assert {it["action"] for it in plan} <= {"none", "update"}
        assert step == MOVE or [call for it in plan for call in it["calls"]] == []
    [service] = move.plans[MOVE]
    [call] = service["calls"]
    assert (service["logicalId"], call["api"]) == (id_of(move.steps[BEFORE], "WebService"), "UpdateService")
    sent = call["input"]
    assert set(sent) == {"cluster", "service", "deploymentController", "deploymentConfiguration", "loadBalancers"}
    assert sent["deploymentController"] == {"type": "ECS"}
    assert sent["deploymentConfiguration"]["strategy"] in ("BLUE_GREEN", "CANARY")
    [balancer] = sent["loadBalancers"]
    [idle] = (arn for name, arn in GROUPS.items() if name != move.live)
    assert balancer["targetGroupArn"] == GROUPS[move.live]
    assert balancer["advancedConfiguration"]["alternateTargetGroupArn"] == idle


def test_the_bundled_handler_may_pass_the_role_before_the_service_moves(app):
    template = app.output(f"listener-green-{MOVE}/Shop.template.json")
    resources = template["Resources"]
    needs = [resources[it]["Properties"] for it in resources[id_of(template, "WebService")]["DependsOn"]]
    statements = [it for each in needs for it in each.get("PolicyDocument", {}).get("Statement", [])]
    passable = [arn for it in statements if "iam:PassRole" in it["Action"] for arn in it["Resource"]]
    assert {"Fn::GetAtt": [id_of(template, "TrafficRole"), "Arn"]} in passable


def test_every_step_passes_cfn_lint(env, app):
    """Blue's differ from green's only in which group they name. The rule's service has a schema to check."""
    steps = (ROLE, BOTH_GROUPS, MOVE, NO_GROUP)
    files = [app.folder / f"cdk.out/{route}-green-{step}/Shop.template.json" for route in ROUTES for step in steps]
    # The CDK writes needless DependsOn entries, and a `shared` task definition is retained only when replaced.
    cfn_lint(env, "--ignore-checks", "W3005", "W3011", "--template", *files)
