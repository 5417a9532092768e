"""Matrix products, beside cuBLAS and Triton."""

import functools
from functools import partial

import torch
from torch.nn.functional import gelu, silu

import tilec

from . import triton_matmul
from .contest import DEVICE, EXAMPLES, KERNELS, Contest, Mean, Row, choices, empty, load, randn

MATMUL, VARIANTS = EXAMPLES / "matmul.tile", KERNELS / "matmul_variants.tile"
SIZE = 4096


def tiles(*shapes):
    return choices("BM BN BK", *shapes)


WIDE_TILES = tiles((128, 256, 64), (256, 128, 64), (128, 192, 64), (128, 128, 64))
AMPERE_TILES = tiles((128, 128, 64), (128, 256, 32), (256, 128, 32), (128, 128, 32), (128, 256, 64))


def operands(m=SIZE, n=SIZE, k=SIZE, transposed=False, dtype=torch.bfloat16):
    b = randn(n, k, dtype=dtype).T if transposed else randn(k, n, dtype=dtype)
    return randn(m, k, dtype=dtype), b, empty(m, n, dtype=dtype)


def product(a, b):
    return a.double() @ b.double()


def contest(ours, a, b, c, candidates, peers=None, **options):
    peers = peers or {"cuBLAS": partial(torch.matmul, a, b, out=c)}
    options = {"expected": partial(product, a, b), "flops": 2 * c.numel() * a.shape[-1]} | options
    return Contest(ours, peers, outputs=[c], candidates=candidates, **options)


def plain(m, n, k, transposed=False, with_triton=False):
    arrays = operands(m, n, k, transposed)
    result = contest(partial(load(MATMUL).matmul, *arrays), *arrays, WIDE_TILES)
    if with_triton:
        result.peers["Triton"] = triton_matmul.candidates(*arrays)
    return result


def untuned(m, n, k):
    """A linear layer, with the tiles that the example's rules choose."""
    a, b, c = operands(m, n, k, transposed=True)
    return contest(partial(load(EXAMPLES / "neural/linear.tile").linear, a, b.T, c), a, b, c, [{}])


def from_file(size):
    arrays = operands(size, size, size)

    @functools.cache
    def kernel(**parameters):
        return tilec.load_ptx(tilec.load(MATMUL, defines=parameters).emit("ptx")).matmul

    return contest(lambda **parameters: kernel(**parameters)(*arrays), *arrays, WIDE_TILES[:1])


def for_ampere(size):
    arrays = operands(size, size, size)
    return contest(partial(load(MATMUL, "sm_80").matmul, *arrays), *arrays, AMPERE_TILES)


def batched(count, size):
    arrays = [randn(count, size, size) for _ in range(3)]
    kernel = load(EXAMPLES / "neural/matmul_batched.tile").matmul_batched
    return contest(partial(kernel, *arrays), *arrays, WIDE_TILES)


def skinny(m, size):
    a, b, c = operands(m, size, size)
    sums, whole = empty(m, size, dtype=torch.float32), load(MATMUL).matmul
    split = load(EXAMPLES / "neural/matmul_split_k.tile").matmul_split_k

    def ours(**parameters):
        if "SPLITS" in parameters:
            return c.copy_(split(a, b, sums, **parameters))
        return whole(a, b, c, **parameters)

    bm = max(m, 64)
    candidates = [
        *tiles((bm, 64, 128), (bm, 64, 64), (64, 128, 128) if m > 64 else (m, 64, 128)),
        *choices("BM BN BK SPLITS", (bm, 128, 64, 2), (bm, 256, 64, 4)),
    ]
    return contest(ours, a, b, c, candidates)


def eight_bits(a, b, c, result_type, peers, **options):
    """`b` is transposed, because cuBLAS takes no other for these types."""
    ours = partial(load(VARIANTS).converted, a, b, c, C=result_type)
    candidates = tiles((128, 256, 128), (128, 128, 128), (256, 128, 128), (128, 192, 128))
    return contest(ours, a, b, c, candidates, peers, **options)


