"""Compile-time parameters that follow from a launch, or are functions."""

import numpy as np
import pytest

from harness import TileError, assert_equal, integers, poisoned

SUMS = """@warps(min(4, cdiv(W, 64)))
kernel k<T = i32, W = next_pow2(N), ROWS = max(1, 256 / W)>(x: T[M, N]) -> (y: T[M], told: i32[2])
    grid(max(1, cdiv(M, ROWS)))
{
    store(y, [bid(0)], sum(load(x, [bid(0), 0], [ROWS, W]), axis = 1));
    if bid(0) == 0 { store(told, [0], stack([W, ROWS])); }
}"""
PARTS = """kernel k<S = cdiv(N, 100)>(x: i32[N]) -> (parts: i32[S]) grid(S) {
    const LENGTH = 100 + 0 * S;
    parts[bid(0)] = sum(load(x, [bid(0)], [LENGTH]));
}"""


@pytest.mark.parametrize(("length", "told"), [(1, [1, 256]), (50, [64, 4]), (513, [1024, 1])])
def test_a_default_follows_an_extent(device, length, told):
    x = integers((7, length))
    y, found = device.run(SUMS, x)
    assert_equal(y, x.sum(1, dtype=np.int32))
    assert found.tolist() == told


def test_the_caller_overrides_a_rule_and_later_ones_follow(device):
    x = integers((7, 20))
    assert device.run(SUMS, x, W=128)[1].tolist() == [128, 2]
    assert device.run(SUMS, x, ROWS=3)[1].tolist() == [32, 3]
    assert device.run(SUMS, x, W="2 * N")[1].tolist() == [40, 6]


@pytest.mark.parametrize(
    "rule",
    [
        "next_pow2(N)",
        "max(M, next_pow2(N))",
        "cdiv(N, 8) * 8",
        "N",
        "(N + 63) / 64 * 64",
        "2 * next_pow2(cdiv(N, 2))",
        "padded(N)",
    ],
)
def test_a_value_in_place_of_a_rule_covers_as_much(device, rule):
    padded = "fn padded(n) { if n % 8 == 0 { return n; } return n + 8 - n % 8; }"
    source, x = padded + SUMS.replace("next_pow2(N)", rule), integers((7, 20))
    assert_equal(device.run(source, x, W=20)[0], x.sum(1, dtype=np.int32))
    for width in 19, "N / 2":
        with pytest.raises(TileError, match="W >= N, as its default is .* N = 20"):
            device.run(source, x, W=width)


def test_a_rule_covers_by_way_of_another(device):
    source, x = SUMS.replace("W = next_pow2(N)", "P = next_pow2(N), W = P"), integers((7, 20))
    assert_equal(device.run(source, x, W=20)[0], x.sum(1, dtype=np.int32))
    with pytest.raises(TileError, match="W >= N, as its default is P"):
        device.run(source, x, W=19)


def test_a_rule_covers_a_product(device):
    source, x = SUMS.replace("next_pow2(N)", "(M * N + 7) / 8 * 8"), integers((3, 5))
    assert_equal(device.run(source, x, W=15)[0], x.sum(1, dtype=np.int32))
    with pytest.raises(TileError, match=r"W >= M \* N, as"):
        device.run(source, x, W=14)


CAPPED = "min(next_pow2(N), 64)"
FLAT_SUMS = """kernel k<W = RULE>(x: i32[L], N: i32) -> (y: i32[7]) grid(7) {
    y[bid(0)] = sum(gather(x, [bid(0) * N + arange(W)], mask = arange(W) < N));
}"""
ROW_SUMS = "kernel k<{}>(x: i32[M, N]) -> (y: i32[M]) grid(M) {{ let row = x[bid(0)]; {} }}"
IN_ONE_TILE = [
    "y[bid(0)] = sum(load(row, [0], [W]));",
    "y[bid(0)] = sum(load(row[:N], [0], [W]));",
    "y[bid(0)] = sum(gather(row, [arange(W)]));",
]
IN_STEPS = [
    "let mut s = 0 as i32; for i in range(cdiv(N, W)) { s += sum(load(row, [i], [W])); }",
    "let mut s = 0 as i32; for i in range(0, N, W) { s += sum(load(row[i:], [0], [W])); }",
    "let mut s = sum(load(row, [0], [W])); for i in range(W, N) { s += row[i]; }",
]
DEFAULTS = [f"W = {CAPPED}", "P = next_pow2(N), W = min(P, 64)", "N = 20, W = next_pow2(N)"]


