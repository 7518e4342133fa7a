"""gpuc.compile. The calls themselves are in C."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any, ParamSpec, TypeVar, overload

from gpuc import _core
from gpuc._buckets import Buckets

P = ParamSpec("P")
R = TypeVar("R")


class Compiled(_core.CompiledBase):
    """A function that is traced once for each signature, and then replayed."""

    def __init__(self, function: Callable[..., Any], statics: frozenset[int | str]) -> None:
        functools.update_wrapper(self, function, updated=())

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<compiled {self._function!r}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        """As a decorator it has taken its function's name, and is pickled by that name."""
        name: str = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (type(self), self._recipe())

    def _recipe(self) -> tuple[Any, ...]:
        return self._function, self._statics


class Bucketed(Compiled):
    """One that first pads some arguments."""

    def __new__(cls, function: Callable[..., Any], statics: frozenset[int | str], _: Any) -> Any:
        return super().__new__(cls, function, statics)

    def __init__(
        self,
        function: Callable[..., Any],
        statics: frozenset[int | str],
        buckets: Mapping[str, Buckets],
    ) -> None:
        super().__init__(function, statics)
        self._buckets = dict(buckets)
        self._positions = {name: _position(function, name) for name in buckets}
        for each in buckets.values():
            if not isinstance(each, Buckets):
                raise TypeError(f"`buckets` maps parameters to gpuc.Buckets, not to {each!r}")
            if each.length_to:
                _position(function, each.length_to)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        for name, buckets in self._buckets.items():
            position = self._positions[name]
            if position is not None and position < len(given):
                given[position], length = buckets.pad(given[position])
            elif name in kwargs:
                kwargs[name], length = buckets.pad(kwargs[name])
            else:
                continue
            if buckets.length_to and kwargs.setdefault(buckets.length_to, length) != length:
                other = kwargs[buckets.length_to]
                raise ValueError(
                    f"{name!r} has {length} elements, but {buckets.length_to} is {other}"
                )
        return super().__call__(*given, **kwargs)

    def _recipe(self) -> tuple[Any, ...]:
        return *super()._recipe(), self._buckets


def _position(function: Callable[..., Any], name: str) -> int | None:
    """None for a parameter that is only given by keyword."""
    parameters = inspect.signature(function).parameters
    if name in parameters and parameters[name].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
        return list(parameters).index(name)
    if name in parameters or any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
        return None
    raise ValueError(f"{function!r} has no parameter {name!r}")


Names = str | Iterable[str]
Padding = Mapping[str, Buckets] | None


@overload
def compile(
    function: Callable[P, R], /, *, static_argnames: Names = (), buckets: Padding = None
) -> Callable[P, R]: ...
@overload
def compile(
    *, static_argnames: Names = (), buckets: Padding = None
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def compile(
    function: Any = None, /, *, static_argnames: Names = (), buckets: Padding = None
) -> Any:
    """Traces a function once for each signature, and then runs it as one prepared job.

    Arguments are NumPy or gpuc arrays and numbers, in any nesting of tuples, lists and dicts. Their
    types and shapes are the signature, with the values of any other arguments. Numbers are given
    at run time, unless their parameters are in static_argnames. The parameters in `buckets` are
    padded, so that arrays of similar lengths have one signature.
    """
    if function is None:
        return functools.partial(compile, static_argnames=static_argnames, buckets=buckets)
    if not callable(function):
        raise TypeError(f"{function!r} is not a function")
    names = [static_argnames] if isinstance(static_argnames, str) else static_argnames
    labels = (label for name in names for label in (name, _position(function, name)))
    statics = frozenset(label for label in labels if label is not None)
    return Bucketed(function, statics, buckets) if buckets else Compiled(function, statics)
