"""Grids, parameters, filled results, refusals, print and assert."""

import ml_dtypes
import numpy as np
import pytest

from harness import (
    EXAMPLES,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    TileError,
    arrange,
    assert_equal,
    poisoned,
    random,
)

BLOCK_NUMBERS = """
kernel k() -> (y: int[X, Y, Z]) grid(X, Y, Z) {
    y[bid(0), bid(1), bid(2)] = (bid(0) * num_blocks(1) + bid(1)) * num_blocks(2) + bid(2);
}"""


@pytest.mark.parametrize("grid", [(1, 1, 1), (3, 5, 7), (4, 0, 2)], ids=str)
def test_block_numbers(device, grid):
    y = device.run(BLOCK_NUMBERS, **dict(zip("XYZ", grid, strict=True)))
    assert_equal(y, np.arange(y.size).reshape(grid))


@pytest.mark.devices("interp", "sim90", "gpu*")
@pytest.mark.parametrize("grid", [(1, 70_000, 1), (1, 1, 70_000)], ids=str)
def test_no_axis_is_limited_to_65535(device, grid):
    y = device.run(BLOCK_NUMBERS, **dict(zip("XYZ", grid, strict=True)))
    assert_equal(y, np.arange(y.size).reshape(grid))


def test_the_caller_gives_the_grid(device):
    source = "kernel k(y: mut int[6]) { y[bid(0)] = num_blocks(0) * 10 + num_blocks(1); }"
    y = np.zeros(6, np.int64)
    device.run(source, y, grid=4)
    assert_equal(y, [41, 41, 41, 41, 0, 0])
    with pytest.raises(TileError, match="grid"):
        device.run(source, y)


def test_scalars_of_each_type(device):
    types = ["bool", *INTEGERS, *FLOATS]
    inputs = ", ".join(f"x_{t}: {t}" for t in types)
    results = ", ".join(f"y_{t}: {t}[1]" for t in types)
    body = " ".join(f"y_{t}[0] = x_{t};" for t in types)
    values = [random(1, t) for t in types]
    arguments = [value.item() for value in values]
    outputs = device.run(f"kernel k({inputs}) -> ({results}) grid(1) {{ {body} }}", *arguments)
    for actual, expected in zip(outputs, values, strict=True):
        assert_equal(actual, expected)


@pytest.mark.parametrize(
    ("dtype", "held", "refused"),
    [
        ("f8e4m3", [448, -448.0, np.nan], [1000, -448.0001, np.inf]),
        ("f8e5m2", [57344, np.inf, -np.inf, np.nan], [60000, -1e9]),
    ],
)
def test_an_f8_scalar_is_never_clamped(device, dtype, held, refused):
    source = f"kernel k(x: {dtype}) -> (y: f32[1]) grid(1) {{ y[0] = x as f32; }}"
    for x in held:
        assert_equal(device.run(source, x), [x])
    for x in refused:
        with pytest.raises(TileError, match=f"x: (.*) is out of range for {dtype}") as failure:
            device.run(source, x)
        assert float(str(failure.value).split("x: ")[1].split()[0]) == x


def test_an_f8e5m2_keeps_an_infinity_unless_it_is_cast(device):
    source = """
    const HIGH = inf as f32;
    kernel k(x: f8e5m2[N], given: f8e5m2 = -inf) -> (y: f32[8]) grid(1) {
        store(y, [0], load(x, [0], [2], pad = -inf) as f32);
        store(y, [1], load(x, [0], [2], pad = HIGH) as f32);
        store(y, [2], where(arange(2) < N, load(x, [0], [2], pad = 0), inf) as f32);
        y[6] = given as f32;
        y[7] = inf as f8e5m2 as f32;
    }"""
    x = np.ones(1, ml_dtypes.float8_e5m2)
    assert_equal(device.run(source, x), [1, -np.inf, 1, np.inf, 1, np.inf, -np.inf, 57344])


def test_parameters_and_extents(device):
    source = """
    kernel k<D = 8, HALF = D / 2, S = 1.0>(x: f32[N + 1, D], n: i32, bias: f32 = 0.25)
        -> (y: f32[N * n, HALF])
        grid(N * n)
    {
        store(y[bid(0)], [0], load(x[bid(0) / n + 1], [1], [HALF]) * (S / 4) + bias);
    }"""
    x = np.arange(48, dtype=np.float32).reshape(4, 12)
    assert_equal(device.run(source, x, 2, S=2), np.repeat(x[1:, 6:], 2, axis=0) / 2 + 0.25)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_filled_results(device, layout):
    source = """
    kernel k(n: int) -> (a: f16[M, N] = -inf, b: i64[M, N] = -2, c: u8[M, N] = 7) grid(n) {
        b[0, 0] += 5;
    }"""
    for blocks in (0, 1):
        a, b, c = (arrange(poisoned((5, 9), dtype), layout) for dtype in ("f16", "i64", "u8"))
        device.run(source, blocks, a, b, c)
        assert_equal(a, np.full((5, 9), -np.inf))
        assert_equal(b.ravel(), [-2 + 5 * blocks] + [-2] * 44)
        assert_equal(c, np.full((5, 9), 7))


