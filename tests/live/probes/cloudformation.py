"""What CloudFormation sends to a handler. A recorder stands in for ours, which never logs its requests."""

import json
from functools import partial
from itertools import groupby

from live.account import Json, LiveError, items
from live.checks import OPEN, Check, Finding, Findings, noted
from live.lab import Lab
from live.probes.ownership import holders
from live.recorder.function import digest
from live.sandbox import FORMS, TYPE_NAME
from live.stacks import Stack, template

SLOW_POLLS = 36
# Well inside the recorder's timeouts.
SLOWEST_SECONDS = 300
STACK_TAGS = [{"Key": "probe", "Value": "tagged"}]


class Recorded:
    """A stack with one recorder resource, which starts as `a=1`: its Name and its Value."""

    def __init__(self, lab: Lab, form: str, create: bool = True) -> None:
        self.lab, self.form = lab, form
        self._earlier = 0
        if create:
            lab.stack.create(self.template())
            self._earlier = len(self.requests())

    def template(self, **changes: str) -> Json:
        return template({"Recorded": self.resource(**changes)})

    def resource(self, **changes: str) -> Json:
        recorder = self.lab.sandbox.recorder(self.form)
        seconds = min(SLOW_POLLS * self.lab.account.poll, SLOWEST_SECONDS)
        properties = {"Name": "a", "Value": "1", "Seconds": f"{seconds:g}"} | changes
        if self.form == "custom":
            properties |= {"ServiceToken": recorder["ServiceToken"], "ServiceTimeout": "600"}
        return {"Type": recorder["Type"], "Properties": properties}

    def requests(self) -> list[Json]:
        """Since the stack was created, less reads."""
        return [it for it in self._records(self.lab.name) if it["action"] != "READ"][self._earlier :]

    def requests_about(self, name: str, *stacks: str) -> list[Json]:
        """Every request for the resource of this Name, oldest first. A read may come without a stack."""

        def is_about(model: Json | None) -> bool:
            return model is not None and name in (model.get("Name"), model.get("Id", "").partition("/")[0])

        records = [it for stack in (self.lab.name, *stacks, "no-stack") for it in self._records(stack)]
        about = [it for it in records if is_about(it["desired"]) or is_about(it["previous"])]
        return sorted(about, key=lambda it: it["at"])

    def _records(self, stack: str) -> list[Json]:
        s3, bucket = self.lab.account.s3, self.lab.sandbox.shared()["Bucket"]
        listed = items(s3, "list_objects_v2", "Contents", Bucket=bucket, Prefix=f"requests/{stack}/")
        return [json.load(s3.get_object(Bucket=bucket, Key=it["Key"])["Body"]) for it in listed]

    def finding(self, assumed: list[str] | None = None) -> Finding:
        """Once the stack has settled: each request, with its callbacks folded into it, and the stack's status."""
        status = self.lab.stack.settle()
        requests = self.requests()
        observed = [*(brief(next(calls)) for _, calls in groupby(requests, lambda it: it["token"])), status]
        what = "the requests, then the stack's status"
        return Finding(what, assumed or OPEN, observed, json.dumps(requests), judged=assumed is not None)


def brief(request: Json) -> str:
    models = [f"{it.get('Name')}={it.get('Value')}" for it in (request["previous"], request["desired"]) if it]
    marks = [f"({mark})" for mark in ("rollback", "context") if request[mark]]
    return " ".join([request["action"], " to ".join(models), *marks])


def cancel(form: str, lab: Lab) -> Findings:
    recorded = Recorded(lab, form)
    body = recorded.template(Value="2", Behaviour="SLOW")
    # So that the update has work left to cancel, even if the recorder is allowed to finish.
    body["Resources"]["Later"] = {"Type": "AWS::CloudFormation::WaitConditionHandle", "DependsOn": "Recorded"}
    lab.stack.begin_update(body)
    lab.account.until("the update to reach the recorder", recorded.requests)
    lab.account.cloudformation.cancel_update_stack(StackName=lab.name)
    yield recorded.finding(["UPDATE a=1 to a=2", "UPDATE a=2 to a=1 (rollback)", "UPDATE_ROLLBACK_COMPLETE"])


