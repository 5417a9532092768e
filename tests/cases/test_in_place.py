"""A written array may overlap another only where no block can touch what another writes."""

import numpy as np
import pytest

from harness import EXAMPLES, TileError, assert_close, assert_equal, integers, random

REFUSAL = "y: it overlaps x, and one block might write what another uses"


def doubling(grid, body):
    return f"""
    fn tile(x, y, i, j) {{ store(y, [i, j], 2 * load(x, [i, j], [4, 8])); }}
    fn row(x, y, r) {{ store(y[r], [0], 2 * load(x[r], [0], [16])); }}
    fn part(x, y, c) {{ store_at(y, [c], 2 * load_at(x, [c], [6])); }}
    kernel k(x: i32[M, N]) -> (y: i32[M, N]) grid({grid}) require(M <= max_value(i32)) {{
        let i, j, n = bid(0), bid(1), num_blocks(0);
        {body}
    }}"""


SAFE = {
    "tiles": ("2, 2", "tile(x, y, i, j);"),
    "swapped": ("2, 2", "tile(x, y, j, i);"),
    "an idle axis of 1": ("8, 1", "row(x, y, i);"),
    "backwards": ("M", "row(x, y, M - 1 - i);"),
    "a loop over the grid": ("3", "for r in range(i, M, n) { row(x, y, r); }"),
    "a counter by hand": ("3", "let mut r = i; while r < M { row(x, y, r); r += num_blocks(0); }"),
    "a loop that breaks": ("3", "for r in range(i, 9, n) { if r >= M { break; } row(x, y, r); }"),
    "a shift": ("2", "for r in range(4) { row(x, y, (i << 2) + r); }"),
    "a loop of its own": ("2", "for r in range(i * 4, min(i * 4 + 4, M)) { row(x, y, r); }"),
    "an inner loop": ("2", "for r in range(4) { row(x, y, i * 4 + r); }"),
    "a split number": ("4", "let w = cdiv(N, 8); tile(x, y, i / w, i % w);"),
    "split as in C": ("4", "let w = cdiv(N, 8) + M - 8; tile(x, y, quot(i, w), rem(i, w));"),
    "a split counter": ("3", "for t in range(i, 4, n) { tile(x, y, t / 2, t % 2); }"),
    "a joined number": ("2, 4", "row(x, y, i + n * j);"),
    "slices": (
        "2",
        "for c in range(2) { tile(x[i * 4 : i * 4 + 4], y[i * 4 : (i + 1) * 4], 0, c); }",
    ),
    "offsets by hand": (
        "2",
        """let at = [(i as i32 * 4 + arange(4, i32))[:, none], arange(16)];
        scatter(y, at, 2 * gather(x, at));""",
    ),
    "32-bit numbers": ("2, 2", "tile(x, y, i as i32, j as i32);"),
    "a split 32-bit number": ("4", "tile(x, y, i as i32 / 2, i as i32 % 2);"),
    "split by a 32-bit extent": (
        "4",
        "let w = cdiv(N as i32, 8); tile(x, y, i as i32 / w, i as i32 % w);",
    ),
    "a joined 32-bit number": ("2, 4", "row(x, y, i as i32 + n as i32 * j as i32);"),
    "a 32-bit loop over the grid": (
        "3",
        "for r in range(i as i32, M as i32, n as i32) { row(x, y, r as i32); }",
    ),
    "a 32-bit counter of a loop over the grid": (
        "3",
        "for r in range(i, M, n) { row(x, y, r as i32); }",
    ),
    "a 32-bit counter by hand": (
        "3",
        "let mut r = i as i32; while r < M as i32 { row(x, y, r); r += n as i32; }",
    ),
    "a 32-bit loop of its own": (
        "2",
        "for r in range(i as i32 * 4, min(i as i32 * 4 + 4, M as i32)) { row(x, y, r as i32); }",
    ),
    "a 32-bit inner loop": ("2", "for r in range(4) { row(x, y, i as i32 * 4 + r as i32); }"),
    "rounds of the grid": ("3", "for k in range(cdiv(M, n)) { row(x, y, k * n + i); }"),
    "split rounds": ("3", "for k in range(2) { let t = i + n * k; tile(x, y, t / 2, t % 2); }"),
    "a run-time share": (
        "3",
        "let s = cdiv(M, n); for r in range(i * s, min((i + 1) * s, M)) { row(x, y, r); }",
    ),
    "a share, counted from 0": (
        "3",
        "for r in range(cdiv(M, n)) { row(x, y, i * cdiv(M, n) + r); }",
    ),
    "a share, counted by hand": (
        "2",
        "let mut r = i * (M / n); while r < (i + 1) * (M / n) { row(x, y, r); r += 1; }",
    ),
    "a share, sliced": (
        "2",
        """let s = M / n;
        store(y[i * s : i * s + s], [0, 0], 2 * load(x[i * s : (i + 1) * s], [0, 0], [8, 16]));""",
    ),
    "a part and the whole": (
        "2",
        "let z = 0 * x[i * 4 + 3, 0]; store(y, [i, 0], z + 2 * load(x, [i, 0], [4, 16]));",
    ),
}
RACY = {
    "an idle axis": ("8, 2", "row(x, y, i);"),
    "a quotient alone": ("16", "row(x, y, i / 2);"),
    "a remainder alone": ("16", "row(x, y, i % 8);"),
    "two divisors": ("8", "tile(x, y, i / 4, i % 2);"),
    "two roundings": (
        "4",
        """let w = M - 10;
        store(y, [-quot(i, w), rem(i, w)], load(x, [-(i / w), rem(i, w)], [4, 8]));""",
    ),
    "a sum of numbers": ("4, 4", "row(x, y, i + j);"),
    "a neighbour": ("8", "store(y[i], [0], load(x[i + 1], [0], [16]));"),
    "a mirror": ("8", "store(y[i], [0], load(x[M - 1 - i], [0], [16]));"),
    "a halo": ("2", "store(y, [i, 0], load_at(x, [i * 4 - 1, 0], [4, 16]));"),
    "a wider read": ("2", "store(y, [i, 0], load_at(x, [i * 4, 0], [5, 16])[1:]);"),
    "another size": ("2", "store(y, [i, 0], load(x, [i, 0], [2, 16])[0:1]);"),
    "a shared element": ("8", "row(x, y, i); y[i, 0] = x[0, 0];"),
    "too short a step": ("3", "for r in range(i, M, 2) { row(x, y, r); }"),
    "a counter that slips": (
        "3",
        "let mut r = i; while r < M { row(x, y, r); if r > 1 { r += n; } else { r += 1; } }",
    ),
    "too long a loop": ("2", "for r in range(i * 4, i * 4 + 5) { row(x, y, r); }"),
    "too long a slice": ("2", "row(x[i * 4 : i * 4 + 5], y[i * 4 : i * 4 + 5], 4);"),
    "rounds of another count": ("3, 2", "for k in range(4) { row(x, y, k * num_blocks(1) + i); }"),
    "half rounds": ("4", "for k in range(4) { row(x, y, k * n + 2 * i); }"),
    "halves of two rounds": (
        "2",
        "for a in range(2) { for b in range(2) { tile(x, y, (a * n + i) / 2, (b * n + i) % 2); } }",
    ),
    "too long a share": (
        "2",
        "for r in range(i * (M / n), (i + 1) * (M / n) + 1) { row(x, y, r); }",
    ),
    "shares of two lengths": ("3", "for r in range(cdiv(M, n)) { row(x, y, i * (M / n) + r); }"),
    "a share, backwards": ("2", "for r in range(i * (M / n), -1, -1) { row(x, y, r); }"),
    "a loaded index": ("8", "row(x, y, x[i, 0]);"),
    "a number that wraps": ("300", "row(x, y, i as u8);"),
    "an update": ("8", "atomic_add(y, [0, 0], x[i, 0]);"),
    "halves of two counters": (
        "2",
        "for s in range(i, 4, n) { for t in range(i, 4, n) { tile(x, y, s / 2, t % 2); } }",
    ),
}


