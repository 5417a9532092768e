"""A block for each row, in a tile that is padded to a power of two as Triton's authors pad it."""

import numpy as np
import pytest

from harness import assert_equal, integers, wide

PADDED = """kernel k<D, TILE>(x: bf16[_], y: mut f32[_], start: i32, rows: int) grid(rows) {
    let columns = arange(TILE, i32);
    let at, live = start + (bid(0) as i32) * D + columns, columns < D;
    let row = gather(x, [at], mask = live, pad = 1) as f32;
    scatter(y, [at], row + sum(row), mask = live);
}"""


@pytest.mark.parametrize("start", [0, 8, -16])
@pytest.mark.parametrize(("width", "tile"), [(1152, 2048), (1025, 2048), (264, 512), (8, 1024)])
def test_padding_counts_and_is_not_stored(device, width, tile, start):
    x, y = integers(3 * width, "bf16"), np.full(3 * width, 77, np.float32)
    places = start + np.arange(3 * width).reshape(3, width)
    inside = (places >= 0) & (places < x.size)
    rows = np.where(inside, wide(x)[places % x.size], 1)
    expected = y.copy()
    expected[places[inside]] = (rows + rows.sum(1, keepdims=True) + tile - width)[inside]
    device.run(PADDED, x, y, start, 3, D=width, TILE=tile)
    assert_equal(y, expected)


SCALED_HEADS = """kernel k(
    q: mut bf16[T, 32, 64], kv: mut bf16[T, 4, 64], table: f32[_, 64], at: i64[T],
) grid(T) {
    let t = bid(0);
    let scales = load(table[at[t]], [0], [64]);
    store(q[t], [0, 0], load(q[t], [0, 0], [32, 64]) * scales);
    store(kv[t], [0, 0], load(kv[t], [0, 0], [4, 64]) * scales);
}"""


def test_a_looked_up_row_scales_tiles_of_two_shapes(device):
    q, kv = integers((3, 32, 64), "bf16"), integers((3, 4, 64), "bf16")
    table, at = integers((5, 64), "f32"), np.array([4, 0, 2])
    expected = [wide(each) * table[at, None] for each in (q, kv)]
    device.run(SCALED_HEADS, q, kv, table, at)
    assert_equal(wide(q), expected[0])
    assert_equal(wide(kv), expected[1])


CENTRED = """kernel k<N>(x: bf16[M, N]) -> (y: f32[M, N]) grid(M) {
    let row = load(x[bid(0)], [0], [N]) as f32;
    store(y[bid(0)], [0], row - sum(row));
}"""


def test_a_row_that_two_blocks_share(device):
    x = integers((2, 32000), "bf16")
    assert_equal(device.run(CENTRED, x), (wide(x) - wide(x).sum(1, keepdims=True)).astype("f4"))


GRADIENTS = """kernel k<TILE>(dc: bf16[M, N], a: mut bf16[M, N], b: mut bf16[M, N]) grid(M) {
    let r = bid(0);
    let slope = load(dc[r], [0], [TILE]);
    let x, y = load(a[r], [0], [TILE]), load(b[r], [0], [TILE]);
    store(a[r], [0], slope * y + x);
    store(b[r], [0], slope * x - y);
}"""


@pytest.mark.parametrize(("width", "tile"), [(1000, 1024), (1001, 1024), (14336, 16384)])
def test_two_rows_are_updated_in_place(device, width, tile):
    dc, a, b = (integers((2, width), "bf16") for _ in range(3))
    expected = wide(dc) * wide(b) + wide(a), wide(dc) * wide(a) - wide(b)
    device.run(GRADIENTS, dc, a, b, TILE=tile)
    assert_equal(wide(a), expected[0])
    assert_equal(wide(b), expected[1])
