"""Chains of short kernels, each reading the last one's result, as the replay of a CUDA graph."""

from functools import partial

import torch
from torch.nn import functional

from . import triton_peers
from .contest import EXAMPLES, Contest, Row, choices, empty, graphed, load, randn

LAYERS = 8


def for_each_candidate(chain):
    """A candidate's graph is captured at its first call."""
    graphs = {}

    def replay(**parameters):
        key = tuple(parameters.items())
        if key not in graphs:
            graphs[key] = graphed(partial(chain, **parameters))
        return graphs[key]()

    return replay


def tiny(count):
    x, step = (randn(1024, dtype=torch.float32) for _ in range(2))
    sums = [empty(1024, dtype=torch.float32) for _ in range(2)]

    def chain(add):
        last = x
        for i in range(count):
            add(last, step, sums[i % 2])
            last = sums[i % 2]
        return last

    return Contest(
        graphed(partial(chain, load(EXAMPLES / "add.tile").add)),
        {
            "Triton": graphed(partial(chain, triton_peers.add)),
            "PyTorch": graphed(partial(chain, lambda a, b, c: torch.add(a, b, out=c))),
        },
        lambda: x + count * step,
        sums,
        tolerance=1e-5,
    )


def layers(rows, width, candidates):
    """A norm, a matmul and an activation, several times over."""
    x, gain = randn(rows, width), randn(width) / 8 + 1
    weights = [randn(width, width) / width**0.5 for _ in range(LAYERS)]
    normal, product, y = (empty(rows, width) for _ in range(3))
    scale = empty(rows, dtype=torch.float32)
    rmsnorm = load(EXAMPLES / "neural/rmsnorm.tile").rmsnorm
    matmul = load(EXAMPLES / "matmul.tile").matmul
    gelu = load(EXAMPLES / "neural/activations.tile").gelu

    def ours(**tiles):
        for i, weight in enumerate(weights):
            rmsnorm(y if i else x, gain, y=normal, scale=scale)
            matmul(normal, weight, product, **tiles)
            gelu(product.view(-1), y.view(-1))
        return y

    def theirs(dtype):
        last = x.to(dtype)
        for weight in weights:
            last = functional.rms_norm(last, [width], gain.to(dtype), 1e-6)
            last = functional.gelu(last @ weight.to(dtype))
        return last

    return Contest(
        for_each_candidate(ours),
        {"PyTorch": graphed(partial(theirs, torch.bfloat16))},
        partial(theirs, torch.float32),
        [normal, product, y],
        choices("BM BN", *candidates),
        tolerance=0.03,  # every kernel of the chain rounds to bf16
    )


ROWS = [
    Row("chain/tiny-128", partial(tiny, 128), {"Triton": 1.15}),
    Row("chain/layers-256x1024", partial(layers, 256, 1024, [(64, 64), (64, 128)])),
    Row("chain/layers-2048x2048", partial(layers, 2048, 2048, [(128, 256), (128, 128)])),
]
