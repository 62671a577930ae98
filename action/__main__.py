"""Plans, reports, and decides whether the check passes."""

import os
import sys
import tempfile
from pathlib import Path

from . import Failure, comment, plan, program, runner
from .github import Comments, NoComment
from .inputs import FAILABLE, Inputs

PERMISSION = " Commenting takes `pull-requests: write`, which a pull request from a fork does not get."


def report(markdown: str, inputs: Inputs, pull: runner.PullRequest | None, token: str) -> None:
    url = runner.run_url()
    footer = comment.footer(inputs.label, pull.head if pull else os.environ["GITHUB_SHA"], url)
    room = comment.SUMMARY_BYTES - comment.size(footer)
    runner.summarize(comment.fitted(markdown, room, "The step's log has all of it.") + footer)
    if not pull or not token:
        return

    marker = comment.marker(inputs.key)
    room = comment.COMMENT_BYTES - comment.size(marker + footer)
    text = comment.fitted(markdown, room, f"[The run]({url}) has all of it.") + footer
    try:
        runner.set_output("comment-url", Comments(token, pull.number).put(marker, text))
    except NoComment as error:
        advice = PERMISSION if error.status in (403, 404) else ""
        runner.annotate("warning", f"No comment was written: see the job summary. {error}.{advice}")


def main() -> int:
    # Taken out, so that neither pip nor the program that it installs inherits it.
    token = os.environ.pop("INPUT_TOKEN").strip()
    inputs, pull = Inputs.read(), runner.pull_request()
    # The runner empties its folder after the job, and later steps read the JSON from it.
    scratch = Path(tempfile.mkdtemp(prefix="ecs-delta-", dir=os.environ["RUNNER_TEMP"]))
    try:
        inputs.check()
        made = plan.make(program.locate(inputs.package, scratch), inputs, pull, scratch)
    except (Failure, OSError) as error:
        runner.annotate("error", str(error))
        # An earlier commit's plan must not stand for this one.
        report(comment.failed(runner.run_url()), inputs, pull, token)
        return 1

    runner.log(made.markdown)
    json_file = scratch / "plan.json"
    json_file.write_bytes(made.json.encode())
    runner.set_output("json-file", str(json_file))
    runner.set_output("has-changes", str(any(action != "none" for _, action in made.actions)).lower())
    report(made.markdown, inputs, pull, token)

    failures = [f"{name} {FAILABLE[action]}." for name, action in made.actions if action in inputs.failing]
    for failure in failures:
        runner.annotate("error", failure)
    return 1 if failures else 0


sys.exit(main())
