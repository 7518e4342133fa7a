"""gpuc.compile. The calls themselves are in C."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from types import MethodType
from typing import Any, ParamSpec, TypeVar, overload

from gpuc import _core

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
        return name if found is self else (Compiled, (self._function, self._statics))


def _statics(function: Callable[..., Any], names: Iterable[str]) -> Iterable[int | str]:
    """Each name, and its position if it has one."""
    for name in names:
        parameters = inspect.signature(function).parameters
        if name in parameters:
            if parameters[name].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD:
                yield list(parameters).index(name)
        elif not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
            raise ValueError(f"{function!r} has no parameter {name!r}")
        yield name


@overload
def compile(
    function: Callable[P, R], /, *, static_argnames: str | Iterable[str] = ()
) -> Callable[P, R]: ...
@overload
def compile(
    *, static_argnames: str | Iterable[str] = ()
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def compile(function: Any = None, /, *, static_argnames: str | Iterable[str] = ()) -> Any:
    """Traces a function once for each signature, and then runs it as one prepared job.

    Arguments are NumPy or gpuc arrays and numbers, in any nesting of tuples, lists and dicts. Their
    types and shapes are the signature, with the values of any other arguments. Numbers are given
    at run time, unless their parameters are in static_argnames.
    """
    if function is None:
        return functools.partial(compile, static_argnames=static_argnames)
    if not callable(function):
        raise TypeError(f"{function!r} is not a function")
    names = [static_argnames] if isinstance(static_argnames, str) else static_argnames
    return Compiled(function, frozenset(_statics(function, names)))