@pytest.mark.parametrize("body", IN_ONE_TILE)
@pytest.mark.parametrize("defaults", DEFAULTS)
def test_a_row_in_one_tile_is_covered_whatever_the_default(device, defaults, body):
    source, x = ROW_SUMS.format(defaults, body), integers((7, 20))
    assert_equal(device.run(source, x, W=20), x.sum(1, dtype=np.int32))
    with pytest.raises(TileError, match="W >= N, as its default is"):
        device.run(source, x, W=19)


def test_a_mask_that_shrinks_shows_steps(device):
    source = f"""kernel k<W = {CAPPED}>(x: i32[L], N: i32) -> (y: i32[1] = 0) grid(1) {{
        for i in range(0, N, W) {{
            y[0] += sum(gather(x, [i + arange(W)], mask = arange(W) < N - i));
        }}
    }}"""
    x = integers(30)
    assert device.run(source, x, 20, W=8).item() == x[:20].sum(dtype=np.int32)


def test_a_mask_shows_that_a_row_is_in_one_tile(device):
    source, x = FLAT_SUMS.replace("RULE", CAPPED), integers((7, 20))
    assert_equal(device.run(source, x.ravel(), 20, W=24), x.sum(1, dtype=np.int32))
    with pytest.raises(TileError, match="W >= N, as its default is .* N = 20"):
        device.run(source, x.ravel(), 20, W=16)


@pytest.mark.parametrize("body", IN_STEPS)
@pytest.mark.parametrize("defaults", DEFAULTS[::2])
def test_a_row_that_is_taken_in_steps_needs_no_cover(device, defaults, body):
    source, x = ROW_SUMS.format(defaults, body + " y[bid(0)] = s;"), integers((7, 20))
    assert_equal(device.run(source, x, W=8), x.sum(1, dtype=np.int32))


@pytest.mark.parametrize("defaults", ["W = min(N, 16)", "N = 20, W = N / 2"])
def test_a_default_that_crops_may_be_replaced(device, defaults):
    source, x = ROW_SUMS.format(defaults, IN_ONE_TILE[0]), integers((7, 20))
    assert_equal(device.run(source, x, W=8), x[:, :8].sum(1, dtype=np.int32))


def test_a_rule_shapes_a_result_unless_one_is_given(device):
    x = integers(250)
    assert device.run(PARTS, x).tolist() == [x[:100].sum(), x[100:200].sum(), x[200:].sum()]
    # The same value of S, from the result this time, for which the rule does not hold.
    parts = poisoned(3, "i32")
    device.run(PARTS, x[:120], parts)
    assert parts.tolist() == [x[:100].sum(), x[100:120].sum(), 0]


def test_a_rule_reads_scalars_and_calls_functions(device):
    source = """fn width(n) { if n > 8 { return 16; } return 8; }
    kernel k<W = width(count), IS_ODD = (N % 2 == 1)>(x: i32[N], count: i32 = 3)
        -> (y: i32[2]) grid(1)
    {
        y[0] = sum(ones([W], i32));
        y[1] = where(IS_ODD, 10, 20);
    }"""
    assert device.run(source, integers(5)).tolist() == [8, 10]
    assert device.run(source, integers(6), 9).tolist() == [16, 20]


def skip_files(device):
    if device.setting.from_file:
        pytest.skip("a file cannot hold an instance that does not compile")


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 0)])
def test_empty_arrays_compile_nothing(device, shape):
    skip_files(device)
    source = """kernel k<W = N, H = M>(x: i32[M, N]) -> (y: i32[M, N]) grid(1) {
        store(y, [0, 0], load(x, [0, 0], [H, W]));
    }"""
    assert device.run(source, integers(shape)).shape == shape


