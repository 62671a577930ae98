"""The script that `ecs-delta migrate` prints, run by a shell and the AWS CLI against ministack and the simulator.

ministack has no registry types, so only the custom form is deployed. The native type is the bridge in
launchers/run_ministack.py: it creates, deletes and imports, and stands for nothing else of AWS's own handler.
"""

import json

import pytest

from support.paths import CFN_LINT, ECS_DELTA, SCHEMA, built
from support.processes import run
from support.shop import SECRET, TEMPLATE, Shop, account
from support.simulator import ECS

SHOP = TEMPLATE.read_text()
NATIVE = {"Web": "AWS::ECS::Service", "Worker": "AWS::ECS::Service"}
OURS = {"WebDelta": "Custom::EcsService", "WorkerDelta": "Custom::EcsService"}
QUEUE = "  Queue:\n    Type: AWS::SQS::Queue\n"


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def with_resources(text, resources):
    return edited(text, "Resources:\n", f"Resources:\n{resources}")


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    with account(env, sim, tmp_path_factory) as running:
        yield running


@pytest.fixture
def shop(aws, sim, tmp_path):
    return Shop(aws, sim, tmp_path, {"app.yaml": with_resources(SHOP, QUEUE)})


def test_killed_after_every_command_in_each_direction_a_migration_goes_on(shop):
    assert shop.run_killed_after_every_command(shop.migrate("app.yaml", "--out", "steps")) == 3
    shop.assert_undisturbed()
    assert shop.types() == OURS
    assert "/WebDelta" in shop.tags()["ecs-delta:owner"]
    assert "adopted" not in shop.tags()["ecs-delta:owner"]

    assert shop.run_killed_after_every_command(shop.migrate("steps/3-own.yaml", "--back", "--out", "back")) == 4
    shop.assert_undisturbed()
    assert shop.types() == dict.fromkeys(OURS, "AWS::ECS::Service")
    assert shop.tags() == {}

    shop.shell(shop.migrate("back/4-own.yaml", "--out", "again"))
    shop.assert_undisturbed()
    assert shop.types() == dict.fromkeys(NATIVE, "Custom::EcsService")


def test_written_again_halfway_a_migration_goes_on(shop):
    two_steps = 9
    for template, flags in [("app.yaml", ["--out", "steps"]), ("steps/3-own.yaml", ["--out", "back", "--back"])]:
        commands, _ = shop.run_killed_after(shop.migrate(template, *flags), two_steps)
        assert sum("execute-change-set" in command for command in commands) == 2
        shop.aws.settle(shop.name, "UPDATE_COMPLETE")
        assert "Next is 3-" in shop.shell(shop.migrate(template, *flags, "--stack", shop.name))
        shop.assert_undisturbed()
    assert shop.types() == dict.fromkeys(OURS, "AWS::ECS::Service")


def test_a_template_that_is_not_the_deployed_one_is_refused(shop):
    (shop.folder / "copy.yaml").write_text(edited(SHOP, "worker:1", "worker:2"))
    refusal = shop.migrate("copy.yaml", "--out", "steps", "--stack", shop.name, succeeds=False)
    assert "Queue is deployed, and not in the template; WorkerTask differs" in refusal
    assert not (shop.folder / "steps").exists()
    assert "Queue is deployed" in shop.shell(shop.migrate("copy.yaml", "--out", "steps"), succeeds=False)
    assert shop.types() == NATIVE
    shop.assert_undisturbed()


@pytest.mark.parametrize(
    ("step", "old", "new", "objection"),
    [
        ("1-retain", QUEUE, "", "Queue (AWS::SQS::Queue) would be removed"),
        ("1-retain", QUEUE, QUEUE + QUEUE.replace("Queue:", "Other:"), "Other (AWS::SQS::Queue) would be created"),
        ("1-retain", "DesiredCount: 2", "DesiredCount: 3", "Web (AWS::ECS::Service) would get another definition"),
        ("1-retain", "Policy: Retain", "Policy: Delete", "Web (AWS::ECS::Service) would be removed"),
        ("2-adopt", "worker:1", "worker:2", "WorkerTask (AWS::ECS::TaskDefinition) would get another definition"),
    ],
    ids=["removal", "addition", "count", "policy", "image"],
)
def test_an_edited_step_that_does_more_is_not_executed(shop, step, old, new, objection):
    script = shop.migrate("app.yaml", "--out", "steps")
    file = shop.folder / f"steps/{step}.yaml"
    file.write_text(edited(file.read_text(), old, new))
    # Part of a condition, where `set -e` would not stop it.
    assert objection in shop.shell(f"{script.rstrip()} && true", succeeds=False)
    assert shop.types() == NATIVE
    shop.assert_undisturbed()


