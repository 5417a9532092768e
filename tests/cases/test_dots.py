"""One dot: each type, rank and extent, and operands and results that are not plain loads."""

import numpy as np
import pytest
from cases.expressions import check

from harness import DTYPES, arrange, assert_close, assert_equal, integers, random, wide

ACCUMULATORS = {
    **dict.fromkeys(["f16", "bf16", "f32", "tf32", "f8e4m3", "f8e5m2"], "f32"),
    **dict.fromkeys(["i8", "u8", "i16", "i32"], "i32"),
    "f64": "f64",
    "i64": "i64",
}
TENSOR_CORE_TYPES = ["f16", "bf16", "tf32", "f8e4m3", "f8e5m2", "i8", "u8", "f64"]

LOOP = """
kernel k<A, B, BM, BN, BK>(a: A[M, K], b: B[K, N]) -> (c: accumulator[M, N])
    grid(cdiv(M, BM), cdiv(N, BN))
{
    let mut acc = zeros([BM, BN], accum_type(A));
    for k in range(cdiv(K, BK)) {
        acc += dot(load(a, [bid(0), k], [BM, BK]), load(b, [k, bid(1)], [BK, BN]));
    }
    store(c, [bid(0), bid(1)], acc);
}"""


def product(a, b, dtype="f32"):
    return np.asarray(wide(a) @ wide(b)).astype(DTYPES[dtype])


def shapes(names, values):
    return pytest.mark.parametrize(names, values, ids=str)


@pytest.mark.parametrize("dtype", ACCUMULATORS)
@shapes("m, n, k", [(64, 64, 64), (19, 13, 21)])
def test_each_type(device, dtype, m, n, k):
    a, b = integers((m, k), dtype), integers((k, n), dtype)
    check(device, {"dot(a, b)": product(a, b, ACCUMULATORS[dtype])}, a=a, b=b)


@pytest.mark.parametrize("dtype", TENSOR_CORE_TYPES)
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_each_type_and_order_in_a_loop(device, dtype, transposed):
    a, b = (
        arrange(integers(shape, dtype), "transposed" if name in transposed else "dense")
        for name, shape in {"a": (80, 144), "b": (144, 48)}.items()
    )
    source = LOOP.replace("accumulator", ACCUMULATORS[dtype])
    depth = 128 // a.itemsize
    assert_equal(device.run(source, a, b, BM=64, BN=64, BK=depth), wide(a) @ wide(b))


@shapes("left, right", [("f8e4m3", "f8e5m2"), ("f8e5m2", "f8e4m3"), ("i8", "u8"), ("u8", "i8")])
def test_types_that_mix(device, left, right):
    make = random if left[0] != "f" else integers
    a, b = make((64, 64), left), make((64, 32), right)
    check(device, {"dot(a, b)": product(a, b, ACCUMULATORS[left])}, a=a, b=b)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_wide_operands_keep_their_accuracy(device, dtype):
    a, b = random((64, 64), dtype), random((64, 64), dtype)
    check(device, {"dot(a, b)": product(a, b, dtype)}, exact=False, a=a, b=b)


def test_a_cast_to_tf32_rounds_to_nearest(device):
    a, b = random((64, 32)), random((32, 64))

    def rounded(x):
        fraction, exponent = np.frexp(wide(x))
        return np.ldexp(np.rint(fraction * 2**11), exponent - 11)

    expected = product(rounded(a), rounded(b))
    check(device, {"dot(a as tf32, b as tf32)": expected}, exact=False, a=a, b=b)


@pytest.mark.thorough
def test_a_long_sum_of_fp8_products_is_kept_in_f32(device):
    a, b = integers((64, 4096), "f8e4m3", 1, 8), integers((4096, 64), "f8e4m3", 1, 8)
    source = LOOP.replace("accumulator", "f32")
    c = device.run(source, a, arrange(b, "transposed"), BM=64, BN=64, BK=128)
    assert_close(c, wide(a) @ wide(b), rtol=1e-3)


@shapes(
    "m, n, k",
    [
        (1, 1, 1),
        (1, 64, 64),
        (64, 1, 64),
        (64, 64, 1),
        (16, 8, 16),
        (8, 16, 8),
        (64, 8, 16),
        (65, 33, 17),
        (64, 176, 48),
        (192, 24, 80),
        (100, 100, 100),
        (256, 64, 32),
        (32, 512, 32),
        (16, 16, 512),
    ],
)
def test_any_extents(device, m, n, k):
    a, b = integers((m, k), "f16"), integers((k, n), "f16")
    check(device, {"dot(a, b)": product(a, b)}, a=a, b=b)


@shapes("m, n, k", [(3, 7, 5), (64, 64, 24), (48, 40, 100)])
def test_padding_of_computed_operands_is_not_summed(device, m, n, k):
    a, b = integers((m, k), "bf16"), 2 ** integers((k, n), "bf16", 0, 3)
    b = b.astype(a.dtype)
    expectations = {
        "dot(a + 1, 1 / b)": product(wide(a) + 1, 1 / wide(b)),
        "dot(a, 1 / b)": product(a, 1 / wide(b)),
    }
    check(device, expectations, a=a, b=b)


