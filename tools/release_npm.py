"""Wraps the programs inside the wheels as npm packages, one a platform, and writes the launcher that picks one.

The tarballs depend on their content alone, so one that would not change is left as it is.
"""

import gzip
import io
import json
import os
import tarfile
import zipfile
import zlib
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LAUNCHER = "ecs-delta.mjs"
# A wheel's platform tag, and Node's names for the same.
PLATFORMS = {
    "manylinux*_x86_64": ("linux", "x64"),
    "manylinux*_aarch64": ("linux", "arm64"),
    "macosx_*_x86_64": ("darwin", "x64"),
    "macosx_*_arm64": ("darwin", "arm64"),
    "win_amd64": ("win32", "x64"),
}


def platform_of(wheel: Path) -> tuple[str, str]:
    tag = wheel.stem.rpartition("-")[2]
    for pattern, platform in PLATFORMS.items():
        if fnmatchcase(tag, pattern):
            return platform
    raise ValueError(f"{wheel} is for {tag}, which has no npm package")


def program_in(wheel: Path, version: str, name: str) -> bytes:
    try:
        with zipfile.ZipFile(wheel) as zipped:
            return zipped.read(f"ecs_delta-{version}.data/scripts/{name}")
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(f"{wheel} holds no {name}: {error}") from None


def archive(files: dict[str, bytes], executable: str) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size, entry.mode = len(content), 0o755 if name == executable else 0o644
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def write(path: Path, tar: bytes, compression: int) -> None:
    with suppress(OSError, EOFError, zlib.error):
        if gzip.decompress(path.read_bytes()) == tar:
            return
    path.write_bytes(gzip.compress(tar, compression, mtime=0))


def build(wheels: list[Path], version: str, compression: int, output: Path) -> list[Path]:
    """The launcher depends on the platforms that have a wheel and no others, so it names nothing that is missing."""
    shared: dict[str, object] = {"version": version, "license": "Apache-2.0"}
    # npm takes a package from a workflow only if it names that workflow's repository.
    if repository := os.environ.get("GITHUB_REPOSITORY"):
        shared["repository"] = {"type": "git", "url": f"git+{os.environ['GITHUB_SERVER_URL']}/{repository}.git"}

    def pack(name: str, manifest: dict[str, object], executable: str, content: bytes) -> Path:
        files = {
            "package.json": json.dumps({"name": name} | shared | manifest, indent=2).encode() + b"\n",
            "LICENSE": (ROOT / "LICENSE").read_bytes(),
            "README.md": (ROOT / "cli/README.md").read_bytes(),
            executable: content,
        }
        path = output / f"{name.lstrip('@').replace('/', '-')}-{version}.tgz"
        write(path, archive(files, executable), compression)
        return path

    packed: dict[str, Path] = {}
    for wheel in wheels:
        system, cpu = platform_of(wheel)
        name, program = f"@ecs-delta/{system}-{cpu}", "ecs-delta.exe" if system == "win32" else "ecs-delta"
        if name in packed:
            raise ValueError(f"{output} has two wheels for {system}-{cpu}: remove the older")
        manifest: dict[str, object] = {
            "description": f"The program that the package ecs-delta starts on {system}-{cpu}",
            "os": [system],
            "cpu": [cpu],
            **({"libc": ["glibc"]} if system == "linux" else {}),
            # Yarn would keep the program inside a zip, where it cannot be started.
            "preferUnplugged": True,
        }
        packed[name] = pack(name, manifest, program, program_in(wheel, version, program))

    manifest = {
        "description": "The command line of ecs-delta, a replacement for CloudFormation's AWS::ECS::Service",
        "bin": {"ecs-delta": LAUNCHER},
        "engines": {"node": ">=20"},
        "optionalDependencies": dict.fromkeys(sorted(packed), version),
    }
    return [*packed.values(), pack("ecs-delta", manifest, LAUNCHER, (ROOT / "npm" / LAUNCHER).read_bytes())]
