"""Dots that are scaled strip by strip, that share a loop, or whose operand is shuffled."""

import numpy as np
import pytest

from harness import arrange, assert_equal, integers, random, wide
from harness.paths import TESTS

DOTS = TESTS / "bench/kernels/dots.tile"

SCALED = """
kernel k<T, BM, BN>(a: T[M, K], b: T[N, K], rows: f32[M, _], columns: f32[_, _]) -> (c: f32[M, N])
    grid(cdiv(M, BM), cdiv(N, BN))
{{
    let i, j = bid(0), bid(1);
    let mut acc = zeros([BM, BN], f32);
    for k in range(cdiv(K, 32)) {{
        let down = load(rows, [i, k], [BM, 1]);
        let across = gather(columns, [(j * BN + arange(BN)) / 64, k])[none, :];
        let both = down * across;
        let p = dot(load(a, [i, k], [BM, 32]), transpose(load(b, [j, k], [BN, 32]))) as f32;
        {step}
    }}
    store(c, [i, j], acc);
}}"""
SCALINGS = {
    "in turn": "acc += p * down * across;",
    "made before": "acc += p * both;",
    "used twice": "acc = acc + (p + p) * down * across - p * down * across;",
    "masked": "acc += where(p < 1000, p * both, 7);",
}


@pytest.mark.parametrize(
    ("scaling", "dtype", "bm", "bn"),
    [
        ("in turn", "f8e4m3", 128, 256),
        ("made before", "i8", 256, 128),
        ("used twice", "bf16", 128, 208),
        ("masked", "f8e5m2", 128, 256),
        ("in turn", "f8e4m3", 64, 64),
    ],
)
@pytest.mark.parametrize("order", "CF")
def test_products_that_are_scaled_before_they_are_added(device, scaling, dtype, bm, bn, order):
    a, b = integers((136, 48), dtype, -2, 3), integers((264, 48), dtype, -2, 3)
    rows, columns = integers((136, 2), "f32", 1, 5), integers((5, 2), "f32", -3, 4)
    rows = rows.copy(order)
    c = device.run(SCALED.format(step=SCALINGS[scaling]), a, b, rows, columns, BM=bm, BN=bn)
    right = wide(b) * columns.repeat(64, 0).repeat(32, 1)[:264, :48]
    assert_equal(c, (wide(a) * rows.repeat(32, 1)[:, :48]) @ right.T)


@pytest.mark.parametrize("dtype", ["f32", "i32"])
def test_dots_with_operands_in_common(device, dtype):
    source = """kernel k<T>(x: T[4, 24, 24]) -> (y: T[4, 24, 24]) grid(1) {
        let a, b = load(x[0], [0, 0], [24, 24]), load(x[1], [0, 0], [24, 24]);
        let c, d = load(x[2], [0, 0], [24, 24]), load(x[3], [0, 0], [24, 24]);
        let kept = dot(a, c);
        let real, imaginary = kept - dot(b, d), dot(a, d) + dot(b, c);
        let continued, chained = dot(a, d, kept), dot(a, kept, real);
        store(y[0], [0, 0], real);
        store(y[1], [0, 0], imaginary);
        store(y[2], [0, 0], continued);
        store(y[3], [0, 0], chained);
    }"""
    x = integers((4, 24, 24), dtype, -3, 4)
    a, b, c, d = wide(x)
    real = a @ c - b @ d
    assert_equal(device.run(source, x), [real, a @ d + b @ c, a @ (c + d), a @ a @ c + real])


