"""Attention, beside cuDNN and Triton. Each row has 16,384 tokens, and 2,048 values for each."""

import itertools
import math
from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from . import triton_attention
from .contest import DEVICE, EXAMPLES, KERNELS, Contest, Mean, Row, choices, load, randn

TOKENS, FEATURES = 16384, 2048
VARIANTS = KERNELS / "attention_variants.tile"
TOLERANCE = 8e-3  # the probabilities are rounded to bf16 as well as the result


def tiles(d):
    if d > 128:
        return choices("BM BN", (128, 64), (128, 80), (128, 32), (64, 64))
    if d > 64:
        return choices("BM BN", (128, 128), (128, 176), (128, 64), (192, 64))
    return choices("BM BN", (192, 128), (128, 128), (192, 176), (128, 176), (64, 128))


def heads(length, d, group=1):
    batch, count = TOKENS // length, FEATURES // d
    return [randn(batch, count // share, length, d) for share in (1, group, group, 1)]


def reference(q, k, v, window=0, bias=None):
    """In f32, one head at a time. A window makes it causal."""
    group, length = q.shape[1] // k.shape[1], q.shape[2]
    if window:
        everything = torch.ones(length, length, dtype=torch.bool, device=DEVICE)
        hidden = ~everything.tril().triu(1 - window)

    def head(h):
        scores = q[:, h].float() / math.sqrt(q.shape[-1]) @ k[:, h // group].float().mT
        if bias is not None:
            scores = scores + bias[h]
        if window:
            scores = scores.masked_fill(hidden, -math.inf)
        return scores.softmax(-1) @ v[:, h // group].float()

    return torch.stack([head(h) for h in range(q.shape[1])], 1)


def cudnn(q, k, v, causal=False):
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        grouped = q.shape[1] != k.shape[1]
        return scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=grouped)


def contest(ours, arrays, expected, pairs, peers=None, **extra):
    """`pairs` is the number of keys that a query sees, on average."""
    q, _, _, o = arrays
    peers = {**(peers or {}), "Triton": triton_attention.candidates(*arrays, **extra)}
    flops = 4 * q.numel() * pairs
    return Contest(ours, peers, expected, [o], tiles(q.shape[-1]), flops, tolerance=TOLERANCE)


def plain(d, length, causal=False, group=1, with_cudnn=True):
    q, k, v, _ = arrays = heads(length, d, group)
    return contest(
        partial(load(EXAMPLES / "attention.tile").attention, *arrays, CAUSAL=causal),
        arrays,
        partial(reference, q, k, v, window=length if causal else 0),
        length / 2 if causal else length,
        {"cuDNN": partial(cudnn, q, k, v, causal)} if with_cudnn else {},
        causal=causal,
    )


def biased(length):
    q, k, v, o = arrays = heads(length, 128)
    bias = randn(q.shape[1], length, length)
    ours = partial(load(VARIANTS).biased, q, k, v, bias, o)
    return contest(ours, arrays, partial(reference, q, k, v, bias=bias), length, bias=bias)


def windowed(length, window):
    q, k, v, o = arrays = heads(length, 128)
    ours = partial(load(VARIANTS).windowed, q, k, v, window, o)
    pairs = window - window**2 / length / 2
    expected = partial(reference, q, k, v, window=window)
    return contest(ours, arrays, expected, pairs, causal=True, window=window)


def packed(lengths):
    q, k, v, o = arrays = [randn(sum(lengths), FEATURES // 128, 128) for _ in range(4)]
    starts = [0, *itertools.accumulate(lengths)]
    offsets, longest = torch.tensor(starts, dtype=torch.int32, device=DEVICE), max(lengths)

    def expected():
        parts = (
            reference(*(each[None, lo:hi].transpose(1, 2) for each in (q, k, v)))
            for lo, hi in itertools.pairwise(starts)
        )
        return torch.cat([part[0].transpose(0, 1) for part in parts])

    ours = partial(load(VARIANTS).packed, q, k, v, offsets, longest, o)
    pairs = sum(n * n for n in lengths) / sum(lengths)
    return contest(ours, arrays, expected, pairs, offsets=offsets, longest=longest)


def log2_totals(q, k, causal):
    seen = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=DEVICE)
    seen = seen.tril() if causal else seen

    def head(h):
        scores = q[:, h].float() / math.sqrt(q.shape[-1]) @ k[:, h].float().mT
        return scores.masked_fill(~seen, -math.inf).logsumexp(-1) / math.log(2)

    return torch.stack([head(h) for h in range(q.shape[1])], 1)


def backward(d, length, causal):
    """With `Q_BN`, a candidate is the example's two passes, and otherwise one pass."""
    q, k, v, grad = heads(length, d)
    inputs = [each.detach().requires_grad_() for each in (q, k, v)]
    recorded = cudnn(*inputs, causal)
    o, (dq, dk, dv) = recorded.detach(), (torch.empty_like(q) for _ in range(3))
    totals = log2_totals(q, k, causal)
    one, two = (
        load(KERNELS / "attention_backward.tile"),
        load(EXAMPLES / "neural/attention_backward.tile"),
    )

    def ours(Q_BN=0, **sizes):
        if Q_BN:
            _, *rows = two.attention_backward_q(q, k, v, o, grad, dq, CAUSAL=causal, BN=Q_BN)
            two.attention_backward_kv(q, k, v, grad, *rows, dk, dv, CAUSAL=causal, **sizes)
        else:
            delta, sums = one.prepare(o, grad)
            one.gradients(q, k, v, grad, totals, delta, sums, dk, dv, CAUSAL=causal, **sizes)
            one.finish(sums, dq)
        return dq, dk, dv

    def expected():
        exact = [each.float().requires_grad_() for each in (q, k, v)]
        return torch.autograd.grad(reference(*exact, window=length * causal), exact, grad.float())

    shapes = [(64, 128)] if d > 64 else [(128, 128), (64, 128)]
    return Contest(
        ours,
        {"cuDNN": partial(torch.autograd.grad, recorded, inputs, grad, retain_graph=True)},
        expected,
        [dq, dk, dv],
        [*choices("BM BN", *shapes), *choices("Q_BN BM BN", (128, 8192 // d, 128))],
        flops=10 * q.numel() * length / (1 + causal),
        tolerance=TOLERANCE,
    )


def plain_row(d, length, causal, group=1):
    name = f"attention/{d}-{length // 1024}k{'-causal' * causal}{'-grouped' * (group > 1)}"
    return Row(name, partial(plain, d, length, causal, group), {"cuDNN": 0.93})


VARIED_LENGTHS = [4001, 317, 2500, 1029, 75, 3333, 1800, 640, 2689]
ROWS = [
    *itertools.starmap(plain_row, itertools.product((128, 64), (1024, 4096, 16384), (False, True))),
    plain_row(128, 4096, False, group=4),
    plain_row(128, 4096, True, group=4),
    *(
        Row(f"attention-other/head-{d}", partial(plain, d, 4096, with_cudnn=False), {"Triton": 1})
        for d in (80, 96, 256)
    ),
    Row("attention-other/bias", partial(biased, 4096), {"Triton": 1}),
    Row("attention-other/window", partial(windowed, 8192, 1024), {"Triton": 1}),
    Row("attention-other/packed", partial(packed, VARIED_LENGTHS), {"Triton": 1}),
    *(
        Row(
            f"attention-backward/{d}-4k{'-causal' * causal}",
            partial(backward, d, 4096, causal),
            {"cuDNN": 1},
        )
        for d, causal in itertools.product((128, 64), (False, True))
    ),
]
MEANS = [Mean("attention/*", {"cuDNN": 1.08, "Triton": 1.08})]
