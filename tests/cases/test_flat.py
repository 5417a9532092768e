"""Matrices in flat arrays, by offsets made by hand and by `view`. Whatever the compiler recovers,
each element is the one at its offset, or padding."""

import re

import numpy as np
import pytest

from harness import LAYOUTS, ROOT, TileError, arrange, assert_equal, integers, run_tilec, wide

FLAT = ROOT / "tests/bench/kernels/flat.tile"
CONVOLUTION = ROOT / "tests/bench/kernels/convolution.tile"
TILES = {"BM": 64, "BN": 64, "BK": 32}


def small(shape, dtype="f16"):
    return integers(shape, "i8", -3, 4).astype({"f16": np.float16, "f32": np.float32}[dtype])


def at_offsets(memory, offset, shape, strides, pad=0):
    offsets = offset + np.tensordot(strides, np.indices(shape), 1)
    inside = (offsets >= 0) & (offsets < memory.size)
    return np.where(inside, memory[np.where(inside, offsets, 0)], pad)


# M, N, K; the strides of a and of b; the elements that each lacks at its end.
PRODUCTS = {
    "whole tiles": (128, 128, 64, (64, 1), (128, 1), 0),
    "ragged": (72, 88, 40, (40, 1), (88, 1), 0),
    "transposed": (128, 64, 64, (1, 128), (1, 64), 0),
    "padded": (64, 64, 40, (48, 1), (80, 1), 0),
    "odd": (65, 67, 33, (33, 1), (67, 1), 0),
    "overlapping rows": (64, 64, 64, (8, 1), (0, 1), 0),
    "cut short": (64, 64, 64, (64, 1), (64, 1), 24),
    "backwards": (64, 64, 64, (-64, 1), (64, -1), 0),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_matmul(device, name):
    m, n, k, of_a, of_b, lacking = PRODUCTS[name]
    a = small(np.dot(np.abs(of_a), [m - 1, k - 1]) + 1 - lacking)
    b = small(np.dot(np.abs(of_b), [k - 1, n - 1]) + 1 - lacking)
    c = np.zeros(m * n - lacking, np.float16)
    device.run(FLAT, a, b, c, m, n, k, *of_a, *of_b, n, 1, kernel="matmul", **TILES)
    expected = wide(at_offsets(a, 0, (m, k), of_a)) @ wide(at_offsets(b, 0, (k, n), of_b))
    assert_equal(wide(c), expected.ravel()[: c.size])


COPY = """kernel k<I>(x: f32[_], start: I, m: I, n: I, pitch: I) -> (y: f32[16, 32]) grid(2) {
    let rows, columns = (bid(0) as I * 8 + arange(8) as I)[:, none], arange(32) as I;
    let t = gather(x, [start + rows * pitch + columns], mask = rows < m && columns < n, pad = -9);
    store(y, [bid(0), 0], t);
}"""


def test_each_launch_gets_code_that_is_right_for_it(device):
    """The first launch has a view, whose code is wrong for the others. There are more of them than
    the variants that the JIT makes."""
    x = np.arange(512, dtype=np.float32)
    starts = [(0, 32), (4, 32), (-4, 32), (0, 36), (480, -32), (3, 31), (0, 0), (16, 16), (1, 1)]
    for n in 32, 30, 0:
        for start, pitch in starts:
            y = device.run(COPY, x, start, 16, n, pitch, I="i32")
            expected = at_offsets(x, start, (16, 32), (pitch, 1), -9)
            assert_equal(y, np.where(np.arange(32) < n, expected, -9).astype(np.float32))


@pytest.mark.parametrize(("m", "n"), [(1, 32), (16, 1), (1, 1), (3, 32)])
def test_a_number_that_is_both_a_stride_and_an_extent(device, m, n):
    source = COPY.replace("rows * pitch", "rows * n").replace(", pitch: I", "")
    x = np.arange(512, dtype=np.float32)
    expected = np.full((16, 32), -9, np.float32)
    expected[:m, :n] = x[: m * n].reshape(m, n)
    assert_equal(device.run(source, x, 0, m, n, I="i32"), expected)


def test_one_stride_for_a_single_row_and_for_many(device):
    source = """kernel k(a: f32[_], b: f32[_], m: int, n: int, pitch: int) -> (y: f32[8, 32])
        grid(1) {
        let rows, columns = arange(8)[:, none], arange(32);
        let first = gather(a, [rows * pitch + columns], mask = rows < m);
        store(y, [0, 0], first + gather(b, [rows * pitch + columns], mask = rows < n));
    }"""
    x = np.arange(512, dtype=np.float32)
    expected = x.reshape(8, 64)[:, :32].copy()
    expected[0] *= 2
    assert_equal(device.run(source, x, x, 1, 8, 64), expected)


@pytest.mark.parametrize("index, pitch", [("u32", 2**32 - 32), ("u32", 2**30), ("int", 2**62)])
def test_offsets_that_wrap_into_the_array(device, index, pitch):
    x = np.arange(512, dtype=np.float32)
    y = device.run(COPY, x, 480, 16, 32, pitch, I=index)
    modulus = 2**32 if index == "u32" else 2**64
    starts = [(480 + row * pitch) % modulus for row in range(16)]
    expected = [x[at : at + 32] if at < 512 else np.full(32, -9, np.float32) for at in starts]
    assert_equal(y, np.stack(expected))


@pytest.mark.parametrize("n", [64, 24, 8, 5, 0, -8])
def test_wrapped_columns(device, n):
    source = """kernel k(x: f32[_], n: int) -> (y: f32[4, 128]) grid(4) {
        let columns = (bid(0) * 32 + arange(32)) % n;
        store(y, [0, bid(0)], gather(x, [arange(4)[:, none] * 64 + columns]));
    }"""
    x = np.arange(256, dtype=np.float32) + 1
    offsets = np.arange(4)[:, None] * 64 + (np.arange(128) % n if n else np.zeros(128, int))
    assert_equal(device.run(source, x, n), np.where(offsets < 0, 0, x[offsets]).astype(np.float32))


def test_each_launch_divides_as_its_signs_need(device):
    source = """kernel k(x: f32[_], start: i32, n: i32) -> (y: f32[4, 32]) grid(quot(n, n) * 4)
        require(rem(n, 8) == 0)
    {
        let at = (bid(0) as i32 + start) * 32 + arange(32, i32);
        store(y[bid(0)], [0], gather(x, [512 + quot(at, n) * 64 + rem(at, n)]));
    }"""
    x = np.arange(1024, dtype=np.float32)
    for start, n in (0, 64), (-2, 64), (0, -64), (-2, -24), (1, 24):
        at = start * 32 + np.arange(128).reshape(4, 32)
        expected = x[512 + np.trunc(at / n).astype(int) * 64 + np.fmod(at, n)]
        assert_equal(device.run(source, x, start, n), expected)


# What is stored of rows that wrap at 20, and the rows that its mask lets through.
WRAPPED = {
    "dropped": ("t", 20, lambda t: t),
    "kept": ("t", 24, lambda t: t),
    "summed": ("t + sum(t, axis = 0)", 20, lambda t: t + t.sum(0)),
    "turned": ("t + transpose(t)", 20, lambda t: t + t.T),
    "the depth of a dot": ("dot(transpose(t), t)", 20, lambda t: t.T @ t),
    "the rows of a dot": ("dot(t, ones([32, 32], f32))", 20, lambda t: t @ np.ones((32, 32))),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_rows_that_wrap_count_wherever_they_are_seen(device, name):
    stored, limit, expected = WRAPPED[name]
    source = f"""kernel k(x: f32[_], y: mut f32[_], m: int, limit: int) grid(1) {{
        let rows, columns = (bid(0) * 32 + arange(32))[:, none], arange(32);
        let t = gather(x, [rows % m * 32 + columns]);
        scatter(y, [rows * 32 + columns], {stored}, mask = rows < limit);
    }}"""
    x, y = small((20, 32), "f32"), np.zeros((32, 32), np.float32)
    device.run(source, x.ravel(), y.ravel(), 20, limit)
    kept = np.arange(32)[:, None] < limit
    assert_equal(wide(y), np.where(kept, expected(wide(x)[np.arange(32) % 20]), 0))


def test_rows_that_wrap_and_are_carried_to_other_rows(device):
    source = """kernel k(x: f32[_], y: mut f32[_], m: int) grid(1) {
        let mut total = zeros([8, 16], f32);
        for i in range(2, -1, -1) {
            let rows = (i * 8 + arange(8))[:, none];
            total += gather(x, [rows % m * 16 + arange(16)]);
            scatter(y, [rows * 16 + arange(16)], total, mask = rows < m);
        }
    }"""
    x, y = small((20, 16), "f32"), np.zeros((20, 16), np.float32)
    device.run(source, x.ravel(), y.ravel(), 20)
    sums = x[np.arange(24) % 20].reshape(3, 8, 16)[::-1].cumsum(0)[::-1]
    assert_equal(y, sums.reshape(24, 16)[:20])


@pytest.mark.parametrize("ids", [[2, 0, 1], [-1, 3, 2**31 - 1]])
def test_data_picks_the_matrix(device, ids):
    source = """kernel k(x: f32[_], ids: i32[B], size: int) -> (y: f32[B, 8, 16]) grid(B) {
        let offsets = ids[bid(0)] * size + arange(8)[:, none] * 16 + arange(16);
        store(y[bid(0)], [0, 0], gather(x, [offsets]));
    }"""
    x = np.arange(384, dtype=np.float32)
    for size in 128, 64:
        expected = [at_offsets(x, each * size, (8, 16), (16, 1)) for each in ids]
        assert_equal(device.run(source, x, np.int32(ids), size), np.stack(expected))


def test_a_store_and_a_load_through_different_views_keep_their_order(device):
    source = """kernel k(x: mut f32[_], n: int) -> (y: f32[32, 32]) grid(1) {
        let t = reshape(arange(1024), [32, 32]) as f32;
        store(view(x, 0, [n, n], [n, 1]), [0, 0], t);
        store(y, [0, 0], load(view(x, 0, [n, n], [1, n]), [0, 0], [32, 32]) + x[1023]);
    }"""
    y = device.run(source, np.zeros(1024, np.float32), 32)
    assert_equal(y, np.arange(1024, dtype=np.float32).reshape(32, 32).T + 1023)


@pytest.mark.parametrize("kernel", ["conv", "conv_by_taps"])
@pytest.mark.parametrize("channels, layout", [(64, "dense"), (24, "dense"), (32, "padded")])
def test_convolution(device, kernel, channels, layout):
    x, w = small((2, 5, 7, channels)), small((3, 3, channels, 64))
    filters = w.reshape(-1, 64) if kernel == "conv" else w
    y = device.run(CONVOLUTION, arrange(x, layout), filters, kernel=kernel, **TILES)
    padded = np.pad(wide(x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    expected = sum(padded[:, r : r + 5, s : s + 7] @ wide(w[r, s]) for r, s in np.ndindex(3, 3))
    assert_equal(wide(y), expected.reshape(-1, 64))


PLANAR = """kernel k(x: f16[B, C, H, W], w: f16[9 * C, 64]) -> (y: f32[B * H * W, 64])
    grid(cdiv(B * H * W, 128))
{
    let pixel = (bid(0) * 128 + arange(128))[:, none];
    let image, row, column = pixel / (H * W), pixel / W % H, pixel % W;
    let mut acc = zeros([128, 64], f32);
    for k in range(cdiv(9 * C, 64)) {
        let tap = k * 64 + arange(64);
        let patch = gather(x, [image, tap / 9, row + tap / 3 % 3 - 1, column + tap % 3 - 1]);
        acc += dot(patch, load(w, [k, 0], [64, 64]));
    }
    store(y, [bid(0), 0], acc);
}"""


@pytest.mark.parametrize("width", [16, 7])
def test_convolution_of_planes(device, width):
    x, w = small((2, 9, 5, width), "f16"), small((9, 3, 3, 64), "f16")
    padded = np.pad(wide(x), [(0, 0), (0, 0), (1, 1), (1, 1)]).transpose(0, 2, 3, 1)
    expected = sum(
        padded[:, r : r + 5, s : s + width] @ wide(w[:, r, s]) for r, s in np.ndindex(3, 3)
    )
    assert_equal(wide(device.run(PLANAR, x, w.reshape(-1, 64))), expected.reshape(-1, 64))


def test_lanes_follow_the_axis_on_which_a_gather_stays_close():
    plan = run_tilec("-", "--arch", "sm_90a", "--emit", "gpu-ir", input=PLANAR).stdout
    assert "layout=<[128, 64] 64 registers, lanes a1 a2 a4 a8 a16," in plan


def test_a_view_is_an_array(device):
    source = """kernel k(x: mut i32[_], n: int) -> (y: i32[6, 4]) grid(1) {
        let v = view(x[2:], 1, [3, n], [8, 2]);
        store(y[0], [0], load(v[1], [0], [4], pad = -1));
        store(y[1], [0], load_at(transpose(v)[2, 1:], [-1], [4], pad = -1));
        store(y[2], [0], gather(v, [arange(4), arange(4)]));
        store(y[3], [0], stack([shape(v, 0), shape(v, 1), stride(v, 0), v[2, 1] as int]));
        store(y[4], [0], load(view(v[2], 2, [4], [-1]), [0], [4]));
        store(y[5], [0], inside(v[0], [0], [4]) as i32);
        v[0, 0] = 100;
        atomic_add(v, [2, arange(4)], 50);
    }"""
    x = np.arange(32, dtype=np.int32)
    y = device.run(source, x, 3)
    rows = [[11, 13, 15, -1], [-1, 15, 23, -1], [3, 13, 23, 0], [3, 3, 8, 21], [23, 21, 19, 0]]
    assert_equal(y, np.int32([*rows, [1, 1, 1, 0]]))
    expected = np.arange(32, dtype=np.int32)
    expected[3] = 100
    expected[19:24:2] += 50
    assert_equal(x, expected)


def test_a_view_touches_only_its_parent(device):
    source = """kernel k(x: mut f32[_], start: int) grid(1) {
        let v = view(x[16:48], start, [8, 8], [8, 1]);
        store(v, [0, 0], load(v, [0, 0], [8, 8]) + 1);
    }"""
    for start in -8, 8, 2**63 - 1:
        x = np.zeros(64, np.float32)
        device.run(source, x, start)
        first = {-8: 16, 8: 24}.get(start, 48)
        assert_equal(x, np.float32((np.arange(64) >= first) & (np.arange(64) < 48)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_view_made_of_strides_is_the_array(device, layout):
    source = """kernel k(x: f32[M, N], y: mut f32[N, M], steps: mut int[2]) grid(2) {
        let turned = view(x, 0, [N, M], [stride(x, 1), stride(x, 0)]);
        let same = view(y, 0, [N, M], [stride(y, 0), stride(y, 1)]);
        store(same, [bid(0), 0], load(turned, [bid(0), 0], [16, 16]));
        steps[bid(0)] = where(bid(0) == 0, stride(x, 0), stride(x, -1));
    }"""
    x, y = arrange(small((12, 24), "f32"), layout), arrange(small((24, 12), "f32"), layout)
    steps = np.zeros(2, np.int64)
    device.run(source, x, y, steps)
    assert_equal(y, x.T)
    assert tuple(steps * 4) == x.strides


def test_the_gaps_of_a_parent_are_outside_it(device):
    source = """kernel k(x: mut f32[M, N]) -> (y: f32[2, 16]) grid(1) {
        let memory = view(x, 0, [2, 16], [16, 1]);
        store(y, [0, 0], load(memory, [0, 0], [2, 16], pad = -1));
        store(view(x[1:], 0, [32], [1]), [0], zeros([32], f32));
    }"""
    x = np.ones((4, 8), np.float32)[:, :4]
    y = device.run(source, x)
    assert_equal(y, np.tile(np.float32([1, 1, 1, 1, -1, -1, -1, -1]), (2, 2)))
    assert_equal(x, np.float32([[1] * 4, [0] * 4, [0] * 4, [0] * 4]))


@pytest.mark.parametrize("strides", [(3, 2), (1, 1), (2, -1)])
def test_a_parent_whose_axes_interleave_is_refused(device, strides):
    source = """kernel k(x: i32[M, N]) -> (y: i32[4, 3]) grid(1) {
        store(y, [0, 0], load(view(x, 0, [M, N], [stride(x, 0), stride(x, 1)]), [0, 0], [4, 3]));
    }"""
    x = np.ndarray((4, 3), np.int32, np.arange(20, dtype=np.int32), 8, [4 * s for s in strides])
    with pytest.raises(TileError, match=r"x: .* interleave"):
        device.run(source, x)
    assert_equal(device.run(source, x.copy()), x)


def test_views_of_one_array_may_be_in_place_only_if_blocks_keep_apart(device):
    source = """kernel k<ACROSS, DOWN>(x: f32[_], y: mut f32[_]) grid(4) {
        let t = load(view(x, 0, [16, 16], [DOWN, ACROSS]), [bid(0), 0], [4, 16]);
        store(view(y, 0, [16, 16], [16, 1]), [bid(0), 0], t + 1);
    }"""
    x = np.arange(256, dtype=np.float32)
    device.run(source, x, x, ACROSS=1, DOWN=16)
    assert_equal(x, np.arange(256, dtype=np.float32) + 1)
    with pytest.raises(TileError, match="overlap"):
        device.run(source, x, x, ACROSS=16, DOWN=1)


def test_an_axis_of_one_element_has_stride_zero(device):
    source = "kernel k(x: f32[M, N]) -> (y: int[]) grid(1) { y[] = stride(x, 0) + stride(x, 1); }"
    assert device.run(source, np.ones((1, 1), np.float32)) == 0


UNMASKED = """kernel k(x: f32[_], pitch: int) -> (y: f32[16, 32]) grid(2) {
    store(y, [bid(0), 0], gather(x, [(bid(0) * 8 + arange(8))[:, none] * pitch + arange(32)]));
}"""


def launch_from_ptx(target, edit, pitch):
    """Loads the code of one launch as a file, after an edit, and launches it with this pitch."""
    import tilec  # only the worker has it

    x, y = (target.array(target.allocate(2048).address, "f32", n) for n in ([512], [16, 32]))
    ptx = target.kernel(UNMASKED).emit("ptx", x, 32, y)
    assert re.search(edit[0], ptx)
    (kernel,) = tilec.load_ptx(re.sub(*edit, ptx, count=1))
    target.launch(kernel, x, pitch, y)


@pytest.mark.devices("sim90")
def test_the_code_of_one_launch_refuses_another_that_it_is_wrong_for(device):
    device.call(launch_from_ptx, ("views 1", "views 1"), 32)
    with pytest.raises(TileError, match="has no general entry"):
        device.call(launch_from_ptx, ("views 1", "views 1"), 64)


@pytest.mark.devices("sim90")
@pytest.mark.parametrize(
    "edit",
    [
        (r"view 0 ", "view 1 "),
        (r"offset \d+", "offset 999"),
        (r"// condition \d+", "// condition 999"),
        (r"blocks i64 0", "blocks i64 3"),
        (r"blocks i64 0", "stride i64 1"),
    ],
)
def test_damaged_conditions_and_views(device, edit):
    with pytest.raises(TileError, match="steps, conditions or views are not valid"):
        device.call(launch_from_ptx, edit, 32)
