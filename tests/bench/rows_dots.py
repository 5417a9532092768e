"""Small, batched, f32 and scaled dots, and launches from a PTX file that are not the usual one."""

from functools import partial

import torch
from torch.nn.functional import scaled_dot_product_attention

import tilec

from . import triton_dots
from .contest import DEVICE, EXAMPLES, KERNELS, Contest, Row, choices, empty, load, randn
from .rows_matmul import MATMUL, SIZE, contest, operands, product

DOTS = KERNELS / "dots.tile"
FP8 = torch.float8_e4m3fn


def both_forms(path, name):
    """A kernel from a PTX file with its default entries, and the same for the JIT."""
    return tilec.load_ptx(load(path)[name].emit("ptx"))[name], load(path)[name]


def product_from_file(m=SIZE, n=SIZE, k=SIZE, transposed=""):
    a, b, c = operands(m, n, k, "b" in transposed)
    a = a.T.contiguous().T if "a" in transposed else a
    filed, jit = both_forms(MATMUL, "matmul")
    peers = {"JIT": partial(jit, a, b, c), "cuBLAS": partial(torch.matmul, a, b, out=c)}
    return contest(partial(filed, a, b, c), a, b, c, [{}], peers)


def in_place(filed, jit, work, start, expected, peers, **options):
    """A contender's first call, which is the one that is checked, restores the array `work`."""
    started = set()

    def call(run):
        if run not in started:
            started.add(run)
            work.copy_(start)
        run()
        return work

    peers = {name: partial(call, run) for name, run in ({"JIT": jit} | peers).items()}
    return Contest(partial(call, filed), peers, expected, [work], **options)


def product_in_place():
    (a, b, c), start = operands(), randn(SIZE, SIZE)
    runs = (partial(each, a, b, c, c) for each in both_forms(DOTS, "add_product"))
    peers = {"cuBLAS": partial(c.addmm_, a, b)}
    return in_place(*runs, c, start, lambda: product(a, b) + start, peers, flops=2 * SIZE**3)


def sum_in_place():
    start, y, x = (randn(1 << 26, dtype=torch.float32) for _ in range(3))
    runs = (partial(each, x, y, x) for each in both_forms(EXAMPLES / "add.tile", "add"))
    return in_place(*runs, x, start, lambda: start + y, {"PyTorch": partial(x.add_, y)})


def fft(batch=8192, radix=16):
    x, y = (randn(batch, 2 * radix**3, dtype=torch.float32) for _ in range(2))
    down = torch.arange(radix, device=DEVICE, dtype=torch.float64)[:, None]
    across = torch.arange(radix**2, device=DEVICE)
    turns = down * down.T / radix, down * across / radix**3, down * (across // radix) / radix**2
    angles = (-2 * torch.pi * each for each in turns)
    tables = [torch.stack([angle.cos(), angle.sin()]).float() for angle in angles]

    def by_torch(dtype):
        return torch.view_as_real(torch.fft.fft(x.view(torch.complex64).to(dtype))).flatten(1)

    return Contest(
        ours=partial(load(DOTS).fft, x, *tables, y, R=radix),
        candidates=[{}, {"warps": 4}, {"warps": 16}],
        peers={"PyTorch": partial(by_torch, torch.complex64)},
        expected=partial(by_torch, torch.complex128),
        outputs=[y],
        bytes=2 * x.nbytes,
        tolerance=1e-5,
    )


def block_scaled(name, candidates, as_cublas=False):
    a, b, c = randn(SIZE, SIZE, dtype=FP8), randn(SIZE, SIZE, dtype=FP8), empty(SIZE, SIZE)
    blocks = SIZE // 128
    a_scale, b_scale = (torch.rand(rows, blocks, device=DEVICE) + 0.5 for rows in (SIZE, blocks))

    def expected():
        left = a.double() * a_scale.repeat_interleave(128, 1)
        return left @ (b.double() * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)).T

    # cuBLAS takes the scales of a only by columns.
    scales = a_scale.T.contiguous().T, b_scale.T
    peers = {
        "cuBLAS": partial(torch._scaled_mm, a, b.T, *scales, out_dtype=torch.bfloat16),
        "Triton": triton_dots.block_scaled(a, b, a_scale, b_scale, c),
    }
    ours = partial(load(DOTS)[name], a, b, scales[0] if as_cublas else a_scale, b_scale, c)
    return contest(ours, a, b, c, candidates, peers, expected=expected)