def test_a_stored_parameter_that_has_moved_shows_in_the_plan_and_stops_the_migration(aws, sim, tmp_path):
    def store(image):
        aws.client("ssm").put_parameter(Name="/shop/image", Value=image, Type="String", Overwrite=True)

    store("nginx:1.28")
    stored = "AWS::SSM::Parameter::Value<String>\n    Default: /shop/image"
    shop = Shop(aws, sim, tmp_path, {"app.yaml": edited(SHOP, "String\n    Default: nginx:1.28", stored)})
    plan = 'ecs-delta plan --stack "$STACK" --after app.yaml --detailed-exitcode'
    shop.shell(plan)
    store("nginx:1.29")
    assert "app: image nginx:1.28 → 1.29" in shop.shell(plan, succeeds=False)
    script = shop.migrate("app.yaml", "--out", "steps", "--stack", shop.name)
    assert "the parameter Image has another value" in shop.shell(script, succeeds=False)
    shop.assert_undisturbed()
    aws.client("ssm").delete_parameter(Name="/shop/image")
    assert "could not be read with ssm:GetParameter" in shop.shell(plan, succeeds=False)


def test_a_migrated_service_is_released_as_planned_from_the_stack(shop):
    script = shop.migrate("app.yaml", "--out", "steps", "--stack", shop.name)
    assert f"ServiceName: {shop.web}\n" in (shop.folder / "steps/2-adopt.yaml").read_text()
    assert SECRET not in shop.shell(script)
    shop.shell("cp steps/3-own.yaml app.yaml")
    assert shop.shell(script) == f"Nothing is left to migrate in {shop.name}.\n"
    shop.assert_undisturbed()

    plan = shop.shell('ecs-delta plan --stack "$STACK" --after steps/3-own.yaml --parameter Image=nginx:1.29 --json')
    web, worker = json.loads(plan)["services"]
    assert (web["restartsTasks"], worker["action"]) == (True, "none")
    assert "DesiredCount is 5 live and 2 in the template, and is left alone." in web["notes"]
    assert shop.sim.new_writes() == []

    flags = '--stack-name "$STACK" --template-file steps/3-own.yaml --parameter-overrides Image=nginx:1.29'
    shop.shell(f"aws cloudformation deploy {flags}")
    [(api, sent)] = [write for write in shop.sim.new_writes() if "agResource" not in write[0]]
    [planned] = web["calls"]
    revision = json.dumps(planned["input"]["revision"]).replace(
        "${new WebTask}", shop.aws.resources(shop.name)["WebTask"]
    )
    assert (planned["api"], json.loads(revision)) == (api, sent["revision"])
    status = shop.shell(f"ecs-delta status --cluster {shop.cluster} --service {shop.web} --watch")
    assert "completed" in status
    assert "5 of 5 running" in status


def test_a_step_that_rolls_back_stops_the_script_and_can_be_tried_again(shop):
    arn, owner = shop.outputs["Web"], {"key": "ecs-delta:owner", "value": "v2+id=0123456789ab+by=other/Web"}
    shop.sim.call(ECS, "TagResource", resourceArn=arn, tags=[owner])
    script = shop.migrate("app.yaml", "--out", "steps")
    assert "2-adopt failed, and the stack is UPDATE_ROLLBACK_COMPLETE" in shop.shell(script, succeeds=False)
    assert shop.running_tasks() == shop.tasks
    shop.sim.call(ECS, "UntagResource", resourceArn=arn, tagKeys=[owner["key"]])
    shop.shell(script)
    shop.assert_undisturbed()
    assert shop.types() == OURS


