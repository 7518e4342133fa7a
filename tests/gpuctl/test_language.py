"""Programs mean what they mean to Python and NumPy, and mistakes are pointed at."""

import numpy as np
import pytest
from gpuctl_driver import FAILED, MISUSED, assert_same

ARRAYS = {
    "x": np.arange(-5.0, 19.0, dtype=np.float32).reshape(2, 3, 4),
    "m": np.arange(12.0).reshape(4, 3),
    "i": np.array([7, -3, 0, 12], dtype=np.int32),
}

AS_IN_NUMPY = """
    1 + 2 * x - x / 4
    -i ** 2
    2 ** -m
    i ** 2 ** 2
    (i + 1) * (i - 1)
    i // 2 * 3 % 5
    i << 1 + 1 >> 1
    i | 1 ^ i & 6
    ~i + +i - - i
    i & 1 == 1
    (i >= 0) & (i != 7) | (i < -2) ^ (i <= 0) & (i > -9)
    x @ m * 2
    x * 1e-5 + 1_000 + .5 + 5. + 1_0.0_1E+1
    i + 0xFF + 0b101 + 0o17 + 0xe-1
    x * 2j + (1 - 1j) / 2
    x * (1 / 3) + pi * e
    x * True
    where(i > 0, inf, nan)
    m + [1, -2, 2 * 3]
    m * [[True], [False], [1.5], [2]]
    m - (1, 2, 3)
    x[1]
    x[-1, 2, -4]
    x[:, 1:, ::-2]
    x[..., None, 0]
    x[newaxis, :1, ..., 1:3:]
    x[(1, 2)]
    x[()]
    x[:, 5:]
    x[-10**30:10**30]
    x[:, :x.shape[1] // 2 + 1]
    x.T
    x.mT
    (x * 1j).imag + x.real
    x.sum(axis=0)
    x.sum(0, keepdims=True)
    x.max((0, -1))
    x.mean()
    sum(x, axis=x.ndim - 1,)
    sum(x, axis=None)
    sum([[1, 2], [3, 4]], axis=1)
    x.reshape(6, 4)
    x.reshape((4, -1))
    x.reshape(-1)
    reshape(x, [x.size // 2, 2])
    x.reshape(x.shape[:-1] + (2, 2))
    x.astype(int8)
    abs(x).astype("uint8").astype('int16')[1]
    m + [i[0], 2, m.sum()]
    i.astype(x.dtype)
    i.astype(float)
    float16(x)
"""


@pytest.mark.parametrize("program", [line.strip() for line in AS_IN_NUMPY.strip().splitlines()])
def test_agrees_with_numpy(gpuctl, program):
    expected = np.asarray(eval(program, vars(np) | ARRAYS))
    actual = gpuctl.evaluate(program, **ARRAYS)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


def test_plain_numbers_agree_with_python(gpuctl):
    numbers = ["7", "(-7)", "2", "(-1)", "True", "0.1", "(-2.5)"]
    symbols = ["+", "-", "*", "/", "//", "%"]
    cases = [f"{a} {symbol} {b}" for a in numbers for symbol in symbols for b in numbers]
    cases += ["2**63 - 1", "-2**63", "2**64 - 1", "2**-2", "0**0", "(-3)**3", "4**.5"]
    cases += ["1 << 62", "-9 >> 1", "-9 >> 500", "~5", "6 & 3 | 8 ^ 1", "1 // 0.1", "1 < 2"]
    program = ", ".join(cases)
    assert list(map(repr, gpuctl.json("run", program))) == list(map(repr, eval(program)))


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_huge_integer_takes_the_type_of_floats(gpuctl, dtype):
    x = np.array([1, -3], dtype)
    for program in [
        "x * 2**63",
        "-10**20 + x",
        "multiply(2**64 - 1, x)",
        "where([1, 0], x, 2**70)",
    ]:
        assert_same(gpuctl.evaluate(program, x=x), eval(program, vars(np) | {"x": x}))


