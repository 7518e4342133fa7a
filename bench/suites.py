"""The suites other than `many`: each one's programs, how it runs them, and what it reports."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import programs
import remote
from contest import Contest
from further import further_programs
from harness import Bench
from lengths import COUNT, run_lengths
from placement import crossings, run_placement
from programs import Program
from report import Measure, Row, means_table
from startup import delays, run_python, run_startup
from sweep import Sweep, large_operations, small_operations, spread, worst_first
from unseen import unseen_programs


@dataclass(frozen=True)
class Suite:
    programs: Callable[[bool], list[Program]]  # given whether they are for a GPU
    run: Callable[[Bench, list[Program]], Iterator[Row]]
    measures: dict[str, Measure]
    summarise: Callable[[list[Row], str], str] = means_table  # given a measure
    order: Callable[[list[Row], str], list[Row]] = lambda rows, _: rows


RESIDENT = {
    "back to back": Measure("Each of many jobs issued back to back, with inputs on the device"),
    "latency": Measure("One blocking job, with inputs on the device"),
}
MEMORY = {"memory": Measure("Peak memory of one job: inputs, result and scratch", "MiB", 2**-20)}
FIRST_RUN = {
    "first run": Measure("The first run of a program never seen before"),
    "kernels": Measure("Kernels compiled for that run", ""),
}
ROUND_TRIP = {"latency": Measure("One blocking job, from host memory to host memory")}
WALL = {"wall": Measure("A new process, start to exit, with the daemon and all caches warm")}
LARGE = RESIDENT | MEMORY | FIRST_RUN


def varied(listed: Callable[[bool], list[Program]]) -> Suite:
    """Of programs in many types, most of which numexpr lacks."""
    measures = RESIDENT | MEMORY
    peers = ("PyTorch", "torch.compile", "CuPy", "JAX", "NumPy")
    return Suite(listed, Contest(measures, peers).run, measures)


def swept(listed: Callable[[bool], list[Program]], meaning: str, how: Sweep) -> Suite:
    return Suite(listed, how.run, {"latency": Measure(meaning, "us", 1e6)}, spread, worst_first)


ONE_CALL = "One blocking call, with inputs on the device", Sweep(("gpuc", "gpuc Python"))
ONE_COMMAND = "One call, from .npy files to a file", Sweep(("gpuctl",), through_files=True)

SUITES = {
    "large": Suite(
        programs.large_programs,
        Contest(LARGE).run,
        LARGE,
        partial(
            means_table,
            streaming=[each.name for each in programs.large_programs(True)[: programs.STREAMING]],
        ),
    ),
    "further": varied(further_programs),
    "unseen": varied(unseen_programs),
    "matmul": Suite(programs.products, Contest(RESIDENT, ("PyTorch", "NumPy")).run, RESIDENT),
    "sweep": swept(large_operations, *ONE_CALL),
    "sweep-small": swept(small_operations, *ONE_CALL),
    "sweep-files": swept(large_operations, *ONE_COMMAND),
    "sweep-small-files": swept(small_operations, *ONE_COMMAND),
    "lengths": Suite(
        lambda _: programs.STRETCHED_PROGRAMS,
        run_lengths,
        {
            "kernels": Measure(f"Kernels compiled for {COUNT} different lengths", ""),
            "kernels again": Measure("The same again, after a restart", ""),
        },
    ),
    "placement": Suite(programs.growing_programs, run_placement, ROUND_TRIP, crossings),
    "small": Suite(lambda _: [programs.SMALL_PROGRAM], Contest((), resident=False).run, ROUND_TRIP),
    "remote": Suite(
        lambda _: remote.PROGRAMS,
        remote.run_remote,
        {"time": Measure("One blocking job or transfer, over loopback TCP with CURVE")},
        lambda *_: "",
    ),
    "startup": Suite(lambda _: [programs.STARTUP_PROGRAM], run_startup, WALL),
    "python": Suite(
        lambda _: [programs.RECORDED_PROGRAM, programs.STARTUP_PROGRAM],
        run_python,
        {"statement": Measure("x + x, which gpuc only records", "ns", 1e9)} | WALL,
        delays,
    ),
}
