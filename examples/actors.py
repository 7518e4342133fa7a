"""actors.py [ACTORS [VERSIONS]]: processes sample actions from a policy that changes every second.

Each layer carries the number of its version, so that an actor could tell a mixture of two.
"""

import multiprocessing
import sys
import time
from itertools import pairwise
from typing import Any

import numpy as np

import gpuc as xp

WIDTHS = (128, 512, 512, 16)

# It has no seed, so each forked actor draws its own numbers.
rng = xp.random.default_rng()


def publish(version: int) -> None:
    """This is where a learner would put its latest weights."""
    policy = {}
    for layer, shape in enumerate(pairwise(WIDTHS)):
        policy[f"weight{layer}"] = rng.standard_normal(shape, dtype=xp.float32) * shape[0] ** -0.5
        policy[f"version{layer}"] = xp.asarray(version)
    xp.publish("policy", policy, persist=False)


@xp.compile
def act(observation: Any) -> Any:
    policy, layers = xp.get("policy"), range(len(WIDTHS) - 1)
    x = observation
    for layer in layers:
        x = (xp.tanh(x) if layer else x) @ policy[f"weight{layer}"]
    return xp.stack([rng.categorical(x), *(policy[f"version{layer}"] for layer in layers)])


def play(last_version: int, act: Any = act) -> tuple[int, int]:
    """How many actions it took, and how many of those came from a mixture."""
    observation, actions, mixed, versions = np.zeros(WIDTHS[0], np.float32), 0, 0, [0]
    while versions[0] < last_version:
        action, *versions = act(observation).tolist()
        observation[action] = 1 - observation[action]
        actions += 1
        mixed += len(set(versions)) > 1
    return actions, mixed


def main(actors: int = 200, last_version: int = 10) -> None:
    publish(0)
    with multiprocessing.get_context("fork").Pool(actors) as pool:
        playing = pool.map_async(play, [last_version] * actors, chunksize=1)
        for version in range(1, last_version + 1):
            time.sleep(1)
            publish(version)
        actions, mixed = np.sum(playing.get(), axis=0)
    xp.unpublish("policy")
    print(f"{actions} actions, {mixed} from mixed versions")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
