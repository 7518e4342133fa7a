"""The `actors` part, within a member: examples/actors.py, and the same on NumPy."""

import time
from itertools import pairwise
from typing import Any

import arrays
import numpy as np
from example import example
from numpy.typing import NDArray
from worker import Message

actors = example("actors")
SHAPES = list(pairwise(actors.WIDTHS))

# Actions that are drawn for the check, and the standard deviations by which a count may be off.
DRAWS, DEVIATIONS = 2000, 6


class OnGpuc:
    def __init__(self) -> None:
        self.publish, self.act = actors.publish, actors.act

    def weights(self) -> list[NDArray[Any]]:
        policy = actors.xp.get("policy")
        return [np.asarray(policy[f"weight{layer}"]) for layer in range(len(SHAPES))]


class OnNumPy:
    """Two copies of the policy in shared memory. The learner fills one while the other is read."""

    # `answer` has room for an action, and then the version of each layer.
    COPY = np.dtype(
        [(f"weight{layer}", np.float32, shape) for layer, shape in enumerate(SHAPES)]
        + [("answer", np.int64, 1 + len(SHAPES))]
        + [("padding", np.int64, 7 - len(SHAPES))]  # so that both copies begin at a cache line
    )
    MEMORY = np.dtype([("copies", COPY, 2), ("latest", np.int64)])

    def __init__(self, path: str) -> None:
        memory = np.asarray(np.memmap(path, self.MEMORY, "r+", shape=1))
        self.latest, self.rng = memory["latest"], np.random.default_rng()
        self.copies = [
            ([copy[f"weight{layer}"] for layer in range(len(SHAPES))], copy["answer"])
            for copy in memory["copies"][0]
        ]

    def publish(self, version: int) -> None:
        weights, answer = self.copies[version % 2]
        for layer, weight in enumerate(weights):
            weight[...] = self.rng.standard_normal(weight.shape, np.float32) * len(weight) ** -0.5
            answer[1 + layer] = version
        self.latest[0] = version % 2

    def act(self, observation: NDArray[Any]) -> NDArray[Any]:
        weights, answer = self.copies[self.latest.item()]
        x = logits(weights, observation)
        result: NDArray[Any] = answer.copy()
        result[0] = (x + self.rng.gumbel(size=len(x))).argmax()
        return result

    def weights(self) -> list[NDArray[Any]]:
        weights: list[NDArray[Any]] = self.copies[self.latest.item()][0]
        return weights


def logits(weights: list[NDArray[Any]], observation: NDArray[Any]) -> NDArray[Any]:
    x: NDArray[Any] = observation.dot(weights[0])
    for weight in weights[1:]:
        x = np.tanh(x).dot(weight)
    return x


policy: OnGpuc | OnNumPy


def join(memory: str | None) -> Message:
    """Comes first. `memory` is the path of NumPy's shared file."""
    global policy
    policy = OnNumPy(memory) if memory else OnGpuc()
    return {}


def sleep_until(moment: int) -> None:
    time.sleep(max(moment - time.monotonic_ns(), 0) / 1e9)


def begin() -> Message:
    """Publishes version 0, and checks that actions are as frequent as its softmax says."""
    policy.publish(0)
    observation = np.ones(actors.WIDTHS[0], np.float32)
    chances = np.exp(logits(policy.weights(), observation.astype(np.float64)))
    expected = DRAWS * chances / chances.sum()
    drawn = [policy.act(observation).tolist()[0] for _ in range(DRAWS)]
    counts = np.bincount(drawn, minlength=len(expected))
    if (abs(counts - expected) > DEVIATIONS * np.sqrt(expected + 1)).any():
        raise arrays.WrongResultError(f"actions came {counts} times, not about {expected.round()}")
    return {}


def learn(start: int, versions: list[int], period: float) -> Message:
    slowest = 0.0
    for i, version in enumerate(versions, 1):
        sleep_until(start + int(i * period * 1e9))
        began = time.monotonic()
        policy.publish(version)
        slowest = max(slowest, time.monotonic() - began)
    return {"slowest": slowest}


def play(start: int, last_version: int) -> Message:
    sleep_until(start)
    actions, mixed = actors.play(last_version, policy.act)
    return {"actions": actions, "mixed": mixed, "end": time.monotonic_ns()}
