"""The standard library."""

import numpy as np
import pytest
from cases import references
from cases.expressions import check

from harness import assert_close, assert_equal, integers, random, wide


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_activations(device, dtype):
    x = random(100, dtype) * 3
    w = wide(x)
    expectations = {
        "relu(x)": np.maximum(w, 0),
        "sigmoid(x)": 1 / (1 + np.exp(-w)),
        "silu(x)": w / (1 + np.exp(-w)),
        "gelu(x)": references.gelu(w),
        "gelu_tanh(x)": w / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (w + 0.044715 * w**3))),
        "softplus(x)": np.logaddexp(w, 0),
    }
    check(device, {text: y.astype(x.dtype) for text, y in expectations.items()}, exact=False, x=x)


def gated(y, z):
    return y * np.exp(-np.logaddexp(-z, 0))


TAILS = {
    "sigmoid": (lambda x: gated(1, x), 87),
    "silu": (lambda x: gated(x, x), 87),
    "gelu": (references.gelu, 12.9),
    "gelu_tanh": (lambda x: gated(x, np.sqrt(8 / np.pi) * (x + 0.044715 * x**3)), 10),
    "softplus": (lambda x: np.logaddexp(x, 0), 87),
}


def activate(device, name, x, attribute):
    source = f"""{attribute} kernel k(x: f32[N]) -> (y: f32[N]) grid(1) {{
        store(y, [0], {name}(load(x, [0], [256])));
    }}"""
    return device.run(source, x)


@pytest.mark.parametrize("attribute", ["", "@fast"])
@pytest.mark.parametrize("name", TAILS)
def test_activations_keep_their_tails(device, name, attribute):
    reference, reach = TAILS[name]
    x = np.float32([-6, *np.linspace(-reach, reach, 200)])
    # The rounding of an exponent near -87 alone moves its power by 2^-18.
    assert_close(activate(device, name, x, attribute), reference(wide(x)), rtol=2**-15, atol=0)


@pytest.mark.parametrize("attribute", ["", "@fast"])
@pytest.mark.parametrize("name", TAILS)
def test_activations_reach_their_limits(device, name, attribute):
    large = np.float32([1000, 1e20, 3e38, np.inf])
    y = activate(device, name, np.float32([*-large, *large, np.nan]), attribute)
    assert_equal(y, [0, 0, 0, 0, *([1] * 4 if name == "sigmoid" else large), np.nan])


def test_gelu_is_accurate_near_zero_and_far_out_in_f64(device):
    x = np.float32([1e-30, -1e-30, *np.linspace(-2, 2, 250)])
    assert_close(activate(device, "gelu", x, ""), references.gelu(wide(x)), rtol=2**-20, atol=0)
    source = "kernel k(x: f64[]) -> (y: f64[]) grid(1) { y[] = gelu(x[]); }"
    assert_close(device.run(source, np.array(-30.0)), references.gelu(-30.0), rtol=1e-12, atol=0)


def test_a_tail_outlives_the_power_that_would_overflow(device):
    x = np.float32([-89, -91])
    assert_close(activate(device, "silu", x, ""), gated(wide(x), wide(x)), rtol=2**-15, atol=0)


def test_logsumexp_keeps_a_small_remainder(device):
    x = np.float32([[0, -20, -20], [0, 0, -30], [-np.inf] * 3, [np.inf, 0, np.inf], [np.nan, 0, 0]])
    source = """kernel k(x: f32[5, 3]) -> (y: f32[5]) grid(1) {
        store(y, [0], logsumexp(load(x, [0, 0], [5, 3])));
    }"""
    expected = [2 * np.exp(-20), np.log(2), -np.inf, np.inf, np.nan]
    assert_close(device.run(source, x), expected, rtol=2**-21, atol=0)


@pytest.mark.parametrize("axis", [0, -1])
def test_functions_along_an_axis(device, axis):
    x = random((6, 45)) + 200
    expectations = {
        f"mean(x, axis = {axis})": wide(x).mean(axis),
        f"softmax(x, axis = {axis})": references.softmax(x, axis),
        f"logsumexp(x, axis = {axis})": np.logaddexp.reduce(wide(x), axis),
        f"flip(x, axis = {axis})": np.flip(x, axis),
    }
    check(device, {text: y.astype(x.dtype) for text, y in expectations.items()}, exact=False, x=x)


@pytest.mark.parametrize(
    "shape, axis",
    [((1,), 0), ((5,), 0), ((48,), 0), ((256,), 0), ((3, 20), -1), ((7, 4), 0)],
    ids=str,
)
def test_sorting_is_stable(device, shape, axis):
    x = integers(shape, "i32", -9, 9)
    expectations = {
        f"sort(x, axis = {axis})": np.sort(x, axis),
        f"argsort(x, axis = {axis}, descending = true)": np.argsort(-x, axis, kind="stable"),
    }
    check(device, expectations, x=x)


def test_nan_sorts_last(device):
    x = random(21)
    x[[2, 5, 11, 17]] = np.nan, np.inf, np.nan, -np.inf
    expectations = {
        "sort(x, descending = true)": np.sort(x)[::-1],
        "argsort(x)": np.argsort(x, kind="stable"),
    }
    check(device, expectations, x=x)


def test_topk(device):
    source = """
    kernel k(x: f32[3, 50]) -> (values: f32[3, 5], indices: int[3, 5]) grid(1) {
        let v, i = topk(load(x, [0, 0], [3, 50]), 5);
        store(values, [0, 0], v);
        store(indices, [0, 0], i);
    }"""
    x = integers((3, 50), "f32", -30, -5)
    values, indices = device.run(source, x)
    assert_equal(indices, np.argsort(-x, kind="stable")[:, :5])
    assert_equal(values, -np.sort(-x)[:, :5])


@pytest.mark.parametrize(
    ("count", "bins"), [(100, 10), (300, 10), (5, 1000), (4000, 256), (100000, 70), (64, 5000)]
)
def test_histogram(device, count, bins):
    x = integers(count, "i32", -2, bins + 3)
    expected = np.bincount(x[(x >= 0) & (x < bins)], minlength=bins).astype(np.int32)
    check(device, {f"histogram(x, {bins})": expected}, x=x)


def test_random_numbers(device):
    source = """
    kernel k<TILE>(seed: int) -> (uniform: f32[N], normal: f32[N]) grid(cdiv(N, TILE)) {
        let offsets = bid(0) * TILE + arange(TILE);
        store(uniform, [bid(0)], rand(seed, offsets));
        store(normal, [bid(0)], randn(seed, offsets));
    }"""
    uniform, normal = device.run(source, 1, N=8000, TILE=256)
    assert uniform.min() >= 0 and uniform.max() < 1 and abs(uniform.mean() - 0.5) < 0.015
    assert abs(normal.mean()) < 0.05 and abs(normal.std() - 1) < 0.04
    assert_equal(device.run(source, 1, N=200, TILE=48)[0], uniform[:200])
    assert (device.run(source, 1 + 2**32, N=200, TILE=48)[0] != uniform[:200]).all()


def test_many_greatest_of_a_long_row(device):
    x = integers(20000, "f32", -3000, 3000)
    source = """kernel k(x: f32[20000]) -> (indices: int[50]) grid(1) {
        store(indices, [0], topk(load(x, [0], [20000]), 50)[1]);
    }"""
    assert_equal(device.run(source, x), np.argsort(-x, kind="stable")[:50])
