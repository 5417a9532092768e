"""Rows that start and end anywhere. The simulator refuses a touch of any byte beside them."""

import numpy as np
import pytest

from harness import assert_equal, integers, poisoned, wide

# Neighbouring blocks store neighbouring bytes, and rows of an odd length have every skew.
SHIFTED = """
    kernel k<T, BM, BN>(x: T[M, N], y: mut T[M, N], by: int) grid(cdiv(N, BN), cdiv(M, BM)) {
        let at = [bid(1) * BM, bid(0) * BN];
        let tile = load_at(x, [at[0], at[1] + by], [BM, BN], pad = 7);
        store_at(y, at, tile + load_at(y, at, [BM, BN]) as T);
    }"""
SUMS = """
    kernel k<T, N>(x: T[M, N], w: T[N]) -> (y: T[M, N], z: f32[M, N]) grid(M) {
        let row = load(x[bid(0)], [0], [N]) as f32;
        store(y[bid(0)], [0], (row * load(w, [0], [N]) + max(row)) as T);
        store(z[bid(0)], [0], row + sum(row));
    }"""
MASKED = """
    kernel k<T>(x: T[_], y: mut T[_], n: int, pitch: int) grid(16) {
        let columns = arange(512);
        let offsets = bid(0) * pitch + columns;
        let row = gather(x, [offsets], mask = columns < n, pad = 1);
        scatter(y, [offsets], row + (sum(row as i32) % 5) as T, mask = columns < n);
    }"""
# The load is finished after the reduction, whose barrier then does not part it from the store.
READ_LATE = """
    kernel k(x: mut i16[M, N], u: i16[2048]) -> (y: i16[M, 2048]) grid(M) {
        let mut row = zeros([2048], i16);
        if bid(0) > 0 {
            let old = load(x[bid(0)], [0], [2048]);
            row = max(load(u, [0], [2048])) - old;
        }
        store_at(x[bid(0)], [1000], full([2048], 1, i16));
        store(y[bid(0)], [0], row);
    }"""
PRODUCT = """
    kernel k<T>(a: T[M, K], b: T[K, N], first: int) -> (c: i16[M, N])
        grid(cdiv(M, 64), cdiv(N, 128))
    {
        let mut acc = zeros([64, 128], accum_type(T));
        for k in range(cdiv(K, 64)) {
            let left = load_at(a[:, first:], [bid(0) * 64, k * 64 - first], [64, 64]);
            acc += dot(left, load(b, [k, bid(1)], [64, 128]));
        }
        store(c, [bid(0), bid(1)], acc as i16);
    }"""


def placed(array, start, gap=0):
    """A copy that starts so many elements past a boundary, with so many between its rows."""
    *outer, inner = array.shape
    memory = poisoned(start + array.size // inner * (inner + gap), array.dtype)
    view = memory[start:].reshape(*outer, inner + gap)[..., :inner]
    view[...] = array
    return view


@pytest.mark.parametrize("gap, by", [(0, 0), (2, -5)])
@pytest.mark.parametrize("bm, bn", [(1, 512), (8, 128), (16, 128), (32, 64)])
@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32"])
def test_tiles_that_abut(device, dtype, bm, bn, gap, by):
    x, y = (placed(integers((17, 1101), dtype), start, gap) for start in (3, 1))
    expected = np.pad(wide(x), [(0, 0), (-by, 0)], constant_values=7)[:, :1101] + wide(y)
    device.run(SHIFTED, x, y, by, BM=bm, BN=bn)
    assert_equal(y, expected)


@pytest.mark.parametrize("dtype, n", [("i8", 1023), ("f16", 1025), ("f16", 1030), ("f16", 4093)])
def test_whole_rows_of_an_odd_length(device, dtype, n):
    x, w = integers((16, n), dtype), integers(n, dtype)
    y, z = device.run(SUMS, x, w)
    assert_equal(y, wide(x) * wide(w) + wide(x).max(1, keepdims=True))
    assert_equal(z, wide(x) + wide(x).sum(1, keepdims=True))


@pytest.mark.parametrize("dtype", ["u8", "i16"])
def test_flat_offsets_with_a_mask(device, dtype):
    x, y = placed(integers(16 * 501, dtype, 0), 1), placed(integers(16 * 501, dtype, 0), 6)
    rows, expected = x.reshape(16, 501)[:, :499].astype(int), y.reshape(16, 501).copy()
    expected[:, :499] = rows + (rows.sum(1, keepdims=True) + 13) % 5
    device.run(MASKED, x, y, 499, 501)
    assert_equal(y, expected.ravel())


def test_a_row_is_read_to_its_edges_before_it_is_written(device):
    x, u = integers((3, 4099), "i16"), integers(2048, "i16")
    expected = u.max() - x[1:, :2048]
    assert_equal(device.run(READ_LATE, x, u)[1:], expected)


@pytest.mark.parametrize("gap, first", [(0, 0), (2, 21)])
@pytest.mark.parametrize("dtype", ["i8", "bf16"])
def test_operands_of_dots(device, dtype, gap, first):
    a, b = placed(integers((67, 275), dtype), 1, gap), placed(integers((275, 259), dtype), 5, gap)
    assert_equal(device.run(PRODUCT, a, b, first), wide(a)[:, first:] @ wide(b)[first:])
