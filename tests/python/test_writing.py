"""Writing to arrays and through views, against NumPy."""

import numpy as np
import pytest

import gpuc as xp

PROGRAMS = """
    a[1][2] = -1
    b = a[0]; b += 1
    b = a[0]; a *= 2
    b = a.T[::-1]; c = b[1:3]; c[0] = [7, 8, 9]; a[2] -= 1
    b = a.reshape(2, 6); b[1, ::2] = b[0, :3]
    b = m.swapaxes(a, 0, axis2=1)[None]; b[0, 1] = 5
    a[1:] = a[:-1]
    a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
    b = a[0, 0]; a[0, 0] = 9
    b = a[0, 0, ...]; a[0, 0] = 9
    b = a[[0, 1]]; b[0] = 9
    b = a + 1; a[...] = 0
    a[a > 4] = 0.9
    a[a > 4] = a[a > 4] * 2
    a[a[:, 0] > 0] = -1
    a[a[:, 0] > 0] = [1, 2, 3, 4]
    b = a[1]; b[b > 5] = a[0, 1]
    a[[0, 0, 2], 1] = [1, 2, 3]
    a[[0, 0], 1] += 1
    a[:, 1] = np.array([1.9, 2.9, 3.9])
    b = a.astype(m.float32); b += a; b /= 2
    b = a; a **= 2; a %= 7; a <<= 1
    a.fill(3)
    b = -a; b.sort()
    b = m.unstack(a); b[1][0] = 99; b = b[1]
"""


@pytest.mark.parametrize("program", [line.strip() for line in PROGRAMS.strip().splitlines()])
@pytest.mark.parametrize("is_computed", [False, True])
def test_program(program, is_computed):
    expected = {"m": np, "np": np, "a": np.arange(12).reshape(3, 4)}
    actual = {"m": xp, "np": np, "a": xp.arange(12).reshape(3, 4)}
    exec(program, expected)
    for statement in program.split("; "):
        if is_computed:
            xp.eval([actual.get(name) for name in "abc"])
        exec(statement, actual)
    for name in expected.keys() & set("abc"):
        np.testing.assert_array_equal(np.asarray(actual[name]), expected[name], strict=True)


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("a += 0.5", TypeError),
        ("a /= 2", TypeError),
        ("a += xp.ones((2, 3), dtype=int)", ValueError),
        ("a[:2] = [1, 2, 3]", ValueError),
        ("a[0] = None", TypeError),
        ("a[3] = 0", IndexError),
        ("a[xp.asarray([True, False])] = 0", IndexError),
        ("xp.broadcast_to(a, (2, 3))[...] = 0", ValueError),
        ("del a[0]", ValueError),
    ],
)
def test_refused_write_changes_nothing(program, error):
    a = xp.arange(3)
    with pytest.raises(error):
        exec(program, {"a": a, "xp": xp})
    assert a.tolist() == [0, 1, 2]


def test_long_chain_of_views():
    base = rest = xp.zeros(2001)
    for _ in range(2000):
        rest = rest[1:]
    rest[0] = 1
    assert rest.base is base
    assert base[-2:].tolist() == [0, 1]
