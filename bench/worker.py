"""worker.py PEER: one peer as a worker of the harness. driver.c is the same for gpuc.

A worker reads one JSON request a line and answers each with a line, which has "error" if the
request failed. Arrays are as in arrays.Stored.

    do       with                                     answer
    hello                                             version, or absent: why
    load     text, inputs (arrays by name), sets,     absent: why, if it cannot run such a program
             resident, afresh, through_files
    time     jobs, rounds                             seconds (one number a round)
    result   path                                     result (an array); from gpuc also device
    weigh                                             bytes; from gpuc also size, as for placement
    unload

`load` does not run the program. Each round of `time` issues `jobs` jobs back to back, each on the
next of `sets` copies of the inputs, and waits for them all. With `resident`, inputs and results
stay on the device; without it each job starts and ends in host memory. With `through_files`,
which driver.c lacks, it starts and ends in .npy files. With `afresh`, driver.c builds each job's
graph again. `weigh` gives the most memory that one job needs beyond its inputs.
"""

import json
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, TextIO

import arrays
import numpy as np
from clients import CLIENTS
from peers import CPU_PEERS, GPU_PEERS, NumPy, UnsupportedError

Message = dict[str, Any]


class Worker:
    peer: NumPy
    job: Callable[..., Any]
    stays: bool  # whether `job` takes and gives the peer's own arrays
    set_count: int

    def __init__(self, name: str) -> None:
        self.name = name
        self.sets: list[list[Any]] = []
        self.turn = 0
        self.folder: tempfile.TemporaryDirectory[str] | None = None  # of a job's files

    def hello(self) -> Message:
        try:
            self.peer = (GPU_PEERS | CPU_PEERS | CLIENTS)[self.name]()
        except ModuleNotFoundError as error:
            return {"absent": str(error)}
        return {"version": self.peer.version}

    def load(
        self,
        text: str,
        inputs: dict[str, arrays.Stored],
        sets: int,
        resident: bool,
        through_files: bool = False,
        **_: bool,
    ) -> Message:
        peer, values = self.peer, list(map(arrays.mapped, inputs.values()))
        peer.expect(values)
        self.sets, self.set_count, self.turn = [], sets, 0
        if through_files:
            return self.load_files(peer.between_files(text, list(inputs)), values)
        try:
            program = peer.compile(text, list(inputs))
        except UnsupportedError as error:
            return {"absent": str(error)}

        def round_trip(*values: Any) -> Any:
            return peer.to_host(program(*map(peer.to_device, values)))

        # A peer on the CPU has no trip to make.
        self.stays = resident or self.name in CPU_PEERS
        self.job = program if self.stays else round_trip
        self.add_set(peer.to_device, values)
        return {}

    def load_files(self, job: Callable[..., Any], values: list[Any]) -> Message:
        self.folder = tempfile.TemporaryDirectory(prefix="gpuc-bench.", dir="/dev/shm")
        paths = [f"{self.folder.name}/{number}.npy" for number in range(1 + len(values))]
        for path, value in zip(paths[1:], values, strict=True):
            np.save(path, value)
        self.job, self.stays, self.sets, self.set_count = job, False, [paths], 1
        return {}

    def add_set(self, copy: Callable[[Any], Any], values: list[Any]) -> None:
        self.sets.append(list(map(copy if self.stays else np.copy, values)))
        if self.stays:
            for value in self.sets[-1]:
                self.peer.wait(value)

    def result(self, path: str) -> Message:
        result = self.job(*self.sets[0])
        if self.folder:
            result = np.load(self.sets[0][0])
        return {
            "result": arrays.store(self.peer.to_host(result) if self.stays else result, Path(path))
        }

    def weigh(self) -> Message:
        return {"bytes": self.peer.peak_bytes(self.job, self.sets[0])}

    def time(self, jobs: int, rounds: int) -> Message:
        # Only now, since the peers' first sets share the device while none of them is being timed.
        while len(self.sets) < min(self.turn + jobs * rounds, self.set_count):
            self.add_set(self.peer.duplicate, self.sets[0])
        # As many results are alive as gpuc has in flight. They outlast a round, since freeing them
        # all would have malloc give back pages that the next round then faults in again.
        results: deque[Any] = deque(maxlen=min(jobs, len(self.sets)))
        return {"seconds": [self.time_round(jobs, results) for _ in range(rounds)]}

    def time_round(self, jobs: int, results: deque[Any]) -> float:
        turns = [self.sets[(self.turn + i) % self.set_count] for i in range(jobs)]
        self.turn += jobs
        start = time.perf_counter()
        for values in turns:
            results.append(self.job(*values))
        if self.stays:
            self.peer.wait(results[-1])
        return time.perf_counter() - start

    def unload(self) -> Message:
        if self.folder:
            self.folder.cleanup()
        self.sets, self.folder = [], None
        self.peer.trim()
        return {}


def claim_stdout() -> TextIO:
    """Libraries print. Only answers may reach the harness."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return answers


def serve(worker: object, requests: TextIO, answers: TextIO) -> None:
    for line in requests:
        request = json.loads(line)
        try:
            answer = getattr(worker, request.pop("do"))(**request)
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(Worker(sys.argv[1]), sys.stdin, claim_stdout())
