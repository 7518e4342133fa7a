"""Measurements, and their Markdown."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from statistics import geometric_mean


@dataclass
class Entry:
    """What one contender made of one program."""

    figures: dict[str, float] = field(default_factory=dict)  # by measure: seconds, bytes or counts
    device: str | None = None  # where gpuc ran it
    error: str | None = None


@dataclass
class Row:
    program: str
    shapes: str
    entries: dict[str, Entry]  # by contender

    @property
    def failed(self) -> bool:
        return any(entry.error for name, entry in self.entries.items() if is_ours(name))


@dataclass(frozen=True)
class Measure:
    meaning: str
    unit: str = "ms"  # none for a count, of which no ratios are given
    scale: float = 1e3  # from seconds or bytes to the unit


@dataclass
class Results:
    suite: str
    measures: dict[str, Measure]
    rows: list[Row] = field(default_factory=list)


@dataclass
class Reading:
    """What one contender made of one case of the `many` suite."""

    figures: dict[str, float] = field(default_factory=dict)  # by name, which includes the unit
    how: str = ""  # where gpuc ran it, or whether PyTorch compiled it
    error: str | None = None


@dataclass
class Finding:
    part: str
    case: str
    contender: str
    reading: Reading


def is_ours(contender: str) -> bool:
    return contender.startswith("gpuc")


def markdown_table(lines: Sequence[Sequence[str]], text_columns: int) -> str:
    """The first line is the heading. Columns after the first `text_columns` are numbers."""
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

    def joined(cells: Iterable[str]) -> str:
        padded = (
            cell.ljust(width) if i < text_columns else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        return f"| {' | '.join(padded)} |"

    rule = ("-" * (width - 1) + "-:"[i >= text_columns] for i, width in enumerate(widths))
    return "\n".join([joined(lines[0]), joined(rule), *map(joined, lines[1:])])


def figure(value: float | None) -> str:
    """Three significant digits, or as many as there are before the point."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"


def cell(entry: Entry | None, name: str, measure: Measure) -> str:
    if entry and (value := entry.figures.get(name)) is not None:
        return figure(value * measure.scale) if measure.unit else str(value)
    return "failed" if entry and entry.error else "-"


def describe(entry: Entry, measures: dict[str, Measure]) -> str:
    known = (
        f"{name} {cell(entry, name, measure)} {measure.unit}".strip()
        for name, measure in measures.items()
        if name in entry.figures
    )
    return ", ".join([*known, *filter(None, [entry.error])])


def contenders_in(rows: list[Row], measure: str) -> list[str]:
    """Those that have it in some row, and gpuc even if it failed them all."""
    entries = (each for row in rows for each in row.entries.items())
    return list(dict.fromkeys(x for x, entry in entries if measure in entry.figures or is_ours(x)))


@dataclass(frozen=True)
class Ratio:
    """The least figure of some contenders, over one of gpuc's. More is better for gpuc."""

    others: Sequence[str]
    ours: str

    def __str__(self) -> str:
        return f"{'best peer' if len(self.others) > 1 else self.others[0]} / {self.ours}"

    def best(self, row: Row, measure: str) -> float | None:
        known = (entry.figures for name, entry in row.entries.items() if name in self.others)
        return min((figures[measure] for figures in known if measure in figures), default=None)

    def of(self, row: Row, measure: str) -> float | None:
        best, mine = self.best(row, measure), row.entries[self.ours].figures.get(measure)
        return best / mine if best and mine else None


def ratios_for(contenders: list[str]) -> list[Ratio]:
    """Of gpuc's first device to the best peer, and of each other device to the first."""
    first, *others = filter(is_ours, contenders)
    peers = [name for name in contenders if not is_ours(name)]
    return [Ratio(peers, first)] * bool(peers) + [Ratio([first], other) for other in others]


def measure_table(rows: list[Row], name: str, measure: Measure) -> str:
    contenders = contenders_in(rows, name)
    ratios = ratios_for(contenders) if measure.unit else []
    lines = [["program", "inputs", "ran on", *contenders, *map(str, ratios)]]
    for row in rows:
        devices = ", ".join(row.entries[x].device or "-" for x in filter(is_ours, contenders))
        cells = (cell(row.entries.get(contender), name, measure) for contender in contenders)
        gains = (figure(ratio.of(row, name)) for ratio in ratios)
        lines.append([row.program, row.shapes, devices, *cells, *gains])
    return markdown_table(lines, text_columns=3)


