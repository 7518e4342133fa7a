"""The functions of scipy.special that have an accurate formula in gpuc's operations.

With SCIPY_ARRAY_API=1, SciPy looks here for a function before it reads the arrays into NumPy.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import gpuc as xp
from gpuc import Array
from gpuc._numpy_ufuncs import COMPOSED


def _real(formula: Callable[..., Array]) -> Callable[..., Array]:
    """The formula gets float32 or float64 arrays, as SciPy chooses. Complex ones go to SciPy."""

    @functools.wraps(formula)
    def function(*args: Any) -> Array:
        arrays = [xp.asarray(x) for x in args]
        dtype = xp.result_type(*(x if type(x) in (int, float) else xp.asarray(x) for x in args))
        if dtype.kind == "c":
            from scipy import special

            values = (x.__array__().astype(dtype) for x in arrays)
            return xp.asarray(getattr(special, formula.__name__)(*values), device=arrays[0]._device)
        return formula(*(x.astype(dtype if dtype == xp.float32 else xp.float64) for x in arrays))

    return function


@_real
def cbrt(x: Array) -> Any:
    """The cube root."""
    return COMPOSED["cbrt"](x)


@_real
def cosm1(x: Array) -> Array:
    """cos(x) - 1, accurate near 0."""
    return -2 * xp.square(xp.sin(x / 2))


@_real
def entr(x: Array) -> Array:
    """-x * log(x); 0 at 0, and -inf below it."""
    return xp.where(x < 0, -math.inf, xp.where(x == 0, 0, -x * xp.log(x)))


@_real
def erf(x: Array) -> Array:
    """The error function."""
    return xp.erf(x)


@_real
def exp10(x: Array) -> Array:
    """10 ** x"""
    return 10**x


@_real
def exp2(x: Array) -> Array:
    """2 ** x"""
    return 2**x


@_real
def expit(x: Array) -> Array:
    """1 / (1 + exp(-x))"""
    return xp.sigmoid(x)


@_real
def exprel(x: Array) -> Array:
    """(exp(x) - 1) / x, accurate near 0."""
    return xp.where(x == 0, 1, xp.where(x == math.inf, x, xp.expm1(x) / x))


@_real
def huber(delta: Array, r: Array) -> Array:
    """r * r / 2 up to delta, and linear beyond."""
    loss = xp.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return xp.where(delta < 0, math.inf, loss)


@_real
def logit(p: Array) -> Array:
    """log(p / (1 - p)), accurate near a half."""
    centred = 2 * (p - 0.5)
    return xp.where(abs(centred) < 0.4, 2 * xp.atanh(centred), xp.log(p / (1 - p)))


@_real
def xlog1py(x: Array, y: Array) -> Array:
    """x * log1p(y), and 0 where x is 0 unless y is NaN."""
    return xp.where((x == 0) & ~xp.isnan(y), 0, x * xp.log1p(y))
