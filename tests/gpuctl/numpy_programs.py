"""Runs one program through gpuctl and through NumPy, and compares the results."""

import os
import zlib

import numpy as np
import pytest
from gpuctl_driver import DTYPES, assert_same


def inside(indices, length):
    return (indices >= -length) & (indices < length)


def with_fill_row(x, indices, axis, fill_value):
    """x with one more row along the axis, and indices that name it where they were out of range."""
    indices, length = np.asarray(indices), x.shape[axis]
    widths = [(0, int(other == axis % x.ndim)) for other in range(x.ndim)]
    wrapped = np.where(indices < 0, indices + length, indices)
    padded = np.pad(x, widths, constant_values=x.dtype.type(fill_value))
    return padded, np.where(inside(indices, length), wrapped, length).astype(int)


def gather(function, default_axis):
    def with_mode(x, indices, axis=default_axis, mode="fail", fill_value=0):
        if axis is None:
            x, axis = x.ravel(), 0
        if mode == "fill":
            x, indices = with_fill_row(x, indices, axis, fill_value)
        return function(x, np.asarray(indices), axis)

    return with_mode


def scatter(read, default_axis, adds):
    """One write at a time, at the positions that `read` gathers from."""

    def with_mode(x, indices, values, axis=default_axis, mode="fail"):
        numbers = np.arange(x.size).reshape(x.shape)
        positions = read(numbers, indices, axis, "fill" if mode == "drop" else mode, -1)
        values = np.broadcast_to(np.asarray(values).astype(x.dtype), np.shape(positions))
        result = x.flatten()
        for position, value in zip(np.ravel(positions), values.ravel(), strict=True):
            if position >= 0:
                result[position] = result[position] + value if adds else value
        return result.reshape(x.shape)

    return with_mode


take = gather(np.take, None)
take_along_axis = gather(np.take_along_axis, -1)


def take_axes(x, lists, **bounds):
    for axis, indices in enumerate(lists):
        x = x if indices is None else take(x, indices, axis, **bounds)
    return x


def dynamic_slice(x, starts, sizes):
    block = []
    for start, size, length in zip(np.ravel(starts), np.ravel(sizes), x.shape, strict=True):
        first = min(max(int(start) + (length if start < 0 else 0), 0), length - size)
        block.append(slice(first, first + size))
    return x[tuple(block)]


NAMESPACE = vars(np) | {
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "sliding_window_view": lambda *arguments, **keywords: np.lib.stride_tricks.sliding_window_view(
        *arguments, **keywords, writeable=True
    ),
    "dynamic_slice": dynamic_slice,
    "take": take,
    "take_axes": take_axes,
    "take_along_axis": take_along_axis,
    "put": scatter(take, None, adds=False),
    "scatter_add": scatter(take, 0, adds=True),
    "put_along_axis": scatter(take_along_axis, -1, adds=False),
    "add_along_axis": scatter(take_along_axis, -1, adds=True),
}


def arrays_of(dtype):
    """Small whole numbers, which every type holds and adds exactly."""

    def numbers(*shape):
        values = (np.arange(np.prod(shape, dtype=int)).reshape(shape) * 7 + 3) % 61
        if np.dtype(dtype).kind == "c":
            values = values + 1j * (values % 5)
        return np.asarray(values % 3 == 0 if dtype == "bool" else values).astype(dtype)

    return {
        "s": numbers(),
        "v": numbers(7),
        "m": numbers(4, 5),
        "x": numbers(3, 4, 5),
        "z": numbers(2, 0, 3),
        "i": np.array([2, 0, -1, 2], np.int32),
        "u": np.array([[1, 0], [2, 2]], np.uint8),
        "b": np.arange(20).reshape(4, 5) % 3 == 1,
    }


def numpy_results(program, arrays):
    *statements, last = program.split("; ")
    names = NAMESPACE | {name: array.copy() for name, array in arrays.items()}
    exec("\n".join(statements), names)
    results = eval(last, names)
    return [np.asarray(item) for item in (results if isinstance(results, tuple) else [results])]


def gpuctl_results(gpuctl, program, arrays, count):
    used = {name: array for name, array in arrays.items() if name in program}
    outputs = [f"result{n}.npy" for n in range(count)]
    gpuctl.output("run", program, *gpuctl.save(**used), *(f"--output={name}" for name in outputs))
    return [np.load(gpuctl.folder / name) for name in outputs]


def assert_agrees(gpuctl, program, arrays, reference=None):
    expected = numpy_results(reference or program, arrays)
    actual = gpuctl_results(gpuctl, program, arrays, len(expected))
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same(ours, theirs)


def check_on_device(gpuctl, device, program, reference=None):
    """Each program meets a quarter of the types on the host, and one on a device that compiles."""
    number = zlib.crc32(program.encode())
    if device.startswith("opencl") and number % 3 and not os.environ.get("GPUC_TEST_THOROUGH"):
        pytest.skip("OpenCL compiles slowly; GPUC_TEST_THOROUGH=1 runs this")
    dtypes = DTYPES[number % 4 :: 4] if device == "host" else [DTYPES[number // 3 % len(DTYPES)]]
    for dtype in dtypes:
        assert_agrees(gpuctl, program, arrays_of(dtype), reference)


def lines(text):
    return [line.strip() for line in text.splitlines() if line.strip()]
