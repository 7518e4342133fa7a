"""Times gpuc beside whichever of its peers this Python has, and prints Markdown tables.

On a GPU the peers are PyTorch, torch.compile, CuPy and JAX; without one, NumPy and numexpr. Each
runs in a process of its own, on the same random inputs, and its result is checked against NumPy in
float64 before it is timed. In the `many` suite the peers are PyTorch in CUDA graphs, under MPS and
time-sliced, and NumPy. The exit status is 1 if gpuc failed anything. See docs/performance.md.
"""

import argparse
import json
import math
import os
import platform
import re
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from harness import Bench, progress
from many import Many
from parts import LANGUAGES, PARTS, PEERS, Setting
from peers import CPU_PEERS, GPU_PEERS
from processes import ProcessError, find_binaries
from report import Finding, Results, describe, findings_markdown, is_ours, markdown
from suites import SUITES

ALL_PEERS = list(dict.fromkeys([*GPU_PEERS, *CPU_PEERS, *PEERS]))


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not a positive number")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    names = {"many": list(PARTS)} | {
        name: list(dict.fromkeys(each.name for each in suite.programs(True)))
        for name, suite in SUITES.items()
    }
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{suite}: {' '.join(programs)}" for suite, programs in names.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all")
    add("--device", action="append", help="may be repeated; default: a GPU, else any")
    add("--cpu", action="store_true", help="run as on a machine that has no GPU")
    add("--peers", nargs="+", choices=ALL_PEERS, default=ALL_PEERS, help="default: all")
    add("--alone", action="store_const", const=(), dest="peers", help="leave out the peers")
    add("--no-first-run", action="store_true", help="do not time compiles, and so overlap them")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="of their suites")
    add("--json", type=Path, metavar="FILE", help="also write the figures here, as they come")
    add = parser.add_argument_group("many").add_argument
    add(
        "--processes",
        nargs="+",
        type=positive(int),
        default=[1, 12, 40],
        metavar="N",
        help="default: 1 12 40",
    )
    add("--seconds", type=positive(float), default=0.7, help="of each point; default: 0.7")
    add("--clients", nargs="+", choices=LANGUAGES, default=LANGUAGES, help="default: both")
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


@dataclass
class Record:
    """Everything measured so far."""

    hardware: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    many: list[Finding] = field(default_factory=list)
    suites: list[Results] = field(default_factory=list)
    unfinished: dict[str, str] = field(default_factory=dict)  # why, by suite

    def save(self, path: Path | None) -> None:
        if path:
            path.write_text(json.dumps(asdict(self), indent=2) + "\n")

    def show(self) -> None:
        for name, part in PARTS.items():
            if findings := [finding for finding in self.many if finding.part == name]:
                print(findings_markdown(findings, part.meaning, part.compared), end="\n\n")
        for results in self.suites:
            if results.rows:
                suite = SUITES[results.suite]
                print(markdown(results, suite.summarise, suite.order), end="\n\n")
        for name, why in self.unfinished.items():
            print(f"{name} was not finished: {why}", end="\n\n")
        print("Hardware:", "; ".join(f"{name}: {what}" for name, what in self.hardware.items()))
        if self.versions:
            print("\nVersions:", ", ".join(map(" ".join, self.versions.items())))
        sys.stdout.flush()

    def has_failure_of_ours(self) -> bool:
        return (
            bool(self.unfinished)
            or any(is_ours(each.contender) and each.reading.error for each in self.many)
            or any(row.failed for results in self.suites for row in results.rows)
        )


def run_many(bench: Bench, arguments: argparse.Namespace, record: Record) -> None:
    def note(finding: Finding) -> None:
        record.many.append(finding)
        record.save(arguments.json)

    setting = Setting(bench.on_gpu, sorted(set(arguments.processes)), arguments.seconds)
    parts = [name for name in PARTS if name in arguments.only] or list(PARTS)
    Many(bench, setting, parts, arguments.clients, note).run()


def run_suite(bench: Bench, name: str, arguments: argparse.Namespace, record: Record) -> None:
    """Runs those of its programs that --only names, or all of them if it names none."""
    suite = SUITES[name]
    programs = suite.programs(bench.on_gpu)
    record.suites.append(results := Results(name, suite.measures))
    if not programs:
        return
    chosen = [each for each in programs if each.name in arguments.only] or programs
    try:
        for row in suite.run(bench, chosen):
            results.rows.append(row)
            record.save(arguments.json)
            for contender, entry in row.entries.items():
                figures = describe(entry, suite.measures)
                progress(f"{name}, {row.program}, {row.shapes}, {contender}: {figures}")
            if row.failed:
                bench.stop_daemon()
    except Exception as error:  # the other suites are still worth having
        record.unfinished[name] = f"{type(error).__name__}: {error}"
        progress(f"{name} failed: {traceback.format_exc()}")


def run(arguments: argparse.Namespace, cleanup: ExitStack, record: Record) -> None:
    binaries = find_binaries()
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuc-bench.")))
    os.environ.pop("GPUC_DEVICE", None)
    packages = [str(binaries.parent / "python"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, packages))
    # NVIDIA's driver would remember kernels from an earlier run.
    os.environ["CUDA_CACHE_PATH"] = tempfile.mkdtemp(dir=folder)
    # No MPS has its pipes there, so only the processes that are told otherwise run under one.
    os.environ["CUDA_MPS_PIPE_DIRECTORY"] = tempfile.mkdtemp(dir=folder)
    bench = Bench(
        binaries,
        folder,
        config="[devices]\nbackends =\n" if arguments.cpu else "",
        peers=arguments.peers,
        times_first_runs=not arguments.no_first_run,
        cleanup=cleanup,
        versions=record.versions,
    )
    present = bench.daemon.report("devices")["devices"]
    if devices := choose_devices(arguments.device, present):
        bench.devices = [device["name"] for device in devices]
        bench.on_gpu = any(device["class"] != "cpu" for device in devices)
    record.hardware = describe_hardware(devices or present)
    record.save(arguments.json)
    cleanup.callback(record.show)  # however the run ends
    # First, while the workers of the other suites hold none of the GPU's memory.
    if "many" in arguments.suites:
        run_many(bench, arguments, record)
    for name in arguments.suites:
        if name in SUITES:
            run_suite(bench, name, arguments, record)
    record.save(arguments.json)


def main() -> int:
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # and so clean up
    record = Record()
    try:
        with ExitStack() as cleanup:
            run(arguments, cleanup, record)
    except (ProcessError, OSError) as error:
        sys.exit(f"bench: {error}")
    return record.has_failure_of_ours()


if __name__ == "__main__":
    sys.exit(main())
