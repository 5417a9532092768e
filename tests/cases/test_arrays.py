"""Loads, stores and views, at and past the edges of arrays."""

import numpy as np
import pytest
from cases.references import window

from harness import DTYPES, LAYOUTS, arrange, assert_equal, integers, poisoned, random, wide

FAR = [2**31, 2**32, 2**58, 2**63 - 1, -(2**31), -(2**32), -(2**58), -(2**63)]

COPY = """
kernel copy<T, BM, BN>(x: T[M, N]) -> (y: T[M, N]) grid(cdiv(M, BM), cdiv(N, BN)) {
    store(y, [bid(0), bid(1)], load(x, [bid(0), bid(1)], [BM, BN]));
}"""


@pytest.mark.parametrize("dtype", DTYPES)
def test_copy_of_each_type(device, dtype):
    for shape in [(19, 48), (19, 37)]:
        x = random(shape, dtype)
        assert_equal(device.run(COPY, x, BM=16, BN=32), x)


@pytest.mark.parametrize("bm, bn", [(1, 1), (3, 7), (1, 176), (100, 1), (24, 40), (128, 176)])
def test_copy_by_any_tile(device, bm, bn):
    x = random((bm + 5, 2 * bn + 8), "f16")
    assert_equal(device.run(COPY, x, BM=bm, BN=bn), x)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_copy_between_layouts(device, layout):
    x = random((40, 44), "i16")
    assert_equal(device.run(COPY, arrange(x, layout), BM=32, BN=32), x)
    y = arrange(poisoned(x.shape, "i16"), layout)
    device.run(COPY, x, y, BM=32, BN=32)
    assert_equal(y, x)


@pytest.mark.parametrize(
    "shape", [(), (5, 6, 7), (2, 3, 2, 5, 9), (2, 1, 3, 2, 1, 2, 3, 4)], ids=str
)
def test_ranks(device, shape):
    zeros, x = [0] * len(shape), random(shape)
    source = f"""
    kernel k(x: f32{list(shape)}) -> (y: f32{list(shape)}) grid(1) {{
        store(y, {zeros}, load(x, {zeros}, {[n + n % 2 for n in shape]}) * 2);
    }}"""
    assert_equal(device.run(source, x), x * 2)


@pytest.mark.parametrize(
    "dtype, pad", [("f32", -np.inf), ("bf16", np.nan), ("u8", 255), ("i64", -7)]
)
def test_load_at_pads(device, dtype, pad):
    source = f"""
    kernel k<T>(x: T[_, _], r: int, c: int) -> (y: T[6, 16], seen: bool[6, 16]) grid(1) {{
        store(y, [0, 0], load_at(x, [r, c], [6, 16], pad = {pad}));
        store(seen, [0, 0], inside_at(x, [r, c], [6, 16]));
    }}"""
    x = random((10, 32), dtype)
    for origin in [(0, 0), (1, 3), (-2, -5), (7, 20), (9, 31), (10, 0), (0, 32), (-6, 0), (0, -16)]:
        y, seen = device.run(source, x, *origin)
        assert_equal(y, window(x, origin, (6, 16), pad))
        assert_equal(seen, window(np.ones(x.shape, bool), origin, (6, 16)))


def test_load_by_tile_number_with_run_time_padding(device):
    source = """
    kernel k(x: f32[_, _], i: int, j: int, pad: f32) -> (y: f32[4, 12], seen: bool[4, 12]) grid(1) {
        store(y, [0, 0], load(x, [i, j], [4, 12], pad = pad));
        store(seen, [0, 0], inside(x, [i, j], [4, 12]));
    }"""
    x = random((10, 32))
    for i, j in [(0, 0), (1, 1), (2, 2), (3, 0), (-1, 0), (0, -1)]:
        y, seen = device.run(source, x, i, j, 2.5)
        assert_equal(y, window(x, (4 * i, 12 * j), (4, 12), 2.5))
        assert_equal(seen, window(np.ones(x.shape, bool), (4 * i, 12 * j), (4, 12)))


def test_store_at_drops_what_is_outside(device):
    source = """
    kernel k(t: f16[6, 16], y: mut f16[_, _], r: int, c: int) grid(1) {
        store_at(y, [r, c], load(t, [0, 0], [6, 16]));
    }"""
    t = random((6, 16), "f16")
    for r, c in [(0, 0), (1, 3), (-2, -5), (-2, -8), (7, 24), (9, 31), (10, 0), (0, 32), (0, -16)]:
        expected = np.zeros((50, 72), np.float16)
        expected[20 + r : 26 + r, 20 + c : 36 + c] = t
        y = np.zeros((10, 32), np.float16)
        device.run(source, t, y, r, c)
        assert_equal(y, expected[20:30, 20:52])


