"""Sorting, searching and sets, against NumPy."""

import re

import numpy as np
import pytest
from gpuctl_driver import DTYPES
from math_checks import (
    affordable,
    assert_refused,
    check,
    items,
    results,
    whole_numbers,
    with_extremes,
)

INTEGERS = [name for name in DTYPES if "int" in name]


def descending_order(x, axis=-1):
    """Stable: equal elements stay in their order, which reversing an ascending sort would undo."""
    backwards = np.argsort(np.flip(x, axis), axis, stable=True)
    return np.flip(x.shape[axis] - 1 - backwards, axis)


def test_sorts(on_device, device):
    for dtype in affordable(device, DTYPES):
        x = with_extremes(dtype, 5, 23)
        best = descending_order(x)[:, :4]
        expected = {
            "argsort(x)": np.argsort(x, stable=True),
            "sort(x, axis=0)": np.sort(x, axis=0),
            "argsort(x, descending=True)": descending_order(x),
            **items("top_k(x, 4)", [np.take_along_axis(x, best, -1), best]),
        }
        check(on_device, expected, x=x)


def test_sorts_at_their_edges(gpuctl):
    x = whole_numbers("int16", 3, 4)
    expected = {
        "sort(x, axis=None, stable=False)": np.sort(x, axis=None),
        "sort(x, axis=0, descending=True)": np.sort(x, axis=0)[::-1],
        "sort(x[:, :0])": x[:, :0],
        "argsort(x[:0])": np.zeros((0, 4), np.int64),
        "sort([-nan, nan, -inf, inf, -1, 1])": np.array([-np.inf, -1, 1, np.inf, np.nan, np.nan]),
        "signbit(sort([0.0, -0.0, 0.0], descending=True))": np.array([False, True, False]),
        "float32(sort(bfloat16([3, nan, -2 ** 40, 0.5])))": np.float32([-(2**40), 0.5, 3, np.nan]),
        "top_k(x, 0)[0]": x[:, :0],
        "top_k(x, 3, axis=0, largest=False)[1]": np.argsort(x, axis=0, stable=True),
        "top_k([1, 5, 5, 5], 2)[1]": np.array([1, 2]),
    }
    check(gpuctl, expected, x=x)


def test_searchsorted(on_device, device):
    for dtype in affordable(device, DTYPES):
        x, v = with_extremes(dtype, 61), with_extremes(dtype, 4, 11, seed=1)
        order = np.argsort(x)
        expected = {
            "searchsorted(a, v)": np.searchsorted(x[order], v),
            "searchsorted(x, v, side='right', sorter=order)": np.searchsorted(x, v, "right", order),
        }
        check(on_device, expected, a=x[order], x=x, v=v, order=order)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_at_every_short_length(gpuctl, side):
    a, v = np.arange(300) // 2, np.arange(-1, 152)
    lengths = [*range(19), 127, 128, 129, 255, 256, 257]
    expected = {f"searchsorted(a[:{n}], v, '{side}')": a[:n].searchsorted(v, side) for n in lengths}
    check(gpuctl, expected, a=a, v=v)


def test_searchsorted_with_numbers_and_mixed_types(gpuctl):
    expected = {
        "searchsorted(uint8([0, 255]), 300)": 2,
        "searchsorted(uint8([0, 255]), -1)": 0,
        "searchsorted([1, 2, 3], 2.5)": 2,
        "searchsorted(float32([0.1]), 0.1, side='right')": 1,
        "searchsorted(big, [-1, 2 ** 60, 2 ** 60 + 1, 2 ** 60 + 2])": np.array([0, 0, 1, 2]),
        "searchsorted([1, 2], zeros((0, 3)))": np.zeros((0, 3), np.int64),
        "searchsorted([3, 1, 2], [2, 3], sorter=uint8([1, 2, 0]))": np.array([1, 2]),
    }
    check(gpuctl, expected, big=np.array([2**60, 2**60 + 1, 2**63], np.uint64))


def test_isin(on_device, device):
    for dtype in affordable(device, DTYPES):
        x, many = with_extremes(dtype, 6, 9), with_extremes(dtype, 8, 10, seed=1)
        many[(many == 1) | (many == -4)] = 0
        expected = {
            "isin(x, many)": (x[..., None] == many.ravel()).any(-1),
            "isin(x, many[0], invert=True)": (x[..., None] != many[0]).all(-1),
        }
        check(on_device, expected, x=x, many=many)