@pytest.mark.parametrize("dtype", ["f16", "f32"])
@shapes(
    "left, right",
    [
        ((40,), (40,)),
        ((40,), (40, 24)),
        ((24, 40), (40,)),
        ((3, 16, 32), (3, 32, 8)),
        ((2, 64, 16), (16, 24)),
        ((5, 7), (3, 7, 9)),
        ((1, 5, 7), (4, 7, 9)),
        ((7,), (2, 7, 9)),
        ((2, 5, 7), (7,)),
    ],
)
def test_ranks(device, left, right, dtype):
    a, b = integers(left, dtype), integers(right, dtype)
    check(device, {"dot(a, b)": product(a, b)}, a=a, b=b)


@pytest.mark.parametrize("dtype", ["bf16", "f32"])
@pytest.mark.parametrize("n", [24, 64])
def test_transposed_and_repeated_operands(device, n, dtype):
    a, b = integers((n, n), dtype), integers((n, n), dtype)
    expectations = {
        "dot(transpose(a), b)": product(a.T, b),
        "dot(a, transpose(a))": product(a, a.T),
        "transpose(dot(transpose(b), transpose(a)))": product(a, b),
    }
    check(device, expectations, a=a, b=b)


@pytest.mark.parametrize("n", [20, 64])
def test_accumulators(device, n):
    a, b, c = integers((n, n), "f16"), integers((n, n), "f16"), integers((n, n), "f32")
    expectations = {
        "dot(a, b, c) - c * 2": product(a, b) - c,
        "dot(a, b) + dot(b, a)": product(a, b) + product(b, a),
        "c[0] + dot(a, b)": c[0] + product(a, b),
        "dot(a, b, transpose(c))": product(a, b) + c.T,
    }
    check(device, expectations, a=a, b=b, c=c)


def test_operands_that_are_never_loaded(device):
    x = integers((64, 32), "f16")
    expectations = {
        "dot((arange(64)[:, none] >= arange(64)) as f16, x)": wide(x).cumsum(0).astype("f4"),
        "dot(x, ones([32, 8], f16))": product(x, np.ones((32, 8))),
    }
    check(device, expectations, x=x)


@pytest.mark.parametrize("dtype", ["f16", "tf32", "f8e4m3", "i8", "f32", "f64"])
@shapes("m, n", [(64, 64), (24, 40)])
def test_chains(device, dtype, m, n):
    a, b, c = (integers(shape, dtype, -1, 2) for shape in [(m, 16), (16, n), (n, m)])
    first, total = wide(a) @ wide(b), ACCUMULATORS[dtype]
    expectations = {
        f"dot(dot(a, b) as {dtype}, c)": product(first, c, total),
        f"dot(c, dot(a, b) as {dtype})": product(c, first, total),
        f"dot(transpose(dot(a, b)) as {dtype}, a)": product(first.T, a, total),
    }
    check(device, expectations, a=a, b=b, c=c)


@shapes("m, n", [(128, 64), (50, 44)])
def test_what_follows_a_dot(device, m, n):
    a, b = integers((m, 32), "bf16"), integers((32, n), "bf16")
    c = product(a, b)
    expectations = {
        "max(dot(a, b) - 500, axis = 1)": c.max(1) - 500,
        "sum(dot(a, b) + 1, axis = 0)": c.sum(0) + m,
        "argmax(dot(a, b), axis = 1)": c.argmax(1),
        "cumsum(dot(a, b), axis = 1)": c.cumsum(1),
        "dot(a, b)[:, ::2]": c[:, ::2],
        "reshape(dot(a, b), [-1, 2])": c.reshape(-1, 2),
        "dot(a, b) > 0": c > 0,
    }
    check(device, expectations, a=a, b=b)


def test_an_operand_that_is_also_used_by_element(device):
    a, b = integers((64, 64), "f16"), integers((64, 64), "f16")
    expected = product(a, b) + a - wide(b).sum(1, keepdims=True).astype("f4")
    check(device, {"dot(a, b) + a - sum(b, axis = 1, keepdims = true)": expected}, a=a, b=b)


def test_parts_of_a_tile_as_operands(device):
    x = integers((64, 128), "bf16")
    expectations = {
        "dot(x[:, :64], x[:, 64:])": product(x[:, :64], x[:, 64:]),
        "dot(x[:, 3:35], x[8:40])": product(x[:, 3:35], x[8:40]),
    }
    check(device, expectations, x=x)


def test_nan_stays_in_its_row_and_column(device):
    a, b = integers((40, 24), "f16"), integers((24, 40), "f16")
    a[7, 23] = b[0, 39] = np.nan
    check(device, {"dot(a, b)": product(a, b)}, a=a, b=b)


def test_operands_padded_with_a_value(device):
    source = """
    kernel k(a: f16[_, _], b: f16[_, _]) -> (c: f32[64, 64]) grid(1) {
        let left = load(a, [0, 0], [64, 64], pad = 1);
        store(c, [0, 0], dot(left, load(b, [0, 0], [64, 64], pad = 2)));
    }"""
    a, b = integers((56, 40), "f16"), integers((48, 24), "f16")
    whole_a = np.pad(a, [(0, 8), (0, 24)], constant_values=1)
    whole_b = np.pad(b, [(0, 16), (0, 40)], constant_values=2)
    assert_equal(device.run(source, a, b), product(whole_a, whole_b))
