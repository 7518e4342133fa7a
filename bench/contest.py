"""The one way in which every worker is given a program, checked and timed."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import arrays
from harness import Bench, failures_noted, side_by_side
from peers import COMPILERS, CPU_PEERS, GPU_PEERS
from processes import Contender, ProcessError
from programs import Program
from report import Entry, Row, is_ours
from samples import Problem, posing

# Copies of the inputs that jobs rotate over. Twice gpuc's streams, so that jobs that overlap never
# share an input, and each copy has left the cache before its next turn.
SETS = 8
ROUNDS, FEWEST_ROUNDS = 5, 3


def seconds_per_job(worker: Contender, jobs: int, rounds: int) -> list[float]:
    return [each / jobs for each in worker.ask("time", jobs=jobs, rounds=rounds)["seconds"]]


def check_result(worker: Contender, problem: Problem) -> str | None:
    """Gives the device, if it is gpuc."""
    descriptor, path = arrays.file_in_memory()
    try:
        answer = worker.ask("result", path=path)
        problem.check(arrays.mapped(answer["result"]))
    finally:
        os.close(descriptor)
    return answer.get("device")


@dataclass(frozen=True)
class Contest:
    """How a suite times its programs."""

    figures: Collection[str]  # those wanted beside the latency
    peers: Sequence[str] = (*GPU_PEERS, *CPU_PEERS)
    resident: bool = True
    through_files: bool = False
    budget: float = (
        0.15  # seconds for each measure on a GPU, unless jobs are slower than that allows
    )

    def run(
        self, bench: Bench, programs: list[Program], ours: dict[str, str | None] | None = None
    ) -> Iterator[Row]:
        ours = ours or bench.ours
        with posing(programs) as problems:  # while the workers start
            bench.contenders(ours, self.peers)
        for problem in problems:
            yield self.hold(bench, bench.contenders(ours, self.peers), problem.result())

    def hold(self, bench: Bench, workers: list[Contender], problem: Problem) -> Row:
        """Whatever is timed has the machine to itself. The rest is done side by side."""
        program = problem.program
        entries = {worker.name: Entry() for worker in workers}

        def remaining() -> list[Contender]:
            return [
                each for each in workers if each.name in entries and not entries[each.name].error
            ]

        def load(worker: Contender) -> None:
            with failures_noted(entries[worker.name]):
                details = {"inputs": problem.inputs, "sets": SETS, "resident": self.resident}
                details |= {"afresh": program.afresh, "through_files": self.through_files}
                if "absent" in worker.ask("load", text=program.text, **details):
                    del entries[worker.name]

        def check(worker: Contender) -> None:
            with failures_noted(entry := entries[worker.name]):
                entry.device = check_result(worker, problem)
            if entry.error:
                entry.figures.clear()

        side_by_side(load, workers)
        if "first run" in self.figures and bench.times_first_runs and bench.compiling_devices:
            for worker in remaining():
                with failures_noted(entries[worker.name]):
                    entries[worker.name].figures |= first_run(bench, worker)
        side_by_side(check, remaining())
        for worker in remaining():
            with failures_noted(entry := entries[worker.name]):
                entry.figures |= self.time_jobs(worker, self.budget * (1 if bench.on_gpu else 2))
                entry.figures |= self.weigh(worker, problem)
            unload(bench, worker)
        for name, entry in entries.items():
            if entry.error and name in bench.workers:
                unload(bench, bench.workers[name])
        if program.label:
            return Row(program.text.splitlines()[-1], program.label, entries)
        return Row(program.name, program.shapes, entries)

    def time_jobs(self, worker: Contender, budget: float) -> dict[str, float]:
        # Medians discard the first jobs, in which memory pools grow.
        affordable = int(budget / min(seconds_per_job(worker, 1, FEWEST_ROUNDS)))
        figures = {"latency": median(seconds_per_job(worker, 1, max(affordable, FEWEST_ROUNDS)))}
        if "back to back" in self.figures:
            jobs, rounds = max(affordable // ROUNDS, SETS), ROUNDS
            if affordable < SETS:  # so slow that the gaps between jobs are nothing
                jobs, rounds = 2, FEWEST_ROUNDS
            figures["back to back"] = median(seconds_per_job(worker, jobs, rounds))
        return figures

    def weigh(self, worker: Contender, problem: Problem) -> dict[str, float]:
        if "memory" in self.figures:
            return {"memory": problem.input_bytes + worker.ask("weigh")["bytes"]}
        return {"size": worker.ask("weigh")["size"]} if "size" in self.figures else {}


def first_run(bench: Bench, worker: Contender) -> dict[str, float]:
    if not is_ours(worker.name):
        return {"first run": seconds_per_job(worker, 1, 1)[0]} if worker.name in COMPILERS else {}
    before = bench.daemon.kernels_compiled()
    (seconds,) = seconds_per_job(worker, 1, 1)
    return {"first run": seconds, "kernels": bench.daemon.kernels_compiled() - before}


def unload(bench: Bench, worker: Contender) -> None:
    """One that cannot has died or lost its device, and another will take its place."""
    with suppress(ProcessError):
        worker.ask("unload")
        return
    bench.dismiss(worker.name)