def test_an_empty_grid_still_fills(device):
    skip_files(device)
    source = """kernel k<W = min(N, 64)>(x: i32[N]) -> (total: i32[] = 7) grid(cdiv(N, W)) {
        atomic_add(total, [], sum(load(x, [bid(0)], [W])));
    }"""
    assert device.run(source, integers(0)) == 7
    assert device.run(source, np.ones(100, np.int32)) == 107


def test_a_rule_that_overflows_is_refused(device):
    source = "kernel k<W = n * n * n>(n: int) -> (y: int[]) grid(1) { y[] = W; }"
    with pytest.raises(TileError, match=r"the rule `n \* n \* n` overflows"):
        device.run(source, 1 << 22)


def test_an_extent_that_a_rule_needs_must_be_told(device):
    source = "kernel k<W = next_pow2(N)>() -> (y: int[N]) grid(1) { store(y, [0], arange(W)); }"
    assert device.run(source, N=5).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(TileError, match="extent `N` is not known"):
        device.run(source)


def test_multiprocessors_in_a_grid_a_rule_and_an_extent(device):
    source = """kernel k<P = num_multiprocessors()>(x: i32[N])
        -> (y: i32[N], parts: int[2 * num_multiprocessors()]) grid(2 * num_multiprocessors())
    {
        for i in range(bid(0), N, num_blocks(0)) { y[i] = x[i]; }
        parts[bid(0)] = 1000 * num_blocks(0) + P;
    }"""
    x = integers(300)
    y, parts = device.run(source, x)
    assert_equal(y, x)
    count = device.call(count_multiprocessors)
    assert parts.tolist() == [2001 * count] * (2 * count)


def count_multiprocessors(target):
    import tilec

    return tilec.devices()[0].multiprocessors if tilec.devices() else 4


EPILOGUES = """fn twice(t) { return 2 * t; }
fn plus(a, b) { return a + b; }
kernel k<AFTER = none, JOIN = plus>(x: i32[4, 8]) -> (y: i32[4]) grid(1) {
    let mut t = reduce(JOIN, load(x, [0, 0], [4, 8]), axis = 1);
    if AFTER != none { t = AFTER(t); }
    store(y, [0], t);
}"""


def test_functions_as_parameters(device):
    x = integers((4, 8), "i32", -9, 9)
    sums = x.sum(1, dtype=np.int32)
    assert_equal(device.run(EPILOGUES, x), sums)
    assert_equal(device.run(EPILOGUES, x, AFTER="twice"), 2 * sums)
    assert_equal(device.run(EPILOGUES, x, AFTER="relu"), np.maximum(sums, 0))
    assert_equal(device.run(EPILOGUES, x, AFTER="abs", JOIN="minimum"), abs(x.min(1)))


def test_a_function_of_the_file_that_imports_the_kernel(device, tmp_path):
    (tmp_path / "library.tile").write_text(EPILOGUES)
    main = tmp_path / "main.tile"
    main.write_text('import "library.tile"; fn twice(t) { return t + t + 1; }')
    x = integers((4, 8), "i32", -9, 9)
    assert_equal(device.run(main, x, AFTER="twice"), 2 * x.sum(1, dtype=np.int32) + 1)


@pytest.mark.parametrize(
    ("header", "named", "message"),
    [
        ("<S = 1.0 / N>", {}, "only an integer or a `bool` can follow from a launch"),
        ("<W = N>", {"W": 1.5}, "`W` takes an integer, not the float 1.5"),
        ("<F = relu>", {"F": 3}, "`F` takes a function or `none`, not the integer 3"),
        ("<F = relu>", {"F": "rleu"}, "unknown name `rleu`"),
        ("<W = gain>", {}, "`gain` is both a constant and a run-time name"),
    ],
)
def test_mistakes(device, header, named, message):
    source = f"const gain = 2; kernel k{header}(x: mut i32[N], gain: int = 1) grid(1) {{}}"
    with pytest.raises(TileError, match=message):
        device.run(source, integers(4), **named)


def test_the_body_cannot_count_multiprocessors(device):
    source = "kernel k() -> (y: int[]) grid(1) { y[] = num_multiprocessors(); }"
    with pytest.raises(TileError, match="only for a kernel's signature"):
        device.run(source)
