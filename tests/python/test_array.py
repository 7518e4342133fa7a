"""Functions, operators and methods, against NumPy."""

import copy
import inspect
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
from python_driver import BUILD

import gpuc as xp

DATA = {
    "x": np.linspace(-2, 3, 12, dtype=np.float32).reshape(3, 4),
    "v": np.array([0.5, -1.0, 2.0, 0.5]),
    "u8": np.array([0, 7, 200, 255], np.uint8),
    "u64": np.array([1, 2**63 + 5], np.uint64),
    "ids": np.array([[2, 0], [-1, 1]]),
    "mask": np.array([True, False, True, True]),
    "z": np.array([1 + 2j, -3j], np.complex64),
}

EXPRESSIONS = """
    x * 2.5 + 1
    1 - x ** 2 / 3
    2 ** u8[:2] + -x[0, :2] % 2
    u8 / 255
    u8 // 3 << 1 | 1
    ~mask & (u8 > 7) ^ True
    x * mask
    x + np.ones(4)
    np.ones(4, np.float32) - x
    np.float64(2) * x
    x * np.int8(2)
    x + [1, 2, 3, 4]
    x + 2 ** 70
    u64 + 2 ** 63
    u8 < 300
    abs(z * 2j)
    z.real - z.imag
    x @ v
    x.T @ x
    x.mT.dot(x)
    x.reshape(2, -1)
    x.reshape((4, 3)).transpose(1, 0)
    x.astype("i4")
    x.astype(int).mean(axis=0)
    x.astype(m.float16).sum(1, keepdims=True)
    u8.sum()
    u8.mean()
    x.std(ddof=1)
    x.argmax(axis=np.int64(1))
    x.clip(0, 1).cumsum()
    x[1:, ::-2]
    x[..., None, 1]
    x[ids]
    x[[0, 2], [1, 3]]
    x[:, mask]
    x[x > 0]
    x[np.int32(1)]
    x[ids[0, 0]]
    x[[]]
    x[mask[:0]]
    x[True]
    x[-10 ** 30 : 10 ** 30]
    divmod(u8, 7)[1]
    m.add(1, 2.5)
    m.add(1, 2) * u8
    m.zeros([2, 3], dtype=m.int16)
    m.full((2,), 2 ** 63, dtype=m.uint64)
    m.arange(2, 7.5)
    m.eye(2, k=-2 ** 70)
    m.linspace(0, 1j, 3)
    m.asarray([v, v * 2])
    m.asarray([[x[0, 0], 2.0], [3.0, x[1, 1]]], dtype=m.float32)
    m.asarray(np.arange(6, dtype=">i2").reshape(2, 3).T)
    m.concatenate([v, np.ones(2), [5.0]])
    m.stack((v, v), axis=1)
    m.where(mask, v, 0)
    m.where(x > 1)[0]
    m.round(x / 3, 2)
    u8[:3].round(-1)
    next(reversed(x))
    m.full(2, 2 ** 70, dtype=m.float32)
    m.pad(x, [(1, 0), (0, 2)], constant_values=9)
    m.repeat(v, [1, 0, 2, 1])
    m.meshgrid(v, v[:2])[1]
    m.unstack(x, axis=1)[2]
    m.unique_counts(v).counts
    m.nonzero(x > 1)[1]
    m.bincount(u8)
    m.dot(x.reshape(3, 2, 2), x.reshape(2, 2, 3))
"""


def same(actual, expected):
    assert isinstance(actual, xp.Array)
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    if expected.dtype.kind in "fc":
        np.testing.assert_allclose(np.asarray(actual), expected, 8 * np.finfo(expected.dtype).eps)
    else:
        np.testing.assert_array_equal(np.asarray(actual), expected)


def arrays():
    return {name: xp.asarray(values) for name, values in DATA.items()}


