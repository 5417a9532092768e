"""Faults that random programs and runs on a GPU found, each made small."""

import numpy as np
import pytest
from fuzz import Array, assert_agrees

from harness import arrange, assert_equal, integers, wide


def test_f8_dot_of_computed_operands(device):
    a, b = integers((64, 32), "f32"), integers((32, 16), "f32")
    c = device.run(
        """kernel k(a: f32[64, 32], b: f32[32, 16]) -> (c: f32[64, 16]) grid(1) {
            let left, right = load(a, [0, 0], [64, 32]), load(b, [0, 0], [32, 16]);
            store(c, [0, 0], dot(left as f8e4m3, right as f8e4m3));
        }""",
        a,
        b,
    )
    assert_equal(c, wide(a) @ wide(b))


def test_scan_down_the_columns_of_a_large_tile(device):
    x = integers((128, 128), "f32")
    y = device.run(
        """kernel k(x: f32[128, 128]) -> (y: f32[128, 128]) grid(1) {
            store(y, [0, 0], cumsum(load(x, [0, 0], [128, 128]), axis = 0));
        }""",
        x,
    )
    assert_equal(y, wide(x).cumsum(axis=0))


def test_reverse_scan_over_three_warpgroups(device):
    a, b = integers((192, 16), "bf16"), integers((16, 24), "bf16")
    c = device.run(
        """kernel k(a: bf16[192, 16], b: bf16[16, 24]) -> (c: f32[192, 24]) grid(1) {
            let product = dot(load(a, [0, 0], [192, 16]), load(b, [0, 0], [16, 24]));
            store(c, [0, 0], cumsum(product, axis = 0, reverse = true));
        }""",
        a,
        b,
    )
    assert_equal(c, (wide(a) @ wide(b))[::-1].cumsum(axis=0)[::-1])


HIGH_HALVES = """kernel k(x: u32[N, 32], m: u64, c: u32) -> (y: u32[N, 32]) grid(1) {
    for i in range(N) {
        let high = ((load(x[i], [0], [32]) as u64 * (m + 3)) >> 32) as u32;
        store(y[i], [0], high * (c + 5));
    }
}"""


def test_the_high_half_of_a_product_is_scaled_in_a_loop(device):
    x, m = integers((5, 32), "u32", 0, 2**32), 0x9E3779B97F4A7C15 >> 1
    high = (x.astype(np.uint64) * np.uint64(m + 3) >> np.uint64(32)).astype(np.uint32)
    assert_equal(device.run(HIGH_HALVES, x, m, 7), high * np.uint32(12))


def test_extremes_of_negated_integers(device):
    x, y = integers((4, 256), "i32"), integers(256, "i32")
    most, least, clipped = device.run(
        """kernel k(x: i32[4, 256], y: i32[256]) -> (most: i32[256], least: i32[4], z: i32[256])
            grid(1)
        {
            let t, other = load(x, [0, 0], [4, 256]), load(y, [0], [256]);
            store(most, [0], max(-t, axis = 0));
            store(least, [0], min(other - t - other, axis = 1));
            store(z, [0], maximum(maximum(maximum(-t[0, :], -t[1, :]), -other), 0));
        }""",
        x,
        y,
    )
    assert_equal(most, (-x).max(axis=0))
    assert_equal(least, (-x).min(axis=1))
    assert_equal(clipped, np.maximum.reduce([-x[0], -x[1], -y]).clip(0))


def test_a_staged_load_of_an_array_with_constant_extents(device):
    a, b = integers((8, 64), "f32"), integers((48, 16), "f32")
    c = device.run(
        """kernel k(a: f32[_, K], b: f32[48, _]) -> (c: f32[8, 8]) grid(1, 1) {
            let mut acc = zeros([8, 8], f32);
            for k in range(cdiv(K, 8)) {
                acc += dot(load(a, [0, 0], [8, 8]), load(b, [k, bid(1)], [8, 8]));
            }
            store(c, [0, 0], acc);
        }""",
        a,
        b,
    )
    assert_equal(c, wide(a[:, :8]) @ wide(b[:, :8]).reshape(6, 8, 8).sum(axis=0))


