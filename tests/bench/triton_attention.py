"""Triton's flash attention, with masks kept out of the steady state, through pointers or TMA."""

from functools import partial

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def load_tokens(
    array, row, column, available,
    PITCH: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr, EDGE: tl.constexpr,
    COUNT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Past a sequence's end, TMA gives the next one's tokens, which the scores' mask hides."""
    if TMA:
        tokens = array.load([row, column])
    else:
        rows, lanes = tl.arange(0, COUNT)[:, None], tl.arange(0, WIDTH)[None, :]
        pointers = array + row * PITCH + column + (rows * PITCH + lanes)
        if EDGE:
            tokens = tl.load(pointers, (rows < available) & (lanes < D), other=0)
        else:
            tokens = tl.load(pointers, lanes < D, other=0)
    return tokens


@triton.jit
def absorb(
    top, total, acc, queries, k, v, bias, rows, first, column, length, start, stop,
    PITCH: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr, EDGE: tl.constexpr,
    CAUSAL: tl.constexpr, WINDOW: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    for at in range(start, stop, BN):
        at = tl.multiple_of(at, BN)
        keys = load_tokens(k, first + at, column, length - at, PITCH, D, TMA, EDGE, BN, WIDTH)
        s, scale = tl.dot(queries, keys.T), LOG2_E * D**-0.5
        columns = at + tl.arange(0, BN)[None, :]
        if bias is not None:
            s, scale = s * D**-0.5 + tl.load(bias + rows * length + columns), LOG2_E
        if EDGE:
            seen = columns <= rows if CAUSAL else columns < length
            if WINDOW:
                seen &= columns > rows - WINDOW
            s = tl.where(seen, s, -float("inf"))
        new_top = tl.maximum(top, tl.max(s, 1) * scale)
        p, shrink = tl.exp2(s * scale - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * shrink + tl.sum(p, 1)
        values = load_tokens(v, first + at, column, length - at, PITCH, D, TMA, EDGE, BN, WIDTH)
        acc = tl.dot(p.to(tl.bfloat16), values, acc * shrink[:, None])
    return top, total, acc


@triton.jit
def kernel(
    q, k, v, o, bias, offsets, length, group,
    PITCH: tl.constexpr, D: tl.constexpr, TMA: tl.constexpr, WHOLE: tl.constexpr,
    CAUSAL: tl.constexpr, WINDOW: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Each array is a matrix with rows PITCH apart, in which a head starts at (first, column)."""
    at = (tl.num_programs(0) - 1 - tl.program_id(0)) * BM  # the longest causal blocks go first
    h, b = tl.program_id(1), tl.program_id(2)
    if offsets is None:
        head = b * tl.num_programs(1) + h
        first, first_key, column = head * length, head // group * length, 0
    else:
        first, column = tl.load(offsets + b), h * D
        first_key, length = first, tl.load(offsets + b + 1) - first
        if at >= length:
            return
    if bias is not None:
        bias += h.to(tl.int64) * length * length
    rows, lanes = at + tl.arange(0, BM)[:, None], tl.arange(0, WIDTH)[None, :]
    queries = load_tokens(q, first + at, column, length - at, PITCH, D, TMA, not WHOLE, BM, WIDTH)
    top, total = tl.full([BM], -1e30, tl.float32), tl.zeros([BM], tl.float32)
    acc = tl.zeros([BM, WIDTH], tl.float32)

    # Keys from `clear` to `edge` need no mask.
    clear, edge = 0, (at if CAUSAL else length) // BN * BN
    if WINDOW:
        start = tl.maximum(at - WINDOW + 1, 0) // BN * BN
        clear = tl.minimum(tl.cdiv(tl.maximum(at + BM - WINDOW, 0), BN) * BN, edge)
        top, total, acc = absorb(
            top, total, acc, queries, k, v, bias, rows, first_key, column, length, start, clear,
            PITCH, D, TMA, True, CAUSAL, WINDOW, BN, WIDTH,
        )  # fmt: skip
    top, total, acc = absorb(
        top, total, acc, queries, k, v, bias, rows, first_key, column, length, clear, edge,
        PITCH, D, TMA, False, CAUSAL, WINDOW, BN, WIDTH,
    )  # fmt: skip
    if CAUSAL or not WHOLE:
        stop = tl.minimum(at + BM, length) if CAUSAL else length
        top, total, acc = absorb(
            top, total, acc, queries, k, v, bias, rows, first_key, column, length, edge, stop,
            PITCH, D, TMA, True, CAUSAL, WINDOW, BN, WIDTH,
        )  # fmt: skip
    pointers = o + (first + rows) * PITCH + column + lanes
    tl.store(pointers, acc / total[:, None], (rows < length) & (lanes < D))


def attention(q, k, v, o, shape, tma, causal=False, window=0, bias=None, offsets=None, longest=0):
    """Dense arrays are [batch, head, token, D], and packed ones [token, head, D]."""
    (bm, bn, warps, stages), heads, d = shape, q.shape[1], q.shape[-1]
    if offsets is None:
        batch, length, pitch = q.shape[0], q.shape[2], d
    else:
        batch, length, pitch = len(offsets) - 1, longest, heads * d
    whole = offsets is None and length % max(bm, bn) == 0
    assert whole or bias is None
    width, group = triton.next_power_of_2(d), heads // k.shape[1]
    if tma:
        q, k, v = (
            TensorDescriptor.from_tensor(array.view(-1, pitch), [count, width])
            for array, count in [(q, bm), (k, bn), (v, bn)]
        )
    constants = pitch, d, tma, whole, causal, window, bm, bn, width
    kernel[triton.cdiv(length, bm), heads, batch](
        q, k, v, o, bias, offsets, length, group, *constants, num_warps=warps, num_stages=stages
    )
    return o


def candidates(q, k, v, o, **extra):
    if q.shape[-1] > 128:
        shapes = [(128, 64, 8, 2), (128, 32, 8, 3), (64, 64, 4, 2)]
    else:
        shapes = [(128, 64, 8, 3), (128, 128, 8, 2 if "bias" in extra else 3), (64, 64, 4, 3)]
    forms = [*((shape, True) for shape in shapes), *((shape, False) for shape in shapes[:2])]
    return [
        (f"{shape}{', TMA' * tma}", partial(attention, q, k, v, o, shape, tma, **extra))
        for shape, tma in forms
    ]
