"""The code of `make test-live`, run against ministack and the simulator. Nothing here reaches AWS."""

import io
import json
import os
import re
import runpy
import signal
import subprocess
import time
import zipfile
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError
from botocore.stub import Stubber

from live import probes, scenarios
from live.account import LiveError
from live.checks import REFUSED, attempt
from live.recorder import function, package
from live.sandbox import refuse_to_displace_the_type
from support import ministack
from support.offline import ACCOUNT, CREDENTIALS, REGION
from support.paths import CFN_LINT, HANDLER_ZIP, ROOT, SCHEMA, built
from support.processes import TOOL_SECONDS, run
from support.simulator import CODEDEPLOY, ECS

# ministack has no registry, so it cannot serve these. The first kind is refused before it starts, since
# nothing says whether our type is registered. The second gets as far as a stack that uses the recorder's type.
NEED_OUR_TYPE = [
    *(f"scenario/registry/{path.stem}" for path in sorted(scenarios.FOLDER.glob("*.json"))),
    "cloudformation/registry/registration",
]
NEED_THE_RECORDERS_TYPE = [
    f"cloudformation/registry/{name}"
    for name in (
        *("not-updatable", "retries", "cancel", "failed-replacement", "express", "drift-aware", "last-operations"),
        *("rollback-flag", "import", "refactor", "nameless-create", "failed-create", "renamed-create"),
    )
]
# ministack keeps native listeners itself, so these are run against it and not the simulator.
NEED_NATIVE_LISTENERS = [check.name for check in probes.CHECKS if check.name.startswith("elb/")]
CONFIRMED = f"--account {ACCOUNT}"


@pytest.fixture(scope="module")
def aws(env, sim, tmp_path_factory):
    built(HANDLER_ZIP)
    endpoints = {f"AWS_ENDPOINT_URL_{name}": sim.url for name in ("ECS", "CODEDEPLOY", "ELASTIC_LOAD_BALANCING_V2")}
    placeholders = {"MORE_PLACEHOLDERS": "AWS::IAM::ServerCertificate"}
    with ministack.started(env | endpoints | placeholders, tmp_path_factory.mktemp("ministack")) as running:
        yield running


class Suite:
    """`make test-live`, in a process group of its own as under a terminal."""

    def __init__(self, env, folder, flags, typed):
        self.report, self._log = folder / "report.json", folder / "output.txt"
        flags = f"LIVE_FLAGS=--poll 0.1 --report {self.report} {flags}"
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log}
            command = ["make", "--silent", "--assume-old=package", "test-live", flags]
            self.make = subprocess.Popen(command, cwd=ROOT, env=env, start_new_session=True, **streams)
        with self.make.stdin as keyboard:
            keyboard.write(typed.encode())

    @property
    def output(self):
        return self._log.read_text()

    def until(self, look):
        deadline = time.monotonic() + TOOL_SECONDS
        while not (found := look()):
            assert self.make.poll() is None, self.output
            assert time.monotonic() < deadline, self.output
            time.sleep(0.02)
        return found

    def service_of(self, check):
        return self.until(lambda: re.search(f"Starting {check} as (.*)\n", self.output))[1]

    def status(self):
        """The suite's exit status, which make only prints."""
        failed = self.make.wait(TOOL_SECONDS)
        return int(re.search(r"test-live\] Error (\d+)", self.output)[1]) if failed else 0

    def checks(self):
        return json.loads(self.report.read_text())["checks"]


@contextmanager
def launched(env, folder, flags, typed=""):
    suite = Suite(env, folder, flags, typed)
    try:
        yield suite
    finally:
        with suppress(ProcessLookupError):
            os.killpg(suite.make.pid, signal.SIGKILL)
        suite.make.wait()
        print(suite.output)


def remains(aws, sim):
    stacks = aws.cloudformation.describe_stacks()["Stacks"]
    return [
        *(it["StackName"] for it in stacks if it["StackStatus"] != "DELETE_COMPLETE"),
        *(it["Name"] for it in aws.client("s3").list_buckets()["Buckets"]),
        *(it["FunctionName"] for it in aws.client("lambda").list_functions()["Functions"]),
        *(arn for arn in sim.call(ECS, "ListClusters")["clusterArns"] if not arn.endswith("/default")),
        *sim.call(CODEDEPLOY, "ListApplications")["applications"],
    ]


