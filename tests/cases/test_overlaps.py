"""Work that the planner starts early or finishes late, at the edges of grids and arrays."""

import numpy as np
import pytest

from harness import assert_equal, integers, wide

ROW_SUMS = """kernel k<W = 512>(x: f16[B, M, N]) -> (y: f32[B, M]) grid(M, B) {
    let row = load(x[bid(1), bid(0)], [0], [W]) as f32;
    y[bid(1), bid(0)] = sum(maximum(row, min(row)));
}"""
WEIGHTED = """kernel k(a: f16[64, K], b: f16[K, 64], g: f32[K, 3]) -> (c: f32[64, 64]) grid(1) {
    let mut acc = zeros([64, 64], f32);
    for k in range(cdiv(K, 64)) {
        let left = load(a, [0, k], [64, 64]) * load(g[:, 1], [k], [64]) * g[k, 2];
        acc += dot(left as f16, load(b, [k, 0], [64, 64]));
    }
    store(c, [0, 0], acc);
}"""
SUMMED = """kernel k<T = f32>(a: f16[M, K], b: f16[K, N], c: mut T[M, N]) grid(cdiv(K, 64)) {
    let right = load(b, [bid(0), 0], [64, 64]);
    for i in range(cdiv(M, 64)) {
        store_add(c, [i, 0], dot(load(a, [i, bid(0)], [64, 64]), right) as T);
    }
}"""
TWO_PASSES = """kernel k(x: bf16[M, N]) -> (y: bf16[M, N]) grid(M) {
    let mut tops = zeros([1024], bf16);
    for j in range(cdiv(N, 1024)) {
        tops = maximum(tops, load(x[bid(0)], [j], [1024]));
    }
    for j in range(cdiv(N, 1024)) {
        store(y[bid(0)], [j], load(x[bid(0)], [j], [1024]) - max(tops));
    }
}"""
FEW_ROWS = """kernel k(x: f16[M, N]) -> (y: f16[M, N]) grid(2) {
    for i in range(bid(0), cdiv(M, 4), num_blocks(0)) {
        let t = load(x, [i, 0], [4, 512]);
        store(y, [i, 0], t - max(t, axis = 1)[:, none]);
    }
}"""

ODD_PLANES = """kernel k(x: f16[B, C, P]) -> (y: f32[C]) grid(C) {
    let mut sums = zeros([4, 256], f32);
    for i in range(cdiv(B, 4)) {
        for j in range(cdiv(P, 256)) {
            sums += load(x[:, bid(0)], [i, j], [4, 256], pad = 1);
        }
    }
    y[bid(0)] = sum(sums);
}"""
IN_TURN = """kernel k(x: mut f16[M, N], by: int) grid(M) {
    store(x[bid(0)], [0], load(x[bid(0)], [0], [256]) + 1);
    store(x[bid(0)], [by], load(x[bid(0)], [by], [256]) * 2);
}"""


@pytest.mark.parametrize("batch, length", [(3, 200), (9, 777), (5, 3001)])
def test_tiles_that_are_prefetched_across_a_nest(device, batch, length):
    x = integers((batch, 3, length), "f16")
    padding = -(-batch // 4) * 4 * -(-length // 256) * 256 - batch * length
    assert_equal(device.run(ODD_PLANES, x), wide(x).sum((0, 2)) + padding)


@pytest.mark.parametrize("by", [0, 1])
def test_a_prefetched_tile_is_read_after_the_store(device, by):
    x = integers((3, 400), "f16")
    expected = x + (np.arange(400) < 256)
    expected[:, 256 * by : 256 * by + 256] *= 2
    device.run(IN_TURN, x, by)
    assert_equal(x, expected)


def test_a_third_axis_that_the_kernel_does_not_ask_for(device):
    source = "kernel k(y: mut i32[3, 5]) { atomic_add(y, [bid(0), bid(1)], 1); }"
    for depth in 1, 2:
        y = np.zeros((3, 5), np.int32)
        device.run(source, y, grid=(3, 5, depth))
        assert_equal(y, np.full((3, 5), depth))


@pytest.mark.parametrize("length", [512, 333])
def test_rows_that_are_prefetched_for_later_blocks(device, length):
    x = integers((5, 67, length), "f16")
    assert_equal(device.run(ROW_SUMS, x), wide(x).sum(-1))


@pytest.mark.parametrize("depth", [8, 648])
def test_a_strided_vector_and_a_scalar_beside_a_dot(device, depth):
    a, b = integers((64, depth), "f16"), integers((depth, 64), "f16")
    g = integers((depth, 3), "f32", -2, 3)
    weights = g[:, 1] * g[np.arange(depth) // 64, 2]
    assert_equal(device.run(WEIGHTED, a, b, g), (wide(a) * weights) @ wide(b))


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_products_that_blocks_add_to_one_array(device, dtype):
    a, b = integers((150, 136), "f16", -1, 2), integers((136, 56), "f16", -1, 2)
    c = integers((150, 56), dtype)
    expected = wide(c) + wide(a) @ wide(b)
    device.run(SUMMED, a, b, c, T=dtype)
    assert_equal(c, expected)


def test_a_few_long_rows_in_a_ring(device):
    x = integers((83, 512), "f16")
    assert_equal(device.run(FEW_ROWS, x), x - x.max(1, keepdims=True))


@pytest.mark.parametrize("length", [8, 3072, 3080, 9000])
def test_rows_that_are_read_twice(device, length):
    x = integers((2, length), "bf16", 0, 50)
    assert_equal(device.run(TWO_PASSES, x), wide(x) - wide(x).max(1, keepdims=True))
