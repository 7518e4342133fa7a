"""The part of gpuc.dask that needs dask.distributed."""

from importlib import import_module
from typing import Any

from distributed import WorkerPlugin, get_worker

from gpuc._dask_tasks import wrap


class Plugin(WorkerPlugin):  # type: ignore[misc]
    """Has a worker compute a task's arrays within the task, and keep its device from filling."""

    name = "gpuc"
    idempotent = True

    def setup(self, worker: Any) -> None:
        import_module("gpuc.dask")
        self._tasks = worker.state.tasks

    def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
        if finish == "executing" and not (state := self._tasks[key]).run_spec.is_coro:
            state.run_spec = wrap(state.run_spec)


def adopt_worker() -> bool:
    """Whether this thread is running a worker's task. If so, that worker gets the plugin."""
    try:
        worker = get_worker()
    except ValueError:
        return False
    if Plugin.name not in worker.plugins:
        worker.loop.add_callback(worker.plugin_add, Plugin())
    return True
