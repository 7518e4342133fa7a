"""The `many` suite: many processes on one device. Each team in turn runs the parts of parts.py."""

import os
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import workloads
from crowd import Patience
from harness import Bench, progress
from parts import NUMPY, PARTS, RIVAL, TIME_SLICED, TORCH, Part, Setting
from processes import Contender
from report import Finding, Reading, figure
from teams import PYTHON, C, Gpuc, Peer, PyTorch, PyTorchUnderMps, Team, gpu_memory_used

ON_GPU, ON_CPU, FOR_PYTORCH = Patience(20, 3), Patience(120, 30), Patience(75, 5)
MEMBER = [sys.executable, str(Path(__file__).with_name("member.py"))]


@dataclass
class Many:
    bench: Bench
    setting: Setting
    parts: Sequence[str]
    languages: Sequence[str]
    record: Callable[[Finding], None]

    def run(self) -> None:
        # One descriptor for each client.
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        for team, parts in self.teams():
            try:
                self.run_team(team, parts)
            finally:
                self.tolerate(f"ending {team.name}", team.close)

    def tolerate(self, what: str, action: Callable[[], None]) -> str | None:
        """Gives the failure, if any. Whatever it is, the other figures are still worth having."""
        try:
            action()
        except Exception as error:
            progress(f"{what} failed: {type(error).__name__}: {error}")
            return f"{type(error).__name__}: {error}"
        return None

    def parts_of(self, peer: str) -> list[str]:
        def peers(part: Part) -> tuple[str, ...]:
            return part.peers if self.setting.on_gpu else part.cpu_peers

        wanted = peer in self.bench.peers
        return [name for name in self.parts if wanted and peer in peers(PARTS[name])]

    def teams(self) -> Iterator[tuple[Team, Sequence[str]]]:
        bench = self.bench
        patience = ON_GPU if bench.on_gpu else ON_CPU
        clients = {
            C: ("", [str(bench.binaries / "gpuc-bench")]),
            PYTHON: (" Python", [*MEMBER, "gpuc"]),
        }
        for (name, device), language in product(bench.ours.items(), self.languages):
            suffix, program = clients[language]
            command = [*program, device] if device else program
            if parts := [part for part in self.parts if language in PARTS[part].languages]:
                ours = bench.binaries, command, bench.config, language, device
                yield Gpuc(name + suffix, bench.folder, patience, *ours), parts

        if self.parts_of(NUMPY):
            for parent in self.import_peer("NumPy"):
                yield Peer(NUMPY, bench.folder, patience, parent), self.parts_of(NUMPY)

        rival_parts = self.parts_of(RIVAL) + self.parts_of(TIME_SLICED)
        if rival_parts or self.parts_of(TORCH):
            for parent in self.import_peer("PyTorch", self.setting.torch_device):
                yield PyTorch(TORCH, bench.folder, FOR_PYTORCH, parent, set()), self.parts_of(TORCH)
                default = PyTorch(TIME_SLICED, bench.folder, FOR_PYTORCH, parent, set())
                self.tune(default, {name for part in rival_parts for name in PARTS[part].tuned})
                rival = PyTorchUnderMps(RIVAL, bench.folder, FOR_PYTORCH, parent, default.compiled)
                yield rival, self.parts_of(RIVAL)
                yield default, self.parts_of(TIME_SLICED)

    def import_peer(self, library: str, *arguments: str) -> Iterator[Contender]:
        """The parent of its processes, if it is installed."""
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        parent = Contender(library, [*MEMBER, library, *arguments], environment)
        self.bench.cleanup.callback(parent.close)
        present = self.bench.greet(parent)
        progress(f"{library} {self.bench.versions[library]}")
        if present:
            yield parent

    def tune(self, team: PyTorch, names: set[str]) -> None:
        chosen = [workloads.named(name, self.setting.on_gpu) for name in sorted(names)]

        def compare() -> None:
            with closing(team):
                team.compare_modes(list(map(self.setting.sample, chosen)), progress)

        if error := self.tolerate("trying torch.compile", compare):
            self.bench.versions[RIVAL] = f"is eager, since trying torch.compile failed ({error})"

    def note_memory(self) -> None:
        self.setting.memory_before = None
        self.setting.memory_before = gpu_memory_used()

    def run_team(self, team: Team, parts: Sequence[str]) -> None:
        """A case that fails stops nothing, until the team has lost too much time to failures."""
        if "memory" in parts and self.setting.on_gpu:
            self.tolerate("nvidia-smi", self.note_memory)
        allowance = team.patience.setup * (2 if isinstance(team, Gpuc) else 0.8)
        for part in parts:
            for case, read in PARTS[part].cases(self.setting, team):
                start = time.monotonic()
                finding = Finding(part, case, team.name, Reading(error="skipped after failures"))
                if allowance > 0:
                    self.fill(finding, read)
                self.record(finding)
                if finding.reading.error:
                    self.tolerate(f"recovering {team.name}", team.recover)
                    allowance -= time.monotonic() - start

    def fill(self, finding: Finding, read: Callable[[], Reading]) -> None:
        what = f"{finding.part}, {finding.case}, {finding.contender}"

        def measure() -> None:
            finding.reading = read()
            figures = finding.reading.figures.items()
            progress(f"{what}: " + ", ".join(f"{name} {figure(value)}" for name, value in figures))

        if error := self.tolerate(what, measure):
            finding.reading = Reading(error=error)
