"""The contenders of the `many` suite: each one's processes, and whatever serves them.

One team has the machine at a time. Forty PyTorch processes fill most of a GPU's memory.
"""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from crowd import Crowd, Patience, Point, Task
from mps import Mps
from processes import Contender, Daemon, ProcessError, cpu_seconds, private_daemon
from samples import Sample

C, PYTHON = "C", "Python"

# Seconds for which eager and compiled PyTorch are each tried.
TRIAL = 0.2


@dataclass
class Measured(Point):
    """`cpu_seconds` includes the servers'."""

    batch: float | None  # mean jobs in a batch


@dataclass
class Work:
    """What a daemon did meanwhile."""

    devices: str = ""  # those that ran jobs
    batch: float | None = None  # mean jobs in a batch


@dataclass
class Team:
    name: str
    folder: Path
    patience: Patience
    cleanup: ExitStack = field(default_factory=ExitStack, kw_only=True)
    started: Crowd | None = field(default=None, kw_only=True)

    def start(self) -> Crowd:
        """Starts the servers, and leaves their end to `cleanup`."""
        raise NotImplementedError

    @property
    def crowd(self) -> Crowd:
        if not self.started:
            self.started = self.start()
            self.cleanup.callback(self.started.shrink)
        return self.started

    def close(self) -> None:
        """The next use starts it again."""
        self.started = None
        self.cleanup.close()

    def recover(self) -> None:
        """After a failure. The crowd has already dismissed the processes that failed."""

    def task(self, sample: Sample, depth: int = 1) -> Task:
        return Task(sample, depth)

    def describe(self, tasks: Sequence[Task], point: Point) -> str:
        """How or where they ran."""
        return ", ".join(sorted(point.devices))

    def servers(self) -> list[int]:
        """The processes that work for the members."""
        return []

    def count_batches(self) -> dict[str, tuple[int, int]]:
        """Jobs and batches so far, by device."""
        return {}

    @contextmanager
    def watched(self) -> Iterator[Work]:
        """Fills it in at the end of the block."""
        work, before = Work(), self.count_batches()
        yield work
        after = self.count_batches()
        work.devices = ", ".join(name for name in after if after[name] != before[name])
        jobs, batches = (sum(after[x][i] - before[x][i] for x in after) for i in (0, 1))
        work.batch = jobs / batches if batches else None

    def measure(self, tasks: Sequence[Task], seconds: float, skip: int = 0) -> Measured:
        chosen = self.crowd.warm_up(tasks, skip)
        servers = self.servers()
        with self.watched() as work:
            cpu_before = cpu_seconds(servers)
            point = self.crowd.loop(chosen, seconds, self.patience.loop)
            point.cpu_seconds += cpu_seconds(servers) - cpu_before
        return Measured(**vars(point), batch=work.batch)


@dataclass
class Gpuc(Team):
    """Has a daemon of its own, so that the memory it takes and a crash of it are the team's."""

    binaries: Path
    command: list[str]  # of the parent of its processes
    config: str
    language: str
    device: str | None  # None lets the daemon choose

    def start(self) -> Crowd:
        self.published: set[str] = set()
        self.daemon: Daemon = self.cleanup.enter_context(
            private_daemon(self.binaries, self.folder, self.config, self.patience.setup)
        )
        parent = Contender(self.name, self.command, self.daemon.environment, self.patience.setup)
        self.cleanup.callback(parent.close)
        if absent := parent.receive().get("absent"):
            raise ProcessError(absent)
        return Crowd(parent, self.folder, self.patience, {})

    def recover(self) -> None:
        self.close()

    def task(self, sample: Sample, depth: int = 1) -> Task:
        """Publishes its weights, from a process that then leaves."""
        crowd = self.crowd
        if sample.weights and sample.workload.name not in self.published:
            publisher = crowd.gather(len(crowd.members) + 1)[-1]
            for weight in sample.weights.values():
                crowd.ask(publisher, "publish", **weight)
            crowd.dismiss([publisher])
            self.published.add(sample.workload.name)
        return Task(sample, depth)

    def servers(self) -> list[int]:
        return [self.daemon.pid]

    def count_batches(self) -> dict[str, tuple[int, int]]:
        devices = self.daemon.status()["devices"]
        return {each["name"]: (each["jobs"], each.get("batches", 0)) for each in devices}

    def idle_share(self, seconds: float) -> float:
        """The part of one core that the daemon takes."""
        start, before = time.monotonic(), cpu_seconds(self.servers())
        time.sleep(seconds)
        return (cpu_seconds(self.servers()) - before) / (time.monotonic() - start)


@dataclass
class Peer(Team):
    parent: Contender

    def start(self) -> Crowd:
        return Crowd(self.parent, self.folder, self.patience, {})


@dataclass
class PyTorch(Peer):
    """Time-sliced, as by default."""

    compiled: set[str]  # the workloads for which torch.compile is faster

    def task(self, sample: Sample, depth: int = 1) -> Task:
        return Task(
            sample, depth, "compiled" if sample.workload.name in self.compiled else "replayed"
        )

    def describe(self, tasks: Sequence[Task], point: Point) -> str:
        words = {"plain": "eager, no graph", "replayed": "eager", "compiled": "compiled"}
        return ", ".join(sorted({words[task.mode] for task in tasks}))

    def compare_modes(self, samples: Sequence[Sample], tell: Callable[[str], None]) -> None:
        """Fills `compiled`, and the compiler's cache. Each workload has one process to itself."""
        rates = []
        for mode in ("replayed", "compiled"):
            tasks = [Task(sample, mode=mode) for sample in samples]
            self.crowd.prepare(tasks)
            rates.append([self.measure(tasks[: i + 1], TRIAL, i).rate for i in range(len(tasks))])
        for sample, eager, fused in zip(samples, *rates, strict=True):
            tell(f"{sample.workload.name}, PyTorch: eager {eager:.0f} jobs/s, compiled {fused:.0f}")
            if fused > eager:
                self.compiled.add(sample.workload.name)


class PyTorchUnderMps(PyTorch):
    def start(self) -> Crowd:
        self.mps = Mps(self.folder)
        self.cleanup.callback(self.mps.quit)
        self.mps.start()
        return Crowd(self.parent, self.folder, self.patience, self.mps.environment)

    def servers(self) -> list[int]:
        return self.mps.servers()


def gpu_memory_used() -> int:
    """Bytes, on all of NVIDIA's cards."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    listing = subprocess.run(query, capture_output=True, check=True, timeout=10).stdout
    return sum(map(int, listing.split())) << 20