def test_isin_with_numbers_and_mixed_types(gpuctl):
    expected = {
        "isin([-1, 3, 259, 40], arange(40, dtype=uint8))": np.array([False, True, False, False]),
        "isin([2.5, 3, nan, inf], arange(40))": np.array([False, True, False, False]),
        "isin([-1, 2 ** 60, 2 ** 60 + 1], big)": np.array([False, True, False]),
        "isin(300, uint8([44]))": False,
        "isin(float32([0.1, 1]), 0.1)": np.array([True, False]),
        "isin([1, 2], zeros(0))": np.array([False, False]),
        "isin(zeros((0, 2)), arange(40))": np.zeros((0, 2), bool),
    }
    check(gpuctl, expected, big=np.array([2**60, 2**64 - 1] * 20, np.uint64))


def test_nonzero(on_device, device):
    for dtype in affordable(device, DTYPES):
        x = with_extremes(dtype, 3, 5, 7)
        check(on_device, items("nonzero(x)", np.nonzero(x)), x=x)


def unique_all(x):
    """NumPy's, from a stable sort, which fixes the order of the NaNs."""
    return np.unique(x, return_index=True, return_inverse=True, return_counts=True, equal_nan=False)


def test_unique(on_device, device):
    for dtype in affordable(device, DTYPES):
        x = with_extremes(dtype, 9, 8)
        check(on_device, items("unique_all(x)", unique_all(x)), x=x)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (1,), (70_001,)])
def test_data_dependent_sizes_of_any_shape(gpuctl, shape):
    x = whole_numbers("int32", *shape, limit=500)
    values, _, inverse, counts = unique_all(x)
    expected = {
        "unique_values(x)": values,
        **items("unique_counts(x)", [values, counts]),
        **items("unique_inverse(x)", [values, inverse]),
        "flatnonzero(x)": np.flatnonzero(x),
        "flatnonzero(x * 0)": np.zeros(0, np.int64),
    }
    check(gpuctl, expected, x=x)


def test_the_work_that_finds_a_size_is_not_repeated(gpuctl):
    plan = gpuctl.text("explain", "unique_values(sin(x))", *gpuctl.save(x=np.arange(99.0)))
    assert "sort" not in plan
    assert not re.search(r"\bsin\b", plan)


def test_bincount(on_device, device):
    for dtype in affordable(device, ["bool", *INTEGERS], ["int32"]):
        x, w = abs(whole_numbers(dtype, 300, limit=9)), whole_numbers("float32", 300) / 4
        expected = {
            "bincount(x)": np.bincount(x.astype(int)),
            "bincount(x, w, minlength=20)": np.bincount(x.astype(int), w, minlength=20),
        }
        check(on_device, expected, x=x, w=w)


def test_bincount_at_its_edges(gpuctl):
    expected = {
        "bincount(arange(0))": np.zeros(0, np.int64),
        "bincount(arange(0), minlength=2)": np.zeros(2, np.int64),
        "bincount([2], minlength=1)": np.array([0, 0, 1]),
        "bincount([1, 1], int8([100, 100]))": np.array([0.0, 200]),
        "bincount([1, 1], complex64([1j, 2]))": np.array([0, 2 + 1j]),
    }
    check(gpuctl, expected)


def test_a_long_sort_and_search(on_device):
    x = np.random.default_rng(0).normal(size=100_003).astype(np.float32)
    ordered, places = results(on_device, ["sort(x)", "searchsorted(sort(x), x)"], x=x)
    np.testing.assert_array_equal(ordered, np.sort(x))
    np.testing.assert_array_equal(places, np.searchsorted(ordered, x))


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("sort(ones(()))", "out of range"),
        ("argsort(ones(2), axis=1)", "out of range"),
        ("top_k(ones((2, 3)), 4)", "axis 1 of shape [2,3] has no top 4"),
        ("top_k(ones(3), -1)", "has no top -1"),
        ("searchsorted(eye(2), 1)", "takes a vector, not shape [2,2]"),
        ("searchsorted([1, 2], 1, side='up')", "'left' or 'right'"),
        ("searchsorted([1, 2], 1, sorter=[0])", "the sorter must have shape [2], not [1]"),
        ("searchsorted([1, 2], 1, sorter=[0.0, 1.0])", "indices are integers"),
        ("searchsorted([1, 2], 1, sorter=[0, 2])", "out of range"),
        ("nonzero(ones(()))", "a 0-d array has no positions"),
        ("nonzero(take([1, 2], [5]))", "out of range"),
        ("unique_all(take([1, 2], [5]))", "out of range"),
        ("bincount([1, -1])", "negative"),
        ("bincount([1, -1].astype(uint64))", "too large"),
        ("bincount([1.0])", "not defined for float64"),
        ("bincount([[1]])", "takes a vector"),
        ("bincount([1, 2], [1])", "the weights must have shape [2], not [1]"),
        ("bincount([1], minlength=-1)", "minlength is negative"),
    ],
)
def test_refused(gpuctl, program, message):
    assert_refused(gpuctl, program, message)
