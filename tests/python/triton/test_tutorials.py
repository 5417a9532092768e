"""Whole kernels: their results, and the paths that they take."""

import importlib

import numpy as np
import pytest
from python.kit import assert_same, run_triton, triton
from python.support import everywhere, on_host, tilec

from harness import assert_close

MATMULS = ["matmul", "matmul_counting_down", "matmul_of_blocks", "matmul_of_descriptors"]


def tutorial(name):
    return getattr(importlib.import_module("python.triton.tutorials"), name)


def softmax_of(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@everywhere
def test_add_twice_in_sequence_and_in_place(target):
    x, y, out = (np.random.rand(1000).astype(np.float32) for _ in range(3))
    for first in x, out:
        run_triton(
            target,
            tutorial("add"),
            first,
            y,
            out,
            1000,
            BLOCK=256,
            grid=lambda meta: (triton.cdiv(1000, meta["BLOCK"]),),
        )
    assert_same(out, x + y + y)


@everywhere
def test_softmax(target):
    x, out = np.random.randn(7, 100).astype(np.float32), np.zeros((7, 100), np.float32)
    run_triton(
        target,
        tutorial("softmax"),
        out,
        x,
        100,
        100,
        7,
        100,
        128,
        num_stages=2,
        num_warps=8,
        grid=(3, 1, 1),
    )
    np.testing.assert_allclose(out, softmax_of(x), rtol=1e-5)


@everywhere
def test_layer_norm(target):
    x, w = np.random.randn(5, 300).astype(np.float16), np.random.rand(300).astype(np.float16)
    y, rstd, wide = np.zeros_like(x), np.zeros(5, np.float32), x.astype(float)
    run_triton(target, tutorial("layer_norm"), x, y, w, rstd, 300, 300, 1e-5, BLOCK=128, grid=(5,))
    np.testing.assert_allclose(rstd, (wide.var(1) + 1e-5) ** -0.5, rtol=1e-5)
    assert_close(y, (wide - wide.mean(1, keepdims=True)) * rstd[:, None] * w)


@everywhere
def test_sums_under_locks(target):
    x, partial = (
        np.random.randint(0, 9, (6, 50)).astype(np.float32),
        np.full((2, 50), np.nan, np.float32),
    )
    run_triton(
        target, tutorial("sum_under_locks"), x, partial, np.zeros(4, np.int32), 50, 2, 64, grid=(6,)
    )
    assert_same(partial, x.reshape(3, 2, 50).sum(0))


@everywhere
@pytest.mark.parametrize("name", MATMULS)
@pytest.mark.parametrize("m, n, k", [(128, 64, 128), (70, 72, 40)])
def test_matmul(target, name, m, n, k):
    a, b = (np.random.randint(-2, 3, shape).astype(np.float16) for shape in [(m, k), (n, k)])
    c, grid = np.zeros((m, n), np.float16), (triton.cdiv(m, 64) * triton.cdiv(n, 64),)
    run_triton(target, tutorial(name), a, b, c, m, n, k, k, 1, 1, k, n, 1, 64, 64, 32, grid=grid)
    assert_same(c, a @ b.T)


@everywhere
def test_attention(target):
    q, k, v, out = (np.random.randn(2, 128, 32).astype(np.float16) for _ in range(4))
    run_triton(
        target, tutorial("attention"), q, k, v, out, 0.2, 128 * 32, 128, 32, 64, 32, grid=(2, 2)
    )
    scores = np.where(np.tri(128), q.astype(float) @ k.swapaxes(1, 2) * 0.2, -np.inf)
    np.testing.assert_allclose(out, softmax_of(scores) @ v, atol=3e-3)


@on_host
@pytest.mark.parametrize("name", [*MATMULS, "attention"])
def test_products_get_a_producer_and_tma(target, name):
    n, spec = 4096, tilec.ArraySpec((4096, 4096), "f16")
    if name == "attention":
        args, grid = (*[spec] * 4, 0.1, n * 128, n, 128, 128, 128), (32, 32)
    else:
        args, grid = (*[spec] * 3, n, n, n, *(n, 1) * 3, 128, 256, 64), (512,)
    statistics = tutorial(name).warmup(*args, grid=grid).emit("stats", "sm_90a")
    loads = [line for line in statistics.splitlines() if ": load " in line]
    assert loads and all(line.endswith("TMA into a ring") for line in loads), statistics
    assert "128 of them produce" in statistics and "TMA\n" in statistics, statistics