@pytest.fixture(scope="module")
def full_run(aws, sim, tmp_path_factory):
    flags = " ".join(["--jobs 16", *(f"--skip {name}" for name in NEED_OUR_TYPE + NEED_NATIVE_LISTENERS)])
    with launched(aws.env, tmp_path_factory.mktemp("live"), flags, typed=f"{ACCOUNT}\n") as suite:
        # These two probe what happens while time passes, which otherwise it does not.
        sim.control(Timing={"service": suite.service_of("ecs/alarm-watch"), "settle": 20})
        sim.control(Timing={"service": suite.service_of("ecs/stop"), "settle": 360})
        suite.status()
    return suite


def test_the_scenarios_pass_and_each_probe_assumes_what_the_simulator_does(full_run):
    checks = full_run.checks()
    others = {name: it["verdict"] for name, it in checks.items() if it["verdict"] not in ("agrees", "noted")}
    skipped = dict.fromkeys(NEED_OUR_TYPE + NEED_NATIVE_LISTENERS, "not run")
    assert others == skipped | dict.fromkeys(NEED_THE_RECORDERS_TYPE, "error")
    assert all("Delta::Live::Recorder" in checks[name]["error"] for name in NEED_THE_RECORDERS_TYPE)
    summary = full_run.output.rpartition(" is left.")[2]
    assert all(name in summary for name in [*others, *probes.NOT_PROBED])
    assert full_run.status() == 1

    # 12 times `settle`, at 120 times the speed.
    assert checks["ecs/alarm-watch"]["findings"][0]["observed"] == {"without": 0, "with": 2}
    assert len(checks["ecs/launch-throttle"]["findings"][0]["observed"]) >= 12
    assert ACCOUNT not in full_run.report.read_text()


def test_a_run_leaves_nothing_and_creates_only_stacks_that_it_announced(full_run, aws, sim):
    assert remains(aws, sim) == []
    announced = re.findall(r"stacks? (ecs-delta-live-[\w*-]+)", full_run.output.partition("type its account id")[0])
    pattern = "|".join(announced).replace("*", ".+")
    created = [it["StackName"] for it in aws.cloudformation.list_stacks()["StackSummaries"]]
    assert created
    assert [name for name in created if not re.fullmatch(pattern, name)] == []


def test_the_listener_probes_reach_their_answers_and_leave_nothing(aws, sim, tmp_path):
    env = aws.env | {"AWS_ENDPOINT_URL_ELASTIC_LOAD_BALANCING_V2": aws.url}
    with launched(env, tmp_path, f"{CONFIRMED} --only 'elb/*'") as suite:
        assert suite.status() == 0
    observed = {name: [it["observed"] for it in suite.checks()[name]["findings"]] for name in NEED_NATIVE_LISTENERS}
    # The last is empty because ministack keeps no weights.
    swaps = ["accepted", [["Green"], ["Blue"], ["Green"]], []]
    assert observed == {
        "elb/certificate-edit": [["Green"], True, ["Blue"]],
        "elb/unchanged-listener": swaps,
        "elb/unchanged-priority": swaps,
        # ministack makes a second listener on the port.
        "elb/repeated-create": [False, False],
    }
    assert remains(aws, sim) == []


def test_cfn_lint_accepts_the_templates_that_a_run_deploys(full_run, aws, tmp_path):
    """ministack takes properties that AWS would refuse."""
    kinds = {}
    for stack in aws.cloudformation.list_stacks()["StackSummaries"]:
        if "-handler-" not in stack["StackName"]:
            body = aws.cloudformation.get_template(StackName=stack["StackId"])["TemplateBody"]
            kinds["-".join(sorted(body["Resources"]))[:200]] = body
    assert len(kinds) >= 8
    for name, body in kinds.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(body))
    run(built(CFN_LINT), "--non-zero-exit-code", "error", "--template", *tmp_path.iterdir(), env=aws.env)


def test_ctrl_c_during_a_release_stops_it_and_removes_everything(aws, sim, tmp_path):
    check = "scenario/custom/4a-container-edit-code-deploy"
    sim.new_writes()
    with launched(aws.env, tmp_path, f"{CONFIRMED} --only {check}") as suite:

        def await_write(api):
            suite.until(lambda: api in dict(sim.new_writes()))

        await_write("CreateService")
        sim.control(Timing={"service": suite.service_of(check), "start": 100_000})
        await_write("CreateDeployment")
        os.killpg(suite.make.pid, signal.SIGINT)
        suite.until(lambda: "Removing" in suite.output)
        os.killpg(suite.make.pid, signal.SIGINT)
        # make ends at a second Ctrl-C, and the suite must not.
        deadline = time.monotonic() + TOOL_SECONDS
        while "The report is in" not in suite.output:
            assert time.monotonic() < deadline, suite.output
            time.sleep(0.05)
    assert "StopDeployment" in dict(sim.new_writes())
    assert suite.checks()[check]["not_run"] == "(interrupted)"
    assert remains(aws, sim) == []


