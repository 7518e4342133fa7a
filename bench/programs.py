"""The programs that are timed. Each is written once, in the text that gpuctl and Python share."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Input:
    """An array of uniformly random values."""

    shape: tuple[int, ...]
    low: float = -1.0
    high: float = 1.0
    dtype: str = "float32"  # samples.py converts to any other

    def draw(self, rng: np.random.Generator) -> NDArray[np.float32]:
        values = rng.random(self.shape, dtype=np.float32)
        values *= self.high - self.low
        values += self.low
        return values


@dataclass(frozen=True)
class Program:
    name: str
    text: str  # assignments, then the result
    inputs: Mapping[str, Input]

    @property
    def shapes(self) -> str:
        """The inputs' distinct shapes, as in "1048576x16, 64x16"."""
        shapes = ("x".join(map(str, each.shape)) for each in self.inputs.values())
        return ", ".join(dict.fromkeys(shapes))


BLACK_SCHOLES = """
spread = 0.3 * sqrt(years)
d1 = (log(spot / strike) + 0.065 * years) / spread
d2 = d1 - spread
n1 = 0.5 * (1.0 + erf(d1 * 0.7071067811865476))
n2 = 0.5 * (1.0 + erf(d2 * 0.7071067811865476))
spot * n1 - strike * exp(-0.02 * years) * n2
"""

SOFTMAX = """
e = exp(x - max(x, axis=-1, keepdims=True))
e / sum(e, axis=-1, keepdims=True)
"""

STANDARDISE = """
d = x - mean(x, axis={axis}, keepdims=True)
d / sqrt(mean(d * d, axis={axis}, keepdims=True) + 1e-5)
"""

STENCIL = "0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])"

NEAREST = """
d = points[:, None, :] - centres[None, :, :]
argmin(sum(d * d, axis=-1), axis=1)
"""

GRAVITY = """
d = bodies[None, :, :] - bodies[:, None, :]
r2 = sum(d * d, axis=-1, keepdims=True) + 0.01
sum(d / (r2 * sqrt(r2)), axis=1)
"""

FEATURES = """
d = x - mean(x)
tanh(d / sqrt(mean(d * d) + 1e-5))
"""


def large_programs(on_gpu: bool) -> list[Program]:
    """Programs that memory bandwidth limits. A CPU gets a sixteenth of the work."""
    side = 8192 if on_gpu else 2048
    n = side * side
    vector, square = Input((n,)), Input((side, side))

    def rows_of(length: int) -> dict[str, Input]:
        return {"x": Input((n // length, length), -4, 4)}

    options = {
        "spot": Input((n,), 5, 30),
        "strike": Input((n,), 1, 100),
        "years": Input((n,), 0.25, 10),
    }
    return [
        Program("axpy", "2.5 * a + b", {"a": vector, "b": vector}),
        Program("squared-distance", "sum((a - b) * (a - b))", {"a": vector, "b": vector}),
        Program("softmax", SOFTMAX, rows_of(4096)),
        Program("softmax-long", SOFTMAX, rows_of(131072)),
        Program("softmax-short", SOFTMAX, rows_of(32)),
        Program("black-scholes", BLACK_SCHOLES, options),
        Program("standardise-rows", STANDARDISE.format(axis=1), rows_of(4096)),
        Program("standardise-columns", STANDARDISE.format(axis=0), rows_of(64)),
        Program("transpose-add", "a.T + b", {"a": square, "b": square}),
        Program("stencil", STENCIL, {"x": square}),
        Program("nearest", NEAREST, {"points": Input((n // 64, 16)), "centres": Input((64, 16))}),
        Program("gravity", GRAVITY, {"bodies": Input((side, 3))}),
        Program("cumulative-sum", "cumulative_sum(x)", {"x": Input((n,), 0, 1)}),
        Program("sort", "sort(x)", {"x": vector}),
    ]


SMALL_PROGRAMS = [Program("features", FEATURES, {"x": Input((4096,))})]

STARTUP_PROGRAM = Program("first-result", "tanh(2.5 * x + 1.0)", {"x": Input((4,))})


def as_function(text: str, parameters: list[str], names: Mapping[str, Any]) -> Callable[..., Any]:
    """The program as a real Python function, which compilers can trace, over a peer's `names`."""
    *assignments, result = map(ast.unparse, ast.parse(text).body)
    lines = [f"def program({', '.join(parameters)}):", *assignments, f"return {result}"]
    scope = {"__name__": __name__, **names}
    exec("\n    ".join(lines), scope)
    function: Callable[..., Any] = scope["program"]
    return function