def fp8():
    a, b, _ = operands(transposed=True, dtype=torch.float8_e4m3fn)
    one = torch.ones((), device=DEVICE)
    cublas = partial(torch._scaled_mm, a, b, one, one, out_dtype=torch.bfloat16)
    peers = {"cuBLAS": cublas, "cuBLAS with short sums": partial(cublas, use_fast_accum=True)}
    return eight_bits(a, b, empty(SIZE, SIZE), "bf16", peers)


def small_integers():
    return (randn(SIZE, SIZE) * 32).clamp(-127, 127).to(torch.int8)


def int8():
    a, b, c = small_integers(), small_integers().T, empty(SIZE, SIZE, dtype=torch.int32)
    return eight_bits(a, b, c, "i32", {"cuBLAS": partial(torch._int_mm, a, b)}, tolerance=0)


def tf32(stored, transposed=True):
    """Unless the arrays are `stored` as tf32, the kernel rounds f32 to it."""
    a, b, c = operands(transposed=transposed, dtype=torch.float32)

    def cublas():
        torch.set_float32_matmul_precision("high")
        try:
            return torch.matmul(a, b, out=c)
        finally:
            torch.set_float32_matmul_precision("highest")

    if stored:
        for each in a, b:
            each.view(torch.int32).bitwise_and_(-1 << 13)
    inputs = (tilec.view(each, "tf32") if stored else each for each in (a, b))
    ours = partial(load(VARIANTS).converted, *inputs, c, T="tf32", C="f32")
    candidates = tiles((128, 256, 32), (256, 128, 32), (128, 128, 32))
    return contest(ours, a, b, c, candidates, {"cuBLAS": cublas}, tolerance=2e-3)


def wide(dtype, tolerance, *shapes):
    arrays = operands(dtype=dtype)
    ours = partial(load(MATMUL).matmul, *arrays)
    candidates = [*tiles(*shapes), {"BM": 128, "BN": 128, "BK": 32, "warps": 8}]
    return contest(ours, *arrays, candidates, tolerance=tolerance)


def fused(kernel, arrays, expected, candidates=WIDE_TILES, **extra):
    a, b, c = arrays
    peers = {"Triton": triton_matmul.candidates(*arrays, **extra)}
    ours = partial(kernel, a, b, *extra.values(), c)
    return contest(ours, *arrays, candidates, peers, expected=expected)


def bias_and_gelu():
    a, b, _ = arrays = operands()
    a /= SIZE**0.5  # into the range where GELU bends
    bias, kernel = randn(SIZE), load(EXAMPLES / "neural/matmul_fused.tile").matmul_fused
    return fused(kernel, arrays, lambda: gelu(product(a, b) + bias, approximate="tanh"), bias=bias)


def two_products():
    a, b, _ = arrays = operands()
    a /= SIZE**0.5
    gate, candidates = randn(SIZE, SIZE), tiles((128, 128, 64), (128, 96, 64), (128, 64, 64))

    def expected():
        return silu(product(a, gate)) * product(a, b)

    result = fused(load(VARIANTS).gated, arrays, expected, candidates, gate=gate)
    result.flops *= 2
    return result


def gathered_rows():
    a, b, _ = arrays = operands()
    rows = torch.randperm(SIZE, device=DEVICE, dtype=torch.int32)
    return fused(load(VARIANTS).gathered, arrays, lambda: product(a[rows], b), picked=rows)


def converted(side):
    a, b, c = operands()
    a, b = (small_integers(), b) if side == "a" else (a, small_integers())
    kernel = partial(load(VARIANTS).converted, T="bf16", C="bf16")
    return fused(kernel, (a, b, c), partial(product, a, b))


def square_rows(group, prepare, target):
    return [Row(f"{group}/{n}", partial(prepare, n), {"cuBLAS": target}) for n in (4096, 8192)]


