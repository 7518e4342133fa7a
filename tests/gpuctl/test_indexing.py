"""Gathers, scatters, subscripts and assignment. numpy_programs.arrays_of has the arrays."""

import random

import numpy as np
import pytest
from gpuctl_driver import FAILED, assert_same
from numpy_programs import arrays_of, assert_agrees, check_on_device, lines, numpy_results

GATHERS = """
    take(v, i), take(m, u), take(x, u, axis=1), take(m, -1, axis=1), take(s, [0, 0])
    take(m, i[:0], axis=0), take(z, [1], axis=0), take(z, i[:0], axis=1)
    take(v, [7, -8, -7, 2**62], mode='fill', fill_value=1), take(m, i + 3, 0, 'fill')
    take(z, i, axis=1, mode='fill', fill_value=s)
    take_along_axis(m, i[:, None]), take_along_axis(m, i[None], axis=1)
    take_along_axis(x, u[None, :, :1], 1), take_along_axis(m, i, axis=None)
    take_along_axis(m, i[:, None] * 3, mode='fill', fill_value=1)
    take_axes(m, (i, [4, 0])), take_axes(x, [None, i]), take_axes(x, (None, None))
    take_axes(x, (i, None, u[0]))
    take_axes(m, ([0, 4, -1], [5, 1, -6]), mode='fill', fill_value=1)
"""

SCATTERS = """
    put(v, i, m[0, :4]), put(m, u, 1), put(s, 0, 1), put(m, i[:0], 1)
    put(m, i, m, axis=0), put(x, u, x[0, 0, :2], axis=-1)
    put(v, [7, 1, -8], v[:3], mode='drop'), put(z, [0], 1, axis=1, mode='drop')
    put_along_axis(m, i[:, None], v[:4, None]), put_along_axis(m, i, 1, axis=None)
    put_along_axis(m, [[0, 9, 0]], m[:, :3], mode='drop')
    scatter_add(v, i, m[0, :4]), scatter_add(m, i, m), scatter_add(z, [0], 1)
    scatter_add(x, u, 1, axis=1), scatter_add(m, [25, 3, 3], s, axis=None, mode='drop')
    add_along_axis(m, [[1, 1, 0]], m[:, :3])
"""

SUBSCRIPTS = """
    v[i], m[i], m[u], m[:, i], m[[]], m[i[0]], x[..., u], z[[1, 0]]
    m[i, i], m[u, [4, 0]], m[i[:, None], [0, 1]], m[(0, 1), 2], m[i, -1]
    x[:, i, i], x[i, :, i], x[u, 1:3, 0], x[1, :, i], x[:, 1, u]
    x[None, i, ..., i], x[:, i, None, i], x[:, i, ..., i], x[::-1, None, u]
    m[b], x[:, b], m[b[:, 0]], m[:, b[0]], v[v != v]
    x[1, b], x[[0], b], x[i[:2], :, b[0]], x[..., b, None]
    m[True], m[False], s[True], m[:, True, i], m[True, 1], z[z == z]
    x[:, ::-1][i][:, u].T[1:]
"""

ASSIGNMENTS = """
    m[1:3, ::2] = 0; m
    m[...] = v[:5]; s[()] = 1; z[:] = 1; v[3:3] = 1; m, s, z, v
    m[::-1] = m; v[1:] = v[:-1]; m, v
    m[1][2] = 1; x[1][::2][..., -1] = v[None, None, :2]; m, x
    m.T[0] = v[:4]; x.reshape(6, 10)[1:, 3] = 1; flip(v)[:2] = 0; m, x, v
    row = m[0]; row += v[:5]; m[0, 0] = 0; m, row
    column = m[:, 1]; part = column[1:]; part[::2] = 1; m[3] = 0; m, column, part
    y = m; y[0] = 1; c = m.copy(); c[1] = 0; f = m.flatten(); f[-1] = 1; m, c, f
    y = m[i]; y[0] = 0; p = pad(v, 1); p[:2] = 1; m, y, v, p
    first = v[0]; v[0] = v[1]; v[1] = first; v[2], v[3] = v[3], v[2]; v
    m[0], m[1] = m[1], m[0]; m
    rows = unstack(m); rows[1][::2] = 0; m, rows[1]
    cell = m[1, 2, ...]; cell += s; total = s; total = total + s; m, s
    m[i] = m; v[u] = m[:2, :2]; m, v
    m[i] += v[:5]; v[i] *= v[:4]; m[0, 0] += s; m, v
    m[i, i] = v[:4]; x[i, :, i] = m[:, :4]; m, x
    x[::-1, 1:][:, i] = 1; m.T[i, 1:] = v[:3]; x, m
    m[b] = 1; x[:, b] = v; m, x
    m[b] = v; x[x == 0] = 1; m[b[:, 0], 1] += s; m, x
    m[~b] *= s; m
    dynamic_slice(m, i[:2], (2, 3))[...] = 1; dynamic_slice(v, i[2], 2)[0] = 0; m, v
    sliding_window_view(v, 2)[::2] = m[:3, :2]; v
    sliding_window_view(v, 4)[::2, ::3] = m[:2, :2]; v
"""

