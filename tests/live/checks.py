"""A check, and what it finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from botocore.exceptions import ClientError

from live.account import code
from live.lab import Lab

ACCEPTED, REFUSED = "accepted", "refused"
OPEN = "nothing: an open question"


@dataclass(frozen=True)
class Finding:
    what: str
    assumed: object
    observed: object
    evidence: str = ""
    # False for a duration or an open question, which only a reader can weigh.
    judged: bool = True

    @property
    def verdict(self) -> str:
        if not self.judged:
            return "noted"
        return "agrees" if self.assumed == self.observed else "differs"


Findings = Iterator[Finding]


@dataclass(frozen=True)
class Check:
    name: str
    # A scenario's title, a row of "Unverified rules" in docs/simulator.md, or a question of docs/live-tests.md.
    question: str
    run: Callable[[Lab], Findings]
    registers_type: bool = False


def noted(what: str, observed: object, evidence: str = "") -> Finding:
    return Finding(what, OPEN, observed, evidence, judged=False)


def is_an_answer(error: ClientError) -> bool:
    """A denial, throttling or an outage says nothing about the question."""
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
    return status < 500 and not any(word in code(error) for word in ("AccessDenied", "Throttl", "Expired"))


def attempt(what: str, assumed: str, call: Callable[..., object], /, **request: Any) -> Finding:
    """Whether AWS accepts a call. `assumed` may be an error code, where the handler depends on it."""
    try:
        call(**request)
    except ClientError as error:
        if not is_an_answer(error):
            raise
        return Finding(what, assumed, REFUSED if assumed in (ACCEPTED, REFUSED) else code(error), str(error))
    return Finding(what, assumed, ACCEPTED)
