"""write_stub.py LIBGPUC INIT: prints gpuc/__init__.pyi, with the library's functions in it."""

import ast
import ctypes
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

HEAD = """\
import builtins
from typing import Any

import numpy

from gpuc import linalg as linalg
from gpuc import special as special
from gpuc._future import Future as Future

__version__: str
__array_api_version__: str
bfloat16: type[numpy.generic]
bool_ = numpy.bool
ndarray = Array
"""

# The functions that do not give one array.
RESULTS = {
    "broadcast_arrays": "tuple[Array, ...]",
    "broadcast_shapes": "tuple[int, ...]",
    "can_cast": "builtins.bool",
    "in_bounds": "builtins.bool",
    "isdtype": "builtins.bool",
    "meshgrid": "tuple[Array, ...]",
    "nonzero": "tuple[Array, ...]",
    "result_type": "numpy.dtype[Any]",
}


class Function(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_char_p) for name in ("name", "signature", "summary"))


def rows(library: str) -> Iterator[tuple[str, str, str]]:
    function_at = ctypes.CDLL(library).gpuc_function_at
    function_at.argtypes = [ctypes.c_size_t]
    function_at.restype = ctypes.POINTER(Function)
    for row in itertools.takewhile(bool, map(function_at, itertools.count())):
        yield row[0].name.decode(), row[0].signature.decode(), row[0].summary.decode()


def exports(init: Path) -> dict[str, str]:
    """The module of each name that the package imports for its users."""
    return {
        alias.name: statement.module
        for statement in ast.parse(init.read_text()).body
        if isinstance(statement, ast.ImportFrom) and statement.module not in (None, "typing")
        for alias in statement.names
        if statement.module and (alias.name[0] != "_" or alias.name.endswith("__"))
    }


def declaration(name: str, signature: str, summary: str) -> str:
    parameters = [
        f"{text.replace('=', ': Any = ')}" if "=" in text else f"{text}: Any"
        for text in signature.split(", ")
    ]
    parameters.append(("" if "*" in signature else "*, ") + "device: str | None = None")
    return f"def {name}({', '.join(parameters)}) -> {RESULTS.get(name, 'Array')}:\n    {summary!r}"


def main(library: str, init: str) -> None:
    imported = exports(Path(init))
    for name, module in imported.items():
        print(f"from {module} import {name} as {name}")
    print(HEAD)
    for name, signature, summary in rows(library):
        if name not in imported and not signature.endswith("generator"):
            print(declaration(name, signature, summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
