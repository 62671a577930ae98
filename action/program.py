"""Finds or installs `ecs-delta`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from . import Failure


def locate(package: str, scratch: Path) -> str:
    if not package:
        if found := shutil.which("ecs-delta"):
            return found
        raise Failure("There is no ecs-delta on the PATH. Install it in an earlier step, or give `package`.")

    path = Path(package)
    if re.fullmatch(r"ecs-delta==[\d.]+", package):
        wanted = [package]
    elif path.is_dir():
        wanted = ["--no-index", "--find-links", str(path.resolve()), "ecs-delta"]
    elif path.is_file() and path.suffix == ".whl":
        wanted = ["--no-index", str(path.resolve())]
    else:
        raise Failure(f"`package` is {package}, which is no wheel, no folder and not ecs-delta==VERSION.")

    target = scratch / "package"
    # -I keeps Python from importing the pull request's own files.
    pip = [sys.executable, "-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    command = [*pip, "--only-binary", ":all:", "--target", str(target), *wanted]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise Failure(f"pip could not install {package}:\n{done.stderr.strip()}")
    for program in target.glob("*/ecs-delta*"):
        return str(program)
    raise Failure(f"{package} holds no ecs-delta.")