def failed_replacement(form: str, lab: Lab) -> Findings:
    recorded = Recorded(lab, form)
    lab.stack.begin_update(recorded.template(Name="b", Behaviour="FAIL"))
    swapped = ["UPDATE a=1 to b=1", "UPDATE b=1 to a=1 (rollback)", "UPDATE_ROLLBACK_COMPLETE"]
    yield recorded.finding(swapped if form == "custom" else None)


def express(form: str, lab: Lab) -> Findings:
    recorded = Recorded(lab, form)
    lab.stack.begin_update(recorded.template(Value="2", Behaviour="SLOW"), DeploymentConfig={"Mode": "EXPRESS"})
    yield recorded.finding()
    settled = len(recorded.requests())
    lab.account.linger()
    yield noted("calls after the stack had settled", len(recorded.requests()) - settled)


def drift_aware(form: str, lab: Lab) -> Findings:
    """The recorder's Read always says that Value has drifted."""
    recorded = Recorded(lab, form)
    lab.stack.begin_change_set(recorded.template(Value="2"), DeploymentMode="REVERT_DRIFT")
    yield recorded.finding()


def not_updatable(lab: Lab) -> Findings:
    recorded = Recorded(lab, "registry")
    lab.stack.begin_update(recorded.template(Value="2", Behaviour="NOT_UPDATABLE"))
    yield recorded.finding()


def retries(lab: Lab) -> Findings:
    recorded = Recorded(lab, "registry")
    lab.stack.begin_update(recorded.template(Value="2", Behaviour="THROTTLE"))
    yield recorded.finding()
    requests = recorded.requests()
    calls = [f"{it['at'] - requests[0]['at']:.0f} s: {brief(it)}" for it in requests]
    yield noted("every call, where a callback is answered with Throttling", calls)


def last_operations(form: str, lab: Lab) -> Findings:
    seen: list[str] = []
    # Each id gets a number, in order of appearance.
    numbers: dict[str, int] = {}

    def has_settled() -> bool:
        stack = lab.stack.describe()
        listed = [
            f"{it['OperationType']} {numbers.setdefault(it['OperationId'], len(numbers) + 1)}"
            for it in stack.get("LastOperations", [])
        ]
        seen.append(f"{stack['StackStatus']}: {', '.join(listed) or 'none'}")
        return not stack["StackStatus"].endswith("_IN_PROGRESS")

    recorded = Recorded(lab, form)
    has_settled()
    # The second update fails, and its rollback is as slow as the first update.
    for value, behaviour in (("2", "SLOW"), ("3", "FAIL")):
        lab.stack.begin_update(recorded.template(Value=value, Behaviour=behaviour))
        lab.account.until("the stack to settle", has_settled)
    yield noted("through an update, a failed one and its rollback", [state for state, _ in groupby(seen)])
    requests = recorded.requests()
    yield noted("the fields of the requests", sorted({field for it in requests for field in it["fields"]}))
    tokens = {it["token"] for it in requests}
    yield noted("operations whose id is a request's token", [n for it, n in numbers.items() if digest(it) in tokens])


def template_in_update(lab: Lab) -> Findings:
    """What an adoption can learn of a retained resource that the same update removes."""
    recorded, api = Recorded(lab, "custom", create=False), lab.account.cloudformation
    seen: list[str] = []

    def has_settled() -> bool:
        status = lab.stack.status()
        body = api.get_template(StackName=lab.name)["TemplateBody"]
        held = [it["LogicalResourceId"] for it in api.describe_stack_resources(StackName=lab.name)["StackResources"]]
        version = "old" if "Leaving" in body["Resources"] else "new"
        seen.append(f"{status}: the {version} template; the resources {', '.join(sorted(held))}")
        return not status.endswith("_IN_PROGRESS")

    leaving = {"Type": "AWS::CloudFormation::WaitConditionHandle", "DeletionPolicy": "Retain"}
    lab.stack.create(template({"Recorded": recorded.resource(), "Leaving": leaving}))
    lab.stack.begin_update(recorded.template(Value="2", Behaviour="SLOW"))
    lab.account.until("the stack to settle", has_settled)
    yield noted("through an update that removes Leaving", [state for state, _ in groupby(seen)])


