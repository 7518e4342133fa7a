"""Functions that the standard or NumPy spells otherwise than libgpuc does."""

from typing import Any, NamedTuple, overload

from gpuc._array import Array
from gpuc._creation import asarray
from gpuc._table import FUNCTIONS


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Array:
    """The elements converted to another type. With copy=False this may be x itself."""
    return asarray(x).astype(dtype, copy=copy, device=device)


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> Array:
    """A view of the elements in another shape, of which one length may be -1."""
    return asarray(x).reshape(shape, copy=copy)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each index of an axis."""
    rows = FUNCTIONS["moveaxis"](x, axis, 0)
    return tuple(rows[i, ...] for i in range(len(rows)))


def dot(a: Any, b: Any, /) -> Array:
    """NumPy's dot: the sum of products over the last axis of a and the second last of b."""
    left, right = asarray(a), asarray(b)
    if left.ndim == 0 or right.ndim == 0:
        return left * right
    if right.ndim <= 2:
        return left @ right
    product: Array = FUNCTIONS["tensordot"](left, right, ([-1], [-2]))
    return product


def round(x: Any, /, decimals: int = 0) -> Array:
    """The nearest number with so many decimals, ties to even."""
    return asarray(x).round(decimals)


def put(x: Any, indices: Any, values: Any, axis: int | None = None, mode: str = "fail") -> Any:
    """Writes values where take would read, and returns x. The other mode is "drop"."""
    x[...] = FUNCTIONS["put"](x, indices, values, axis, mode)
    return x


def put_along_axis(x: Any, indices: Any, values: Any, axis: int = -1, mode: str = "fail") -> Any:
    """Writes values where take_along_axis would read, and returns x."""
    x[...] = FUNCTIONS["put_along_axis"](x, indices, values, axis, mode)
    return x


@overload
def where(condition: Any, /) -> tuple[Array, ...]: ...
@overload
def where(condition: Any, a: Any, b: Any, /) -> Array: ...
def where(condition: Any, a: Any = None, b: Any = None, /) -> Any:
    """a where the condition holds, else b. Without them, the same as nonzero."""
    if a is None and b is None:
        return FUNCTIONS["nonzero"](condition)
    return FUNCTIONS["where"](condition, a, b)


class TopK(NamedTuple):
    values: Array
    indices: Array


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def top_k(x: Any, k: int, axis: int = -1, largest: bool = True) -> TopK:
    """The k largest, or smallest, along an axis, best first. Ties go to the lower index."""
    return TopK(*FUNCTIONS["top_k"](x, k, axis, largest))


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values, where each first occurs, which one each element is, and their counts."""
    return UniqueAll(*FUNCTIONS["unique_all"](x))


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values, ascending, and how often each occurs."""
    return UniqueCounts(*FUNCTIONS["unique_counts"](x))


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values, and indices such that values[inverse_indices] is x."""
    return UniqueInverse(*FUNCTIONS["unique_inverse"](x))
