"""Futures of submitted jobs, and the thread that completes those that nobody waits for."""

import contextlib
import os
import select
import threading
from collections.abc import Generator, Iterable
from concurrent import futures
from typing import Any

from gpuc import _core
from gpuc._support import DaemonUnavailable

# The watcher is not woken for a new future, nor for a job that another thread is waiting for.
_POLL_MS = 1


class Future(futures.Future[Any]):
    """What gpuc.submit returns. It is also awaitable, and cancel() stops its job."""

    def __init__(self, jobs: Iterable[_core.Job], value: Any) -> None:
        super().__init__()
        self._jobs = tuple(jobs)
        self._value = value
        self._unclaimed = threading.Lock()
        self._watcher = _watcher
        if not self._finish_if_ended():
            _watcher.add(self)

    def _claim(self) -> bool:
        """True for the first of those who would complete it."""
        return self._unclaimed.acquire(blocking=False)

    def _finish_if_ended(self) -> bool:
        if not all(job.poll() for job in self._jobs):
            return False
        if self._claim():
            self._watcher.forget(self)
            if self.set_running_or_notify_cancel():
                self._set_outcome()
        return True

    def _set_outcome(self) -> None:
        try:
            for job in self._jobs:
                job.check()
        except Exception as error:
            self.set_exception(error)
        else:
            self.set_result(self._value)

    def _wait_here(self, timeout: float | None) -> None:
        """Quicker than being woken by the watcher."""
        if self._watcher is not _watcher and not self.done():
            raise ValueError("the future belongs to the parent process; read its arrays instead")
        if timeout is None and not self.done():
            for job in self._jobs:
                job.wait()
        self._finish_if_ended()

    def result(self, timeout: float | None = None) -> Any:
        self._wait_here(timeout)
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._wait_here(timeout)
        return super().exception(timeout)

    def cancel(self) -> bool:
        if not super().cancel():
            return False
        for job in self._jobs:
            job.cancel()
        return True

    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


class _Watcher:
    def __init__(self) -> None:
        self._pending: dict[Future, None] = {}
        self._has_work = threading.Event()
        self._unstarted = threading.Lock()

    def add(self, future: Future) -> None:
        self._pending[future] = None
        self._has_work.set()
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._run, name="gpuc futures", daemon=True).start()

    def forget(self, future: Future) -> None:
        self._pending.pop(future, None)

    def _run(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            while self._pending:
                self._wait_for_news()
                for future in self._pending.copy():
                    future._finish_if_ended()

    @staticmethod
    def _wait_for_news() -> None:
        # The end of the session is the end of its jobs, which then say so themselves.
        with contextlib.suppress(DaemonUnavailable):
            news = select.poll()
            news.register(_core.descriptor(), select.POLLIN)
            news.poll(_POLL_MS)
            _core.dispatch()


def _replace_watcher() -> None:
    global _watcher
    _watcher = _Watcher()


_watcher = _Watcher()
os.register_at_fork(after_in_child=_replace_watcher)