def test_the_least_denormal_truncates_to_zero(device):
    x = integers((2, 2, 3), "f32")
    y, z = device.run(
        """kernel k(x: f32[A, B, C]) -> (y: f32[A, B, C], z: f32[A, B, C]) grid(1) {
            let t = load(x, [0, 0, 0], [2, 2, 3]);
            store(y, [0, 0, 0], (bitcast(t as bool as u32, f32) as i32 % 7 - 3) as f32);
            store(z, [0, 0, 0], (where(t > 0, 1e-45, 0) as i32 % 7 - 3) as f32);
        }""",
        x,
    )
    assert_equal(y, np.full(x.shape, -3))
    assert_equal(z, np.full(x.shape, -3))


def test_gathered_rows_that_end_oddly_feed_a_dot_that_needs_them_transposed(device):
    source = """kernel k(a: tf32[64, 32], b: tf32[R, N], ids: i32[32]) -> (c: f32[64, 64]) grid(1) {
        let right = gather(b, [load(ids, [0], [32])[:, none], arange(64)]);
        store(c, [0, 0], dot(load(a, [0, 0], [64, 32]), right));
    }"""
    a, b, rows = integers((64, 32), "f32"), integers((33, 61), "f32"), integers(32, "i32", 0, 33)
    c = device.run(source, a, arrange(b, "padded"), rows)
    assert_equal(c, a @ np.pad(b, [(0, 0), (0, 3)])[rows])


def test_a_scan_after_a_loop_of_swaps_and_a_branch(device):
    source = """
    kernel fuzzed(
        a1: f32[_],
        a3: mut f32[_],
        p6: int,
        a7: mut f32[2, _],
        a24: mut f32[_, _],
        a47: mut i32[80],
        a50: mut i32[_],
        a51: mut i32[_],
        out_v9: mut f32[_],
        out_v20: mut f32[_, _],
        in_v33: i32[_, _],
        in_v9: f32[_],
        in_v20: f32[_, _],
    ) grid(2) {
        let block = bid(0);
        let v2 = load(a1, [block], [33]);
        atomic_max(a3, [bid(0)], v2, sync = false);
        if p6 % 3 != num_blocks(0) {
            let v9 = in_v9[block];
            out_v9[block] = v9;
        } else {
            let v20 = load(in_v20[block], [0], [33]);
            store(out_v20[block], [0], v20);
        }
        let v25 = load_at(a24[block], [0 * 16 - 0], [33], pad = 3);
        let mut v33 = load(in_v33[block], [0], [33]);
        atomic_min(a47, [arange(33) * 2 + (arange(33) + ((num_blocks(0) % 3)))], v33);
        let v48 = cumsum(v25, axis = 0);
        let v49 = v48 as i32;
        while atomic_cas(a50, [0], 0, 1) != 0 {}
        store(a51, [0], load(a51, [0], [33]) + v49);
        atomic_xchg(a50, [0], 0);
    }
    """
    assert_agrees(
        device,
        source,
        a1=Array("f32", (80,), seed=1),
        a3=Array("f32", (144,), seed=3),
        p6=3,
        a7=Array("f32", (2, 48), seed=7),
        a24=Array("f32", (2, 48), seed=7, same_as="a7"),
        a47=Array("i32", (80,), seed=47),
        a50=Array("i32", (1,), contents="zeros", seed=50),
        a51=Array("i32", (33,), seed=51),
        out_v9=Array("f32", (2,), contents="zeros"),
        out_v20=Array("f32", (2, 33), contents="zeros"),
        in_v33=Array("i32", (2, 33)),
        in_v9=Array("f32", (2,)),
        in_v20=Array("f32", (2, 33)),
    )


# Past the last iteration, `k` is -1, which the launch's limits do not cover.
BACKWARDS = """kernel k(a: f16[64, K], b: f16[K, 64], flags: i32[F]) -> (c: f32[64, 64]) grid(1) {{
    let mut acc = zeros([64, 64], f32);
    for i in range(F) {{
        let k = F - 1 - i;
        {}
    }}
    store(c, [0, 0], acc);
}}"""
STEP = "acc += dot(load(a, [0, k], [64, 32]), load(b, [k, 0], [32, 64]));"


