"""Loops that load the same tile in every iteration."""

import numpy as np
import pytest

from harness import assert_equal, integers, wide

LAYERS = """kernel k<BM = 64>(x: f16[M, 32], w: f16[32, 64], bias: f32[64], scale: f32[1])
    -> (y: f32[M, 64]) grid(3) {
    for i in range(bid(0), cdiv(M, BM), num_blocks(0)) {
        let product = dot(load(x, [i, 0], [BM, 32]), load(w, [0, 0], [32, 64]) * 2);
        let shift = load(bias, [0], [64]) * scale[0];
        store(y, [i, 0], product + shift + sum(shift));
    }
}"""


@pytest.mark.parametrize("rows", [0, 70, 500])
@pytest.mark.parametrize("tile", [16, 64])
def test_weights_that_every_iteration_loads(device, rows, tile):
    x, w = integers((rows, 32), "f16"), integers((32, 64), "f16")
    bias, scale = integers(64, "f32"), np.array([3], np.float32)
    y = device.run(LAYERS, x, w, bias, scale, BM=tile)
    assert_equal(y, wide(x) @ wide(w) * 2 + 3 * bias + 3 * bias.sum())


def test_a_tile_that_the_loop_writes_is_loaded_again(device):
    source = """kernel k(x: f32[N], y: mut f32[N]) grid(1) {
        for i in range(cdiv(N, 64)) { store(y, [i], load(x, [i], [64]) + load(y, [0], [64])); }
    }"""
    x, y = integers(256, "f32"), integers(256, "f32")
    first = x[:64] + y[:64]
    device.run(source, x, y)
    assert_equal(y, np.concatenate([first, x[64:] + np.tile(first, 3)]))


def test_what_follows_from_a_tile_too_large_to_hold_stays_with_it(device):
    source = """kernel k(x: f32[M, 2048], w: f32[2048], s: f32[1]) -> (y: f32[M, 2048]) grid(1) {
        for i in range(M) {
            store(y[i], [0], load(x[i], [0], [2048]) + load(w, [0], [2048]) * s[0]);
        }
    }"""
    x, w = integers((5, 2048), "f32"), integers(2048, "f32")
    assert_equal(device.run(source, x, w, np.array([2], np.float32)), x + 2 * w)
