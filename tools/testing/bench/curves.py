# SPDX-License-Identifier: GPL-2.0
"""Draws bandwidth and latency by message size as SVG, on logarithmic axes."""

import math
from collections.abc import Iterator

from cases import CURVE_SIZES, Case, Metric

COLOURS = {"rxe_rs": "#0072b2", "rdma_rxe": "#d55e00", "tcp": "#009e73"}
TITLES = {Metric.BANDWIDTH: "WRITE bandwidth, MiB/s", Metric.LATENCY: "SEND latency, µs"}
PANEL, LEFT, WIDTH, TOP, HEIGHT = 400, 55, 315, 35, 220


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "black") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(title: str, curves: dict[str, list[tuple[int, float]]]) -> Iterator[str]:
    values = [value for curve in curves.values() for _, value in curve]
    low = math.floor(math.log10(min(values)))
    high = math.floor(math.log10(max(values))) + 1

    def x(size: int) -> float:
        return LEFT + WIDTH * math.log(size / CURVE_SIZES[0], CURVE_SIZES[-1] / CURVE_SIZES[0])

    def y(value: float) -> float:
        return TOP + HEIGHT * (high - math.log10(value)) / (high - low)

    yield text(LEFT + WIDTH / 2, TOP - 15, title)
    for value in (10.0**power for power in range(low, high + 1)):
        yield f'<path d="M{LEFT} {y(value):.0f}h{WIDTH}" stroke="#ccc"/>'
        yield text(LEFT - 6, y(value) + 4, f"{value:g}", "end")
    for size in CURVE_SIZES:
        yield text(x(size), TOP + HEIGHT + 18, f"{size >> 10} KiB" if size >> 10 else f"{size} B")
    for place, (contender, curve) in enumerate(curves.items()):
        points = " ".join(f"{x(size):.0f},{y(value):.0f}" for size, value in curve)
        colour = COLOURS[contender]
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield text(LEFT + 6, TOP + 16 * (place + 1), contender, "start", colour)


def draw(cases: list[Case], medians: dict[str, dict[str, float]]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL}" height="{TOP + HEIGHT + 30}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for place, (metric, title) in enumerate(TITLES.items()):
        curves: dict[str, list[tuple[int, float]]] = {}
        for case in (case for case in cases if case.metric is metric):
            for contender, value in medians[case.name].items():
                if value > 0:
                    curves.setdefault(contender, []).append((case.size, value))
        if curves:
            parts += [f'<g transform="translate({place * PANEL})">', *panel(title, curves), "</g>"]
    return "\n".join([*parts, "</svg>", ""])