def small_products(size, dtype, counts):
    batch = (1 << 26) // (size * size * dtype.itemsize)
    a, b, c = (randn(batch, size, size, dtype=dtype) for _ in range(3))
    ours = partial(load(DOTS).small_products, a, b, c)
    peers = {"cuBLAS": partial(torch.bmm, a, b, out=c), "copy": partial(torch.add, a, b, out=c)}
    candidates = [{"EACH": count} for count in counts]
    return contest(ours, a, b, c, candidates, peers, flops=0, bytes=3 * c.nbytes)


def attention(dtype, by_columns, candidates, heads=32, length=4096):
    q, k, v = (randn(heads, length, 128, dtype=dtype) for _ in range(3))
    v = v.mT.contiguous().mT if by_columns else v
    is_fp8 = dtype == FP8
    o = empty(heads, length, 128, dtype=torch.bfloat16 if is_fp8 else dtype)
    types = {"T": "f8e4m3", "O": "bf16"} if is_fp8 else {"T": "tf32", "O": "f32"}

    def expected():
        wide = (each.float().contiguous()[None] for each in (q, k, v))
        return scaled_dot_product_attention(*wide)[0]

    peers = {"Triton": triton_dots.attention(q, k, v, o)}
    if is_fp8:
        plain = load(EXAMPLES / "attention.tile").attention
        wider = [each.bfloat16().contiguous()[None] for each in (q, k, v)]
        peers["our bf16"] = lambda: plain(*wider, o[None])[0]

    return Contest(
        ours=partial(load(DOTS).attention_in, q, k, v, o, **types),
        candidates=candidates,
        peers=peers,
        expected=expected,
        outputs=[o],
        flops=4 * q.numel() * length,
        tolerance=5e-2 if is_fp8 else 6e-3,  # a weight keeps 4 bits, or 11
    )


AS_JIT, AS_TRITON, NEAR_CUBLAS = {"JIT": 0.9}, {"Triton": 1}, {"cuBLAS": 0.95}
# Triton's sums of 8-bit floats are short too.
FP8_TILES = choices("BM BN SHORT", (128, 128, "true"), (128, 128, "false"), (128, 256, "true"))
SCALED_TILES = choices("BM", (256,), (128,), (192,))
TF32_TILES = choices("BM BN", (128, 64), (128, 32), (64, 64))

ROWS = [
    *(
        Row(f"file/transposed-{side}", partial(product_from_file, transposed=side), AS_JIT)
        for side in ("b", "a")
    ),
    Row("file/4095", partial(product_from_file, 4095, 4095, 4095), AS_JIT),
    Row("file/odd-k", partial(product_from_file, k=4095), AS_JIT),
    Row("file/product-in-place", product_in_place, AS_JIT),
    Row("file/sum-in-place", sum_in_place, AS_JIT),
    Row("dots/fft", fft, {"PyTorch": 0.5}),
    *(
        Row(
            name, partial(block_scaled, "block_scaled_square", SCALED_TILES, as_cublas), NEAR_CUBLAS
        )
        for name, as_cublas in [("dots/block-scaled", False), ("dots/block-scaled-as-cublas", True)]
    ),
    Row(
        "dots/block-scaled-by-column",
        partial(block_scaled, "block_scaled", choices("BM BN", (128, 256), (256, 128), (128, 128))),
        NEAR_CUBLAS,
    ),
    Row("dots/batched-16", partial(small_products, 16, torch.bfloat16, (16, 4, 32)), NEAR_CUBLAS),
    Row("dots/batched-64", partial(small_products, 64, torch.bfloat16, (1, 2)), NEAR_CUBLAS),
    Row("dots/batched-32-f32", partial(small_products, 32, torch.float32, (4, 2, 1)), NEAR_CUBLAS),
    *(
        Row(
            f"dots/attention-{name}{suffix}",
            partial(attention, dtype, bool(suffix), tiles),
            AS_TRITON | ({"our bf16": 1.4} if dtype == FP8 else {}),
        )
        for name, dtype, tiles in [("fp8", FP8, FP8_TILES), ("tf32", torch.float32, TF32_TILES)]
        for suffix in ("", "-v-by-columns")
    ),
]