ACCUMULATE = """
kernel k(x: {}f32[M, N]) -> (y: f32[M, N] = 0) grid(1) {{
    store_add(y, [0, 0], load(x, [0, 0], [8, 8]));
}}"""


@pytest.mark.parametrize("mut", ["", "mut "])
def test_a_fill_may_not_erase_an_input(device, mut):
    memory = random((8, 8))
    views = [(memory, memory), (memory, memory.T), (memory[:4, :4], memory[3:7, 3:7])]
    for x, y in views:
        with pytest.raises(TileError, match="y: it overlaps x, which filling it would erase"):
            device.run(ACCUMULATE.format(mut), x, y)


def test_a_filled_result_may_interleave_with_an_input(device):
    memory = random((8, 8))
    for x, y in (memory[:, ::2], memory[:, 1::2]), (memory[:, 4:], memory[:, :4]):
        memory[...] = random((8, 8))
        expected = x.copy()
        device.run(ACCUMULATE.format(""), x, y)
        assert_equal(x, expected)
        assert_equal(y, expected)


def test_a_fill_may_not_erase_another(device):
    source = "kernel k<B>() -> (a: i32[1] = 1, b: i32[1] = B) grid(1) { a[0] += b[0]; }"
    both = np.zeros(1, np.int32)
    device.run(source, both, both, B=1)
    assert_equal(both, [2])
    with pytest.raises(TileError, match="b: it overlaps a"):
        device.run(source, both, both, B=2)


def test_arguments_that_disagree_are_refused(device):
    a, b = random((8, 32), "bf16"), random((64, 8), "bf16")
    with pytest.raises(TileError, match="b: extent 0 is 64, but K = 32 from a"):
        device.run(EXAMPLES / "matmul.tile", a, b)


def test_require_is_checked(device):
    with pytest.raises(TileError, match=r"(?s)N <= WIDTH.*2000"):
        device.run(EXAMPLES / "softmax.tile", random((2, 2000)), kernel="softmax_strided")


def test_a_result_that_overlaps_itself_is_refused(device):
    c = np.lib.stride_tricks.as_strided(random(1), (8,), (0,))
    with pytest.raises(TileError, match="overlap"):
        device.run(EXAMPLES / "add.tile", random(8), random(8), c)


@pytest.mark.devices("sim*", "gpu*")
def test_a_tile_too_large_to_hold_is_refused_at_its_line(device):
    source = """kernel k(x: f64[_, _]) -> (y: f64[1024, 1024]) grid(1) {
        let t = load(x, [0, 0], [1024, 1024]);
        store(y, [0, 0], dot(t, t));
    }"""
    with pytest.raises(TileError, match=r"(?s):[23]:\d+: error: .*1024"):
        device.run(source, random((4, 4), "f64"))


def test_a_failed_assert_is_reported_and_the_device_lives_on(device):
    source = """kernel k(x: f32[N]) -> (y: f32[N]) grid(cdiv(N, 100)) {
        let t = load(x, [bid(0)], [100], pad = 1);
        assert(t > 0, "x must be positive");
        store(y, [bid(0)], t);
    }"""
    x = np.ones(450, np.float32)
    x[377] = -1
    with pytest.raises(TileError, match="x must be positive") as failure:
        device.run(source, x)
    assert ":3" in str(failure.value)
    assert_equal(device.run(source, abs(x)), abs(x))


def test_print_runs_once_for_each_block(device):
    source = """
    @warps(4)
    kernel k(x: f32[_]) grid(3) {
        print("block {} has {}, 100%d \\"é\\"", bid(0), x[bid(0)]);
    }"""
    device.run(source, np.float32([0.5, -1.25, 2.5]))
    lines = [line for line in device.output.splitlines() if not line.startswith("=====")]
    expected = [f'block {i} has {x}, 100%d "é"' for i, x in enumerate([0.5, -1.25, 2.5])]
    assert sorted(lines) == expected


def test_print_shows_each_element_of_a_tile(device):
    device.run('kernel k() grid(1) { print("{}", arange(5) + 7001); }')
    assert [device.output.count(str(n)) for n in range(7001, 7009)] == [1] * 5 + [0] * 3


@pytest.mark.parametrize("limit", ["N <= 128", "N < 129 && N <= 4096", "N < 9 || N <= 128"])
def test_an_extent_may_reach_its_required_limit(device, limit):
    source = f"""kernel k(x: i32[N]) -> (y: i32[] = 0) grid(1) require({limit}) {{
        for i in range(cdiv(N as i32, 127)) {{ atomic_add(y, [], (N as i8) as i32); }}
    }}"""
    assert device.run(source, np.zeros(128, np.int32)) == -256
    assert device.run(source, np.zeros(127, np.int32)) == 127
