"""Builds the command line for this host as a wheel, with no path of the host inside it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"


def rustc(*arguments: str) -> str:
    return subprocess.run(["rustc", *arguments], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def environment() -> dict[str, str]:
    cargo_home = os.environ.get("CARGO_HOME") or Path.home() / ".cargo"
    commit = rustc("--version", "--verbose").partition("commit-hash: ")[2].split()[0]
    folders = {
        ROOT: "/ecs-delta",
        cargo_home: "/cargo",
        # With rust-src installed, panic messages would name its folder.
        Path(rustc("--print", "sysroot"), "lib/rustlib/src/rust"): f"/rustc/{commit}",
    }
    flags = [f"--remap-path-prefix={folder}={name}" for folder, name in folders.items()]
    if sys.platform == "win32":
        # Windows does not come with the C runtime of Visual Studio.
        flags.append("-Ctarget-feature=+crt-static")
    return {
        **os.environ,
        "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags),
        "CFLAGS": "" if sys.platform == "win32" else f"-ffile-prefix-map={cargo_home}=/cargo",
        "PATH": os.pathsep.join([str(TOOLS / "package/bin"), *os.get_exec_path()]),
        "CARGO_TARGET_DIR": str(ROOT / "target"),
        "CARGO_ZIGBUILD_CACHE_DIR": str(TOOLS / "cache/maturin"),
        "ZIG_GLOBAL_CACHE_DIR": str(TOOLS / "cache/zig"),
    }


def build(profile: str, compression: int, output: Path) -> None:
    env = environment()
    maturin = shutil.which("maturin", path=env["PATH"])
    if not maturin:
        raise FileNotFoundError("maturin is missing: `make package` installs it")
    flags = ["--profile", profile, "--compression-level", str(compression), "--out", str(output.resolve())]
    if sys.platform == "linux":
        # Zig links against glibc 2.17 whatever the host has. `check` fails where `repair` would copy a library in.
        flags += ["--zig", "--compatibility", "manylinux2014", "--auditwheel", "check"]
    subprocess.run([maturin, "build", *flags], cwd=ROOT / "cli", env=env, check=True)
