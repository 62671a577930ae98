"""Builds the command line's packages, and the checksums of all that a release publishes.

The zips must be in dist/ already, and the CDK packages in OUTDIR: `make release` sees to both.
"""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import release_npm
import release_wheel

ROOT = Path(__file__).resolve().parent.parent
ZIPS = [ROOT / "dist/handler.zip", ROOT / "dist/delta-ecs-service.zip"]
VERSION_OUTPUT = re.compile(r"^  Version:\n(?:    .*\n)*?    Value: (.*)$", re.MULTILINE)
PACKAGE = re.compile(r"ecs[-_]delta[-_a-z0-9]*-(?P<version>\d+\.\d+\.\d+)(\.tgz|-.+\.whl)")


def one_version(tag: str | None) -> str:
    version: str = tomllib.loads((ROOT / "Cargo.toml").read_text("utf-8"))["workspace"]["package"]["version"]
    if not re.fullmatch(r"\d+\.\d+\.\d+", version):
        raise ValueError(f"Cargo.toml has version {version}, which pip and npm would spell differently: use X.Y.Z")
    output = VERSION_OUTPUT.search((ROOT / "template.yaml").read_text("utf-8"))
    others = {
        "cdk/package.json": json.loads((ROOT / "cdk/package.json").read_bytes())["version"],
        "the Version output of template.yaml": output[1] if output else "none",
    }
    for place, other in others.items():
        if other != version:
            raise ValueError(f"{place} has version {other}, and Cargo.toml has {version}")
    if tag not in (None, f"v{version}"):
        raise ValueError(f"the tag is {tag}, and Cargo.toml's version needs v{version}")
    return version


def find(folder: Path, pattern: str, maker: str) -> list[Path]:
    if found := sorted(folder.glob(pattern)):
        return found
    raise FileNotFoundError(f"{folder / pattern} is missing: `{maker}` builds it")


def remove_other_versions(version: str, output: Path) -> None:
    """`pip install dist/ecs_delta-*.whl` has to match one file."""
    for path in output.iterdir():
        if (match := PACKAGE.fullmatch(path.name)) and match["version"] != version:
            print(f"removing {path}")
            path.unlink()


def assemble(version: str, compression: int, output: Path) -> None:
    wheels = find(output, f"ecs_delta-{version}-*.whl", "tools/release.py --only wheel")
    files = [
        *wheels,
        *find(output, f"ecs-delta-cdk-{version}.tgz", "npm run package"),
        *find(output, f"ecs_delta_cdk-{version}-*.whl", "npm run package"),
        *release_npm.build(wheels, version, compression, output),
    ]
    for original in ZIPS:
        files.append(output / original.name)
        if files[-1].resolve() != original.resolve():
            shutil.copyfile(original, files[-1])
    files.sort()
    sums = "".join(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}\n" for path in files)
    (output / "SHA256SUMS").write_bytes(sums.encode())
    for path in files:
        print(f"{path}: {path.stat().st_size:,} bytes")


def release(output: Path, profile: str, only: str | None, tag: str | None) -> None:
    version = one_version(tag)
    if only == "version":
        print(version)
        return
    for path in ZIPS:
        find(path.parent, path.name, "make package")
    output.mkdir(parents=True, exist_ok=True)
    remove_other_versions(version, output)
    # Only a release is downloaded. Any other build is packed on every test run.
    compression = 9 if profile == "release" else 1
    if only in (None, "wheel"):
        release_wheel.build(profile, compression, output)
    if only in (None, "assemble"):
        assemble(version, compression, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", metavar="OUTDIR", type=Path, help="the folder for the packages")
    parser.add_argument("--profile", default="release", help="the Cargo profile (default: release)")
    parser.add_argument("--tag", help="a git tag, which must be the version with a v before it")
    parser.add_argument(
        "--only",
        choices=["version", "wheel", "assemble"],
        help="check the version; build this host's wheel; or make npm packages and checksums from the wheels in OUTDIR",
    )
    try:
        release(**vars(parser.parse_args()))
    except subprocess.CalledProcessError as error:
        parser.exit(1, f"{parser.prog}: {Path(error.cmd[0]).name} exited with {error.returncode}\n")
    except (OSError, ValueError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
