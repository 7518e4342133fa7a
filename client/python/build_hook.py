"""Hatchling's hook: has make lay out the package, with the programs and their libraries in it."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = os.environ.get("GPUC_BUILD", "build")
        jobs = f"-j{len(os.sched_getaffinity(0))}"
        command = ["make", jobs, f"BUILD={build}", f"PYTHON={sys.executable}", "wheel-files"]
        subprocess.run(command, cwd=self.root, check=True)
        build_data["force_include"][str(Path(self.root, build, "wheel-files"))] = "/"
        build_data["pure_python"] = False
        build_data["tag"] = "cp311-abi3-" + sysconfig.get_platform().replace("-", "_")
