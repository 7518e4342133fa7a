"""Times gpuc beside whichever of its peers this Python has, and prints Markdown tables.

On a GPU the peers are PyTorch, torch.compile, CuPy and JAX; without one, NumPy and numexpr. Each
runs in a process of its own, on the same random inputs, and its result is checked against NumPy in
float64 before it is timed. Times are medians. The exit status is 1 if gpuc failed a program.
"""

import argparse
import json
import os
import platform
import re
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

from processes import ProcessError, find_binaries, private_daemon
from report import Results, is_ours, markdown
from suites import SUITES, Bench


def parse_arguments() -> argparse.Namespace:
    names = {
        name: [program.name for program in suite.programs(True)] for name, suite in SUITES.items()
    }
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{suite}: {' '.join(programs)}" for suite, programs in names.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--device", action="append", help="may be repeated; default: a GPU, else any")
    add("--alone", action="store_true", help="leave out the peers")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="of their suites")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, in seconds")
    arguments = parser.parse_args()

    arguments.only = {name for each in arguments.only for name in each.split(",")}
    if not arguments.suites:
        narrowed = [suite for suite in names if arguments.only.intersection(names[suite])]
        arguments.suites = narrowed or list(names)
    if unknown := set(arguments.suites) - set(names):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if unknown := arguments.only.difference(*(names[suite] for suite in arguments.suites)):
        parser.error(f"no such program in {', '.join(arguments.suites)}: {', '.join(unknown)}")
    return arguments


def choose_devices(asked: list[str] | None, present: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Those asked for, else a GPU (CUDA's before OpenCL's), else none."""
    by_name = {device["name"]: device for device in present}
    gpus = sorted(name for name, device in by_name.items() if device["class"] == "gpu")
    if unknown := set(asked or []) - set(by_name):
        raise ProcessError(f"no such device: {', '.join(unknown)}; there are {', '.join(by_name)}")
    return [by_name[name] for name in asked or gpus[:1]]


def describe_hardware(devices: list[dict[str, Any]]) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
    return {"CPU": processor} | {device["name"]: device["description"] for device in devices}


def run_suite(bench: Bench, name: str, only: set[str]) -> Results:
    """Runs those of its programs that are in `only`, or all of them if none is."""
    suite = SUITES[name]
    programs = suite.programs(bench.on_gpu)
    chosen = [program for program in programs if program.name in only] or programs
    return Results(name, suite.measures, [suite.run(bench, program) for program in chosen])


def run(arguments: argparse.Namespace, cleanup: ExitStack) -> list[Results]:
    binaries = find_binaries()
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuc-bench.")))
    present = cleanup.enter_context(private_daemon(binaries, folder))
    devices = choose_devices(arguments.device, present)
    bench = Bench(
        binaries,
        folder,
        devices=[device["name"] for device in devices] or [None],
        on_gpu=any(device["class"] != "cpu" for device in devices),
        alone=arguments.alone,
        cleanup=cleanup,
    )
    suites = [run_suite(bench, name, arguments.only) for name in arguments.suites]

    hardware = describe_hardware(devices or present)
    print(*map(markdown, suites), sep="\n\n", end="\n\n")
    print("Hardware:", "; ".join(f"{name}: {what}" for name, what in hardware.items()))
    if bench.versions:
        print("\nVersions:", ", ".join(map(" ".join, bench.versions.items())))
    if arguments.json:
        record = {"hardware": hardware, "versions": bench.versions, "suites": suites}
        arguments.json.write_text(json.dumps(record, default=asdict, indent=2) + "\n")
    return suites


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # and so clean up
    try:
        with ExitStack() as cleanup:
            suites = run(arguments, cleanup)
    except ProcessError as error:
        sys.exit(f"bench: {error}")
    entries = (item for results in suites for row in results.rows for item in row.entries.items())
    return any(is_ours(name) and entry.error is not None for name, entry in entries)


if __name__ == "__main__":
    sys.exit(main())