SHAPES = {
    **{str(n): (n, n, n) for n in (2048, 4096, 8192)},
    "8192x14336x4096": (8192, 14336, 4096),
    "8192x8192x512": (8192, 8192, 512),
}
# M, N and K of layers in Llama 3, Qwen 2.5, DeepSeek V3, GPT-2, BERT and ViT.
MODEL_SHAPES = {
    "skinny": [
        (8, 4096, 4096),
        (16, 28672, 4096),
        (32, 4096, 14336),
        (64, 6144, 4096),
        (128, 3584, 18944),
        (48, 128256, 4096),
        (256, 4096, 4096),
    ],
    "tall": [
        (32768, 768, 768),
        (16384, 3072, 768),
        (50432, 384, 1536),
        (8192, 256, 7168),
        (16384, 64, 4096),
    ],
    "small": [(512, 768, 768), (512, 3072, 768), (1024, 1024, 1024), (197, 768, 3072)],
    "last-wave": [(2176, 2048, 4096), (4352, 4096, 4096), (1152, 4096, 14336), (2432, 3584, 3584)],
}
F64_TILES = (128, 128, 16), (128, 64, 16), (64, 128, 32), (64, 64, 16), (128, 128, 32)
F32_TILES = (128, 128, 16), (128, 256, 16), (128, 128, 32), (128, 256, 32), (64, 128, 16)
NEAR_CUBLAS, AS_TRITON = {"cuBLAS": 0.9}, {"Triton": 1}

ROWS = [
    *(
        Row(f"gemm/{name}{suffix}", partial(plain, *shape, bool(suffix)), {"cuBLAS": 0.96})
        for suffix in ("", "-transposed")
        for name, shape in SHAPES.items()
    ),
    *(
        Row(f"gemm-models/{kind}-{m}x{n}x{k}", partial(untuned, m, n, k), NEAR_CUBLAS)
        for kind, shapes in MODEL_SHAPES.items()
        for m, n, k in shapes
    ),
    *square_rows("gemm-file", from_file, 0.95),
    *square_rows("gemm-sm80", for_ampere, 0.55),
    Row("gemm-shapes/4000", partial(plain, 4000, 4000, 4000, with_triton=True), NEAR_CUBLAS),
    Row(
        "gemm-shapes/4095",
        partial(plain, 4095, 4095, 4095, with_triton=True),
        NEAR_CUBLAS | AS_TRITON,
    ),
    Row("gemm-shapes/batched", partial(batched, 64, 1024), NEAR_CUBLAS),
    *(Row(f"gemm-shapes/m{m}", partial(skinny, m, 8192), NEAR_CUBLAS) for m in (16, 128)),
    Row("gemm-types/fp8", fp8, NEAR_CUBLAS),
    Row("gemm-types/int8", int8, NEAR_CUBLAS),
    Row("gemm-types/tf32", partial(tf32, stored=True), NEAR_CUBLAS),
    Row("gemm-types/tf32-from-f32", partial(tf32, stored=False), NEAR_CUBLAS),
    Row("gemm-types/tf32-row-major", partial(tf32, stored=False, transposed=False), NEAR_CUBLAS),
    Row("gemm-types/f64", partial(wide, torch.float64, 1e-13, *F64_TILES), NEAR_CUBLAS),
    Row("gemm-types/f32", partial(wide, torch.float32, 1e-5, *F32_TILES), {"cuBLAS": 0.75}),
    Row("gemm-fused/bias-gelu", bias_and_gelu, AS_TRITON),
    Row("gemm-fused/two-products", two_products, AS_TRITON),
    Row("gemm-fused/gathered-rows", gathered_rows, AS_TRITON),
    *(Row(f"gemm-fused/int8-{side}", partial(converted, side), AS_TRITON) for side in "ab"),
]
MEANS = [Mean("gemm/*", {"cuBLAS": 1.03}), Mean("gemm-models/*", {"cuBLAS": 1.00})]
