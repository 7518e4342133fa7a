"""heat.py [STEPS]: heat spreads over a torus. It prints the warmest temperature at the end."""

import sys
from typing import Any

import gpuc as xp

SIDE, RATE = 256, 0.01
# Steps this small would otherwise take less time than the jobs that carry them.
STEPS_PER_JOB = 50


@xp.compile
def advance(u: Any) -> Any:
    for _ in range(STEPS_PER_JOB):
        around = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
        u = u + RATE * (around - 4 * u)
    return u


def simulate(steps: int = 100_000) -> float:
    wave = xp.cos(xp.linspace(0, 2 * xp.pi, SIDE, endpoint=False, dtype=xp.float32))
    u = wave[:, None] * wave
    for _ in range(steps // STEPS_PER_JOB):
        u = advance(u)
    return float(u.max())


if __name__ == "__main__":
    print(f"{simulate(*map(int, sys.argv[1:])):.4f}")