def test_far_positions_never_wrap(device):
    source = """
    kernel k(x: f32[_, _], y: mut f32[_, _], far: int) -> (seen: f32[4, 64]) grid(1) {
        let by_number = load(x, [far, 0], [4, 64]) + load(x, [0, far], [4, 64]);
        let by_position = load_at(x, [far, 0], [4, 64]) + load_at(x, [0, far], [4, 64]);
        store(seen, [0, 0], by_number + by_position + x[far, 0] + load(x[far], [0], [64]));
        let t = ones([4, 64], f32);
        store(y, [far, 0], t);
        store(y, [0, far], t);
        store_at(y, [0, far], t);
        store_add(y, [far, 0], t);
        y[0, far] = 1;
    }"""
    for far in FAR:
        y = np.zeros((8, 128), np.float32)
        assert_equal(device.run(source, random((8, 128)), y, far), np.zeros((4, 64)))
        assert not y.any()


def test_far_operands_of_a_dot_never_wrap(device):
    source = """
    kernel k(a: f16[_, _], far: int) -> (c: f32[64, 64]) grid(1) {
        let near = load(a, [0, 0], [64, 64]);
        let below, beside = load(a, [far, 0], [64, 64]), load(a, [0, far], [64, 64]);
        store(c, [0, 0], dot(below, near) + dot(near, beside));
    }"""
    for far in [-1, 2, 2**26, *FAR]:
        assert_equal(device.run(source, random((128, 128), "f16"), far), np.zeros((64, 64)))


def test_loads_from_empty_arrays(device):
    source = """
    kernel k(x: f32[_, _], z: mut f32[_, _]) -> (y: f32[4, 8]) grid(1) {
        store(y, [0, 0], load(x, [0, 0], [4, 8], pad = 3) + x[0, 0]);
        store(z, [0, 0], ones([4, 8], f32));
    }"""
    for shape in [(0, 0), (0, 8), (4, 0)]:
        assert_equal(device.run(source, random(shape), random(shape)), np.full((4, 8), 3))


def test_single_elements(device):
    source = """
    kernel k(x: i32[M, N], y: mut i32[M, N]) grid(M + 2, N + 2) {
        let i, j = bid(0) - 1, bid(1) - 1;
        y[i, j] += x[i, j] + x[i + 1, j - 1];
    }"""
    x, y = integers((3, 4)), integers((3, 4))
    expected = y + x + window(x, (1, -1), x.shape)
    device.run(source, x, y)
    assert_equal(y, expected)


