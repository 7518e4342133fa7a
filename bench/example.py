"""The modules of examples/, which the benchmarks time."""

import sys
from importlib import import_module
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))


def example(name: str) -> Any:
    return import_module(name)