def rollback_flag(lab: Lab) -> Findings:
    recorded = Recorded(lab, "registry")
    lab.stack.begin_update(recorded.template(Value="2", Behaviour="SLOW"))
    lab.stack.expect("UPDATE_COMPLETE")
    lab.stack.begin_update(recorded.template(Value="3", Behaviour="FAIL"))
    lab.stack.expect("UPDATE_ROLLBACK_COMPLETE")
    requests = recorded.requests()

    def flags(*, of_rollback: bool) -> list[str]:
        """Callbacks included."""
        chosen = [it for it in requests if ((it["previous"] or {}).get("Value") == "3") == of_rollback]
        return sorted({json.dumps(it["rollback"]) if "rollback" in it["fields"] else "absent" for it in chosen})

    yield noted("on updates", flags(of_rollback=False))
    yield Finding("on a rollback", ["true"], flags(of_rollback=True), json.dumps(requests))


def creation(behaviour: str, lab: Lab) -> Findings:
    recorded = Recorded(lab, "registry", create=False)
    lab.stack.begin_create(recorded.template(Behaviour=behaviour))
    status = lab.stack.settle()
    failures = lab.stack.failures()
    if not recorded.requests():
        raise LiveError(f"The recorder was not called. {failures}")
    yield noted("the stack", [status, failures])
    if status == "CREATE_COMPLETE":
        yield noted("the physical id", lab.stack.physical_id("Recorded"))
    lab.stack.delete()
    requests = recorded.requests()
    calls = [f"{it['action']} {it['desired'].get('Id', 'with no identifier')}" for it in requests]
    yield noted("the calls, up to the stack's deletion", [call for call, _ in groupby(calls)], json.dumps(requests))


def importing(lab: Lab) -> Findings:
    """The template's Value is 1 and Read's is `drifted`, which shows where previous properties come from."""
    recorded = Recorded(lab, "registry", create=False)
    resources = {"Recorded": recorded.resource()}
    lab.stack.create(template(resources), Tags=STACK_TAGS)
    imported = recorded.resource(Name=lab.name) | {"DeletionPolicy": "Retain"}
    identifier = {"Id": f"{lab.name}/imported"}
    wanted = {"ResourceType": imported["Type"], "LogicalResourceId": "Imported", "ResourceIdentifier": identifier}
    body = template(resources | {"Imported": imported})
    lab.stack.begin_change_set(body, ChangeSetType="IMPORT", ResourcesToImport=[wanted], Tags=STACK_TAGS)
    yield noted("the stack", [lab.stack.settle(), lab.stack.failures()])
    requests = recorded.requests_about(lab.name)
    yield noted("the calls", [it["action"] for it in requests], json.dumps(requests))
    updates = [it for it in requests if it["action"] == "UPDATE"]
    yield noted("each UPDATE's previous properties", [it["previous"] for it in updates])
    yield noted("the stack's status at each UPDATE", [it["status"] for it in updates])


def refactor(lab: Lab, source: Json, destination: Json, bodies: dict[str, Json]) -> None:
    api = lab.account.cloudformation
    started = api.create_stack_refactor(
        EnableStackCreation=True,
        ResourceMappings=[{"Source": source, "Destination": destination}],
        StackDefinitions=[{"StackName": name, "TemplateBody": json.dumps(body)} for name, body in bodies.items()],
    )
    address = {"StackRefactorId": started["StackRefactorId"]}

    def expect(key: str, wanted: str) -> None:
        def ended() -> Json | None:
            described = api.describe_stack_refactor(**address)
            return described if described.get(key, "").endswith(("_COMPLETE", "_FAILED", "OBSOLETE")) else None

        if (described := lab.account.until("the refactor", ended))[key] != wanted:
            raise LiveError(f"The refactor is {described[key]}: {described.get(f'{key}Reason')}")

    expect("Status", "CREATE_COMPLETE")
    api.execute_stack_refactor(**address)
    expect("ExecutionStatus", "EXECUTE_COMPLETE")
    for name in bodies:
        Stack(lab.account, name).settle()


