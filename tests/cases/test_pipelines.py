"""Loops of dots, whose loads run ahead through rings of buffers."""

import numpy as np
import pytest
from cases import references

from harness import (
    EXAMPLES,
    arrange,
    assert_close,
    assert_equal,
    integers,
    permutation,
    poisoned,
    random,
    wide,
)


def small(*shape, dtype="bf16"):
    return integers(shape, dtype, -2, 3)


def matmul_with(step, parameters="", before="", after="store(c, [i, j], acc);", loop=None):
    """A kernel of 64 x 64 tiles, in which `left` and `right` are the usual loads."""
    return f"""
    fn left(a, i, k) {{ return load(a, [i, k], [64, 32]); }}
    fn right(b, k, j) {{ return load(b, [k, j], [32, 64]); }}
    kernel k<A = bf16, B = bf16>(a: A[M, K], b: B[K, N], {parameters}) -> (c: f32[M, N])
        grid(cdiv(M, 64), cdiv(N, 64))
    {{
        let i, j = bid(0), bid(1);
        let mut acc = zeros([64, 64], f32);
        {before}
        {loop or "for k in range(cdiv(K, 32))"} {{
            {step}
        }}
        {after}
    }}"""


PLAIN_STEP = "acc += dot(left(a, i, k), right(b, k, j));"


def product_over(a, b, steps):
    """The product of those 32-deep steps alone."""
    total = np.zeros((a.shape[0], b.shape[1]))
    for k in steps:
        if k >= 0:
            total += wide(a[:, 32 * k : 32 * k + 32]) @ wide(b[32 * k : 32 * k + 32])
    return total


@pytest.fixture
def operands():
    """Six blocks, so that a persistent kernel on the simulator walks the grid, of seven steps."""
    return small(136, 216), small(216, 72)


@pytest.mark.thorough
@pytest.mark.parametrize("stages", [1, 2, 4])
def test_few_iterations(device, stages):
    for k in (0, 32, 64, 96, 128, 160, 288):
        a, b = small(256, k), small(k, 32)
        c = device.run(EXAMPLES / "matmul.tile", a, b, BM=64, BN=32, BK=32, stages=stages)
        assert_equal(c, wide(a) @ wide(b))


def test_any_range(device, operands):
    loop = "for k in range(start, stop, step)"
    source = matmul_with(PLAIN_STEP, "start: int, stop: int, step: int", loop=loop)
    for bounds in [(0, 0, 1), (5, 2, 1), (3, 4, 1), (6, -1, -1), (1, 9, 3), (-2, 2, 1), (0, 7, 0)]:
        steps = range(*bounds) if bounds[2] else []
        assert_equal(device.run(source, *operands, *bounds), product_over(*operands, steps))


@pytest.mark.thorough
def test_blocks_of_unequal_length(device):
    source = matmul_with(PLAIN_STEP, "lengths: i32[_]", loop="for k in range(lengths[i])")
    a, b, lengths = small(448, 224), small(224, 64), np.int32([0, 7, 1, 0, 0, 3, 6])
    expected = [product_over(a[64 * i : 64 * i + 64], b, range(n)) for i, n in enumerate(lengths)]
    assert_equal(device.run(source, a, b, lengths), np.concatenate(expected))


def test_steps_listed_in_an_array(device, operands):
    source = matmul_with(
        f"let k = steps[s]; {PLAIN_STEP}", "steps: i32[S]", loop="for s in range(S)"
    )
    steps = np.int32([5, 0, 0, 6, -1, 2, 99])
    assert_equal(device.run(source, *operands, steps), product_over(*operands, steps))


@pytest.mark.parametrize(
    "step, steps",
    [
        (f"if k % 3 != 1 {{ {PLAIN_STEP} }}", [0, 2, 3, 5, 6]),
        (f"if k == 2 {{ continue; }} if k == 5 {{ break; }} {PLAIN_STEP}", [0, 1, 3, 4]),
        ("let t = left(a, i, k); if k > 3 { acc += dot(t, right(b, k, j)); }", [4, 5, 6]),
        (f"for r in range(k % 3) {{ {PLAIN_STEP} }}", [1, 2, 2, 4, 5, 5]),
        (f"if k == 4 {{ acc = zeros([64, 64], f32); }} {PLAIN_STEP}", [4, 5, 6]),
        (f"{PLAIN_STEP} if k == 2 {{ store(c, [i, j], acc); return; }}", [0, 1, 2]),
    ],
    ids=["if", "break", "unused load", "inner loop", "restart", "return"],
)
def test_control_flow_around_the_dot(device, operands, step, steps):
    assert_equal(device.run(matmul_with(step), *operands), product_over(*operands, steps))


