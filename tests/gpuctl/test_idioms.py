"""What the Array API standard and NumPy's users expect around the functions themselves."""

import numpy as np
import pytest
from gpuctl_driver import DTYPES, FAILED, MISUSED, assert_same

X = np.array([[3, 1, 3], [2, 1, 1]], np.float32)

AS_IN_NUMPY = """
    len(x) + len(x.shape) + len([1, 2, 3]) + len(x[:0])
    x * finfo(x.dtype).eps
    x.dtype == float32
    x.dtype != float32
    prod(x.shape)
    asarray(((1, 2), (3, 4)))
    take(x, (2, 0), axis=1)
    take(x, [], axis=1)
    repeat(x[:0], [], axis=0)
    x.cumsum()
    cumsum(x, 1, int16)
    cumprod(x, axis=0)
    cumprod(3)
    linspace(x.min(), x.max(), 5)
    linspace(x[0], 5, 4, endpoint=False)
    linspace(x[:, :1], x[0] * 1j, 3)
    linspace(int8(-100), int8(100), 3)
    linspace(x[0, 0], -3, 5, dtype=int32)
    linspace(x[0, 0], 7, 1)
    linspace(True, 3, 3)
    unique_all(x).values
    unique_all(x).indices
    unique_all(x).inverse_indices
    unique_all(x).counts
    unique_counts(x).counts
    unique_inverse(x).inverse_indices
    x += 1; n = 1; n += 2; n
    x += 1; n = 1; n /= 2; n
    x += 1; n = 1; n *= 2j; n
    y = asarray(x, copy=True); y[0] = 9; x
    y = asarray(x, copy=None); y[0] = 9; x
    y = array(x, copy=False); y[0] = 9; x
    y = reshape(x, (6,), copy=True); y[0] = 9; x
    y = reshape(x, (6,), copy=False); y[0] = 9; x
    y = astype(x, float32); y[0] = 9; x
    y = astype(x, float32, copy=False); y[0] = 9; x
    y = astype(x, float64, copy=False); y[0] = 9; x
"""


@pytest.mark.parametrize("program", [line.strip() for line in AS_IN_NUMPY.strip().splitlines()])
def test_as_in_numpy(gpuctl, program):
    names = vars(np) | {"x": X.copy()}
    statements, _, last = program.rpartition("; ")
    exec(statements, names)
    assert_same(gpuctl.evaluate(program, x=X), np.asarray(eval(last, names)))


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_limits_of_types(gpuctl, dtype):
    function, fields = "iinfo", ["bits", "min", "max", "dtype"]
    if "int" not in dtype:
        function, fields = "finfo", [*fields, "eps", "smallest_normal"]
    info = getattr(np, function)(dtype)
    values = [getattr(info, field) for field in fields]
    expected = [str(v) if isinstance(v, np.dtype) else np.asarray(v).item() for v in values]
    for argument in (dtype, f"'{dtype}'", f"ones(2, {dtype})"):
        program = ", ".join(f"{function}({argument}).{field}" for field in fields)
        assert gpuctl.json("run", program) == expected


@pytest.mark.parametrize("operator", ["//", "%", "/", "**"])
def test_plain_numbers_follow_the_rules_of_arrays(gpuctl, operator):
    numbers = ["(-inf)", "(-4.0)", "(-0.0)", "0.0", "2.0", "inf", "nan"]
    pairs = [(a, b) for a in numbers for b in numbers]
    plain = ", ".join(f"{a} {operator} {b}" for a, b in pairs)
    left, right = (", ".join(side) for side in zip(*pairs, strict=True))
    expected = gpuctl.text("run", f"[{left}] {operator} [{right}]", "--json")
    assert gpuctl.text("run", f"[{plain}]", "--json") == expected


def test_top_k_names_its_results(gpuctl):
    assert gpuctl.json("run", "t = top_k([5, 9, 7], 2); t.indices, t.values") == [[1, 2], [9, 7]]


def test_dtypes_are_printed_but_not_saved(gpuctl):
    assert gpuctl.text("run", "result_type(int8, uint8)") == "int16\n"
    assert gpuctl.json("run", "x.shape, x.dtype, x[0, 0]", *gpuctl.save(x=X)) == [
        [2, 3],
        "float32",
        3,
    ]
    assert "not the dtype int8" in gpuctl.error(MISUSED, "run", "int8", "-o", "x.npy")


@pytest.mark.parametrize(
    ("program", "status", "cause"),
    [
        ("finfo(int8)", FAILED, "int8"),
        ("iinfo([0.5])", FAILED, "float64"),
        ("finfo('real')", MISUSED, "unknown dtype 'real'"),
        ("iinfo(int8).eps", MISUSED, "this tuple has bits, max, min, dtype"),
        ("x = zeros(2); x[0] = 1j; x", FAILED, "a complex number does not fit in float64"),
        ("x = [1, 2] + 0; x[x > 1] = 1j; x", FAILED, "a complex number does not fit"),
        ("uniform(nan, 1)", FAILED, "NaN"),
        ("normal(0, -1)", FAILED, "not negative"),
        ("len(3)", FAILED, "no length"),
        ("len()", MISUSED, "one positional argument"),
        ("asarray([1], copy='yes')", MISUSED, "'copy' is True, False or None"),
    ],
)
def test_mistakes(gpuctl, program, status, cause):
    assert cause in gpuctl.error(status, "run", program)
