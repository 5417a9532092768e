"""From source to a first result with no cache, in a process that has compiled before."""

import statistics
import time
from functools import partial

import torch
import triton

import tilec

from . import triton_attention, triton_matmul, triton_peers
from .contest import EXAMPLES, Contest, Result, Row, check, empty, randn
from .launches import twin_of
from .rows_triton import by_tilec

NO_CACHES = {"CUDA_CACHE_DISABLE": "1", "TILE_CACHE": "0"}
ROUNDS = 3


def milliseconds(run):
    torch.cuda.synchronize()
    start = time.perf_counter()
    run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3


def medians(runs, arrays, expected):
    # These first runs also build Triton's launcher, which is then not counted.
    triton.knobs.compilation.always_compile = True
    for run in runs[:2]:
        check(Contest(run, {}, None, [arrays[-1]]), run, (expected,))
    rounds = [[milliseconds(run) for run in runs] for _ in range(ROUNDS)]
    return map(statistics.median, zip(*rounds, strict=True))


def afresh(peer_kernel, peer):
    peer_kernel.device_caches.clear()
    return peer()


def from_tile(name, arrays, peer_kernel, peer, expected):
    def fresh_kernel():
        return tilec.load(EXAMPLES / f"{name}.tile")[name]

    def ours():
        kept.append(fresh_kernel())  # freeing it would be timed too
        return kept[-1](*arrays)

    kept = []
    runs = ours, partial(afresh, peer_kernel, peer), lambda: fresh_kernel().emit("ptx", *arrays)
    total, theirs, own_share = medians(runs, arrays, expected)
    remark = f"tilec {own_share:.0f} ms, driver {total - own_share:.0f} ms; Triton {theirs:.0f} ms"
    return Result({"ours": total, "Triton": theirs}, remark)


def from_triton(name, arrays, peer_kernel, peer, expected):
    def ours():
        twin_of.cache_clear()
        kept.append(twin_of(peer_kernel.fn))
        return by_tilec(peer)

    kept = []
    total, theirs = medians((ours, partial(afresh, peer_kernel, peer)), arrays, expected)
    return Result({"ours": total, "Triton": theirs}, f"Triton {theirs:.0f} ms")


def add(race):
    a, b, c = (randn(2**20, dtype=torch.float32) for _ in range(3))
    peer = partial(triton_peers.add, a, b, c)
    return race("add", (a, b, c), triton_peers.add_kernel, peer, a + b)


def softmax(race):
    x, y = randn(256, 4096), empty(256, 4096)
    peer = partial(triton_peers.softmax, x, y, warps=8)
    return race("softmax", (x, y), triton_peers.softmax_kernel, peer, x.float().softmax(-1))


def gemm(race):
    a, b, c = (randn(1024, 1024) for _ in range(3))
    peer = partial(triton_matmul.matmul, a, b, c, (128, 256, 64), 8, 3, tma=False)
    return race("matmul", (a, b, c), triton_matmul.by_pointers, peer, a.float() @ b.float())


def attention(race):
    q, k, v, o = (randn(1, 4, 1024, 128) for _ in range(4))
    peer = partial(triton_attention.attention, q, k, v, o, (128, 128, 8, 3), tma=True)
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float())
    return race("attention", (q, k, v, o), triton_attention.kernel, peer, expected)


ROWS = [
    Row(f"{group}/{prepare.__name__}", partial(prepare, how), {"Triton": target}, NO_CACHES)
    for group, how, target in [("compile", from_tile, 1 / 0.6), ("compile-triton", from_triton, 2)]
    for prepare in (add, softmax, gemm, attention)
]