def test_one_of_our_services_moves_to_another_logical_id(shop):
    shop.shell(shop.migrate("app.yaml", "--out", "steps"))
    renames = ("--rename", "WebDelta=Site", "--rename", "WorkerDelta=Jobs")
    assert shop.run_killed_after_every_command(shop.migrate("steps/3-own.yaml", "--out", "new", *renames)) == 3
    shop.assert_undisturbed()
    assert shop.types() == {"Site": "Custom::EcsService", "Jobs": "Custom::EcsService"}
    assert "/Site" in shop.tags()["ecs-delta:owner"]
    assert "adopted" not in shop.tags()["ecs-delta:owner"]


def test_a_sam_stack_keeps_its_deployed_parameters_and_code(aws, sim, tmp_path):
    head = "Transform: AWS::Serverless-2016-10-31\nConditions:\n  Never: !Equals [!Ref Image, none]\n"
    resources = """\
  Spare: {Type: AWS::ECS::Service, Condition: Never, Properties: {TaskDefinition: !Ref WorkerTask}}
  Hook:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: hook, Handler: app.handle, Runtime: python3.12}
"""
    files = {
        "app.yaml": head + with_resources(SHOP, resources),
        "hook/app.py": "def handle(event, context): ...\n",
        "samconfig.toml": 'version = 0.1\n[default.deploy.parameters]\nparameter_overrides = "Image=nginx:latest"\n',
    }
    deploy = 'sam deploy -t app.yaml --stack-name "$STACK" --s3-bucket "$BUCKET" --capabilities CAPABILITY_IAM'
    shop = Shop(aws, sim, tmp_path, files, f"{deploy} --parameter-overrides Image=nginx:v7 Token={SECRET}")
    code = aws.client("lambda").get_function_configuration(FunctionName=shop.others["Hook"][1])["CodeSha256"]
    (tmp_path / "hook/app.py").write_text("raise SystemExit\n")
    shop.shell(shop.migrate("app.yaml", "--out", "steps", "--stack", shop.name))
    shop.assert_undisturbed()
    assert shop.types() == OURS
    assert sim.images_with_traffic(shop.outputs["Web"]) == {"nginx:v7": 100}
    assert aws.client("lambda").get_function_configuration(FunctionName=shop.others["Hook"][1])["CodeSha256"] == code
    plan = shop.shell('ecs-delta plan --stack "$STACK" --after steps/3-own.yaml --parameters samconfig.toml')
    assert "app: image nginx:v7 → latest" in plan


def test_a_service_that_a_condition_leaves_out_needs_no_step(aws, sim, tmp_path):
    spare = "  Spare: {Type: AWS::ECS::Service, Condition: Never, Properties: {TaskDefinition: !Ref WorkerTask}}\n"
    template = "Conditions:\n  Never: !Equals [!Ref Image, none]\n" + with_resources(SHOP, spare)
    shop = Shop(aws, sim, tmp_path, {"app.yaml": template})
    assert shop.shell(shop.migrate("app.yaml", "--out", "steps", "--resource", "Spare")).startswith("Nothing is left")


def nesting(logical_id, file):
    return f"""\
Parameters:
  Image: {{Type: String, Default: 'nginx:1.28'}}
  Token: {{Type: String, NoEcho: true}}
Resources:
{QUEUE}  {logical_id}:
    Type: AWS::CloudFormation::Stack
    Properties:
      TemplateURL: {file}
      Parameters: {{Image: !Ref Image, Token: !Ref Token}}
Outputs:
  Web: {{Value: !GetAtt {logical_id}.Outputs.Web}}
"""