@pytest.mark.parametrize("name", SAFE)
def test_safe(device, name):
    x = integers((8, 16))
    expected = 2 * x
    device.run(doubling(*SAFE[name]), x, x)
    assert_equal(x, expected)


@pytest.mark.parametrize("name", RACY)
def test_racy(device, name):
    x = integers((8, 16))
    with pytest.raises(TileError, match=REFUSAL):
        device.run(doubling(*RACY[name]), x, x)


def test_the_views_must_agree(device):
    source, memory = doubling(*SAFE["tiles"]), integers((17, 17))
    x = memory[:8, :16]
    for y in memory[1:9, :16], memory[:8, 1:], memory.T[:8, :16], memory[:16:2, :16], x[::-1]:
        with pytest.raises(TileError, match=REFUSAL):
            device.run(source, x, y)
    with pytest.raises(TileError, match=REFUSAL):
        device.run(source, np.broadcast_to(x[0], x.shape), x)
    device.run(source, memory[:16:2, :16], memory[1::2, :16])
    assert_equal(memory[1::2, :16], 2 * memory[:16:2, :16])


def test_one_axis_that_tells_the_block_is_enough_but_half_of_a_pair_is_not(device):
    x = integers((8, 16))
    expected = np.broadcast_to(x.diagonal()[:, None], x.shape).copy()
    device.run(doubling("8", "store(y[i], [0], full([16], x[i, i], i32));"), x, x)
    assert_equal(x, expected)
    with pytest.raises(TileError, match=REFUSAL):
        device.run(doubling("4", "store(y[i / 2], [0], full([16], x[i / 2, i % 2], i32));"), x, x)


