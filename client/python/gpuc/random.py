"""Random numbers, drawn on the device. They are not fit for cryptography, and are not NumPy's."""

import operator
from typing import Any

from gpuc import _core
from gpuc._array import Array
from gpuc._table import FUNCTIONS

__all__ = ["Generator", "default_rng"]


class Generator:
    """A seed and a count of draws, which any number of threads may share. See default_rng."""

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def __getstate__(self) -> bytes:
        return _core.save_generator(self._handle)

    def __setstate__(self, state: bytes) -> None:
        self._handle = _core.restore_generator(state)

    def _draw(self, name: str, *args: Any, device: str | None = None) -> Array:
        samples: Array = FUNCTIONS[name](*args, device=device, generator=self._handle)
        return samples

    def random(
        self,
        size: Any = None,
        dtype: Any = None,
        out: Array | None = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Uniform floats from 0 up to but not including 1, by default float64."""
        if out is None:
            return self._draw("random", size, dtype, device=device)
        samples = self.random(
            out.shape if size is None else size, dtype or out.dtype, device=device
        )
        if samples.shape != out.shape:
            raise ValueError(f"samples of shape {samples.shape} do not fit in {out.shape}")
        out[...] = samples
        return out

    def uniform(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: str | None = None,
    ) -> Array:
        """Uniform floats from low up to but not including high."""
        return self._draw("uniform", low, high, size, dtype, device=device)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = None,
        endpoint: bool = False,
        *,
        device: str | None = None,
    ) -> Array:
        """Uniform integers from low up to high, or from 0 up to low. By default int64."""
        return self._draw("integers", low, high, size, dtype, endpoint, device=device)

    def standard_normal(
        self, size: Any = None, dtype: Any = None, *, device: str | None = None
    ) -> Array:
        """Normal samples of mean 0 and variance 1."""
        return self._draw("standard_normal", size, dtype, device=device)

    def normal(
        self,
        loc: Any = 0.0,
        scale: Any = 1.0,
        size: Any = None,
        dtype: Any = None,
        *,
        device: str | None = None,
    ) -> Array:
        """loc + scale * standard_normal(size)"""
        return self._draw("normal", loc, scale, size, dtype, device=device)

    def categorical(self, logits: Any, axis: int = -1) -> Array:
        """Positions along an axis, with the probabilities softmax(logits)."""
        return self._draw("categorical", logits, axis)

    def permutation(self, x: Any, axis: int = 0, *, device: str | None = None) -> Array:
        """x, or arange(x) for an integer, in a random order."""
        if getattr(x, "ndim", None) == 0:
            x = operator.index(x)
        return self._draw("permutation", x, axis, device=device)

    def spawn(self, n_children: int) -> list["Generator"]:
        """Independent generators, whose seeds depend on this one's and on how many it has made."""
        return [Generator(_core.spawn_generator(self._handle)) for _ in range(n_children)]


def default_rng(seed: int | Generator | None = None) -> Generator:
    """A generator for a 64-bit seed. One without a seed draws differently in each forked child."""
    if isinstance(seed, Generator):
        return seed
    if seed is None:
        return Generator(_core.new_generator(None))
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"a seed is from 0 to 2**64 - 1, not {seed}")
    return Generator(_core.new_generator(operator.index(seed)))
