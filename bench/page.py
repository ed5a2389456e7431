"""Rewrites the figures and plots of docs/performance.md, and the README's table of figures.

It measures the rows that published.py lists and those that have a target, and nothing else.
"""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from plot import Line, picture
from published import LIBRARY, PLOTS, PRELOAD, Entry, Key, Plot
from report import Row, cost, figure, ratio
from run import argument_parser, run_and_report, select_jobs

ROOT = Path(__file__).resolve().parent.parent
ENTRIES = [*PRELOAD, *LIBRARY]
SHOWN = {(entry.case, entry.size) for entry in ENTRIES} | {
    key for plot in PLOTS.values() for line in plot.rows.values() for key in line.values()
}
COLUMNS = ["Interface and case", "Cost", "Peer", "Its cost", "Ratio"]
FIGURE_COLUMNS = {"Cost", "Its cost", "Ratio", "Target", "Worst size"}

Rows = dict[Key, Row]


def markdown_table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["--:" if heading in FIGURE_COLUMNS else "---" for heading in headings]
    return "".join(f"| {' | '.join(line)} |\n" for line in [headings, rule, *lines])


def cells(entry: Entry, rows: Rows) -> list[str]:
    row = rows[entry.case, entry.size]
    return [
        entry.label,
        cost(row["ours_ns"], row["unit"]),
        entry.peer or row["peer"] or "-",
        cost(row["peer_ns"], row["unit"]),
        figure(ratio(row), "x"),
    ]


def missed_targets(rows: Rows) -> str:
    """Each case that misses has one line, for its worst size."""
    judged = [row for row in rows.values() if row["result"] in ("met", "MISSED")]
    missed = [row for row in judged if row["result"] == "MISSED"]
    worst = {row["case"]: row for row in sorted(missed, key=lambda row: -(ratio(row) or 0))}
    lines = [
        [f"`{case}`", f"{row['size']:,}", figure(ratio(row), "x"), f"{row['target']:.2g}x"]
        for case, row in sorted(worst.items())
    ]
    summary = f"Of the {len(judged)} rows that have a target, {len(missed)} miss it."
    table = markdown_table(["Case in `make bench`", "Worst size", "Ratio", "Target"], lines)
    return f"<details><summary>{summary}</summary>\n\n{table}\n</details>\n"


def page_parts(rows: Rows) -> dict[str, str]:
    losses = [one for one in ENTRIES if one.cause and (ratio(rows[one.case, one.size]) or 1) < 1]
    return {
        name: markdown_table(COLUMNS, (cells(one, rows) for one in entries if one not in losses))
        for name, entries in [("preload", PRELOAD), ("library", LIBRARY)]
    } | {
        "losses": markdown_table(
            [*COLUMNS, "Why"], ([*cells(one, rows), one.cause] for one in losses)
        ),
        "targets": missed_targets(rows),
    }


def readme_table(rows: Rows) -> str:
    entries = [*(replace(one, label=f"*Preload.* {one.label}") for one in PRELOAD), *LIBRARY]
    return markdown_table(COLUMNS, (cells(one, rows) for one in entries if one.in_readme))


def fill(path: Path, parts: dict[str, str]) -> None:
    """A part stands between <!-- figures: NAME --> and <!-- end -->."""
    marked = re.compile(r"(<!-- figures: (\w+) -->).*?(<!-- end -->)", re.DOTALL)
    path.write_text(marked.sub(lambda at: f"{at[1]}\n\n{parts[at[2]]}\n{at[3]}", path.read_text()))


def draw(plot: Plot, rows: Rows) -> str:
    ours: dict[str, Line] = {}
    peers: dict[str, Line] = {}
    for suffix, line in plot.rows.items():
        for x, key in line.items():
            ours.setdefault(plot.our_name + suffix, []).append((x, rows[key]["ours_ns"] or 0))
            for name, value in rows[key]["peers"].items():
                peers.setdefault(name + suffix, []).append((x, value))
    return picture(plot.title, plot.caption, ours, peers)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("results", nargs="?", type=Path, help="a bench.json to use, without a run")
    arguments = parser.parse_args()
    if arguments.results:
        measured = json.loads(arguments.results.read_text())
    else:
        jobs = select_jobs(arguments.build.resolve(), arguments.deps.resolve())
        jobs = [one for one in jobs if (one.case.name, one.size) in SHOWN or one.target]
        measured = run_and_report(jobs, arguments.build)

    rows: Rows = {(row["case"], row["size"]): row for row in measured}
    usable = {key for key, row in rows.items() if row["result"] not in ("FAILED", "not measured")}
    if SHOWN - usable:
        raise SystemExit(f"Nothing was written: there are no figures for {sorted(SHOWN - usable)}")
    for name, plot in PLOTS.items():
        (ROOT / "docs" / f"performance-{name}.svg").write_text(draw(plot, rows))
    fill(ROOT / "docs" / "performance.md", page_parts(rows))
    fill(ROOT / "README.md", {"summary": readme_table(rows)})
    if left_out := sorted(key for key in rows.keys() - usable if rows[key]["target"]):
        raise SystemExit(f"The pages were written, but their count of targets lacks {left_out}")


if __name__ == "__main__":
    main()
