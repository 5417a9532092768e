"""Triton kernels for the work that is bound by memory."""

import triton
import triton.language as tl


@triton.jit
def add_kernel(a, b, c, n, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)
    tl.store(c + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


@triton.jit
def softmax_kernel(x, y, N: tl.constexpr, TILE: tl.constexpr):
    i = tl.arange(0, TILE)
    at = tl.program_id(0) * N + i
    row = tl.load(x + at, i < N, other=-float("inf")).to(tl.float32)
    e = tl.exp(row - tl.max(row, 0))
    tl.store(y + at, e / tl.sum(e, 0), i < N)


@triton.jit
def layernorm_kernel(x, w, b, y, mean, rstd, N: tl.constexpr, TILE: tl.constexpr):
    r, i = tl.program_id(0), tl.arange(0, TILE)
    row = tl.load(x + r * N + i, i < N, other=0).to(tl.float32)
    mu = tl.sum(row, 0) / N
    d = tl.where(i < N, row - mu, 0)
    scale = tl.rsqrt(tl.sum(d * d, 0) / N + 1e-5)
    tl.store(y + r * N + i, d * scale * tl.load(w + i, i < N) + tl.load(b + i, i < N), i < N)
    tl.store(mean + r, mu)
    tl.store(rstd + r, scale)


def add(a, b, c, tile=1024):
    add_kernel[(triton.cdiv(len(a), tile),)](a, b, c, len(a), tile)
    return c


def softmax(x, y, warps=4):
    m, n = x.shape
    softmax_kernel[(m,)](x, y, n, triton.next_power_of_2(n), num_warps=warps)
    return y


def layernorm(x, w, b, y, mean, rstd, warps=4):
    m, n = x.shape
    layernorm_kernel[(m,)](x, w, b, y, mean, rstd, n, triton.next_power_of_2(n), num_warps=warps)
    return y, mean, rstd
