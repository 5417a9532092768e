"""The kernels that run on tensor cores."""

import numpy as np
import pytest
from gallery.programs import Kernels

from harness import DTYPES, assert_close, assert_equal, integers, poisoned, random, wide

SMALL = {"BM": 64, "BN": 64}


def test_matmul_batched(device):
    a, b = random((2, 70, 72), "bf16"), random((2, 72, 40), "bf16")
    c = Kernels(device, "neural/matmul_batched.tile").matmul_batched(a, b, **SMALL)
    assert_close(c, wide(a) @ wide(b))


@pytest.mark.parametrize("odd", [0, 3])
def test_matmul_grouped(device, odd):
    sizes = [(70, 200, 72), (0, 64, 8), (8, 0, 16), (130, 64 + odd, 136 - odd)]
    xs = [integers((m, k), "bf16") for m, k, _ in sizes]
    ws = [integers((k, n), "bf16") for _, k, n in sizes]
    cs = [poisoned((m, n), "bf16") for m, _, n in sizes]
    Kernels(device, "neural/matmul_grouped.tile").matmul_grouped(xs, ws, cs, blocks=4, **SMALL)
    for x, w, c in zip(xs, ws, cs, strict=True):
        assert_equal(c, wide(x) @ wide(w))


def test_matmul_fused(device):
    a, b, bias = random((70, 72), "bf16"), random((72, 88), "bf16"), random(88, "bf16")
    c = Kernels(device, "neural/matmul_fused.tile").matmul_fused(a, b, bias, **SMALL)
    z = wide(a) @ wide(b) + wide(bias)
    expected = z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
    assert_close(c, expected)


@pytest.mark.parametrize("depth", [328, 72])
def test_matmul_split_k(device, depth):
    a, b = integers((9, depth), "bf16"), integers((depth, 72), "bf16")
    c = Kernels(device, "neural/matmul_split_k.tile").matmul_split_k(a, b, **SMALL)
    assert_equal(c, wide(a) @ wide(b))


@pytest.mark.parametrize("rows, columns", [(3, 100), (70, 130), (190, 700)])
def test_linear(device, rows, columns):
    x, w = integers((rows, 40), "f16"), integers((columns, 40), "f16")
    assert_equal(Kernels(device, "neural/linear.tile").linear(x, w), wide(x) @ wide(w).T)


def test_matmul_fp8(device):
    a, b = integers((70, 144), "f8e4m3"), integers((40, 144), "f8e4m3").T
    a_scale, b_scale = random(70), random(40)
    c = Kernels(device, "neural/matmul_fp8.tile").matmul_fp8(a, b, a_scale, b_scale, **SMALL)
    assert_close(c, (wide(a) * wide(a_scale)[:, None]) @ (wide(b) * wide(b_scale)))


@pytest.mark.parametrize("causal, queries, keys", [(False, 40, 70), (True, 90, 75), (True, 9, 70)])
def test_attention_backward(device, causal, queries, keys):
    q, do = (random((1, 2, queries, 32), "f16") for _ in range(2))
    k, v = (random((1, 1, keys, 32), "f16") for _ in range(2))
    s = wide(q) @ wide(k).mT / np.sqrt(32)
    if causal:
        s = np.where(np.tri(queries, keys, dtype=bool), s, -np.inf)
    p = np.exp(s) / np.exp(s).sum(-1, keepdims=True)
    o = (p @ wide(v)).astype(DTYPES["f16"])
    jacobian = p[..., None] * (np.eye(keys) - p[..., None, :])
    ds = np.einsum("...k,...kl->...l", wide(do) @ wide(v).mT, jacobian) / np.sqrt(32)
    expected = ds @ wide(k), (ds.mT @ wide(q)).sum(1)[:, None], (p.mT @ wide(do)).sum(1)[:, None]

    kernels = Kernels(device, "neural/attention_backward.tile")
    dq, *rows = kernels.attention_backward_q(q, k, v, o, do, CAUSAL=causal, **SMALL)
    dk, dv = kernels.attention_backward_kv(q, k, v, do, *rows, CAUSAL=causal, **SMALL)
    for actual, wanted in zip((dq, dk, dv), expected, strict=True):
        # o, p and ds are rounded to f16 on the way.
        assert_close(actual, wanted, atol=2**-10 * abs(wanted).max())
