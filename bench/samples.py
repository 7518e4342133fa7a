"""Random inputs, held where every process can read them, and the right results."""

import os
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from math import prod
from typing import Any

import arrays
import numpy as np
from numpy.typing import NDArray
from peers import NumPy
from programs import SAMPLING, Input, Program, as_function
from workloads import Workload

# Inputs that each process takes in turn.
INPUTS = 8
# Elements that one thread draws at a time.
BLOCK = 1 << 20
CORES = len(os.sched_getaffinity(0))


def in_blocks(size: int, action: Callable[[slice], None]) -> None:
    blocks = (slice(start, min(start + BLOCK, size)) for start in range(0, size, BLOCK))
    with ThreadPoolExecutor(CORES) as threads:
        list(threads.map(action, blocks))


def draw(wanted: Input, seed: str | None = None) -> arrays.Stored:
    """A file in memory, which lasts as long as this process."""
    _, path = arrays.file_in_memory()
    elements = np.memmap(path, arrays.dtype_named(wanted.dtype), "w+", shape=prod(wanted.shape))

    def fill(block: slice) -> None:
        rng = np.random.default_rng((zlib.crc32(seed.encode()), block.start) if seed else None)
        elements[block] = wanted.draw(rng, block.stop - block.start)

    in_blocks(elements.size, fill)
    return arrays.Stored(path=path, dtype=wanted.dtype, shape=list(wanted.shape))


@cache
def draw_shared(name: str, wanted: Input) -> arrays.Stored:
    """Programs share inputs of one name and description."""
    return draw(wanted)


def draw_inputs(program: Program) -> dict[str, arrays.Stored]:
    return {name: draw_shared(name, each) for name, each in program.inputs.items()}


def widened(stored: arrays.Stored) -> NDArray[Any]:
    """Its values, in double precision unless they are integers."""
    values = arrays.mapped(stored)
    if values.dtype.kind in "biu":
        return values
    wide = np.empty(values.size, np.promote_types(values.dtype, np.float64))
    in_blocks(wide.size, lambda block: np.copyto(wide[block], values.ravel()[block]))
    return wide.reshape(values.shape)


@dataclass
class Ranking:
    """The indices of a top_k. Rounding may break a near tie either way, so they are judged by the
    scores that they pick."""

    scores: NDArray[Any]
    best: NDArray[Any]

    def check(self, indices: NDArray[Any], tolerance: float) -> None:
        inside = ((indices >= 0) & (indices < self.scores.shape[-1])).all()
        if indices.shape != self.best.shape or not inside or not np.diff(np.sort(indices)).all():
            raise arrays.WrongResultError(f"{indices} are not the indices of a top_k")
        arrays.check(np.take_along_axis(self.scores, indices, -1), self.best, tolerance)


def reference_function(text: str, parameters: list[str]) -> Callable[..., Any]:
    """The program over all of NumPy's functions and some of gpuc's, in float64."""

    def top_k(x: Any, k: int) -> tuple[NDArray[Any], Ranking]:
        best = np.sort(np.partition(x, -k)[..., -k:])[..., ::-1]
        return best, Ranking(x, best)

    def rounding(dtype: str) -> Callable[[Any], Any]:
        return lambda x: x.astype(arrays.dtype_named(dtype)).astype(np.float64)

    names = NumPy().names | {
        "bfloat16": rounding("bfloat16"),
        "float16": rounding("float16"),
        "float32": rounding("float64"),
        "top_k": top_k,
    }
    return as_function(text, parameters, names)


class Problem:
    """A program, inputs for it, and the right result."""

    def __init__(self, program: Program, inputs: dict[str, arrays.Stored]) -> None:
        self.program, self.inputs = program, inputs
        self.input_bytes = sum(arrays.mapped(each).nbytes for each in inputs.values())
        reference = reference_function(program.sampled or program.text, list(inputs))
        self.expected = np.asarray(reference(*map(widened, inputs.values())))

    def check(self, result: NDArray[Any]) -> None:
        if self.program.is_random:
            return arrays.check_distribution(result, self.expected)
        rows = result[::SAMPLING] if self.program.sampled else result
        arrays.check(rows, self.expected, self.program.tolerance)


@contextmanager
def posing(programs: list[Program]) -> Iterator[list[Future[Problem]]]:
    """Works them out during the block, whose end waits for them all."""
    with ThreadPoolExecutor(CORES) as threads:
        yield [threads.submit(Problem, each, draw_inputs(each)) for each in programs]


class Sample:
    """The data of one workload, which every contender is given."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.inputs = draw(replace(workload.x, shape=(INPUTS, *workload.x.shape)))
        drawn = {name: draw(each, seed=name) for name, each in workload.weights.items()}
        self.weights = {
            name: {"name": f"{workload.name}-{name}", "array": stored}
            for name, stored in drawn.items()
        }
        reference = reference_function(workload.reference or workload.text, ["x", *drawn])
        weights = list(map(widened, drawn.values()))
        results = (reference(x, *weights) for x in widened(self.inputs))
        self.expected = [each[-1] if isinstance(each, tuple) else each for each in results]

    def check(self, result: NDArray[Any], turn: int) -> None:
        """`turn` counts through the inputs, round and round."""
        expected = self.expected[turn % INPUTS]
        if isinstance(expected, Ranking):
            expected.check(result, self.workload.tolerance)
        else:
            arrays.check(result, np.asarray(expected), self.workload.tolerance)
