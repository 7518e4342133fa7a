"""Making, rearranging and joining arrays. numpy_programs.arrays_of has the arrays."""

import ctypes

import numpy as np
import pytest
from gpuctl_driver import BIN, DTYPES, FAILED, assert_same
from numpy_programs import arrays_of, assert_agrees, check_on_device, lines, numpy_results

CREATION = """
    asarray(m), asarray(s, dtype=complex128), array([v, v]), copy(z)
    zeros((2, 3), dtype=m.dtype), ones(0, dtype=m.dtype), empty([], dtype=m.dtype)
    zeros_like(x), ones_like(s), empty_like(z), ones_like(v, dtype=int8)
    full((2, 2), s), full_like(m, 3), full_like(m, v[:5])
    arange(5), arange(7, -3, -4), arange(0, 1, 0.25), arange(3, 3), arange(4, dtype=float32)
    linspace(0, 5, 10, endpoint=False), linspace(1, 2, 5), linspace(1, 2, 1), linspace(0, 1, 0)
    linspace(1j, 4, 5), linspace(-3, 3, 5, dtype=int32)
    eye(3, dtype=m.dtype), eye(2, 4, k=1), eye(3, 2, k=-5), eye(0)
    tril(m), triu(m)
    tril(x, k=-1), triu(x, k=2), tril(z), triu(m, k=-9)
    meshgrid(v, m[0])
    meshgrid(v, m[0], x[:, 0, 0], indexing='ij')
    meshgrid(v, m[0], z[0, :, 0])
    meshgrid(v)
"""

REARRANGING = """
    broadcast_arrays(m[:, :1], x[:, :1], s)
    broadcast_arrays(z, v[:3])
    moveaxis(x, 0, -1), moveaxis(x, (0, 1), (-1, 0)), moveaxis(z, [2], [1]), moveaxis(s, (), ())
    expand_dims(m, (0, -1)), squeeze(x[:1, :, :1]), flip(x, (0, 2)), ravel(s)
    diagonal(m), diagonal(m, 2), diagonal(m, -1), diagonal(m, 9), diagonal(m, -4)
    diagonal(x), diagonal(x, 1, 2, 0), diagonal(x, -1, axis1=-1, axis2=1), diagonal(z)
    diagonal(m[::-1, ::2].T)
    sliding_window_view(v, 3), sliding_window_view(v, 7), sliding_window_view(v, 0)
    sliding_window_view(m, (2, 3))
    sliding_window_view(x, (2, 2), axis=(-1, -1))[:, ::2]
    sliding_window_view(z, 2, axis=0)
    dynamic_slice(v, i[0], 3), dynamic_slice(v, i[2], 3), dynamic_slice(v, -99, 2)
    dynamic_slice(m, i[:2], (2, 3)), dynamic_slice(m, (u[0, 0], 99), [4, 2])
    dynamic_slice(x, [1, i[1], -3], (2, 4, 2)), dynamic_slice(x, (0, 0, 0), (1, 0, 2))
    dynamic_slice(s, (), ()), dynamic_slice(v, 2**64 - 1, 2)
    roll(v, 2), roll(v, -9), roll(v, 0), roll(s, 1), roll(z, 1, axis=1)
    roll(x, 7), roll(x, 1, axis=-2)
    roll(x, (1, -2), axis=(0, 2)), roll(x, 1, axis=(0, 1)), roll(m, [1, 2], axis=(1, 1))
"""

PADDING = """
    pad(v, 2), pad(v, (0, 3), constant_values=1), pad(v, 0)
    pad(m, ((1, 2), (3, 0)), constant_values=s)
    pad(x, [[1, 0], [0, 0], [0, 2]]), pad(x, ((1,), (0,), (2,)))
    pad(z, 1, constant_values=1), pad(z, ((1, 1), (0, 0), (0, 2)), 'edge')
    pad(v, (3, 20), 'edge'), pad(m, 2, mode='edge')
    pad(v, 6, 'reflect'), pad(v, (7, 30), 'reflect'), pad(v[:1], 3, 'reflect')
    pad(x, ((2, 9), (0, 0), (4, 1)), 'reflect')
    pad(v, 7, 'wrap'), pad(v, (23, 8), 'wrap'), pad(v[:1], 2, 'wrap')
    pad(m, ((1, 4), (11, 0)), 'wrap'), pad(m, (2, 1), 'wrap')
    pad(pad(m.T[::-1], 1, 'reflect'), 2)[1::2, ::-1]
    sliding_window_view(pad(m, 1, 'edge'), (3, 3)).any(axis=(2, 3))
"""