def test_a_while_loop(device, operands):
    source = matmul_with(f"{PLAIN_STEP} k += 2;", before="let mut k = 0;", loop="while k * 32 < K")
    assert_equal(device.run(source, *operands), product_over(*operands, [0, 2, 4, 6]))


def test_a_loop_that_ends_on_what_the_dot_gave(device):
    source = matmul_with(f"{PLAIN_STEP} if max(acc) > 80 {{ break; }}")
    a, b = np.ones_like(small(256, 256)), np.ones_like(small(256, 64))
    assert_equal(device.run(source, a, b), np.full((256, 64), 96))


def test_a_position_that_depends_on_the_dot(device):
    step = "acc += dot(left(a, i, at), right(b, at, j)); at = (sum(acc) as int) % 7;"
    a, b = small(64, 224), small(224, 64)
    expected, at = 0, 0
    for _ in range(7):
        expected = expected + product_over(a, b, [at])
        at = int(expected.sum()) % 7
    assert_equal(device.run(matmul_with(step, before="let mut at = 0;"), a, b), expected)


def test_blocks_that_return_at_once(device, operands):
    c = np.zeros((136, 72), np.float32)
    device.run(matmul_with(PLAIN_STEP, before="if i == 1 { return; }"), *operands, c)
    expected = product_over(*operands, range(7))
    expected[64:128] = 0
    assert_equal(c, expected)


def test_an_operand_kept_for_the_next_iteration(device, operands):
    step = "acc += dot(previous, right(b, k, j)); previous = left(a, i, k + 1);"
    source = matmul_with(step, before="let mut previous = left(a, i, 0);")
    assert_equal(device.run(source, *operands), product_over(*operands, range(7)))


def test_an_accumulator_that_is_read_on_the_way(device, operands):
    step = f"let old = acc; {PLAIN_STEP} history += old;"
    source = matmul_with(step, before="let mut history = acc;", after="store(c, [i, j], history);")
    expected = sum(product_over(*operands, range(n)) for n in range(7))
    assert_equal(device.run(source, *operands), expected)


def test_bias_and_activation(device):
    after = "store(c, [i, j], gelu(acc * load(scale, [i], [64])[:, none] + load(bias, [j], [64])));"
    source = matmul_with(PLAIN_STEP, "scale: f32[M], bias: bf16[N]", after=after)
    a, b, scale, bias = small(136, 96), small(96, 72), random(136) / 8, random(72, "bf16")
    expected = references.gelu(wide(a) @ wide(b) * scale[:, None] + wide(bias))
    assert_close(device.run(source, a, b, scale, bias), expected)


def test_accumulating_onto_the_result(device, operands):
    c = small(136, 72, dtype="f32")
    expected = c + product_over(*operands, range(7))
    device.run(matmul_with(PLAIN_STEP, before="acc = load(c, [i, j], [64, 64]);"), *operands, c)
    assert_equal(c, expected)


def test_two_products_of_one_operand(device, operands):
    source = matmul_with(
        "let t = left(a, i, k); acc += dot(t, right(b, k, j)); gate += dot(t, right(g, k, j));",
        "g: bf16[K, N]",
        before="let mut gate = acc;",
        after="store(c, [i, j], acc * gate);",
    )
    (a, b), g = operands, small(216, 72)
    assert_equal(device.run(source, a, b, g), (wide(a) @ wide(b)) * (wide(a) @ wide(g)))


def test_two_loops_into_one_accumulator(device, operands):
    after = f"for k in range(2, 5) {{ {PLAIN_STEP} }} store(c, [i, j], acc);"
    expected = product_over(*operands, [*range(7), 2, 3, 4])
    assert_equal(device.run(matmul_with(PLAIN_STEP, after=after), *operands), expected)


@pytest.mark.thorough
def test_gathered_rows(device, operands):
    source = matmul_with(
        "acc += dot(gather(a, [picked, k * 32 + arange(32)]), right(b, k, j));",
        "rows: i32[M]",
        before="let picked = load(rows, [i], [64])[:, none];",
    )
    (a, b), rows = operands, integers(136, "i32", -3, 140)
    picked = references.gathered(a, [rows[:, None], np.arange(216)])
    assert_equal(device.run(source, a, b, rows), wide(picked) @ wide(b))


