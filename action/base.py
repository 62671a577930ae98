"""The repository's files as they are without the pull request."""

import os
import subprocess
from pathlib import Path

from . import Failure
from .runner import PullRequest

INSTEAD = "Give `before` or `stack`."


def git(folder: Path, *arguments: str, failure: str, index: Path | None = None) -> str:
    env = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", "--literal-pathspecs", "-C", str(folder), *arguments]
    done = subprocess.run(command, env=env, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise Failure(f"{failure}\n{done.stderr}".strip())
    return done.stdout.strip()


def base_commit(root: Path, pull: PullRequest) -> str:
    # A shallow clone hides a commit's parents from everything but its raw text.
    header = git(root, "cat-file", "commit", "HEAD", failure="The checkout has no commit.").partition("\n\n")[0]
    parents = [line.removeprefix("parent ") for line in header.splitlines() if line.startswith("parent ")]
    if parents[1:] == [pull.head]:
        # The event's base can be older than the commit that GitHub merged into.
        return parents[0]
    if git(root, "rev-parse", "HEAD", failure="The checkout has no commit.") == pull.head:
        return pull.base
    raise Failure(f"What is checked out is neither the pull request's merge commit nor its head. {INSTEAD}")


class Base:
    """All files are written out, since a template can name others."""

    def __init__(self, template: Path, pull: PullRequest | None, scratch: Path) -> None:
        if not pull:
            raise Failure(f"This event has no pull request, and so no base branch to compare with. {INSTEAD}")
        if not template.exists():
            raise Failure(f"`after` is {template}, which does not exist.")
        # A file that the job generated would pass for a new one, with every service to be created.
        untracked = f"{template} is not in git, so the base branch has no copy of it. {INSTEAD}"
        git(template.parent, "ls-files", "--error-unmatch", "--", template.name, failure=untracked)
        self._root = Path(git(template.parent, "rev-parse", "--show-toplevel", failure=untracked)).resolve()
        self._copy = scratch / "base"

        commit, index = base_commit(self._root, pull), scratch / "index"
        absent = (
            f"The base commit {commit} is not in the checkout. "
            "Give actions/checkout `fetch-depth: 2`, or 0 if it checks out the pull request's head."
        )
        git(self._root, "read-tree", commit, index=index, failure=absent)
        prefix = f"--prefix={self._copy.as_posix()}/"
        git(self._root, "checkout-index", "--all", prefix, index=index, failure="The base cannot be written out.")

    def copy_of(self, path: Path) -> Path | None:
        # The last part stays unresolved: the pull request may have pointed a link elsewhere.
        path = path.parent.resolve() / path.name
        if not path.is_relative_to(self._root):
            return None
        copy = self._copy / path.relative_to(self._root)
        return copy if copy.exists() else None