def test_a_difference_is_shown_and_a_failed_clean_up_can_be_finished_later(aws, sim, tmp_path):
    sim.control(Deny={"apis": ["DeleteService"]})
    try:
        # With no time passing, the rollback is over before the stop is repeated.
        with launched(aws.env, tmp_path, f"{CONFIRMED} --only ecs/stop") as suite:
            assert suite.status() == 3
    finally:
        sim.control(Deny={"apis": []})
    assert re.search(r'differs ROLLBACK again at once\s+assumed: +"accepted"\s+observed: "refused"', suite.output)
    name = re.search(r"Try again with: .*--clean ([\w-]+)", suite.output)[1]
    assert name in remains(aws, sim)

    bystander = f"{name}0"
    handle = {"Resources": {"Handle": {"Type": "AWS::CloudFormation::WaitConditionHandle"}}}
    aws.cloudformation.create_stack(StackName=bystander, TemplateBody=json.dumps(handle))
    with launched(aws.env, tmp_path, f"{CONFIRMED} --clean {name}") as suite:
        assert suite.status() == 0
    assert remains(aws, sim) == [bystander]
    aws.cloudformation.delete_stack(StackName=bystander)


@pytest.mark.parametrize(
    ("flags", "typed", "variables", "message"),
    [
        ("--only 'ecs/*'", "yes\n", {}, "Not confirmed"),
        ("--clean ecs-delta-live-0a1b2c --account 210987654321", f"{ACCOUNT}\n", {}, "Not confirmed"),
        (CONFIRMED, "", {"CI": "true"}, "never runs in CI"),
        (CONFIRMED, "", {}, "Cannot tell whether Delta::ECS::Service is registered"),
        (f"{CONFIRMED} --only ecs/stpo", "", {}, "No check matches 'ecs/stpo'"),
        (f"{CONFIRMED} --clean ecs-delta", "", {}, "is not the name of a run"),
    ],
)
def test_it_does_not_start(aws, tmp_path, flags, typed, variables, message):
    before = len(aws.cloudformation.list_stacks()["StackSummaries"])
    with launched(aws.env | variables, tmp_path, flags, typed) as suite:
        assert suite.status() == 2
    assert message in suite.output
    assert len(aws.cloudformation.list_stacks()["StackSummaries"]) == before


def test_it_never_displaces_a_registered_type(aws):
    account = SimpleNamespace(cloudformation=aws.cloudformation)
    with Stubber(aws.cloudformation) as answers:
        answers.add_client_error("describe_type", "TypeNotFoundException")
        answers.add_response("describe_type", {})
        refuse_to_displace_the_type(account)
        with pytest.raises(LiveError, match="registered here already"):
            refuse_to_displace_the_type(account)


def test_no_other_target_runs_it(env):
    assert "-m live" in run("make", "--dry-run", "test-live", env=env)
    assert "-m live" not in run("make", "--dry-run", "build", "lint", "test", "demo", env=env)
    assert "test-live" not in (ROOT / ".ci/run").read_text()


def test_every_unverified_rule_is_probed_or_said_not_to_be():
    table = (ROOT / "docs/simulator.md").read_text().partition("## Unverified rules")[2].partition("\n## ")[0]
    rules = set(re.findall(r"^\| (.+?) \|", table, re.MULTILINE)) - {"Question", "---"}
    probed = {check.question for check in probes.CHECKS if not check.name.startswith("cloudformation/")}
    assert rules - probes.NOT_PROBED.keys() - probed == set()
    manual = (ROOT / "docs/live-tests.md").read_text()
    assert [question for question in [*(probed - rules), *probes.NOT_PROBED] if question not in manual] == []


def test_a_denied_call_is_not_taken_for_a_rule():
    def denied():
        raise ClientError({"Error": {"Code": "AccessDeniedException"}}, "UpdateService")

    with pytest.raises(ClientError):
        attempt("anything", REFUSED, denied)