# NumPy cannot write through these, so each has another program that does the same.
OTHER_VIEWS = [
    ("diagonal(m, 1)[...] = v[:4]; m", "m[arange(4), arange(1, 5)] = v[:4]; m"),
    ("m.T.reshape(-1)[3:11] = 0; m", "m.T.flat[3:11] = 0; m"),
    ("broadcast_to(v, (3, 7))[1, :2] = 0; v", "v[:2] = 0; v"),
    ("broadcast_to(v, (3, 7))[[1]] = 0; v", "v[:] = 0; v"),
    ("pad(m, 1)[:3, 2:] = x[0, :3]; m", "m[:2, 1:] = x[0, 1:3, :4]; m"),
    ("pad(v, 2)[1:6] = m[0]; pad(z, 1)[...] = 1; v, z", "v[:4] = m[0, 1:]; v, z"),
    ("pad(v, 3, 'wrap')[:5] = m[0]; v", "v[[4, 5, 6, 0, 1]] = m[0]; v"),
    ("pad(m, 2, 'edge')[2:-2, 0] = v[:4]; m", "m[:, 0] = v[:4]; m"),
    ("roll(m, (1, 2), (0, 1))[0] = v[:5]; m", "m[-1] = roll(v[:5], -2); m"),
    ("m[[3, 1]][:, [0, 0, 2]] = v[:3]; m", "m[[[3], [1]], [0, 2]] = v[1:3]; m"),
    ("pad(v[i], 1)[:3] = m[0, :3]; v", "v[[2, 0]] = m[0, 1:3]; v"),
    ("take(v, [9, 1], mode='fill')[...] = m[0, :2]; v", "v[1] = m[0, 1]; v"),
    ("take_axes(m, ([0, 2], [1, 3]))[...] = 1; m", "m[:3:2, 1::2] = 1; m"),
    ("take_along_axis(v[None], u)[...] = m[:2, :2]; v", "v[u] = m[:2, :2]; v"),
]


@pytest.mark.parametrize("program", lines(GATHERS + SCATTERS + SUBSCRIPTS + ASSIGNMENTS))
def test_agrees_with_numpy(on_device, device, program):
    check_on_device(on_device, device, program)


@pytest.mark.parametrize(("program", "reference"), OTHER_VIEWS)
def test_writes_through_other_views(on_device, device, program, reference):
    check_on_device(on_device, device, program, reference)


def test_a_list_is_written_as_an_array(gpuctl):
    program = "a = [1, 2, 3]; b = a; a[0] = 7.9; b[1:] += 1; t = a, 1; t[0][2] = 0; a, b, [a, a][1]"
    assert gpuctl.json("run", program) == [[7, 3, 0]] * 3


def test_an_update_reads_before_it_writes(on_device):
    assert (
        on_device.json("run", "x = arange(10000).reshape(100, 100); x += x.T; x.sum()") == 99990000
    )


def test_the_last_of_many_writes_wins(on_device):
    rng = np.random.default_rng(0)
    arrays = {"x": np.zeros((50, 3), np.int32), "ids": rng.integers(-50, 50, 20_000)}
    arrays["w"] = rng.integers(0, 99, (20_000, 3), np.int32)
    assert_agrees(on_device, "y = scatter_add(x, ids, w); x[ids] = w; x, y", arrays)


def test_random_subscripts(gpuctl):
    rng, arrays = random.Random(1), arrays_of("int32")
    items = ["0", "-2", ":", ":", "1:", "::-2", "None", "...", "i", "u", "[1]", "b", "b[0]", "True"]
    checked = 0
    while checked < 150:
        subscript = ", ".join(rng.choices(items, k=rng.randint(1, 4)))
        program = f"y = x[{subscript}] + 0; x[{subscript}] = arange(y.size).reshape(y.shape); x, y"
        try:
            numpy_results(program, arrays)
        except IndexError:
            gpuctl.error(FAILED, "run", program, *gpuctl.save(**arrays))
            continue
        assert_agrees(gpuctl, program, arrays)
        checked += 1


def random_view(rng, view, shape):
    """One more view of a nonempty one. Its index lists name no element twice."""
    axis = rng.randrange(len(shape))
    length = shape[axis]
    before = ":, " * axis
    return rng.choice(
        [
            f"{view}[{before}{rng.randrange(length)}::{rng.choice([1, 2, 3, -1, -2])}]",
            f"{view}[{before}{rng.sample(range(length), rng.randint(1, length))}]",
            f"{view}.T",
            f"{view}.reshape({length}, -1)",
            f"roll({view}, 3, {axis})",
            f"diagonal({view}[None], {rng.randrange(length)}, 0, {axis + 1})",
            f"sliding_window_view({view}, {min(length, 2)}, {axis})",
            f"broadcast_to({view}, {(2, *shape)})",
            f"pad({view}, (1, 0), constant_values=-1)",
            f"pad({view}, (0, 1), {rng.choice(['edge', 'reflect', 'wrap'])!r})",
        ]
    )


