"""Triton's matmul and its fused forms: through pointers, and persistent through TMA."""

from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

GROUP = tl.constexpr(8)  # rows of tiles that are walked together, for the L2 cache


@triton.jit
def tile_position(tile, M, N, BM: tl.constexpr, BN: tl.constexpr):
    width = GROUP * tl.cdiv(N, BN)
    first = tile // width * GROUP
    height = tl.minimum(tl.cdiv(M, BM) - first, GROUP)
    return (first + tile % width % height) * BM, tile % width // height * BN


@triton.jit
def fast_tanh(x):
    return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=f,f", [x], tl.float32, True, 1)


@triton.jit
def epilogue(acc, opening, bias, columns, N, GATED: tl.constexpr):
    if GATED:
        acc *= opening * tl.sigmoid(opening)
    if bias is not None:
        acc += tl.load(bias + columns, columns < N)[None, :]
        acc = 0.5 * acc * (1 + fast_tanh(acc * (0.7978845608 + 0.0356774081 * acc * acc)))
    return acc.to(tl.bfloat16)


@triton.jit
def load_step(pointers, inside, WHOLE: tl.constexpr):
    return (tl.load(pointers) if WHOLE else tl.load(pointers, inside, other=0)).to(tl.bfloat16)


@triton.jit
def by_pointers(
    a, b, c, gate, bias, picked, M, N, K,
    TRANSPOSED: tl.constexpr, WHOLE: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    m, n = tile_position(tl.program_id(0), M, N, BM, BN)
    rows, columns, depth = m + tl.arange(0, BM), n + tl.arange(0, BN), tl.arange(0, BK)
    left = rows % M if picked is None else tl.load(picked + rows, rows < M, other=0)
    left = a + left[:, None] * K + depth[None, :]
    if TRANSPOSED:
        right, step = depth[:, None] + (columns % N)[None, :] * K, BK
    else:
        right, step = depth[:, None] * N + (columns % N)[None, :], BK * N
    acc, opening = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for k in range(tl.cdiv(K, BK)):
        inside = depth < K - k * BK
        x = load_step(left + k * BK, inside[None, :], WHOLE)
        acc = tl.dot(x, load_step(b + k * step + right, inside[:, None], WHOLE), acc)
        if gate is not None:
            opening = tl.dot(x, load_step(gate + k * step + right, inside[:, None], WHOLE), opening)
    result = epilogue(acc, opening, bias, columns, N, gate is not None)
    inside = (rows < M)[:, None] & (columns < N)[None, :]
    tl.store(c + rows[:, None] * N + columns[None, :], result, inside)


@triton.jit
def by_descriptors(
    a, b, c, gate, bias, M, N, K,
    TRANSPOSED: tl.constexpr, BLOCKS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    for tile in tl.range(tl.program_id(0), tl.cdiv(M, BM) * tl.cdiv(N, BN), BLOCKS, flatten=True):
        m, n = tile_position(tile, M, N, BM, BN)
        acc, opening = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
        for k in range(tl.cdiv(K, BK)):
            x = a.load([m, k * BK]).to(tl.bfloat16)
            y = b.load([n, k * BK]).T if TRANSPOSED else b.load([k * BK, n])
            acc = tl.dot(x, y.to(tl.bfloat16), acc)
            if gate is not None:
                opening = tl.dot(x, gate.load([k * BK, n]), opening)
        c.store([m, n], epilogue(acc, opening, bias, n + tl.arange(0, BN), N, gate is not None))


def matmul(a, b, c, tiles, warps, stages, tma, gate=None, bias=None, picked=None):
    """`a` and `c` are row-major, and `b` is row-major or transposed."""
    (m, n), k, (bm, bn, bk) = c.shape, a.shape[1], tiles
    transposed, count = not b.is_contiguous(), triton.cdiv(m, bm) * triton.cdiv(n, bn)
    options = {"num_warps": warps, "num_stages": stages}
    if not tma:
        flags = transposed, k % bk == 0
        by_pointers[(count,)](a, b, c, gate, bias, picked, m, n, k, *flags, *tiles, **options)
        return c
    describe = TensorDescriptor.from_tensor
    arrays = (
        describe(a, [bm, bk]),
        describe(b.T, [bn, bk]) if transposed else describe(b, [bk, bn]),
        describe(c, [bm, bn]),
        None if gate is None else describe(gate, [bk, bn]),
    )
    blocks = torch.cuda.get_device_properties(0).multi_processor_count
    grid = (min(count, blocks),)
    by_descriptors[grid](*arrays, bias, m, n, k, transposed, blocks, *tiles, **options)
    return c


def candidates(a, b, c, **extra):
    if "gate" in extra:
        shapes = [((128, 128, 64), 8, 3), ((128, 64, 64), 4, 4)]
    elif a.shape[1] % 8:
        shapes = [((128, 256, 32), 8, 3), ((128, 128, 32), 8, 3), ((128, 128, 64), 4, 3)]
    else:
        shapes = [((128, 256, 64), 8, 3), ((256, 128, 64), 8, 3), ((128, 128, 64), 4, 3)]
    can_use_tma = a.shape[1] % 8 == 0 and "picked" not in extra
    return [
        (f"{shape}{', TMA' * tma}", partial(matmul, a, b, c, *shape, tma, **extra))
        for tma in ((False, True) if can_use_tma else (False,))
        for shape in shapes
    ]
