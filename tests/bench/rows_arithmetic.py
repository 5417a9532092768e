"""Work that is bound by memory only if its arithmetic is short: quantising, dividing, selecting."""

from functools import partial

import torch

import tilec

from . import triton_arithmetic, triton_peers
from .contest import KERNELS, Contest, Result, Row, choices, empty, label_of, load, randn
from .rows_compile import NO_CACHES, milliseconds

M, N, GROUP = 16384, 4096, 128
F8 = torch.float8_e4m3fn
GROUP_TILES = choices("BM warps", (8, 1), (16, 2), (16, 4), (32, 4), (64, 4))
ROW_WARPS = choices("warps", (2,), (4,), (8,))
# An approximate quotient now and then rounds the other way, which is a whole step of 8 bits.
ONE_STEP = 0.02


def beside_triton(name, arguments, candidates, expected, outputs, **options):
    """Both sides take the same arguments and try the same candidates."""
    peer = partial(options.pop("peer", None) or getattr(triton_arithmetic, name), *arguments)
    return Contest(
        ours=partial(load(KERNELS / "arithmetic.tile")[name], *arguments),
        peers={"Triton": [(label_of(each), partial(peer, **each)) for each in candidates]},
        expected=expected,
        outputs=outputs,
        candidates=[{}, *candidates],
        bytes=sum(x.nbytes for x in arguments if torch.is_tensor(x)),
        **options,
    )


def quantised(x, group, limit):
    groups = x.float().view(M, -1, group)
    scales = groups.abs().amax(-1, keepdim=True) / limit
    return (groups / scales).clamp(-limit, limit).view(M, N), scales.view(M, -1)


def quantise_groups():
    x, outputs = randn(M, N), [empty(M, N, dtype=F8), empty(M, N // GROUP, dtype=torch.float32)]

    def expected():
        y, scales = quantised(x, GROUP, 448)
        return y.to(F8), scales

    arguments = x, *outputs
    return beside_triton(
        "quantise_groups", arguments, GROUP_TILES, expected, outputs, tolerance=ONE_STEP
    )


def quantise_rows():
    x, outputs = randn(M, N), [empty(M, N, dtype=torch.int8), empty(M, dtype=torch.float32)]

    def expected():
        y, scales = quantised(x, N, 127)
        return y.round(), scales.view(M)

    return beside_triton("quantise_rows", (x, *outputs), ROW_WARPS, expected, outputs)


def dequantise(dtype):
    x, y = (20 * randn(M, N)).clamp(-127, 127).to(dtype), empty(M, N)
    scales = randn(M, N // GROUP, dtype=torch.float32)

    def expected():
        return x.float() * scales.repeat_interleave(GROUP, 1)

    return beside_triton("dequantise", (x, scales, y), GROUP_TILES, expected, [y])


def exact_softmax():
    x, y = randn(M, N), empty(M, N)
    expected = partial(torch.softmax, x, -1, torch.float32)
    peer = triton_peers.softmax
    return beside_triton("exact_softmax", (x, y), ROW_WARPS, expected, [y], peer=peer)


def channel_bias():
    channels, area = 96, 55 * 55
    x, bias = randn(256 * channels * area), randn(channels)
    y = torch.empty_like(x)
    tiles = choices("TILE warps", (1024, 4), (2048, 4), (4096, 4))

    def expected():
        return (x.view(-1, channels, area) + bias[:, None]).view(-1)

    return beside_triton("channel_bias", (x, bias, area, y), tiles, expected, [y])


def top(m, n, k, dtype=torch.float32, candidates=({}, {"warps": 8}, {"warps": 16})):
    """Only the values are compared, since PyTorch leaves the order of equals open."""
    x = randn(m, n, dtype=dtype)
    results = empty(m, k, dtype=dtype), empty(m, k, dtype=torch.int64)
    kernel = load(KERNELS / "arithmetic.tile").top
    return Contest(
        ours=lambda **parameters: kernel(x, *results, K=k, **parameters)[0],
        peers={"PyTorch": lambda: torch.topk(x, k, out=results)[0]},
        expected=lambda: torch.topk(x, k)[0],
        outputs=list(results),
        candidates=list(candidates),
        bytes=x.nbytes,
        tolerance=0,
    )


def routing(n, k, *rows):
    return top(65536, n, k, candidates=[{"ROWS": each} for each in rows])


def compile_sort():
    """From source to a first result, with no cache."""
    x = randn(8192, dtype=torch.float32)
    kernels = [tilec.load(KERNELS / "arithmetic.tile", cache=False) for _ in range(2)]
    kernels[0].sort_tiles(x, W=64)  # starts LLVM and the driver's compiler
    time = milliseconds(lambda: kernels[1].sort_tiles(x))
    assert torch.equal(kernels[1].sort_tiles(x), x.sort().values)
    return Result({"ours": time, "2 seconds": 2000})


TRITON, PYTORCH = {"Triton": 1.0}, {"PyTorch": 1.0}
ROWS = [
    Row("quantise/fp8-groups", quantise_groups, TRITON),
    Row("quantise/int8-rows", quantise_rows, TRITON),
    Row("quantise/from-fp8", partial(dequantise, F8), TRITON),
    Row("quantise/from-int8", partial(dequantise, torch.int8), TRITON),
    Row("divide/exact-softmax", exact_softmax, {"Triton": 0.95}),
    Row("divide/channel-bias", channel_bias, TRITON),
    Row("compile/sort", compile_sort, {"2 seconds": 1.0}, NO_CACHES),
    Row("topk/50-of-128256", partial(top, 256, 128256, 50), PYTORCH),
    Row("topk/50-of-128256-bf16", partial(top, 256, 128256, 50, torch.bfloat16), PYTORCH),
    Row("topk/50-of-128256-8-rows", partial(top, 8, 128256, 50), PYTORCH),
    Row("topk/32-of-4096", partial(top, 8192, 4096, 32, candidates=ROW_WARPS), PYTORCH),
    Row("topk/1024-of-32768", partial(top, 256, 32768, 1024), PYTORCH),
    Row("topk/8-of-256", partial(routing, 256, 8, 1, 4, 16), PYTORCH),
    Row("topk/2-of-8", partial(routing, 8, 2, 32, 128), PYTORCH),
]
