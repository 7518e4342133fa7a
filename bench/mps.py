"""A private instance of NVIDIA's Multi-Process Service. It changes no setting of the card."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from processes import ProcessError

CONTROL = "nvidia-cuda-mps-control"
# Where containers have the driver's programs.
DRIVER_BINARIES = "/usr/local/nvidia/bin"
PATIENCE = 15


class Mps:
    """Serves only processes that have `environment`."""

    def __init__(self, folder: Path) -> None:
        self.logs, pipes = folder / "mps-logs", folder / "mps-pipes"
        self.logs.mkdir(exist_ok=True)
        pipes.mkdir(exist_ok=True)
        self.environment = {
            "CUDA_MPS_PIPE_DIRECTORY": str(pipes),
            "CUDA_MPS_LOG_DIRECTORY": str(self.logs),
            "PATH": os.pathsep.join([*os.get_exec_path(), DRIVER_BINARIES]),
        }
        if not shutil.which(CONTROL, path=self.environment["PATH"]):
            raise ProcessError(f"{CONTROL} is not installed")

    def control(self, *options: str, command: str = "") -> str:
        # A file, since the daemon would hold a pipe open.
        said = self.logs / "said"
        with said.open("w") as output:
            done = subprocess.run(
                [CONTROL, *options],
                input=f"{command}\n".encode(),
                stdout=output,
                stderr=output,
                env=os.environ | self.environment,
                timeout=PATIENCE,
            )
        if done.returncode != 0:
            raise ProcessError(f"{CONTROL} failed: {said.read_text().strip()}")
        return said.read_text()

    def start(self) -> None:
        self.control("-d")

    def quit(self) -> None:
        with suppress(ProcessError, subprocess.TimeoutExpired):  # it may never have started
            self.control(command="quit -t 5")

    def servers(self) -> list[int]:
        """Ask once a client has used the GPU: CUDA silently does without an MPS that is broken."""
        pids = [
            int(word) for word in self.control(command="get_server_list").split() if word.isdigit()
        ]
        if not pids:
            logged = " ".join(log.read_text()[-300:] for log in self.logs.glob("*.log"))
            raise ProcessError(f"MPS has no server. {' '.join(logged.split())}")
        return pids