def test_rows_gathered_anew_in_each_step(device, operands):
    step = """
        let picked = load(rows, [k], [32], pad = -1)[:, none];
        acc += dot(left(a, i, k), gather(b, [picked, j * 64 + arange(64)]));"""
    (a, b), rows = operands, permutation(216)
    assert_equal(device.run(matmul_with(step, "rows: i32[K]"), a, b, rows), wide(a) @ wide(b[rows]))


def test_scattered_rows(device, operands):
    after = "scatter(c, [load(rows, [i], [64], pad = -1)[:, none], j * 64 + arange(64)], acc);"
    rows = permutation(136)
    c = device.run(matmul_with(PLAIN_STEP, "rows: i32[M]", after=after), *operands, rows)
    assert_equal(c[rows], product_over(*operands, range(7)))


@pytest.mark.parametrize("dtype", ["i8", "f8e4m3", "f32"])
@pytest.mark.parametrize("side", ["a", "b"])
def test_a_converted_operand(device, side, dtype):
    step = "acc += dot(left(a, i, k) as bf16, right(b, k, j) as bf16);"
    a = small(80, 208, dtype=dtype if side == "a" else "bf16")
    b = small(208, 80, dtype=dtype if side == "b" else "bf16")
    assert_equal(device.run(matmul_with(step), a, b), wide(a) @ wide(b))


def test_an_operand_scaled_by_groups(device):
    step = "acc += dot(left(a, i, k), (right(b, k, j) as bf16 - 8) * load(scales[k], [j], [64]));"
    a, b, scales = small(80, 192), integers((192, 80), "u8", 0, 16), small(6, 80)
    expected = wide(a) @ ((wide(b) - 8) * np.repeat(wide(scales), 32, axis=0))
    assert_equal(device.run(matmul_with(step, "scales: bf16[_, N]"), a, b, scales), expected)


def test_products_scaled_by_groups(device):
    step = "acc += dot(left(a, i, k), right(b, k, j)) * scales[k];"
    a, b = small(80, 192, dtype="f8e4m3"), arrange(small(192, 80, dtype="f8e4m3"), "transposed")
    scales = small(6, dtype="f32")
    expected = sum(product_over(a, b, [k]) * scales[k] for k in range(6))
    assert_equal(device.run(matmul_with(step, "scales: f32[_]"), a, b, scales), expected)


def test_operands_that_are_slices(device, operands):
    step = "acc += dot(left(a[:, lo:hi], i, k), right(b[lo:hi], k, j));"
    source, (a, b) = matmul_with(step, "lo: int, hi: int"), operands
    for lo, hi in [(0, 100), (8, 72), (3, 150), (200, 999), (50, 40)]:
        assert_equal(device.run(source, a, b, lo, hi), wide(a[:, lo:hi]) @ wide(b[lo:hi]))


def test_operands_at_any_position(device, operands):
    step = "acc += dot(load_at(a, [i * 64 - shift, k * 32 + shift], [64, 32]), right(b, k, j));"
    source, (a, b) = matmul_with(step, "shift: int"), operands
    for shift in (0, 8, 3, -5):
        shifted = references.window(a, (-shift, shift), a.shape)
        assert_equal(device.run(source, a, b, shift), wide(shifted) @ wide(b))


def test_a_result_stored_at_any_position(device):
    source = """
    kernel k(a: bf16[64, 64], c: mut bf16[_, _], r: int, s: int) grid(1) {
        let t = load(a, [0, 0], [64, 64]);
        store_at(c[:90], [r, s], dot(t, t));
    }"""
    a = small(64, 64)
    for r, s in [(0, 0), (40, 56), (-8, -8), (5, 3)]:
        c, expected = np.zeros((96, 96), a.dtype), np.zeros((128, 128))
        expected[8 + r : 72 + r, 8 + s : 72 + s] = wide(a) @ wide(a)
        expected[98:] = 0
        device.run(source, a, c, r, s)
        assert_equal(c, expected[8:104, 8:104])


def test_split_k(device, operands):
    source = """
    kernel k(a: bf16[M, K], b: bf16[K, N]) -> (c: f32[M, N] = 0) grid(cdiv(M, 64), cdiv(N, 64), 3) {
        let mut acc = zeros([64, 64], f32);
        for k in range(bid(2), cdiv(K, 32), num_blocks(2)) {
            acc += dot(load(a, [bid(0), k], [64, 32]), load(b, [k, bid(1)], [32, 64]));
        }
        store_add(c, [bid(0), bid(1)], acc);
    }"""
    assert_equal(device.run(source, *operands), product_over(*operands, range(7)))


