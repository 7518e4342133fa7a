"""The parts of `many` that time an example. The other example_ modules run in their members."""

import math
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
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


def fastest(unit: str, rate_of: Callable[[str], float], modes: Sequence[str]) -> Reading:
    """Of a peer's ways to do it. One that fails is left out, and the reading says so."""
    rates, failures = {}, []
    for mode in modes:
        try:
            rates[mode] = rate_of(mode)
        except ProcessError as error:
            progress(f"{mode} failed: {error}")
            failures.append(f"{mode} failed")
            if len(failures) == len(modes):
                raise
    best = max(rates, key=rates.__getitem__)
    figures = {unit: rates[best]} | {f"{unit} {mode}": rate for mode, rate in rates.items()}
    return Reading(figures, ", ".join([best, *failures]))


def read_loader(team: Team, device: str, workers: int, seconds: float) -> Reading:
    arrivals = set()

    def rate_of(mode: str) -> float:
        with fresh_members(team):
            answer = team.crowd.call(
                "example_loader.train", mode=mode, device=device, workers=workers, seconds=seconds
            )
        arrivals.add(answer["arrived"])
        return float(answer["rate"])

    if isinstance(team, Gpuc):
        with fresh_members(team), team.watched() as work:
            rate = rate_of("gpuc")
        reading = Reading({"images/s": rate}, work.devices)
    else:
        reading = fastest("images/s", rate_of, ("fresh", "reused"))
    return replace(reading, how=f"{reading.how}; arrives {', '.join(arrivals)}")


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


def steps_a_second(simulate: Callable[[int], float], steps: int) -> float:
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
    return steps / (long - short)


def simulate_in_c(team: Gpuc, steps: int) -> float:
    environment = team.daemon.environment | ({"GPUC_DEVICE": team.device} if team.device else {})
    command = [str(team.binaries / "gpuc-heat"), str(steps)]
    return float(subprocess.check_output(command, env=environment, timeout=PATIENCE))


def read_simulation(team: Team, steps: int) -> Reading:
    def in_member(function: str, steps: int, **options: bool) -> float:
        return float(team.crowd.call(f"example_heat.{function}", steps=steps, **options)["warmest"])

    def rate_of(mode: str) -> float:
        return steps_a_second(partial(in_member, "on_torch", compiled=mode == "compiled"), steps)

    with fresh_members(team), team.watched() as work:
        if isinstance(team, PyTorch):
            reading = fastest("steps/s", rate_of, ("eager", "compiled"))
        else:
            simulate = partial(in_member, "on_numpy")
            if isinstance(team, Gpuc):
                is_c = team.language == C
                simulate = partial(simulate_in_c, team) if is_c else partial(in_member, "on_gpuc")
            reading = Reading({"steps/s": steps_a_second(simulate, steps)})
    each_step = {"us/step": 1e6 / reading.figures["steps/s"]}
    return Reading(each_step | reading.figures, reading.how or work.devices)