def test_a_huge_integer_stays_exact_among_integers(gpuctl):
    program = "where([1.0, 0.0], 2**63 + 1, uint64([1, 2])) + 2**63"
    assert gpuctl.json("run", program) == [1, 2**63 + 2]


def test_plain_numbers_divide_by_zero_as_arrays_do(gpuctl):
    results = gpuctl.json("run", "1 / 0, -1.0 // 0, 5 // 0, 5 % 0, 5.0 % 0")
    assert results == ["Infinity", "-Infinity", 0, 0, "NaN"]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("a = 2; b = a + 1;; a * b;", 6),
        ("\n  # a comment; [\na = [1,  # inside\n 2]\na *= 3 # after\n\na\n", [3, 6]),
        ("a = 9; a -= 1; a //= 2; a **= 2; a <<= 1; a |= 1; a %= 10; a", 3),
        ("a = [[1, 2], [3, 4]]; a @= a; a[0]", [7, 10]),
        ("a = 1 + \\\n 2; a", 3),
        ("rows, columns = [[1, 2, 3]].shape; columns, rows", [3, 1]),
        ("a = 1; b = 2; a, b = b, a; a", 2),
        ("e = 1; max = max([e, 5]); max", 5),
        ("a, = [[1, 2]]; b, c = a; c", 2),
        ("values, indices = top_k([3, 9, 4], 2); indices", [1, 2]),
        ("a = [1, 2]; a += 0.5; a", [1.5, 2.5]),
        ("1,", [1]),
        ("[1, 2][0].shape", []),
    ],
)
def test_statements(gpuctl, program, expected):
    assert gpuctl.json("run", program) == expected


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_program_files(gpuctl, line_end, encoding):
    text = line_end.join(["# größe", "y = (x +", "  1) \\", " * 2", "y", ""]).encode(encoding)
    (gpuctl.folder / "p.gpuc").write_bytes(text)
    assert gpuctl.json("run", "-f", "p.gpuc", "x=3") == 8
    assert gpuctl.json("run", "x=3", "-f", "-", stdin=text) == 8
    assert "p.gpuc:2:6: unknown name 'x'" in gpuctl.error(MISUSED, "run", "-f", "p.gpuc")


def test_long_flat_programs(gpuctl):
    assignments = "".join(f"v{n + 1} = v{n} + 1\n" for n in range(100_000))
    program = assignments + "v100000" + " - 1" * 50_000
    assert gpuctl.json("run", "-f", "-", "v0=0", stdin=program.encode()) == 50_000
    chain = ("x" + " + 1" * 3000).encode()
    assert_same(gpuctl.array("-f", "-", "x=[0, 1]", stdin=chain), np.array([3000, 3001]))


@pytest.mark.parametrize("opening", ["(", "[", "-", "abs(", "x[", "2**"])
def test_nesting_is_bounded(gpuctl, opening):
    message = gpuctl.error(MISUSED, "run", "-f", "-", stdin=opening.encode() * 100_000)
    assert "nested more than 200 deep" in message
    assert len(message) < 400


