"""Draws each TPC-H query's speed against DuckDB as SVG, from the figures of `python -m benchmarks`."""

import argparse
import json
import math
import statistics
from collections import defaultdict
from html import escape
from pathlib import Path

SERIES = {  # by suite and part
    ("tpch", ""): ("repeat run", "#1f6fb2"),
    ("unseen", ""): ("values not seen before", "#e08a1e"),
    ("cached", "tpch cached"): ("new process, code cached", "#4f9d69"),
    ("first", ""): ("new process, empty cache", "#8a8f98"),
}
WIDTH, HEIGHT, LEFT, TOP, BOTTOM = 900, 330, 44, 58, 296


def label(x, y, words, anchor="middle"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def draw(figures, title):
    """Bars start from 1, on a logarithmic scale, so a query that is slower than DuckDB points down."""
    speeds = defaultdict(dict)
    for suite in figures["suites"]:
        for case in suite["cases"]:
            if (kind := (suite["name"], case["part"])) in SERIES:
                speeds[kind][case["name"]] = math.log2(case["seconds"]["DuckDB"] / case["seconds"]["OnceDB"])
    kinds = [kind for kind in SERIES if kind in speeds]
    doublings = {name: [speeds[kind][name] for kind in kinds] for name in speeds[kinds[0]]}
    doublings["mean"] = [statistics.mean(speeds[kind].values()) for kind in kinds]
    low = math.floor(min(0, *map(min, doublings.values())))
    high = math.ceil(max(1, *map(max, doublings.values())))

    def y(doubling):
        return BOTTOM - (doubling - low) / (high - low) * (BOTTOM - TOP)

    parts = [box(0, 0, WIDTH, HEIGHT, "white"), label(LEFT, 20, title, "start")]
    for place, kind in enumerate(kinds):
        (words, colour), x = SERIES[kind], LEFT + place * 190
        parts += [box(x, 32, 10, 10, colour), label(x + 15, 41, words, "start")]
    for line in range(low, high + 1):
        parts.append(box(LEFT, y(line), WIDTH - LEFT - 8, 1, "#ddd" if line else "#333"))
        parts.append(label(LEFT - 6, y(line) + 4, f"{2**line:g}\N{MULTIPLICATION SIGN}", "end"))
    slot = (WIDTH - LEFT - 8) / len(doublings)
    bar = slot / (len(kinds) + 1)
    for place, (name, values) in enumerate(doublings.items()):
        x = LEFT + place * slot
        parts.append(label(x + slot / 2, BOTTOM + 18, name))
        for number, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            height = abs(y(value) - y(0))
            parts.append(box(x + (number + 0.5) * bar, y(max(value, 0)), bar - 1, height, SERIES[kind][1]))
    size, font = f'viewBox="0 0 {WIDTH} {HEIGHT}"', 'font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *parts, "</svg>"])


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path)
    figures = json.loads(parser.parse_args().figures.read_text())
    scale = 10 * figures["options"]["size"]
    print(draw(figures, f"TPC-H, scale factor {scale:g}: speed against DuckDB, links already built"))


if __name__ == "__main__":
    main()
