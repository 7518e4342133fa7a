"""The suites, and the one way in which every contender is checked and timed."""

import json
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib import util
from pathlib import Path
from statistics import median
from typing import Any

import arrays
import numpy as np
from numpy.typing import NDArray
from peers import CPU_PEERS, GPU_PEERS, NumPy
from processes import PATIENCE, Contender, ProcessError
from programs import SMALL_PROGRAMS, STARTUP_PROGRAM, Program, large_programs
from report import Entry, Row, is_ours

# Copies of the inputs that jobs rotate over. Twice gpuc's streams, so that jobs that overlap never
# share an input, and each copy has left the cache before its next turn.
SETS = 8
# Seconds spent on each measure of each contender, unless its jobs are slower than that allows.
BUDGET = 0.3
ROUNDS = 5


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass
class Bench:
    """What the suites of one run share."""

    binaries: Path
    folder: Path  # for temporary files
    devices: list[str | None]  # gpuc is timed on each; None lets the daemon choose
    on_gpu: bool
    alone: bool
    cleanup: ExitStack
    versions: dict[str, str] = field(default_factory=dict)

    @property
    def ours(self) -> dict[str, str | None]:
        """The device of each of gpuc's columns."""
        several = len(self.devices) > 1
        return {f"gpuc {device}" if several else "gpuc": device for device in self.devices}

    @cached_property
    def contenders(self) -> list[Contender]:
        """gpuc, and the peers that are installed."""
        driver, worker = self.binaries / "gpuc-bench", Path(__file__).with_name("worker.py")
        commands = {
            name: [str(driver), *([device] if device else [])] for name, device in self.ours.items()
        }
        if not self.alone:
            peers = GPU_PEERS if self.on_gpu else CPU_PEERS
            commands |= {name: [sys.executable, str(worker), name] for name in peers}

        started = [Contender(name, command) for name, command in commands.items()]
        for contender in started:
            self.cleanup.callback(contender.close)
        return [contender for contender in started if self.greet(contender)]

    def greet(self, contender: Contender) -> bool:
        """Whether it takes part. gpuc always does, so that its failures are in the table."""
        try:
            greeting = contender.receive()
        except ProcessError as error:
            greeting = {"absent": str(error)}
        self.versions[contender.name] = greeting.get("version") or f"absent ({greeting['absent']})"
        return "version" in greeting or is_ours(contender.name)


def draw_inputs(program: Program) -> tuple[dict[str, NDArray[Any]], NDArray[Any]]:
    """Fresh random inputs, and the result that NumPy gives for them in float64."""
    rng = np.random.default_rng()
    inputs = {name: each.draw(rng) for name, each in program.inputs.items()}
    reference = NumPy().compile(program.text, list(inputs))
    return inputs, np.asarray(reference(*(x.astype(np.float64) for x in inputs.values())))


def attempt(program: Program, name: str, measure: Callable[..., Entry], *arguments: Any) -> Entry:
    """One contender's failure is an entry of the table, and stops nothing."""
    start = time.monotonic()
    try:
        entry = measure(*arguments)
    except (ProcessError, arrays.WrongResultError, TimeoutError) as error:
        entry = Entry(error=str(error))
    times = ", ".join(f"{what} {seconds * 1e3:.4g} ms" for what, seconds in entry.seconds.items())
    progress(f"{program.name}, {name}: {entry.error or times} [{time.monotonic() - start:.1f} s]")
    return entry


# ---- Programs run by workers ----


def seconds_per_job(contender: Contender, jobs: int, rounds: int) -> float:
    seconds: list[float] = contender.ask("time", jobs=jobs, rounds=rounds)["seconds"]
    return median(seconds) / jobs


