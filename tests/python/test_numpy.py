"""NumPy's own functions on gpuc arrays, and the linalg extension, against NumPy."""

import numpy as np
import pytest
from comparing import assert_agree, leaves, lines, reads

import gpuc as xp
from gpuc._numpy_ufuncs import COMPOSED

RANDOM = np.random.default_rng(5)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 2.5, -3.5, 27.0, 1e-3, 100.0, np.inf, -np.inf, np.nan]
DATA = {
    "x": RANDOM.standard_normal((4, 6)),
    "f": RANDOM.standard_normal((2, 3, 4)).astype(np.float32),
    "n": np.array([[1, np.nan, 3, -2], [np.nan] * 4, [np.inf, 0, np.nan, -np.inf]], np.float32),
    "i": RANDOM.integers(0, 3, (4, 6)).astype(np.int8),
    "z": np.array([1 + 2j, -3j, complex(np.inf, np.nan), 4], np.complex64),
    "s": RANDOM.standard_normal((2, 3, 3)),
}

ON_THE_DEVICE = """
    np.add(x, i, dtype="f4")
    np.divide(i, 3, dtype=np.float32)
    np.add(i, 1, dtype=None, casting="same_kind")
    np.multiply(x, 2, out=x * 1, where=i > 0)
    np.divmod(i, 2)
    np.modf(x, out=(None, x * 0))
    np.zeros_like(f, shape=(2, 5), order="C")
    np.ones_like(f, int)
    np.full_like(i, 2.7, shape=3)
    np.empty_like(x, shape=(0, 2))
    np.array([], dtype="f4", ndmin=2, like=x)
    np.asanyarray(x, like=x)
    np.arange(2, 9, 3, like=x)
    np.ones((2, 3), like=x)
    np.reshape(x, -1, order="C")
    np.take(x, i[0], 1, mode="raise"), np.take(x, i * 20 - 9, mode="clip")
    x.take([-9, 7], 0, mode="wrap"), np.sum(x, 0, out=x[0] * 0)
    np.hstack([x[0], 1, i[0]]), np.hstack((x, i)), np.vstack([x, np.ones(6)], dtype="f4")
    np.diag(x, 1), np.diag(i[0]), np.diag(x[0], 2), np.diag(i[0] > 0, -1)
    np.unravel_index(i * 7, (2, 4, 3))
    np.ravel_multi_index((i[0], i[1]), (3, 50))
    np.digitize(x, [-1, 0, 1]), np.digitize(i, [0, 1], right=True)
    np.select([x > 1, x > 0], [i, 2.5], -1), np.select([i > 1], [i])
    np.choose(i, [x, -x, 7]), np.choose(i, (i, i + 5, i * 2))
    np.angle(z[:2], deg=True), np.isreal(z), np.iscomplex(z), np.iscomplex(x)
    np.isclose(n, n), np.isclose(n, -n, equal_nan=True), np.isclose(i, 1, atol=1)
    np.nan_to_num(n), np.nan_to_num(z), np.nan_to_num(i)
    np.nan_to_num(n, nan=7, posinf=np.nan, neginf=-1)
    np.sinc(f), np.sinc(i), np.fix(x * 5), np.isin(i, [1, 2], assume_unique=False)
    np.gradient(f), np.gradient(i, 0.5, axis=1), np.gradient(x, 2, 3)
    np.nansum(n, 1), np.nansum(i), np.nanprod(n[:2], keepdims=True), np.nansum(f, dtype=float)
    np.nancumsum(n, 1), np.nancumprod(n[:2]), np.nanmean(n, 1), np.nanmean(i, axis=0)
    np.nanmin(n, 1), np.nanmax(n, axis=(0, 1), keepdims=True), np.nanmax(i)
    np.median(x), np.median(f, (0, 2), keepdims=True), np.median(i, 0), np.median(n, 1)
    np.median(x[:0], 0), np.nanmedian(n, 1), np.nanmedian(n, 0), np.nanmedian(i)
    np.quantile(f, 0.3, 1), np.quantile(f, [0, 0.6, 1]), np.quantile(n[:2], 0.5, axis=1)
    np.quantile(i, 1), np.quantile(n, [0, 1], 0), np.quantile(n[2, :2], 1), np.quantile(f, 0, 1)
    np.isclose(z[:2] + np.inf, z[:2] + np.inf), np.isclose(i, -128), np.isclose(1, i)
    np.percentile(i, 35), np.percentile(x, [[10, 90]], 0, keepdims=True)
    np.partition(x, 2)[:, 2], np.argpartition(x, -1, None)[-1]
    np.outer(x, i[0]), np.einsum("ij,kj", x, i), np.einsum("ij->", i), np.einsum("bii->bi", s)
    np.einsum("...j,j...->...", f, f.T[:, :, :1].mT), np.einsum("ij,jk,kl->li", x, x.T, x)
    np.einsum("ij,ij,k->jk", x, x, x[0], optimize=True), np.einsum("i,->i", i[0], 2.0)
"""

