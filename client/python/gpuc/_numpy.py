"""NumPy's functions on gpuc arrays: on the device where gpuc has the function, else by NumPy."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuc import _core
from gpuc._table import ROWS

_SYNONYMS = {"amax": "max", "amin": "min", "around": "round"}
_KEYWORDS = {"a_min": "min", "a_max": "max", "newshape": "shape"}
# NumPy's puts write in place, and the other two promote otherwise.
_ALIKE = {*ROWS, "dot"} - {"put", "put_along_axis", "ldexp", "reciprocal"}
_REDUCTIONS = {
    np.add: "sum",
    np.multiply: "prod",
    np.maximum: "max",
    np.minimum: "min",
    np.logical_and: "all",
    np.logical_or: "any",
}


def _own(name: str) -> Callable[..., Any] | None:
    import gpuc

    name = _SYNONYMS.get(name, name)
    return vars(gpuc).get(name) if name in _ALIKE else None


def _on_host(value: Any) -> Any:
    """Read-only, so that a function that would write to the copy fails instead."""
    if isinstance(value, _core.ArrayBase):
        return _core.peek(value)
    if isinstance(value, dict):
        return {key: _on_host(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_on_host, value))
    return value


def _store(result: Any, out: Any) -> Any:
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"a result of {result.dtype} cannot be stored in {out.dtype}")
    out[...] = result
    return out


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    known = _core.ArrayBase | np.ndarray | np.generic
    if any(hasattr(x, "__array_ufunc__") and not isinstance(x, known) for x in inputs):
        return NotImplemented
    if method == "at" and isinstance(inputs[0], _core.ArrayBase):
        values = np.asarray(inputs[0])
        ufunc.at(values, *_on_host(inputs[1:]))
        inputs[0][...] = values
        return None

    options = {key: value for key, value in kwargs.items() if key != "out"}
    own = None
    if method == "__call__" and not options and getattr(np, ufunc.__name__, None) is ufunc:
        own = _own(ufunc.__name__)
    elif method == "reduce" and ufunc in _REDUCTIONS and options.keys() <= {"axis", "keepdims"}:
        own = _own(_REDUCTIONS[ufunc])
        options.setdefault("axis", 0)
    if own is None:
        return getattr(ufunc, method)(*_on_host(inputs), **_on_host(kwargs))
    result = own(*inputs, **options)
    return _store(result, *kwargs["out"]) if "out" in kwargs else result


@functools.cache
def _parameters(function: Any) -> tuple[list[str], int] | None:
    """The names of the positional parameters and how many are required, if they have names."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except ValueError:
        return None
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in given):
        return None
    named = [parameter for parameter in given if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    required = sum(p.default is p.empty or p.kind == p.POSITIONAL_ONLY for p in named)
    return [parameter.name for parameter in named], required


def _translate(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Optional arguments go by name, since their order is not NumPy's."""
    names, required = _parameters(function) or ([], len(args))
    named = dict(zip(names[required:], args[required:], strict=False)) | kwargs
    return args[:required], {
        _KEYWORDS.get(key, key): value
        for key, value in named.items()
        if value is not None or key not in ("out", "dtype")
    }


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    if function in (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj):
        return function._implementation(*args, **kwargs)
    is_top_level = getattr(np, name, None) is function or name == "sliding_window_view"
    if is_top_level and (own := _own(name)):
        positional, named = _translate(function, args, kwargs)
        try:
            return own(*positional, **named)
        except (TypeError, ValueError):
            # NumPy has options that gpuc lacks. It finds a real mistake again, and reports it.
            if any(getattr(argument, "_is_traced", False) for argument in args):
                raise
    return function(*_on_host(args), **_on_host(kwargs))