def means_table(rows: list[Row], measure: str, streaming: Collection[str] = ()) -> str:
    """A ratio covers the rows that the others ran. Devices are compared over `streaming` too."""
    lines = [["ratio", "worst row", "rows", "geometric mean", "worst"]]

    def add(ratio: Ratio, among: list[Row], remark: str = "") -> None:
        gains = {x.program: ratio.of(x, measure) or 0 for x in among if ratio.best(x, measure)}
        if gains:
            # A mean that left out the rows where gpuc failed would flatter it.
            mean = geometric_mean(gains.values()) if all(gains.values()) else None
            worst = min(gains, key=gains.__getitem__)
            least = figure(gains[worst]) if gains[worst] else "failed"
            lines.append([f"{ratio}{remark}", worst, str(len(gains)), figure(mean), least])

    for ratio in ratios_for(contenders_in(rows, measure)):
        add(ratio, rows)
        if len(ratio.others) > 1:
            for peer in ratio.others:
                add(Ratio([peer], ratio.ours), rows)
        elif is_ours(ratio.others[0]):
            add(ratio, [row for row in rows if row.program in streaming], ", streaming")
    return markdown_table(lines, text_columns=2) if len(rows) > 1 and len(lines) > 1 else ""


def markdown(
    results: Results,
    summarise: Callable[[list[Row], str], str],
    order: Callable[[list[Row], str], list[Row]],
) -> str:
    def has(row: Row, measure: str) -> bool:
        return any(measure in entry.figures for entry in row.entries.values())

    parts = [f"## {results.suite}"]
    for name, measure in results.measures.items():
        if any(has(row, name) for row in results.rows):
            rows = order([row for row in results.rows if has(row, name) or row.failed], name)
            heading = f"{measure.meaning}, in {measure.unit}" if measure.unit else measure.meaning
            parts += [f"{heading}:", measure_table(rows, name, measure)]
            if measure.unit and (summary := summarise(rows, name)):
                parts.append(summary)
    failures = [
        f"- {name} failed {row.program} ({row.shapes}): {entry.error.splitlines()[0]}"
        for row in results.rows
        for name, entry in row.entries.items()
        if entry.error
    ]
    return "\n\n".join([*parts, "\n".join(failures)] if failures else parts)


def findings_table(findings: list[Finding], compared: Sequence[str]) -> str:
    """A peer's line also has each of gpuc's figures over its own, for each of `compared`."""
    names = list(dict.fromkeys(name for each in findings for name in each.reading.figures))
    known = {(each.contender, each.case): each.reading.figures for each in findings}
    contenders = dict.fromkeys(each.contender for each in findings)
    has_peers = not all(map(is_ours, contenders))
    columns = list(product(filter(is_ours, contenders), compared)) if has_peers else []

    def ratio(finding: Finding, ours: str, name: str) -> str:
        mine = known.get((ours, finding.case), {}).get(name)
        theirs = finding.reading.figures.get(name)
        return figure(mine / theirs) if mine and theirs and not is_ours(finding.contender) else ""

    cases = list(dict.fromkeys(each.case for each in findings))
    lines = [["case", "contender", "how", *names, *(f"{x} / its {y}" for x, y in columns)]]
    for each in sorted(findings, key=lambda each: cases.index(each.case)):
        how = "failed" if each.reading.error else each.reading.how
        figures = (figure(each.reading.figures.get(name)) for name in names)
        ratios = (ratio(each, *column) for column in columns)
        lines.append([each.case, each.contender, how, *figures, *ratios])
    return markdown_table(lines, text_columns=3)


def findings_markdown(findings: list[Finding], meaning: str, compared: Sequence[str]) -> str:
    """Of one part."""
    parts = [f"## many: {findings[0].part}", f"{meaning}:", findings_table(findings, compared)]
    failures = [
        f"- {each.contender} failed {each.case}: {each.reading.error.splitlines()[0]}"
        for each in findings
        if each.reading.error
    ]
    return "\n\n".join([*parts, "\n".join(failures)] if failures else parts)
