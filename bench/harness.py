"""What the suites of one run share: a daemon, and a worker process for each contender."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from clients import CLIENTS
from peers import CPU_PEERS, GPU_PEERS
from processes import PATIENCE, Contender, Daemon, ProcessError, private_daemon
from programs import WARM_UP_PROGRAM
from report import Entry, is_ours
from samples import draw_inputs

T = TypeVar("T")
R = TypeVar("R")

# Seconds that a step of gpuc's may take on a GPU. Its peers' compilers need more.
OUR_PATIENCE = 30
BEGAN = time.monotonic()


def progress(message: str) -> None:
    print(f"[{time.monotonic() - BEGAN:5.1f} s] {message}", file=sys.stderr, flush=True)


@contextmanager
def failures_noted(entry: Entry) -> Iterator[None]:
    """Whatever a contender's failure is, it is an entry of the table, and stops nothing."""
    try:
        yield
    except ProcessError as error:
        entry.error = entry.error or str(error)
    except Exception as error:
        entry.error = entry.error or f"{type(error).__name__}: {error}"


def side_by_side(action: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """For what is not timed."""
    with ThreadPoolExecutor(len(items := list(items)) + 1) as threads:
        return list(threads.map(action, items))


def columns_for(devices: Sequence[str | None]) -> dict[str, str | None]:
    """The device of each of gpuc's columns."""
    return {f"gpuc {device}" if len(devices) > 1 else "gpuc": device for device in devices}


@dataclass
class Bench:
    binaries: Path
    folder: Path  # for temporary files
    config: str  # of every daemon
    peers: Sequence[str]  # those that may take part
    times_first_runs: bool
    cleanup: ExitStack
    versions: dict[str, str]
    devices: Sequence[str | None] = (None,)  # gpuc is timed on each; None lets the daemon choose
    on_gpu: bool = False
    workers: dict[str, Contender] = field(default_factory=dict)
    absent: set[str] = field(default_factory=set)  # peers that could not start
    daemon_life: ExitStack = field(default_factory=ExitStack)
    running: Daemon | None = None

    def __post_init__(self) -> None:
        self.cleanup.enter_context(self.daemon_life)
        self.cleanup.callback(lambda: side_by_side(self.dismiss, self.workers))

    @property
    def ours(self) -> dict[str, str | None]:
        return columns_for(self.devices)

    @property
    def compiling_devices(self) -> list[str]:
        return [device for device in self.devices if device and device != "host"]

    @property
    def daemon(self) -> Daemon:
        if not self.running:
            daemon = private_daemon(self.binaries, self.folder, self.config)
            self.running = self.daemon_life.enter_context(daemon)
        return self.running

    def stop_daemon(self) -> None:
        """After a failure, which may have left it dead or stuck. The next use starts another."""
        side_by_side(self.dismiss, filter(is_ours, self.workers))
        self.running = None
        self.daemon_life.close()

    def dismiss(self, name: str) -> None:
        self.workers.pop(name).close()

    def driver(self, name: str, device: str | None, daemon: Daemon) -> Contender:
        command = [str(self.binaries / "gpuc-bench"), *filter(None, [device])]
        return Contender(
            name, command, daemon.environment, OUR_PATIENCE if self.on_gpu else PATIENCE
        )

    def python_worker(self, name: str, device: str | None) -> Contender:
        """Its compilers have empty caches, as the daemon's has."""
        cache = tempfile.mkdtemp(dir=self.folder)
        environment = (self.daemon.environment if name in CLIENTS else dict(os.environ)) | {
            **({"GPUC_DEVICE": device} if device else {}),
            "JAX_ENABLE_COMPILATION_CACHE": "false",
            "TORCHINDUCTOR_CACHE_DIR": f"{cache}/inductor",
            "TRITON_CACHE_DIR": f"{cache}/triton",
        }
        command = [sys.executable, str(Path(__file__).with_name("worker.py")), name]
        return Contender(name, command, environment)

    def contenders(self, ours: dict[str, str | None], peers: Iterable[str]) -> list[Contender]:
        """gpuc, and those of the peers that are wanted and installed, each ready for work."""
        possible = set(self.peers).intersection(GPU_PEERS if self.on_gpu else CPU_PEERS)
        names = [*ours, *(name for name in peers if name in possible - self.absent)]
        fresh = [name for name in names if name not in self.workers]
        for name in fresh:
            self.workers[name] = (
                self.driver(name, ours[name], self.daemon)
                if name in ours and name not in CLIENTS
                else self.python_worker(name, ours.get(name))
            )
        side_by_side(self.initialise, fresh)
        return [self.workers[name] for name in names if name not in self.absent]

    def initialise(self, name: str) -> None:
        """A compiler's first use is slow, and is no part of any one program's first run."""
        worker, program = self.workers[name], WARM_UP_PROGRAM
        takes_part = self.greet(worker)
        if takes_part and name not in CLIENTS:
            with failures_noted(entry := Entry()):
                inputs = draw_inputs(program)
                worker.ask("load", text=program.text, inputs=inputs, sets=1, resident=True)
                worker.ask("time", jobs=1, rounds=1)
            if entry.error and not is_ours(name):
                self.versions[name], takes_part = f"absent ({entry.error})", False
        progress(f"{name} {self.versions[name]}")
        if not takes_part:
            self.absent.add(name)
            self.dismiss(name)

    def greet(self, contender: Contender) -> bool:
        """Whether it takes part. gpuc always does, so that its failures are in the table."""
        try:
            greeting = contender.receive()
        except ProcessError as error:
            greeting = {"absent": str(error)}
        self.versions[contender.name] = greeting.get("version") or f"absent ({greeting['absent']})"
        return "version" in greeting or is_ours(contender.name)
