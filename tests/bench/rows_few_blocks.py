"""Long sums in too few blocks to fill the GPU, which the compiler shares among clusters."""

from functools import partial

import torch

from . import rows_streams
from .contest import Mean, Row, load
from .rows_matmul import MATMUL, contest, operands, tiles

# Each has one tile, of the sort that a kernel is first written with.
PRODUCTS = {
    (16, 4096, 4096): (16, 128, 128),
    (16, 2048, 14336): (16, 64, 128),
    (64, 1024, 8192): (64, 64, 64),
    (128, 4096, 4096): (128, 128, 64),
    (256, 256, 16384): (64, 64, 64),
    (768, 768, 16384): (128, 128, 64),
    (128, 128, 65536): (64, 64, 64),
}


def product(shape, tile):
    arrays = operands(*shape, transposed=True)
    return contest(partial(load(MATMUL).matmul, *arrays), *arrays, tiles(tile))


ROWS = [
    *(
        Row("few-blocks/gemm-{}x{}x{}".format(*shape), partial(product, shape, tile))
        for shape, tile in PRODUCTS.items()
    ),
    Row(
        "few-blocks/row-sums",
        partial(rows_streams.over_rows, "row_sums", 16, 1 << 21, torch.float32, torch.sum),
    ),
    Row("few-blocks/column-sums", partial(rows_streams.column_sums, 65536, 512)),
]
MEANS = [Mean("few-blocks/gemm-*", {"cuBLAS": 0.9})]
