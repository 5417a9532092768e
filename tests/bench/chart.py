"""Draws the ratios that `bench --json` wrote, as an SVG bar chart on standard output.

python tests/bench/chart.py results.json 'gallery/*' > gallery.svg
"""

import fnmatch
import html
import json
import math
import sys
from pathlib import Path

LEFT, WIDTH, TOP, STEP = 290, 480, 50, 18
OCTAVES = 3  # on each side of a tie


def place(ratio):
    octaves = min(max(math.log2(ratio), -OCTAVES), OCTAVES)
    return round(LEFT + WIDTH * (octaves + OCTAVES) / (2 * OCTAVES), 1)


def text(x, y, words, anchor):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'


def bar(y, label, ratio, target):
    start, end = sorted([place(1), place(ratio)])
    color = "#c4552d" if target and ratio < target else "#2d6fc4"
    yield text(LEFT - 10, y + 11, label, "end")
    yield f'<path d="M{start} {y}H{end}v13H{start}z" fill="{color}" stroke="{color}"/>'
    yield text(end + 5, y + 11, f"{ratio:.2f}", "start")
    if target:
        yield f'<path d="M{place(target)} {y - 1}v15" stroke="black"/>'


def chart(results, pattern):
    bars = [
        (f"{name.rpartition('/')[2]}, against {peer}", ratio, row["targets"].get(peer))
        for name, row in results["rows"].items()
        if fnmatch.fnmatch(name, pattern)
        for peer, ratio in row["ratios"].items()
    ]
    height = TOP + STEP * len(bars) + 25
    size = f'width="{LEFT + WIDTH + 60}" height="{height}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    yield f'<rect {size} fill="white"/>'
    yield text(10, 18, "The peer's time over ours: right is faster. A tick is a target.", "start")
    yield text(10, height - 8, results["machine"], "start")
    for ratio in (2.0**octave for octave in range(-OCTAVES, OCTAVES + 1)):
        yield f'<path d="M{place(ratio)} {TOP - 5}v{STEP * len(bars) + 5}" stroke="#ddd"/>'
        yield text(place(ratio), TOP - 10, f"{ratio:g}", "middle")
    for index, fields in enumerate(bars):
        yield from bar(TOP + STEP * index, *fields)
    yield "</svg>"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print("\n".join(chart(json.loads(Path(sys.argv[1]).read_text()), sys.argv[2])))
