"""NumPy's ufuncs that gpuc has no function for, composed of those it has.

Each gets arrays of the dtypes that NumPy would compute in.
"""

import math
from collections.abc import Callable
from typing import Any

import gpuc as xp
from gpuc import Array


def inexact(x: Array) -> Array:
    """Integers and bools as float64, in which they do not wrap."""
    return x.astype(xp.float64) if x.dtype.kind in "biu" else x


def _in_float32(function: Callable[..., Array]) -> Callable[..., Array]:
    """For a formula that would lose too much if a half type were rounded at each step."""

    def widened(*arrays: Array) -> Array:
        wide = xp.result_type(*arrays, xp.float32)
        return function(*(x.astype(wide) for x in arrays)).astype(arrays[0].dtype)

    return widened


def _cbrt(x: Array) -> Array:
    """A third is not exact, which a step of Newton's method makes up for."""
    root = xp.copysign(abs(x) ** (1 / 3), x)
    return xp.where(xp.isfinite(x) & (x != 0), root - (root - x / (root * root)) / 3, x)


def _fmax(a: Array, b: Array) -> Array:
    return xp.where((a >= b) | xp.isnan(b), a, b)


def _fmin(a: Array, b: Array) -> Array:
    return xp.where((a <= b) | xp.isnan(b), a, b)


def _frexp(x: Array) -> tuple[Array, Array]:
    wide = x.astype(xp.result_type(x, xp.float32))
    exponent = xp.where(xp.isfinite(x) & (x != 0), xp.logb(wide) + 1, 0)
    return xp.ldexp(wide, -exponent).astype(x.dtype), exponent.astype(xp.int32)


def _heaviside(x: Array, at_zero: Array) -> Array:
    return xp.where(x == 0, at_zero, xp.maximum(xp.sign(x), 0))


def _ldexp(x: Array, exponent: Array) -> Array:
    wide = xp.result_type(x, xp.float32)
    return xp.ldexp(x.astype(wide), exponent.astype(wide)).astype(x.dtype)


def _logaddexp2(a: Array, b: Array) -> Array:
    gap = xp.where(a == b, 0, abs(a - b))  # of equal infinities too
    return xp.maximum(a, b) + xp.log1p(2**-gap) / math.log(2)


def _modf(x: Array) -> tuple[Array, Array]:
    whole = xp.trunc(x)
    return xp.copysign(xp.where(xp.isinf(x), 0, x - whole), x), whole


def _reciprocal(x: Array) -> Array:
    return xp.reciprocal(x).astype(x.dtype)


def _spacing(x: Array) -> Array:
    """Away from zero, except that NumPy's for float16 is upwards."""
    up = xp.nextafter(x, math.inf) - x
    return xp.where(
        xp.isinf(x),
        math.nan,
        up if x.dtype == xp.float16 else xp.where(x < 0, xp.nextafter(x, -math.inf) - x, up),
    )


_to_degrees = _in_float32(lambda x: x * (180 / math.pi))
_to_radians = _in_float32(lambda x: x * (math.pi / 180))

COMPOSED: dict[str, Callable[..., Any]] = {
    "cbrt": _in_float32(_cbrt),
    "deg2rad": _to_radians,
    "degrees": _to_degrees,
    "divmod": divmod,
    "exp2": lambda x: 2**x,
    "fabs": abs,
    "float_power": xp.pow,
    "fmax": _fmax,
    "fmin": _fmin,
    "frexp": _frexp,
    "heaviside": _heaviside,
    "ldexp": _ldexp,
    "logaddexp2": _in_float32(_logaddexp2),
    "modf": _modf,
    "rad2deg": _to_degrees,
    "radians": _to_radians,
    "reciprocal": _reciprocal,
    "rint": xp.round,
    "spacing": _spacing,
}