JOINING = """
    concat([v, v[::-1], v[:0]]), concatenate((m, m[:, :2]), axis=-1)
    concat([x, x[:, :1]], axis=1), concat([z, x[:2, :, :3]], 1), concat([z, z])
    concat([m, s, v], axis=None), concat([v]), concat(x)
    concat([v, i, [0.5]]), concat([[1, 2], [3]])
    stack([m, m[::-1]]), stack((m, m, m), axis=-1), stack([s, s]), stack([z, z], 1)
    unstack(x, axis=1)
    unstack(v[:2])
    unstack(z)
    repeat(v, 3), repeat(m, 2, axis=0), repeat(x, 2, -1), repeat(s, 4), repeat(m, 0, 1)
    repeat(m.T, 2), repeat(z, 2, 2), repeat(m, 1)
    repeat(m, [2, 0, 0, 3], axis=0), repeat(m[:2, :2], u.ravel()), repeat(m, [2], axis=1)
    repeat(v[:3], [0, 0, 0]), repeat(v[:3], [0, 2, 0]), repeat(z, i[:0], axis=1), repeat(v, i[0])
    tile(v, 2), tile(m, (2, 3)), tile(x, (2, 1)), tile(v, [2, 1, 2])
    tile(s, (2,)), tile(m, (0, 2)), tile(z, 2), tile(m, ())
"""


@pytest.mark.parametrize("program", lines(CREATION + REARRANGING + PADDING + JOINING))
def test_agrees_with_numpy(on_device, device, program):
    check_on_device(on_device, device, program)


@pytest.mark.parametrize("dtype", [*DTYPES, "bfloat16"])
def test_every_type_is_moved_unchanged(on_device, dtype):
    program = f"m = {dtype}(m); m[1:, ::2] = m[0, :3]; concat([pad(m, 1)[i, 1:-1], tril(m)])"
    arrays = arrays_of("float32" if dtype == "bfloat16" else dtype)
    assert_agrees(on_device, program, arrays, program.split("; ", 1)[1])


def test_a_thousand_arrays_are_joined(gpuctl):
    x = np.arange(3000).reshape(1000, 3)
    assert_same(gpuctl.evaluate("stack(unstack(x), axis=1)", x=x), x.T)


def test_arrays_of_the_highest_rank(gpuctl):
    x = np.arange(6).reshape((2,) + (1,) * 14 + (3,))
    program = "tile(x, (2,) + x.shape[1:]), repeat(x, 2, 0), roll(x, 1, (0, -1)), x[[1], ..., [2]]"
    assert_agrees(gpuctl, program, {"x": x})


def test_promotion_questions(gpuctl):
    pairs = [(a, b) for a in DTYPES for b in DTYPES]
    answers = gpuctl.json("run", ", ".join(f"can_cast({a}, {b})" for a, b in pairs))
    assert answers == [np.can_cast(a, b) for a, b in pairs]
    program = ", ".join(f"isdtype(result_type({a}, {b}), {np.result_type(a, b)})" for a, b in pairs)
    assert all(gpuctl.json("run", program))
    program = "zeros(1, result_type(v, 1.5)), zeros(1, result_type(i, 2, int8, True))"
    assert_agrees(gpuctl, program, arrays_of("float16"))


def test_kinds_of_types(gpuctl):
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "numeric"]
    kinds += ["real floating", "complex floating", ("bool", "real floating")]
    program = ", ".join(f"isdtype({dtype}, {kind!r})" for dtype in DTYPES for kind in kinds)
    assert gpuctl.json("run", program) == numpy_results(program, {})


def test_shape_questions(gpuctl):
    assert gpuctl.json("run", "broadcast_shapes((3, 1), [2, 1, 4], 1)") == [2, 3, 4]
    assert gpuctl.json("run", "broadcast_shapes()") == []
    positions = ["(1, 2)", "(-2, -3)", "(2, 0)", "[0, -4]"]
    program = ", ".join(f"in_bounds(zeros((3, 2)).T, {position})" for position in positions)
    assert gpuctl.json("run", program) == [True, True, False, False]


class FloatInfo(ctypes.Structure):
    _fields_ = [("dtype", ctypes.c_int), ("bits", ctypes.c_int)]
    _fields_ += [(name, ctypes.c_double) for name in ("eps", "min", "max", "smallest_normal")]


class IntegerInfo(ctypes.Structure):
    _fields_ = (("bits", ctypes.c_int), ("min", ctypes.c_int64), ("max", ctypes.c_uint64))


