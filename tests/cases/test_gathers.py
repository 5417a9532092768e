"""Gather and scatter."""

import numpy as np
import pytest
from cases.references import gathered

from harness import arrange, assert_equal, integers, permutation, random


@pytest.mark.parametrize("index", ["i8", "u8", "i32", "u32", "i64"])
def test_gather_with_a_mask(device, index):
    source = """
    kernel k<I>(x: f32[_], indices: I[N], mask: bool[N]) -> (y: f32[N]) grid(cdiv(N, 48)) {
        let i = bid(0);
        let wanted = load(mask, [i], [48]);
        store(y, [i], gather(x, [load(indices, [i], [48])], mask = wanted, pad = -1));
    }"""
    x, mask = random(200), random(100, "bool")
    indices = integers(100, "i64", -50, 250).astype(random(0, index).dtype)
    expected = gathered(x, [indices.astype(np.int64)], -1, mask)
    assert_equal(device.run(source, x, indices, mask), expected)


@pytest.mark.parametrize("index", ["i64", "u64"])
def test_far_indices_never_wrap(device, index):
    source = """
    kernel k<I>(x: f32[_], indices: I[8], z: mut f32[_]) -> (y: f32[8]) grid(1) {
        let at = load(indices, [0], [8]);
        store(y, [0], gather(x, [at], pad = 7));
        scatter(z, [at], 1.0);
        atomic_add(z, [at], 1.0);
    }"""
    far = np.array(
        [2**30 + 1, 2**31, 2**32, 2**32 + 1, 2**62, 2**63, 2**64 - 2**32, 2**64 - 1], "u8"
    )
    z = np.zeros(16, np.float32)
    y = device.run(source, random(16), far.view(random(0, index).dtype), z)
    assert_equal(y, np.full(8, 7))
    assert not z.any()


@pytest.mark.parametrize("layout", ["dense", "padded", "misaligned", "transposed"])
@pytest.mark.parametrize("dtype, width", [("bf16", 72), ("f32", 37)])
def test_whole_rows(device, dtype, width, layout):
    source = """
    kernel k<T>(x: T[M, D], rows: i32[N], z: mut T[M, D]) -> (y: T[N, D])
        grid(cdiv(N, 8), cdiv(D, 64))
    {
        let picked = load(rows, [bid(0)], [8], pad = -1)[:, none];
        let columns = bid(1) * 64 + arange(64);
        let t = gather(x, [picked, columns]);
        store(y, [bid(0), bid(1)], t);
        scatter(z, [picked, columns], -t);
    }"""
    x, rows = random((30, width), dtype), permutation(36)[:21] - 3
    z = arrange(np.zeros_like(x), layout)
    y = device.run(source, arrange(x, layout), rows, z)
    assert_equal(y, gathered(x, [rows[:, None], np.arange(width)]))
    assert_equal(z, np.where(np.isin(np.arange(30), rows)[:, None], -x, 0))


def test_runs_that_start_anywhere(device):
    source = """
    kernel k(x: f16[_], starts: i32[12]) -> (y: f16[12, 16]) grid(1) {
        store(y, [0, 0], gather(x, [load(starts, [0], [12])[:, none] + arange(16)], pad = 5));
    }"""
    x, starts = random(64, "f16"), np.array([0, 1, 3, 8, 48, 49, 60, 64, -1, -8, -15, -16], "i4")
    assert_equal(device.run(source, x, starts), gathered(x, [starts[:, None] + np.arange(16)], 5))


def test_a_mask_inside_a_run(device):
    source = """
    kernel k(x: f16[256], z: mut f16[256], n: int) -> (y: f16[256]) grid(1) {
        let i = arange(256);
        store(y, [0], gather(x, [i], mask = i < n && i % 3 != 0, pad = 2));
        scatter(z, [i], 1.0, mask = i >= n);
    }"""
    x, z, i = random(256, "f16"), np.zeros(256, np.float16), np.arange(256)
    assert_equal(device.run(source, x, z, 101), np.where((i < 101) & (i % 3 != 0), x, 2))
    assert_equal(z, i >= 101)