# A backtick marks the character that the caret must stand under.
@pytest.mark.parametrize(
    ("marked", "status", "cause"),
    [
        ("x +`", MISUSED, "expected a value before the end"),
        ("x + `* 2", MISUSED, "expected a value, not '*'"),
        ("x `x", MISUSED, "expected an operator"),
        ("sum`(x", MISUSED, "'(' is never closed"),
        ("(x`]", MISUSED, "expected ',' or ')', not ']'"),
        ("x`)", MISUSED, "not ')'"),
        ("x[`]", MISUSED, "expected a value"),
        ("x[1:2 `3]", MISUSED, "expected ':', ',' or ']'"),
        ("0 < x `< 5", MISUSED, "cannot be chained"),
        ("x > 0 & x `< 5", MISUSED, "cannot be chained"),
        ("x > 0 `and x < 5", MISUSED, "use &"),
        ("`not x", MISUSED, "use ~"),
        ("x `if x else 0", MISUSED, "use where("),
        ("`2x", MISUSED, "'2x' is not a number"),
        ("`1__0", MISUSED, "not a number"),
        ("`1e", MISUSED, "not a number"),
        ("`0b12", MISUSED, "not a number"),
        ("x `\u2212 1", MISUSED, "unexpected character '\u2212'"),
        ("x.astype(`'int8)", MISUSED, "never closed"),
        ("x.`astype('int9')", FAILED, "unknown dtype 'int9'"),
        ("y `= x", MISUSED, "ends with an assignment"),
        ("`x + 1 = 1; x", MISUSED, "only a name or a subscript"),
        ("a = b `= x; a", MISUSED, "only one assignment"),
        ("a`, b += x; a", MISUSED, "expected '+='"),
        ("x.shape`[0] = 1; x", MISUSED, "not those of a tuple"),
        ("x[1:] `+= 0.5; x", FAILED, "a view of int64 of shape (2,) cannot hold"),
        ("a, b `= x.shape; a", MISUSED, "a tuple of 1 cannot be assigned to 2 targets"),
        ("sum(axis=0, `x)", MISUSED, "positional argument follows"),
        ("1 + `sofmax(x)", MISUSED, "did you mean 'softmax'?"),
        ("x.`maen()", MISUSED, "did you mean 'mean'?"),
        ("x.`shpae", MISUSED, "did you mean 'shape'?"),
        ("x.`sum", MISUSED, "write .sum()"),
        ("total = x;\t`totl", MISUSED, "did you mean 'total'?"),
        ("x.astype(`flaot32)", MISUSED, "did you mean 'float32'?"),
        ("x + `y", MISUSED, "pass it as y=FILE"),
        ("`np.exp(x)", MISUSED, "no prefix"),
        ("x `+ [[1, 2], [3]]", MISUSED, "item 1 has shape (1,), but item 0 has shape (2,)"),
        ("`[x, x[1:]]", FAILED, "array 1 has shape [2], but array 0 has shape [3]"),
        ("x`[1.5]", MISUSED, "not a float"),
        ("x`[x / 2]", FAILED, "indices are integers, not float64"),
        ("x`['a']", MISUSED, "not a string"),
        ("x.shape `* 2", MISUSED, "does not apply to a tuple"),
        ("x `+ None", MISUSED, "not None"),
        ("x `* 10**20", MISUSED, "does not fit in int64"),
        ("9 `** 999", MISUSED, "too large"),
        ("x `+ int8", MISUSED, "not the dtype int8"),
        ("x.dtype `+ 1", MISUSED, "the dtype int64"),
        ("x.shape`[1]", FAILED, "out of range"),
        ("x`[3]", FAILED, "3"),
        ("y = x * 2\ny `+ [1, 2]", FAILED, "broadcast"),
        ("x.`reshape(2, 2)", FAILED, "cannot become"),
        ("`sum(x, axes=0)", FAILED, "axes"),
    ],
)
def test_mistakes(gpuctl, marked, status, cause):
    program, line = marked.replace("`", ""), marked.splitlines()[-1]
    heading, shown, caret = gpuctl.error(status, "run", program, "x=[1, 2, 3]").splitlines()
    column = line.index("`")
    assert heading.startswith(f"gpuctl: program:{len(marked.splitlines())}:{column + 1}: ")
    assert cause in heading
    assert shown == "    " + line.replace("`", "").replace("\t", " ")
    assert caret == "    " + " " * column + "^"


def test_a_long_line_is_cut_around_the_caret(gpuctl):
    program = "1 + " * 200 + "oops" + " + 1" * 200
    _, shown, caret = gpuctl.error(MISUSED, "run", program).splitlines()
    assert shown[caret.index("^") :].startswith("oops")
    assert len(shown) < 140


def test_sequences_nest_only_as_deep_as_arrays(gpuctl):
    program = "t = x, x\n" + "t = t, t\n" * 1000 + "x + [t]"
    assert "at most 16 axes" in gpuctl.error(MISUSED, "run", program, "x=[1]")
