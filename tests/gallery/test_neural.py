import math

import numpy as np
import pytest
from gallery.programs import Kernels

from harness import assert_close, assert_equal, integers, random, wide


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gradient_of(function, x):
    """By complex steps, which lose nothing to cancellation and share no algebra with a kernel."""
    result = np.empty(x.shape)
    for place in np.ndindex(x.shape):
        moved = x.astype(complex)
        moved[place] += 1e-30j
        result[place] = function(moved).imag / 1e-30
    return result


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_activations(device, dtype):
    kernels = Kernels(device, "neural/activations.tile")
    x, up = random(2100, dtype), random(2100, dtype)
    exact = wide(x)
    assert_equal(kernels.relu(x), np.maximum(exact, 0))
    assert_close(kernels.gelu(x), exact * (1 + np.vectorize(math.erf)(exact / math.sqrt(2))) / 2)
    assert_close(kernels.swiglu(x, up), exact / (1 + np.exp(-exact)) * wide(up))


def philox(seed, offsets):
    """The first word of Philox4x32-10."""
    low = np.uint64(0xFFFFFFFF)
    zero = np.zeros_like(offsets)
    a, b, c, d = offsets & low, offsets >> 32, zero, zero
    key = [seed & 0xFFFFFFFF, seed >> 32]
    for _ in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (
            (second >> 32) ^ b ^ key[0],
            second & low,
            (first >> 32) ^ d ^ key[1],
            first & low,
        )
        key = [(key[0] + 0x9E3779B9) & 0xFFFFFFFF, (key[1] + 0xBB67AE85) & 0xFFFFFFFF]
    return a


def test_dropout(device):
    x, seed = random(1500), 2**63 + 12345
    keep = philox(seed, np.arange(x.size, dtype=np.uint64)) >= 2**30
    y = Kernels(device, "neural/dropout.tile").dropout(x, 0.25, seed)
    assert_close(y, np.where(keep, wide(x) / 0.75, 0))


def test_softmax_looped(device):
    x = 5 * random((3, 700))
    x[1, :300] = -np.inf
    x[2] += 1000
    y = Kernels(device, "neural/softmax_looped.tile").softmax_looped(x, TILE=256)
    assert_close(y, softmax(wide(x)))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_cross_entropy(device, dtype):
    kernels = Kernels(device, "neural/cross_entropy.tile")
    logits, labels, dloss = random((4, 301), dtype), np.array([0, 300, -100, 17]), random(4)
    right = labels[:, None] == np.arange(301)
    p = softmax(wide(logits))
    loss, log_total = kernels.cross_entropy(logits, labels, TILE=128)
    assert_close(loss, -(right * np.log(p)).sum(1))
    dlogits = kernels.cross_entropy_backward(dloss, logits, labels, log_total, TILE=128)
    assert_close(dlogits, (p - right) * (wide(dloss) * (labels >= 0))[:, None])


def test_layernorm_backward(device):
    def forward(x, w, b):
        d = x - x.mean(1, keepdims=True)
        return (wide(dy) * (d / np.sqrt((d * d).mean(1, keepdims=True) + 1e-5) * w + b)).sum()

    dy, x, w, b = random((7, 45)), random((7, 45)), random(45), random(45)
    _, mean, rstd = Kernels(device, "layernorm.tile").layernorm(x, w, b)
    backward = Kernels(device, "neural/layernorm_backward.tile").layernorm_backward
    dx, dw, db = backward(dy, x, w, mean, rstd, BLOCKS=3)
    x, w, b = wide(x), wide(w), wide(b)
    assert_close(dx, gradient_of(lambda x: forward(x, w, b), x))
    assert_close(dw, gradient_of(lambda w: forward(x, w, b), w))
    assert_close(db, gradient_of(lambda b: forward(x, w, b), b))


def test_rmsnorm(device):
    def forward(x, w):
        return x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6) * w

    kernels = Kernels(device, "neural/rmsnorm.tile")
    dy, x, w = random((7, 45)), random((7, 45)), random(45)
    y, scale = kernels.rmsnorm(x, w)
    dx, dw = kernels.rmsnorm_backward(dy, x, w, scale, BLOCKS=3)
    dy, x, w = wide(dy), wide(x), wide(w)
    assert_close(y, forward(x, w))
    assert_close(dx, gradient_of(lambda x: (dy * forward(x, w)).sum(), x))
    assert_close(dw, gradient_of(lambda w: (dy * forward(x, w)).sum(), w))


@pytest.mark.parametrize("dtype, width", [("f32", 20), ("bf16", 64)])
def test_rotary(device, dtype, width):
    x, half = random((2, 3, 19, width), dtype), width // 2
    turn = np.exp(1j * wide(integers((3, half), "f32", -9, 9))).astype(np.complex64)
    y = Kernels(device, "neural/rotary.tile").rotary(x, turn.real.copy(), turn.imag.copy())
    turned = (wide(x)[..., :half] + 1j * wide(x)[..., half:]) * turn[:, None]
    assert_close(y, np.concatenate([turned.real, turned.imag], -1))
