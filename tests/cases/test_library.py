"""The standard library."""

import numpy as np
import pytest
from cases import references
from cases.expressions import check

from harness import assert_equal, integers, random, wide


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


def test_activations_do_not_overflow(device):
    x = np.float32([-1000, 1000])
    expectations = {
        "sigmoid(x)": np.float32([0, 1]),
        **dict.fromkeys(["silu(x)", "gelu_tanh(x)", "softplus(x)"], np.float32([0, 1000])),
    }
    check(device, expectations, x=x)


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


def test_histogram(device):
    x = integers(300, "i32", -2, 13)
    expected = np.bincount(x[(x >= 0) & (x < 10)], minlength=10).astype(np.int32)
    check(device, {"histogram(x, 10)": expected}, x=x)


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
