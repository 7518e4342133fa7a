"""Totals, differences, products and statistics, against NumPy and SciPy."""

import numpy as np
import pytest
from gpuctl_driver import DTYPES
from math_checks import (
    FLOATS,
    REALS,
    affordable,
    assert_refused,
    check,
    whole_numbers,
    with_extremes,
)
from scipy import special

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def near(dtype):
    """A few roundings of a float32 or float64 computation, or one to float16."""
    return float(np.finfo(dtype).eps) * (1 if dtype == "float16" else 16)


def test_running_totals(on_device, device):
    for dtype in affordable(device, DTYPES):
        x, initial = whole_numbers(dtype, 5, 37, limit=2), {"include_initial": True}
        expected = {
            "cumulative_sum(x, axis=-1)": np.cumulative_sum(x, axis=-1),
            "cumulative_sum(x, 0, None, True)": np.cumulative_sum(x, axis=0, **initial),
            "cumulative_prod(x, 0, None, True)": np.cumulative_prod(
                x, axis=0, include_initial=True
            ),
        }
        check(on_device, expected, x=x)


@pytest.mark.parametrize("name", ["sum", "prod", "cumulative_sum", "cumulative_prod"])
def test_totals_in_a_stated_type(gpuctl, name):
    for x in (np.array([100, 3, 100, 2], np.int8), np.array([1.5, 2.5, 3.5], np.float32)):
        asked = ["bool", "int8", "uint16", "int64", "float32", "float64", "complex64"]
        total = getattr(np, name)
        check(gpuctl, {f"{name}(x, dtype={dtype})": total(x, dtype=dtype) for dtype in asked}, x=x)


def test_running_totals_of_odd_arrays(gpuctl):
    empty, x = np.zeros((2, 0), np.int8), np.array([1, np.inf, -np.inf, 2])
    expected = {
        "cumulative_sum(empty, axis=1)": np.zeros((2, 0), np.int64),
        "cumulative_prod(empty, axis=1, include_initial=True)": np.ones((2, 1), np.int64),
        "cumulative_sum(empty, axis=0, include_initial=True)": np.zeros((3, 0), np.int64),
        "cumulative_sum(x[0])": np.ones(1),
        "cumulative_sum(x)": np.cumulative_sum(x),
        "cumulative_prod(x)": np.cumulative_prod(x),
        "cumulative_sum(ones(3000, float16))[-1]": np.float16(3000),
    }
    check(gpuctl, expected, empty=empty, x=x)


def test_diff_and_count_nonzero(on_device, device):
    for dtype in affordable(device, DTYPES):
        x = with_extremes(dtype, 6, 9)
        expected = {
            "diff(x)": np.diff(x),
            "diff(x, n=3, axis=0, prepend=x[:2], append=x[0, 0])": np.diff(x, 3, 0, x[:2], x[0, 0]),
            "count_nonzero(x, axis=1, keepdims=True)": np.count_nonzero(x, axis=1, keepdims=True),
        }
        check(on_device, expected, x=x)


def test_diff_at_its_edges(gpuctl):
    x = np.array([3, 1, 4], np.uint8)
    expected = {
        "diff(x, n=0)": x,
        "diff(x, n=0, append=x)": np.tile(x, 2),
        "diff(x, n=3)": x[:0],
        "diff(x, n=2 ** 62)": x[:0],
        "diff(x[:0])": x[:0],
        "diff(x, prepend=0)": np.array([3, 254, 3], np.uint8),
        "diff(x, append=0.5)": np.array([-2, 3, -3.5]),
        "count_nonzero(x[:0])": np.int64(0),
        "count_nonzero(x[0])": np.int64(1),
    }
    check(gpuctl, expected, x=x)


def test_contractions(on_device, device):
    for dtype in affordable(device, DTYPES):
        a, b = whole_numbers(dtype, 2, 3, 4), whole_numbers(dtype, 3, 4, 3)
        expected = {
            "tensordot(a, b)": np.tensordot(a, b),
            "tensordot(a, b, axes=((-1, 1), (1, 2)))": np.tensordot(a, b, ((-1, 1), (1, 2))),
            "vecdot(a[:, None], b[..., 0])": np.vecdot(a[:, None], b[..., 0]),
            "vecdot(a, b[..., 1], axis=-2)": np.vecdot(a, b[..., 1], axis=-2),
        }
        check(on_device, expected, a=a, b=b)


