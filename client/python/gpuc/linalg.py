"""The Array API's linalg extension.

gpuc has no factorisations. The functions that need one read their arguments, have NumPy compute
in this process, and return gpuc arrays. The others are lazy, and run on the device.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError as LinAlgError

import gpuc as xp
from gpuc import Array, _core
from gpuc import matmul as matmul
from gpuc import matrix_transpose as matrix_transpose
from gpuc import tensordot as tensordot
from gpuc import vecdot as vecdot
from gpuc._numpy_ufuncs import inexact as _inexact

# ---- By NumPy ----


def _by_numpy(name: str) -> Callable[..., Any]:
    function = getattr(np.linalg, name)

    @functools.wraps(function, assigned=("__name__", "__qualname__"), updated=())
    def through_host(*args: Any, **kwargs: Any) -> Any:
        device = next((x._device for x in args if isinstance(x, Array)), None)
        result = function(*(_core.peek(x) if isinstance(x, Array) else x for x in args), **kwargs)
        if isinstance(result, tuple):
            return type(result)(*(xp.asarray(part, device=device) for part in result))
        return xp.asarray(result, device=device)

    through_host.__doc__ = f"numpy.linalg.{name}, computed by NumPy in this process."
    return through_host


cholesky = _by_numpy("cholesky")
det = _by_numpy("det")
eigh = _by_numpy("eigh")
eigvalsh = _by_numpy("eigvalsh")
inv = _by_numpy("inv")
matrix_rank = _by_numpy("matrix_rank")
qr = _by_numpy("qr")
slogdet = _by_numpy("slogdet")
solve = _by_numpy("solve")
svd = _by_numpy("svd")
svdvals = _by_numpy("svdvals")
_eig = _by_numpy("eig")
_pinv = _by_numpy("pinv")


def eig(x: Array, /) -> Any:
    """Eigenvalues and eigenvectors, always complex, computed by NumPy in this process."""
    result = _eig(x)
    return type(result)(*(part.astype(xp.result_type(part, xp.complex64)) for part in result))


def eigvals(x: Array, /) -> Any:
    """The eigenvalues that eig gives."""
    return eig(x).eigenvalues


def pinv(x: Array, /, *, rtol: Any = None) -> Any:
    """The pseudo-inverse, computed by NumPy in this process."""
    return _pinv(_inexact(x), rtol=rtol)


# ---- On the device ----


def cross(x1: Array, x2: Array, /, *, axis: int = -1) -> Array:
    """The cross product of the vectors of three elements along an axis."""
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError(f"cross: shapes {x1.shape} and {x2.shape} must have 3 along axis {axis}")
    a, b = xp.moveaxis(x1, axis, -1), xp.moveaxis(x2, axis, -1)  # their ranks may differ
    product = xp.roll(a, -1, -1) * xp.roll(b, 1, -1) - xp.roll(a, 1, -1) * xp.roll(b, -1, -1)
    return xp.moveaxis(product, -1, axis)


def diagonal(x: Array, /, *, offset: int = 0) -> Array:
    """A view of a diagonal of the last two axes."""
    return xp.diagonal(x, offset, -2, -1)


def trace(x: Array, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of a diagonal of the last two axes."""
    return xp.sum(diagonal(x, offset=offset), -1, dtype)


def outer(x1: Array, x2: Array, /) -> Array:
    """The matrix of the products of two vectors' elements."""
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"outer: shapes {x1.shape} and {x2.shape} are not both of vectors")
    return x1[:, None] * x2


def matrix_power(x: Array, n: int, /) -> Array:
    """The product of n copies of a square matrix. A negative n needs inv."""
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"matrix_power: shape {x.shape} is not that of square matrices")
    if operator.index(n) < 0:
        return matrix_power(inv(x), -n)
    if n == 0:
        return xp.zeros_like(x) + xp.eye(x.shape[-1], dtype=x.dtype)
    if n == 1:
        return x.copy()
    even = matrix_power(x @ x, n // 2)
    return even @ x if n % 2 else even


def vector_norm(x: Array, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    """sum(abs(x) ** ord) ** (1 / ord), or its limit. For 0, the number of nonzero elements."""
    sizes = abs(_inexact(x))
    if ord == math.inf and x.size > 0:
        return sizes.max(axis, keepdims)
    if ord == -math.inf:
        return sizes.min(axis, keepdims)
    if ord == 0:
        return xp.count_nonzero(x, axis, keepdims).astype(sizes.dtype)
    if ord in (1, math.inf):
        return sizes.sum(axis, keepdims=keepdims)
    wide = sizes.astype(xp.result_type(sizes, xp.float32))
    total = (wide * wide if ord == 2 else wide**ord).sum(axis, keepdims=keepdims)
    return (xp.sqrt(total) if ord == 2 else total ** (1 / ord)).astype(sizes.dtype)


def matrix_norm(x: Array, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """A norm of the last two axes. Those for 2, -2 and "nuc" need svdvals."""
    if ord == "fro":
        norm = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norm = svdvals(x).sum(-1)
    elif ord in (2, -2):
        norm = vector_norm(svdvals(x), axis=-1, ord=ord * math.inf)
    elif ord in (1, -1, math.inf, -math.inf):
        sums = abs(_inexact(x)).sum(-2 if abs(ord) == 1 else -1)
        norm = vector_norm(sums, axis=-1, ord=ord * math.inf)
    else:
        raise ValueError(f"matrix_norm: {ord!r} is not an order")
    return norm[..., None, None] if keepdims else norm