def refactoring(lab: Lab) -> Findings:
    recorded, other = Recorded(lab, "registry", create=False), Stack(lab.account, f"{lab.name}-moved")
    seen = 0

    def calls(what: str) -> Finding:
        nonlocal seen
        lab.account.linger()
        requests = recorded.requests_about(lab.name, other.name)[seen:]
        seen += len(requests)
        return noted(what, [f"{it['action']} {it['stack']} {it['resource']}" for it in requests], json.dumps(requests))

    def place(stack: Stack, logical_id: str) -> Json:
        return {"StackName": stack.name, "LogicalResourceId": logical_id}

    # A refactor may not leave a stack empty.
    stays, moves = {"Stays": recorded.resource()}, recorded.resource(Name=lab.name)
    lab.stack.create(template(stays | {"First": moves}), Tags=STACK_TAGS)
    yield calls("calls for the creation")
    physical_id = lab.stack.physical_id("First")
    renamed = place(lab.stack, "Second")
    refactor(lab, place(lab.stack, "First"), renamed, {lab.name: template(stays | {"Second": moves})})
    yield calls("calls for a new logical id")
    yield holders(lab, "who holds it then", physical_id)
    refactor(lab, renamed, place(other, "Second"), {lab.name: template(stays), other.name: template({"Second": moves})})
    yield calls("calls for a move to another stack")
    yield holders(lab, "who holds it after the move", physical_id)
    other.begin_update(template({"Second": recorded.resource(Name=lab.name, Value="2")}))
    other.expect("UPDATE_COMPLETE")
    yield calls("calls for the next update")


def registration(lab: Lab) -> Findings:
    arn = lab.sandbox.handler("registry")["TypeVersionArn"]
    registered = lab.account.cloudformation.describe_type(Arn=arn)
    expected = {"TypeName": TYPE_NAME, "IsDefaultVersion": True, "ProvisioningType": "FULLY_MUTABLE"}
    yield Finding("the registered type", expected, {key: registered.get(key) for key in expected})


IN_BOTH_FORMS = [
    ("cancel", "What arrives after an update is cancelled?", cancel),
    ("failed-replacement", "What arrives when a failed replacement is rolled back?", failed_replacement),
    ("express", "What arrives in EXPRESS mode?", express),
    ("drift-aware", "What does a drift-aware change set send?", drift_aware),
    ("last-operations", "What does `LastOperations` hold during an operation?", last_operations),
]
CREATIONS = [
    ("nameless-create", "May a Create stay in progress with no identifier?", "NAMELESS"),
    ("failed-create", "Which identifier does Delete get after a Create named one and failed?", "NAME_THEN_FAIL"),
    ("renamed-create", "May a Create end with another identifier than it first named?", "NAME_TWICE"),
]
CHECKS = [
    Check("cloudformation/registry/registration", "Does the registry take a Rust package?", registration, True),
    Check(
        "cloudformation/registry/not-updatable",
        "What does NotUpdatable do when no conditional create-only property changed?",
        not_updatable,
    ),
    Check("cloudformation/registry/retries", "How is a retriable error retried?", retries),
    Check("cloudformation/registry/rollback-flag", "Is `rollback` ever null on a rollback?", rollback_flag),
    Check("cloudformation/registry/import", "Which previous properties does an import's UPDATE have?", importing),
    Check("cloudformation/registry/refactor", "Which handlers does a stack refactor call?", refactoring),
    Check(
        "cloudformation/custom/template-in-update",
        "Which template does `GetTemplate` give during an update?",
        template_in_update,
    ),
    *(
        Check(f"cloudformation/registry/{name}", question, partial(creation, behaviour))
        for name, question, behaviour in CREATIONS
    ),
    *(
        Check(f"cloudformation/{form}/{name}", question, partial(run, form))
        for form in FORMS
        for name, question, run in IN_BOTH_FORMS
    ),
]
