"""The distributions, against SciPy's. The seeds are fixed, so no test fails by chance."""

import numpy as np
import pytest
from gpuctl_driver import DTYPES, assert_same
from math_checks import FLOATS, affordable, assert_refused, results
from scipy import special, stats

N = 50_000
UNLIKELY = 1e-4  # a p-value


def draw(gpuctl, *expressions, seed=1, **arrays):
    return results(gpuctl, expressions, "--seed", str(seed), **arrays)


def assert_follows(samples, distribution):
    assert stats.kstest(samples.astype(float).ravel(), distribution.cdf).pvalue > UNLIKELY


def assert_unrelated(a, b):
    assert stats.pearsonr(a.astype(float), b.astype(float)).pvalue > UNLIKELY


def assert_even(labels, count):
    counts = np.unique_counts(labels).counts
    assert len(counts) == count
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_floats(on_device, device):
    for dtype in affordable(device, FLOATS):
        calls = ["random(", "uniform(-3, 5, ", "standard_normal(", "normal(2, 3, "]
        unit, ranged, standard, moved = draw(on_device, *(f"{f}{N}, {dtype})" for f in calls))
        assert unit.dtype == ranged.dtype == standard.dtype == moved.dtype == dtype
        assert unit.min() >= 0 and unit.max() < 1
        assert ranged.min() >= -3 and ranged.max() < 5
        assert_follows(unit, stats.uniform())
        assert_follows(ranged, stats.uniform(-3, 8))
        assert_follows(standard, stats.norm())
        assert_follows(moved, stats.norm(2, 3))
        assert_unrelated(unit, ranged)
        assert_unrelated(standard[1:], standard[:-1])


def test_the_tails_of_the_normal(gpuctl):
    size = 4_000_000
    (beyond,) = draw(gpuctl, f"sum(abs(standard_normal({size}, float32)) > 4)")
    assert stats.binomtest(int(beyond), size, 2 * stats.norm.sf(4)).pvalue > UNLIKELY


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex_normal(gpuctl, dtype):
    (z,) = draw(gpuctl, f"standard_normal({N}, {dtype})")
    assert z.dtype == dtype
    for part in (z.real, z.imag):
        assert_follows(part, stats.norm(0, np.sqrt(0.5)))
    assert_unrelated(z.real**2, z.imag**2)


def test_uniform_over_the_widest_and_the_narrowest_range(gpuctl):
    widest, point = draw(gpuctl, f"uniform(-3e38, 3e38, {N}, float32)", "uniform(0.1, 0.1, 50)")
    assert_follows(widest, stats.uniform(-3e38, 6e38))
    assert_same(point, np.full(50, 0.1))


@pytest.mark.parametrize("dtype", [name for name in DTYPES if "int" in name])
def test_integers_fill_their_type(gpuctl, dtype):
    limits = np.iinfo(dtype)
    whole, dice = draw(
        gpuctl,
        f"integers(low, high, {N}, {dtype}, endpoint=True)",
        f"integers(1, 7, {N}, {dtype})",
        low=np.array(limits.min, dtype),
        high=np.array(limits.max, dtype),
    )
    assert whole.dtype == dice.dtype == dtype
    assert_even(whole >> (limits.bits - 6), 64)
    assert_even(whole & 63, 64)
    assert_even(dice, 6)
    assert (dice.min(), dice.max()) == (1, 6)


def test_integers_are_even_where_64_bits_would_not_be(gpuctl):
    """Reducing or scaling one word would give a third of this range twice its share."""
    (x,) = draw(gpuctl, f"integers(-3 * 2 ** 61, 3 * 2 ** 61, {N})")
    assert_even(x >> 61, 6)
    assert_even(x % 3, 3)


def test_bounds_and_sizes(gpuctl):
    coins, octets, rows, floats, empty_range, scalar, empty = draw(
        gpuctl,
        f"integers(2, size={N}, dtype=bool)",
        f"integers(256, size={N}, dtype=uint8)",
        "integers([[-9], [100]], [[-7], [102]], size=(2, 500))",
        "uniform([0, 10], [[1e-3, 11], [0, 10]])",
        "integers([5, 5], [5, 2])",
        "random()",
        "standard_normal((0, 3))",
    )
    assert_even(coins, 2)
    assert_even(octets, 256)
    assert [set(row) for row in rows] == [{-9, -8}, {100, 101}]
    assert_same(np.floor(floats), np.array([[0.0, 10], [0, 10]]))
    assert_same(empty_range, np.array([5, 5]))
    assert (scalar.shape, scalar.dtype, empty.shape) == ((), np.float64, (0, 3))


