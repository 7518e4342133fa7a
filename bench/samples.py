"""Random data for a workload, held where every process can read it, and the right results."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import arrays
import numpy as np
from numpy.typing import NDArray
from peers import NumPy
from programs import Input, as_function
from workloads import Workload

# Inputs that each process takes in turn.
INPUTS = 8
# Elements that one thread draws at a time.
BLOCK = 1 << 20


def draw(wanted: Input) -> tuple[arrays.Stored, NDArray[np.float64]]:
    """A file in memory, which lasts as long as this process, and the same values in float64."""
    size = prod(wanted.shape)
    path = f"/proc/{os.getpid()}/fd/{os.memfd_create('gpuc-bench')}"
    elements = np.memmap(path, arrays.CARRIERS.get(wanted.dtype, wanted.dtype), "w+", shape=size)
    exact = np.empty(size)

    def fill(start: int) -> None:
        block = slice(start, start + BLOCK)
        values = replace(wanted, shape=exact[block].shape).draw(np.random.default_rng())
        if wanted.dtype == "bfloat16":  # the upper half of a float32
            bits = values.view(np.int32)
            bits &= -1 << 16
            elements[block], exact[block] = bits >> 16, values
        else:
            elements[block] = values
            exact[block] = elements[block]

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        list(threads.map(fill, range(0, size, BLOCK)))
    stored = arrays.Stored(path=path, dtype=wanted.dtype, shape=list(wanted.shape))
    return stored, exact.reshape(wanted.shape)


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

    def softmax(x: Any, axis: int = -1) -> Any:
        e = np.exp(x - x.max(axis, keepdims=True))
        return e / e.sum(axis, keepdims=True)

    def layer_norm(x: Any) -> Any:
        return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    names = {name: value for name, value in vars(np).items() if not name.startswith("_")}
    names |= NumPy().names | {
        "float16": lambda x: x.astype(np.float16).astype(np.float64),
        "float32": lambda x: x.astype(np.float64),
        "gelu": lambda x: x * (1 + NumPy.erf(x / 2**0.5)) / 2,
        "layer_norm": layer_norm,
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "softmax": softmax,
        "top_k": top_k,
    }
    return as_function(text, parameters, names)


class Sample:
    """The data of one workload, which every contender is given."""

    def __init__(self, workload: Workload) -> None:
        def draw_for_reference(wanted: Input) -> tuple[arrays.Stored, NDArray[Any]]:
            stored, exact = draw(wanted)
            return stored, exact if "float" in wanted.dtype else exact.astype(wanted.dtype)

        self.workload = workload
        self.inputs, xs = draw_for_reference(replace(workload.x, shape=(INPUTS, *workload.x.shape)))
        drawn = {name: draw_for_reference(each) for name, each in workload.weights.items()}
        self.weights = {
            name: {"name": f"{workload.name}-{name}", "array": stored}
            for name, (stored, _) in drawn.items()
        }
        reference = reference_function(workload.reference or workload.text, ["x", *drawn])
        results = (reference(x, *(exact for _, exact in drawn.values())) for x in xs)
        self.expected = [each[-1] if isinstance(each, tuple) else each for each in results]

    def check(self, result: NDArray[Any], turn: int) -> None:
        """`turn` counts through the inputs, round and round."""
        expected = self.expected[turn % INPUTS]
        if isinstance(expected, Ranking):
            expected.check(result, self.workload.tolerance)
        else:
            arrays.check(result, np.asarray(expected), self.workload.tolerance)
