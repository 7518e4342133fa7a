"""Prints how the cost of each kind of input grows with its size, as rows of docs/robustness.md.

Each case has a daemon and a client of its own, on the host. Time is the processor's.
"""

import ctypes
import resource
import time
from pathlib import Path

from python_driver import Daemon

GROWTH = 10
REPEATS = 3

SETUP = "x = xp.eval(xp.arange(64, dtype=xp.float32))\n"


def as_one_job(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return f"@xp.compile\ndef f(y):\n{body}    return y.sum()\nfloat(f(x))"


SCRIPTS = {
    "Nodes in a chain": (10_000, as_one_job("for _ in range(n): y = xp.sin(y)")),
    "Steps of a plan": (5_000, as_one_job("for _ in range(n): y = y - xp.max(y)")),
    "Operands of one node": (10_000, as_one_job("y = xp.concat([y + i for i in range(n)])")),
    "Transposes of rank 16": (
        2_000,
        as_one_job(
            "y = xp.reshape(y, (2,) * 6 + (1,) * 10)",
            "for _ in range(n): y = xp.permute_dims(y, (1, 2, 3, 5, 4, 0, *range(6, 16))) + y",
        ),
    ),
    "Bytes of an argument": (20_000_000, "xp.eval(xp.asarray(np.ones(n, np.int8)) + 1)"),
    "Handles": (10_000, "kept = [xp.Stream() for _ in range(n)]; float(x.sum())"),
    "Names": (1_000, "for i in range(n): xp.publish(f'n{i}', x, persist=False)"),
    "Members of a group": (
        5_000,
        "xp.publish('g', {f'm{i}': x for i in range(n)}, persist=False)",
    ),
}

MEASURE = """
import os
from measure_growth import cost_of
n, daemon = {n}, {daemon}
{setup}float(x.sum())
before = cost_of(os.getpid(), daemon)
{script}
print(*(after - earlier for after, earlier in zip(cost_of(os.getpid(), daemon), before)))
"""


def cost_of(*processes):
    """Seconds, and the peak of memory in MiB, of all together."""
    seconds = mebibytes = 0
    for process in processes:
        clock = ctypes.c_int()
        assert ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock)) == 0
        seconds += time.clock_gettime(clock.value)
        status = Path(f"/proc/{process}/status").read_text()
        mebibytes += int(status.split("VmHWM:")[1].split()[0]) / 1024
    return seconds, mebibytes


def of_python(script):
    def run(daemon, n):
        text = MEASURE.format(n=n, daemon=daemon.process.pid, setup=SETUP, script=script)
        return [float(word) for word in daemon.run(text).split()]

    return run


def of_gpuctl(write_program):
    """Only the daemon's memory counts, since a child's peak starts at its parent's."""

    def run(daemon, n):
        path = daemon.root / "program.gpuc"
        path.write_text(write_program(n))
        before, own = cost_of(daemon.process.pid), children_seconds()
        assert daemon.gpuctl("run", "-f", path).returncode == 0
        after = cost_of(daemon.process.pid)
        return after[0] - before[0] + children_seconds() - own, after[1] - before[1]

    return run


def children_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def least_cost(run, n):
    costs = []
    for _ in range(REPEATS):
        daemon = Daemon("[devices]\nbackends =\n")
        try:
            costs.append(run(daemon, n))
        finally:
            daemon.stop()
    return [min(each) for each in zip(*costs, strict=False)]


def nested(depth):
    return "x = arange(4)\n" + f"x = {'sin(' * depth}x{')' * depth}\n" * 500 + "x"


def main():
    runs = {name: (n, of_python(script)) for name, (n, script) in SCRIPTS.items()}
    runs["Depth of 500 expressions"] = (19, of_gpuctl(nested))
    for name, (n, run) in runs.items():
        (seconds, memory), (more_seconds, more_memory) = (
            least_cost(run, n),
            least_cost(run, GROWTH * n),
        )
        print(
            f"| {name} | {n:,} | {1000 * seconds:.0f} | {1000 * more_seconds:.0f} "
            f"| {memory:.1f} | {more_memory:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
