"""Work that is bound by memory: add, softmax, layer norm, a gather of rows, and transposes."""

from functools import partial

import torch

from . import triton_peers
from .contest import DEVICE, EXAMPLES, KERNELS, Contest, Row, empty, load, randn

ELEMENTS = 2**27
TRITON_LENGTHS = (1024, 4096, 5120)
ROW_LENGTHS = (256, *TRITON_LENGTHS, 16384, 32768, 50257, 65536, 131072)


def add():
    a, b, c = (randn(ELEMENTS, dtype=torch.float32) for _ in range(3))
    return Contest(
        ours=partial(load(EXAMPLES / "add.tile").add, a, b, c),
        candidates=[{}, {"TILE": 2048}, {"TILE": 4096}],
        peers={
            "PyTorch": partial(torch.add, a, b, out=c),
            "Triton": [(f"{n}", partial(triton_peers.add, a, b, c, n)) for n in (1024, 4096)],
        },
        expected=lambda: a + b,
        outputs=[c],
        bytes=3 * c.nbytes,
        tolerance=0,
    )


def row_contest(ours, pytorch, triton, x, outputs, expected):
    n = x.shape[1]
    peers = {"copy": partial(outputs[0].copy_, x), "PyTorch": pytorch}
    if n in TRITON_LENGTHS:
        peers["Triton"] = [(f"warps={w}", partial(triton, warps=w)) for w in (1, 2, 4, 8, 16)]
    # Between 8 and 64 elements for a thread, or as near as a block allows.
    warps = [w for w in (1, 2, 4, 8, 16, 32) if 8 <= n / 32 / w <= 64] or [16, 32]
    candidates = [{}, *({"warps": w} for w in warps)]
    return Contest(ours, peers, expected, outputs, candidates, bytes=2 * x.nbytes)


def softmax(n):
    x, y = randn(ELEMENTS // n, n), empty(ELEMENTS // n, n)
    return row_contest(
        partial(load(EXAMPLES / "softmax.tile").softmax, x, y),
        partial(torch.softmax, x, -1),
        partial(triton_peers.softmax, x, y),
        x,
        [y],
        lambda: torch.softmax(x.float(), -1),
    )


def layernorm(n):
    m = ELEMENTS // n
    x, w, b = randn(m, n), randn(n), randn(n)
    y, mean, rstd = empty(m, n), empty(m, dtype=torch.float32), empty(m, dtype=torch.float32)

    def pytorch(x, w, b):
        y, mean, rstd = torch.native_layer_norm(x, [n], w, b, 1e-5)
        return y, mean.view(m), rstd.view(m)

    return row_contest(
        partial(load(EXAMPLES / "layernorm.tile").layernorm, x, w, b, y=y, mean=mean, rstd=rstd),
        partial(pytorch, x, w, b),
        partial(triton_peers.layernorm, x, w, b, y, mean, rstd),
        x,
        [y, mean, rstd],
        lambda: pytorch(x.float(), w.float(), b.float()),
    )


def gather(width):
    m = ELEMENTS // width
    x, y = randn(m, width), empty(m, width)
    rows = torch.randperm(m, device=DEVICE, dtype=torch.int32)
    kernels = load(KERNELS / "gather.tile")
    tiles = [{"BM": elements // width, "BN": width} for elements in (2048, 4096, 8192)]
    return Contest(
        ours=partial(kernels.gather_rows, x, rows, y),
        candidates=tiles,
        peers={
            "load": [(f"BM={t['BM']}", partial(kernels.load_rows, x, y, **t)) for t in tiles],
            "PyTorch": partial(torch.index_select, x, 0, rows, out=y),
        },
        expected=lambda: x[rows],
        outputs=[y],
        bytes=2 * x.nbytes,
        tolerance=0,
        unchecked=("load",),
    )


def transpose(dtype, tile):
    x, y = randn(8192, 8192, dtype=dtype), empty(8192, 8192, dtype=dtype)
    return Contest(
        ours=partial(load(EXAMPLES / "basics/transpose.tile").transpose, x, y),
        candidates=[{"TILE": tile}],
        peers={"copy": partial(y.copy_, x)},
        expected=lambda: x.T,
        outputs=[y],
        bytes=2 * x.nbytes,
        tolerance=0,
    )


TRANSPOSED_TYPES = {"i8": torch.int8, "bf16": torch.bfloat16, "f32": torch.float32}


def row_targets(n):
    peers = {"PyTorch": 0.97, "Triton": 0.97} if n in TRITON_LENGTHS else {}
    return {"copy": 0.75 if n % 2 else 0.92, **peers}


ROWS = [
    Row("add", add, {"PyTorch": 0.98}),
    *(Row(f"softmax/{n}", partial(softmax, n), row_targets(n)) for n in ROW_LENGTHS),
    *(Row(f"layernorm/{n}", partial(layernorm, n), row_targets(n)) for n in ROW_LENGTHS),
    *(Row(f"gather/{width}", partial(gather, width), {"load": 0.95}) for width in (256, 1024)),
    *(
        Row(f"transpose/{name}-{tile}", partial(transpose, dtype, tile), {"copy": 0.9})
        for name, dtype in TRANSPOSED_TYPES.items()
        for tile in (32, 64, 128)
    ),
]