def twiddles(radix):
    """For the kernel `fft`."""
    down, across = np.arange(radix)[:, None], np.arange(radix**2)
    turns = down * down.T / radix, down * across / radix**3, down * (across // radix) / radix**2
    tables = (np.exp(-2j * np.pi * each) for each in turns)
    return [np.float32([table.real, table.imag]) for table in tables]


@pytest.mark.parametrize("radix", [4, 16])
def test_a_fourier_transform(device, radix):
    x = random((2, 2 * radix**3))
    y = device.run(DOTS, x, *twiddles(radix), kernel="fft", R=radix)
    expected = np.fft.fft(x.view(np.complex64).astype(complex))
    assert abs(y.view(np.complex64) - expected).max() < 2e-6 * abs(expected).max()


@pytest.mark.parametrize(
    ("dtype", "rows", "short"),
    [
        ("f8e4m3", 128, True),
        ("f8e4m3", 64, False),
        ("tf32", 64, False),
        ("i8", 16, False),
        ("tf32", 24, False),
        ("f64", 16, False),
    ],
)
def test_a_result_that_is_the_next_left_operand(device, dtype, rows, short):
    source = """kernel k<T, BM, SHORT>(q: T[BM, 32], keys: T[L, 32], v: T[L, 64])
        -> (o: f32[BM, 64]) grid(1)
    {
        let mut acc = zeros([BM, 64], accum_type(T));
        for j in range(cdiv(L, 64)) {
            let s = dot(load(q, [0, 0], [BM, 32]), transpose(load(keys, [j, 0], [64, 32])));
            acc = dot(clamp(s, -7, 7) as T, load(v, [j, 0], [64, 64]), acc, short_sums = SHORT);
        }
        store(o, [0, 0], acc);
    }"""
    q, keys, v = (integers(shape, dtype, -1, 2) for shape in [(rows, 32), (160, 32), (160, 64)])
    o = device.run(source, q, keys, arrange(v, "transposed"), T=dtype, SHORT=short)
    assert_equal(o, np.clip(wide(q) @ wide(keys).T, -7, 7) @ wide(v))


REPEATS = [
    "(start + i) / 8",
    "(start + i) >> 6",
    "(start + i) / 128 * 3 + 1",
    "(start + i + 4) / 8",
    "(start + i + 1) / 8",
    "(start + i) / 8 + i / 32",
    "(start + i) / 6",
]


@pytest.mark.parametrize("index", REPEATS)
def test_a_gather_whose_indices_repeat(device, index):
    source = f"""kernel k(x: i32[_, 16], n: i32) -> (y: i32[3, 192, 16]) grid(3) {{
        let i, start = arange(192)[:, none], (bid(0) + n) * 64;
        store(y[bid(0)], [0, 0], gather(x, [{index}, arange(16)], mask = i / 16 != 3, pad = -1));
    }}"""
    x = integers((30, 16), "i32", 1, 1000)
    i, start = np.arange(192), np.arange(-1, 2)[:, None] * 64
    rows = eval(index.replace("/", "//"), {"i": i, "start": start})
    is_read = (rows >= 0) & (rows < 30) & (i // 16 != 3)
    assert_equal(device.run(source, x, -1), np.where(is_read[..., None], x[rows % 30], -1))


DECODE = """kernel k<M>(q: f16[M, 64], keys: f16[L, 64], v: f16[L, 64]) -> (o: f32[M, 64]) grid(1) {
    let query = load(q, [0, 0], [M, 64]);
    let mut acc = zeros([M, 64], f32);
    for j in range(cdiv(L, 64)) {
        let s = dot(query, transpose(load(keys, [j, 0], [64, 64])));
        acc += dot((s - max(s, axis = 1)[:, none]) as f16, load(v, [j, 0], [64, 64]));
    }
    store(o, [0, 0], acc);
}"""


@pytest.mark.parametrize("rows", [5, 16])
def test_warps_that_share_the_columns_of_a_few_rows_of_scores(device, rows):
    q, keys, v = (integers((count, 64), "f16") for count in (rows, 192, 192))
    scores = (wide(q) @ wide(keys).T).reshape(rows, 3, 64)
    expected = (scores - scores.max(2, keepdims=True)).reshape(rows, 192) @ wide(v)
    assert_equal(device.run(DECODE, q, keys, v), expected)