def test_a_single_row_is_not_taken_for_a_column(device):
    source = """kernel k(x: i32[1, N]) -> (y: i32[N]) grid(N) {
        y[bid(0)] = sum(load(x[bid(0)], [0], [8]));
    }"""
    y = integers(8)
    with pytest.raises(TileError, match=REFUSAL):
        device.run(source, np.lib.stride_tricks.as_strided(y, (1, 8), (4, 4)), y)


def test_the_callers_grid_counts(device):
    x = integers((8, 16))
    with pytest.raises(TileError, match=REFUSAL):
        device.run(doubling("8", "row(x, y, i);"), x, x, grid=(8, 2))


def test_a_product_or_a_transpose_onto_its_input(device):
    a, b = random((128, 128), "bf16"), random((128, 128), "bf16")
    with pytest.raises(TileError, match="c: it overlaps a"):
        device.run(EXAMPLES / "matmul.tile", a, b, a, BM=64, BN=64)
    with pytest.raises(TileError, match=REFUSAL):
        device.run(EXAMPLES / "basics/transpose.tile", a, a)


def test_mut_arrays_and_results_among_themselves(device):
    x = integers(8)
    source = "kernel k(x: mut i32[N]) -> (y: i32[N]) grid(N) { x[bid(0)] = 1; y[0] = 2; }"
    with pytest.raises(TileError, match=REFUSAL):
        device.run(source, x, x)
    source = """kernel k() -> (x: i32[] = 0, y: i32[] = 0) grid(4) {
        atomic_add(x, [], 1); atomic_add(y, [], 10);
    }"""
    total = np.zeros((), np.int32)
    device.run(source, total, total)
    assert_equal(total, 44)


