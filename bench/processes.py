"""The harness's child processes: a private daemon, and a worker for each contender."""

import ctypes
import json
import os
import select
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Seconds that any one step may take before its process counts as hung.
PATIENCE = 120

LIBC = ctypes.CDLL(None)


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


def cpu_seconds(pids: Iterable[int]) -> float:
    """The scheduler's count of nanoseconds, as in schedstat, over all threads past and present."""
    total, clock = 0, ctypes.c_int()
    for pid in pids:
        if LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)) != 0:
            raise ProcessError(f"process {pid} is gone")
        total += time.clock_gettime_ns(clock.value)
    return total / 1e9


@dataclass
class Daemon:
    pid: int
    environment: dict[str, str]  # for its clients
    devices: list[dict[str, Any]]


@contextmanager
def private_daemon(
    binaries: Path, folder: Path, config: str = "", patience: float = PATIENCE
) -> Iterator[Daemon]:
    """Runs a daemon with default settings but for `config`. Those of one folder share a cache."""
    home = Path(tempfile.mkdtemp(dir=folder))
    (home / "config").write_text(config)
    endpoint = f"ipc://{home}/gpuc"
    environment = os.environ | {"GPUC_ENDPOINT": endpoint}
    options = ["--config", f"{home}/config", "--listen", endpoint]
    options += ["--state-dir", f"{home}/state", "--cache-dir", f"{folder}/cache"]
    # In a session of its own, as when a client or systemd starts it.
    daemon = subprocess.Popen([binaries / "gpucd", *options], start_new_session=True)
    try:
        deadline = time.monotonic() + patience
        while (devices := list_devices(binaries, environment)) is None:
            if daemon.poll() is not None or time.monotonic() > deadline:
                raise ProcessError("gpucd did not start")
            time.sleep(0.05)
        yield Daemon(daemon.pid, environment, devices)
    finally:
        stop(daemon)


def list_devices(binaries: Path, environment: dict[str, str]) -> list[dict[str, Any]] | None:
    command = [str(binaries / "gpuctl"), "devices", "--json"]
    listing = subprocess.run(command, env=environment, capture_output=True)
    return json.loads(listing.stdout)["devices"] if listing.returncode == 0 else None


def encode_request(verb: str, details: dict[str, Any]) -> bytes:
    return json.dumps({"do": verb, **details}).encode() + b"\n"


def decode_answer(line: bytes) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads(line)
    if "error" in answer:
        raise ProcessError(answer["error"])
    return answer


class Contender:
    """A process that speaks the protocol of worker.py."""

    def __init__(
        self,
        name: str,
        command: list[str],
        environment: dict[str, str] | None = None,
        patience: float = PATIENCE,
    ) -> None:
        self.name = name
        self.command = command
        self.environment = environment
        self.patience = patience
        self.start()

    def start(self) -> None:
        """Does not wait, so that contenders can start side by side. Receive the greeting next."""
        self.process = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            env=self.environment,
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
            self.process.stdin.write(encode_request(verb, details))

    def receive(self) -> dict[str, Any]:
        assert self.process.stdout
        poll = select.poll()  # select() refuses descriptors above 1,023
        poll.register(self.process.stdout, select.POLLIN)
        if not poll.poll(self.patience * 1e3):
            self.close()
            raise ProcessError(f"no answer in {self.patience} s")
        line = self.process.stdout.readline()
        if not line:
            raise ProcessError(f"exited with status {self.process.wait()}")
        return decode_answer(line)

    def ask(self, verb: str, **details: Any) -> dict[str, Any]:
        self.send(verb, **details)
        return self.receive()
