"""The `simulation` part, within a member: examples/heat.py, and its peers."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from capture import WARM_UP_CALLS, captured, own_stream
from example import example
from worker import Message

heat = example("heat")
WAVE = np.cos(np.linspace(0, 2 * np.pi, heat.SIDE, endpoint=False, dtype=np.float32))
RATE = heat.RATE


def step(u: Any, roll: Callable[..., Any]) -> Any:
    around = roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1)
    return u + RATE * (around - 4 * u)


class Replayed:
    """A CUDA graph of as many steps as one of gpuc's jobs has."""

    def __init__(self, compiled: bool) -> None:
        torch = import_module("torch")
        own_stream()
        self.first = torch.from_numpy(WAVE[:, None] * WAVE).cuda()
        self.state = self.first.clone()

        def eager_step(u: Any) -> Any:
            return step(u, torch.roll)

        one_step = torch.compile(eager_step, fullgraph=True) if compiled else eager_step

        def advance() -> None:
            u = self.state
            for _ in range(heat.STEPS_PER_JOB):
                u = one_step(u)
            self.state.copy_(u)

        for _ in range(WARM_UP_CALLS):
            advance()
        self.replay = captured(advance)

    def simulate(self, steps: int) -> float:
        self.state.copy_(self.first)
        for _ in range(steps // heat.STEPS_PER_JOB):
            self.replay()
        return float(self.state.max())


replayed = cache(Replayed)


def on_gpuc(steps: int) -> Message:
    return {"warmest": heat.simulate(steps)}


def on_torch(steps: int, compiled: bool) -> Message:
    return {"warmest": replayed(compiled).simulate(steps)}


def on_numpy(steps: int) -> Message:
    u = WAVE[:, None] * WAVE
    for _ in range(steps):
        u = step(u, np.roll)
    return {"warmest": float(u.max())}