@pytest.mark.parametrize("text", [line.strip() for line in EXPRESSIONS.strip().splitlines()])
def test_expression(text):
    expected = eval(text, DATA | {"m": np, "np": np})
    for _remembered in (False, True):
        same(eval(text, arrays() | {"m": xp, "np": np}), expected)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("x + ids", ValueError, r"^add: shapes \[3,4\] and \[2,2\]"),
        ("u8 + 1, u8 + 300", ValueError, "300 does not fit in uint8"),
        ("u8 + 2 ** 64", OverflowError, "does not fit"),
        ("x & x", TypeError, "float32"),
        ("x + 'a'", TypeError, "unsupported operand"),
        ("x[3]", IndexError, "out of range"),
        ("x[0, 0, 0]", IndexError, None),
        ("x[(None,) * 99]", ValueError, None),
        ("x[1.5]", IndexError, "not an integer"),
        ("x[v]", IndexError, "float64"),
        ("x.sum(axis=2)", IndexError, "axis"),
        ("x.sum(axes=0)", TypeError, "unexpected keyword"),
        ("x.sum(0, axis=0)", TypeError, "multiple values"),
        ("xp.add(x)", TypeError, "needs 2"),
        ("xp.exp(x, x)", TypeError, "at most 1"),
        ("xp.zeros(-1)", ValueError, None),
        ("xp.roll(x, (2 ** 80,), 0)", OverflowError, None),
        ("xp.zeros(2 ** 80)", OverflowError, None),
        ("xp.zeros(2, dtype=object)", TypeError, "object"),
        ("xp.zeros(2, device='tpu')", ValueError, "no device 'tpu'"),
        ("xp.asarray(['a'])", TypeError, "dtype"),
        ("xp.asarray(np.ma.array([1], mask=[True]))", TypeError, "masked"),
        ("xp.asarray(np.ones((1,) * 17))", ValueError, "16 axes"),
        ("xp.asarray(np.ones(2), copy=False)", ValueError, "without a copy"),
        ("bool(x)", ValueError, "any"),
        ("float(x)", TypeError, "one number"),
        ("len(x.sum())", TypeError, "length"),
        ("range(v[0])", TypeError, "not an integer"),
        ("hash(x)", TypeError, "unhashable"),
        ("xp.Array()", TypeError, None),
    ],
)
def test_mistake_is_reported_by_its_call(text, error, message):
    given = arrays()
    with pytest.raises(error, match=message):
        eval(text, given | {"xp": xp, "np": np})
    same(given["x"] + 1, DATA["x"] + 1)


def test_reading():
    x = xp.arange(6).reshape(2, 3)
    assert (len(x), x.size, x.nbytes, x.ndim) == (2, 6, 48, 2)
    assert x.tolist() == [row.tolist() for row in x] == [[0, 1, 2], [3, 4, 5]]
    assert (int(x[1, 1]), float(x.mean()), complex(x[0, 1]), "abc"[x[0, 2]]) == (4, 2.5, 1, "c")
    assert 5 in x
    assert 6 not in x
    assert f"{x.mean():.2f} {x[0]}" == "2.50 [0 1 2]"
    assert repr(x[0]) == "Array([0, 1, 2], dtype=int64)"
    assert np.zeros(1, x.dtype).dtype == xp.int64
    assert weakref.ref(x)() is x


@pytest.mark.parametrize("length", [3, 100_000])
def test_data_is_copied_both_ways(length):
    source = np.ones(length)
    x = xp.asarray(source)
    source[:] = 2
    np.asarray(x)[:] = 3
    assert np.asarray(x).max() == float(x.max()) == 1


def test_lists_are_read_at_the_call():
    shape, ids = [3, 2], [0, 1]
    x = xp.arange(6).reshape(shape)[ids]
    shape.reverse()
    ids.clear()
    assert x.tolist() == [[0, 1], [2, 3]]


def test_bfloat16():
    pytest.importorskip("ml_dtypes")
    x = xp.asarray([1.0, 257.0], dtype=xp.bfloat16)
    assert x.dtype == xp.bfloat16
    assert (x * 2).tolist() == [2, 512]
    assert xp.asarray(np.asarray(x)).astype("float32").tolist() == [1, 256]
    assert xp.finfo(x).eps == 2**-7


def test_copies_are_independent():
    x = xp.arange(3.0)
    copies = [x.copy(), copy.copy(x), copy.deepcopy(x), xp.array(x), x.astype(x.dtype), +x]
    copies += [pickle.loads(pickle.dumps(x)), xp.reshape(x, -1, copy=True), x.flatten()]
    assert xp.asarray(x) is x
    x += 1
    assert all(each.tolist() == [0, 1, 2] for each in copies)


