"""The rates that `bench` shows, and the occupancy in `--stats`."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import PTXAS

RATE = r"([\d.e+-]+) ([GT])(?:B|FLOP|OP)/s(.*?)(?:: ([\d.e+-]+)% of the peak of ([\d.e+-]+))?\n"


def counts(text):
    found = re.findall(r"in (\S+) operations (.*?on \w+)", text)
    return {what: float(count) for count, what in found}


def test_shares_of_the_peak(tilec, gpu):
    text = tilec("bench", "matmul.tile", "M=128", "N=256", "K=128", on=gpu).stdout
    seconds = float(re.search(r"median (\S+) us", text)[1]) * 1e-6
    amounts = 2 * (128 * 128 + 2 * 128 * 256), 2 * 128 * 256 * 128
    # The simulator's bus moves 64 bytes twice at 1 MHz, and its three SMs run at 100 kHz.
    peaks = 128e6, 3 * 4096 * 1e5
    for line, amount, simulated in zip(re.findall(RATE, text), amounts, peaks, strict=True):
        rate, prefix, _, share, peak = line
        scale = {"G": 1e9, "T": 1e12}[prefix]
        assert float(rate) * scale == pytest.approx(amount / seconds, rel=0.01)
        assert float(share) == pytest.approx(100 * float(rate) / float(peak), rel=0.01)
        assert gpu == "gpu" or float(peak) * scale == pytest.approx(simulated)


COUNTED = {
    "for j in range(bid(0) + 1) { acc += dot(t, t); }": {"of dots on f16": 10 * 2 * 16**3},
    "for j in range(lengths[bid(0)]) { acc = acc * 2 + 1; }": {"on f32": 13 * 2 * 256},
    "while atomic_add(taken, [], 1) < 7 { acc = exp(acc); }": {"on f32": 7 * 256},
    "taken[] = 3; for j in range(taken[]) { acc += 1; }": {"on f32": 4 * 3 * 256},
    "let dead = dot(t, t); if bid(0) == 2 { acc = broadcast(sum(acc), [16, 16]); }": {
        "on f32": 256
    },
    "acc = dot(t as i8, t as i8) as f32;": {"of dots on i8": 4 * 2 * 16**3},
}


@pytest.mark.parametrize("body", COUNTED)
def test_arithmetic_is_counted_as_the_blocks_branch(tilec, body):
    Path("k.tile").write_text(f"""
    kernel k(x: f16[16, 16], lengths: int[4]) -> (y: f32[64, 16], taken: i32[] = 0) grid(4) {{
        let t, mut acc = load(x, [0, 0], [16, 16]), zeros([16, 16], f32);
        {body}
        store(y, [bid(0), 0], acc);
    }}""")
    np.save("lengths.npy", [1, 0, 5, 7])
    text = tilec("bench", "k.tile", "lengths=lengths.npy").stdout
    assert counts(text) == pytest.approx(COUNTED[body], rel=1e-3) and "peak" not in text


def test_what_cannot_be_counted_says_so(tilec):
    source = """kernel k(x: f32[4]) -> (y: f32[4]) grid(1) {
        let t = asm("neg.f32 $0, $1;", f32, load(x, [0], [4]));
        if CONDITION { store(y, [0], t * 2); }
    }"""
    Path("k.tile").write_text(source.replace("CONDITION", "bid(0) == 0"))
    assert counts(tilec("bench", "k.tile", on="sm_90").stdout) == {"on f32": 4}
    tilec("k.tile", "--arch=sm_90a")
    assert "not counted: that needs source" in tilec("bench", "k.ptx", on="sm_90").stdout
    Path("k.tile").write_text(source.replace("CONDITION", "t[0] < 9"))
    assert "cannot follow the branches" in tilec("bench", "k.tile", on="sm_90").stdout


@pytest.mark.skipif(not PTXAS, reason="needs ptxas")
@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("add.tile --arch=sm_86", r"100%: 12 thread blocks, 48 of a multiprocessor's 48 warps"),
        (
            "add.tile --arch=sm_80 -Dwarps=1 -DTILE=256",
            r"50%: 32 thread blocks, .*, limited by the number of thread blocks",
        ),
        (
            "matmul.tile --arch=sm_90a",
            "19%: 1 thread block, 12 of .* 64 warps, limited by registers and shared memory; "
            "one more would fit with at most 80 registers and 115712 bytes",
        ),
    ],
)
def test_occupancy(tilec, arguments, line):
    child = tilec(*arguments.split(), "--stats", "--entries=usual")
    assert re.search(f"^  occupancy {line}$", child.stdout + child.stderr, re.MULTILINE)
