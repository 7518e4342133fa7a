"""Running lazy arrays without reading them."""

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gpuc import _core
from gpuc._array import Array

if TYPE_CHECKING:
    from gpuc._future import Future

os.register_at_fork(before=_core.before_fork, after_in_child=_core.after_fork_in_child)


def _arrays_in(tree: Any) -> Iterator[Array]:
    if isinstance(tree, Array):
        yield tree
    elif isinstance(tree, list | tuple | dict):
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from _arrays_in(item)


def eval(*arrays: Any) -> Any:
    """Computes arrays together and waits. The results stay on the device.

    The arrays may be nested in tuples, lists and dicts. Returns its argument or arguments.
    """
    _core.evaluate(*_arrays_in(arrays))
    return arrays[0] if len(arrays) == 1 else arrays


def submit(*arrays: Any) -> "Future":
    """The same as eval, but returns at once with a future of what eval would return."""
    from gpuc._future import Future  # concurrent.futures is slow to import

    jobs = _core.submit(*_arrays_in(arrays))
    return Future(jobs, arrays[0] if len(arrays) == 1 else arrays)
