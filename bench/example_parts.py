"""The parts of `many` that time an example. The other example_ modules run in their members."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import arrays
from crowd import give_notice
from harness import progress
from processes import PATIENCE, ProcessError
from report import Reading
from teams import C, Gpuc, PyTorch, Team

# The versions of the policy, and the seconds between them: of the warm-up, and then when timed.
REHEARSAL, PERFORMANCE = ([1, 2], 0.3), ([3, 4, 5, 6], 1.0)

# What a step of the heat examples leaves of their wave.
DECAY = 1 - 8 * 0.01 * math.sin(math.pi / 256) ** 2
# The C example prints four decimals, and each step rounds a float32 that is below 1.
PRINTING_ERROR, STEP_ERROR = 1e-4, 2**-25
FEW_STEPS, RUNS = 200, 3


@contextmanager
def fresh_members(team: Team) -> Iterator[None]:
    """Those of other parts have threads, and CUDA contexts that the GPU would take turns with."""
    team.crowd.shrink()
    yield
    team.crowd.shrink()


def read_loader(team: Team, device: str, workers: int, seconds: float) -> Reading:
    with fresh_members(team), team.watched() as work:
        answer = team.crowd.call(
            "example_loader.train",
            ours=isinstance(team, Gpuc),
            device=device,
            workers=workers,
            seconds=seconds,
        )
    how = f"{work.devices or 'cpu'} to {answer['arrived']}"
    return Reading({"images/s": answer["rate"]}, how)


def read_actors(team: Team, count: int) -> Reading:
    descriptor, path = arrays.file_in_memory()
    crowd, memory = team.crowd, None if isinstance(team, Gpuc) else path

    def play(versions: list[int], period: float) -> dict[str, float]:
        learner, *actors = members = crowd.gather(1 + count)
        notice, start = give_notice(len(members))
        learner.call("example_actors.learn", start=start, versions=versions, period=period)
        for actor in actors:
            actor.call("example_actors.play", start=start, last_version=versions[-1])
        patience = notice + len(versions) * period + team.patience.setup
        learnt, *played = crowd.answers(members, patience)
        seconds = (max(each["end"] for each in played) - start) / 1e9
        return {
            "actions/s": sum(each["actions"] for each in played) / seconds,
            "mixed": sum(each["mixed"] for each in played),
            "slowest publish ms": 1e3 * learnt["slowest"],
        }

    with os.fdopen(descriptor), fresh_members(team):
        for member in (members := crowd.gather(1 + count)):
            member.call("example_actors.join", memory=memory)
        crowd.answers(members, team.patience.setup)
        crowd.call("example_actors.begin")
        mixed_before = play(*REHEARSAL)["mixed"]
        with team.watched() as work:
            figures = play(*PERFORMANCE)
    figures["mixed"] += mixed_before
    if figures["mixed"] and isinstance(team, Gpuc):
        raise arrays.WrongResultError(f"{figures['mixed']} actions came from mixed versions")
    return Reading(figures | ({"batch": work.batch} if work.batch else {}), work.devices)


def microseconds_a_step(simulate: Callable[[int], float], steps: int) -> float:
    """Less a run of a few steps, and so without starting, tracing and reading the result."""

    def timed(steps: int) -> float:
        start = time.perf_counter()
        warmest = simulate(steps)
        seconds = time.perf_counter() - start
        if not abs(warmest - DECAY**steps) < PRINTING_ERROR + steps * STEP_ERROR:
            raise arrays.WrongResultError(f"{steps} steps left {warmest}, not {DECAY**steps:.5f}")
        return seconds

    timed(FEW_STEPS)  # compiles
    short, long = (median(timed(FEW_STEPS + more) for _ in range(RUNS)) for more in (0, steps))
    return (long - short) / steps * 1e6


def simulate_in_c(team: Gpuc, steps: int) -> float:
    environment = team.daemon.environment | ({"GPUC_DEVICE": team.device} if team.device else {})
    command = [str(team.binaries / "gpuc-heat"), str(steps)]
    return float(subprocess.check_output(command, env=environment, timeout=PATIENCE))


def read_simulation(team: Team, steps: int) -> Reading:
    def in_member(function: str, **options: bool) -> float:
        def simulate(steps: int) -> float:
            answer = team.crowd.call(f"example_heat.{function}", steps=steps, **options)
            return float(answer["warmest"])

        return microseconds_a_step(simulate, steps)

    modes, how = {}, ""
    with fresh_members(team), team.watched() as work:
        if isinstance(team, PyTorch):
            modes["eager"] = in_member("on_torch", compiled=False)
            try:
                modes["compiled"] = in_member("on_torch", compiled=True)
            except ProcessError as error:
                progress(f"torch.compile failed: {error}")
                how = ", since torch.compile failed"
            best = min(modes, key=modes.__getitem__)
            each_step, how = modes[best], best + how
        elif not isinstance(team, Gpuc):
            each_step = in_member("on_numpy")
        elif team.language == C:
            each_step = microseconds_a_step(partial(simulate_in_c, team), steps)
        else:
            each_step = in_member("on_gpuc")
    figures = {"steps/s": 1e6 / each_step, "us/step": each_step}
    return Reading(figures | {f"us {mode}": us for mode, us in modes.items()}, how or work.devices)
