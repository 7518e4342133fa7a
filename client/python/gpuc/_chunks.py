"""Running the tasks of a scheduler such as Dask's, which takes a returned array to be finished.

A result is computed before its task ends, and holds only its own elements. The results that were
used longest ago are parked in this process when they would take too much of the device.
"""

import contextlib
import gc
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gpuc import _core
from gpuc._array import Array
from gpuc._support import OutOfMemory, TensorLost

# A longer container is judged by its first item, since most hold no arrays at all.
_FEW = 64
# Of containers within each other.
_DEEPEST = 32
# Seconds before each new attempt at a task, in which others may end and give up their memory.
_PAUSES = (0, 0.1, 0.5)


def _find_arrays(tree: Any, found: list[Array], seen: set[int], depth: int) -> None:
    if isinstance(tree, Array):
        found.append(tree)
    elif isinstance(tree, list | tuple | dict) and depth < _DEEPEST and id(tree) not in seen:
        seen.add(id(tree))
        before = len(found)
        for item in tree.values() if isinstance(tree, dict) else tree:
            _find_arrays(item, found, seen, depth + 1)
            if len(tree) > _FEW and len(found) == before:
                break


def arrays_in(tree: Any) -> list[Array]:
    """Every task's result comes here, also one that contains itself or is a long chain."""
    found: list[Array] = []
    _find_arrays(tree, found, set(), 0)
    return found


class Residents:
    """The arrays on the device that tasks have made or used, oldest first. It keeps none alive.

    A process has one.
    """

    def __init__(self, budget: Callable[[int], int]) -> None:
        """`budget` is given the bytes that they take, and says how many they may."""
        self._budget = budget
        self._entries: OrderedDict[int, tuple[weakref.ref[Array], int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.RLock()  # an array may die, and so be forgotten, while it is held
        release = self._lock.release
        os.register_at_fork(
            before=self._lock.acquire, after_in_parent=release, after_in_child=release
        )
        _core.watch_unparking(self._note)

    def __contains__(self, array: Array) -> bool:
        return id(array) in self._entries

    def _count(self, size: int) -> None:
        """Calls nothing between reading the total and writing it, so no array dies there."""
        self._bytes += size

    def _forget(self, key: int) -> None:
        with self._lock:
            self._count(-self._entries.pop(key, (None, 0))[1])

    def _note(self, array: Array) -> None:
        key = id(array)
        with self._lock:
            self._forget(key)
            self._entries[key] = weakref.ref(array, lambda _: self._forget(key)), array.nbytes
            self._count(array.nbytes)

    def _take_oldest(self, budget: int) -> Iterator[Array]:
        while True:
            with self._lock:
                if self._bytes <= budget:
                    return
                reference, size = self._entries.popitem(last=False)[1]
                self._count(-size)
            if (array := reference()) is not None:
                yield array

    def _park_beyond(self, budget: int) -> None:
        for array in self._take_oldest(budget):
            with contextlib.suppress(TensorLost):  # that is for whoever uses it to hear
                _core.park(array)

    def _use(self, arrays: list[Array]) -> None:
        for array in arrays:
            if array._parked is None:
                self._note(array)

    def settle(self, result: Any, mark: int = 0) -> None:
        """Computes the arrays in a result. The views made since the mark let go of their bases."""
        arrays = [array for array in arrays_in(result) if array._parked is None]
        if arrays:
            _core.evaluate(*arrays)
            for array in arrays:
                _core.detach(array, mark)
            self._use(arrays)
        if self._bytes:
            self._park_beyond(self._budget(self._bytes))

    def _attempt(self, task: Callable[[], Any]) -> Any:
        mark = _core.mark()
        result = task()
        self.settle(result, mark)
        return result

    def run(self, task: Callable[[], Any], inputs: Iterable[Any]) -> Any:
        """A task that finds the device full runs again, after every array has been parked."""
        for item in inputs:
            self._use(arrays_in(item))
        for pause in _PAUSES:
            with contextlib.suppress(OutOfMemory):
                return self._attempt(task)
            gc.collect()  # the tracebacks of failed tasks hold arrays
            time.sleep(pause)
            self._park_beyond(0)
        return self._attempt(task)