def test_limits_of_types():
    """Programs cannot ask for these, so this calls the library."""
    library = ctypes.CDLL(str(BIN.parent / "lib" / "libgpuc.so"))
    library.gpuc_dtype_name.restype = ctypes.c_char_p
    for number in range(len(DTYPES) + 1):
        name, floats, integers = (
            library.gpuc_dtype_name(number).decode(),
            FloatInfo(),
            IntegerInfo(),
        )
        is_float = library.gpuc_finfo(number, ctypes.byref(floats)) == 0
        is_integer = library.gpuc_iinfo(number, ctypes.byref(integers)) == 0
        assert (is_float, is_integer) == ("float" in name or "complex" in name, "int" in name)
        if name == "bfloat16":
            assert (floats.bits, floats.eps, floats.max) == (16, 2**-7, 2.0**128 - 2.0**120)
        elif is_float:
            fields = ["bits", "eps", "min", "max", "smallest_normal"]
            assert all(getattr(floats, field) == getattr(np.finfo(name), field) for field in fields)
            assert library.gpuc_dtype_name(floats.dtype).decode() == np.finfo(name).dtype
        elif is_integer:
            limits = np.iinfo(name)
            assert (integers.bits, integers.min, integers.max) == (
                limits.bits,
                limits.min,
                limits.max,
            )


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("tril(v)", "shape [7] has fewer than two axes"),
        ("meshgrid(v, indexing='yx')", "must be 'xy' or 'ij', not 'yx'"),
        ("meshgrid(" + "v[:1], " * 17 + ")", "0 to 16 axes"),
        ("broadcast_arrays(m, v)", "[4,5] and [7] do not broadcast"),
        ("broadcast_shapes((2,), (3,))", "do not broadcast"),
        ("result_type()", "at least one"),
        ("isdtype(int8, 'whole')", "'whole'"),
        ("in_bounds(m, 1)", "as many indices as axes"),
        ("moveaxis(x, (0, 1), 2)", "a source and a destination"),
        ("moveaxis(x, (0, 1), (2, -1))", "named twice"),
        ("diagonal(v)", "fewer than two axes"),
        ("diagonal(m, 0, 1, -1)", "named twice"),
        ("sliding_window_view(v, 8)", "does not fit"),
        ("sliding_window_view(m, 2)", "as many lengths as axes"),
        ("dynamic_slice(m, 0, (1, 1))", "as many starts as axes"),
        ("dynamic_slice(m, (0, 0), 1)", "as many sizes as axes"),
        ("dynamic_slice(v, 0, 8)", "does not fit"),
        ("dynamic_slice(v, 0.5, 2)", "integers, not float64"),
        ("dynamic_slice(v, (i,), 2)", "not one integer"),
        ("roll(x, (1, 2), axis=0)", "as many shifts as axes"),
        ("roll(v, 1, axis=1)", "out of range"),
        ("pad(v, -1)", "cannot be padded"),
        ("pad(v, 2**63 - 1)", "cannot be padded"),
        ("pad(m, 2**40)", "overflows"),
        ("pad(m, (1, 2, 3))", "one or two widths"),
        ("pad(x, ((1, 1), (1, 1)))", "as many pairs of widths as axes"),
        ("pad(z, 1, 'wrap')", "axis 1 is empty"),
        ("pad(v, 1, 'mean')", "'constant', 'edge', 'reflect' or 'wrap'"),
        ("pad(v, 1, 'edge', 5)", "only with mode 'constant'"),
        ("pad(v, 1, constant_values=300)", "300 does not fit in int8"),
        ("concat([])", "at least one"),
        ("concat([m, v])", "do not join"),
        ("concat([s, s])", "out of range"),
        ("concat(s)", "a sequence of arrays"),
        ("stack([m, m.T])", "array 1 has shape [5,4]"),
        ("stack([v, v], axis=2)", "out of range"),
        ("unstack(s)", "out of range"),
        ("unstack(zeros(2**40))", "at most"),
        ("repeat(v, -1)", "cannot repeat -1 times"),
        ("repeat(v, 2**62)", "overflows"),
        ("repeat(m, i, axis=0)", "negative"),
        ("repeat(m, [2**62] * ones(4, int), axis=0)", "overflows"),
        ("repeat(v, [1, 2])", "does not broadcast"),
        ("repeat(v, 1.5)", "counts are integers"),
        ("tile(v, (-1, 2))", "cannot repeat -1 times"),
    ],
)
def test_mistakes(gpuctl, program, cause):
    assert cause in gpuctl.error(FAILED, "run", program, *gpuctl.save(**arrays_of("int8")))
