"""Runs the scenarios and probes in a sandbox AWS account, and removes what it created. See docs/live-tests.md."""

import argparse
import math
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from live import cleanup, probes, report, scenarios
from live.account import Account, Interrupted, LiveError
from live.checks import Check
from live.lab import Lab
from live.report import Result, say
from live.sandbox import ROOT, RUN_NAME, Sandbox, new_run_name, refuse_to_displace_the_type
from live.templates import IMAGE

FAILED, NOT_STARTED, LEFT_BEHIND, INTERRUPTED = 1, 2, 3, 130

PLAN = """\
This runs {count} checks, and AWS bills for what they use. It creates:

  the stack {run}
      a VPC with two public subnets and an internet gateway, an internal Application Load Balancer,
      an ECS cluster, a CodeDeploy application, an S3 bucket and three IAM roles
  the stacks {run}-handler-*, if a check uses our handler
      ecs-delta, limited to that cluster: a Lambda function or the type Delta::ECS::Service, IAM roles, log groups
  the stacks {run}-recorder-*, if CloudFormation is probed
      a Lambda function or a private registry type that writes its requests to the bucket, an IAM role, a log group
  for each check, {jobs} at a time, a stack {run}-check-* and up to one service
      task definitions, a listener, two target groups, a deployment group, a role or an alarm, and a few Fargate tasks
      (0.25 vCPU, public addresses) that run {image}; a refactor makes a second stack,
      and one check puts two self-signed server certificates in IAM

It then deletes all of that, also after a failure or Ctrl-C. Service-linked roles, INACTIVE task definitions and
AWS's history stay. Should it be killed, finish with: {clean}"""


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError
    return float(text)


def run_name(text: str) -> str:
    if not RUN_NAME.fullmatch(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a run, such as ecs-delta-live-0a1b2c")
    return text


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="test-live", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--list", action="store_true", help="name the checks, and call nothing")
    add("--only", action="append", default=[], metavar="GLOB", help="run only these checks; may be repeated")
    add("--skip", action="append", default=[], metavar="GLOB", help="leave these checks out; may be repeated")
    add("--account", metavar="ID", help="confirm with the account's id instead of typing it")
    add("--jobs", type=int, choices=range(1, 17), default=4, metavar="1-16", help="checks at a time (4)")
    add("--poll", type=positive, default=5.0, metavar="SECONDS", help="the pause between looks (5)")
    add("--report", type=Path, metavar="FILE", help="where the JSON report goes (target/RUN.json)")
    add("--clean", type=run_name, metavar="RUN", help="only remove what an earlier run left")
    return parser.parse_args()


def select(checks: list[Check], only: list[str], skip: list[str]) -> list[Result]:
    for pattern in only + skip:
        if not any(fnmatchcase(check.name, pattern) for check in checks):
            raise LiveError(f"No check matches {pattern!r}: --list names them.")

    def wanted(name: str) -> bool:
        return any(fnmatchcase(name, it) for it in only or ["*"]) and not any(fnmatchcase(name, it) for it in skip)

    results = [Result(check, not_run="" if wanted(check.name) else "(not selected)") for check in checks]
    if all(result.not_run for result in results):
        raise LiveError("--only and --skip leave no check to run.")
    return results


def confirm(account: Account, given: str | None) -> None:
    say(f"\nAccount {account.id}, Region {account.region}, as {account.caller}.")
    if given is None:
        say("If that is a sandbox, type its account id to go on:")
        given = sys.stdin.readline().strip()
    if given != account.id:
        raise LiveError(f"Not confirmed: {given!r} is not that account's id. Nothing was changed.")


def clean_command(run: str) -> str:
    # Without packaging, so that a broken build cannot stand in the way.
    return f"make -o package test-live LIVE_FLAGS='--clean {run}'"


def defer_signals(account: Account) -> None:
    """From here on a signal ends the checks at their next wait, and never the clean-up."""

    def interrupt(*_: object) -> None:
        account.interrupted.set()
        say("Interrupted. The clean-up runs to its end; Ctrl-\\ abandons it.")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, interrupt)


def perform(result: Result, lab: Lab) -> None:
    try:
        lab.account.pause(0)
        say(f"Starting {result.check.name} as {lab.name}")
        for finding in result.check.run(lab):
            result.findings.append(finding)
    except Interrupted:
        result.not_run = "(interrupted)"
        return
    except Exception as error:
        result.error = f"{type(error).__name__}: {error}"
    say(result.text())
    # At once, so that a run needs no more Fargate quota than its checks in progress. The final clean-up
    # tries again, and says so if it fails.
    with suppress(Interrupted, LiveError, BotoCoreError, ClientError):
        cleanup.remove_service(lab.account, lab.cluster, lab.name)


def clean(account: Account, run: str) -> bool:
    say(f"Removing {run}.")
    try:
        problems = cleanup.remove_run(account.uninterruptible(), run)
    except (BotoCoreError, ClientError) as error:
        problems = [str(error)]
    if problems:
        say("\n  ".join(["THE CLEAN-UP FAILED, and what is left may be billed:", *problems]))
        say(f"Try again with: {clean_command(run)}")
    else:
        say(f"Nothing of {run} is left.")
    return not problems


def run_checks(account: Account, results: list[Result], arguments: argparse.Namespace) -> int:
    run = new_run_name()
    chosen = [result for result in results if not result.not_run]
    if any(result.check.registers_type for result in chosen):
        refuse_to_displace_the_type(account)
    say(PLAN.format(count=len(chosen), run=run, jobs=arguments.jobs, image=IMAGE, clean=clean_command(run)))
    confirm(account, arguments.account)
    path = arguments.report or ROOT / f"target/{run}.json"
    # Better to learn of a bad path now than after an hour.
    path.write_text("")

    defer_signals(account)
    sandbox = Sandbox(account, run)
    try:
        with ThreadPoolExecutor(arguments.jobs) as pool:
            list(pool.map(perform, chosen, (Lab(sandbox, number) for number in range(1, len(chosen) + 1))))
        report.write(path, account, run, results, probes.NOT_PROBED)
    finally:
        removed = clean(account, run)
    say(f"\n{report.summary(results)}\n{not_probed()}\nThe report is in {path}.")
    if not removed:
        return LEFT_BEHIND
    if account.interrupted.is_set():
        return INTERRUPTED
    return FAILED if any(result.verdict in ("differs", "error") for result in results) else 0


def not_probed() -> str:
    return "\n".join(["Not probed:", *(f"  {question} {why}" for question, why in probes.NOT_PROBED.items())])


def main(arguments: argparse.Namespace) -> int:
    results = select([*scenarios.checks(), *probes.CHECKS], arguments.only, arguments.skip)
    if arguments.list:
        say("\n".join([*(f"{it.check.name}: {it.check.question}" for it in results if not it.not_run), not_probed()]))
        return 0
    if os.environ.get("CI"):
        raise LiveError("CI is set, and this suite never runs in CI.")
    account = Account(arguments.poll)
    if not arguments.clean:
        return run_checks(account, results, arguments)
    stacks = ", ".join(cleanup.stacks_of(account, arguments.clean)) or "none found"
    say(f"This deletes the services in the cluster {arguments.clean}, and its stacks: {stacks}.")
    confirm(account, arguments.account)
    defer_signals(account)
    return 0 if clean(account, arguments.clean) else LEFT_BEHIND


if __name__ == "__main__":
    try:
        sys.exit(main(parse_arguments()))
    except (LiveError, BotoCoreError, ClientError, OSError) as problem:
        print(f"test-live: {problem}", file=sys.stderr)
        sys.exit(NOT_STARTED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
