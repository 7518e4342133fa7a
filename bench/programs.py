"""The programs that are timed. Each is written once, in the text that gpuctl and Python share."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from arrays import TOLERANCE
from numpy.typing import NDArray

# Where the whole result would take NumPy too long, one row in this many is checked.
SAMPLING = 7


@dataclass(frozen=True)
class Input:
    """An array of uniformly random values, from `low` to just below `high`."""

    shape: tuple[int, ...]
    low: float = -1.0
    high: float = 1.0
    dtype: str = "float32"

    def draw(self, rng: np.random.Generator, count: int) -> NDArray[Any]:
        """Some of its elements, which have yet to be converted to its type."""
        if "complex" in self.dtype:
            part = replace(self, dtype="float64")
            return part.draw(rng, 2 * count).view(np.complex128)
        if "float" not in self.dtype:
            return rng.integers(int(self.low), int(self.high), count)
        values = rng.random(count, np.float64 if self.dtype == "float64" else np.float32)
        return values * (self.high - self.low) + self.low


@dataclass(frozen=True)
class Program:
    name: str
    text: str  # assignments, then the result
    inputs: Mapping[str, Input]
    tolerance: float = TOLERANCE
    sampled: str | None = None  # a cheaper text for result[::SAMPLING]
    label: str = ""  # what tells it from others of its name
    afresh: bool = False  # each job builds the graph again, as that is part of the work
    is_random: bool = False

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

SQUARED_DISTANCE = "sum((a - b) * (a - b))"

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
d = points[{rows}, None, :] - centres[None, :, :]
argmin(sum(d * d, axis=-1), axis=1)
"""

GRAVITY = """
d = bodies[None, :, :] - bodies[{rows}, None, :]
r2 = sum(d * d, axis=-1, keepdims=True) + 0.01
sum(d / (r2 * sqrt(r2)), axis=1)
"""

FEATURES = """
d = x - mean(x)
tanh(d / sqrt(mean(d * d) + 1e-5))
"""


# The first so many of the large programs do little but stream through memory.
STREAMING = 10


def options(count: int) -> dict[str, Input]:
    shape = (count,)
    return {
        "spot": Input(shape, 5, 30),
        "strike": Input(shape, 1, 100),
        "years": Input(shape, 0.25, 10),
    }


def pairwise(name: str, text: str, **inputs: Input) -> Program:
    return Program(name, text.format(rows=":"), inputs, sampled=text.format(rows=f"::{SAMPLING}"))


def large_programs(on_gpu: bool) -> list[Program]:
    """Programs that memory bandwidth limits. A CPU gets a sixteenth of the work."""
    side = 8192 if on_gpu else 2048
    n = side * side
    vector, square = Input((n,)), Input((side, side))

    def rows_of(length: int) -> dict[str, Input]:
        return {"x": Input((n // length, length), -4, 4)}

    return [
        Program("axpy", "2.5 * a + b", {"a": vector, "b": vector}),
        Program("squared-distance", SQUARED_DISTANCE, {"a": vector, "b": vector}),
        Program("softmax", SOFTMAX, rows_of(4096)),
        Program("softmax-long", SOFTMAX, rows_of(131072)),
        Program("softmax-short", SOFTMAX, rows_of(32)),
        Program("black-scholes", BLACK_SCHOLES, options(n)),
        Program("standardise-rows", STANDARDISE.format(axis=1), rows_of(4096)),
        Program("standardise-columns", STANDARDISE.format(axis=0), rows_of(64)),
        Program("transpose-add", "a.T + b", {"a": square, "b": square}),
        Program("stencil", STENCIL, {"x": square}),
        pairwise("nearest", NEAREST, points=Input((n // 64, 16)), centres=Input((64, 16))),
        pairwise("gravity", GRAVITY, bodies=Input((side, 3))),
        Program("cumulative-sum", "cumulative_sum(x)", {"x": Input((n,), 0, 1)}),
        Program("sort", "sort(x)", {"x": vector}),
    ]


def products(on_gpu: bool) -> list[Program]:
    """Matrix products. TF32 would not meet the tolerance of float32."""
    half, full = (8192, 4096) if on_gpu else (256, 1024)
    types = {
        "f16": ("float16", half, 4e-3),
        "bf16": ("bfloat16", half, 3e-2),
        "f32": ("float32", full, 1e-4),
        "f64": ("float64", full, 1e-12),
    }
    programs = []
    for label, (dtype, n, tolerance) in types.items():
        forms = {
            "plain": ("a", "b", (n, n)),
            "batched": ("a", "b", (16, n // 4, n // 4)),
            "transposed": ("a.T", "b.T", (n, n)),
            "strided": ("a[::2]", f"b[:, {n // 4}:{3 * n // 4}]", (n, n)),
        }
        for form, (a, b, shape) in forms.items():
            inputs = dict.fromkeys("ab", Input(shape, dtype=dtype))
            rows = f"[::{SAMPLING}]"
            sampled = f"{a}{rows}.copy() @ {b}{rows if form == 'batched' else ''}"
            programs.append(Program(f"{label}-{form}", f"{a} @ {b}", inputs, tolerance, sampled))
    return programs


def growing_programs(on_gpu: bool) -> list[Program]:
    """A few programs, light and heavy, each at sizes that rise fourfold."""

    def of_size(side: int) -> list[Program]:
        vector, square = Input((side * side,)), Input((side, side))
        return [
            Program("axpy", "2.5 * a + b", {"a": vector, "b": vector}),
            Program("squared-distance", SQUARED_DISTANCE, {"a": vector, "b": vector}),
            Program("features", FEATURES, {"x": vector}),
            Program("softmax", SOFTMAX, {"x": square}),
            Program("black-scholes", BLACK_SCHOLES, options(side * side)),
            Program("product", "a @ b", dict.fromkeys("ab", Input((side // 2, side // 2)))),
        ]

    by_size = [of_size(1 << power) for power in range(5, 12 if on_gpu else 9)]
    return [program for by_program in zip(*by_size, strict=True) for program in by_program]


# Each is also run with its longest axis cut to many lengths.
LONG = 1_000_000
STRETCHED_PROGRAMS = [
    Program("axpy", "2.5 * a + b", dict.fromkeys("ab", Input((LONG,)))),
    Program("squared-distance", SQUARED_DISTANCE, dict.fromkeys("ab", Input((LONG,)))),
    Program("softmax", SOFTMAX, {"x": Input((4, LONG // 4))}),
    Program("standardise-columns", STANDARDISE.format(axis=0), {"x": Input((LONG // 16, 16))}),
    Program("cumulative-sum", "cumulative_sum(x)", {"x": Input((LONG,), 0, 1)}),
]

SMALL_PROGRAM = Program("features", FEATURES, {"x": Input((4096,))})

WARM_UP_PROGRAM = Program("warm-up", "sum(x * x)", {"x": Input((64,))})

RECORDED_PROGRAM = Program("record", "x + x", {"x": Input((8,))})

STARTUP_PROGRAM = Program("first-result", "tanh(2.5 * x + 1.0)", {"x": Input((4,))})


def as_function(text: str, parameters: list[str], names: Mapping[str, Any]) -> Callable[..., Any]:
    """The program as a real Python function, which compilers can trace, over a peer's `names`."""
    *assignments, result = map(ast.unparse, ast.parse(text).body)
    lines = [f"def program({', '.join(parameters)}):", *assignments, f"return {result}"]
    scope = {"__name__": __name__, **names}
    exec("\n    ".join(lines), scope)
    function: Callable[..., Any] = scope["program"]
    return function