def test_a_scenario_with_a_field_that_the_suite_would_ignore_is_refused(tmp_path):
    step = {"calls": [], "deployments": 0, "live": {}, "pipeline": "3"}
    (tmp_path / "new.json").write_text(json.dumps({"title": "New", "controller": "ECS", "steps": [step]}))
    with pytest.raises(LiveError, match=r"new\.json.*pipeline"):
        scenarios.load(tmp_path / "new.json")


def test_the_recorder_is_tagged_as_our_type_is():
    ours, recorders = json.loads(SCHEMA.read_text())["tagging"], package.schema("Delta::Live::Recorder")["tagging"]
    assert recorders | {"permissions": []} == ours | {"permissions": []}


@pytest.mark.parametrize(
    ("behaviour", "first_identifier", "last_status"),
    [
        ("NAMELESS", None, "SUCCESS"),
        ("NAME_THEN_FAIL", "a/provisional", "FAILED"),
        ("NAME_TWICE", "a/provisional", "SUCCESS"),
    ],
)
def test_the_recorder_creates_in_two_steps(behaviour, first_identifier, last_status):
    model = {"Name": "a", "Behaviour": behaviour, "Seconds": "60"}
    first = function.progress("CREATE", {}, model, None)
    assert (first["status"], first["resourceModel"].get("Id")) == ("IN_PROGRESS", first_identifier)
    last = function.progress("CREATE", {}, first["resourceModel"], {"began": first["callbackContext"]["began"] - 60})
    assert last["status"] == last_status
    if last_status == "SUCCESS":
        assert last["resourceModel"]["Id"] != first_identifier


def test_the_packaged_recorder_answers_registry_requests_and_records_no_credentials(aws, tmp_path, monkeypatch):
    """ministack cannot call it in that form, so this does."""
    for name in [name for name in os.environ if name.startswith("AWS_") or name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    for name, value in aws.env.items():
        monkeypatch.setenv(name, value)
    with zipfile.ZipFile(io.BytesIO(package.archive("registry", "Delta::Live::Recorder", "recorded"))) as outer:
        zipfile.ZipFile(io.BytesIO(outer.read("ResourceProvider.zip"))).extractall(tmp_path)
    handle = runpy.run_path(str(tmp_path / "function.py"))["handle"]
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="recorded")
    secret = CREDENTIALS["aws_secret_access_key"]

    handle_only = {"Resources": {"Handle": {"Type": "AWS::CloudFormation::WaitConditionHandle"}}}
    stack = aws.cloudformation.create_stack(StackName="recorded", TemplateBody=json.dumps(handle_only))["StackId"]
    aws.settle(stack, "CREATE_COMPLETE")

    def ask(action, model, context=None):
        keys = {"accessKeyId": ACCOUNT, "secretAccessKey": secret, "sessionToken": "session-token"}
        event = {"action": action, "region": REGION, "bearerToken": "bearer-token", "callbackContext": context}
        data = {"callerCredentials": keys, "resourceProperties": model}
        return handle(event | {"stackId": stack, "requestData": data}, None)

    model = ask("CREATE", {"Name": "a", "Value": "1"})["resourceModel"]
    assert ask("READ", {"Id": model["Id"]})["resourceModel"] == model | {"Value": "drifted"}
    assert ask("UPDATE", model | {"Name": "b"})["errorCode"] == "NotUpdatable"
    assert ask("UPDATE", model | {"Behaviour": "SLOW", "Seconds": "60"})["status"] == "IN_PROGRESS"
    throttled = model | {"Behaviour": "THROTTLE"}
    assert ask("UPDATE", throttled, ask("UPDATE", throttled)["callbackContext"])["errorCode"] == "Throttling"

    keys = [it["Key"] for it in s3.list_objects_v2(Bucket="recorded")["Contents"]]
    records = [s3.get_object(Bucket="recorded", Key=key)["Body"].read().decode() for key in keys]
    for key in keys:
        s3.delete_object(Bucket="recorded", Key=key)
    s3.delete_bucket(Bucket="recorded")
    aws.cloudformation.delete_stack(StackName=stack)
    assert json.loads(records[-1])["status"] == "CREATE_COMPLETE"
    assert [json.loads(it)["action"] for it in records] == ["CREATE", "READ", *["UPDATE"] * 4]
    assert not re.search(f"{secret}|session-token|bearer-token", "".join(records))