IN_PLACE = {
    "softmax.tile softmax": ([(5, 40)], {}),
    "softmax.tile softmax_strided": ([(5, 40)], {"grid": (2,)}),
    "layernorm.tile layernorm": ([(5, 40), 40, 40], {}),
    "layernorm.tile layernorm_looped": ([(5, 40), 40, 40], {"TILE": 16}),
    "attention.tile attention": ([(2, 2, 40, 16)] * 3, {"BM": 16, "BN": 16}),
    "matmul.tile matmul": ([(40, 16), (16, 16)], {"BM": 16, "BN": 16, "BK": 16}),
    "neural/rotary.tile rotary": ([(2, 2, 3, 8), (2, 4), (2, 4)], {"HEADS": 2}),
    "neural/softmax_looped.tile softmax_looped": ([(5, 40)], {"TILE": 16}),
    "algorithms/prefix_sum.tile prefix_sum": ([100], {"TILE": 32}),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_examples_give_the_same_in_place(device, name):
    (path, kernel), (shapes, options) = name.split(), IN_PLACE[name]
    arrays = [integers(shape, "f32") for shape in shapes]
    expected = device.run(EXAMPLES / path, *arrays, kernel=kernel, **options)
    result = {"attention": "o", "matmul": "c"}.get(kernel, "y")
    device.run(EXAMPLES / path, *arrays, kernel=kernel, **{result: arrays[0]}, **options)
    assert_close(arrays[0], expected[0] if isinstance(expected, tuple) else expected)


REREADS = {
    "a row's product": """for c in range(2) {
        store(y[i], [c], full([8], sum(load(x[i], [0], [16])), i32));
    }""",
    "a second pass": "row(x, y, i); y[i, 0] = x[i, 1];",
    "a halo behind": "for c in range(4) { store(y[i], [c], load_at(x[i], [4 * c - 1], [4])); }",
    "a mirror": "for c in range(16) { y[i, c] = x[i, 15 - c]; }",
    "a mirror, unrolled": "@unroll for c in range(16) { y[i, c] = x[i, 15 - c]; }",
    "a last tile moved back": """for c in range(0, 16, 6) {
        store_at(y[i], [min(c, 10)], load_at(x[i], [min(c, 10)], [6]));
    }""",
    "a short step": "for c in range(0, 16, 2) { store_at(y[i], [c], load_at(x[i], [c], [4])); }",
    "a run-time step": "for c in range(0, 16, n - 3) { part(x[i], y[i], c); }",
    "a sum of counters": "for a in range(3) { for b in range(2) { y[i, a + b] = x[i, a + b]; } }",
    "half of a counter": "for c in range(16) { y[i, c / 2] = x[i, c / 2]; }",
    "a counter that waits": """let mut c = 0;
        for turn in range(9) { y[i, c] = x[i, c]; if turn % 2 == 0 { c += 1; } }""",
    "a tail that starts early": """for c in range(N / 6) { part(x[i], y[i], 6 * c); }
        part(x[i], y[i], N / 6 * 6 - 1);""",
    "a tail after a ragged loop": """for c in range(0, N - 3, 6) { part(x[i], y[i], c); }
        part(x[i], y[i], N - 3);""",
    "a tail after a counter that waits": """let mut c = 0;
        for turn in range(3) { part(x[i], y[i], c); if turn == 0 { c += 6; } }
        part(x[i], y[i], c);""",
    "a factor of 0": "for c in range(4) { y[i, c * (N - 16)] = x[i, c * (N - 16)]; }",
    "a step of 0": "let mut c = 0; for turn in range(4) { y[i, c] = x[i, c]; c += N - 16; }",
    "a tail, twice": "for turn in range(2) { part(x[i], y[i], N / 6 * 6); }",
    "the same row again": "for c in range(2) { row(x, y, i); }",
}
IN_STEP = {
    "two passes": """let mut top = 0 as i32;
        for c in range(4) { top = max(top, max(load(x[i], [c], [4]))); }
        for c in range(4) { store(y[i], [c], 2 * load(x[i], [c], [4]) + 0 * top); }""",
    "unrolled": "@unroll for c in range(4) { store(y[i], [c], 2 * load(x[i], [c], [4])); }",
    "an early exit": "if i == 2 { row(x, y, i); return; } row(x, y, i);",
    "carried offsets": """let mut at = arange(4);
        for _ in range(4) { scatter(y[i], [at], 2 * gather(x[i], [at])); at += 4; }""",
    "nested": "for a in range(4) { for b in range(4) { y[i, 4 * a + b] = 2 * x[i, 4 * a + b]; } }",
    "slices": """for c in range(0, 16, 4) {
        store(y[i, c : c + 4], [0], 2 * load(x[i, c : c + 4], [0], [8]));
    }""",
    "a tail": """for c in range(N / 6) { store(y[i], [c], 2 * load(x[i], [c], [6])); }
        store(y[i], [N / 6], 2 * load(x[i], [N / 6], [6]));""",
    "a tail at a position": """let whole = N - N % 6;
        for c in range(0, whole, 6) { part(x[i], y[i], c); }
        if whole < N { part(x[i], y[i], whole); }""",
    "a tail after a while": """let mut c = 0;
        while c + 6 <= N { part(x[i], y[i], c); c += 6; }
        part(x[i], y[i], c);""",
    "a tail of elements": """let whole = (x[i, 0] as int % 2 + 1) * 6;
        for c in range(0, whole, 6) { part(x[i], y[i], c); }
        for c in range(whole, N) { y[i, c] = 2 * x[i, c]; }""",
    "a factor of 1": "for c in range(N) { y[i, c * (N - 15)] = 2 * x[i, c * (N - 15)]; }",
    "a long run-time step": "for c in range(0, N, n - 2) { part(x[i], y[i], c); }",
    "either branch": "if i < 3 { row(x, y, i); } else { row(x, y, i); }",
    "pairs": """for c in range(8) {
        y[i, 2 * c] = 2 * x[i, 2 * c];
        y[i, 2 * c + 1] = 2 * x[i, 2 * c + 1];
    }""",
}


@pytest.mark.parametrize("name", REREADS)
def test_a_block_must_not_read_what_it_has_overwritten(device, name):
    x = integers((8, 16))
    with pytest.raises(TileError, match="y: it overlaps x, which a block might read after"):
        device.run(doubling("M", REREADS[name]), x, x)


@pytest.mark.parametrize("name", IN_STEP)
def test_a_block_that_reads_and_writes_in_step(device, name):
    x = integers((8, 16))
    expected = 2 * x
    device.run(doubling("M", IN_STEP[name]), x, x)
    assert_equal(x, expected)


def test_one_block_is_no_exception(device):
    source = """kernel k(x: {} i32[M, N]) -> (y: i32[N, M]) grid(1) {{
        for j in range(cdiv(N, 4)) {{ store(y, [j, 0], transpose(load(x, [0, j], [8, 4]))); }}
    }}"""
    x = integers((8, 8))
    with pytest.raises(TileError, match="if that is meant, declare x `mut`"):
        device.run(source.format(""), x, x)
    expected = x.copy()
    for part in slice(0, 4), slice(4, 8):
        expected[part] = expected[:, part].T.copy()
    device.run(source.format("mut"), x, x)
    assert_equal(x, expected)
    with pytest.raises(TileError, match="which a block might read after"):
        device.run(doubling("1", "for r in range(M) { row(x, y, r); }"), x, x.T)


def flat(grid, body):
    return f"""
    fn cut(x, y, at, mask) {{ scatter(y, [at], 2 * gather(x, [at], mask), mask); }}
    kernel k(x: i32[L], N: i32, P: i32) -> (y: i32[L]) grid({grid}) {{
        let i, j, n, c = bid(0), bid(1), num_blocks(0), arange(16);
        {body}
    }}"""


# Each doubles N elements of each of six rows, which start P apart.
FLAT_ROWS = {
    "a mask": ("6", "cut(x, y, i * P + c, c < N);"),
    "32 bits": ("6", "let c = arange(16, i32); cut(x, y, i as i32 * P + c, c < N);"),
    "a mask on the place": ("6", "let at = i * P + c; cut(x, y, at, at < i * P + N && at < L);"),
    "a slice": (
        "6",
        "store(y[i * P : i * P + N], [0], 2 * load(x[i * P : i * P + N], [0], [16]));",
    ),
    "a view": (
        "6",
        "store(view(y, i * P, [N], [1]), [0], 2 * load(view(x, i * P, [N], [1]), [0], [16]));",
    ),
    "a loop": (
        "6",
        "for s in range(0, N, 4) { let c = s + arange(4); cut(x, y, i * P + c, c < N); }",
    ),
    "elements": ("6", "for s in range(N) { y[i * P + s] = 2 * x[i * P + s]; }"),
    "two axes": ("6, 4", "let c = j * 4 + arange(4); cut(x, y, i * P + c, c < N);"),
    "two rows": ("3", "cut(x, y, (i * 2 + arange(2))[:, none] * P + c, c < N);"),
    "a loop over the grid": ("4", "for r in range(i, 6, n) { cut(x, y, r * P + c, c < N); }"),
    "a run-time share": (
        "2",
        "for r in range(i * (6 / n), (i + 1) * (6 / n)) { cut(x, y, r * P + c, c < N); }",
    ),
    "one block": ("1", "for r in range(6) { cut(x, y, r * P + c, c < N); }"),
}


@pytest.mark.parametrize("name", FLAT_ROWS)
def test_flat_rows_run_unless_they_meet(device, name):
    source = flat(*FLAT_ROWS[name])
    for length, pitch in (11, 11), (9, 11):
        x = integers((6, pitch))
        expected = x * np.where(np.arange(pitch) < length, 2, 1).astype(np.int32)
        device.run(source, x.ravel(), length, pitch, x.ravel())
        assert_equal(x, expected)
    for length, pitch in (12, 11), (2, 0), (2, -1):
        with pytest.raises(TileError, match="y: it overlaps x"):
            device.run(source, x.ravel(), length, pitch, x.ravel())


FLAT_RACES = {
    "no mask": "cut(x, y, i * P + c, true);",
    "a mask on the store": "scatter(y, [i * P + c], gather(x, [i * P + c]), c < N);",
    "the mask's opposite": "cut(x, y, i * P + c, !(c < N));",
    "either of two masks": "cut(x, y, i * P + c, c < N || c < 14);",
    "a mask that takes its bound": "cut(x, y, i * P + c, c <= N);",
    "a mask along another axis": "cut(x, y, i * P + c + 0 * c[:, none], c[:, none] < N);",
    "a mask that wraps": "cut(x, y, i * P + c, c + 0x7ffffffffffffff8 < N);",
    "a place that wraps": "cut(x, y, (i * P) as u8 as int + c, c < N);",
    "two pitches": "scatter(y, [i * P + c], gather(x, [i * (P + 1) + c], c < N), c < N);",
    "two starts": "scatter(y, [i * P + c], gather(x, [i * P + c + 1], c < N), c < N);",
    "a second access": "cut(x, y, i * P + c, c < N); y[i * P - 1] = 0;",
}


@pytest.mark.parametrize("name", FLAT_RACES)
def test_flat_races(device, name):
    x = integers(330)
    with pytest.raises(TileError, match=REFUSAL):
        device.run(flat("30", FLAT_RACES[name]), x, 11, 11, x)


def test_a_refusal_names_the_lines(device):
    source = """#line 1 "folder/rows.tile"
    kernel k(x: i32[N]) -> (y: i32[N]) grid(N) {{
        let own = x[bid(0)];
        y[bid(0)] = own;
        let other = x[{}];
        y[bid(0)] = other;
    }}"""
    x = integers(8)
    with pytest.raises(TileError, match=r"another uses \(see rows.tile:3 and rows.tile:4\); give"):
        device.run(source.format("0"), x, x)
    with pytest.raises(TileError, match=r"overwritten it \(see rows.tile:4\); give"):
        device.run(source.format("bid(0)"), x, x)
