"""The array type. Its operators, subscripts and shape are in C."""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from gpuc import _core, _numpy
from gpuc._inspection import API_VERSIONS, default_device
from gpuc._table import FUNCTIONS, ROWS


def _method(name: str) -> Callable[..., "Array"]:
    function = FUNCTIONS[name]

    def method(self: "Array", *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = name
    method.__qualname__ = f"Array.{name}"
    method.__doc__ = f"gpuc.{name}({ROWS[name].signature}), with this array first."
    return method


def _spread(items: tuple[Any, ...]) -> Any:
    """For a method that takes a tuple, or its items."""
    return items[0] if len(items) == 1 else items


def _restore(values: Any, device: str | None) -> "Array":
    """It may be loaded on a machine that lacks its device, or only passes it on."""
    return _core.new_parked(values, device if device and device in _core.devices() else None)


@_core.set_array_class
class Array(_core.ArrayBase):
    """An array that is computed by the daemon when it is read. gpuc.asarray makes one."""

    __slots__ = ()
    __module__ = "gpuc"
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 1.0  # above NumPy's arrays, and below the types that wrap arrays

    # ---- Attributes ----

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all the elements."""
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        """The device that the array is tied to or, if the daemon may choose, the default one."""
        return self._device or default_device()

    @property
    def T(self) -> "Array":
        """A view with the axes reversed."""
        return self.transpose()

    mT = property(FUNCTIONS["matrix_transpose"], doc="A view with the last two axes exchanged.")
    flat = property(FUNCTIONS["ravel"], doc="A view with one axis, to iterate over or to index.")
    real = property(FUNCTIONS["real"], doc="The real parts, as a new array.")
    imag = property(FUNCTIONS["imag"], doc="The imaginary parts, as a new array.")

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return map(self.__getitem__, range(len(self)))

    def __reversed__(self) -> Iterator["Array"]:
        return map(self.__getitem__, reversed(range(len(self))))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    # ---- Reading ----

    def item(self, *index: Any) -> Any:
        """One element as a Python number."""
        return self.__array__().item(*index)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self.__array__().tolist()

    def tobytes(self) -> bytes:
        """The elements' bytes, in row-major order."""
        return _core.peek(self).tobytes()

    def _number(self) -> Any:
        if self.size != 1:
            raise TypeError(f"an array of shape {self.shape} is not one number")
        return self.item()

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} has no one truth; use any() or all()")
        return bool(self.item())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __complex__(self) -> complex:
        return complex(self._number())

    def __index__(self) -> int:
        if self.ndim > 0 or self.dtype.kind not in "iu":
            raise TypeError(f"an array of {self.dtype} and shape {self.shape} is not an integer")
        return operator.index(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number(), digits)

    def __repr__(self) -> str:
        if self._is_traced:
            return f"<traced Array of {self.dtype}, ndim={self.ndim}>"
        values = _core.peek(self)
        details = f"shape={self.shape}, " if values.size == 0 else ""
        details += f"dtype={self.dtype}" + (f", device={self._device!r}" if self._device else "")
        return f"Array({np.array2string(values, separator=', ', prefix='Array(')}, {details})"

    def __str__(self) -> str:
        return repr(self) if self._is_traced else str(_core.peek(self))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec and self.ndim == 0 else format(str(self), spec)

    # ---- New arrays and views ----

    def astype(self, dtype: Any, *, copy: bool = True, device: str | None = None) -> "Array":
        """The elements converted to another type. With copy=False this may be the array itself."""
        converted: Array = FUNCTIONS["astype"](self, dtype, device=device)
        is_same = converted.dtype == self.dtype and device in (None, self._device)
        return self if is_same and not copy else converted

    def to_device(self, device: str, /, *, stream: None = None) -> "Array":
        """The array on a device, where whatever is computed from it then runs."""
        if stream is not None:
            raise ValueError("choose a stream with gpuc.policy")
        return self.astype(self.dtype, copy=False, device=device)

    def reshape(self, *shape: Any, copy: bool | None = None) -> "Array":
        """A view of the elements in another shape, of which one length may be -1."""
        view: Array = FUNCTIONS["reshape"](self, _spread(shape))
        return view.copy() if copy else view

    def transpose(self, *axes: Any) -> "Array":
        """A view with the axes in another order, by default reversed."""
        view: Array = FUNCTIONS["transpose"](self, _spread(axes) if axes else None)
        return view

    def dot(self, other: Any) -> "Array":
        """gpuc.dot(self, other)"""
        from gpuc._manipulation import dot

        return dot(self, other)

    def round(self, decimals: int = 0) -> "Array":
        """The nearest number with so many decimals, ties to even. It is scaled as NumPy's is."""
        nearest: Callable[[Array], Array] = FUNCTIONS["round"]
        if decimals == 0 or (decimals > 0 and self.dtype.kind in "iu"):
            return nearest(self)
        scale = 10.0 ** abs(decimals)
        rounded = nearest(self * scale) / scale if decimals > 0 else nearest(self / scale) * scale
        return rounded.astype(self.dtype)

    def take(
        self, indices: Any, axis: int | None = None, mode: str = "fail", fill_value: Any = None
    ) -> "Array":
        """gpuc.take with this array first, and also NumPy's modes: "raise", "clip" and "wrap"."""
        if mode in ("raise", "clip", "wrap"):
            length = self.size if axis is None else self.shape[axis]
            if mode == "clip":
                indices = FUNCTIONS["clip"](indices, 0, length - 1)
            elif mode == "wrap":
                indices = FUNCTIONS["remainder"](indices, np.int64(length))
            mode = "fail"
        taken: Array = FUNCTIONS["take"](self, indices, axis, mode, fill_value)
        return taken

    def fill(self, value: Any) -> None:
        """Sets every element."""
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        """Sorts in place."""
        self[...] = FUNCTIONS["sort"](self, axis)

    def __divmod__(self, other: Any) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Array", "Array"]:
        return other // self, other % self

    all = _method("all")
    any = _method("any")
    argmax = _method("argmax")
    argmin = _method("argmin")
    argsort = _method("argsort")
    clip = _method("clip")
    conj = _method("conj")
    conjugate = _method("conjugate")
    copy = _method("copy")
    cumprod = _method("cumprod")
    cumsum = _method("cumsum")
    diagonal = _method("diagonal")
    flatten = _method("flatten")
    max = _method("max")
    mean = _method("mean")
    min = _method("min")
    nonzero: Callable[..., Any] = _method("nonzero")
    prod = _method("prod")
    ravel = _method("ravel")
    repeat = _method("repeat")
    searchsorted = _method("searchsorted")
    squeeze = _method("squeeze")
    std = _method("std")
    sum = _method("sum")
    swapaxes = _method("swapaxes")
    var = _method("var")

    # ---- Protocols ----

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Array":
        return self.copy()

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.__array__(), self._device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(f"gpuc does not implement version {api_version!r} of the Array API")
        return sys.modules["gpuc"]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return _numpy.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not all(issubclass(kind, Array | np.ndarray) for kind in types):
            return NotImplemented
        return _numpy.call_function(function, args, kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        """The CUDA GPU that `device` names, if this process can see it, and else the host."""
        from gpuc import _dlpack

        return _dlpack.locate(self)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule of a copy, so the consumer's writes reach no array.

        A consumer that names neither a stream nor a device, as NumPy does, gets host memory.
        """
        from gpuc import _dlpack

        if copy is False:
            raise BufferError("a gpuc array cannot be exported without a copy")
        kind, number = dl_device or (_dlpack.HOST if stream is None else _dlpack.locate(self))
        is_versioned = max_version is not None and max_version[0] >= 1
        return _dlpack.export(self, (int(kind), int(number)), is_versioned)
