"""Blackwell's path (a producer, TMA and mma.sync) as plain sm_90, beside our sm_80 code."""

from functools import partial

import torch

from . import rows_attention, rows_matmul
from .contest import EXAMPLES, Contest, Row, choices, empty, load

MATMUL_TILES = rows_matmul.AMPERE_TILES + rows_matmul.tiles((256, 128, 64))
BYTE_TILES = rows_matmul.tiles((128, 128, 64), (128, 128, 128), (128, 256, 64), (128, 256, 128))
ATTENTION_TILES = choices("BM BN", (128, 64), (128, 128), (128, 32), (64, 64), (64, 128))


def beside_ampere(path, name, arrays, candidates, parameters=None, **options):
    """Each side has the same candidates."""

    def kernel(arch):
        return partial(getattr(load(path, arch), name), *arrays, **parameters or {})

    ampere = [(str(each), partial(kernel("sm_80"), **each)) for each in candidates]
    return Contest(
        kernel("sm_90"), {"sm_80": ampere}, outputs=[arrays[-1]], candidates=candidates, **options
    )


def matmul(m, n, k, transposed=False):
    a, b, _ = arrays = rows_matmul.operands(m, n, k, transposed)
    work = {"expected": partial(rows_matmul.product, a, b), "flops": 2 * m * n * k}
    return beside_ampere(rows_matmul.MATMUL, "matmul", arrays, MATMUL_TILES, **work)


def fp8(size):
    a, b, _ = rows_matmul.operands(size, size, size, True, torch.float8_e4m3fn)
    work = {"expected": partial(rows_matmul.product, a, b), "flops": 2 * size**3}
    arrays, types = (a, b, empty(size, size)), {"C": "bf16"}
    return beside_ampere(rows_matmul.VARIANTS, "converted", arrays, BYTE_TILES, types, **work)


def attention(d, length, causal=False):
    q, k, v, _ = arrays = rows_attention.heads(length, d)
    return beside_ampere(
        EXAMPLES / "attention.tile",
        "attention",
        arrays,
        ATTENTION_TILES,
        {"CAUSAL": causal},
        expected=partial(rows_attention.reference, q, k, v, window=length if causal else 0),
        flops=4 * q.numel() * length / (2 if causal else 1),
        tolerance=rows_attention.TOLERANCE,
    )


WORK = {
    "gemm-4096": partial(matmul, 4096, 4096, 4096),
    "gemm-8192-transposed": partial(matmul, 8192, 8192, 8192, transposed=True),
    "gemm-8192x8192x512": partial(matmul, 8192, 8192, 512),
    "gemm-fp8": partial(fp8, 4096),
    "attention-128-4k": partial(attention, 128, 4096),
    "attention-128-4k-causal": partial(attention, 128, 4096, causal=True),
    "attention-64-4k": partial(attention, 64, 4096),
}
ROWS = [Row(f"plain-sm90/{name}", work, {"sm_80": 1.10}) for name, work in WORK.items()]
