"""Builds the library with cargo and puts it into the wheel."""

import json
import subprocess
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Cargo(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        command = ["cargo", "rustc", "--release", "--locked", "-p", "hz-rerank", "--lib", "--crate-type=cdylib"]
        command.append("--message-format=json-render-diagnostics")
        lines = subprocess.run(
            command, cwd=self.root, check=True, stdout=subprocess.PIPE, text=True
        ).stdout.splitlines()
        ours = [said for said in map(json.loads, lines) if "cdylib" in said.get("target", {}).get("kind", [])]
        library = next(Path(name) for name in ours[-1]["filenames"] if Path(name).suffix in (".so", ".dylib", ".dll"))
        build_data["force_include"][str(library)] = f"hz_rerank/{library.name}"
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
