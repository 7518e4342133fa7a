"""Where and how jobs run."""

import contextlib
import math
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, Literal

from gpuc import _core
from gpuc._support import current_policy
from gpuc._table import FUNCTIONS

_PRIORITIES = {"low": -1, "normal": 0, "high": 1}
_DEFAULTS = {
    "device": None,
    "stream": None,
    "pool": None,
    "priority": 0,
    "timeout_ns": 0,
    "fallback": True,
}
_settings: ContextVar[dict[str, Any]] = ContextVar("gpuc.settings")


class Stream:
    """An ordered queue: its jobs run one at a time, in the order of their submission."""

    def __init__(self) -> None:
        self._handle = _core.new_stream()

    def wait(self) -> None:
        """Waits for the jobs that have been submitted to it."""
        with _applied(_DEFAULTS | {"device": "host", "stream": self._handle}):
            _core.evaluate(FUNCTIONS["zeros"](()))


class Pool:
    """Device memory with a cap, in bytes, on its jobs' results and scratch."""

    def __init__(self, capacity: int) -> None:
        if capacity < 0:
            raise ValueError(f"a pool's capacity cannot be {capacity}")
        self.capacity = int(capacity)
        self._handle = _core.new_pool(self.capacity)


def nanoseconds(seconds: float, what: str) -> int:
    if not seconds > 0:
        raise ValueError(f"a {what} must be a positive number of seconds, not {seconds}")
    return math.ceil(min(seconds * 1e9, 2.0**62))


@contextlib.contextmanager
def _applied(settings: dict[str, Any]) -> Iterator[None]:
    outer_policy = current_policy.set(_core.Policy(*settings.values()))
    outer_settings = _settings.set(settings)
    try:
        yield
    finally:
        _settings.reset(outer_settings)
        current_policy.reset(outer_policy)


@contextlib.contextmanager
def policy(
    *,
    device: str | None = None,
    stream: Stream | None = None,
    pool: Pool | None = None,
    priority: Literal["low", "normal", "high", -1, 0, 1] | None = None,
    timeout: float | None = None,
    fallback: bool | None = None,
) -> Iterator[None]:
    """Sets where and how jobs run, in this thread or task. What is None is as it was outside.

    It covers the jobs that start in the block, and the arrays that are made there and read later.
    A job that takes over `timeout` seconds raises TimeoutError. With fallback=False, one that the
    device cannot run raises TypeError instead of running on the host.
    """
    if not isinstance(stream, Stream | None) or not isinstance(pool, Pool | None):
        raise TypeError("stream must be a gpuc.Stream, and pool a gpuc.Pool")
    if priority not in (None, *_PRIORITIES, *_PRIORITIES.values()):
        raise ValueError(f"a priority is 'low', 'normal' or 'high', not {priority!r}")
    given = {
        "device": device,
        "stream": stream and stream._handle,
        "pool": pool and pool._handle,
        "priority": _PRIORITIES[priority] if isinstance(priority, str) else priority,
        "timeout_ns": None if timeout is None else nanoseconds(timeout, "timeout"),
        "fallback": fallback,
    }
    changes = {name: value for name, value in given.items() if value is not None}
    with _applied(_settings.get(_DEFAULTS) | changes):
        yield
