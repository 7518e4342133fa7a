"""The harness's child processes: a private daemon, and a worker for each contender."""

import json
import os
import select
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

# Seconds that any one step may take before its process counts as hung.
PATIENCE = 120


class ProcessError(Exception):
    pass


def find_binaries() -> Path:
    """$GPUC_BUILD/bin, else the bin folder of the pack or the checkout that holds this file."""
    root = Path(__file__).resolve().parent.parent
    named = os.environ.get("GPUC_BUILD")
    builds = [Path(named)] if named else [root, root / "build"]
    for build in builds:
        if (build / "bin/gpuc-bench").exists():
            return (build / "bin").resolve()
    raise ProcessError(f"there is no {builds[-1]}/bin/gpuc-bench: `make bench` builds it")


def stop(process: subprocess.Popen[Any]) -> None:
    process.terminate()
    try:
        process.wait(timeout=5)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@contextmanager
def private_daemon(binaries: Path, folder: Path) -> Iterator[list[dict[str, Any]]]:
    """Runs a daemon with default settings, points $GPUC_ENDPOINT at it, and yields its devices."""
    endpoint = os.environ["GPUC_ENDPOINT"] = f"ipc://{folder}/gpuc"
    os.environ.pop("GPUC_DEVICE", None)
    options = ["--config", os.devnull, "--listen", endpoint]
    options += ["--state-dir", f"{folder}/state", "--cache-dir", f"{folder}/cache"]
    daemon = subprocess.Popen([binaries / "gpucd", *options])
    try:
        yield wait_for_devices(binaries, daemon)
    finally:
        stop(daemon)


def wait_for_devices(binaries: Path, daemon: subprocess.Popen[bytes]) -> list[dict[str, Any]]:
    deadline = time.monotonic() + PATIENCE
    while daemon.poll() is None and time.monotonic() < deadline:
        listing = subprocess.run([binaries / "gpuctl", "devices", "--json"], capture_output=True)
        if listing.returncode == 0:
            devices: list[dict[str, Any]] = json.loads(listing.stdout)["devices"]
            return devices
        time.sleep(0.05)
    raise ProcessError("gpucd did not start")


class Contender:
    """A process that speaks the protocol of worker.py."""

    def __init__(self, name: str, command: list[str]) -> None:
        self.name = name
        self.command = command
        self.start()

    def start(self) -> None:
        """Does not wait, so that contenders can start side by side. Receive the greeting next."""
        self.process = subprocess.Popen(
            self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        self.send("hello")

    def revive(self) -> None:
        """Starts it again if an earlier program crashed or hung it."""
        if self.process.poll() is not None:
            self.start()
            self.receive()

    def close(self) -> None:
        stop(self.process)

    def send(self, verb: str, **details: Any) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # receive() says what became of it
            self.process.stdin.write(json.dumps({"do": verb, **details}).encode() + b"\n")

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            self.close()
            raise ProcessError(f"no answer in {PATIENCE} s")
        line = self.process.stdout.readline()
        if not line:
            raise ProcessError(f"exited with status {self.process.wait()}")
        answer: dict[str, Any] = json.loads(line)
        if "error" in answer:
            raise ProcessError(answer["error"])
        return answer

    def ask(self, verb: str, **details: Any) -> dict[str, Any]:
        self.send(verb, **details)
        return self.receive()
