"""Draws the ratios that `bench --json` wrote, as an SVG bar chart on standard output.

python tests/bench/chart.py results.json > docs/speed.svg
"""

import fnmatch
import html
import json
import statistics
import sys
from pathlib import Path

# A label, the rows of which it is the geometric mean, and their peer.
BARS = [
    ("Matmul, tuned", "gemm/*", "cuBLAS"),
    ("Matmul in models, untuned", "gemm-models/*", "cuBLAS"),
    ("Attention", "attention/*", "cuDNN"),
    ("Attention", "attention/*", "Triton"),
    ("Attention's gradients", "attention-backward/*", "cuDNN"),
    ("Softmax", "softmax/*", "copy"),
    ("Kernels as their fields write them", "wild/*", "Triton"),
    ("Llama-3-8B, decoding and prefill", "llama/[dp]*", "PyTorch"),
]
LEFT, SCALE, TOP, STEP, WIDTH = 370, 240, 34, 22, 740


def text(x, y, words, anchor="start"):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'


def bar(y, rows, label, pattern, peer):
    ratios = [rows[name]["ratios"][peer] for name in fnmatch.filter(rows, pattern)]
    ratio = statistics.geometric_mean(ratios)
    length, color = round(SCALE * ratio), "#2d6fc4" if ratio >= 1 else "#8a97a8"
    yield text(LEFT - 10, y + 12, f"{label}, beside {peer} ({len(ratios)})", "end")
    yield f'<rect x="{LEFT}" y="{y}" width="{length}" height="15" fill="{color}"/>'
    yield text(LEFT + max(length, SCALE) + 6, y + 12, f"{ratio:.2f}")


def chart(results):
    height = TOP + STEP * len(BARS) + 25
    size = f'width="{WIDTH}" height="{height}"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    yield f'<rect {size} fill="white"/>'
    yield text(
        10,
        18,
        "The peer's time over ours: geometric means, with the number of rows. The line is a tie.",
    )
    yield text(10, height - 8, results["machine"])
    for index, fields in enumerate(BARS):
        yield from bar(TOP + STEP * index, results["rows"], *fields)
    yield f'<path d="M{LEFT + SCALE} {TOP - 4}v{STEP * len(BARS)}" stroke="black"/>'
    yield "</svg>"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    print("\n".join(chart(json.loads(Path(sys.argv[1]).read_text()))))
