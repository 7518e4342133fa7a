"""Random mixes of views, writes, jobs and forgetting, against NumPy doing the same."""

import os
import random

import numpy as np
import pytest

import gpuc as xp

STATEMENTS = [
    "{a} = {b} + {c}",
    "{a} = {b} * 3 % 11",
    "{a} = {b}.T",
    "{a} = {b}[::-1]",
    "{a} = {b}.copy()",
    "{a} = m.asarray(np.asarray({b}).copy())",
    "{a} = m.sort({b}, axis=0)",
    "{a} = m.meshgrid({b}[0], {c}[1])[1].copy()",
    "{a} = {b}[{c}[0] % len({b})]",
    "{a} = step({b}, {c})",
    "{a} += {b}",
    "{a}[1] = {b}[:, 2] + 0",
    "{a}[{b} > 5] = 1",
    "{a}[{b} > 5] += 1",
    "run({a}, {b})",
    "start({a}, {b}.sum())",
    "start({a}[m.full(1, 999)] + {b})",
    "for _ in range(150): {a} = {a} + {b} + 1",
    "seen.append(np.asarray({a}).tolist())",
]


def step(x, y):
    return x - y.max()


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUC_TEST_PROGRAMS", "20"))))
def test_program(seed):
    choices = random.Random(seed)
    side = choices.choice([4, 100])
    program = [f"{name} = m.arange({side**2}).reshape({side}, {side})" for name in "pqrs"]
    for _ in range(40):
        names = dict(zip("abc", choices.choices("pqrs", k=3), strict=True))
        program.append(choices.choice(STATEMENTS).format(**names))
    program.append("seen += [each.tolist() for each in (p, q, r, s)]")

    expected = {"m": np, "np": np, "seen": [], "step": step}
    exec("\n".join(line for line in program if not line.startswith(("run", "start"))), expected)
    actual = {"m": xp, "np": np, "seen": [], "step": xp.compile(step)}
    exec("\n".join(program), actual | {"run": xp.eval, "start": xp.submit})
    assert np.array_equal(actual["seen"], expected["seen"]), "\n".join(program)