@pytest.mark.parametrize("shared", [False, True])
def test_batches(device, shared):
    source = """
    kernel k(a: f16[B, M, K], b: f16[B, K, N]) -> (c: f16[B, M, N]) grid(cdiv(M, 64), B + 1) {
        let mut acc = zeros([64, 64], f32);
        for k in range(cdiv(K, 64)) {
            acc += dot(load(a[bid(1)], [bid(0), k], [64, 64]), load(b[bid(1)], [k, 0], [64, 64]));
        }
        store(c[bid(1)], [bid(0), 0], acc);
    }"""
    a = small(3, 70, 136, dtype="f16")
    b = np.broadcast_to(small(1 if shared else 3, 136, 56, dtype="f16"), (3, 136, 56))
    assert_equal(device.run(source, a, b), wide(a) @ wide(b))


@pytest.mark.thorough
def test_two_layers(device):
    source = """
    kernel k(x: f16[M, 64], w1: f16[64, H], w2: f16[H, 48]) -> (y: f32[M, 48]) grid(cdiv(M, 128)) {
        let t = load(x, [bid(0), 0], [128, 64]);
        let mut acc = zeros([128, 48], f32);
        for h in range(cdiv(H, 64)) {
            let hidden = relu(dot(t, load(w1, [0, h], [64, 64])));
            acc += dot(hidden as f16, load(w2, [h, 0], [64, 48]));
        }
        store(y, [bid(0), 0], acc);
    }"""
    for h in (0, 64, 128, 200):
        x, w1, w2 = (small(*shape, dtype="f16") for shape in [(130, 64), (64, h), (h, 48)])
        assert_equal(device.run(source, x, w1, w2), np.maximum(wide(x) @ wide(w1), 0) @ wide(w2))


def test_a_state_that_is_the_next_operand(device):
    source = """
    kernel k(q: f16[S, 64], v: f16[S, 64]) -> (o: f32[S, 64]) grid(1) {
        let mut state = zeros([64, 64], f32);
        for j in range(cdiv(S, 64)) {
            let queries = load(q, [j, 0], [64, 64]);
            store(o, [j, 0], dot(queries, state as f16));
            state += dot(transpose(queries), load(v, [j, 0], [64, 64]));
        }
    }"""
    q, v = small(200, 64, dtype="f16"), small(200, 64, dtype="f16")
    expected = [wide(q[s : s + 64]) @ (wide(q[:s]).T @ wide(v[:s])) for s in range(0, 200, 64)]
    assert_equal(device.run(source, q, v), np.concatenate(expected))


@pytest.mark.thorough
@pytest.mark.parametrize("aliased", [False, True])
def test_a_load_does_not_run_ahead_of_a_store(device, aliased):
    source = f"""
    kernel k(step: f16[64, 64], source: mut f16[S, 64], powers: mut f16[S, 64]) grid(1) {{
        let right = load(step, [0, 0], [64, 64]);
        for j in range(S / 64 - 1) {{
            let left = load({"source" if aliased else "powers"}, [j, 0], [64, 64]);
            store(powers, [j + 1, 0], dot(left, right));
        }}
    }}"""
    step, powers = np.eye(64, dtype=np.float16)[permutation(64)], poisoned((320, 64), "f16")
    powers[:64] = small(64, 64, dtype="f16")
    expected = [wide(powers[:64]) @ np.linalg.matrix_power(wide(step), n) for n in range(5)]
    device.run(source, step, powers if aliased else powers.copy(), powers)
    assert_equal(powers, np.concatenate(expected))


def test_the_same_launch_gives_the_same_bits(device):
    a, b = random((136, 200), "bf16"), random((200, 72), "bf16")
    source = matmul_with(PLAIN_STEP, after="store(c, [i, j], acc + sum(acc));")
    assert device.run(source, a, b).tobytes() == device.run(source, a, b).tobytes()


def rounded_to_tf32(x):
    bits = x.view(np.uint32).astype(np.int64)
    nearest = ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000).astype(np.uint32).view(np.float32)
    return np.where(np.isnan(x), np.float32("nan"), nearest)


