"""NumPy-like lazy arrays that a daemon computes, on a GPU that many processes share.

    import gpuc as xp

    x = xp.asarray([[1.0, 2.0], [3.0, 4.0]])
    print(xp.softmax(x @ x.T))      # reading evaluates

This is an Array API namespace. The first operation finds the daemon, or starts one.
"""

from math import e, inf, nan, pi
from typing import Any

from numpy import (
    bool,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    newaxis,
    uint8,
    uint16,
    uint32,
    uint64,
)

from gpuc import _core, _inspection, _support, _table, random
from gpuc._array import Array
from gpuc._buckets import Buckets
from gpuc._compile import compile
from gpuc._creation import array, asarray, from_dlpack
from gpuc._host import host_map, load, save, shared_empty
from gpuc._inspection import __array_namespace_info__, default_device, devices, finfo, iinfo
from gpuc._jobs import eval, submit
from gpuc._manipulation import (
    astype,
    dot,
    put,
    put_along_axis,
    reshape,
    round,
    top_k,
    unique_all,
    unique_counts,
    unique_inverse,
    unstack,
    where,
)
from gpuc._names import append, claim, get, names, publish, share, unpublish
from gpuc._policy import Pool, Stream, policy
from gpuc._support import (
    DaemonUnavailable,
    Error,
    NotFound,
    OutOfMemory,
    QuotaExceeded,
    TensorLost,
)

__version__ = _core.VERSION
__array_api_version__ = _inspection.API_VERSIONS[-1]

bool_ = bool
ndarray = Array

# The library's functions, but for those that are wrapped above and the methods of a generator.
globals().update(
    {
        name: function
        for name, function in _table.FUNCTIONS.items()
        if name not in globals() and not _table.ROWS[name].is_random
    }
)


def __getattr__(name: str) -> Any:
    """What is slow to import."""
    if name == "bfloat16":
        return _support.dtype_named(name).type
    if name == "Future":
        from gpuc._future import Future

        return Future
    if name in ("linalg", "special"):
        from importlib import import_module

        return import_module(f"gpuc.{name}")
    raise AttributeError(f"module 'gpuc' has no attribute {name!r}")
