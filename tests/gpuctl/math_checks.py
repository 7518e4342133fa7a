"""What the tests of the math functions share."""

import os

import numpy as np
from gpuctl_driver import DTYPES, FAILED

REALS = [name for name in DTYPES if "complex" not in name]
FLOATS = [name for name in DTYPES if "float" in name]


def affordable(device, dtypes, few=("float32",)):
    """Every type costs a compiling device new kernels, so it gets a few unless asked for all."""
    return dtypes if device == "host" or os.environ.get("GPUC_TEST_THOROUGH") == "1" else few


def whole_numbers(dtype, *shape, limit=4, seed=0):
    """Small and often repeated, so that sums are exact and sorts have ties."""
    rng = np.random.default_rng([seed, *shape])
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(shape) < 0.5
    real, imag = rng.integers(0 if kind == "u" else -limit, limit + 1, (2, *shape))
    return np.asarray(real + 1j * imag if kind == "c" else real).astype(dtype)


def with_extremes(dtype, *shape, seed=0):
    """Whole numbers mixed with the type's limits and special values, each more than once."""
    x = whole_numbers(dtype, *shape, seed=seed)
    if x.dtype.kind in "iu":
        limits = np.iinfo(dtype)
        special = np.array([limits.min, limits.max, limits.max - 1], dtype)
    elif x.dtype.kind == "b":
        return x
    else:
        parts = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal]
        pairs = [complex(real, imag) for real in (1, np.nan) for imag in (2, np.inf, np.nan)]
        special = np.array(parts + pairs if x.dtype.kind == "c" else parts, dtype)
    places = np.random.default_rng(seed).permutation(x.size)[: 2 * special.size]
    x.flat[places] = special
    return x


def results(gpuctl, expressions, *options, **arrays):
    """The values of several expressions, from one job."""
    files = [f"result{i}.npy" for i in range(len(expressions))]
    outputs = [word for file in files for word in ("-o", file)]
    gpuctl.output("run", ", ".join(expressions), *gpuctl.save(**arrays), *outputs, *options)
    return [np.load(gpuctl.folder / file) for file in files]


def check(gpuctl, expected, tolerance=0, **arrays):
    """`expected` maps expressions to their values, whose shapes and types must match too."""
    computed = results(gpuctl, list(expected), **arrays)
    for (expression, value), actual in zip(expected.items(), computed, strict=True):
        label = f"{expression} with { {name: str(x.dtype) for name, x in arrays.items()} }"
        if tolerance:
            np.testing.assert_allclose(
                actual, value, rtol=tolerance, atol=tolerance, err_msg=label, strict=True
            )
        else:
            np.testing.assert_array_equal(actual, value, err_msg=label, strict=True)


def items(call, values):
    """For `check`: each result of a function that gives several."""
    return {f"{call}[{i}]": value for i, value in enumerate(values)}


def assert_refused(gpuctl, program, message):
    assert message in gpuctl.error(FAILED, "run", program)
