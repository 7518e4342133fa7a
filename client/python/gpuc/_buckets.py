"""Padding an axis to one of a few lengths, so that calls share programs and batches."""

import functools
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuc._array import Array
from gpuc._table import FUNCTIONS

LEAST_LENGTH = 16


@functools.lru_cache
def _holds(dtype: np.dtype[Any], number: complex) -> bool:
    """For integers or bools, to which NumPy and the device convert other numbers differently."""
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return bool(least <= number.real <= most and number == int(number.real))


@dataclass(frozen=True)
class Buckets:
    """How gpuc.compile pads an argument: at the end of `axis`, with `fill`.

    It gets the first of `lengths` that holds it; by default, a power of two from 16 up. If
    `length_to` names another parameter, that is given the length before padding, as a number.
    """

    lengths: Sequence[int] = ()
    axis: int = 0
    fill: complex = 0
    length_to: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "lengths", tuple(sorted(self.lengths)))

    def length_for(self, length: int) -> int:
        if not self.lengths:
            return max(LEAST_LENGTH, 1 << (length - 1).bit_length())
        if length > self.lengths[-1]:
            raise ValueError(f"{length} elements are more than the last bucket, {self.lengths[-1]}")
        return self.lengths[bisect_left(self.lengths, length)]

    def pad(self, x: Any) -> tuple[Any, int]:
        """The padded array, and the length that it had."""
        x = x if isinstance(x, Array) else np.asarray(x)
        if not -x.ndim <= self.axis < x.ndim:
            raise ValueError(f"an array of shape {x.shape} has no axis {self.axis} to pad")
        if x.dtype.kind in "biu" and not _holds(x.dtype, self.fill):
            raise ValueError(f"an array of {x.dtype} cannot be padded with {self.fill}")
        axis, shape = self.axis % x.ndim, list(x.shape)
        length = shape[axis]
        shape[axis] = self.length_for(length)
        if shape[axis] == length:
            return x, length
        full = FUNCTIONS["full"] if isinstance(x, Array) else np.full
        padded = full(tuple(shape), self.fill, dtype=x.dtype)
        padded[(slice(None),) * axis + (slice(length),)] = x
        return padded, length