LINALG = """
    la.cross(s, s[0, ::-1], axis=-2), la.diagonal(f, offset=1), la.trace(s), la.outer(x[0], i[1])
    la.cross(s[0], s[1, 0], axis=0), la.cross(s[0], s, axis=1), la.pinv(i)
    [la.matrix_power(s, n) for n in (-2, 0, 1, 5)]
    [la.vector_norm(f, axis=(0, 2), ord=p) for p in (0, 1, 2, 3, -1, np.inf, -np.inf)]
    la.vector_norm(i, keepdims=True), la.vector_norm(z[:2])
    [la.matrix_norm(f, ord=p, keepdims=True) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf)]
    la.solve(s, s[0]), la.inv(s), la.det(s), la.pinv(x), la.matrix_rank(x), la.svdvals(x)
    la.cholesky(s @ s.mT, upper=True), la.eigh(s @ s.mT).eigenvalues, la.slogdet(s).sign
    la.qr(x).R, la.svd(x, full_matrices=False).Vh, la.eigvals(s)
"""


def assert_same(got, expected):
    for ours, theirs in zip(leaves(got), leaves(expected), strict=True):
        assert isinstance(ours, xp.Array)
        assert_agree(ours, np.asarray(theirs), 1e-6 if ours.dtype in ("f4", "c8") else 1e-13)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("text", lines(ON_THE_DEVICE))
def test_functions_stay_on_the_device(text):
    arrays, before = {name: xp.asarray(values) for name, values in DATA.items()}, reads()
    got = xp.eval(eval(text, arrays | {"np": np}))
    assert reads() == before
    assert_same(got, eval(text, DATA | {"np": np}))


@pytest.mark.parametrize("name", COMPOSED)
def test_composed_ufuncs(name):
    ufunc = getattr(np, name)
    for dtype in (np.float16, np.float32, np.float64, np.int8, np.int64):
        values = np.array(SPECIAL if np.dtype(dtype).kind == "f" else [1, -1, 2, -7, 9], dtype)
        if name == "divmod":  # inf // 2 is the standard's, and not NumPy's
            values = values[~np.isinf(values)]
        others = np.array([-20, 0, 3, 20]) if name == "ldexp" else values
        operands = (values[:, None], others)[: ufunc.nin]
        with np.errstate(all="ignore"):
            expected = leaves(ufunc(*operands))
        got = leaves(ufunc(*map(xp.asarray, operands)))
        for ours, theirs in zip(got, expected, strict=True):
            assert isinstance(ours, xp.Array)
            tolerance = 4 * np.finfo(ours.dtype).eps if ours.dtype.kind == "f" else 0
            np.testing.assert_allclose(np.asarray(ours), theirs, tolerance, strict=True)


@pytest.mark.parametrize("text", lines(LINALG))
def test_linalg(text):
    arrays = {name: xp.asarray(values) for name, values in DATA.items()}
    got = eval(text, arrays | {"np": np, "la": xp.linalg})
    assert_same(got, eval(text, DATA | {"np": np, "la": np.linalg}))


def test_questions_read_nothing():
    x, before = xp.ones(3) * 2, reads()
    assert np.can_cast(x, np.complex128) and not np.can_cast(x, np.int8, casting="same_kind")
    assert np.result_type(x, np.int8) == np.float64
    assert reads() == before


def test_answers_that_need_a_read():
    n = xp.asarray(DATA["n"])
    assert np.allclose(n, n, equal_nan=True) is True
    assert np.nanargmax(n, 0).tolist() == [2, 2, 0, 0]
    assert int(np.nanargmin(n)) == 11


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("np.nanargmax(n, 1)", ValueError),
        ("np.partition(x, 6)", ValueError),
        ("np.quantile(x, 1.5)", ValueError),
        ("np.einsum('ij,jk', x, x)", ValueError),
        ("np.einsum('ij->ii', x)", ValueError),
        ("np.einsum('ij->k', x)", ValueError),
        ("np.add(x, x, dtype=int)", TypeError),
        ("np.add(i, 300, casting='unsafe')", OverflowError),
        ("np.add(x[None], 1, out=x)", ValueError),
        ("np.empty_like(x, dtype=[('a', float)])", TypeError),
        ("np.unravel_index(i - 1, (2, 2))[0].tolist()", IndexError),
        ("np.choose(i, [x, x]).tolist()", IndexError),
        ("xp.linalg.inv(s * 0)", xp.linalg.LinAlgError),
        ("xp.random.default_rng(1).random(6, out=x)", ValueError),
        ("xp.linalg.outer(x, x)", ValueError),
    ],
)
def test_mistakes(text, error):
    with pytest.raises(error):
        eval(text, {name: xp.asarray(values) for name, values in DATA.items()} | globals())


def test_a_number_beyond_a_dtype_is_compared_as_it_is():
    assert np.less(xp.asarray([0, 255], xp.uint8), -1, casting="safe").tolist() == [False, False]


@pytest.mark.parametrize("total", [np.sum, np.add.reduce])
def test_a_sum_is_made_in_the_dtype_of_out(total):
    out = xp.zeros(())
    assert total(xp.full(3, 30_000, xp.float16), out=out) is out
    assert float(out) == 90_000


def test_puts_write_in_place():
    x = xp.zeros((2, 3), dtype=xp.int8)
    row = x[1]
    xp.put_along_axis(x, xp.asarray([[2], [0]]), values=5, axis=1)
    np.put_along_axis(x, np.array([[1, 1, 1]]), x[:1] + 1, 0)
    assert xp.put(row, [1], 9) is row
    assert x.tolist() == [[0, 0, 5], [1, 9, 6]]
