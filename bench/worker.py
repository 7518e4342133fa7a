"""worker.py PEER: one peer as a worker of the harness. driver.c is the same for gpuc.

A worker reads one JSON request a line and answers each with a line, which has "error" if the
request failed. Arrays are as in arrays.Stored.

    do       with                                     answer
    hello                                             version, or absent: why
    load     text, inputs (arrays by name), sets,     result (an array); from gpuc also device
             resident, result (a path)
    time     jobs, rounds                             seconds (one number a round)
    unload

`load` makes `sets` copies of the inputs and runs the program once. Each round of `time` issues
`jobs` jobs back to back, each on the next set, and waits for them all. With `resident`, inputs and
results stay on the device; without it each job starts and ends in host memory.
"""

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TextIO

import arrays
import numpy as np
from peers import CPU_PEERS, GPU_PEERS, NumPy

Message = dict[str, Any]


class Worker:
    peer: NumPy
    job: Callable[..., Any]
    stays: bool  # whether `job` takes and gives the peer's own arrays

    def __init__(self, name: str) -> None:
        self.name = name
        self.sets: list[list[Any]] = []
        self.turns = cycle(self.sets)

    def hello(self) -> Message:
        try:
            self.peer = (GPU_PEERS | CPU_PEERS)[self.name]()
        except ModuleNotFoundError as error:
            return {"absent": str(error)}
        # A compiler's first use is slow, and now is when every worker may be slow at once.
        first = self.peer.compile("sum(x * x)", ["x"])
        self.peer.to_host(first(self.peer.to_device(np.ones(64, np.float32))))
        return {"version": self.peer.version}

    def load(
        self, text: str, inputs: dict[str, arrays.Stored], sets: int, resident: bool, result: str
    ) -> Message:
        peer = self.peer
        program = peer.compile(text, list(inputs))

        def round_trip(*values: Any) -> Any:
            return peer.to_host(program(*map(peer.to_device, values)))

        values = [arrays.load(stored) for stored in inputs.values()]
        answer = arrays.store(round_trip(*values), Path(result))
        # A peer on the CPU has no trip to make.
        self.stays = resident or self.name in CPU_PEERS
        self.job = program if self.stays else round_trip
        copy = peer.to_device if self.stays else np.copy
        self.sets = [[copy(value) for value in values] for _ in range(sets)]
        self.turns = cycle(self.sets)
        return {"result": answer}

    def time(self, jobs: int, rounds: int) -> Message:
        # As many results are alive as gpuc has in flight. They outlast a round, since freeing them
        # all would have malloc give back pages that the next round then faults in again.
        results: deque[Any] = deque(maxlen=min(jobs, len(self.sets)))
        return {"seconds": [self.time_round(jobs, results) for _ in range(rounds)]}

    def time_round(self, jobs: int, results: deque[Any]) -> float:
        start = time.perf_counter()
        for values in islice(self.turns, jobs):
            results.append(self.job(*values))
        if self.stays:
            self.peer.wait(results[-1])
        return time.perf_counter() - start

    def unload(self) -> Message:
        self.sets = []
        self.turns = cycle(self.sets)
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
