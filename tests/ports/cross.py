"""Cargo for other platforms. It is the one that .ci/install puts in target/cross-rust or, without that, rustup's."""

import os
from pathlib import Path

from support import run

ROOT = Path(__file__).resolve().parents[2]
OUT, TOOLCHAIN = ROOT / "target/cross", ROOT / "target/cross-rust"
ENVIRONMENT = os.environ | {"CARGO_TARGET_DIR": str(OUT)}
if TOOLCHAIN.exists():
    ENVIRONMENT |= {"PATH": f"{TOOLCHAIN}/bin{os.pathsep}{os.environ['PATH']}", "RUSTC_BOOTSTRAP": "1"}


def flags(target):
    """That toolchain is older than the project asks for, and builds the standard libraries that it lacks."""
    if not TOOLCHAIN.exists():
        return []
    return ["--ignore-rust-version"] + ["-Zbuild-std=std,panic_unwind"] * (
        not (TOOLCHAIN / "lib/rustlib" / target).exists()
    )


def only(features):
    """Cargo's arguments for these features or, for none, for the default ones."""
    return ["--no-default-features", "--features", features] if features else []


def cargo(command, target, *arguments, **variables):
    line = "cargo", command, "--locked", "-p", "hz-rerank", "--profile", "cross", "--target", target, *flags(target)
    return run(*line, *arguments, cwd=ROOT, env=ENVIRONMENT | variables, timeout=None)