def test_categorical(on_device, device):
    for dtype in affordable(device, FLOATS):
        logits = np.array([0, 1, -np.inf, -2, 2.5], dtype)
        (picks,) = draw(on_device, f"categorical(broadcast_to(logits, ({N}, 5)))", logits=logits)
        counts, possible = np.bincount(picks, minlength=5), np.isfinite(logits)
        assert (picks.dtype, picks.shape, counts[2]) == (np.int64, (N,), 0)
        expected = N * special.softmax(logits[possible].astype(float))
        assert stats.chisquare(counts[possible], expected).pvalue > UNLIKELY


def test_categorical_with_extreme_logits(gpuctl):
    huge, whole, certain = draw(
        gpuctl,
        f"categorical(full((3, {N}), 1e30, float32), axis=0)",
        f"categorical(ones(({N}, 4), int8))",
        "categorical([[0, inf, 9], [-inf, -inf, -1e300]])",
    )
    assert_even(huge, 3)
    assert_even(whole, 4)
    assert_same(certain, np.array([1, 2]))


def test_permutation(on_device):
    x = np.arange(12, dtype=np.float32).reshape(2, 6)
    order, columns = draw(on_device, "permutation(5000)", "permutation(x, axis=1)", x=x)
    assert_same(np.sort(order), np.arange(5000))
    assert_unrelated(order, np.arange(5000))
    assert_same(np.sort(columns), x)
    assert_same(columns[1], columns[0] + 6)


def test_every_order_is_as_likely(gpuctl):
    *orders, nothing = draw(gpuctl, *["permutation(3)"] * 240, "permutation(0)")
    assert_even(np.array(orders) @ [9, 3, 1], 6)
    assert nothing.shape == (0,)


def test_a_seed_gives_the_same_bits_on_every_device(on_device, gpuctl):
    calls = ["random(999)", "uniform(-1, 7, 999, float16)", "uniform(0.1, 0.7, 999, float32)"]
    calls += ["integers(-5, 2 ** 62, 999)", "permutation(5000)"]
    for there, here in zip(draw(on_device, *calls), draw(gpuctl, *calls), strict=True):
        assert_same(there, here)


def test_other_seeds_give_other_samples(gpuctl):
    call = f"random({N})"
    assert_unrelated(*draw(gpuctl, call, seed=1), *draw(gpuctl, call, seed=2))
    assert (gpuctl.evaluate(call) != gpuctl.evaluate(call)).all()


def test_sampling_fuses_and_a_new_seed_changes_no_kernel(on_device):
    program = "2 * standard_normal(1000, float32)"
    plans = [on_device.json("explain", program, "--seed", seed) for seed in "12"]
    assert len(plans[0]["steps"]) == 1
    assert plans[0]["steps"] == plans[1]["steps"]


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("random(3, int32)", "not defined for int32"),
        ("random(-1)", "negative length"),
        ("standard_normal(3, bool)", "not defined for bool"),
        ("normal([1, 2], size=3)", "do not broadcast"),
        ("uniform(2, 1)", "backwards"),
        ("uniform(0, inf)", "infinite"),
        ("uniform(0, 1j)", "a bound cannot be complex128"),
        ("uniform(zeros((2, 3)), 1, size=3)", "does not broadcast to [3]"),
        ("integers(0)", "the range is empty"),
        ("integers(0.5, 3)", "a bound cannot be float64"),
        ("integers(3, dtype=float32)", "not defined for float32"),
        ("integers(257, dtype=uint8)", "includes 256, which does not fit in uint8"),
        ("integers(-1, 2, dtype=uint64)", "includes -1"),
        ("integers(3, dtype=bool)", "does not fit in bool"),
        ("categorical(zeros((2, 0)))", "has no categories"),
        ("categorical([1j])", "not defined for complex128"),
        ("permutation(-1)", "negative length"),
        ("permutation([1, 2], axis=1)", "out of range"),
    ],
)
def test_refused(gpuctl, program, message):
    assert_refused(gpuctl, program, message)
