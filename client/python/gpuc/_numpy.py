"""NumPy's functions on gpuc arrays: on the device where gpuc has the function, else by NumPy."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuc import _core
from gpuc._table import FUNCTIONS, ROWS

_SYNONYMS = {"amax": "max", "amin": "min", "around": "round"}
_KEYWORDS = {"a_min": "min", "a_max": "max", "newshape": "shape"}
# NumPy's put repeats its values, and the other two promote otherwise.
_ALIKE = {*ROWS, "dot"} - {"put", "ldexp", "reciprocal"}
# Their result is like their argument or it is an error, by which callers learn what a type lacks.
_LIKE = (np.empty_like, np.full_like, np.ones_like, np.zeros_like)
# These ask only about shapes and dtypes.
_QUESTIONS = (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj, np.can_cast)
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
        return _core.peek(value) if 0 not in value.shape else np.empty(value.shape, value.dtype)
    if isinstance(value, dict):
        return {key: _on_host(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_on_host, value))
    return value


def _call_on_host(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A gpuc array that is given as `out` is lent as a copy, and then takes that copy's values."""
    out = kwargs.get("out")
    outs = out if isinstance(out, tuple) else (out,)
    if not any(isinstance(x, _core.ArrayBase) for x in outs):
        return function(*_on_host(args), **_on_host(kwargs))
    lent = tuple(np.asarray(x) if isinstance(x, _core.ArrayBase) else x for x in outs)
    options = _on_host(kwargs | {"out": lent if out is outs else lent[0]})
    result = function(*_on_host(args), **options)
    stored = tuple(map(_store, result if len(outs) > 1 else [result], outs))
    return stored if len(outs) > 1 else stored[0]


def _store(result: Any, out: Any, where: Any = True) -> Any:
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"a result of {result.dtype} cannot be stored in {out.dtype}")
    if np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit in {out.shape}")
    out[...] = result if where is True else FUNCTIONS["where"](where, result.astype(out.dtype), out)
    return out


def _is_like(out: Any, result: Any) -> bool:
    """NumPy reduces in the dtype of `out`, so for another one it may give other values."""
    return bool(out.shape == result.shape and out.dtype == result.dtype)


# ---- Ufuncs ----


def _promoted_as(x: Any) -> Any:
    """The dtype, or for a Python number its type, as ufunc.resolve_dtypes takes them."""
    if getattr(x, "_is_number", False):
        return {"i": int, "f": float, "c": complex}.get(x.dtype.kind, x.dtype)
    if type(x) in (int, float, complex):
        return type(x)
    return x.dtype if hasattr(x, "dtype") else np.asarray(x).dtype


def _converted(x: Any, dtype: Any) -> Any:
    """NumPy converts a Python integer, since it refuses one that would wrap."""
    return FUNCTIONS["asarray"](np.asarray(x, dtype) if type(x) is int else x, dtype)


def _call_elementwise(ufunc: np.ufunc, inputs: Any, options: dict[str, Any]) -> Any:
    """None if it is left to NumPy."""
    own = _own(ufunc.__name__)
    if own and not options:
        return own(*inputs)
    from gpuc._numpy_ufuncs import COMPOSED

    own = own or COMPOSED.get(ufunc.__name__)
    if own is None or not options.keys() <= {"dtype", "casting"}:
        return None
    wanted = np.dtype(options["dtype"]) if "dtype" in options else None
    try:
        dtypes = ufunc.resolve_dtypes(
            (*map(_promoted_as, inputs), *[None] * ufunc.nout),
            signature=(*[None] * ufunc.nin, *[wanted] * ufunc.nout),
            casting=options.get("casting", "same_kind"),
        )
        return own(*map(_converted, inputs, dtypes))
    except (TypeError, OverflowError):  # a dtype that only NumPy has, or a number beyond one
        return None


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    known = _core.ArrayBase | np.ndarray | np.generic
    if any(hasattr(x, "__array_ufunc__") and not isinstance(x, known) for x in inputs):
        return NotImplemented
    if method == "at" and isinstance(inputs[0], _core.ArrayBase):
        values = np.asarray(inputs[0])
        ufunc.at(values, *_on_host(inputs[1:]))
        inputs[0][...] = values
        return None

    options = {key: value for key, value in kwargs.items() if key != "dtype" or value is not None}
    outs = options.pop("out", ())
    result, where = None, True
    if method == "__call__" and getattr(np, ufunc.__name__, None) is ufunc:
        where = options.pop("where", True)
        result = _call_elementwise(ufunc, inputs, options)
    elif method == "reduce" and ufunc in _REDUCTIONS and options.keys() <= {"axis", "keepdims"}:
        result = FUNCTIONS[_REDUCTIONS[ufunc]](*inputs, **{"axis": 0} | options)
        if outs and not _is_like(outs[0], result):
            result = None
    if result is None:
        return _call_on_host(getattr(ufunc, method), inputs, kwargs)
    if outs and ufunc.nout > 1:
        return tuple(_store(part, out, where) for part, out in zip(result, outs, strict=True))
    return _store(result, outs[0], where) if outs else result


# ---- Functions ----


@functools.cache
def _signature(function: Any) -> tuple[list[str], int, dict[str, Any]] | None:
    """The names of the positional parameters, how many are required, and the defaults."""
    try:
        given = list(inspect.signature(function).parameters.values())
    except ValueError:
        return None
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in given):
        return None
    named = [parameter for parameter in given if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD]
    required = sum(p.default is p.empty or p.kind == p.POSITIONAL_ONLY for p in named)
    return [parameter.name for parameter in named], required, {p.name: p.default for p in given}


def _says_nothing(key: str, value: Any, default: Any) -> bool:
    if key in ("out", "dtype"):
        return value is None
    if key in ("order", "subok", "casting", "overwrite_input"):
        return bool(value == default) or (key == "order" and value in ("C", None))
    return False


def _translate(function: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Optional arguments go by name, since their order is not NumPy's."""
    names, required, defaults = _signature(function) or ([], len(args), {})
    named = dict(zip(names[required:], args[required:], strict=False)) | kwargs
    return args[:required], {
        _KEYWORDS.get(key, key): value
        for key, value in named.items()
        if not _says_nothing(key, value, defaults.get(key))
    }


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    from gpuc._numpy_functions import COMPOSED

    name = function.__name__
    if function in _QUESTIONS:
        return function._implementation(*args, **kwargs)
    is_top_level = getattr(np, name, None) is function or name == "sliding_window_view"
    if is_top_level and (own := COMPOSED.get(name) or _own(name)):
        positional, named = _translate(function, args, kwargs)
        out = named.pop("out", None)
        try:
            result = own(*positional, **named)
            if out is not None and not _is_like(out, result):
                raise ValueError(f"`out` must have {result.dtype} and the shape {result.shape}")
            return _store(result, out)
        except (TypeError, ValueError):
            # NumPy has options that gpuc lacks. It finds a real mistake again, and reports it.
            if function in _LIKE or any(getattr(x, "_is_traced", False) for x in args):
                raise
    return _call_on_host(function, args, kwargs)
