"""The text of the comment and of the job summary. `plan --markdown` has made the template's text harmless already."""

import hashlib
import re

# GitHub counts a comment in characters, so counting bytes errs on the safe side.
COMMENT_BYTES = 65_536
SUMMARY_BYTES = 1024 * 1024
# `plan` escapes every < and line break of a template, so only its own lines match these.
CALLS = re.compile(r"^<details><summary>\d+ calls?: .*?^</details>\n+", re.MULTILINE | re.DOTALL)
HEADLINES = re.compile(r"^(?:## |### |> ).*\n", re.MULTILINE)


def marker(key: str) -> str:
    """A hash, as the key could end the HTML comment."""
    return f"<!-- ecs-delta plan {hashlib.sha256(key.encode()).hexdigest()[:16]} -->\n"


def footer(label: str, commit: str, run_url: str) -> str:
    # In a code span nothing is markup or a mention, and only a backtick or a line break leads out of it.
    span = re.sub(r"[`\s]+", " ", label)[:200].strip()
    return f"\n---\n\n{f'`{span}` at ' if span else ''}{commit} · [run]({run_url})\n"


def failed(run_url: str) -> str:
    """The error stays in the log, where GitHub masks secrets."""
    return f"## ecs-delta plan: failed\n\nThere is no plan for this commit. [The run]({run_url}) says why.\n"


def size(text: str) -> int:
    return len(text.encode())


def fitted(plan: str, room: int, whole: str) -> str:
    """Gives up detail before it gives up a service. `whole` says where to find the rest."""
    if size(plan) <= room:
        return plan

    without_calls = CALLS.sub("", plan) + f"\n**Shortened:** the calls are left out. {whole}\n"
    if size(without_calls) <= room:
        return without_calls

    notice = f"**Shortened:** these are only the headlines that fit. {whole}\n"
    room -= size(notice)
    kept = []
    for line in HEADLINES.findall(plan):
        if size(line) < room:
            kept.append(line)
            room -= size(line) + 1
    return "\n".join([*kept, notice])
