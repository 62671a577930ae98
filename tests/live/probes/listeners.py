"""What load balancers and their native types do to a listener's actions. Each check's stack owns all that it makes."""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from botocore.exceptions import ClientError

from live.account import Json, LiveError
from live.checks import ACCEPTED, Check, Finding, Findings, attempt, is_an_answer, noted
from live.lab import Lab
from live.stacks import template
from live.templates import ref, resource, with_weighted_rule

COLOURS = ("Blue", "Green")
SWAPS = ("Green", "Blue", "Green")


def with_outputs(resources: Json) -> Json:
    return template(resources, **{name: ref(name) for name in resources})


def forward_to(lab: Lab, colour: str) -> list[Json]:
    return [{"Type": "forward", "TargetGroupArn": lab.has[colour]}]


def weighted_to(lab: Lab, colour: str) -> list[Json]:
    """As a release leaves an action: both groups are listed, and one has all the weight."""
    groups = [{"TargetGroupArn": lab.has[it], "Weight": 100 if it == colour else 0} for it in COLOURS]
    return [{"Type": "forward", "ForwardConfig": {"TargetGroups": groups}}]


def serving(lab: Lab, actions: list[Json]) -> list[str]:
    arns = set()
    for action in actions:
        groups = action.get("ForwardConfig", {}).get("TargetGroups") or [action]
        arns |= {it.get("TargetGroupArn") for it in groups if it.get("Weight", 1)}
    return [colour for colour in COLOURS if lab.has[colour] in arns]


def actions_in(reply: Json, kind: str, key: str) -> list[Json]:
    return [action for it in reply.get(kind, []) for action in it.get(key, [])]


def described(lab: Lab) -> Json:
    return dict(lab.account.elb.describe_listeners(ListenerArns=[lab.has["Listener"]])["Listeners"][0])


def certificate(name: str) -> Json:
    """Self-signed, for a name that cannot exist. IAM holds it, since no stack can import one into ACM."""
    with tempfile.TemporaryDirectory() as folder:
        key, body = Path(folder, "key.pem"), Path(folder, "body.pem")
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2", "-subj", "/CN=ecs-delta.invalid"]
        made = subprocess.run(["openssl", *request, "-keyout", key, "-out", body], capture_output=True, check=False)
        if made.returncode:
            raise LiveError(f"openssl failed: {made.stderr.decode(errors='replace')}")
        pair = {"CertificateBody": body.read_text(), "PrivateKey": key.read_text()}
    return resource("IAM::ServerCertificate", ServerCertificateName=name, **pair)


def certificate_edit(lab: Lab) -> Findings:
    certificates = {name: certificate(f"{lab.name}-{name}") for name in ("Old", "New")}

    def using(name: str) -> Json:
        resources = lab.listener()
        arn = {"Fn::Sub": f"arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:server-certificate/{lab.name}-{name}"}
        resources["Listener"]["Properties"] |= {"Protocol": "HTTPS", "Certificates": [{"CertificateArn": arn}]}
        # A listener has to go before the group that it was swapped to can.
        resources["Listener"]["DependsOn"] = [*certificates, "Green"]
        return with_outputs(certificates | resources)

    # On their own first: load balancers take a while to see a new certificate.
    lab.stack.create(template(certificates))
    lab.account.linger()
    lab.stack.begin_update(using("Old"))
    lab.stack.expect("UPDATE_COMPLETE")
    lab.has = lab.stack.outputs()
    lab.account.elb.modify_listener(ListenerArn=lab.has["Listener"], DefaultActions=forward_to(lab, "Green"))
    lab.account.linger()
    yield Finding("serving after the swap", ["Green"], serving(lab, described(lab)["DefaultActions"]))

    lab.stack.begin_update(using("New"))
    lab.stack.expect("UPDATE_COMPLETE")
    lab.account.linger()
    listener = described(lab)
    yield Finding("the new certificate is live", True, listener["Certificates"][0]["CertificateArn"].endswith("-New"))
    yield noted("serving after the edit", serving(lab, listener["DefaultActions"]), str(listener["DefaultActions"]))


def replies(lab: Lab, swap: Callable[[list[Json]], object], write_nothing: Callable[[], list[Json]]) -> Findings:
    """Each reply is asked for straight after a swap, when a read is most likely to be stale."""
    accepted = attempt("the write that changes nothing", ACCEPTED, write_nothing)
    yield accepted
    if accepted.observed == ACCEPTED:
        seen = []
        for colour in SWAPS:
            swap(forward_to(lab, colour))
            seen.append(serving(lab, write_nothing()))
        yield Finding("serving, by its reply after each swap", [[colour] for colour in SWAPS], seen)
        swap(weighted_to(lab, "Blue"))
        actions = write_nothing()
        yield noted("serving, by its reply once Blue has all the weight", serving(lab, actions), str(actions))


def unchanged_listener(lab: Lab) -> Findings:
    resources = lab.listener()
    resources["Listener"]["DependsOn"] = "Green"
    lab.has = lab.stack.create(with_outputs(resources))
    elb, arn = lab.account.elb, lab.has["Listener"]
    yield from replies(
        lab,
        lambda actions: elb.modify_listener(ListenerArn=arn, DefaultActions=actions),
        lambda: actions_in(elb.modify_listener(ListenerArn=arn), "Listeners", "DefaultActions"),
    )


def unchanged_priority(lab: Lab) -> Findings:
    resources = with_weighted_rule(lab.listener())
    lab.has = lab.stack.create(with_outputs(resources))
    elb, arn = lab.account.elb, lab.has["Rule"]
    same = [{"RuleArn": arn, "Priority": resources["Rule"]["Properties"]["Priority"]}]
    yield from replies(
        lab,
        lambda actions: elb.modify_rule(RuleArn=arn, Actions=actions),
        lambda: actions_in(elb.set_rule_priorities(RulePriorities=same), "Rules", "Actions"),
    )


def repeated_create(lab: Lab) -> Findings:
    resources = lab.listener()
    lab.has = lab.stack.create(with_outputs(resources))
    elb, tag = lab.account.elb, {"Key": "probe", "Value": "repeated"}
    same = resources["Listener"]["Properties"] | {"DefaultActions": forward_to(lab, "Blue")}
    try:
        arn = elb.create_listener(**same, Tags=[tag])["Listeners"][0]["ListenerArn"]
    except ClientError as error:
        if not is_an_answer(error):
            raise
        yield noted("the same listener again, with a tag", str(error))
        return
    if arn != lab.has["Listener"]:
        elb.delete_listener(ListenerArn=arn)
    yield noted("the reply names the existing listener", arn == lab.has["Listener"])
    lab.account.linger()
    tags = elb.describe_tags(ResourceArns=[lab.has["Listener"]])["TagDescriptions"][0].get("Tags", [])
    yield noted("the existing listener has the tag", tag in tags, str(tags))


CHECKS = [
    Check("elb/certificate-edit", "Does a certificate edit reset a native listener's actions?", certificate_edit),
    Check("elb/unchanged-listener", "Does `ModifyListener` with only an ARN give the actions?", unchanged_listener),
    Check("elb/unchanged-priority", "Does `SetRulePriorities` with no change give the actions?", unchanged_priority),
    Check("elb/repeated-create", "Does a repeated `CreateListener` apply its tags?", repeated_create),
]
