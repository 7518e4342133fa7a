"""The `sweep` suites: each operation through C, Python and gpuctl, beside its peers."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from contest import Contest
from harness import Bench
from operations import operations
from programs import Program
from report import Ratio, Row, contenders_in, figure, is_ours, markdown_table
from samples import CORES

SMALL = (21, 48)
# No operation on a large input should fall below this share of its better peer's speed.
FLOOR = 0.7


def large_operations(on_gpu: bool) -> list[Program]:
    return operations((4001, 4200) if on_gpu else (2001, 2100))


def small_operations(_: bool) -> list[Program]:
    return operations(SMALL)


@dataclass(frozen=True)
class Sweep:
    clients: tuple[str, ...]  # gpuc's, by their columns
    through_files: bool = False

    def run(self, bench: Bench, programs: list[Program]) -> Iterator[Row]:
        peers = ("PyTorch", "CuPy", "NumPy")
        contest = Contest((), peers, through_files=self.through_files, budget=0.01)
        ours: dict[str, str | None] = dict.fromkeys(self.clients, bench.devices[0])
        if self.through_files:  # .npy has no name for that type
            programs = [each for each in programs if each.label != "bfloat16"]
        # A few at a time, as their right results would not all fit in memory.
        for first in range(0, len(programs), CORES):
            yield from contest.run(bench, programs[first : first + CORES], ours)


def ratio_of(client: str, rows: list[Row], measure: str) -> Ratio:
    return Ratio([name for name in contenders_in(rows, measure) if not is_ours(name)], client)


def worst_first(rows: list[Row], measure: str) -> list[Row]:
    ratio = ratio_of(next(iter(rows[0].entries)), rows, measure)
    return sorted(rows, key=lambda row: 0 if row.failed else ratio.of(row, measure) or FLOOR)


def spread(rows: list[Row], measure: str) -> str:
    """Of the better peer's time over each client's."""
    lines = [["client", "rows", "geometric mean", "worst", "below 1", f"below {FLOOR}"]]
    for client in filter(is_ours, contenders_in(rows, measure)):
        ratio = ratio_of(client, rows, measure)
        if gains := [gain for row in rows if (gain := ratio.of(row, measure))]:
            below = (str(sum(gain < bound for gain in gains)) for bound in (1, FLOOR))
            means = figure(geometric_mean(gains)), figure(min(gains))
            lines.append([client, str(len(gains)), *means, *below])
    return markdown_table(lines, text_columns=1) if len(lines) > 1 else ""