def test_services_two_levels_down_move_through_the_root_and_back(aws, sim, tmp_path):
    files = {"app.yaml": nesting("A", "stacks/a.yaml"), "stacks/a.yaml": nesting("B", "b.yaml"), "stacks/b.yaml": SHOP}
    package = 'aws cloudformation package --template-file app.yaml --s3-bucket "$BUCKET" --output-template-file p.yaml'
    deploy = (
        f'aws cloudformation deploy --stack-name "$STACK" --template-file p.yaml --parameter-overrides Token={SECRET}'
    )
    shop = Shop(aws, sim, tmp_path, files, f"{package} && {deploy}")
    plan = 'ecs-delta plan --stack "$STACK" --after app.yaml --detailed-exitcode'
    shop.shell(plan)

    assert shop.run_killed_after_every_command(shop.migrate("app.yaml", "--out", "steps")) == 3
    shop.assert_undisturbed()
    assert shop.types() == {f"A/B/{name}": kind for name, kind in OURS.items()}
    shop.shell("cp steps/3-own.A.B.yaml stacks/b.yaml")
    shop.shell(plan)
    release = shop.shell(f"{plan} --parameter Image=nginx:1.29 --json", succeeds=False)
    web, worker = json.loads(release)["services"]
    assert (web["logicalId"], web["calls"][0]["api"], worker["action"]) == ("A/B/WebDelta", "CreateDeployment", "none")
    assert SECRET not in release

    child = shop.others["A/B"][1]
    alone = shop.migrate("stacks/b.yaml", "--out", "alone", "--back", "--stack", child)
    assert "is a nested stack" in shop.shell(alone, succeeds=False)
    shop.shell(shop.migrate("app.yaml", "--out", "back", "--back", "--stack", shop.name))
    shop.assert_undisturbed()
    assert shop.types() == {f"A/B/{name}": "AWS::ECS::Service" for name in OURS}
    assert shop.tags() == {}


@pytest.mark.parametrize("written", ["!Ref Cluster", "!GetAtt Cluster.Arn"], ids=["name", "arn"])
def test_a_large_template_goes_through_a_bucket_and_is_imported_by_its_own_cluster(aws, sim, tmp_path, written):
    template = edited(SHOP, "Cluster: !Ref Cluster", f"Cluster: {written}") + "# Ein längerer Kommentar.\n" * 3000
    shop = Shop(aws, sim, tmp_path, {"app.yaml": template})
    script = shop.migrate("app.yaml", "--out", "steps")
    assert "set BUCKET" in shop.shell(f"unset BUCKET\n{script}", succeeds=False)
    shop.shell(script)
    script = shop.migrate("steps/3-own.yaml", "--back", "--out", "back")
    keep = 'grep -q ResourcesToImport "$WORK/change-set.json" && cp "$WORK/change-set.json" import.json\n'
    shop.shell(edited(script, "  ask check", f"{keep}  ask check"))
    shop.assert_undisturbed()
    imported = json.loads((tmp_path / "import.json").read_text())["ResourcesToImport"]
    arn = shop.outputs["Web"].split(":service/")[0] + f":cluster/{shop.cluster}"
    clusters = [it["ResourceIdentifier"]["Cluster"] for it in imported]
    assert clusters == [arn if "Arn" in written else shop.cluster, shop.cluster]


def test_the_registry_form_gets_as_far_as_its_type_which_ministack_lacks(shop):
    printed = shop.shell(shop.migrate("app.yaml", "--out", "steps", "--form", "registry"), succeeds=False)
    assert "Next is 2-adopt" in printed
    assert "Unrecognized resource types: [Delta::ECS::Service]" in printed
    assert shop.types() == NATIVE
    shop.assert_undisturbed()


@pytest.mark.parametrize("form", ["custom", "registry"])
def test_no_step_gains_a_cfn_lint_finding(env, tmp_path, form):
    def findings(*templates):
        flags = ("--registry-schemas", SCHEMA.parent, "--format", "json", "--non-zero-exit-code", "none")
        found = json.loads(run(built(CFN_LINT), *flags, "--template", *templates, env=env))
        return {it["Message"].replace("WebDelta", "Web") for it in found}

    run(built(ECS_DELTA), "migrate", TEMPLATE, "--form", form, "--out", tmp_path / "steps", env=env)
    run(built(ECS_DELTA), "migrate", tmp_path / "steps/3-own.yaml", "--back", "--out", tmp_path / "back", env=env)
    steps = sorted(tmp_path.glob("*/*.yaml"))
    assert len(steps) == 7
    assert findings(*steps) <= findings(TEMPLATE)
