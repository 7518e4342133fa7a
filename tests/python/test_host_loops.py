"""The edges of the host's own ways of dividing, searching, transposing and indexing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gpuc as xp

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def same(ours, theirs):
    assert_array_equal(np.asarray(ours), theirs, strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["floor_divide", "remainder", "fmod"])
def test_integers_divide_exactly_on_either_side_of_what_a_float_holds(rng, name, dtype):
    info = np.iinfo(dtype)
    for bits in (7, 8, 15, 16, 24, 31, 32, 51, 52, 53, 64):
        low, high = max(info.min, -(2**bits)), min(info.max, 2**bits - 1)
        edges = np.array([low, low + 1, high - 1, high, 0, 1, 2, 3, max(low, -1)], dtype)
        a = np.concatenate([edges, rng.integers(low, high, 120, dtype)])
        b = np.concatenate([edges, a >> rng.integers(0, min(bits, info.bits), a.size, dtype)])
        same(getattr(xp, name)(xp.asarray(a)[:, None], b), getattr(np, name)(a[:, None], b))
        same(getattr(xp, name)(xp.asarray(a), b[:, None]), getattr(np, name)(a, b[:, None]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_scaling_rounds_once_and_lengths_do_not_overflow(rng, dtype):
    info = np.finfo(dtype)
    least, span = info.minexp - info.nmant, info.maxexp - info.minexp + info.nmant
    a, b = np.ldexp(rng.uniform(-1, 1, (2, 50000)), rng.integers(least, info.maxexp, 50000))
    a, b, powers = a.astype(dtype), b.astype(dtype), rng.integers(-span - 9, span + 9, a.size)
    same(xp.ldexp(xp.asarray(a), powers.astype(dtype)), np.ldexp(a, powers))
    lengths = np.asarray(xp.hypot(xp.asarray(a), b))
    assert_allclose(lengths, np.hypot(a, b), 2 * info.eps, info.smallest_subnormal)


def test_every_float16_widens_and_every_tie_narrows_to_even():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    same(xp.asarray(halves).astype(xp.float32), singles := halves.astype(np.float32))
    ties = (singles[:-1] + singles[1:]) / 2
    near = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), [65520, 1e9]])
    near = near.astype(np.float32)
    same(xp.asarray(near).astype(xp.float16), near.astype(np.float16))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint16"])
@pytest.mark.parametrize("length", [127, 128, 129, 256, 257, 32767, 32768, 65536, 65537])
def test_sums_of_small_integers_do_not_wrap(dtype, length):
    extremes = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.repeat(np.array(extremes, dtype)[:, None], length, 1)
    same(xp.sum(xp.asarray(x), axis=1), x.sum(1))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "uint8", "int64", "bool"])
@pytest.mark.parametrize("length", [64, 333, 8191])
def test_the_first_extreme_or_nan_is_found(rng, dtype, length):
    x = rng.integers(-3, 4, (41, length)).astype(dtype)
    x[0], x[1, :-1] = 0, 0
    if "float" in dtype:
        x[2, length // 2 :], x[3, -1], x[4], x[0, 0] = np.nan, np.nan, -np.inf, -0.0
    for name in ("argmax", "argmin"):
        same(getattr(xp, name)(xp.asarray(x), axis=1), getattr(np, name)(x, 1))


@pytest.mark.parametrize("share", [0, 1e-5, 0.5, 1])
@pytest.mark.parametrize("length", [7, 2**16 + 1, 2**24 + 2**16 + 3])
def test_nonzero_positions_run_on_from_chunk_to_chunk(rng, share, length):
    mask = rng.random(length, np.float32) < share
    same(xp.flatnonzero(xp.asarray(mask)), np.flatnonzero(mask))


@pytest.mark.parametrize("columns", [513, 1500, 9000])
def test_lines_move_by_positions_on_two_axes(rng, columns):
    x = rng.integers(0, 256, (9, columns), np.uint8)
    ours = xp.asarray(x)
    same(xp.roll(ours, (4, -37), (0, 1)), np.roll(x, (4, -37), (0, 1)))
    for mode in ("constant", "edge", "reflect", "wrap"):
        same(xp.pad(ours, ((3, 2), (40, 70)), mode), np.pad(x, ((3, 2), (40, 70)), mode))
    same(xp.dynamic_slice(ours, [xp.asarray(2), xp.asarray(5)], [6, 500]), x[2:8, 5:505])


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(32, 256), (257, 301), (67, 2563), (33, 10243)])
def test_work_on_transposed_operands_lands_in_order(rng, dtype, shape):
    def formulas(lib, a, b):
        a, b = a.T, b.T
        yield from (a + b, a == b, a[::-1, 1:] * b[:, :1], a[::2] - b[0], lib.tril(a, 3))
        yield from (lib.roll(a, 5, 0), lib.roll(a, -7, 1), lib.concat([a, -b], axis=1))

    a, b = rng.integers(0, 9, (2, *shape)).astype(dtype)
    ours = formulas(xp, xp.asarray(a), xp.asarray(b))
    for own, expected in zip(ours, formulas(np, a, b), strict=True):
        same(own, expected)


def test_several_results_of_a_permuted_stack_land_in_order(rng):
    def formulas(lib, x):
        x = lib.permute_dims(x, (3, 0, 2, 1))
        return x + 1, x > 4, lib.astype(x, lib.float64)

    x = rng.integers(0, 9, (2, 131, 3, 2111), np.int16)
    ours = xp.compile(lambda x: formulas(xp, x))(x)
    for own, expected in zip(ours, formulas(np, x), strict=True):
        same(own, expected)


@pytest.mark.parametrize("shape", [(3, 5), (70, 9), (5, 300), (301, 2111)])
@pytest.mark.parametrize("choices", [(0, 1, 2, 128, 255), (2, 4, 128), (0,) * 999 + (64,)])
def test_any_byte_but_zero_is_true(rng, shape, choices):
    def formulas(lib, a, b):
        yield from (a & b, a | b, a ^ b, ~a, a == b, a != b, a < b, a >= b, a.T & b.T, a & b[0])
        yield from (a & b[:, :1], a == b[0, 0], lib.where(a, b, a), lib.where(a, 3, b))
        yield from (lib.maximum(a, b), lib.minimum(a, b), lib.abs(a), lib.concat([a, b]))
        for name in ("int8", "uint64", "float16", "float32", "float64", "complex64"):
            yield lib.astype(a, getattr(lib, name))
        for name in ("any", "all", "max", "min", "argmax", "argmin", "sum", "count_nonzero"):
            yield from (getattr(lib, name)(a, axis=axis) for axis in (None, 0, 1))

    given = rng.choice(np.array(choices, np.uint8), (2, *shape))
    ours = formulas(xp, *(xp.asarray(each.view(bool)) for each in given))
    for own, expected in zip(ours, formulas(np, *(given != 0)), strict=True):
        assert np.asarray(own).tobytes() == np.asarray(expected).tobytes()


@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float64", "complex128"])
@pytest.mark.parametrize("count", [47, 49, 20011])
def test_scatters_reach_places_that_lie_far_apart(rng, dtype, count):
    x = np.zeros(100003, dtype)
    positions = rng.integers(-len(x), len(x), count)
    values = rng.integers(0, 9, count).astype(dtype)
    put, added = xp.asarray(x, copy=True), xp.scatter_add(xp.asarray(x), positions, values)
    put[xp.asarray(positions)] = xp.asarray(values)
    np.add.at(x, positions, values)
    same(added, x)
    x[positions] = values
    same(put, x)
    positions[count // 2] = 2**62
    with pytest.raises(IndexError):
        np.asarray(xp.scatter_add(xp.asarray(x), positions, values))


@pytest.mark.parametrize("row", [-10, 9, 2**62, -(2**63)])
def test_a_line_that_is_out_of_range_is_noticed_after_others_that_are_not(rng, row):
    x = rng.random((9, 700), np.float32)
    rows, columns = np.array([0, 8, -1, row, 3]), np.arange(700)
    with pytest.raises(IndexError):
        np.asarray(xp.take_axes(xp.asarray(x), [rows, xp.arange(700)]))
    filled = xp.take_axes(xp.asarray(x), [rows, columns], mode="fill", fill_value=7)
    same(filled, np.where((rows == row)[:, None], np.float32(7), x[[0, 8, -1, 0, 3]]))


@pytest.mark.parametrize("shift", [-900, -1, 0, 3, 150])
def test_flat_positions_may_come_to_count_from_the_end(rng, shift):
    x, starts = rng.random(1000), np.array([200, 0, 5, shift, 200, -350])
    # Positions that had a name would be stored, and not added up by the gather.
    taken = xp.take(xp.asarray(x), xp.asarray(starts)[:, None] + xp.arange(700))
    same(taken, x[starts[:, None] + np.arange(700)])


@pytest.mark.parametrize("shape", [(300, 70), (70, 3), (2, 5000), (20000, 2)])
def test_the_last_put_wins_whatever_order_memory_has(rng, shape):
    at, values = rng.integers(0, 50, shape), rng.random(shape)
    for own_at, own_values in ((xp.asarray(at).T, values.T.copy()), (at.T, xp.asarray(values).T)):
        expected = np.zeros(50)
        expected[at.T.ravel()] = values.T.ravel()
        same(xp.put(xp.zeros(50), own_at, own_values), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_bin_of_many_equal_terms_stays_accurate(dtype):
    count, tenth = 3_000_000, np.dtype(dtype).type(0.1)
    total = xp.scatter_add(xp.zeros(1, dtype), xp.zeros(count, xp.int64), xp.asarray(tenth))
    assert_allclose(np.asarray(total), np.longdouble(tenth) * count, np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("terms", "results"), [(4096, 9), (33, 1025), (259, 131), (3, 3000)])
def test_products_with_a_vector_are_accurate_in_every_layout(rng, dtype, terms, results):
    w = rng.random((2, terms, results + 1)).astype(dtype)
    x = rng.random((2, 1, terms)).astype(dtype)
    w[0], x[0] = 0.1, 1
    expected = x.astype(np.longdouble) @ w[..., 1:].astype(np.longdouble)
    across, along = xp.asarray(w)[..., 1:], xp.asarray(w.mT.copy())[:, 1:].mT
    for matrix in (across, along):
        for product in (xp.asarray(x) @ matrix, (matrix.mT @ xp.asarray(x).mT).mT):
            assert_allclose(np.asarray(product), expected, 8 * np.finfo(dtype).eps)
