"""NumPy's functions that gpuc lacks, or has with fewer options, composed of those it has.

They take NumPy's optional arguments by name. A TypeError or ValueError leaves the call to NumPy.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

import gpuc as xp
from gpuc import Array
from gpuc._einsum import einsum
from gpuc._numpy_ufuncs import inexact

# ---- Making arrays ----


def _full_like(
    a: Array, fill_value: Any, dtype: Any = None, shape: Any = None, **layout: Any
) -> Array:
    return xp.full(
        a.shape if shape is None else shape,
        fill_value,
        a.dtype if dtype is None else np.dtype(dtype),
        device=a._device,
    )


def _array(a: Any, dtype: Any = None, copy: bool | None = True, ndmin: int = 0) -> Array:
    x = xp.asarray(a, dtype, copy=copy)
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def _asarray(a: Any, dtype: Any = None, copy: bool | None = None) -> Array:
    return xp.asarray(a, dtype, copy=copy)


def _diag(v: Array, k: int = 0) -> Array:
    if v.ndim == 2:
        return v.diagonal(k)
    if v.ndim != 1:
        raise ValueError("diag takes a vector or a matrix")
    column = xp.pad(v, (max(-k, 0), max(k, 0)))[:, None]
    return xp.where(xp.eye(len(column), k=k, dtype=xp.bool), column, xp.zeros((), v.dtype))


def _hstack(tup: Any, dtype: Any = None) -> Array:
    arrays = [_array(x, dtype, ndmin=1) for x in tup]
    return xp.concat(arrays, min(arrays[0].ndim - 1, 1))


def _vstack(tup: Any, dtype: Any = None) -> Array:
    return xp.concat([_array(x, dtype, ndmin=2) for x in tup])


# ---- Positions ----


def _take(a: Array, indices: Any, **options: Any) -> Array:
    return a.take(indices, **options)


def _within(index: Any, length: int) -> Array:
    """The index. As in any subscript, one that is out of range is an IndexError when it is read."""
    given = xp.asarray(index)
    if given.dtype.kind not in "iu":
        raise TypeError("an index is an integer")
    wide = given.astype(xp.int64)
    return wide + xp.broadcast_to(0, length)[xp.where(wide < 0, length, wide)]


def _unravel_index(indices: Array, shape: Any) -> tuple[Array, ...]:
    lengths = [int(length) for length in np.ravel(shape)]
    flat = _within(indices, math.prod(lengths))
    return tuple(flat // math.prod(lengths[i + 1 :]) % n for i, n in enumerate(lengths))


def _ravel_multi_index(multi_index: Any, dims: Any) -> Array:
    flat = xp.zeros((), xp.int64)
    for index, length in zip(multi_index, np.ravel(dims).tolist(), strict=True):
        flat = flat * length + _within(index, length)
    return flat


def _digitize(x: Any, bins: Any, right: bool = False) -> Array:
    edges = np.asarray(bins)
    if np.any(edges[1:] < edges[:-1]):
        raise ValueError("the bins do not ascend")
    return xp.searchsorted(bins, x, "left" if right else "right")


# ---- Elementwise ----


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Array:
    if not condlist or any(xp.result_type(condition) != xp.bool for condition in condlist):
        raise TypeError("select takes conditions that are bools")
    result = xp.asarray(default, xp.result_type(*choicelist, default))
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = xp.where(condition, choice, result)
    return result


def _choose(a: Any, choices: Any) -> Array:
    index = _within(a, len(choices))
    return _select([index == i for i in range(len(choices))], choices, False)


def _angle(z: Array, deg: bool = False) -> Any:
    return np.degrees(xp.angle(z)) if deg else xp.angle(z)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    a, b = (x if type(x) in (int, float, complex) else xp.asarray(x) for x in (a, b))
    b = inexact(b) if isinstance(b, Array) else b + 0.0
    is_close: Array = (xp.abs(a - b) <= atol + rtol * abs(b)) & xp.isfinite(b) | (a == b)
    return is_close | (xp.isnan(a) & xp.isnan(b)) if equal_nan else is_close


def _isin(a: Any, b: Any, assume_unique: bool = False, invert: bool = False) -> Array:
    return xp.isin(a, b, invert)


def _nan_to_num(
    x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    def finite(part: Array) -> Array:
        limits = xp.finfo(part)
        high, low = (
            limits.max if posinf is None else posinf,
            limits.min if neginf is None else neginf,
        )
        return _select(
            [xp.isnan(part), part == math.inf, part == -math.inf], [nan, high, low], part
        )

    result = x.copy() if copy else x
    if x.dtype.kind == "c":
        result[...] = xp.make_complex(finite(x.real), finite(x.imag))
    elif x.dtype.kind not in "biu":
        result[...] = finite(x)
    return result


def _outer(a: Any, b: Any) -> Array:
    return xp.ravel(a)[:, None] * xp.ravel(b)


def _sinc(x: Array) -> Array:
    angle = math.pi * x
    return xp.where(x == 0, 1, xp.sin(angle) / angle)


def _gradient(f: Array, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    axes = normalize_axis_tuple(range(f.ndim) if axis is None else axis, f.ndim)
    if edge_order != 1 or any(map(np.ndim, spacings)) or any(f.shape[i] < 2 for i in axes):
        raise ValueError("the spacing is not even, or the edges are not of the first order")
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = []
    for i, step in zip(axes, steps, strict=True):
        x = xp.moveaxis(inexact(f), i, 0)
        rises = xp.concat([x[1:2] - x[:1], (x[2:] - x[:-2]) / 2, x[-1:] - x[-2:-1]])
        slopes.append(xp.moveaxis(rises / step, 0, i).astype(x.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


# ---- Reductions that skip NaN ----


def _nan_as(value: float, a: Array) -> Array:
    return a if a.dtype.kind in "biu" else xp.where(xp.isnan(a), value, a)


def _skipping_nan(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    return lambda a, **options: function(_nan_as(identity, a), **options)


def _nan_extreme(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    def extreme(a: Array, **options: Any) -> Array:
        found = function(_nan_as(identity, a), **options)
        if a.dtype.kind in "biu":
            return found
        return xp.where(xp.isnan(a).all(**options), math.nan, found)

    return extreme


def _nan_position(function: Callable[..., Array], identity: float) -> Callable[..., Array]:
    def position(a: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        if xp.isnan(a).all(axis).any():
            raise ValueError("All-NaN slice encountered")
        return function(_nan_as(identity, a), axis, keepdims)

    return position


def _nanmean(a: Array, **options: Any) -> Array:
    if a.dtype.kind in "biu":
        return a.mean(**options)
    wide = a.astype(xp.result_type(a, xp.float32))
    mean = _nan_as(0, wide).sum(**options) / xp.count_nonzero(~xp.isnan(a), **options)
    return mean.astype(a.dtype)


# ---- Order ----


def _sorted_rows(a: Array, axis: Any, keepdims: bool) -> Array:
    """In the shape of a reduction's result, with its terms along one more axis."""
    axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
    count = math.prod(a.shape[i] for i in axes)
    shape = [1 if i in axes else n for i, n in enumerate(a.shape) if keepdims or i not in axes]
    if count == 0:
        return xp.full((*shape, 1), math.nan, xp.result_type(a, 1.0), device=a._device)
    return xp.sort(xp.moveaxis(a, axes, range(-len(axes), 0)).reshape(*shape, count))


