"""Loops that add up: threads meet only after them, and a cluster shares a long one."""

import numpy as np
import pytest

from harness import assert_close, assert_equal, integers, random, wide

COLUMNS = """kernel k<T, BM, BN>(x: T[M, N], start: T[N]) -> (y: T[N]) grid(cdiv(N, BN)) {{
    let mut acc = load(start, [bid(0)], [BN]);
    for i in range(M / BM) {{
        let tile = load(x, [i, bid(0)], [BM, BN]);
        acc = {step};
    }}
    store(y, [bid(0)], acc);
}}"""
STEPS = {
    "acc + sum(tile, axis = 0)": lambda acc, tile: acc + tile.sum(0),
    "maximum(acc, max(tile, axis = 0))": lambda acc, tile: np.maximum(acc, tile.max(0)),
    "minimum(min(tile, axis = 0), acc)": lambda acc, tile: np.minimum(acc, tile.min(0)),
    "acc * 2 + sum(tile, axis = 0)": lambda acc, tile: acc * 2 + tile.sum(0),
    "(acc + sum(tile, axis = 0)) * 3 + 1": lambda acc, tile: (acc + tile.sum(0)) * 3 + 1,
    "acc + sum(tile, axis = 0) + sum(tile * tile, axis = 0)": (
        lambda acc, tile: acc + tile.sum(0) + (tile * tile).sum(0)
    ),
    "acc + max(tile, axis = 0)": lambda acc, tile: acc + tile.max(0),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize(
    ("dtype", "rows", "columns", "trips"),
    [("f32", 64, 64, 5), ("i32", 96, 8, 6), ("i32", 50, 24, 5), ("f32", 32, 32, 0)],
)
def test_reductions_that_a_loop_accumulates(device, step, dtype, rows, columns, trips):
    x, start = integers((trips * rows, 70), dtype), integers(70, dtype)
    expected = wide(start)
    for i in range(trips):
        expected = STEPS[step](expected, wide(x)[i * rows : (i + 1) * rows])
    assert_equal(device.run(COLUMNS.format(step=step), x, start, BM=rows, BN=columns), expected)


NESTED = """kernel k(x: f32[A, B, 512]) -> (y: f32[]) grid(1) {
    let mut total = 7 as f32;
    for i in range(A) {
        for j in range(B) { total += sum(load(x[i, j], [0], [512])); }
    }
    y[] = total;
}"""


def test_a_sum_through_a_nest(device):
    x = integers((5, 6, 512), "f32")
    assert_equal(device.run(NESTED, x), x.sum() + 7)


ONLINE = """kernel k(x: f32[M, N]) -> (y: f32[M]) grid(M) {
    let mut top, mut total = -inf as f32, 0 as f32;
    for j in range(cdiv(N, 1024)) {
        let part = load(x[bid(0)], [j], [1024], pad = -inf);
        let next = max(top, max(part));
        top, total = next, total * exp(top - next) + sum(exp(part - next));
    }
    y[bid(0)] = top + log(total);
}"""


def test_a_sum_that_shrinks(device):
    x = random((3, 6000)) * 9
    assert_close(device.run(ONLINE, x), np.log(np.exp(wide(x)).sum(1)))


SCALED = """kernel k(x: f32[N], factor: f32) -> (y: f32[]) grid(1) {
    let mut total = 1 as f32;
    for j in range(cdiv(N, 256)) { total = total * factor + sum(load(x, [j], [256])); }
    y[] = total;
}"""


def test_an_infinite_factor_meets_no_partial_sum_of_zero(device):
    x = np.zeros(6 * 256, np.float32)
    x[::256] = 1
    assert_equal(device.run(SCALED, x, np.inf), np.float32(np.inf))


PRODUCT = """kernel k<BM, BN>(a: f16[M, K], b: f16[K, N], bias: f32[N], calls: mut i32[])
    -> (c: f32[M, N]) grid(cdiv(M, BM))
{
    let mut acc = zeros([BM, BN], f32) + load(bias, [0], [BN]);
    for k in range(0, K, 128) {
        acc += dot(load_at(a, [bid(0) * BM, k], [BM, 128]), load_at(b, [k, 0], [128, BN]));
    }
    store(c, [bid(0), 0], relu(acc));
    atomic_add(calls, [], 1);
}"""


@pytest.mark.parametrize(
    ("m", "n", "k"),
    [(16, 64, 7168), (64, 64, 8200), (50, 40, 6001), (128, 64, 4096), (128, 128, 4096)],
)
def test_a_product_in_one_block(device, m, n, k):
    a, b = integers((m, k), "f16"), integers((k, n), "f16")
    bias, calls = integers(n, "f32"), np.zeros((), np.int32)
    c = device.run(PRODUCT, a, b, bias, calls, BM=m, BN=n)
    assert_equal(c, np.maximum(wide(a) @ wide(b) + bias, 0))
    assert calls == 1


MOMENTS = """kernel k<T>(x: T[M, N], wanted: int) -> (y: T[M, N] = 0) grid(M) {
    if bid(0) >= wanted { return; }
    let mut total, mut squares = 5 as T, zeros([2048], T);
    for j in range(cdiv(N, 2048)) {
        let part = load(x[bid(0)], [j], [2048]);
        total += sum(part);
        squares -= part * part;
    }
    let shift = total + sum(squares);
    for j in range(cdiv(N, 2048)) { store(y[bid(0)], [j], load(x[bid(0)], [j], [2048]) + shift); }
}"""


@pytest.mark.parametrize("dtype", ["f32", "i64"])
def test_two_sums_before_a_second_pass(device, dtype):
    x = integers((2, 270_001), dtype)
    expected = wide(x) + 5 + (wide(x) - wide(x) ** 2).sum(1, keepdims=True)
    expected[1] = 0
    assert_equal(device.run(MOMENTS, x, 1), expected)


def test_a_shared_sum_has_the_same_bits_each_time(device):
    a, b = random((64, 8192), "f16"), random((8192, 64), "f16")
    arguments = a, b, random(64), np.zeros((), np.int32)
    first, second = (device.run(PRODUCT, *arguments, BM=64, BN=64) for _ in range(2))
    assert_equal(first, second)