def test_contractions_at_their_edges(gpuctl):
    a, b = whole_numbers("int8", 2, 3), whole_numbers("float32", 3, 2)
    expected = {
        "tensordot(a, b, axes=0)": np.tensordot(a, b, 0),
        "tensordot(a, b, axes=1)": a @ b,
        "tensordot(a, b, axes=(0, 1))": np.tensordot(a, b, (0, 1)),
        "tensordot(a, b.T)": np.tensordot(a, b.T),
        "tensordot(a[0, 0], b[0, 0], axes=0)": a[0, 0] * b[0, 0],
        "tensordot(a[:, :0], b[:0], axes=1)": np.zeros((2, 2), np.float32),
        "tensordot(a[:0], b, axes=1)": np.zeros((0, 2), np.float32),
        "vecdot(a[:, :0], b[:0, 0])": np.zeros(2, np.float32),
        "vecdot(b, a[0], axis=0)": np.vecdot(b, a[0], axis=0),
        "vecdot(float16([300, 300]), float16([300, -300]))": np.float16(0),
    }
    check(gpuctl, expected, a=a, b=b)


def test_clip(on_device, device):
    for dtype in affordable(device, REALS):
        x, low = with_extremes(dtype, 4, 9), with_extremes(dtype, 9, seed=1)
        expected = {
            "clip(x)": x,
            "clip(x, low)": np.maximum(x, low),
            "clip(x, max=low)": np.minimum(x, low),
            "clip(x, 1, 3)": np.clip(x, 1, 3),
        }
        check(on_device, expected, x=x, low=low)


def test_clip_ignores_a_slack_bound_that_does_not_fit(gpuctl):
    x = np.array([0, 7, 255], np.uint8)
    check(gpuctl, {"clip(x, -5, 300)": x, "clip(x, 0.5, 300)": np.clip(x, 0.5, 300)}, x=x)


def test_logarithm_to_any_base(on_device, device):
    for dtype in affordable(device, FLOATS):
        x = np.array([0, -1, 1, 0.3, 7, 1000, np.inf, np.nan], dtype)
        base = np.array([[0.5], [3], [10]], dtype)
        wide = np.log(x.astype(float))
        expected = {
            "log_base(x, base)": (wide / np.log(base.astype(float))).astype(dtype),
            "log_base(x, 7)": (wide / np.log(7)).astype(dtype),
        }
        check(on_device, expected, near(dtype), x=x, base=base)


def test_logarithm_of_other_kinds(gpuctl):
    check(gpuctl, {"log_base(uint8([1, 8, 64]), 8)": np.array([0.0, 1, 2])})
    z = np.array([-1, 2 + 3j], np.complex64)
    check(gpuctl, {"log_base(z, 5)": np.log(z) / float(np.log(5))}, near("float32"), z=z)


def normalised(x, axis, eps):
    wide = x.astype(float)
    return (wide - wide.mean(axis, keepdims=True)) / np.sqrt(wide.var(axis, keepdims=True) + eps)


def test_layer_norm(on_device, device):
    for dtype in affordable(device, FLOATS):
        rng = np.random.default_rng(0)
        x, w, b = (rng.normal(size=shape).astype(dtype) for shape in [(3, 4, 50), 50, 50])
        expected = {
            "layer_norm(x, w, b)": (normalised(x, -1, 1e-5) * w + b).astype(dtype),
            "layer_norm(x, axis=(0, 2), eps=0.5)": normalised(x, (0, 2), 0.5).astype(dtype),
        }
        check(on_device, expected, near(dtype), x=x, w=w, b=b)


