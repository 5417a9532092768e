"""attention.tile, and the variants that the benchmark measures."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from cases import references

from harness import EXAMPLES, ROOT, assert_close, assert_equal, integers, random, wide

VARIANTS = ROOT / "tests/bench/kernels/attention_variants.tile"


def assert_attends(o, q, k, v, **scores):
    # The kernels round each probability to the operands' type.
    eps = max(float(ml_dtypes.finfo(q.dtype).eps), 1e-5)
    expected = references.attention(q, k, v, **scores)
    assert_close(o, expected, rtol=eps, atol=eps * np.abs(wide(v)).max() / 2)


def check_attention(device, q, k, v, **parameters):
    o = device.run(EXAMPLES / "attention.tile", q, k, v, **parameters)
    seen = np.tri(q.shape[2], k.shape[2], dtype=bool) if parameters.get("CAUSAL") else True
    assert_attends(o, q, k, v, seen=seen)


def heads(batch, h, hk, s, length, d, dtype="bf16"):
    return random((batch, h, s, d), dtype), *(random((batch, hk, length, d), dtype) for _ in "kv")


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("d", [64, 80, 96, 128])
def test_attention(device, d, causal):
    check_attention(device, *heads(1, 1, 1, 140, 270, d), CAUSAL=causal)


@pytest.mark.thorough
def test_attention_with_grouped_heads(device):
    check_attention(device, *heads(2, 4, 2, 130, 130, 64, "f16"), CAUSAL=True, BM=64, BN=64)


@pytest.mark.parametrize("causal", [False, True])
def test_attention_lengths(device, causal):
    for s, length in [(0, 5), (1, 1), (1, 200), (200, 1), (64, 64), (65, 128), (200, 193)]:
        check_attention(device, *heads(1, 1, 1, s, length, 64), CAUSAL=causal, BM=64, BN=64)


@pytest.mark.parametrize(
    "d, bm, bn", [(128, 192, 64), (128, 128, 176), (64, 192, 128), (256, 128, 64), (24, 16, 40)]
)
def test_attention_tile_sizes(device, d, bm, bn):
    check_attention(device, *heads(1, 1, 1, bm + 9, 2 * bn + 9, d), CAUSAL=True, BM=bm, BN=bn)


def test_attention_in_f32(device):
    check_attention(device, *heads(1, 2, 1, 50, 70, 32, "f32"), BM=32, BN=32)


def test_attention_with_heads_after_tokens(device):
    q, k, v = (random((2, 100, 2, 64), "bf16").swapaxes(1, 2) for _ in "qkv")
    check_attention(device, q, k, v, BM=64, BN=64)


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
def test_attention_that_fills_a_gpu(device, causal):
    check_attention(device, *heads(3, 8, 2, 777, 777, 128), CAUSAL=causal)


def test_a_bias_in_the_scores(device):
    (q, k, v), bias = heads(1, 2, 2, 140, 200, 64), random((2, 140, 200), "bf16")
    assert_attends(device.run(VARIANTS, q, k, v, bias, kernel="biased"), q, k, v, bias=bias)


def test_a_sliding_window(device):
    q, k, v = heads(1, 1, 1, 400, 400, 64)
    for window in (1, 70, 260):
        o = device.run(VARIANTS, q, k, v, window, kernel="windowed", BN=64)
        seen = np.tri(400, dtype=bool) & ~np.tri(400, k=-window, dtype=bool)
        assert_attends(o, q, k, v, seen=seen)


@pytest.mark.thorough
def test_packed_sequences(device):
    offsets = np.int32([0, 150, 150, 151, 220])
    q, k, v = (random((220, 2, 64), "bf16") for _ in "qkv")
    o = device.run(VARIANTS, q, k, v, offsets, 150, kernel="packed", BN=64)
    for lo, hi in itertools.pairwise(np.unique(offsets)):
        assert_attends(*(each[None, lo:hi].swapaxes(1, 2) for each in (o, q, k, v)))


MASKS = {
    "cols <= rows && rows - cols < window": lambda r, c: (c <= r) & (r - c < 150),
    "!(cols > rows + 1 || cols >= L - 1)": lambda r, c: (c <= r + 1) & (c < 255),
    "cols < 64 || 2 * arange(64) + rows > 191 || window < 0": (
        lambda r, c: (c < 64) | (2 * (c % 64) + r > 191)
    ),
    "cols > rows - window": lambda r, c: c > r - 150,
    "cols + (max_value(int) - window) > rows": lambda r, c: (c <= 150) & (r >= 0),
    "(cols as i32 - 100) as i8 < 27": lambda r, c: (c - 100).astype(np.int8) + 0 * r < 27,
}
MASKED = """
kernel k(q: f16[S, 16], keys: f16[L, 16], window: int) -> (y: f32[S, 64]) grid(S / 64) {{
    let rows = (bid(0) * 64 + arange(64))[:, none];
    let mut acc = zeros([64, 64], f32);
    for j in range(L / 64) {{
        let cols = j * 64 + arange(64);
        let s = dot(load(q, [bid(0), 0], [64, 16]), transpose(load(keys, [j, 0], [64, 16])));
        acc += {0};
    }}
    store(y, [bid(0), 0], acc);
}}"""


@pytest.mark.parametrize("mask", MASKS)
def test_masks_hold_on_whole_edge_and_hidden_tiles(device, mask):
    q, keys = integers((256, 16), "f16"), integers((256, 16), "f16")
    source = MASKED.format(f"where({mask}, s, 5) + where({mask}, 7, 2 * s)")
    s, holds = wide(q) @ wide(keys).T, MASKS[mask](*np.ogrid[:256, :256])
    expected = np.where(holds, s + 7, 2 * s + 5).reshape(256, 4, 64).sum(axis=1)
    assert_equal(device.run(source, q, keys, window=150), expected)


@pytest.mark.parametrize("mask", MASKS)
def test_masks_that_are_added(device, mask):
    q, keys = integers((256, 16), "f16"), integers((256, 16), "f16")
    added = f"(s + where({mask}, 0.0, -9.0)) * (where({mask}, 3.0, 0.0) + s)"
    s, holds = wide(q) @ wide(keys).T, MASKS[mask](*np.ogrid[:256, :256])
    expected = np.where(holds, s * (s + 3), (s - 9) * s).reshape(256, 4, 64).sum(axis=1)
    assert_equal(device.run(MASKED.format(added), q, keys, window=150), expected)


# The second loop may have tiles of another size, and either may not run at all.
TWO_LOOPS = """
fn step(BN, acc, queries, keys, values, j) {
    let s = dot(queries, transpose(load(keys, [j, 0], [BN, 128])));
    return dot(clamp(s, -2, 2) as f16, load(values, [j, 0], [BN, 128]), acc);
}
kernel k<BN = 128>(q: f16[S, 128], keys: f16[L, 128], values: f16[L, 128]) -> (y: f16[S, 128])
    grid(S / 128)
{
    let i = bid(0);
    let queries = load(q, [i, 0], [128, 128]);
    let mut acc = zeros([128, 128], f32);
    for j in range(i % 4) { acc = step(128, acc, queries, keys, values, j); }
    for j in range(i % 4 * 128 / BN, L / BN) { acc = step(BN, acc, queries, values, keys, j); }
    store(y, [i, 0], acc);
}"""


@pytest.mark.parametrize("bn", [128, 64])
def test_two_loops_in_a_row(device, bn):
    q, keys, values = (integers((n, 128), "f16", -1, 2) for n in (640, 384, 384))
    y = device.run(TWO_LOOPS, q, keys, values, BN=bn)
    is_first = np.arange(384) < (np.arange(640) // 128 % 4 * 128)[:, None]
    first, second = (np.clip(wide(q) @ wide(each).T, -2, 2) for each in (keys, values))
    assert_equal(y, (first * is_first) @ wide(values) + (second * ~is_first) @ wide(keys))


# Keys and values are so wide that shared memory has no room for two stages of each.
WIDE = """
kernel k<BN>(q: f16[16, 512], keys: f16[L, 512], values: f16[L, 512]) -> (y: f16[16, 512]) grid(1) {
    let queries = transpose(load(q, [0, 0], [16, 512]));
    let mut acc = zeros([512, 16], f32);
    for j in range(L / BN) {
        let s = clamp(dot(load(keys, [j, 0], [BN, 512]), queries), -2, 2);
        acc += dot(transpose(load(values, [j, 0], [BN, 512])), s as f16);
    }
    store(y, [0, 0], transpose(acc as f16));
}"""


@pytest.mark.parametrize("bn", [64, 128])
@pytest.mark.devices("interp", "sim80", "sim90*", "sim-sm90", "sim-sm1[01]0", "gpu", "gpu80")
def test_keys_that_fill_shared_memory(device, bn):
    """More than the 99 KiB of a file for sm_80, or of the smaller GPUs."""
    q, keys, values = (integers((n, 512), "f16", -1, 2) for n in (16, 384, 384))
    y = device.run(WIDE, q, keys, values, BN=bn)
    assert_equal(y, np.clip(wide(q) @ wide(keys).T, -2, 2) @ wide(values))