def test_an_unpickled_array_is_not_tied_by_its_first_use(other_device):
    x = pickle.loads(pickle.dumps(xp.arange(3.0)))
    with xp.policy(device=other_device):
        assert (x + 1).device == other_device
    assert x.device == "host"


def test_a_write_to_an_unpickled_constant_is_noticed():
    scale = pickle.loads(pickle.dumps(xp.asarray(2.0)))
    scaled = xp.compile(lambda x: x * float(scale))
    assert float(scaled(xp.ones(()))) == 2
    scale[...] = 3
    assert float(scaled(xp.ones(()))) == 3


def test_a_view_may_be_detached_while_its_base_is_unparked(daemon):
    script = """
        from gpuc import _core
        base = xp.arange(5)
        view = base[1:3]
        base += 1
        _core.park(base)
        _core.watch_unparking(lambda _: _core.detach(view, 0))
        print(view.tolist())
    """
    assert daemon.run(script) == "[2, 3]"


def test_functions_describe_themselves():
    assert str(inspect.signature(xp.softmax)) == "(x, axis=-1)"
    assert "device" in inspect.signature(xp.zeros).parameters
    assert xp.erf.__doc__ == "The error function."
    assert pickle.loads(pickle.dumps(xp.tanh)) is xp.tanh


def test_type_information(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "user.py").write_text(
        "import gpuc as xp\n"
        "x: xp.Array = xp.softmax(xp.zeros(3, dtype=xp.float32) * 2).sum()\n"
        "y: xp.Array = xp.top_k(x, 1).indices + xp.random.default_rng(1).random(2)\n"
        "xp.softmax(x, axes=0)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", BUILD / "mypy", "user.py"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    errors = [line for line in report.splitlines() if "error:" in line]
    assert len(errors) == 1, report
    assert 'user.py:4: error: Unexpected keyword argument "axes"' in errors[0]


def test_inspection():
    info = xp.ones(1).__array_namespace__().__array_namespace_info__()
    assert info.default_device() == xp.ones(1).device == "host"
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
    assert xp.result_type(xp.int8, xp.ones(1, dtype="uint8"), 1) == xp.int16
    assert xp.broadcast_shapes((2, 1), (3,)) == (2, 3)
    assert xp.isdtype(xp.uint8, ("bool", "integral"))
    assert xp.iinfo(xp.int8).min == -128


@pytest.mark.parametrize(
    "text",
    [
        "np.sum(x)",
        "np.sum(x, 1, None, None, True)",
        "np.std(x, 0, None, None, 1)",
        "np.amax(x, axis=0)",
        "np.exp(x)",
        "np.add.reduce(x)",
        "np.clip(x, a_min=0, a_max=1)",
        "np.concatenate([x, np.ones((1, 4))])",
        "np.where(mask, v, 0)",
        "np.dot(x, v)",
        "np.ones((2, 3)) @ x",
    ],
)
def test_numpy_functions_stay_on_the_device(text):
    same(eval(text, arrays() | {"np": np}), eval(text, DATA | {"np": np}))


@pytest.mark.parametrize(
    "text",
    [
        "np.nanquantile(x, 0.5)",
        "np.append(v, v)",
        "np.pad(v, 2, mode='symmetric')",
        "np.sum(x, where=mask)",
        "np.sort(v, kind='stable')",
        "np.i0(v)",
        "np.add.outer(v, v)",
        "np.linalg.norm(v)",
        "np.shape(x)",
    ],
)
def test_other_numpy_functions_run_on_the_host(text):
    np.testing.assert_array_equal(eval(text, arrays() | {"np": np}), eval(text, DATA | {"np": np}))


def test_numpy_writes_are_not_lost():
    x, total = xp.zeros(3), np.ones(3)
    assert np.add(total, 1, out=x) is x
    np.add.at(x, [0, 0], 1)
    total += x
    assert total.tolist() == [5, 3, 3]
    assert np.clip(x, 3, None, out=x) is x
    assert x.tolist() == [4, 3, 3]
    assert np.nanvar(xp.eye(3) * 3, 0, out=x) is x  # by NumPy
    assert np.maximum.accumulate(xp.asarray([1, 0, 7]) + x, out=x) is x
    x.flat[1] = 0
    assert x.tolist() == [3, 0, 9]
    with pytest.raises(ValueError, match="read-only"):
        np.put(x, [0], [9])