def _median(a: Array, axis: Any = None, keepdims: bool = False) -> Array:
    rows = _sorted_rows(a, axis, keepdims)
    count = rows.shape[-1]
    middle = rows[..., (count - 1) // 2 : count // 2 + 1].mean(-1)
    return xp.where(xp.isnan(rows[..., -1]), math.nan, middle)


def _nanmedian(a: Array, axis: Any = None, keepdims: bool = False) -> Array:
    rows = _sorted_rows(a, axis, keepdims)
    count = xp.count_nonzero(~xp.isnan(rows), axis=-1)
    return xp.take_along_axis(rows, xp.stack([(count - 1) // 2, count // 2], -1)).mean(-1)


def _interpolate(rows: Array, places: Any) -> Array:
    below, above = rows[np.floor(places).astype(int)], rows[np.ceil(places).astype(int)]
    share = xp.asarray(places % 1, rows.dtype)[(..., *[None] * (rows.ndim - 1))]
    rise = above - below
    return xp.where(share < 0.5, below + rise * share, above - rise * (1 - share))


def _quantile(
    a: Any,
    q: Any,
    axis: Any = None,
    method: str = "linear",
    keepdims: bool = False,
    weights: Any = None,
) -> Array:
    fractions = np.asarray(q)
    if method != "linear" or weights is not None or not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("the quantiles are not linear, unweighted and from 0 to 1")
    rows = _sorted_rows(xp.asarray(a), axis, keepdims)
    rows = xp.moveaxis(rows, -1, 0)
    if fractions.dtype.kind in "biu":  # the least or the greatest, as it is
        found = rows[fractions.astype(int) * (len(rows) - 1)]
    else:
        if rows.dtype.kind != "f" or type(q) is not float:
            rows = rows.astype(xp.result_type(rows, fractions.dtype, 1.0))
        found = _interpolate(rows, fractions * (len(rows) - 1))
    return xp.where(xp.isnan(rows[-1]), rows[-1], found)


def _percentile(a: Any, q: Any, **options: Any) -> Array:
    return _quantile(a, q / 100 if type(q) in (int, float) else np.divide(q, 100), **options)


def _by_sorting(sort: Callable[..., Array]) -> Callable[..., Array]:
    def partition(a: Array, kth: Any, axis: int | None = -1) -> Array:
        a, axis = (a.ravel(), 0) if axis is None else (a, axis)
        ordered = sort(a, axis)
        if np.any(np.less(kth, -a.shape[axis]) | np.greater_equal(kth, a.shape[axis])):
            raise ValueError(f"kth(={kth}) is out of bounds")
        return ordered

    return partition


COMPOSED: dict[str, Callable[..., Any]] = {
    "allclose": lambda a, b, **options: bool(_isclose(a, b, **options).all()),
    "angle": _angle,
    "argpartition": _by_sorting(xp.argsort),
    "array": _array,
    "asanyarray": _asarray,
    "asarray": _asarray,
    "choose": _choose,
    "diag": _diag,
    "digitize": _digitize,
    "einsum": einsum,
    "empty_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
    "fix": xp.trunc,
    "full_like": _full_like,
    "gradient": _gradient,
    "hstack": _hstack,
    "isclose": _isclose,
    "iscomplex": lambda x: x.imag != 0,
    "isin": _isin,
    "isreal": lambda x: x.imag == 0,
    "median": _median,
    "nan_to_num": _nan_to_num,
    "nanargmax": _nan_position(xp.argmax, -math.inf),
    "nanargmin": _nan_position(xp.argmin, math.inf),
    "nancumprod": _skipping_nan(xp.cumprod, 1),
    "nancumsum": _skipping_nan(xp.cumsum, 0),
    "nanmax": _nan_extreme(xp.max, -math.inf),
    "nanmean": _nanmean,
    "nanmedian": _nanmedian,
    "nanmin": _nan_extreme(xp.min, math.inf),
    "nanprod": _skipping_nan(xp.prod, 1),
    "nansum": _skipping_nan(xp.sum, 0),
    "ones_like": lambda a, *args, **options: _full_like(a, 1, *args, **options),
    "outer": _outer,
    "partition": _by_sorting(xp.sort),
    "percentile": _percentile,
    "quantile": _quantile,
    "ravel_multi_index": _ravel_multi_index,
    "select": _select,
    "sinc": _sinc,
    "take": _take,
    "unravel_index": _unravel_index,
    "vstack": _vstack,
    "zeros_like": lambda a, *args, **options: _full_like(a, 0, *args, **options),
}
