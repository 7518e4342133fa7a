"""What the C extension calls on: the errors, and conversions that are NumPy's business."""

import operator
import re
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Error(RuntimeError):
    """A failure of the daemon or a device. A mistake in a call raises a built-in error instead."""


class OutOfMemory(Error, MemoryError):
    """A job does not fit in its device or its pool."""


class QuotaExceeded(Error):
    """A session or a job would be larger than the daemon allows."""


class TensorLost(Error):
    """An array was on a device when its daemon went away."""


class DaemonUnavailable(Error, ConnectionError):
    """No daemon answers, or it went away. The next call connects again."""


class NotFound(KeyError, ValueError):
    """There is no such published name, or a token has been claimed or has expired."""

    __str__ = Exception.__str__


def error(status: int, message: str) -> BaseException:
    """The exception for a gpuc_status."""
    from concurrent import futures

    classes: dict[int, type[BaseException]] = {
        1: ValueError,
        2: TypeError,
        3: IndexError,
        4: OutOfMemory,
        5: QuotaExceeded,
        6: DaemonUnavailable,
        8: futures.CancelledError,
        9: TimeoutError,
        11: NotFound,
        12: PermissionError,
        13: OSError,
        14: TensorLost,
    }
    # The numbers of nodes mean nothing to a caller who never sees a graph.
    return classes.get(status, Error)(re.sub(r"^node \d+ \((\w+)\)", r"\1", message))


for _class in (Error, OutOfMemory, QuotaExceeded, TensorLost, DaemonUnavailable, NotFound):
    _class.__module__ = "gpuc"

current_policy: ContextVar[Any] = ContextVar("gpuc.policy", default=None)
get_policy = current_policy.get


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    found: np.dtype[Any] = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    return found


# A dtype's name takes NumPy microseconds to work out.
_names: dict[Any, str] = {}


def dtype_name(dtype: Any) -> str:
    """A string may also be a kind, such as "integral", which libgpuc knows."""
    if isinstance(dtype, str):
        try:
            return np.dtype(dtype).name
        except TypeError:
            return dtype
    if not isinstance(dtype, type | np.dtype):
        raise TypeError(f"{dtype!r} is not a dtype")
    if dtype not in _names:
        _names[dtype] = np.dtype(dtype).name
    return _names[dtype]


def as_plain_array(value: Any) -> tuple[NDArray[Any], str]:
    """Row-major native elements that the buffer protocol can lend, and the name of their type."""
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        raise TypeError("gpuc has no masked arrays; use the array's filled() or data")
    array = np.asarray(value)
    array = np.asarray(array, array.dtype.newbyteorder("="), order="C")
    name = dtype_name(array.dtype)
    return array.view(np.uint16) if name == "bfloat16" else array, name


def as_operand(value: Any) -> Any:
    from gpuc._creation import asarray

    number: Any
    for number in (int, float, complex):
        if isinstance(value, number):
            return number(value)
    return asarray(value)


def as_setting(value: Any) -> Any:
    """An axis, a length or the like, from an array or another kind of number."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    return float(value) if isinstance(value, float) else operator.index(value)


def as_index(value: Any) -> Any:
    """An int or an array, from a subscript that is neither an int, a slice nor a gpuc array."""
    if isinstance(value, bool | np.bool_ | np.ndarray):
        return np.asarray(value)
    if hasattr(value, "__index__"):
        return operator.index(value)
    if not isinstance(value, list | tuple | range):
        raise IndexError(f"{value!r} is not an integer, a slice, None, ... or an array")
    return as_operand(value) if len(value) else np.empty(0, np.int64)


def as_uint64(value: int) -> np.uint64:
    if not 0 <= value < 2**64:
        raise OverflowError(f"the integer {value} does not fit in any integer type")
    return np.uint64(value)
