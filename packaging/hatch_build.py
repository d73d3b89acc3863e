"""Builds the library with cargo, unless HZ_WHEEL_LIBRARY names one that is built, and puts it into the wheel."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags


def build_library(root: str) -> str:
    command = ["cargo", "rustc", "--release", "--locked", "-p", "hz-rerank", "--lib", "--crate-type=cdylib"]
    command.append("--message-format=json-render-diagnostics")
    lines = subprocess.check_output(command, cwd=root).splitlines()
    ours = [said for said in map(json.loads, lines) if "cdylib" in said.get("target", {}).get("kind", [])]
    return str(next(name for name in ours[-1]["filenames"] if Path(name).suffix in (".so", ".dylib", ".dll")))


class Cargo(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        library = os.environ.get("HZ_WHEEL_LIBRARY") or build_library(self.root)
        build_data["force_include"][library] = f"hz_rerank/{Path(library).name}"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{next(platform_tags())}"
