"""The rows of bench.json, and how they read in a table."""

from typing import TypedDict

HEADINGS = ["case", "size", "ours", "peer", "its cost", "ratio", "target", "result"]
TEXT_COLUMNS = {0, 3, 7}


class Row(TypedDict):
    case: str
    size: int
    ours_ns: float | None
    peer: str | None  # the fastest
    peer_ns: float | None
    unit: str  # of both figures
    peers: dict[str, float]
    target: float | None
    result: str  # met, MISSED, not measured, FAILED, or empty without a target


def ratio(row: Row) -> float | None:
    return row["peer_ns"] / row["ours_ns"] if row["peer_ns"] and row["ours_ns"] else None


def figure(value: float | None, unit: str) -> str:
    if value is None:
        return "-"
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3
    return f"{value:,.{decimals}f}{unit}"


def cost(value: float | None, unit: str) -> str:
    for small, large in [("ns", "us"), ("us", "ms")]:
        if value and value >= 10_000 and unit == small:
            value, unit = value / 1_000, large
    return figure(value, " " + unit.replace("us", "µs"))


def cells(row: Row) -> list[str]:
    return [
        row["case"],
        f"{row['size']:,}",
        cost(row["ours_ns"], row["unit"]),
        row["peer"] or "-",
        cost(row["peer_ns"], row["unit"]),
        figure(ratio(row), "x"),
        f"{row['target']:.3g}x" if row["target"] else "-",
        row["result"],
    ]


def tally(rows: list[Row]) -> str:
    results = [row["result"] for row in rows]
    counts = (f"{results.count(word)} {word}" for word in sorted(set(results) - {""}))
    return ", ".join([f"{len(rows)} rows", *counts])


def text_table(rows: list[Row]) -> str:
    lines = [HEADINGS, *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if column in TEXT_COLUMNS else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(line, widths))
        ).rstrip()
        for line in lines
    )