def test_layer_norm_at_its_edges(gpuctl):
    expected = {
        "layer_norm(int8([1, 3]), eps=0)": np.array([-1.0, 1]),
        "layer_norm(int8([1, 3]), float32([2, 2]), eps=0)": np.array([-2.0, 2]),
        "layer_norm(float16([-600, 600]), bias=0.5, eps=0)": np.array([-0.5, 1.5], np.float16),
        "layer_norm(float16([1, 3]), float32([2, 3]), eps=0)": np.array([-2, 3], np.float32),
        "layer_norm(full(4, 1e30, float32))": np.zeros(4, np.float32),
        "layer_norm(zeros((2, 0)))": np.zeros((2, 0)),
    }
    check(gpuctl, expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_statistics(gpuctl, dtype):
    x = whole_numbers(dtype, 3, 4, 5)
    wide = x.astype(np.result_type(x, float))
    result = np.dtype(dtype if x.dtype.kind in "fc" else float)
    real = np.finfo(result).dtype
    expected = {
        "mean(x, axis=(0, -1))": wide.mean((0, -1)).astype(result),
        "var(x, axis=1, correction=1.5)": wide.var(1, ddof=1.5).astype(real),
        "std(x, ddof=1, keepdims=True)": wide.std(ddof=1, keepdims=True).astype(real),
    }
    if dtype in REALS:
        expected |= {
            "softmax(x)": special.softmax(wide, -1).astype(real),
            "log_softmax(x, axis=0)": special.log_softmax(wide, 0).astype(real),
            "logsumexp(x, axis=1)": special.logsumexp(wide, 1).astype(real),
        }
    check(gpuctl, expected, near(real), x=x)


def test_special_cases_of_statistics(gpuctl):
    expected = {
        "mean(zeros(0))": np.nan,
        "mean(zeros(0, complex128)).imag": np.nan,
        "mean(z).real": np.inf,
        "mean(z).imag": 2.0,
        "var(z[1:], correction=1)": np.nan,
        "std([1.0, 2.0], correction=3)": np.nan,
        "var([1, nan])": np.nan,
        "logsumexp([-inf, -inf])": -np.inf,
        "logsumexp(zeros(0))": -np.inf,
        "softmax([-inf, 1000])": np.array([0.0, 1]),
    }
    check(gpuctl, expected, z=np.array([complex(np.inf, 1), 3j]))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("cumulative_sum(ones((2, 3)))", "needs an axis for shape [2,3]"),
        ("cumulative_prod(ones(3), axis=1)", "axis 1 is out of range"),
        ("diff(ones(()))", "out of range"),
        ("diff(ones(3), n=-1)", "the order is negative"),
        ("diff(ones((2, 3)), prepend=ones((3, 1)))", "do not join"),
        ("diff(ones(3, uint8), prepend=-1)", "does not fit in uint8"),
        ("tensordot(ones((2, 3)), ones((3, 2)))", "lengths [2,3] and [3,2]"),
        ("tensordot(ones((2, 1)), ones((3, 2)), axes=1)", "lengths [1] and [3]"),
        ("tensordot(ones(2), ones(2), axes=2)", "out of range"),
        ("tensordot(ones(2), ones(2), axes=-1)", "cannot sum over -1 axes"),
        ("tensordot(ones(2), ones(2), axes=(0, 0, 0))", "an int or a pair"),
        ("tensordot(eye(2), eye(2), axes=((0, 0), (0, 1)))", "named twice"),
        ("x = ones((1, 1, 1, 1, 1, 1, 1, 1, 1)); tensordot(x, x, axes=0)", "16 axes"),
        ("vecdot(ones(1), ones(3))", "lengths [1] and [3]"),
        ("vecdot(ones((2, 3)), ones((4, 3)))", "do not broadcast"),
        ("clip(ones(2, uint8), 300)", "does not fit in uint8"),
        ("clip(ones(2, complex64), 0)", "not defined for complex64"),
        ("layer_norm(ones(2, complex64))", "not defined for complex64"),
        ("layer_norm(ones(2), ones(3))", "do not broadcast"),
    ],
)
def test_refused(gpuctl, program, message):
    assert_refused(gpuctl, program, message)
