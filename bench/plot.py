"""Draws lines on logarithmic axes, as SVG."""

import math
from html import escape

WIDTH, HEIGHT = 720, 290
LEFT, RIGHT, TOP, BOTTOM = 80, 480, 42, 240  # of the plot area
LINE_HEIGHT = 14
OUR_COLOUR = "#0b62c4"
PEER_COLOURS = ("#c2500a", "#2b7a3d", "#666666")

Line = list[tuple[int, float]]


class Axis:
    def __init__(self, ticks: list[float], start: float, end: float) -> None:
        self.ticks, self.start, self.end = ticks, start, end

    def place(self, value: float) -> float:
        share = math.log(value / self.ticks[0]) / math.log(self.ticks[-1] / self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def decades_around(values: list[float]) -> list[float]:
    low, high = math.floor(math.log10(min(values))), math.floor(math.log10(max(values))) + 1
    return [10.0**power for power in range(low, high + 1)]


def text(x: float, y: float, words: str, anchor: str = "start", colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def grid(across: Axis, up: Axis) -> list[str]:
    shapes = []
    for tick in across.ticks:
        shapes += [f'<path d="M{across.place(tick)} {TOP}V{BOTTOM}" stroke="#ddd"/>']
        shapes += [text(across.place(tick), BOTTOM + 18, f"{tick:,}", "middle")]
    for tick in up.ticks:
        shapes += [f'<path d="M{LEFT} {up.place(tick)}H{RIGHT}" stroke="#ddd"/>']
        shapes += [text(LEFT - 6, up.place(tick) + 4, f"{tick:,.10g} ns", "end")]
    return shapes


def picture(title: str, caption: str, ours: dict[str, Line], peers: dict[str, Line]) -> str:
    """`caption` names the horizontal axis. Each line is labelled at its end."""
    lines = ours | peers
    points = [point for line in lines.values() for point in line]
    across = Axis(sorted({x for x, _ in points}), LEFT, RIGHT)
    up = Axis(decades_around([cost for _, cost in points]), BOTTOM, TOP)
    colours = dict.fromkeys(ours, OUR_COLOUR) | dict(zip(peers, PEER_COLOURS))
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        'font-family="sans-serif" font-size="12">',
        f"<title>{escape(title)}</title>",
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g font-weight="bold">{text(14, TOP - 20, f"{title} (lower is better)")}</g>',
        text((LEFT + RIGHT) / 2, BOTTOM + 38, caption, "middle"),
        *grid(across, up),
    ]
    label_y = 0.0
    for name, line in sorted(lines.items(), key=lambda item: -item[1][-1][1]):
        colour = colours[name]
        placed = [(across.place(x), up.place(cost)) for x, cost in line]
        path = " ".join(f"{x},{y}" for x, y in placed)
        label_y = max(round(placed[-1][1] + 4, 1), label_y + LINE_HEIGHT)
        shapes += [f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>']
        shapes += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y in placed]
        shapes += [text(RIGHT + 10, label_y, name, colour=colour)]
    return "\n".join([*shapes, "</svg>\n"])
