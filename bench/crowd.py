"""A contender's many processes, and one timed point of theirs. member.py has the protocol."""

import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import arrays
import numpy as np
from numpy.typing import NDArray
from processes import Contender, ProcessError, cpu_seconds, decode_answer, encode_request
from samples import INPUTS, Sample

WARM_UP = 0.15
# Seconds from the order to the start, in which every process must hear of it: once, and for each.
NOTICE, NOTICE_EACH = 0.01, 0.0002
# Seconds for a call, which may import PyTorch and compile.
CALL_PATIENCE = 60


@dataclass(frozen=True)
class Patience:
    """Seconds after which processes count as hung."""

    setup: float  # to start, load or compile
    loop: float  # beyond the end of a loop


def give_notice(processes: int) -> tuple[float, int]:
    """The seconds until they can all start, and that moment."""
    notice = NOTICE + NOTICE_EACH * processes
    return notice, time.monotonic_ns() + int(notice * 1e9)


class Member:
    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self.connection = connection
        self.answers = connection.makefile("rb")
        self.prepared: set[str] = set()
        self.pid: int = self.receive(deadline)["pid"]

    def send(self, verb: str, **details: Any) -> None:
        with suppress(OSError):  # receive() says what became of it
            self.connection.sendall(encode_request(verb, details))

    def call(self, function: str, **arguments: Any) -> None:
        self.send("call", function=function, arguments=arguments)

    def receive(self, deadline: float) -> dict[str, Any]:
        self.connection.settimeout(max(deadline - time.monotonic(), 1e-3))
        try:
            line = self.answers.readline()
        except TimeoutError:
            raise ProcessError("a process did not answer in time") from None
        except ConnectionError:
            line = b""
        if not line:
            raise ProcessError("a process died")
        return decode_answer(line)

    def close(self) -> None:
        self.answers.close()
        self.connection.close()


@dataclass(frozen=True)
class Task:
    """What one process loops over."""

    sample: Sample
    depth: int = 1  # jobs in flight
    mode: str = "replayed"  # as in member.py

    @property
    def name(self) -> str:
        return f"{self.sample.workload.name}-{self.mode}"


@dataclass
class Point:
    """What some processes did in the same interval."""

    seconds: float
    times: list[NDArray[np.int64]]  # of each: when it began, then its jobs' ends; ns from the start
    cpu_seconds: float
    devices: set[str]

    def of(self, process: int) -> "Point":
        return Point(self.seconds, [self.times[process]], float("nan"), self.devices)

    @property
    def jobs(self) -> int:
        """Also those that ended after the interval."""
        return sum(len(times) - 1 for times in self.times)

    @property
    def rate(self) -> float:
        in_time = sum(int((times[1:] <= self.seconds * 1e9).sum()) for times in self.times)
        return in_time / self.seconds

    def latency_us(self, percentile: float) -> float:
        """Of clients with one job in flight."""
        return (
            float(np.percentile(np.concatenate(list(map(np.diff, self.times))), percentile)) / 1e3
        )


class Crowd:
    """The children of `parent`, forked when first needed. Those with nothing to do block."""

    def __init__(
        self, parent: Contender, folder: Path, patience: Patience, environment: dict[str, str]
    ) -> None:
        self.parent = parent
        self.folder = folder
        self.patience = patience
        self.environment = environment
        self.members: list[Member] = []

    def gather(self, count: int) -> list[Member]:
        if (missing := count - len(self.members)) > 0:
            path = self.folder / "crowd"
            path.unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(str(path))
                listener.listen(missing)
                listener.settimeout(self.patience.setup)
                self.parent.ask(
                    "fork", count=missing, socket=str(path), environment=self.environment
                )
                deadline = time.monotonic() + self.patience.setup
                for _ in range(missing):
                    self.members.append(Member(listener.accept()[0], deadline))
        return self.members[:count]

    def dismiss(self, members: Iterable[Member]) -> None:
        """Waits until they are gone, and with them their memory."""
        if leaving := set(members):
            self.members = [member for member in self.members if member not in leaving]
            try:
                self.parent.ask("reap", pids=[member.pid for member in leaving])
            finally:
                for member in leaving:
                    member.close()

    def shrink(self, count: int = 0) -> None:
        self.dismiss(self.members[count:])

    def answers(self, members: Sequence[Member], seconds: float) -> list[dict[str, Any]]:
        """Those that fail are dismissed, and others will take their place."""
        deadline = time.monotonic() + seconds
        answers, failures = [], {}
        for member in members:
            try:
                answers.append(member.receive(deadline))
            except ProcessError as error:
                failures[member] = error
        if failures:
            self.dismiss(failures)
            first = next(iter(failures.values()))
            raise ProcessError(f"{len(failures)} of {len(members)} processes failed: {first}")
        return answers

    def ask(self, member: Member, verb: str, **details: Any) -> dict[str, Any]:
        member.send(verb, **details)
        return self.answers([member], self.patience.setup)[0]

    def call(self, function: str, **arguments: Any) -> dict[str, Any]:
        """In the first process."""
        (member,) = self.gather(1)
        member.call(function, **arguments)
        return self.answers([member], CALL_PATIENCE)[0]

    def prepare(self, tasks: Sequence[Task]) -> None:
        """Readies a process for each task, and checks its first result."""
        pairs = zip(self.gather(len(tasks)), tasks, strict=True)
        fresh = {member: task for member, task in pairs if task.name not in member.prepared}
        for member, task in fresh.items():
            member.send(
                "prepare",
                name=task.name,
                workload=task.sample.workload.name,
                text=task.sample.workload.text,
                inputs=task.sample.inputs,
                weights=task.sample.weights,
                mode=task.mode,
            )
        self.answers(list(fresh), self.patience.setup)
        self.loop(fresh, 0, self.patience.setup)
        for member, task in fresh.items():
            member.prepared.add(task.name)

    def loop(self, tasks: dict[Member, Task], seconds: float, patience: float) -> Point:
        """Starts them all at one moment, and checks the last result of each."""
        cpu_before = cpu_seconds(member.pid for member in tasks)
        notice, start = give_notice(len(tasks))
        for i, (member, task) in enumerate(tasks.items()):
            member.send(
                "loop",
                name=task.name,
                first=i % INPUTS,
                depth=task.depth,
                start=start,
                end=start + int(seconds * 1e9),
                times=f"{self.folder}/{i}.times",
                result=f"{self.folder}/{i}.result",
            )
        answers = self.answers(list(tasks), notice + seconds + patience)
        cpu = cpu_seconds(member.pid for member in tasks) - cpu_before

        times = [arrays.take(answer["times"]) - start for answer in answers]
        for i, (task, answer) in enumerate(zip(tasks.values(), answers, strict=True)):
            jobs = len(times[i]) - 1
            task.sample.check(arrays.take(answer["result"]), turn=i + jobs - 1)
        return Point(seconds, times, cpu, {each["device"] for each in answers if "device" in each})

    def warm_up(self, tasks: Sequence[Task], skip: int = 0) -> dict[Member, Task]:
        """Gives the tasks to the first processes, but leaves the first `skip` of them idle."""
        self.prepare(tasks)
        chosen = dict(list(zip(self.members, tasks, strict=False))[skip:])
        self.loop(chosen, WARM_UP, self.patience.setup)
        return chosen
