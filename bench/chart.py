"""chart.py FIGURES.json CHART.svg: the README's chart, from a run of `many` with --json."""

import json
import sys
from html import escape
from pathlib import Path

from parts import RIVAL

WORKLOADS = ("features", "score", "search", "embed")
# Each of these colours stands out from both white and black, and the background is the page's.
TEXT = "#7a828c"
SERIES = {"gpuc": ("gpuc", "#2f81f7"), RIVAL: ("PyTorch, CUDA graphs, MPS", "#c47a1c")}

PANEL, HEIGHT = 270, 240
LEGEND_PANELS = 3  # how far the legend reaches
MARGIN = 15  # on each side of a panel
BASELINE, TALLEST = 200, 130

Rates = dict[str, dict[str, float]]  # by case, then by contender


def label(x: float, y: float, words: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{colour}"/>'


def abbreviated(rate: float) -> str:
    rounded = float(f"{rate:.3g}")
    scale, suffix = (1e6, "M") if rounded >= 1e6 else (1e3, "k") if rounded >= 1e3 else (1, "")
    return f"{rounded / scale:g}{suffix}"


def panel(left: float, title: str, rates: Rates) -> list[str]:
    """Has a linear scale of its own, from zero."""
    width = PANEL - 2 * MARGIN
    group = width / len(rates)
    bar = group / (len(SERIES) + 0.3)
    most = max(rate for case in rates.values() for rate in case.values())
    shapes = [label(left, 50, title, 'font-size="14" font-weight="bold"')]
    for i, (case, by_contender) in enumerate(rates.items()):
        middle = left + (i + 0.5) * group
        shapes.append(label(middle, BASELINE + 16, case))
        for j, (contender, (_, colour)) in enumerate(SERIES.items()):
            if rate := by_contender.get(contender):
                x, height = middle + (j - len(SERIES) / 2) * bar, TALLEST * rate / most
                shapes.append(box(x + 1, BASELINE - height, bar - 2, height, colour))
                shapes.append(label(x + bar / 2, BASELINE - height - 4, abbreviated(rate)))
    return [*shapes, box(left, BASELINE, width, 1, TEXT)]


def chart(panels: dict[str, Rates]) -> str:
    shapes = [label(MARGIN, 20, "Jobs a second, each panel on its own scale", 'font-size="13"')]
    for i, (name, colour) in enumerate(SERIES.values()):
        x = 2 * PANEL - 10 + 65 * i
        shapes += [box(x, 10, 11, 11, colour), label(x + 16, 20, name, 'font-size="13"')]
    for i, (title, rates) in enumerate(panels.items()):
        shapes += panel(i * PANEL + MARGIN, title, rates)
    width = PANEL * max(len(panels), LEGEND_PANELS)
    size = f'width="{width}" height="{HEIGHT}" viewBox="0 0 {width} {HEIGHT}"'
    style = f'font-family="sans-serif" font-size="11" fill="{TEXT}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *shapes, "</svg>\n"]
    )


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    source, target = map(Path, sys.argv[1:])
    panels: dict[str, Rates] = {}
    for finding in json.loads(source.read_text()).get("many", []):
        rate = finding["reading"]["figures"].get("jobs/s")
        if rate and finding["part"] in WORKLOADS and finding["contender"] in SERIES:
            case = panels.setdefault(finding["part"], {}).setdefault(finding["case"], {})
            case[finding["contender"]] = rate
    if not panels:
        sys.exit(f"chart: {source} has no figures for {', '.join(WORKLOADS)}")
    target.write_text(chart(panels))


if __name__ == "__main__":
    main()
