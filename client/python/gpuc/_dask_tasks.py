"""Dask's tasks, wrapped so that their arrays are computed when they end."""

import functools
import json
from typing import Any

import dask
from dask.task_spec import Task, TaskRef
from dask.utils import parse_bytes

from gpuc import _core
from gpuc._chunks import Residents
from gpuc._inspection import default_device

# Arrays that take less than this are not worth a question to the daemon after every task.
_NEGLIGIBLE = 1 << 20


def _budget(held: int) -> int:
    """A size, or a fraction of what others leave, so that any number of workers share a device."""
    setting = dask.config.get("gpuc.device-memory", 0.5)
    if not isinstance(setting, str | int | float) or str(setting).startswith("-"):
        raise ValueError(f"gpuc.device-memory is a size or a fraction, not {setting!r}")
    if isinstance(setting, str) or setting > 1:
        return int(parse_bytes(setting))
    if held < _NEGLIGIBLE:
        return held
    devices = json.loads(_core.daemon_status())["devices"]
    memory = {device["name"]: device["memory"] for device in devices}[default_device()]
    return int(setting * (memory["limit"] - max(memory["used"] - held, 0)))


residents = Residents(_budget)


def _run(task: Task, keys: tuple[Any, ...], *inputs: Any) -> Any:
    return residents.run(lambda: task(dict(zip(keys, inputs, strict=True))), inputs)


def wrap(node: Any) -> Any:
    """A task with the same key and inputs. Data, aliases and wrapped tasks stay as they are."""
    if not isinstance(node, Task) or getattr(node.func, "func", None) is _run:
        return node
    keys = tuple(node.dependencies)
    return Task(node.key, functools.partial(_run, node, keys), *map(TaskRef, keys))
