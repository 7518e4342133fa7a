"""What Dask loads as it starts. Outside the package, so as not to import it for nothing."""

from importlib import import_module
from typing import Any


def register(sizeof: Any) -> None:
    sizeof.register_lazy("gpuc", lambda: import_module("gpuc.dask"))