@pytest.mark.parametrize(
    "body", [f"if flags[k] > 0 {{ {STEP} }}", STEP + " if max(acc) > 1e9 { break; }"]
)
def test_an_iteration_that_is_started_in_vain_stays_in_bounds(device, body):
    a, b = integers((64, 160), "f16"), integers((160, 64), "f16")
    c = device.run(BACKWARDS.format(body), a, b, np.ones(5, np.int32))
    assert_equal(c, wide(a) @ wide(b))


@pytest.mark.parametrize("dtype", ["i8", "i32", "u64"])
def test_integers_that_a_short_loop_loads(device, dtype):
    x = integers((3, 32), dtype, 0)
    y = device.run(
        """kernel k<T>(x: T[3, 32]) -> (y: T[32]) grid(1) {
            let mut sums = zeros([32], T);
            for i in range(3) {
                sums += load(x[i], [0], [32]) * x[i, 0];
            }
            store(y, [0], sums);
        }""",
        x,
    )
    assert_equal(y, (x * x[:, :1]).sum(0, dtype=x.dtype))


def test_a_padded_left_operand_keeps_its_zeros_while_wgmma_runs(device):
    source = """kernel k(a: f16[64, 8], b: f16[8, 32], x: f32[_], y: mut f32[_]) -> (c: f32[64, 32])
        grid(1) {
        let product = dot(-load(a, [0, 0], [64, 8]), load(b, [0, 0], [8, 32]));
        y[bid(0)] = x[bid(0)];
        store(c, [0, 0], product);
    }"""
    a, b = integers((64, 8), "f16"), integers((8, 32), "f16")
    x, y = np.ones(7, np.float32), np.zeros(7, np.float32)
    assert_equal(device.run(source, a, b, x, y), -wide(a) @ wide(b))
    assert y.tolist() == [1] + 6 * [0]


# The first dot's left operand stays in registers, and has the shape of the second's.
KEPT_LEFT = """{hint} kernel k(q: f16[{m}, {d}], k: f16[L, {d}], v: f16[L, {d}])
    -> (y: f32[{m}, {d}]) grid(1)
{{
    let t = load(q, [0, 0], [{m}, {d}]);
    let doubled = t * 2;
    let mut o = t as f32;
    for j in range(cdiv(L, {d})) {{
        let p = clamp(dot(doubled, transpose(load(k, [j, 0], [{d}, {d}]))), -3, 3) as f16;
        o = dot(p, load(v, [j, 0], [{d}, {d}])) - o;
    }}
    store(y, [0, 0], o);
}}"""
KEPT_LEFT_SHAPES = [("", 64, 64), ("", 128, 128), ("@stages(1)", 128, 64), ("@warps(4)", 64, 128)]


@pytest.mark.parametrize(("hint", "m", "d"), KEPT_LEFT_SHAPES)
def test_a_left_operand_lasts_through_a_loop_of_two_dots(device, hint, m, d):
    q, k, v = (integers(shape, "f16") for shape in ((m, d), (3 * d, d), (3 * d, d)))
    expected = wide(q)
    for keys, values in zip(np.split(wide(k), 3), np.split(wide(v), 3), strict=True):
        expected = np.clip(2 * wide(q) @ keys.T, -3, 3) @ values - expected
    assert_equal(device.run(KEPT_LEFT.format(hint=hint, m=m, d=d), q, k, v), expected)


# Both warpgroups hold the whole of the first product.
REPEATED_ROWS = """@warps(8) kernel k(q: f16[64, 32], k: f16[L, 32]) -> (y: f32[64, 32]) grid(1) {
    let t = load(q, [0, 0], [64, 32]);
    let mut o = zeros([64, 32], f32);
    for j in range(cdiv(L, 128)) {
        let p = clamp(dot(t, transpose(load(k, [j, 0], [128, 32]))), -3, 3) as f16;
        o += dot(p, load(k, [0, 0], [128, 32]));
    }
    store(y, [0, 0], o);
}"""


def test_more_warps_than_a_product_has_rows_for(device):
    q, k = integers((64, 32), "f16"), integers((256, 32), "f16")
    expected = np.clip(wide(q) @ wide(k).T, -3, 3) @ np.tile(wide(k)[:128], (2, 1))
    assert_equal(device.run(REPEATED_ROWS, q, k), expected)
