"""Every function that computes or moves elements, as a program of one call."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import replace

from arrays import TOLERANCE
from programs import Input, Program

FULL = ("float32", "float64")
FLOATS = (*FULL, "float16")
INEXACT = (*FLOATS, "complex64")
WORDS = ("int32", "int64")
INTEGERS = (*WORDS, "uint8")
WIDE = (*FULL, "int32")
ORDERED = (*FLOATS, *INTEGERS)
NUMBERS = (*ORDERED, "bfloat16", "complex64", "complex128")
# One of each width, for what only moves them.
WIDTHS = ("float32", "float64", "float16", "uint8")
TOLERANCES = {"float16": 1e-2, "bfloat16": 3e-2}

# These wait for a size, so a graph of them cannot be run again.
SIZED_BY_DATA = ("bincount", "flatnonzero", "nonzero", "repeat(v", "unique", "[m]")


def applied(operands: str, functions: str) -> list[str]:
    return [f"{name}({operands})" for name in functions.split()]


def along_both(operands: str, functions: str) -> list[str]:
    return [text for axis in (1, 0) for text in applied(f"{operands}, axis={axis}", functions)]


def over_all(operands: str, functions: str) -> list[str]:
    return applied(operands, functions) + along_both(operands, functions)


# The names of operands are those of `operands`.
CALLS: list[tuple[tuple[str, ...], list[str]]] = [
    (NUMBERS, applied("a, b", "add subtract multiply equal not_equal")),
    (NUMBERS, [*applied("a", "abs negative sign square"), "where(m, a, b)"]),
    (ORDERED, applied("a, b", "less less_equal greater greater_equal maximum minimum")),
    (ORDERED, [*applied("a, p", "floor_divide fmod remainder"), "relu(a)", "clip(a, 0, 1)"]),
    (ORDERED, ["floor_divide(a, 7)", "remainder(a, 7)", "pow(p, q)", "pow(a, 2)"]),
    (INEXACT, applied("a", "acos asin asinh atan atanh cos cosh exp expm1 sin sinh tan tanh")),
    (INEXACT, applied("p", "log log10 log1p log2 reciprocal sqrt")),
    (INEXACT, [*applied("a", "angle isfinite isinf isnan round"), "acosh(g)", "divide(a, p)"]),
    (FLOATS, applied("a", "ceil erf floor gelu round_away sigmoid signbit trunc")),
    (FLOATS, applied("a, b", "atan2 copysign hypot logaddexp nextafter")),
    (FLOATS, ["ldexp(a, 3)", "logb(p)", "log_base(p, g)", "pow(p, 0.5)"]),
    (FULL, ["make_complex(a, b)"]),
    (("complex64", "complex128"), [*applied("a", "conj imag real"), "pow(p, q)", "divide(a, p)"]),
    (INTEGERS, [*applied("a, b", "bitwise_and bitwise_or bitwise_xor"), "bitwise_invert(a)"]),
    (INTEGERS, applied("a, p", "bitwise_left_shift bitwise_right_shift")),
    (("bool",), [*applied("a, b", "logical_and logical_or logical_xor"), "logical_not(a)"]),
    (("float32", "int32", "uint8"), ["float64(a)", "float16(a)", "int16(a)"]),
    (("float64", "float16", "bfloat16", "int64", "bool"), ["float32(a)"]),
    (("bool",), [*over_all("t", "all"), *over_all("f", "any"), *over_all("a", "count_nonzero")]),
    (ORDERED, over_all("a", "max min argmax argmin")),
    ((*FULL, *INTEGERS, "complex64"), over_all("p", "sum mean")),
    (FULL, [*over_all("a", "var std"), *along_both("u", "prod"), "count_nonzero(a)"]),
    (FULL, [*along_both("a", "softmax log_softmax logsumexp"), "layer_norm(a)"]),
    (("float16",), [*applied("p, axis=1", "sum mean softmax"), "layer_norm(a)"]),
    (WIDE, [*along_both("p", "cumulative_sum diff"), "cumulative_sum(v)"]),
    (FULL, along_both("u", "cumulative_prod")),
    (ORDERED, [*applied("v", "sort argsort"), *along_both("a", "sort argsort")]),
    (WIDE, ["top_k(a, 10)[0]", "top_k(v, 100)[0]", "isin(a, s)"]),
    (WIDE, ["searchsorted(sort(s), a)", "searchsorted(sort(v), w)"]),
    ((*WIDE, "int64"), ["unique_values(v)", "unique_counts(v)[1]", "unique_inverse(v)[1]"]),
    (WIDE, ["unique_all(v)[2]", "a[m]"]),
    (("bool",), ["flatnonzero(a)", "nonzero(a)[1]"]),
    (("float64",), ["bincount(h)", "bincount(h, v)", "repeat(v, c)"]),
    (WIDTHS, ["take(v, i)", "take(a, r, axis=0)", "take(a, k, axis=1)", "take_axes(a, [r, k])"]),
    (WIDTHS, ["take_along_axis(a, j, axis=1)"]),
    (WIDE, ["scatter_add(v, i, w)", "scatter_add(s, h, v)", "scatter_add(p, r, q)"]),
    (WIDE, ["add_along_axis(p, j, q)", "put(copy(v), i, astype(i, v.dtype))"]),
    (WIDE, ["put_along_axis(copy(a), j, astype(j, a.dtype), 1)"]),
    (WIDTHS, [*along_both("[a, b]", "concat"), "stack([a, b])", "stack([a, b], axis=2)"]),
    (WIDTHS, [*along_both("a, 5", "roll"), *along_both("a, 2", "repeat"), "tile(a, (2, 1))"]),
    (WIDTHS, [*applied("a", "tril triu"), "copy(a.T)", "copy(flip(a, 0))", "copy(flip(a, 1))"]),
    (WIDTHS, ["copy(a[1:-1, 1:-1])", "copy(a[::3, ::3])", "copy(broadcast_to(a[0], a.shape))"]),
    (WIDTHS, ["copy(permute_dims(reshape(a, (a.shape[0], -1, 3)), (2, 0, 1)))"]),
    (WIDTHS, ["copy(sliding_window_view(a, 3, 1))", "copy(meshgrid(a[0], b[:, 0])[1])"]),
    (WIDTHS, ["copy(dynamic_slice(a, [c[0], c[1]], [a.shape[0] - 2, a.shape[1] - 2]))"]),
    (FULL, [f"pad(a, ((2, 2), (3, 3)), '{mode}')" for mode in ("constant", "edge", "reflect")]),
    (FULL, ["pad(a, ((2, 2), (3, 3)), 'wrap')", "linspace(0, 1, len(v), dtype=v.dtype)"]),
    (WIDE, ["full(a.shape, 3, dtype=a.dtype)", "ones(a.shape, dtype=a.dtype)"]),
    (WIDE, ["arange(len(v), dtype=v.dtype)", "eye(len(a), dtype=a.dtype)"]),
    ((*FULL, "complex64"), ["matmul(p, q.T)", "matmul(p, q[0])", "matmul(q[:, 0], p)"]),
    ((*FULL, "complex64"), ["vecdot(p, q)", "tensordot(p, q, 2)"]),
    (FULL, ["matmul(reshape(p, (-1, 3, 4)), reshape(q, (-1, 4, 3)))"]),
]

DRAWS: list[tuple[tuple[str, ...], list[str]]] = [
    (FULL, applied("a.shape, dtype=a.dtype", "random standard_normal")),
    (FULL, [*applied("1, 2, a.shape, dtype=a.dtype", "uniform normal"), "categorical(a)"]),
    (WORDS, ["integers(0, 1000, a.shape, a.dtype)", "permutation(v)"]),
]


def operands(dtype: str, rows: int, columns: int) -> dict[str, Input]:
    """Integers of these names have ranges of their own."""
    matrix, size, few = (rows, columns), rows * columns, min(1000, columns)
    is_exact = dtype in INTEGERS
    narrow: dict[str, tuple[float, float]] = {"bool": (0, 2), "uint8": (0, 256)}
    signed = narrow.get(dtype, (-1e4, 1e4) if is_exact else (-0.99, 0.99))
    positive: tuple[float, float] = (1, 8) if is_exact else (0.1, 2)
    spread = narrow.get(dtype, (0, size if is_exact else 1))
    return (
        dict.fromkeys("ab", Input(matrix, *signed, dtype))
        | dict.fromkeys("pq", Input(matrix, *positive, dtype))
        | dict.fromkeys("vw", Input((size,), *spread, dtype))
        | {
            "s": Input((few,), *signed, dtype),
            "g": Input(matrix, 1.5, 5, dtype),
            "u": Input(matrix, 0.99, 1.01, dtype),
            "m": Input(matrix, 0, 2, "bool"),
            "t": Input(matrix, 1, 2, "bool"),
            "f": Input(matrix, 0, 1, "bool"),
            "c": Input((size,), 0, 3, "int64"),
            "h": Input((size,), 0, few, "int64"),
            "i": Input((size,), 0, size, "int64"),
            "j": Input(matrix, 0, columns, "int64"),
            "k": Input((columns,), 0, columns, "int64"),
            "r": Input((rows,), 0, rows, "int64"),
        }
    )


def function_of(call: str) -> str:
    """The outermost function that is not `copy`, if there is one."""
    calls = (each for each in ast.walk(ast.parse(call)) if isinstance(each, ast.Call))
    names = [ast.unparse(each.func) for each in calls] or ["mask"]
    return next((name for name in names if name != "copy"), "copy")


def program_of(call: str, dtype: str, shape: tuple[int, int]) -> Program:
    used = {each.id for each in ast.walk(ast.parse(call)) if isinstance(each, ast.Name)}
    inputs = {name: each for name, each in operands(dtype, *shape).items() if name in used}
    tolerance = TOLERANCES.get("float16" if "float16" in call else dtype, TOLERANCE)
    waits = any(name in call for name in SIZED_BY_DATA)
    return Program(function_of(call), call, inputs, tolerance, label=dtype, afresh=waits)


def over_views(program: Program) -> Iterator[Program]:
    """The same with each operand a view: of every other element, and of a transpose."""

    def viewed(label: str, view: str, shapes: Mapping[str, tuple[int, ...]]) -> Program:
        return replace(
            program,
            text="".join(f"{name} = {name}{view}\n" for name in shapes) + program.text,
            inputs={
                name: replace(each, shape=shapes.get(name, each.shape))
                for name, each in program.inputs.items()
            },
            label=f"{program.label}, {label}",
        )

    shapes = {name: each.shape for name, each in program.inputs.items()}
    yield viewed("stepped", "[..., ::2]", {x: (*s[:-1], 2 * s[-1]) for x, s in shapes.items()})
    if matrices := {name: shape[::-1] for name, shape in shapes.items() if len(shape) == 2}:
        yield viewed("transposed", ".T", matrices)


def operations(shape: tuple[int, int]) -> list[Program]:
    """The columns are a multiple of 12. A call that reads arrays is also tried on views."""
    programs = []
    for dtypes, calls in CALLS:
        for call in calls:
            typed = [program_of(call, dtype, shape) for dtype in dtypes]
            programs += [*typed, *over_views(typed[0])] if "dtype=" not in call else typed
    return programs + [
        replace(program_of(call, dtype, shape), is_random=True)
        for dtypes, calls in DRAWS
        for call in calls
        for dtype in dtypes
    ]
