"""The Action's inputs, checked."""

import json
import os
from dataclasses import dataclass, fields

from . import Failure

# An action of the plan, and what it means for a service.
FAILABLE = {"refuse": "would be refused", "replace": "would be replaced", "delete": "would be deleted"}


@dataclass(frozen=True)
class Inputs:
    after: str
    before: str
    stack: str
    parameters: str
    config_env: str
    arguments: str
    fail_on: str
    package: str
    comment_key: str

    @classmethod
    def read(cls) -> "Inputs":
        return cls(**{it.name: os.environ[f"INPUT_{it.name.upper()}"].strip() for it in fields(cls)})

    def check(self) -> None:
        # The runner does not enforce `required`.
        if not self.after:
            raise Failure("Give `after`: the template to deploy, or a cdk.out folder.")
        if self.before and self.stack:
            raise Failure("Give `before` or `stack`, not both.")
        if self.failing != ["nothing"] and not (self.failing and FAILABLE.keys() >= set(self.failing)):
            raise Failure(f"`fail-on` is {self.fail_on!r}. It takes any of {', '.join(FAILABLE)}; or nothing.")

    @property
    def failing(self) -> list[str]:
        return self.fail_on.replace(",", " ").split()

    @property
    def key(self) -> str:
        return self.comment_key or json.dumps([self.after, self.stack, self.parameters, self.config_env])

    @property
    def label(self) -> str:
        """Tells a reader which of several comments this is."""
        parts = (self.after, self.stack, self.parameters, self.config_env)
        return self.comment_key or ", ".join(filter(None, parts))