@pytest.mark.parametrize(
    "view, numpy_view",
    [
        ("x[i]", lambda x: x[2]),
        ("x[:, i]", lambda x: x[:, 2]),
        ("x[:, :, i]", lambda x: x[:, :, 2]),
        ("x[i, 1:, :11]", lambda x: x[2, 1:, :11]),
        ("x[i][i:i + 3]", lambda x: x[2][2:5]),
        ("x[1:][i, :, i:][1:4, 3:]", lambda x: x[1:][2, :, 2:][1:4, 3:]),
        ("x[i, -i:100]", lambda x: x[2]),
        ("x[i, 4:i]", lambda x: x[2, 4:2]),
        ("x[i + 3]", lambda x: x[0, :0]),
        ("x[i - 3]", lambda x: x[0, :0]),
        ("x[:i][i]", lambda x: x[0, :0]),
        ("transpose(x[i])", lambda x: x[2].T),
        ("permute(x, [2, 0, 1])[i]", lambda x: x.transpose(2, 0, 1)[2]),
        ("transpose(x[:, 1:5])[i, i:]", lambda x: x[:, 1:5].swapaxes(1, 2)[2, 2:]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_views(device, view, numpy_view):
    source = f"""
    fn view(x, i) {{ return {view}; }}
    kernel k(x: f32[_, _, _], z: mut f32[_, _, _], i: int) -> (y: f32[16, 16]) grid(1) {{
        store(y, [0, 0], load(view(x, i), [0, 0], [16, 16], pad = 9));
        store(view(z, i), [0, 0], reshape(arange(256), [16, 16]));
    }}"""
    x, z, expected = random((5, 6, 16)), *(np.full((5, 6, 16), -1, np.float32) for _ in "ze")
    assert_equal(device.run(source, x, z, 2), window(numpy_view(x), (0, 0), (16, 16), 9))
    rows, columns = numpy_view(expected).shape
    numpy_view(expected)[...] = np.arange(256).reshape(16, 16)[:rows, :columns]
    assert_equal(z, expected)


def test_a_slice_hides_what_lies_before_it(device):
    source = """
    kernel k(x: f32[_], lo: int, hi: int) -> (y: f32[32], length: int[1]) grid(1) {
        store(y, [0], load_at(x[lo:hi], [-4], [32], pad = 9));
        length[0] = shape(x[lo:hi], 0);
    }"""
    x = random(40)
    for lo, hi in [(8, 20), (5, 6), (0, 40), (-3, 10), (30, 99), (20, 10), (50, 60), (-9, -1)]:
        part = x[max(lo, 0) : max(hi, 0)]
        y, length = device.run(source, x, lo, hi)
        assert_equal(y, window(part, (-4,), (32,), 9))
        assert_equal(length, [part.size])


def test_segments_of_a_packed_array(device):
    source = """
    kernel k(x: i32[_], offsets: i32[B + 1]) -> (sums: i32[B]) grid(B) {
        let segment = x[offsets[bid(0)]:offsets[bid(0) + 1]];
        let mut total = zeros([32], i32);
        for j in range(cdiv(shape(segment, 0), 32)) {
            total += load(segment, [j], [32]);
        }
        sums[bid(0)] = sum(total);
    }"""
    x, offsets = integers(200), np.array([0, 0, 1, 34, 98, 98, 200], np.int32)
    assert_equal(device.run(source, x, offsets), [s.sum() for s in np.split(x, offsets[1:-1])])


def test_transposition_of_an_array(device):
    source = """
    kernel k(x: f16[M, N]) -> (by_tile: f16[N, M], by_view: f16[N, M])
        grid(cdiv(M, 64), cdiv(N, 32))
    {
        let i, j = bid(0), bid(1);
        let t = load(x, [i, j], [64, 32]);
        store(by_tile, [j, i], transpose(t));
        store(transpose(by_view), [i, j], t);
    }"""
    x = random((72, 40), "f16")
    for result in device.run(source, x):
        assert_equal(result, x.T)


def test_a_store_converts(device):
    source = """
    kernel k(x: f32[64], n: i64[64]) -> (a: bf16[64], b: f64[64], c: i8[64], d: f16[64]) grid(1) {
        store(a, [0], load(x, [0], [64]));
        store(b, [0], load(x, [0], [64]));
        store(c, [0], load(n, [0], [64]));
        store(d, [0], load(n, [0], [64]));
    }"""
    x, n = random(64), integers(64, "i64", -5000, 5000)
    for actual, expected in zip(device.run(source, x, n), (x, x, n, n), strict=True):
        assert_equal(actual, expected)


def test_a_stencil_with_a_halo(device):
    source = """
    kernel k(x: f32[M, N]) -> (y: f32[M, N]) grid(cdiv(M, 8), cdiv(N, 32)) {
        let t = load_at(x, [bid(0) * 8 - 1, bid(1) * 32 - 1], [10, 34]);
        store(y, [bid(0), bid(1)], t[:8, 1:33] + t[2:, 1:33] + t[1:9, :32] + t[1:9, 2:]);
    }"""
    x = integers((13, 40), "f32")
    p = np.pad(x, 1)
    assert_equal(device.run(source, x), p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:])


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32", "f64"])
@pytest.mark.parametrize("columns", [512, 509])
def test_a_stencil_sees_its_neighbours_and_the_padding(device, dtype, columns):
    x = arrange(integers((9, columns), dtype, -9, 9), "padded")
    y = device.run(
        """kernel k<T>(x: T[M, N]) -> (y: T[M, 512]) grid(cdiv(M, 8), 2) {
            let mut acc = zeros([8, 256], T);
            for r in range(2) {
                @unroll for c in range(-3, 10, 3) {
                    acc += load_at(x, [bid(0) * 8 + r, bid(1) * 256 + c], [8, 256], pad = 1);
                }
            }
            store(y, [bid(0), bid(1)], acc);
        }""",
        x,
    )
    padded = np.pad(wide(x), [(0, 1), (3, 12)], constant_values=1)
    taps = [padded[r : r + 9, c : c + 512] for r in range(2) for c in range(0, 13, 3)]
    assert_equal(y, sum(taps))
