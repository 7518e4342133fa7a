"""gpuc arrays as the chunks of dask.array. Importing this module sets Dask up for them.

    import dask, dask.array as da, gpuc.dask

    x = da.from_array(values).to_backend("gpuc")
    with dask.config.set({"array.backend": "gpuc"}):
        noise = da.random.default_rng(1).standard_normal(x.shape)

Start a worker with `--preload gpuc.dask`, or give `Plugin()` to `Client.register_plugin`.
"""

import math
import os
import sys
from collections.abc import MutableMapping
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.array import dispatch
from dask.array.backends import array_creation_dispatch
from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.tokenize import normalize_token

import gpuc as xp
from gpuc import Array, _core
from gpuc._dask_backend import Backend as Backend
from gpuc._dask_tasks import residents, wrap

_PROCESS = os.urandom(16).hex()


def __getattr__(name: str) -> Any:
    if name == "Plugin":
        from gpuc._dask_worker import Plugin

        return Plugin
    raise AttributeError(f"module 'gpuc.dask' has no attribute {name!r}")


def dask_setup(worker: Any) -> Any:
    """What `dask worker --preload gpuc.dask` calls."""
    from gpuc._dask_worker import Plugin

    return worker.plugin_add(Plugin())


def _start_locally(graph: MutableMapping[Any, Any]) -> None:
    graph.update({key: wrap(node) for key, node in graph.items()})


def _sizeof(array: Array) -> int:
    """A worker asks this as a task ends, so one that lacks the plugin can get it here."""
    if "distributed" in sys.modules and array._parked is None and array not in residents:
        from gpuc._dask_worker import adopt_worker

        if adopt_worker():
            residents.settle(array)
    return array.nbytes


def _token(array: Array) -> Any:
    """Dask would read the elements to hash them. Only those that are here anyway are."""
    elements = np.empty(array.shape, array.dtype) if array.size == 0 else array._parked
    if elements is not None:
        return "gpuc", array._device, normalize_token(elements)
    return "gpuc", _PROCESS, os.getpid(), _core.value_number(array)


def _count(
    x: Array, axis: Any = None, keepdims: bool = False, dtype: Any = np.float64, **_: Any
) -> Array:
    """How many terms each result of a reduction has. Dask's own count would be uploaded."""
    shape = xp.count_nonzero(x, axis, keepdims).shape
    axes = range(x.ndim) if axis is None else np.ravel(axis)
    return xp.full(shape, math.prod(x.shape[i] for i in axes), dtype, device=x._device)


da.register_chunk_type(Array)
array_creation_dispatch.register_backend("gpuc", Backend())
dispatch.empty_lookup.register(Array, xp.empty)
dispatch.numel_lookup.register(Array, _count)
dispatch.percentile_lookup.register(
    Array, lambda x, *args: dispatch.percentile_lookup(np.asarray(x), *args)
)
dispatch.to_numpy_dispatch.register(Array, np.asarray)
normalize_token.register(Array, _token)
sizeof.register(Array, _sizeof)
Callback(start=_start_locally).register()
# Dask's other method, p2p, takes only chunks that are in host memory.
dask.config.update_defaults({"array": {"rechunk": {"method": "tasks"}}})