@pytest.mark.parametrize("order", ["transposed", "dense"])
@pytest.mark.parametrize(
    "step",
    [
        "left(a, i, k) as tf32, right(b, k, j) as tf32",
        "transpose(transpose(left(a, i, k)) as tf32), right(b, k, j) as tf32",
        "load(a, [i, k], [64, 4]) as tf32, load(b, [k, j], [4, 64]) as tf32",
    ],
)
def test_loads_round_to_tf32_as_casts_do(device, step, order):
    """Ties, carries, denormals, overflow, and NaN whose payload is all in the dropped bits."""
    tops = [0x3F800000, 0xBF802000, 0x3FFFE000, 0, 0x80002000, 0x007FE000, 0x7F7FE000, 0x7F800000]
    lows = [0, 1, 0x0FFF, 0x1000, 0x1001, 0x1800, 0x1FFE, 0x1FFF]
    a, b = np.zeros((64, 32), np.float32), np.zeros((32, 64), np.float32)
    a[:, 1], b[1] = np.add.outer(tops, lows).astype(np.uint32).view(np.float32).ravel(), 1
    source = matmul_with(f"acc += dot({step});")
    with np.errstate(invalid="ignore"):
        expected = wide(rounded_to_tf32(a[:, 1:2])) * wide(b[1])
    assert_equal(device.run(source, a, arrange(b, order)), expected)
    assert_equal(device.run(source, b.T.copy(), arrange(a.T, order)), expected.T)


BATCHED = """
kernel k<BATCH, ROWS, COLUMNS>(a: f16[B, M, K], b: f16[B, K, N], depths: i32[B])
    -> (c: f32[B, M, N]) grid({grid})
{{
    let n, i, j = bid(BATCH), bid(ROWS), bid(COLUMNS);
    let mut acc = zeros([64, 32], f32);
    for k in range({steps}) {{
        acc += dot(load(a[n], [i, k], [64, 32]), load(b[n], [k, j], [32, 32]));
    }}
    store(c[n], [i, j], acc);
}}"""


def batched(axes, steps):
    """The source and its parameters, for the grid's axes of the batch, the rows and the columns."""
    extents = dict(zip(axes, ["B", "cdiv(M, 64)", "cdiv(N, 32)"], strict=True))
    source = BATCHED.format(grid=", ".join(extents[axis] for axis in range(3)), steps=steps)
    return source, dict(zip(["BATCH", "ROWS", "COLUMNS"], axes, strict=True))


@pytest.mark.parametrize("steps", ["3", "i + 1", "depths[n]"])
@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0), (2, 1, 0)], ids=str)
def test_every_block_runs_in_any_order_of_the_grid(device, axes, steps):
    a, b, depths = small(2, 136, 96, dtype="f16"), small(2, 96, 152, dtype="f16"), np.int32([1, 3])
    source, parameters = batched(axes, steps)
    counts = {
        "3": 3,
        "i + 1": np.arange(136)[:, None] // 64 + 1,
        "depths[n]": depths[:, None, None],
    }
    used = np.arange(96) < 32 * counts[steps]
    assert_equal(device.run(source, a, b, depths, **parameters), (wide(a) * used) @ wide(b))


LONG_STEPS = {
    "by tile numbers": (
        "for k in range(cdiv(K, 256))",
        "dot(load(a, [0, k], [64, 256]), load(b, [k, 0], [256, 128]))",
    ),
    "in a slice": (
        "for k in range(2)",
        "dot(load(a[:, 8:408], [0, k], [64, 256]), load(b[8:408], [k, 0], [256, 128]))",
    ),
    "transposed, from the second": (
        "for k in range(256, K, 512)",
        "dot(transpose(load_at(transpose(a), [k, 0], [256, 64])), load_at(b, [k, 0], [256, 128]))",
    ),
    "in four parts": (
        "for k in range(cdiv(K, 512))",
        "dot(load(a, [0, k], [64, 512]), load(b, [k, 0], [512, 128]))",
    ),
}


def with_long_steps(form):
    loop, product = LONG_STEPS[form]
    return f"""kernel k(a: bf16[M, K], b: bf16[K, N]) -> (c: f32[M, N]) grid(1) {{
        let mut acc = zeros([64, 128], f32);
        {loop} {{ acc += {product}; }}
        store(c, [0, 0], acc);
    }}"""


@pytest.mark.parametrize("length", [8, 840])
@pytest.mark.parametrize("form", list(LONG_STEPS)[:3])
def test_steps_that_leave_room_for_two_stages(device, form, length):
    a, b = small(60, length), small(length, 128)
    k = np.arange(length)
    is_taken = k // 256 % 2 if "second" in form else (k >= 8) & (k < 408) if "slice" in form else 1
    assert_equal(device.run(with_long_steps(form), a, b), wide(a) * is_taken @ wide(b))
