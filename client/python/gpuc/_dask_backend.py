"""Dask's "gpuc" backend: creation functions and random numbers whose chunks are gpuc arrays."""

import functools
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.array.backends import ArrayBackendEntrypoint, array_creation_dispatch
from dask.utils import Dispatch

import gpuc as xp


class Seed:
    """Stands for one of NumPy's bit generators. Dask gives it to gpuc.random.default_rng."""

    def __init__(self, seed: Any = None) -> None:
        is_sequence = isinstance(seed, np.random.SeedSequence)
        self._seed_seq = seed if is_sequence else np.random.SeedSequence(seed)

    def __index__(self) -> int:
        return int(self._seed_seq.generate_state(1, np.uint64)[0])


class RandomState:
    """The old names of a generator's methods, for da.random.random and the like."""

    def __init__(self, seed: Any = None) -> None:
        generator = xp.random.default_rng(Seed(seed).__index__())
        self.normal = generator.normal
        self.randint = generator.integers
        self.random_sample = generator.random
        self.standard_normal = generator.standard_normal
        self.uniform = generator.uniform


def _made_like(name: str, keyword: str) -> Callable[..., Any]:
    """Dask's own function, which makes chunks of the type of an example."""

    def create(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get(keyword) is None:
            kwargs[keyword] = xp.empty(())
        return getattr(array_creation_dispatch.dispatch("numpy"), name)(*args, **kwargs)

    create.__name__ = name
    return staticmethod(create)


_to_gpuc = Dispatch("to_gpuc")
_to_gpuc.register(object, xp.asarray)


class Backend(ArrayBackendEntrypoint):  # type: ignore[misc]
    RandomState = RandomState
    default_bit_generator = Seed

    arange = _made_like("arange", "like")
    empty = _made_like("empty", "meta")
    full = _made_like("full", "meta")
    ones = _made_like("ones", "meta")
    zeros = _made_like("zeros", "meta")

    @classmethod
    def to_backend_dispatch(cls) -> Any:
        return _to_gpuc

    @classmethod
    def to_backend(cls, data: da.Array, **options: Any) -> da.Array:
        if isinstance(data._meta, xp.Array) and not options:
            return data
        return data.map_blocks(functools.partial(xp.asarray, **options))