def time_jobs(contender: Contender, resident: bool) -> dict[str, float]:
    # The first pass over the sets warms up, and says how many jobs fit the budget.
    affordable = int(BUDGET / seconds_per_job(contender, jobs=1, rounds=SETS))
    seconds = {"latency": seconds_per_job(contender, jobs=1, rounds=max(affordable, ROUNDS))}
    if resident:
        # The median discards the first round, in which memory pools grow.
        jobs, rounds = max(affordable // ROUNDS, SETS), ROUNDS if affordable >= SETS else 3
        seconds["back to back"] = seconds_per_job(contender, jobs, rounds)
    return seconds


def check_and_time(contender: Contender, request: dict[str, Any], expected: NDArray[Any]) -> Entry:
    contender.revive()
    try:
        answer = contender.ask("load", **request)
        arrays.check(arrays.load(answer["result"]), expected)
        return Entry(time_jobs(contender, request["resident"]), answer.get("device"))
    finally:
        Path(request["result"]).unlink(missing_ok=True)
        with suppress(ProcessError):
            contender.ask("unload")


def run_on_workers(bench: Bench, program: Program, resident: bool) -> Row:
    inputs, expected = draw_inputs(program)
    stored = {name: arrays.store(x, bench.folder / f"{name}.input") for name, x in inputs.items()}
    request = {
        "text": program.text,
        "inputs": stored,
        "sets": SETS,
        "resident": resident,
        "result": str(bench.folder / "result"),
    }
    entries = {
        contender.name: attempt(
            program, contender.name, check_and_time, contender, request, expected
        )
        for contender in bench.contenders
    }
    # Left there, they would be written to disk while the next program is timed.
    for each in stored.values():
        Path(each["path"]).unlink()
    return Row(program.name, program.shapes, entries)


# ---- Programs run by new processes ----


@contextmanager
def deadline() -> Iterator[None]:
    """subprocess's own timeout polls, which would add to what is being timed."""

    def expire(*_: object) -> None:
        raise TimeoutError(f"no result in {PATIENCE} s")

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)


def time_process(command: list[str], expected: NDArray[Any]) -> float:
    """From starting the process until it has printed its result as JSON and exited."""
    with deadline():
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode != 0:
        raise ProcessError((done.stderr.strip() or f"status {done.returncode}").splitlines()[-1])
    arrays.check(np.array(json.loads(done.stdout)), expected)
    return seconds


def time_processes(command: list[str], device: str | None, expected: NDArray[Any]) -> Entry:
    time_process(command, expected)  # fills the kernel cache
    times: list[float] = []
    while len(times) < 3 or sum(times) < BUDGET:
        times.append(time_process(command, expected))
    return Entry({"wall": median(times)}, device)


def run_in_new_processes(bench: Bench, program: Program) -> Row:
    inputs, expected = draw_inputs(program)
    literals = {name: json.dumps(x.tolist()) for name, x in inputs.items()}
    entries = {}

    gpuctl = [str(bench.binaries / "gpuctl"), "run", program.text, "--json"]
    gpuctl += [f"{name}={literal}" for name, literal in literals.items()]
    for name, device in bench.ours.items():
        command = [*gpuctl, "--device", device] if device else gpuctl
        entries[name] = attempt(program, name, time_processes, command, device, expected)

    peer = "CuPy" if bench.on_gpu else "NumPy"
    if not bench.alone and util.find_spec(module := peer.lower()):
        script = [f"from {module} import asarray, tanh"]
        script += [f"{name} = asarray({literal})" for name, literal in literals.items()]
        script += [f"print(({program.text}).tolist())"]
        command = [sys.executable, "-c", "\n".join(script)]
        entries[peer] = attempt(program, peer, time_processes, command, None, expected)
    return Row(program.name, program.shapes, entries)


@dataclass(frozen=True)
class Suite:
    programs: Callable[[bool], list[Program]]  # given whether they are for a GPU
    run: Callable[[Bench, Program], Row]
    measures: dict[str, str]


SUITES = {
    "large": Suite(
        large_programs,
        lambda bench, program: run_on_workers(bench, program, resident=True),
        {
            "back to back": "Each of many jobs issued back to back, with inputs on the device",
            "latency": "One blocking job, with inputs on the device",
        },
    ),
    "small": Suite(
        lambda _: SMALL_PROGRAMS,
        lambda bench, program: run_on_workers(bench, program, resident=False),
        {"latency": "One blocking job, from host memory to host memory"},
    ),
    "startup": Suite(
        lambda _: [STARTUP_PROGRAM],
        run_in_new_processes,
        {"wall": "A new process, from its start to its exit, with the daemon and all caches warm"},
    ),
}
