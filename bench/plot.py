"""Refreshes docs/performance.svg and the figures in docs/performance.md from bench.json."""

import argparse
import json
import math
import re
from html import escape
from pathlib import Path

from report import HEADINGS, TEXT_COLUMNS, Row, cells, tally

ROOT = Path(__file__).resolve().parent.parent
PANELS = {
    "lookup/random/shared": "Lookup of a random pc",
    "register/life/accel": "Register, first lookup, deregister (accelerator)",
    "throw/dispatch/8": "Throw and catch through 8 frames",
    "memory/accel": "Memory for each function (accelerator)",
}
COLOURS = {"jitunwind": "#0b62c4", "libgcc 16": "#c2500a", "Mono": "#2b7a3d"}
WIDTH, HEIGHT = 460, 290  # of a panel
LEFT, RIGHT, TOP, BOTTOM = 70, 375, 42, 240  # of its plot area
LINE_HEIGHT = 14
# <!-- table: PREFIX... --> holds the cases with these prefixes that no earlier table took.
MARKED = re.compile(r"(<!-- table:([^>]*)-->\n).*?(<!-- end -->)", re.DOTALL)

Series = dict[str, list[tuple[int, float]]]


class Axis:
    """A logarithmic scale over whole decades."""

    def __init__(self, values: list[float], start: float, end: float) -> None:
        self.low = math.floor(math.log10(min(values)))
        self.high = max(math.ceil(math.log10(max(values))), self.low + 1)
        self.start, self.end = start, end

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[tuple[float, str]]:
        values = (10.0**power for power in range(self.low, self.high + 1))
        return [(self.place(value), f"{value:,.10g}") for value in values]


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def series_of(rows: list[Row]) -> Series:
    series: Series = {}
    for row in rows:
        for name, cost in {"jitunwind": row["ours_ns"], **row["peers"]}.items():
            if cost:
                series.setdefault(name, []).append((row["size"], cost))
    return series


def panel(title: str, series: Series, unit: str) -> list[str]:
    points = [point for line in series.values() for point in line]
    across = Axis([size for size, _ in points], LEFT, RIGHT)
    up = Axis([cost for _, cost in points], BOTTOM, TOP)
    shapes = [
        f'<g font-weight="bold">{text(14, TOP - 20, title)}</g>',
        text((LEFT + RIGHT) / 2, BOTTOM + 36, "functions registered", "middle"),
    ]
    for x, label in across.ticks():
        shapes += [f'<path d="M{x} {TOP}V{BOTTOM}" stroke="#ddd"/>']
        shapes += [text(x, BOTTOM + 18, label, "middle")]
    for y, label in up.ticks():
        shapes += [f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>']
        shapes += [text(LEFT - 6, y + 4, f"{label} {unit}", "end")]

    label_y = 0.0
    for name, line in sorted(series.items(), key=lambda item: -item[1][-1][1]):
        colour = COLOURS.get(name, "#666")
        placed = [(across.place(size), up.place(cost)) for size, cost in line]
        path = " ".join(f"{x},{y}" for x, y in placed)
        label_y = max(round(placed[-1][1] + 4, 1), label_y + LINE_HEIGHT)
        shapes += [f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>']
        shapes += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in placed]
        shapes += [text(RIGHT + 8, label_y, name, colour=colour)]
    return shapes


def picture(rows: list[Row]) -> str:
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" height="{2 * HEIGHT}" '
        'font-family="sans-serif" font-size="11">',
        "<title>Cost against the number of functions; lower is better</title>",
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, (case, title) in enumerate(PANELS.items()):
        chosen = [row for row in rows if row["case"] == case]
        if not (series := series_of(chosen)):
            raise SystemExit(f"There are no figures for {case}: run `make bench` in full first.")
        shapes += [f'<g transform="translate({index % 2 * WIDTH} {index // 2 * HEIGHT})">']
        shapes += [*panel(title, series, chosen[0]["unit"]), "</g>"]
    return "\n".join([*shapes, "</svg>\n"])


def markdown_table(rows: list[Row]) -> str:
    rule = ["---" if column in TEXT_COLUMNS else "--:" for column in range(len(HEADINGS))]
    lines = [HEADINGS, rule, *map(cells, rows)]
    for line, above in zip(lines[:2:-1], lines[-2:1:-1]):
        if line[0] == above[0]:
            line[0] = ""
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"\n{tally(rows)}.\n\n{table}\n" if rows else ""


def with_tables(page: str, rows: list[Row]) -> str:
    left = list(rows)

    def fill(marked: re.Match[str]) -> str:
        prefixes = tuple(marked[2].split() or [""])
        taken = [row for row in left if row["case"].startswith(prefixes)]
        left[:] = [row for row in left if not row["case"].startswith(prefixes)]
        return marked[1] + markdown_table(taken) + marked[3]

    return MARKED.sub(fill, page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=ROOT / "build" / "bench.json")
    rows: list[Row] = json.loads(parser.parse_args().results.read_text())
    (ROOT / "docs" / "performance.svg").write_text(picture(rows))
    page = ROOT / "docs" / "performance.md"
    page.write_text(with_tables(page.read_text(), rows))


if __name__ == "__main__":
    main()
