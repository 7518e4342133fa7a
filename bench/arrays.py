"""Arrays as they pass between processes, and the check of one against another."""

import os
from importlib import import_module
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

# Loose enough for NumPy, which adds up a column of a million float32 one after another.
TOLERANCE = 1e-3
# Rounding may break a near tie either way, so this share of indices may differ.
TIE_SHARE = 1e-4
# Elements compared at a time, so that the temporaries stay in the cache.
BLOCK = 1 << 16


class Stored(TypedDict):
    """A file of bare elements in row-major order."""

    path: str
    dtype: str
    shape: list[int]


class WrongResultError(Exception):
    pass


def dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        import_module("ml_dtypes")  # teaches NumPy the name
    return np.dtype(name)


def file_in_memory() -> tuple[int, str]:
    """Its descriptor, and a path by which other processes can open it until that is closed."""
    descriptor = os.memfd_create("gpuc-bench")
    return descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"


def store(array: NDArray[Any], path: Path) -> Stored:
    np.ascontiguousarray(array).tofile(path)
    return {"path": str(path), "dtype": array.dtype.name, "shape": list(array.shape)}


def load(stored: Stored) -> NDArray[Any]:
    return np.array(mapped(stored))


def take(stored: Stored) -> NDArray[Any]:
    """Loads the file and removes it."""
    array = load(stored)
    Path(stored["path"]).unlink()
    return array


def mapped(stored: Stored) -> NDArray[Any]:
    """Does not copy, so processes share its memory."""
    dtype = dtype_named(stored["dtype"])
    return np.asarray(np.memmap(stored["path"], dtype, "c", shape=tuple(stored["shape"])))


def check(result: NDArray[Any], expected: NDArray[Any], tolerance: float = TOLERANCE) -> None:
    """Each element must be close in proportion to its own size plus that of its neighbours.

    With no tolerance, integers must all be equal.
    """
    if result.shape != expected.shape:
        raise WrongResultError(f"the result has shape {result.shape}, not {expected.shape}")
    result, expected = result.ravel(), expected.ravel()
    if expected.dtype.kind not in "fc":
        ties = TIE_SHARE if tolerance else 0
        if (differing := np.count_nonzero(result != expected)) > ties * expected.size:
            raise WrongResultError(f"{differing} of {expected.size} elements are wrong")
        return

    for start in range(0, expected.size, BLOCK):
        got, wanted = result[start : start + BLOCK], expected[start : start + BLOCK]
        size = np.abs(wanted)
        close = np.abs(got - wanted) <= tolerance * (size + size.mean())
        if not close.all():
            at = int(close.argmin())
            raise WrongResultError(f"element {start + at} is {got[at]}, not {wanted[at]}")


def check_distribution(result: NDArray[Any], expected: NDArray[Any]) -> None:
    """Kolmogorov and Smirnov's test of two samples, which fails like ones once in 10^7 times."""
    if result.shape != expected.shape:
        raise WrongResultError(f"the result has shape {result.shape}, not {expected.shape}")
    ours, theirs = (np.sort(each.ravel()[:BLOCK]) for each in (result, expected))
    below = [np.searchsorted(each, theirs, "right") for each in (ours, theirs)]
    if (distance := np.abs(below[0] - below[1]).max() / ours.size) > 4.1 / ours.size**0.5:
        raise WrongResultError(f"the distribution is off by {distance:.3f}")