def test_random_stacks_of_views(gpuctl):
    rng, x = random.Random(2), np.arange(60).reshape(3, 4, 5)
    for _ in range(200):
        view, positions = "x", x
        for _ in range(rng.randint(1, 6)):
            view = random_view(rng, view, positions.shape)
            (positions,) = numpy_results(view, {"x": x})
        assert_same(gpuctl.evaluate(view, x=x), positions)

        values = 100 + np.arange(positions.size).reshape(positions.shape)
        words = [f"{view}[...] = values; x", *gpuctl.save(x=x, values=values)]
        written = positions[positions >= 0]
        if len(set(written)) < len(written):
            assert "repeats elements" in gpuctl.error(FAILED, "run", *words)
        else:
            expected = x.copy()
            expected.flat[written] = values[positions >= 0]
            assert_same(gpuctl.array(*words), expected)


def test_contiguity(gpuctl):
    views = ["x", "x[1]", "x[1:]", "x[:, 1:]", "x.T", "x.T.T", "x[::-1]", "x[1, 2:3, ::1]"]
    views += ["x[:1, :1, ::2]", "x[:, :0]", "x[0, 0, 0, ...]", "x[None].reshape(-1)[3:]"]
    arguments = gpuctl.save(**arrays_of("int8"))
    answers = gpuctl.json("run", ", ".join(f"{view}.contiguous" for view in views), *arguments)
    flags = ", ".join(f"{view}.flags.c_contiguous" for view in views)
    assert answers == numpy_results(flags, arrays_of("int8"))
    assert not gpuctl.json("run", "pad(x, 1).contiguous", *arguments)


@pytest.mark.parametrize("program", ["x[x > 3] = 0; x", "x[1:, ::2] = 0; x", "x[i] += 1; x"])
def test_assignments_run_no_job_of_their_own(gpuctl, program):
    before = gpuctl.json("status")["jobs"]["done"]
    gpuctl.output("run", program, *gpuctl.save(**arrays_of("int8")))
    assert gpuctl.json("status")["jobs"]["done"] == before + 1


OUT_OF_RANGE = """
    take(v, [0, 7])
    v[[-8]]
    v[uint64([1]) * (2**64 - 1)]
    m[[0, 1], [1, 5]]
    m[[1], uint64([1]) * (2**64 - 1)]
    take(z, [0], axis=1)
    put(v, [7], 1)
    scatter_add(m, [-5], 1)
    m[1:3][[2]] = 0; m
    pad(v[[9]], 1)[...] = 0; v
"""


@pytest.mark.parametrize("program", lines(OUT_OF_RANGE))
def test_an_index_out_of_range_fails_the_job(on_device, program):
    message = on_device.error(FAILED, "run", program, *on_device.save(**arrays_of("int8")))
    assert "out of range" in message


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("take(v, 0.5)", "indices are integers, not float64"),
        ("take(v, i, axis=1)", "out of range"),
        ("take(v, i, mode='drop')", "must be 'fail' or 'fill'"),
        ("take(v, i, fill_value=1)", "only with mode 'fill'"),
        ("take(v, i, mode='fill', fill_value=v)", "does not broadcast"),
        ("take_along_axis(m, i)", "do not fit"),
        ("take_axes(v, (i, i))", "too many"),
        ("take_axes(m, (u, i))", "not one axis"),
        ("put(v, i, 1, mode='fill')", "must be 'fail' or 'drop'"),
        ("put(v, i, v)", "does not broadcast"),
        ("put_along_axis(v, i, 300)", "300 does not fit in int8"),
        ("m[i, [0, 1]]", "the index arrays disagree"),
        ("m[b.T]", "a mask of shape [5,4] does not match"),
        ("m[b, 0]", "too many"),
        ("m[0] = v; m", "does not broadcast"),
        ("m[b] = [1, 2]; m", "does not broadcast"),
        ("m[b] = 300; m", "300 does not fit in int8"),
        ("broadcast_to(v, (2**40, 7))[...] = 0; v", "repeats elements"),
        ("sliding_window_view(v, 2)[:2] = 0; v", "repeats elements"),
        ("w = sliding_window_view(v, 3); w += 1; v", "repeats elements"),
        ("pad(v, 1, 'edge')[:2] = 0; v", "repeats elements"),
        ("pad(m, 1, 'reflect')[...] = 0; m", "repeats elements"),
        ("pad(pad(v, 1, 'wrap'), 1)[...] = 0; v", "repeats elements"),
    ],
)
def test_mistakes(gpuctl, program, cause):
    assert cause in gpuctl.error(FAILED, "run", program, *gpuctl.save(**arrays_of("int8")))