def test_indices_broadcast_with_scalars_and_the_mask(device):
    source = """
    kernel k(x: i32[_, _, _], b: int) -> (y: i32[3, 5, 7], diagonal: i32[9]) grid(1) {
        let mask = (arange(3) != 1)[:, none, none];
        store(y, [0, 0, 0], gather(x, [b, arange(5)[:, none], 6 - 2 * arange(7)], mask = mask));
        store(diagonal, [0], gather(transpose(x[b, 1:]), [arange(9), arange(9)]));
    }"""
    x = random((3, 6, 8), "i32")
    y, diagonal = device.run(source, x, 2)
    mask = (np.arange(3) != 1)[:, None, None]
    assert_equal(y, gathered(x, [2, np.arange(5)[:, None], 6 - 2 * np.arange(7)], 0, mask))
    assert_equal(diagonal, gathered(x[2, 1:].T, [np.arange(9), np.arange(9)]))


def test_narrow_indices_wrap_before_they_index(device):
    source = """
    kernel k(x: f32[_], start: u8) -> (y: f32[64]) grid(1) {
        store(y, [0], gather(x, [start + arange(64, u8)]));
    }"""
    x = random(512)
    assert_equal(device.run(source, x, 250), x[(250 + np.arange(64)) % 256])


def test_a_gather_of_a_gather(device):
    source = """
    kernel k(next: i32[100]) -> (y: i32[100]) grid(1) {
        let mut at = arange(100, i32);
        for step in range(5) {
            at = gather(next, [at]);
        }
        store(y, [0], at);
    }"""
    p = permutation(100)
    assert_equal(device.run(source, p), p[p[p[p[p]]]])


def test_one_of_equal_indices_wins(device):
    source = """
    kernel k(indices: i32[300]) -> (y: i64[7]) grid(1) {
        scatter(y, [load(indices, [0], [300])], arange(300) * 0x100000001);
    }"""
    indices = permutation(300) % 7
    winners, torn = np.divmod(device.run(source, indices), 0x100000001)
    assert not torn.any()
    assert_equal(indices[winners], np.arange(7))


def test_padding_is_not_scattered(device):
    source = """
    kernel k(y: mut i32[8, 8]) grid(1) {
        scatter(y, [arange(3)[:, none], arange(5)], 1);
    }"""
    y = np.zeros((8, 8), np.int32)
    device.run(source, y)
    assert_equal(y, np.pad(np.ones((3, 5)), [(0, 5), (0, 3)]))


def test_compaction(device):
    source = """
    kernel k(x: f32[500]) -> (y: f32[500] = 0) grid(1) {
        let t = load(x, [0], [500]);
        scatter(y, [cumsum(t > 0) - 1], t, mask = t > 0);
    }"""
    x = random(500)
    assert_equal(device.run(source, x), np.pad(x[x > 0], (0, (x <= 0).sum())))


@pytest.mark.parametrize("divisor", [3, 7, 49, 1000, 65537, 2**30 + 1, 2**31 - 1])
@pytest.mark.parametrize("bits", [8, 20, 31])
def test_indices_of_known_size_over_a_constant(device, divisor, bits):
    source = f"""kernel k(x: i32[64]) -> (q: i32[64], r: i32[64]) grid(1) {{
        let a = load(x, [0], [64]) & {2**bits - 1};
        store(q, [0], a / {divisor});
        store(r, [0], a % {divisor});
    }}"""
    # A multiplier's error is greatest just below the last multiples.
    multiples = (2**bits - 1) // divisor - np.arange(20)
    edges = (multiples[:, None] * divisor + [-1, 0, 1]).ravel()
    x = np.int32(np.r_[edges, 0, 1, divisor - 1, 2**bits - 1] % 2**bits)
    q, r = device.run(source, x)
    assert_equal(q, x // divisor)
    assert_equal(r, x % divisor)


@pytest.mark.parametrize("limit", [-3, 0, 5, 2**31 - 1])
def test_a_mask_of_both_ends(device, limit):
    source = """kernel k(x: i32[8], n: i32) -> (y: bool[8], z: bool[8]) grid(1) {
        let a = load(x, [0], [8]);
        store(y, [0], a >= 0 && a < n);
        store(z, [0], a != 4 && a >= 0 && a < max(n, 0));
    }"""
    x = np.int32([-(2**31), -4, -1, 0, 4, 5, 2**31 - 2, 2**31 - 1])
    y, z = device.run(source, x, limit)
    assert_equal(y, (x >= 0) & (x < limit))
    assert_equal(z, y & (x != 4))
