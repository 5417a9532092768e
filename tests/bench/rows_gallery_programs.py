"""The gallery's algorithms and applications, beside the same in PyTorch."""

import math
import runpy
from functools import partial

import torch
import torch.nn.functional as F

from .contest import DEVICE, EXAMPLES, Contest, Row, choices, load
from .rows_gallery import kernel_of, randn32

ELEMENTS = 2**26

randint = partial(torch.randint, device=DEVICE, dtype=torch.int32)


def host_function(path, name):
    return runpy.run_path(EXAMPLES / path)[name]


def beside(ours, pytorch, candidates=({},), tolerance=0, name="PyTorch", **options):
    """Both sides allocate their results, and PyTorch's is the reference."""
    peers = {name: pytorch}
    return Contest(ours, peers, pytorch, [], list(candidates), tolerance=tolerance, **options)


def histogram(name, bins):
    x = randint(bins, (ELEMENTS,))
    ours = partial(kernel_of(f"basics/histogram.{name}"), x, BINS=bins)
    return beside(
        ours,
        partial(torch.histc, x.float(), bins, 0, bins),
        [{}, {"TILE": 256}, {"TILE": 1024}],
        bytes=x.nbytes,
    )


def prefix_sum():
    x, kernel = randint(-4, 5, (ELEMENTS,)).float(), kernel_of("algorithms/prefix_sum")
    return beside(
        lambda **parameters: kernel(x, **parameters)[0],
        partial(torch.cumsum, x, 0),
        [{}, *choices("TILE warps", (4096, 4), (8192, 4), (8192, 8), (16384, 8), (16384, 16))],
        bytes=2 * x.nbytes,
    )


def merge_sort():
    x = randn32(ELEMENTS)
    ours = partial(host_function("algorithms/merge_sort.py", "merge_sort"), x)
    return beside(ours, lambda: torch.sort(x).values, [{}, {"tile": 4096}])


def spmv():
    """The rows' lengths are log-normal: 27 on average, and up to thousands."""
    rows = ELEMENTS // 32
    offsets = F.pad((1.2 * randn32(rows) + 2.6).exp().int().cumsum(0), (1, 0)).int()
    count = offsets[-1].item()
    columns, values, x = randint(rows, (count,)), randn32(count), randn32(rows)
    matrix = torch.sparse_csr_tensor(offsets, columns, values, (rows, rows), check_invariants=False)
    return beside(
        partial(kernel_of("algorithms/spmv"), offsets, columns, values, x),
        partial(torch.mv, matrix, x),
        [{}, {"warps": 1}, {"TILE": 512}],
        tolerance=1e-5,
        name="cuSPARSE",
        bytes=columns.nbytes + values.nbytes,
    )


def bfs():
    vertices = ELEMENTS // 16
    degrees = randint(32, (vertices,))
    degrees[0] = 16
    offsets = F.pad(degrees.cumsum(0), (1, 0)).int()
    targets = randint(vertices, (offsets[-1].item(),))
    sources = torch.repeat_interleave(degrees)

    def pytorch():
        depth = torch.full_like(degrees, -1)
        frontier, level = torch.arange(vertices, device=DEVICE) == 0, 0
        while frontier.any():
            depth.masked_fill_(frontier, level)
            reached = torch.zeros_like(frontier)
            reached[targets[frontier[sources]]] = True
            frontier, level = reached & (depth < 0), level + 1
        return depth

    depths = host_function("algorithms/bfs.py", "depths")
    return beside(partial(depths, offsets, targets, 0), pytorch)


def matmul_fp8():
    side = math.isqrt(ELEMENTS) // 2
    a, b = (randn32(side, side).to(torch.float8_e4m3fn) for _ in range(2))
    a_scale, b_scale = randn32(side), randn32(side)
    scales = a_scale[:, None], b_scale[None]
    return Contest(
        ours=partial(kernel_of("neural/matmul_fp8"), a, b.T, a_scale, b_scale),
        peers={
            "PyTorch": partial(
                torch._scaled_mm, a, b.T, *scales, out_dtype=torch.bfloat16, use_fast_accum=True
            )
        },
        expected=lambda: (a.float() * scales[0]) @ (b.T.float() * scales[1]),
        outputs=[],
        candidates=[{}, {"BN": 128}],
        flops=2 * side**3,
    )


def naive_bayes():
    classes, x = 16, randint(4, (ELEMENTS // 2048, 2048)).float()
    labels = randint(classes, (len(x),))
    x[:, :classes] += 40 * F.one_hot(labels.long(), classes)
    train, predict = (host_function("applications/naive_bayes.py", f) for f in ("train", "predict"))

    def ours():
        model = train(x, labels, classes)
        return *model, predict(x, model)

    def pytorch():
        member = (labels == torch.arange(classes, device=DEVICE)[:, None]).float()
        words = member @ x + 1
        log_word, log_prior = (words / words.sum(1, keepdim=True)).log(), member.mean(1).log()
        return log_word, log_prior, torch.addmm(log_prior, x, log_word.T).argmax(1)

    return beside(ours, pytorch, tolerance=1e-5, bytes=2 * x.nbytes)


def mri():
    phi, d, k = randn32(2, 2048), randn32(2, 2048), randn32(3, 2048)
    x = randn32(3, ELEMENTS // 512)

    def pytorch():
        mu = torch.complex(*phi).conj() * torch.complex(*d)
        angles = (2 * math.pi * k.T) @ x
        parts = torch.stack([mu.real, mu.imag])
        by_cos, by_sin = parts @ angles.cos(), parts @ angles.sin()
        return torch.stack([by_cos[0] - by_sin[1], by_cos[1] + by_sin[0]])

    ours = partial(kernel_of("applications/mri.fhd"), phi, d, k, x)
    candidates = [{}, *choices("VOXELS SAMPLES", (64, 16), (256, 4), (256, 8), (512, 1))]
    return beside(ours, pytorch, candidates, tolerance=1e-4)


def mlp():
    """The last layer of the network: its output, the loss, and the gradient that it passes back."""
    kernels, rows = load(EXAMPLES / "applications/mlp.tile"), ELEMENTS // 1024
    x, w, b, labels = randn32(rows, 512), randn32(512, 16) / 20, randn32(16), randint(16, (rows,))
    wide_labels = labels.long()

    def ours():
        dlogits, loss = kernels.loss(kernels.forward(x, w, b, False), labels)
        return loss, kernels.backward(dlogits, w, x)

    def pytorch():
        logits = torch.addmm(b, x, w).requires_grad_()
        loss = F.cross_entropy(logits, wide_labels)
        (dlogits,) = torch.autograd.grad(loss, logits)
        return loss.detach(), (dlogits @ w.T) * (x > 0)

    return beside(ours, pytorch, tolerance=1e-4)


ROWS = [
    Row("gallery/histogram", partial(histogram, "histogram", 16)),
    Row("gallery/histogram-atomic", partial(histogram, "histogram_atomic", 65536)),
    Row("gallery/prefix-sum", prefix_sum, {"PyTorch": 0.9}),
    Row("gallery/merge-sort", merge_sort, {"PyTorch": 0.5}),
    Row("gallery/spmv", spmv, {"cuSPARSE": 0.8}),
    Row("gallery/bfs", bfs),
    Row("gallery/matmul-fp8", matmul_fp8),
    Row("gallery/naive-bayes", naive_bayes),
    Row("gallery/mri", mri),
    Row("gallery/mlp", mlp),
]
