"""Reading and writing .npy files."""

import struct

import numpy as np
import pytest
from gpuctl_driver import DTYPES, MISUSED, assert_same, npy_bytes


def sample(dtype):
    values = np.arange(24).reshape(2, 3, 4) * 5
    return (values + 1j * values[::-1] if "complex" in dtype else values).astype(dtype)


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode() + data


def with_shape(shape, data=b""):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_layout(gpuctl, dtype):
    x = sample(dtype)
    swapped = x.astype(x.dtype.newbyteorder())
    for stored in (x, swapped, np.asfortranarray(x), np.asfortranarray(swapped)):
        assert_same(gpuctl.evaluate("x", x=stored), x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (2,) + (1,) * 15, (700, 900)])
def test_versions_and_shapes_through_pipes(gpuctl, version, shape):
    x = np.random.default_rng(1).random(shape)
    assert_same(gpuctl.array("x", "x=-", stdin=npy_bytes(x, version)), x)


@pytest.mark.parametrize("name", ["X.NPY", "x", "[1].npy", "a=b c.npy", "1.npy"])
def test_file_names(gpuctl, name):
    (gpuctl.folder / name).write_bytes(npy_bytes([1, 2]))
    assert gpuctl.json("run", "x", f"x={name}") == [1, 2]


def test_a_header_from_another_writer(gpuctl):
    header = '{"shape":(2L,1L),"fortran_order":False,"descr":"=u1"}'
    assert gpuctl.json("run", "x", "x=-", stdin=with_header(header, b"\1\2")) == [[1], [2]]


def test_any_nonzero_byte_is_true(gpuctl):
    assert gpuctl.evaluate("sum(x)", x=np.array([0, 2, 255], np.uint8).view(bool)) == 2


def test_a_zero_dimensional_file_keeps_its_type(gpuctl):
    assert gpuctl.evaluate("a * x", a=np.float64(2), x=np.ones(2, np.float32)).dtype == np.float64


def test_bfloat16_is_written_as_float32(gpuctl):
    x = np.arange(5000, dtype=np.float32) % 256 - 128
    assert_same(gpuctl.evaluate("x.astype(bfloat16)", x=x), x)


GOOD = npy_bytes(np.arange(6, dtype=np.float32))
BAD_FILES = {
    "empty": (b"", "not a .npy file"),
    "text": (b"1,2,3\n4,5,6\n", "not a .npy file"),
    "short header": (GOOD[:40], "ends in its header"),
    "short data": (GOOD[:-1], "truncated: float32 of shape (6,) needs 24 bytes, but there are 23"),
    "long data": (GOOD + b"\0", "too long"),
    "version": (GOOD[:6] + b"\4" + GOOD[7:], "version 4.0"),
    "huge header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "4294967295 bytes"),
    "objects": (npy_bytes(np.array([{}], object)), "Python objects"),
    "strings": (npy_bytes(np.array(["a"])), "strings"),
    "records": (npy_bytes(np.zeros(2, "i4,f4")), "structured"),
    "dates": (npy_bytes(np.zeros(2, "M8[s]")), "dates"),
    "promised data": (with_shape((10**12,)), "truncated"),
    "overflowing size": (with_shape((2**40, 2**40)), str(2**40)),
    "overflowing length": (with_shape((10**30,)), "overflows"),
    "negative length": (with_shape((-1,)), "not a whole number"),
    "too many axes": (with_shape((1,) * 17), "at most 16 axes"),
    "missing key": (with_header("{'descr': '<f4', 'shape': ()}"), "'fortran_order' is missing"),
    "unclosed": (with_header("{'descr': '<f4"), "malformed"),
}


@pytest.mark.parametrize(("content", "cause"), BAD_FILES.values(), ids=BAD_FILES.keys())
def test_bad_files_are_named_with_the_cause(gpuctl, content, cause):
    (gpuctl.folder / "bad.npy").write_bytes(content)
    message = gpuctl.error(MISUSED, "run", "x", "x=bad.npy")
    assert message.startswith("gpuctl: bad.npy: ")
    assert cause in message


def test_a_pipe_of_the_wrong_length(gpuctl):
    for content in [GOOD[:length] for length in range(0, len(GOOD), 7)] + [GOOD * 2]:
        assert "standard input: " in gpuctl.error(MISUSED, "run", "x", "x=-", stdin=content)
